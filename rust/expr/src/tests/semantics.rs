//! Results that are easy to get wrong. The expected ones are DuckDB 2.0's, unless a test says not.

use super::{outcome, try_expr};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(outcome(text), *expected, "{text}");
    }
}

#[test]
fn arithmetic() {
    check(&[
        ("(/ 1 0)", "DOUBLE inf"),
        ("(// 1 0)", "error"),
        ("(// -7 2)", "INTEGER -3"),
        ("(% -7 2)", "INTEGER -1"),
        ("(// '7.5'::double 2)", "DOUBLE 3.75"),
        ("(+ 2147483647 1)", "error"),
        ("(+ 100::tinyint 1000)", "INTEGER 1100"),
        ("(+ 100::tinyint 100)", "error"),
        ("(+ 1::utinyint 1::tinyint)", "BIGINT 2"),
        ("(- 1 '0.05'::decimal[15,2])", "DECIMAL(16,2) 0.95"),
        ("(* '1.5'::decimal[15,2] '1.5'::decimal[15,2])", "DECIMAL(18,4) 2.2500"),
        ("(* '1e12'::decimal[15,2] '1e12'::decimal[15,2])", "error"),
        (
            "(* '1e19'::decimal[30,2] '-2.5'::decimal[4,1])",
            "DECIMAL(34,3) -25000000000000000000.000",
        ),
        ("(+ '9e37'::decimal[38,0] '9e37'::decimal[38,0])", "error"),
        ("(<< 1 31)", "error"),
        ("(round '-2.345'::decimal[4,3] 2)", "DECIMAL(4,2) -2.35"),
        ("(round_even '2.345'::decimal[4,3] 2)", "DECIMAL(4,2) 2.34"),
        ("(round 155 -1)", "INTEGER 160"),
        ("(round 200::utinyint)", "BIGINT 200"),
        ("(floor '-2.5'::decimal[2,1])", "DECIMAL(2,0) -3"),
    ]);
}

#[test]
fn comparisons() {
    check(&[
        ("(= '-0.0'::double 0)", "BOOLEAN true"),
        ("(= 'nan'::double '-nan'::double)", "BOOLEAN true"),
        ("(> 'nan'::double 'inf'::double)", "BOOLEAN true"),
        ("(= '1 month -1 day'::interval '696 hours'::interval)", "BOOLEAN true"),
        ("(in 1 2 null)", "BOOLEAN NULL"),
        ("(in '-0.0'::double 0 1)", "BOOLEAN true"),
        ("(greatest 1 null 'nan'::double)", "DOUBLE nan"),
        ("(< 1 '2'::text)", "error"),
    ]);
}

#[test]
fn casts() {
    check(&[
        ("'2.5'::double::int", "INTEGER 2"),
        ("'2.5'::decimal[2,1]::int", "INTEGER 3"),
        ("'-2.5'::int", "INTEGER -3"),
        ("'1_000'::int", "INTEGER 1000"),
        ("'0x1F'::int", "INTEGER 31"),
        ("'1e16'::double", "DOUBLE 1e+16"),
        ("'0.00001'::double", "DOUBLE 1e-05"),
        ("'1e300'::double::float", "error"),
        ("'0.5'::decimal[2,2]", "DECIMAL(2,2) .50"),
        ("'2021-02-29'::date", "error"),
        ("'1-01-05'::date", "DATE 0001-01-05"),
        ("'0044-03-15 (BC)'::date", "DATE 0044-03-15 (BC)"),
        ("'2020-01-05 24:00:00'::time", "TIME 00:00:00"),
        ("'2020-01-05 10:00:00+02'::timestamp", "TIMESTAMP 2020-01-05 10:00:00"),
        ("'1.55 month'::interval", "INTERVAL 1 month 16 days 12:00:00"),
        ("'1 year 1 day -01:02:03.5'::interval", "INTERVAL 1 year 1 day -01:02:03.5"),
    ]);
}

#[test]
fn dates() {
    check(&[
        ("(+ '2020-01-31'::date '1 month'::interval)", "TIMESTAMP 2020-02-29 00:00:00"),
        (
            "(- '2024-03-31 01:00:00'::timestamptz '1 month 10 days'::interval)",
            "TIMESTAMP WITH TIME ZONE 2024-02-19 01:00:00+00",
        ),
        (
            "(- '2020-01-01'::timestamp '2020-01-02 01:00:00'::timestamp)",
            "INTERVAL -1 day -01:00:00",
        ),
        ("(/ '1 month'::interval 7)", "INTERVAL 4 days 06:51:25.6896"),
        ("(yearweek '2021-01-03'::date)", "BIGINT 202053"),
        ("(date_trunc 'week' '1969-12-31'::date)", "TIMESTAMP 1969-12-29 00:00:00"),
        ("(date_diff 'month' '2024-01-31'::date '2024-02-01'::date)", "BIGINT 1"),
        ("(date_sub 'month' '2024-01-31'::date '2024-02-29'::date)", "BIGINT 1"),
        ("(time_bucket '7 days'::interval '2020-01-31'::date)", "DATE 2020-01-27"),
        ("(strptime '5/3/24 2:30 pm' '%d/%m/%y %I:%M %p')", "TIMESTAMP 2024-03-05 14:30:00"),
    ]);
}

#[test]
fn text() {
    check(&[
        ("(substring 'héllo' -7 4)", "VARCHAR hé"),
        ("(substring 'héllo' 3 -2)", "VARCHAR hé"),
        ("(split_part 'a,b,c' ',' -1)", "VARCHAR c"),
        ("(upper 'straße')", "VARCHAR STRAẞE"),
        ("(concat_ws '-' 'a' null 1)", "VARCHAR a-1"),
        ("(like 'héllo' 'h_l%o')", "BOOLEAN true"),
        ("(like 'aba' 'ab%ba')", "BOOLEAN false"),
        ("(like '5%' '_!%' '!')", "BOOLEAN true"),
        ("(regexp_extract 'héllo' '\\w+')", "VARCHAR h"),
        ("(regexp_full_match 'a{' 'a{')", "BOOLEAN true"),
        ("(regexp_replace 'a1b2' '(\\d)' '$\\1' 'g')", "VARCHAR a$1b$2"),
    ]);
}

/// DuckDB has none of these; floored division is Python's.
#[test]
fn identity_keys_and_floored_division() {
    check(&[
        ("(identical '-0.0'::double 0)", "BOOLEAN false"),
        ("(identical null::double null)", "BOOLEAN true"),
        ("(identical (normalize '-nan'::float) (normalize 'nan'::float))", "BOOLEAN true"),
        ("(normalize '-0.0'::double)", "DOUBLE 0.0"),
        ("(normalize '744 hours'::interval)", "INTERVAL 1 month 1 day"),
        ("(floor_div -7 2)", "INTEGER -4"),
        ("(floor_mod 7 -2)", "INTEGER -1"),
    ]);
}

#[test]
fn refusals_say_why() {
    let error = |text| try_expr(text).unwrap_err().to_string();
    assert!(error("(lenght s)").contains("Did you mean \"length\"?"));
    assert!(error("(random)").contains("another result at every call"));
    assert!(error("(lower a)").contains("does not take arguments (INTEGER)"));
    assert!(error("(regexp_matches s '(')").contains("unclosed group"));
}

#[test]
fn no_two_functions_share_a_name() {
    let names: Vec<_> = crate::build::function_names().collect();
    assert_eq!(names.len(), names.iter().collect::<std::collections::BTreeSet<_>>().len());
}

use super::expr;
use crate::{rejects_nulls, simplify};

#[test]
fn spellings_of_one_meaning_agree() {
    for (one, other) in [
        ("(and (> a 0) (and (< b 2) (= s 'b')))", "(and (and (= 'b' s) (< 0 a)) (< b 2) (= 1 1))"),
        ("(< a b)", "(> b a)"),
        ("(= a b)", "(not (<> b a))"),
        ("(> a 1)", "(> a (- (* 2 3) 5))"),
        ("(in a 2 0 2)", "(or (= a 0) (= 2 a))"),
        ("(not (in a 0 2))", "(and (<> a 2) (<> a 0))"),
        ("(not (and (< a 1) (< b 1)))", "(or (>= a 1) (>= b 1))"),
        (
            "(or (and (= a b) (< a 1)) (and (= b a) (= s '')))",
            "(and (= a b) (or (= s '') (< a 1)))",
        ),
        ("(or (< a 1) (and (< a 1) (< b 1)))", "(< a 1)"),
        ("(in a::bigint 1 2)", "(in a 1 2)"),
        ("(< a '3.0'::decimal[2,1])", "(< a 3)"),
        ("(<= d (- '1998-12-01'::date (to_days 90)))", "(<= d '1998-09-02')"),
        ("(if (> 1 2) (// 1 0) (coalesce null a))", "a"),
        ("(same a null)", "(null? a)"),
        ("(date_part 'YRS' d)", "(year d)"),
    ] {
        let simple = simplify(&expr(one));
        assert_eq!(simple, simplify(&expr(other)));
        assert_eq!(simple, simplify(&simple));
    }
}

#[test]
fn different_meanings_stay_apart() {
    for (one, other) in [
        ("(= a a)", "(= 1 1)"),
        ("(+ (+ a::double 1) 2)", "(+ a::double (+ 1 2))"),
        ("(< a '2.5'::decimal[2,1])", "(< a 3)"),
        ("(< d '2020-01-01 12:00:00'::timestamp)", "(< d '2020-01-01')"),
        ("(= a::tinyint 1)", "(= a 1)"),
        ("(in a 1 null)", "(= a 1)"),
        ("(// 1 0)", "null::int"),
    ] {
        assert_ne!(simplify(&expr(one)), simplify(&expr(other)));
    }
}

#[test]
fn finds_predicates_that_reject_nulls() {
    let rejects = |text| rejects_nulls(&expr(text), &|column| column == 0);
    for text in ["(> (+ a 1) b)", "(not (null? a))", "(and (= b 1) (in a 1 2))", "(same a 1)"] {
        assert!(rejects(text), "{text}");
    }
    for text in [
        "(null? a)",
        "(or (= a 1) (= b 1))",
        "(= (coalesce a 0) 0)",
        "(same a b)",
        "(not (and (= a 1) (= b 1)))",
    ] {
        assert!(!rejects(text), "{text}");
    }
}

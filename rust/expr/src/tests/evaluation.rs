use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Int32Array, LargeStringArray};

use super::expr;
use crate::{Expr, Op, Type, Value, project, select, simplify};

/// Slices of longer arrays, with values under their NULLs that would overflow.
fn columns(rows: usize) -> Vec<ArrayRef> {
    let numbers = |period: usize, null: usize| -> ArrayRef {
        let valid = (0..rows + 3).map(|row| row % null != 0);
        let value = |(row, valid)| if valid { (row % period) as i32 - 1 } else { i32::MAX };
        Arc::new(Int32Array::new(
            valid.clone().enumerate().map(value).collect(),
            Some(valid.collect()),
        ))
    };
    let text =
        (0..rows + 3).map(|row| [Some("12"), Some("x"), None, Some(""), Some("né")][row % 5]);
    let text: ArrayRef = Arc::new(LargeStringArray::from_iter(text));
    let dates: ArrayRef = Arc::new(Date32Array::from_iter_values(0..rows as i32 + 3));
    [numbers(13, 11), numbers(3, 7), text, dates].map(|array| array.slice(3, rows)).into()
}

/// Each row's value, or the message of its failure.
fn results(expr: &Expr, columns: &[ArrayRef]) -> Vec<Result<Value, Arc<str>>> {
    let rows = columns[0].len();
    let (arrays, failures) = project(std::slice::from_ref(expr), columns, rows).unwrap();
    let mut results: Vec<_> = (0..rows).map(|row| Ok(Value::at(&arrays[0], row))).collect();
    failures.into_iter().for_each(|failure| results[failure.row as usize] = Err(failure.message));
    results
}

#[test]
fn a_row_gives_the_same_alone_as_in_a_batch() {
    let columns = columns(400);
    for text in [
        "(// a b)",
        "(+ a 2147483640)",
        "(* (- 1 a::decimal[15,2]) b::decimal[15,2])",
        "(if (= a 3) (// 7 b) (+ a s::int))",
        "(if (= s::int 12) 1 2)",
        "(if (> a 0) (// 1 0) b)",
        "(if (= a 3) (length 'abc') null)",
        "(coalesce a (// 1 b) s::int)",
        "(or (= (// a b) 1) (null? s) (like s '_é'))",
        "(and (<> s 'x') (< s::int a) null)",
        "(in a 1 2 3 4 5 6 7 8 9 null)",
        "(in s 'x' '12')",
        "(same (try s::int) (+ a 1))",
        "(null? (// a b))",
        "(concat_ws s a '-' (// 1 b))",
        "(greatest a b 0)",
        "(>= 'n' s)",
        "(strftime (+ d (to_months a)) '%x')",
        "(if (= a 2) (error s) null)",
    ] {
        let expr = expr(text);
        for (row, result) in results(&expr, &columns).into_iter().enumerate() {
            let alone: Vec<_> = columns.iter().map(|column| column.slice(row, 1)).collect();
            assert_eq!(results(&expr, &alone), [result], "{text} at row {row}");
        }
    }
}

#[test]
fn only_rows_that_reach_an_expression_fail() {
    let failures = |text| project(&[expr(text)], &columns(400), 400).unwrap().1.len();
    assert!(failures("(// a b)") > 0);
    for guarded in [
        "(+ a 1)",
        "(if (= b 0) 0 (// a b))",
        "(coalesce d (error 'unreached'))",
        "(and (= (// a b) 1) (<> b 0))",
        "(or (= (// a b) 1) (= b 0))",
    ] {
        assert_eq!(failures(guarded), 0, "{guarded}");
    }
    assert_eq!(project(&[expr("(// 1 0)")], &columns(0), 0).unwrap().1, []);
}

#[test]
fn a_selection_fails_where_no_other_conjunct_rules_the_row_out() {
    let columns = columns(400);
    let conjuncts = ["(= s::int 12)", "(>= (// 1 b) 0)", "(= a 4)"].map(expr);
    let each = conjuncts.each_ref().map(|conjunct| results(conjunct, &columns));
    let passes = |row: &u32| {
        each.iter().all(|it| matches!(it[*row as usize], Ok(Value::Bool(true)) | Err(_)))
    };
    let fails = |row: &u32| each.iter().any(|it| it[*row as usize].is_err());
    let (failing, passing): (Vec<u32>, Vec<u32>) = (0..400).filter(passes).partition(fails);
    assert!(!failing.is_empty() && !passing.is_empty());
    let (selected, failures) = select(&conjuncts, &columns, 400).unwrap();
    assert_eq!(selected, passing);
    assert_eq!(failures.iter().map(|failure| failure.row).collect::<Vec<_>>(), failing);
}

#[test]
fn depth_and_sharing_are_harmless() {
    let deep =
        (0..10_000).fold(expr("(= a 3)"), |inner, _| Expr::new(Op::Not, vec![inner], Type::Bool));
    assert_eq!(results(&deep, &columns(3)), results(&expr("(= a 3)"), &columns(3)));
    assert_eq!(simplify(&deep), expr("(= a 3)"));
    assert!(deep.display(&[]).starts_with("NOT (NOT"));

    let double = |it: Expr, _| crate::build::call("+", vec![it.clone().into(), it.into()]).unwrap();
    let shared = simplify(&(0..100).fold(expr("a::double"), double));
    assert_eq!(results(&shared, &columns(400))[0], Ok(Value::Float(2_f64.powi(101))));
}

#[test]
fn knows_what_cannot_fail() {
    for text in
        ["a::bigint", "(like s 'a%')", "(/ a b)", "(year d)", "(% a 7)", "(- 1 a::decimal[12,2])"]
    {
        assert!(!expr(text).can_fail(), "{text}");
    }
    for text in ["a::tinyint", "(like s s '!')", "(+ a 1)", "(% a b)", "(regexp_matches s s)"] {
        assert!(expr(text).can_fail(), "{text}");
    }
}

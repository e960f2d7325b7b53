//! A stored view opens only if its calls could be built again.

use crate::{Expr, Field, Operand, Type, Value, build, functions};

/// A column of each kind of type, and constants of the kinds that functions look into.
fn operands() -> Vec<Operand> {
    let flat = "BOOLEAN TINYINT INT BIGINT UBIGINT HUGEINT FLOAT DOUBLE DECIMAL(9,2) DECIMAL(38,20) \
        TEXT BLOB DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL JSON UUID";
    let mut types = Vec::from_iter(flat.split(' ').map(|name| Type::parse(name).unwrap()));
    types.extend([Type::Null, Type::Int32, Type::Text, Type::Decimal(9, 2)].map(Type::list));
    types.extend([Type::list(Type::list(Type::Int32)), Type::map(Type::Text, Type::Int32)]);
    let entry = Type::structure(vec![Field::new("year", Type::Text), Field::new("b", Type::Int32)]);
    types.extend([Type::Null, entry.clone().unwrap(), Type::list(entry.unwrap())]);
    let texts =
        ["year", "%s", "%Y", "(a)", "$.a", "$[*]"].map(|it| (Value::Text(it.into()), Type::Text));
    let others = [Value::Int(1), Value::Int(-1)].map(|it| (it, Type::Int32));
    let constants = texts.into_iter().chain(others).chain([(Value::Null, Type::Null)]);
    let constant = |(value, ty)| Operand { expr: Expr::literal(value, ty), literal: true };
    types.into_iter().map(|ty| Expr::column(0, ty).into()).chain(constants.map(constant)).collect()
}

#[test]
fn the_builder_makes_no_call_that_it_would_not_make_again() {
    let (operands, mut wrong) = (operands(), Vec::new());
    let pairs = operands.iter().flat_map(|a| operands.iter().map(|b| vec![a.clone(), b.clone()]));
    let mut lists = Vec::from_iter(operands.iter().map(|it| vec![it.clone()]).chain(pairs));
    let longer = lists
        .iter()
        .flat_map(|list| operands.iter().map(|it| [list, std::slice::from_ref(it)].concat()));
    // Every single operand and pair, and a sample of longer lists.
    lists.extend(Vec::from_iter(longer.step_by(41)));
    for (_, function) in functions() {
        let calls = lists.iter().filter_map(|args| build::call(function.name(), args.clone()).ok());
        let filled = |call: &Expr| {
            call.replace(&mut |it| it.as_column().map(|_| Expr::null(it.ty().clone())))
        };
        let calls = calls.flat_map(|call| [filled(&call), call]);
        wrong.extend(calls.filter_map(|call| call.unbuildable_call()).take(1));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_call_with_other_arguments_or_another_type_is_found_out() {
    let call = super::expr("(+ a b)");
    let with = |args: &[Expr], ty| Expr::new(call.op().clone(), args.to_vec(), ty);
    let text = Expr::column(2, Type::Text);
    assert_eq!(with(call.args(), Type::Int32).unbuildable_call(), None);
    for wrong in [
        with(&[], Type::Int32),
        with(call.args(), Type::Int64),
        with(&[call.args()[0].clone(), text], Type::Int32),
    ] {
        assert_eq!(build::is_null(wrong.clone().into()).unwrap().unbuildable_call(), Some(wrong));
    }
}

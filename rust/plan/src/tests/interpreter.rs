//! The meaning of a plan over constant rows, computed in the most obvious way.

use std::cmp::Ordering;

use everview_expr::{Expr, Op, Value, constant};

use crate::{AggregateCall, AggregateFunction, JoinKind, Node, Plan, SortKey};

pub type Row = Vec<Value>;

/// The value of `expr` on `row`, within the row `outer` of the enclosing query.
pub fn value(expr: &Expr, row: &[Value], outer: &[Value]) -> Value {
    let bound = expr.replace(&mut |node| {
        let value = match *node.op() {
            Op::Column(index) => &row[index],
            Op::Outer { index, .. } => &outer[index],
            _ => return None,
        };
        Some(Expr::literal(value.clone(), node.ty().clone()))
    });
    constant(&bound).unwrap()
}

pub fn rows(plan: &Plan, outer: &[Value]) -> Vec<Row> {
    let holds =
        |all: &[Expr], row: &Row| all.iter().all(|it| value(it, row, outer) == Value::Bool(true));
    let closed = plan.node().inputs().into_iter().filter(|it| it.open_recursions().is_empty());
    let mut inputs: Vec<Vec<Row>> = closed.map(|it| rows(it, outer)).collect();
    match plan.node() {
        Node::Scan { .. } => panic!("only constant rows can be interpreted"),
        Node::Values { rows, .. } => rows.clone(),
        Node::Map { filter, project, .. } => {
            let kept = inputs[0].iter().filter(|row| holds(filter, row));
            kept.map(|row| project.iter().map(|expr| value(expr, row, outer)).collect()).collect()
        }
        Node::Join { on, .. } => {
            let product = inputs.iter().fold(vec![Vec::new()], |left, right| {
                left.iter().flat_map(|l| right.iter().map(move |r| pair(l, r))).collect()
            });
            product.into_iter().filter(|row| holds(on, row)).collect()
        }
        Node::OuterJoin { kind, left, right, on } => {
            let mut output = Vec::new();
            for row in &inputs[0] {
                let pairs = inputs[1].iter().map(|other| pair(row, other));
                let pairs: Vec<Row> = pairs.filter(|pair| holds(on, pair)).collect();
                match (kind, !pairs.is_empty()) {
                    (JoinKind::Mark, found) => output.push(pair(row, &[Value::Bool(found)])),
                    (JoinKind::Semi, true) | (JoinKind::Anti, false) => output.push(row.clone()),
                    (JoinKind::Semi | JoinKind::Anti, _) => {}
                    (_, true) => output.extend(pairs),
                    (_, false) => output.push(pair(row, &vec![Value::Null; right.width()])),
                }
            }
            for row in inputs[1].iter().filter(|_| *kind == JoinKind::Full) {
                if !inputs[0].iter().any(|other| holds(on, &pair(other, row))) {
                    output.push(pair(&vec![Value::Null; left.width()], row));
                }
            }
            output
        }
        Node::Aggregate { keys, calls, .. } => {
            let mut groups = groups(inputs.remove(0), keys);
            if keys.is_empty() && groups.is_empty() {
                groups.push(Vec::new());
            }
            let output = |group: &Vec<Row>| {
                let keys = keys.iter().map(|&key| group[0][key].clone());
                keys.chain(calls.iter().map(|call| aggregate(call, group))).collect()
            };
            groups.iter().map(output).collect()
        }
        Node::TopK { partition, order, offset, limit, .. } => {
            let top = |mut group: Vec<Row>| {
                group.sort_by(|a, b| compare(a, b, order));
                group.into_iter().skip(*offset as usize).take(limit.unwrap_or(u64::MAX) as usize)
            };
            groups(inputs.remove(0), partition).into_iter().flat_map(top).collect()
        }
        Node::Fixpoint { id, step, distinct, .. } => {
            let (mut all, mut round) = (Vec::new(), inputs.remove(0));
            loop {
                if *distinct {
                    round = sorted(round);
                    round.dedup();
                    round.retain(|row| !all.contains(row));
                }
                if round.is_empty() {
                    return all;
                }
                all.extend(round.clone());
                round = rows(&after_round(step, *id, &round), outer);
            }
        }
        other @ (Node::Window { .. } | Node::Previous { .. } | Node::Unnest { .. }) => {
            panic!("{other:?} is not interpreted")
        }
        Node::Union { .. } => inputs.concat(),
        Node::Exchange { .. } => unreachable!("exchanges are added last"),
        Node::Repeat { .. } => {
            let copies = |mut row: Row| {
                let count = number(&row.pop().unwrap()).unwrap();
                vec![row; count as usize]
            };
            inputs.remove(0).into_iter().flat_map(copies).collect()
        }
    }
}

/// `plan` with the rows of `round` in the place of the previous round of recursion `id`.
fn after_round(plan: &Plan, id: usize, round: &[Row]) -> Plan {
    match plan.node() {
        _ if !plan.open_recursions().contains(&id) => plan.clone(),
        Node::Previous { types, .. } => {
            Plan::new(Node::Values { types: types.clone(), rows: round.to_vec() })
        }
        _ => plan.map_inputs(|input| after_round(input, id, round)),
    }
}

pub fn pair(left: &[Value], right: &[Value]) -> Row {
    [left, right].concat()
}

pub fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| row.iter().map(number).collect::<Vec<_>>());
    rows
}

fn number(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) => Some(number),
        Value::Bool(truth) => Some(truth.into()),
        _ => None,
    }
}

fn compare(a: &Row, b: &Row, order: &[SortKey]) -> Ordering {
    let rank = |row: &Row, key: &SortKey| {
        let number = number(&row[key.column]).map(|n| if key.descending { -n } else { n });
        (number.is_none() != key.nulls_first, number)
    };
    order.iter().map(|key| rank(a, key)).cmp(order.iter().map(|key| rank(b, key)))
}

fn groups(mut rows: Vec<Row>, keys: &[usize]) -> Vec<Vec<Row>> {
    let order: Vec<_> = keys.iter().copied().map(SortKey::ascending).collect();
    rows.sort_by(|a, b| compare(a, b, &order));
    rows.chunk_by(|a, b| compare(a, b, &order).is_eq()).map(<[Row]>::to_vec).collect()
}

fn aggregate(call: &AggregateCall, group: &[Row]) -> Value {
    let numbers = group.iter().filter_map(|row| number(&row[call.args[0]]));
    let result = match call.function {
        AggregateFunction::CountRows => Some(group.len() as i128),
        AggregateFunction::Count => Some(numbers.count() as i128),
        AggregateFunction::Sum => numbers.reduce(|a, b| a + b),
        AggregateFunction::Min => numbers.min(),
        AggregateFunction::Max => numbers.max(),
        other => panic!("{other:?} is not interpreted"),
    };
    result.map_or(Value::Null, Value::Int)
}

//! Adds to a join on a distance the bounds that follow from it, which an ordered index can seek.
//!
//! ```text
//! abs(a.x - b.y) < 5   =>   also a.x <= b.y + 5, a.x >= b.y - 5
//! ```

use everview_expr::{Comparison, Expr, Op, Type, Value, build};

use super::conjuncts::{lenient, merge, normalize};
use super::join_conditions::Layout;
use crate::{Node, Plan};

pub(super) fn rewrite(plan: Plan) -> Plan {
    match plan.node() {
        Node::Map { input, filter, project } if matches!(input.node(), Node::Join { .. }) => {
            bounded(input, filter).map(|join| join.map(filter.clone(), project.clone()))
        }
        Node::Join { on, .. } | Node::OuterJoin { on, .. } => bounded(&plan, on),
        _ => None,
    }
    .unwrap_or(plan)
}

/// `join` with the bounds that `conditions` imply, if there are any.
fn bounded(join: &Plan, conditions: &[Expr]) -> Option<Plan> {
    let bounds = conditions.iter().filter_map(|condition| bounds(condition, join));
    let bounds = Some(normalize(bounds.flatten())).filter(|bounds| !bounds.is_empty())?;
    let mut node = join.node().clone();
    let (Node::Join { on, .. } | Node::OuterJoin { on, .. }) = &mut node else { return None };
    *on = merge(bounds, on.clone());
    Some(Plan::new(node))
}

fn bounds(condition: &Expr, join: &Plan) -> Option<[Expr; 2]> {
    use Comparison::{Gt, GtEq, Lt, LtEq};
    let ((Op::Compare(Lt | LtEq), [distance, width]) | (Op::Compare(Gt | GtEq), [width, distance])) =
        (condition.op(), condition.args())
    else {
        return None;
    };
    let [difference] = arguments("abs", distance)? else { return None };
    let [a, b] = arguments("-", difference)? else { return None };
    let layout = Layout::of(join.node().inputs());
    if layout.only_input(a)? == layout.only_input(b)? {
        return None;
    }
    let width = match (width.as_literal()?, b.ty()) {
        // The difference is rounded, but never to half of what it is.
        (&Value::Float(width), _) if width.abs() < 1e30 => {
            Expr::literal(Value::Float(2.0 * width), b.ty().clone())
        }
        (Value::Int(_), Type::Date) => build::cast(width.clone(), &Type::Int32).ok()?,
        (Value::Int(_), ty) if ty.is_numeric() => width.clone(),
        _ => return None,
    };
    let bound = |comparison, sign| {
        let edge = build::call(sign, vec![b.clone().into(), width.clone().into()]).ok()?;
        Some(lenient(&build::compare(comparison, a.clone().into(), edge.into()).ok()?))
    };
    Some([bound(LtEq, "+")?, bound(GtEq, "-")?])
}

fn arguments<'a>(name: &str, call: &'a Expr) -> Option<&'a [Expr]> {
    matches!(call.op(), Op::Call(function) if function.names().any(|it| it == name))
        .then(|| call.args())
}

//! Compares with the least or greatest right row where a join only asks whether any is beyond a
//! value, so that it need not pair every row with every row.
//!
//! ```text
//! semi join on t.k = u.k AND t.a < u.b   join on t.k = u.k AND t.a < max(u.b)
//!   scan t                          =>     scan t
//!   scan u                                 aggregate max(b) by k
//!                                            scan u
//! ```

use everview_expr::{Comparison, Expr, Op};

use super::fuse::{can_inline, fused};
use crate::condition::{Equality, any, coalesce, compare, not};
use crate::{AggregateCall, AggregateFunction, JoinKind, Node, Plan};

pub(super) fn rewrite(plan: Plan) -> Plan {
    use JoinKind::{Anti, Mark, Semi};
    match plan.node() {
        // A round of a recursion is small, and is better joined than aggregated.
        Node::OuterJoin { kind: kind @ (Semi | Anti | Mark), left, right, on }
            if right.open_recursions().is_empty() =>
        {
            let search = Search::of(on, left.width()).filter(|it| !it.finds_one_row(right));
            search.map_or_else(|| plan.clone(), |search| search.join(*kind, left, right))
        }
        _ => plan,
    }
}

/// The conditions of a join that asks for a right row whose `bound` compares so with `value`.
/// Expressions of the right side are in its own positions.
struct Search {
    keys: Vec<Equality>,
    left_only: Vec<Expr>,
    value: Expr,
    comparison: Comparison,
    bound: Expr,
}

impl Search {
    fn of(on: &[Expr], width: usize) -> Option<Self> {
        use Comparison::{Gt, GtEq, Lt, LtEq, NotEq};
        let is_left = |expr: &Expr| Expr::columns_of([expr]).range(width..).next().is_none();
        let is_right = |expr: &Expr| Expr::columns_of([expr]).first().is_some_and(|&i| i >= width);
        let localize = |expr: &Expr| expr.remap(|column| column - width);
        let (mut keys, mut left_only, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for condition in on {
            match Equality::of(condition, |a, b| is_left(a) && is_right(b)) {
                _ if condition.can_fail() => others.push(condition),
                Some(key) => keys.push(Equality { right: localize(&key.right), ..key }),
                None if is_left(condition) => left_only.push(condition.clone()),
                None => others.push(condition),
            }
        }
        let [only] = others[..] else { return None };
        let (&Op::Compare(comparison), [a, b]) = (only.op(), only.args()) else { return None };
        let (value, comparison, bound) = [(a, comparison, b), (b, comparison.swapped(), a)]
            .into_iter()
            .find(|(value, _, bound)| is_left(value) && is_right(bound))?;
        let applies = match comparison {
            // What can fail is computed for every row only if there is no key to choose rows by.
            Lt | LtEq | Gt | GtEq => keys.is_empty() || !bound.can_fail(),
            // With a key, few rows are paired, and they cost less than two extremes for each key.
            NotEq => keys.is_empty() && !only.can_fail(),
            _ => false,
        };
        let (value, bound) = (value.clone(), localize(bound));
        applies.then_some(Self { keys, left_only, value, comparison, bound })
    }

    /// Whether `right` is already grouped by the keys, as it is after this rewrite.
    fn finds_one_row(&self, mut right: &Plan) -> bool {
        let mut known: Vec<Expr> = self.keys.iter().map(|key| key.right.clone()).collect();
        while let Node::Map { input, project, .. } = right.node() {
            known.retain(|key| can_inline(key, project));
            known.iter_mut().for_each(|key| *key = key.substitute(project));
            right = input;
        }
        matches!(right.node(), Node::Aggregate { keys, .. }
            if (0..keys.len()).all(|key| known.contains(&right.column(key))))
    }

    fn join(self, kind: JoinKind, left: &Plan, right: &Plan) -> Plan {
        use AggregateFunction::{Max, Min};
        let functions = match self.comparison {
            Comparison::Lt | Comparison::LtEq => vec![Max],
            Comparison::Gt | Comparison::GtEq => vec![Min],
            _ => vec![Min, Max],
        };
        let (count, ty) = (self.keys.len(), self.bound.ty());
        let call = |function| AggregateCall {
            function,
            args: vec![count],
            distinct: false,
            ty: ty.clone(),
        };
        let inputs = self.keys.iter().map(Equality::right_key).chain([self.bound.clone()]);
        let extremes = fused(right, &[], &inputs.collect::<Vec<_>>())
            .aggregate((0..count).collect(), functions.into_iter().map(call).collect());

        let mut columns = extremes.columns_at(left.width()).into_iter();
        let mut on = self.left_only;
        on.extend(self.keys.iter().zip(&mut columns).map(|(key, column)| key.against(column)));
        let test =
            any(columns.map(|it| compare(self.comparison, self.value.clone(), it)).collect());
        let pairs = Plan::product(vec![left.clone(), extremes.clone()]);
        if kind == JoinKind::Anti && on.is_empty() && !test.can_fail() {
            return pairs.map(vec![coalesce(not(test), Expr::boolean(true))], left.columns());
        }
        on.push(test);
        match kind {
            JoinKind::Semi => pairs.map(on, left.columns()),
            _ => left.outer_join(kind, &extremes, on),
        }
    }
}

//! Turns an upper bound on a rank into a top-k beneath its window, so that a new first row
//! renumbers `k` rows and not the whole partition.
//!
//! `filter n <= 3 (window n = row_number())` becomes `window n = row_number() (top 3)`. The top-k
//! enforces the bound exactly, so the bound leaves the filter. For `rank` and `dense_rank` the cut
//! is a semi join with the top-k of the order keys, which keeps whole ties.

use everview_expr::{Comparison, Expr, Op, Value};

use crate::condition::compare;
use crate::{Amount, Edge, JoinKind, Node, Plan, SortKey, WindowCall, WindowFunction};

/// An `IN` list becomes a bound and a test for each gap, if it has no more than this many.
const MOST_GAPS: i128 = 100;

pub(super) fn rewrite(plan: Plan) -> Plan {
    cut(&plan).unwrap_or(plan)
}

fn cut(plan: &Plan) -> Option<Plan> {
    use WindowFunction::{DenseRank, RowNumber};
    let Node::Map { input: window, filter, project } = plan.node() else { return None };
    let Node::Window { input, partition, order, ties, calls } = window.node() else { return None };
    let candidates = filter.iter().enumerate().filter_map(|(index, conjunct)| {
        let (column, limit, rest) = upper_bound(conjunct)?;
        let function = &calls.get(column.checked_sub(input.width())?)?.function;
        let is_safe = calls.iter().all(|call| only_looks_back(call, *function != RowNumber));
        (function.is_rank() && is_safe).then_some((limit, index, function, rest))
    });
    let (limit, index, function, rest) = candidates.min_by_key(|candidate| candidate.0)?;
    let limit = Some(u64::try_from(limit.max(0)).ok()?);

    let mut keys: Vec<usize> = partition.clone();
    let mut top_order = Vec::new();
    let tie_keys = ties.iter().filter(|_| *function == RowNumber).map(|&c| SortKey::ascending(c));
    for key in order.iter().copied().chain(tie_keys) {
        if !keys.contains(&key.column) {
            keys.push(key.column);
            top_order.push(key);
        }
    }
    let top = |input, partition, order| {
        Plan::new(Node::TopK { input, partition, order, offset: 0, limit })
    };
    let kept = if *function == RowNumber {
        top(input.clone(), partition.clone(), top_order)
    } else if top_order.is_empty() {
        return None;
    } else {
        let mut values = input.select(keys.iter().copied());
        if *function == DenseRank {
            values = values.distinct();
        }
        let moved = top_order.iter().zip(partition.len()..);
        let moved = moved.map(|(key, column)| SortKey { column, ..*key }).collect();
        let values = top(values, (0..partition.len()).collect(), moved);
        let pairs = keys.iter().zip(values.columns_at(input.width()));
        let on =
            pairs.map(|(&key, value)| compare(Comparison::Identical, input.column(key), value));
        input.outer_join(JoinKind::Semi, &values, on.collect())
    };
    let mut filter = filter.clone();
    filter.splice(index..=index, rest);
    Some(window.map_inputs(|_| kept.clone()).map(filter, project.clone()))
}

/// A column, the greatest value that `conjunct` lets it have, and what else that asks of a rank.
fn upper_bound(conjunct: &Expr) -> Option<(usize, i128, Vec<Expr>)> {
    let integer = |expr: &Expr| match expr.as_literal() {
        Some(&Value::Int(value)) if expr.ty().is_integer() => Some(value),
        _ => None,
    };
    let (comparison, rank, value) = match (conjunct.op(), conjunct.args()) {
        (&Op::Compare(comparison), [a, b]) if b.as_literal().is_some() => (comparison, a, b),
        (&Op::Compare(comparison), [a, b]) => (comparison.swapped(), b, a),
        (Op::InList, [rank, list @ ..]) => {
            let list = list.iter().map(integer).collect::<Option<Vec<_>>>()?;
            let limit = list.iter().copied().max().filter(|&limit| limit <= MOST_GAPS)?;
            let gaps = (1..limit).filter(|gap| !list.contains(gap));
            let gaps = gaps.map(Expr::bigint);
            let rest = gaps.map(|gap| compare(Comparison::NotEq, rank.clone(), gap));
            return Some((rank.as_column()?, limit, rest.collect()));
        }
        _ => return None,
    };
    // A rank may be cast, and counted from another number than 1.
    let (mut inner, mut limit) = (rank, integer(value)?);
    let column = loop {
        (inner, limit) = match (inner.op(), inner.args()) {
            _ if !inner.ty().is_integer() => return None,
            (&Op::Column(column), _) => break column,
            (Op::Cast, [inner]) => (inner, limit),
            (Op::Call(function), [a, b]) => match (function.name(), integer(a), integer(b)) {
                ("-", None, Some(shift)) => (a, limit.checked_add(shift)?),
                ("+", None, Some(shift)) => (a, limit.checked_sub(shift)?),
                ("+", Some(shift), None) => (b, limit.checked_sub(shift)?),
                _ => return None,
            },
            _ => return None,
        };
    };
    match comparison {
        Comparison::Lt => Some((column, limit.saturating_sub(1), Vec::new())),
        Comparison::LtEq => Some((column, limit, Vec::new())),
        Comparison::Eq | Comparison::NotDistinct => {
            let rest = (limit > 1).then(|| compare(Comparison::GtEq, rank.clone(), value.clone()));
            Some((column, limit, rest.into_iter().collect()))
        }
        _ => None,
    }
}

/// Whether the call reads no row after the current one or, `with_peers`, after its last peer.
pub(crate) fn only_looks_back(call: &WindowCall, with_peers: bool) -> bool {
    match (&call.function, call.frame.end) {
        (function, _) if function.is_rank() => true,
        (WindowFunction::Pick { .. } | WindowFunction::Aggregate(_), end) => match end {
            Edge::Rows(Amount::Constant(..=0)) | Edge::Groups(Amount::Constant(..0)) => true,
            _ => with_peers && end == Edge::PEERS,
        },
        _ => false,
    }
}

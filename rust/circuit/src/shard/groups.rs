//! Shards aggregates and top-k, which reduce each worker's rows before those travel.

use everview_plan::{AggregateCall, AggregateFunction, Node, Plan, Route, SortKey};

use super::{Placed, Sharder, Size, Spread};
use crate::operators::is_linear;

fn is_extreme(call: &AggregateCall) -> bool {
    matches!(call.function, AggregateFunction::Min | AggregateFunction::Max)
}

impl Sharder<'_> {
    pub(super) fn aggregate(
        &mut self,
        mut input: Placed,
        keys: &[usize],
        calls: &[AggregateCall],
    ) -> Placed {
        if !input.spread.keeps_together(keys) {
            if calls.iter().all(is_linear) {
                let route = Route::Subtotals { keys: keys.to_vec(), calls: calls.to_vec() };
                (input.plan, input.spread) = (self.exchanged(input.plan, route), Spread::by(keys));
            } else if keys.is_empty() && calls.iter().all(|it| is_linear(it) || is_extreme(it)) {
                return self.global_extremes(input, calls);
            } else {
                input = self.grouped(input, keys, "the aggregate needs all its values in order");
            }
        }
        let node =
            Node::Aggregate { input: input.plan, keys: keys.to_vec(), calls: calls.to_vec() };
        let plan = Plan::new(node);
        if keys.is_empty() {
            return self.once(plan, Size::exactly(1, calls.len()), "the aggregate has one group");
        }
        let mut size = input.size.limited(keys, 1.0);
        size.distinct = keys.iter().map(|&key| size.distinct[key]).collect();
        Placed {
            spread: input.spread.through(&Vec::from_iter(keys.iter().copied().map(Some))),
            size: size.widened(keys.len(), plan.width()),
            plan,
        }
    }

    /// The extremes of each worker's extremes, beside the other `calls`, which are linear.
    fn global_extremes(&mut self, input: Placed, calls: &[AggregateCall]) -> Placed {
        let (extremes, linear): (Vec<_>, Vec<_>) = calls.iter().cloned().partition(is_extreme);
        let again =
            |(at, call): (usize, &AggregateCall)| AggregateCall { args: vec![at], ..call.clone() };
        let again: Vec<_> = extremes.iter().enumerate().map(again).collect();
        let own = Node::Aggregate { input: input.plan.clone(), keys: Vec::new(), calls: extremes };
        let size = Size::exactly(self.survey.workers, again.len());
        let own = Placed { plan: Plan::new(own), spread: Spread::UNKNOWN, size };
        let gathered = self.grouped(own, &[], "each worker's extremes are compared");
        let extremes = self.aggregate(gathered, &[], &again);
        if linear.is_empty() {
            return extremes;
        }
        let inputs = vec![extremes.plan, self.aggregate(input, &[], &linear).plan];
        let plan = Plan::new(Node::Join { inputs, on: Vec::new() });
        let mut next = [again.len()..calls.len(), 0..again.len()];
        let columns = calls.iter().filter_map(|call| next[usize::from(is_extreme(call))].next());
        Placed { plan, spread: Spread::FIRST, size: Size::exactly(1, calls.len()) }
            .picked(&columns.collect::<Vec<_>>())
    }

    pub(super) fn top_k(
        &mut self,
        input: &Plan,
        partition: &[usize],
        order: &[SortKey],
        offset: u64,
        limit: Option<u64>,
    ) -> Placed {
        let top = |input, offset, limit| {
            let (partition, order) = (partition.to_vec(), order.to_vec());
            Plan::new(Node::TopK { input, partition, order, offset, limit })
        };
        let mut input = self.placed(input);
        let mut reason = "an offset with no limit counts all the rows";
        if let Some(limit) = limit {
            reason = "each worker's top rows are merged";
            input.size = input.size.limited(partition, limit as f64);
            if !input.spread.keeps_together(partition) {
                input.plan = top(input.plan, 0, Some(offset.saturating_add(limit)));
            }
        }
        let input = self.grouped(input, partition, reason);
        Placed { plan: top(input.plan, offset, limit), ..input }
    }
}

//! Window functions. Calls that share a partition and an order share one `Window` node.
//!
//! An aggregate takes the first of three routes that fits. Over a whole partition it is an
//! ordinary aggregate, joined back. If it is written in terms of counts, sums and extremes, the
//! node maintains those. Otherwise each frame is joined with its rows, and these are aggregated.

mod aggregates;
mod frame;
mod functions;
mod node;

use everview_expr::{Error, Expr, Operand, Result, Type};

use self::aggregates::Route;
pub use self::frame::{Bound, FrameSpec, Units};
pub use self::functions::{WINDOW_FUNCTIONS, WindowEntry, is_window_function};
use self::node::Draft;
use super::{Ordering, aggregate_type};
use crate::{Node, Plan};

/// A call of a window function or of an aggregate with `OVER`, as the user wrote it.
#[derive(Clone, Debug, Default)]
pub struct Windowing {
    /// Its name or an alias. `count` with no arguments counts rows.
    pub name: String,
    /// Its arguments, over the input's columns.
    pub args: Vec<Operand>,
    /// Whether equal arguments count once.
    pub distinct: bool,
    /// The rows that an aggregate sees, if not all.
    pub filter: Option<Expr>,
    /// The `ORDER BY` among its arguments.
    pub argument_order: Vec<Ordering>,
    /// Whether it passes over rows whose argument is NULL.
    pub ignore_nulls: bool,
    /// The window's `PARTITION BY`.
    pub partition: Vec<Expr>,
    /// The window's `ORDER BY`.
    pub order: Vec<Ordering>,
    /// The window's frame, if one is written.
    pub frame: Option<FrameSpec>,
}

/// The type of a windowing's result, or why it is not valid.
pub fn window_type(windowing: &Windowing) -> Result<Type> {
    let windowing = functions::resolved(windowing.clone())?;
    let mut draft = Draft::new(&windowing)?;
    if is_window_function(&windowing.name) {
        return Ok(functions::lower(&windowing, &mut draft)?.ty().clone());
    }
    frame::lower(&windowing, &mut draft)?;
    aggregate_type(&aggregates::aggregation(&windowing))
}

/// The input's columns, then one for each windowing.
pub fn windows(input: Plan, windowings: Vec<Windowing>) -> Result<Plan> {
    let windowings = windowings.into_iter().map(functions::resolved).collect::<Result<Vec<_>>>()?;
    // Each node, with the positions of its windowings and their values in terms of its calls.
    let mut nodes: Vec<(Draft, Vec<(usize, Expr)>)> = Vec::new();
    let (mut whole, mut joined) = (Batches::default(), Batches::default());
    for (index, windowing) in windowings.iter().enumerate() {
        let draft = Draft::new(windowing)?;
        let node = nodes.iter().position(|(known, _)| known.is_like(&draft)).unwrap_or_else(|| {
            nodes.push((draft, Vec::new()));
            nodes.len() - 1
        });
        let (draft, values) = &mut nodes[node];
        if is_window_function(&windowing.name) {
            values.push((index, functions::lower(windowing, draft)?));
            continue;
        }
        match aggregates::route(windowing, input.types(), draft)? {
            Route::Maintained(value) => values.push((index, value)),
            Route::WholePartition => whole.add(draft.partition.clone(), index),
            Route::Joined(frame) => joined.add((node, frame), index),
        }
    }

    let (mut plan, mut results) = (input.clone(), vec![Expr::null(Type::Null); windowings.len()]);
    let at = |indices: &[usize]| indices.iter().map(|&i| &windowings[i]).collect::<Vec<_>>();
    let place = |plan: &Plan, indices: &[usize], results: &mut [Expr]| {
        let columns = plan.width() - indices.len()..;
        indices.iter().zip(columns).for_each(|(&i, column)| results[i] = plan.column(column));
    };
    for (node, (draft, values)) in nodes.iter_mut().enumerate() {
        let batches: Vec<_> = joined.0.iter().filter(|((of, _), _)| *of == node).collect();
        if batches.is_empty() {
            continue;
        }
        let frames: Vec<_> = batches.iter().map(|((_, frame), all)| (*frame, at(all))).collect();
        let (mut indices, values): (Vec<_>, Vec<_>) = std::mem::take(values).into_iter().unzip();
        plan = aggregates::over_frames(&plan, draft.clone(), &values, &frames)?;
        indices.extend(batches.iter().flat_map(|(_, all)| all));
        place(&plan, &indices, &mut results);
    }
    // A filter on a rank can only cut the rows beneath its node, so that node goes on top.
    nodes.sort_by_key(|(draft, _)| draft.has_rank());
    for (draft, values) in nodes.into_iter().filter(|(_, values)| !values.is_empty()) {
        let calls;
        (plan, calls) = draft.over(&plan);
        values.into_iter().for_each(|(index, value)| results[index] = value.substitute(&calls));
    }
    for (partition, indices) in whole.0 {
        plan = aggregates::over_partitions(&plan, &input, partition, &at(&indices))?;
        place(&plan, &indices, &mut results);
    }
    Ok(plan.project([input.columns(), results].concat()))
}

/// The positions of the windowings that can be computed together, by what they have in common.
struct Batches<K>(Vec<(K, Vec<usize>)>);

impl<K> Default for Batches<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq> Batches<K> {
    fn add(&mut self, key: K, index: usize) {
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, indices)) => indices.push(index),
            None => self.0.push((key, vec![index])),
        }
    }
}

/// No rows of these `types`.
fn no_rows(types: &[Type]) -> Plan {
    Plan::new(Node::Values { types: types.to_vec(), rows: Vec::new() })
}

fn wrong_arguments(name: &str, wanted: &str, given: usize) -> Error {
    Error::plan(format!("{name} takes {wanted}, not {given}"))
}

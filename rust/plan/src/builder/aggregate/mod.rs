//! Grouping: a `Map` computes keys and arguments, an `Aggregate` the primitives, and a second
//! `Map` whatever is written in terms of them.

mod frequencies;
mod lowering;
mod ordered;
mod quantiles;
mod registry;
mod statistics;
mod sums;

use everview_expr::{Error, Expr, Operand, Result, Type, build};
use foldhash::{HashMap, HashMapExt};

use self::lowering::Lowering;
pub use self::registry::{AGGREGATES, Aggregate, aggregate_names, is_aggregate, is_sequential};
use crate::compose::position_or_push;
use crate::{AggregateCall, AggregateFunction, Plan, SortKey};

/// A call of an aggregate, as the user wrote it.
#[derive(Clone, Debug)]
pub struct Aggregation {
    /// Its name or an alias. `count` with no arguments counts rows.
    pub name: String,
    /// Its arguments, over the input's columns.
    pub args: Vec<Operand>,
    /// Whether equal arguments count once.
    pub distinct: bool,
    /// The rows that it sees, if not all.
    pub filter: Option<Expr>,
    /// Its `ORDER BY` or `WITHIN GROUP`.
    pub order: Vec<Ordering>,
}

/// One expression of an `ORDER BY`.
#[derive(Clone, Debug)]
pub struct Ordering {
    /// What is compared.
    pub expr: Expr,
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come first, whatever the direction.
    pub nulls_first: bool,
}

/// Sort keys as expressions over the columns of `plan`.
pub fn orderings(plan: &Plan, keys: &[SortKey]) -> Vec<Ordering> {
    let ordering = |&SortKey { column, descending, nulls_first }| Ordering {
        expr: plan.column(column),
        descending,
        nulls_first,
    };
    keys.iter().map(ordering).collect()
}

/// The keys, then one column for each aggregation. With no keys there is exactly one row.
pub fn aggregate(input: Plan, keys: Vec<Expr>, aggregations: Vec<Aggregation>) -> Result<Plan> {
    let mut grouping = Grouping::new(&keys, input.columns());
    let mut output: Vec<Expr> = keys.iter().map(|key| grouping.key(key)).collect();
    for aggregation in &aggregations {
        output.push(grouping.add(aggregation)?);
    }
    let Grouping { inputs, key_count, calls, .. } = grouping;
    Ok(input.project(inputs).aggregate((0..key_count).collect(), calls).project(output))
}

/// The type of an aggregation's result, or why it is not valid.
pub fn aggregate_type(aggregation: &Aggregation) -> Result<Type> {
    Ok(Grouping::new(&[], Vec::new()).add(aggregation)?.ty().clone())
}

/// One of each set of equal rows.
pub fn distinct(input: Plan) -> Result<Plan> {
    if input.width() == 0 {
        return super::top_k(input, Vec::new(), Vec::new(), 0, Some(1));
    }
    let keys = input.columns();
    aggregate(input, keys, Vec::new())
}

/// Groups by each set of positions in `keys`. Gives the keys, NULL where they are not in the row's
/// set, then the aggregations, then the index of that set as a `BIGINT`.
pub fn grouping_sets(
    input: Plan,
    keys: Vec<Expr>,
    sets: Vec<Vec<usize>>,
    aggregations: Vec<Aggregation>,
) -> Result<Plan> {
    if sets.is_empty() {
        return Err(Error::plan("GROUPING SETS needs at least one set"));
    }
    let mut inputs = Vec::new();
    for (index, set) in (0..).zip(sets) {
        let set_keys = set.iter().map(|&key| keys[key].clone()).collect();
        let grouped = aggregate(input.clone(), set_keys, aggregations.clone())?;
        let mut output: Vec<Expr> = keys.iter().map(|key| Expr::null(key.ty().clone())).collect();
        for (column, &key) in set.iter().enumerate() {
            output[key] = grouped.column(column);
        }
        output.extend((set.len()..grouped.width()).map(|column| grouped.column(column)));
        output.push(Expr::bigint(index));
        inputs.push(grouped.project(output));
    }
    Ok(Plan::union(inputs))
}

/// An `Aggregate` node being put together.
struct Grouping {
    /// The keys, then the arguments.
    inputs: Vec<Expr>,
    positions: HashMap<Expr, usize>,
    key_count: usize,
    calls: Vec<AggregateCall>,
    /// The columns that break ties between the rows of a group.
    ties: Vec<Expr>,
}

impl Grouping {
    fn new(keys: &[Expr], mut ties: Vec<Expr>) -> Self {
        let (inputs, calls) = (Vec::new(), Vec::new());
        let mut grouping =
            Self { inputs, positions: HashMap::new(), key_count: 0, calls, ties: Vec::new() };
        keys.iter().for_each(|key| _ = grouping.input(key.normalized()));
        grouping.key_count = grouping.inputs.len();
        ties.retain(|column| !grouping.positions.contains_key(column));
        grouping.ties = ties;
        grouping
    }

    fn input(&mut self, expr: Expr) -> usize {
        *self.positions.entry(expr).or_insert_with_key(|expr| {
            self.inputs.push(expr.clone());
            self.inputs.len() - 1
        })
    }

    fn key(&mut self, key: &Expr) -> Expr {
        // The normal form of 45 days is 1 month 15 days, which may be in none of the rows.
        if *key.ty() == Type::Interval {
            return self.call(AggregateFunction::Min, vec![key.clone()], false, Type::Interval);
        }
        Expr::column(self.input(key.normalized()), key.ty().clone())
    }

    fn call(
        &mut self,
        function: AggregateFunction,
        args: Vec<Expr>,
        distinct: bool,
        ty: Type,
    ) -> Expr {
        let args = args.into_iter().map(|arg| self.input(arg)).collect();
        let call = AggregateCall { function, args, distinct, ty: ty.clone() };
        Expr::column(self.key_count + position_or_push(&mut self.calls, call), ty)
    }

    fn add(&mut self, aggregation: &Aggregation) -> Result<Expr> {
        let entry = registry::find(&aggregation.name)?;
        let filter = aggregation.filter.clone().map(|filter| build::predicate(filter.into()));
        (entry.lower)(&mut Lowering { grouping: self, aggregation, filter: filter.transpose()? })
    }
}

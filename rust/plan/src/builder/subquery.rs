//! Subqueries and lateral joins, as joins with the decorrelated plan.
//!
//! A subquery reads the input of the query at nesting `level` through `Op::Outer`. References to
//! queries further out stay, to be removed when those add their own subqueries.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build};
use recursive::recursive;

use super::decorrelate::{Decorrelator, LARGEST_DEFERRED, of_no_rows};
use super::lifted::{Lifted, resolve};
use super::{How, condition};
use crate::condition::{all, any, choose, compare, is_null, only_if};
use crate::{AggregateCall, AggregateFunction, JoinKind, Node, Plan};

/// A query used as a value.
#[derive(Clone, Debug)]
pub enum Subquery {
    /// The only value of the only row, or NULL if there is no row.
    Scalar(Plan),
    /// Whether there is a row.
    Exists(Plan),
    /// Whether the comparison holds for some row; NULL if it holds for none but is NULL for some.
    Any {
        /// The left side: one expression over the input for each column of `plan`.
        operands: Vec<Operand>,
        /// How they are compared. `IN` is `Eq`.
        comparison: Comparison,
        /// The right side.
        plan: Plan,
    },
}

/// Gives `input`'s rows with more columns appended, and the subquery's value over those.
pub fn subquery(input: Plan, level: usize, subquery: Subquery) -> Result<(Plan, Expr)> {
    let search = match subquery {
        Subquery::Scalar(plan) => return scalar(&input, level, plan),
        Subquery::Exists(plan) => Search::exists(&input, level, &plan),
        Subquery::Any { operands, comparison, plan } => {
            Search::any(&input, level, operands, comparison, &plan)?
        }
    };
    let mut marked = input;
    let mut mark = |on: &[Expr]| {
        marked = search.join(&marked, JoinKind::Mark, on);
        marked.column(marked.width() - 1)
    };
    let found = mark(&search.found);
    let unknown: Vec<Expr> =
        search.unknown.iter().map(|on| mark(std::slice::from_ref(on))).collect();
    if unknown.is_empty() {
        return Ok((marked, found));
    }
    Ok((marked, any(vec![found, all(vec![any(unknown), Expr::null(Type::Bool)])])))
}

/// The rows of `input` for which the subquery is true, or false if `negated`.
pub fn filter_by_subquery(
    input: Plan,
    level: usize,
    subquery: Subquery,
    negated: bool,
) -> Result<Plan> {
    let search = match subquery {
        Subquery::Scalar(plan) => {
            let (extended, value) = scalar(&input, level, plan)?;
            let value = if negated { build::not(value.into())? } else { value };
            return Ok(extended.map(condition(value)?, input.columns()));
        }
        Subquery::Exists(plan) => Search::exists(&input, level, &plan),
        Subquery::Any { operands, comparison, plan } => {
            Search::any(&input, level, operands, comparison, &plan)?
        }
    };
    if !negated {
        return Ok(search.join(&input, JoinKind::Semi, &search.found));
    }
    let unmatched = search.join(&input, JoinKind::Anti, &search.found);
    let without = |rows, on| search.join(&rows, JoinKind::Anti, std::slice::from_ref(on));
    Ok(search.unknown.iter().fold(unmatched, without))
}

/// Joins each row of `left` with the rows that `right` gives for it.
pub fn lateral(how: How, left: Plan, level: usize, right: Plan, on: Expr) -> Result<Plan> {
    if right.outer_level() < level {
        return super::join(how, left, right, on);
    }
    let (on, outer) = (condition(on)?, left.columns());
    if how == How::Inner
        && let Some(rows) = expanded(&left, level, &right)
    {
        return Ok(rows.filter(on));
    }
    let right = Decorrelator::new(&left, level, &right).lift(&right);
    let kind = match how {
        How::Inner => {
            let (right_on, columns) = right.seen_from(&left, level, &outer);
            let pairs = Plan::product(vec![left, right.plan]);
            return Ok(pairs.map(right_on, [outer, columns].concat()).filter(on));
        }
        How::Left => JoinKind::Left,
        How::Semi => JoinKind::Semi,
        How::Anti => JoinKind::Anti,
        How::Right | How::Full => return Err(Error::unsupported("a RIGHT or FULL lateral join")),
    };
    let (joined, columns) = right.join_to(&left, kind, level, &outer, &outer, &on);
    Ok(joined.project([outer, columns].concat()))
}

/// The lateral join with a `right` that reads no table, such as an `unnest`. It needs no join.
#[recursive]
fn expanded(left: &Plan, level: usize, right: &Plan) -> Option<Plan> {
    match right.node() {
        Node::Values { types, rows } if types.is_empty() && rows.len() == 1 => Some(left.clone()),
        Node::Map { input, filter, project } => {
            let (rows, outer) = (expanded(left, level, input)?, left.columns());
            let own = Lifted { plan: input.clone(), on: filter.clone(), columns: project.clone() };
            let (filter, project) = own.seen_from(left, level, &outer);
            Some(rows.map(filter, [outer, project].concat()))
        }
        Node::Unnest { input, lists } => {
            Some(Plan::new(Node::Unnest { input: expanded(left, level, input)?, lists: *lists }))
        }
        _ => None,
    }
}

/// A subquery that asks whether certain rows exist. Conditions read the input, then the subquery.
struct Search {
    level: usize,
    outer: Vec<Expr>,
    rows: Lifted,
    /// The conjuncts of a row that makes the subquery true.
    found: Vec<Expr>,
    /// Failing that, a row that meets any of these makes it NULL.
    unknown: Vec<Expr>,
}

impl Search {
    fn exists(input: &Plan, level: usize, plan: &Plan) -> Self {
        let rows = Decorrelator::new(input, level, plan).lift(plan);
        Self { level, outer: input.columns(), rows, found: Vec::new(), unknown: Vec::new() }
    }

    fn any(
        input: &Plan,
        level: usize,
        operands: Vec<Operand>,
        comparison: Comparison,
        plan: &Plan,
    ) -> Result<Self> {
        expect_columns(plan, operands.len())?;
        let (mut tests, mut sides) = (Vec::new(), Vec::new());
        for (operand, column) in operands.into_iter().zip(plan.columns_at(input.width())) {
            sides.extend([operand.expr.clone(), column.clone()]);
            tests.push(build::compare(comparison, operand, column.into())?);
        }
        let (found, unknown) = match (comparison, tests.len()) {
            (Comparison::NotDistinct, _) => (tests, Vec::new()),
            (Comparison::Distinct, _) => (vec![any(tests)], Vec::new()),
            (_, 1) => (tests, sides.into_iter().map(is_null).collect()),
            (Comparison::Eq, _) => {
                // No index finds these pairs, but each has a NULL on one side, as few rows do.
                let with_null = |side: usize| {
                    let nulls = sides.iter().skip(side).step_by(2).cloned().map(is_null);
                    all(vec![any(nulls.collect()), is_null(all(tests.clone()))])
                };
                (tests.clone(), vec![with_null(0), with_null(1)])
            }
            (Comparison::NotEq, _) => (vec![any(tests.clone())], vec![is_null(any(tests))]),
            _ => return Err(Error::unsupported("ordering rows against a subquery")),
        };
        Ok(Self { found, unknown, ..Self::exists(input, level, plan) })
    }

    /// `left` starts with the input's columns.
    fn join(&self, left: &Plan, kind: JoinKind, on: &[Expr]) -> Plan {
        self.rows.join_to(left, kind, self.level, &self.outer, &self.outer, on).0
    }
}

fn expect_columns(plan: &Plan, expected: usize) -> Result<()> {
    match plan.width() {
        width if width == expected => Ok(()),
        width => Err(Error::plan(format!("subquery returns {width} columns, expected {expected}"))),
    }
}

fn scalar(input: &Plan, level: usize, plan: Plan) -> Result<(Plan, Expr)> {
    expect_columns(&plan, 1)?;
    let plan = if has_at_most_one_row(&plan) { plan } else { only_row(&plan) };
    let mut decorrelator = Decorrelator::new(input, level, &plan);
    let outer = input.columns();

    // Over a global aggregate, filters and projections are computed above the join, where a row
    // that found no group can be given the aggregates of no rows.
    let mut value = plan.column(0);
    let mut beneath = &plan;
    while let Node::Map { input, filter, project } = beneath.node()
        && value.size() <= LARGEST_DEFERRED
    {
        value = value.substitute(project);
        if !filter.is_empty() {
            value = only_if(all(filter.clone()), value);
        }
        beneath = input;
    }
    if let Node::Aggregate { input: rows, keys, calls } = beneath.node()
        && keys.is_empty()
    {
        let groups = decorrelator.lift_groups(rows, keys, calls);
        let (on, columns) = groups.seen_from(input, level, &outer);
        let columns = if on.is_empty() { columns } else { of_no_rows(calls, columns) };
        let value = resolve(&value.substitute(&columns), level, &outer);
        return Ok((input.outer_join(JoinKind::Left, &groups.plan, on), value));
    }
    let (joined, columns) =
        decorrelator.lift(&plan).join_to(input, JoinKind::Left, level, &outer, &outer, &[]);
    Ok((joined, plan.column(0).substitute(&columns)))
}

/// The value of a one-column plan, which fails where it is used if there are several rows.
fn only_row(plan: &Plan) -> Plan {
    let ty = plan.types()[0].clone();
    let call = |function, args, ty| AggregateCall { function, args, distinct: false, ty };
    let calls = vec![
        call(AggregateFunction::CountRows, Vec::new(), Type::Int64),
        call(AggregateFunction::Min, vec![0], ty.clone()),
    ];
    let counted = plan.aggregate(Vec::new(), calls);
    let one = Expr::bigint(1);
    let several = compare(Comparison::Gt, counted.column(0), one);
    let failure = build::fail("more than one row returned by a subquery used as an expression", ty);
    counted.project(vec![choose(several, failure, counted.column(1))])
}

#[recursive]
fn has_at_most_one_row(plan: &Plan) -> bool {
    match plan.node() {
        Node::Values { rows, .. } => rows.len() <= 1,
        Node::Map { input, .. } => has_at_most_one_row(input),
        Node::Aggregate { input, keys, .. } => keys.is_empty() || has_at_most_one_row(input),
        Node::TopK { partition, limit: Some(0 | 1), .. } => partition.is_empty(),
        _ => false,
    }
}

//! Decides where each condition of an inner join belongs, and infers filters for single inputs.
//!
//! ```text
//! a.k = b.k, a.k > 7                            =>   also b.k > 7
//! (a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.z)    =>   also a.x = 1 OR a.x = 3, b.y = 2 OR b.z
//! ```

use std::collections::BTreeSet;

use everview_expr::{Expr, Op, conjuncts};

use super::conjuncts::{lenient, merge};
use crate::condition::{Equality, all, any, ordered_sides};
use crate::equal_columns::{Classes, equated_columns};
use crate::{Node, Plan};

/// Which input each column of a join comes from.
pub(super) struct Layout {
    starts: Vec<usize>,
}

impl Layout {
    pub fn of<'a>(inputs: impl IntoIterator<Item = &'a Plan>) -> Self {
        let mut starts = vec![0];
        inputs.into_iter().for_each(|input| starts.push(starts[starts.len() - 1] + input.width()));
        Self { starts }
    }

    pub fn start(&self, input: usize) -> usize {
        self.starts[input]
    }

    pub fn input_of(&self, column: usize) -> usize {
        self.starts.partition_point(|&start| start <= column) - 1
    }

    pub fn inputs_read(&self, expr: &Expr) -> BTreeSet<usize> {
        Expr::columns_of([expr]).into_iter().map(|column| self.input_of(column)).collect()
    }

    pub fn only_input(&self, expr: &Expr) -> Option<usize> {
        let inputs = self.inputs_read(expr);
        inputs.first().copied().filter(|_| inputs.len() == 1)
    }

    /// An expression that reads only `input`, in that input's own positions.
    pub fn localize(&self, expr: &Expr, input: usize) -> Expr {
        expr.remap(|column| column - self.starts[input])
    }

    /// The two inputs that `condition` joins, if it is an equality between one side from each.
    pub fn connection(&self, condition: &Expr) -> Option<(usize, usize)> {
        let Equality { left, right, .. } = Equality::of(condition, |_, _| true)?;
        self.two_inputs(&left, &right)
    }

    /// The two inputs that `condition` joins, if it is an equality or an order comparison between
    /// one side from each, so that an index of either can answer it.
    pub fn indexable(&self, condition: &Expr) -> Option<(usize, usize)> {
        match ordered_sides(condition) {
            Some((left, right)) => self.two_inputs(left, right),
            None => self.connection(condition),
        }
    }

    fn two_inputs(&self, left: &Expr, right: &Expr) -> Option<(usize, usize)> {
        Some((self.only_input(left)?, self.only_input(right)?)).filter(|(a, b)| a != b)
    }

    /// What an `OR` across inputs implies for `input` alone.
    pub fn implied_by(&self, condition: &Expr, input: usize) -> Option<Expr> {
        if !matches!(condition.op(), Op::Or) {
            return None;
        }
        let branches = condition.args().iter().map(|branch| {
            let mut own = conjuncts(branch);
            own.retain(|conjunct| !conjunct.can_fail() && self.only_input(conjunct) == Some(input));
            (!own.is_empty()).then(|| all(own))
        });
        Some(self.localize(&any(branches.collect::<Option<_>>()?), input))
    }
}

/// The column that `condition` compares with literals.
fn tested_column(condition: &Expr) -> Option<&Expr> {
    match (condition.op(), condition.args()) {
        (Op::Not, [test]) => tested_column(test),
        (Op::Compare(_) | Op::InList, [column, first, ..]) => {
            column.as_column().and(first.as_literal()).and(Some(column))
        }
        _ => None,
    }
}

/// The conditions of a join, by where they are tested.
pub(super) struct Placement {
    pub beneath: Vec<Vec<Expr>>,
    pub on: Vec<Expr>,
    pub above: Vec<Expr>,
}

pub(super) fn place(inputs: &[Plan], mut conditions: Vec<Expr>) -> Placement {
    let layout = Layout::of(inputs);
    conditions.extend(implied_literals(inputs, &layout, &conditions));
    let mut connected = Classes::default();
    let infallible = conditions.iter().filter(|condition| !condition.can_fail());
    infallible.filter_map(|c| layout.connection(c)).for_each(|pair| connected.unite(pair));

    let (mut beneath, mut on, mut above) = (vec![Vec::new(); inputs.len()], Vec::new(), Vec::new());
    for condition in conditions {
        let read = layout.inputs_read(&condition);
        for &input in &read {
            beneath[input].extend(match read.len() {
                1 => Some(layout.localize(&lenient(&condition), input)),
                _ => layout.implied_by(&condition, input),
            });
        }
        let is_only_connection = |(a, b)| connected.least(a) != connected.least(b);
        let indexable = layout.indexable(&condition);
        if condition.can_fail() && !indexable.is_some_and(is_only_connection) {
            // Among rows with equal keys, it can still narrow the search or end it early.
            if indexable.is_some() {
                on.push(lenient(&condition));
            }
            above.push(condition);
        } else if read.is_empty() {
            beneath.iter_mut().for_each(|filter| filter.push(condition.clone()));
        } else if read.len() > 1 {
            on.push(condition);
        }
    }
    Placement { beneath, on: merge(on, []), above }
}

/// Each comparison of a column with literals, for every column that is equated with that one.
fn implied_literals(inputs: &[Plan], layout: &Layout, conditions: &[Expr]) -> Vec<Expr> {
    let mut equal = Classes::default();
    conditions.iter().filter_map(equated_columns).for_each(|pair| equal.unite(pair));
    let classes = equal.members();

    let mut known: Vec<_> =
        conditions.iter().map(|it| (tested_column(it).and_then(Expr::as_column), it)).collect();
    for (index, input) in inputs.iter().enumerate() {
        if let Node::Map { filter, project, .. } = input.node() {
            for condition in filter {
                let position = tested_column(condition)
                    .and_then(|column| project.iter().position(|expr| expr == column));
                known.push((position.map(|position| layout.start(index) + position), condition));
            }
        }
    }
    let mut implied = Vec::new();
    for (column, condition) in known {
        let members = column.and_then(|i| classes.get(&equal.least(i))).into_iter().flatten();
        implied.extend(members.map(|&member| condition.remap(|_| member)));
    }
    implied
}

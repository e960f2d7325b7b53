//! Computes a frame's slots on a plan, so that expressions over slots become expressions over columns.
//!
//! A query has a stage before its aggregate and another after it. They differ only in which slots
//! are known at the start; either joins a subquery on when an expression first needs it.

use std::collections::HashMap;

use everview_expr::{Error, Expr, Operand, Result, Type, build};
use everview_plan::Plan;
use everview_plan::builder::{self, Subquery};
use recursive::recursive;

use crate::binder::{Frame, Slot};
use crate::predicates::Conjunct;

pub(crate) struct Stage<'a> {
    /// Its columns keep their positions; more are only ever appended.
    pub plan: Plan,
    frame: &'a Frame,
    level: usize,
    /// The input slots `first..first + count` are the plan's first columns.
    first: usize,
    count: usize,
    /// Expressions over slots that have been computed, with their values over the plan's columns.
    known: HashMap<Expr, Expr>,
}

impl<'a> Stage<'a> {
    /// A stage on the rows of the `FROM` clause.
    pub fn input(plan: Plan, frame: &'a Frame, level: usize) -> Self {
        Self::side(plan, 0, frame, level)
    }

    /// A stage on one side of a join, whose columns are the slots from `first` on.
    pub fn side(plan: Plan, first: usize, frame: &'a Frame, level: usize) -> Self {
        Self { count: plan.width(), plan, frame, level, first, known: HashMap::new() }
    }

    /// A stage on groups, in which only the `known` keys and aggregates can be read.
    pub fn grouped(&self, plan: Plan, known: HashMap<Expr, Expr>) -> Self {
        Self { plan, frame: self.frame, level: self.level, first: 0, count: 0, known }
    }

    /// Goes on with `plan`, which is the present one with a column added for each of `slots`.
    pub fn extend(&mut self, plan: Plan, slots: Vec<Expr>) {
        let values = (self.plan.width()..plan.width()).map(|index| plan.column(index));
        self.known.extend(slots.into_iter().zip(values));
        self.plan = plan;
    }

    /// Rewrites `expr` over the plan's columns. `clause` says where it was written.
    #[recursive]
    pub fn lower(&mut self, expr: &Expr, clause: &str) -> Result<Expr> {
        if let Some(value) = self.known.get(expr) {
            return Ok(value.clone());
        }
        let mut failure = None;
        let lowered = expr.replace(&mut |node| match self.known.get(node) {
            // A constant group key must not stand in for that constant everywhere.
            Some(value) if !Expr::columns_of([node]).is_empty() => Some(value.clone()),
            _ => self
                .compute(node.as_column()?, node, clause)
                .map_err(|error| _ = failure.get_or_insert(error))
                .ok(),
        });
        failure.map_or(Ok(lowered), Err)
    }

    pub fn lower_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        clause: &str,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.lower(expr, clause)).collect()
    }

    pub fn lower_operands(&mut self, operands: &[Operand], clause: &str) -> Result<Vec<Operand>> {
        let lower = |operand: &Operand| {
            let expr = self.lower(&operand.expr, clause)?;
            Ok(Operand { literal: operand.literal && expr == operand.expr, expr })
        };
        operands.iter().map(lower).collect()
    }

    /// Keeps the rows on which all `conjuncts` are true. Those with no subquery go first, so that
    /// subqueries see fewer rows.
    pub fn filter(&mut self, conjuncts: &[Conjunct], clause: &str) -> Result<()> {
        let frame = self.frame;
        let (plain, nested): (Vec<_>, Vec<_>) = conjuncts.iter().partition(|conjunct| {
            Expr::columns_of([&conjunct.expr]).into_iter().all(|slot| frame.inputs(slot).is_none())
        });
        self.filter_together(&plain, clause)?;
        let mut others = Vec::new();
        for conjunct in nested {
            let Some((Slot::Subquery { subquery, reads }, negated)) = conjunct.membership(frame)
            else {
                others.push(conjunct);
                continue;
            };
            let (input, front, subquery) =
                conjunct.placed(self.prepare(subquery, reads, clause))?;
            let filtered = builder::filter_by_subquery(input, self.level, subquery, negated);
            self.plan = without_first(conjunct.placed(filtered)?, front.len())?;
        }
        self.filter_together(&others, clause)
    }

    fn filter_together(&mut self, conjuncts: &[&Conjunct], clause: &str) -> Result<()> {
        if !conjuncts.is_empty() {
            let lowered = conjuncts
                .iter()
                .map(|it| it.placed(self.lower(&it.expr, clause)).map(Operand::from));
            let predicate = build::and(lowered.collect::<Result<_>>()?)?;
            self.plan = builder::filter(self.plan.clone(), predicate)?;
        }
        Ok(())
    }

    fn compute(&mut self, index: usize, slot: &Expr, clause: &str) -> Result<Expr> {
        if (self.first..self.first + self.count).contains(&index) {
            return Ok(if self.first == 0 {
                slot.clone()
            } else {
                self.plan.column(index - self.first)
            });
        }
        let frame = self.frame;
        let value = match index.checked_sub(frame.width).map(|index| &frame.slots[index]) {
            None => {
                let column = frame.scope.0.iter().find(|column| column.index == index);
                let name = column.map_or("", |column| &column.name);
                let message =
                    format!("column \"{name}\" must appear in GROUP BY or in an aggregate");
                return Err(Error::plan(message)
                    .with_hint(format!("If any value will do, write any_value({name}).")));
            }
            Some(Slot::Aggregate(_)) => {
                return Err(Error::plan(format!("aggregates are not allowed in {clause}")));
            }
            Some(Slot::Grouping(_)) => {
                return Err(Error::plan(format!("grouping() is not allowed in {clause}")));
            }
            Some(Slot::Window(..)) => {
                return Err(Error::plan(format!("window functions are not allowed in {clause}")));
            }
            Some(Slot::Element(_)) => {
                return Err(Error::plan(format!("unnest is not allowed in {clause}")));
            }
            Some(Slot::Alias(expr)) => self.lower(expr, clause)?,
            Some(Slot::Subquery { subquery, reads }) => {
                let (input, mut front, subquery) = self.prepare(subquery, reads, clause)?;
                let (plan, value) = builder::subquery(input, self.level, subquery)?;
                self.plan = without_first(plan, front.len())?;
                front.extend(self.plan.columns());
                build::cast(value.substitute(&front), slot.ty())?
            }
        };
        self.known.insert(slot.clone(), value.clone());
        Ok(value)
    }

    /// An input for `subquery` that has each slot it reads at that slot's own position, the
    /// columns put in front to make it so, and the subquery over that input.
    fn prepare(
        &mut self,
        subquery: &Subquery,
        reads: &[Expr],
        clause: &str,
    ) -> Result<(Plan, Vec<Expr>, Subquery)> {
        let values = self.lower_all(reads, clause)?;
        let mut front = Vec::new();
        if values != reads {
            for (index, value) in reads.iter().filter_map(Expr::as_column).zip(values) {
                front.resize(front.len().max(index + 1), Expr::null(Type::Bool));
                front[index] = value;
            }
        }
        let shift = front.len();
        let mut subquery = subquery.clone();
        if let Subquery::Any { operands, .. } = &mut subquery {
            *operands = self.lower_operands(operands, clause)?;
            operands
                .iter_mut()
                .for_each(|operand| operand.expr = operand.expr.remap(|column| column + shift));
        }
        if shift == 0 {
            return Ok((self.plan.clone(), front, subquery));
        }
        let columns = [front.clone(), self.plan.columns()].concat();
        Ok((builder::project(self.plan.clone(), columns)?, front, subquery))
    }
}

fn without_first(plan: Plan, count: usize) -> Result<Plan> {
    let width = plan.width();
    keep_columns(plan, count..width)
}

/// The columns of `plan` at `positions`.
pub(crate) fn keep_columns(
    plan: Plan,
    positions: impl Iterator<Item = usize> + Clone,
) -> Result<Plan> {
    if positions.clone().eq(0..plan.width()) {
        return Ok(plan);
    }
    let columns = positions.map(|position| plan.column(position)).collect();
    builder::project(plan, columns)
}

//! Joins: their conditions, merged columns, and right sides that read the left.

use std::collections::HashMap;

use everview_expr::{Comparison, Error, Expr, Operand, Result, build};
use everview_plan::Plan;
use everview_plan::builder::{self, How, Subquery};
use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use crate::binder::{Binder, Frame};
use crate::predicates::Conjunct;
use crate::scope::{Column, Relation, Scope, unknown_column};
use crate::stage::{Stage, keep_columns};
use crate::syntax::{bare_name, key, refuse};

#[derive(Clone, Copy)]
pub(crate) enum Condition<'a> {
    Always,
    On(&'a ast::Expr),
    Using(&'a [ast::ObjectName]),
    Natural,
}

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    how: How,
    /// Whether a left row matches only the nearest of the right rows that meet the condition.
    asof: bool,
}

impl Kind {
    pub const INNER: Self = Self { how: How::Inner, asof: false };
    pub const SEMI: Self = Self { how: How::Semi, asof: false };
}

pub(crate) fn join_kind(join: &ast::Join) -> Result<(Kind, Condition<'_>)> {
    use JoinOperator::*;
    let (how, constraint) = match &join.join_operator {
        CrossJoin(JoinConstraint::None) => return Ok((Kind::INNER, Condition::Always)),
        Join(constraint) | Inner(constraint) => (How::Inner, constraint),
        Left(constraint) | LeftOuter(constraint) => (How::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (How::Right, constraint),
        FullOuter(constraint) => (How::Full, constraint),
        Semi(constraint) | LeftSemi(constraint) => (How::Semi, constraint),
        Anti(constraint) | LeftAnti(constraint) => (How::Anti, constraint),
        _ => return Err(crate::syntax::unsupported("join", join)),
    };
    let condition = match constraint {
        JoinConstraint::On(condition) => Condition::On(condition),
        JoinConstraint::Using(names) => Condition::Using(names),
        JoinConstraint::Natural => Condition::Natural,
        JoinConstraint::UsingAlias(..) => return Err(Error::unsupported("an alias for USING")),
        JoinConstraint::None => {
            return Err(Error::plan("JOIN needs ON or USING")
                .with_hint("For every pair of rows, write CROSS JOIN."));
        }
    };
    Ok((Kind { how, asof: join.global }, condition))
}

/// The two sides of a join.
struct Sides {
    how: How,
    asof: bool,
    left: Relation,
    right: Relation,
    /// Whether the right side reads the left, as the query at `level`.
    lateral: bool,
    level: usize,
}

impl Binder<'_> {
    /// Joins `left` to what `right` binds, which may read its columns.
    pub fn join(
        &mut self,
        Kind { how, asof }: Kind,
        left: Relation,
        right: impl FnOnce(&mut Self) -> Result<Relation>,
        condition: Condition,
    ) -> Result<Relation> {
        let (right, frame) = self.within(Frame::new(left.scope, left.plan.width()), right)?;
        if !frame.slots.is_empty() {
            return Err(Error::plan(
                "aggregates of the tables to the left are not allowed in FROM",
            ));
        }
        let lateral = !frame.correlated.is_empty();
        refuse(&[
            (lateral && matches!(how, How::Right | How::Full), "a lateral RIGHT or FULL JOIN"),
            (lateral && asof, "a lateral ASOF JOIN"),
        ])?;
        let sides = Sides {
            how,
            asof,
            left: Relation::new(left.plan, frame.scope),
            right,
            lateral,
            level: self.level() + 1,
        };
        match condition {
            Condition::Always => {
                let plan = sides.join(
                    sides.left.plan.clone(),
                    sides.right.plan.clone(),
                    Expr::boolean(true),
                )?;
                Ok(sides.into_relation(plan))
            }
            Condition::On(condition) => {
                let plan = self.join_on(&sides, condition)?;
                Ok(sides.into_relation(plan))
            }
            Condition::Using(names) => {
                sides.join_using(names.iter().map(bare_name).collect::<Result<_>>()?)
            }
            Condition::Natural => {
                let is_shared = |name: &&str| {
                    sides.right.scope.names(None).any(|other| key(other) == key(name))
                };
                let names =
                    Vec::from_iter(sides.left.scope.names(None).filter(is_shared).map(Ident::new));
                if names.is_empty() {
                    return Err(Error::plan("the sides of NATURAL JOIN share no column name"));
                }
                sides.join_using(Vec::from_iter(&names))
            }
        }
    }

    fn join_on(&mut self, sides: &Sides, condition: &ast::Expr) -> Result<Plan> {
        let (left, right) = (sides.left.plan.clone(), sides.right.plan.clone());
        let width = left.width() + right.width();
        let mut scope = sides.left.scope.clone();
        scope.append(sides.right.scope.clone(), left.width());
        let (conjuncts, frame) =
            self.within(Frame::new(scope, width), |binder| binder.conjuncts(Some(condition)))?;
        let on =
            build::and(conjuncts.iter().map(|conjunct| conjunct.expr.clone().into()).collect())?;
        if frame.slots.is_empty() {
            return sides.join(left, right, on);
        }
        if matches!(sides.how, How::Inner) && !sides.asof {
            let pairs = sides.join(left, right, Expr::boolean(true))?;
            return filtered(pairs, &frame, sides.level, &conjuncts);
        }
        if !sides.lateral
            && let Some(plan) = sides.join_with_one_sided_subqueries(&frame, &on)?
        {
            return Ok(plan);
        }
        refuse(&[(sides.asof, "a subquery that reads both sides of an ASOF JOIN")])?;
        self.join_row_by_row(sides, condition)
    }

    /// Filters one side by `condition` for each row of the other, which suits any subquery in it.
    fn join_row_by_row(&mut self, sides: &Sides, condition: &ast::Expr) -> Result<Plan> {
        let Sides { how, left, right, level, .. } = sides;
        let padded = |kept: &Relation, matches| {
            builder::lateral(How::Left, kept.plan.clone(), *level, matches, Expr::boolean(true))
        };
        let tested = |kept: &Relation, matches, negated| {
            builder::filter_by_subquery(
                kept.plan.clone(),
                *level,
                Subquery::Exists(matches),
                negated,
            )
        };
        match how {
            How::Semi | How::Anti => {
                tested(left, self.matches(left, right, condition)?, *how == How::Anti)
            }
            How::Right => {
                let plan = padded(right, self.matches(right, left, condition)?)?;
                let (split, width) = (right.plan.width(), plan.width());
                keep_columns(plan, (split..width).chain(0..split))
            }
            How::Full => {
                let unmatched = tested(right, self.matches(right, left, condition)?, true)?;
                let nulls = left.plan.types().iter().cloned().map(Expr::null);
                let unmatched =
                    builder::project(unmatched, nulls.chain(right.plan.columns()).collect())?;
                let others = padded(left, self.matches(left, right, condition)?)?;
                builder::union_all(&[others, unmatched])
            }
            _ => padded(left, self.matches(left, right, condition)?),
        }
    }

    /// A subquery of `kept` for the rows of `probed` that meet `condition`.
    fn matches(
        &mut self,
        kept: &Relation,
        probed: &Relation,
        condition: &ast::Expr,
    ) -> Result<Plan> {
        let frame = |side: &Relation| Frame::new(side.scope.clone(), side.plan.width());
        let ((conjuncts, inner), _) = self.within(frame(kept), |binder| {
            binder.within(frame(probed), |binder| binder.conjuncts(Some(condition)))
        })?;
        filtered(probed.plan.clone(), &inner, self.level() + 2, &conjuncts)
    }
}

fn filtered(plan: Plan, frame: &Frame, level: usize, conjuncts: &[Conjunct]) -> Result<Plan> {
    let mut stage = Stage::input(plan, frame, level);
    stage.filter(conjuncts, "ON")?;
    keep_columns(stage.plan, 0..frame.width)
}

impl Sides {
    fn keeps_right(&self) -> bool {
        !matches!(self.how, How::Semi | How::Anti)
    }

    fn join(&self, left: Plan, right: Plan, on: Expr) -> Result<Plan> {
        if self.lateral {
            builder::lateral(self.how, left, self.level, right, on)
        } else if self.asof {
            builder::asof_join(self.how, left, right, on)
        } else {
            builder::join(self.how, left, right, on)
        }
    }

    fn into_relation(mut self, plan: Plan) -> Relation {
        if self.keeps_right() {
            self.left.scope.append(self.right.scope, self.left.plan.width());
        }
        Relation::new(plan, self.left.scope)
    }

    /// Computes each subquery of `on` beforehand on the side that it reads, unless one reads both.
    fn join_with_one_sided_subqueries(&self, frame: &Frame, on: &Expr) -> Result<Option<Plan>> {
        let split = self.left.plan.width();
        let mut left = Stage::side(self.left.plan.clone(), 0, frame, self.level);
        let mut right = Stage::side(self.right.plan.clone(), split, frame, self.level);
        let mut slots = Vec::new();
        on.walk(&mut |node| slots.extend(node.as_column().map(|index| (index, node.clone()))));
        let (mut values, mut right_values) = (HashMap::new(), Vec::new());
        for (index, slot) in slots {
            let leaves = frame.leaves([index]);
            if leaves.iter().all(|&leaf| leaf >= split) {
                right_values.push((index, right.lower(&slot, "ON")?));
            } else if leaves.iter().all(|&leaf| leaf < split) {
                values.insert(index, left.lower(&slot, "ON")?);
            } else {
                return Ok(None);
            }
        }
        let offset = left.plan.width();
        values.extend(
            right_values
                .into_iter()
                .map(|(index, value)| (index, value.remap(|column| column + offset))),
        );
        let on = on.replace(&mut |node| values.get(&node.as_column()?).cloned());
        let plan = self.join(left.plan, right.plan, on)?;
        let right_width = if self.keeps_right() { self.right.plan.width() } else { 0 };
        keep_columns(plan, (0..split).chain(offset..offset + right_width)).map(Some)
    }

    /// Joins on equal `names`. Each pair becomes one column, in the left one's place. In an `ASOF`
    /// join the last pair need not be equal: the left value is at least the right one.
    fn join_using(self, names: Vec<&Ident>) -> Result<Relation> {
        let find = |scope: &Scope, name| {
            scope.find(None, name)?.ok_or_else(|| unknown_column(name, scope.names(None)))
        };
        let (offset, left_count) = (self.left.plan.width(), self.left.scope.0.len());
        let mut pairs = names
            .into_iter()
            .map(|name| Ok((find(&self.left.scope, name)?, find(&self.right.scope, name)?)))
            .collect::<Result<Vec<_>>>()?;
        let nearest = pairs.last().copied().filter(|_| self.asof);
        pairs.sort_unstable();
        pairs.dedup();
        let equal = |&(left, right): &(usize, usize)| {
            let comparison =
                if nearest == Some((left, right)) { Comparison::GtEq } else { Comparison::Eq };
            let right = self.right.scope.0[right].expr().remap(|column| column + offset);
            build::compare(comparison, self.left.scope.0[left].expr().into(), right.into())
                .map(Operand::from)
        };
        let on = build::and(pairs.iter().map(equal).collect::<Result<_>>()?)?;
        let plan = self.join(self.left.plan.clone(), self.right.plan.clone(), on)?;
        let (how, keeps_right) = (self.how, self.keeps_right());
        let Relation { mut plan, scope: Scope(mut scope), .. } = self.into_relation(plan);
        if keeps_right {
            let (mut columns, mut merged) = (plan.columns(), Vec::new());
            for (left, right) in pairs.into_iter().map(|(left, right)| (left, left_count + right)) {
                let Column { index, ty, .. } =
                    scope[if matches!(how, How::Right) { right } else { left }].clone();
                let mut column = Column { table: None, index, ty, ..scope[left].clone() };
                if matches!(how, How::Full) {
                    let either = build::call(
                        "coalesce",
                        vec![scope[left].expr().into(), scope[right].expr().into()],
                    )?;
                    (column.index, column.ty) = (columns.len(), either.ty().clone());
                    columns.push(either);
                }
                (scope[left].qualified_only, scope[right].qualified_only) = (true, true);
                merged.push((left, column));
            }
            merged.into_iter().rev().for_each(|(place, column)| scope.insert(place, column));
            if columns.len() > plan.width() {
                plan = builder::project(plan, columns)?;
            }
        }
        Ok(Relation::new(plan, Scope(scope)))
    }
}

//! Stacking, set operations and recursion. Columns match by name, and their types widen as in SQL.

use std::collections::HashSet;

use everview_expr::{Error, Expr, Result, Type, Value};
use everview_plan::builder::{self, SetOperation};
use everview_plan::{Node, Plan, Query};

use crate::Frame;

impl Frame {
    /// All the rows of all the frames. If `diagonal`, a column that a frame lacks is NULL.
    pub fn concat(frames: &[Self], diagonal: bool) -> Result<Self> {
        if frames.is_empty() {
            return Err(Error::plan("there is no frame to concatenate"));
        }
        let mut seen = HashSet::new();
        let names = frames.iter().flat_map(|frame| &frame.0.names);
        let names: Vec<_> =
            names.filter(|name| seen.insert(name.to_lowercase())).cloned().collect();
        let plans = frames.iter().map(|frame| frame.aligned(&names, diagonal));
        let plan = builder::union_all(&plans.collect::<Result<Vec<_>>>()?)?;
        Ok(Self(Query::new(plan, names, Vec::new())))
    }

    /// SQL's `INTERSECT` or `INTERSECT ALL`.
    pub fn intersect(&self, other: &Self, all: bool) -> Result<Self> {
        self.set_operation(SetOperation::Intersect, all, other)
    }

    /// SQL's `EXCEPT` or `EXCEPT ALL`.
    pub fn difference(&self, other: &Self, all: bool) -> Result<Self> {
        self.set_operation(SetOperation::Except, all, other)
    }

    /// For each column of `on`, or each that is not in `index`: the `index` columns, that column's
    /// name, and its value. `names` are those of the last two.
    pub fn unpivot(
        &self,
        on: Option<&[String]>,
        index: &[String],
        names: [&str; 2],
    ) -> Result<Self> {
        let (scope, plan) = (self.scope(), &self.0.plan);
        let positions = |names: &[String]| -> Result<Vec<usize>> {
            names.iter().map(|name| scope.position(name)).collect()
        };
        let index = positions(index)?;
        let others = (0..scope.fields.len()).filter(|position| !index.contains(position));
        let on = on.map_or_else(|| Ok(others.collect()), positions)?;
        if on.is_empty() {
            return Err(Error::plan("there is no column to unpivot"));
        }
        let parts = on.into_iter().map(|position| {
            let name = Value::Text(scope.fields[position].name.as_str().into());
            let kept = index.iter().map(|&kept| plan.column(kept));
            let row = kept.chain([Expr::literal(name, Type::Text), plan.column(position)]);
            builder::project(plan.clone(), row.collect())
        });
        let plan = builder::union_all(&parts.collect::<Result<Vec<_>>>()?)?;
        let kept = index.iter().map(|&kept| scope.fields[kept].name.as_str());
        Ok(Self(Query::new(plan, kept.chain(names).map(String::from).collect(), Vec::new())))
    }

    /// What the step of a recursion from this seed reads, inside `depth` other steps.
    pub fn previous(&self, depth: usize) -> Result<Self> {
        let plan = builder::previous(depth, self.visible()?.types());
        Ok(Self(Query::new(plan, self.0.names.clone(), Vec::new())))
    }

    /// These rows, and those that `step` makes of each round's [`Self::previous`] rows.
    pub fn recursive(&self, step: &Self, depth: usize, all: bool) -> Result<Self> {
        self.aligned(&step.0.names, false)?;
        let step = step.aligned(&self.0.names, false)?;
        let seed = self.visible()?;
        require_own_rounds(&step, depth, &seed)?;
        let plan = builder::fixpoint(depth, seed, step, !all)?;
        Ok(Self(Query::new(plan, self.0.names.clone(), Vec::new())))
    }

    fn set_operation(&self, operation: SetOperation, all: bool, other: &Self) -> Result<Self> {
        self.aligned(&other.0.names, false)?;
        let right = other.aligned(&self.0.names, false)?;
        let plan = builder::set_operation(operation, all, &[self.visible()?, right])?;
        Ok(Self(Query::new(plan, self.0.names.clone(), Vec::new())))
    }

    /// The columns called `names`, in that order.
    fn aligned(&self, names: &[String], pad: bool) -> Result<Plan> {
        let (scope, plan) = (self.scope(), &self.0.plan);
        let columns = names.iter().map(|name| match scope.position(name) {
            Ok(position) => Ok(plan.column(position)),
            Err(_) if pad => Ok(Expr::null(Type::Null)),
            Err(error) => Err(error.context("the frames have different columns")),
        });
        builder::project(plan.clone(), columns.collect::<Result<_>>()?)
    }
}

/// Refuses a step that reads a frame which was kept from another recursion's step.
fn require_own_rounds(step: &Plan, depth: usize, seed: &Plan) -> Result<()> {
    let (mut pending, mut seen) = (vec![step], HashSet::new());
    while let Some(plan) = pending.pop() {
        if plan.open_recursions().contains(&depth) && seen.insert(plan.digest()) {
            if matches!(plan.node(), Node::Previous { types, .. } if types != seed.types()) {
                return Err(Error::plan("a step reads the rounds of another recursion"));
            }
            pending.extend(plan.node().inputs());
        }
    }
    Ok(())
}

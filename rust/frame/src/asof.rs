//! The as-of join: each left row with the right row whose key is nearest to its own.

use everview_expr::{Comparison, Error, Expr, Operand, Result, build};
use everview_plan::Plan;
use everview_plan::builder::{self, How};

use crate::join::side_by_side;
use crate::scope::Named;
use crate::{Frame, Keep, Term};

/// Where an as-of join looks for its match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// At the greatest key up to the left row's.
    Backward,
    /// At the least key from the left row's on.
    Forward,
    /// At the nearer of the two, or the later if they are as near.
    Nearest,
}

/// How [`Frame::join_asof`] matches rows and names columns.
pub struct AsofOptions<'a> {
    /// Where to look.
    pub strategy: Strategy,
    /// The greatest distance of a match.
    pub tolerance: Option<&'a Term>,
    /// Whether an equal key matches.
    pub exact: bool,
    /// Whether the right key is left out, if it has the left one's name.
    pub coalesce: bool,
    /// Added to the name of a right column that the left side has too.
    pub suffix: &'a str,
}

impl Frame {
    /// A left join, which keeps the order. The last pair of keys is the nearest; the others are equal.
    pub fn join_asof(
        &self,
        other: &Self,
        (left_on, right_on): (&[Term], &[Term]),
        options: &AsofOptions<'_>,
    ) -> Result<Self> {
        let (left_scope, right_scope) = (self.scope(), other.scope());
        let left_keys = left_scope.scalars(left_on, "a join key")?;
        let right_keys = right_scope.scalars(right_on, "a join key")?;
        let (Some((left_key, left_by)), Some((right_key, right_by)), true) =
            (left_keys.split_last(), right_keys.split_last(), left_keys.len() == right_keys.len())
        else {
            return Err(Error::plan(
                "an as-of join needs as many keys on the left as on the right",
            ));
        };
        let tolerance = options.tolerance.map(std::slice::from_ref).unwrap_or_default();
        let tolerance = left_scope.scalars(tolerance, "a tolerance")?.pop();
        let at = &left_key.value;

        let look = |plan: Plan, forward: bool| -> Result<(Plan, Match)> {
            let offset = plan.width();
            let moved = |it: &Named| Operand::from(it.value.expr.remap(|column| offset + column));
            let mut on = Vec::new();
            for (left, right) in left_by.iter().zip(right_by) {
                on.push(build::compare(Comparison::Eq, left.value.clone(), moved(right))?.into());
            }
            let (key, mut found) = (moved(right_key), Expr::boolean(true));
            let before = if options.exact { Comparison::GtEq } else { Comparison::Gt };
            let side = if forward { before.swapped() } else { before };
            on.push(build::compare(side, at.clone(), key.clone())?.into());
            if let Some(Named { value, .. }) = &tolerance {
                let edge =
                    build::call(if forward { "+" } else { "-" }, vec![at.clone(), value.clone()]);
                let within = if forward { Comparison::LtEq } else { Comparison::GtEq };
                found = build::compare(within, key.clone(), edge?.into())?;
            }
            let keep = if options.strategy == Strategy::Forward { Keep::First } else { Keep::Last };
            let right = other.one_for_each_key(right_on, &right_keys, keep)?;
            let columns = right_scope.columns().iter().map(moved).collect();
            let plan = builder::asof_join(How::Left, plan, right, build::and(on)?)?;
            Ok((plan, Match { key, found, columns }))
        };
        let (mut plan, first) = look(self.0.plan.clone(), options.strategy == Strategy::Forward)?;
        let mut matches = vec![first];
        if options.strategy == Strategy::Nearest {
            let mut later;
            (plan, later) = look(plan, true)?;
            later.require_no_farther_than(&matches[0], at)?;
            matches.insert(0, later);
        }

        let mut right: Vec<_> = right_scope.columns().into_iter().map(Some).collect();
        let merged = options.coalesce && left_key.name.eq_ignore_ascii_case(&right_key.name);
        let dropped = right_by.iter().chain(merged.then_some(right_key));
        dropped.filter_map(|key| key.value.expr.as_column()).for_each(|key| right[key] = None);
        let right = right.into_iter().enumerate().filter_map(|(position, column)| {
            column.map(|Named { name, .. }| Ok(Named { name, value: chosen(&matches, position)? }))
        });
        let right = right.collect::<Result<_>>()?;
        let columns = side_by_side(left_scope.columns(), right, options.suffix);
        Self::projected(plan, columns, &self.0.order)
    }

    /// Where the order tells rows with one key apart, the one that Polars would match.
    fn one_for_each_key(&self, terms: &[Term], keys: &[Named], keep: Keep) -> Result<Plan> {
        let is_key = |column| keys.iter().any(|key| key.value.expr.as_column() == Some(column));
        if self.0.order.iter().all(|key| is_key(key.column)) {
            return self.visible();
        }
        self.unique(terms, keep)?.visible()
    }
}

/// The right row that a search in one direction gave.
struct Match {
    key: Operand,
    /// Whether it is to be used.
    found: Expr,
    columns: Vec<Operand>,
}

impl Match {
    fn require_no_farther_than(&mut self, earlier: &Self, at: &Operand) -> Result<()> {
        let distance = |to: &Operand, from: &Operand| -> Result<Operand> {
            Ok(build::call("-", vec![to.clone(), from.clone()])?.into())
        };
        let (ahead, behind) = (distance(&self.key, at)?, distance(at, &earlier.key)?);
        let nearer = build::compare(Comparison::LtEq, ahead, behind)?;
        let nearer = build::or(vec![nearer.into(), build::is_null(earlier.key.clone())?.into()])?;
        self.found = build::and(vec![self.found.clone().into(), nearer.into()])?;
        Ok(())
    }
}

/// A right column, from the first match that is to be used.
fn chosen(matches: &[Match], position: usize) -> Result<Operand> {
    if let [only] = matches
        && only.found == Expr::boolean(true)
    {
        return Ok(only.columns[position].clone());
    }
    let branches = matches.iter().map(|it| (it.found.clone().into(), it.columns[position].clone()));
    Ok(build::case(branches.collect(), None)?.into())
}

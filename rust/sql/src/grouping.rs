//! `GROUP BY` with its grouping sets, and the aggregate that it and the aggregate calls make.

use std::collections::HashMap;

use everview_expr::{Comparison, Error, Expr, Result, build};
use everview_plan::builder::{self, Ordering};
use recursive::recursive;
use sqlparser::ast::{self, GroupByExpr};

use crate::binder::{Binder, Frame, Slot};
use crate::calls::inputs;
use crate::ordering::ordinal;
use crate::select::Item;
use crate::stage::Stage;
use crate::syntax::{Placed, plain_call, refuse, unparenthesized};

const MAX_SETS: usize = 4_096;
/// Lists of positions among the keys.
type Sets = Vec<Vec<usize>>;

/// A `GROUP BY` clause. The default is the one group of all rows.
#[derive(Default)]
pub(crate) struct Groups {
    /// No two are alike.
    pub keys: Vec<Expr>,
    /// If there are fewer than two, rows are simply grouped by all the keys.
    sets: Sets,
}

impl Groups {
    pub fn by(keys: impl Iterator<Item = Expr>) -> Self {
        let mut groups = Self::default();
        keys.for_each(|key| _ = groups.key(key));
        groups
    }

    fn key(&mut self, expr: Expr) -> usize {
        self.keys.iter().position(|key| *key == expr).unwrap_or_else(|| {
            self.keys.push(expr);
            self.keys.len() - 1
        })
    }
}

impl Binder<'_> {
    pub fn groups(&mut self, clause: &GroupByExpr, items: &[Item]) -> Result<Option<Groups>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
        refuse(&[(!modifiers.is_empty(), "a modifier after GROUP BY")])?;
        let mut groups = Groups::default();
        let GroupByExpr::Expressions(elements, _) = clause else {
            let frame = self.frame();
            for Item { value, .. } in items {
                let leaves = frame.leaves(Expr::columns_of([&value.expr]));
                if !leaves.is_empty() && leaves.iter().all(|&slot| slot < frame.width) {
                    groups.key(value.expr.clone());
                }
            }
            return Ok((!groups.keys.is_empty()).then_some(groups));
        };
        let mut sets = vec![Vec::new()];
        for element in elements {
            let choices = self.grouping_sets(element, items, &mut groups).at(element)?;
            check_count(sets.len() * choices.len())?;
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat()))
                .collect();
        }
        for set in &mut sets {
            set.sort_unstable();
            set.dedup();
        }
        Ok((!elements.is_empty()).then_some(Groups { sets, ..groups }))
    }

    /// The sets that one element of `GROUP BY` stands for.
    #[recursive]
    fn grouping_sets(
        &mut self,
        element: &ast::Expr,
        items: &[Item],
        groups: &mut Groups,
    ) -> Result<Sets> {
        fn borrowed(lists: &[Vec<ast::Expr>]) -> Vec<Vec<&ast::Expr>> {
            lists.iter().map(Vec::from_iter).collect()
        }
        let (is_cube, units) = match (element, plain_call(element)) {
            (ast::Expr::GroupingSets(lists), _) => {
                let mut sets = Vec::new();
                for list in lists {
                    match &list[..] {
                        [element] => sets.extend(self.grouping_sets(element, items, groups)?),
                        list => {
                            sets.push(self.grouping_set(Vec::from_iter(list), items, groups)?)
                        }
                    }
                    check_count(sets.len())?;
                }
                return Ok(sets);
            }
            (ast::Expr::Cube(lists), _) => (true, borrowed(lists)),
            (ast::Expr::Rollup(lists), _) => (false, borrowed(lists)),
            // Within GROUPING SETS, sqlparser reads these as calls.
            (_, Some((name, args))) if name == "cube" || name == "rollup" => {
                (name == "cube", args.into_iter().map(|arg| vec![arg]).collect())
            }
            _ => return Ok(vec![self.grouping_set(vec![element], items, groups)?]),
        };
        let mut sets = vec![Vec::new()];
        for unit in units {
            let unit = self.grouping_set(unit, items, groups)?;
            let extended = &sets[if is_cube { 0 } else { sets.len() - 1 }..];
            sets.extend(Vec::from_iter(extended.iter().map(|set| [&set[..], &unit].concat())));
            check_count(sets.len())?;
        }
        Ok(sets)
    }

    #[recursive]
    fn grouping_set(
        &mut self,
        exprs: Vec<&ast::Expr>,
        items: &[Item],
        groups: &mut Groups,
    ) -> Result<Vec<usize>> {
        let mut set = Vec::new();
        for expr in exprs {
            if let ast::Expr::Tuple(fields) = unparenthesized(expr) {
                set.extend(self.grouping_set(Vec::from_iter(fields), items, groups)?);
            } else if let Some(position) = ordinal(expr, items.len(), "GROUP BY")? {
                set.push(groups.key(items[position].value.expr.clone()));
            } else {
                set.push(groups.key(self.expr(expr)?.expr));
            }
        }
        Ok(set)
    }
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        return Err(Error::limit(format!("GROUP BY has more than {MAX_SETS} grouping sets")));
    }
    Ok(())
}

/// Groups the rows of `input`, which come in the order `inherited`, and computes the frame's aggregates.
pub(crate) fn aggregate<'a>(
    mut input: Stage<'a>,
    frame: &Frame,
    groups: Groups,
    inherited: &[Ordering],
) -> Result<Stage<'a>> {
    let keys = input.lower_all(&groups.keys, "GROUP BY")?;
    let (mut calls, mut call_slots) = (Vec::new(), Vec::new());
    for (index, slot) in (frame.width..).zip(&frame.slots) {
        let Slot::Aggregate(call) = slot else { continue };
        call_slots.push(Expr::column(index, builder::aggregate_type(call)?));
        let mut call = call.clone();
        if call.order.is_empty() && !call.distinct && builder::is_sequential(&call.name) {
            call.order = inherited.to_vec();
        }
        for expr in inputs(&mut call) {
            *expr = input.lower(expr, "the arguments of an aggregate")?;
        }
        calls.push(call);
    }
    let plan = if groups.sets.len() > 1 {
        builder::grouping_sets(input.plan.clone(), keys, groups.sets.clone(), calls)?
    } else if keys.is_empty() && calls.is_empty() {
        builder::unit()?
    } else {
        builder::aggregate(input.plan.clone(), keys, calls)?
    };
    let mut known: HashMap<_, _> =
        groups.keys.iter().cloned().chain(call_slots).zip(plan.columns()).collect();
    for (index, slot) in (frame.width..).zip(&frame.slots) {
        if let Slot::Grouping(args) = slot {
            let value = grouping(args, &groups, &plan)?;
            known.insert(Expr::column(index, value.ty().clone()), value);
        }
    }
    Ok(input.grouped(plan, known))
}

/// One bit for each argument, the last lowest, that is set where the row is not grouped by it.
/// No arguments stand for all the keys.
fn grouping(args: &[Expr], groups: &Groups, plan: &everview_plan::Plan) -> Result<Expr> {
    let args = if args.is_empty() { &groups.keys } else { args };
    if !(1..64).contains(&args.len()) {
        return Err(Error::plan("grouping() takes from 1 to 63 keys"));
    }
    let keys: Option<Vec<usize>> =
        args.iter().map(|arg| groups.keys.iter().position(|key| key == arg)).collect();
    let keys =
        keys.ok_or_else(|| Error::plan("the arguments of grouping() must appear in GROUP BY"))?;
    if groups.sets.len() < 2 {
        return Ok(Expr::bigint(0));
    }
    let branches = (0..).zip(&groups.sets).map(|(index, set)| {
        let is_set = build::compare(
            Comparison::Eq,
            plan.column(plan.width() - 1).into(),
            Expr::bigint(index).into(),
        )?;
        let bits = keys.iter().fold(0, |bits, key| bits << 1 | i128::from(!set.contains(key)));
        Ok((is_set.into(), Expr::bigint(bits).into()))
    });
    build::case(branches.collect::<Result<_>>()?, None)
}

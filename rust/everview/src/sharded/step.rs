//! One step of a circuit. On a cluster, all workers take it together.

use std::sync::Arc;

use everview_circuit as local;
use everview_expr::Result;
use everview_store::{self as store, Workers};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::circuit::{Operators, Report, Shards};
use super::relation::Size;
use super::spool::{Made, Share};
use super::{Circuit, Relation, Spool};
use crate::cluster::{Procedures, Site, Slot};
use crate::difference::difference;

/// New rows for a table, or for a view that was just redefined: see [`local::Change`].
pub(crate) struct Change<'a> {
    pub name: &'a str,
    pub rows: Relation,
    pub difference: Spool,
}

/// The name of each view that changed, and its consolidated change.
type Changed = Vec<(Arc<str>, Spool)>;

impl Circuit {
    /// Brings every view up to date with `changes`.
    pub fn step(&mut self, mut changes: Vec<Change>, workers: Workers) -> Result<Changed> {
        if let Some(shards) = self.shards_mut() {
            return if changes.is_empty() { Ok(Vec::new()) } else { shards.step(changes) };
        }
        let changes = changes.iter_mut().map(|Change { name, rows, difference }| local::Change {
            name,
            rows: &rows.here,
            difference: std::mem::take(&mut difference.here),
        });
        let changed = self.here.step(changes.collect(), workers)?;
        Ok(changed.into_iter().map(|view| (view.name, view.difference.into())).collect())
    }
}

/// What one worker is to do.
#[derive(Serialize, Deserialize)]
struct Step {
    before: Operators,
    after: Operators,
    changes: Vec<(String, Slot<store::Relation>, Share)>,
    /// The views that may change, and where to put the rows and the change of each.
    views: Vec<(Arc<str>, Slot<store::Relation>, Slot<store::Spool>)>,
}

impl Shards {
    fn step(&mut self, changes: Vec<Change>) -> Result<Changed> {
        let (cluster, mut reached) = (self.cluster.clone(), HashSet::default());
        let mut shares = vec![Vec::new(); cluster.count()];
        for Change { name, rows, difference } in changes {
            let (rows, slot) = rows.on(&cluster)?;
            let dealt = shares.iter_mut().zip(difference.shares(&cluster, &rows.placement())?);
            dealt.for_each(|(own, share)| own.push((name.to_owned(), slot.clone(), share)));
            self.rows.insert(name.into(), rows);
            reached.insert(Arc::from(name));
        }
        let mut views = Vec::new();
        for (view, inputs) in &self.outline.views {
            if inputs.iter().any(|input| reached.contains(input)) {
                reached.insert(view.clone());
                views.push((view.clone(), cluster.slot(), cluster.slot()));
            }
        }
        let (before, after) = (self.slot.clone(), cluster.slot());
        let step = |changes| Step {
            before: before.clone(),
            after: after.clone(),
            changes,
            views: views.clone(),
        };
        let answers = cluster.each(step_shard, shares.into_iter().map(step))?.into_iter();
        let (reports, mut outcomes): (Vec<_>, Vec<_>) =
            answers.map(|(it, views)| (it, views.into_iter())).unzip();
        self.update(after, reports);
        let mut changed = Vec::new();
        for (view, rows, change) in views {
            let (sizes, made): (Vec<_>, Vec<_>) =
                outcomes.iter_mut().flat_map(Iterator::next).unzip();
            let rows = self.rows[&view].kept(&cluster, rows, sizes);
            let change = Spool::made(&cluster, change, Some(rows.placement()), made)?;
            self.rows.insert(view.clone(), rows);
            changed.extend((!change.is_empty()).then_some((view, change)));
        }
        Ok(changed)
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(step_shard);
}

fn step_shard(site: &Site, step: Step) -> Result<(Report, Vec<(Size, Made)>)> {
    let (mut circuit, mut given) = (site.get(&step.before)?, Vec::new());
    for (name, rows, share) in step.changes {
        let (old, new) = (circuit.rows_despite_failures(&name)?, site.get(&rows)?);
        // Rows with no key are dealt by all their columns, so other columns have moved them.
        let change = match new.unique_key().is_empty() && old.fields() != new.fields() {
            true => difference(old, &new, new.fields(), site.workers)?,
            false => site.rows_of(share)?,
        };
        given.push((name, new, change));
    }
    let changes = given.iter_mut().map(|(name, rows, change)| local::Change {
        name,
        rows,
        difference: std::mem::take(change),
    });
    let changed = circuit.step(changes.collect(), site.workers)?.into_iter();
    let mut changed: HashMap<_, _> = changed.map(|view| (view.name, view.difference)).collect();
    let mut outcomes = Vec::new();
    for (view, rows, change) in &step.views {
        let size = site.keep(rows, circuit.rows_despite_failures(view)?.clone());
        outcomes.push((size, site.hand_over(change, changed.remove(view).unwrap_or_default())?));
    }
    Ok((site.report(&step.after, circuit, false)?, outcomes))
}

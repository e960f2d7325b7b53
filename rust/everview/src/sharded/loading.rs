//! Opening a checkpoint. A worker takes the shards that were saved under its rank, if as many were
//! saved as there are workers. Any other rows are opened here, and dealt out when they are needed.

use std::path::PathBuf;
use std::sync::Arc;

use everview_circuit::{self as local, Callee, SavedOperators, SavedRows, state_version};
use everview_expr::stored::{Json, deserialized};
use everview_expr::{Error, Field, Result};
use everview_plan::Plan;
use everview_store::{
    self as store, DiskFolder, Folder, SavedFile, SavedRelation, SavedSpool, Workers,
};
use parking_lot::Mutex;

use super::circuit::{Operators, Report};
use super::functions::ShippedPlan;
use super::relation::{Layout, Size};
use super::saving::{SavedShard, SavedShards, path_of};
use super::{Circuit, Relation, Spool};
use crate::cluster::{Cluster, Procedures, Sent, Site, Slot};

type Files = Slot<Arc<Mutex<store::Loader>>>;

/// The open files of a checkpoint.
pub(crate) struct Loader {
    here: store::Loader,
    there: Option<(Cluster, Files)>,
}

/// Loads what a [`Saving`](super::Saving) saved.
pub(crate) struct Loading<'a> {
    here: local::Loading<'a>,
    there: &'a Option<(Cluster, Files)>,
}

impl Circuit {
    /// Saved operators are of use only to a circuit that gives the same text.
    pub fn state_version(&self) -> String {
        let workers = self.cluster().map(|cluster| format!(" on {} workers", cluster.count()));
        state_version() + &workers.unwrap_or_default()
    }
}

impl Loader {
    /// Opens all the `files` for the database that has `circuit`. They stay readable whatever
    /// becomes of their names.
    pub fn new(
        circuit: &Circuit,
        folder: &dyn Folder,
        files: &[SavedFile],
        workers: Workers,
    ) -> Result<Self> {
        let there = circuit.cluster().map(|cluster| (cluster.clone(), cluster.slot()));
        if let Some((cluster, slot)) = &there {
            cluster.all(open, (slot.clone(), path_of(folder)?, files.to_vec()))?;
        }
        Ok(Self { here: workers.store().loader(folder, files), there })
    }

    /// For relations with these `layouts`.
    pub fn loading(&mut self, layouts: &[Json]) -> Result<Loading<'_>> {
        Ok(Loading { here: local::Loading::new(&mut self.here, layouts)?, there: &self.there })
    }
}

impl Loading<'_> {
    /// A relation whose rows are read when they are needed.
    pub fn relation(&mut self, saved: &SavedRows) -> Result<Relation> {
        let shards =
            self.there.as_ref().and_then(|(cluster, _)| saved.rows.shards(cluster.count()));
        let (Some((cluster, files)), Some(shards)) = (self.there, shards) else {
            return self.here.relation(saved).map(Relation::from);
        };
        let (empty, slot) = (Relation::from(self.here.layout(saved.layout)?), cluster.slot());
        let arguments = |shard| (slot.clone(), files.clone(), empty.layout(), shard);
        let sizes = cluster.each(load_relation, shards.into_iter().map(arguments))?;
        Ok(empty.kept(cluster, slot, sizes))
    }

    pub fn spool(&mut self, saved: &SavedSpool, fields: &[Field]) -> Result<Spool> {
        store::Spool::load(saved, fields, self.here.loader).map(Spool::from)
    }

    /// Gives the functions of `circuit`, which are recovering, the `saved` results of `callee`.
    pub fn results(&mut self, circuit: &Circuit, callee: Callee, saved: &SavedRows) -> Result<()> {
        match self.there {
            None => circuit.functions().recover_saved(&callee, self.here.relation(saved)?),
            Some((cluster, files)) => cluster
                .all(load_results, (files.clone(), Sent(callee), saved.rows.clone()))
                .map(drop),
        }
    }

    /// Adds `views` to `circuit` with the state that was `saved` when its tables had the rows that
    /// they have now. Each is a name, a plan and whether it quarantines. Fails if some is missing.
    pub fn views(
        &mut self,
        circuit: &mut Circuit,
        views: &[View<Plan>],
        saved: &Json,
    ) -> Result<()> {
        let code = circuit.functions().clone();
        let (Some(shards), Some((cluster, files))) = (circuit.shards_mut(), self.there) else {
            return load_views(&mut circuit.here, views, &deserialized(saved)?, &mut self.here);
        };
        let saved: SavedShards = deserialized(saved)?;
        if saved.shards.len() != cluster.count() {
            return Err(Error::internal("the state of a worker was not saved"));
        }
        let shipped = |(name, plan, quarantines): &View<Plan>| {
            Ok(((name.clone(), ShippedPlan::of(plan, &code)?, *quarantines), cluster.slot()))
        };
        let (views, slot) =
            (views.iter().map(shipped).collect::<Result<Vec<_>>>()?, cluster.slot());
        let arguments =
            |saved| (slot.clone(), shards.slot.clone(), files.clone(), views.clone(), saved);
        let answers = cluster.each(load_shard, saved.shards.into_iter().map(arguments))?;
        for (at, ((name, ..), rows)) in views.into_iter().enumerate() {
            let empty =
                Relation::from(self.here.layout(*saved.views.get(&name).unwrap_or(&usize::MAX))?);
            let sizes = answers.iter().map(|(_, sizes)| sizes[at]);
            shards.rows.insert(name, empty.kept(cluster, rows, sizes));
        }
        shards.update(slot, answers.into_iter().map(|(report, _)| report));
        Ok(())
    }
}

type View<P> = (Arc<str>, P, bool);

fn load_views(
    circuit: &mut local::Circuit,
    views: &[View<Plan>],
    saved: &SavedOperators,
    loading: &mut local::Loading,
) -> Result<()> {
    views.iter().try_for_each(|(name, plan, quarantines)| {
        circuit.set_quarantining(name, *quarantines);
        circuit.load_view(name, plan, saved, loading)
    })
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(open).add(load_relation).add(load_results).add(load_shard);
}

type Rows = Slot<store::Relation>;

fn open(site: &Site, (slot, path, files): (Files, PathBuf, Vec<SavedFile>)) -> Result<()> {
    let loader = site.workers.store().loader(&DiskFolder::new(&path), &files);
    site.put(&slot, Arc::new(Mutex::new(loader)));
    Ok(())
}

fn load_relation(
    site: &Site,
    (slot, files, Sent((fields, key)), saved): (Rows, Files, Layout, SavedRelation),
) -> Result<Size> {
    let rows = store::Relation::new(fields, key).load(&saved, &mut site.get(&files)?.lock())?;
    Ok(site.keep(&slot, rows))
}

fn load_results(
    site: &Site,
    (files, Sent(callee), saved): (Files, Sent<Callee>, SavedRelation),
) -> Result<()> {
    let rows = callee.no_results().load(&saved, &mut site.get(&files)?.lock())?;
    site.functions()?.recover_saved(&callee, rows)
}

type ShardToLoad = (Operators, Operators, Files, Vec<(View<ShippedPlan>, Rows)>, SavedShard);

fn load_shard(
    site: &Site,
    (slot, circuit, files, views, saved): ShardToLoad,
) -> Result<(Report, Vec<Size>)> {
    let (mut circuit, files, mut revived) = (site.get(&circuit)?, site.get(&files)?, Vec::new());
    for ((name, plan, quarantines), _) in &views {
        revived.push((name.clone(), plan.revived(site)?, *quarantines));
    }
    let loader = &mut *files.lock();
    load_views(
        &mut circuit,
        &revived,
        &saved.operators,
        &mut local::Loading::new(loader, &saved.layouts)?,
    )?;
    let keep = |((name, ..), rows): &(View<_>, Rows)| {
        Ok(site.keep(rows, circuit.rows_despite_failures(name)?.clone()))
    };
    let sizes = views.iter().map(keep).collect::<Result<_>>()?;
    Ok((site.report(&slot, circuit, true)?, sizes))
}

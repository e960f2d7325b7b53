//! Writing a checkpoint. Each worker writes its shards to files of its own in the same folder.
//!
//! The shards of a relation or a spool are described as one, so the data opens with any number of
//! workers or with none. Only operators' state is of use to just as many.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use everview_circuit::{self as local, Callee, SavedOperators, SavedRows};
use everview_expr::stored::{Json, serialized};
use everview_expr::{Error, Result};
use everview_store::{
    self as store, DiskFolder, Folder, Role, SavedFile, SavedRelation, SavedSpool, Workers,
    file_error,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::circuit::Operators;
use super::{Circuit, Relation, Spool};
use crate::cluster::{Cluster, Procedures, Sent, Site, Slot};

/// A worker's saver until it is finished, and then what it has saved.
#[derive(Clone)]
struct Progress(Arc<Mutex<(Option<store::Saver>, Option<store::Saved>)>>);

type There = Option<(Cluster, Slot<Progress>)>;

/// Writes the pieces of one checkpoint. Dropping it, or its result, leaves the stores as they were.
pub(crate) struct Saver {
    folder: Arc<dyn Folder>,
    here: store::Saver,
    there: There,
}

/// The files of a checkpoint that is written.
pub(crate) struct Saved {
    pub files: Vec<SavedFile>,
    here: store::Saved,
    there: There,
}

/// Saves values together with their layouts.
pub(crate) struct Saving<'a> {
    here: local::Saving<'a>,
    there: &'a There,
}

/// The state of a circuit on a cluster.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedShards {
    /// The position of the layout of each view's rows.
    pub views: BTreeMap<Arc<str>, usize>,
    pub shards: Vec<SavedShard>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedShard {
    pub layouts: Vec<Json>,
    pub operators: SavedOperators,
}

fn saver_in(workers: Workers, folder: Arc<dyn Folder>, stem: &str, is_copy: bool) -> store::Saver {
    if is_copy { workers.store().copier(folder, stem) } else { workers.store().saver(folder, stem) }
}

/// Where `folder` is for a process that has another working directory.
pub(super) fn path_of(folder: &dyn Folder) -> Result<PathBuf> {
    std::path::absolute(folder.path()).map_err(|error| file_error("open", folder.path(), error))
}

impl Saver {
    /// Starts a checkpoint in `folder` of the database that has `circuit`. New files are named after
    /// `stem`. One that `is_copy` refers to no earlier file.
    pub fn new(
        circuit: &Circuit,
        (folder, stem): (&Arc<dyn Folder>, &str),
        is_copy: bool,
        workers: Workers,
    ) -> Result<Self> {
        let there = circuit.cluster().map(|cluster| (cluster.clone(), cluster.slot()));
        if let Some((cluster, slot)) = &there {
            cluster.all(begin, (slot.clone(), path_of(&**folder)?, stem.into(), is_copy))?;
        }
        let here = saver_in(workers, folder.clone(), stem, is_copy);
        Ok(Self { folder: folder.clone(), here, there })
    }

    pub fn saving(&mut self) -> Saving<'_> {
        Saving { here: local::Saving::new(&mut self.here), there: &self.there }
    }

    /// Syncs the new files, though not their folder.
    pub fn finish(self) -> Result<Saved> {
        let Self { folder, here, there } = self;
        let here = here.finish()?;
        let mut files = here.files().to_vec();
        if let Some((cluster, slot)) = &there {
            let theirs = cluster.all(finish, slot.clone())?.concat();
            require_shared(&*folder, &theirs)?;
            files.extend(theirs);
            files.sort_by(|a, b| a.name.cmp(&b.name));
            files.dedup_by(|a, b| a.name == b.name);
        }
        Ok(Saved { files, here, there })
    }
}

/// A folder that has the same path on each machine, but is not the same, would lose their rows.
fn require_shared(folder: &dyn Folder, files: &[SavedFile]) -> Result<()> {
    let is_seen =
        |file: &&SavedFile| folder.open(&file.name).and_then(|it| it.len()) == Ok(file.len);
    match files.iter().find(|file| !is_seen(file)) {
        None => Ok(()),
        Some(file) => {
            Err(file_error("find", &folder.path().join(&file.name), "a worker wrote it elsewhere")
                .with_hint(
                    "Keep the database in a folder that all machines share, under one path.",
                ))
        }
    }
}

impl Saved {
    /// Makes it the last checkpoint. Workers that miss that only write their pieces again.
    pub fn adopt(self) {
        self.here.adopt();
        _ = self.there.map(|(cluster, slot)| cluster.all(adopt, slot));
    }
}

impl Saving<'_> {
    fn there(&self) -> Result<(&Cluster, Slot<Progress>)> {
        let (cluster, slot) = self.there.as_ref().ok_or_else(unsaving)?;
        Ok((cluster, slot.clone()))
    }

    pub fn relation(&mut self, rows: &Relation, role: Role) -> Result<SavedRows> {
        let Some(shards) = &rows.there else { return self.here.relation(&rows.here, role) };
        let (cluster, saver) = self.there()?;
        let saved = cluster.all(save_relation, (saver, shards.slot.clone(), role == Role::Data))?;
        Ok(SavedRows {
            layout: self.here.layout(&rows.here),
            rows: SavedRelation::of_shards(saved),
        })
    }

    /// Saves `rows` as data.
    pub fn spool(&mut self, rows: &Spool) -> Result<SavedSpool> {
        let here = rows.here.save(self.here.saver, Role::Data)?;
        let Some(parts) = &rows.there else { return Ok(here) };
        let (cluster, saver) = self.there()?;
        Ok(cluster
            .all(save_spool, (saver, parts.slots.clone()))?
            .into_iter()
            .chain([here])
            .collect())
    }

    /// Saves the results of Python functions that each operator of `circuit` holds.
    pub fn results(&mut self, circuit: &Circuit) -> Result<Vec<(Callee, SavedRows)>> {
        let mut all = Vec::new();
        for results in circuit.results() {
            all.push((results.callee().clone(), self.here.relation(results.rows(), Role::Data)?));
        }
        if let Some(callers) = circuit.callers() {
            let (cluster, saver) = self.there()?;
            for (Sent(callee), rows) in cluster.all(save_results, (saver, callers))?.concat() {
                let layout = self.here.layout(&callee.no_results());
                all.push((callee, SavedRows { layout, rows }));
            }
        }
        Ok(all)
    }

    /// Saves the state of all operators of `circuit`, and the rows of its views.
    pub fn operators(&mut self, circuit: &Circuit) -> Result<Json> {
        let Some(shards) = &circuit.there else {
            return Ok(serialized(&circuit.here.save_operators(&mut self.here)?));
        };
        let layout = |view: Arc<str>| (view.clone(), self.here.layout(&shards.rows[&view].here));
        let views = circuit.names().1.into_iter().map(layout).collect();
        let (cluster, saver) = self.there()?;
        let shards = cluster.all(save_operators, (saver, shards.slot.clone()))?;
        Ok(serialized(&SavedShards { views, shards }))
    }

    /// The layouts that all that was saved refers to.
    pub fn into_layouts(self) -> Vec<Json> {
        self.here.layouts
    }
}

fn unsaving() -> Error {
    Error::internal("the workers are not writing a checkpoint")
}

impl Site {
    fn saving<T>(
        &self,
        slot: &Slot<Progress>,
        save: impl FnOnce(&mut store::Saver) -> Result<T>,
    ) -> Result<T> {
        save(self.get(slot)?.0.lock().0.as_mut().ok_or_else(unsaving)?)
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(begin).add(finish).add(adopt);
    all.add(save_relation).add(save_spool).add(save_results).add(save_operators);
}

fn begin(
    site: &Site,
    (slot, path, stem, is_copy): (Slot<Progress>, PathBuf, String, bool),
) -> Result<()> {
    // A worker may outlive its driver for a moment, and must not replace its successor's file.
    let mark = RandomState::new().hash_one(()) as u32;
    let stem = format!("{stem}-{}-{mark:08x}", site.rank);
    let folder = Arc::new(DiskFolder::new(&path));
    let saver = saver_in(site.workers, folder, &stem, is_copy);
    site.put(&slot, Progress(Arc::new(Mutex::new((Some(saver), None)))));
    Ok(())
}

fn finish(site: &Site, slot: Slot<Progress>) -> Result<Vec<SavedFile>> {
    let progress = site.get(&slot)?;
    let (saver, saved) = &mut *progress.0.lock();
    Ok(saved.insert(saver.take().ok_or_else(unsaving)?.finish()?).files().to_vec())
}

fn adopt(site: &Site, slot: Slot<Progress>) -> Result<()> {
    site.get(&slot)?.0.lock().1.take().map(store::Saved::adopt).ok_or_else(unsaving)
}

fn save_relation(
    site: &Site,
    (saver, rows, is_data): (Slot<Progress>, Slot<store::Relation>, bool),
) -> Result<SavedRelation> {
    let role = if is_data { Role::Data } else { Role::Cache };
    site.saving(&saver, |saver| site.get(&rows)?.save(saver, role))
}

fn save_spool(
    site: &Site,
    (saver, parts): (Slot<Progress>, Vec<Slot<store::Spool>>),
) -> Result<SavedSpool> {
    let save = |slot: &Slot<store::Spool>| {
        // As pieces, its rows are written only once.
        let mut rows = site.get(slot)?;
        rows.stow(site.workers)?;
        site.put(slot, rows.clone());
        site.saving(&saver, |saver| rows.save(saver, Role::Data))
    };
    parts.iter().map(save).collect()
}

fn save_results(
    site: &Site,
    (saver, circuit): (Slot<Progress>, Operators),
) -> Result<Vec<(Sent<Callee>, SavedRelation)>> {
    let all = site.get(&circuit)?.results().into_iter();
    site.saving(&saver, |saver| {
        all.map(|it| Ok((Sent(it.callee().clone()), it.rows().save(saver, Role::Data)?))).collect()
    })
}

fn save_operators(
    site: &Site,
    (saver, circuit): (Slot<Progress>, Operators),
) -> Result<SavedShard> {
    site.saving(&saver, |saver| {
        let mut saving = local::Saving::new(saver);
        let operators = site.get(&circuit)?.save_operators(&mut saving)?;
        Ok(SavedShard { layouts: saving.layouts, operators })
    })
}

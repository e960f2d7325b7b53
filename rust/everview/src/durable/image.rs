//! A snapshot as the manifest describes it. The names of these fields are part of the format.
//!
//! What cannot be worked out again is *data*: tables, definitions, the results of Python functions,
//! and how far deferred views have come. Operators' state and views' rows are a *cache*, which
//! another release does not even parse.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_circuit::SavedRows;
use everview_expr::stored::{Json, deserialized, serialized};
use everview_expr::{Field, Result};
use everview_store::{Role, SavedSpool, Workers};
use serde::{Deserialize, Serialize};

use super::consistency;
use super::definitions::{Definitions, SavedEntry, SavedReplacement, entry_at};
use super::past::SavedCommit;
use super::results::SavedResults;
use crate::catalog::Catalog;
use crate::deferred::backlog::{Backlog, Mark, Stretch, Waiting};
use crate::deferred::{Deferrals, Deferred, Follower};
use crate::draft::Draft;
use crate::feed::history::Reach;
use crate::sharded::{Circuit, Loader, Loading, Saver, Saving};
use crate::snapshot::Snapshot;

#[derive(Serialize, Deserialize)]
struct Image {
    version: u64,
    time: i64,
    manual_clock: bool,
    last_id: u64,
    offsets: BTreeMap<String, String>,
    /// Those of the catalog, and former ones that the history refers to.
    definitions: Vec<SavedEntry>,
    catalog: Vec<usize>,
    replacements: Vec<SavedReplacement>,
    layouts: Vec<Json>,
    circuit: SavedCircuit,
    deferred: BTreeMap<Arc<str>, SavedDeferred>,
    backlogs: BTreeMap<Arc<str>, Vec<SavedStretch>>,
    last_mark: Mark,
    history: Vec<SavedCommit>,
    results: Vec<SavedResults>,
    state_version: String,
}

#[derive(Serialize, Deserialize)]
struct SavedCircuit {
    tables: BTreeMap<Arc<str>, SavedRows>,
    /// Each after those that it reads.
    views: Vec<Arc<str>>,
    operators: Json,
}

#[derive(Serialize, Deserialize)]
struct SavedDeferred {
    stored: SavedRows,
    unstored: SavedWaiting,
    follower: Option<SavedFollower>,
}

#[derive(Serialize, Deserialize)]
struct SavedFollower {
    circuit: SavedCircuit,
    view: Arc<str>,
    inputs: Arc<[Arc<str>]>,
    mark: Mark,
    aim: Option<Mark>,
}

#[derive(Serialize, Deserialize)]
struct SavedStretch {
    mark: Mark,
    readers: usize,
    waiting: SavedWaiting,
}

#[derive(Serialize, Deserialize)]
struct SavedWaiting {
    changes: SavedSpool,
    since: Option<u64>,
}

/// Writes what is not on disk yet of `snapshot`, and describes it all.
pub(super) fn save(snapshot: &Snapshot, saver: &mut Saver, workers: Workers) -> Result<Json> {
    let Snapshot {
        version,
        time,
        is_clock_manual,
        catalog,
        circuit,
        deferrals,
        history,
        trails: _,
        last_id,
        offsets,
    } = snapshot;
    let (mut definitions, mut writer) = (Definitions::default(), saver.saving());
    let saving = &mut writer;
    let mut image = Image {
        version: *version,
        time: *time,
        manual_clock: *is_clock_manual,
        last_id: *last_id,
        offsets: offsets.clone().into_iter().collect(),
        catalog: catalog.entries().map(|entry| definitions.position_of(entry)).collect(),
        replacements: catalog
            .replacements
            .values()
            .map(|it| SavedReplacement::of(it))
            .collect::<Result<_>>()?,
        circuit: SavedCircuit::of(circuit, saving)?,
        deferred: (deferrals.views.iter())
            .map(|(key, view)| Ok((key.clone(), SavedDeferred::of(view, saving)?)))
            .collect::<Result<_>>()?,
        backlogs: (deferrals.backlogs.iter())
            .map(|(key, backlog)| Ok((key.clone(), SavedStretch::all_of(backlog, saving)?)))
            .collect::<Result<_>>()?,
        last_mark: deferrals.last_mark,
        history: (history.commits.iter())
            .map(|commit| SavedCommit::of(commit, &mut definitions, saving, workers))
            .collect::<Result<_>>()?,
        results: SavedResults::all_of(snapshot, saving)?,
        definitions: definitions.saved,
        layouts: Vec::new(),
        state_version: circuit.state_version(),
    };
    // Last, so that a piece which data and cache share is written as data.
    image.circuit.operators = saving.operators(circuit)?;
    for (key, view) in &mut image.deferred {
        if let (Some(saved), Some(follower)) = (&mut view.follower, deferrals.follower(key)) {
            saved.circuit.operators = saving.operators(&follower.circuit)?;
        }
    }
    image.layouts = writer.into_layouts();
    Ok(serialized(&image))
}

/// What an image is loaded with.
struct Opening<'a> {
    loading: Loading<'a>,
    catalog: Catalog,
    /// A circuit of the same database.
    sibling: &'a Circuit,
    workers: Workers,
    /// Whether the cache is this engine's.
    is_current: bool,
    has_rebuilt: bool,
}

/// The snapshot that `image` describes, and whether that took no rebuilding. `empty` is a draft of
/// a new database.
pub(super) fn load(
    image: &Json,
    loader: &mut Loader,
    empty: &Draft,
    reach: Reach,
) -> Result<(Snapshot, bool)> {
    let image: Image = deserialized(image)?;
    let entries = image.definitions.iter().map(SavedEntry::entry).collect::<Result<Vec<_>>>()?;
    let mut catalog = empty.snapshot.catalog.clone();
    for &position in &image.catalog {
        catalog.insert(entry_at(&entries, position)?);
    }
    let replacements = image.replacements.iter().map(SavedReplacement::replacement);
    catalog.restore_replacements(replacements.collect::<Result<_>>()?);
    consistency::require_sound_catalog(&catalog)?;
    let opening = &mut Opening {
        loading: loader.loading(&image.layouts)?,
        catalog: catalog.clone(),
        sibling: &empty.snapshot.circuit,
        workers: empty.workers,
        is_current: image.state_version == empty.snapshot.circuit.state_version(),
        has_rebuilt: false,
    };
    for entry in catalog.entries_and_staged() {
        entry.view.iter().try_for_each(|view| opening.sibling.expect(&view.definition.plan))?;
    }
    image
        .results
        .iter()
        .try_for_each(|results| results.load(&mut opening.loading, opening.sibling))?;
    let mut snapshot = Snapshot {
        version: image.version,
        time: image.time,
        is_clock_manual: image.manual_clock,
        catalog,
        circuit: image.circuit.load(opening)?,
        deferrals: Deferrals::default(),
        history: Default::default(),
        trails: Default::default(),
        last_id: image.last_id,
        offsets: image.offsets.into(),
    };
    let Snapshot { circuit, deferrals, history, .. } = &mut snapshot;
    deferrals.last_mark = image.last_mark;
    for (key, view) in image.deferred {
        deferrals.views.insert(key, Arc::new(view.load(opening)?));
    }
    for (key, stretches) in image.backlogs {
        let rows = deferrals.circuit_of(&key, circuit).rows_despite_failures(&key)?;
        let stretches = stretches.iter().map(|it| it.load(rows.fields(), &mut opening.loading));
        deferrals.backlogs.insert(key, Backlog(stretches.collect::<Result<_>>()?));
    }
    for commit in &image.history {
        history.push(commit.load(&entries, &mut opening.loading, opening.is_current)?, reach);
    }
    consistency::require_sound_snapshot(&snapshot)?;
    let mut draft = Draft::new(snapshot, empty.workers);
    draft.extend_trails();
    Ok((draft.snapshot, !opening.has_rebuilt))
}

impl SavedCircuit {
    /// All but the operators.
    fn of(circuit: &Circuit, saving: &mut Saving) -> Result<Self> {
        let (tables, views) = circuit.names();
        let table = |name: Arc<str>| {
            let rows = saving.relation(&circuit.rows_despite_failures(&name)?, Role::Data)?;
            Ok((name, rows))
        };
        let tables = tables.into_iter().map(table).collect::<Result<_>>()?;
        Ok(Self { tables, views, operators: Json::Null })
    }

    fn load(&self, opening: &mut Opening) -> Result<Circuit> {
        let Opening { loading, catalog, workers, .. } = opening;
        let mut circuit = opening.sibling.sibling();
        for (name, rows) in &self.tables {
            circuit.add_table(name, loading.relation(rows)?)?;
        }
        let view = |name: &Arc<str>| catalog.maintained(name).map(|it| (name.clone(), it.0, it.1));
        let (tables, views) =
            (circuit.clone(), self.views.iter().map(view).collect::<Result<Vec<_>>>()?);
        consistency::require_inputs_first(&tables, &views)?;
        if views.is_empty()
            || opening.is_current && loading.views(&mut circuit, &views, &self.operators).is_ok()
        {
            return Ok(circuit);
        }
        // Views share files, so one that is missing is a reason to doubt the others.
        opening.has_rebuilt = true;
        catalog.build_views(&tables, &self.views, *workers)
    }
}

impl SavedDeferred {
    fn of(view: &Deferred, saving: &mut Saving) -> Result<Self> {
        let Deferred { follower, stored, unstored } = view;
        let follower = follower.clone().map(|Follower { circuit, view, inputs, mark, aim }| {
            let circuit = SavedCircuit::of(&circuit, saving);
            circuit.map(|circuit| SavedFollower { circuit, view, inputs, mark, aim })
        });
        Ok(Self {
            follower: follower.transpose()?,
            stored: saving.relation(stored, Role::Data)?,
            unstored: SavedWaiting::of(unstored, saving)?,
        })
    }

    fn load(self, opening: &mut Opening) -> Result<Deferred> {
        let follower = self.follower.map(|SavedFollower { circuit, view, inputs, mark, aim }| {
            circuit.load(opening).map(|circuit| Follower { circuit, view, inputs, mark, aim })
        });
        let (follower, stored) = (follower.transpose()?, opening.loading.relation(&self.stored)?);
        let unstored = self.unstored.load(stored.fields(), &mut opening.loading)?;
        Ok(Deferred { follower, stored, unstored })
    }
}

impl SavedStretch {
    fn all_of(backlog: &Backlog, saving: &mut Saving) -> Result<Vec<Self>> {
        let stretch = |(&mark, stretch): (&Mark, &Arc<Stretch>)| {
            let Stretch { readers, waiting } = &**stretch;
            Ok(Self { mark, readers: *readers, waiting: SavedWaiting::of(waiting, saving)? })
        };
        backlog.0.iter().map(stretch).collect()
    }

    fn load(&self, fields: &[Field], loading: &mut Loading) -> Result<(Mark, Arc<Stretch>)> {
        let stretch =
            Stretch { readers: self.readers, waiting: self.waiting.load(fields, loading)? };
        Ok((self.mark, Arc::new(stretch)))
    }
}

impl SavedWaiting {
    fn of(Waiting { changes, since }: &Waiting, saving: &mut Saving) -> Result<Self> {
        Ok(Self { changes: saving.spool(changes.entries())?, since: *since })
    }

    fn load(&self, fields: &[Field], loading: &mut Loading) -> Result<Waiting> {
        Ok(Waiting { changes: loading.spool(&self.changes, fields)?.into(), since: self.since })
    }
}

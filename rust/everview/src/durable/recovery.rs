//! Opening: the image that the manifest describes, and then the commits in the log.
//!
//! Nothing is written until all that has been read and found sound.

use std::sync::Arc;

use everview_expr::{Error, ErrorKind, Result};
use everview_store::{Folder, Workers, damaged, file_error};

use super::checkpoint::write_whole;
use super::files::{Files, Tail};
use super::log::{LogContents, LogFile, log_name, log_number};
use super::manifest::{MANIFEST, Manifest, NEXT_MANIFEST};
use super::place::{Place, not_a_database};
use super::{contents, image};
use crate::draft::Draft;
use crate::feed::history::Reach;
use crate::sharded::Loader;
use crate::snapshot::Snapshot;

/// How often a reader starts again because a writer has replaced the manifest under it.
const ATTEMPTS: usize = 1000;

/// A manifest with its data files open and its log read, which a writer can no longer take away.
struct Found {
    manifest: Manifest,
    loader: Loader,
    logs: Vec<LogContents>,
}

/// The last commit in a folder.
pub(super) struct Recovered {
    pub snapshot: Snapshot,
    manifest: Manifest,
    sequence: u64,
    /// The number of each log file, and where its whole records end.
    logs: Vec<(u64, u64)>,
    /// Whether the image is all that there is, and all of it could be used.
    is_saved: bool,
}

/// Makes `folder` a database of `empty` if it holds nothing, or just what a crash left of doing so.
pub(super) fn create_if_new(folder: &Arc<dyn Folder>, empty: &Draft) -> Result<()> {
    let is_left_over = |name: &String| {
        name == NEXT_MANIFEST
            || *name == log_name(1) && folder.open(name).and_then(|log| log.len()) == Ok(0)
    };
    match folder.list()?.iter().all(is_left_over) {
        true => write_whole(&empty.snapshot, empty.workers, folder),
        false => Ok(()),
    }
}

impl Found {
    fn in_folder(folder: &dyn Folder, empty: &Draft) -> Result<Self> {
        if !folder.list()?.iter().any(|name| name == MANIFEST) {
            return Err(not_a_database(folder.path(), "it has no file \"manifest\""));
        }
        let read = || contents(&*folder.open(MANIFEST)?);
        for _ in 0..ATTEMPTS {
            let bytes = read()?;
            let found = Self::by(Manifest::parse(folder, &bytes)?, folder, empty);
            // A writer removes only files that the manifest in force has no use for.
            if read()? == bytes {
                return found;
            }
        }
        Err(file_error("open", folder.path(), "its writer keeps replacing its files"))
    }

    fn by(manifest: Manifest, folder: &dyn Folder, empty: &Draft) -> Result<Self> {
        let last = folder.list()?.iter().filter_map(|name| log_number(name)).max();
        let numbers = manifest.log..=last.unwrap_or(0).max(manifest.log);
        // Newest first: once a file has records, a writer adds none to the one before.
        let logs = numbers.rev().map(|number| LogContents::read(folder, number));
        let mut logs = logs.collect::<Result<Vec<_>>>()?;
        logs.reverse();
        let loader = Loader::new(&empty.snapshot.circuit, folder, &manifest.files, empty.workers)?;
        Ok(Self { loader, manifest, logs })
    }
}

impl Recovered {
    /// `empty` is a draft of a new database.
    pub fn from(folder: &dyn Folder, empty: &Draft, reach: Reach) -> Result<Self> {
        let circuit = &empty.snapshot.circuit;
        circuit.begin_recovery()?;
        let recovered = Self::read(folder, empty, reach)?;
        circuit.end_recovery(recovered.snapshot.circuits()).map(|()| recovered)
    }

    fn read(folder: &dyn Folder, empty: &Draft, reach: Reach) -> Result<Self> {
        let Found { manifest, mut loader, logs } = Found::in_folder(folder, empty)?;
        let records = logs.iter().map(LogContents::records).collect::<Result<Vec<_>>>()?;
        let (mut snapshot, is_whole) = image::load(&manifest.image, &mut loader, empty, reach)
            .map_err(|error| {
                unreadable(error).context(format!("cannot open \"{}\"", folder.path().display()))
            })?;
        let mut sequence = manifest.sequence;
        for (position, (log, (records, _))) in logs.iter().zip(&records).enumerate() {
            for record in records.iter().filter(|record| record.sequence > manifest.sequence) {
                sequence += 1;
                if record.sequence != sequence {
                    let cut_short = &logs[position.saturating_sub(1)];
                    return Err(damaged(cut_short.file.path(), "some commits are missing from it"));
                }
                let draft = Draft::new(snapshot, empty.workers);
                snapshot = replayed(draft, record.payload, reach).map_err(|error| {
                    let path = log.file.path().display();
                    unreadable(error).context(format!("cannot replay \"{path}\""))
                })?;
            }
        }
        let logs = logs.iter().zip(&records).map(|(log, (_, end))| (log.number, *end)).collect();
        let path = folder.path().display();
        if !is_whole {
            let cause = "their saved state is missing or damaged, or is for another release or number of workers";
            log::warn!(target: "everview::storage", "rebuilt the views of \"{path}\": {cause}");
        }
        if let commits @ 1.. = sequence - manifest.sequence {
            log::info!(target: "everview::storage", "replayed the log of \"{path}\" (commits: {commits})");
        }
        let is_saved = is_whole && sequence == manifest.sequence;
        Ok(Self { snapshot, manifest, sequence, logs, is_saved })
    }

    /// Makes all that was read safe from a power cut, since later commits will rest on it.
    pub fn resume(
        &self,
        (folder, place): (Arc<dyn Folder>, Option<Place>),
        workers: Workers,
        syncs: bool,
    ) -> Result<Files> {
        let mut last = None;
        for &(number, end) in &self.logs {
            let log = last.insert(LogFile::resume(&*folder, number, end)?);
            log.mend()?;
            log.sync()?;
        }
        folder.sync()?;
        let log = last.ok_or_else(|| Error::internal("a database has no log"))?;
        let tail = Tail::new(log, self.sequence, self.is_saved);
        Files::new((folder, place), workers, &self.manifest, tail, syncs)
    }
}

/// All that is read was once accepted, so a refusal now is the fault of the files.
fn unreadable(error: Error) -> Error {
    use ErrorKind::*;
    match error.kind() {
        Cancelled | Limit | Transaction | Storage => error,
        _ => Error::new(Storage, error.to_string()),
    }
}

/// The snapshot after `last` that a record with this `payload` leads to.
fn replayed(mut last: Draft, payload: &[u8], reach: Reach) -> Result<Snapshot> {
    last.attempt(|mut draft| {
        let previous = draft.snapshot.clone();
        draft.replay(payload)?;
        Ok(draft.finish(&previous, reach)?.0)
    })
}

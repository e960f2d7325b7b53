//! The files of a database that is open for writing, and the order in which they change.
//!
//! Locks are taken in this order: `imaging`, `tail`, and the database's last commit. A commit holds
//! `tail` until it is published, so whoever has `tail` sees the snapshot that the log ends at.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use everview_expr::{Result, cancel};
use everview_store::{Folder, Workers, file_error};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::image;
use super::log::{HEADER_BYTES, LogFile, log_number};
use super::manifest::{Manifest, NEXT_MANIFEST};
use super::place::Place;
use crate::database::closed;
use crate::sharded::{Circuit, Saver};
use crate::snapshot::Snapshot;

/// A checkpoint is due when any of these is reached. They bound the work of a recovery.
const MOST_RECORDS: u64 = 20_000;
const MOST_BYTES: u64 = 32 << 20;
const MOST_AGE: Duration = Duration::from_secs(30);

pub(crate) struct Files {
    folder: Arc<dyn Folder>,
    /// Absent in a simulation.
    place: Option<Place>,
    workers: Workers,
    syncs: AtomicBool,
    /// The number of the last data files. Whoever writes an image holds it.
    imaging: Mutex<u64>,
    /// `None` once closed.
    tail: Mutex<Option<Tail>>,
}

/// The end of the log.
pub(crate) struct Tail {
    log: LogFile,
    /// The number of the last commit.
    sequence: u64,
    unsaved: Option<Unsaved>,
    /// Whether the manifest on disk may be that of a commit which failed, or be gone. Then no record can follow.
    is_in_doubt: bool,
}

/// What has happened since the last image was begun.
struct Unsaved {
    since: Instant,
    records: u64,
    is_due: bool,
}

impl Unsaved {
    fn new() -> Self {
        Self { since: Instant::now(), records: 0, is_due: false }
    }
}

impl Tail {
    /// `is_saved` if the image on disk is all that there is to write.
    pub(super) fn new(log: LogFile, sequence: u64, is_saved: bool) -> Self {
        let unsaved = (!is_saved).then(|| Unsaved { is_due: true, ..Unsaved::new() });
        Self { log, sequence, unsaved, is_in_doubt: false }
    }

    /// Counts a commit, and says whether that brings the next checkpoint forward.
    fn count(&mut self) -> bool {
        let unsaved = self.unsaved.get_or_insert_with(Unsaved::new);
        unsaved.records += 1;
        let was_due = unsaved.is_due;
        unsaved.is_due |= unsaved.records >= MOST_RECORDS || self.log.len() >= MOST_BYTES;
        unsaved.records == 1 || unsaved.is_due != was_due
    }
}

pub(crate) type TailGuard<'a> = MappedMutexGuard<'a, Tail>;

/// The number that a data file is named by. In a worker's, its rank and a random mark follow.
fn data_number(name: &str) -> Option<u64> {
    let (stem, extension) = name.split_once('.')?;
    let (number, worker) = stem.split_once('-').unwrap_or((stem, "0-0"));
    let (rank, mark) = worker.split_once('-')?;
    rank.parse::<usize>().ok().and(u32::from_str_radix(mark, 16).ok())?;
    let is_ours = |parsed: &u64| format!("{parsed:06}") == number;
    number.parse().ok().filter(is_ours).filter(|_| ["data", "cache"].contains(&extension))
}

impl Files {
    /// Takes over a folder whose `manifest` is durable, and removes what a crash left over.
    pub(super) fn new(
        (folder, place): (Arc<dyn Folder>, Option<Place>),
        workers: Workers,
        manifest: &Manifest,
        tail: Tail,
        syncs: bool,
    ) -> Result<Self> {
        let listed = folder.list()?;
        let names = listed.iter().chain(manifest.files.iter().map(|file| &file.name));
        let imaging = Mutex::new(names.filter_map(|name| data_number(name)).max().unwrap_or(0));
        let (syncs, tail) = (syncs.into(), Mutex::new(Some(tail)));
        let files = Self { folder, place, workers, syncs, imaging, tail };
        files.keep_only(manifest);
        files
            .remove(|name| name.strip_suffix(".spill").is_some_and(|it| it.parse::<u64>().is_ok()));
        Ok(files)
    }

    /// From now on, every commit waits for the disk.
    pub(super) fn sync_commits(&self) {
        self.syncs.store(true, Ordering::Relaxed);
    }

    fn tail(&self) -> Result<TailGuard<'_>> {
        MutexGuard::try_map(self.tail.lock(), Option::as_mut).map_err(|_| closed())
    }

    /// Makes the commit that leads to `next` durable, by its `record` if it has one. The guard is
    /// to be held until `next` is published. The flag says that a checkpoint has come forward.
    pub fn commit(
        &self,
        record: Option<&mut [u8]>,
        next: &Snapshot,
    ) -> Result<(TailGuard<'_>, bool)> {
        let mark_logged = || next.circuits().for_each(Circuit::mark_logged);
        let mut tail = self.tail()?;
        if let Some(record) = record.filter(|_| !tail.is_in_doubt) {
            if record.len() > HEADER_BYTES {
                let (sequence, syncs) = (tail.sequence + 1, self.syncs.load(Ordering::Relaxed));
                // A removed log still takes records. Beside a sync, looking costs little.
                self.place.iter().filter(|_| syncs).try_for_each(Place::require_unmoved)?;
                tail.log.append(sequence, record, syncs)?;
                tail.sequence = sequence;
            }
            mark_logged();
            let is_sooner = tail.count();
            return Ok((tail, is_sooner));
        }
        drop(tail);
        let mut imaging = self.imaging.lock();
        self.write_image(&mut imaging, true, || Ok(next.clone()))?;
        mark_logged();
        Ok((self.tail()?, false))
    }

    /// How long until a checkpoint is due, if there is anything to write.
    pub(super) fn until_checkpoint(&self) -> Option<Duration> {
        let tail = self.tail().ok()?;
        let Unsaved { since, is_due, .. } = tail.unsaved.as_ref()?;
        Some(if *is_due { Duration::ZERO } else { MOST_AGE.saturating_sub(since.elapsed()) })
    }

    /// Writes an image of the `last` commit, unless there is one.
    pub fn checkpoint(&self, last: impl FnOnce() -> Result<Snapshot>) -> Result<()> {
        let mut imaging = self.imaging.lock();
        let is_saved = self.tail()?.unsaved.is_none();
        if !is_saved {
            let started = Instant::now();
            self.write_image(&mut imaging, false, last)?;
            let (path, took) = (self.folder.path().display(), started.elapsed());
            log::info!(target: "everview::storage", "wrote a checkpoint of \"{path}\" in {took:.1?}");
        }
        Ok(())
    }

    /// Has `read` read the folder while it holds just the commits that were made, and none is added.
    pub(super) fn at_rest(&self, read: impl FnOnce(&dyn Folder) -> Result<()>) -> Result<()> {
        let (_imaging, mut tail) = (self.imaging.lock(), self.tail()?);
        if tail.is_in_doubt {
            return Err(file_error("read", self.folder.path(), "a write to it has failed")
                .with_hint("Close the database, and connect again."));
        }
        tail.log.mend()?;
        // A signal's handler must not run here: it might close the database, and wait for itself.
        cancel::polling(|| false, || read(&*self.folder))
    }

    /// Refuses all further commits, and lets another process have the folder.
    pub fn close(&self) {
        let _imaging = self.imaging.lock();
        if let Some(tail) = self.tail.lock().take() {
            // There is nobody to tell of a failure.
            _ = tail.log.sync();
        }
        self.place.iter().for_each(Place::unlock);
    }

    /// Replaces the image by one of `snapshot`, which is that of the last commit or, if it
    /// `is_commit`, becomes it.
    fn write_image(
        &self,
        number: &mut u64,
        is_commit: bool,
        snapshot: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<()> {
        // Once closed, the folder may be another process's.
        drop(self.tail()?);
        *number += 1;
        let mut is_installing = false;
        let write = || {
            self.place.as_ref().map_or(Ok(()), Place::require_unmoved)?;
            let (snapshot, log, sequence) = self.turn_log(snapshot)?;
            let sequence = sequence + u64::from(is_commit);
            let files = (&self.folder, &*format!("{number:06}"));
            let mut saver = Saver::new(&snapshot.circuit, files, false, self.workers)?;
            let image = image::save(&snapshot, &mut saver, self.workers)?;
            let saved = saver.finish()?;
            let manifest = Manifest { log, sequence, files: saved.files.clone(), image };
            manifest.prepare(&*self.folder)?;
            is_installing = true;
            Manifest::install(&*self.folder)?;
            saved.adopt();
            self.keep_only(&manifest);
            Ok(())
        };
        // A signal's handler must not run here: it might close the database, and wait for itself.
        let written = cancel::polling(|| false, write);
        if written.is_err() && !is_installing {
            // On a full disk, these hold the room that the next small commit needs.
            self.remove(|name| data_number(name) == Some(*number) || name == NEXT_MANIFEST);
        }
        let mut tail = self.tail()?;
        if written.is_ok() {
            tail.sequence += u64::from(is_commit);
            tail.is_in_doubt = false;
        } else {
            let is_moved =
                self.place.as_ref().is_some_and(|place| place.require_unmoved().is_err());
            tail.is_in_doubt |= is_commit && is_installing || is_moved;
            tail.unsaved = Some(Unsaved { is_due: tail.is_in_doubt, ..Unsaved::new() });
        }
        written
    }

    /// Starts a new log file, unless this one is empty. Gives the `snapshot` at that moment, the
    /// file's number and that of the last commit. Writers wait for no file operation.
    fn turn_log(
        &self,
        snapshot: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<(Snapshot, u64, u64)> {
        let next = self.tail().map(|tail| (tail.log.len() > 0).then_some(tail.log.number + 1))?;
        let next = next.map(|number| LogFile::create(&*self.folder, number)).transpose()?;
        let mut tail = self.tail()?;
        tail.log.mend()?;
        let snapshot = snapshot()?;
        let former = next.map(|next| std::mem::replace(&mut tail.log, next));
        tail.unsaved = None;
        let (log, sequence) = (tail.log.number, tail.sequence);
        drop(tail);
        // Records in the new file are of no use after a power cut that loses older ones.
        former.map_or(Ok(()), |former| former.sync())?;
        Ok((snapshot, log, sequence))
    }

    /// Removes those files of ours that the durable `manifest` has no use for.
    fn keep_only(&self, manifest: &Manifest) {
        let is_named = |name: &str| manifest.files.iter().any(|file| file.name == name);
        self.remove(|name| {
            log_number(name).is_some_and(|number| number < manifest.log)
                || data_number(name).is_some() && !is_named(name)
                || name == NEXT_MANIFEST
        });
    }

    /// What cannot be removed now is harmless, and goes with the next checkpoint.
    fn remove(&self, is_unwanted: impl Fn(&str) -> bool) {
        if self.place.as_ref().is_none_or(|place| place.require_unmoved().is_ok()) {
            let names = self.folder.list().unwrap_or_default();
            names.iter().filter(|name| is_unwanted(name)).for_each(|it| _ = self.folder.remove(it));
        }
    }
}

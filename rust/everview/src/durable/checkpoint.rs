//! Writing the last commit out: to the database's own folder now and then, or to another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use everview_expr::Result;
use everview_store::{DiskFolder, Folder, Workers, file_error};

use super::image;
use super::log::LogFile;
use super::manifest::Manifest;
use super::place::{Place, make_folder};
use crate::Database;
use crate::background::warn_of;
use crate::draft::Draft;
use crate::sharded::Saver;
use crate::snapshot::Snapshot;

/// The wait after a checkpoint in the background has failed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Database {
    /// Writes what only the log has to data files, and removes the files that are no longer needed.
    /// Writes go on meanwhile. It also happens by itself, and does nothing in memory.
    pub fn checkpoint(&self) -> Result<()> {
        self.require_writable()?;
        let Some(files) = self.files() else { return Ok(()) };
        self.until_closed(|| self.mending(|| files.checkpoint(|| Ok(self.draft()?.snapshot))))
    }

    /// Makes the new or empty folder `path` a database that holds the last commit. Writes go on
    /// meanwhile.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let folder: Arc<dyn Folder> = Arc::new(DiskFolder::new(path));
        let is_new = make_folder(path)?;
        let require_empty = || match folder.list().is_ok_and(|names| names.is_empty()) {
            true => Ok(()),
            false => Err(file_error("back up to", path, "something exists there already")),
        };
        // Again under the lock, since another backup may have been on its way there.
        let place = require_empty().and_then(|()| Place::open(path))?;
        place.lock().and_then(|()| require_empty())?;
        let copy = |draft: &mut Draft| write_whole(&draft.snapshot, draft.workers, &folder);
        let copied = self.until_closed(|| self.read(copy));
        copied.inspect_err(|_| {
            folder.list().iter().flatten().for_each(|name| _ = folder.remove(name));
            _ = is_new.then(|| std::fs::remove_dir(path));
        })
    }

    /// Sees to it that a checkpoint is written when it is due.
    pub(crate) fn checkpoint_when_due(&self) -> Result<()> {
        self.in_background("checkpoint", |database| {
            let files = database.files()?;
            // The log still has every commit, so a failure only makes the next recovery longer.
            if files.until_checkpoint()?.is_zero()
                && let Err(error) = database.checkpoint()
            {
                warn_of(
                    "everview::storage",
                    "a checkpoint failed, and will be tried again",
                    &error,
                );
                return Some(PAUSE_AFTER_FAILURE);
            }
            files.until_checkpoint()
        })
    }
}

/// Makes `folder` a database of `snapshot` that shares no file with any other.
pub(super) fn write_whole(
    snapshot: &Snapshot,
    workers: Workers,
    folder: &Arc<dyn Folder>,
) -> Result<()> {
    let mut copier = Saver::new(&snapshot.circuit, (folder, "000001"), true, workers)?;
    let image = image::save(snapshot, &mut copier, workers)?;
    let files = copier.finish()?.files;
    let log = LogFile::create(&**folder, 1)?.number;
    Manifest { log, sequence: 0, files, image }.prepare(&**folder)?;
    Manifest::install(&**folder)
}

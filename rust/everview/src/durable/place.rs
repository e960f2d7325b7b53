//! A database's folder on disk: making it, telling it from others, and the writer's lock on it.

use std::fs::{self, TryLockError};
use std::io::ErrorKind::AlreadyExists;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result};
use everview_store::{DiskFolder, Folder, FolderId, FolderLock, file_error, folder_id};
use parking_lot::Mutex;

use super::sharing::{Sharers, sharers_of};

/// A process that was just killed may take this long to lose its lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(250);

/// An open folder.
pub(super) struct Place {
    path: PathBuf,
    lock: FolderLock,
    id: FolderId,
    pub sharers: Arc<Mutex<Sharers>>,
}

pub(super) fn not_a_database(path: &Path, why: &str) -> Error {
    let message = format!("\"{}\" is not an everview database: {why}", path.display());
    Error::new(ErrorKind::Storage, message)
}

/// Makes the folder `path`, safe from a power cut. Says whether nothing was there.
pub(super) fn make_folder(path: &Path) -> Result<bool> {
    match fs::create_dir(path) {
        Ok(()) => DiskFolder::new(path.join("..")).sync().map(|()| true),
        Err(error) if error.kind() == AlreadyExists => Ok(false),
        Err(error) => Err(file_error("create", path, error)),
    }
}

impl Place {
    pub fn open(given: &Path) -> Result<Self> {
        let failed = |error| file_error("open", given, error);
        let path = given.canonicalize().map_err(failed)?;
        if !path.is_dir() {
            return Err(not_a_database(given, "it is not a folder"));
        }
        let lock = FolderLock::of(&path).map_err(failed)?;
        let id = folder_id(&path).map_err(failed)?;
        Ok(Self { sharers: sharers_of(&id), path, lock, id })
    }

    pub fn folder(&self) -> Arc<dyn Folder> {
        Arc::new(DiskFolder::new(&self.path))
    }

    /// Keeps other processes from writing.
    pub fn lock(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            match self.lock.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(error)) => {
                    return Err(file_error("lock", &self.path, error));
                }
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(LOCK_PATIENCE / 25);
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(file_error("open", &self.path, "it is locked by another process")
                        .with_hint("Close it there, or connect with read_only=True."));
                }
            }
        }
    }

    pub fn unlock(&self) {
        self.lock.unlock();
    }

    /// Fails if the path now leads elsewhere, perhaps to another database.
    pub fn require_unmoved(&self) -> Result<()> {
        match folder_id(&self.path) {
            Ok(id) if id == self.id => Ok(()),
            _ => Err(file_error("write", &self.path, "it was moved or removed while open")),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.unlock();
    }
}

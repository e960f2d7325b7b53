//! The engine's only way to files, so that a test can put a folder that fails in the disk's place.
//!
//! A file only grows at its end, or is cut short. Nothing written is safe from a power cut until
//! the file is synced, and no name is until the folder is.

use std::fmt::Debug;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use everview_expr::{Cause, Error, ErrorKind, Result};

use crate::storage::platform;

/// A flat folder of files.
pub trait Folder: Debug + Send + Sync {
    /// Where it is, for messages.
    fn path(&self) -> &Path;

    /// Makes an empty file, in the place of any of that name, to append to and read.
    fn create(&self, name: &str) -> Result<Arc<dyn File>>;

    /// Opens a file to read. It stays readable after its name is removed.
    fn open(&self, name: &str) -> Result<Arc<dyn File>>;

    /// Opens a file to append to and read.
    fn open_to_append(&self, name: &str) -> Result<Arc<dyn File>>;

    /// Gives a file another name in one step, in the place of any of that name.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Removes a file's name.
    fn remove(&self, name: &str) -> Result<()>;

    /// The names of its files, in no order.
    fn list(&self) -> Result<Vec<String>>;

    /// Makes the names as they are now survive a power cut.
    fn sync(&self) -> Result<()>;
}

/// An open file. Any number of threads may read it while one appends.
#[expect(clippy::len_without_is_empty, reason = "no caller asks")]
pub trait File: Debug + Send + Sync {
    /// Where it was when it was opened, for messages.
    fn path(&self) -> &Path;

    /// Fills `buffer` with the bytes from `offset` on. It is an error if the file ends first.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Adds bytes at the end, unbuffered. After an error, some of them may be there.
    fn append(&self, bytes: &[u8]) -> Result<()>;

    /// Its size in bytes.
    fn len(&self) -> Result<u64>;

    /// Cuts it to `len` bytes.
    fn truncate(&self, len: u64) -> Result<()>;

    /// Makes its contents survive a power cut.
    fn sync(&self) -> Result<()>;
}

/// The error for a failure to `act` on `path`.
pub fn file_error(act: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot {act} \"{}\": {cause}", path.display()))
}

/// The error for a file whose contents are not what was written. `fault` says how.
pub fn damaged(path: &Path, fault: impl std::fmt::Display) -> Error {
    let message = format!("file \"{}\" is damaged: {fault}", path.display());
    Error::new(ErrorKind::Storage, message).caused_by(damage_to(path))
}

fn damage_to(path: &Path) -> Cause {
    let is_cache = path.to_string_lossy().ends_with(crate::Role::Cache.extension());
    if is_cache { Cause::DamagedCache } else { Cause::DamagedData }
}

/// A folder on disk, which must exist.
#[derive(Debug)]
pub struct DiskFolder(PathBuf);

impl DiskFolder {
    /// The folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn open_with(&self, name: &str, options: &mut OpenOptions) -> Result<Arc<dyn File>> {
        let path = self.0.join(name);
        let file = options.read(true).open(&path).map_err(|it| file_error("open", &path, it))?;
        Ok(Arc::new(DiskFile { file, path }))
    }
}

impl Folder for DiskFolder {
    fn path(&self) -> &Path {
        &self.0
    }

    fn create(&self, name: &str) -> Result<Arc<dyn File>> {
        // A reader may have the old file open, so it is unlinked rather than emptied.
        if self.0.join(name).exists() {
            self.remove(name)?;
        }
        self.open_with(name, OpenOptions::new().append(true).create_new(true))
    }

    fn open(&self, name: &str) -> Result<Arc<dyn File>> {
        self.open_with(name, &mut OpenOptions::new())
    }

    fn open_to_append(&self, name: &str) -> Result<Arc<dyn File>> {
        self.open_with(name, OpenOptions::new().append(true))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.0.join(from);
        fs::rename(&from, self.0.join(to)).map_err(|it| file_error("rename", &from, it))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path).map_err(|it| file_error("remove", &path, it))
    }

    fn list(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let names = fs::read_dir(&self.0).and_then(|entries| entries.map(name).collect());
        let mut names: Vec<String> = names.map_err(|it| file_error("list", &self.0, it))?;
        names.retain(|name| !platform::is_lock_file(name));
        Ok(names)
    }

    fn sync(&self) -> Result<()> {
        platform::sync_folder(&self.0).map_err(|it| file_error("sync", &self.0, it))
    }
}

#[derive(Debug)]
struct DiskFile {
    file: fs::File,
    path: PathBuf,
}

impl File for DiskFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let read = platform::read_exact_at(&self.file, buffer, offset);
        read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => damaged(&self.path, "it is cut short"),
            _ => file_error("read", &self.path, error),
        })
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        (&self.file).write_all(bytes).map_err(|it| file_error("write", &self.path, it))
    }

    fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|it| file_error("read", &self.path, it))?.len())
    }

    fn truncate(&self, len: u64) -> Result<()> {
        platform::truncate(&self.file, &self.path, len)
            .map_err(|it| file_error("truncate", &self.path, it))
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|it| file_error("sync", &self.path, it))
    }
}

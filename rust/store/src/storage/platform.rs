//! What the standard library does differently with files on Unix and on Windows.

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(unix)]
mod unix {
    use std::fs::{self, File, TryLockError};
    use std::io::Result;
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::path::Path;

    /// The same by whatever path a folder is reached, and never reused while it is open.
    pub type FolderId = (u64, u64);

    /// What tells the folder at `path` from all others.
    pub fn folder_id(path: &Path) -> Result<FolderId> {
        fs::metadata(path).map(|found| (found.dev(), found.ino()))
    }

    /// A folder's lock between processes. The folder itself is locked, so nothing is written.
    pub struct FolderLock(File);

    impl FolderLock {
        /// That of the folder at `path`, not yet taken.
        pub fn of(path: &Path) -> Result<Self> {
            File::open(path).map(Self)
        }

        /// Takes it, unless another has it.
        pub fn try_lock(&self) -> std::result::Result<(), TryLockError> {
            self.0.try_lock()
        }

        /// Dropping it would not do, as a forked child may still have the folder open.
        pub fn unlock(&self) {
            _ = self.0.unlock();
        }
    }

    pub(crate) fn is_lock_file(_: &str) -> bool {
        false
    }

    pub(crate) fn sync_folder(path: &Path) -> Result<()> {
        File::open(path)?.sync_all()
    }

    pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> Result<()> {
        file.read_exact_at(buffer, offset)
    }

    pub(crate) fn truncate(file: &File, _: &Path, len: u64) -> Result<()> {
        file.set_len(len)
    }
}

#[cfg(windows)]
mod windows {
    use std::fs::{File, TryLockError};
    use std::io::{ErrorKind, Result};
    use std::os::windows::fs::FileExt;
    use std::path::{Path, PathBuf};
    use std::sync::OnceLock;

    const LOCK_FILE: &str = "lock";

    /// The same by whatever path a folder is reached. One with open files cannot be moved.
    pub type FolderId = PathBuf;

    /// What tells the folder at `path` from all others.
    pub fn folder_id(path: &Path) -> Result<FolderId> {
        path.canonicalize()
    }

    /// A folder's lock between processes. Only a file can be locked, so taking it makes one.
    pub struct FolderLock(PathBuf, OnceLock<File>);

    impl FolderLock {
        /// That of the folder at `path`, not yet taken.
        pub fn of(path: &Path) -> Result<Self> {
            Ok(Self(path.join(LOCK_FILE), OnceLock::new()))
        }

        /// Takes it, unless another has it.
        pub fn try_lock(&self) -> std::result::Result<(), TryLockError> {
            let file = File::options().write(true).create(true).truncate(false).open(&self.0);
            let file = file.map_err(TryLockError::Error)?;
            self.1.get_or_init(|| file).try_lock()
        }

        /// Gives it up.
        pub fn unlock(&self) {
            _ = self.1.get().map(File::unlock);
        }
    }

    pub(crate) fn is_lock_file(name: &str) -> bool {
        name == LOCK_FILE
    }

    /// Windows documents no way to sync a folder. NTFS journals changes of names in order.
    pub(crate) fn sync_folder(_: &Path) -> Result<()> {
        Ok(())
    }

    pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match file.seek_read(&mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                read => filled += read,
            }
        }
        Ok(())
    }

    /// A handle that appends has no right to change the length.
    pub(crate) fn truncate(_: &File, path: &Path, len: u64) -> Result<()> {
        File::options().write(true).open(path)?.set_len(len)
    }
}

//! The files that pieces move to when memory is short.
//!
//! A file loses its name as soon as it is made, so its space comes back when its last extent is
//! dropped, however the process ends. That costs a descriptor for each, so extents share files,
//! which grow with the total; the few extents left in a file that is mostly dead are moved out.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use everview_expr::Result;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::storage::extent::{Appender, Extent, Pack, PageWriter};
use crate::storage::store::fresh_id;
use crate::{DiskFolder, Folder, Store, file_error};

pub(crate) struct SpillFiles {
    /// The size from which a file takes no more extents, while there are few.
    file_bytes: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folder: Option<Arc<dyn Folder>>,
    temporary: Option<TempDir>,
    is_closed: bool,
    /// The process that may add to the files. A forked child only reads those of its parent.
    process: u32,
    /// Those that nobody is writing to.
    files: Vec<SpillFile>,
}

struct SpillFile {
    pack: Weak<Pack>,
    extents: Vec<Weak<Extent>>,
    is_full: bool,
}

impl SpillFiles {
    pub fn new(folder: Option<Arc<dyn Folder>>, file_bytes: u64) -> Self {
        let file_bytes = file_bytes.min(64 << 20);
        Self { file_bytes, state: Mutex::new(State { folder, ..State::default() }) }
    }

    pub fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
    }

    pub fn bytes(&self) -> u64 {
        let state = self.state.lock();
        let packs = state.files.iter().filter_map(|file| file.pack.upgrade());
        packs.map(|pack| pack.len.load(Relaxed)).sum()
    }

    pub fn write(
        &self,
        store: &Store,
        write: impl FnOnce(&mut PageWriter) -> Result<()>,
    ) -> Result<Arc<Extent>> {
        let extent = self.append(|output| {
            let extent = output.extent(store, write)?;
            output.flush().map(|()| extent)
        })?;
        while let Some((pack, extents)) = self.take_sparse() {
            // This only saves space. If it fails, the extents stay where they are.
            let _ =
                extents.iter().filter_map(Weak::upgrade).try_for_each(|e| self.move_out(&pack, e));
        }
        Ok(extent)
    }

    /// Lends `write` a file of its own, to add one extent to.
    fn append(
        &self,
        write: impl FnOnce(&mut Appender) -> Result<Arc<Extent>>,
    ) -> Result<Arc<Extent>> {
        let (pack, mut extents) = self.state.lock().take_open()?;
        let start = pack.len.load(Relaxed);
        let written = write(&mut Appender::new(pack.clone()));
        let is_full = match &written {
            Ok(extent) => {
                extents.push(Arc::downgrade(extent));
                pack.len.load(Relaxed) >= self.file_bytes.max(self.bytes() / 8)
            }
            Err(_) => pack.file.truncate(start).map(|()| pack.len.store(start, Relaxed)).is_err(),
        };
        self.state.lock().files.push(SpillFile { pack: Arc::downgrade(&pack), extents, is_full });
        written
    }

    fn take_sparse(&self) -> Option<(Arc<Pack>, Vec<Weak<Extent>>)> {
        let is_sparse = |pack: &Pack| pack.live.load(Relaxed) * 4 < pack.len.load(Relaxed);
        self.state.lock().take(|file, pack| file.is_full && is_sparse(pack))
    }

    fn move_out(&self, from: &Arc<Pack>, extent: Arc<Extent>) -> Result<()> {
        if !Arc::ptr_eq(&extent.place().0, from) {
            return Ok(());
        }
        let copy = |output: &mut Appender| {
            let offset = extent.copy_to(output)?;
            output.flush()?;
            extent.relocate(Some(from), output.pack.clone(), offset);
            Ok(extent)
        };
        self.append(copy).map(drop)
    }
}

impl State {
    fn take(
        &mut self,
        is_wanted: impl Fn(&SpillFile, &Pack) -> bool,
    ) -> Option<(Arc<Pack>, Vec<Weak<Extent>>)> {
        self.files.retain(|file| file.pack.strong_count() > 0);
        let (position, pack) = self.files.iter().enumerate().find_map(|(position, file)| {
            Some((position, file.pack.upgrade().filter(|pack| is_wanted(file, pack))?))
        })?;
        Some((pack, self.files.swap_remove(position).extents))
    }

    fn take_open(&mut self) -> Result<(Arc<Pack>, Vec<Weak<Extent>>)> {
        if std::mem::replace(&mut self.process, std::process::id()) != self.process {
            self.files.iter_mut().for_each(|file| file.is_full = true);
            self.temporary.take().map(TempDir::keep);
        }
        if let Some(open) = self.take(|file, _| !file.is_full) {
            return Ok(open);
        }
        let (folder, name) = (self.folder()?, format!("{}.spill", fresh_id()));
        let file = folder.create(&name)?;
        folder.remove(&name)?;
        // A result that is still being read may spill after the database has closed.
        self.temporary.take_if(|_| self.is_closed);
        Ok((Pack::new(&name, file, 0), Vec::new()))
    }

    fn folder(&mut self) -> Result<Arc<dyn Folder>> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        // It looks empty, so a cleaner of old temp files may have removed it.
        let temporary = match self.temporary.take().filter(|folder| folder.path().is_dir()) {
            Some(folder) => folder,
            None => TempDir::with_prefix("everview-")
                .map_err(|it| file_error("make a folder in", &tempfile::env::temp_dir(), it))?,
        };
        Ok(Arc::new(DiskFolder::new(self.temporary.insert(temporary).path())))
    }
}

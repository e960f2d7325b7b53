//! Saves pieces to the files of a checkpoint, and opens them again.
//!
//! A checkpoint adds at most two files, one for each [`Role`], and refers to the earlier ones for
//! the pieces that they hold. It copies what is left in a file that is mostly dead, and in small
//! files once they are many, so that a reader can keep them all open.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use everview_expr::{Error, ErrorKind, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::merging::GROWTH;
use crate::storage::extent::{Appender, Extent, Pack, PageWriter, Shape};
use crate::{Folder, Store, damaged};

/// Changes with the layout of runs and indexes, the hash of rows, or the encoding of keys.
pub const CACHE_VERSION: u32 = 2;

/// Up to this many files of one role, small ones are left alone.
const FEW_FILES: usize = 12;

/// More than any memory, and so little that sizes can be added up.
const MOST_PIECE_BYTES: u64 = 1 << 44;

/// The error for a manifest that no checkpoint gives.
pub fn malformed(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("the manifest is malformed: {fault}"))
}

/// What becomes of saved rows that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// They are lost.
    Data,
    /// They are computed again.
    Cache,
}

impl Role {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Data => ".data",
            Self::Cache => ".cache",
        }
    }

    fn header(self) -> &'static [u8; 16] {
        match self {
            Self::Data => b"everview data 1\n",
            Self::Cache => b"everview cache\n\n",
        }
    }

    fn may_use(self, file: &str) -> bool {
        self == Self::Cache || file.ends_with(self.extension())
    }
}

/// A file that a checkpoint needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedFile {
    /// Its name in the folder.
    pub name: String,
    /// Its size in bytes.
    pub len: u64,
}

/// A file's name, and an offset in it.
pub(crate) type Place = (Arc<str>, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedPiece {
    file: Arc<str>,
    offset: u64,
    #[serde(flatten)]
    shape: Shape,
    /// Its size in memory.
    pub bytes: usize,
}

impl SavedPiece {
    pub fn place(&self) -> Place {
        (self.file.clone(), self.offset)
    }

    /// Whether it has a bit for each of so many rows.
    pub fn has_room_for(&self, rows: usize) -> bool {
        rows as u64 / 8 <= self.shape.len
    }
}

/// Writes the pieces of one checkpoint. Dropping it, or its result, leaves the store as it was.
pub struct Saver {
    store: Store,
    folder: Arc<dyn Folder>,
    stem: String,
    is_copy: bool,
    /// The files whose pieces need not be written: some of the last checkpoint's, and its own.
    reusable: Vec<Arc<Pack>>,
    outputs: [Option<Appender>; 2],
    used: BTreeMap<Arc<str>, Arc<Pack>>,
    written: HashMap<u64, SavedPiece>,
    /// Each tells a piece of its new place.
    moves: Vec<Box<dyn FnOnce() + Send>>,
}

impl Store {
    /// Starts a checkpoint in `folder`, whose new files are named after `stem`.
    pub fn saver(&self, folder: Arc<dyn Folder>, stem: &str) -> Saver {
        let of_role = |role: Role| {
            let packs = self.packs().into_iter().filter(|it| it.name.ends_with(role.extension()));
            worth_keeping(packs.collect())
        };
        let reusable = [of_role(Role::Data), of_role(Role::Cache)].concat();
        Saver { is_copy: false, reusable, ..self.copier(folder, stem) }
    }

    /// Like [`saver`](Self::saver), for another folder: it writes every piece.
    pub fn copier(&self, folder: Arc<dyn Folder>, stem: &str) -> Saver {
        Saver {
            store: self.clone(),
            folder,
            stem: stem.into(),
            is_copy: true,
            reusable: Vec::new(),
            outputs: [None, None],
            used: BTreeMap::new(),
            written: HashMap::default(),
            moves: Vec::new(),
        }
    }

    /// Opens all the `files` of a checkpoint, which stay readable whatever becomes of their names.
    pub fn loader(&self, folder: &dyn Folder, files: &[SavedFile]) -> Loader {
        let open = |SavedFile { name, len }: &SavedFile| {
            let file = folder.open(name)?;
            if file.len()? < *len {
                return Err(damaged(file.path(), "it is cut short"));
            }
            Ok(Pack::new(name, file, *len))
        };
        let packs: BTreeMap<_, _> = files.iter().map(|it| (it.name.clone(), open(it))).collect();
        self.set_packs(packs.values().flatten().cloned().collect());
        Loader { store: self.clone(), packs, loaded: HashMap::default() }
    }
}

fn worth_keeping(mut packs: Vec<Arc<Pack>>) -> Vec<Arc<Pack>> {
    packs.retain(|pack| pack.live.load(Relaxed) * 2 >= pack.len.load(Relaxed));
    if packs.len() > FEW_FILES {
        packs.sort_by_key(|pack| pack.len.load(Relaxed));
        let (mut total, mut gathered) = (0, 0);
        for (count, pack) in (1..).zip(&packs) {
            total += pack.len.load(Relaxed);
            if total >= GROWTH as u64 * pack.len.load(Relaxed) {
                gathered = count;
            }
        }
        packs.drain(..gathered);
    }
    packs
}

impl Saver {
    fn output(&mut self, role: Role) -> Result<&mut Appender> {
        match &mut self.outputs[role as usize] {
            Some(output) => Ok(output),
            none => {
                let name = format!("{}{}", self.stem, role.extension());
                let pack = Pack::new(&name, self.folder.create(&name)?, 0);
                self.reusable.push(pack.clone());
                let output = none.insert(Appender::new(pack));
                output.append(role.header())?;
                Ok(output)
            }
        }
    }

    fn describe(
        &mut self,
        (pack, offset): (Arc<Pack>, u64),
        shape: Shape,
        bytes: usize,
    ) -> SavedPiece {
        let file = pack.name.clone();
        self.used.insert(file.clone(), pack);
        SavedPiece { file, offset, shape, bytes }
    }

    fn reuse(&mut self, extent: &Extent, bytes: usize, role: Role) -> Option<SavedPiece> {
        let place = extent.place();
        let is_reusable = self.reusable.iter().any(|pack| Arc::ptr_eq(pack, &place.0));
        (is_reusable && role.may_use(&place.0.name))
            .then(|| self.describe(place, extent.shape, bytes))
    }

    fn already_written(&self, id: u64, role: Role) -> Option<SavedPiece> {
        self.written.get(&id).filter(|saved| role.may_use(&saved.file)).cloned()
    }

    /// Saves a piece that never leaves memory. `last` is where it was last saved, and is never read.
    pub(crate) fn small(
        &mut self,
        last: &mut Option<Arc<Extent>>,
        bytes: usize,
        role: Role,
        write: impl FnOnce(&mut PageWriter) -> Result<()>,
    ) -> Result<SavedPiece> {
        if let Some(saved) = last.as_ref().and_then(|last| self.reuse(last, bytes, role)) {
            return Ok(saved);
        }
        let store = self.store.clone();
        let extent = self.output(role)?.extent(&store, write)?;
        let saved = self.describe(extent.place(), extent.shape, bytes);
        if !self.is_copy {
            *last = Some(extent);
        }
        Ok(saved)
    }

    /// Saves the piece `id`, which is in no file. `adopt` is given its extent once that is to stay.
    pub(crate) fn write(
        &mut self,
        id: u64,
        bytes: usize,
        role: Role,
        write: impl FnOnce(&mut PageWriter) -> Result<()>,
        adopt: impl FnOnce(Arc<Extent>) + Send + 'static,
    ) -> Result<SavedPiece> {
        if let Some(saved) = self.already_written(id, role) {
            return Ok(saved);
        }
        let store = self.store.clone();
        let extent = self.output(role)?.extent(&store, write)?;
        let saved = self.describe(extent.place(), extent.shape, bytes);
        self.moves.push(Box::new(move || adopt(extent)));
        self.written.insert(id, saved.clone());
        Ok(saved)
    }

    /// Saves the piece `id`, which is in `extent`, by referring to that or by copying it.
    pub(crate) fn keep(
        &mut self,
        id: u64,
        bytes: usize,
        role: Role,
        extent: &Arc<Extent>,
    ) -> Result<SavedPiece> {
        let known = self.already_written(id, role).or_else(|| self.reuse(extent, bytes, role));
        if let Some(saved) = known {
            return Ok(saved);
        }
        // A backup that succeeds must be one that can be read, and damaged cache must not become data.
        if self.is_copy || !role.may_use(&extent.place().0.name) {
            extent.scan(0..extent.footer()?.pages).try_for_each(|page| page.map(drop))?;
        }
        let output = self.output(role)?;
        let (offset, pack) = (extent.copy_to(output)?, output.pack.clone());
        let saved = self.describe((pack.clone(), offset), extent.shape, bytes);
        let extent = extent.clone();
        self.moves.push(Box::new(move || extent.relocate(None, pack, offset)));
        self.written.insert(id, saved.clone());
        Ok(saved)
    }

    /// Syncs the new files, though not their folder.
    pub fn finish(mut self) -> Result<Saved> {
        for output in self.outputs.iter_mut().flatten() {
            output.flush()?;
            output.pack.file.sync()?;
        }
        let packs: Vec<_> = self.used.into_values().collect();
        let file =
            |it: &Arc<Pack>| SavedFile { name: it.name.to_string(), len: it.len.load(Relaxed) };
        Ok(Saved {
            files: packs.iter().map(file).collect(),
            packs,
            store: self.store,
            moves: self.moves,
        })
    }
}

/// The files of a checkpoint that is written.
pub struct Saved {
    store: Store,
    files: Vec<SavedFile>,
    packs: Vec<Arc<Pack>>,
    moves: Vec<Box<dyn FnOnce() + Send>>,
}

impl Saved {
    /// Every file that the checkpoint's descriptors refer to.
    pub fn files(&self) -> &[SavedFile] {
        &self.files
    }

    /// Makes it the last checkpoint. No later one refers to an earlier file that this does not.
    pub fn adopt(self) {
        self.moves.into_iter().for_each(|tell| tell());
        self.store.set_packs(self.packs);
    }
}

/// The open files of a checkpoint.
pub struct Loader {
    store: Store,
    packs: BTreeMap<String, Result<Arc<Pack>>>,
    loaded: HashMap<Place, Arc<dyn Any + Send + Sync>>,
}

impl Loader {
    /// Why a file could not be opened, if there is such a one.
    pub fn missing(&self) -> Option<&Error> {
        self.packs.values().find_map(|pack| pack.as_ref().err())
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn extent(&self, saved: &SavedPiece) -> Result<Arc<Extent>> {
        let SavedPiece { file, offset, shape, .. } = saved;
        let unlisted = || malformed(format!("it does not list \"{file}\""));
        let pack = self.packs.get(&**file).ok_or_else(unlisted)?.clone()?;
        let room = pack.len.load(Relaxed).saturating_sub(*offset);
        if shape.footer > shape.len || shape.len > room || saved.bytes as u64 > MOST_PIECE_BYTES {
            return Err(malformed(format!("a piece does not fit in \"{file}\"")));
        }
        Ok(Extent::new(&self.store, pack, *offset, *shape))
    }

    /// What `load` gives, or what it gave when `place` was first asked for.
    pub(crate) fn shared<T: Any + Send + Sync>(
        &mut self,
        place: Place,
        load: impl FnOnce(&mut Self) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        if let Some(loaded) = self.loaded.get(&place).and_then(|it| it.clone().downcast().ok()) {
            return Ok(loaded);
        }
        let loaded = load(self)?;
        self.loaded.insert(place, loaded.clone());
        Ok(loaded)
    }
}

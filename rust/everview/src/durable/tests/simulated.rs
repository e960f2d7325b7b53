//! A folder in memory that knows what a power cut could leave of it, and fails when told to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use everview_expr::Result;
use everview_store::{File, Folder, damaged, file_error};
use parking_lot::Mutex;

/// SplitMix64.
#[derive(Debug, Default)]
pub struct Random(pub u64);

impl Random {
    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }
}

#[derive(Clone, Debug, Default)]
struct Contents {
    now: Vec<u8>,
    synced: Vec<u8>,
}

/// Gives or takes names, all at once.
type Naming = Vec<(String, Option<usize>)>;

/// The state of a disk at one moment.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    files: Vec<Arc<Contents>>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    unsynced: Vec<Naming>,
}

fn apply(naming: &Naming, names: &mut BTreeMap<String, usize>) {
    for (name, file) in naming {
        match file {
            Some(file) => names.insert(name.clone(), *file),
            None => names.remove(name),
        };
    }
}

impl Disk {
    fn name(&mut self, naming: Naming) {
        apply(&naming, &mut self.names);
        self.unsynced.push(naming);
    }

    /// One thing that a power cut could leave: any of the unsynced changes of names, and of each
    /// file's unsynced bytes none, all, some, or all but a hole.
    pub fn after_power_cut(&self, random: &mut Random) -> Self {
        let mut names = self.synced_names.clone();
        self.unsynced.iter().filter(|_| random.below(2) == 0).for_each(|it| apply(it, &mut names));
        let survivor = |contents: &Arc<Contents>| {
            let Contents { now, synced } = &**contents;
            let same = now.iter().zip(synced).take_while(|(now, synced)| now == synced).count();
            let (mut left, cut) = (now.clone(), same + random.below(now.len() - same + 1));
            match random.below(5) {
                0 => left.clone_from(synced),
                1 => left.truncate(cut),
                2 => left[same..cut].fill(0),
                3 => left[cut..].fill(0),
                _ => {}
            }
            Arc::new(Contents { now: left.clone(), synced: left })
        };
        let files = self.files.iter().map(survivor).collect();
        Self { files, synced_names: names.clone(), names, unsynced: Vec::new() }
    }
}

#[derive(Debug, Default)]
struct Machine {
    disk: Disk,
    /// The disk before each operation that changes it.
    moments: Vec<Disk>,
    /// The operations that fail, counted as `moments` are.
    failing: std::ops::Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct SimulatedFolder(Arc<Mutex<Machine>>);

impl SimulatedFolder {
    pub fn holding(disk: Disk) -> Self {
        Self(Arc::new(Mutex::new(Machine { disk, ..Machine::default() })))
    }

    /// The disk as a killed process leaves it.
    pub fn disk(&self) -> Disk {
        self.0.lock().disk.clone()
    }

    pub fn operations(&self) -> usize {
        self.0.lock().moments.len()
    }

    pub fn moments(&self) -> Vec<Disk> {
        self.0.lock().moments.clone()
    }

    pub fn fail(&self, operations: std::ops::Range<usize>) {
        self.0.lock().failing = operations;
    }

    /// Runs an operation, which is told whether it is to fail.
    fn operate<T>(&self, path: &Path, run: impl FnOnce(&mut Disk, bool) -> T) -> Result<T> {
        let Machine { disk, moments, failing } = &mut *self.0.lock();
        let fails = failing.contains(&moments.len());
        moments.push(disk.clone());
        let result = run(disk, fails);
        if fails { Err(file_error("write", path, "no space left on device")) } else { Ok(result) }
    }

    fn find(&self, name: &str) -> Result<usize> {
        let found = self.0.lock().disk.names.get(name).copied();
        found.ok_or_else(|| file_error("open", &self.path().join(name), "no such file"))
    }

    fn name(&self, naming: Naming) -> Result<()> {
        self.operate(self.path(), |disk, fails| _ = (!fails).then(|| disk.name(naming)))
    }
}

impl Folder for SimulatedFolder {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn create(&self, name: &str) -> Result<Arc<dyn File>> {
        let number = {
            let files = &mut self.0.lock().disk.files;
            files.push(Arc::default());
            files.len() - 1
        };
        self.name(vec![(name.into(), Some(number))])?;
        self.open(name)
    }

    fn open(&self, name: &str) -> Result<Arc<dyn File>> {
        let (number, path) = (self.find(name)?, self.path().join(name));
        Ok(Arc::new(SimulatedFile { folder: self.clone(), number, path }))
    }

    fn open_to_append(&self, name: &str) -> Result<Arc<dyn File>> {
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.name(vec![(from.into(), None), (to.into(), Some(self.find(from)?))])
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.find(name)?;
        self.name(vec![(name.into(), None)])
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().disk.names.keys().cloned().collect())
    }

    fn sync(&self) -> Result<()> {
        self.operate(self.path(), |disk, fails| {
            if !fails {
                disk.synced_names = disk.names.clone();
                disk.unsynced.clear();
            }
        })
    }
}

#[derive(Debug)]
struct SimulatedFile {
    folder: SimulatedFolder,
    number: usize,
    path: PathBuf,
}

impl SimulatedFile {
    fn change(&self, change: impl FnOnce(&mut Contents, bool)) -> Result<()> {
        self.folder.operate(&self.path, |disk, fails| {
            change(Arc::make_mut(&mut disk.files[self.number]), fails);
        })
    }

    fn contents(&self) -> Arc<Contents> {
        self.folder.0.lock().disk.files[self.number].clone()
    }
}

impl File for SimulatedFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let contents = self.contents();
        let bytes = contents.now.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or_else(|| damaged(&self.path, "it is cut short"))?);
        Ok(())
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        self.change(|file, fails| file.now.extend(&bytes[..bytes.len() >> usize::from(fails)]))
    }

    fn len(&self) -> Result<u64> {
        Ok(self.contents().now.len() as u64)
    }

    fn truncate(&self, len: u64) -> Result<()> {
        self.change(|file, fails| _ = (!fails).then(|| file.now.truncate(len as usize)))
    }

    fn sync(&self) -> Result<()> {
        self.change(|file, fails| _ = (!fails).then(|| file.synced = file.now.clone()))
    }
}

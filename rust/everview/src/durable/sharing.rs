//! Opening a folder. In one process it is open for writing once, however many ask for it.

use std::path::Path;
use std::sync::{Arc, Weak};

use everview_expr::Result;
use everview_expr::cancel::Cancellation;
use everview_store::{Folder, FolderId};
use parking_lot::Mutex;

use super::place::{Place, make_folder};
use super::recovery::{Recovered, create_if_new};
use crate::clock::Present;
use crate::database::WeakDatabase;
use crate::draft::Draft;
use crate::feed::Subscribers;
use crate::fork::Generation;
use crate::{Database, Options};

/// With the process, since a forked child has a copy of this list and no share in what is on it.
type Listed = (Generation, FolderId, Weak<Mutex<Sharers>>);

static SHARED: Mutex<Vec<Listed>> = Mutex::new(Vec::new());

/// Those who have one folder open. It is locked while the folder is opened or closed.
#[derive(Default)]
pub(super) struct Sharers {
    database: Option<WeakDatabase>,
    handles: Vec<Weak<Handle>>,
}

/// What one call of [`Database::open`] was given, apart from the database that it may share.
#[derive(Default)]
pub(crate) struct Handle {
    pub is_read_only: bool,
    pub closing: Cancellation,
    pub feeds: Mutex<Subscribers>,
    sharers: Arc<Mutex<Sharers>>,
}

impl Handle {
    pub fn is_closed(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Closes this one and, if no other is open, calls `close_database`.
    pub fn close(&self, close_database: impl FnOnce()) {
        let mut sharers = self.sharers.lock();
        if !self.is_closed() {
            self.closing.cancel();
            *self.feeds.lock() = Subscribers::default();
            sharers.handles.retain(|handle| handle.upgrade().is_some_and(|it| !it.is_closed()));
            if sharers.handles.is_empty() {
                sharers.database = None;
                close_database();
            }
        }
    }
}

pub(super) fn sharers_of(folder: &FolderId) -> Arc<Mutex<Sharers>> {
    let mut shared = SHARED.lock();
    shared.retain(|(process, _, sharers)| process.is_current() && sharers.strong_count() > 0);
    let known = shared.iter().filter(|(_, id, _)| id == folder).find_map(|(.., it)| it.upgrade());
    known.unwrap_or_else(|| {
        let sharers = Arc::default();
        shared.push((Generation::current(), folder.to_owned(), Arc::downgrade(&sharers)));
        sharers
    })
}

impl Database {
    /// Opens the database in the folder `path`, or shares it if this process writes to it already.
    pub(crate) fn open_path(path: &Path, options: &Options) -> Result<Self> {
        if !options.read_only {
            make_folder(path)?;
        }
        let place = Place::open(path)?;
        let shared = place.sharers.clone();
        let mut sharers = shared.lock();
        let database = match sharers.database.as_ref().and_then(WeakDatabase::upgrade) {
            Some(open) => {
                options.cluster.iter().for_each(|unneeded| unneeded.close());
                open
            }
            None if options.read_only => {
                let reader = Self::empty(options, None)?;
                let recovered =
                    Recovered::from(&*place.folder(), &reader.draft()?, reader.reach())?;
                reader.start_from(recovered.snapshot, None);
                return Ok(
                    reader.through(Handle { is_read_only: true, ..Handle::default() }.into())
                );
            }
            None => {
                place.lock()?;
                let writer = Self::empty(options, Some(place.folder()))?;
                writer.take_over(place.folder(), Some(place), options.sync)?;
                writer.resume_jobs()?;
                sharers.database = Some(writer.downgrade());
                writer
            }
        };
        if let Some(files) = database.files().filter(|_| options.sync && !options.read_only) {
            files.sync_commits();
        }
        let is_read_only = options.read_only;
        let handle =
            Arc::new(Handle { is_read_only, sharers: shared.clone(), ..Handle::default() });
        sharers.handles.push(Arc::downgrade(&handle));
        Ok(database.through(handle))
    }

    fn resume_jobs(&self) -> Result<()> {
        let Draft { snapshot, present, .. } = self.draft()?;
        if snapshot.uses_clock() && matches!(present, Present::System(_)) {
            // The clock has stood still since closing. If it cannot move, the next tick says why.
            _ = self.tick();
        }
        self.start_jobs(&snapshot)?;
        self.checkpoint_when_due()
    }

    /// Makes this new database the one in `folder`, which nobody else writes to.
    pub(super) fn take_over(
        &self,
        folder: Arc<dyn Folder>,
        place: Option<Place>,
        syncs: bool,
    ) -> Result<()> {
        let empty = self.draft()?;
        create_if_new(&folder, &empty)?;
        let recovered = Recovered::from(&*folder, &empty, self.reach())?;
        let files = recovered.resume((folder, place), empty.workers, syncs)?;
        empty.snapshot.circuit.start_logging()?;
        self.start_from(recovered.snapshot, Some(files));
        Ok(())
    }
}

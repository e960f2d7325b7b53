//! Keeps the engine sound across `fork`, which copies the locks of all threads but runs only one.
//!
//! A fork first waits, briefly, until no thread is in the engine. If that comes about, the child may
//! take over its copy of a database in memory. If not, it never touches one that it inherited.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use everview_expr::{Error, ErrorKind, Result};

/// The longest that a fork waits.
const PATIENCE: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_micros(200);

/// The threads that are in the engine.
static WORKING: AtomicUsize = AtomicUsize::new(0);
/// The forks under way, during which no thread enters.
static FORKING: AtomicUsize = AtomicUsize::new(0);
static PARENT: AtomicU32 = AtomicU32::new(0);
static WAS_QUIET: AtomicBool = AtomicBool::new(false);
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// The last generation that began while a thread was in the engine.
static LAST_DISTURBED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_WORKING: Cell<bool> = const { Cell::new(false) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// Does `work`, which may take the engine's locks, unless or until a fork is under way.
pub fn apart_from_forks<T>(work: impl FnOnce() -> T) -> T {
    struct Working;
    impl Drop for Working {
        fn drop(&mut self) {
            IS_WORKING.set(false);
            WORKING.fetch_sub(1, SeqCst);
        }
    }
    let _working = (!IS_WORKING.replace(true)).then(|| {
        WORKING.fetch_add(1, SeqCst);
        make_way();
        Working
    });
    work()
}

/// Lets a fork go ahead. For a thread that holds no lock.
pub(crate) fn make_way() {
    while FORKING.load(SeqCst) > 0 && IS_WORKING.get() && !IS_FORKING.get() {
        WORKING.fetch_sub(1, SeqCst);
        std::thread::sleep(NAP);
        WORKING.fetch_add(1, SeqCst);
    }
}

/// To be called by a thread that is about to fork.
pub fn before() {
    PARENT.store(std::process::id(), SeqCst);
    IS_FORKING.set(true);
    FORKING.fetch_add(1, SeqCst);
    let started = Instant::now();
    let is_quiet = loop {
        let is_quiet = WORKING.load(SeqCst) == 0;
        if is_quiet || IS_WORKING.get() || started.elapsed() > PATIENCE {
            break is_quiet;
        }
        std::thread::sleep(NAP);
    };
    WAS_QUIET.store(is_quiet, SeqCst);
}

/// To be called by that thread afterwards, in both processes.
pub fn after() {
    Generation::current();
    if IS_FORKING.replace(false) && PARENT.load(SeqCst) == std::process::id() {
        FORKING.fetch_sub(1, SeqCst);
    }
}

/// Tells a process from its ancestors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(pub u32);

impl Generation {
    pub fn current() -> Self {
        // Python frees what the other threads owned before it runs any hook in the child.
        if FORKING.load(SeqCst) > 0 && PARENT.load(SeqCst) != std::process::id() {
            FORKING.store(0, SeqCst);
            WORKING.store(IS_WORKING.get().into(), SeqCst);
            let generation = GENERATION.fetch_add(1, SeqCst) + 1;
            if !WAS_QUIET.load(SeqCst) {
                LAST_DISTURBED.store(generation, SeqCst);
            }
        }
        Self(GENERATION.load(SeqCst))
    }

    pub fn is_current(self) -> bool {
        self == Self::current()
    }

    /// Whether no lock was held at any fork since.
    pub fn was_left_in_order(self) -> bool {
        self.0 >= LAST_DISTURBED.load(SeqCst)
    }

    /// Fails in a child of the process that made `what`.
    pub fn require(self, what: &str) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(inherited(what)) }
    }
}

pub(crate) fn inherited(what: &str) -> Error {
    Error::new(
        ErrorKind::Transaction,
        format!("{what} belongs to the process that forked this one"),
    )
}

/// A value that only the process which made it drops. In a child, that could wait for a lock that
/// nobody will release, or remove the parent's files.
pub struct Owned<T> {
    value: Option<T>,
    made_in: Generation,
}

impl<T> Owned<T> {
    /// Takes over `value`.
    pub fn new(value: T) -> Self {
        Self { value: Some(value), made_in: Generation::current() }
    }

    /// The value, unless a parent process made it. `what` names it.
    pub fn own(&self, what: &str) -> Result<&T> {
        self.made_in.require(what).map(|()| &**self)
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only dropping takes the value")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.made_in.is_current() {
            std::mem::forget(self.value.take());
        }
    }
}

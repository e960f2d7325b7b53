//! Stops long work early.
//!
//! Work calls [`check`] between batches and passes its error up. State is persistent, so nothing
//! needs undoing. What can cancel the work belongs to the thread, so no call has to pass it along.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// The longest that work or a wait should go without a [`check`], and the least time between polls.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// So many rows take longer than a check does, and far less than [`CHECK_INTERVAL`].
const ROWS_BETWEEN_CHECKS: usize = 1024;

thread_local! {
    static FLAGS: RefCell<Vec<Cancellation>> = const { RefCell::new(Vec::new()) };
    static POLL: Cell<Option<Poll>> = const { Cell::new(None) };
    static UNCHECKED_ROWS: Cell<usize> = const { Cell::new(0) };
}

/// A flag by which any thread can cancel work. Clones are the same flag.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Makes all work under this flag fail at its next check, now and later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Does `work` under this flag, as well as those that the thread is under already.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        under(std::slice::from_ref(self), work)
    }
}

/// The flags that this thread is under, for the threads that share its work.
pub fn flags() -> Vec<Cancellation> {
    FLAGS.with_borrow(Vec::clone)
}

/// Does `work` under all of `flags`.
pub fn under<T>(flags: &[Cancellation], work: impl FnOnce() -> T) -> T {
    let outer = FLAGS.with_borrow_mut(|all| {
        all.extend_from_slice(flags);
        all.len() - flags.len()
    });
    let _restore = OnExit(|| FLAGS.with_borrow_mut(|all| all.truncate(outer)));
    work()
}

#[derive(Clone, Copy)]
enum Poll {
    /// What to ask, and when next.
    Due(fn() -> bool, Instant),
    Stopped,
}

/// Does `work`, and cancels it once `should_stop` says so. That is asked on this thread alone, at
/// most once in a [`CHECK_INTERVAL`], and never for work that takes less.
pub fn polling<T>(should_stop: fn() -> bool, work: impl FnOnce() -> T) -> T {
    let outer = POLL.replace(Some(Poll::Due(should_stop, Instant::now() + CHECK_INTERVAL)));
    let _restore = OnExit(|| POLL.set(outer));
    work()
}

/// Fails if the work on this thread is cancelled, and from then on every time. The poll may run
/// foreign code, so hold no lock.
pub fn check() -> Result<()> {
    if let Some(Poll::Due(should_stop, due)) = POLL.get()
        && due <= Instant::now()
    {
        POLL.set(Some(match should_stop() {
            true => Poll::Stopped,
            false => Poll::Due(should_stop, Instant::now() + CHECK_INTERVAL),
        }));
    }
    if matches!(POLL.get(), Some(Poll::Stopped))
        || FLAGS.with_borrow(|flags| flags.iter().any(Cancellation::is_cancelled))
    {
        return Err(Error::new(ErrorKind::Cancelled, "the work was cancelled"));
    }
    UNCHECKED_ROWS.set(0);
    Ok(())
}

/// A [`check`] for paths that small changes take too. It only counts, until enough `rows` add up.
#[inline]
pub fn check_after(rows: usize) -> Result<()> {
    let unchecked = UNCHECKED_ROWS.get().saturating_add(rows);
    UNCHECKED_ROWS.set(unchecked);
    if unchecked < ROWS_BETWEEN_CHECKS { Ok(()) } else { check() }
}

/// A [`check`] now and then in a loop whose turns are too quick even for [`check_after`].
#[inline]
pub fn check_at(turn: usize) -> Result<()> {
    if (turn + 1).is_multiple_of(ROWS_BETWEEN_CHECKS) { check() } else { Ok(()) }
}

struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

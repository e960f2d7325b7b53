//! Says what long work is doing, for whoever [polls](crate::cancel::polling) on its thread.
//!
//! Only work that is known to be large announces itself, so a small change pays nothing.

use std::cell::RefCell;
use std::time::{Duration, Instant};

thread_local! {
    static ANNOUNCED: RefCell<Option<(Instant, Describe)>> = const { RefCell::new(None) };
}

type Describe = Box<dyn Fn() -> Task>;

/// Some work at one moment.
#[derive(Clone)]
pub struct Task {
    /// Such as `Building totals`.
    pub what: String,
    /// How many rows it concerns, if that is known.
    pub rows: Option<usize>,
    /// How much of it is done, from 0 to 1, if that is known.
    pub fraction: Option<f64>,
}

/// Makes `describe` the account of this thread's work, until the next one or the [`end`].
pub fn announce(describe: impl Fn() -> Task + 'static) {
    ANNOUNCED.with_borrow_mut(|announced| {
        let began = announced.as_ref().map_or_else(Instant::now, |(began, _)| *began);
        *announced = Some((began, Box::new(describe)));
    });
}

/// Announces work on so many `rows`, if they are enough to take a while.
#[inline]
pub fn announce_rows(what: &'static str, rows: usize, fraction: Option<f64>) {
    const MANY: usize = 10_000;
    if rows >= MANY {
        announce(move || Task { what: what.into(), rows: Some(rows), fraction });
    }
}

/// This thread's work, and the time since it first announced any.
pub fn current() -> Option<(Task, Duration)> {
    ANNOUNCED.with_borrow(|it| it.as_ref().map(|(began, describe)| (describe(), began.elapsed())))
}

/// Forgets this thread's work. Gives the time since it first announced any.
#[inline]
pub fn end() -> Option<Duration> {
    ANNOUNCED.take().map(|(began, _)| began.elapsed())
}

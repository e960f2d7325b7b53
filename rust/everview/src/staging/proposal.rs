//! Definitions that are to take effect together.

use std::sync::Arc;

use everview_circuit::Meter;
use everview_expr::progress::{self, Task};
use everview_expr::{Error, Result};
use everview_plan::Query;
use parking_lot::Mutex;

use super::diffed_replacement;
use crate::ViewOptions;
use crate::catalog::{Entry, stored_view};
use crate::files::scanned_files;
use crate::read::listings::Listing;

#[derive(Default)]
pub(crate) struct Proposal {
    /// Each after those that it reads.
    pub views: Vec<Proposed>,
    pub dropping: Vec<String>,
    /// The replacement that it is. That keeps the options which its view has when it is applied.
    pub replacement: Option<Arc<str>>,
    pub progress: Progress,
}

impl From<Proposed> for Proposal {
    fn from(view: Proposed) -> Self {
        Self { views: vec![view], ..Self::default() }
    }
}

/// One view's definition.
#[derive(Clone)]
pub(crate) struct Proposed {
    /// Its id is given when it is sketched.
    pub entry: Entry,
    pub cascade: bool,
    pub replace: bool,
    pub if_not_exists: bool,
}

impl Proposed {
    /// The view `name`, in the place of any that exists.
    pub fn new(
        name: &str,
        query: &Query,
        is_materialized: bool,
        options: &ViewOptions,
    ) -> Result<Self> {
        let entry = Entry::of_view(name, query, is_materialized, options)?;
        for (source, _) in &entry.as_view()?.reads {
            let (function, instead) = match Listing::scanned_as(source) {
                Some(listing) => (listing.function(), "Run the query itself"),
                None if stored_view(source).is_some() => ("stored()", "Read the other view itself"),
                None if diffed_replacement(source).is_some() => {
                    ("replacement_diff()", "Run the query itself")
                }
                None if scanned_files(source).is_some() => {
                    ("a file", "Make a table of the file, or have one follow it with ev.files")
                }
                None => continue,
            };
            return Err(Error::plan(format!("view \"{name}\" cannot read {function}"))
                .with_hint(format!("A view is a function of its tables. {instead}.")));
        }
        Ok(Self { entry, cascade: options.cascade, replace: true, if_not_exists: false })
    }
}

/// How far the hydration of some views has come. Clones are the same, so another thread can watch.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Hydrating>>);

#[derive(Default)]
struct Hydrating {
    view: Option<String>,
    meter: Arc<Meter>,
    views_done: usize,
    views: usize,
}

impl Progress {
    /// From 0 to 1: each view has an equal share, which fills as the rows of its inputs are read.
    pub fn fraction(&self) -> f64 {
        let Hydrating { meter, views_done, views, .. } = &*self.0.lock();
        (*views_done as f64 + meter.fraction()) / (*views).max(1) as f64
    }

    /// The view that is being computed.
    pub fn view(&self) -> Option<String> {
        self.0.lock().view.clone()
    }

    /// Makes it the account of what this thread is doing, or waiting for.
    pub(super) fn announce(&self) {
        let this = self.clone();
        progress::announce(move || {
            let what = this.view().map_or("Catching up".into(), |view| format!("Building {view}"));
            Task { what, rows: None, fraction: Some(this.fraction()) }
        });
    }

    /// Starts on `view`, which has `views_done` of so many `views` before it.
    pub(super) fn begin(&self, view: &str, views_done: usize, views: usize) -> Arc<Meter> {
        let meter = Arc::<Meter>::default();
        *self.0.lock() =
            Hydrating { view: Some(view.to_owned()), meter: meter.clone(), views_done, views };
        meter
    }

    pub(super) fn finish(&self) {
        *self.0.lock() = Hydrating { views_done: 1, views: 1, ..Hydrating::default() };
    }
}

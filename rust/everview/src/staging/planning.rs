//! Defining views through a connection: one at a time, or gathered and then deployed together.

use std::sync::Arc;

use everview_expr::{Error, Field, Result};
use everview_plan::Query;

use super::proposal::{Progress, Proposal, Proposed};
use super::sketch::Sketch;
use crate::catalog::Catalog;
use crate::transaction::misuse;
use crate::{Connection, Defined, ViewOptions};

/// Views that are defined for a connection alone, and have no rows.
pub(crate) struct Planning {
    sketch: Sketch,
    views: Vec<Proposed>,
}

impl Planning {
    pub fn catalog(&self) -> &Catalog {
        &self.sketch.catalog
    }
}

/// The views that were defined between [`Connection::begin_plan`] and [`Connection::end_plan`].
pub struct Definitions(Vec<Proposed>);

impl Definitions {
    fn proposal(&self, dropping: &[String], progress: Progress) -> Proposal {
        Proposal { views: self.0.clone(), dropping: dropping.to_vec(), replacement: None, progress }
    }
}

/// Defining views.
impl Connection {
    /// Creates the view `name`, or redefines it if its plan differs. Outside a transaction, other
    /// connections write on while its rows are computed.
    pub fn create_view(
        &mut self,
        name: &str,
        query: &Query,
        options: ViewOptions,
    ) -> Result<Defined> {
        self.define(Proposed::new(name, query, true, &options)?)
    }

    pub(crate) fn define(&mut self, mut view: Proposed) -> Result<Defined> {
        if let Some(planning) = self.planning() {
            // A project says what its views are, whatever they were.
            (view.replace, view.if_not_exists) = (true, false);
            let defined = planning.sketch.add(&view, false)?;
            planning.views.push(view);
            return Ok(defined);
        }
        let defined = self.put_in_place(&Arc::new(view.into()))?.pop();
        Ok(defined.unwrap_or_else(|| Defined::unchanged("it exists already")))
    }

    pub(super) fn put_in_place(&mut self, proposal: &Arc<Proposal>) -> Result<Vec<Defined>> {
        match self.in_transaction() {
            true => self.writing(|draft| draft.put_in_place(proposal)),
            false => {
                let deploy = || self.database.deploy(proposal, self.wait_check);
                self.database.until_closed(|| self.database.mending(deploy))
            }
        }
    }

    /// Opens a read-only transaction in which views can be defined, each after those that it reads.
    /// Later definitions can be built on them, but they have no rows and nothing is changed.
    /// Functions that are registered in it last only as long as it does.
    #[doc(hidden)]
    pub fn begin_plan(&mut self) -> Result<()> {
        if self.in_transaction() {
            return Err(misuse("cannot make a plan inside a transaction"));
        }
        self.begin(true, None)?;
        let open = self.transaction.as_mut().ok_or_else(|| misuse("no transaction is open"))?;
        let registered = &mut open.draft.snapshot.catalog.registered;
        *registered = registered.detached();
        open.planning =
            Some(Planning { sketch: Sketch::new(&open.draft.snapshot), views: Vec::new() });
        Ok(())
    }

    /// Ends that transaction, and gives what it defined.
    #[doc(hidden)]
    pub fn end_plan(&mut self) -> Result<Definitions> {
        let planning = self.planning().ok_or_else(|| misuse("no plan is being made"))?;
        let views = std::mem::take(&mut planning.views);
        self.rollback().map(|()| Definitions(views))
    }

    /// Fails if what a query `reads` rests on a view that is only planned.
    pub(crate) fn require_rows(
        &mut self,
        reads: impl FnOnce() -> Vec<(String, Vec<Field>)>,
    ) -> Result<()> {
        let Some(Planning { sketch, .. }) = self.planning() else { return Ok(()) };
        let (reads, mut planned) = (reads(), sketch.views.iter().filter(|view| view.has_new_plan));
        match planned.find(|view| sketch.catalog.reaches(&reads, &view.entry.key)) {
            Some(view) => Err(Error::plan(format!(
                "view \"{}\" has no rows while it is being planned",
                view.entry.source.name
            ))),
            None => Ok(()),
        }
    }

    fn planning(&mut self) -> Option<&mut Planning> {
        self.transaction.as_mut()?.planning.as_mut()
    }

    /// Fails if the catalog stands in the way of [deploying](Self::deploy) these.
    #[doc(hidden)]
    pub fn check_plan(&mut self, definitions: &Definitions, dropping: &[String]) -> Result<()> {
        let proposal = definitions.proposal(dropping, Progress::default());
        self.reading(|draft| Sketch::of(&proposal, &draft.snapshot)?.without_conflict().map(drop))
    }

    /// Makes all `definitions` and drops the views `dropping`, in one commit or not at all.
    #[doc(hidden)]
    pub fn deploy(
        &mut self,
        definitions: &Definitions,
        dropping: &[String],
        progress: &Progress,
    ) -> Result<()> {
        self.put_in_place(&Arc::new(definitions.proposal(dropping, progress.clone()))).map(drop)
    }
}

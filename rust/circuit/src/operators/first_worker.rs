//! `out = in` on the first worker of a cluster, and nothing on the others. No state.
//!
//! Constants and an aggregate of no rows would otherwise be there once for each worker.

use everview_expr::Result;
use everview_store::Workers;

use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct FirstWorker {
    pub is_this_one: bool,
}

impl FirstWorker {
    fn pass<'a>(&self, rows: Stream<'a>, workers: Workers) -> Result<Stream<'a>> {
        match self.is_this_one {
            true => Ok(rows),
            false => rows.spooled(workers).map(|_| Stream::default()),
        }
    }
}

impl Operator for FirstWorker {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        self.pass(changes.remove(0), step.workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        self.pass(fill.input(0)?, fill.workers())
    }
}

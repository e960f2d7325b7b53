//! Some columns of a table or view, found by name so that its other columns may come and go.

use everview_expr::{Field, Result};
use everview_store::Batch;

use crate::graph::NodeId;
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Scan {
    source: NodeId,
    names: Vec<String>,
}

impl Scan {
    pub fn new(source: NodeId, columns: &[Field]) -> Self {
        Self { source, names: columns.iter().map(|column| column.name.clone()).collect() }
    }
}

impl Operator for Scan {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let columns = step.current(self.source)?.positions(&self.names)?;
        let reporter = step.reporter;
        let project = move |rows: Batch| {
            reporter.count(rows.len());
            rows.project(&columns)
        };
        let change = match changes.remove(0) {
            Stream::Ready(batches) => Stream::Ready(batches.into_iter().map(project).collect()),
            many => many.map(move |rows| Ok(project(rows)))?,
        };
        if step.reshaped { change.netted() } else { Ok(change) }
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        let rows = fill.relation(self.source)?;
        fill.reporter().count(rows.entries());
        Stream::scan(&rows, rows.positions(&self.names)?)
    }
}

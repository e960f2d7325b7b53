//! Filters and projects: `Δout = project(filter(Δin))`. No state.
//!
//! A row on which an expression fails is reported and left out.

use everview_expr::{Expr, Field, Result, select};
use everview_store::Batch;

use super::{PointRead, Projection};
use crate::failures::Reporter;
use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Map {
    /// The input's columns, for describing a row that fails.
    fields: Vec<Field>,
    filter: Vec<Expr>,
    projection: Projection,
    point_read: Option<PointRead>,
}

impl Map {
    pub fn new(
        fields: Vec<Field>,
        filter: &[Expr],
        project: &[Expr],
        point_read: Option<PointRead>,
    ) -> Self {
        Self { fields, filter: filter.to_vec(), projection: Projection::new(project), point_read }
    }

    fn apply<'a>(&'a self, input: Stream<'a>, reporter: Reporter<'a>) -> Result<Stream<'a>> {
        input.map(move |rows| {
            reporter.count(rows.len());
            let mut gathered = rows.project(self.projection.columns());
            let mut kept = None;
            if !self.filter.is_empty() {
                let (passed, failures) = select(&self.filter, &rows.columns, rows.len())?;
                reporter.fail(&self.fields, &rows, &failures)?;
                if passed.is_empty() {
                    return Ok(Batch::ones(Vec::new(), 0));
                }
                gathered = gathered.take(kept.insert(passed))?;
            }
            let (output, mut failures) = self.projection.apply_to_gathered(gathered)?;
            if let Some(kept) = kept {
                failures.iter_mut().for_each(|failure| failure.row = kept[failure.row as usize]);
            }
            reporter.fail(&self.fields, &rows, &failures)?;
            Ok(output)
        })
    }
}

impl Operator for Map {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        self.apply(changes.remove(0), step.reporter)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        let candidates = self.point_read.as_ref().map(|read| read.candidates(fill)).transpose()?;
        let input = match candidates.flatten() {
            Some(rows) => rows.into(),
            None => fill.input(0)?,
        };
        self.apply(input, fill.reporter())
    }

    fn notes(&self) -> Vec<String> {
        self.point_read.iter().filter_map(PointRead::note).collect()
    }

    fn can_fail(&self) -> bool {
        self.projection.can_fail() || self.filter.iter().any(Expr::can_fail)
    }
}

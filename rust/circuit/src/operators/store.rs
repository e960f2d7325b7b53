//! Keeps its input's rows, for readers of a view or for joins to probe: `out = in`.
//!
//! State: the rows, with an index on whole rows by which a retraction finds its own.
//! The change that it passes on is consolidated.

use everview_expr::{Field, Result, Type};
use everview_store::{Relation, Spool, Workers};

use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Store {
    /// The columns that it is first filled with.
    fields: Vec<Field>,
}

impl Store {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { fields }
    }
}

/// Columns named by their positions, for rows that users never see.
pub(crate) fn numbered_fields(types: &[Type]) -> Vec<Field> {
    types.iter().enumerate().map(|(index, ty)| Field::new(index.to_string(), ty.clone())).collect()
}

/// A relation of `rows`, made ready for retractions if it `will_change`.
pub(crate) fn stored(
    fields: Vec<Field>,
    rows: Stream,
    will_change: bool,
    workers: Workers,
) -> Result<Relation> {
    let (mut relation, mut rows) = (Relation::new(fields, Vec::new()), rows.spooled(workers)?);
    if will_change && rows.fits(workers) {
        // Most rows have no copies, which the index that they need anyway can tell.
        relation.extend(rows, workers)?;
        if relation.by_identity(workers)?.is_surely_unique()? {
            return Ok(relation);
        }
        rows = relation.read(relation.every_column())?.into();
        relation = relation.emptied();
    }
    if will_change {
        // Copies that are in different waves stay apart, which only costs space.
        rows = Spool::of(rows.waves(workers).map(|wave| wave?.consolidated()), workers)?;
    }
    relation.extend(rows, workers)?;
    if will_change {
        relation.by_identity(workers)?;
    }
    Ok(relation)
}

impl Operator for Store {
    fn initial_state(&self) -> Option<State> {
        Some(State::default())
    }

    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        state: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let (rows, workers) = (state.relation_mut()?, step.workers);
        let change = match changes.remove(0).into_only_batch() {
            Ok(change) => {
                step.reporter.count(change.len());
                let change = change.consolidated()?;
                return rows.apply(&change, workers).map(|()| change.into());
            }
            Err(many) => many.spooled(workers)?,
        };
        step.reporter.count(change.entries());
        let change = change.consolidated(workers)?;
        change.waves(workers).try_for_each(|wave| rows.apply(&wave?, workers))?;
        Stream::of_spool(change, workers)
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, state: &mut State) -> Result<Stream<'a>> {
        let rows = stored(self.fields.clone(), fill.input(0)?, fill.keeps_state(), fill.workers())?;
        fill.reporter().count(rows.entries());
        state.rows = Some(rows);
        self.replay(fill, state)
    }

    fn replay<'a>(&'a self, _: &mut dyn Fill<'a>, state: &State) -> Result<Stream<'a>> {
        let rows = state.relation()?;
        Stream::scan(rows, rows.every_column().to_vec())
    }

    fn is_store(&self) -> bool {
        true
    }

    fn notes(&self) -> Vec<String> {
        vec!["state: its rows, for a join".into()]
    }
}

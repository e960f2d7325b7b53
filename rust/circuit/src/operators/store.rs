//! Keeps its input's rows, for readers of a view or for joins to probe: `out = in`.
//!
//! State: the rows, with an index on whole rows by which a retraction finds its own.
//! The change that it passes on is consolidated.

use everview_expr::{Field, Result, Type};
use everview_store::{Relation, Workers};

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
    let rows = rows.into_batch(fields.iter().map(|field| &field.ty), workers)?;
    let mut relation = Relation::new(fields, Vec::new());
    if will_change {
        relation.append(rows.consolidated()?, workers)?;
        relation.by_identity(workers)?;
    } else {
        relation.append(rows, workers)?;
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
        let rows = state.relation_mut()?;
        let change =
            changes.remove(0).into_batch(rows.fields().iter().map(|f| &f.ty), step.workers)?;
        step.reporter.count(change.len());
        let change = change.consolidated()?;
        rows.apply(&change, step.workers)?;
        Ok(change.into())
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

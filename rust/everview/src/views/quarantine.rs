//! The rows that a view leaves out because an expression fails on them.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray};
use everview_expr::{Field, Result, Type};
use everview_store::Batch;

use crate::data::schema_of;
use crate::draft::Draft;
use crate::sharded::Circuit;
use crate::{Connection, Data, OnError};

impl Connection {
    /// The rows that `view` leaves out now. The text column `row` has each as a JSON object of the
    /// columns that reached the expression, and `error` has the cause.
    pub fn errors(&mut self, view: &str) -> Result<Data> {
        self.reading(|draft| draft.errors(view))
    }
}

impl Draft {
    fn errors(&mut self, name: &str) -> Result<Data> {
        let entry = self.snapshot.catalog.get(name)?.clone();
        entry.as_materialized()?;
        let mut rows = self.current_circuit(&entry.key)?.quarantined(&entry.key)?;
        rows.sort_unstable_by(|a, b| (&a.row, &a.message).cmp(&(&b.row, &b.message)));
        let columns: Vec<ArrayRef> = vec![
            Arc::new(LargeStringArray::from_iter_values(rows.iter().map(|it| &it.row))),
            Arc::new(LargeStringArray::from_iter_values(rows.iter().map(|it| &it.message))),
        ];
        let rows = Batch::new(columns, Vec::from_iter(rows.iter().map(|it| it.copies)));
        let fields = ["row", "error"].map(|name| Field::new(name, Type::Text));
        Data::export(schema_of(&fields), [rows.expanded()?])
    }

    /// A circuit in which the materialized view `key` is up to date.
    pub fn current_circuit(&mut self, key: &str) -> Result<Circuit> {
        self.step()?;
        Ok(self.compensated(key)?.circuit_of(key, &self.snapshot.circuit).clone())
    }

    /// Changes what the view `key` does with rows that fail. It cannot reject while it has any.
    pub fn set_on_error(&mut self, key: &str, on_error: OnError) -> Result<()> {
        self.catch_up(key)?;
        let (snapshot, quarantines) = (&mut self.snapshot, on_error == OnError::Quarantine);
        match snapshot.deferrals.follower(key).map(|follower| follower.circuit.clone()) {
            Some(mut circuit) => {
                circuit.set_quarantining(key, quarantines)?;
                snapshot.deferrals.set_circuit(key, Some((circuit, key)))?;
            }
            None => snapshot.circuit.set_quarantining(key, quarantines)?,
        }
        if quarantines { Ok(()) } else { self.current_rows(key).map(drop) }
    }
}

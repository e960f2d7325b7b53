//! The results of Python functions, in images and in records. They are data, since no code is
//! stored and a function need not give the same result again.

use everview_circuit::{Callee, SavedRows};
use everview_expr::Result;
use everview_expr::stored::{Json, from_json, to_json, unreadable};
use everview_store::CompactReader;
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::sharded::{Circuit, Loading, Saving};
use crate::snapshot::Snapshot;

/// What one operator holds. The names of these fields are part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedResults {
    function: Json,
    rows: SavedRows,
}

impl SavedResults {
    /// Those of every operator of `snapshot`.
    pub fn all_of(snapshot: &Snapshot, saving: &mut Saving) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for circuit in snapshot.circuits() {
            let saved = saving.results(circuit)?.into_iter();
            all.extend(saved.map(|(callee, rows)| Self { function: to_json(&callee), rows }));
        }
        Ok(all)
    }

    pub fn load(&self, loading: &mut Loading, circuit: &Circuit) -> Result<()> {
        loading.results(circuit, from_json(&self.function)?, &self.rows)
    }
}

impl Draft {
    /// Takes the batch of results that `record` has next, for the function that `name` describes.
    pub(super) fn replay_results(&self, name: &str, record: &mut CompactReader) -> Result<()> {
        let document = name.parse().map_err(|_| unreadable("function", &name.into()))?;
        let callee: Callee = from_json(&document)?;
        let rows = record.batch(callee.no_results().fields().iter().map(|field| &field.ty))?;
        self.snapshot.circuit.recover_logged(callee, rows, self.workers)
    }
}

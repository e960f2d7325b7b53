//! The results of Python functions, in images and in records. They are data, since no code is
//! stored and a function need not give the same result again.

use std::sync::Arc;

use everview_circuit::{Callee, Functions, Loading, Results, SavedRows, Saving};
use everview_expr::Result;
use everview_expr::stored::{Json, from_json, to_json, unreadable};
use everview_store::{CompactReader, Role};
use serde::{Deserialize, Serialize};

use crate::draft::Draft;
use crate::snapshot::Snapshot;

/// What one operator holds. The names of these fields are part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedResults {
    function: Json,
    rows: SavedRows,
}

impl SavedResults {
    pub fn of(results: &Results, saving: &mut Saving) -> Result<Self> {
        let rows = saving.relation(results.rows(), Role::Data)?;
        Ok(Self { function: to_json(results.callee()), rows })
    }

    pub fn load(&self, loading: &mut Loading, functions: &Functions) -> Result<()> {
        functions.recover_saved(&from_json(&self.function)?, loading.relation(&self.rows)?)
    }
}

impl Snapshot {
    /// The results that each operator holds, those of deferred views too.
    pub(super) fn results(&self) -> Vec<Arc<Results>> {
        if !self.circuit.functions().are_called() {
            return Vec::new();
        }
        let followers = self.deferrals.views.values().filter_map(|view| view.follower.as_ref());
        let circuits = followers.map(|follower| &follower.circuit).chain([&self.circuit]);
        circuits.flat_map(|circuit| circuit.results()).collect()
    }
}

impl Draft {
    /// Takes the batch of results that `record` has next, for the function that `name` describes.
    pub(super) fn replay_results(&self, name: &str, record: &mut CompactReader) -> Result<()> {
        let document = name.parse().map_err(|_| unreadable("function", &name.into()))?;
        let callee: Callee = from_json(&document)?;
        let rows = record.batch(callee.no_results().fields().iter().map(|field| &field.ty))?;
        self.snapshot.circuit.functions().recover_logged(&callee, rows, self.workers)
    }
}

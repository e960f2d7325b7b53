//! Checks every view against its query.

use everview_circuit::describe;
use everview_expr::{Error, Result, Value};
use everview_plan::Plan;

use crate::catalog::Entry;
use crate::draft::Draft;

impl Draft {
    /// Recomputes each view from what it reads. If all agree, all follow from the tables.
    pub fn verify(&mut self) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        for entry in catalog.entries() {
            if entry.view.is_none() || self.snapshot.deferrals.views.contains_key(&entry.key) {
                self.snapshot.stored_rows(&entry.key)?.require_readable()?;
            }
            let Ok(view) = entry.as_materialized() else { continue };
            let plan = catalog.inlined(&view.stored_query.plan)?.at_time(self.snapshot.time);
            self.verify_view(entry, &plan)?;
        }
        Ok(())
    }

    fn verify_view(&mut self, entry: &Entry, plan: &Plan) -> Result<()> {
        let circuit = self.current_circuit(&entry.key)?;
        let current = |(name, _): (String, _)| self.current_rows(&name).map(|rows| (name, rows));
        let inputs = plan.sources().into_iter().map(current).collect::<Result<Vec<_>>>()?;
        let (stored, workers) = (circuit.rows(&entry.key)?, self.workers);
        let expected = circuit.recheck(&entry.key, plan, &inputs, workers)?;
        let mut surplus = stored.spooled(workers)?;
        surplus.append(expected.negated(workers)?, workers)?;
        let surplus = surplus.consolidated(workers)?;
        let Some(wrong) = surplus.batches().next().transpose()? else { return Ok(()) };
        let values = entry.stored.iter().zip(&wrong.columns);
        let row: Vec<_> =
            values.map(|(field, column)| describe(field, &Value::at(column, 0))).collect();
        let (name, count, copies) = (&entry.source.name, surplus.entries(), wrong.weights[0]);
        Err(Error::internal(format!("view \"{name}\" differs from its query in {count} rows"))
            .with_detail(format!("It has {copies:+} copies of the row with {}.", row.join(", "))))
    }
}

//! Checks every view against its query.

use everview_circuit::describe;
use everview_expr::{Error, Result, Value};
use everview_plan::Plan;
use everview_store::Batch;

use crate::catalog::Entry;
use crate::draft::Draft;

impl Draft {
    /// Recomputes each view from what it reads. If all agree, all follow from the tables.
    pub fn verify(&mut self) -> Result<()> {
        let catalog = self.snapshot.catalog.clone();
        for entry in catalog.entries() {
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
        let inputs = inputs.iter().map(|(name, rows)| (&**name, rows));
        let stored = circuit.rows(&entry.key)?;
        let mut surplus = stored.read(stored.every_column())?;
        for rows in circuit.recheck(&entry.key, plan, inputs, self.workers)? {
            surplus.push(rows.negated()?);
        }
        let surplus = Batch::concat(surplus)?.map(Batch::consolidated).transpose()?;
        let Some(wrong) = surplus.filter(|wrong| !wrong.is_empty()) else { return Ok(()) };
        let values = entry.stored.iter().zip(&wrong.columns);
        let row: Vec<_> =
            values.map(|(field, column)| describe(field, &Value::at(column, 0))).collect();
        let (name, count, copies) = (&entry.source.name, wrong.len(), wrong.weights[0]);
        Err(Error::internal(format!("view \"{name}\" differs from its query in {count} rows"))
            .with_detail(format!("It has {copies:+} copies of the row with {}.", row.join(", "))))
    }
}

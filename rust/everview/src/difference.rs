//! How one version of some rows differs from another, whose columns may not be the same.

use arrow_array::new_null_array;
use everview_expr::{Field, Result};
use everview_store::{Batch, Relation};
use foldhash::HashMap;

/// `new` less `old`, consolidated, in the first `width` columns of `new`. A column that `old`
/// lacks counts as NULL there.
pub(crate) fn difference(old: &Relation, new: &Relation, width: usize) -> Result<Batch> {
    let positions: HashMap<_, usize> =
        old.fields().iter().map(|f| (&f.name, &f.ty)).zip(0..).collect();
    let fields = &new.fields()[..width];
    let mut batches = new.read(&new.every_column()[..width])?;
    for rows in old.read(old.every_column())? {
        let column = |field: &Field| match positions.get(&(&field.name, &field.ty)) {
            Some(&position) => rows.columns[position].clone(),
            None => new_null_array(&field.ty.arrow(), rows.len()),
        };
        batches
            .push(Batch::new(fields.iter().map(column).collect(), rows.weights.clone()).negated()?);
    }
    Batch::concat(batches)?
        .unwrap_or_else(|| Batch::empty(fields.iter().map(|f| &f.ty)))
        .consolidated()
}

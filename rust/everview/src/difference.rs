//! How one version of some rows differs from another, whose columns may not be the same.

use arrow_array::new_null_array;
use everview_expr::{Field, Result};
use everview_store::{Batch, Relation};
use foldhash::HashMap;

/// `new` less `old`, consolidated, in the first `width` columns of `new`. A column that `old`
/// lacks counts as NULL there.
pub(crate) fn difference(old: &Relation, new: &Relation, width: usize) -> Result<Batch> {
    let fields = &new.fields()[..width];
    let mut batches = new.read(&new.every_column()[..width])?;
    for rows in converted(old.read(old.every_column())?, old.fields(), fields) {
        batches.push(rows.negated()?);
    }
    Batch::concat(batches)?
        .unwrap_or_else(|| Batch::empty(fields.iter().map(|f| &f.ty)))
        .consolidated()
}

/// `batches`, whose columns are `from`, in the columns `to`. One that they lack is NULL.
pub(crate) fn converted(batches: Vec<Batch>, from: &[Field], to: &[Field]) -> Vec<Batch> {
    let positions: HashMap<_, usize> = from.iter().map(|f| (&f.name, &f.ty)).zip(0..).collect();
    let convert = |rows: Batch| {
        let column = |field: &Field| match positions.get(&(&field.name, &field.ty)) {
            Some(&position) => rows.columns[position].clone(),
            None => new_null_array(&field.ty.arrow(), rows.len()),
        };
        Batch::new(to.iter().map(column).collect(), rows.weights.clone())
    };
    batches.into_iter().map(convert).collect()
}

//! How one version of some rows differs from another, whose columns may not be the same.

use arrow_array::new_null_array;
use everview_expr::{Field, Result};
use everview_store::{Batch, Relation, Spool, Workers};
use foldhash::HashMap;

/// `new` less `old`, consolidated, in the first `width` columns of `new`. A column that `old`
/// lacks counts as NULL there.
pub(crate) fn difference(
    old: &Relation,
    new: &Relation,
    width: usize,
    workers: Workers,
) -> Result<Spool> {
    let convert = conversion(old.fields(), &new.fields()[..width]);
    let leaving = old.batches(old.every_column()).map(|rows| convert(rows?).negated());
    let rows = new.batches(&new.every_column()[..width]).chain(leaving);
    Spool::of(rows, workers)?.consolidated(workers)
}

/// Turns a batch whose columns are `from` into one of the columns `to`. One that it lacks is NULL.
pub(crate) fn conversion(from: &[Field], to: &[Field]) -> impl Fn(Batch) -> Batch {
    let positions: HashMap<_, usize> = from.iter().map(|f| (&f.name, &f.ty)).zip(0..).collect();
    move |rows| {
        let column = |field: &Field| match positions.get(&(&field.name, &field.ty)) {
            Some(&position) => rows.columns[position].clone(),
            None => new_null_array(&field.ty.arrow(), rows.len()),
        };
        Batch::new(to.iter().map(column).collect(), rows.weights.clone())
    }
}

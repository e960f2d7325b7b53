//! How one version of some rows differs from another, whose columns may not be the same.

use arrow_array::new_null_array;
use everview_expr::{Field, Result};
use everview_store::{Batch, Relation, Spool, Workers};
use foldhash::HashMap;

/// `new` less `old`, consolidated, in the columns `fields`. One that either lacks is NULL there.
pub(crate) fn difference(
    old: &Relation,
    new: &Relation,
    fields: &[Field],
    workers: Workers,
) -> Result<Spool> {
    let [from_old, from_new] = [old, new].map(|rows| conversion(rows.fields(), fields));
    let leaving = old.batches(old.every_column()).map(|rows| from_old(rows?).negated());
    let rows = new.batches(new.every_column()).map(|rows| Ok(from_new(rows?))).chain(leaving);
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

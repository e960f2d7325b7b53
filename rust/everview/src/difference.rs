//! How one version of some rows differs from another, whose columns may not be the same.

use everview_expr::{Expr, Field, Result, Value, build, project};
use everview_store::{Batch, Relation, Spool, Workers};
use foldhash::HashMap;

/// `new` less `old`, consolidated, after a [`conversion`] of each to the columns `fields`.
pub(crate) fn difference(
    old: &Relation,
    new: &Relation,
    fields: &[Field],
    workers: Workers,
) -> Result<Spool> {
    let [from_old, from_new] = [old, new].map(|rows| conversion(rows.fields(), fields));
    let leaving = old.batches(old.every_column()).map(|rows| from_old(rows?)?.negated());
    let rows = new.batches(new.every_column()).map(|rows| from_new(rows?)).chain(leaving);
    Spool::of(rows, workers)?.consolidated(workers)
}

/// Turns a batch whose columns are `from` into one of the columns `to`. One of another type is
/// cast. What is missing, or cannot be cast, is NULL.
pub(crate) fn conversion(from: &[Field], to: &[Field]) -> impl Fn(Batch) -> Result<Batch> {
    let positions: HashMap<_, usize> = from.iter().map(|field| &field.name).zip(0..).collect();
    let value = |field: &Field| {
        let own = positions.get(&field.name).map(|&at| Expr::column(at, from[at].ty.clone()));
        let cast = own.and_then(|own| build::try_cast(own, &field.ty).ok());
        cast.unwrap_or_else(|| Expr::literal(Value::Null, field.ty.clone()))
    };
    let values = Vec::from_iter(to.iter().map(value));
    move |rows| Ok(Batch::new(project(&values, &rows.columns, rows.len())?.0, rows.weights))
}

//! The workers of a cluster, as one of them sees the others, and which of them a row belongs to.
//!
//! The peers belong to the thread that serves a request, so no call has to pass them along. The
//! threads that share its work have none.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Expr, Result, project};

use crate::spool::regroup::share_of;
use crate::{Batch, Relation, Spool, Workers, hash_rows};

/// Sets the choice of a worker apart from every level of a [regrouping](crate::spool::regroup).
const PLACEMENT: u64 = 1 << 20;

thread_local! {
    static CURRENT: RefCell<Option<Arc<dyn Peers>>> = const { RefCell::new(None) };
}

/// All the workers that serve one request, this one included.
pub trait Peers: Send + Sync {
    /// This worker's position among them.
    fn rank(&self) -> usize;

    /// How many they are.
    fn count(&self) -> usize;

    /// Sends each worker its share, and gives what each sent here, both in order of rank.
    ///
    /// Every worker must make the same calls in the same order. Once one fails, so do the others.
    fn exchange(&self, shares: Vec<Spool>) -> Result<Vec<Spool>>;
}

/// The peers of this thread, if it is serving a request to a worker.
pub fn current() -> Option<Arc<dyn Peers>> {
    CURRENT.with_borrow(Option::clone)
}

/// Does `work` among `peers`, or alone.
pub fn among<T>(peers: Option<Arc<dyn Peers>>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<dyn Peers>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    let _restore = Restore(CURRENT.replace(peers));
    work()
}

/// The `rows` of each of `count` workers, in their order. Rows with identical `keys` go to one
/// worker, and all go to the first if there is no key.
pub fn deal(rows: &Batch, keys: &[ArrayRef], count: usize) -> Result<Vec<Batch>> {
    let mut dealt = vec![Vec::with_capacity(rows.len() / count); count];
    for (hash, row) in hash_rows(keys, rows.len())?.into_iter().zip(0..) {
        dealt[if keys.is_empty() { 0 } else { share_of(hash, PLACEMENT, count) }].push(row);
    }
    dealt.iter().map(|dealt| rows.take(dealt)).collect()
}

impl Spool {
    /// Each batch [dealt](deal) by `key`, whose expressions cannot fail.
    pub fn dealt(&self, key: &[Expr], count: usize, workers: Workers) -> Result<Vec<Self>> {
        let mut shares = vec![Self::default(); count];
        for rows in self.batches() {
            for rows in rows?.chunks() {
                let (keys, _) = project(key, &rows.columns, rows.len())?;
                let dealt = shares.iter_mut().zip(deal(&rows, &keys, count)?);
                dealt.into_iter().try_for_each(|(share, rows)| share.push(rows, workers))?;
            }
        }
        Ok(shares)
    }
}

impl Relation {
    /// What the rows of a table or view are dealt by: the primary key, or else all the columns.
    pub fn placement(&self) -> Vec<Expr> {
        if !self.unique_key().is_empty() {
            return self.unique_key().to_vec();
        }
        let columns = self.fields().iter().enumerate();
        columns.map(|(at, field)| Expr::column(at, field.ty.clone()).normalized()).collect()
    }
}

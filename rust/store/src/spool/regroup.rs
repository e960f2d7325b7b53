//! Brings together the rows of a [`Spool`] that belong together, in bounded memory.
//!
//! A spool that does not fit is dealt out by hash into smaller ones, and those again until each fits.

use arrow_array::ArrayRef;
use everview_expr::Result;

use crate::{Batch, Spool, Workers, hash_rows};

const MOST_SHARES: usize = 32;

/// What a regrouping does with its rows.
struct Regrouping<'a> {
    /// The columns in which rows that belong together are identical.
    key: &'a dyn Fn(&Batch) -> &[ArrayRef],
    /// Applied to every wave and every group of rows, so that it may make them fewer.
    reduce: fn(Batch) -> Result<Batch>,
    visit: &'a mut dyn FnMut(Batch) -> Result<()>,
    workers: Workers,
}

impl Regrouping<'_> {
    fn run(&mut self, rows: Spool, level: u64) -> Result<()> {
        if rows.fits(self.workers) {
            return self.finish(&rows);
        }
        let count = (2 * rows.bytes()).div_ceil(self.workers.working_bytes()).min(MOST_SHARES);
        let mut shares = vec![Spool::default(); count];
        for wave in rows.waves(self.workers) {
            let (wave, mut dealt) = ((self.reduce)(wave?)?, vec![Vec::new(); count]);
            for (hash, row) in hash_rows((self.key)(&wave), wave.len())?.into_iter().zip(0..) {
                dealt[share_of(hash, level, count)].push(row);
            }
            for (share, dealt) in shares.iter_mut().zip(dealt) {
                share.push(wave.take(&dealt)?, self.workers)?;
                share.settle(self.workers)?;
            }
        }
        let entries = rows.entries();
        drop(rows);
        // Rows that have one key cannot be dealt further.
        shares.into_iter().try_for_each(|share| match share.entries() < entries {
            true => self.run(share, level + 1),
            false => self.finish(&share),
        })
    }

    fn finish(&mut self, rows: &Spool) -> Result<()> {
        rows.whole()?.map_or(Ok(()), |rows| (self.visit)((self.reduce)(rows)?))
    }
}

/// Mixed anew at each level, so that the rows of a share still spread over a hash table.
pub(crate) fn share_of(hash: u32, level: u64, shares: usize) -> usize {
    let mixed = (u64::from(hash) ^ ((level + 1) << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (((mixed >> 32) * shares as u64) >> 32) as usize
}

impl Spool {
    /// Passes `visit` all the entries. Those that agree in their first `key_columns` come in one
    /// batch, and in their order.
    pub fn each_group(
        self,
        key_columns: usize,
        workers: Workers,
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        Regrouping { key: &|rows| &rows.columns[..key_columns], reduce: Ok, visit, workers }
            .run(self, 0)
    }

    /// The same Z-set with each row once and no weight zero.
    pub fn consolidated(self, workers: Workers) -> Result<Self> {
        let (mut all, reduce) = (Self::default(), Batch::consolidated);
        let visit = &mut |rows| all.push(rows, workers);
        Regrouping { key: &|rows| &rows.columns, reduce, visit, workers }.run(self, 0)?;
        Ok(all)
    }
}

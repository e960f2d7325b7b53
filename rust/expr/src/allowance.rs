//! A bound on how much one kernel may make of one batch.
//!
//! A few bytes, such as a count, can ask for any number. Going past the bound refuses the whole
//! batch: it is no row's failure, because a failure must depend on that row alone.

use arrow_array::{Array, ArrayRef};

use crate::{Error, Result, Value};

/// By how many bytes a result may be larger than its arguments.
const MOST_GROWTH: usize = 1 << 30;

/// The bytes that a kernel has made so far, or is about to.
pub(crate) struct Allowance {
    claimed: usize,
    limit: usize,
    counts_arguments: bool,
}

impl Allowance {
    /// For a caller that does not [`check`](Self::check).
    pub const UNLIMITED: Self = Self { claimed: 0, limit: usize::MAX, counts_arguments: true };
    pub const OF_BATCH: Self = Self { claimed: 0, limit: MOST_GROWTH, counts_arguments: false };

    /// Whether `bytes` more may be made of `args`. Once refused, all claims are.
    #[inline]
    pub fn claim(&mut self, bytes: usize, args: &[ArrayRef]) -> bool {
        self.claimed = self.claimed.saturating_add(bytes);
        if self.is_spent() && !std::mem::replace(&mut self.counts_arguments, true) {
            self.limit += args.iter().map(|arg| arg.get_buffer_memory_size()).sum::<usize>();
        }
        !self.is_spent()
    }

    /// Spends the allowance if it will not cover `bytes`, which are claimed later.
    pub fn foresee(&mut self, bytes: usize, args: &[ArrayRef]) {
        if self.claim(bytes, args) {
            self.claimed -= bytes;
        }
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.claimed > self.limit
    }

    /// Refuses what `maker` made, if some claim was refused.
    pub fn check(&self, maker: impl FnOnce() -> String) -> Result<()> {
        if !self.is_spent() {
            return Ok(());
        }
        Err(Error::limit(format!("{:.200} would make over 1 GiB from one batch of rows", maker()))
            .with_hint("Make smaller values, or work on fewer rows at a time."))
    }
}

/// About the bytes that a copy of `value` takes in an array, beyond its own slot.
pub(crate) fn payload(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Blob(bytes) => bytes.len(),
        Value::List(items) | Value::Struct(items) => items.iter().map(|it| 8 + payload(it)).sum(),
        _ => 0,
    }
}

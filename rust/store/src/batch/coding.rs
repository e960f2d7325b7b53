//! How a key becomes a 32-bit *code*, by which an index or a table of groups finds it.
//!
//! Most keys are hashed. One column of integers that lie close together, as identifiers and dates
//! do, is coded by its distance from the least. That needs no search and no check, and keeps
//! neighbours close in memory.

use std::borrow::Cow;
use std::cell::OnceCell;

use arrow_array::ArrayRef;
use everview_expr::Result;

use crate::batch::column::{Column, Values};
use crate::hash_rows;

/// The least and the greatest of some keys' first columns, read as integers.
#[derive(Clone, Copy)]
pub(crate) struct KeyRange(pub i64, pub i64);

/// Runs `$body` with `$integers` as the values of `$column`, if they are of 32 or 64 bits.
macro_rules! with_integers {
    ($integers:ident = $column:expr => $body:expr) => {
        match $column.values {
            Values::Fixed { width: 4, bytes } => {
                let $integers = bytes.as_chunks().0.iter();
                let $integers = $integers.map(|it| i64::from(i32::from_ne_bytes(*it)));
                Some($body)
            }
            Values::Fixed { width: 8, bytes } => {
                let $integers = bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it));
                Some($body)
            }
            _ => None,
        }
    };
}

impl KeyRange {
    pub const ANY: Self = Self(i64::MIN, i64::MAX);
    pub const NONE: Self = Self(i64::MAX, i64::MIN);

    pub fn of(keys: &[ArrayRef]) -> Self {
        first_column(keys).map_or(Self::ANY, |column| Self::of_column(&column))
    }

    /// NULLs do not count.
    pub fn of_column(column: &Column) -> Self {
        let mut range = Self::NONE;
        let scanned = with_integers!(integers = column => {
            let add = |value| range = range.union(Self(value, value));
            match column.validity {
                None => integers.for_each(add),
                Some(valid) => (0..).zip(integers).filter(|it| valid.get(it.0)).map(|it| it.1).for_each(add),
            }
        });
        scanned.map_or(Self::ANY, |()| range)
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn may_hold(self, key: Option<&[u8]>) -> bool {
        let wide = key.and_then(|key| key.try_into().ok()).map(i64::from_ne_bytes);
        let narrow = || key.and_then(|key| key.try_into().ok()).map(i32::from_ne_bytes);
        wide.or_else(|| narrow().map(i64::from)).is_none_or(|key| (self.0..=self.1).contains(&key))
    }
}

pub(crate) fn first_column(keys: &[ArrayRef]) -> Option<Column<'_>> {
    Column::of(keys.first().filter(|key| key.data_type().is_primitive())?).ok()
}

/// Codes for `span` consecutive integers, then one for all others, and one for NULL.
#[derive(Clone, Copy)]
pub(crate) struct Offsets {
    least: i64,
    span: u32,
}

impl Offsets {
    /// Those that cover `range`, unless it is empty or has more than `most` integers.
    pub fn covering(KeyRange(least, greatest): KeyRange, most: usize) -> Option<Self> {
        let fits = least <= greatest && greatest.abs_diff(least) < most.min(1 << 30) as u64;
        fits.then(|| Self { least, span: greatest.abs_diff(least) as u32 + 1 })
    }

    /// The same with room to spare on either side.
    pub fn widened(self) -> Self {
        let spare = self.span / 4;
        Self { least: self.least.wrapping_sub(spare.into()), span: self.span + 2 * spare }
    }

    /// The number of codes.
    pub fn len(self) -> usize {
        self.span as usize + 2
    }

    /// The code of every integer that is not covered.
    pub fn outside(self) -> u32 {
        self.span
    }

    /// The code of each of the `rows` values of `column`, which are integers or all NULL.
    pub fn codes(self, column: &Column, rows: usize) -> Vec<u32> {
        let Self { least, span } = self;
        let code = |value: i64| (value.wrapping_sub(least) as u64).min(span.into()) as u32;
        let codes = with_integers!(integers = column => Vec::from_iter(integers.map(code)));
        let mut codes = codes.unwrap_or_else(|| vec![span + 1; rows]);
        if column.validity.is_some() {
            (0..rows).filter(|&row| !column.is_valid(row)).for_each(|row| codes[row] = span + 1);
        }
        codes
    }
}

/// Keys to search some indexes for. They are hashed once, and only if an index needs that.
pub(crate) struct Sought<'a> {
    pub keys: &'a [ArrayRef],
    pub count: usize,
    hashes: OnceCell<Vec<u32>>,
}

impl<'a> Sought<'a> {
    pub fn new(keys: &'a [ArrayRef], count: usize) -> Self {
        Self { keys, count, hashes: OnceCell::new() }
    }

    /// Their `offsets` or, without those, their hashes.
    pub fn codes(&self, offsets: Option<Offsets>) -> Result<Cow<'_, [u32]>> {
        if let Some(offsets) = offsets {
            return Ok(offsets.codes(&Column::of(&self.keys[0])?, self.count).into());
        }
        if let Some(hashes) = self.hashes.get() {
            return Ok(hashes.into());
        }
        let hashes = hash_rows(self.keys, self.count)?;
        Ok(self.hashes.get_or_init(|| hashes).into())
    }
}

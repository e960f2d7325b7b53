//! What an index is on, and the two kinds that are built for it.

mod chaining;
mod hash_index;
pub(crate) mod lookup;
mod ordered_index;
mod paged_hash_index;
mod paged_ordered_index;
pub(crate) mod range_lookup;
mod ranks;
pub(crate) mod shortcuts;
mod unindexed;

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Digest, DigestWriter, Error, Expr, Result, project, select};
use serde::{Deserialize, Serialize};

use crate::index::hash_index::HashIndex;
use crate::index::ordered_index::{OrderedIndex, Ordering};
use crate::storage::checkpoint::{Loader, Role, SavedPiece, Saver};
use crate::storage::extent::Promise;
use crate::storage::piece::Piece;
use crate::storage::rows::Rows;
use crate::{Workers, take_all};

/// What an index holds: the value of `key` for each row that passes `filter`.
///
/// Rows on which an expression fails are left out. Whoever asks for an equal key shares the index.
pub struct IndexKey {
    id: Digest,
    /// The columns that the expressions read, by name, since a redefinition can move them.
    pub(crate) columns: Vec<String>,
    filter: Vec<Expr>,
    /// For an ordered index, followed by the value and any reach.
    pub(crate) key: Vec<Expr>,
    pub(crate) ordering: Option<Ordering>,
    /// Which of `columns` make up the key, if it has no filter and computes nothing.
    pub(crate) bare_columns: Option<Vec<usize>>,
}

impl IndexKey {
    /// A hash index on expressions over the columns called `names`.
    pub fn new(names: &[String], filter: &[Expr], key: &[Expr]) -> Self {
        Self::of_kind(DigestWriter::new("hash index"), names, filter, key)
    }

    /// An index by `key` and then in order of `value`, a NULL being in every range.
    /// `reach` is a second value to search by, and whether it reaches downwards.
    pub fn ordered(
        names: &[String],
        filter: &[Expr],
        key: &[Expr],
        value: &Expr,
        reach: Option<(&Expr, bool)>,
    ) -> Self {
        let mut writer = DigestWriter::new("ordered index");
        writer.number(reach.map_or(0, |(_, descending)| 1 + u64::from(descending)));
        let parts: Vec<Expr> =
            key.iter().chain([value]).chain(reach.map(|(reach, _)| reach)).cloned().collect();
        let types: Vec<_> = key.iter().map(|part| part.ty().clone()).collect();
        let ordering =
            Ordering::new(&types, value.ty(), reach.map(|(reach, down)| (reach.ty(), down)));
        Self { ordering: Some(ordering), ..Self::of_kind(writer, names, filter, &parts) }
    }

    fn of_kind(mut writer: DigestWriter, names: &[String], filter: &[Expr], key: &[Expr]) -> Self {
        let mut used: Vec<usize> = Expr::columns_of(filter.iter().chain(key)).into_iter().collect();
        used.sort_by_key(|&column| &names[column]);
        let compact = |exprs: &[Expr]| -> Vec<Expr> {
            let position = |column: usize| used.partition_point(|&c| names[c] < names[column]);
            exprs.iter().map(|expr| expr.remap(position)).collect()
        };
        let (mut filter, key) = (compact(filter), compact(key));
        filter.sort();
        let columns: Vec<String> = used.iter().map(|&column| names[column].clone()).collect();
        writer.digests(filter.iter().map(Expr::digest)).digests(key.iter().map(Expr::digest));
        let id = columns.iter().fold(&mut writer, |writer, name| writer.text(name)).finish();
        let bare_columns = filter.is_empty().then(|| key.iter().map(Expr::as_column).collect());
        Self { id, columns, filter, key, ordering: None, bare_columns: bare_columns.flatten() }
    }

    /// Names the index within its relation.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// The rows that belong in the index, `None` meaning all, and their keys.
    pub(crate) fn entries(
        &self,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(Option<Vec<u32>>, Vec<ArrayRef>)> {
        let selected = (!self.filter.is_empty()).then(|| select(&self.filter, columns, rows));
        let mut kept = selected.transpose()?.map(|(kept, _)| kept);
        // A key is cheaper to compute for every row than the filter's columns are to gather.
        let (keys, failures) = project(&self.key, columns, rows)?;
        if !failures.is_empty() {
            let kept = kept.get_or_insert_with(|| (0..rows as u32).collect());
            kept.retain(|row| failures.binary_search_by_key(row, |failure| failure.row).is_err());
        }
        let keys = kept.as_ref().map_or_else(|| Ok(keys.clone()), |kept| take_all(&keys, kept))?;
        Ok((kept, keys))
    }
}

#[derive(Clone)]
pub(crate) enum Index {
    Hash(Arc<Piece<HashIndex>>),
    Ordered(Arc<Piece<OrderedIndex>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedIndex {
    is_ordered: bool,
    piece: SavedPiece,
}

impl Index {
    /// The index of `rows` for `key`, whose columns are at `columns`.
    pub fn build(key: &IndexKey, rows: &Rows, columns: &[usize], workers: Workers) -> Result<Self> {
        Ok(match &key.ordering {
            None => Self::Hash(Arc::new(HashIndex::build(key, rows, columns, workers)?)),
            Some(ordering) => {
                Self::Ordered(Arc::new(OrderedIndex::build(key, ordering, rows, columns, workers)?))
            }
        })
    }

    pub fn hash(self) -> Result<Arc<Piece<HashIndex>>> {
        if let Self::Hash(index) = self { Ok(index) } else { Err(wrong_kind()) }
    }

    pub fn ordered(self) -> Result<Arc<Piece<OrderedIndex>>> {
        if let Self::Ordered(index) = self { Ok(index) } else { Err(wrong_kind()) }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Hash(index) => index.bytes(),
            Self::Ordered(index) => index.bytes(),
        }
    }

    pub fn is_damaged(&self) -> bool {
        match self {
            Self::Hash(index) => index.is_damaged(),
            Self::Ordered(index) => index.is_damaged(),
        }
    }

    pub fn save(&self, saver: &mut Saver) -> Result<SavedIndex> {
        let (is_ordered, piece) = match self {
            Self::Hash(index) => (false, index.save(saver, Role::Cache)?),
            Self::Ordered(index) => (true, index.save(saver, Role::Cache)?),
        };
        Ok(SavedIndex { is_ordered, piece })
    }

    /// That of a segment of so many `rows`.
    pub fn load(saved: &SavedIndex, rows: usize, loader: &mut Loader) -> Result<Self> {
        let promise = Promise { rows, data_type: None, is_positive: false };
        Ok(match saved.is_ordered {
            false => {
                Self::Hash(Arc::new(Piece::load(&saved.piece, false, loader)?.promising(promise)?))
            }
            true => Self::Ordered(Arc::new(
                Piece::load(&saved.piece, false, loader)?.promising(promise)?,
            )),
        })
    }
}

fn wrong_kind() -> Error {
    Error::internal("an index was opened as the other kind")
}

//! A bag of rows: a table, a view's output, a join's input or an aggregate's groups.
//!
//! It is a few immutable segments of [geometrically growing size](crate::merging), so a row is copied
//! a logarithmic number of times. Every stored weight is positive: a row leaves by being marked in
//! its segment, and a segment that is half marks is rewritten.

pub(crate) mod deletions;
pub(crate) mod saved;
pub(crate) mod segment;

use std::sync::Arc;

use arrow_array::ArrayRef;
use everview_expr::{Digest, Error, Expr, Field, Result, cancel, project};
use foldhash::HashMap;

use crate::batch::column::value_bytes;
use crate::batch::require_addressable;
use crate::merging::{CRUMB, Size, may_wait, merged_with};
use crate::relation::segment::Segment;
use crate::storage::paged_column::is_wide;
use crate::{
    Batch, IndexKey, Lookup, Matches, Spool, Workers, add_weights, multiply_weights, take_all,
};

struct Layout {
    fields: Vec<Field>,
    positions: HashMap<String, usize>,
    every_column: Vec<usize>,
    /// Expressions that no two rows agree on; empty if rows may repeat.
    unique_key: Vec<Expr>,
    /// On `unique_key` or, if there is none, on whole rows.
    identity: Arc<IndexKey>,
}

/// A persistent bag of rows.
#[derive(Clone)]
pub struct Relation {
    layout: Arc<Layout>,
    segments: Arc<Vec<Segment>>,
    rows: i64,
}

/// `segments`, to be changed. If they must be copied, that leaves room for one more.
fn with_room(segments: &mut Arc<Vec<Segment>>) -> &mut Vec<Segment> {
    if Arc::strong_count(segments) > 1 {
        let mut own = Vec::with_capacity(segments.len() + 1);
        own.extend_from_slice(segments);
        *segments = Arc::new(own);
    }
    Arc::make_mut(segments)
}

impl Relation {
    /// No rows. The names of `fields` differ. Writers see to it that `unique_key`, which may be
    /// empty, holds.
    pub fn new(fields: Vec<Field>, unique_key: Vec<Expr>) -> Self {
        let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        let identity = if unique_key.is_empty() {
            let columns = fields.iter().enumerate().map(|(i, f)| Expr::column(i, f.ty.clone()));
            IndexKey::new(&names, &[], &columns.collect::<Vec<_>>())
        } else {
            IndexKey::new(&names, &[], &unique_key)
        };
        let layout = Layout {
            every_column: (0..fields.len()).collect(),
            positions: names.into_iter().zip(0..).collect(),
            identity: Arc::new(identity),
            fields,
            unique_key,
        };
        Self { layout: Arc::new(layout), segments: Arc::default(), rows: 0 }
    }

    /// Reads all its rows, so as to fail if a file of theirs is damaged.
    pub fn require_readable(&self) -> Result<()> {
        self.batches(self.every_column()).try_for_each(|rows| rows.map(drop))
    }

    /// Reads into memory, from the smallest up, the narrow columns that there is room for. A load
    /// that does not fit goes to files whole, and the first query would otherwise do this.
    pub fn recall_columns(&self) -> Result<()> {
        let narrow = self.segments.iter().flat_map(|segment| {
            segment.rows().columns.iter().filter(|it| !is_wide(it.bytes(), segment.len()))
        });
        let mut columns = Vec::from_iter(narrow);
        columns.sort_by_key(|column| column.bytes());
        columns.iter().try_for_each(|column| cancel::check().map(|()| column.recall()))
    }

    /// A version of it with no rows.
    pub fn emptied(&self) -> Self {
        Self { layout: self.layout.clone(), segments: Arc::default(), rows: 0 }
    }

    /// The columns.
    pub fn fields(&self) -> &[Field] {
        &self.layout.fields
    }

    /// Whether the two are versions of one relation, and so have the same columns.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layout, &other.layout)
    }

    /// The position of every column.
    pub fn every_column(&self) -> &[usize] {
        &self.layout.every_column
    }

    /// Where the columns called `names` are.
    pub fn positions(&self, names: &[String]) -> Result<Vec<usize>> {
        let position = |name: &String| {
            let found = self.layout.positions.get(name).copied();
            found.ok_or_else(|| Error::internal(format!("no stored column \"{name}\"")))
        };
        names.iter().map(position).collect()
    }

    /// Expressions that no two rows agree on; empty if rows may repeat.
    pub fn unique_key(&self) -> &[Expr] {
        &self.layout.unique_key
    }

    /// The number of rows, counting copies.
    pub fn rows(&self) -> u64 {
        self.rows as u64
    }

    /// The number of stored entries, of which one may stand for many copies.
    pub fn entries(&self) -> usize {
        self.segments.iter().map(Segment::live).sum()
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The number of chunks that [`read_chunk`](Self::read_chunk) gives the rows in.
    pub fn chunks(&self) -> usize {
        self.segments.iter().map(|segment| segment.rows().stretches()).sum()
    }

    /// Whether each of the batches that [`read`](Self::read) gives is a single chunk.
    pub fn is_read_at_once(&self) -> bool {
        self.chunks() == self.segments.len()
    }

    /// Some `columns` of one chunk of the rows.
    pub fn read_chunk(&self, mut chunk: usize, columns: &[usize]) -> Result<Batch> {
        for segment in self.segments() {
            if chunk < segment.rows().stretches() {
                return segment.read(segment.rows().stretch(chunk), columns);
            }
            chunk -= segment.rows().stretches();
        }
        Err(Error::internal("read past the end of a relation"))
    }

    /// Some `columns` of all the rows, each batch read when it is asked for.
    pub fn batches(&self, columns: &[usize]) -> impl Iterator<Item = Result<Batch>> {
        (0..self.chunks()).map(|chunk| self.read_chunk(chunk, columns))
    }

    /// Some `columns` of all the rows, in a few batches.
    pub fn read(&self, columns: &[usize]) -> Result<Vec<Batch>> {
        self.segments.iter().map(|segment| segment.read(0..segment.len(), columns)).collect()
    }

    /// Some `columns` of at most `size` entries, one from each of as many equal stretches.
    pub fn sample(&self, size: usize, columns: &[usize]) -> Result<Vec<Batch>> {
        let stored: usize = self.segments.iter().map(Segment::len).sum();
        let stride = stored.div_ceil(size).max(1);
        let sample = |segment: &Segment| {
            // The offset varies within each stretch, so that a periodic column cannot fool it.
            let offset = |start: usize| (start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
            let rows = (0..segment.len()).step_by(stride).map(|s| s + offset(s) as usize % stride);
            let rows = rows.filter(|&row| row < segment.len()).map(|row| row as u32);
            let rows: Vec<u32> = rows.filter(|&row| !segment.deleted.contains(row)).collect();
            segment.gather(&rows, columns)
        };
        self.segments.iter().map(sample).collect()
    }

    /// Opens an index, building what is missing of it. What is built stays only if `keep`.
    pub fn lookup(&self, key: &Arc<IndexKey>, keep: bool, workers: Workers) -> Result<Lookup> {
        Lookup::open(self, key, keep, workers)
    }

    /// Builds and keeps what is missing of an index of either kind.
    pub fn build_index(&self, key: &IndexKey, workers: Workers) -> Result<()> {
        let columns = self.positions(&key.columns)?;
        self.segments
            .iter()
            .try_for_each(|segment| segment.index(key, &columns, true, workers).map(drop))
    }

    /// Whether the index for `key` is built, at least for the oldest and so most of the rows.
    pub fn has_index(&self, key: &IndexKey) -> bool {
        self.segments.first().is_none_or(|oldest| oldest.index_bytes(|id| id == key.id()) > 0)
    }

    /// Opens the index on the unique key or, if there is none, on whole rows.
    pub fn by_identity(&self, workers: Workers) -> Result<Lookup> {
        self.lookup(&self.layout.identity, true, workers)
    }

    /// What [`by_identity`](Self::by_identity) finds whole `rows` by.
    pub fn identity_of(&self, rows: &Batch) -> Result<Vec<ArrayRef>> {
        match self.unique_key() {
            [] => Ok(rows.columns.clone()),
            key => Ok(project(key, &rows.columns, rows.len())?.0),
        }
    }

    /// The stored rows that have one of the `count` identities `keys`.
    pub fn find(&self, keys: &[ArrayRef], count: usize, workers: Workers) -> Result<Vec<Matches>> {
        match self.rows {
            0 => Ok(Vec::new()),
            _ if self.unique_key().is_empty() => self.by_identity(workers)?.all(keys, count),
            _ => self.by_identity(workers)?.all_unique(keys, count),
        }
    }

    /// Some `columns` of the rows that [`find`](Self::find) gave, and the key that found each.
    pub fn gather(&self, found: &[Matches], columns: &[usize]) -> Result<(Vec<u32>, Batch)> {
        let gather = |m: &Matches| self.segments[m.segment].gather(&m.rows, columns);
        if let [only] = found {
            return Ok((only.probes.clone(), gather(only)?));
        }
        let rows = Batch::concat(found.iter().map(gather).collect::<Result<_>>()?)?;
        let empty = || Batch::empty(columns.iter().map(|&column| &self.fields()[column].ty));
        let probes = found.iter().flat_map(|matches| &matches.probes).copied().collect();
        Ok((probes, rows.unwrap_or_else(empty)))
    }

    /// The whole rows of one part of what [`find`](Self::find) gave.
    pub fn gather_whole(&self, found: &Matches, workers: Workers) -> Result<Batch> {
        self.segments[found.segment].rows().gather_whole(&found.rows, workers)
    }

    /// Removes rows that were found in this very version, with all their copies.
    pub fn remove(&mut self, found: &[Matches], workers: Workers) -> Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let segments = with_room(&mut self.segments);
        for matches in found {
            self.rows -= segments[matches.segment].delete(&matches.rows)?;
        }
        segments.retain(|segment| segment.live() > 0);
        let is_sparse = |it: &&mut Segment| it.live() * 2 < it.len() && it.len() > CRUMB;
        for segment in segments.iter_mut().filter(is_sparse) {
            let bytes = segment.size().bytes;
            *segment = Segment::merged(std::slice::from_ref(segment), None, bytes, workers)?;
        }
        Ok(())
    }

    /// Adds rows whose weights are positive.
    pub fn append(&mut self, rows: Batch, workers: Workers) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        require_addressable(rows.len())?;
        self.rows = add_weights(self.rows, rows.total_weight()?)?;
        let (segments, store) = (with_room(&mut self.segments), workers.store());
        let sizes = || segments.iter().rev().map(Segment::size);
        let (count, bytes) = if may_wait(rows.len(), segments.iter().rev().map(Segment::live)) {
            (0, 0)
        } else {
            let bytes = rows.columns.iter().map(|column| value_bytes(&**column)).sum();
            merged_with(Size { entries: rows.len(), bytes }, sizes(), &store)
        };
        let kept = segments.len() - count;
        let merged = match count {
            0 => Segment::new(rows, &store)?,
            _ => Segment::merged(&segments[kept..], Some(rows), bytes, workers)?,
        };
        segments.truncate(kept);
        segments.push(merged);
        Ok(())
    }

    /// Like [`append`](Self::append), for any number of rows. They are copied just once.
    pub fn extend(&mut self, mut rows: Spool, workers: Workers) -> Result<()> {
        if rows.fits(workers) {
            return rows.whole_by(workers)?.map_or(Ok(()), |rows| self.append(rows, workers));
        }
        require_addressable(rows.entries())?;
        self.rows = add_weights(self.rows, rows.total_weight()?)?;
        rows.stow(workers)?;
        let (segments, store) = (Arc::make_mut(&mut self.segments), workers.store());
        let new = Size { entries: rows.entries(), bytes: rows.bytes() };
        let (count, bytes) = merged_with(new, segments.iter().rev().map(Segment::size), &store);
        let mut merged = segments.split_off(segments.len() - count);
        merged.extend(rows.pieces().cloned().map(Segment::of));
        drop(rows);
        segments.push(Segment::merged(&merged, None, bytes, workers)?);
        Ok(())
    }

    /// Removes up to its weight in copies of each of the distinct, whole `rows`, and gives the
    /// number of copies of each that were not there.
    pub fn retract(&mut self, rows: &Batch, workers: Workers) -> Result<Vec<i64>> {
        self.retract_or_add(rows, rows.weights.to_vec(), workers)
    }

    /// Like [`retract`](Self::retract), for so many `wanted` copies. A negative number are added.
    fn retract_or_add(
        &mut self,
        rows: &Batch,
        mut wanted: Vec<i64>,
        workers: Workers,
    ) -> Result<Vec<i64>> {
        let mut found = Vec::new();
        // All of a segment's copies go and the surplus returns as one entry of the newest segment,
        // where the next retraction finds it without walking past the deleted ones.
        let lookup = self.by_identity(workers)?;
        lookup.each_while_wanted(
            &self.identity_of(rows)?,
            &mut wanted,
            &mut |matches, wanted| {
                let held = lookup.gather(&matches, &[])?;
                for (&probe, copies) in matches.probes.iter().zip(&held.weights) {
                    wanted[probe as usize] -= copies;
                }
                found.push(matches);
                Ok(())
            },
        )?;
        drop(lookup);
        self.remove(&found, workers)?;
        let surplus = (0..).zip(&wanted).filter(|(_, wanted)| **wanted < 0);
        let (surplus, copies): (Vec<u32>, Vec<i64>) = surplus.map(|(row, w)| (row, -w)).unzip();
        if !surplus.is_empty() {
            self.append(Batch::new(take_all(&rows.columns, &surplus)?, copies), workers)?;
        }
        Ok(wanted.into_iter().map(|missing| missing.max(0)).collect())
    }

    /// Adds a consolidated change, which retracts only rows that are here.
    pub fn apply(&mut self, change: &Batch, workers: Workers) -> Result<()> {
        if change.weights.iter().all(|&weight| weight > 0) {
            return self.append(change.clone(), workers);
        }
        let wanted = change.weights.iter().map(|&weight| multiply_weights(weight, -1));
        let missing = self.retract_or_add(change, wanted.collect::<Result<_>>()?, workers)?;
        if missing.iter().any(|&missing| missing > 0) {
            return Err(Error::internal("a row was retracted that had not been added"));
        }
        Ok(())
    }

    /// Names the indexes that are built, at least in part.
    pub fn index_ids(&self) -> Vec<Digest> {
        self.segments.iter().flat_map(Segment::index_ids).collect()
    }

    /// Whether it has an index other than the identity and those that are `known`.
    pub fn has_index_but(&self, known: &[Digest]) -> bool {
        self.index_ids().iter().any(|id| *id != self.layout.identity.id() && !known.contains(id))
    }

    /// Frees every index but the identity and those that `keep` names.
    pub fn retain_indexes(&self, keep: impl Fn(Digest) -> bool) {
        let keep = |id| id == self.layout.identity.id() || keep(id);
        self.segments.iter().for_each(|segment| segment.retain_indexes(keep));
    }

    /// Frees every index. The identity too is built again when it is needed.
    pub fn forget_indexes(&self) {
        self.segments.iter().for_each(|segment| segment.retain_indexes(|_| false));
    }

    /// The size of the rows and the identity index, in memory or not.
    pub fn bytes(&self) -> usize {
        let rows: usize = self.segments.iter().map(|segment| segment.rows().bytes).sum();
        rows + self
            .segments
            .iter()
            .map(|s| s.index_bytes(|id| id == self.layout.identity.id()))
            .sum::<usize>()
    }

    /// The size of those other indexes that `count` names.
    pub fn index_bytes(&self, count: impl Fn(Digest) -> bool) -> usize {
        let count = |id| id != self.layout.identity.id() && count(id);
        self.segments.iter().map(|segment| segment.index_bytes(count)).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use arrow_array::Int64Array;
    use arrow_array::cast::AsArray;
    use arrow_array::types::Int64Type;
    use everview_expr::Type;

    use super::*;

    fn contents(relation: &Relation) -> BTreeMap<i64, i64> {
        let mut bag = BTreeMap::new();
        for batch in relation.read(&[0]).unwrap() {
            let values = batch.columns[0].as_primitive::<Int64Type>().values();
            values.iter().zip(&batch.weights).for_each(|(v, w)| *bag.entry(*v).or_default() += w);
        }
        bag
    }

    #[test]
    fn a_version_never_skips_rows_that_only_a_later_one_deleted() {
        let fields = vec![Field::new("k", Type::Int64), Field::new("id", Type::Int64)];
        let rows = |ids: std::ops::Range<i64>, weight| {
            let (len, ids) = (ids.clone().count(), Int64Array::from_iter_values(ids));
            Batch::new(
                vec![Arc::new(Int64Array::from(vec![0; len])), Arc::new(ids)],
                vec![weight; len],
            )
        };
        let by_k = Arc::new(IndexKey::new(&["k".into()], &[], &[Expr::column(0, Type::Int64)]));
        let found = |relation: &Relation| {
            let lookup = relation.lookup(&by_k, true, Workers::ONE).unwrap();
            lookup.all(&rows(0..1, 1).columns[..1], 1).unwrap()[0].rows.len()
        };
        let mut relation = Relation::new(fields, Vec::new());
        relation.append(rows(0..9000, 1), Workers::ONE).unwrap();
        let mut versions = Vec::new();
        for start in [5000, 4000, 6000, 1000] {
            relation.apply(&rows(start..start + 1000, -1), Workers::ONE).unwrap();
            versions.push(relation.clone());
            assert!(versions.iter().rev().all(|version| found(version) as u64 == version.rows()));
        }
    }

    #[test]
    fn follows_a_model_and_leaves_old_versions_alone() {
        let mut relation = Relation::new(vec![Field::new("n", Type::Int64)], Vec::new());
        let mut model: BTreeMap<i64, i64> = BTreeMap::new();
        let mut versions = Vec::new();
        for step in 0..3000_i64 {
            let value = step * step % 211;
            let held = model.get(&value).copied().unwrap_or(0);
            let weight = if step % 3 == 0 && held > 0 { -(1 + step % held) } else { 1 + step % 2 };
            let change = Batch::new(vec![Arc::new(Int64Array::from(vec![value]))], vec![weight]);
            relation.apply(&change, Workers::ONE).unwrap();
            model.insert(value, held + weight);
            model.retain(|_, weight| *weight != 0);
            if step % 100 == 0 {
                versions.push((relation.clone(), model.clone()));
            }
        }
        for (relation, model) in versions {
            assert_eq!(contents(&relation), model);
            assert_eq!(relation.rows() as i64, model.values().sum::<i64>());
            assert!(relation.segments().len() <= 16);
        }
    }
}

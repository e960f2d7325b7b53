//! Builds a [`HashIndex`], on several threads if it is large.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::ArrayRef;
use everview_expr::{Result, cancel};

use crate::batch::coding::{KeyRange, Offsets};
use crate::batch::column::Column;
use crate::batch::directory::{Directory, Region, WARM_HASHES, estimate_distinct, sample};
use crate::index::hash_index::{HashIndex, Heads, Link, Shape};
use crate::index::paged_hash_index::EntrySorter;
use crate::index::ranks::Ranks;
use crate::storage::piece::Piece;
use crate::storage::rows::Rows;
use crate::{BATCH_ROWS, IndexKey, Workers, hash_rows};

/// The most that building an index takes for each row: its key, its code, its link and two slots.
const BUILDING_BYTES: usize = 32;
/// Each thread that fills a directory reads every hash, so more would gain little.
const MOST_REGIONS: usize = 8;

/// The entries for one stretch of a segment.
struct Entries {
    start: u32,
    /// The number of entries in earlier stretches.
    before: u32,
    /// Counted from `start`. `None` means every row.
    kept: Option<Vec<u32>>,
    len: usize,
    range: KeyRange,
    /// The keys, if they may be coded by their offsets. Otherwise they are hashed at once.
    integers: Option<ArrayRef>,
    hashes: Vec<u32>,
}

impl Entries {
    #[inline]
    fn row(&self, entry: usize) -> u32 {
        self.start + self.kept.as_ref().map_or(entry as u32, |kept| kept[entry])
    }

    /// Where the link of an entry is, in an index that `is_sparse` or not.
    #[inline]
    fn link(&self, entry: usize, is_sparse: bool) -> u32 {
        if is_sparse { self.before + entry as u32 } else { self.row(entry) }
    }

    /// Their `offsets` or, without those, their hashes.
    fn codes(&self, offsets: Option<Offsets>) -> Result<Vec<u32>> {
        cancel::check_after(self.len)?;
        match (&self.integers, offsets) {
            (Some(keys), Some(offsets)) => Ok(offsets.codes(&Column::of(keys)?, self.len)),
            (Some(keys), None) => hash_rows(std::slice::from_ref(keys), self.len),
            (None, _) => Ok(self.hashes.clone()),
        }
    }
}

impl HashIndex {
    /// The index of `rows` for `key`, whose columns are at `columns`.
    pub fn build(
        key: &IndexKey,
        rows: &Rows,
        columns: &[usize],
        workers: Workers,
    ) -> Result<Piece<Self>> {
        let is_single = key.key.len() == 1;
        let entries = |stretch: usize| {
            let stretch = rows.stretch(stretch);
            let (start, len) = (stretch.start as u32, stretch.len());
            let (kept, mut keys) = key.entries(&rows.values(stretch, columns)?, len)?;
            let (len, range) = (kept.as_ref().map_or(len, Vec::len), KeyRange::of(&keys));
            let integers = keys.pop_if(|key| is_single && key.data_type().is_primitive());
            let hashes = if integers.is_none() { hash_rows(&keys, len)? } else { Vec::new() };
            Ok(Entries { start, before: 0, kept, len, range, integers, hashes })
        };
        let mut shape =
            Shape { rows: rows.len, entries: 0, codes: 0, range: KeyRange::NONE, is_single };
        let store = workers.store();
        if !store.fits(rows.len * BUILDING_BYTES) {
            if is_single && key.key[0].ty().arrow().is_primitive() {
                let ranges = workers.map(rows.stretches(), |at| Ok(entries(at)?.range))?;
                shape.range = ranges.into_iter().fold(shape.range, KeyRange::union);
            }
            let (mut sorter, offsets) = (EntrySorter::new(&store), shape.offsets());
            for stretch in 0..rows.stretches() {
                let part = entries(stretch)?;
                shape.range = shape.range.union(part.range);
                sorter.extend(&part.codes(offsets)?, (0..part.len).map(|at| part.row(at)))?;
            }
            return sorter.finish(shape);
        }
        let mut parts = workers.map(rows.stretches(), entries)?;
        for part in &mut parts {
            part.before = shape.entries as u32;
            shape.entries += part.len;
            shape.range = shape.range.union(part.range);
        }
        let workers = if shape.entries > 2 * BATCH_ROWS { workers } else { workers.alone() };
        let (heads, links) = match shape.offsets() {
            Some(offsets) => listed(&mut shape, offsets, &parts, workers)?,
            None => hashed(&mut shape, &mut parts, workers)?,
        };
        let members = parts.iter().flat_map(|part| (0..part.len).map(move |at| part.row(at)));
        let index = Self::new(shape, heads, links, members);
        let bytes = index.shape.bytes();
        Piece::new(index, bytes, false, &store)
    }
}

/// The heads and links of an index whose keys are coded by their `offsets`.
fn listed(
    shape: &mut Shape,
    offsets: Offsets,
    parts: &[Entries],
    workers: Workers,
) -> Result<(Heads, Vec<u32>)> {
    let (mut in_use, mut slots) = (None, offsets.len());
    if !shape.is_crowded(offsets) {
        let mark = |set: &mut Ranks, part: usize| {
            parts[part].codes(Some(offsets))?.into_iter().for_each(|code| set.insert(code));
            Ok(())
        };
        // Each thread has a whole set, which is worth it only if that is small.
        let is_small = Ranks::bytes_for(slots) * workers.threads() <= 4 * shape.entries;
        let workers = if is_small { workers } else { workers.alone() };
        let sets = workers.fold(parts.len(), || Ranks::new(slots), mark)?;
        let mut set = sets.into_iter().reduce(Ranks::union).unwrap_or_else(|| Ranks::new(slots));
        shape.codes = set.count();
        if shape.is_ranked(offsets) {
            (in_use, slots) = (Some(set), shape.codes);
        }
    }
    let slots_of = |part: &Entries| {
        let mut slots = part.codes(Some(offsets))?;
        if let Some(in_use) = &in_use {
            slots.iter_mut().for_each(|slot| *slot = in_use.rank(*slot));
        }
        Ok(slots)
    };
    let shares = workers.at_hand().min(shape.entries / slots.max(1)).max(1);
    let (heads, links) = match shares == 1 && workers.at_hand() > 1 {
        true => chained_by_slots(shape, parts, slots, &slots_of, workers)?,
        false => chained_by_rows(shape, parts, slots, &slots_of, shares, workers)?,
    };
    if shape.is_crowded(offsets) {
        shape.codes = heads.iter().filter(|&&head| head != 0).count();
    }
    Ok((Heads::Listed(offsets, in_use, heads), links))
}

/// Where each entry's head is.
type SlotsOf<'a> = &'a (dyn Fn(&Entries) -> Result<Vec<u32>> + Sync);

/// Each thread reads all the keys, and chains those of some consecutive slots.
fn chained_by_slots(
    shape: &Shape,
    parts: &[Entries],
    slots: usize,
    slots_of: SlotsOf,
    workers: Workers,
) -> Result<(Vec<u32>, Vec<u32>)> {
    let (mut heads, links) = (vec![0; slots], SharedLinks::new(shape));
    let step = slots.div_ceil(workers.at_hand().min(MOST_REGIONS)).max(1);
    workers.each((0..).step_by(step).zip(heads.chunks_mut(step)).collect(), |(first, heads)| {
        let mut own = vec![(0, 0); BATCH_ROWS];
        for part in parts {
            let mut count = 0;
            for (entry, slot) in (0_u32..).zip(slots_of(part)?) {
                own[count] = (entry, slot.wrapping_sub(first));
                count += usize::from((own[count].1 as usize) < heads.len());
            }
            for &(entry, slot) in &own[..count] {
                heads[slot as usize] = links.push(part, entry as usize, heads[slot as usize]);
            }
        }
        Ok(())
    })?;
    Ok((heads, links.into_inner()))
}

/// The links of chains that different threads make.
struct SharedLinks {
    links: Vec<AtomicU32>,
    is_sparse: bool,
}

impl SharedLinks {
    fn new(shape: &Shape) -> Self {
        let links = Vec::from_iter((0..shape.links()).map(|_| AtomicU32::new(0)));
        Self { links, is_sparse: shape.is_sparse() }
    }

    /// Puts an `entry` of `part` before `head`, and gives the new head.
    #[inline]
    fn push(&self, part: &Entries, entry: usize, head: u32) -> u32 {
        if head != 0 {
            self.links[part.link(entry, self.is_sparse) as usize].store(head, Relaxed);
        }
        Link::to(part.row(entry), head != 0).0
    }

    fn into_inner(self) -> Vec<u32> {
        self.links.into_iter().map(AtomicU32::into_inner).collect()
    }
}

/// Each thread chains some consecutive rows, and those chains are then joined end to end.
fn chained_by_rows(
    shape: &Shape,
    parts: &[Entries],
    slots: usize,
    slots_of: SlotsOf,
    shares: usize,
    workers: Workers,
) -> Result<(Vec<u32>, Vec<u32>)> {
    let (is_sparse, mut links) = (shape.is_sparse(), vec![0; shape.links()]);
    let (mut tasks, mut rest) = (Vec::with_capacity(shares), &mut links[..]);
    for parts in parts.chunks(parts.len().div_ceil(shares).max(1)).rev() {
        let first = if is_sparse { parts[0].before } else { parts[0].start };
        let own;
        (rest, own) = rest.split_at_mut(rest.len().min(first as usize));
        tasks.push((parts, first, own));
    }
    let chained = workers.each(tasks, |(parts, first, links)| {
        // The link of the oldest row of each chain, if an earlier share may continue it.
        let (mut heads, mut tails) = (vec![0; slots], Vec::new());
        let has_earlier = parts[0].start > 0;
        for part in parts {
            for (entry, slot) in slots_of(part)?.into_iter().enumerate() {
                let (row, head) = (part.row(entry), &mut heads[slot as usize]);
                let place = part.link(entry, is_sparse);
                if has_earlier && *head == 0 {
                    tails.push((slot, place));
                }
                if let Some(link) = links.get_mut((place - first) as usize) {
                    *link = *head;
                }
                *head = Link::to(row, has_earlier || *head != 0).0;
            }
        }
        Ok((heads, tails))
    })?;
    let mut oldest_first = chained.into_iter().rev();
    let mut heads = oldest_first.next().map_or_else(|| vec![0; slots], |(heads, _)| heads);
    for (newer, tails) in oldest_first {
        for (slot, tail) in tails {
            let older = std::mem::replace(&mut heads[slot as usize], newer[slot as usize]);
            if older != 0 {
                links[tail as usize] = older;
            }
        }
    }
    Ok((heads, links))
}

/// Each thread fills one region of the directory.
fn hashed(shape: &mut Shape, parts: &mut [Entries], workers: Workers) -> Result<(Heads, Vec<u32>)> {
    let samples = workers.each(parts.iter_mut().collect(), |part| {
        if part.integers.is_some() {
            (part.hashes, part.integers) = (part.codes(None)?, None);
        }
        Ok(if shape.entries > BATCH_ROWS { sample(&part.hashes) } else { Vec::new() })
    })?;
    let expected = match shape.entries {
        few @ ..=BATCH_ROWS => few,
        many => many.min(estimate_distinct(samples.concat())),
    };
    let mut directory = Directory::with_capacity(expected);
    let (parts, links) = (&*parts, SharedLinks::new(shape));
    let fill = |region: &mut Region| {
        let (mut own, mut refused) = ([(0, 0); WARM_HASHES], Vec::new());
        for part in parts {
            cancel::check_after(part.len)?;
            for (start, hashes) in (0..).step_by(WARM_HASHES).zip(part.hashes.chunks(WARM_HASHES)) {
                let mut count = 0;
                for (entry, &hash) in (start..).zip(hashes) {
                    own[count] = (hash, entry);
                    count += usize::from(region.owns(hash));
                }
                region.warm(own[..count].iter().map(|(hash, _)| *hash));
                for &(hash, entry) in &own[..count] {
                    if !region.update(hash, |head| links.push(part, entry, head)) {
                        refused.push((part, entry));
                    }
                }
            }
        }
        Ok(refused)
    };
    let refused = directory.in_regions(workers.at_hand().min(MOST_REGIONS), workers, fill)?;
    for (part, entry) in refused.into_iter().flatten() {
        directory.update(part.hashes[entry], |head| links.push(part, entry, head));
    }
    shape.codes = directory.len();
    Ok((Heads::Hashed(directory), links.into_inner()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use everview_expr::{Expr, Field, Op, Type};

    use super::*;
    use crate::storage::piece::Paged;
    use crate::{Batch, Relation, Store};

    const ROWS: i64 = 70_000;

    #[test]
    fn every_layout_chains_the_rows_of_a_key_from_newest_to_oldest() {
        type Key = fn(i64) -> Option<i64>;
        let keys: [(Key, bool); 8] = [
            (Some, true),
            (|row| Some(row * 7919 % 1000 - 500), true),
            (|row| (row % 9 > 0).then_some(i64::MAX - row / 4 * 31), true),
            (|row| Some(i64::MIN + row * 7919 % ROWS * 13), true),
            (|row| Some(row % 2 * row), true),
            (|row| Some(row << 20), false),
            (|row| (row % 9 > 0).then_some((row % 20_000) << 40), false),
            (|_| None, false),
        ];
        let by_key = Arc::new(IndexKey::new(&["k".into()], &[], &[Expr::column(0, Type::Int64)]));
        for ((key, is_listed), limit) in
            keys.iter().flat_map(|it| [(it, usize::MAX), (it, 1 << 20)])
        {
            let store = Store::new(limit, None);
            let workers = Workers::new(3).in_store(&store);
            let column = Arc::new(Int64Array::from_iter((0..ROWS).map(key)));
            let mut relation = Relation::new(vec![Field::new("k", Type::Int64)], Vec::new());
            relation.append(Batch::ones(vec![column], ROWS as usize), workers).unwrap();
            let mut model = BTreeMap::from([None, Some(-501), Some(ROWS)].map(|it| (it, vec![])));
            (0..ROWS).rev().for_each(|row| model.entry(key(row)).or_default().push(row as u32));

            let sought: ArrayRef = Arc::new(Int64Array::from_iter(model.keys().copied()));
            let mut found = vec![Vec::new(); model.len()];
            let lookup = relation.lookup(&by_key, true, workers).unwrap();
            for matches in lookup.all(&[sought], model.len()).unwrap() {
                for (probe, row) in matches.probes.into_iter().zip(matches.rows) {
                    found[probe as usize].push(row);
                }
            }
            assert!(found.iter().eq(model.values()));
            if limit < usize::MAX {
                continue;
            }
            assert_eq!(lookup.is_surely_unique().unwrap(), found.iter().all(|it| it.len() <= 1));
            let piece = HashIndex::build(&by_key, relation.segments()[0].rows(), &[0], workers);
            let Piece::Small { value: built, .. } = piece.unwrap() else { unreachable!() };
            assert_eq!(matches!(built.heads, Heads::Listed(..)), *is_listed);
            let extent = store.spill(|output| built.write(output)).unwrap();
            assert!(HashIndex::read(&extent).unwrap().sorted().eq(built.sorted()));
        }
    }

    #[test]
    fn an_index_of_few_rows_has_links_for_those_alone() {
        const ROWS: i64 = 700_000;
        let column = |at| Expr::column(at, Type::Int64);
        let is_kept = Expr::new(Op::IsNull, vec![column(1)], Type::Bool);
        let by_key = Arc::new(IndexKey::new(&["k".into(), "n".into()], &[is_kept], &[column(0)]));
        let fields = vec![Field::new("k", Type::Int64), Field::new("n", Type::Int64)];
        let (store, is_kept) =
            (Store::new(usize::MAX, None), |row: &i64| row % 7 == 3 && *row > ROWS / 2);
        let workers = Workers::new(3).in_store(&store);
        for spacing in [1, 1 << 40] {
            let keys = Int64Array::from_iter_values((0..ROWS).map(|row| row % 1000 * spacing));
            let marks = Int64Array::from_iter((0..ROWS).map(|row| (!is_kept(&row)).then_some(0)));
            let rows = Batch::ones(vec![Arc::new(keys), Arc::new(marks)], ROWS as usize);
            let mut relation = Relation::new(fields.clone(), Vec::new());
            relation.append(rows, workers).unwrap();

            let sought: ArrayRef = Arc::new(Int64Array::from(vec![5 * spacing]));
            let found = relation.lookup(&by_key, true, workers).unwrap().all(&[sought], 1).unwrap();
            let expected = (0..ROWS).rev().filter(|row| row % 1000 == 5).filter(is_kept);
            assert!(found[0].rows.iter().map(|&row| i64::from(row)).eq(expected));

            let piece = HashIndex::build(&by_key, relation.segments()[0].rows(), &[0, 1], workers);
            let Piece::Small { value: built, bytes, .. } = piece.unwrap() else { unreachable!() };
            assert!(bytes < ROWS as usize);
            let extent = store.spill(|output| built.write(output)).unwrap();
            assert!(HashIndex::read(&extent).unwrap().sorted().eq(built.sorted()));
        }
    }
}

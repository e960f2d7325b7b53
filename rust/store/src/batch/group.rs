//! Numbers the distinct rows of some columns, in order of first occurrence of their hash.
//!
//! Rows are first grouped by hash alone, and then checked a column at a time. The rare row whose
//! hash belongs to another key is settled on its own.

use arrow_array::ArrayRef;
use everview_expr::{Result, Type, cancel};
use foldhash::HashMap;

use crate::batch::coding::{KeyRange, Offsets};
use crate::batch::column::{Column, ColumnBuilder};
use crate::batch::directory::{Directory, WARM_HASHES, estimate_distinct, sample};
use crate::batch::hash::hash_columns;
use crate::batch::packing::{flattened, unpack};
use crate::batch::require_addressable;

/// The groups within one set of columns.
pub struct Groups {
    /// The group of each row.
    pub of_row: Vec<u32>,
    /// The first row of each group, ascending.
    pub first_rows: Vec<u32>,
}

impl Groups {
    /// Groups the `rows` rows of `columns`.
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        if rows == 1 {
            return Ok(Self { of_row: vec![0], first_rows: vec![0] });
        }
        let columns = &flattened(columns)?;
        let columns = Column::all(columns)?;
        if let [column] = &columns[..]
            && let Some(offsets) = Offsets::covering(KeyRange::of_column(column), 4 * rows)
        {
            return Self::of_codes(offsets.codes(column, rows), offsets.len());
        }
        let hashes = hash_columns(&columns, rows);
        let mut directory = Directory::with_capacity(match rows {
            ..=crate::BATCH_ROWS => rows,
            _ => rows.min(estimate_distinct(sample(&hashes))),
        });
        let (mut of_row, mut first_rows) = guess(&mut directory, 0, &hashes)?;
        if first_rows.len() == rows {
            return Ok(Self { of_row, first_rows });
        }
        let mut same = vec![true; rows];
        for column in &columns {
            cancel::check_after(rows)?;
            let firsts = of_row.iter().map(|&group| first_rows[group as usize] as usize);
            column.compare(column, firsts.enumerate(), &mut same);
        }
        let mut collided: HashMap<u32, Vec<u32>> = HashMap::default();
        for row in (0..rows).filter(|&row| !same[row]) {
            let rivals = collided.entry(hashes[row]).or_default();
            let holds_row = |group: &&u32| {
                let first = first_rows[**group as usize] as usize;
                columns.iter().all(|column| column.get(row) == column.get(first))
            };
            of_row[row] = rivals.iter().find(holds_row).copied().unwrap_or_else(|| {
                rivals.push(first_rows.len() as u32);
                first_rows.push(row as u32);
                first_rows.len() as u32 - 1
            });
        }
        let mut groups = Self { of_row, first_rows };
        if !collided.is_empty() {
            groups.renumber_by_first_row();
        }
        Ok(groups)
    }

    /// Groups rows by their exact `codes`, which are below `count`.
    fn of_codes(mut codes: Vec<u32>, count: usize) -> Result<Self> {
        let (mut groups, mut first_rows) = (vec![0; count], Vec::new());
        for (row, code) in codes.iter_mut().enumerate() {
            cancel::check_at(row)?;
            let group = &mut groups[*code as usize];
            if *group == 0 {
                first_rows.push(row as u32);
                *group = first_rows.len() as u32;
            }
            *code = *group - 1;
        }
        Ok(Self { of_row: codes, first_rows })
    }

    fn renumber_by_first_row(&mut self) {
        self.first_rows.sort();
        let mut numbers = vec![0; self.first_rows.len()];
        for (number, &row) in (0..).zip(&self.first_rows) {
            numbers[self.of_row[row as usize] as usize] = number;
        }
        self.of_row.iter_mut().for_each(|group| *group = numbers[*group as usize]);
    }
}

/// Groups that carry over from one batch to the next. It keeps a copy of each key.
pub struct Grouper {
    directory: Directory,
    /// In its place while the key is one integer and they lie close: each code's group plus one.
    by_offset: Option<(Offsets, Vec<u32>)>,
    /// The number of groups at which hashed keys are next looked at for that.
    next_review: usize,
    types: Vec<Type>,
    /// Nested keys are packed.
    keys: Vec<ColumnBuilder>,
    /// For a hash that several keys share, the groups after the first.
    collided: HashMap<u32, Vec<u32>>,
    groups: usize,
}

impl Grouper {
    /// No groups yet, for keys of these types.
    pub fn new(types: &[Type]) -> Self {
        let flat = types.iter().map(|ty| if ty.is_nested() { &Type::Blob } else { ty });
        let keys = flat.map(|ty| ColumnBuilder::new(ty.arrow())).collect();
        Self {
            directory: Directory::with_capacity(0),
            by_offset: None,
            next_review: 0,
            types: types.to_vec(),
            keys,
            collided: HashMap::default(),
            groups: 0,
        }
    }

    /// The number of groups so far.
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// The group of each of the `rows` rows of `keys`, new keys getting new groups.
    pub fn assign(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        if keys.is_empty() {
            self.groups = self.groups.max(rows.min(1));
            return Ok(vec![0; rows]);
        }
        require_addressable(self.groups + rows)?;
        let keys = &flattened(keys)?;
        let keys = Column::all(keys)?;
        if let [key] = &keys[..]
            && let Some(of_row) = self.assign_by_offset(key, rows)
        {
            return Ok(of_row);
        }
        let hashes = hash_columns(&keys, rows);
        let (mut of_row, new_rows) = guess(&mut self.directory, self.groups as u32, &hashes)?;
        self.groups += new_rows.len();
        let mut same = vec![true; rows];
        for (stored, key) in self.keys.iter_mut().zip(&keys) {
            new_rows.iter().for_each(|&row| stored.push(key.get(row as usize)));
            let pairs = of_row.iter().map(|&group| group as usize).enumerate();
            key.compare(&stored.view(), pairs, &mut same);
        }
        if same.contains(&false) {
            for row in (0..rows).filter(|&row| !same[row]) {
                of_row[row] = self.settle(&keys, row, hashes[row]);
            }
        }
        Ok(of_row)
    }

    /// Like [`assign`](Self::assign), unless the keys are better hashed.
    fn assign_by_offset(&mut self, key: &Column, rows: usize) -> Option<Vec<u32>> {
        const FEW_ROWS: usize = 64;
        let covered = |by_offset: &Option<(Offsets, _)>| {
            let &(offsets, _) = by_offset.as_ref()?;
            Some(offsets.codes(key, rows)).filter(|codes| !codes.contains(&offsets.outside()))
        };
        let is_due = self.by_offset.is_some() || self.groups >= self.next_review && rows > FEW_ROWS;
        let mut of_row = covered(&self.by_offset).or_else(|| {
            is_due.then(|| self.review(key, rows))?;
            covered(&self.by_offset)
        })?;
        let (_, groups) = self.by_offset.as_mut()?;
        for (row, code) in of_row.iter_mut().enumerate() {
            let group = &mut groups[*code as usize];
            if *group == 0 {
                self.keys[0].push(key.get(row));
                self.groups += 1;
                *group = self.groups as u32;
            }
            *code = *group - 1;
        }
        Some(of_row)
    }

    /// Chooses how to find the groups so far and those of the `rows` of `key`. Between two reviews
    /// the groups or their range grow by some share, so all of them together cost little.
    fn review(&mut self, key: &Column, rows: usize) {
        let known = self.keys[0].view();
        let range = KeyRange::of_column(key).union(KeyRange::of_column(&known));
        self.next_review = 2 * self.groups + 1;
        if let Some(offsets) = Offsets::covering(range, 8 * (self.groups + 2 * rows)) {
            let offsets = offsets.widened();
            let mut groups = vec![0; offsets.len()];
            for (code, group) in offsets.codes(&known, self.groups).into_iter().zip(1..) {
                groups[code as usize] = group;
            }
            self.by_offset = Some((offsets, groups));
            (self.directory, self.collided) = (Directory::with_capacity(0), HashMap::default());
        } else if self.by_offset.take().is_some() {
            self.directory = Directory::with_capacity(self.groups);
            for (hash, group) in hash_columns(&[known], self.groups).into_iter().zip(0..) {
                match self.directory.get(hash) {
                    0 => drop(self.directory.update(hash, |_| group + 1)),
                    _ => self.collided.entry(hash).or_default().push(group),
                }
            }
        }
    }

    fn settle(&mut self, keys: &[Column], row: usize, hash: u32) -> u32 {
        let rivals = self.collided.entry(hash).or_default();
        let holds_row = |group: &&u32| {
            let mut columns = self.keys.iter().zip(keys);
            columns.all(|(stored, key)| stored.view().get(**group as usize) == key.get(row))
        };
        if let Some(&group) = rivals.iter().find(holds_row) {
            return group;
        }
        self.keys.iter_mut().zip(keys).for_each(|(stored, key)| stored.push(key.get(row)));
        rivals.push(self.groups as u32);
        self.groups += 1;
        self.groups as u32 - 1
    }

    /// The key of each group.
    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        let finish = |(keys, ty): (ColumnBuilder, &Type)| match ty.is_nested() {
            true => unpack(&keys.finish()?, &ty.arrow()),
            false => keys.finish(),
        };
        self.keys.into_iter().zip(&self.types).map(finish).collect()
    }
}

/// Each row's group going by hash alone, and the rows that began the groups from `known` up.
fn guess(directory: &mut Directory, known: u32, hashes: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
    let (mut of_row, mut new_rows) = (Vec::with_capacity(hashes.len()), Vec::new());
    for hashes in hashes.chunks(WARM_HASHES) {
        cancel::check_after(hashes.len())?;
        directory.warm(hashes);
        for &hash in hashes {
            let mut value = directory.get(hash);
            if value == 0 {
                new_rows.push(of_row.len() as u32);
                value = directory.update(hash, |_| known + new_rows.len() as u32);
            }
            of_row.push(value - 1);
        }
    }
    Ok((of_row, new_rows))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};
    use foldhash::HashSet;

    use super::*;
    use crate::hash_rows;

    #[test]
    fn integers_keep_their_groups_as_they_spread_out_and_fill_in() {
        for least in [i64::MIN, -70_000, i64::MAX - 400_000] {
            let (mut grouper, mut model) = (Grouper::new(&[Type::Int64]), HashMap::default());
            let mut forms = Vec::new();
            for (span, rows) in
                [(100, 200), (3000, 900), (400_000, 500), (400_000, 60_000), (400_000, 100)]
            {
                let key = |i: i64| (i % 97 != 0).then(|| least + i * 7919 % span);
                let keys = Int64Array::from_iter((0..rows).map(key));
                let groups = grouper.assign(&[Arc::new(keys.clone())], rows as usize).unwrap();
                for (key, group) in keys.iter().zip(groups) {
                    assert_eq!(*model.entry(key).or_insert(group), group);
                }
                assert_eq!(grouper.groups(), model.len());
                forms.push(grouper.by_offset.is_some());
            }
            assert_eq!(forms, [true, true, false, false, true]);
        }
    }

    #[test]
    fn keys_that_share_a_hash_stay_apart() {
        let distinct = 300_000;
        let text: StringArray =
            (0..2 * distinct).map(|i| Some(format!("k{}", i % distinct))).collect();
        let keys =
            [arrow_array::LargeStringArray::from_iter(text.iter())].map(|a| Arc::new(a) as _);
        let hashes: HashSet<u32> = hash_rows(&keys, 2 * distinct).unwrap().into_iter().collect();
        assert!(hashes.len() < distinct, "this many keys should collide");

        let groups = Groups::of(&keys, 2 * distinct).unwrap();
        assert!(groups.first_rows.iter().copied().eq(0..distinct as u32));
        assert_eq!(groups.of_row[..distinct], groups.of_row[distinct..]);

        let mut grouper = Grouper::new(&[Type::Text]);
        let of_row = grouper.assign(&keys, 2 * distinct).unwrap();
        assert_eq!(grouper.groups(), distinct);
        assert_eq!(of_row[..distinct], of_row[distinct..]);
    }
}

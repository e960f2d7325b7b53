//! Numbers the distinct rows of some columns, in order of first occurrence of their hash.
//!
//! Rows are first grouped by hash alone, and then checked a column at a time. The rare row whose
//! hash belongs to another key is settled on its own.

use arrow_array::ArrayRef;
use everview_expr::{Result, Type, cancel};
use foldhash::HashMap;

use crate::batch::require_addressable;
use crate::column::{Column, ColumnBuilder};
use crate::directory::{Directory, WARM_HASHES};
use crate::hash_rows;
use crate::packing::{flattened, unpack};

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
        let (hashes, columns) = (hash_rows(columns, rows)?, Column::all(columns)?);
        let mut directory = Directory::with_capacity(rows.min(crate::BATCH_ROWS));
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
        let (hashes, keys) = (hash_rows(keys, rows)?, Column::all(keys)?);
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

    use arrow_array::StringArray;
    use foldhash::HashSet;

    use super::*;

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

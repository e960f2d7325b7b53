//! State under a tiny limit, and through checkpoints, against the same state with no limit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, LargeStringArray};
use everview_expr::{ErrorKind, Expr, Field, Result, Type};
use tempfile::TempDir;

use crate::storage::piece::{Form, Piece};
use crate::*;

const TINY: usize = 32 << 10;
const GROUPS: i64 = 37;

fn limited(limit: usize) -> (Store, Workers) {
    let store = Store::new(limit, None);
    let workers = Workers::new(2).in_store(&store);
    (store, workers)
}

fn scrambled(number: i64) -> i64 {
    ((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) as i64
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn empty() -> Relation {
    let types =
        [("id", Type::Int64), ("group", Type::Int64), ("end", Type::Int64), ("note", Type::Text)];
    Relation::new(types.map(|(name, ty)| Field::new(name, ty)).into(), Vec::new())
}

/// Every column follows from the id.
fn rows(ids: &[i64], weight: i64) -> Batch {
    let note = |&id: &i64| (id % 5 != 0).then(|| "é".repeat(scrambled(id) as usize % 40));
    let columns = vec![
        numbers(ids.iter().copied()),
        numbers(ids.iter().map(|id| id % GROUPS)),
        numbers(ids.iter().map(|&id| id + scrambled(id) % 50)),
        Arc::new(ids.iter().map(note).collect::<LargeStringArray>()),
    ];
    Batch::new(columns, vec![weight; ids.len()])
}

fn filled(len: i64, workers: Workers) -> Relation {
    let mut relation = empty();
    relation.append(rows(&Vec::from_iter(0..len), 1), workers).unwrap();
    relation
}

/// The copies of each id, having checked the other columns.
fn bag(batches: impl IntoIterator<Item = Batch>) -> BTreeMap<i64, i64> {
    let mut bag = BTreeMap::new();
    for batch in batches {
        let ids = batch.columns[0].as_primitive::<Int64Type>().values();
        assert_eq!(batch.columns, rows(ids, 1).columns);
        ids.iter()
            .zip(&batch.weights)
            .for_each(|(id, weight)| *bag.entry(*id).or_default() += weight);
    }
    bag.retain(|_, weight| *weight != 0);
    bag
}

fn contents(relation: &Relation) -> Result<BTreeMap<i64, i64>> {
    let chunks = (0..relation.chunks()).map(|at| relation.read_chunk(at, relation.every_column()));
    Ok(bag(chunks.collect::<Result<Vec<_>>>()?))
}

fn names() -> Vec<String> {
    empty().fields().iter().map(|field| field.name.clone()).collect()
}

fn column(position: usize) -> Expr {
    Expr::column(position, Type::Int64)
}

fn in_group(relation: &Relation, group: i64, workers: Workers) -> Result<BTreeMap<i64, i64>> {
    let key = Arc::new(IndexKey::new(&names(), &[], &[column(1)]));
    let found = relation.lookup(&key, true, workers)?.all(&[numbers([group, -1])], 2)?;
    Ok(bag([relation.gather(&found, relation.every_column())?.1]))
}

/// The rows whose span from `id` to `end` holds `point`.
fn holding(relation: &Relation, point: i64, workers: Workers) -> Result<BTreeMap<i64, i64>> {
    let key = IndexKey::ordered(&names(), &[], &[], &column(0), Some((&column(2), false)));
    let lookup = RangeLookup::open(relation, &Arc::new(key), true, workers)?;
    let (values, mut found) = (&numbers([point]), Vec::new());
    let bound = Some(Bound { values, strict: false });
    let ranges = lookup.ranges(&Batch::ones(Vec::new(), 1), [None, bound, bound], false)?;
    lookup.each(&ranges, &mut |matches| {
        lookup.gather(&matches, relation.every_column()).map(|rows| found.push(rows))
    })?;
    Ok(bag(found))
}

fn assert_searches(relation: &Relation, model: &BTreeMap<i64, i64>, seed: i64, workers: Workers) {
    let among = |keep: &dyn Fn(i64) -> bool| {
        BTreeMap::from_iter(model.clone().into_iter().filter(|&(id, _)| keep(id)))
    };
    let (group, point) = (seed % GROUPS, scrambled(seed) % 5000);
    assert_eq!(in_group(relation, group, workers).unwrap(), among(&|id| id % GROUPS == group));
    let holds = |id| (id..=id + scrambled(id) % 50).contains(&point);
    assert_eq!(holding(relation, point, workers).unwrap(), among(&holds));
}

#[test]
fn every_version_of_a_spilled_relation_follows_a_model() {
    let (store, workers) = limited(TINY);
    let (mut relation, mut model, mut versions) = (empty(), BTreeMap::new(), Vec::new());
    for step in 0..120 {
        let count = [1, 3, 40, 900][scrambled(step) as usize % 4];
        let mut ids = Vec::from_iter((0..count).map(|at| scrambled(step * 1000 + at) % 5000));
        ids.sort_unstable();
        ids.dedup();
        let weight = [1, -1, 2, -1, 1][step as usize % 5];
        ids.retain(|id| weight > 0 || model.contains_key(id));
        relation.apply(&rows(&ids, weight), workers).unwrap();
        ids.iter().for_each(|&id| *model.entry(id).or_default() += weight);
        model.retain(|_, weight| *weight != 0);
        assert_searches(&relation, &model, step, workers);
        assert!(store.resident_bytes() <= TINY && relation.segments().len() < 20);
        versions.extend((step % 20 == 19).then(|| (relation.clone(), model.clone())));
    }
    assert!(store.spilled_bytes() > 5 * TINY as u64);
    for (relation, model) in &versions {
        assert_eq!(contents(relation).unwrap(), *model);
        assert_searches(relation, model, 1, workers);
    }
    drop((relation, versions));
    assert_eq!(store.spilled_bytes(), 0);
}

fn run(values: impl Iterator<Item = i64>, weight: i64) -> Run {
    let mut keys = Keys::default();
    values.for_each(|value| keys.push(&[&[value as u8 % 3], &value.to_be_bytes()[..]].concat()));
    Run::sorted(&keys, &vec![weight; keys.len()], Workers::ONE).unwrap()
}

fn ranked(trace: &Trace, prefix: &[u8], start: i64) -> (i64, i64, Vec<(Vec<u8>, i64)>) {
    let (reader, mut keys) = (trace.reader(), Vec::new());
    let range = reader.with_prefix(prefix).unwrap();
    range.each(start, start + 200, &mut |key, copies| keys.push((key.to_vec(), copies))).unwrap();
    let cut = keys.last().map_or(&[][..], |(key, _)| key);
    (range.weight(), range.rank(|key| key < cut).unwrap(), keys)
}

#[test]
fn a_spilled_trace_ranks_as_one_in_memory() {
    let (store, workers) = limited(TINY);
    let (mut spilled, mut held) = (Trace::default(), Trace::default());
    for step in 0..150 {
        // Every third step takes back what the step before the last added.
        let (origin, weight) = if step % 3 == 2 { (step - 2, -1) } else { (step, 1) };
        let count = [1, 20, 1500][scrambled(origin) as usize % 3];
        let change =
            Arc::new(run((0..count).map(|at| scrambled(origin * 2000 + at) % 40_000), weight));
        held.add(change.clone(), Workers::ONE).unwrap();
        match step % 7 {
            0 => spilled.add_parts([Ok(change)].into_iter(), workers).unwrap(),
            _ => spilled.add(change, workers).unwrap(),
        }
        for prefix in [&[][..], &[step as u8 % 4]] {
            let start = scrambled(step) % (1 + held.weight() / 3);
            assert_eq!(ranked(&spilled, prefix, start), ranked(&held, prefix, start));
        }
        assert!(store.resident_bytes() <= TINY);
    }
    assert!(store.spilled_bytes() > 5 * TINY as u64);
}

#[test]
fn a_spool_of_single_rows_leaves_memory() {
    let ((store, workers), mut spool) = (limited(1 << 20), Spool::default());
    (0..20_000).for_each(|id| spool.push(rows(&[id], 1), workers).unwrap());
    assert!(store.spilled_bytes() > 0);
    assert_eq!(bag(spool.batches().map(Result::unwrap)), (0..20_000).map(|id| (id, 1)).collect());
}

#[test]
fn a_piece_that_is_read_comes_back_once_there_is_room() {
    let (store, workers) = limited(1 << 20);
    let relation = filled(2000, workers);
    let crowd = Vec::from_iter((0..200).map(|_| filled(500, workers)));
    drop(crowd);
    let before = store.resident_bytes();
    (0..2).for_each(|_| assert_eq!(contents(&relation).unwrap().len(), 2000));
    assert!(store.resident_bytes() >= before + relation.bytes());
}

#[test]
fn a_piece_that_keeps_being_read_displaces_idle_ones_but_no_busy_one() {
    let (store, _) = limited(1 << 20);
    let column = |rows| Piece::counted(numbers(0..rows), 8 * rows as usize, false, &store).unwrap();
    let is_in_memory = |piece: &Piece<ArrayRef>| matches!(piece.form_as_is(), Form::Memory(_));
    let (large, crowd) = (column(10_000), Vec::from_iter((0..92).map(|_| column(1000))));
    let read_beside = |busy: &[Piece<ArrayRef>]| {
        for row in 0..5000 {
            busy.iter().for_each(|piece| drop(piece.form()));
            assert_eq!(&large.form().gather(&[row]).unwrap(), &numbers([row.into()]));
        }
    };
    read_beside(&crowd);
    assert!(!is_in_memory(&large) && crowd.iter().all(is_in_memory));
    read_beside(&crowd[40..]);
    assert!(is_in_memory(&large) && crowd[40..].iter().all(is_in_memory));
}

#[test]
fn of_pieces_that_are_about_as_large_the_idle_one_spills() {
    let (store, _) = limited(1 << 20);
    let column = |rows| Piece::counted(numbers(0..rows), 8 * rows as usize, false, &store).unwrap();
    let is_in_memory = |piece: &Piece<ArrayRef>| matches!(piece.form_as_is(), Form::Memory(_));
    let [busy, idle, small] = [40_000, 30_000, 1000].map(column);
    drop(busy.form());
    let new = column(30_000);
    assert_eq!([&busy, &idle, &small, &new].map(is_in_memory), [true, false, true, true]);
}

struct Checkpoints {
    temporary: TempDir,
    folder: Arc<dyn Folder>,
    files: Vec<SavedFile>,
    count: usize,
}

impl Checkpoints {
    fn new() -> Self {
        let temporary = TempDir::new().unwrap();
        let folder = Arc::new(DiskFolder::new(temporary.path()));
        Self { temporary, folder, files: Vec::new(), count: 0 }
    }

    /// What `save` gives, and the bytes that were written. Files no longer needed are removed.
    fn save<T>(&mut self, store: &Store, save: impl FnOnce(&mut Saver) -> Result<T>) -> (T, u64) {
        self.count += 1;
        let stem = format!("{:06}", self.count);
        let mut saver = store.saver(self.folder.clone(), &stem);
        let (described, saved) = (save(&mut saver).unwrap(), saver.finish().unwrap());
        self.files = saved.files().to_vec();
        saved.adopt();
        let mut unneeded = self.folder.list().unwrap();
        unneeded.retain(|name| self.files.iter().all(|file| file.name != *name));
        unneeded.iter().for_each(|name| self.folder.remove(name).unwrap());
        let new = self.files.iter().filter(|file| file.name.starts_with(&stem));
        (described, new.map(|file| file.len).sum())
    }

    fn loader(&self, store: &Store) -> Loader {
        store.loader(&*self.folder, &self.files)
    }

    fn path(&self, name: &str) -> impl AsRef<Path> + use<> {
        self.temporary.path().join(name)
    }
}

#[test]
fn a_checkpoint_writes_only_what_is_new_and_is_read_on_demand() {
    for limit in [TINY, 1 << 30] {
        let ((store, workers), mut checkpoints) = (limited(limit), Checkpoints::new());
        let (mut relation, mut trace, mut spool) =
            (filled(5000, workers), Trace::default(), Spool::default());
        let mut model = contents(&relation).unwrap();
        trace.add(run(0..5000, 1), workers).unwrap();
        spool.push(rows(&Vec::from_iter(0..3000), -1), workers).unwrap();
        // The few batches that it merely holds are written by every checkpoint.
        spool.stow(workers).unwrap();
        let mut first_size = None;
        for step in 0..40 {
            relation.apply(&rows(&[step * 7], -1), workers).unwrap();
            relation.apply(&rows(&[step + 5000], 2), workers).unwrap();
            model.remove(&(step * 7));
            model.insert(step + 5000, 2);
            trace.add(run(step..step + 1, -1), workers).unwrap();
            spool.push(rows(&[step], 1), workers).unwrap();
            assert_searches(&relation, &model, step, workers);
            let (saved, size) = checkpoints.save(&store, |saver| {
                Ok((
                    relation.save(saver, Role::Data)?,
                    trace.save(saver)?,
                    spool.save(saver, Role::Data)?,
                ))
            });
            assert!(
                first_size.is_none_or(|first| size < first / 8) && checkpoints.files.len() < 30
            );
            first_size.get_or_insert(size);
            if step % 13 == 0 {
                let (store, workers) = limited(limit);
                let loader = &mut checkpoints.loader(&store);
                let relation = empty().load(&saved.0, loader).unwrap();
                let (loaded_trace, loaded_spool) = (
                    Trace::load(&saved.1, loader),
                    Spool::load(&saved.2, relation.fields(), loader),
                );
                assert!(store.resident_bytes() < 4096 && relation.index_bytes(|_| true) > 0);
                assert_searches(&relation, &model, step, workers);
                assert_eq!(contents(&relation).unwrap(), model);
                assert_searches(&relation, &model, step + 1, workers);
                assert_eq!(ranked(&loaded_trace.unwrap(), &[1], 0), ranked(&trace, &[1], 0));
                assert_eq!(
                    bag(loaded_spool.unwrap().whole().unwrap()),
                    bag(spool.whole().unwrap())
                );
            }
        }
    }
}

#[test]
fn a_column_of_a_table_is_an_arrow_stream() {
    let ((store, workers), mut checkpoints) = (limited(TINY), Checkpoints::new());
    let relation = filled(3000, workers);
    checkpoints.save(&store, |saver| relation.save(saver, Role::Data));
    let bytes = std::fs::read(checkpoints.path("000001.data")).unwrap();
    let stream = bytes.strip_prefix(b"everview data 1\n").unwrap();
    let batches = arrow_ipc::reader::StreamReader::try_new(stream, None).unwrap();
    let ids =
        batches.flat_map(|it| it.unwrap()["values"].as_primitive::<Int64Type>().values().to_vec());
    assert!(ids.eq(0..3000));
}

#[test]
fn a_changed_byte_is_an_error_that_names_its_file_or_changes_nothing() {
    let ((store, workers), mut checkpoints) = (limited(TINY), Checkpoints::new());
    let mut relation = filled(300, workers);
    relation.apply(&rows(&[4], -1), workers).unwrap();
    let read = |relation: &Relation, workers| {
        let groups = (0..GROUPS).map(|group| in_group(relation, group, workers));
        Ok((
            contents(relation)?,
            groups.collect::<Result<Vec<_>>>()?,
            holding(relation, 90, workers)?,
        ))
    };
    let expected: Result<_> = read(&relation, workers);
    let expected = expected.unwrap();
    let (saved, _) = checkpoints.save(&store, |saver| relation.save(saver, Role::Data));
    for name in ["000001.data", "000001.cache"] {
        let (sound, mut errors) = (std::fs::read(checkpoints.path(name)).unwrap(), 0);
        for position in (0..sound.len()).step_by(sound.len() / 60) {
            let mut bytes = sound.clone();
            bytes[position] ^= 4;
            std::fs::write(checkpoints.path(name), bytes).unwrap();
            let (store, workers) = limited(TINY);
            let loaded = empty().load(&saved, &mut checkpoints.loader(&store));
            match loaded.clone().and_then(|relation| read(&relation, workers)) {
                Ok(found) => assert!(found == expected),
                Err(error) => {
                    assert!(error.kind() == ErrorKind::Storage && error.message().contains(name));
                    errors += 1;
                    // An index that was found damaged is built again.
                    assert!(
                        name.ends_with("data")
                            || read(&loaded.unwrap(), workers).unwrap() == expected
                    );
                }
            }
        }
        assert!(errors > 10, "{errors} in {name}");
        std::fs::write(checkpoints.path(name), sound).unwrap();
    }
}

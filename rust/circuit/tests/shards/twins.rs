//! An embedded circuit and a sharded one on threads, with the same tables and random changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};

use everview_circuit::{Change, Circuit, ViewChange};
use everview_expr::{Error, Expr, Field, Result, Type, Value, array_of};
use everview_plan::{Catalog, Query, Source};
use everview_sql::{Parameters, Statement, bind, parse};
use everview_store::peers::{self, Peers};
use everview_store::{Batch, Relation, Spool, Workers};
use parking_lot::Mutex;

pub const ONE: Workers = Workers::ONE;
/// Each has the columns `id`, `k`, `v`, `f` and `s`, and so many leading ones in its primary key.
const TABLES: [(&str, usize); 4] = [("a", 1), ("b", 1), ("c", 2), ("bag", 0)];

/// Rows, as text, with their weights.
pub type Bag = BTreeMap<String, i64>;

pub fn bag(batches: impl Iterator<Item = Result<Batch>>) -> Bag {
    let mut bag = Bag::new();
    for rows in batches.map(Result::unwrap) {
        for row in 0..rows.len() {
            let values = Vec::from_iter(rows.columns.iter().map(|column| Value::at(column, row)));
            *bag.entry(format!("{values:?}")).or_default() += rows.weights[row];
        }
    }
    bag.retain(|_, weight| *weight != 0);
    bag
}

fn fields() -> Vec<Field> {
    let types = [Type::Int64, Type::Int64, Type::Int64, Type::Float64, Type::Text];
    ["id", "k", "v", "f", "s"].into_iter().zip(types).map(|(n, ty)| Field::new(n, ty)).collect()
}

impl Catalog for Twins {
    fn source(&self, name: &str) -> Result<Source> {
        let fields = self.embedded.rows_despite_failures(name)?.fields().into();
        Ok(Source { name: name.into(), fields, table: None })
    }
}

/// A worker that has finished closes its channels, so one that waits for it fails.
struct Channels {
    rank: usize,
    to: Vec<Sender<Spool>>,
    from: Mutex<Vec<Receiver<Spool>>>,
    rounds: Arc<AtomicUsize>,
}

impl Peers for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.to.len()
    }

    fn exchange(&self, shares: Vec<Spool>) -> Result<Vec<Spool>> {
        self.rounds.fetch_add(usize::from(self.rank == 0), Relaxed);
        self.to.iter().zip(shares).for_each(|(to, share)| _ = to.send(share));
        let left = |_| Error::internal("a worker has left");
        self.from.lock().iter().map(|from| from.recv().map_err(left)).collect()
    }
}

pub struct Twins {
    pub embedded: Circuit,
    pub shards: Vec<Circuit>,
    /// The rows of each table, with the worker that has each if the table has no key.
    rows: [Vec<(Vec<Value>, usize)>; 4],
    random: u64,
    rounds: Arc<AtomicUsize>,
}

impl Twins {
    pub fn new(workers: usize, seed: u64) -> Self {
        let mut embedded = Circuit::default();
        for (name, key) in TABLES {
            let key = (0..key).map(|column| Expr::column(column, Type::Int64)).collect();
            embedded.add_table(name, Relation::new(fields(), key));
        }
        let (shards, rows, rounds) =
            (vec![embedded.clone(); workers], <_>::default(), <_>::default());
        Self { embedded, shards, rows, random: seed, rounds }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) as usize % bound
    }

    /// The rounds that were held since this was last asked.
    pub fn rounds(&self) -> usize {
        self.rounds.swap(0, Relaxed)
    }

    /// Runs `work` on all shards at once.
    pub fn each<T: Send>(
        &mut self,
        work: impl Fn(usize, &mut Circuit) -> Result<T> + Sync,
    ) -> Vec<T> {
        let mut to = vec![Vec::new(); self.shards.len()];
        let mut receiver = |sender: usize| {
            let (sending, receiving) = channel();
            to[sender].push(sending);
            receiving
        };
        let ranks = 0..self.shards.len();
        let from =
            Vec::from_iter(ranks.clone().map(|_| ranks.clone().map(&mut receiver).collect()));
        let results: Vec<Result<T>> = std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (((rank, shard), to), from) in ranks.zip(&mut self.shards).zip(to).zip(from) {
                let (from, rounds, work) = (Mutex::new(from), self.rounds.clone(), &work);
                let peers = Arc::new(Channels { rank, to, from, rounds });
                threads.push(scope.spawn(move || peers::among(Some(peers), || work(rank, shard))));
            }
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let errors = Vec::from_iter(results.iter().filter_map(|it| it.as_ref().err()));
        assert!(errors.is_empty(), "{errors:?}");
        results.into_iter().flatten().collect()
    }

    pub fn bind(&self, sql: &str) -> Query {
        match bind(&parse(sql).unwrap()[0], self, &Parameters::None) {
            Ok(Statement::Query(query)) => query.canonical().unwrap(),
            other => panic!("{sql}: {other:?}"),
        }
    }

    pub fn define(&mut self, name: &str, sql: &str) {
        let query = self.bind(sql);
        let mut fields = query.fields();
        fields.extend(
            query.plan.types()[fields.len()..].iter().map(|ty| Field::new("HIDDEN", ty.clone())),
        );
        let define = |circuit: &mut Circuit| {
            circuit.set_quarantining(name, true);
            circuit.define_view(name, &query.plan, fields.clone(), ONE)
        };
        define(&mut self.embedded).unwrap();
        self.each(|_, shard| define(shard));
    }

    pub fn explain(&mut self, sql: &str) -> String {
        let query = self.bind(sql);
        self.each(|_, shard| shard.explain(&query, false, ONE))[0].text()
    }

    fn random_row(&mut self, ids: usize) -> Vec<Value> {
        let int = |value: usize| Value::Int(value as _);
        let floats = [-0.0, 0.0, 0.1, 1e18, -2.5, f64::NAN];
        let mut row = vec![int(self.below(ids)), int(self.below(8)), int(self.below(30))];
        row.push(Value::Float(floats[self.below(floats.len())]));
        row.push(Value::Text(["", "x", "yy", "a longer text"][self.below(4)].into()));
        if let Some(cell) = row.get_mut(2 + self.below(12)) {
            *cell = Value::Null;
        }
        row
    }

    /// Deletes and inserts rows in each named table, steps both, and compares the views' changes.
    pub fn change(&mut self, edits: &[(&str, usize, usize)]) {
        let (workers, mut whole, mut shares) = (self.shards.len(), Vec::new(), Vec::new());
        for &(name, deletes, inserts) in edits {
            let table = TABLES.iter().position(|it| it.0 == name).unwrap();
            let (key, mut changed) = (TABLES[table].1, Vec::new());
            for _ in 0..deletes.min(self.rows[table].len()) {
                let at = self.below(self.rows[table].len());
                changed.push((self.rows[table].swap_remove(at), -1));
            }
            for _ in 0..inserts {
                let row = (self.random_row(20 + 2 * self.rows[table].len()), self.below(workers));
                if key == 0 || self.rows[table].iter().all(|it| it.0[..key] != row.0[..key]) {
                    self.rows[table].push(row.clone());
                    changed.push((row, 1));
                }
            }
            let column = |(at, field): (usize, &Field)| {
                array_of(&field.ty, &Vec::from_iter(changed.iter().map(|it| it.0.0[at].clone())))
            };
            let weights = Vec::from_iter(changed.iter().map(|it| it.1));
            let rows = Batch::new(fields().iter().enumerate().map(column).collect(), weights);
            let held_by = |rank| rows.filter(|row| changed[row].0.1 == rank).unwrap();
            shares.push(match key {
                0 => (0..workers).map(held_by).collect(),
                _ => peers::deal(&rows, &rows.columns[..key], workers).unwrap(),
            });
            whole.push(rows);
        }
        let step = |circuit: &mut Circuit, differences: Vec<Batch>| {
            let mut tables = Vec::new();
            for (&(name, ..), difference) in edits.iter().zip(differences) {
                let (mut rows, difference) =
                    (circuit.rows(name)?.clone(), difference.consolidated()?);
                rows.apply(&difference, ONE)?;
                tables.push((name, rows, Spool::from(difference)));
            }
            let changes = tables.iter().map(|(name, rows, difference)| Change {
                name,
                rows,
                difference: difference.clone(),
            });
            circuit.step(changes.collect(), ONE)
        };
        let expected = step(&mut self.embedded, whole).unwrap();
        let share_of =
            |rank: usize| shares.iter().map(|it: &Vec<Batch>| it[rank].clone()).collect();
        let found = self.each(|rank, shard| step(shard, share_of(rank)));
        for view in self.embedded.names().1 {
            let of_view = |all: &[ViewChange]| {
                Vec::from_iter(
                    all.iter().filter(|it| it.name == view).flat_map(|it| it.difference.batches()),
                )
            };
            let found = bag(found.iter().flat_map(|all| of_view(all)));
            assert_eq!(found, bag(of_view(&expected).into_iter()), "the change of {view}");
        }
    }

    /// The view has the same rows and failed rows in both, and each shard has the right ones.
    pub fn compare(&mut self, view: &str) {
        let all = |rows: &Relation| rows.read(rows.every_column()).unwrap();
        let mut found = Vec::new();
        for (rank, shard) in self.shards.iter().enumerate() {
            let rows = shard.rows(view).unwrap();
            let dealt = Spool::from(all(rows)).dealt(&rows.placement(), self.shards.len(), ONE);
            assert_eq!(dealt.unwrap()[rank].entries(), rows.entries(), "the placement of {view}");
            found.extend(all(rows));
        }
        assert!(found.iter().flat_map(|rows| &rows.weights).all(|&weight| weight > 0));
        let expected = all(self.embedded.rows(view).unwrap());
        assert_eq!(bag(found.into_iter().map(Ok)), bag(expected.into_iter().map(Ok)), "{view}");
        let failed = self.each(|_, shard| shard.quarantined(view)).concat();
        assert_eq!(
            format!("{failed:?}"),
            format!("{:?}", self.embedded.quarantined(view).unwrap())
        );
    }
}

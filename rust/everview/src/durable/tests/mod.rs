//! Crashes and errors at every file operation of commits, merges, checkpoints and recovery.
//!
//! `EVERVIEW_SEEDS` says how many scripts are crashed; the default is one.

mod simulated;

use std::sync::Arc;

use everview_expr::{ErrorKind, Result};

use self::simulated::{Disk, Random, SimulatedFolder};
use crate::{Database, Options, Parameters};

const CHECKPOINT: &str = "checkpoint";

/// Each is one commit, or a checkpoint. The inserts make segments and runs merge.
fn script(random: &mut Random) -> Vec<String> {
    let mut steps = vec![
        "BEGIN;
         CREATE TABLE t (id INT PRIMARY KEY, g INT, s TEXT);
         CREATE TABLE u AS SELECT range::INT AS g FROM range(3);
         CREATE MATERIALIZED VIEW most AS SELECT g, max(id) FROM t JOIN u USING (g) GROUP BY g;
         CREATE MATERIALIZED VIEW late WITH (refresh = 'manual') AS SELECT count(*), min(s) FROM t;
         COMMIT"
            .to_owned(),
    ];
    for step in 1..14 {
        let (first, rows) = (random.below(60), 1 + random.below(30));
        steps.push(match step {
            4 | 9 | 12 => CHECKPOINT.into(),
            6 | 11 => "REFRESH MATERIALIZED VIEW late".into(),
            10 => "CREATE OR REPLACE MATERIALIZED VIEW most AS SELECT min(id) FROM t".into(),
            _ => format!(
                "BEGIN;
                 INSERT OR REPLACE INTO t SELECT range + {first}, range % 4, '{step}' FROM range({rows});
                 DELETE FROM t WHERE id % 9 = {step} % 9;
                 INSERT INTO u VALUES ({step});
                 COMMIT"
            ),
        });
    }
    steps
}

fn open(folder: &SimulatedFolder) -> Result<Database> {
    let database = Database::open(Options { threads: Some(1), ..Options::default() })?;
    // Checkpoints come only where the script has them, so that every run is the same.
    database.background().end();
    database.take_over(Arc::new(folder.clone()), None, true).map(|()| database)
}

fn run(database: &Database, step: &str) -> Result<()> {
    match step {
        CHECKPOINT => database.checkpoint(),
        _ => database.connect().sql(step, &Parameters::None).map(drop),
    }
}

/// The version and all rows, of a database whose views are right.
fn contents(database: &Database) -> String {
    let mut connection = database.connect();
    connection.verify().unwrap();
    let mut rows = Vec::new();
    for source in ["t", "u", "most", "late", "stored(late)"]
        .iter()
        .take(5 * database.version().min(1) as usize)
    {
        let query = connection.sql(&format!("FROM {source}"), &Parameters::None).unwrap();
        for batch in connection.read(&query).unwrap().batches {
            let row = |at| format!("{source} {:?}", batch.slice(at, 1).columns());
            rows.extend((0..batch.num_rows()).map(row));
        }
    }
    rows.sort();
    format!("version {}: {rows:?}", database.version())
}

/// Recovers `disk`, which must hold one of the `allowed` contents, and must then keep that and a
/// further commit through another power cut.
fn recover(disk: Disk, allowed: &[String], random: &mut Random) {
    let folder = SimulatedFolder::holding(disk);
    let database = open(&folder).unwrap();
    let found = contents(&database);
    assert!(allowed.contains(&found), "{found}\nis none of {allowed:#?}");
    if database.version() > 0 {
        run(&database, "INSERT INTO u VALUES (1)").unwrap();
    }
    let again = open(&SimulatedFolder::holding(folder.disk().after_power_cut(random))).unwrap();
    assert_eq!(contents(&again), contents(&database));
}

#[test]
fn a_crash_at_any_operation_loses_no_commit_that_returned() {
    for seed in 0..std::env::var("EVERVIEW_SEEDS").map_or(1, |seeds| seeds.parse().unwrap()) {
        let (random, folder) = (&mut Random(seed), SimulatedFolder::default());
        let database = open(&folder).unwrap();
        let mut states = vec![contents(&database); 2];
        let mut ends = vec![folder.operations()];
        for step in script(random) {
            run(&database, &step).unwrap();
            states.push(contents(&database));
            ends.push(folder.operations());
        }
        states.extend(states.last().cloned());
        for (operation, disk) in folder.moments().into_iter().chain([folder.disk()]).enumerate() {
            let done = ends.partition_point(|&end| end <= operation);
            let allowed = &states[done..done + 2];
            recover(disk.after_power_cut(random), allowed, random);
            recover(disk, allowed, random);
        }
    }
}

#[test]
fn a_crash_during_recovery_loses_nothing() {
    let (random, folder) = (&mut Random(7), SimulatedFolder::default());
    let database = open(&folder).unwrap();
    script(random).iter().take(9).for_each(|step| run(&database, step).unwrap());
    let (before, start) = (contents(&database), folder.operations());
    run(&database, "INSERT INTO u VALUES (2)").unwrap();
    database.checkpoint().unwrap();
    let allowed = [before, contents(&database)];
    for disk in &folder.moments()[start..] {
        let recovering = SimulatedFolder::holding(disk.after_power_cut(random));
        open(&recovering).unwrap().checkpoint().unwrap();
        for disk in recovering.moments() {
            recover(disk.after_power_cut(random), &allowed, random);
        }
    }
}

#[test]
fn an_error_at_any_operation_fails_only_its_own_step() {
    let (random, sound) = (&mut Random(11), SimulatedFolder::default());
    let (steps, database) = (script(random), open(&sound).unwrap());
    run(&database, &steps[0]).unwrap();
    let start = sound.operations();
    steps[1..].iter().for_each(|step| run(&database, step).unwrap());
    let mut failures = 0;
    // Longer faults also fail the attempt to take a write back, and the steps that follow.
    for faults in (start..sound.operations()).flat_map(|at| [at..at + 1, at..at + 4]) {
        let folder = SimulatedFolder::default();
        folder.fail(faults.clone());
        let (database, model) =
            (open(&folder).unwrap(), Database::open(Options::default()).unwrap());
        let mut in_doubt = Vec::new();
        for step in &steps {
            let is_healed = folder.operations() >= faults.end;
            let Err(error) = run(&database, step) else {
                run(&model, step).unwrap();
                continue;
            };
            assert!(error.kind() == ErrorKind::Storage && !is_healed, "{error}");
            failures += 1;
            let expected = contents(&model);
            assert_eq!(contents(&database), expected);
            // A commit that failed is whole or absent.
            let trial = Database::open(Options::default()).unwrap();
            trial.start_from(model.draft().unwrap().snapshot, None);
            run(&trial, step).unwrap();
            in_doubt.extend([contents(&trial), expected]);
            recover(folder.disk().after_power_cut(random), &in_doubt, random);
        }
        if folder.operations() > faults.end {
            recover(folder.disk().after_power_cut(random), &[contents(&model)], random);
        }
    }
    assert!(failures > sound.operations() - start);
}

#[test]
fn a_small_commit_is_one_write_and_one_sync() {
    let folder = SimulatedFolder::default();
    let database = open(&folder).unwrap();
    run(&database, &script(&mut Random(0))[0]).unwrap();
    let before = folder.operations();
    run(&database, "INSERT INTO t VALUES (1, 1, 'a')").unwrap();
    assert_eq!(folder.operations() - before, 2);
}

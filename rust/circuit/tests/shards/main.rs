//! A sharded circuit gives what an embedded one does.

mod twins;

use self::twins::{ONE, Twins, bag};

const QUERIES: &[&str] = &[
    "SELECT k, v + 1 AS w FROM a WHERE v > 3",
    "SELECT 1 AS one",
    "SELECT k FROM bag UNION ALL VALUES (1), (100)",
    "SELECT count(*) FROM bag",
    "SELECT count(*), sum(v), avg(f), var_samp(v) FROM a WHERE k > 6",
    "SELECT min(v), count(v), max(f), sum(k), min(s) FROM bag",
    "SELECT max(v) FROM a WHERE k = 2",
    "SELECT median(v), count(*), list(k ORDER BY k) FROM a",
    "SELECT k, sum(v), sum(f), bit_xor(v) FROM bag GROUP BY k",
    "SELECT f, s, count(*) FROM a GROUP BY ALL",
    "SELECT id, k, max(v) FROM a GROUP BY ALL",
    "SELECT s, min(v), mode(k), count(DISTINCT v), sum(v) FROM bag GROUP BY s",
    "SELECT count(DISTINCT k), count(DISTINCT v) FROM c",
    "SELECT k, s, sum(v) FROM a GROUP BY CUBE (k, s)",
    "SELECT DISTINCT k, f FROM bag",
    "SELECT DISTINCT k, v FROM bag",
    "SELECT k FROM a INTERSECT ALL SELECT v FROM bag",
    "SELECT k, v FROM bag EXCEPT ALL SELECT k, v FROM c",
    "SELECT id, sum(v) FROM (FROM a UNION ALL FROM b) GROUP BY id",
    "SELECT id, sum(v) FROM (SELECT id, v FROM a UNION ALL SELECT v, id FROM b) GROUP BY id",
    "SELECT a.v, b.s FROM a JOIN b USING (id)",
    "SELECT a.id, b.s FROM a JOIN b ON a.v = b.id",
    "SELECT a.id, bag.s FROM a JOIN bag USING (v, k)",
    "SELECT a.s, c.v FROM a JOIN c ON c.id = a.v AND c.k = a.k",
    "SELECT x.v, y.v FROM c x JOIN c y ON x.id = y.k AND x.k = y.id",
    "SELECT a.k, count(*) FROM a JOIN b ON a.f = b.f GROUP BY 1",
    "SELECT b.id, count(*) FROM a JOIN b ON a.v IS NOT DISTINCT FROM b.v GROUP BY 1",
    "SELECT a.id, b.id FROM a JOIN b ON a.k = b.id AND a.v = b.id",
    "SELECT a.s, sum(bag.v) FROM a JOIN b ON a.v = b.id JOIN c ON b.v = c.id JOIN bag ON bag.id = c.v GROUP BY 1",
    "SELECT c.v, count(*) FROM a, b, c, bag WHERE a.v = b.v AND b.v = c.v AND c.v = bag.id AND a.k < bag.k GROUP BY 1",
    "SELECT a.id, b.id, c.id FROM a, b, c WHERE a.v = b.id AND b.k = c.k AND c.v = a.k AND a.id + b.v > c.id",
    "SELECT count(*), sum(a.v * b.k) FROM a, b",
    "SELECT b.id, count(*) FROM a JOIN b ON a.v < b.k GROUP BY 1",
    "SELECT a.id, x FROM a JOIN (VALUES (1, 'one'), (2, 'two')) t (k, x) USING (k)",
    "SELECT a.id, b.s FROM a LEFT JOIN b ON a.v = b.id",
    "SELECT b.id, count(*) FROM a LEFT JOIN b ON a.id = b.id AND a.k > 3 GROUP BY 1",
    "SELECT b.id, a.id FROM b LEFT JOIN a ON a.v = b.id AND a.k < b.k",
    "SELECT b.id, count(a.id) FROM b LEFT JOIN a ON b.k > 5 GROUP BY 1",
    "SELECT b.id, bag.v FROM b FULL JOIN bag ON b.v = bag.id",
    "SELECT x, count(id) FROM (VALUES (1), (99)) t (x) LEFT JOIN a ON k = x GROUP BY x",
    "SELECT id FROM a WHERE v IN (SELECT v FROM b)",
    "SELECT id FROM a WHERE k NOT IN (SELECT v FROM b WHERE k < 2)",
    "SELECT id, EXISTS (FROM bag WHERE bag.v = b.v AND bag.k > b.k) FROM b",
    "SELECT id FROM b WHERE NOT EXISTS (FROM a WHERE v = 7)",
    "SELECT id FROM a WHERE v > (SELECT avg(v) FROM bag)",
    "SELECT id, (SELECT count(*) FROM c WHERE c.v = b.v) FROM b",
    "SELECT b.id, a.id FROM b ASOF JOIN a ON a.k = b.k AND b.id >= a.id",
    "SELECT id, v FROM a ORDER BY v DESC, id LIMIT 4",
    "SELECT k FROM bag ORDER BY k LIMIT 5 OFFSET 3",
    "SELECT k FROM bag ORDER BY k OFFSET 3",
    "SELECT k, id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY v, id) <= 2",
    "SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id), rank() OVER (ORDER BY v) FROM b",
    "SELECT k, count(*) FROM (SELECT id, unnest([k, v]) AS k FROM a) GROUP BY k",
    "SELECT id, 1 + CAST(s AS INT) FROM b",
    "SELECT a.id, CAST(b.s || a.k AS INT) FROM a JOIN b ON a.v = b.id",
    "SELECT k, sum(v * 300000000000000000) FROM bag GROUP BY k",
    "SELECT id FROM a JOIN (SELECT CAST(s || v AS BIGINT) AS v FROM b) USING (v)",
    "WITH RECURSIVE r (n) AS (SELECT 1::BIGINT UNION SELECT v FROM r JOIN b ON id = n) FROM r",
    "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT n, a.id FROM r JOIN a ON k = n",
    "WITH RECURSIVE r (n) AS (SELECT count(*) FROM b UNION SELECT n // 2 FROM r) FROM r",
    "SELECT total, count(*) FROM totals JOIN b USING (k) GROUP BY 1",
];

fn filled(workers: usize, seed: u64, rows: [usize; 4]) -> Twins {
    let mut twins = Twins::new(workers, seed);
    let tables = ["a", "b", "c", "bag"].into_iter().zip(rows);
    twins.change(&Vec::from_iter(tables.map(|(name, rows)| (name, 0, rows))));
    twins.rounds();
    twins
}

#[test]
fn shards_add_up_to_the_embedded_views() {
    for (workers, rows) in
        [(2, [0; 4]), (3, [30; 4]), (3, [900, 20, 40, 30]), (4, [20, 15, 30, 900])]
    {
        let mut twins = filled(workers, rows[0] as u64, rows);
        twins.define("totals", "SELECT k, sum(v) AS total FROM a GROUP BY k");
        QUERIES.iter().for_each(|sql| twins.define(sql, sql));
        for _ in 0..8 {
            let mut edits = Vec::new();
            for table in ["a", "b", "c", "bag"] {
                if twins.below(3) > 0 {
                    edits.push((table, twins.below(8), twins.below(12)));
                }
            }
            twins.change(&edits);
        }
        for sql in QUERIES {
            twins.compare(sql);
            let plan = twins.bind(sql).plan;
            let is_right = twins.each(|_, shard| {
                let (rows, expected) =
                    (shard.rows(sql)?, shard.recheck(sql, &plan, [].into_iter(), ONE)?);
                Ok(bag(rows.batches(rows.every_column())) == bag(expected.batches()))
            });
            assert!(!is_right.contains(&false), "{sql}");
        }
        twins.change(&[("a", 1000, 0), ("b", 1000, 0), ("c", 1000, 0), ("bag", 1000, 0)]);
        QUERIES.iter().for_each(|sql| twins.compare(sql));
    }
}

#[test]
fn queries_are_answered_with_and_without_the_state_of_views() {
    let mut twins = filled(3, 7, [600, 20, 30, 40]);
    twins.define("totals", "SELECT k, sum(v) AS total FROM a GROUP BY k");
    for sql in QUERIES {
        let plan = twins.bind(sql).plan;
        let Ok(expected) = twins.embedded.query(&plan, ONE) else { continue };
        for _ in 0..2 {
            let found = twins.each(|_, shard| shard.query(&plan, ONE));
            assert_eq!(
                bag(found.iter().flat_map(|it| it.batches())),
                bag(expected.batches()),
                "{sql}"
            );
            if !twins.embedded.contains(sql) {
                twins.define(sql, sql);
            }
        }
    }
}

#[test]
fn rows_travel_only_where_they_must() {
    let mut twins = filled(4, 1, [2000, 10, 2000, 2000]);
    for (sql, expected) in [
        ("SELECT x.v, y.k FROM a x JOIN a y USING (id)", &[][..]),
        ("SELECT id, max(v) FROM a GROUP BY id", &[]),
        ("SELECT a.v, bag.s FROM a JOIN bag USING (id)", &["exchange by id"]),
        ("SELECT a.id, b.s FROM a JOIN b ON a.v = b.id", &["exchange to every worker (broadcast)"]),
        ("SELECT k, sum(v) FROM a GROUP BY k", &["exchange subtotals by k"]),
        (
            "SELECT rank() OVER (ORDER BY v) FROM a",
            &["exchange to worker 0: the window has no partition"],
        ),
    ] {
        let text = twins.explain(sql);
        let lines = text.lines().skip(2).filter_map(|line| line.trim().split("  [").next());
        assert_eq!(
            Vec::from_iter(lines.filter(|it| it.starts_with("exchange"))),
            expected,
            "{text}"
        );
    }
}

#[test]
fn views_share_rounds_and_idle_ones_need_none() {
    let mut twins = filled(3, 2, [50; 4]);
    for column in ["k", "v", "s"] {
        twins.define(column, &format!("SELECT {column}, count(*) FROM a GROUP BY 1"));
    }
    twins.define("none", "SELECT k, count(*) FROM b WHERE v > 99 GROUP BY 1");
    twins.rounds();
    for (table, rounds) in [("a", 2), ("b", 1), ("c", 0)] {
        twins.change(&[(table, 5, 5)]);
        assert_eq!(twins.rounds(), rounds, "{table}");
    }
}

"""Reads and writes by key go through indexes, and give what a scan would."""

import datetime as dt
import random
import re
from collections import Counter

import duckdb
import numpy as np
import pytest

import everview as ev

ROWS = 10_000


@pytest.fixture
def big(db):
    ids = np.arange(ROWS)
    columns = {"id": ids, "k": ids // 5, "g": ids % 100, "x": ids * 3}
    return db.create_table("big", columns, primary_key="id")


def work(db, query):
    """The rows that the operators of a one-off query handle."""
    plan = db.sql(query).explain(analyze=True)
    return sum(int(rows) for rows in re.findall(r"(\d+) rows processed", plan))


def searched(db, source):
    """The searches of its indexes so far, and the rows that they found."""
    query = "SELECT sum(searches), sum(rows_found) FROM (SHOW INDEXES) WHERE source = ?"
    return db.sql(query, [source]).rows()[0]


def declared(db):
    return db.sql("SELECT name, source, columns FROM (SHOW INDEXES) WHERE kind = 'index'").rows()


@pytest.mark.parametrize(
    ("columns", "condition", "count"),
    [
        ("k", "k = 7", 5),
        ("k", "k IN (7, 8, NULL) AND x > 105", 9),
        ("k", "k IS NULL", 0),
        ("k", "k BETWEEN 7 AND 9", 15),
        ("k", "k > 1997", 10),
        ("k", "3 > k", 15),
        ("k, g", "k = 7", 5),
        ("g, k", "k = 7 AND g = 36", 1),
        ("g, k", "g IN (1, 2) AND k < 100", 10),
    ],
)
def test_a_filter_reads_only_what_an_index_finds(db, big, columns, condition, count):
    query = f"FROM big WHERE {condition}"
    scanned = sorted(db.sql(query).rows())
    assert len(scanned) == count and work(db, query) >= ROWS
    db.sql(f"CREATE INDEX by_key ON big ({columns})")
    assert sorted(db.sql(query).rows()) == scanned
    assert "index by_key" in db.sql(query).explain() and work(db, query) < 100
    db.sql("DROP INDEX by_key")
    assert work(db, query) >= ROWS


def test_a_search_that_finds_most_rows_becomes_a_scan(db, big):
    db.sql("CREATE INDEX ON big (k)")
    assert db.sql("SELECT count(*) FROM big WHERE k >= 1").rows() == [(ROWS - 5,)]
    assert searched(db, "big") == (0, 0)


def test_writes_search_indexes_even_among_pending_writes(db, big):
    db.sql("CREATE INDEX ON big (k)")
    assert "index big_k_idx" in db.sql("EXPLAIN DELETE FROM big WHERE k = 1").rows()[0][0]
    with db.transaction():
        big.insert([{"id": -1, "k": 7, "g": 0, "x": 0}])
        assert db.sql("UPDATE big SET k = 8 WHERE k = ?", [7]).rows() == [(6,)]
        assert len(big.get(k=8)) == 11
        assert big.update(ev.col("k") == 8, x=0) == 11
        assert db.sql("DELETE FROM big WHERE k = 8 AND id > 0").rows() == [(10,)]
        assert big.delete(ev.col("id") == -1) == 1
    assert searched(db, "big") == (5, 6 + 11 + 11 + 11 + 1)


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
def test_a_view_is_searched_by_its_group_key_and_its_indexes(db, big, refresh):
    query = "SELECT sum(x) AS total, k FROM big GROUP BY k HAVING count(*) > 1"
    view = db.create_view("v", query, refresh=refresh)
    db.sql("CREATE INDEX ON v (total)")
    big.upsert([{"id": 0, "k": 0, "g": 0, "x": 1}])
    assert view.get(k=0) == view.get(total=31) == [{"total": 31, "k": 0}]
    assert db.sql("SELECT total FROM v WHERE k = 0").rows() == [(31,)]
    stored = 31 if refresh == "immediate" else 30
    assert db.sql("SELECT total FROM stored(v) WHERE k = 0").rows() == [(stored,)]
    assert searched(db, "v") == (4, 4)


def test_get_converts_values_as_a_comparison_does(db):
    db.sql("""CREATE TABLE t (n TINYINT PRIMARY KEY, day DATE, f DOUBLE, "S" TEXT);
              CREATE INDEX ON t (day); CREATE INDEX ON t (f); CREATE INDEX ON t (s, n);
              INSERT INTO t VALUES (1, '2024-01-02', -0.0::DOUBLE, 'a'), (2, NULL, 'nan', 'b')""")

    def found(**values):
        return [row["n"] for row in db["t"].get(**values)]

    assert found(n=1) == found(N=1.0) == found(f=0.0) == found(f=0) == found(n=1, s="a") == [1]
    assert found(day=dt.date(2024, 1, 2)) == found(day="2024-01-02") == found(S="a") == [1]
    assert found(day=None) == found(f=float("nan")) == found(n=np.int64(2)) == [2]
    assert found(n=257) == found(n=1.5) == found(n=None) == found(n=1, s="b") == []
    assert sorted(found()) == [1, 2]
    assert list(db["t"].get(n=1)[0]) == ["n", "day", "f", "S"]
    with pytest.raises(ev.PlanError, match=r'(?s)"days".*"day"'):
        found(days=1)


def test_get_gives_every_copy_in_the_order_of_a_view(db):
    t = db.create_table("t", {"k": [1, 1, 1, 2], "x": [5, 9, 5, 0]})
    view = db.create_view("v", "SELECT k, x FROM t ORDER BY -x")
    db.sql("CREATE INDEX ON v (k); CREATE INDEX ON t (k)")
    assert [row["x"] for row in view.get(k=1)] == [9, 5, 5]
    assert view.get(k=2) == [{"k": 2, "x": 0}]
    assert sorted(row["x"] for row in t.get(k=1)) == [5, 5, 9]


def test_indexes_are_transactional_and_outlast_redefinition(db, big):
    db.create_view("v", "SELECT id, k, g FROM big")
    db.sql("BEGIN; CREATE INDEX lost ON v (k); ROLLBACK")
    db.sql("CREATE INDEX a ON v (k); CREATE INDEX b ON v (g); CREATE INDEX c ON big (g)")
    db.create_view("v", "SELECT k::TEXT AS k, id FROM big")
    db.create_table("big", {"g": [1], "id": [2], "k": [3]}, replace=True)
    assert declared(db) == [("c", "big", ["g"]), ("a", "v", ["k"])]
    assert db["v"].get(k="3") == [{"k": "3", "id": 2}] and searched(db, "v") == (1, 1)
    db.drop("v")
    db.create_view("v", "SELECT k FROM big")
    assert declared(db) == [("c", "big", ["g"])]


def test_repeating_a_definition_makes_no_commit(db, big):
    db.sql("CREATE INDEX ON big (k); CREATE INDEX i ON big (g)")
    version = db.version
    db.sql("CREATE INDEX ON big (K); CREATE INDEX IF NOT EXISTS I ON big (x)")
    db.sql("DROP INDEX IF EXISTS other")
    assert db.version == version


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE INDEX i ON big (g)", 'index "i" already exists'),
        ("CREATE INDEX ON big (kk)", '"kk"'),
        ("CREATE INDEX ON big (k, K)", "named twice"),
        ("CREATE INDEX ON big (k + 1)", "key column"),
        ("CREATE INDEX ON plain (k)", "not materialized"),
        ("CREATE UNIQUE INDEX u ON big (x)", "UNIQUE"),
        ("CREATE INDEX ON big (k) WHERE k > 0", "partial index"),
        ("DROP INDEX i, j", 'no index named "j"'),
    ],
)
def test_a_bad_index_is_refused(db, big, statement, message):
    db.sql("CREATE INDEX i ON big (k); CREATE VIEW plain AS FROM big")
    with pytest.raises(ev.PlanError, match=message):
        db.sql(statement)
    assert declared(db) == [("i", "big", ["k"])]


def test_random_keyed_statements_agree_with_duckdb(db):
    twin, rng = duckdb.connect(), random.Random(4)
    for engine in (db, twin):
        engine.sql("CREATE TABLE t (a INT, f DOUBLE, s TEXT)")
    db.sql("CREATE INDEX ON t (a, f); CREATE INDEX ON t (f, s); CREATE INDEX ON t (s, a)")
    values = {
        "a": [None, -1, 0, 1, 2, 3],
        "f": [None, -0.0, 0.0, 1.5, float("inf"), -2.0],
        "s": [None, "", "a", "ab", "b"],
    }
    for _ in range(300):
        columns = rng.choices(list(values), k=rng.randint(1, 3))
        operators = ["=", "=", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"]
        where = " AND ".join(f"{column} {rng.choice(operators)} ?" for column in columns)
        given = [rng.choice(values[column]) for column in columns]
        statements = [
            ("INSERT INTO t VALUES (?, ?, ?)", [rng.choice(each) for each in values.values()]),
            (f"SELECT * FROM t WHERE {where}", given),
            (f"UPDATE t SET a = (a + 1) % 4 WHERE {where}", given),
            (f"DELETE FROM t WHERE {where} AND a = 3", given),
        ]
        for text, parameters in statements:
            ours, theirs = (
                db.sql(text, parameters).rows(),
                twin.execute(text, parameters).fetchall(),
            )
            assert Counter(ours) == Counter(theirs), (text, parameters)
    assert searched(db, "t")[0] > 300

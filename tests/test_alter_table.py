"""ALTER TABLE changes a table as DuckDB does, and leaves its views working."""

import datetime as dt

import duckdb
import pytest

import everview as ev

SETUP = """
CREATE TABLE t (a INT, id INT PRIMARY KEY, b TEXT DEFAULT 'new');
INSERT INTO t SELECT i % 3, i, i::TEXT FROM range(100) r(i);
DELETE FROM t WHERE id % 10 = 0;
INSERT INTO t (id) VALUES (100);
"""


@pytest.mark.parametrize(
    "statements",
    [
        "ALTER TABLE t ADD COLUMN c DATE",
        "ALTER TABLE t ADD c TEXT[] DEFAULT ['x']",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS A TEXT",
        "ALTER TABLE t DROP COLUMN b",
        "ALTER TABLE t DROP IF EXISTS c",
        "ALTER TABLE t DROP b; ALTER TABLE t ADD b INT DEFAULT 3",
        "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME COLUMN b TO a",
        "ALTER TABLE t RENAME id TO ID",
        "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO T",
        "ALTER TABLE IF EXISTS missing DROP a",
    ],
)
def test_as_in_duckdb(db, statements):
    twin = duckdb.connect()
    script = f"""{SETUP} {statements}; INSERT INTO t (id) VALUES (200);
                 INSERT OR IGNORE INTO t (id) VALUES (1); DELETE FROM t WHERE id = 2"""
    for engine in (db, twin):
        engine.sql(script)
    assert db.sql("FROM t ORDER BY id").rows() == twin.sql("FROM t ORDER BY id").fetchall()
    columns = "SELECT column_name, column_type, key FROM (DESCRIBE t)"
    assert db.sql(columns).rows() == twin.sql(columns).fetchall()


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
@pytest.mark.parametrize(
    "change", ["ADD c INT DEFAULT 7", "DROP b", "RENAME b TO c", "ADD c INT, DROP b"]
)
def test_views_of_other_columns_do_no_work(db, change, refresh):
    db.sql(SETUP)
    query = "SELECT x.a, max(y.id) FROM t x JOIN t y ON x.a = y.id GROUP BY 1"
    view = db.create_view("v", query, refresh=refresh)
    feed, work = view.subscribe(snapshot=False), view.status.rows_processed
    db.sql(f"ALTER TABLE t {change}")
    view.refresh()
    assert view.status.rows_processed == work and feed.poll() is None
    db.sql("INSERT INTO t (id, a) VALUES (0, 5)")
    db.sql("BEGIN; DELETE FROM t WHERE id = 1; ALTER TABLE t ADD z INT")
    db.sql("DELETE FROM t WHERE id = 2; COMMIT")
    assert sorted(view.rows()) == [(0, 0), (5, 5)]
    view.refresh()
    db.verify()


def test_rows_of_a_table_with_no_key_may_become_equal(db):
    t = db.create_table("t", {"a": [1, 1, 1], "b": [1, 2, 3]})
    view = db.create_view("v", "SELECT sum(a) FROM t")
    db.sql("ALTER TABLE t DROP b")
    assert t.delete({"a": [1, 1]}) == 2
    assert t.rows() == view.rows() == [(1,)]


def test_keys_and_indexes_follow_renamed_columns(db):
    db.create_table("t", {"a": [1, 2], "b": [2, 1]}, primary_key="a")
    db.sql("CREATE INDEX i ON t (b)")
    assert db["t"].get(a=1) == db["t"].get(b=2)
    db.sql("ALTER TABLE t RENAME a TO c, RENAME b TO a, RENAME c TO b, RENAME TO u")
    assert db["u"].get(b=1) == db["u"].get(a=2) == [{"b": 1, "a": 2}]
    assert db.sql("SELECT kind, columns FROM (SHOW INDEXES) ORDER BY 1").rows() == [
        ("index", ["a"]),
        ("primary key", ["b"]),
    ]


def test_the_key_holds_after_a_column_before_it_is_dropped(db):
    db.sql(f"{SETUP} ALTER TABLE t DROP a")
    db["t"].upsert([{"id": 1, "b": "again"}])
    assert db["t"].get(id=1) == [{"id": 1, "b": "again"}] and len(db["t"].rows()) == 91


def test_a_table_of_many_batches_keeps_every_row(db):
    db.sql("""CREATE TABLE t AS SELECT i, i % 7 AS a FROM range(50000) r(i);
              DELETE FROM t WHERE a = 0; ALTER TABLE t DROP a, ADD c INT DEFAULT 2""")
    kept = [i for i in range(50000) if i % 7]
    assert db.sql("SELECT sum(i), sum(c) FROM t").rows() == [(sum(kept), 2 * len(kept))]


def test_retention_follows_its_column():
    db, day = ev.connect(clock="manual"), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    times = [day, day + dt.timedelta(hours=5)]
    db.create_table("t", {"a": [1, 2], "ts": times}, retention=("ts", "1d"))
    db.advance_clock(day)
    with pytest.raises(ev.PlanError, match="retention"):
        db.sql("ALTER TABLE t DROP ts CASCADE")
    db.sql("ALTER TABLE t DROP a, RENAME ts TO seen, ADD ts TIMESTAMPTZ DEFAULT now(), RENAME TO u")
    db.advance_clock(later := day + dt.timedelta(hours=25))
    db["u"].insert({"seen": [day, later]})
    assert sorted(db["u"].rows()) == [(times[1], day), (later, later)]


def test_cascade_drops_what_uses_a_column(db):
    db.sql(f"""{SETUP} CREATE INDEX i ON t (a); CREATE MATERIALIZED VIEW v AS SELECT a FROM t;
               CREATE MATERIALIZED VIEW w AS SELECT b FROM t; ALTER TABLE t DROP a CASCADE""")
    assert db.views() == ["w"] and len(db.sql("SHOW INDEXES").rows()) == 1


def test_reverting_a_commit_that_renamed_a_table_undoes_only_its_writes(db):
    db.create_table("t", {"a": [1]})
    db.sql("BEGIN; INSERT INTO t VALUES (2); ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (3)")
    db.sql("COMMIT")
    db.revert(db.version)
    assert db["u"].rows() == [(1,)]


def test_reverting_follows_tables_that_swapped_names(db):
    db.create_table("t", {"a": [1]})
    db.create_table("u", {"a": [10]})
    db.sql("""BEGIN; INSERT INTO t VALUES (2); ALTER TABLE t RENAME TO spare;
              ALTER TABLE u RENAME TO t; ALTER TABLE spare RENAME TO u;
              INSERT INTO t VALUES (20); COMMIT""")
    db.revert(db.version)
    assert (db["t"].rows(), db["u"].rows()) == ([(10,)], [(1,)])


def test_a_commit_that_changed_the_columns_is_not_reverted(db):
    db.create_table("t", {"a": [1]})
    db.sql("ALTER TABLE t RENAME TO u, ADD b INT")
    with pytest.raises(ev.ConstraintError, match="other columns"):
        db.revert(db.version)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("t ADD A INT", ev.PlanError, 'a column "A" already'),
        ("t ADD c INT NOT NULL", ev.ConstraintError, "cannot be NULL"),
        ("t ADD c INT DEFAULT 'x'", ev.DataError, "x"),
        ("t ADD c INT PRIMARY KEY", ev.PlanError, "primary key"),
        ("t ADD c INT, DROP d", ev.PlanError, 'no column "d"'),
        ("t DROP id", ev.PlanError, "primary key"),
        ("t DROP a", ev.PlanError, 'read by "plain", "v"'),
        ("t DROP b", ev.PlanError, 'index "i"'),
        ("one DROP a", ev.PlanError, "only column"),
        ("t RENAME a TO c", ev.PlanError, 'read by "plain", "v"'),
        ("t RENAME b TO a", ev.PlanError, "already"),
        ("t RENAME TO u", ev.PlanError, 'read by "plain", "v"'),
        ("one RENAME TO v", ev.PlanError, "already exists"),
        ("v ADD c INT", ev.PlanError, "is a view"),
        ("t ALTER a TYPE TEXT", ev.PlanError, "alteration"),
    ],
)
def test_a_refusal_changes_nothing(db, statement, error, message):
    db.sql(f"""{SETUP} CREATE INDEX i ON t (b); CREATE TABLE one (a INT);
               CREATE MATERIALIZED VIEW v AS SELECT a FROM t;
               CREATE VIEW plain AS SELECT a FROM t""")
    before = db.sql("SHOW ALL TABLES").rows()
    with db.transaction(), pytest.raises(error, match=message):
        db.sql(f"ALTER TABLE {statement}")
    assert db.sql("SHOW ALL TABLES").rows() == before


@pytest.mark.parametrize(
    "change", ["ALTER TABLE t DROP COLUMN b", "DROP TABLE t; CREATE TABLE t (a TEXT, b INT)"]
)
def test_writes_on_both_sides_of_a_change_of_columns(change):
    db = ev.connect(memory_limit="4MB")
    db.sql(f"""CREATE TABLE t (a INT, b INT); BEGIN; INSERT INTO t VALUES (0, 0); {change};
               INSERT INTO t (a) FROM range(1, 1000); COMMIT""")
    assert db.sql("SELECT count(*) FROM t WHERE a::INT > 0").rows() == [(999,)]

"""Views are the same when their tables and state are in files."""

import os
from dataclasses import replace

import pyarrow as pa
import pytest
import test_aggregates
import test_inequality_joins
import test_recursion
import test_types
import test_windows
from oracle import GROUP, TABLES, TableSpec, Twins, cost
from test_maintenance import LARGE, QUERIES, define

import everview as ev

TINY = "16KB"
ROWS = "SELECT range AS id, range % 100 AS g, 'note ' || range AS s FROM range({})"
MANY_ROWS = [replace(table, rows=3 * table.rows) for table in TABLES]


@pytest.fixture
def temp(tmp_path, monkeypatch):
    """The folder that in-memory databases make theirs in."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def spilling(temp, monkeypatch):
    """Gives each database of a test a tiny limit, and fails if it never needed files."""
    databases, connect = [], ev.connect

    def limited(**options):
        databases.append(connect(**{"memory_limit": TINY} | options))
        return databases[-1]

    monkeypatch.setattr(ev, "connect", limited)
    yield
    assert len(os.listdir(temp)) == len(databases) > 0


@pytest.mark.parametrize("family", QUERIES)
def test_views_equal_their_queries(spilling, family):
    twins = Twins(seed=family, tables=MANY_ROWS, batch=12)
    for query in QUERIES[family]:
        define(twins, query)
    twins.run(6)


@pytest.mark.parametrize("family", test_aggregates.CALLS)
def test_spilled_aggregates(spilling, family):
    table = test_aggregates.TABLE
    columns = table.columns | {"id": (table.columns["id"][0], range(600))}
    twins = Twins(seed=family, tables=[replace(table, columns=columns, rows=300)], batch=20)
    calls = (f"{call} AS c{n}" for n, call in enumerate(test_aggregates.CALLS[family]))
    twins.view(f"SELECT {', '.join(calls)} FROM t GROUP BY g")
    twins.run(5)


@pytest.mark.parametrize("condition", test_inequality_joins.CONDITIONS[3::2])
def test_spilled_inequality_joins(spilling, condition):
    test_inequality_joins.test_views_equal_duckdb(condition)


@pytest.mark.parametrize("family", ["RANKINGS", "NEIGHBOURS", "MAINTAINED", "PICKS"])
def test_spilled_windows(spilling, family):
    test_windows.check_random_calls(5, getattr(test_windows, family), rows=300, calls=4, rounds=4)


def test_spilled_recursion(spilling):
    twins = Twins(seed=1, tables=test_recursion.GRAPH)
    for query in test_recursion.QUERIES:
        twins.view(query)
    twins.run(6)


@pytest.mark.parametrize("ty", test_types.VALUES)
def test_every_type(spilling, ty):
    test_types.test_views_follow_random_writes(ty)


def test_changes_larger_than_the_limit(spilling):
    key, number = ("INT", [None, *range(3000)]), ("INT", range(1000))
    columns = TABLES[0].columns | {"id": ("BIGINT", range(50_000)), "k": key, "x": number}
    fact = TableSpec("fact", columns, key=("id",), rows=14_000)
    bag = TableSpec("bag", {"k": key, "w": GROUP}, rows=5000)
    twins = Twins(seed=4, tables=[fact, bag], batch=4000, threads=3, memory_limit="200KB")
    for query in LARGE:
        twins.view(query)
    twins.execute("UPDATE fact SET k = k + 1, x = 999 - x WHERE id % 3 > 0")
    twins.run(2)


def test_a_deferred_view_catches_up_from_files(spilling):
    db = ev.connect()
    db.sql(f"CREATE TABLE t AS {ROWS.format(0)}")
    view = db.create_view("v", "SELECT count(*), max(s) FROM t", refresh="manual")
    for id in range(2000):
        db["t"].insert([{"id": id, "g": 0, "s": f"note {id}"}])
    db.sql("DELETE FROM t WHERE id >= 900")
    view.refresh()
    assert view.rows() == [(900, "note 99")]


def test_a_small_change_handles_as_few_rows_as_in_memory(temp):
    def rows_handled(memory_limit):
        db = ev.connect(memory_limit=memory_limit)
        table = db.create_table("t", db.sql(ROWS.format(20_000)), primary_key="id")
        view = db.create_view(
            "v", "SELECT r.s, max(l.s) FROM t l JOIN t r ON l.g = r.id GROUP BY 1"
        )
        return cost(view, lambda: table.delete([{"id": 9999}]))

    assert rows_handled("200KB") == rows_handled("1GB") < 20


def test_files_are_made_only_past_the_limit_and_go_on_closing(temp):
    with ev.connect(memory_limit=1_000_000) as db:
        db.sql(f"CREATE TABLE few AS {ROWS.format(1000)}")
        assert not os.listdir(temp)
        db.sql(f"CREATE TABLE many AS {ROWS.format(100_000)}")
        assert len(os.listdir(temp)) == 1
        assert db.sql("SELECT sum(id), max(s) FROM many").rows() == [(4_999_950_000, "note 99999")]
    assert not os.listdir(temp)


def test_a_stream_of_wide_rows_waits_in_files(temp):
    batch = pa.record_batch({f"c{at}": range(1000) for at in range(100)})
    folders = []

    def batches():
        yield from [batch] * 25
        folders.extend(os.listdir(temp))

    with ev.connect(memory_limit="8MB") as db:
        db.create_table("t", pa.RecordBatchReader.from_batches(batch.schema, batches()))
        assert len(folders) == 1
        assert db.sql("SELECT count(*), sum(c99) FROM t").rows() == [(25_000, 25 * 499_500)]


def test_a_write_that_cannot_spill_changes_nothing(temp, monkeypatch):
    db = ev.connect(memory_limit="200KB")
    db.sql(f"CREATE TABLE t AS {ROWS.format(10)}")
    view = db.create_view("v", "SELECT count(*), max(id) FROM t")
    monkeypatch.setenv("TMPDIR", str(temp / "missing"))
    with pytest.raises(ev.StorageError, match="missing"):
        db.sql(f"INSERT INTO t {ROWS.format(50_000)}")
    assert view.rows() == [(10, 9)]
    (temp / "missing").mkdir()
    db.sql(f"INSERT INTO t {ROWS.format(50_000)}")
    assert view.rows() == [(50_010, 49_999)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_spill_apart(temp):
    db = ev.connect(memory_limit="1MB")
    db.sql(f"CREATE TABLE t AS {ROWS.format(30_000)}")

    def doubles():
        db.sql(f"INSERT INTO t {ROWS.format(30_000)}")
        return db.sql("SELECT sum(id), count(DISTINCT s) FROM t").rows() == [(899_970_000, 30_000)]

    if (child := os.fork()) == 0:
        try:
            os._exit(0 if doubles() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert doubles()


@pytest.mark.parametrize("limit", ["lots", "", "-5MB", 0, -1, True])
def test_a_limit_that_is_no_size_is_refused(limit):
    with pytest.raises(ev.PlanError, match="memory_limit cannot be"):
        ev.connect(memory_limit=limit)

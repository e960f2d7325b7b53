"""Work that outgrows the memory limit goes through files, and gives the same answers."""

import functools
import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from oracle import FLOAT, GROUP, TEXT, TableSpec, Twins

import everview as ev

TINY = "64KB"
WIDE = ("INTEGER", range(600))
TABLES = (
    TableSpec(
        "a",
        {"id": ("BIGINT", range(3000)), "g": GROUP, "k": WIDE, "f": FLOAT, "s": TEXT},
        key=("id",),
        rows=900,
    ),
    TableSpec("b", {"g": GROUP, "k": WIDE, "s": TEXT}, rows=700),
)
QUERIES = [
    "SELECT g, s, f FROM a",
    "SELECT id, b.s FROM a JOIN b USING (k)",
    "SELECT id, b.s FROM a FULL JOIN b USING (k)",
    "SELECT id FROM a WHERE k NOT IN (SELECT k + 1 FROM b)",
    "SELECT k, s, count(*) AS n, sum(f) AS total, max(id) AS last FROM a GROUP BY k, s",
    "SELECT a.g, min(id) AS first, median(b.k) AS m FROM a JOIN b USING (k) GROUP BY a.g",
    "SELECT count(DISTINCT k) AS n, max(s) AS s FROM b",
    "SELECT k, s FROM a EXCEPT ALL SELECT k, s FROM b",
    "SELECT id, k FROM a ORDER BY k DESC, id LIMIT 500 OFFSET 20",
    "SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1",
    "SELECT id, sum(k) OVER (ORDER BY id) AS running FROM a",
    "SELECT id, lag(s) OVER (PARTITION BY k ORDER BY id) AS before FROM a",
    "SELECT id, unnest(range(g * 3)) AS n FROM a",
    "SELECT s, f, id FROM a ORDER BY s DESC, f NULLS FIRST, id",
    """WITH RECURSIVE r(k, s) AS (SELECT k, s FROM b UNION SELECT k // 7, s FROM r) FROM r""",
]


@pytest.fixture(autouse=True)
def tiny_limit(monkeypatch):
    monkeypatch.setattr(ev, "connect", functools.partial(ev.connect, memory_limit=TINY))


@pytest.fixture
def db(tiny_limit):
    with ev.connect() as database:
        yield database


def stream(rows, size=100):
    table = pa.table(rows)
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(size)))


def streamed(frame):
    return pa.RecordBatchReader.from_stream(frame).read_all()


@pytest.mark.parametrize("query", QUERIES)
def test_views_and_queries_equal_duckdbs(query):
    twins = Twins(len(query), TABLES, batch=900)
    twins.check_query(query)
    twins.view(query)
    twins.run(6)
    twins.check_query(query)


def test_redefinitions_pass_on_their_difference():
    twins = Twins(1, TABLES, batch=900)
    twins.view("SELECT id, k FROM a", name="base", feed=False)
    twins.view("SELECT k, max(id) AS last FROM base GROUP BY k")
    twins.view("SELECT s, id, k + g AS k FROM a", name="base", feed=False)
    twins.replace_table(TableSpec("a", TABLES[0].columns | {"more": TEXT}, rows=900))
    twins.run(3)


def test_a_deferred_view_takes_in_a_large_backlog(db):
    table = db.create_table("t", {"id": range(3000), "n": [1] * 3000}, primary_key="id")
    view = db.create_view("v", "SELECT id, sum(n) AS n FROM t GROUP BY id", refresh="manual")
    for _ in range(3):
        db.sql("UPDATE t SET n = n + 1")
    table.insert(stream({"id": range(3000, 5000), "n": [4] * 2000}))
    assert view.status.pending_rows == 8000
    assert sorted(view.rows()) == [(id, 4) for id in range(5000)]
    view.refresh()
    assert sorted(view.stored().rows()) == [(id, 4) for id in range(5000)]


def test_one_row_may_fan_out(db):
    db.create_table("many", {"n": range(40_000)})
    few = db.create_table("few", {"m": [0]})
    view = db.create_view("v", "SELECT n + m AS total FROM many, few")
    few.insert([{"m": 40_000}])
    assert sorted(view.rows()) == [(n,) for n in range(80_000)]


def test_many_small_writes_in_one_transaction(db):
    table = db.create_table("t", {"id": [0], "n": [0]}, primary_key="id")
    view = db.create_view("v", "SELECT sum(n), count(*) FROM t")
    with db.transaction():
        for n in range(1500):
            table.upsert([{"id": n % 1000, "n": n}])
    assert view.rows() == [(sum(range(500, 1500)), 1000)]


@pytest.mark.parametrize(
    ("last", "error", "words"),
    [
        (0.0, ev.ConstraintError, "Row 5001"),
        (None, ev.ConstraintError, "Row 5001"),
        (0.5, ev.DataError, "row 5001"),
    ],
)
@pytest.mark.parametrize("given", [stream, pa.table])
def test_a_load_is_atomic_and_counts_rows_from_its_start(db, given, last, error, words):
    table = db.create_table("t", {"id": [-1]}, primary_key="id")
    with pytest.raises(error, match=words):
        table.insert(given({"id": [*map(float, range(5000)), last]}))
    assert table.rows() == [(-1,)]


def test_a_stream_that_fails_changes_nothing(db):
    def batches():
        yield pa.record_batch({"id": range(5000)})
        yield pa.record_batch({"id": [len(table.rows())]})  # it may use the database
        raise OSError("the source went away")

    table = db.create_table("t", {"id": [-1]})
    with pytest.raises(ev.DataError, match="went away"):
        table.insert(pa.RecordBatchReader.from_batches(table.schema, batches()))
    assert table.rows() == [(-1,)]


def test_rows_that_meet_across_waves(db):
    ids, count = [*range(3000), *range(3000)], 3000
    table = db.create_table("t", stream({"id": range(count), "n": [0] * count}), primary_key="id")

    def values():
        return db.sql("SELECT n, count(*), min(id) FROM t GROUP BY n").rows()

    assert table.upsert(stream({"id": ids, "n": [1] * count + [2] * count})) == count
    assert values() == [(2, count, 0)]

    db.create_table("more", {"id": ids, "n": [10] * 2 * count})
    merge = "INSERT INTO t FROM more ON CONFLICT DO UPDATE SET n = n + excluded.n"
    assert (db.sql(merge).rows(), values()) == ([(count,)], [(12, count, 0)])

    change = {"id": ids, "n": [5] * count + [12] * count, "_weight": [1] * count + [-1] * count}
    assert (table.apply(stream(change)), values()) == (2 * count, [(5, count, 0)])

    assert db.sql("UPDATE t SET id = id + 1").rows() == [(count,)]
    assert table.sync(stream({"id": range(count), "n": [6] * count})) == count + 1
    assert values() == [(6, count, 0)]
    assert (table.delete(stream({"id": ids})), values()) == (count, [])


def test_results_stream_in_order_from_one_commit(db):
    table = db.create_table("t", {"n": [n * 7919 % 20_000 for n in range(20_000)] * 2})
    reader = pa.RecordBatchReader.from_stream(table.sort("n", descending=True))
    first = reader.read_next_batch()
    db.sql("DROP TABLE t")
    db.close()
    numbers = [n for batch in (first, *reader) for n in batch["n"].to_pylist()]
    assert len(first) < 10_000
    assert numbers == sorted([*range(20_000)] * 2, reverse=True)


@pytest.mark.parametrize("count", [0, 20_000])
def test_files_are_written_batch_by_batch(db, tmp_path, count):
    db.create_table("t", {"n": range(20_000), "s": [f"text {n}" for n in range(20_000)]})
    frame = db.sql("FROM t WHERE n < ? ORDER BY n", [count])
    frame.write_parquet(tmp_path / "parquet")
    frame.write_csv(tmp_path / "csv")
    frame.write_ndjson(tmp_path / "json")
    expected = [{"n": n, "s": f"text {n}"} for n in range(count)]
    assert streamed(frame).to_pylist() == expected
    assert pyarrow.parquet.read_table(tmp_path / "parquet").to_pylist() == expected
    assert pyarrow.csv.read_csv(tmp_path / "csv").to_pylist() == expected
    assert list(map(json.loads, (tmp_path / "json").read_text().splitlines())) == expected

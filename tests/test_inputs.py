"""Data on its way in and out: every kind of container, and every Arrow encoding."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import everview as ev

COLUMNS = {"id": [1, 2, 3], "name": ["a", None, "a text too long to be inlined"]}
ROWS = list(zip(*COLUMNS.values(), strict=True))
CONTAINERS = {
    "dict": dict,
    "dicts": lambda columns: pa.table(columns).to_pylist(),
    "table": pa.table,
    "batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(max_chunksize=1),
    "struct array": lambda columns: pa.record_batch(columns).to_struct_array(),
    "dict of arrays": lambda columns: {name: pa.array(columns[name]) for name in columns},
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "duckdb": lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
    "another database": lambda columns: ev.connect().create_table("t", columns),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_method_takes_every_container(db, container):
    table = db.create_table("t", container(COLUMNS), primary_key="id")
    assert table.sort("id").rows() == ROWS
    assert table.delete(container({"id": [1, 2]})) == 2
    assert table.insert(container({"id": [4], "name": ["d"]})) == 1
    assert table.upsert(container({"id": [3], "name": ["c"]})) == 1
    assert table.apply(container({"id": [4], "name": ["d"], "_weight": [-1]})) == 1
    assert table.rows() == [(3, "c")]
    assert table.sync(container(COLUMNS)) == 3
    assert table.sort("id").rows() == ROWS


TEXTS = ["b", None, "a text too long to be inlined", "b"]
MOMENTS = [dt.datetime(1969, 12, 31, 23, 59, 59), None]
ENCODINGS = {
    "large text": pa.array(TEXTS, pa.large_string()),
    "text view": pa.array(TEXTS, pa.string_view()),
    "dictionary": pa.array(TEXTS).dictionary_encode(),
    "dictionary with a null value": pa.array(TEXTS).dictionary_encode(null_encoding="encode"),
    "dictionary of numbers": pa.array([5, None, 5]).dictionary_encode(),
    "a dictionary for each chunk": pa.chunked_array(
        [pa.array(chunk).dictionary_encode() for chunk in (["x", "y"], ["y", "z", None])]
    ),
    "run ends": pa.RunEndEncodedArray.from_arrays([2, 3], ["x", None]),
    "sliced text": pa.array(TEXTS).slice(1, 2),
    "sliced booleans": pa.array([True, None, False] * 5).slice(7),
    "large binary": pa.array([b"\xff", None], pa.large_binary()),
    "binary view": pa.array([b"\xff" * 20, None], pa.binary_view()),
    "bytes": pa.array([-128, None], pa.int8()),
    "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
    "floats": pa.array([0.5, None], pa.float32()),
    "decimals": pa.array([Decimal("-1.25"), None], pa.decimal128(5, 2)),
    "dates in milliseconds": pa.array([dt.date(1969, 12, 31), None], pa.date64()),
    **{f"timestamps in {unit}": pa.array(MOMENTS, pa.timestamp(unit)) for unit in ("s", "ns")},
    "timestamps in a zone": pa.array(MOMENTS, pa.timestamp("ms", "+05:30")),
    "durations": pa.array([dt.timedelta(seconds=-90), None], pa.duration("s")),
}


@pytest.mark.parametrize("array", ENCODINGS.values(), ids=ENCODINGS)
def test_an_encoding_does_not_change_the_values(db, array):
    data, values = pa.table({"id": range(len(array)), "x": array}), array.to_pylist()
    table = db.create_table("t", data)
    distinct = db.create_view("v", "SELECT DISTINCT x FROM t")
    assert table.sort("id").rows() == list(enumerate(values))
    table.insert({"id": list(range(len(array))), "x": values})
    assert len(distinct.rows()) == len(set(values))
    assert table.delete(data) == table.delete(data) == len(values)
    assert distinct.rows() == []


def test_categories_are_text(db):
    table = db.create_table("t", pl.DataFrame({"s": ["b", "a"]}, {"s": pl.Categorical}))
    table.insert(pl.DataFrame({"s": ["z"]}, {"s": pl.Enum(["z", "a"])}))
    table.insert(pd.DataFrame({"s": pd.Categorical(["c", None])}))
    assert table.sort("s").rows() == [("a",), ("b",), ("c",), ("z",), (None,)]


@pytest.mark.parametrize("container", [dict, pa.table, lambda c: pd.DataFrame(c, copy=False)])
def test_changing_an_array_after_loading_changes_nothing(db, container):
    values = np.arange(20_000)
    table = db.create_table("t", container({"n": values}))
    table.insert(container({"n": values}))
    view = db.create_view("v", "SELECT sum(n) FROM t")
    values[:] = 0
    assert view.rows() == table.select(ev.col("n").sum()).rows() == [(20_000 * 19_999,)]
    db.verify()


@pytest.mark.parametrize(
    ("ty", "fits", "does_not"),
    [
        ("TINYINT", 127, 128),
        ("UINTEGER", 0, -1),
        ("INTEGER", 2.0, 2.5),
        ("BIGINT", 1.0, float("inf")),
        ("DOUBLE", 2**53, 2**53 + 1),
        ("DECIMAL(4,1)", Decimal("1.50"), Decimal("1.55")),
        ("DECIMAL(4,1)", 999, 1000),
    ],
)
@pytest.mark.parametrize("container", [dict, pa.table])
def test_a_cast_must_lose_nothing(db, ty, fits, does_not, container):
    db.sql(f"CREATE TABLE t (price {ty})")
    with pytest.raises(ev.DataError, match=r'"price".*\brow \d'):
        db["t"].insert(container({"price": [fits, does_not]}))
    db["t"].insert(container({"price": [fits]}))
    assert db["t"].rows() == [(fits,)]


@pytest.mark.parametrize(
    "data",
    [5, None, [1, 2], {"id": [1, 2], "name": ["a"]}, {"id": [object()]}, {"id": [1], "ID": [2]}],
)
def test_malformed_data_is_refused(db, data):
    table = db.create_table("t", COLUMNS)
    with pytest.raises(ev.DataError):
        table.insert(data)
    assert len(table.rows()) == 3


def test_a_stream_that_fails_midway_changes_nothing(db):
    def batches():
        yield pa.record_batch(COLUMNS)
        raise OSError("the line went dead")

    table = db.create_table("t", pa.table(COLUMNS).schema)
    with pytest.raises(ev.DataError, match="the line went dead"):
        table.insert(pa.RecordBatchReader.from_batches(table.schema, batches()))
    assert table.rows() == []


def test_every_way_out(db):
    db.create_table("t", COLUMNS)
    view = db.create_view("v", "FROM t ORDER BY id")
    assert view.to_arrow() == pa.table(view) == pa.table(COLUMNS)
    assert (view.schema, view.columns) == (pa.table(COLUMNS).schema, ["id", "name"])
    assert view.to_polars().rows() == view.rows() == ROWS
    assert view.to_pandas().equals(pd.DataFrame(COLUMNS))
    assert duckdb.connect().from_arrow(view).fetchall() == ROWS
    assert view.get(name=None) == [{"id": 2, "name": None}]


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"odd": pd.period_range("2024-01", periods=2, freq="M")}),
        pd.DataFrame({"n": [1]}, index=pd.period_range("2024", periods=1, freq="Y", name="odd")),
        pl.DataFrame({"odd": pl.Series([object()], dtype=pl.Object)}),
    ],
)
def test_columns_whose_arrow_form_means_nothing_are_refused(db, data):
    with pytest.raises(ev.DataError, match='column "odd" holds'):
        db.create_table("t", data)


def test_integers_among_nulls_reach_pandas_exactly(db):
    columns = {"id": [2**53 + 1, None], "big": pa.array([None, 2**64 - 1], pa.uint64())}
    table = db.create_table("t", columns)
    assert list(map(str, table.to_pandas().dtypes)) == ["Int64", "UInt64"]
    assert table.sync(table.to_pandas()) == 0


@pytest.mark.parametrize("value", ["TIME '24:00'", "[{'t': TIME '24:00'}]"])
@pytest.mark.parametrize("method", ["to_polars", "to_pandas"])
def test_the_end_of_the_day_is_refused_where_it_cannot_be_held(db, value, method):
    with pytest.raises(ev.DataError, match='"t" has the time 24:00'):
        getattr(db.sql(f"SELECT {value} AS t"), method)()
    assert len(getattr(db.sql(f"SELECT {value.replace('24', '23')}"), method)()) == 1


def test_a_memoryview_is_a_blob(db):
    assert db.sql("SELECT ?", [memoryview(b"abcd")[::2]]).rows() == [(b"ac",)]


@pytest.mark.parametrize("unit", ["us", "ns"])
@pytest.mark.parametrize("hours", [-1, 25])
def test_a_time_of_no_day_is_refused(db, unit, hours):
    per_hour = {"us": 3600 * 10**6, "ns": 3600 * 10**9}[unit]
    times = pa.array([24 * per_hour, hours * per_hour]).view(pa.time64(unit))
    with pytest.raises(ev.DataError, match=r"outside 00:00 to 24:00.*row 2"):
        db.create_table("t", pa.table({"at": times}))

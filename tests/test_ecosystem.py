"""Other libraries read frames with no conversion by the user."""

import datetime as dt
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import everview as ev

ROW = {"n": 1, "s": "é", "x": 0.5, "d": Decimal("1.25"), "day": dt.date(2024, 2, 29)}
READERS = {
    "duckdb": lambda frame: duckdb.sql("FROM frame").to_arrow_table().to_pylist(),
    "polars": lambda frame: pl.DataFrame(frame).to_dicts(),
    "pandas": lambda frame: pd.DataFrame.from_arrow(frame).to_dict("records"),
    "pyarrow": lambda frame: pa.table(frame).to_pylist(),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_tables_views_and_queries_are_read_as_they_are_now(db, read):
    table = db.create_table("t", [ROW])
    frames = [table, db.create_view("v", "FROM t", refresh="manual"), db.sql("FROM t")]
    assert [read(frame) for frame in frames] == [[ROW]] * 3
    table.insert([ROW])
    assert [read(frame) for frame in frames] == [[ROW, ROW]] * 3
    db.sql("TRUNCATE t")
    assert [read(frame) for frame in frames] == [[]] * 3


def test_duckdb_scans_a_view_twice_and_its_result_comes_back(db):
    db.create_table("t", {"a": [1, 2]})
    view = db.create_view("v", "FROM t")  # noqa: F841
    pairs = duckdb.sql("SELECT x.a + y.a AS total FROM view x, view y")
    assert sorted(db.create_table("pairs", pairs).rows()) == [(2,), (3,), (3,), (4,)]


def test_duckdb_reads_an_open_transaction_through_arrow(db):
    """Given the frame itself, it would ask from a thread of its own, outside the transaction."""
    table = db.create_table("t", {"a": [1]})
    with db.transaction():
        table.insert({"a": [2]})
        assert duckdb.from_arrow(table.to_arrow()).sum("a").fetchall() == [(3,)]


def test_pandas_gets_exact_integers_inside_lists_and_structs(db):
    n = 2**53 + 1
    query = f"SELECT [{n}, NULL] AS l, unnest([{{'a': {n}}}, {{'a': NULL}}]) AS s ORDER BY s"
    found = db.sql(query).to_pandas()
    assert found["l"][0].tolist() == [n, None]
    assert found["s"].tolist() == [{"a": n}, {"a": None}]


def test_a_polars_expression_is_refused_with_a_hint(db):
    table = db.create_table("t", {"a": [1]})
    for use in [table.filter, table.select, table.delete, lambda it: ev.col("a") + it]:
        with pytest.raises(ev.PlanError, match="from everview import col"):
            use(pl.col("a") > 1)


def test_polars_wide_integers_are_refused_by_name(db):
    with pytest.raises(ev.DataError, match='column "n" holds 128-bit'):
        db.create_table("t", pl.DataFrame({"n": [1]}, schema={"n": pl.Int128}))


def test_a_cell_that_is_run_again_is_told_how_to_keep_its_table(db):
    db.create_table("t", {"a": [1]})
    with pytest.raises(ev.PlanError, match="already exists\nhint: .*replace=True"):
        db.create_table("t", {"a": [2]})

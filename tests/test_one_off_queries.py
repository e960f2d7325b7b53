"""Queries that no view maintains, on tables of many batches."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest


@pytest.mark.parametrize("order", ["n", "n DESC, s", "f DESC, n", "s NULLS FIRST, f"])
@pytest.mark.parametrize("limit", ["1", "7 OFFSET 5", "30000"])
def test_order_by_with_limit(db, order, limit):
    random = np.random.default_rng(0)
    numbers = random.integers(500, size=70_000)
    words = pa.array(numbers.astype(str), mask=numbers % 97 == 0)
    t = pa.table({"n": random.permutation(numbers), "f": numbers / 4, "s": words})
    db.create_table("t", t)
    expected = duckdb.sql(f"FROM t ORDER BY {order}, n, f, s LIMIT {limit}").fetchall()
    assert db.sql(f"FROM t ORDER BY {order} LIMIT {limit}").rows() == expected


@pytest.mark.parametrize(
    "where",
    [
        "a = 3 AND f = 0",
        "a IN (1, 2, 999, NULL) AND f IN (0, 1.5) AND n > 4",
        "2 = a AND f = 'nan'",
    ],
)
def test_listed_keys_are_found_without_a_scan(db, where):
    floats = [-0.0, 1.5, 2.0, float("nan")]
    t = pa.table({"a": np.arange(400) // 4, "f": floats * 100, "n": np.arange(400)})
    db.create_table("t", t, primary_key=["f", "a"])
    view = db.create_view("v", f"SELECT n FROM t WHERE {where} ORDER BY n")
    twin = duckdb.connect()
    twin.from_arrow(t).create("t")
    assert view.rows() == twin.sql(f"SELECT n FROM t WHERE {where} ORDER BY n").fetchall() != []
    assert view.status.rows_processed < 20

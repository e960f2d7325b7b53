"""`everview.testing`."""

import math
from collections import Counter

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import everview as ev
from everview.testing import assert_change, assert_rows, check_view


@pytest.fixture
def sales(db):
    rows = {"shop": ["a", "a", "a", "b"], "amount": [1, 1, 2, None]}
    return db.create_table("sales", rows)


def test_rows_are_compared_as_a_bag(sales):
    assert_rows(sales, [("b", None), {"amount": 2, "shop": "a"}, ["a", 1], ("a", 1)])
    assert_rows(sales, sales.sort("amount", descending=True))
    with pytest.raises(AssertionError) as raised:
        assert_rows(sales, [("a", 1), ("a", 2), ("b", None), ("c", 3), ("c", 3)])
    assert str(raised.value) == "the rows differ\n  missing ('c', 3) × 2\n  unexpected ('a', 1)"
    with pytest.raises(AssertionError, match="the columns are"):
        assert_rows(sales, [{"shop": "a"}])
    with pytest.raises(TypeError, match="a row is a tuple or a dict"):
        assert_rows(sales, ["a", 1])


@pytest.mark.parametrize("make", [dict, pa.table, pl.DataFrame, pd.DataFrame])
def test_dataframes_are_compared_by_row_and_name(db, make):
    frame = db.sql("FROM (VALUES (1, 2), (3, 4)) AS t(a, b)")
    assert_rows(frame, make({"b": [2, 4], "a": [1, 3]}))
    with pytest.raises(AssertionError, match="the rows differ"):
        assert_rows(frame, make({"a": [1, 2], "b": [3, 4]}))
    with pytest.raises(AssertionError, match="the columns are"):
        assert_rows(frame, make({"a": [1, 3], "c": [2, 4]}))


def test_frames_are_compared_by_name(db):
    assert_rows(db.sql("SELECT 1 AS a, 2 AS b"), db.sql("SELECT 2 AS b, 1 AS a"))
    with pytest.raises(AssertionError, match="the rows differ"):
        assert_rows(db.sql("SELECT 1 AS a, 2 AS b"), db.sql("SELECT 1 AS b, 2 AS a"))


def test_decimals_are_compared_as_they_are_written(db):
    assert_rows(db.sql("SELECT 1.10, 'inf'::DOUBLE, 2e0 ** 63"), [(1.1, math.inf, 2**63)])
    assert_rows(db.sql("SELECT 1.104"), [(1.1,)], decimals=2)
    with pytest.raises(AssertionError):
        assert_rows(db.sql("SELECT 1.1000000000000000000000000000001"), [(1.1,)])


def test_floats_and_nested_values(db):
    frame = db.sql("SELECT 'nan'::DOUBLE, [{'a': 1 / 3}]")
    assert_rows(frame, [(math.nan, [{"a": 0.333}])], decimals=3)
    with pytest.raises(AssertionError):
        assert_rows(frame, [(math.nan, [{"a": 0.333}])])
    with pytest.raises(AssertionError, match="… and 90 more"):
        assert_rows(db.sql("FROM range(100)"), [])


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
def test_a_change(db, sales, refresh):
    view = db.create_view("v", "SELECT shop, max(amount) FROM sales GROUP BY 1", refresh=refresh)
    with assert_change(view):
        sales.insert([{"shop": "a", "amount": 0}])
    with assert_change(view, removed=[("a", 2)], added=[("a", 5)]):
        sales.insert([{"shop": "a", "amount": 5}])
    with pytest.raises(AssertionError, match="removed rows differ"), assert_change(view):
        sales.delete(ev.col("shop") == "b")


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
def test_random_changes_leave_no_trace(db, sales, refresh):
    db.create_table("shops", {"shop": ["a", "b"]}, primary_key="shop")
    db.create_table("unused", sales.schema)
    query = "SELECT shop, count(*) FROM sales JOIN shops USING (shop) GROUP BY 1"
    view, states = db.create_view("v", query, refresh=refresh), set()

    def expected():
        states.add((len(sales.rows()), len(db["shops"].rows())))
        return Counter(shop for shop, _ in sales.rows() if db["shops"].get(shop=shop)).items()

    version = db.version
    check_view(view, expected)
    assert len(states) > 10 and (db.version, len(sales.rows())) == (version, 4)


def test_it_finds_a_view_that_is_wrong_on_some_rows(db, sales):
    view = db.create_view("v", "SELECT sum(amount) FROM sales")
    with pytest.raises(AssertionError, match=r"missing \(0,\)") as raised:
        check_view(view, lambda: [(sum(n or 0 for _, n in sales.rows()),)])
    assert raised.value.__notes__ == ["At step 1 of seed 0:\nsales is empty"]
    assert len(sales.rows()) == 4


def test_it_finds_a_view_that_fails_on_some_rows(db, sales):
    view = db.create_view("v", "SELECT 1 // (sum(amount) - 3) FROM sales")
    with pytest.raises(ev.DataError, match="division by zero") as raised:
        check_view(view, tables=["sales"])
    assert "('a', 2)" in raised.value.__notes__[0]


def test_it_refuses_to_check_nothing(db):
    db.sql("CREATE TABLE t (a INT)")
    with pytest.raises(ev.PlanError, match="needs tables with rows"):
        check_view(db.create_view("v", "FROM t"))

"""Aggregates: their values under random writes, their ties, and what a change costs."""

import datetime as dt
import math
from decimal import Decimal

import pytest
from oracle import FLAG, GROUP, MOMENT, MONEY, NUMBER, SPAN, TEXT, TableSpec, Twins, cost

import everview as ev

TABLE = TableSpec(
    "t",
    {
        "id": ("INTEGER", range(60)),
        "g": GROUP,
        "x": NUMBER,
        "y": NUMBER,
        "f": ("DOUBLE", [-1.5, 0.0, 0.25, 2.0, 10.5, None]),
        "s": TEXT,
        "m": MONEY,
        "wide": ("DECIMAL(30,1)", [*map(Decimal, ["-0.9", "-0.2", "0.1", "0.4", "7.7"]), None]),
        "ts": MOMENT,
        "clock": ("TIME", [dt.time(0, 0, 0, 1), dt.time(0, 0, 0, 4), dt.time(23, 59), None]),
        "span": SPAN,
        "ok": FLAG,
    },
    key=("id",),
    rows=25,
)

REGRESSIONS = ["avgx", "avgy", "count", "intercept", "r2", "slope", "sxx", "sxy", "syy"]

# Calls whose value in DuckDB does not depend on the order of rows.
CALLS = {
    "picks": [
        "arg_min(s, id)",
        "max_by(x, -id)",
        "arg_min_null(f, id)",
        "arg_max_nulls_last(x, x)",
        "first(s ORDER BY x DESC NULLS FIRST, id)",
        "last(f ORDER BY s, id DESC)",
        "any_value(m ORDER BY y, id)",
        "min(s, 2)",
        "max(x, 3)",
        "arg_max(s, id, 2)",
    ],
    "lists": [
        "list(x ORDER BY id DESC)",
        "array_agg(s ORDER BY f NULLS FIRST, id)",
        "list(DISTINCT f ORDER BY f DESC)",
        "list(DISTINCT span ORDER BY span)",
        "list([x, y] ORDER BY id)",
        "string_agg(s, '-' ORDER BY x, id)",
        "string_agg(DISTINCT x ORDER BY x)",
        "string_agg(s, NULL)",
    ],
    "frequencies": ["mode(x ORDER BY x)", "mode(s ORDER BY s DESC)", "histogram(x)", "entropy(s)"],
    "quantiles": [
        *(f"median({column})" for column in ["x", "f", "s", "m", "wide", "ts", "clock", "span"]),
        *(f"quantile_cont({column}, [0.1, 0.75])" for column in ["x", "m", "wide", "clock"]),
        *(f"quantile_cont({column}, -0.3)" for column in ["x", "m", "wide", "ts"]),
        "quantile_disc(s, [0, 0.5, 1])",
        "quantile_disc(x, -0.25)",
        "percentile_disc(0.5) WITHIN GROUP (ORDER BY f DESC)",
        "median(DISTINCT x)",
    ],
    "pairs": [
        *(f"regr_{name}(y, x)" for name in REGRESSIONS),
        "covar_pop(f, x)",
        "covar_samp(f, x)",
        "corr(x, y)",
        "corr(DISTINCT x, y)",
    ],
    "moments": ["skewness(x)", "kurtosis(f)", "kurtosis_pop(x)", "sem(f)"],
    "products": ["product(x)", "product(f)", "product(DISTINCT y)"],
    "bits": ["bit_and(x)", "bit_or(x::TINYINT)", "bit_xor(id::UBIGINT)", "bit_xor(DISTINCT y)"],
    "times": ["avg(ts)", "avg(clock)", "avg(span)"],
}


def table(rows):
    db = ev.connect()
    db.create_table("t", rows)
    return db


@pytest.mark.parametrize("family", CALLS)
def test_follows_random_writes(family):
    twins = Twins(seed=len(family), tables=[TABLE])
    for suffix, grouping in [("", "GROUP BY g"), (" FILTER (WHERE ok AND id < 30)", "")]:
        calls = ", ".join(f"{call}{suffix} AS c{n}" for n, call in enumerate(CALLS[family]))
        twins.view(f"SELECT {calls} FROM t {grouping}")
    twins.run(15)


@pytest.mark.parametrize("value", ["inf", "nan"])
def test_one_value_has_no_spread_even_if_it_is_not_finite(value):
    calls = "var_pop(x), stddev_pop(x), regr_sxx(1, x), regr_r2(1, x), regr_intercept(1, x)"
    assert table({"x": [float(value)]}).sql(f"SELECT {calls} FROM t").rows() == [
        (0.0, 0.0, 0.0, None, None)
    ]


def test_ties_break_on_the_columns_and_lists_ascend():
    twins = Twins(seed=1, tables=[TABLE])
    pairs = {
        "first(s)": "first(s ORDER BY id)",
        "last(x ORDER BY y)": "last(x ORDER BY y, id)",
        "arg_max_null(s, x)": "first(s ORDER BY x DESC, id) FILTER (x IS NOT NULL)",
        "geomean(id + 1)": "geomean(id + 1)",
        "any_value(s)": "min(s)",
        "list(x)": "list(x ORDER BY x)",
        "string_agg(id)": "string_agg(id ORDER BY id)",
        "list(s ORDER BY x)": "list(s ORDER BY x, s)",
        "mode(y)": "mode(y ORDER BY y)",
        "approx_count_distinct(s)": "count(DISTINCT s)",
        "approx_quantile(f, 0.3)": "quantile_cont(f, 0.3)",
    }
    twins.view(
        *(f"SELECT {', '.join(calls)} FROM t GROUP BY g" for calls in (pairs, pairs.values()))
    )
    twins.run(15)


def test_a_value_that_leaves_a_product_or_a_moment_leaves_no_trace():
    db = table({"x": [2.0, 3.0, 7.0]})
    view = db.create_view("v", "SELECT product(x), skewness(x), covar_pop(x, -x) FROM t")
    before = view.rows()
    assert before[0][0] == 42.0
    for value, product in [(0.0, 0.0), (-math.inf, -math.inf), (1e300, 4.2e301), (0.1, 4.2)]:
        db["t"].insert({"x": [value]})
        assert view.rows()[0][0] == pytest.approx(product)
        db["t"].delete({"x": [value]})
        assert view.rows() == before


def test_a_filter_guards_the_arguments_and_keys():
    db = table({"s": ["7", "x", "5"]})
    calls = ["arg_min(s, s::INT)", "list(s::INT)", "mode(s::INT)", "corr(s::INT, s::INT)"]
    query = ", ".join(f"{call} FILTER (s <> 'x')" for call in calls)
    assert db.sql(f"SELECT {query} FROM t").rows() == [("5", [5, 7], 5, 1.0)]


@pytest.mark.parametrize(
    "call",
    ["arg_max(x, n)", "last(x)", "mode(n)", "entropy(n)", "max(n, 3)", "quantile_cont(n, [0, 1])"]
    + ["corr(x, n)", "kurtosis(n)", "product(x)", "bit_xor(n)", "approx_count_distinct(n)"],
)
def test_a_change_does_not_read_its_group(call):
    db = table({"n": range(5_000), "x": [n % 2 + 1 for n in range(5_000)]})
    view = db.create_view("v", f"SELECT {call} FROM t")
    assert cost(view, lambda: db["t"].delete({"n": [4_999], "x": [2]})) < 50
    assert "reads all of its group" not in view.explain()


def test_a_list_reads_only_its_own_group_and_says_so():
    db = table({"g": [n // 10 for n in range(5_000)], "n": range(5_000)})
    view = db.create_view("v", "SELECT g, list(n) FROM t GROUP BY g")
    assert 20 < cost(view, lambda: db["t"].insert({"g": [3], "n": [0]})) < 50
    assert "a change reads all of its group" in view.explain()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("list(DISTINCT x ORDER BY -x)", "only by its argument"),
        ("string_agg(x, x::VARCHAR)", "must be a constant"),
        ("quantile_disc(x, [-0.5, 0.5])", "negative fraction"),
        ("quantile_cont(x, 2)", "from -1 to 1"),
        ("min(x, 0)", "positive number"),
        ("bit_or(x / 2)", r"bit_or\(DOUBLE\)"),
        ("mad(x)", "mad"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(ev.PlanError, match=message):
        table({"x": [1]}).sql(f"SELECT {call} FROM t")

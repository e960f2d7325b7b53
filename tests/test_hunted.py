"""Faults that the hunt found, each cut down to its cause."""

import pytest
from hunt.steps import Case, Check, Define, Reopen, Write
from hunt.trial import outcomes

import everview as ev

TABLE = [
    Write("CREATE TABLE t (k INT, x INT)"),
    Write("INSERT INTO t VALUES (1, 5), (1, 5), (1, 5), (2, NULL), (2, 6), (NULL, 7)"),
]
CHANGES = [Write("INSERT INTO t VALUES (1, 5), (3, 0)"), Write("DELETE FROM t WHERE x = 6")]


def assert_right(steps, **options):
    """Every view must have been compared with DuckDB, on some rows."""
    found = outcomes(Case([*steps, Check(with_duckdb=True)], **options))
    assert {(it.result, it.reason, it.detail) for it in found} == {("compared", "", "")}


def assert_maintained(query):
    assert_right([*TABLE, Define("v1", query), Check(with_duckdb=True), *CHANGES])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT (FROM t SELECT max(x))",
        "SELECT (VALUES (1))",
        "SELECT ((SELECT 1) UNION (SELECT 1))",
        "SELECT ((SELECT x FROM t) ORDER BY 1 LIMIT 1)",
        "SELECT x > ANY (FROM t SELECT x) FROM t",
        "SELECT x <= ALL ((SELECT 6) UNION ALL (SELECT 7)) FROM t",
    ],
)
def test_any_query_can_be_a_subquery(query):
    assert_maintained(query)


def test_ignore_nulls_after_a_call_belongs_to_the_window():
    assert_maintained("SELECT k, lag(abs(x) IGNORE NULLS) OVER (ORDER BY k, x) FROM t")


def test_calls_on_one_window_take_equal_rows_in_one_order():
    assert_maintained("""
        SELECT row_number() OVER w, list(x) OVER (w ROWS 1 PRECEDING),
            median(x) OVER (w ROWS 3 PRECEDING),
            bit_xor(x) OVER (w ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING)
        FROM t WINDOW w AS (ORDER BY k, x)""")


def test_rounding_a_whole_decimal_has_room_for_a_carry():
    assert_maintained("SELECT round((x + 90)::DECIMAL(2,0), -1) FROM t")


@pytest.mark.parametrize(
    "test",
    [
        "list_contains(if(k = 1, [5], []::INT[]), nullif(x, 5))",
        "list_contains(range(k - 1), NULL)",
        "x NOT IN range(k - 2)",
        "map_contains(if(k = 1, MAP {5: 1}, MAP {}::MAP(INT, INT)), nullif(x, 5))",
    ],
)
def test_what_is_empty_does_not_contain_null(test):
    assert_maintained(f"SELECT k, x, {test} FROM t")


def test_a_call_whose_columns_decorrelation_makes_constant_can_be_a_view():
    inner = "SELECT 1 AS c, 'year' AS part, x FROM t WHERE k = o.k"
    order = "[c, c][x], date_part(part, DATE '2024-01-01' + x), x"
    assert_maintained(
        f"SELECT k, s.x FROM t o, LATERAL (FROM ({inner}) ORDER BY {order} LIMIT 1) s"
    )


def test_a_failure_that_the_query_can_drop_is_no_fault_of_the_view():
    steps = [
        Write("CREATE TABLE t (x INT)"),
        Define("v1", "SELECT x FROM t WHERE false"),
        Define("v2", "SELECT * FROM v1, (SELECT max(3 // x) FROM t)"),
        Write("INSERT INTO t VALUES (0)"),
        Check(),
    ]
    assert outcomes(Case(steps))[1].reason == "an expression fails that the query can drop"


def test_a_row_that_an_input_has_set_aside_is_no_fault_of_the_view():
    steps = [
        Write("CREATE TABLE t (x INT)"),
        Define("v1", "SELECT 3 // x AS y FROM t"),
        Define("v2", "SELECT max(y) FROM v1"),
        Write("INSERT INTO t VALUES (0), (1)"),
        Check(),
    ]
    assert outcomes(Case(steps))[1].reason == "a view that it reads has set a row aside"


def test_a_series_comes_in_its_own_order():
    query = "SELECT any_value(p), list(p) FROM generate_series(5, 0, -2) s(p)"
    assert_right([Define("v", query)])


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_views_that_label_a_shared_recursion_differently_reopen(names):
    """Messages number computed columns from the start of each view's plan."""
    shared = """WITH RECURSIVE r(k, n) AS (
        SELECT k, x % 4 FROM t UNION ALL SELECT k, n - 1 FROM r WHERE n > 0)"""
    joined = "FROM (SELECT k + 1 AS p, k + 2 AS q FROM t) LEFT JOIN r ON p = k"
    views = [Define(names[0], f"{shared} {joined}"), Define(names[1], f"{shared} FROM r")]
    assert_right([*TABLE, *views, Reopen(), *CHANGES], is_durable=True)


@pytest.mark.parametrize(
    "step",
    [
        "SELECT k // (n - 1), n - 1 FROM r WHERE n > 0",
        """(WITH RECURSIVE s(p, q) AS (
            SELECT k // (n - 1), n - 1 FROM r WHERE n > 0
            UNION SELECT p, q FROM s) FROM s)""",
    ],
)
def test_a_failure_in_a_recursion_names_its_columns(db, step):
    db.sql("CREATE TABLE t AS SELECT 1 AS k, 3 AS x")
    with pytest.raises(ev.DataError, match="The row has k = 0, x = 1, round = 2"):
        db.sql(f"WITH RECURSIVE r(k, n) AS (FROM t UNION ALL {step}) FROM r").rows()


def test_a_failure_in_a_recursion_tells_its_round_from_a_column(db):
    db.sql("CREATE TABLE t AS SELECT 2 AS round")
    step = "SELECT 1 // (round - 2) FROM r"
    with pytest.raises(ev.DataError, match="The row has round = 2, round:2 = 0"):
        db.sql(f"WITH RECURSIVE r AS (FROM t UNION ALL {step}) FROM r").rows()


@pytest.mark.parametrize(
    "values",
    [
        "INTERVAL '24 hours', INTERVAL '1 day'",
        "[INTERVAL '720 hours'], [INTERVAL '1 month']",
        "0.0::DOUBLE, '-0.0'::DOUBLE",
        "{'x': 0.0::FLOAT}, {'x': '-0.0'::FLOAT}",
    ],
)
def test_a_recursion_with_an_empty_step_merges_equal_rows(db, values):
    db.sql(f"CREATE TABLE t AS SELECT unnest([{values}]) AS x; CREATE TABLE one AS SELECT 1")
    query = "WITH RECURSIVE r AS (FROM t UNION SELECT x FROM r, one WHERE {}) SELECT x::TEXT FROM r"
    empty, repeating = (db.create_view(f"v_{it}", query.format(it)) for it in ("false", "true"))
    assert len(empty.rows()) == 1
    assert empty.rows() == repeating.rows()
    db.sql("DELETE FROM t")
    assert empty.rows() == []


def test_exists_over_a_full_join_holds_in_every_round(db):
    """DuckDB stops after the first round, though by itself it finds the condition true."""
    db.sql("CREATE TABLE a AS SELECT 0.01 AS x; CREATE TABLE b AS SELECT 5.00 AS y")
    step = "SELECT n + 1 FROM w WHERE n < 2 AND EXISTS (FROM b FULL JOIN a ON x = y)"
    view = db.create_view("v", f"WITH RECURSIVE w(n) AS (SELECT 0 UNION {step}) FROM w")
    assert sorted(view.rows()) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_the_year_before_the_first_is_zero(db, kind):
    """DuckDB agrees for a TIMESTAMP. For a TIMESTAMPTZ it gives 1, as for the year after."""
    assert db.sql(f"SELECT year('0001-01-01'::{kind} - INTERVAL 1 MONTH)").rows() == [(0,)]

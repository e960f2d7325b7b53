"""Window functions and as-of joins: their results, and what a change to one row costs."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from oracle import FLOAT, TEXT, TableSpec, Twins, cost

import everview as ev

START = dt.datetime(2024, 1, 27)


def events(rows):
    columns = {
        "id": ("INTEGER", range(100 * rows)),
        "p": ("INTEGER", [0, 0, 0, 0, 0, 1, None]),
        "o": ("INTEGER", [*range(rows // 3), None]),
        "x": ("INTEGER", [*range(-4, 9), 0, 0, None, None, None, None]),
        "rare": ("INTEGER", [1, 2, *[None] * 40]),
        "f": FLOAT,
        "m": ("DECIMAL(9,2)", [Decimal("-0.01"), Decimal("1.10"), Decimal("999.99"), None]),
        "s": TEXT,
        "ts": ("TIMESTAMP", [START + dt.timedelta(hours=7 * n) for n in range(250)]),
    }
    return TableSpec("t", columns, key=("id",), rows=rows)


RANKINGS = ["row_number()", "rank()", "dense_rank()", "percent_rank()", "cume_dist()", "ntile(4)"]
NEIGHBOURS = [
    "lag(x)",
    "lead(s, 2)",
    "lag(x, 40, -id)",
    "lead(x, -3, 7)",
    "lag(rare IGNORE NULLS)",
    "lead(x, 3 IGNORE NULLS)",
    "lag(id, x)",
    "ntile(id % 5 + 1)",
]
MAINTAINED = [
    "count(*)",
    "count(x)",
    "sum(x)",
    "sum(m)",
    "sum(f)",
    "avg(x)",
    "sum(x) FILTER (WHERE id % 3 = 0)",
    "min(id)",
    "max(s)",
    "max(rare)",
    "var_samp(x)",
    "bool_or(x > 7)",
    "covar_samp(x, f)",
    "arg_max(s, id)",
    "first_value(x ORDER BY id % 7 DESC, id)",
    "avg(ts)",
]
PICKS = [
    "first_value(x)",
    "last_value(s)",
    "nth_value(id, 3)",
    "first_value(rare IGNORE NULLS)",
    "last_value(rare IGNORE NULLS)",
    "nth_value(x, 2 IGNORE NULLS)",
]
JOINED = ["median(x)", "count(DISTINCT x)", "sum(DISTINCT x) FILTER (WHERE id % 2 = 0)"]


def random_call(rng, functions):
    """A call whose result does not depend on how ties are broken."""
    function = rng.choice(functions)
    partition = rng.choice(["", "PARTITION BY p"])
    direction = rng.choice(["", "DESC"]) + rng.choice(["", " NULLS FIRST"])
    total = f"ORDER BY o {direction}, id"
    if function in RANKINGS + NEIGHBOURS:
        order = f"ORDER BY o {direction}" if "rank" in function or "dist" in function else total
        return f"{function} OVER ({partition} {order})"
    units = rng.choice(["ROWS", "RANGE", "GROUPS"])
    if function in PICKS:
        order = f"ORDER BY id {direction}" if units == "RANGE" else total
    else:
        order = total if units == "ROWS" else f"ORDER BY o {direction}"
    offsets = ["0", "1", "2", "5", "45", "1000"] * 3 + ["id % 4"]
    bounds = [
        "UNBOUNDED PRECEDING",
        f"{rng.choice(offsets)} PRECEDING",
        f"{rng.choice(offsets)} PRECEDING",
        "CURRENT ROW",
        f"{rng.choice(offsets)} FOLLOWING",
        f"{rng.choice(offsets)} FOLLOWING",
        "UNBOUNDED FOLLOWING",
    ]
    start, end = sorted(rng.sample([0, *range(7), 6], 2))
    frame = f"{units} BETWEEN {bounds[min(start, 5)]} AND {bounds[max(end, 1)]}"
    exclude = rng.choice(["", "", "", "EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"])
    return f"{function} OVER ({partition} {order} {frame} {exclude})"


def change_rows(twins, rounds):
    """Changes a few rows at a time, so that partitions are edited and not replaced."""
    table, rng = twins.tables["t"], twins.random
    for _ in range(rounds):
        ids = [id for (id,) in twins.duck.sql("SELECT id FROM t").fetchall()]
        with twins.transaction():
            for _ in range(rng.randint(1, 3)):
                [row], victim = twins.random_rows(table, 1), rng.choice(ids)
                column = rng.choice(list(row)[1:])
                marks = ", ".join("?" * len(row))
                statements = [
                    (f"INSERT OR IGNORE INTO t VALUES ({marks})", list(row.values())),
                    ("DELETE FROM t WHERE id = ?", [victim]),
                    (f"UPDATE t SET {column} = ? WHERE id = ?", [row[column], victim]),
                ]
                twins.execute(*rng.choice(statements))
        twins.check()


def check_random_calls(seed, functions, rows, calls=8, rounds=8):
    rng, twins = random.Random(seed), Twins(seed, [events(rows)])
    for _ in range(calls):
        twins.view(f"SELECT id, {random_call(rng, functions)} AS w FROM t")
    change_rows(twins, rounds)
    twins.run(2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "functions", [RANKINGS, NEIGHBOURS, MAINTAINED, PICKS], ids=lambda functions: functions[0]
)
def test_random_windows_follow_writes(seed, functions):
    check_random_calls(seed, functions, rows=200)


@pytest.mark.parametrize("seed", range(2))
def test_any_aggregate_works_over_any_frame(seed):
    check_random_calls(seed, JOINED, rows=60, calls=4, rounds=5)


def test_ranges_over_times_floats_and_decimals():
    twins = Twins(3, [events(200)])
    for window in [
        "ORDER BY ts RANGE INTERVAL 2 DAYS PRECEDING",
        "ORDER BY ts RANGE INTERVAL 1 MONTH PRECEDING",
        "ORDER BY ts DESC RANGE BETWEEN INTERVAL 1 MONTH PRECEDING AND INTERVAL 9 HOURS FOLLOWING",
        "ORDER BY ts::DATE RANGE BETWEEN INTERVAL 3 DAYS PRECEDING AND CURRENT ROW",
        "ORDER BY f RANGE BETWEEN 0.25 PRECEDING AND 2 FOLLOWING",
        "ORDER BY o RANGE 1.5 PRECEDING",
        "ORDER BY m DESC RANGE 1.11 PRECEDING",
    ]:
        twins.view(f"SELECT id, sum(x) OVER ({window}) AS w FROM t")
    change_rows(twins, 8)


def test_several_windows_and_whole_partitions():
    twins = Twins(4, [events(40)])
    twins.view(
        """SELECT id, rank() OVER w AS a, sum(x) OVER w AS b, lag(s) OVER (ORDER BY id) AS c,
            median(x) OVER (PARTITION BY f) AS d, count(*) OVER () AS e,
            count(DISTINCT s) OVER w AS g
        FROM t WINDOW w AS (PARTITION BY p ORDER BY o)"""
    )
    twins.run(10)


def test_aggregates_take_the_order_of_their_window():
    twins = Twins(8, [events(25)])
    for call in ["list(x)", "string_agg(s, '-')", "list(x) FILTER (id % 2 = 0)", "any_value(x)"]:
        for frame in ["2 PRECEDING AND 1 PRECEDING", "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"]:
            window = f"PARTITION BY p ORDER BY id DESC ROWS BETWEEN {frame}"
            twins.view(f"SELECT id, {call} OVER ({window}) AS w FROM t")
    twins.run(5)


def test_higher_moments():
    twins = Twins(9, [events(150)])
    for call in ["skewness(id)", "kurtosis(id)", "regr_slope(x, id)"]:
        twins.view(f"SELECT id, {call} OVER (ORDER BY o, id ROWS 40 PRECEDING) AS w FROM t")
    change_rows(twins, 5)


def test_identical_rows_are_told_apart():
    bag = TableSpec("t", {"o": ("INTEGER", range(12)), "x": ("INTEGER", [1, 5, None])}, rows=150)
    twins = Twins(5, [bag], batch=2)
    for call in ["row_number()", "lag(x, 2)", "sum(x)", "median(x)", "ntile(7)"]:
        query = f"SELECT *, {call} OVER (ORDER BY o%s ROWS 3 PRECEDING) AS w FROM t"
        twins.view(query % "", expected=query % ", x")
    twins.run(15)


@pytest.mark.parametrize("function", ["row_number", "rank", "dense_rank"])
def test_bounds_on_ranks(function):
    twins = Twins(6, [events(30)])
    order = "x DESC, id" if function == "row_number" else "x DESC"
    window = f"OVER (PARTITION BY p ORDER BY {order})"
    for bound in ["= 1", "= 2", "< 4", "BETWEEN 2 AND 3", "IN (1, 3)", "< 1"]:
        twins.view(f"SELECT id, {function}() {window} AS n FROM t QUALIFY n {bound}")
    for other in ["sum(o)", "percent_rank()"]:
        ranked = f"SELECT id, {function}() {window} AS n, {other} {window} AS w FROM t"
        twins.view(f"FROM ({ranked}) WHERE 2 >= n")
    twins.run(8)


@pytest.mark.parametrize("comparison", [">=", ">", "<=", "<"])
def test_asof_joins(comparison):
    key, moment = ("INTEGER", [0, 1, None]), ("INTEGER", [*range(8), None])
    left = TableSpec("l", {"k": key, "t": moment})
    right = TableSpec("r", {"k": key, "t": moment, "v": ("INTEGER", range(5))})
    twins = Twins(7, [left, right])
    for how in ["", "LEFT"]:
        query = f"SELECT l.*, r.v FROM l ASOF {how} JOIN %s ON l.k = r.k AND l.t {comparison} r.t"
        twins.view(query % "r", query % "(SELECT k, t, min(v) AS v FROM r GROUP BY k, t) r")
    twins.run(12)


def test_an_asof_join_takes_the_nearest_row_that_meets_its_other_conditions():
    left = TableSpec("l", {"t": ("INTEGER", [*range(8), None]), "u": ("INTEGER", range(5))})
    right = TableSpec("r", {"t": ("INTEGER", range(8)), "v": ("INTEGER", range(5))}, key=("t",))
    twins = Twins(10, [left, right])
    for how in ["", "LEFT", "SEMI", "ANTI"]:
        for other in ["l.u + r.v > 4", "r.v > 2"]:
            twins.view(f"FROM l ASOF {how} JOIN r ON l.t >= r.t AND {other}")
    twins.run(8)


def test_distinct_values_come_in_the_order_of_their_frame():
    db = ev.connect()
    db.sql("CREATE TABLE t (id INTEGER, s VARCHAR)")
    call = "string_agg(DISTINCT s, '') OVER (ORDER BY id ROWS 2 PRECEDING)"
    view = db.create_view("v", f"SELECT id, {call} FROM t")
    db.sql("INSERT INTO t VALUES (1, 'c'), (2, 'a'), (3, 'c'), (4, 'b')")
    assert sorted(view.rows()) == [(1, "c"), (2, "ca"), (3, "ca"), (4, "acb")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ntile(0) OVER ()", "must be positive"),
        ("lag() OVER ()", "1 to 3 arguments"),
        ("sum(x) OVER (ORDER BY x ROWS -1 PRECEDING)", "negative"),
        ("sum(x) OVER (ORDER BY x RANGE -1 PRECEDING)", "negative"),
        ("sum(x) OVER (ORDER BY x, id RANGE 1 PRECEDING)", "exactly one ORDER BY"),
        ("sum(x) OVER (ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW)", "end before it starts"),
        ("rank() FILTER (WHERE x > 0) OVER ()", "FILTER"),
    ],
)
def test_invalid_calls_are_refused(call, message):
    db = ev.connect()
    db.sql("CREATE TABLE t (id INTEGER, x INTEGER)")
    with pytest.raises(ev.PlanError, match=message):
        db.create_view("v", f"SELECT {call} FROM t")


def test_a_sum_that_overflows_fails_the_write():
    db = ev.connect()
    db.sql("CREATE TABLE t (id INTEGER, x BIGINT)")
    view = db.create_view("v", "SELECT id, sum(x) OVER (ORDER BY id) FROM t")
    db.sql("INSERT INTO t VALUES (1, ?)", [2**63 - 1])
    with pytest.raises(ev.DataError, match="out of range"):
        db.sql("INSERT INTO t VALUES (3, 1)")
    db.sql("INSERT INTO t VALUES (3, 1), (2, -1)")
    assert sorted(view.rows()) == [(1, 2**63 - 1), (2, 2**63 - 2), (3, 2**63 - 1)]


ROWS = 20_000
APPEND = f"INSERT INTO t VALUES ({2 * ROWS}, 5, 0)"
MIDDLE = f"INSERT INTO t VALUES ({ROWS + 1}, 5, 0)"
FIRST = "INSERT INTO t VALUES (-1, 5, 0)"
ZERO = f"INSERT INTO t VALUES ({ROWS + 1}, 0, 0)"
UNREAD = f"UPDATE t SET note = 1 WHERE id = {ROWS}"


@pytest.mark.parametrize(
    ("call", "writes"),
    [
        ("lag(x) OVER (ORDER BY id)", [FIRST, MIDDLE, APPEND]),
        ("lead(x, 3 IGNORE NULLS) OVER (ORDER BY id)", [FIRST, MIDDLE, APPEND]),
        ("sum(x) OVER (ORDER BY id ROWS 10 PRECEDING)", [FIRST, MIDDLE, APPEND]),
        ("min(x) OVER (ORDER BY id RANGE BETWEEN 9 PRECEDING AND 9 FOLLOWING)", [FIRST, MIDDLE]),
        ("avg(x) OVER (ORDER BY id GROUPS 3 PRECEDING)", [FIRST, MIDDLE]),
        ("max(x) OVER (ORDER BY id ROWS 9000 PRECEDING)", [APPEND, UNREAD]),
        ("sum(x) OVER (ORDER BY id)", [APPEND, ZERO, UNREAD]),
        ("avg(x / 3) OVER (ORDER BY id)", [APPEND, UNREAD]),
        ("max(x) OVER (ORDER BY id)", [FIRST, MIDDLE, APPEND]),
        ("corr(x, id) OVER (ORDER BY id)", [APPEND, UNREAD]),
        ("arg_min(id, x) OVER (ORDER BY id)", [MIDDLE, APPEND]),
        ("row_number() OVER (ORDER BY id)", [APPEND, UNREAD]),
        ("dense_rank() OVER (ORDER BY id)", [APPEND, UNREAD]),
        ("rank() OVER (ORDER BY x >= 5)", [MIDDLE]),
        ("ntile(4) OVER (ORDER BY id)", [FIRST, MIDDLE, APPEND]),
        ("first_value(x) OVER (ORDER BY id)", [MIDDLE, APPEND]),
        ("max(x) OVER ()", [MIDDLE]),
        ("row_number() OVER (ORDER BY id) AS n FROM t QUALIFY n <= 3 --", [FIRST]),
        ("rank() OVER (ORDER BY id) AS n FROM t QUALIFY n = 1 --", [FIRST]),
        ("dense_rank() OVER (ORDER BY id) AS n FROM t QUALIFY n < 4 --", [FIRST]),
    ],
)
def test_one_row_costs_about_the_rows_that_move(call, writes):
    db = ev.connect()
    db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, x BIGINT, note BIGINT)")
    ids = range(0, 2 * ROWS, 2)
    db["t"].insert(pa.table({"id": ids, "x": [id % 11 for id in ids], "note": [0] * ROWS}))
    view = db.create_view("v", f"SELECT id, note, {call} FROM t")
    for write in writes:
        assert cost(view, lambda write=write: db.sql(write)) < 400, write
    db.verify()


@pytest.mark.parametrize(
    ("call", "rereads"),
    [
        ("max(x) OVER (ORDER BY x ROWS 1000 PRECEDING)", True),
        ("first_value(x) OVER (ORDER BY x RANGE 5 PRECEDING)", True),
        ("max(x) OVER (ORDER BY x)", False),
        ("lag(x) OVER (ORDER BY x)", False),
    ],
)
def test_explain_marks_a_long_frame_whose_value_may_not_move(db, call, rereads):
    db.sql("CREATE TABLE numbers (x INT)")
    assert (
        "every frame that holds it" in db.sql(f"SELECT {call} FROM numbers").explain()
    ) == rereads

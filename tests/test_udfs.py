"""Python functions: their types, their errors, and where they may stand."""

import dataclasses
import datetime as dt
import enum
import threading
import time
import traceback
import uuid
from decimal import Decimal
from typing import Annotated, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from oracle import Twins

import everview as ev
from everview import col


@ev.udf
def twice(n: int) -> int:
    return 2 * n


@ev.udf
def share(n: int) -> int:
    return 120 // n if n > 0 else -(120 // -n)


@ev.udf(returns="BIGINT", batch=True)
def shares(n):
    return pc.divide(120, n.cast(pa.int64()))


@ev.udf(null_handling="special")
def either(a: int | None, b: int | None) -> int | None:
    return b if a is None else a


MACROS = {
    "twice(n)": "2 * n::BIGINT",
    "share(n)": "120 // n::BIGINT",
    "shares(n)": "120 // n::BIGINT",
    "either(a, b)": "coalesce(a, b)::BIGINT",
}

QUERIES = [
    "SELECT id, twice(x) AS y FROM a",
    "SELECT g FROM b WHERE twice(x) > 2 AND twice(y) < 9 AND s <> 'a'",
    "SELECT twice(twice(x) + either(y, g)) AS y, twice(x) AS z, twice(4) AS c FROM b",
    "SELECT share(x) AS p, shares(x) AS q FROM b WHERE x <> 0",
    "SELECT CASE WHEN x = 0 THEN -1 WHEN share(x) > 30 THEN twice(y) ELSE shares(x) END p FROM b",
    "SELECT x FROM b WHERE x = 0 OR share(x) > 30",
    "SELECT x FROM b WHERE share(x) > 30 AND twice(x) <> 0",
    "SELECT coalesce(CASE WHEN x = 0 THEN 0 END, share(x)) AS p, try(shares(y)) AS q FROM b",
    "SELECT twice(g) AS k, sum(twice(x))::BIGINT AS total, max(either(x, y)) m FROM b GROUP BY 1",
    "SELECT g, twice(count(*)) AS n FROM b GROUP BY g HAVING twice(max(x)) > 2",
    "SELECT a.id, b.y FROM a JOIN b ON twice(a.x) = b.y",
    "SELECT a.id, b.y FROM a JOIN b ON a.g = b.g AND twice(a.x) < b.y",
    "SELECT a.id, twice(a.x + b.y) AS z FROM a JOIN b USING (g) WHERE either(a.x, b.x) > 0",
    "SELECT a.id, b.y FROM a JOIN b ON a.g = b.g AND try(share(a.x - b.x)) > 0",
    "SELECT a.id, share(a.x) AS p FROM a JOIN b ON a.x = b.y AND b.y <> 0",
    "SELECT id, y FROM (SELECT * FROM a WHERE twice(x) > 0) a JOIN b USING (g)",
    "SELECT a.id, either(b.y, a.x) AS z FROM a LEFT JOIN b ON a.g = b.g AND twice(b.x) > a.x",
    "SELECT a.id, b.y FROM a FULL JOIN b ON twice(a.g) = twice(b.g) AND twice(b.x) > 0",
    "SELECT id FROM a WHERE twice(x) NOT IN (SELECT twice(y) FROM b WHERE b.g = a.g)",
    "SELECT id, (SELECT max(twice(b.x + a.x)) FROM b WHERE b.g = a.g) AS m FROM a",
    "SELECT id, twice(rank() OVER (PARTITION BY twice(g) ORDER BY twice(x))) AS r FROM a",
    "SELECT id FROM a ORDER BY twice(x) DESC, id LIMIT 3",
    "SELECT list_transform([1, 2], lambda n: n + twice(x)) AS l FROM b",
    "SELECT twice(n) AS n FROM (SELECT unnest([x, y]) AS n FROM b) UNION SELECT twice(x) FROM a",
    """WITH RECURSIVE r(n) AS (
        SELECT twice(x) FROM b UNION SELECT twice(n + a.g) % 17 FROM r JOIN a ON a.x < n
    ) SELECT n FROM r""",
]


@pytest.mark.parametrize("seed", range(3))
def test_a_call_may_stand_wherever_an_expression_may(seed):
    twins = Twins(seed)
    for function in (twice, share, shares, either):
        twins.db.register(function)
    for head, body in MACROS.items():
        twins.duck.execute(f"CREATE MACRO {head} AS {body}")
    for query in QUERIES:
        twins.view(query)
    twins.run(12)
    twins.execute("UPDATE b SET y = twice(x) WHERE either(g, 0) < 2")
    twins.execute("DELETE FROM a WHERE twice(x) = ?", [4])
    twins.execute("INSERT INTO b VALUES (twice(1), twice(?), 3, 'a')", [4])
    twins.check()


def test_frames_sql_and_plain_values_call_one_function(db):
    t = db.create_table("t", {"a": [1, None], "b": [5, 6]})
    db.register(twice)
    frame = t.select(y=twice(col("a")))
    assert frame.plan_hash == db.sql("SELECT TWICE(a) AS y FROM t").plan_hash
    assert t.select(twice(col("a", "b"))).columns == ["a", "b"]
    assert t.select(either(b=7, a=col("a"))).sort("a").rows() == [(1,), (7,)]
    assert t.select("b", twice.expr(4)).sort("b").rows() == [(5, 8), (6, 8)]
    assert twice(4) == 8
    assert "map (twice(a))  [state: a result of twice" in frame.explain()


def test_registering_again_changes_later_statements_and_no_view(db):
    t = db.create_table("t", {"a": [3]})
    assert [db.sql("SELECT sign(a) FROM t").rows() for _ in range(3)] == [[(1,)]] * 3
    db.register(twice, "sign")
    view = db.create_view("v", "SELECT sign(a) FROM t")
    assert [db.sql("SELECT sign(a) FROM t").rows() for _ in range(3)] == [[(6,)]] * 3
    db.register(share, "sign")
    t.insert({"a": [4]})
    assert sorted(db.sql("SELECT sign(a) FROM t").rows()) == [(30,), (40,)]
    assert sorted(view.rows()) == [(6,), (8,)]
    with pytest.raises(ev.PlanError, match="aggregate"):
        db.register(twice, "sum")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: float
    tags: list[str]
    colour: Colour | None = None


class Pair(NamedTuple):
    left: int
    right: Point


class Noted(TypedDict):
    note: str


POINT = {"x": 0.5, "tags": ["a"], "colour": "red"}


@pytest.mark.parametrize(
    ("annotation", "value", "read"),
    [
        (bool, True, None),
        (int | None, 2**62, None),
        (float, -0.5, None),
        (str, "é", None),
        (bytes, b"\0", None),
        (Decimal, Decimal("12.345678"), None),
        (Annotated[Decimal, pa.decimal128(30, 20)], Decimal("1e-20"), None),
        (dt.date, dt.date(2024, 2, 29), None),
        (dt.datetime, dt.datetime(2024, 2, 29, 1, 2, 3, 4), None),
        (dt.time, dt.time(1, 2), None),
        (dt.timedelta, dt.timedelta(days=3, seconds=1), None),
        (uuid.UUID, uuid.UUID(int=7), None),
        (list[list[int | None]], [[1, None], []], None),
        (tuple[str, ...], ("a", "b"), ["a", "b"]),
        (dict[str, int], {"a": 1, "b": 2}, None),
        (dict[int, list[str]], {1: ["a"]}, None),
        (Colour, Colour.RED, "red"),
        (Noted, {"note": "n"}, None),
        (list[Point], [Point(0.5, ["a"], Colour.RED)], [POINT]),
        (Pair, Pair(1, Point(0.5, ["a"], Colour.RED)), {"left": 1, "right": POINT}),
    ],
    ids=str,
)
def test_a_value_comes_back_in_its_annotated_class(db, annotation, value, read):
    @ev.udf
    def make(n: int) -> annotation:
        return value

    @ev.udf
    def is_same(given: annotation) -> bool:
        return given == value and type(given) is type(value)

    t = db.create_table("t", {"n": [1, None]})
    view = db.create_view("v", t.select(a=make(col("n")), b=is_same(make(col("n")))).sort("b"))
    assert view.rows() == [(value if read is None else read, True), (None, None)]


def test_annotations_may_be_text(db):
    @ev.udf
    def span(point: "Point", scale: "float" = 2.0) -> "list[float]":
        return [point.x * scale]

    db.register(span)
    assert db.sql("SELECT span(p), span(p, 3) FROM (SELECT {x: 1, tags: ['a']} p)").rows() == [
        ([2.0], [3.0])
    ]


def test_the_class_of_an_argument_is_part_of_the_function(db):
    def define(factor):
        @dataclasses.dataclass
        class Box:
            side: int

            def size(self):
                return self.side * factor

        @ev.udf
        def size(box: Box) -> int:
            return box.size()

        db.register(size)
        return db.create_view("v", "SELECT size({side: 5})")

    assert define(2).rows() == [(10,)]
    assert define(2).outcome == "unchanged"
    assert define(3).rows() == [(15,)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda n: n,
        lambda n: pa.chunked_array([n[:1], n[1:]]),
        lambda n: n.cast(pa.int8()),
        lambda n: n.to_numpy(),
        lambda n: n.to_numpy().astype(object),
        lambda n: n.to_pandas(),
        lambda n: pl.Series(n),
        lambda n: n.to_pylist(),
    ],
)
def test_a_batch_function_may_return_any_column(db, convert):
    same = ev.udf(convert, returns=pa.float64(), batch=True)
    t = db.create_table("t", {"n": [3, 1, None, 3, 2]})
    assert t.select(same(col("n"))).sort("n").rows() == [(1.0,), (2.0,), (3.0,), (3.0,), (None,)]


@pytest.mark.parametrize("kind", [pa.Array, np.ndarray, pd.Series, pl.Series])
def test_a_batch_comes_in_its_annotated_class(db, kind):
    @ev.udf(returns=bool, batch=True)
    def is_right(column: kind):
        return [isinstance(column, kind)] * len(column)

    assert db.create_table("t", {"n": [1]}).select(is_right(col("n"))).rows() == [(True,)]


def test_an_embedding_is_rounded_to_its_declared_floats(db):
    returns = pa.list_(pa.float32())
    matrix = ev.udf(lambda n: np.outer(n, [1 / 3, 1]), returns=returns, batch=True)
    vector = ev.udf(lambda n: np.array([1 / 3, 1]) * n, returns=returns)
    t = db.create_table("t", {"n": [2]})
    expected = [float(np.float32(2 / 3)), 2.0]
    assert t.select(a=matrix(col("n")), b=vector(col("n"))).rows() == [(expected, expected)]


@pytest.mark.parametrize("wrap", [np.asarray, pa.array, lambda out: out.reshape(-1, 1)])
def test_a_batch_function_may_reuse_its_buffer(db, wrap):
    count = 40_000
    buffer = np.zeros(count)

    def doubled(n: np.ndarray):
        return wrap(np.multiply(n, 2.0, out=buffer[: len(n)]))

    returns = float if np.ndim(wrap(buffer)) == 1 else list[float]
    t = db.create_table("t", {"n": range(count)})
    view = db.create_view(
        "v", t.select("n", y=ev.udf(doubled, returns=returns, batch=True)(col("n")))
    )
    assert all(y in (2 * n, [2 * n]) for n, y in view.rows())


def test_a_function_may_reuse_its_bytes(db):
    buffer = bytearray(1)

    @ev.udf
    def packed(n: int) -> bytes:
        buffer[0] = n
        return buffer

    rows = db.create_table("t", {"n": range(9)}).select("n", y=packed(col("n"))).rows()
    assert sorted(rows) == [(n, bytes([n])) for n in range(9)]


def test_a_function_needs_no_argument(db):
    @db.register
    def answer() -> int:
        return 42

    t = db.create_table("t", {"n": [1]})
    view = db.create_view("v", "SELECT n + answer() FROM t")
    t.update(col("n") == 1, n=2)
    assert view.rows() == [(44,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT twice(1, 2)", 'function "twice" takes 1 argument, not 2'),
        ("SELECT twice(1.5)", 'argument 1 of function "twice" must be BIGINT, not DECIMAL'),
        ("SELECT list_transform([1], lambda n: twice(n))", "lambda's parameter"),
        ("CREATE TABLE t (n INT DEFAULT twice(1))", "Python function in DEFAULT"),
    ],
)
def test_a_call_that_cannot_be_made_is_refused(db, query, message):
    db.register(twice)
    with pytest.raises(ev.PlanError, match=message):
        db.sql(query).rows()


def test_a_skipped_default_of_none_does_not_make_the_result_null(db):
    def scaled(n: int, cap: int | None = None, by: int = 1) -> int:
        return n * by

    with pytest.raises(ev.PlanError, match='cannot skip the argument "cap"'):
        ev.udf(scaled)(col("n"), by=3)
    special = ev.udf(scaled, null_handling="special")
    assert db.create_table("t", {"n": [2]}).select(special(col("n"), by=3)).rows() == [(6,)]


def test_a_function_that_cannot_be_called_is_refused():
    async def later(n: int) -> int:
        return n

    for declare, message in [
        (lambda: ev.udf(lambda n: n), "return type"),
        (lambda: ev.udf(later), "at once"),
        (lambda: ev.udf(lambda *, n: n, returns=int), "keyword-only"),
        (lambda: ev.udf(lambda: [], returns=int, batch=True), "needs a parameter"),
        (lambda: ev.udf(null_handling="other"), "null_handling"),
        (lambda: ev.udf(pa.int64()), "returns="),
    ]:
        with pytest.raises(ev.PlanError, match=message):
            declare()


@pytest.mark.parametrize("function", [share, shares])
def test_an_exception_names_its_row_and_is_the_cause(db, function):
    t = db.create_table("t", {"id": [1], "n": [1]})
    view = db.create_view("v", t.select("id", function(col("n"))))
    with pytest.raises(ev.DataError, match=r'(?s)view "v".*raised.*id = 7, n = 0\.') as raised:
        t.insert({"id": range(2, 100), "n": range(-5, 93)})
    cause = raised.value.__cause__
    assert isinstance(cause, ZeroDivisionError | pa.ArrowInvalid)
    assert function.__name__ in [frame.name for frame in traceback.extract_tb(cause.__traceback__)]
    assert view.rows() == [(1, 120)]

    with db.transaction():
        t.insert({"id": [2], "n": [0]})
        with pytest.raises(ev.DataError):
            view.rows()
        t.delete(col("n") == 0)
    with pytest.raises(ev.DataError, match="n = 0") as raised:
        db.create_table("u", {"n": [0]}).select(function(col("n"))).rows()
    assert raised.value.__cause__ is not None


@pytest.mark.parametrize(
    ("function", "batch", "message"),
    [
        (lambda n: "x" if n == 2 else n, False, "(?s)returned 'x' of type str.*BIGINT.*n = 2"),
        (lambda n: n / 2, False, "returned 0.5 of type float"),
        (lambda n: object(), False, "of type object"),
        (lambda n: 2**70, False, "BIGINT cannot hold"),
        (lambda n: np.asarray(n) / 2, True, "returned 0.5"),
        (lambda n: n[:1], True, "column of length 1, but its arguments have length 2"),
        (lambda n: np.asarray(n).sum(), True, "not a column"),
        (lambda n: None, True, "not a column"),
    ],
)
def test_a_wrong_result_is_a_clear_error(db, function, batch, message):
    t = db.create_table("t", {"n": [1, 2]})
    with pytest.raises(ev.DataError, match=message):
        db.create_view("v", t.select(ev.udf(function, returns=int, batch=batch)(col("n"))))
    assert db.views() == []


@pytest.mark.parametrize("function", [share, shares])
def test_rows_that_fail_can_be_quarantined(db, function):
    t = db.create_table("t", {"id": [1, 2], "n": [0, 60]})
    view = db.create_view("v", t.select("id", function(col("n"))), on_error="quarantine")
    t.insert({"id": [3, 4], "n": [0, 40]})
    assert sorted(view.rows()) == [(2, 2), (4, 3)]
    assert view.errors().num_rows == 2
    db.verify()
    t.delete(col("n") == 0)
    assert view.errors().num_rows == 0


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize(
    "action",
    [
        lambda db: db["t"].rows(),
        lambda db: db.sql("INSERT INTO t VALUES (9)"),
        lambda db: db.transaction().__enter__(),
        lambda db: db.close(),
    ],
)
def test_a_function_cannot_use_the_database(db, action, in_transaction):
    @ev.udf(deterministic=True)
    def meddle(n: int) -> int:
        return n if n < 2 else action(db)

    t = db.create_table("t", {"n": [1]})
    view = db.create_view("v", t.select(meddle(col("n"))))
    db.sql("BEGIN" if in_transaction else "SELECT 1")
    with pytest.raises(ev.DataError, match=r"cannot use a (database|transaction)"):
        t.insert({"n": [2]})
        db.sql("COMMIT")
    assert view.rows() == [(1,)]


@pytest.mark.parametrize("batch", [False, True])
def test_an_interrupt_ends_the_statement_and_is_no_failure(db, tmp_path, batch):
    @ev.udf(returns=int, batch=batch, deterministic=False)
    def slow(n):
        if not (tmp_path / "again").exists():
            raise KeyboardInterrupt
        return n

    t = db.create_table("t", pa.schema({"n": pa.int64()}))
    view = db.create_view("v", t.select(slow(col("n"))), on_error="quarantine")
    with pytest.raises(KeyboardInterrupt):
        t.insert({"n": [1]})
    (tmp_path / "again").touch()
    t.insert({"n": [1]})
    assert (view.rows(), view.errors().num_rows) == ([(1,)], 0)


def test_a_view_refuses_what_a_query_may_call(db):
    lock = threading.Lock()

    @ev.udf
    def stamp(n: int) -> bool:
        return time.time() > n

    @ev.udf
    def is_held(n: int) -> bool:
        return lock.locked()

    t = db.create_table("t", {"n": [1]})
    assert t.select(a=stamp(col("n")), b=is_held(col("n"))).rows() == [(True, False)]
    with pytest.raises(ev.PlanError, match=r'(?s)"stamp" is not deterministic.*time\.time'):
        db.create_view("v", t.select(stamp(col("n"))))
    db.create_view("v", t.select(ev.udf(stamp, deterministic=False)(col("n"))))

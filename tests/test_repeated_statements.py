"""A statement that is planned once gives what it would if it were planned each time."""

import datetime as dt
import itertools
import time
from decimal import Decimal

import pytest

import everview as ev

SETUP = """
CREATE TABLE t (id BIGINT PRIMARY KEY, tiny TINYINT, price DECIMAL(6, 2), day DATE, s TEXT);
INSERT INTO t VALUES (1, 100, 1.25, '2024-01-01', 'a'), (2, -100, 2.5, '2024-01-02', '2'),
                     (3, NULL, NULL, NULL, NULL), (300, 1, 300, '2024-03-01', 'b');
"""
NUMBERS = [1, 2, 3, 27, 28, 127, 128, 300, -1, -128, -129, 70_000, 2**40, 2**70]
OTHERS = [None, 1.5, 2.0, Decimal("2.50"), Decimal("1.25"), True, "2", "a", "2024-01-02", "b"]
VALUES = [*NUMBERS, *OTHERS, dt.date(2024, 1, 1), dt.date(2024, 3, 1), dt.datetime(2024, 1, 2)]


def outcome(db, text, parameters):
    try:
        frame = db.sql(text, parameters)
        rows = frame.rows()
    except ev.Error as error:
        return type(error), str(error).splitlines()[0]
    return frame.schema, sorted(map(repr, rows)), frame.plan_hash


@pytest.mark.parametrize(
    "text",
    [
        "FROM t WHERE id = ?",
        "FROM t WHERE tiny <= ?",
        "FROM t WHERE day = ?",
        "FROM t WHERE s IN (?, 'a')",
        "FROM t WHERE price BETWEEN ? AND 300",
        "FROM t WHERE day > ?::DATE",
        "SELECT tiny + ? FROM t",
        "SELECT price * ?, id - $1 FROM t",
        "SELECT day + ? FROM t",
        "SELECT round(price, ?) FROM t WHERE id <> $1",
        "SELECT id FROM t ORDER BY id LIMIT ?",
        "SELECT id + $1 AS k, count(*) FROM t GROUP BY id + $1 HAVING count(*) <= $1",
        "SELECT id FROM t QUALIFY row_number() OVER (ORDER BY id) <= ?",
        "SELECT a.s FROM t a LEFT JOIN t b ON a.id = b.tiny AND b.id > ? WHERE a.id <> $1",
        "SELECT id FROM t WHERE id IN (SELECT tiny FROM t u WHERE u.id > t.id - ?)",
        "SELECT list_transform([id], lambda x: x + ?) FROM t",
        "UPDATE t SET tiny = tiny + ? WHERE id = 1",
        "UPDATE t SET day = ? WHERE id = 2",
        "DELETE FROM t WHERE id = ?",
        "INSERT INTO t (id, s) VALUES (?, $1)",
        "INSERT INTO t (id, price) VALUES (9, ?), (9, 5), ($1, 7) ON CONFLICT DO NOTHING",
        "INSERT INTO t (id) VALUES (1) ON CONFLICT DO UPDATE SET tiny = tiny - ?, s = $1",
    ],
)
def test_values_never_run_a_plan_that_was_made_for_others(text):
    repeating, varying = ev.connect(), ev.connect()
    for db in (repeating, varying):
        db.sql(SETUP)
    for count, value in enumerate(itertools.chain(VALUES, reversed(VALUES), VALUES)):
        expected = outcome(varying, f"{text} -- {count}", [value])
        assert outcome(repeating, text, [value]) == expected, value
        assert sorted(repeating["t"].rows()) == sorted(varying["t"].rows()), value


def test_a_plan_follows_the_catalog(db):
    query = "FROM t WHERE id = ?"
    db.create_table("t", {"id": [1], "a": [2]})
    assert [db.sql(query, [1]).rows() for _ in range(3)] == [[(1, 2)]] * 3
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.create_table("t", {"b": ["x"], "id": ["1"]}, replace=True)
        assert [db.sql(query, [1]).rows() for _ in range(3)] == [[("x", "1")]] * 3
        raise ZeroDivisionError
    assert db.sql(query, [1]).rows() == [(1, 2)]
    db.drop("t")
    with pytest.raises(ev.PlanError, match="no table"):
        db.sql(query, [1])


def test_a_plan_follows_registered_functions(db):
    def results():
        return {db.sql("SELECT upper(s) FROM t WHERE s <> ?", [""]).rows()[0][0] for _ in range(3)}

    def upper(text: str) -> str:
        return text + suffix

    db.create_table("t", {"s": ["a"]})
    assert results() == {"A"}
    suffix = "!"
    db.register(upper)
    assert results() == {"a!"}
    suffix = "?"
    assert results() == {"a?"}


def test_a_repeated_query_reads_the_present_time():
    db, day = ev.connect(clock="manual"), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    db.create_table("t", {"id": range(5), "ts": [day + dt.timedelta(n) for n in range(5)]})
    for n in range(5):
        db.advance_clock(day + dt.timedelta(n))
        assert db.sql("SELECT max(id) FROM t WHERE ts <= now() AND id < ?", [9]).rows() == [(n,)]


def test_lazy_results_keep_their_own_values(db):
    db.create_table("t", {"id": [0, 1, 2, 3], "a": [3, 2, 1, 0]})
    frames = [db.sql("SELECT id FROM t WHERE id >= $n ORDER BY a", {"n": n}) for n in range(4)]
    assert [frame.rows() for frame in frames] == [
        [(3,), (2,), (1,), (0,)][: 4 - n] for n in range(4)
    ]
    assert db.create_view("v", frames[2].head(1)).rows() == [(3,)]


@pytest.mark.parametrize(
    "text",
    [
        "INSERT INTO t VALUES (?, now())",
        "INSERT INTO t (id) VALUES (?)",
        "INSERT INTO t SELECT count(*) + ?, now() FROM t",
        "INSERT INTO t VALUES (?, DEFAULT)",
        "INSERT INTO t VALUES (?, now()), (0, NULL)",
    ],
)
def test_the_time_is_not_part_of_a_plan(db, text):
    db.sql("CREATE TABLE t (id INT, ts TIMESTAMPTZ DEFAULT now())")
    for _ in range(4):
        db.sql(text, [1])
        time.sleep(0.002)
    assert db.sql("SELECT count(DISTINCT ts) FROM t").rows() == [(4,)]

"""The clock: `now()` in views, queries and writes, and windows of time."""

import datetime as dt
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from oracle import Replica, TableSpec, Twins, cost

import everview as ev
from everview import col

NOON = dt.datetime(2030, 1, 31, 12)
SECOND, MINUTE, DAY = dt.timedelta(seconds=1), dt.timedelta(minutes=1), dt.timedelta(days=1)
PATIENCE = 30  # seconds; only a failing test waits this long

MOMENTS = [None, *(NOON + n * 5 * MINUTE for n in range(-4, 9)), NOON - DAY, NOON + DAY]
TABLES = [
    TableSpec(
        name,
        {
            "k": ("INT", [1, 2, 3, None]),
            "ts": ("TIMESTAMP", MOMENTS),
            "until": ("TIMESTAMP", MOMENTS),
            "d": ("DATE", [None, *((NOON + n * DAY).date() for n in range(-2, 3))]),
        },
        rows=12,
    )
    for name in "ab"
]
RECENT = "ts > now() - INTERVAL 15 MINUTE"

CONDITIONS = [
    RECENT,
    "ts::TIMESTAMPTZ >= current_timestamp - INTERVAL '15 minutes'",
    "ts + INTERVAL 15 MINUTE > now()",
    "ts + INTERVAL (k) MINUTE <= localtimestamp",
    "now() - ts < INTERVAL 15 MINUTE",
    "ts - now() >= -INTERVAL 15 MINUTE",
    "now() - ts <= k * INTERVAL 5 MINUTE",
    "now() - ts BETWEEN INTERVAL 5 MINUTE AND INTERVAL 20 MINUTE",
    "ts BETWEEN now() - INTERVAL 15 MINUTE AND now()",
    "ts NOT BETWEEN now() - INTERVAL 15 MINUTE AND now()",
    "now() BETWEEN ts AND until",
    "until IS NULL OR until > now()",
    f"k = 1 OR {RECENT}",
    f"NOT ({RECENT})",
    "d >= current_date - 1",
    "d = today()",
    "d <> current_date",
    "d < now()",
    "ts::DATE = current_date",
    "current_date - d < 2",
    "ts >= date_trunc('hour', now())",
    "ts >= time_bucket(INTERVAL 10 MINUTE, now())",
    "date_diff('minute', ts, now()) < 15",
    "epoch(now() - ts) < 900",
    "extract(epoch FROM now() - ts) / 60 >= 10",
    "epoch_ms(now()) - epoch_ms(ts) <= 900000",
    "epoch(ts) > epoch(now()) - 900",
]
# A tick touches only the rows that cross a condition of these.
CHEAP = [
    *(f"SELECT k, ts FROM a WHERE {condition}" for condition in CONDITIONS),
    f"SELECT k, count(*) FILTER ({RECENT}) n, count(*) FILTER (ts > now()) m FROM a GROUP BY k",
    f"SELECT ts, CASE WHEN {RECENT} THEN 'new' WHEN ts IS NOT NULL THEN 'old' END AS age FROM a",
    "SELECT k FROM a GROUP BY k HAVING max(ts) < now() - INTERVAL 10 MINUTE",
    f"SELECT k, a.ts FROM a JOIN b USING (k) WHERE a.{RECENT}",
    f"SELECT k FROM a JOIN b USING (k) WHERE a.ts + INTERVAL 9 MINUTE > now() AND b.{RECENT}",
    "SELECT k FROM a JOIN b USING (k) WHERE greatest(a.ts, b.ts) > now()",
    f"SELECT a.k, b.ts FROM a LEFT JOIN b ON a.k = b.k AND b.{RECENT}",
    f"SELECT a.k, b.ts FROM a LEFT JOIN b ON a.k = b.k AND a.{RECENT}",
    f"SELECT a.k, b.ts FROM a FULL JOIN b ON a.k = b.k AND b.{RECENT}",
    "SELECT k FROM a WHERE NOT EXISTS (FROM b WHERE b.k = a.k AND now() - ts < INTERVAL 9 MINUTE)",
    "SELECT k FROM a JOIN b USING (k) WHERE now() - b.ts < INTERVAL 9 MINUTE",
    "SELECT k FROM a JOIN b USING (k) WHERE date_diff('minute', a.ts, now()) BETWEEN 2 AND 9",
    "SELECT k FROM a JOIN b USING (k) WHERE a.ts >= time_bucket(INTERVAL 10 MINUTE, now())",
    "SELECT k FROM a JOIN b USING (k) WHERE epoch(now() - a.ts) < 900 OR a.until IS NULL",
    "SELECT a.k, b.ts FROM a LEFT JOIN b ON a.k = b.k AND now() - b.ts < INTERVAL 9 MINUTE",
    "SELECT k FROM a WHERE coalesce(until > now(), true)",
    f"SELECT k FROM a WHERE k IN (SELECT k FROM b WHERE {RECENT})",
    f"SELECT k, (SELECT count(*) FROM b WHERE b.k = a.k AND b.{RECENT}) AS n FROM a",
]
COSTLY = [
    "SELECT ts, now() - ts AS age FROM a",
    "SELECT k, current_date AS day FROM a WHERE hour(now()) < 13",
    "SELECT k FROM a WHERE ts > now() - k * INTERVAL 5 MINUTE",
    "SELECT k, max(now()::TIMESTAMP) OVER (PARTITION BY k) AS at FROM a",
    "SELECT a.k FROM a JOIN b ON a.ts > now() - b.k * INTERVAL 5 MINUTE",
    "SELECT a.k, b.d FROM a LEFT JOIN b ON a.k = b.k AND greatest(a.ts, b.ts) > now()",
    "SELECT k, EXISTS (FROM b WHERE b.k = a.k AND least(a.ts, b.ts) > now()) AS e FROM a",
    "SELECT list_filter([ts, until], lambda t: t > now()) AS coming FROM a",
    "SELECT now()::TIMESTAMP AS at",
    "SELECT k, t FROM a JOIN (VALUES (1, localtimestamp), (2, NULL)) v(k, t) USING (k)",
    """WITH RECURSIVE r(t) AS (
        SELECT ts FROM a UNION SELECT t + INTERVAL 6 HOUR FROM r WHERE t < now() OR t IS NULL
    ) FROM r""",
]


@pytest.fixture
def db():
    with ev.connect(clock="manual") as database:
        database.advance_clock(NOON)
        yield database


def utc(moment):
    return moment.replace(tzinfo=dt.UTC)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def with_variable_time(query):
    """`query` for DuckDB, whose clock cannot be set."""
    now = "getvariable('now')::TIMESTAMP"
    query = re.sub(r"current_date|today\(\)", f"({now}::DATE)", query)
    query = re.sub(r"now\(\)|current_timestamp", f"({now}::TIMESTAMPTZ)", query)
    return query.replace("localtimestamp", now)


@pytest.mark.parametrize("query", CHEAP + COSTLY)
def test_a_view_agrees_with_duckdb_as_rows_and_time_change(query):
    twins, now = Twins(seed=len(query), tables=TABLES, clock="manual"), NOON
    twins.duck.execute(f"SET TimeZone = 'UTC'; SET VARIABLE now = '{now}'")
    twins.db.advance_clock(now)
    twins.view(query, with_variable_time(query))
    for step in (5 * MINUTE, SECOND / 1e6, 5 * MINUTE - SECOND / 1e6, 20 * MINUTE, DAY / 2, DAY):
        now += step
        twins.db.advance_clock(now)
        twins.duck.execute(f"SET VARIABLE now = '{now}'")
        twins.check()
        twins.run(1)
    twins.db.verify()


def events(db, name="a", rows=4000, **options):
    """A row for each second, half of them before noon."""
    ids = np.arange(rows)
    ts = np.datetime64(NOON, "us") + (ids - rows // 2) * np.timedelta64(1, "s")
    columns = {"k": ids.astype("int32"), "ts": ts, "until": ts + np.timedelta64(1, "h")}
    return db.create_table(name, {**columns, "d": ts.astype("datetime64[D]")}, **options)


@pytest.mark.parametrize("query", CHEAP)
def test_a_tick_touches_only_the_rows_that_cross(db, query):
    events(db), events(db, "b")
    view = db.create_view("v", query)
    assert "every row" not in view.explain().replace("every row in its range", "")
    assert cost(view, lambda: db.advance_clock(NOON + 2 * SECOND)) < 150


def test_explain_says_where_a_tick_touches_every_row(db):
    events(db)
    assert "a tick" in db.sql("SELECT now() - ts FROM a").explain()
    view = db.create_view("v", "SELECT k, current_date AS day FROM a")
    assert "a tick" in view.explain()
    assert cost(view, lambda: db.advance_clock(NOON + MINUTE)) < 20


@pytest.mark.parametrize(
    ("sql", "condition"),
    [
        (RECENT, col("ts") > ev.now() - 15 * MINUTE),
        ("now() - ts < INTERVAL 1 DAY", ev.now() - col("ts") < DAY),
        ("d = current_date", col("d") == ev.today()),
        ("d = today()", col("d") == ev.now().dt.date()),
        ("epoch_us(now() - ts) // 60000000 < 3", (ev.now() - col("ts")).dt.total_minutes() < 3),
    ],
)
def test_both_languages_have_one_hash_and_one_cost(db, sql, condition):
    view = db.create_view("v", events(db).filter(condition))
    assert db.sql(f"FROM a WHERE {sql}").plan_hash == view.plan_hash
    assert cost(view, lambda: db.advance_clock(NOON + 2 * SECOND)) < 50
    assert db.create_view("v", f"FROM a WHERE {sql}").outcome == "unchanged"


def test_the_functions_have_duckdbs_names_and_values(db):
    query = db.sql("SELECT now(), CURRENT_DATE, localtimestamp, localtime, today()")
    assert query.columns == ["now()", "CURRENT_DATE", "localtimestamp", "localtime", "today()"]
    assert query.rows() == [(utc(NOON), NOON.date(), NOON, NOON.time(), NOON.date())]


def test_now_is_no_constant(db):
    with pytest.raises(ev.PlanError, match="constant"):
        db.sql("SELECT 1 LIMIT hour(now())")


def test_a_tick_commits_only_if_a_row_changes(db):
    db.create_table("t", {"ts": [NOON]})
    view = db.create_view("v", f"SELECT count(*) AS n FROM t WHERE {RECENT}")
    replica, version = Replica(view), db.version
    db.advance_clock(NOON + 14 * MINUTE)
    assert (db.version, view.rows(), db.tables()) == (version, [(1,)], ["t"])
    db.advance_clock(NOON + 15 * MINUTE)
    assert (db.version, view.rows()) == (version + 1, [(0,)])
    replica.check()
    db.revert(db.version)
    assert db.sql("SELECT localtimestamp").rows() == [(NOON + 15 * MINUTE,)]


def test_the_clock_never_goes_back(db):
    db.advance_clock(NOON)
    for bad in (NOON - SECOND, "2030-01-31T13:00:00+02:00", "soon", 5, None):
        with pytest.raises(ev.DataError):
            db.advance_clock(bad)
    db.advance_clock(dt.date(2030, 2, 1))
    db.advance_clock("2030-02-01 03:00:00+02:00")
    assert db.sql("SELECT localtimestamp").rows() == [(dt.datetime(2030, 2, 1, 1),)]


def test_a_tick_is_part_of_its_transaction(db):
    db.create_table("t", {"ts": [NOON]})
    view = db.create_view("v", f"FROM t WHERE {RECENT}")
    with pytest.raises(KeyError), db.transaction():
        db.advance_clock(NOON + DAY)
        assert view.rows() == []
        raise KeyError
    assert view.rows() == db.sql("SELECT localtimestamp").rows() == [(NOON,)]


def test_deferred_and_plain_views_follow_the_clock(db):
    db.create_table("t", {"ts": [NOON, NOON + MINUTE]})
    db.sql(f"CREATE VIEW recent AS FROM t WHERE {RECENT}")
    lazy = db.create_view("lazy", "SELECT count(*) AS n FROM recent", refresh="manual")
    db.advance_clock(NOON + 15 * MINUTE)
    assert (db["recent"].rows(), lazy.rows()) == ([(NOON + MINUTE,)], [(1,)])
    assert lazy.stored().rows() == [(2,)]
    lazy.refresh()
    assert lazy.stored().rows() == [(1,)]
    db.verify()


def test_writes_and_defaults_see_the_clock(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP DEFAULT now())")
    t, writes = db["t"], [
        lambda: db.sql("INSERT INTO t VALUES (1, now())"),
        lambda: db.sql("INSERT OR REPLACE INTO t VALUES (1, DEFAULT)"),
        lambda: db.sql("INSERT INTO t VALUES (1, NULL) ON CONFLICT DO UPDATE SET ts = now()"),
        lambda: db.sql("UPDATE t SET ts = now() WHERE ts < now()"),
        lambda: t.update(col("id") == 1, ts=ev.now()),
        lambda: t.upsert({"id": [1]}),
        lambda: t.upsert([{"id": 2, "ts": NOON}, {"id": 1}]),
    ]  # fmt: skip
    for minutes, write in enumerate(writes * 2):
        db.advance_clock(NOON + minutes * MINUTE)
        t.delete({"id": [1] if write is writes[0] else []})
        write()
        assert t.get(id=1) == [{"id": 1, "ts": NOON + minutes * MINUTE}]
    assert db.sql("DELETE FROM t WHERE ts < now()").rows() == [(1,)]


def test_values_mix_the_clock_with_constants_and_keep_their_order(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP DEFAULT now(), d DATE)")
    rows = ["now() - INTERVAL 1 DAY, NULL", "'2020-01-01', today()", "DEFAULT, today() + 1"]
    listed = ", ".join(f"({n % 4}, {rows[n % 3]})" for n in range(3000))
    db.sql(f"INSERT OR IGNORE INTO t VALUES {listed}")
    assert db["t"].sort("id").rows() == [
        (0, NOON - DAY, None),
        (1, dt.datetime(2020, 1, 1), NOON.date()),
        (2, NOON, (NOON + DAY).date()),
        (3, NOON - DAY, None),
    ]


def test_a_row_fails_only_once_the_clock_lets_it_through(db):
    t = db.create_table("t", {"ts": [NOON + MINUTE, NOON], "n": [0, 1], "s": ["bad", "2030-01-01"]})
    view = db.create_view("v", "SELECT n FROM t WHERE ts <= now() AND 1 // n > 0")
    db.create_view("guarded", "SELECT CASE WHEN n > 0 THEN s::TIMESTAMP < now() END FROM t")
    with pytest.raises(ev.DataError, match="bad"):
        db.create_view("unguarded", "FROM t WHERE s::TIMESTAMP < now()")
    with pytest.raises(ev.DataError, match="division by zero"):
        db.advance_clock(NOON + MINUTE)
    assert db.sql("SELECT localtimestamp").rows() == [(NOON,)]
    t.delete(col("n") == 0)
    db.advance_clock(NOON + MINUTE)
    assert view.rows() == [(1,)]


@pytest.mark.parametrize("clock", ["0s", "often", "-1s", 5])
def test_a_bad_clock_is_refused(clock):
    with pytest.raises(ev.PlanError, match="clock"):
        ev.connect(clock=clock)


def test_an_automatic_clock_gives_queries_the_present():
    with ev.connect(clock="1h") as db:
        db.sql("CREATE TABLE t (ts TIMESTAMPTZ); CREATE MATERIALIZED VIEW v AS SELECT now()")
        for _ in range(2):
            before = dt.datetime.now(dt.UTC)
            with db.transaction():
                db.sql("TRUNCATE t; INSERT INTO t VALUES (now())")
                ((stamp,),) = db["t"].rows()
                assert db.sql("SELECT now()").rows() == [(stamp,)]
            assert before - MINUTE < db["v"].rows()[0][0] <= before <= stamp
        with pytest.raises(ev.PlanError, match="manual"):
            db.advance_clock(NOON)


def test_an_automatic_clock_moves_views_and_expires_rows():
    with ev.connect(clock="5ms") as db:
        soon = dt.datetime.now(dt.UTC) + SECOND / 20
        kept = db.create_table("kept", {"ts": [soon]}, retention=("ts", "1ms"))
        db.create_table("t", {"ts": [soon]})
        view = db.create_view("v", "FROM t WHERE ts < now()")
        eventually(lambda: (view.rows(), kept.rows()) == ([(soon,)], []))


def test_a_failing_tick_shows_in_the_views_that_it_holds_back():
    with ev.connect(clock="5ms") as db:
        db.sql("CREATE TABLE t (ts TIMESTAMPTZ, n INT)")
        failing = db.create_view("failing", "SELECT 1 // n FROM t WHERE ts < now()")
        held, free = db.create_view("held", "SELECT now()"), db.create_view("free", "FROM t")
        db.sql("INSERT INTO t VALUES (now() + INTERVAL 1 MILLISECOND, 0)")
        eventually(lambda: failing.status.error and held.status.error)
        assert re.search("clock is stopped.*failing.*division by zero", held.status.error)
        assert free.status.error is None
        stopped = held.rows()
        db.sql("TRUNCATE t")
        eventually(lambda: held.rows() > stopped and held.status.error is None)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads from /proc")
def test_a_thread_runs_only_while_something_uses_the_clock():
    def tickers():
        found = set()
        for thread in Path("/proc/self/task").iterdir():
            try:
                found |= {thread} if "clock" in (thread / "comm").read_text() else set()
            except OSError:  # it has just ended
                continue
        return found

    others = tickers()
    with ev.connect(clock="1h") as db:
        db.sql("CREATE TABLE t AS SELECT now() AS ts; CREATE MATERIALIZED VIEW v AS FROM t")
        assert not tickers() - others
        db.create_view("recent", f"FROM t WHERE {RECENT}")
        eventually(lambda: len(tickers() - others) == 1)
        db.drop("recent")
        eventually(lambda: not tickers() - others)


@pytest.mark.parametrize("key", ["k", None])
def test_retention_deletes_rows_as_the_clock_passes_them(db, key):
    table = events(db, primary_key=key, retention=("TS", "10m"))
    view = db.create_view("v", "SELECT min(ts) AS first, count(*) AS n FROM a")
    assert view.rows() == [(NOON - 10 * MINUTE, 2600)]
    assert cost(view, lambda: db.advance_clock(NOON + 5 * SECOND)) < 50
    assert view.rows() == [(NOON - 10 * MINUTE + 5 * SECOND, 2595)]
    with db.transaction():
        table.insert({"k": [-1, -2, -3], "ts": [NOON - DAY, NOON - DAY, None]})
        table.update(col("k") == 3999, ts=NOON - DAY)
        assert table.get(k=-1) == table.get(k=3999) == []
    db.advance_clock(NOON + DAY)
    assert (table.select("k").rows(), view.rows()) == ([(-3,)], [(None, 1)])
    version = db.version
    db.advance_clock(NOON + 2 * DAY)
    assert db.version == version
    db.verify()


def test_retention_of_dates_and_its_redefinition(db):
    days = {"d": [(NOON - n * DAY).date() for n in range(4)]}
    table = db.create_table("t", days, retention=("d", 3 * DAY))
    view = db.create_view("v", "SELECT count(*) FROM t")
    assert view.rows() == [(3,)]
    db.advance_clock(NOON + DAY / 2)
    assert view.rows() == [(3,)]
    db.advance_clock(NOON + DAY / 2 + SECOND)
    assert view.rows() == [(2,)]
    db.create_table("t", table.schema, replace=True, retention=("d", "2d"))
    assert view.rows() == [(1,)]
    db.create_table("t", days, replace=True)
    assert view.rows() == [(4,)]


@pytest.mark.parametrize(
    "retention", [("at", "1d"), ("k", "1d"), ("ts", "0s"), ("ts", "long"), ("ts", 5), "ts", "1d"]
)
def test_a_bad_retention_is_refused(db, retention):
    with pytest.raises(ev.PlanError, match="retention"):
        events(db, retention=retention)
    assert db.tables() == []


@pytest.mark.parametrize(
    "windows",
    [
        lambda a: a.group_by(ev.sql_expr("time_bucket(INTERVAL 10 SECOND, ts)")),
        lambda a: a.group_by_dynamic("ts", every="10s"),
        lambda a: a.group_by_dynamic("ts", every="10s", period="30s"),
        lambda a: a.group_by_dynamic("ts", every="10s", period="30s", group_by="d"),
    ],
    ids=["time_bucket", "tumbling", "hopping", "hopping by key"],
)
def test_windows_cost_only_the_rows_that_come_and_go(db, windows):
    table = events(db, retention=("ts", "10m"))
    view = db.create_view("v", windows(table).agg(n=ev.len(), most=col("k").max()))
    assert cost(view, lambda: table.insert({"k": [0], "ts": [NOON]})) < 200
    assert cost(view, lambda: db.advance_clock(NOON + 10 * SECOND)) < 1000
    db.verify()


def test_a_refresh_does_not_hide_a_stopped_clock():
    db = ev.connect(clock="300ms")
    db.sql("CREATE TABLE t (ts TIMESTAMPTZ, s TEXT)")
    db.create_view("v", "SELECT s::INT FROM t WHERE ts < now()")
    held = db.create_view("held", "SELECT count(*) FROM t WHERE ts < now()", refresh="manual")
    db.sql("INSERT INTO t VALUES (now() + INTERVAL 100 MILLISECOND, 'x')")
    deadline = time.time() + 10
    while held.status.error is None and time.time() < deadline:
        time.sleep(0.005)
    assert held.status.error is not None
    held.refresh()
    assert held.status.error is not None

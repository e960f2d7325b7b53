"""The job mechanism, with a list for a source and a bag for a sink."""

import logging
import signal
import subprocess
import sys
import threading
import time
import types
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import everview as ev
from everview._connectors import follow, job
from everview._connectors.ends import Batch, Reader, Sink, Source, Writer


class Log(Source):
    """A list of rows that can grow. An exception in it is raised once, when it is reached."""

    name = "log"
    secrets = ["hunter2"]

    def __init__(self, items=(), most=1000):
        self.items, self.most = list(items), most
        self.acknowledged, self.opened, self.closed = [], 0, 0

    def open_reader(self, following):
        self.opened += 1
        return LogReader(self, following)


class LogReader(Reader):
    def __init__(self, log, following):
        self.log, self.table, self.at = log, following.into, int(following.position or 0)

    def read(self, timeout):
        items = self.log.items  # which a test may replace meanwhile
        rows = items[self.at : self.at + self.log.most]
        for row in rows:
            if isinstance(row, Exception):
                items.remove(row)
                raise row
        if not rows:
            time.sleep(timeout / 10)
            return None
        self.at += len(rows)

        def write(intake):
            intake.create(self.table, pa.schema({"a": pa.int64()}))
            intake.write("insert", self.table, [{"a": a} for a in rows], "the log")

        return Batch(str(self.at), write)

    def goal(self):
        end = sum(not isinstance(each, Exception) for each in self.log.items)
        return lambda: self.at >= end

    def acknowledge(self, position):
        self.log.acknowledged.append(int(position))

    def close(self):
        self.log.closed += 1


class Bag(Sink, Writer):
    name = "bag"

    def __init__(self, key=()):
        self.rows, self.at, self.resets, self.sent = Counter(), None, 0, []
        self.unique_key, self.failures = key, []
        self.gate, self.entered = threading.Event(), threading.Event()
        self.gate.set()

    def open_writer(self, publishing):
        return self

    def position(self):
        return self.at

    def reset(self, rows, position):
        self.rows = Counter(tuple(row.values()) for part in rows for row in part.to_pylist())
        self.at, self.resets = position, self.resets + 1

    def send(self, change, position):
        self.entered.set()
        self.gate.wait()
        failure = self.failures.pop() if self.failures else None
        if failure == "before":
            raise ConnectionError
        self.sent.append(change.to_pylist())
        for *row, weight in map(dict.values, change.to_pylist()):
            self.rows[tuple(row)] += weight
        self.at = position
        if failure == "after":
            raise ConnectionError

    def holds(self, view):
        return +self.rows == Counter(view.stored().rows()) and not -self.rows


def values(table):
    return sorted(a for (a,) in table.rows())


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def run(program):
    """What a process that has this file's names writes to its standard error."""
    names = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from test_jobs import *"
    ended = subprocess.run(
        [sys.executable, "-c", names + program], capture_output=True, timeout=300
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stderr


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(job, "FIRST_PAUSE", 0.001)


def copy_of(db, rows=(1, 2), **options):
    table = db.create_table("t", {"a": pa.array(rows, pa.int64())})
    return table, db.create_view("v", "FROM t", **options)


def test_a_restart_neither_loses_nor_repeats(tmp_path):
    log = Log([1, 2])
    for more in (3, 4):
        with ev.connect(tmp_path) as db:
            assert db.follow(log, "t").wait()
        log.items.append(more)
    with ev.connect(tmp_path) as db:
        following = db.follow(log, "T")
        following.wait()
        assert values(db["t"]) == [1, 2, 3, 4]
        assert db.offsets == {following.name: "4", f"tables of {following.name}": "[1]"}
        assert following.status == ev.JobStatus(
            state="running", rows=1, rejected=0, lag=None, error=None
        )
    assert (following.status.state, log.closed) == ("stopped", 3)


def test_without_sync_only_a_checkpoint_is_acknowledged(tmp_path, monkeypatch):
    log, checkpoints = Log([1]), []
    with ev.connect(tmp_path, sync=False) as db:
        monkeypatch.setattr(db, "checkpoint", lambda: checkpoints.append(list(log.acknowledged)))
        monkeypatch.setattr(follow, "CHECKPOINT_SECONDS", 1000)
        db.follow(log, "t").wait()
        assert log.acknowledged == []
        monkeypatch.setattr(follow, "CHECKPOINT_SECONDS", 0)
        until(lambda: log.acknowledged)
        assert checkpoints == [[]]


def test_following_again_replaces_the_job_even_through_another_handle(tmp_path):
    log = Log(range(300), most=1)
    with ev.connect(tmp_path, sync=False) as db, ev.connect(tmp_path, sync=False) as other:
        jobs = [each.follow(log, "t") for each in (db, db, other)]
        jobs[-1].wait()
        assert [each.status.state for each in jobs] == ["stopped", "stopped", "running"]
        assert values(db["t"]) == list(range(300))
        with pytest.raises(ev.TransactionError, match="has been stopped"):
            jobs[0].wait()


def test_removing_the_offset_starts_over(db):
    log = Log([1, 2])
    following = db.follow(log, "t")
    following.wait()
    with db.transaction(offsets={following.name: None}):
        db.sql("TRUNCATE t")
    following.wait()
    assert values(db["t"]) == [1, 2]


def test_a_dropped_table_ends_its_job_and_the_next_starts_over(db):
    log = Log([1, 2])
    following = db.follow(log, "t")
    following.wait()
    db.drop("t")
    log.items.append(3)
    with pytest.raises(ev.PlanError, match='table "t" was dropped'):
        following.wait()
    db.follow(log, "t").wait()
    assert values(db["t"]) == [1, 2, 3]


@pytest.mark.parametrize("is_running", [False, True])
def test_a_table_that_was_made_anew_is_fed_from_the_beginning(db, is_running):
    log = Log([1, 2])
    following = db.follow(log, "t")
    following.wait()
    if not is_running:
        following.stop()
    db.sql("BEGIN; DROP TABLE t; CREATE TABLE t (a BIGINT); COMMIT")
    log.items.append(3)
    if is_running:
        with pytest.raises(ev.PlanError, match='table "t" was dropped'):
            following.wait()
    db.follow(log, "t").wait()
    assert values(db["t"]) == [1, 2, 3]


def test_refused_rows_are_set_aside_and_the_rest_commit_together(db):
    db.sql("CREATE TABLE t (a INT PRIMARY KEY); CREATE MATERIALIZED VIEW v AS SELECT 6 // a FROM t")
    db.create_view("later", "SELECT 6 // (a - 1) FROM t", refresh="manual")
    before = db.version
    following = db.follow(Log([1, "x", 2, 0, 2, 3]), db["t"])
    following.wait()
    assert (values(db["t"]), db.version) == ([1, 2, 3], before + 1)
    errors = following.errors().to_pydict()
    assert errors["row"] == ['{"a": "x"}', '{"a": 0}', '{"a": 2}']
    assert errors["origin"] == ["the log"] * 3
    assert 'view "v": division by zero' in errors["error"][1]
    assert (following.status.rows, following.status.rejected) == (3, 3)


def test_errors_are_bounded(db):
    following = db.follow(Log([f"{n:<5000}" for n in range(1200)]), "t")
    following.wait()
    rows = following.errors()["row"].to_pylist()
    assert (following.status.rejected, len(rows), len(rows[0])) == (1200, 1000, 2000)
    assert rows[-1].startswith('{"a": "1199 ')


def test_a_passing_failure_is_retried_and_a_lasting_one_is_raised(db, caplog, monkeypatch):
    monkeypatch.setattr(job, "RECOVERY_SECONDS", 1000)
    caplog.set_level(logging.DEBUG, "everview")
    log = Log([1, OSError("hunter2"), OSError("hunter2"), 2, "hunter2"], most=1)
    following = db.follow(log, "t")
    following.wait()
    assert (values(db["t"]), log.opened, following.status.error) == ([1, 2], 3, None)
    log.items += [ev.PlanError("hunter2 changed"), 3]
    with pytest.raises(ev.PlanError, match=r"^\*\*\* changed$") as raised:
        following.wait()
    assert (raised.value.__cause__, raised.value.__context__) == (None, None)
    assert (following.status.state, log.closed) == ("failed", 3)
    assert "hunter2" not in f"{caplog.text} {following} {following.errors().to_pylist()}"
    assert [it.levelname for it in caplog.records if "try again" in it.message] == [
        "WARNING",
        "INFO",
    ]


def test_pauses_grow_and_status_shows_the_error(db):
    log = Log([OSError("down") for _ in range(1000)] + [1])
    began = time.monotonic()
    following = db.follow(log, "t")
    until(lambda: log.opened > 8)
    assert time.monotonic() - began > 0.75 * job.FIRST_PAUSE * (2**8 - 1)
    assert not following.wait(0.01)
    assert (following.status.state, following.status.error) == ("retrying", "OSError: down")


def test_a_transaction_holds_a_job_up_but_can_stop_it(db):
    log = Log()
    following = db.follow(log, "t")
    with db.transaction():
        log.items.append(1)
        with pytest.raises(ev.TransactionError, match="inside a transaction"):
            following.wait()
        with pytest.raises(ev.TransactionError, match="inside a transaction"):
            db.follow(log, "u")
        time.sleep(0.15)
        following.stop()
    assert (following.status.state, db.tables()) == ("stopped", [])


def test_ctrl_c_ends_a_wait_and_not_the_job(db):
    log = Log()
    following = db.follow(log, "t")
    log.items += [*(OSError() for _ in range(1000)), 1]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            following.wait()
    finally:
        signal.signal(signal.SIGALRM, previous)
    log.items = [1]
    assert following.wait() and values(db["t"]) == [1]


def test_the_interpreter_exits_quietly_with_jobs_running(tmp_path):
    program = f"""
db = ev.connect({str(tmp_path)!r})
db.publish(copy_of(db, [])[1], Bag())
db.follow(Log(range(10**6), most=10), "t")
until(lambda: len(db["t"].rows()) > 50)
"""
    assert run(program) == b""
    with ev.connect(tmp_path) as db:
        assert values(db["t"]) == list(range(int(db.offsets["follow log into t"])))


def test_the_interpreter_waits_for_a_job_that_is_slow_to_stop():
    program = """
LogReader.close = lambda self: (time.sleep(6), print("closed", file=sys.stderr))
ev.connect().follow(Log([1]), "t").wait()
"""
    assert run(program) == b"closed\n"


def test_a_connector_can_stop_a_job_by_its_name(db):
    following = db.follow(Log(), "t")
    db._jobs.stop(following.name)
    assert following.status.state == "stopped"


def test_a_failed_job_has_a_status_after_its_database_is_closed():
    with ev.connect() as db:
        publishing = db.publish(copy_of(db)[1], Bag())
        publishing.wait()
        db.drop("v")
        until(lambda: not publishing._thread.is_alive())
        db.follow(Log(), "t")
    assert (publishing.status.state, publishing.status.lag) == ("failed", None)


def test_wrong_arguments_are_refused_at_once(db, tmp_path):
    table, view = copy_of(db)
    for call, message in [
        (lambda: db.follow("*.csv"), "cannot follow a str"),
        (lambda: db.follow(Log(), view), "is a view"),
        (lambda: db.follow(Log(), copy_of(ev.connect())[0]), "database"),
        (lambda: db.publish(table, Bag()), "is a table"),
        (lambda: db.publish(view.head(1), Bag()), "not a Frame"),
        (lambda: db.publish(view, Log()), "cannot publish to a Log"),
    ]:
        with pytest.raises(ev.PlanError, match=message):
            call()
    db.backup(tmp_path)
    with (
        ev.connect(tmp_path, read_only=True) as copy,
        pytest.raises(ev.TransactionError, match="read"),
    ):
        copy.follow(Log([1]), "t").wait()


def test_a_slow_sink_gets_the_net_of_what_came_meanwhile(db):
    table, view = copy_of(db)
    publishing = db.publish(view, bag := Bag())
    publishing.wait()
    bag.gate.clear()
    table.insert({"a": [3]})
    until(bag.entered.is_set)
    db.sql(
        "INSERT INTO t VALUES (4), (5); DELETE FROM t WHERE a IN (1, 4); INSERT INTO t VALUES (5)"
    )
    lag = publishing.status.lag
    bag.gate.set()
    publishing.wait()
    assert lag >= 3
    assert sorted(tuple(row.values()) for row in bag.sent[-1]) == [(1, -1), (5, 2)]
    assert (bag.holds(view), publishing.status.lag) == (True, 0)


@pytest.mark.parametrize("failure", ["before", "after"])
def test_a_delivery_in_doubt_is_made_once(db, failure):
    table, view = copy_of(db)
    publishing = db.publish(view, bag := Bag())
    publishing.wait()
    bag.failures.append(failure)
    table.insert({"a": [3]})
    publishing.wait()
    assert (bag.holds(view), bag.resets, len(bag.sent)) == (True, 1, 1)


def test_a_sink_resumes_after_a_restart_however_busy_other_tables_were(tmp_path):
    bag = Bag(key=["A"])
    with ev.connect(tmp_path, sync=False) as db:
        table, view = copy_of(db)
        other = db.create_table("other", {"b": [0]})
        publishing = db.publish(view, bag)
        for _ in range(4):
            publishing.wait()
            for _ in range(60):
                other.insert({"b": [1]})
        publishing.wait()
        publishing.stop()
        db.sql("DELETE FROM t WHERE a = 1; INSERT INTO t VALUES (3)")
    with ev.connect(tmp_path) as db:
        (publishing := db.publish("v", bag)).wait()
        assert (bag.holds(db["v"]), bag.resets) == (True, 1)
        version = db.version
        assert publishing.wait() and publishing.wait()
        assert db.version == version


@pytest.mark.parametrize(
    "meanwhile",
    [
        "INSERT INTO t VALUES (7);" * 101,
        "DROP MATERIALIZED VIEW v; CREATE MATERIALIZED VIEW v AS SELECT a + 1 AS a FROM t",
        "BEGIN; DROP MATERIALIZED VIEW v; CREATE MATERIALIZED VIEW v AS FROM t WHERE a > 9; COMMIT",
        "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT a, NULL::INT AS b FROM t",
        "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT a::INT AS a FROM t",
    ],
    ids=["history", "dropped", "dropped in a transaction", "column", "type"],
)
def test_a_sink_is_reset_if_its_changes_cannot_be_had(db, meanwhile):
    _, view = copy_of(db)
    with db.publish(view, bag := Bag()) as publishing:
        publishing.wait()
    db.sql(meanwhile)
    db.publish(view, bag).wait()
    assert (bag.holds(view), bag.resets) == (True, 2)


@pytest.mark.parametrize("running", [True, False])
def test_a_view_that_changes_its_columns_and_changes_back(db, running):
    _, view = copy_of(db)
    publishing = db.publish(view, bag := Bag())
    publishing.wait()
    if not running:
        publishing.stop()
    db.create_view("v", "SELECT 'x' AS b FROM t")
    db.create_view("v", "SELECT a * 5 AS a FROM t")
    (publishing if running else db.publish(view, bag)).wait()
    assert bag.holds(view)


def test_a_sink_has_one_job_even_if_a_cell_makes_a_new_database(db):
    bag = Bag()
    with ev.connect() as earlier:
        first = earlier.publish(copy_of(earlier, [9])[1], bag)
        first.wait()
        db.publish(view := copy_of(db)[1], bag).wait()
        assert (first.status.state, bag.holds(view)) == ("stopped", True)


def test_a_missing_function_stops_a_job_and_costs_it_no_rows(tmp_path):
    def twice(a: int) -> int:
        return 2 * a

    with ev.connect(tmp_path) as db:
        db.register(twice)
        db.sql("CREATE TABLE t (a BIGINT); CREATE MATERIALIZED VIEW v AS SELECT twice(a) FROM t")
    program = f"""
with pytest.raises(ev.Error, match="twice"):
    ev.connect({str(tmp_path)!r}).follow(Log([1]), "t").wait()
"""
    run(program)
    with ev.connect(tmp_path) as db:
        db.register(twice)
        db.follow(Log([1]), "t").wait()
        assert db["v"].rows() == [(2,)]


def test_a_job_writes_while_another_thread_is_importing(db, monkeypatch):
    for name in ("pandas", "polars", "asyncio"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    db.follow(Log([1]), "t").wait()
    assert values(db["t"]) == [1]


def test_a_restored_backup_resets_the_sink(db, tmp_path):
    table, view = copy_of(db)
    with db.publish(view, bag := Bag()) as publishing:
        publishing.wait()
        db.backup(tmp_path)
        table.insert({"a": [3]})
        publishing.wait()
    with ev.connect(tmp_path) as restored:
        restored.sql(
            "INSERT INTO t VALUES (4); INSERT INTO t VALUES (5); DELETE FROM t WHERE a = 1"
        )
        restored.publish("v", bag).wait()
        assert (bag.holds(restored["v"]), bag.resets) == (True, 2)


def test_a_sink_follows_redefinitions_and_fails_once_its_view_is_dropped(db):
    _, view = copy_of(db)
    publishing = db.publish(view, bag := Bag())
    for query, resets in [("FROM t", 1), ("FROM t WHERE a > 1", 1), ("SELECT a, 1 b FROM t", 2)]:
        db.create_view("v", query)
        publishing.wait()
        assert (bag.holds(view), bag.resets) == (True, resets)
    db.drop("v")
    with pytest.raises(ev.PlanError, match='"v" was dropped'):
        publishing.wait()


def test_a_deferred_view_is_published_as_it_is_refreshed(db):
    table, view = copy_of(db, refresh="manual")
    table.insert({"a": [3]})
    publishing = db.publish(view, bag := Bag())
    publishing.wait()
    assert sorted(bag.rows) == [(1,), (2,)]
    view.refresh()
    publishing.wait()
    assert sorted(bag.rows) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("when", ["at first", "running", "stopped"])
def test_a_repeated_key_is_never_delivered(db, when):
    table, view = copy_of(db)
    bag = Bag(key=["a"])
    if when != "at first":
        publishing = db.publish(view, bag)
        publishing.wait()
    if when == "stopped":
        publishing.stop()
    table.insert({"a": [2]})
    with pytest.raises(ev.ConstraintError, match="several rows with the key a = 2"):
        (publishing if when == "running" else db.publish(view, bag)).wait()
    assert bag.rows[2,] < 2
    table.delete({"a": [2]})
    db.publish(view, bag).wait()
    assert bag.holds(view)


@pytest.mark.parametrize("history", [0, 100])
def test_a_source_feeds_a_sink_under_load(history):
    with ev.connect(history=history) as db:
        copy_of(db, [])
        view = db.create_view("sums", "SELECT a % 7, sum(a) FROM t GROUP BY 1")
        following, bag = db.follow(Log(range(3000), most=2), "t"), Bag()
        for _ in range(3):
            publishing = db.publish(view, bag)
            publishing.wait()
        following.wait()
        publishing.wait()
        assert bag.holds(view)

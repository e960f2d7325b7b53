"""Threads that share a database, interrupts, closing, exit and fork."""

import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import Replica

import everview as ev
from everview import col

PATIENCE = 30  # seconds; only a failing test waits this long
# These would run for hours, in little memory.
ENDLESS = "SELECT count(*) AS n FROM big a, big b, big c WHERE (a.n + b.n + c.n) % 7 = 0"
RECURSION = """
    WITH RECURSIVE r(i) AS (
        SELECT 0 UNION ALL
        SELECT i + 1 FROM r WHERE i < 200000 AND EXISTS (FROM big WHERE md5((n + i)::TEXT) > '1')
    ) SELECT count(*) FROM r"""

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and fork")
forks = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning"
)


@pytest.fixture
def big(db):
    return db.create_table("big", {"n": np.arange(20_000)})


@contextlib.contextmanager
def signalled(handler, after=0.05):
    """Runs `handler` as that of a signal which arrives during the block."""
    previous = signal.signal(signal.SIGUSR1, lambda *_: handler())
    timer = threading.Timer(after, os.kill, [os.getpid(), signal.SIGUSR1])
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)


def interrupt():
    raise KeyboardInterrupt


@contextlib.contextmanager
def writer_elsewhere(db, statement="SELECT 1"):
    """Another thread is in a transaction, in which it has run `statement`."""
    begun, done = threading.Event(), threading.Event()

    def hold():
        with db.transaction():
            db.sql(statement)
            begun.set()
            done.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        assert begun.wait(PATIENCE)
        try:
            yield holder
        finally:
            done.set()


def test_no_reader_sees_part_of_a_commit(db):
    """Each commit moves money between two tables, so all that is read must add up to nothing."""
    names = ["cash", "bank"]
    for name in names:
        db.create_table(name, {"id": range(8), "n": [0] * 8}, primary_key="id")
        db.create_view(f"{name}_now", f"SELECT sum(n) AS n FROM {name}")
        db.create_view(f"{name}_manual", f"SELECT sum(n) AS n FROM {name}", refresh="manual")
        db.create_view(f"{name}_timed", f"SELECT sum(n) AS n FROM {name}_manual", refresh="2ms")
    sums = "SELECT a.n + b.n AS balance, a.n FROM cash_now a, bank_timed b"
    both = db.create_view("mixed", sums, refresh="3ms")
    joined = db.create_view("joined", "SELECT sum(a.n + b.n) FROM cash a JOIN bank b USING (id)")
    replica, sources = Replica(db["cash_now"]), ["", "_now", "_manual", "_timed"]

    def write(seed):
        choices = random.Random(seed)
        for _ in range(40):
            amount = choices.randrange(1, 100)
            with contextlib.suppress(KeyError), db.transaction():
                db["cash"].update(col("id") == choices.randrange(8), n=col("n") - amount)
                assert joined.rows() == [(-amount,)]
                db["bank"].update(col("id") == choices.randrange(8), n=col("n") + amount)
                if choices.random() < 0.2:
                    raise KeyError
            if choices.random() < 0.2:
                db[f"{choices.choice(names)}_manual"].refresh()

    def read(seed):
        choices, version = random.Random(seed), 0
        while not all(writer.done() for writer in writers):
            totals = [f"SELECT sum(n) FROM {name}{choices.choice(sources)}" for name in names]
            assert db.sql(f"SELECT ({totals[0]}) + ({totals[1]})").rows() == joined.rows() == [(0,)]
            assert both.rows()[0][0] == both.stored().rows()[0][0] == 0
            with db.transaction(read_only=True):
                assert sum(db.sql(total).rows()[0][0] for total in totals) == 0
            assert version <= (version := db.version)

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, seed) for seed in range(3)]
        for task in writers + [pool.submit(read, seed) for seed in range(3)]:
            task.result()
    replica.check()
    db.verify()


def test_readers_never_wait_for_a_writer(db, big):
    now = db.create_view("now", "SELECT count(*) FROM big")
    later = db.create_view("later", "SELECT max(n) FROM big", refresh="manual")
    big.insert({"n": [50_000]})
    with writer_elsewhere(db, "TRUNCATE big") as holder:
        assert (now.rows(), later.rows(), big.get(n=1)) == ([(20_001,)], [(50_000,)], [{"n": 1}])
        assert later.status.pending_rows == now.subscribe().poll().num_rows == 1
        assert later.explain(analyze=True) and db.tables() == ["big"]
        assert db.sql("SELECT now() IS NULL").rows() == [(False,)]
        db.verify()
        assert not holder.done()


@posix
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "work",
    [
        lambda db: db.sql(ENDLESS).rows(),
        lambda db: db.sql(RECURSION).rows(),
        lambda db: db.create_view("endless", ENDLESS),
        lambda db: db.sql(f"INSERT INTO big {ENDLESS}"),
        lambda db: db["gate"].insert({"n": np.arange(20_000)}),
        lambda db: next(db["gated"].subscribe(snapshot=False)),
        lambda db: db["big"].insert(itertools.repeat({"n": 1}, 30_000_000)),
    ],
    ids=["query", "recursion", "backfill", "insert", "step", "feed", "Python rows"],
)
def test_an_interrupt_stops_work_and_changes_nothing(work, threads):
    with ev.connect(threads=threads) as db:
        db.create_table("big", {"n": np.arange(20_000)})
        db.sql("CREATE TABLE gate (n BIGINT)")
        gated = db.create_view(
            "gated", ENDLESS.replace("big a, big b, big c", "gate a, gate b, gate c")
        )
        version = db.version
        with pytest.raises(KeyboardInterrupt), signalled(interrupt):
            work(db)
        assert (db.version, db.views(), gated.rows()) == (version, ["gated"], [(0,)])
        db["gate"].insert({"n": [7]})
        assert gated.rows() == [(1,)]


@posix
def test_an_interrupt_ends_a_wait_and_leaves_a_transaction_usable(db, big):
    with writer_elsewhere(db), pytest.raises(KeyboardInterrupt), signalled(interrupt):
        big.insert({"n": [-1]})
    with db.transaction():
        big.insert({"n": [-2]})
        with pytest.raises(KeyboardInterrupt), signalled(interrupt):
            db.sql(f"INSERT INTO big {ENDLESS}")
    assert big.filter(col("n") < 0).rows() == [(-2,)]


@posix
@pytest.mark.parametrize(
    "work",
    [
        "db.create_view('v', ENDLESS)",
        "lazy.rows()",
        "lazy.refresh()",
        "with db.transaction(): db.sql('UPDATE big SET ts = DATE $$1960-01-01$$')",
        "db.advance_clock('2001-01-01')",
        "timed.subscribe(snapshot=False).poll(3600)",
        "asyncio.run(follow())",
    ],
    ids=["backfill", "fresh read", "refresh", "commit", "tick", "poll", "async for"],
)
def test_ctrl_c_stops_a_process_at_work_and_changes_nothing(work):
    script = f"""
import asyncio, signal
import everview as ev
signal.signal(signal.SIGINT, signal.default_int_handler)
db, ENDLESS = ev.connect(clock="manual"), {ENDLESS!r}
db.sql("CREATE TABLE big (n BIGINT, ts TIMESTAMP DEFAULT '2000-01-01')")
lazy = db.create_view("lazy", ENDLESS, refresh="manual")
timed = db.create_view("timed", ENDLESS.replace("big", "(FROM big WHERE ts < now())"))
db.sql("INSERT INTO big (n) FROM range(20000)")
async def follow():
    async for _ in timed.subscribe(snapshot=False):
        pass
def state():
    rows = db.sql("SELECT min(ts), localtimestamp FROM big").rows()
    return db.version, db.views(), rows, lazy.status.pending_rows, lazy.status.error
before = state()
try:
    print(flush=True)
    {work}
except KeyboardInterrupt:
    print(state() == before, db["big"].insert({{"n": [1]}}))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[0] == b"True 1\n"
        finally:
            child.kill()


@posix
@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_signal_handler_cannot_deadlock_the_statement_that_it_interrupts(db, big, in_transaction):
    block = db.transaction() if in_transaction else contextlib.nullcontext()
    with pytest.raises(ev.TransactionError), signalled(lambda: big.insert({"n": [1]})), block:
        db.sql(f"INSERT INTO big {ENDLESS}")


def test_closing_stops_statements_waits_and_background_work(db, big):
    gate = db.create_table("gate", {"n": [1]})
    db.create_view(
        "gated", ENDLESS.replace("big a, big b, big c", "gate a, gate b, gate c"), refresh="1ms"
    )
    gate.insert(big)
    calls = [
        lambda: db.sql(ENDLESS).rows(),
        lambda: db.create_view("one", ENDLESS),
        lambda: db.create_view("two", ENDLESS),
    ]
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(call) for call in calls]
        time.sleep(0.1)
        db.close()
        for call in running:
            with pytest.raises(ev.TransactionError, match="closed"):
                call.result(PATIENCE)


def test_the_interpreter_exits_whatever_other_threads_do():
    script = f"""
import threading, time
import everview as ev
db, idle = ev.connect(clock="1ms"), ev.connect()
big = db.create_table("big", {{"n": range(20000)}})
feed = db.create_view("v", "SELECT now()", refresh="1ms").subscribe()
def write():
    while True:
        big.insert({{"n": [1]}})
idle.sql("BEGIN; CREATE TABLE t (n INT)")
for call in [write, write, lambda: list(feed), db.sql({ENDLESS!r}).rows, lambda: idle.sql("BEGIN")]:
    threading.Thread(target=call, daemon=True).start()
time.sleep(0.2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    "call",
    [
        "t.insert({'n': pause(1)} for _ in itertools.count())",
        "t.insert({'n': map(pause, [1])})",
        "t.insert(Exporter())",
        "t.insert(pa.RecordBatchReader.from_batches(batch.schema, map(pause, [batch])))",
        "db.sql('SELECT ?', map(pause, [1]))",
        "ev.lit(datetime.datetime(2020, 1, 1, tzinfo=Zone()))",
        "db.sql('FROM uuids').rows()",
        "with contextlib.suppress(ev.Error): db.sql('FROM nowhere')",
    ],
)
def test_the_interpreter_exits_while_the_extension_runs_python(call):
    """`pause` lets go of the GIL. `Lingering` keeps the process alive until the thread wants it."""
    script = f"""
import contextlib, datetime, itertools, sys, threading, time, uuid
import pyarrow as pa
import everview as ev
db, begun, batch = ev.connect(), threading.Event(), pa.record_batch({{"n": [1]}})
t = db.create_table("t", batch)
db.sql("CREATE TABLE uuids AS SELECT '00000000-0000-0000-0000-000000000001'::UUID AS u")
def pause(value=None, *_):
    begun.set()
    time.sleep(0.05)
    return value
class Exporter:
    __arrow_c_stream__ = lambda self: pause(batch).__arrow_c_stream__()
class Zone(datetime.tzinfo):
    utcoffset = lambda self, _: pause(datetime.timedelta(0))
uuid.UUID.__init__ = ev.PlanError.__init__ = lambda *_: pause()
class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
sys.modules["lingering"] = Lingering()
def repeat():
    while True:
        {call}
threading.Thread(target=repeat, daemon=True).start()
begun.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_exit_hook_can_wait_for_a_thread_that_writes():
    script = """
import atexit, threading
def flush():
    exiting.set()
    writer.join()
    print(t.rows())
atexit.register(flush)  # runs after everview's own
import everview as ev
t, exiting = ev.connect().create_table("t", {"n": [1]}), threading.Event()
writer = threading.Thread(target=lambda: exiting.wait() and t.insert({"n": [1]}), daemon=True)
writer.start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (done.stdout.strip(), done.stderr) == (b"[(1,), (1,)]", b"")


def in_child(call):
    """What `call` gives, or the message of its `ev.Error`, in a forked process."""

    def run():
        try:
            sender.send(call())
        except ev.Error as error:
            sender.send(str(error))

    receiver, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    assert receiver.poll(PATIENCE)
    child.join(PATIENCE)
    assert child.exitcode == 0
    return receiver.recv()


@posix
@forks
def test_a_child_has_a_copy_of_the_last_commit(db):
    t = db.create_table("t", {"n": [1]})
    total = db.create_view("total", "SELECT sum(n) FROM t", refresh="1ms")
    feed = total.subscribe()

    def write():
        own = total.subscribe(snapshot=False)
        t.insert({"n": [10]})
        own.poll(PATIENCE)
        return total.stored().rows()

    with writer_elsewhere(db, "INSERT INTO t VALUES (100)"):
        assert in_child(write) == [(11,)]
        assert "forked" in in_child(lambda: list(feed))
    with db.transaction():
        assert "forked" in in_child(total.rows)
    assert total.rows() == [(101,)]


@posix
@forks
def test_forking_amid_writes_never_hangs(db):
    t, stop = db.create_table("t", {"n": [0]}), threading.Event()
    total = db.create_view("total", "SELECT sum(n) FROM t")

    def write():
        while not stop.is_set():
            with db.transaction():
                t.insert({"n": [1]}), t.insert({"n": [-1]})

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write) for _ in range(3)]
        try:
            found = [in_child(lambda: (t.insert({"n": [5]}), total.rows())) for _ in range(5)]
        finally:
            stop.set()
    assert all(it == (1, [(5,)]) or "forked" in it for it in found)
    assert [writer.result() for writer in writers] == [None] * 3 and total.rows() == [(0,)]


@posix
@forks
def test_a_child_is_refused_a_database_that_was_at_work(db, big):
    def use():
        with pytest.raises(ev.TransactionError, match="forked"):
            big.rows()
        db.close()
        return ev.connect().sql("SELECT 1").rows()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(db.sql(ENDLESS).rows)
        time.sleep(0.1)
        try:
            assert in_child(use) == [(1,)]
        finally:
            db.close()


@posix
def test_an_interrupted_poll_keeps_its_change(db):
    t, v = db.create_table("t", {"a": [1]}), db.create_view("v", "FROM t")
    feed = v.subscribe(snapshot=False)

    def interrupt_and_write():
        os.kill(os.getpid(), signal.SIGUSR1)
        t.insert({"a": [2]})

    previous = signal.signal(signal.SIGUSR1, lambda *_: interrupt())
    writer = threading.Timer(0.12, interrupt_and_write)
    with pytest.raises(KeyboardInterrupt):
        writer.start()
        feed.poll(PATIENCE)
    writer.join()
    signal.signal(signal.SIGUSR1, previous)
    assert feed.poll().to_pylist() == [{"a": 2, "_weight": 1}]


def test_closing_one_of_two_connects_ends_its_feeds_and_its_transaction(tmp_path):
    with ev.connect(tmp_path) as stays:
        with ev.connect(tmp_path) as goes:
            t = goes.create_table("t", {"a": [1]})
            feed = goes.create_view("v", "FROM t").subscribe(snapshot=False)
            goes.sql("BEGIN")
            t.insert({"a": [2]})
        with stays.transaction(timeout=10):
            stays["t"].insert({"a": [3]})
        assert (sorted(stays["v"].rows()), list(feed)) == ([(1,), (3,)], [])

"""Transactions, savepoints and feeds, on one thread and on several."""

import asyncio
import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import Replica, tuples

import everview as ev
from everview import col

PATIENCE = 30  # seconds; only a failing test waits this long


@pytest.fixture
def t(db):
    return db.create_table("t", {"n": [1]})


@pytest.fixture
def total(db, t):
    return db.create_view("total", "SELECT sum(n) AS n FROM t")


def on_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result(PATIENCE)


def test_a_transaction_is_one_commit_that_only_it_sees_early(db, t, total):
    feed, version = total.subscribe(snapshot=False), db.version
    with db.transaction():
        t.insert({"n": [2]})
        assert total.rows() == [(3,)]
        t.insert({"n": [4]})
        assert on_another_thread(total.rows) == [(1,)]
        assert feed.poll() is None
    assert sorted(tuples(feed.poll())) == [(1, -1), (7, 1)]
    assert feed.version == db.version == version + 1
    assert feed.poll() is None


def test_an_exception_undoes_writes_and_definitions(db, t, total):
    feed, version = total.subscribe(snapshot=False), db.version
    with pytest.raises(KeyError), db.transaction():
        t.insert({"n": [2]})
        db.create_table("u", {"a": [1]})
        assert db.create_view("total", "SELECT max(n) AS n FROM t").rows() == [(2,)]
        db.drop("t", cascade=True)
        raise KeyError
    assert (db.tables(), db.version, total.rows(), feed.poll()) == (["t"], version, [(1,)], None)
    t.insert({"n": [5]})
    assert (6, 1) in tuples(feed.poll())


def test_blocks_nest_as_savepoints(db, t, total):
    with db.transaction():
        t.insert({"n": [10]})
        with contextlib.suppress(KeyError), db.transaction():
            with db.transaction():
                t.insert({"n": [100]})
            assert total.rows() == [(111,)]
            raise KeyError
        with db.transaction():
            t.insert({"n": [1000]})
    assert total.rows() == [(1011,)]


def test_savepoints_in_sql(db, total):
    db.sql("BEGIN; INSERT INTO t VALUES (10); SAVEPOINT a; INSERT INTO t VALUES (100); SAVEPOINT b")
    for _ in range(2):
        db.sql("INSERT INTO t VALUES (1000); ROLLBACK TO a")
        assert total.rows() == [(11,)]
    db.sql("RELEASE a")
    for misuse in ("ROLLBACK TO a", "RELEASE b", "BEGIN"):
        with pytest.raises(ev.TransactionError):
            db.sql(misuse)
    db.sql("COMMIT; BEGIN; TRUNCATE t; ROLLBACK")
    assert total.rows() == [(11,)]
    for misuse in ("COMMIT", "ROLLBACK", "SAVEPOINT a"):
        with pytest.raises(ev.TransactionError):
            db.sql(misuse)


def test_a_failed_statement_leaves_its_transaction_usable(db, t, total):
    with db.transaction():
        t.insert({"n": [2]})
        with pytest.raises(ev.DataError):
            db.sql("UPDATE t SET n = n * 9223372036854775807")
        t.insert({"n": [4]})
    assert total.rows() == [(7,)]


def test_a_read_only_transaction_keeps_its_commit_and_blocks_nobody(db, t, total):
    with db.transaction(read_only=True):
        on_another_thread(lambda: t.insert({"n": [2]}))
        assert total.rows() == t.rows() == [(1,)]
        with pytest.raises(ev.TransactionError, match="read-only"):
            t.insert({"n": [3]})
    assert total.rows() == [(3,)]


def test_the_wait_for_another_writer_can_be_bounded(db, t):
    def write():
        with db.transaction(timeout=0.01):
            return t.insert({"n": [2]})

    with db.transaction(), pytest.raises(ev.TransactionError, match="timed out"):
        on_another_thread(write)
    assert on_another_thread(write) == 1


def test_a_thread_that_ends_rolls_back(db, t, total):
    thread = threading.Thread(target=db.sql, args=["BEGIN; TRUNCATE t"])
    thread.start()
    thread.join()
    with db.transaction(timeout=PATIENCE):
        assert total.rows() == [(1,)]


def test_a_transaction_belongs_to_its_asyncio_task(db, t, total):
    async def read():
        return total.rows()

    async def write():
        with db.transaction():
            t.insert({"n": [2]})
            return await asyncio.create_task(read()), await read()

    assert asyncio.run(write()) == ([(1,)], [(3,)])


def test_concurrent_transfers_are_serializable(db):
    accounts = db.create_table("accounts", {"id": [0, 1, 2], "n": [0, 0, 0]}, primary_key="id")
    view = db.create_view("v", "SELECT sum(n) AS total, min(n) AS least FROM accounts")
    replica = Replica(view)

    def transfer(receiver):
        for _ in range(30):
            with db.transaction():
                (payer,) = accounts.get(id=0)
                accounts.upsert([{"id": 0, "n": payer["n"] - 1}])
                accounts.update(col("id") == receiver, n=col("n") + 1)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(transfer, receiver) for receiver in (1, 2, 1, 2)]
        while not all(writer.done() for writer in writers):
            assert view.rows()[0][0] == sum(n for _, n in accounts.rows()) == 0
        for writer in writers:
            writer.result()
    assert sorted(accounts.rows()) == [(0, -120), (1, 60), (2, 60)]
    replica.check()


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.sql("SELECT median(n) FROM t").rows(),
        lambda db: db.sql("UPDATE t SET n = n + 1"),
        lambda db: db.create_view(f"v{db.version}", f"SELECT median(n + {db.version}) FROM t"),
    ],
    ids=["read", "write", "define"],
)
def test_the_engine_releases_the_gil(db, call):
    """With so long a switch interval, another thread runs only when this one lets go."""
    db.create_table("t", {"n": np.arange(20_000)})
    call(db)  # the first call may import modules, which lets go too
    progress, gate = [], threading.Lock()

    def watch():
        with gate:
            progress.append(True)

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(PATIENCE)
    try:
        with gate:
            watcher.start()
        for _ in range(100):
            if not progress:
                call(db)
        assert progress
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_a_feed_has_one_table_for_each_commit_that_changed_the_view(db, t, total):
    feed, versions = total.subscribe(), [db.version]
    for n in (2, 0, 3):
        t.insert({"n": [n]})
        versions += [db.version] if n else []
    with db.transaction():
        t.insert({"n": [9]})
        assert total.rows() == [(15,)]
        t.delete({"n": [9]})
    changes = [(sorted(tuples(change)), feed.version) for change in iter(feed.poll, None)]
    expected = [[(1, 1)], [(1, -1), (3, 1)], [(3, -1), (6, 1)]]
    assert changes == list(zip(expected, versions, strict=True))


def test_a_waiting_reader_wakes_for_a_change_and_for_the_end(t, total):
    with ThreadPoolExecutor(1) as pool, total.subscribe(snapshot=False) as feed:
        assert feed.poll(timeout=0.01) is None
        waiting = pool.submit(next, feed)
        t.insert({"n": [2]})
        assert (3, 1) in tuples(waiting.result(PATIENCE))
        waiting = pool.submit(list, feed)
    assert waiting.result() == []


def test_a_closed_database_ends_its_feeds_and_refuses_calls(db, t, total):
    feed = total.subscribe(snapshot=False)
    db.close()
    assert list(feed) == []
    for call in (total.rows, lambda: t.insert({"n": [1]}), lambda: db.sql("SELECT 1")):
        with pytest.raises(ev.Error, match="closed"):
            call()


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_sql_cannot_end_the_transaction_of_a_block(db, ending, is_nested):
    rows = db.create_table("rows", {"a": [0]})
    if is_nested:
        db.sql("BEGIN")
    with pytest.raises(ev.TransactionError, match="of a with block"), db.transaction():
        rows.insert({"a": [1]})
        db.sql(ending)
    if is_nested:
        db.sql(ending)
    assert rows.rows() == [(0,)]


def test_a_query_in_the_middle_of_a_script_can_stop_it(db):
    account = db.create_table("account", {"n": [10]})
    guard = "SELECT CASE WHEN min(n) < 0 THEN error('overdrawn') END FROM account"
    with pytest.raises(ev.DataError, match="overdrawn"):
        db.sql(f"BEGIN; UPDATE account SET n = n - 100; {guard}; COMMIT")
    db.sql(f"ROLLBACK; {guard}; UPDATE account SET n = 0")
    assert account.rows() == [(0,)]


@pytest.mark.parametrize("statement", ["RELEASE a", "ROLLBACK TO a"])
def test_a_block_cannot_use_a_savepoint_from_outside(db, statement):
    rows = db.create_table("rows", {"a": [0]})
    with db.transaction():
        db.sql("SAVEPOINT a")
        with pytest.raises(ev.TransactionError, match="outside this with"), db.transaction():
            rows.insert({"a": [1]})
            db.sql(statement)
        db.sql(statement)
    assert rows.rows() == [(0,)]

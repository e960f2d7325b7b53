"""A worker is lost at some message of some work, which then happens once or not at all."""

import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from thread_cluster import ThreadCluster, connect_on

import everview as ev

MOMENTS = 6
OTHER = "SELECT g, min(x), count(*) FROM t GROUP BY g"
EVENT = {"op": "c", "after": {"id": 300, "g": 1, "x": 7}}
SCHEMA = """
    CREATE TABLE t (id INT PRIMARY KEY, g INT, x INT);
    CREATE TABLE events (id INT);
    INSERT INTO t SELECT range, range % 5, range FROM range(40);
    CREATE MATERIALIZED VIEW v AS SELECT g, max(x), count(*) FROM t GROUP BY g;
    CREATE MATERIALIZED VIEW later WITH (refresh = 'manual') AS SELECT sum(x) FROM t"""


def in_a_transaction(db):
    with db.transaction():
        db["events"].insert({"id": [1, 2, 3]})
        db["t"].upsert({"id": [1, 200], "g": [2, 3], "x": [500, 600]})


def with_a_function(db):
    tripled = ev.udf(lambda x: 3 * x, returns=int)
    db.create_view("w", db["t"].select(tripled(ev.col("x"))))


def with_a_replacement(db, auto_apply):
    staged = db["v"].stage(OTHER, auto_apply=auto_apply)
    assert staged.wait(timeout=60)
    if not auto_apply:
        assert staged.status.state == "ready" and len(staged.diff()) > 0
        staged.apply()


WORK = {
    "insert": lambda db: db["events"].insert({"id": [1, 2, 3]}),
    "update": lambda db: db.sql("UPDATE t SET x = x + 1000, g = g + 1 WHERE id % 3 = 0"),
    "transaction": in_a_transaction,
    "checkpoint": lambda db: db.checkpoint(),
    "query": lambda db: db.sql("SELECT g, sum(x) FROM t GROUP BY g").rows(),
    "refresh": lambda db: db["later"].refresh(),
    "redefinition": lambda db: db.create_view("v", OTHER),
    "replacement": lambda db: with_a_replacement(db, False),
    "automatic replacement": lambda db: with_a_replacement(db, True),
    "frame": lambda db: db["events"].insert(db["t"].select("id")),
    "copy": lambda db: db.create_table("copy", db["t"]),
    "events": lambda db: db["t"].apply(iter([EVENT]), format="debezium"),
    "display": lambda db: repr(db["v"]).index("max"),
    "function": with_a_function,
    "revert": lambda db: db.revert(db.version),
}


def contents(db):
    return {name: sorted(db[name].rows()) for name in db.tables() + db.views()}


def moments(messages):
    """The first message and the last, and some that are evenly spread between them."""
    return sorted({(messages - 1) * part // (MOMENTS - 1) for part in range(MOMENTS)})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    path = tmp_path_factory.mktemp("first")
    with connect_on(ThreadCluster(2), path, sync=False) as db:
        db.sql(SCHEMA)
    return path


@contextmanager
def copy_of(first, path, cluster):
    """It has a commit in its log."""
    with connect_on(cluster, shutil.copytree(first, path), sync=False) as db:
        db["t"].upsert([{"id": 100, "g": 1, "x": 101}])
        yield db


@pytest.mark.parametrize("name", WORK)
def test_work_happens_once_or_not_at_all(name, first, tmp_path):
    with copy_of(first, tmp_path / "alone", None) as db:
        before = contents(db)
        WORK[name](db)
        after = contents(db)
    with copy_of(first, tmp_path / "spared", cluster := ThreadCluster(2)) as db:
        start = cluster.messages
        WORK[name](db)
        messages = cluster.messages - start

    for turn, at in enumerate(moments(messages)):
        with copy_of(first, tmp_path / str(at), cluster := ThreadCluster(2)) as db:
            cluster.lose_at(at, handled=turn % 2 == 1)
            expected = after
            try:
                WORK[name](db)
            except ev.TransactionError as error:
                assert name == "transaction" and "was lost" in str(error)
                expected = before
            assert contents(db) == expected
            db.verify()
            assert cluster.restarts == 1
        assert cluster.is_closed
        with ev.connect(tmp_path / str(at), read_only=True) as db:
            assert contents(db) == expected


def test_a_worker_may_be_lost_while_another_is_replaced(first, tmp_path):
    with copy_of(first, tmp_path / "copy", cluster := ThreadCluster(2)) as db:
        expected, count = contents(db), "SELECT count(x) FROM t"
        cluster.lose(0)
        start = cluster.messages
        db.sql(count).rows()
        # The first few find out about the first loss.
        for at in moments(cluster.messages - start - 8)[1:]:
            restarts = cluster.restarts
            cluster.lose(0)
            cluster.lose_at(at)
            assert db.sql(count).rows() == [(41,)]
            assert cluster.restarts == restarts + 2
            assert contents(db) == expected


def test_work_that_keeps_losing_workers_is_given_up(first, tmp_path):
    with copy_of(first, tmp_path / "copy", cluster := ThreadCluster(2)) as db:
        expected = contents(db)
        with patch.object(cluster, "restart") as restart:
            cluster.lose(1)
            with pytest.raises(ev.TransactionError, match="was lost"):
                WORK["insert"](db)
        assert restart.call_count == 3
        assert contents(db) == expected


def test_a_job_outlives_a_worker(first, tmp_path):
    cluster, inbox = ThreadCluster(2), tmp_path / "inbox"
    inbox.mkdir()
    with copy_of(first, tmp_path / "db", cluster) as db:
        job = db.follow(ev.files(f"{inbox}/*.csv"), into="events")
        assert job.wait(timeout=60)
        cluster.lose(1)
        (inbox / "a.csv").write_text("id\n1\n2\n")
        assert job.wait(timeout=60)
        assert sorted(db["events"].rows()) == [(1,), (2,)] and cluster.restarts == 1


def test_a_database_in_memory_says_that_it_is_lost():
    cluster = ThreadCluster(2)
    with connect_on(cluster) as db:
        db.sql(SCHEMA)
        cluster.lose(1)
        for _ in range(2):
            with pytest.raises(ev.StorageError, match="Give it a path"):
                db["t"].rows()


def test_a_failed_open_ends_the_workers(tmp_path):
    cluster = ThreadCluster(2)
    with pytest.raises(ev.Error):
        connect_on(cluster, tmp_path / "absent", read_only=True)
    assert cluster.is_closed


def test_workers_of_another_driver_never_write_files_of_the_same_names(first, tmp_path):
    names = []
    for path in (tmp_path / "one", tmp_path / "other"):
        with copy_of(first, path, ThreadCluster(2)) as db:
            db.checkpoint()
        names.append({file.name for file in path.glob("*-*")} - set(os.listdir(first)))
    assert names[0] and names[0].isdisjoint(names[1])
    # They are still known as the database's own, and go once they are of no use.
    with ev.connect(tmp_path / "one", sync=False) as db:
        db.sql("DROP TABLE t CASCADE; DROP TABLE events")
    assert list((tmp_path / "one").glob("*-*")) == []

"""Resuming feeds, slow readers, net changes and reverting."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracle import tuples

import everview as ev


@pytest.fixture
def t(db):
    return db.create_table("t", {"id": [0], "x": [0]}, primary_key="id")


@pytest.fixture
def view(db, t):
    return db.create_view("v", "SELECT id, x FROM t")


def put(t, id, x):
    t.upsert([{"id": id, "x": x}])


def drained(feed):
    return [sorted(tuples(change)) for change in iter(feed.poll, None)]


def test_a_feed_resumes_where_another_stopped(db, t, view):
    first = view.subscribe()
    put(t, 1, 1)
    drained(first)
    put(t, 2, 2)
    put(t, 1, 5)
    resumed = view.subscribe(since=first.version)
    put(t, 3, 3)
    assert drained(resumed) == drained(first) == [[(2, 2, 1)], [(1, 1, -1), (1, 5, 1)], [(3, 3, 1)]]
    assert resumed.version == db.version


def test_changes_are_net(db, t, view):
    start = db.version
    assert view.changes(since=start).to_pydict() == {"id": [], "x": [], "_weight": []}
    for x in range(5):
        put(t, 1, x)
    t.delete({"id": [0]})
    assert sorted(tuples(view.changes(since=start))) == [(0, 0, -1), (1, 4, 1)]
    assert tuples(view.changes(since=0)) == [(1, 4, 1)]


def test_changes_come_in_the_present_columns(db, t, view):
    start = db.version
    put(t, 1, 1)
    db.create_view("v", "SELECT x + 1 AS y, id FROM t")
    assert sorted(tuples(view.changes(since=start)), key=str) == [
        (1, 0, 1),
        (2, 1, 1),
        (None, 0, -1),
    ]


def test_the_history_reaches_as_far_as_it_is_told():
    db = ev.connect(history=3)
    t = db.create_table("t", {"id": [0], "x": [0]}, primary_key="id")
    view = db.create_view("v", "FROM t")
    for n in range(1, 6):
        put(t, n, n)
    assert len(view.changes(since=db.version - 3)) == 3
    for too_far in (view.changes, lambda since: view.subscribe(since=since)):
        with pytest.raises(ev.LimitError, match="no longer has"):
            too_far(db.version - 4)
        with pytest.raises(ev.PlanError, match="no commit"):
            too_far(db.version + 1)
    with pytest.raises(ev.LimitError):
        db.revert(db.version - 3)


def test_a_slow_reader_gets_merged_changes(t, view):
    feed = view.subscribe(snapshot=False, max_pending="20KB")
    for x in range(1, 1001):
        put(t, 0, x)
    changes = drained(feed)
    assert len(changes) < 100
    assert changes[0][0] == (0, 0, -1) and changes[-1][-1] == (0, 1000, 1)
    assert all(a[-1][:2] == b[0][:2] for a, b in zip(changes, changes[1:], strict=False))


def test_a_reader_whose_changes_do_not_fit_fails_alone(t, view):
    small, large = (view.subscribe(snapshot=False, max_pending=size) for size in (20_000, "1GB"))
    for start in range(1, 10_000, 100):
        t.insert({"id": list(range(start, start + 100))})
    with pytest.raises(ev.LimitError, match="max_pending"):
        list(small)
    assert sum(map(len, iter(large.poll, None))) == 10_000


def test_async_for_loses_nothing_to_a_cancelled_wait(t, view):
    async def follow():
        feed, seen = view.subscribe(snapshot=False), []
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(feed), 0.01)
        threading.Thread(target=lambda: [put(t, n, n) for n in (1, 2, 3)]).start()
        async for change in feed:
            seen += change["id"].to_pylist()
            if len(seen) == 3:
                feed.close()
        return seen

    assert asyncio.run(follow()) == [1, 2, 3]


def test_revert_undoes_one_commit_in_all_its_tables(db, t, view):
    bag = db.create_table("bag", {"n": [1, 1]})
    with db.transaction():
        put(t, 0, 9)
        put(t, 1, 1)
        bag.delete({"n": [1]})
    mistake = db.version
    put(t, 2, 2)
    db.revert(mistake)
    assert (sorted(view.rows()), bag.rows()) == ([(0, 0), (2, 2)], [(1,), (1,)])
    db.revert(db.version)
    assert sorted(view.rows()) == [(0, 9), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("commit", "later"),
    [
        ("INSERT INTO t VALUES (1, 1)", "UPDATE t SET x = 2 WHERE id = 1"),
        ("DELETE FROM t", "INSERT INTO t VALUES (0, 7)"),
        ("UPDATE t SET x = 1", "DELETE FROM t"),
        ("UPDATE t SET x = 1", "CREATE OR REPLACE TABLE t AS SELECT 0 AS id"),
    ],
)
def test_revert_refuses_a_conflict(db, t, commit, later):
    db.sql(f"{commit}; {later}")
    rows, version = t.rows(), db.version
    with pytest.raises(ev.ConstraintError, match=f"cannot revert commit {version - 1}"):
        db.revert(version - 1)
    assert (t.rows(), db.version) == (rows, version)


@pytest.mark.parametrize(
    "later",
    [
        "DROP TABLE t; CREATE TABLE t (a INT)",
        "INSERT INTO t VALUES (1)",
        "BEGIN; INSERT INTO t VALUES (1)",
    ],
)
def test_revert_neither_doubles_rows_nor_gives_them_to_another_table(db, later):
    db.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE a = 1")
    version = db.version
    db.sql(later)
    with pytest.raises(ev.ConstraintError):
        db.revert(version)


def test_revert_follows_a_table_that_was_renamed(db):
    db.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE a = 1")
    version = db.version
    db.sql("ALTER TABLE t RENAME TO old; CREATE TABLE t (a INT); INSERT INTO old VALUES (2)")
    db.revert(version)
    assert (sorted(db["old"].rows()), db["t"].rows()) == ([(1,), (2,), (2,)], [])


def test_a_drop_cannot_be_reverted(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS a; DROP TABLE t")
    with pytest.raises(ev.ConstraintError, match="dropped"):
        db.revert(db.version)


def test_changes_across_a_column_that_went_and_came_back(db):
    db.create_table("t", {"a": [1]})
    v, before = db.create_view("v", "SELECT a, a * 2 AS b FROM t"), db.version
    db.create_view("v", "SELECT a FROM t")
    db.create_view("v", "SELECT a, a * 2 AS b FROM t")
    assert v.changes(before).to_pylist() == []


def test_a_feed_begun_in_a_read_only_transaction_follows_its_snapshot(db):
    t, v = db.create_table("t", {"a": [1]}), db.create_view("v", "FROM t")
    with db.transaction(read_only=True), ThreadPoolExecutor() as pool:
        pool.submit(t.insert, {"a": [2]}).result()
        feed = v.subscribe(snapshot=False)
    assert feed.poll().to_pylist() == [{"a": 2, "_weight": 1}]


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_reader_of_a_dropped_view_cannot_resume_on_its_namesake(tmp_path, is_reopened):
    db = ev.connect(tmp_path)
    db.sql("CREATE TABLE t AS SELECT 1 AS a; CREATE MATERIALIZED VIEW v AS FROM t")
    seen = db.version
    db.drop("v")
    db.create_view("v", "FROM t")
    if is_reopened:
        db.close()
        db = ev.connect(tmp_path)
    with db:
        for resume in (db["v"].changes, db["v"].subscribe):
            with pytest.raises(ev.LimitError, match="dropped and defined again"):
                resume(since=seen)
        assert tuples(db["v"].changes(since=seen + 1)) == [(1, 1)]


def test_the_old_values_of_a_retyped_column_are_cast(db):
    t = db.create_table("t", {"id": [1, 2], "s": ["7", "x"]})
    feed = db.create_view("v", "SELECT id::INT AS id, s FROM t").subscribe(snapshot=False)
    db.create_view("v", t.filter(ev.col("id") == 1))
    assert drained(feed) == [[(2, "x", -1)]]
    db.create_view("v", "SELECT id, length(s) AS s FROM t WHERE id = 1")
    assert drained(feed) == [[(1, 1, 1), (1, 7, -1)]]
    db.create_view("v", "SELECT id, DATE '2000-01-01' AS s FROM t WHERE false")
    assert drained(feed) == [[(1, None, -1)]]


@pytest.mark.parametrize("max_pending", ["256MB", "10KB"])
@pytest.mark.parametrize(("between", "kept"), [("k, x::INT AS x", 1.0), ("k", None)])
def test_a_feed_tells_of_new_columns_though_no_row_differs(db, max_pending, between, kept):
    t = db.create_table("t", {"k": [1], "x": [1.4]})
    feed = db.create_view("v", t).subscribe(snapshot=False, max_pending=max_pending)
    db.create_view("v", f"SELECT {between} FROM t")
    db.create_view("v", t)
    for _ in range(100):
        db.sql("UPDATE t SET k = -k")
    first, *later = iter(feed.poll, None)
    assert len(first) == 0 and first.schema != later[0].schema
    mirror = Counter({(1, kept): 1})
    for change in later:
        mirror.update({row[:-1]: row[-1] for row in tuples(change)})
    assert mirror == Counter(t.rows())

"""Deferred views: fresh reads, refreshes, and what each costs."""

import time
from datetime import timedelta

import pytest

import everview as ev


@pytest.fixture
def t(db):
    rows = {"id": range(10_000), "g": [n % 10 for n in range(10_000)], "x": [1] * 10_000}
    return db.create_table("t", {name: list(v) for name, v in rows.items()}, primary_key="id")


def row(id, g=0, x=1):
    return [{"id": id, "g": g, "x": x}]


def total(db, name="total", refresh="manual"):
    return db.create_view(name, "SELECT sum(x) AS s FROM t", refresh=refresh)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_write_does_no_work_and_a_read_moves_nothing(db, t):
    view = total(db)
    feed, before = view.subscribe(snapshot=False), view.status
    t.insert(row(-1, x=5))
    assert view.status.rows_processed == before.rows_processed
    version = db.version
    assert view.rows() == [(10_005,)]
    assert view.stored().rows() == db.sql("FROM stored(total)").rows() == [(10_000,)]
    status = view.status
    assert (status.version, status.pending_rows, db.version) == (before.version, 1, version)
    assert feed.poll() is None

    db.sql("REFRESH MATERIALIZED VIEW total")
    assert view.stored().rows() == [(10_005,)]
    assert (view.status.version, view.status.pending_rows) == (db.version, 0)
    assert sorted(feed.poll().to_pydict()["s"]) == [10_000, 10_005]
    assert feed.version == db.version


def test_a_fresh_read_costs_its_pending_changes_once(db, t):
    view = total(db)
    t.insert(row(-1) + row(-2))
    start = view.status.rows_processed
    view.rows()
    first = view.status.rows_processed
    view.rows()
    assert 0 < first - start < 20
    assert view.status.rows_processed == first


def test_changes_that_cancel_cost_nothing(db, t):
    view = total(db)
    for n in range(1, 200):
        t.insert(row(-n))
        t.delete({"id": [-n]})
    before, version = view.status, db.version
    view.refresh()
    assert before.pending_rows == 0
    assert (view.status.rows_processed, db.version) == (before.rows_processed, version)
    assert view.status.version == version


def test_a_transaction_reads_its_own_writes_and_rolls_a_refresh_back(db, t):
    view = total(db)
    with pytest.raises(KeyError), db.transaction():
        t.insert(row(-1))
        assert view.rows() == [(10_001,)]
        view.refresh()
        t.insert(row(-2))
        assert (view.rows(), view.stored().rows()) == ([(10_002,)], [(10_001,)])
        raise KeyError
    assert view.rows() == view.stored().rows() == [(10_000,)]


def test_a_refresh_advances_what_it_reads_and_not_what_reads_it(db, t):
    first = total(db)
    second = db.create_view("second", "SELECT s + 1 AS s FROM total", refresh="manual")
    third = db.create_view("third", "SELECT s + 1 AS s FROM second", refresh="manual")
    t.insert(row(-1))
    second.refresh()
    stored = [view.stored().rows() for view in (first, second, third)]
    assert stored == [[(10_001,)], [(10_002,)], [(10_002,)]]
    assert third.rows() == [(10_003,)]
    assert third.status.version < second.status.version == db.version


def test_an_immediate_reader_keeps_a_deferred_view_stepped_while_it_lasts(db, t):
    view = total(db)
    above = db.create_view("above", "SELECT s * 2 FROM total")
    t.insert(row(-1))
    assert above.stored().rows() == [(20_002,)]
    assert view.stored().rows() == [(10_000,)] and view.status.pending_rows > 0
    db.drop("above")
    work = view.status.rows_processed
    t.insert(row(-2))
    assert view.status.rows_processed == work
    view.refresh()
    assert view.stored().rows() == [(10_002,)]


def test_changing_the_mode_keeps_the_state(db, t):
    view = total(db, refresh="immediate")
    work, plan_hash = view.status.rows_processed, view.plan_hash
    db.sql("ALTER MATERIALIZED VIEW total SET (refresh = 'manual')")
    t.insert(row(-1))
    assert view.stored().rows() == [(10_000,)]
    again = total(db, refresh="immediate")
    assert again.reason == "refresh changed: 'manual' to 'immediate'"
    assert view.stored().rows() == [(10_001,)]
    assert view.status.rows_processed - work < 20 and view.plan_hash == plan_hash


@pytest.mark.parametrize("interval", ["10ms", timedelta(milliseconds=10)])
def test_an_interval_refreshes_in_the_background(db, t, interval):
    view = total(db, refresh=interval)
    feed = view.subscribe(snapshot=False)
    t.insert(row(-1))
    assert 10_001 in feed.poll(30).to_pydict()["s"]
    assert view.stored().rows() == [(10_001,)]


@pytest.mark.parametrize("refresh", ["manual", "10ms"])
def test_a_failed_refresh_keeps_its_place_and_recovers(db, t, refresh):
    view = db.create_view("v", "SELECT sum(x * 4611686018427387904) AS s FROM t WHERE id < 0")
    db.sql(f"ALTER MATERIALIZED VIEW v SET (refresh = '{refresh}')")
    above = db.create_view("above", "SELECT s FROM v", refresh="manual")
    t.insert(row(-1, x=4))
    for failing in (view.rows, above.rows, view.refresh, above.refresh):
        with pytest.raises(ev.DataError, match="(?i)overflow"):
            failing()
    assert "verflow" in view.status.error and view.status.pending_rows == 1
    assert view.stored().rows() == [(None,)]
    t.upsert(row(-1, x=1))
    if refresh == "manual":
        view.refresh()
    eventually(lambda: view.status.error is None and view.stored().rows() == [(2**62,)])


def test_a_view_that_fails_on_its_pending_rows_can_be_redefined(db, t):
    db.create_view("v", "SELECT id, x::TINYINT AS x FROM t WHERE id < 0", refresh="manual")
    t.insert(row(-1, x=1000))
    view = db.create_view("v", "SELECT id, x FROM t WHERE id < 0", refresh="manual")
    assert view.stored().rows() == [(-1, 1000)]


def test_pending_changes_survive_new_columns_beneath(db, t):
    view = total(db)
    t.insert(row(-1))
    db.create_table("t", {"extra": ["a"], "x": [7], "id": [1]}, primary_key="id", replace=True)
    db["t"].insert({"id": [2], "x": [1]})
    assert (view.rows(), view.stored().rows()) == ([(8,)], [(10_000,)])
    view.refresh()
    assert view.stored().rows() == [(8,)]


@pytest.mark.parametrize("refresh", ["sometimes", "0s", "-1s", "5", timedelta(0)])
def test_a_bad_mode_is_refused(db, t, refresh):
    with pytest.raises(ev.PlanError, match="refresh cannot be"):
        total(db, refresh=refresh)


def test_a_view_cannot_rest_on_stored_rows(db, t):
    total(db)
    with pytest.raises(ev.PlanError, match="cannot read stored"):
        db.create_view("v", "FROM stored(total)")


def test_what_waits_for_a_view_follows_the_net_change_while_another_moves_on(tmp_path):
    with ev.connect(tmp_path / "db", history=1) as db:
        t = db.create_table("t", {"x": [0]})
        behind, ahead = (db.create_view(v, "SELECT sum(x) FROM t", refresh="manual") for v in "ab")
        for _ in range(50):
            db.sql("INSERT INTO t SELECT range * 7919 FROM range(1, 10000)")
            t.delete(ev.col("x") > 0)
            ahead.refresh()
        db.backup(tmp_path / "copy")
        assert sum(file.stat().st_size for file in (tmp_path / "copy").iterdir()) < 3_000_000
        assert (behind.status.pending_rows, behind.rows()) == (0, [(0,)])


def test_ticks_do_no_work_for_a_deferred_view():
    db = ev.connect(clock="manual")
    db.sql(
        "CREATE TABLE t AS SELECT TIMESTAMP '2030-01-01' + INTERVAL (range) DAY ts FROM range(9)"
    )
    view = db.create_view("v", "FROM t WHERE ts > now()", refresh="manual")
    before = view.status.rows_processed
    for day in range(1, 6):
        db.advance_clock(f"2030-01-0{day}")
    assert view.status.rows_processed == before and len(view.rows()) == 4


def test_a_rolled_back_refresh_leaves_no_error():
    db = ev.connect()
    t = db.create_table("t", {"a": ["1"]})
    v = db.create_view("v", "SELECT a::INT FROM t", refresh="manual")
    with pytest.raises(ev.DataError), db.transaction():
        t.insert({"a": ["never committed"]})
        v.refresh()
    assert v.status.error is None


def test_a_tick_that_changes_no_row_is_not_pending():
    db = ev.connect(clock="manual")
    db.sql("CREATE TABLE t (ts TIMESTAMP)")
    v = db.create_view("v", "FROM t WHERE ts > now()", refresh="manual")
    db.advance_clock("2030-01-01")
    assert v.status.pending_rows == 0

"""A Python function runs once for each new argument, and an edit rebuilds only what it changed."""

import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import everview as ev
from everview import col


class Counted:
    """A function, and the arguments that it has been called on."""

    def __init__(self, compute=lambda n: 10 * n, **options):
        calls = self.calls = []

        def counted(n: int) -> int:
            calls.append(n)
            return compute(n)

        self.function = ev.udf(counted, **options)

    def __call__(self, argument):
        return self.function(argument)

    def taken(self):
        """The arguments since it was last asked."""
        taken, self.calls[:] = sorted(self.calls), []
        return taken


@pytest.fixture
def f():
    return Counted()


@pytest.fixture
def t(db):
    rows = {"id": range(6), "n": [1, 1, 2, 3, 3, None], "k": [0, 1, 0, 1, 0, 1]}
    return db.create_table("t", rows, primary_key="id")


def test_only_a_new_argument_is_paid_for(db, t, f):
    view = db.create_view("v", t.select("id", "k", y=f(col("n"))))
    assert f.taken() == [1, 2, 3]
    t.insert({"id": [6, 7, 8], "n": [2, 4, 4]})
    assert f.taken() == [4]
    t.update(col("n") == 4, k=9)
    t.delete(col("n") == 3)
    with db.transaction():
        t.insert({"id": [9], "n": [5]})
        t.delete(col("n") == 5)
    db.verify()
    view.explain(analyze=True)
    assert t.select(f(col("n")).sum()).rows() == [(140,)]
    assert f.taken() == []


def test_a_result_is_freed_with_its_last_row(db, t, f):
    view = db.create_view("v", t.select(f(col("n")).sum()))
    small = view.status.state_bytes
    t.insert({"id": range(10, 5000), "n": range(10, 5000)})
    assert view.status.state_bytes > small + 50_000
    t.delete(col("id") >= 1)
    assert view.status.state_bytes < small + 5000
    f.taken()
    t.insert({"id": [1, 2], "n": [1, 2]})
    assert f.taken() == [2]


def test_views_and_calls_share_results(db, t, f):
    db.create_view("a", t.filter(f(col("n")) > 10).select(f(col("n")), z=f(col("k") + 1)))
    db.create_view("b", t.group_by("k").agg(f(col("n")).max()))
    later = db.create_view("c", t.select(f(col("n"))), refresh="manual")
    t.insert({"id": [6], "n": [7], "k": [6]})
    later.refresh()
    assert f.taken() == [1, 2, 3, 7]


@pytest.mark.parametrize(
    ("query", "paid"),
    [
        ("SELECT f(n) FROM t WHERE k = 1", [1, 3]),
        ("SELECT id FROM t WHERE f(n) > 0 AND k = 1", [1, 3]),
        ("SELECT id FROM t WHERE k = 0 OR f(n) > 0", [1, 3]),
        ("SELECT CASE WHEN n = 1 THEN 0 WHEN k = 1 THEN f(n) END FROM t", [3]),
        ("SELECT coalesce(n, f(id)) FROM t", [5]),
        ("SELECT f(id + 10) FROM t WHERE f(n) = 20", [1, 2, 3, 12]),
        ("SELECT t.id FROM t JOIN t AS u ON t.n = u.id AND u.k = 0 WHERE f(t.n) > 0", [2]),
    ],
)
def test_only_rows_that_reach_a_call_pay_for_it(db, t, f, query, paid):
    db.register(f.function, "f")
    db.create_view("v", query)
    assert f.taken() == paid


def test_pairs_that_cancel_within_a_change_are_not_paid_for(db, f):
    a = db.create_table("a", {"k": [1], "x": [100]}, primary_key="k")
    b = db.create_table("b", {"k": [1], "y": [1]}, primary_key="k")
    db.create_view("v", a.join(b, on="k").select(f(col("x") + col("y"))))
    with db.transaction():
        a.upsert({"k": [1], "x": [200]})
        b.upsert({"k": [1], "y": [2]})
    assert f.taken() == [101, 202]


def test_a_join_reads_stored_results(db, t, f):
    u = db.create_table("u", {"k": [0], "m": [10]})
    scored = t.filter(f(col("n")) > 0).with_columns(y=f(col("n")))
    db.create_view("v", scored.join(u, left_on="y", right_on="m"))
    u.insert({"k": [1, 1], "m": [20, 30]})
    u.delete(col("k") == 0)
    assert f.taken() == [1, 2, 3]


def test_a_backfill_stops_at_its_first_failure(db):
    f = Counted(lambda n: 1 // 0)
    t = db.create_table("t", {"n": range(50_000)})
    with pytest.raises(ev.DataError, match="ZeroDivisionError"):
        db.create_view("v", t.select(f(col("n"))))
    assert len(f.taken()) == 1


def test_a_rejected_write_keeps_its_results_for_the_next_try_but_not_its_failures(db, t):
    f = Counted(lambda n: 10 // n)
    db.create_view("v", t.select(f(col("n"))))
    for _ in range(2):
        with pytest.raises(ev.DataError):
            t.insert({"id": [6, 7], "n": [0, 9]})
    assert f.taken() == [0, 0, 1, 2, 3, 9]


def test_a_refresh_adopts_what_fresh_reads_drew(db, t):
    draw = Counted(lambda n: random.getrandbits(60), deterministic=False)
    view = db.create_view("v", t.select("id", draw(col("n"))), refresh="manual")
    seen = set()
    for n in (7, 8):
        t.insert({"id": [n], "n": [n]})
        assert seen < (seen := set(view.rows()))
    view.refresh()
    assert set(view.stored().rows()) == seen
    db.verify()
    assert draw.taken() == [1, 2, 3, 7, 8]


def test_threads_that_draw_at_once_agree_on_one_result(db, t):
    both_are_drawing = threading.Barrier(2, timeout=30)

    @ev.udf(deterministic=False, version="1")
    def draw(n: int) -> int:
        if n == 7:
            both_are_drawing.wait()
        return random.getrandbits(60)

    view = db.create_view("v", t.select("id", draw(col("n"))), refresh="manual")
    t.insert({"id": [7], "n": [7]})
    with ThreadPoolExecutor() as pool:
        read = pool.submit(view.rows)
        view.refresh()
    assert set(read.result()) == set(view.stored().rows())
    db.verify()


def test_a_background_refresh_calls_the_function(db, t, f):
    view = db.create_view("v", t.select(f(col("n")).max()), refresh="10ms")
    feed = view.subscribe(snapshot=False)
    t.insert({"id": [6], "n": [7]})
    assert 70 in feed.poll(timeout=30)["n"].to_pylist()


def test_closing_ends_a_slow_background_refresh():
    db = ev.connect()
    slow = Counted(lambda n: time.sleep(0.05) or n, deterministic=True)
    t = db.create_table("t", pa.schema({"n": pa.int64()}))
    db.create_view("v", t.select(slow(col("n"))), refresh="10ms")
    t.insert({"n": range(1000)})
    while not slow.calls:
        time.sleep(0.01)
    db.close()
    assert len(slow.calls) < 500


def test_python_exits_while_a_background_refresh_calls_it():
    program = """if True:
        import time, everview as ev
        db = ev.connect()
        t = db.create_table("t", {"n": [0]})
        slow = ev.udf(lambda n: time.sleep(0.001) or n, returns=int, deterministic=True)
        db.create_view("v", t.select(slow(ev.col("n"))), refresh="10ms")
        t.insert({"n": range(100_000)})
        time.sleep(0.2)
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_an_edited_filter_keeps_the_results_that_it_still_needs(db, t, f):
    def define(least):
        return db.create_view("v", t.filter(col("n") > least).select(f(col("n"))))

    define(1)
    assert f.taken() == [2, 3]
    assert sorted(define(0).rows()) == [(10,), (10,), (20,), (30,), (30,)]
    assert f.taken() == [1]


def work_by_operator(db):
    rows = db.sql(
        "SELECT operator, sum(rows_processed) FROM everview_operators() GROUP BY 1"
    ).rows()
    return dict(rows)


@pytest.fixture
def scored(db, f):
    orders = db.create_table("orders", {"id": range(3000), "k": [n % 30 for n in range(3000)]})
    shops = db.create_table("shops", {"k": range(30), "m": range(30)})
    return orders.join(shops, on="k").with_columns(y=f(col("id") + col("m")))


def test_editing_the_last_step_reruns_neither_the_join_nor_the_function(db, scored, f):
    db.create_view("v", scored.select("id", z=col("y") + 1))
    joined = work_by_operator(db)["join"]
    assert joined >= 3000 and f.taken()
    for last in [scored.select("id", z=col("y") * 2), scored.select(col("y").max())]:
        assert db.create_view("v", last).outcome == "replaced"
        assert work_by_operator(db)["join"] == joined
    assert f.taken() == []


def test_editing_a_step_above_an_aggregate_reads_only_its_groups(db, scored, f):
    totals = scored.group_by("m").agg(col("y").sum())
    before = db.create_view("v", totals.filter(col("y") > 0)).status.rows_processed
    assert before > 9000 and f.taken()
    after = db.create_view("v", totals.filter(col("y") > 5)).status.rows_processed
    assert after < before + 200
    assert f.taken() == []


def test_editing_one_function_reruns_no_other(db, t, f):
    for rate in (2, 3):
        outer = Counted(lambda n, rate=rate: n * rate)
        view = db.create_view("v", t.select(outer(f(col("n"))).sum()))
        assert (view.rows(), outer.taken()) == ([(100 * rate,)], [10, 20, 30])
    assert f.taken() == [1, 2, 3]


def test_values_are_captured_when_the_view_is_defined(db, t):
    rates = {"fee": 1}
    charge = db.register(ev.udf(lambda n: n * rates["fee"], returns=int), "charge")
    frame = t.select(charge(col("n")).sum())
    rates["fee"] = 2
    view = db.create_view("v", frame)
    rates["fee"] = 3
    t.insert({"id": [6], "n": [10]})
    assert view.rows() == [(40,)]
    for rates["fee"] in (3, 4, 5):
        assert (
            frame.rows() == db.sql("SELECT sum(charge(n)) FROM t").rows() == [(20 * rates["fee"],)]
        )


def priced(db, flat=1, least=0):
    if flat == 1:

        def fee(n):
            return n + 1
    else:

        def fee(n):
            return n + 2

    @ev.udf(returns=int)
    def price(n):
        return fee(n)

    wanted = db["t"].filter(col("k") >= least, price(col("id")) > 0, price(col("n")) > 0)
    return db.create_view("v", wanted.select("id"))


def test_the_reason_names_what_differed(db, t):
    priced(db)
    assert priced(db, flat=2).reason == "helper `fee` changed"
    assert priced(db, least=1).reason.startswith("helper `fee` changed; ")
    assert "filter" in db["v"].reason

"""Staging another definition of a view, reviewing it, and applying or dropping it."""

import datetime as dt
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracle import tuples
from test_view_graphs import SHAPES, Graph

import everview as ev


@pytest.fixture
def large(db):
    db.create_table("t", {"id": [1, 2, 3, 4], "a": [10, 20, 30, 40]}, primary_key="id")
    return db.create_view("large", "SELECT id, a FROM t WHERE a > 10")


class Gate:
    """Holds up a hydration: `SELECT gate(a)` waits in its first call until it is opened."""

    waiting, opened = threading.Event(), threading.Event()

    def __init__(self, db):
        Gate.waiting, Gate.opened = threading.Event(), threading.Event()

        @ev.udf(version="1", deterministic=True)
        def gate(a: int) -> int:
            from test_replacements import Gate

            Gate.waiting.set()
            assert Gate.opened.wait(30)
            return a

        db.register(gate)


@pytest.fixture
def gate(db):
    yield Gate(db)
    Gate.opened.set()


def weighted(table):
    return {row[:-1]: row[-1] for row in tuples(table)}


def test_staging_changes_nothing_until_it_is_applied(db, large):
    total = db.create_view("total", "SELECT sum(a) AS s FROM large")
    feeds = [view.subscribe(snapshot=False) for view in (large, total)]
    staged = large.stage("SELECT id, a FROM t WHERE a < 40")
    assert staged.wait() and staged.progress == 1
    assert weighted(staged.diff()) == {(1, 10): 1, (4, 40): -1}
    assert total.rows() == [(90,)] and [feed.poll() for feed in feeds] == [None, None]
    version = db.version
    staged.apply()
    assert db.version == version + 1 and large.plan_hash == staged.plan_hash
    assert [weighted(feed.poll()) for feed in feeds] == [
        {(1, 10): 1, (4, 40): -1},
        {(90,): -1, (60,): 1},
    ]
    assert db.replacements() == [] and staged.status.state == "applied"
    assert db["large"].outcome == "replaced" and "filter" in db["large"].reason
    db.verify()


def test_the_status_compares_it_with_the_view(db, large):
    staged = large.stage("SELECT id, a FROM t WHERE a = 10 OR a = 20")
    db["t"].insert({"id": [5], "a": [50]})
    assert staged.wait()
    status = staged.status
    assert (status.state, status.error, status.pending_rows) == ("ready", None, 0)
    assert (status.rows, status.old_rows, status.rows_added, status.rows_removed) == (2, 4, 1, 3)
    assert status.version == db.version and status.old_state_bytes == large.status.state_bytes
    assert min(status.diff_bytes, status.state_bytes, status.rows_processed) > 0
    listed = db.sql("SHOW REPLACEMENTS").to_arrow().to_pylist()
    assert [(it["name"], it["view"], it["state"], it["rows_removed"]) for it in listed] == [
        ("large_replacement", "large", "ready", 3)
    ]


def test_explain_shows_both_plans(large):
    lines = large.stage("SELECT id, a FROM t WHERE a > 25").explain().splitlines()
    assert "filter" in lines[0]
    changed = [(line[0], line.split("where ")[1]) for line in lines[1:] if line[0] != " "]
    assert changed == [("-", "a > 10"), ("+", "a > 25")]


def test_the_statements(db, large):
    text = 'CREATE REPLACEMENT r FOR MATERIALIZED VIEW "large" AS SELECT id, a FROM t WHERE a > 30'
    db.sql(text)
    db.sql("CREATE REPLACEMENT MATERIALIZED VIEW other FOR large AS FROM t")
    assert db.sql("SHOW CREATE REPLACEMENT r").rows() == [("r", text)]
    assert db.sql("SELECT a FROM replacement_diff(r) WHERE _weight < 0 ORDER BY a").rows() == [
        (20,),
        (30,),
    ]
    db.sql("ALTER MATERIALIZED VIEW large APPLY REPLACEMENT r")
    assert large.rows() == [(4, 40)]
    assert db.sql("SHOW CREATE MATERIALIZED VIEW large").rows()[0][1].endswith("a > 30")
    assert sorted(weighted(db.replacement("OTHER").diff())) == [(1, 10), (2, 20), (3, 30)]
    db.sql("DROP REPLACEMENT other; DROP REPLACEMENT IF EXISTS other")
    assert db.sql("FROM everview_replacements()").rows() == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE REPLACEMENT r FOR MATERIALIZED VIEW large AS FROM t", "already exists"),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW t AS FROM t", "is a table"),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW large AS FROM large", "depend on itself"),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW large AS FROM up", 'through "up"'),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW large AS SELECT id FROM t", '"up" uses'),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW large AS SELECT 'x' AS a", '"up" uses'),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW up WITH (auto_apply = 2) AS FROM t", "true"),
        ("CREATE REPLACEMENT s FOR MATERIALIZED VIEW up WITH (x = 1) AS FROM t", "no replacement"),
        ("ALTER MATERIALIZED VIEW up APPLY REPLACEMENT r", 'is for "large"'),
        ("ALTER MATERIALIZED VIEW large APPLY REPLACEMENT s", "no replacement named"),
        ("DROP REPLACEMENT s", "no replacement named"),
        ("CREATE MATERIALIZED VIEW w AS FROM replacement_diff(r)", "cannot read"),
    ],
)
def test_refusals_change_nothing(db, large, statement, message):
    db.create_view("up", "SELECT a FROM large")
    large.stage("FROM t", name="r")
    version = db.version
    with pytest.raises(ev.PlanError, match=message):
        db.sql(statement)
    assert (db.version, db.replacements()) == (version, ["r"])


def test_conflicts_are_checked_again_at_applying(db, large):
    staged = large.stage("SELECT id, a + 1 AS b FROM t")
    db.create_view("late", "SELECT a FROM large")
    with pytest.raises(ev.PlanError, match='"late" uses'):
        staged.apply()
    assert not staged.wait() and '"late" uses' in staged.status.error
    db.drop("late")
    staged.apply()
    assert large.columns == ["id", "b"]


def test_a_cycle_that_comes_later_is_refused(db, large):
    db.create_view("other", "FROM t")
    staged = large.stage("FROM other")
    db.create_view("other", "FROM large")
    with pytest.raises(ev.PlanError, match="depend on itself"):
        staged.apply()


def test_staging_again_gives_the_same_replacement(db, large):
    first, version = large.stage("FROM t"), db.version
    assert large.stage("SELECT id, a FROM t").name == first.name and db.version == version
    assert large.stage("FROM t WHERE a > 0").name == "large_replacement_2"


def test_writes_go_on_while_it_hydrates(db, large, gate):
    staged = large.stage("SELECT id, gate(a) AS a FROM t")
    assert gate.waiting.wait(30)
    for n in range(300):
        db["t"].upsert({"id": [n % 7], "a": [n]})
    assert not staged.wait(0.01)
    assert staged.status.state == "hydrating" and staged.progress < 1
    gate.opened.set()
    staged.apply()
    assert sorted(large.rows()) == sorted(db["t"].rows())


def test_create_or_replace_lets_others_write(db, large, gate):
    with ThreadPoolExecutor() as pool:
        defining = pool.submit(db.create_view, "large", "SELECT id, gate(a) AS a FROM t")
        assert gate.waiting.wait(30)
        with db.transaction(timeout=10):
            db["t"].delete({"id": [2]})
        assert len(large.rows()) == 2
        version = db.version
        gate.opened.set()
        assert defining.result().outcome == "replaced"
    assert sorted(large.rows()) == [(1, 10), (3, 30), (4, 40)] and db.version == version + 1


def test_it_starts_again_when_its_table_is_redefined(db, large, gate):
    staged = large.stage("SELECT id, gate(a) AS a FROM t")
    assert gate.waiting.wait(30)
    db.sql("BEGIN; DELETE FROM t WHERE id > 1; ALTER TABLE t ADD COLUMN b INT; COMMIT")
    gate.opened.set()
    assert staged.wait() and weighted(staged.diff()) == {(1, 10): 1}


def test_dropping_cancels_the_hydration(db, large, gate):
    db.sql("CREATE TABLE many AS SELECT range AS id, range % 3 AS a FROM range(300000)")
    staged = large.stage("SELECT id, gate(a) AS a FROM many")
    assert gate.waiting.wait(30)
    staged.drop()
    gate.opened.set()
    assert large.stage("FROM t").wait() and len(large.rows()) == 3
    with pytest.raises(ev.PlanError, match="was dropped"):
        staged.apply()


def test_progress_follows_the_rows_that_are_read(db, large, gate):
    for name in ("first", "second"):
        db.sql(f"CREATE TABLE {name} AS SELECT range AS a FROM range(100000)")
    staged = large.stage(
        "SELECT g.a AS id, a FROM second JOIN (SELECT gate(max(a)) a FROM first) g USING (a)"
    )
    assert gate.waiting.wait(30)
    assert 0.4 < staged.progress < 0.6


def test_one_that_fails_on_the_data_fails_no_write_and_recovers(db, large):
    staged = large.stage("SELECT id, (a * 5)::TINYINT::BIGINT AS a FROM t")
    assert not staged.wait()
    assert staged.status.state == "failed" and "TINYINT" in staged.status.error
    with pytest.raises(ev.DataError):
        staged.apply()
    db.sql("DELETE FROM t WHERE a > 20")
    assert staged.wait()
    db["t"].insert({"id": [9], "a": [99]})
    assert staged.status.state == "failed"
    db["t"].delete({"id": [9]})
    staged.apply()
    assert sorted(large.rows()) == [(1, 50), (2, 100)]


def test_a_dependent_that_fails_on_the_new_rows_keeps_the_old(db, large):
    db.create_view("small", "SELECT a::TINYINT FROM large")
    staged = large.stage("SELECT id, a * 10 AS a FROM t", auto_apply=True)
    assert not staged.wait() and '"small"' in staged.status.error
    assert len(large.rows()) == 3
    db.drop("small")
    assert staged.wait() and staged.status.state == "applied"


def test_auto_apply(db, large):
    assert large.stage("FROM t", auto_apply=True).wait()
    assert len(large.rows()) == 4 and db.replacements() == []


def test_it_goes_with_its_view_and_fails_without_its_table(db, large):
    db.sql("CREATE TABLE u AS FROM t")
    staged = large.stage("FROM u")
    db.drop("u")
    assert not staged.wait() and 'no table or view named "u"' in staged.status.error
    db.sql("CREATE TABLE u AS FROM t LIMIT 0")
    assert staged.wait() and staged.status.rows_removed == 3
    db.drop("large")
    assert db.replacements() == []


def test_transactions(db, large):
    with pytest.raises(ZeroDivisionError), db.transaction():
        staged = large.stage("FROM t")
        assert weighted(staged.diff()) == {(1, 10): 1}
        with pytest.raises(ev.TransactionError, match="not committed"):
            staged.wait()
        staged.apply()
        assert len(large.rows()) == 4 / 0
    assert db.replacements() == [] and len(large.rows()) == 3
    staged = large.stage("FROM t")
    assert staged.wait()
    with db.transaction(read_only=True), ThreadPoolExecutor() as pool:
        pool.submit(lambda: (db["t"].insert({"id": [0], "a": [0]}), staged.wait())).result()
        assert weighted(staged.diff()) == {(1, 10): 1}
    with db.transaction():
        db["t"].delete({"id": [1]})
        assert weighted(staged.diff()) == {(0, 0): 1}
        staged.apply()
    assert len(large.rows()) == 4


def test_a_view_that_lags_is_brought_to_the_same_version(db, large):
    db.sql("ALTER MATERIALIZED VIEW large SET (refresh = 'manual')")
    feed = large.subscribe(snapshot=False)
    staged = large.stage("FROM t WHERE a > 20")
    db["t"].insert({"id": [5, 6], "a": [15, 60]})
    assert weighted(staged.diff()) == {(2, 20): -1, (5, 15): -1}
    staged.apply()
    assert weighted(feed.poll()) == {(2, 20): -1, (6, 60): 1} and feed.poll() is None
    db["t"].delete({"id": [6]})
    assert (len(large.rows()), len(large.stored().rows())) == (2, 3)


def test_constant_views(db):
    limit = db.create_view("lim", "SELECT 1 AS n")
    doubled = db.create_view("doubled", "SELECT n * 2 FROM lim")
    limit.stage("SELECT 2 AS n, 'new' AS note").apply()
    assert doubled.rows() == [(4,)]


def test_the_difference_follows_the_clock():
    db = ev.connect(clock="manual")
    start = dt.datetime(2030, 1, 1)
    db.create_table("t", {"ts": [start + dt.timedelta(minutes=n) for n in range(5)]})
    staged = db.create_view("v", "FROM t").stage("FROM t WHERE ts > now()")
    for minutes in range(4):
        db.advance_clock(start + dt.timedelta(minutes=minutes))
        assert staged.diff().num_rows == minutes + 1
        assert staged.status.state == "ready"
    staged.apply()
    db.verify()


def test_it_reuses_state_and_rebuilds_nothing_downstream(db):
    db.sql("""
        CREATE TABLE t AS SELECT range AS id, range % 20000 AS g FROM range(200000);
        CREATE MATERIALIZED VIEW sums AS SELECT g, sum(id) AS s FROM t GROUP BY g;
        CREATE MATERIALIZED VIEW top AS SELECT max(s + id) FROM sums JOIN t ON t.id = sums.g""")
    before = [db[name].status.rows_processed for name in ("sums", "top")]
    staged = db["sums"].stage("SELECT g, sum(id) AS s FROM t GROUP BY g HAVING sum(id) <> 900000")
    staged.apply()
    after = [db[name].status.rows_processed for name in ("sums", "top")]
    assert after[0] - before[0] < 100_000 and 0 < after[1] - before[1] < 50
    db.verify()


class StagingGraph(Graph):
    """A graph whose views are also staged, and now and then replaced."""

    def __init__(self, seed):
        super().__init__(seed)
        self.queries = {}

    def staged(self):
        return self.db.replacement(self.random.choice(self.db.replacements()))

    def stage(self):
        name = self.pick()
        earlier = [view for view in self.modes if int(view[1:]) < int(name[1:])]
        inputs = self.random.choices(["a", "b", *earlier], k=2)
        query = self.random.choice(SHAPES).format(*inputs, n=self.random.randrange(4))
        replacement = f"r{len(self.queries)}"
        self.queries[replacement] = name, query
        self.db[name].stage(query, name=replacement)

    def review(self):
        if self.db.replacements():
            staged = self.staged()
            name, query = self.queries[staged.name]
            found = Counter()
            for g, x, weight in tuples(staged.diff().select(["g", "x", "_weight"])):
                found[g, x] += weight
            expected = Counter(self.twins.duck.sql(f"SELECT g, x FROM ({query})").fetchall())
            expected.subtract(self.twins.duck.sql(f"SELECT g, x FROM {name}").fetchall())
            assert found == expected

    def apply(self):
        if self.db.replacements():
            staged = self.staged()
            name, query = self.queries[staged.name]
            staged.apply()
            defined = self.twins.view(query, name=name, feed=False, refresh=self.modes[name])
            assert defined.outcome == "unchanged"

    def steps(self):
        return [*super().steps(), self.stage, self.stage, *[self.review] * 4, self.apply]


@pytest.mark.parametrize("seed", range(12))
def test_differences_stay_current_on_random_graphs(seed):
    graph = StagingGraph(seed)
    for _ in range(70):
        graph.random.choice([*graph.steps(), graph.transaction, graph.transaction])()
        graph.check_feeds()
    graph.twins.check()
    graph.db.verify()


def test_it_resumes_after_a_reopening(tmp_path):
    with ev.connect(tmp_path) as db:
        db.create_table("t", {"a": [1, 2]})
        db.create_view("v", "FROM t").stage("FROM t WHERE a > 1", name="r")
        db["t"].insert({"a": [0]})
    for read_only in (True, False):
        with ev.connect(tmp_path, read_only=read_only) as db:
            assert db.replacement("r").wait()
            assert weighted(db.replacement("r").diff()) == {(0,): -1, (1,): -1}
    with ev.connect(tmp_path) as db:
        db.replacement("r").apply()
    with ev.connect(tmp_path) as db:
        assert (db["v"].rows(), db.replacements()) == ([(2,)], [])


def test_cascading_over_another_reader_of_a_deferred_input(db, large):
    db.create_view("late", "FROM t", refresh="manual")
    db.create_view("v", "SELECT id, a FROM late")
    db.create_view("w", "SELECT v.a FROM v JOIN late USING (id)")
    db.create_view("v", "SELECT id FROM late", cascade=True)
    db["t"].delete(ev.col("id") > 1)
    assert db["v"].rows() == [(1,)]


def test_a_deferred_input_that_starts_to_quarantine(db, large):
    db.create_view("late", "SELECT id, a::TINYINT AS a FROM t", refresh="manual")
    staged = large.stage("FROM late")
    assert staged.wait()
    db.sql("ALTER MATERIALIZED VIEW late SET (on_error = 'quarantine'); UPDATE t SET a = a * 10")
    staged.apply()
    assert large.rows() == [(1, 100)]


def test_the_changes_of_a_dropped_table_are_not_anothers(db, large):
    db.sql("CREATE TABLE u AS SELECT 10 AS x")
    staged = large.stage("SELECT sum(x) FROM u")
    assert staged.wait()
    db.sql("""BEGIN; CREATE TABLE w AS SELECT 100 AS x; INSERT INTO w VALUES (5); DROP TABLE w;
              ALTER TABLE u RENAME TO w; ALTER TABLE w RENAME TO u; COMMIT""")
    staged.apply()
    assert large.rows() == [(10,)]


def test_a_later_automatic_replacement_takes_the_place_of_an_earlier(db, large):
    with db.transaction():
        large.stage("FROM t", "r9", auto_apply=True)
        later = large.stage("FROM t WHERE a > 30", "r10", auto_apply=True)
        assert db.replacements() == ["r10"]
    assert later.wait() and large.rows() == [(4, 40)]


def test_it_resumes_once_its_function_is_registered(tmp_path):
    @ev.udf
    def successor(a: int) -> int:
        return a + 1

    with ev.connect(tmp_path) as db:
        t = db.create_table("t", {"a": [1]})
        db.create_view("v", t).stage(t.select(a=successor(ev.col("a"))), "r")
        t.insert({"a": [5]})
    with ev.connect(tmp_path) as db:
        db["t"].insert({"a": [7]})
        assert not db.replacement("r").wait()
        db.register(successor)
        assert db.replacement("r").wait()

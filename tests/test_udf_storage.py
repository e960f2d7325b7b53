"""Results of Python functions are data: a database keeps them, and opens without the code."""

import json
import random
import shutil
import subprocess
import sys

import pytest
from test_storage import backed_up, closed, killed
from test_udf_results import Counted

import everview as ev
from everview import col


def drawing():
    return Counted(lambda n: random.getrandbits(40), deterministic=False)


def copied(path):
    """The files as a kill would leave them, while the database stays open."""
    copy = path.with_name(f"{path.name}-{len(list(path.parent.iterdir()))}")
    return shutil.copytree(path, copy)


def contents(db):
    views = set(db.views()) - {"cached"}
    return {name: sorted(db.view(name).stored().rows(), key=repr) for name in views}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def db(path):
    with ev.connect(path, sync=False) as db:
        db.create_table("t", {"id": range(4), "n": [1, 1, 2, 3]}, primary_key="id")
        yield db


def define(db, f, **options):
    return db.create_view("v", db["t"].select("id", y=f(col("n"))), **options)


def with_no_cache(db, path):
    db.create_view("cached", "FROM range(3)")
    db.checkpoint()
    db.close()
    caches = list(path.rglob("*.cache"))
    assert caches
    for cache in caches:
        cache.unlink()
    return path


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
@pytest.mark.parametrize("left", [closed, killed, backed_up, with_no_cache])
def test_results_outlast_the_process(db, path, left, refresh):
    draw = drawing()
    view = define(db, draw, refresh=refresh)
    for n in (4, 5):
        db["t"].insert({"id": [n], "n": [n]})
        view.refresh()
    before, _ = contents(db), draw.taken()

    with ev.connect(left(db, path), sync=False) as db:
        assert contents(db) == before
        db.verify()
        t, view = db["t"], db.view("v")
        t.delete(col("n") == 3)
        t.insert({"id": [6], "n": [4]})
        view.refresh()
        assert view.get(id=6)[0]["y"] == view.get(id=4)[0]["y"]

        assert define(db, draw, refresh=refresh).outcome == "unchanged"
        t.insert({"id": [7, 8], "n": [5, 8]})
        view.refresh()
        db.verify()
    assert draw.taken() == [8]


@pytest.mark.parametrize("on_error", ["reject", "quarantine"])
def test_a_write_that_needs_a_missing_function_names_it(db, path, on_error):
    f = Counted()
    define(db, f, on_error=on_error)
    with ev.connect(killed(db, path), sync=False) as db:
        for other in (Counted(lambda n: n), f):
            with pytest.raises(ev.PlanError, match='function "counted" is not defined'):
                db["t"].insert({"id": [4], "n": [4]})
            db.register(other.function)
        db["t"].insert({"id": [4], "n": [4]})
        assert db["v"].get(id=4) == [{"id": 4, "y": 40}]


def test_a_deferred_view_waits_for_its_function(db, path):
    f = Counted()
    define(db, f, refresh="manual")
    db.create_view("top", db["v"].select(col("y").max()), refresh="manual")
    db.register(f.function, "f")
    db.sql("CREATE VIEW plain AS SELECT max(f(id + 5)) FROM t")
    with ev.connect(killed(db, path), sync=False) as db:
        db["t"].insert({"id": [4], "n": [4]})
        top = db.view("top")
        for needs_it in (top.rows, top.refresh, db["plain"].rows):
            with pytest.raises(ev.PlanError, match='function "counted" is not defined'):
                needs_it()
        assert top.stored().rows() == [(30,)]
        db.register(f.function)
        assert (top.rows(), db["plain"].rows()) == ([(40,)], [(90,)])


def test_a_replacement_keeps_its_results_once_it_is_applied(db, path):
    old, new = Counted(), drawing()
    staged = define(db, old).stage(db["t"].select("id", y=new(col("n"))), name="r")
    staged.wait()
    with ev.connect(copied(path), sync=False) as reopened:
        reopened.register(new.function)
        reopened.sql("ALTER MATERIALIZED VIEW v APPLY REPLACEMENT r")
    assert new.taken() == [1, 1, 2, 2, 3, 3]
    staged.apply()
    with ev.connect(copied(path), read_only=True) as recovered:
        assert contents(recovered) == contents(db)
        recovered.verify()
    assert new.taken() == []


def test_failures_are_kept_too(db, path):
    view = define(db, Counted(lambda n: 6 // (n % 3)), on_error="quarantine")
    db["t"].insert({"id": [4], "n": [6]})
    errors = view.errors()
    with ev.connect(killed(db, path), sync=False) as db:
        assert db.view("v").errors() == errors and errors.num_rows == 2
        db["t"].delete(col("n") >= 3)
        assert db.view("v").errors().num_rows == 0


def test_an_argument_that_returns_keeps_its_newest_result(db, path):
    draw = drawing()
    define(db, draw)
    for _ in range(2):
        db["t"].delete(col("n") == 3)
        db["t"].insert({"id": [3], "n": [3]})
    assert draw.taken() == [1, 2, 3, 3, 3]
    with ev.connect(copied(path), read_only=True) as recovered:
        assert contents(recovered) == contents(db)


def test_one_commit_has_one_result_for_an_argument(db, path):
    draw = drawing()
    late = db.create_view("late", db["t"].select(draw(col("id"))), refresh="manual")
    define(db, draw)
    with db.transaction():
        db["t"].insert({"id": [9], "n": [1]})
        late.refresh()
        db["t"].delete(col("id") == 9)
        late.rows()
        for n in (9, 8, 7, 9):
            db["t"].upsert({"id": [0], "n": [n]})
            db["v"].rows()
    with ev.connect(copied(path), read_only=True) as recovered:
        assert contents(recovered) == contents(db)


def test_recovery_needs_no_result_that_a_recursion_only_passes_through(db, path):
    db.register(Counted(lambda n: n).function, "f")
    db.sql("""
        CREATE TABLE seed AS SELECT 1 AS n; CREATE TABLE step (k INT);
        CREATE MATERIALIZED VIEW v AS WITH RECURSIVE r(n) AS (
            SELECT n::BIGINT FROM seed UNION SELECT f(n + k) FROM r JOIN step ON n < 10
        ) FROM r""")
    with db.transaction():
        db.sql("UPDATE seed SET n = 2")
        db["v"].rows()
        db.sql("INSERT INTO step VALUES (100)")
    with ev.connect(killed(db, path), sync=False) as db:
        assert sorted(db["v"].rows()) == [(2,), (102,)]
        db.verify()


@pytest.mark.parametrize("seed", range(3))
def test_any_history_of_draws_is_recovered(db, path, seed):
    choose, t = random.Random(seed), db["t"]
    db.register(drawing().function, "draw")
    queries = [
        "SELECT id, draw(n) AS y FROM t",
        "SELECT t.id, draw(t.n + u.n) AS y FROM t JOIN t AS u ON t.n = u.id",
        "SELECT draw(y % 5) AS y, count(*) AS n FROM v0 GROUP BY 1",
        """WITH RECURSIVE r(n) AS (
            SELECT n FROM t WHERE id = 0
            UNION SELECT draw(r.n + t.n) % 9 FROM r JOIN t ON t.id = r.n
        ) FROM r""",
    ]
    views = [
        db.create_view(f"v{number}", query, refresh=choose.choice(["immediate", "manual"]))
        for number, query in enumerate(queries)
    ]
    actions = [
        lambda: t.upsert({"id": choose.sample(range(9), 2), "n": choose.choices(range(9), k=2)}),
        lambda: t.delete(col("id") == choose.randrange(9)),
        lambda: choose.choice(views).refresh(),
        lambda: choose.choice(views).rows(),
    ]
    for _ in range(15):
        choose.choice(actions)()
        with db.transaction():
            for action in choose.choices(actions, [3, 1, 1, 1], k=5):
                action()
        if choose.random() < 0.2:
            db.checkpoint()
        with ev.connect(copied(path), read_only=True) as recovered:
            assert contents(recovered) == contents(db)


SCORING = """
import json, sys
import numpy as np
from sklearn.linear_model import LinearRegression
import everview as ev

path, slope, ids = sys.argv[1], float(sys.argv[2]), json.loads(sys.argv[3])
model = LinearRegression().fit([[0, 0], [1, 0], [0, 1]], [1, 1 + slope, 3])

@ev.udf(returns=float, batch=True)
def score(id: np.ndarray, n: np.ndarray):
    print(len(id))
    return model.predict(np.column_stack([id, n]))

with ev.connect(path) as db:
    view = db.create_view("v", db["t"].select("id", y=score(ev.col("id"), ev.col("n"))))
    db["t"].insert({"id": ids, "n": ids})
    print(view.outcome, view.reason)
"""


def test_a_model_is_scored_refitted_and_redefined_across_restarts(db, path, tmp_path):
    db.close()
    script = tmp_path / "scoring.py"
    script.write_text(SCORING)

    def run(slope, ids):
        """What defining the view did in a new process, and how many rows were scored."""
        command = [sys.executable, script, path, str(slope), json.dumps(ids)]
        *batches, defined = subprocess.check_output(command, text=True).splitlines()
        with ev.connect(path) as db:
            features = db["t"].sort("id").rows()
            scores = [y for _, y in db["v"].sort("id").rows()]
        assert scores == pytest.approx([1 + slope * id + 2 * n for id, n in features])
        return defined, sum(map(int, batches))

    assert run(5, [4]) == ("created there was no view of this name", 5)
    assert run(5, [5, 6]) == ("unchanged the plan is the same", 2)
    defined, scored = run(7, [7])
    assert defined.startswith("replaced") and "`model` changed" in defined and scored == 8

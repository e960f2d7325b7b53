"""Recursive views: their rows under random writes, their cost and their limits."""

import pyarrow as pa
import pytest
from oracle import TableSpec, Twins, cost

import everview as ev

NODE = ("INTEGER", range(7))
GRAPH = (
    TableSpec("edge", {"src": NODE, "dst": ("INTEGER", [*range(7), None]), "w": NODE}, rows=9),
    TableSpec("start", {"n": NODE}, rows=2),
)
FROM_START = "SELECT n FROM start"

STEPS = [
    "UNION SELECT dst FROM r JOIN edge ON src = n",
    "UNION ALL SELECT dst FROM r JOIN edge ON src = n AND dst > n",
    "UNION SELECT dst FROM r LEFT JOIN edge ON src = n",
    "UNION SELECT coalesce(n, w) + 1 FROM edge LEFT JOIN r ON src = n WHERE coalesce(n, w) < 6",
    "UNION SELECT (coalesce(n, 3) + coalesce(dst, 1)) % 9 FROM edge FULL JOIN r ON src = n",
    "UNION SELECT dst FROM edge WHERE src IN (SELECT n FROM r)",
    "UNION SELECT dst FROM edge WHERE EXISTS (SELECT 1 FROM r WHERE n > src + w)",
    "UNION SELECT dst FROM edge WHERE NOT EXISTS (SELECT 1 FROM r WHERE n = src)",
    "UNION SELECT dst FROM edge WHERE w = 0 OR src IN (SELECT n FROM r)",
    "UNION SELECT n + 1 FROM r WHERE n < 8 AND n NOT IN (SELECT src FROM edge WHERE w < 2)",
    "UNION SELECT (SELECT max(dst) FROM edge WHERE src = n) FROM r",
    "UNION SELECT (a.n + b.n) % 11 FROM r a, r b",
    "UNION SELECT min(dst) FROM r JOIN edge ON src = n GROUP BY w",
    "UNION SELECT count(*) FROM r JOIN edge ON src = n",
    "UNION SELECT count(DISTINCT dst) + max(n) % 3 FROM r, edge WHERE src <= n",
    "UNION ALL SELECT sum(n) + 1 FROM r HAVING sum(n) < 20",
    "UNION ALL SELECT n + 1 FROM (FROM r ORDER BY n DESC LIMIT 1) WHERE n < 8",
    "UNION SELECT (n + sum(dst) OVER (ORDER BY n, w)) % 9 FROM r JOIN edge ON src = n",
    "UNION SELECT (n + rank() OVER (ORDER BY n)) % 9 FROM r",
    "UNION SELECT unnest([dst, w]) FROM r JOIN edge ON src = n",
    "UNION SELECT mode(dst ORDER BY dst) FROM r JOIN edge ON src < n",
    "UNION (SELECT dst FROM r JOIN edge ON src = n UNION ALL SELECT w + 10 FROM edge)",
    "UNION (SELECT dst FROM r, edge WHERE src = n EXCEPT ALL SELECT w FROM edge WHERE w < 3)",
    """UNION (WITH RECURSIVE i(m) AS (FROM r UNION SELECT dst FROM i JOIN edge ON src = m AND w < 4)
        SELECT (max(m) + count(*)) % 9 FROM i)""",
    """UNION (WITH RECURSIVE i(m) AS (SELECT 0 UNION SELECT (m + n) % 5 FROM i, r)
        SELECT dst FROM i JOIN edge ON src = m)""",
]

QUERIES = [f"WITH RECURSIVE r(n) AS ({FROM_START} {step}) FROM r" for step in STEPS] + [
    """WITH RECURSIVE path(a, b) AS (SELECT src, dst FROM edge
        UNION SELECT a, dst FROM path JOIN edge ON b = src)
        SELECT a, count(*) FROM path GROUP BY a""",
    """WITH RECURSIVE trip(stop, length, route) AS (SELECT n, 0, '' FROM start UNION ALL
        SELECT dst, length + w, route || src FROM trip JOIN edge ON src = stop WHERE len(route) < 3)
        FROM trip""",
    """SELECT n, (WITH RECURSIVE r(m) AS (SELECT n UNION SELECT dst FROM r JOIN edge ON src = m)
        SELECT count(*) FROM r) AS reached FROM start""",
    """WITH RECURSIVE near(n) AS (SELECT 0 UNION SELECT dst FROM near JOIN edge ON src = n),
        far(n) AS (FROM start UNION SELECT src FROM far JOIN edge ON dst = n
            WHERE NOT EXISTS (SELECT 1 FROM near WHERE near.n = src)) FROM far""",
]

REACH = "WITH RECURSIVE r(n) AS (SELECT 0 {} SELECT dst FROM r JOIN edge ON src = n) FROM r"


def graph(src, dst):
    db = ev.connect()
    db.create_table("edge", {"src": pa.array(src, pa.int32()), "dst": pa.array(dst, pa.int32())})
    return db


@pytest.mark.parametrize("query", QUERIES)
def test_follows_random_writes(query):
    twins = Twins(seed=len(query), tables=GRAPH)
    twins.view(query)
    twins.run(15)


def test_the_step_runs_once_on_an_empty_seed():
    twins = Twins(tables=GRAPH)
    view = twins.view(f"WITH RECURSIVE r(n) AS ({FROM_START} UNION SELECT count(*) FROM r) FROM r")
    twins.execute("DELETE FROM start")
    twins.check()
    assert sorted(view.rows()) == [(0,), (1,)]


def test_values_that_compare_equal_are_one_row():
    db = ev.connect()
    for seed, step in [("0.0::DOUBLE", "-x"), ("INTERVAL 30 DAY", "INTERVAL 1 MONTH")]:
        query = f"WITH RECURSIVE r(x) AS (SELECT {seed} UNION SELECT {step} FROM r) FROM r"
        assert len(db.sql(query).rows()) == 1


def test_a_cycle_does_not_keep_itself_alive():
    db = graph([0, 1, 2, 3], [1, 2, 3, 1])
    view = db.create_view("v", REACH.format("UNION"))
    db.sql("DELETE FROM edge WHERE src = 0")
    assert view.rows() == [(0,)]


@pytest.mark.parametrize("union", ["UNION", "UNION ALL"])
def test_a_change_costs_the_rows_that_it_moves(union):
    size = 20_000
    db = graph([(n - 1) // 2 for n in range(1, size)], range(1, size))
    view = db.create_view("v", REACH.format(union))
    assert view.status.rows_processed > size
    assert view.status.state_bytes > 20 * size
    assert 0 < cost(view, lambda: db["edge"].delete({"src": [4999], "dst": [9999]})) < 100
    assert view.status.rows == size - 2
    assert 0 < cost(view, lambda: db["edge"].insert({"src": [3], "dst": [9999]})) < 100
    assert view.status.rows == size


def test_a_deep_chain_converges():
    db = graph(range(3_000), range(1, 3_001))
    view = db.create_view("v", REACH.format("UNION"))
    assert cost(view, lambda: db.sql("INSERT INTO edge VALUES (3000, 0), (3000, 3001)")) < 100
    assert view.status.rows == 3_002


@pytest.mark.parametrize(
    "step",
    [
        "SELECT s FROM r, (VALUES (1), (2))",
        "SELECT s || s FROM r",
    ],
)
def test_runaway_growth_is_refused(step):
    with pytest.raises(ev.LimitError, match="does not converge"):
        ev.connect().sql(f"WITH RECURSIVE r(s) AS (SELECT 'a' UNION ALL {step}) FROM r").rows()


def test_only_a_state_that_is_read_or_committed_must_converge():
    db = graph([0, 1], [1, 2])
    view = db.create_view("v", REACH.format("UNION ALL"))
    total = db.create_view("total", "SELECT count(*) FROM edge")
    loops = "INSERT INTO edge VALUES (2, 0), (2, 0)"
    with pytest.raises(ev.LimitError, match=r'view "v".*does not converge'):
        db.sql(loops)
    with db.transaction():
        db.sql(loops)
        assert total.rows() == [(4,)]
        with pytest.raises(ev.LimitError):
            view.rows()
        db.sql("UPDATE edge SET dst = 5 WHERE src = 2")
    assert sorted(view.rows()) == [(0,), (1,), (2,), (5,), (5,)]
    db.verify()


def test_a_failure_within_cancels_with_its_row():
    db = graph([0, 1], [1, 2])
    step = "SELECT dst + 0 * (6 // dst) + ('1' || dst)::TINYINT * 0 FROM r JOIN edge ON src = n"
    view = db.create_view("v", f"WITH RECURSIVE r(n) AS (SELECT 0 UNION {step}) FROM r")
    with pytest.raises(ev.DataError):
        db.sql("INSERT INTO edge VALUES (2, 99)")
    with db.transaction():
        db.sql("INSERT INTO edge VALUES (2, 99)")
        with pytest.raises(ev.DataError):
            view.rows()
        db.sql("DELETE FROM edge WHERE src = 1")
    assert sorted(view.rows()) == [(0,), (1,)]


def test_explain_shows_the_state_within():
    text = graph([0], [1]).sql(REACH.format("UNION")).explain()
    assert "the rows of every round" in text
    assert "within it, state: indexes of its inputs" in text

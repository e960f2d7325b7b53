"""Ranks and as-of, band and anti joins cost what their change costs however they are written, and
`explain` says where a query does not."""

import pytest
from oracle import Twins, cost

import everview as ev

NEAREST = [
    "SELECT id, l.* FROM a, (SELECT x, y FROM b WHERE x <= a.x ORDER BY x DESC, y LIMIT 1) l",
    """SELECT id, l.* FROM a LEFT JOIN LATERAL (
         SELECT y FROM b WHERE g = a.g AND x > a.x ORDER BY x NULLS FIRST, y DESC LIMIT 2
       ) l ON true""",
    "SELECT id, l.* FROM a, (SELECT s FROM b WHERE s < a.s ORDER BY s DESC LIMIT 2 OFFSET 1) l",
    "SELECT id, l.* FROM a, (SELECT x FROM b WHERE x >= a.id AND a.g > 0 ORDER BY x OFFSET 2) l",
    "SELECT id, l.* FROM a, (SELECT x FROM b WHERE x < a.x ORDER BY x DESC LIMIT 0) l",
    """SELECT id, l.* FROM a, (
         SELECT x FROM b WHERE x BETWEEN a.x - 3 AND a.x + 1 ORDER BY x DESC LIMIT 3
       ) l""",
    "SELECT id, l.* FROM a, (SELECT x FROM b WHERE x <= a.x ORDER BY x LIMIT 2) l",
    "SELECT id, l.* FROM a, (SELECT y FROM b WHERE x <= a.x ORDER BY y DESC LIMIT 2) l",
    "SELECT id, l.* FROM a, (SELECT x FROM b WHERE x < a.x AND y <> a.g ORDER BY x DESC LIMIT 1) l",
    "SELECT id, y FROM a, (SELECT DISTINCT ON (g) x y FROM b WHERE x < a.x ORDER BY g, x DESC) l",
    "SELECT id, l.* FROM a, (SELECT g, max(x) AS m FROM b WHERE x < a.x GROUP BY g) l",
    "SELECT id, (SELECT o.id FROM a o WHERE o.f > a.f ORDER BY f, id LIMIT 1) AS m FROM a",
    "SELECT id, (SELECT max(x) FROM b WHERE x <= a.x AND g = a.g) AS m FROM a",
    "SELECT id, (SELECT min(x) FROM b WHERE x > a.f) AS m FROM a",
    "SELECT id, (SELECT max(x) FILTER (WHERE y > 1) FROM b WHERE x < a.x) AS m FROM a",
    "SELECT id FROM a WHERE EXISTS (FROM b WHERE y = (SELECT max(n) FROM c WHERE n < a.x + b.x))",
    "FROM a WHERE EXISTS (FROM b WHERE y = (SELECT max(n) FROM c WHERE n < b.x AND g = a.g))",
]
BANDS = [
    "SELECT id, y FROM a JOIN b ON abs(a.x - b.x) <= 2",
    "SELECT id, y FROM a LEFT JOIN b ON 2 > abs(b.x - a.id) AND a.g = b.g",
    "SELECT id, y FROM a FULL JOIN b ON abs(a.f - b.x) <= 0.25",
    "SELECT id, y FROM a JOIN b ON abs(a.x - b.x) > 2",
    "SELECT id FROM a WHERE NOT EXISTS (FROM c WHERE abs(m - x) <= 0.9)",
    "SELECT c.n, o.g FROM c, c AS o WHERE abs(c.d - o.d) <= 29",
]
RANKS = [
    "SELECT id, rank() OVER (ORDER BY f DESC) AS n FROM a ORDER BY f DESC, id LIMIT 3 OFFSET 1",
    "SELECT id, rank() OVER (ORDER BY x) AS n FROM a ORDER BY x NULLS FIRST, id LIMIT 3",
    "SELECT id, rank() OVER (ORDER BY x, g) AS n FROM a ORDER BY x, id LIMIT 3",
    "SELECT id, rank() OVER (PARTITION BY g ORDER BY x) AS n FROM a ORDER BY x, id LIMIT 3",
    "SELECT id, sum(x) OVER (ORDER BY g) AS n FROM a ORDER BY g, id DESC LIMIT 4",
    "SELECT id, lead(x) OVER (ORDER BY id) AS n FROM a ORDER BY id LIMIT 2",
    "SELECT id, dense_rank() OVER (PARTITION BY g ORDER BY s) AS n FROM a ORDER BY n, id LIMIT 6",
    "SELECT id, rank() OVER (ORDER BY s) AS n FROM a ORDER BY n DESC, id LIMIT 2",
    "SELECT id, rank() OVER (ORDER BY id) AS n FROM a QUALIFY x > 1 ORDER BY id LIMIT 2",
    "SELECT id, rank() OVER (ORDER BY x) - 1 AS n FROM a QUALIFY n < 3",
    "SELECT id, 2 + dense_rank() OVER (ORDER BY x)::INT AS n FROM a QUALIFY n = 4",
    "SELECT id, row_number() OVER (ORDER BY id) - 1 AS n FROM a QUALIFY 0 = n",
    "SELECT id, 5 - row_number() OVER (ORDER BY id) AS n FROM a QUALIFY n < 2",
]
OTHERS = [
    "SELECT id, b.x FROM a ASOF LEFT JOIN b ON a.g = b.g AND a.x - 1 >= b.x",
    "SELECT id FROM a WHERE (g, x) NOT IN (SELECT g, y FROM b WHERE x > 2)",
    "SELECT id, (g, x, s) IN (SELECT g, y, s FROM b) AS found FROM a",
    "SELECT g FROM a GROUP BY g HAVING sum(x) * 3 > (SELECT sum(x) * 0.5 FROM b)",
    "SELECT id FROM a WHERE x BETWEEN (SELECT min(x) + 2 FROM b) AND (SELECT max(y) - 1 FROM b)",
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("queries", [NEAREST, BANDS, RANKS, OTHERS])
def test_agrees_with_duckdb(queries, seed):
    twins = Twins(seed)
    for query in queries:
        twins.view(query)
    twins.run(8)


@pytest.fixture
def db():
    db = ev.connect()
    for name in "tu":
        db.create_table(name, {"k": [i % 2 for i in range(3000)], "x": range(0, 30_000, 10)})
    return db


@pytest.mark.parametrize(
    "query",
    [
        "FROM t, (SELECT x AS y FROM u WHERE x <= t.x ORDER BY x DESC LIMIT 1)",
        "FROM t, (SELECT x AS y FROM u WHERE k = t.k AND x > t.x ORDER BY x LIMIT 3 OFFSET 1)",
        "SELECT x, (SELECT max(x) FROM u WHERE x < t.x) FROM t",
        "SELECT x, (SELECT min(x) FROM u WHERE k = t.k AND x >= t.x + 5) FROM t",
        "SELECT u.x FROM t ASOF JOIN u ON t.k = u.k AND t.x - 5 >= u.x",
        "SELECT u.x FROM t ASOF LEFT JOIN u ON t.k = u.k AND t.x - 5 >= u.x",
        "SELECT u.x FROM t ASOF JOIN u ON t.x - 5 >= u.x",
        "SELECT x, row_number() OVER (ORDER BY x / 2 DESC) FROM t ORDER BY x / 2 DESC LIMIT 5",
        "SELECT k, rank() OVER (ORDER BY x DESC) FROM t ORDER BY x DESC LIMIT 5",
        "SELECT x, rank() OVER (ORDER BY x) AS n FROM t ORDER BY n LIMIT 5",
        "FROM (SELECT x, row_number() OVER (ORDER BY x)::INT - 1 AS n FROM t) WHERE n < 5",
        "SELECT t.x FROM t JOIN u ON abs(t.x - u.x) < 15",
        "SELECT t.x, u.k FROM t LEFT JOIN u ON abs(t.x / 2 - u.x / 2) < 15",
        "FROM t WHERE (k, x) NOT IN (SELECT k, x + 1 FROM u)",
        "FROM t WHERE (k, x) NOT IN (SELECT 0, x FROM u)",
    ],
)
def test_one_row_costs_little(db, query):
    view = db.create_view("v", query)
    for name in "tu":
        assert cost(view, lambda name=name: db.sql(f"INSERT INTO {name} VALUES (1, 15003)")) < 300


@pytest.mark.parametrize(
    ("query", "note"),
    [
        ("SELECT median(x) OVER (ORDER BY x) FROM t", "rereads every frame"),
        ("SELECT count(DISTINCT k) OVER (ORDER BY x ROWS 9 PRECEDING) FROM t", "every frame"),
        ("SELECT u.x FROM t ASOF JOIN u ON t.x >= u.x AND t.k <> u.k", "ranks every match"),
        ("SELECT x > (SELECT avg(x) FROM u) FROM t", "reads all of another"),
    ],
)
def test_explain_tells_of_cost_beyond_the_change(query, note):
    db = ev.connect()
    db.sql("CREATE TABLE t (k INT, x INT); CREATE TABLE u (k INT, x INT)")
    assert note in db.create_view("v", query).explain()


@pytest.mark.parametrize("backfill", [True, False])
def test_sums_of_long_frames_are_built_and_counted_at_once(backfill):
    def state_bytes(preceding):
        db = ev.connect()
        db.sql("CREATE TABLE t (x BIGINT)")
        query = f"SELECT sum(x) OVER (ORDER BY x ROWS {preceding} PRECEDING) FROM t"
        steps = [lambda: db["t"].insert({"x": range(4000)}), lambda: db.create_view("v", query)]
        for step in steps if backfill else steps[::-1]:
            step()
        return db["v"].status.state_bytes

    assert state_bytes("UNBOUNDED") > state_bytes(3) + 4000 * 3


def test_grouping_keeps_an_interval_as_it_was_written():
    twins = Twins(tables=[])
    spans = "FROM (VALUES (INTERVAL 25 HOUR), (INTERVAL 40 DAY), (INTERVAL 25 HOUR)) v(i)"
    for query in (
        f"{spans} GROUP BY i",
        f"SELECT DISTINCT i {spans}",
        f"{spans} INTERSECT {spans}",
    ):
        twins.check_query(f"SELECT i::VARCHAR FROM ({query})")

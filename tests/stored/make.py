"""Makes the stored database that every later release must open: `python make.py format_1`.

Never make one again that has been released. A new format, or a feature that stores something new,
gets a folder of its own. `fill` may grow, so long as what it did before stays as it is.
"""

import datetime as dt
import shutil
import sys
import tempfile

import everview as ev

TABLES = """
    CREATE TABLE item (id INT PRIMARY KEY, g SMALLINT NOT NULL DEFAULT 2, x DOUBLE, s TEXT);
    INSERT INTO item SELECT range, range % 3, range / 4, 'é' || range FROM range(12);
    CREATE INDEX by_group ON item (g);
    CREATE TABLE edge (a BIGINT, b BIGINT);
    INSERT INTO edge VALUES (1, 2), (1, 2), (2, 3), (3, NULL);
    CREATE TABLE kinds AS {kinds};
    CREATE VIEW plain AS SELECT id, g, x FROM item WHERE id <> 5"""

KINDS = """SELECT NULL AS a, true AS b, -1::TINYINT AS c, 2::UTINYINT AS d, 3::USMALLINT AS e,
    4::UINTEGER AS f, 5::UBIGINT AS g, 1.5::FLOAT AS h, 12.345::DECIMAL(30,3) AS i,
    'a\\x00'::BLOB AS j,
    DATE '2024-02-29' AS k, TIME '01:02:03' AS l, TIMESTAMP '2024-01-01 00:00:01' AS m,
    TIMESTAMPTZ '2024-01-01 00:00:02' AS n, INTERVAL '1 month 2 days 3 seconds' AS o, [1,
    NULL] AS p,
    {'k': 'v', 'l': [false]} AS q, MAP {'k': 1} AS r, '{"a": 1}'::JSON AS s,
    '00000000-0000-0000-0000-000000000001'::UUID AS t"""

# Between them they use every kind of node, operation, aggregate and window function.
VIEWS = {
    "constants": KINDS,
    "scalars": """SELECT id, CASE WHEN x >= 1 AND NOT s IS NULL OR id IN (1,
        2) THEN upper(s) END AS c,
        coalesce(TRY_CAST(s AS INT), g) AS t, list_transform([id, g], lambda v: v + 1) AS l,
        x IS DISTINCT FROM 1 AS d, x IS NOT DISTINCT FROM 2 AS e, x <= 1 AS f FROM item""",
    "sums": """SELECT g, count(*) AS a, count(DISTINCT x) AS b, sum(x) AS c, avg(id) AS d,
        product(x) AS e,
        var_samp(x) AS f, var_pop(x) AS h, skewness(x) AS i, covar_pop(x, id) AS j,
        bit_and(id) AS k,
        bit_or(id) AS l, bit_xor(id) AS m, avg(TIMESTAMP '2024-01-01' + to_days(id)) AS n
        FROM plain GROUP BY g""",
    "ordered": """SELECT min(s) AS a, max(s) AS b, median(x) AS c, quantile_disc(id, 0.3) AS d,
        first(s ORDER BY x DESC) AS e, last(s ORDER BY x) AS f, list(id ORDER BY x) AS h,
        mode(g) AS i, histogram(g) AS j, entropy(g) AS k FROM item""",
    "windows": """SELECT id, row_number() OVER w AS a, rank() OVER w AS b, dense_rank() OVER w AS c,
        percent_rank() OVER w AS d, cume_dist() OVER w AS e, ntile(2) OVER w AS f, lag(x,
        g) OVER w AS h,
        sum(x) OVER (w RANGE 3 PRECEDING EXCLUDE CURRENT ROW) AS i,
        max(x) OVER (w GROUPS 1 PRECEDING EXCLUDE TIES) AS j,
        median(x) OVER (w ROWS 2 PRECEDING) AS k,
        count(*) OVER (w ROWS 1 PRECEDING EXCLUDE GROUP) AS l
        FROM item WINDOW w AS (PARTITION BY g ORDER BY id)""",
    "joins": """SELECT id, e.b, f.a, id IN (SELECT b FROM edge) AS m,
        (SELECT count(*) FROM edge WHERE a < id) AS n
        FROM item JOIN sums USING (g) LEFT JOIN edge e ON e.a = id FULL JOIN edge f ON f.b = id
        SEMI JOIN edge h ON h.a = g ANTI JOIN edge i ON i.a > id""",
    "sets": "SELECT unnest([a, b]) AS n FROM edge EXCEPT ALL (VALUES (1) UNION ALL VALUES (9))",
    "top": "SELECT s FROM item ORDER BY x DESC NULLS FIRST LIMIT 3 OFFSET 1",
    "paths": """WITH RECURSIVE p AS (FROM edge UNION SELECT p.a, e.b FROM p JOIN edge e
        ON p.b = e.a)
        FROM p""",
    "fresh": "SELECT count(*) AS n FROM event WHERE ts > now() - INTERVAL 1 HOUR",
}
OPTIONS = {
    "late": ("SELECT g, max(x) AS x FROM item GROUP BY g", {"refresh": "manual"}),
    "later": ("SELECT sum(x) AS x FROM late", {"refresh": "1h"}),
    "lenient": ("SELECT id, (id * 20)::TINYINT AS t FROM item", {"on_error": "quarantine"}),
}
NOON = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)


@ev.udf
def doubled(n: int) -> int:
    return 2 * n


def define(db):
    """Defines every view, and gives them."""
    views = [db.create_view(name, query) for name, query in VIEWS.items()]
    # Every row of `kinds` is the same, so this goes on without its code.
    views.append(db.create_view("called", db["kinds"].select(n=doubled(ev.col("c")))))
    return views + [db.create_view(name, query, **more) for name, (query, more) in OPTIONS.items()]


def write(db, number):
    with db.transaction(offsets={"feed": str(number), f"only {number}": "x", "only 1": None}):
        db.sql("UPDATE item SET x = x + 10 WHERE id = ?", [number])
        db.sql("INSERT INTO item (id, s) VALUES (?, 'new')", [100 + number])
        db.sql("DELETE FROM item WHERE id = ?", [number + 7])
        db["edge"].insert({"a": [3], "b": [number + 3]})
        db["kinds"].insert(db["constants"])
        db["event"].insert({"ts": [NOON + dt.timedelta(hours=number)]})
    db.advance_clock(NOON + dt.timedelta(hours=number))


def fill(db):
    """Leaves some commits in data files and some in the log."""
    db.sql(TABLES.replace("{kinds}", KINDS))
    db.advance_clock(NOON)
    db.create_table("event", {"ts": [NOON]}, retention=("ts", "150m"))
    define(db)
    db["top"].stage("SELECT s FROM item ORDER BY x LIMIT 1", name="bottom")
    write(db, 1)
    db.checkpoint()
    write(db, 2)
    db["late"].refresh()
    write(db, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ev.connect(folder, clock="manual") as db:
        fill(db)
        shutil.copytree(folder, sys.argv[1])

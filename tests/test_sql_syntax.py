"""DuckDB's extensions to SQL give its rows and names, and are kept as their tables change."""

import pytest
from oracle import Twins

import everview as ev

QUERIES = {
    "windows": [
        "SELECT id, row_number() OVER (ORDER BY id), count(*) OVER (PARTITION BY g, s) FROM a",
        """SELECT id, sum(x) OVER (PARTITION BY g ORDER BY x DESC NULLS FIRST
            GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES) FROM a""",
        """SELECT id, sum(x) OVER (w ROWS 2 PRECEDING EXCLUDE CURRENT ROW),
            lag(x IGNORE NULLS) OVER w
            FROM a WINDOW p AS (PARTITION BY g), w AS (p ORDER BY id)""",
        "SELECT id FROM a ORDER BY rank() OVER (ORDER BY x), id",
        "SELECT g, sum(sum(x)) OVER (ORDER BY g) FROM a GROUP BY g HAVING count(*) > 1",
        "SELECT id, rank() OVER (PARTITION BY g ORDER BY x) AS r FROM a QUALIFY r = 1",
        "SELECT id, row_number() OVER (), lag(id) OVER () FROM (FROM a ORDER BY id DESC)",
    ],
    "recursion": [
        "WITH RECURSIVE r(n) AS (SELECT x FROM a UNION SELECT y FROM b, r WHERE x = n) FROM r",
        """WITH RECURSIVE r(n) AS (
            (WITH k AS (SELECT 2 AS z) SELECT x FROM a UNION ALL SELECT n + z FROM r, k WHERE n < 4)
        ) FROM r""",
        "WITH RECURSIVE a AS (SELECT x FROM a UNION ALL SELECT 1.5) FROM a",
    ],
    "asof": [
        "SELECT b.x, id FROM b ASOF JOIN a ON b.g = a.g AND b.x >= id",
        "SELECT * FROM (SELECT g, x AS id FROM b) ASOF LEFT JOIN a USING (g, id)",
    ],
    "pivot": [
        "PIVOT b ON g IN (1, 2 AS two, NULL) USING sum(x)",
        "PIVOT b ON g IN (0, 1), s IN ('a', ab) USING max(x) + 1 AS m, count(*) GROUP BY y",
        "WITH t AS (SELECT g, s FROM a) PIVOT t ON g IN (1, 3) ORDER BY s LIMIT 3",
        "FROM (PIVOT (SELECT g, x FROM b) ON g IN (1) USING min(x)) p (least)",
        "FROM b PIVOT (min(y) AS m FOR (g, x) IN ((1, 2), (2, 0) AS z) GROUP BY s) p",
        "UNPIVOT b ON X, y AS why",
        "UNPIVOT b ON COLUMNS(* EXCLUDE s) INTO NAME k VALUE v",
        "FROM b UNPIVOT INCLUDE NULLS (v FOR k IN (x, y))",
        "FROM b UNPIVOT ((v, w) FOR k IN ((x, y), (y, g) AS z))",
    ],
    "lists": [
        "SELECT id, r FROM a, range(x) r",
        "SELECT id, n, k FROM a LEFT JOIN generate_series(g, x, 2) WITH ORDINALITY t(n, k) ON true",
        "SELECT range, x FROM range(3) r JOIN b ON x = r",
        "SELECT id, u.* FROM a, unnest([g, x]) u",
        "SELECT id, unnest([g, x]) + 1, unnest([s]), generate_subscripts([g, x], 1) FROM a",
        "SELECT unnest([x, y]) AS e, count(*) FROM b GROUP BY e",
        "SELECT unnest({'p': x, q: s}), unnest([[{'r': y}], []], recursive := true) FROM b",
        "SELECT x = ANY ([y, g]) AS p, x > ALL ([y, g]) AS q, x IN [y, g] FROM b",
        "SELECT id, ARRAY(SELECT y FROM b WHERE b.g = a.g ORDER BY y DESC) AS ys FROM a",
        "SELECT [g, x, y][2], [g, x, y][2:], s[:2], [g, x, y][:2:-1], MAP {1: x}[1] FROM b",
        "SELECT list_transform([x, y], lambda x, i: x * i + g) FROM b",
        "SELECT [x, y].list_filter(lambda e: e > g), s.upper().length(), b.x.abs() FROM b",
    ],
    "structs": [
        "SELECT v.p, t.v.q, v['p'], (v).q, v.* FROM (SELECT {'p': x, 'q': s} AS v FROM b) t",
        "SELECT b, struct_pack(x, z := y), struct_insert({'k': g}, z := 1) FROM b",
        "SELECT {'p': [x]}::STRUCT(p BIGINT[]) AS v, NULL::MAP(TEXT, INT[]) AS m FROM b",
    ],
    "columns": [
        r"SELECT min(COLUMNS('x|y')), max(COLUMNS('(g)')) AS 'most_\1' FROM b",
        "SELECT COLUMNS(['y', 'x']) + 1 FROM b WHERE COLUMNS(* EXCLUDE s) IS NOT NULL",
        "SELECT #3, #1 + 1 FROM a ORDER BY #2",
        "SELECT #2, count(*) FROM a GROUP BY #2",
        "(SELECT x FROM a) ORDER BY id DESC",
        "SELECT g, x, grouping() AS bits FROM a GROUP BY CUBE (g, x) ORDER BY * DESC",
        "TABLE b UNION ALL TABLE b",
        "SELECT (FROM a SELECT max(x)) AS m, x > ALL (FROM a SELECT g) AS above FROM b",
    ],
}


@pytest.mark.parametrize("topic", QUERIES)
def test_agrees_with_duckdb(topic):
    twins = Twins(seed=3)
    for query in QUERIES[topic]:
        twins.view(query)
    twins.run(4)


def test_a_carriage_return_ends_a_comment(db):
    assert db.sql("SELECT 1, -- it's é\r'--\r' -- b\r\n, 2 --\r+ 3").rows() == [(1, "--\r", 5)]
    with pytest.raises(ev.PlanError, match="column 15"):
        db.sql("SELECT -- one\rx")


def test_table_functions_keep_their_order(db):
    assert db.sql("FROM unnest([3, 1, 2])").rows() == [(3,), (1,), (2,)]
    assert db.sql("FROM range(3, 0, -1) LIMIT 2").rows() == [(3,), (2,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM t WHERE rank() OVER () = 1", "not allowed in WHERE"),
        ("SELECT sum(rank() OVER ()) OVER () FROM t", "another window function"),
        ("SELECT rank() FROM t", "needs OVER"),
        ("SELECT abs(x) OVER () FROM t", "neither a window function nor an aggregate"),
        ("SELECT rank() OVER w FROM t", 'window "w" does not exist'),
        ("SELECT rank() OVER (w ORDER BY x) FROM t WINDOW w AS (ORDER BY x)", "cannot extend"),
        ("FROM t QUALIFY x > 1", "needs a window function"),
        ("WITH RECURSIVE r AS (FROM t UNION FROM r LIMIT 2) FROM r", "cannot have ORDER BY, LIMIT"),
        ("PIVOT t ON x", "without a list of values"),
        ("FROM t WHERE unnest([1]) = 1", "not allowed in WHERE"),
        ("SELECT unnest(unnest([[1]]))", "another unnest"),
        ("SELECT unnest(x) FROM t", "cannot unnest"),
        ("SELECT list_transform([1], lambda e: (SELECT e))", "in a lambda"),
        ("SELECT COLUMNS('z') FROM t", "selects no column"),
        ("SELECT [e FOR e IN [1]]", "a list comprehension"),
        ("FROM t LIMIT 10%", "LIMIT with a percentage"),
        ("SELECT #2 FROM t", "no column #2"),
        ("FROM t POSITIONAL JOIN t u", "POSITIONAL JOIN"),
        ("COMMENT ON TABLE t IS 'x'", "COMMENT ON is not"),
        ("SELECT * LIKE 'x%' FROM t", "LIKE is not"),
        ("SELECT [1, 2, 3][:-:2]", "the end of a slice"),
        ("SELECT COLUMNS(lambda c: c = 'x') FROM t", "COLUMNS with a lambda"),
    ],
)
def test_errors_name_the_cause(db, query, message):
    db.sql("CREATE TABLE t (x INT)")
    with pytest.raises(ev.PlanError, match=message):
        db.sql(query)


@pytest.mark.parametrize("query", ["PIVOT t", "PIVOT t ORDER BY x", "FROM (UNPIVOT t)"])
def test_a_pivot_needs_a_clause(db, query):
    db.sql("CREATE TABLE t (x INT)")
    with pytest.raises(ev.ParseError, match="PIVOT needs ON"):
        db.sql(query)


def test_a_column_may_be_called_pivot(db):
    query = "SELECT 2 AS pivot UNION ALL SELECT 1 AS unpivot ORDER BY 1"
    assert db.sql(query).rows() == [(1,), (2,)]


@pytest.mark.parametrize("test", ["= ANY", "<= ALL", "IN"])
def test_a_compared_query_may_begin_with_nested_set_operations(db, test):
    query = "((SELECT 1) UNION (SELECT 2)) INTERSECT (SELECT 2)"
    assert db.sql(f"SELECT 2 {test} ({query}), 3 {test} ({query})").rows() == [(True, False)]

"""A function reaches the workers wherever it stands in a plan."""

import pytest
from thread_cluster import ThreadCluster, connect_on

import everview as ev

QUERIES = [
    "SELECT sum(halved(a)) FROM t",
    "SELECT DISTINCT halved(a) FROM t",
    "SELECT count(*) FROM t WHERE halved(a) > 1",
    "SELECT halved(a) AS h FROM t ORDER BY h LIMIT 3",
    "SELECT halved(a) FROM t UNION ALL SELECT a FROM t",
    "SELECT max(u.a) FROM t JOIN t AS u ON halved(t.a) = u.a",
]


@pytest.mark.parametrize("query", QUERIES)
def test_a_function_beneath_another_operator(query):
    def answers(db):
        @ev.udf
        def halved(a: int) -> int:
            return a // 2

        db.register(halved)
        db.sql("CREATE TABLE t AS SELECT range AS a FROM range(10)")
        once, view = db.sql(query).rows(), db.create_view("v", query)
        db["t"].insert({"a": [40, 20]})
        return sorted(once), sorted(view.rows())

    with connect_on(ThreadCluster(2)) as sharded, ev.connect() as alone:
        assert answers(sharded) == answers(alone)


def test_a_recursion_may_not_draw_results_of_its_own():
    rounds = "WITH RECURSIVE r(n) AS (FROM t UNION SELECT f(n) FROM r WHERE n < 5) FROM r"
    with connect_on(ThreadCluster(2)) as db:
        db.sql("CREATE TABLE t AS SELECT 1::BIGINT AS n")
        db.register(ev.udf(lambda n: n + 2, returns=int, deterministic=False), "f")
        with pytest.raises(ev.PlanError, match="not deterministic"):
            db.create_view("v", rounds)
        db.register(ev.udf(lambda n: n + 2, returns=int), "f")
        assert sorted(db.create_view("v", rounds).rows()) == [(1,), (3,), (5,)]

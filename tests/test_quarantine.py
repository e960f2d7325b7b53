"""A view that quarantines leaves out the rows that fail, lists them, and takes them back."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from oracle import GROUP, TableSpec, Twins, cost

import everview as ev
from everview import col

BIGGEST = 2**63 - 1
PARSED = "SELECT id, CAST(text AS INT) AS n FROM raw"


@pytest.fixture
def raw(db):
    return db.create_table("raw", {"id": [1, 2], "text": ["10", "ten"]}, primary_key="id")


def left_out(view):
    return [json.loads(row) for row in view.errors()["row"].to_pylist()]


def define_with_a_call(db):
    return db.create_view("parsed", PARSED, on_error="quarantine")


def define_with_the_decorator(db):
    @db.materialized_view(on_error="quarantine")
    def parsed(raw):
        return raw.select("id", n=col("text").cast("INT"))

    return parsed


def define_with_sql(db):
    db.sql(f"CREATE MATERIALIZED VIEW parsed WITH (on_error = 'quarantine') AS {PARSED}")
    return db["parsed"]


@pytest.mark.parametrize("define", [define_with_a_call, define_with_the_decorator, define_with_sql])
def test_a_bad_row_is_listed_until_it_is_repaired(db, raw, define):
    view = define(db)
    feed = view.subscribe(snapshot=False)
    raw.insert([{"id": 3, "text": "3½"}, {"id": 4, "text": "4"}])
    assert sorted(view.rows()) == [(1, 10), (4, 4)]
    assert left_out(view) == [{"id": 2, "text": "ten"}, {"id": 3, "text": "3½"}]
    assert "'ten'" in view.errors()["error"][0].as_py()
    assert view.status.error is None
    db.verify()

    raw.upsert([{"id": 2, "text": "2"}])
    raw.delete({"id": [3]})
    assert sorted(view.rows()) == [(1, 10), (2, 2), (4, 4)]
    assert view.errors().to_pydict() == {"row": [], "error": []}
    assert [feed.poll().to_pylist() for _ in range(2)] == [
        [{"id": 4, "n": 4, "_weight": 1}],
        [{"id": 2, "n": 2, "_weight": 1}],
    ]


def test_the_option_can_be_altered(db, raw):
    raw.delete({"id": [2]})
    view = db.create_view("parsed", PARSED)
    assert view.errors().num_rows == 0
    db.sql("ALTER MATERIALIZED VIEW parsed SET (on_error = 'quarantine')")
    raw.insert([{"id": 2, "text": "ten"}])
    with pytest.raises(ev.DataError, match="'ten'"):
        db.sql("ALTER MATERIALIZED VIEW parsed SET (on_error = 'reject')")
    assert left_out(view) == [{"id": 2, "text": "ten"}]

    raw.delete({"id": [2]})
    db.sql("ALTER MATERIALIZED VIEW parsed SET (on_error = 'reject')")
    with pytest.raises(ev.DataError, match="parsed"):
        raw.insert([{"id": 2, "text": "ten"}])


def test_an_unknown_choice_is_refused(db, raw):
    with pytest.raises(ev.PlanError, match="quarantine"):
        db.create_view("parsed", PARSED, on_error="ignore")


def test_a_view_that_shares_the_operator_still_rejects(db, raw):
    lenient = define_with_a_call(db)
    with pytest.raises(ev.DataError, match="'ten'"):
        db.create_view("strict", PARSED)
    raw.delete({"id": [2]})
    db.create_view("strict", PARSED)
    with pytest.raises(ev.DataError, match='"strict"'):
        raw.insert([{"id": 2, "text": "ten"}])
    with pytest.raises(ev.DataError, match='"strict"'), db.transaction():
        raw.insert([{"id": 2, "text": "ten"}])
        assert (lenient.rows(), len(lenient.errors())) == ([(1, 10)], 1)
    db.drop("strict")
    raw.insert([{"id": 2, "text": "ten"}])
    assert len(lenient.errors()) == 1


def test_a_view_on_it_sees_only_good_rows(db, raw):
    define_with_a_call(db)
    total = db.create_view("total", "SELECT sum(n * 100000000) FROM parsed")
    raw.insert([{"id": 3, "text": "x"}, {"id": 4, "text": "1"}])
    assert (total.rows(), len(total.errors())) == ([(1_100_000_000,)], 0)
    with pytest.raises(ev.DataError, match='"total"'):
        raw.insert([{"id": 5, "text": "99"}])
    db.verify()


@pytest.mark.parametrize("query", [PARSED, f"SELECT count(n) FROM ({PARSED})"])
def test_a_query_that_reuses_its_operators_fails(db, raw, query):
    db.create_view("lenient", query, on_error="quarantine")
    with pytest.raises(ev.DataError, match="'ten'"):
        db.sql(query).rows()
    with pytest.raises(ev.DataError, match="'ten'"):
        db.sql(f"CREATE TABLE copied AS {query}")


def test_a_name_does_not_keep_the_option_of_a_dropped_view(db, raw):
    define_with_a_call(db)
    db.drop("parsed")
    with pytest.raises(ev.DataError, match="'ten'"):
        db.create_view("parsed", PARSED)


def test_redefining_and_rolling_back(db, raw):
    view = define_with_a_call(db)
    with pytest.raises(KeyError), db.transaction():
        db.create_view("parsed", PARSED.replace("text", "text || id"), on_error="quarantine")
        raw.insert([{"id": 3, "text": "?"}])
        assert [row["id"] for row in left_out(view)] == [2, 3]
        raise KeyError
    assert left_out(view) == [{"id": 2, "text": "ten"}]
    db.create_view("parsed", PARSED.replace("CAST", "TRY_CAST"), on_error="quarantine")
    assert (len(view.rows()), left_out(view)) == (2, [])


def test_a_deferred_view_lists_them_fresh(db, raw):
    view = db.create_view("parsed", PARSED, on_error="quarantine", refresh="manual")
    raw.sync({"id": [2, 3], "text": ["2", "three"]})
    assert left_out(view) == [{"id": 3, "text": "three"}]
    assert (view.rows(), view.stored().rows()) == ([(2, 2)], [(1, 10)])
    db.verify()
    view.refresh()
    assert (view.stored().rows(), len(view.errors()), view.status.error) == ([(2, 2)], 1, None)
    assert "rows processed" in view.explain(analyze=True)
    db.sql("ALTER MATERIALIZED VIEW parsed SET (refresh = 'immediate')")
    raw.insert([{"id": 4, "text": "four"}])
    assert [row["id"] for row in left_out(view)] == [3, 4]


def test_a_group_whose_sum_overflows_is_left_out_once(db):
    table = db.create_table("t", {"g": [1, 1, 2], "x": [BIGGEST, 1, 5], "y": [BIGGEST, 1, 6]})
    view = db.create_view("v", "SELECT g, sum(x), sum(y) FROM t GROUP BY g", on_error="quarantine")
    assert (view.rows(), left_out(view)) == ([(2, 5, 6)], [{"g": 1}])
    table.insert([{"g": 1, "x": -1, "y": -1}])
    assert (sorted(view.rows()), left_out(view)) == ([(1, BIGGEST, BIGGEST), (2, 5, 6)], [])


def test_a_recursion_that_never_ends_is_still_refused(db):
    start = db.create_table("start", {"n": [1], "stride": [1]})
    db.create_view(
        "walk",
        """WITH RECURSIVE r AS (FROM start UNION ALL SELECT n + stride, stride FROM r WHERE n < 5)
           SELECT n FROM r""",
        on_error="quarantine",
    )
    with pytest.raises(ev.LimitError):
        start.insert([{"n": 1, "stride": 0}])


def test_a_write_costs_the_same_beside_many_bad_rows(db):
    count = 40_000
    table = db.create_table("raw", {"id": range(count), "text": ["?"] * count}, primary_key="id")
    view = define_with_a_call(db)
    assert cost(view, lambda: table.upsert([{"id": 7, "text": "7"}])) < 10
    assert (view.rows(), len(view.errors())) == ([(7, 7)], count - 1)


TEXT = ("VARCHAR", ["0", "1", "2", "3", "x", "1.5.", None])
LARGE = ("BIGINT", [BIGGEST, BIGGEST - 1, -BIGGEST, 1, 2, None])
DIRTY = (
    TableSpec("p", {"id": ("INT", range(20)), "g": GROUP, "s": TEXT, "big": LARGE}, key=("id",)),
    TableSpec("q", {"g": GROUP, "s": TEXT}),
)
CLEAN = "(FROM {0} WHERE s IS NULL OR TRY_CAST(s AS INT) IS NOT NULL)"
# Each query, and whether it gives just what it would without the bad rows.
SHAPES = {
    "SELECT id, s::INT AS n FROM {p}": True,
    "SELECT g FROM {q} WHERE s::INT > 0": True,
    "SELECT g, max(s::INT) AS n, count(DISTINCT s::INT) AS d FROM {q} GROUP BY g": True,
    "SELECT id, s::INT AS n FROM {p} WHERE id IN (1, 2, 3)": True,
    "SELECT id, s::INT AS n FROM {p} ORDER BY n, id LIMIT 3": True,
    "SELECT s::INT AS n FROM {q} UNION ALL SELECT s::INT FROM {q}": True,
    "SELECT s::INT AS n FROM {p} EXCEPT ALL SELECT s::INT FROM {q}": True,
    "SELECT id, b.g FROM {p} a JOIN {q} b ON a.s::INT = b.s::INT": True,
    "SELECT a.id, b.id AS other FROM {p} a JOIN {p} b ON a.s::INT = b.s::INT": True,
    "SELECT id, a.s::INT + b.s::INT AS n FROM {p} a JOIN {q} b USING (g)": True,
    "SELECT id, b.g FROM {p} a JOIN {q} b ON a.s::INT < b.s::INT": False,
    "SELECT id, b.g FROM {p} a LEFT JOIN {q} b ON a.s::INT = b.s::INT": True,
    "SELECT id, b.g FROM {p} a FULL JOIN {q} b ON a.s::INT = b.s::INT": True,
    "SELECT id, b.s FROM {p} a LEFT JOIN {q} b ON a.g = b.g AND a.s::INT > b.s::INT": False,
    "SELECT id FROM {p} WHERE g NOT IN (SELECT s::INT FROM {q} WHERE s IS NOT NULL)": False,
    "SELECT id, (SELECT s FROM {q} b WHERE a.g = b.g) AS s FROM {p} a": False,
    "SELECT g, sum(big) FROM {p} GROUP BY g": False,
    "SELECT sum(big), count(DISTINCT g) FROM {p}": False,
    "FROM (SELECT g, sum(big) FROM {p} GROUP BY g) JOIN {q} USING (g)": False,
    "SELECT id, sum(big) OVER (PARTITION BY g ORDER BY id) FROM {p}": False,
    "SELECT id, sum(s::INT) OVER (ORDER BY id ROWS 2 PRECEDING) AS n FROM {p}": True,
    "SELECT unnest([s, '7'])::INT FROM {q}": False,
    """WITH RECURSIVE r(n) AS (SELECT s::INT FROM {p} WHERE id < 4
       UNION SELECT b.s::INT FROM r JOIN {q} b ON r.n = b.g) FROM r""": False,
}


class DirtyTwins(Twins):
    """The twin only supplies the writes."""

    def check(self, names=None):
        pass


@pytest.mark.parametrize("shape", SHAPES)
def test_a_backfill_holds_the_failures_that_steps_gave(shape):
    twins, query = DirtyTwins(len(shape), DIRTY), shape.format(p="p", q="q")
    view, most = twins.db.create_view("v", query, on_error="quarantine"), 0
    for _ in range(12):
        twins.run(2)
        with ev.connect() as fresh:
            for table in DIRTY:
                fresh.create_table(table.name, twins.db[table.name], primary_key=table.key)
            backfilled = fresh.create_view("v", query, on_error="quarantine")
            assert Counter(view.rows()) == Counter(backfilled.rows())
            assert view.errors() == backfilled.errors()
            most = max(most, len(backfilled.errors()))
            fresh.sql("TRUNCATE p; TRUNCATE q")
            assert len(backfilled.errors()) == 0
        if SHAPES[shape]:
            lenient = re.sub(r"([\w.]+)::INT", r"TRY_CAST(\1 AS INT)", shape)
            clean = twins.duck.sql(lenient.format(p=CLEAN.format("p"), q=CLEAN.format("q")))
            assert Counter(view.rows()) == Counter(clean.fetchall())
    assert most > 0


def test_bad_rows_follow_the_clock():
    with ev.connect(clock="manual") as db:
        start = datetime(2030, 1, 1, tzinfo=UTC)
        db.advance_clock(start)
        times = [start - timedelta(minutes=minutes) for minutes in (1, 2, 9, 30)]
        db.create_table("t", {"seen": times, "text": ["1", "x", "y", "z"]})
        query = "SELECT text::INT FROM t WHERE seen > now() - INTERVAL 10 MINUTE"
        view = db.create_view("v", query, on_error="quarantine")
        assert sorted(row["text"] for row in left_out(view)) == ["x", "y"]
        db.advance_clock(start + timedelta(minutes=5))
        assert (view.rows(), [row["text"] for row in left_out(view)]) == ([(1,)], ["x"])
        db.verify()


def test_verify_counts_failed_rows_that_only_the_clock_tells_apart():
    with ev.connect(clock="manual") as db:
        db.sql("CREATE TABLE u (b INT, ts TIMESTAMP)")
        db.sql("INSERT INTO u VALUES (0, '2030-01-01'), (0, '2030-01-02')")
        view = db.create_view("v", "SELECT 10 // b FROM u WHERE ts > now()", on_error="quarantine")
        assert len(view.errors()) == 2
        db.verify()

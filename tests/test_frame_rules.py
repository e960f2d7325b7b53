"""Where frames follow SQL and not Polars, what they refuse, and what they cost."""

import datetime as dt

import polars as pl
import pyarrow as pa
import pytest
from oracle import TableSpec, Twins, cost

import everview as ev
from everview import col

a, k = col("a"), col("k")


@pytest.fixture
def db(db):
    db.create_table("t", {"id": [4, 3, 2, 1], "k": [1, 1, 1, 2], "a": [5, None, 7, None]})
    db.create_table("u", {"k": [1, 1, 2], "since": [0, 3, 9], "price": [10, 30, 90]})
    return db


def values(frame):
    return [row[0] for row in frame.rows()]


def test_nulls_are_sqls(db):
    t = db["t"]
    nothing = t.filter(k=2).select(a.sum(), any=(a > 0).any(), unique=a.n_unique())
    assert nothing.rows() == [(None, None, 0)]
    assert values(t.sort("id").select(a.is_in([5, None]))) == [None, None, None, True]
    assert values(t.sort("a").select("a")) == [5, 7, None, None]
    assert values(t.sort("a", descending=True).select("a")) == [7, 5, None, None]
    assert values(t.sort("id").select(a.rolling_sum_by("id", "1i"))) == [None, 7, None, 5]
    assert values(t.select(a.min_by("id"))) == [7]
    assert values(t.head(1).select(ev.concat_list("id").list.get(3))) == [None]


def test_overflow_is_an_error(db):
    t = db.create_table("big", {"a": [2**62, 2**62]})
    for expr in a + a, a.sum(), a.cum_sum():
        with pytest.raises(ev.DataError):
            t.select(expr).rows()


def test_result_types_are_sqls(db):
    day = ev.lit(dt.date(2024, 1, 31))
    frame = db["t"].select(n=ev.len(), rank=a.rank("min"), power=a**2, day=day.dt.offset_by("1mo"))
    assert frame.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.timestamp("us")]


def test_rows_with_no_sort_are_in_the_order_of_their_columns(db):
    t = db["t"]
    assert sorted(t.with_row_index().select("index", "id").rows()) == [
        (0, 1),
        (1, 2),
        (2, 3),
        (3, 4),
    ]
    assert t.filter(k=1).group_by("k").first().rows() == [(1, 2, 7)]
    assert t.filter(k=1).group_by("k").last().rows() == [(1, 4, 5)]
    assert values(t.select(col("id").implode())) == [[1, 2, 3, 4]]
    wide = t.with_columns(ev.lit(n).alias(f"c{n}") for n in range(100))
    for frame in t, wide:
        assert frame.filter(k=1).group_by("k").agg("id", "a").rows() == [
            (1, [2, 3, 4], [7, None, 5])
        ]


@pytest.mark.parametrize(
    ("chain", "sql"),
    [
        (
            lambda t, u: t.select("id", m=a.max().over("k")),
            "SELECT id, max(a) OVER (PARTITION BY k) AS m FROM t",
        ),
        (
            lambda t, u: t.select(a.shift().over("k", order_by="id")),
            "SELECT lag(a) OVER (PARTITION BY k ORDER BY id) AS a FROM t",
        ),
        (
            lambda t, u: t.select(a.cum_count().over(order_by="id")),
            "SELECT count(a) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS a FROM t",
        ),
        (
            lambda t, u: t.rolling("id", period="2i", closed="both").agg(a.sum()),
            "SELECT id, sum(a) OVER (ORDER BY id RANGE 2 PRECEDING) AS a FROM t",
        ),
        (
            lambda t, u: t.group_by("k").agg(a.sort_by("id").first()),
            "SELECT k, first(a ORDER BY id) AS a FROM t GROUP BY k",
        ),
        (
            lambda t, u: t.join_asof(u, left_on="id", right_on="since", by="k").select(
                "id", "price"
            ),
            "SELECT id, price FROM t ASOF LEFT JOIN u ON t.k = u.k AND id >= since",
        ),
        (
            lambda t, u: t.select("id", l=ev.concat_list("k", "a")).explode("l", keep_nulls=False),
            "SELECT id, unnest([k, a]) AS l FROM t",
        ),
        (
            lambda t, u: ev.recursive(t.select("k"), lambda r: r.filter(k < 9).select(k + 1)),
            "WITH RECURSIVE r AS (SELECT k FROM t UNION SELECT k + 1 FROM r WHERE k < 9) FROM r",
        ),
    ],
)
def test_a_chain_hashes_as_its_sql(db, chain, sql):
    assert chain(db["t"], db["u"]).plan_hash == db.sql(sql).plan_hash


def test_recursion_is_maintained():
    edge = TableSpec("edge", {"src": ("INT", range(7)), "dst": ("INT", [*range(7), None])}, rows=8)
    twins = Twins(seed=1, tables=[edge])
    edges = twins.db["edge"]

    def longer(paths):
        return paths.join(edges, left_on="dst", right_on="src").select(dst="dst_right", src="src")

    step = "SELECT p.src, e.dst FROM p JOIN edge e ON p.dst = e.src"
    twins.view(ev.recursive(edges, longer), f"WITH RECURSIVE p AS (FROM edge UNION {step}) FROM p")
    twins.view(
        ev.recursive(
            edges, lambda it: it.filter(col("src") < 3).with_columns(col("src") + 1), all=True
        ),
        "WITH RECURSIVE p AS (FROM edge UNION ALL SELECT src + 1, dst FROM p WHERE src < 3) FROM p",
    )
    twins.run(15)


def test_a_recursion_inside_a_step_can_read_both_rounds(db):
    def step(outer):
        return ev.recursive(
            outer.select(k * 2),
            lambda inner: inner.join(outer, how="cross").select(k + col("k_right")).filter(k < 7),
        ).filter(k < 7)

    assert sorted(values(ev.recursive(db["t"].filter(k=2).select("k"), step))) == [2, 4, 6]


def test_a_steps_frame_has_no_rows_of_its_own(db):
    kept = []
    ev.recursive(db["t"], lambda rows: kept.append(rows) or rows)
    for use in kept[0].rows, lambda: db.create_view("v", kept[0]):
        with pytest.raises(ev.PlanError, match="recurs"):
            use()
    with pytest.raises(ev.PlanError, match="another recursion"):
        ev.recursive(db["t"].select("k"), lambda _: kept[0].select("k"))


def test_an_update_does_not_round_a_constant(db):
    with pytest.raises(ev.DataError, match='1.5 does not fit column "a"'):
        db["t"].update(k == 2, a=1.5)
    assert db["t"].update(k == 2, a=2.0) == 1


def test_a_lazy_polars_frame_must_be_collected(db):
    with pytest.raises(ev.DataError, match="collect"):
        db["t"].insert(pl.LazyFrame({"id": [9]}))


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (lambda t: t.select(a.sort()), "must be aggregated"),
        (lambda t: t.select(a.filter(k > 1).over("k")), "must be aggregated"),
        (lambda t: t.select((a.sort() + k).sum()), "filtered or sorted apart"),
        (lambda t: t.select((a.unique() % 2).sum()), "after unique"),
        (lambda t: t.select(a.sum().sum()), "of an aggregate"),
        (lambda t: t.rolling("id", period="2i").agg(a.diff().max()), "inside a rolling"),
        (lambda t: t.rolling("nope", period="2i"), "nope"),
        (lambda t: t.rolling("id", period="soon"), "not a span"),
        (lambda t: t.rolling("id", period="1d"), "INTERVAL"),
        (lambda t: t.group_by_dynamic("id", every="0i"), "positive"),
        (lambda t: t.select(a.rolling_sum(0)), "window_size"),
        (lambda t: t.select(a.quantile(-0.5)), "from 0 to 1"),
        (lambda t: t.select(a.rank("random")), "method"),
        (lambda t: t.select(a.dt.to_string("%Q")), "%Q"),
        (lambda t: t.select(a.dt.convert_time_zone("Asia/Tokyo")), "cannot keep a time zone"),
        (lambda t: t.explode("a"), "not a list"),
        (lambda t: t.unnest("a"), "not a struct"),
        (lambda t: t.with_row_index("ID"), "two columns"),
        (lambda t: t.join_asof(t, on=["id", "k"]), "one key"),
        (lambda t: t.join(t, on=a.shift()), "window in a join key"),
        (lambda t: ev.recursive(t, lambda rows: rows.select("k")), "different columns"),
    ],
)
def test_a_refusal_names_its_cause(db, chain, message):
    with pytest.raises(ev.PlanError, match=message):
        chain(db["t"])


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (
            lambda t: t.select("k", "a", side=ev.lit("x")).pivot("side", ["x"], index="k"),
            "several rows",
        ),
        (lambda t: t.select(a.replace_strict({5: 0})), "no replacement for 7"),
        (lambda t: t.select(ev.concat_list("a").list.get(1, null_on_oob=False)), "out of bounds"),
    ],
)
def test_a_row_that_polars_rejects_is_an_error(db, chain, message):
    with pytest.raises(ev.DataError, match=message):
        chain(db["t"]).rows()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (lambda expr: expr.clip(2, 3), [2, 2, 3, 3]),
        (lambda expr: expr.cum_max(), [1, 2, 3, 4]),
        (lambda expr: expr.rank("dense"), [1, 2, 3, 4]),
    ],
)
def test_a_long_chain_of_calls_does_not_double_at_each(db, method, expected):
    expr = col("id")
    for _ in range(30):
        expr = method(expr)
    assert len(repr(expr)) < 2000
    assert values(db["t"].sort("id").select(expr)) == expected


@pytest.mark.parametrize("length", [dt.timedelta(days=2, hours=3), dt.timedelta(hours=-25)])
def test_a_timedelta_and_a_duration_are_the_same_interval(db, length):
    spans = db.create_table("spans", [{"span": length}])
    duration = pa.table({"span": pa.array([length], pa.duration("ms"))})
    assert db.create_table("durations", duration).to_arrow() == spans.to_arrow()


@pytest.mark.parametrize(
    "chain",
    [
        lambda t: t.with_columns(a.diff().over("k", order_by="id")),
        lambda t: t.sort("id").with_columns(a.rolling_mean(3), b=a.forward_fill()),
        lambda t: t.rolling("id", period="3i").agg(a.sum()),
        lambda t: t.group_by_dynamic("id", every="10i", period="30i").agg(a.sum()),
        lambda t: t.sort("id").group_by("k").agg(a.last(), q=a.quantile(0.9)),
        lambda t: t.filter(col("id").rank("min", descending=True).over("k") <= 3),
        lambda t: t.sort("id").group_by("k").tail(3),
        lambda t: t.join_asof(t.filter(k=0), on="id", strategy="nearest"),
    ],
)
def test_one_new_row_costs_little(db, chain):
    ids = range(3000)
    t = db.create_table("many", {"id": ids, "k": [id % 2 for id in ids], "a": ids})
    view = db.create_view("v", chain(t))
    assert cost(view, lambda: t.insert([{"id": 3000, "k": 0, "a": 1}])) < 300

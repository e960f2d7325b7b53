"""Chains give what Polars gives, when read once and when maintained as views.

Each chain is one text that both libraries run, with `m` for the library. `t` is in the order of its
first column, which is the order that Polars sees and the one that ties fall back on here.
"""

import datetime as dt
import random
import re

import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_same_rows

import everview as ev

SMALL = [None, -7, -3, -1, 0, 1, 2, 3]
START = dt.datetime(2024, 1, 29)
COLUMNS = {
    "k": (pa.int64(), [None, 0, 1, 2]),
    "a": (pa.int64(), SMALL),
    "b": (pa.int64(), [None, -2, 1, 3]),
    "n": (pa.int64(), range(-5, 20)),
    "x": (pa.float64(), [None, 0.5, 2.5, -1.5, -4.25, 1.25]),
    "s": (pa.string(), [None, "ab", " b\t", "héllo 12", "a.c", "", "-7", "a b a"]),
    "f": (pa.bool_(), [None, True, False]),
    "ts": (
        pa.timestamp("us"),
        [
            None,
            dt.datetime(2024, 1, 31, 5, 6, 7, 123456),
            dt.datetime(1969, 12, 28, 23, 59, 59, 5),
            dt.datetime(2023, 3, 25, 23, 30),
        ],
    ),
    "at": (
        pa.timestamp("us"),
        [START + dt.timedelta(hours=12 * n) for n in [*range(12), *range(58, 68)]],
    ),
    "xs": (pa.list_(pa.int64()), [None, [], [1], [3, 1, 2], [2, None, 2, 5]]),
    "js": (pa.string(), [None, '{"a": [1, "x"], "b": {"c": true}}', '{"a": null}', "not json"]),
}
T = pa.schema({"id": pa.int64()} | {name: ty for name, (ty, _) in COLUMNS.items()})
U = pa.schema({"uid": pa.int64()} | {name: T.field(name).type for name in ["k", "a", "n", "at"]})


def lines(text):
    return [chain for chain in re.split(r"; |\s*\n\s*", text.strip())]


SCALARS = lines(
    r"""
    a // b; a % b; x // b; x % b; a / b; 1 - a; -a; a**2; a & b; a | b; a ^ b; ~a; x.round()
    x.round(1); x.round(mode="half_away_from_zero"); x.cast(int); x.cast(pl.Int8); x.floor()
    x.ceil(); x.sign(); x.abs().sqrt(); x.cbrt(); x.exp(); x.abs().log(); x.abs().log(2); x.sin()
    x.cos(); x.tan(); (x / 5).arcsin(); (x / 5).arccos(); x.arctan(); x.degrees(); x.is_nan()
    x.is_finite(); x.is_infinite(); (a / a).fill_nan(0); a.fill_null(0); a.clip(-1, 2); a.clip(b)
    a.clip(upper_bound="b"); (a / a).clip(2, 3); f ^ (a > 0); f & (a > 0); ~f; a.eq_missing(b)
    a.ne_missing(b); a.is_in([1, 2]); a.is_between(-1, "b", closed="left")
    a.replace({1: 10, None: 0}); a.replace([1, 2], 5); a.replace_strict({1: "one"}, default="other")
    b.replace_strict([-2, 1, 3], ["x", "y", "z"])
    m.when(a > 0).then("a").when(a < 0).then(m.lit(5)); m.coalesce("a", "b", 0)
    m.sum_horizontal("a", "b"); m.sum_horizontal(col("a", "b"), ignore_nulls=False)
    m.min_horizontal("a", "b"); m.max_horizontal(a, 0); m.any_horizontal(f, a > 0)
    m.all_horizontal(f, a > 0); m.concat_str("s", "a", separator="-")
    m.concat_str("s", "n", separator="-", ignore_nulls=True); m.date(2024, 2, n + 6)

    s + "x"; s.str.len_chars(); s.str.len_bytes(); s.str.to_uppercase(); s.str.reverse()
    s.str.contains("a."); s.str.contains("a.", literal=True); s.str.contains_any([".", "12"])
    s.str.starts_with("a"); s.str.ends_with("b"); s.str.strip_chars(); s.str.strip_chars_end()
    s.str.strip_chars_start("ah"); s.str.strip_prefix("a."); s.str.strip_suffix("b")
    s.str.slice(1, 2); s.str.slice(-3, 2); s.str.slice(-4, 1); s.str.slice(2); s.str.head(-1)
    s.str.tail(2); s.str.pad_start(4, "*"); s.str.pad_end(3); s.str.zfill(4)
    s.str.extract("([0-9]+)"); s.str.extract_all("[a-z]"); s.str.count_matches("a")
    s.str.replace("(a)(.)", "${2}$1"); s.str.replace(".", "$", literal=True)
    s.str.replace_all("l", "L"); s.str.replace_all(".", "-", literal=True); s.str.split(" ")
    s.str.split("[ .]", literal=False); s.str.to_integer(strict=False)
    js.str.json_path_match("$.a[1]"); js.str.json_path_match("$.b.c"); js.str.json_path_match("$.a")
    m.concat_str(m.lit("["), a, m.lit("]")).str.json_decode(pl.List(pl.Int64))
    s.str.to_date("%Y", strict=False); ts.dt.to_string("%d/%m/%Y").str.to_date("%d/%m/%Y")
    ts.dt.strftime("%F %T%.6f").str.to_datetime("%F %T%.f")
    ts.dt.strftime("%R").str.to_time("%H:%M")
    at.dt.strftime("%F %T").str.strptime(pl.Datetime, "%F %T%.f")
    at.dt.strftime("%F %R +0200").str.to_datetime("%F %R %z")
    at.dt.strftime("%F %R").str.to_datetime("%F %R", time_zone="Asia/Tokyo")
    at.dt.strftime("%F %T").str.to_datetime(time_zone="Asia/Tokyo")

    ts.dt.year(); ts.dt.iso_year(); ts.dt.quarter(); ts.dt.month(); ts.dt.week(); ts.dt.day()
    ts.dt.weekday(); ts.dt.ordinal_day(); ts.dt.hour(); ts.dt.minute(); ts.dt.second()
    ts.dt.millisecond(); ts.dt.microsecond(); ts.dt.date(); ts.dt.time(); ts.dt.epoch("s")
    ts.dt.epoch("d"); ts.dt.days_in_month(); ts.dt.is_leap_year(); ts.dt.month_start()
    ts.dt.month_end(); ts.dt.truncate("1w"); ts.dt.truncate("1mo"); ts.dt.truncate("15m")
    ts.dt.truncate("7d"); ts.dt.truncate("2w"); ts.dt.truncate("5mo"); ts.dt.truncate("3y")
    ts.dt.truncate(dt.timedelta(hours=7)); ts.dt.offset_by("1mo2h"); ts.dt.offset_by("-1y")
    (ts - at).dt.total_hours(); (ts - at).dt.total_milliseconds(); ts - at
    ts + dt.timedelta(hours=-1); ts.dt.to_string("%a %-d %B %y, %I:%M %p %j %G-%V %u %3f %f %D %%")
    ts.dt.replace_time_zone("Europe/Paris"); ts.dt.replace_time_zone("Europe/Paris").dt.hour()
    ts.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York").dt.hour()
    ts.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo").dt.replace_time_zone(None)
    ts.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo").dt.truncate("1d")
    ts.dt.replace_time_zone("Europe/Paris").dt.offset_by("1d")
    ts.dt.replace_time_zone("Europe/Paris").dt.offset_by("24h")

    xs.list.len(); xs.list.first(); xs.list.last(); xs.list.get(1, null_on_oob=True)
    xs.list.get(b, null_on_oob=True); xs.list.slice(1); xs.list.slice(1, 2); xs.list.slice(-2, 1)
    xs.list.slice(-3, 2); xs.list.head(2); xs.list.head(0); xs.list.tail(2); xs.list.contains(2)
    xs.list.reverse(); xs.list.sort(nulls_last=True)
    xs.list.sort(descending=True, nulls_last=False); xs.list.min(); xs.list.max(); xs.list.mean()
    s.str.split(" ").list.join("+"); n.is_in(xs)
    m.concat_list(n, n % 3, n % 2).list.unique().list.sort()
    m.concat_list(n, n % 3).list.n_unique(); m.concat_list("a", "b")
    m.concat_list(m.concat_list("a", "b"), "n"); m.concat_list(n, a).list.sum()
    m.concat_list(f, a > 0).list.any(); m.concat_list(f, a > 0).list.all()
    m.concat_list(n, 1).list.set_intersection(m.concat_list(n % 3, 2)).list.sort()
    m.struct("a", "s"); m.struct("a", next=a + 1).struct.field("next")
    m.struct(col("a", "b")).struct["b"]; m.struct("a", "s").struct.json_encode()
"""
)

AGGREGATES = lines("""
    a.mean(); a.min(); s.max(); a.median(); a.count(); a.len(); a.null_count(); a.has_nulls()
    f.mean()
    n.n_unique(); x.std(); x.var(0); (n > 9).any(); (n > 9).all(); m.len(); n.sum() / m.len()
    (n / 7).product(); n.bitwise_or(); n.bitwise_and(); n.bitwise_xor(); n.skew()
    n.skew(bias=False); n.kurtosis(); n.kurtosis(fisher=False, bias=False); m.corr("id", "n")
    m.cov("id", n); m.cov("id", "n", ddof=0); a.filter(b > 0).count(); a.filter(b > 0).len()
    col("a", "x").max(); a.quantile(0.3); a.quantile(0.5, "nearest"); x.quantile(0.45, "lower")
    n.quantile(0.45, "higher"); n.quantile(0.45, "midpoint"); a.quantile(0.3, "linear")
    a.quantile(0.3, "equiprobable"); a.first(); a.last(); a.first(ignore_nulls=True)
    a.drop_nulls().last(); a.implode(); a.sort_by("n", "id").first()
    a.sort_by("n", "id", descending=[True, False]).implode()
    s.filter(n > 3).sort(nulls_last=True).implode(); n.unique().sort().implode(); n.unique().sum()
    n.head(2).sum(); n.tail(2).implode(); n.top_k(2).sum(); n.filter(n > 3).head(2).implode()
    n.min_by("id"); n.max_by(-col("id")); a.arg_min(); a.arg_max(); s.str.join(",")
    (n > -5).mode().first(); n.diff().max(); n.filter(n > 3).diff().min(); n.sort().diff().max()
    (n - n.mean()).abs().max(); col("id").filter(n == n.max()).first(); n.cum_sum().max()
    (a / a).drop_nans().len()
""")

WINDOWS = lines("""
    a.shift(); a.shift(-2); a.shift(0); a.shift(2, fill_value=9); a.shift(fill_value=0.5); a.diff()
    x.diff(-1); x.pct_change(); a.cum_sum(); a.cum_sum(reverse=True); a.cum_min()
    x.cum_max(reverse=True); a.cum_count(); x.cum_prod(); a.rank(); a.rank("min")
    a.rank("max", descending=True); s.rank("dense"); a.rank("ordinal"); a.forward_fill()
    a.forward_fill(1); s.backward_fill(); a.fill_null(strategy="backward", limit=1)
    x.fill_null(strategy="mean"); a.fill_null(strategy="max"); x - x.mean(); a.diff().cum_sum()
    n.is_duplicated(); n.is_unique(); a.is_first_distinct(); a.is_last_distinct(); a.rolling_sum(3)
    a.rolling_mean(3, min_samples=1); x.rolling_min(4, center=True, min_samples=2)
    a.rolling_max(3, center=True); n.rolling_std(3); n.rolling_var(2, ddof=0); n.rolling_median(3)
    n.rolling_quantile(0.25, "linear", 4); n.rolling_quantile(0.4, "lower", 4)
    col("id").rolling_sum_by("n", "3i"); n.rolling_mean_by("at", "1d")
    n.rolling_max_by("at", "1mo"); n.rolling_min_by("at", "36h", closed="left")
    n.rolling_mean_by("at", "1d", closed="both", min_samples=3)
    n.rolling_mean_by(at.dt.date(), "2d", closed="none"); (a != a.shift()).cum_sum()
    col("a", "b").shift()
""")

JOINS = [
    f't.join(u, {keys}, how="{how}", coalesce={coalesce}, nulls_equal={coalesce is False})'
    for how in ["inner", "left", "right", "full", "semi", "anti"]
    for coalesce in [None, True, False]
    for keys in ['on="k"', 'left_on=["k", "b"], right_on=["a", "k"]']
]

AS_OF = [
    f't.sort("{on}", "id").join_asof(u.sort("{on}", "uid"), on="{on}", strategy="{way}", {more})'
    for way in ["backward", "forward", "nearest"]
    for on, more in [
        ("n", ""),
        ("n", 'by="k", coalesce=False'),
        ("n", "tolerance=1, allow_exact_matches=False"),
        ("at", 'by_left="b", by_right="k", tolerance="1d"'),
    ]
]

BY_TIME = [
    f't.sort("{index}", "id").{method}("{index}", {options}{by}).agg(m.len(), a.max(), b.first())'
    for by in ["", ', group_by="k"']
    for method, index, options in [
        ("rolling", "n", 'period="3i"'),
        ("rolling", "at", 'period="1mo"'),
        ("rolling", "at", 'period=dt.timedelta(days=1), closed="left"'),
        ("rolling", "at", 'period="2d", offset="-1d", closed="both"'),
        ("rolling", "at", 'period="1d", offset="12h", closed="none"'),
        ("group_by_dynamic", "n", 'every="4i"'),
        ("group_by_dynamic", "n", 'every="2i", period="5i", offset="-3i", closed="right"'),
        ("group_by_dynamic", "at", 'every="1mo", include_boundaries=True'),
        ("group_by_dynamic", "at", 'every="1w", label="right", closed="right"'),
        ("group_by_dynamic", "at", 'every="2d", offset="6h", label="datapoint"'),
        ("group_by_dynamic", "at", 'every="1d", closed="both"'),
        ("group_by_dynamic", "at", 'every="2d", period="1d", closed="none"'),
        ("group_by_dynamic", "at", 'every="1d", period="3d", include_boundaries=True'),
        ("group_by_dynamic", "at", 'every="1w", period="1mo"'),
    ]
]

FRAMES = lines("""
    t.join(u, how="cross"); t.join(u, left_on=k + 1, right_on="k")
    t.join_where(u, a < col("a_right"))
    t.sort("n").join_asof(u.sort("uid"), left_on="n", right_on="uid"); t.select(a.max(), n=m.len())
    t.select(m.lit(1)); t.filter(a > a.mean()); t.filter(k=1); t.remove(a > 0)
    t.with_columns(a=a + 1, z=b); t.drop("a", "s"); t.rename({"a": "b", "b": "a"})
    t.cast({"x": pl.Int32}); t.fill_null(0); t.fill_null("z"); t.fill_null(strategy="forward")
    t.drop_nulls(); t.drop_nulls(["a"]); t.select("k", "s").unique(); t.unique("k", keep="first")
    t.unique(["k", "a"], keep="none"); t.sort("n", "id").unique("k", keep="last")
    t.top_k(3, by="id"); t.bottom_k(3, by=["a", "id"]); t.unpivot(["a", "x"], index="id")
    m.concat([t, t, t]); m.concat([t, u], how="diagonal"); t.group_by("k").len()
    u.group_by("k").max(); t.group_by(p=a % 2).agg(m.len()); u.group_by("k").all()
    t.group_by("k").first(); t.group_by("k").last(); t.group_by("k").head(2)
    t.group_by("k").tail(2); t.group_by("k").agg("a", z=n - n.min())
    t.group_by("k").agg(m.exclude("ts", "xs").max().name.suffix("_m"))
    t.group_by(run=(k != k.shift()).cum_sum()).agg(m.len())
    t.filter(n.rank("ordinal").over("k") <= 2)
    t.select("id", a.cum_sum().over("k", "f", order_by=["n", "id"], descending=True))
    t.select("id", a.shift().over(order_by="n")); t.select("id", a.last().over("k", order_by="n"))
    t.select(col("a", "n").max().over("k", "b")); t.select("id", n.max().over("k").min().over("b"))
    t.sort("n").select("id", a.max().rolling("n", period="2i"))
    u.sort("n", "uid").rolling("n", period="2i", group_by="k").agg(m.all().max())
    t.sort("n", "id").rolling("n", period="2i").agg("a", z=a.filter(b > 0).mean())
    t.select(d=at.dt.date(), a=a).sort("d").group_by_dynamic("d", every="1w").agg(m.all().max())
    t.explode("xs"); t.explode("xs", empty_as_null=True, keep_nulls=False)
    t.select("id", "xs", ys=xs.list.reverse()).explode("xs", "ys")
    t.select("id", p=m.struct("a", "s")).unnest("p")
    t.select(p=m.struct("a", "s")).unnest(separator=".")
    t.pivot("k", [0, 2, 9], index="f", values="a", aggregate_function="max")
    t.pivot("f", [True, None], index="k", values=["a", "x"], aggregate_function="first")
    t.select("id", "k", "s").pivot("k", [0, 1], values="s"); t.with_row_index(); t.tail(3)
""")

ORDERED = lines("""
    t.sort("id", descending=True).select("a").filter(a > 0).head(4); t.sort("id").slice(3, 4)
    t.sort("n", "id").tail(4); t.sort("n", "id").reverse(); t.sort("n", "id").with_row_index("i", 5)
    t.sort("id", descending=True).sort("n", maintain_order=True); t.sort(n.cum_sum(), "id")
    t.sort("n", "id").group_by("k", maintain_order=True).agg(a.last())
    t.sort("n", "id").select("xs").explode("xs"); t.sort("n", "id").select("s").select(s.shift())
    t.sort("n", "id").join(u.unique("k", keep="first"), on="k", how="left", maintain_order="left")
""")

CHAINS = [
    *(f't.select(col("id").alias("_"), {expr})' for expr in SCALARS),
    *(f't.sort("n", "id", descending=True).group_by("k").agg({expr})' for expr in AGGREGATES),
    *(f"t.select({expr})" for expr in AGGREGATES),
    *(
        f't.select(col("id").alias("_"), ({expr}).over("k"))'
        for expr in AGGREGATES
        if "implode" not in expr
    ),
    *(f't.select(col("id").alias("_"), {expr})' for expr in WINDOWS),
    *(f't.sort("at", "id").select(col("id").alias("_"), ({expr}).over("k"))' for expr in WINDOWS),
    *JOINS,
    *AS_OF,
    *BY_TIME,
    *FRAMES,
    *ORDERED,
]


def random_rows(draw, schema, keys):
    key, *others = schema.names
    rows = [{key: it} | {name: draw.choice(COLUMNS[name][1]) for name in others} for it in keys]
    return pa.Table.from_pylist(rows, schema)


def run(chain, library, t, u):
    columns = {name: library.col(name) for name in COLUMNS}
    return eval(
        chain, {"m": library, "col": library.col, "t": t, "u": u, "pl": pl, "dt": dt} | columns
    )


def check(frame, chain, t, u):
    inputs = (pl.DataFrame(table.to_arrow()).sort(table.columns[0]) for table in (t, u))
    expected = run(chain, pl, *inputs)
    assert frame.columns == expected.columns
    assert_same_rows(frame.rows(), expected.rows(), ordered=chain in ORDERED)


@pytest.mark.filterwarnings("ignore:Sortedness of columns")
@pytest.mark.parametrize("chain", CHAINS, ids=str)
def test_a_chain_gives_what_polars_gives(chain):
    draw, db = random.Random(chain), ev.connect(threads=1)
    t = db.create_table("t", random_rows(draw, T, range(48)), primary_key="id")
    u = db.create_table("u", random_rows(draw, U, range(12)), primary_key="uid")
    frame = run(chain, ev, t, u)
    check(frame, chain, t, u)

    view = db.create_view("v", frame)
    t.upsert(random_rows(draw, T, draw.sample(range(56), 10)))
    t.delete({"id": draw.sample(range(56), 6)})
    u.upsert(random_rows(draw, U, draw.sample(range(16), 4)))
    check(view, chain, t, u)

"""Where the SQL function of a like name would not give Polars' result, and frames as files."""

import datetime as dt
import json
import math
from decimal import Decimal

import polars as pl
import pytest

import everview as ev
from everview import col

DATA = pl.DataFrame(
    {
        "id": range(5),
        "s": ["", "é日本 ٣", "1.5", None, "-12"],
        "f": [2.675, -0.285, 1e308, None, 1.005],
        "m": [Decimal("1.25"), Decimal("-0.25"), Decimal("1.35"), None, Decimal("1.26")],
        "d": [dt.date(2024, 1, 1 + 7 * week) for week in range(5)],
        "t": [
            dt.datetime(2024, 11, 3, 4, 30, tzinfo=dt.UTC) + dt.timedelta(hours=n) for n in range(5)
        ],
    }
)
CASES = {
    "word": lambda c: c("s").str.contains(r"^\w+ \d$"),
    "class": lambda c: c("s").str.contains("[0-9&&[^15]]"),
    "replace": lambda c: c("s").str.replace_all(r"\W", "_"),
    "group": lambda c: c("s").str.extract(r"(-)?\d"),
    "matches": lambda c: c("s").str.extract_all("1*"),
    "characters": lambda c: c("s").str.split(""),
    "integer": lambda c: c("s").cast(pl.Int8, strict=False),
    "even": lambda c: c("f").round(2),
    "away": lambda c: c("f").round(2, mode="half_away_from_zero"),
    "decimal": lambda c: c("m").cast(pl.Decimal(9, 1)),
    "days": lambda c: (c("d") - dt.date(2024, 1, 9)).dt.total_days(),
    "twice shown": lambda c: (
        c("t").dt.convert_time_zone("America/New_York").dt.truncate("1h").dt.epoch("s")
    ),
}


@pytest.fixture
def t(db):
    return db.create_table("t", DATA).sort("id")


@pytest.mark.parametrize("case", CASES)
def test_as_polars(t, case):
    assert t.select(CASES[case](col)).rows() == DATA.select(CASES[case](pl.col)).rows()


def test_a_fraction_is_no_integer(t):
    with pytest.raises(ev.DataError, match=r"'1\.5'"):
        t.filter(id=2).select(col("s").cast(int)).rows()


def test_long_chains_of_methods_that_use_their_value_twice(db, t):
    def step(number, text, n):
        number = number.replace({n: math.nan, -1: 0}).fill_nan(n + 2)
        return number, text.str.pad_start(n, "x").str.extract("(.*)").str.zfill(n + 1)

    chains, expected = (col("id").cast(float), col("s")), DATA.cast({"id": pl.Float64})
    for n in range(60):
        chains = step(*chains, n)
        expected = expected.select(step(pl.col("id"), pl.col("s"), n))
    expected = expected.with_columns(total=pl.col("id").sum())
    view = db.create_view("v", t.select(chains, total=chains[0].sum().fill_nan(0)))
    assert (view.columns, view.rows()) == (expected.columns, expected.rows())


def test_files_hold_the_rows(t, tmp_path):
    frame = t.select("id", "s", "f", "d", pair=ev.concat_list("id", 7))
    expected = frame.to_polars()
    frame.write_parquet(tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == expected.rows()
    frame.write_csv(tmp_path / "t.csv", escape_formulas=False)
    read = pl.read_csv(tmp_path / "t.csv", try_parse_dates=True)
    assert read.drop("pair").rows() == expected.drop("pair").rows()
    assert read["pair"][0] == "[0, 7]"
    frame.write_ndjson(tmp_path / "t.ndjson")
    lines = (tmp_path / "t.ndjson").read_text(encoding="utf-8").splitlines()
    assert list(map(json.loads, lines)) == expected.cast({"d": pl.String}).to_dicts()
    assert len(list(tmp_path.iterdir())) == 3


def test_a_file_that_cannot_be_written(t, tmp_path):
    with pytest.raises(ev.StorageError, match="absent"):
        t.write_csv(tmp_path / "absent" / "t.csv")


def test_csv_keeps_text_from_running_as_a_formula(db, tmp_path):
    table = db.create_table("t", {"=name": ["=1+1", "@x", "a=b"], "n": [-1, 2, 3]}).sort("n")
    table.write_csv(path := tmp_path / "out.csv")
    lines = path.read_text().replace('"', "").split()
    assert lines == ["'=name,n", "'=1+1,-1", "'@x,2", "a=b,3"]
    table.write_csv(path, escape_formulas=False)
    assert path.read_text().split()[1] == '"=1+1",-1'


TOKYO = pl.Datetime("us", "Asia/Tokyo")


@pytest.mark.parametrize(
    "expression",
    [
        lambda m: m.col("s").str.strptime(TOKYO, "%Y-%m-%d %H:%M").dt.epoch("s"),
        lambda m: m.col("s").str.strptime(TOKYO, "%Y-%m-%d %H:%M").dt.hour(),
        lambda m: m.col("ts").cast(TOKYO).dt.hour(),
        lambda m: m.col("ts").cast(pl.Datetime("ms")),
        lambda m: m.col("r") == 0.1,
        lambda m: m.col("r") > 0.1,
        lambda m: m.col("r") < 1e300,
        lambda m: m.col("r").is_between(0.1, 0.1),
        lambda m: m.col("r").replace(0.1, 0),
        lambda m: m.concat_str("r", m.lit(1234567.891)),
        lambda m: m.col("j").str.json_path_match("$.a[*]"),
        lambda m: m.col("l").list.concat(["s", "j"]),
    ],
)
def test_arguments_that_carry_more_than_a_sql_type_or_value(db, expression):
    columns = {"s": "2024-01-01 09:00", "j": '{"a": [10, 20]}', "l": ["x"], "r": 0.1}
    moment = dt.datetime(2024, 1, 1, 0, 0, 0, 123456)
    frame = pl.DataFrame([columns | {"ts": moment}], schema_overrides={"r": pl.Float32})
    view = db.create_view("v", db.create_table("t", frame).select(expression(ev)))
    assert view.rows() == frame.select(expression(pl)).rows()

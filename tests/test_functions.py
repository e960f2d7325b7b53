"""Every example of the function reference, and corners beside them, against DuckDB."""

import contextlib
import math
import re
import runpy
import struct
from pathlib import Path

import duckdb
import pytest
from oracle import assert_same_rows

import everview as ev

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate_functions.py"))
FUNCTIONS = GENERATOR["functions"]()
NOT_IN_DUCKDB = {
    "clip",
    "floor_div",
    "floor_mod",
    "parse_integer",
    "regexp_group",
    "round_scaled",
    "quantile_lower",
    "quantile_higher",
    "quantile_nearest",
}
SHARED = [function for function in FUNCTIONS if function.names[0] not in NOT_IN_DUCKDB]
CORNERS = Path(__file__).with_name("function_corners.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="module")
def engines():
    with ev.connect() as db, duckdb.connect(config={"threads": 1}) as duck:
        duck.execute("SET TimeZone = 'UTC'")
        yield db, duck


def described(expression):
    return f"CAST(({expression}) AS VARCHAR), typeof({expression})"


def comparable(rows):
    """Rows of text and type, without the differences that the reference lists."""
    kept = []
    for text, ty in rows:
        ty = re.sub(r"HUGEINT|DECIMAL\(38,0\)", "BIGINT", ty.replace('"', ""))
        kept.append((float(text) if text and ty == "DOUBLE" else text, ty))
    return kept


def assert_agree(engines, query):
    db, duck = engines
    try:
        expected = duck.execute(query).fetchall()
    except duckdb.Error:
        with pytest.raises((ev.PlanError, ev.DataError)):
            db.sql(query).rows()
    else:
        assert_same_rows(comparable(db.sql(query).rows()), comparable(expected))
        # A definition's calls are checked as an opening would check them.
        db.sql(f"CREATE OR REPLACE VIEW defined AS SELECT count(*) FROM ({query})")


def name_and_arguments(example):
    """The parts of an example that is one plain call."""
    call = re.fullmatch(r"(\w+)\((.+)\)", example)
    if not call or re.search(r"lambda| AS |^try", example):
        return None, []
    arguments, depth = [""], 0
    for token in re.findall(r"'[^']*'|.", call[2]):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += token
    return call[1], arguments


def test_the_page_is_current():
    stored = GENERATOR["PAGE"].read_text(encoding="utf-8")
    assert stored == GENERATOR["page"](), "run docs/generate_functions.py"


@pytest.mark.parametrize("function", SHARED, ids=lambda function: function.names[0])
def test_example(engines, function):
    db, duck = engines
    query = function.query(described(function.example))
    assert_same_rows(comparable(db.sql(query).rows()), comparable(duck.execute(query).fetchall()))


@pytest.mark.parametrize(
    "function",
    [it for it in SHARED if it.signatures and name_and_arguments(it.example)[0]],
    ids=lambda function: function.names[0],
)
def test_example_from_columns_with_nulls(engines, function):
    """The arguments come from a table, all at once and one at a time. Each is NULL in some row."""
    db, duck = engines
    name, arguments = name_and_arguments(function.example)
    positions = range(len(arguments))
    columns = [f"CASE WHEN n <> {i} THEN {arguments[i]} END AS c{i}" for i in positions]
    numbers = ", ".join(f"({n})" for n in range(-1, len(arguments)))
    for engine in engines:
        engine.sql(
            f"CREATE OR REPLACE TABLE t AS SELECT {', '.join(columns)} FROM (VALUES {numbers}) v(n)"
        )
    for varying in {tuple(positions), *((i,) for i in positions)}:
        call = f"{name}({', '.join(f'c{i}' if i in varying else arguments[i] for i in positions)})"
        query = f"SELECT {described(call)} FROM t"
        with contextlib.suppress(duckdb.Error):  # it wants a constant there, or no NULL
            expected = duck.execute(query).fetchall()
            try:
                assert_same_rows(comparable(db.sql(query).rows()), comparable(expected))
            except ev.PlanError as error:
                assert "must be a constant" in str(error)


@pytest.mark.parametrize("expression", [line for line in CORNERS if line and line[0] != "#"])
def test_corner(engines, expression):
    assert_agree(engines, f"SELECT {described(expression)}")


@pytest.mark.parametrize("ty, layout", [("DOUBLE", "d"), ("FLOAT", "f")])
def test_arithmetic_has_one_nan(ty, layout):
    odd = [struct.unpack("d", struct.pack("Q", bits))[0] for bits in (0xFFFC << 48, 0x7FFA << 48)]
    db = ev.connect()
    db.sql(f"CREATE TABLE t (a {ty}, b {ty})")
    db["t"].insert({"a": [odd[0], odd[1], math.inf] * 23, "b": [odd[1], odd[0], math.inf] * 23})
    query = f"SELECT a - b, (a + b) * 0, a / b, a % b, sqrt(-a)::{ty} FROM t"
    patterns = {struct.pack(layout, value) for row in db.sql(query).rows() for value in row}
    assert patterns == {struct.pack(layout, math.nan)}


@pytest.mark.parametrize(
    "expression",
    [
        "range(n)",
        "generate_series(TIMESTAMP '2024-01-01', TIMESTAMP '2024-01-01' + to_seconds(n), '1s')",
        "repeat('ab', n)",
        "lpad('a', n::INT, 'b')",
        "concat(repeat('a', 2000000), n)",
        "repeat('a', 2000000)",
        "replace(repeat('a', 100000), 'a', repeat('b', 100000))",
    ],
)
def test_a_batch_of_large_values_is_refused(db, expression):
    db.create_table("t", {"n": [50_000_000] * 1000})
    with pytest.raises(ev.LimitError, match="one batch"):
        db.sql(f"SELECT {expression} FROM t").rows()


@pytest.mark.parametrize("template", ["{:.0}", "{:#.0f}"])
def test_a_float_with_no_digits_after_its_point_is_refused(db, template):
    with pytest.raises(ev.DataError, match="does not suit its place"):
        db.sql(f"SELECT format('{template}', 12.5::DOUBLE)").rows()


def test_rows_behind_a_guard_make_nothing(db):
    db.create_table("t", {"n": [1] * 900 + [50_000_000] * 100})
    assert db.sql("SELECT sum(CASE WHEN n < 9 THEN len(range(n)) END) FROM t").rows() == [(900,)]
    assert db.sql("SELECT count(*) FROM t WHERE n < 9 AND len(range(n)) = 1").rows() == [(900,)]


@pytest.mark.parametrize(
    "value", ["DATE 'infinity'", "TIMESTAMP '-infinity'", "[TIMESTAMPTZ 'infinity']"]
)
def test_infinite_times_are_refused_in_arrow(db, engines, value):
    with pytest.raises(ev.DataError, match="infinite"):
        db.create_table("t", engines[1].sql(f"SELECT {value} AS moment"))

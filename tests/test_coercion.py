"""Every mix of some literals and narrow types gives DuckDB's type and value."""

import itertools

import duckdb
import pytest

import everview as ev

TABLE = """CREATE TABLE t AS SELECT
    1::UTINYINT AS small, 9223372036854775808::UBIGINT AS huge, 2::TINYINT AS tiny, -3 AS n"""
OPERANDS = ["NULL", "8", "-3", "300", "'5'", "1.5", "small", "huge", "tiny"]
MIXES = [
    "coalesce({}, {}, {})",
    "[{}, {}, {}][3]",
    "CASE WHEN n = 1 THEN {} WHEN n = 2 THEN {} ELSE {} END",
    "CASE WHEN n = 1 THEN {} WHEN n = 2 THEN {} WHEN n < 0 THEN {} END",
    "{} IN ({}, {})",
    "(SELECT x FROM (VALUES (1, {}), (2, {}), (3, {})) v(i, x) WHERE i = 3)",
    "(SELECT x FROM (SELECT 1 i, {} x UNION SELECT 2, {} UNION SELECT 3, {}) WHERE i = 1)",
]


@pytest.fixture(scope="module")
def engines():
    with ev.connect() as db, duckdb.connect(config={"threads": 1}) as duck:
        db.sql(TABLE)
        duck.execute(TABLE)
        yield db, duck


def differences(engines, form, operands):
    """Where DuckDB has an answer, and everview another."""
    db, duck = engines
    found, compared = [], 0
    for mix in itertools.product(operands, repeat=form.count("{}")):
        query = f"SELECT x::VARCHAR, typeof(x) FROM (SELECT {form.format(*mix)} AS x FROM t)"
        try:
            text, ty = duck.execute(query).fetchone()
        except duckdb.Error:
            continue
        compared += 1
        if db.sql(query).rows() != [(text, ty.replace("HUGEINT", "DECIMAL(38,0)"))]:
            found.append(query)
    assert compared
    return found


@pytest.mark.parametrize("form", MIXES)
def test_three_operands_share_a_type(engines, form):
    assert not differences(engines, form, OPERANDS)


@pytest.mark.parametrize(
    "form", ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "list_append([{}], {})[2]"]
)
def test_a_literal_beside_a_narrow_integer(engines, form):
    assert not differences(engines, form, ["1", "'1'", "small", "tiny", "n"])


def test_a_union_casts_each_branch_once(engines):
    form = "(SELECT min(x) FROM (SELECT {} x UNION ALL SELECT {} UNION ALL SELECT {}))"
    assert not differences(engines, form, ["0.1", "-16777217", "1::FLOAT", "1::DOUBLE"])


def test_text_in_a_union_becomes_json_or_bytes(engines):
    form = "(SELECT min(x) FROM (SELECT {} x UNION ALL SELECT '2'))"
    assert not differences(engines, form, ["1", "'1'::JSON", "'1'::BLOB"])


@pytest.mark.parametrize("expression", ["DATE '2024-01-01' + '5'", "'5' * '2'"])
def test_text_that_could_be_a_number_or_an_interval_is_refused(db, expression):
    with pytest.raises(ev.PlanError, match="does not take arguments"):
        db.sql(f"SELECT {expression}")


def test_tuples_compare_decimals_exactly(db):
    query = "SELECT (1, 0::DECIMAL(38,1)) = (1, 0.001::DECIMAL(38,10))"
    assert db.sql(query).rows() == [(False,)]

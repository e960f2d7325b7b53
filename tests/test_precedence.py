"""Operators group, and literals are read, as DuckDB groups and reads them."""

import random
import re

import duckdb
import pyarrow as pa
import pytest
from oracle import assert_same_rows, tuples

import everview as ev

ARITHMETIC = ["+", "-", "*", "/", "//", "%", "^", "**"]
BITWISE = ["&", "|", "<<", ">>"]
COMPARING = ["=", "==", "<>", "!=", "<", "<=", ">", ">="]
DISTINCT = ["IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
LOGICAL = ["AND", "OR"]
MATCHING = ["LIKE", "NOT LIKE", "ILIKE", "SIMILAR TO", "~", "!~", "~*", "~~", "!~~", "~~*", "^@"]
TESTS = ["IS NULL", "IS NOT NULL", "ISNULL", "NOTNULL", "NOT NULL", "IS TRUE", "IS NOT FALSE"]
MEMBERSHIP = ["IN (1, 2)", "NOT IN (3)", "BETWEEN 1 AND 3", "NOT BETWEEN 1 + 1 AND 4"]
NUMBERS = ["1", "2", "3", "5", "i", "j"]
TEXTS = ["'a'", "'ab'", "'a%'", "'1'", "s"]
ROW = """(SELECT 3 AS i, 2 AS j, 'ab' AS s, true AS t, [4, 1] AS l,
    '{"a": {"b": 1}, "ab": 2}'::JSON AS doc)"""

# Operands, prefixes, infixes and suffixes that often make sense together.
FAMILIES = {
    "arithmetic": ([*NUMBERS, "1.5", "l[2]"], ["-", "+", "@"], ARITHMETIC, ["::INT", "::DOUBLE"]),
    "bits": (NUMBERS, ["-", "~"], [*BITWISE, "+", "-", "*", "%", "||"], ["::BIGINT"]),
    "logic": (
        [*NUMBERS, "t", "false", "NULL::INT"],
        ["NOT", "-"],
        [*COMPARING, *DISTINCT, *LOGICAL * 3, "+", "&"],
        [*TESTS, *MEMBERSHIP, "IN l", "= ANY (l)"],
    ),
    "text": (TEXTS, ["NOT"], [*MATCHING, *["||"] * 8, *LOGICAL, "=", "<"], [*TESTS, "::TEXT"]),
    "json": (["doc"], [], ["||"], ["-> 'a'", "->> 'a'", "-> 'b'", "->> 'b'"]),
    "all": (
        [*NUMBERS, "s", "t"],
        ["-", "~", "NOT"],
        [*ARITHMETIC, *BITWISE, *COMPARING, *DISTINCT, *LOGICAL, *MATCHING, "||"],
        [*TESTS, *MEMBERSHIP],
    ),
}


@pytest.fixture(scope="module")
def agree():
    """Checks that a select item is an error on both sides or on neither, and says which."""
    db, duck = ev.connect(), duckdb.connect()
    for side in (db, duck):
        side.sql(f"CREATE TABLE one AS FROM {ROW}")

    def check(item, named=False):
        query = f"SELECT {item} FROM one"
        try:
            expected = duck.sql(query).to_arrow_table()
        except duckdb.Error as error:
            # Here a true operand of OR, or a false one of AND, outweighs a failing one.
            if isinstance(error, duckdb.ConversionException) and re.search(" (AND|OR) ", item):
                return False
            with pytest.raises(ev.Error):
                pytest.fail(f"{item} should fail, but gives {db.sql(query).rows()}")
            return False
        try:
            found = db.sql(query).to_arrow()
            assert_same_rows(tuples(found), tuples(expected))
            if not pa.types.is_nested(expected.schema[0].type):
                assert found.schema[0].type == expected.schema[0].type
            assert not named or found.column_names == expected.column_names
        except (AssertionError, ev.Error) as error:
            error.add_note(f"in {item}, which DuckDB reads as {expected.column_names[0]}")
            raise
        return True

    return check


def chain(rng, operands, prefixes, infixes, suffixes):
    words = []
    for _ in range(rng.randint(1 if operands == ["doc"] else 2, 4)):
        if prefixes and rng.random() < 0.2:
            words.append(rng.choice(prefixes))
        words.append(rng.choice(operands))
        while rng.random() < (0.6 if operands == ["doc"] else 0.2):
            words.append(rng.choice(suffixes))
        words.append(rng.choice(infixes))
    return " ".join(words[:-1])


def spelling(rng):
    def digits():
        groups = [str(rng.randrange(10 ** rng.randint(1, 6))) for _ in range(rng.randint(1, 3))]
        return rng.choice(["", "", "0"]) + rng.choice(["", "_"]).join(groups)

    number = rng.choice([digits(), f"{digits()}.", f".{digits()}", f"{digits()}.{digits()}"])
    exponent = rng.choice(["", "", "", "e2", "E-3", "e+10", "e400"])
    return rng.choice(["", "", "-", "+", "- -"]) + number + exponent


@pytest.mark.parametrize("family", FAMILIES)
def test_random_chains(agree, family):
    rng = random.Random(family)
    valid = sum(agree(chain(rng, *FAMILIES[family])) for _ in range(150))
    assert valid > 15


def test_random_numbers(agree):
    rng = random.Random(1)
    assert sum(agree(spelling(rng)) for _ in range(150)) > 100


@pytest.mark.parametrize(
    "item",
    [
        "2*3^2",
        "-2^2",
        "2^3^2",
        "1+2||'a'",
        "1|2&4",
        "'a'||1|2",
        "~1+2",
        "s ~ 'x'||'|a'",
        "i ISNULL",
        "x: i+1",
        "doc->'a'",
        "doc->'a'->>'b' = '1'",
        "doc->'a'||'b'",
        "doc->>'b' ISNULL",
        "i IN l",
        "1 | 3 % ~2",
        "i NOT IN [1] = t",
        "position('b' IN s)",
        "i<-1",
        "i--1\n",
        "-i::TEXT::INT",
        "-l[1]",
        "TIMESTAMP '2024-01-01' AT TIME ZONE 'UTC' IS NULL OR t",
    ],
)
def test_grouping_and_names(agree, item):
    assert agree(item, named=True)


@pytest.mark.parametrize(
    "item",
    [
        "2147483647",
        "2147483648",
        "-2147483648",
        "-9223372036854775808",
        "'it''s'",
        r"'a\n'",
        r"e'a\n\''",
        "$$a'b$$",
        "$x$ $$ $x$",
        "TRUE",
        "DATE '2024-02-29'",
        "TIMESTAMP '2024-02-29 01:02:03.5'",
        "INTERVAL 2 DAYS",
        "INTERVAL '90' MINUTE * 2",
        "INTERVAL '1 month 2 hours'",
        "INTERVAL (i) YEAR",
        "[1, 2.5, NULL,]",
        "{'a': 1, b: 'x'}",
    ],
)
def test_literals(agree, item):
    assert agree(item)


@pytest.mark.parametrize(
    "item",
    [
        "1 < 2 < 3",
        "t ISNULL IN (t)",
        "s LIKE s LIKE s",
        "1 + NOT t",
        "i IN (1) + 1",
        "doc->'a' = '1'",
        "1 2",
        "doc->0 AND t",
    ],
)
def test_errors_on_both_sides(agree, item):
    assert not agree(item)

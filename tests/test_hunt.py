"""A short hunt, and checks that the hunt would notice a wrong answer."""

import pytest
from hunt.cases import QUERIES_PER_CASE, case
from hunt.columns import differences
from hunt.findings import examine
from hunt.marks import dialects, optional, ours, part
from hunt.shrinking import shrunk
from hunt.steps import Case, Check, Define, Write
from hunt.trial import faults


@pytest.mark.parametrize("seed", range(8))
def test_random_views_are_right(seed):
    outcomes, tests = examine(seed, shrink_seconds=5)
    assert not tests, "\n".join(tests)
    assert sum(it.result == "compared" for it in outcomes) > QUERIES_PER_CASE / 3


def test_random_columns_are_duckdbs():
    assert list(differences(seed=0)) == []


def test_a_seed_always_gives_the_same_case():
    assert case(0) == case(0) != case(1)


def planted(query, **options):
    rows = Write("INSERT INTO t VALUES " + optional("(1, 5), ") + optional("(2, 6), ") + "(3, 7)")
    table, view = Write("CREATE TABLE t (k INT, x INT)"), Define("v1", query, **options)
    return Case([table, rows, view, Check(with_duckdb=True)])


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        ("SELECT x FROM t", "SELECT x + (k = 2)::INT FROM t", "DuckDB has other rows"),
        ("SELECT x FROM t", "SELECT x FROM t UNION ALL SELECT 5", "DuckDB has other rows"),
        ("FROM t ORDER BY k", "FROM t ORDER BY k DESC", "DuckDB has other rows"),
        ("SELECT x FROM t", "SELECT x::BIGINT FROM t", "DuckDB has other types"),
        ("SELECT (x * 100)::TINYINT FROM t", "SELECT x FROM t", "it fails, but not in DuckDB"),
    ],
)
def test_a_planted_difference_is_found(one, other, reason):
    found = faults(planted(dialects(one, other), is_ordered="ORDER BY" in one))
    assert [fault.reason for fault in found] == [reason]


def test_a_fault_is_shrunk_to_what_causes_it():
    wrong = part("int", "", dialects("x", "x + (k = 2)::INT"))
    value = part("int", "", f"abs({wrong})")
    large = planted(f"SELECT {value}{optional(', k')} FROM t{optional(' WHERE k > 0')}")
    small, _ = shrunk(large, faults(large)[0], seconds=60)
    assert ours(small.steps[1].sql) == "INSERT INTO t VALUES (2, 6), (3, 7)"
    assert ours(small.steps[2].query) == "SELECT x FROM t"

"""Each TPC-H query as a chain gives the rows of its SQL twin, which are DuckDB's."""

import inspect
import random
from pathlib import Path

import duckdb
import pytest
from oracle import assert_same_rows
from tpch import chains, tables

import everview as ev

NUMBERS = range(1, 23)
SQL = dict(
    zip(
        NUMBERS, (Path(tables.__file__).parent / "queries.sql").read_text().split(";"), strict=False
    )
)

# The count is in docs/dataframes.md.
OTHER_HASH = {
    13: "a regular expression for LIKE",
    16: "an anti join for NOT IN, which treats NULL otherwise",
    20: "joins for nested subqueries",
    21: "the semi and anti joins come first",
    22: "the anti join comes last",
}


def load():
    db, duck = ev.connect(), duckdb.connect(config={"threads": 1})
    for name, rows in tables.generate(seed=1).items():
        db.create_table(name, rows)
        duck.from_arrow(rows).create(name)
    return db, duck


def chain(db, number):
    function = getattr(chains, f"q{number}")
    return function(*(db[name] for name in inspect.signature(function).parameters))


@pytest.fixture(scope="module")
def loaded():
    return load()


@pytest.fixture(scope="module")
def changed():
    """Views of the chains, after a third of every table has been replaced."""
    db, duck = load()
    for number in NUMBERS:
        db.create_view(f"q{number}", chain(db, number))
    draw = random.Random(3)
    for name, fresh in tables.generate(seed=2).items():
        key = fresh.column_names[0]
        keys = sorted(set(fresh[key].to_pylist()))
        replaced = draw.sample(keys, len(keys) // 3)
        arrivals = fresh.filter([value in replaced for value in fresh[key].to_pylist()])
        db[name].delete(ev.col(key).is_in(replaced))
        db[name].insert(arrivals)
        duck.execute(f"DELETE FROM {name} WHERE {key} IN ?", [replaced])
        duck.from_arrow(arrivals).insert_into(name)
    return db, duck


def answer(duck, number):
    rows = duck.sql(SQL[number]).fetchall()
    assert rows and None not in rows[0], "the tables must give every query something to find"
    return rows


@pytest.mark.parametrize("number", NUMBERS)
def test_a_chain_and_its_twin_give_duckdbs_rows(loaded, number):
    db, duck = loaded
    ours, twin = chain(db, number), db.sql(SQL[number])
    assert ours.schema == twin.schema
    assert ours.rows() == twin.rows()
    assert_same_rows(twin.rows(), answer(duck, number), ordered=True)


@pytest.mark.parametrize("number", NUMBERS)
def test_a_chain_is_maintained(changed, number):
    db, duck = changed
    assert_same_rows(db[f"q{number}"].rows(), answer(duck, number), ordered=True)


def test_which_chains_share_their_twins_hash(loaded):
    db, _ = loaded
    differing = {n for n in NUMBERS if chain(db, n).plan_hash != db.sql(SQL[n]).plan_hash}
    assert differing == set(OTHER_HASH)

"""Compares one expression, aggregate or window at a time with DuckDB's, on many rows.

A case of the hunt has few rows, so it meets a rare pair of values rarely. This table has every
value of every type, in hundreds of combinations.
"""

import argparse
import contextlib
import itertools
import sys
import time

import everview as ev

from .aggregates import Aggregates
from .answers import Answer
from .dice import Dice
from .expressions import Expressions
from .marks import MAY_FAIL, ours, spans, theirs
from .referee import Referee
from .schema import Schema
from .scope import Column, Scope
from .values import KINDS, TYPES

ROWS, EXPRESSIONS = 200, 500
_EACH_ROW, _EACH_GROUP = "ORDER BY id", "GROUP BY id * id // 500 ORDER BY id * id // 500"
_COLUMNS = [Column(f"c{number}", ty.kind) for number, ty in enumerate(TYPES)]


def differences(seed):
    """Each expression on which the engines differ, cut down, with a row that shows it."""
    dice = Dice(seed)
    expressions = Expressions(dice, Schema(dice, 30))
    with ev.connect(threads=1) as db, contextlib.closing(Referee()) as referee:
        table = _table(dice)
        db.sql(table)
        referee.execute(table)
        for _ in range(EXPRESSIONS):
            text, rest = _column(dice, expressions)
            if MAY_FAIL not in text and (whole := _difference(db, referee, text, rest)):
                parts = sorted((text[it.start : it.end] for it in spans(text)), key=len)
                found = (_difference(db, referee, part, _EACH_ROW) for part in parts)
                yield next(filter(None, found), whole)


def _column(dice, expressions):
    """An item of a select list, and the clauses that follow FROM."""
    kind = dice.pick(*KINDS, "int", "whole", "decimal", "float", "text", "bool", "rough")
    if dice.chance(0.6):
        return expressions.of(kind, Scope(_COLUMNS), dice.pick(1, 2, 2, 3)), _EACH_ROW
    aggregates = Aggregates(dice, expressions)
    if dice.chance(0.5):
        return aggregates.aggregate(Scope(_COLUMNS), kind).text, _EACH_GROUP
    own = [column for column in _COLUMNS if column.kind == kind]
    scope = Scope([*own, *dice.sample(_COLUMNS, 4), Column("id", "int")])
    return aggregates.windows(scope, [kind])[0].text, _EACH_ROW


def _table(dice):
    def column(ty):
        values = ", ".join(ty.literal(value) for value in [*ty.values, "NULL"])
        positions = [dice.randint(1, len(ty.values) + 1) for _ in range(ROWS)]
        return f"[{values}][{positions}[id + 1]]"

    columns = (f"{column(ty)} AS {it.text}" for ty, it in zip(TYPES, _COLUMNS, strict=True))
    return f"CREATE TABLE t AS SELECT id, {', '.join(columns)} FROM range({ROWS}) AS r(id)"


def _difference(db, referee, text, rest):
    query = f"SELECT {text} AS x FROM t {rest}"
    if isinstance(expected := referee.answer(theirs(query)), Exception):
        return None
    try:
        found = Answer(db.sql(ours(query)).to_arrow())
    except ev.Error as error:
        return f"{ours(query)}\n    {error}"
    if not found.has_types_of(expected):
        return f"{ours(query)}\n    {found.schema.types} here, {expected.schema.types} in DuckDB"
    if (row := found.first_unlike(expected)) is None:
        return None
    return f"{ours(query)}\n    row {row}: {found.rows[row]} here, {expected.rows[row]} in DuckDB"


def main():
    parser = argparse.ArgumentParser(prog="python -m hunt.columns", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first table; the next adds 1")
    parser.add_argument("--seconds", type=float, default=60, help="after which none begins")
    given = parser.parse_args()
    deadline, faults = time.monotonic() + given.seconds, 0
    for tables, seed in enumerate(itertools.count(given.seed), 1):
        for difference in differences(seed):
            faults += 1
            print(f"{seed}: {difference}", flush=True)
        if time.monotonic() > deadline:
            print(f"{faults} differences in {tables * EXPRESSIONS} expressions")
            return faults > 0


if __name__ == "__main__":
    sys.exit(main())

"""Assertions for unit tests of views. Each fails with an `AssertionError` that lists the rows.

>>> import everview as ev
>>> from everview import testing
>>> db = ev.connect()
>>> sales = db.create_table("sales", {"amount": [1, 2]})
>>> total = db.create_view("total", "SELECT sum(amount) FROM sales")
>>> with testing.assert_change(total, removed=[(3,)], added=[(7,)]):
...     _ = sales.insert({"amount": [4]})
>>> testing.check_view(total, lambda: [(sum(n for (n,) in sales.rows()) or None,)])
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol

import pyarrow as pa

from everview._errors import PlanError
from everview._frame import Frame
from everview._scratch import scratch_database
from everview._table import Table
from everview._view import View

__all__ = ["assert_change", "assert_rows", "check_view"]


class _Dataframe(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


_Rows = _Dataframe | Mapping[str, Any] | Iterable[Sequence[Any] | Mapping[str, Any]]
_Bag = Counter["_Row"]
_ROWS_LISTED = 10


class _Row:
    """A row that can be counted. NaN equals NaN."""

    def __init__(self, values: Iterable[Any], decimals: int | None) -> None:
        self._values = tuple(values)
        self._key = _comparable(self._values, decimals)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Row) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self._values)


class _Undo(Exception):
    """Rolls a transaction back."""


def assert_rows(frame: Frame, expected: _Rows, *, decimals: int | None = None) -> None:
    """Asserts that `frame` has just these rows, as often as they are given, in any order.

    Args:
        expected: Tuples or dicts, a dict of columns, or a frame of any library. Names must match.
        decimals: Round floats and decimals to so many places before comparing them.
    """
    __tracebackhide__ = True
    _require_equal("rows", *(_bag(it, frame.columns, decimals) for it in (frame, expected)))


@contextmanager
def assert_change(
    view: View, *, added: _Rows = (), removed: _Rows = (), decimals: int | None = None
) -> Iterator[None]:
    """Asserts that a block's writes add and remove just these rows of `view`, and by default none.

    An updated row is both removed and added. Views are then compared with their recomputation.
    """
    __tracebackhide__ = True
    before = _bag(view, view.columns, decimals)
    yield
    after = _bag(view, view.columns, decimals)
    _require_equal("added rows", after - before, _bag(added, view.columns, decimals))
    _require_equal("removed rows", before - after, _bag(removed, view.columns, decimals))
    view._sessions.current().verify()


def check_view(
    view: View,
    expected: Callable[[], _Rows] | None = None,
    *,
    tables: Sequence[Table | str] | None = None,
    steps: int = 50,
    seed: int = 0,
    decimals: int | None = None,
) -> None:
    """Deletes and restores the tables' rows at random, and checks `view` after each step.

    It starts with the tables as they are, then empties each in turn, and at the end undoes it all.
    Each time the view must be readable, and equal its recomputation.

    Args:
        expected: Gives the rows that the view should have, from the tables as they then are.
        tables: Those to change, or their names; by default all.
        steps: The number of random changes.
    """
    __tracebackhide__ = True
    sessions = view._sessions
    given = sessions.current().tables() if tables is None else tables
    chosen = [Table(sessions, it) if isinstance(it, str) else it for it in given]
    with suppress(_Undo), sessions.transaction():
        samples = [sample for table in chosen if (sample := _Sample(table)).present]
        if not samples:
            raise PlanError("check_view needs tables with rows to change\nhint: Insert a few.")
        for step in _steps(samples, steps, random.Random(seed)):
            try:
                view.to_arrow()
                sessions.current().verify()
                if expected is not None:
                    assert_rows(view, expected(), decimals=decimals)
            except Exception as error:
                error.add_note("\n".join([f"At step {step} of seed {seed}:", *map(str, samples)]))
                raise
        raise _Undo


class _Sample:
    """A table's original rows, and which of them it has now."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._rows = table.to_arrow()
        self.positions = range(len(self._rows))
        self.present = set(self.positions)

    def toggle(self, positions: Sequence[int]) -> None:
        weights = pa.array([-1 if it in self.present else 1 for it in positions])
        self._table.apply(self._rows.take(list(positions)).append_column("_weight", weights))
        self.present ^= set(positions)

    def __str__(self) -> str:
        rows = _bag(self._table, self._table.columns, None)
        return "\n".join([f"{self._table.name}{':' if rows else ' is empty'}", *_listed("", rows)])


def _steps(samples: list[_Sample], steps: int, chance: random.Random) -> Iterator[int]:
    """Makes each change, and gives its number."""
    yield 0
    for step, sample in enumerate(samples, 1):
        sample.toggle(sample.positions)
        yield step
        sample.toggle(sample.positions)
    for step in range(steps):
        for sample in chance.sample(samples, chance.randint(1, len(samples))):
            count = chance.choice([1, chance.randint(1, len(sample.positions))])
            sample.toggle(chance.sample(sample.positions, count))
        yield 1 + len(samples) + step


def _bag(rows: _Rows, columns: list[str], decimals: int | None) -> _Bag:
    def values(row: Sequence[Any] | Mapping[str, Any]) -> Iterable[Any]:
        if isinstance(row, str | bytes) or not isinstance(row, Iterable):
            raise TypeError(f"a row is a tuple or a dict, not {row!r}")
        if not isinstance(row, Mapping):
            return row
        _require_columns(row, columns)
        return [row[name] for name in columns]

    if isinstance(rows, Frame):
        _require_columns(rows.columns, columns)
        positions = [rows.columns.index(name) for name in columns]
        return Counter(_Row((row[it] for it in positions), decimals) for row in rows.rows())
    if isinstance(rows, Mapping) or hasattr(rows, "__arrow_c_stream__"):
        # Through a table, so that its values take the same Python types as a frame's.
        with scratch_database() as db:
            return _bag(db.create_table("expected", rows), columns, decimals)
    return Counter(_Row(values(row), decimals) for row in rows)


def _require_columns(given: Iterable[str], columns: list[str]) -> None:
    if set(given) != set(columns):
        raise AssertionError(f"the columns are {columns}, but {list(given)} were expected")


def _comparable(value: Any, decimals: int | None) -> Hashable:
    match value:
        case float() | Decimal() if math.isnan(value):
            return (float, "nan")
        case float() | Decimal() if math.isfinite(value):
            # As it is written, so that the float 1.1 equals the decimal 1.10.
            exact = Fraction(value if value == int(value) else str(value))
            return exact if decimals is None else round(exact, decimals)
        case list() | tuple():
            return tuple(_comparable(it, decimals) for it in value)
        case dict():
            return frozenset(_comparable(item, decimals) for item in value.items())
    plain: Hashable = value
    return plain


def _require_equal(what: str, found: _Bag, expected: _Bag) -> None:
    __tracebackhide__ = True
    if found != expected:
        lines = [*_listed("missing ", expected - found), *_listed("unexpected ", found - expected)]
        raise AssertionError("\n".join([f"the {what} differ", *lines]))


def _listed(label: str, rows: _Bag) -> list[str]:
    lines = [f"  {label}{row}" + f" × {count}" * (count > 1) for row, count in rows.items()]
    left_out = len(lines) - _ROWS_LISTED
    return lines[:_ROWS_LISTED] + [f"  … and {left_out:,} more"] * (left_out > 0)

"""A column of text becomes values by the first of its readings that fits all of it.

Nothing rests on a sample. Each batch strikes off the readings that it does not fit, in any order
and on any thread, and what was converted by a reading that is struck off later is read again.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

Convert = Callable[[pa.Array], pa.Array]
"""Raises `ValueError` unless every value fits."""

Convention = tuple[str, object]
"""An option, and its value."""


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to read text as a type."""

    type: pa.DataType
    convert: Convert
    is_neutral: bool = False
    """Whether later readings of this type agree with it on all that it accepts."""
    convention: Convention | None = None
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Doubt:
    """Why a reading that fits is not enough, unless the rest of the file settles `option`."""

    option: str
    problem: str
    hint: str
    beyond_doubt: Reading
    """It refuses just the values that are in doubt."""
    usual: object = None
    """The option's value if nothing speaks against it."""


class MisfitError(Exception):
    """The value at `row` cannot be read."""

    def __init__(self, row: int, value: str, problem: str, hint: str | None = None) -> None:
        self.row, self.hint = row, hint
        self.problem = f"{value if len(value) <= 60 else value[:60] + '…'!r} {problem}"


TEXT = Reading(pa.string(), lambda texts: texts)
_TRIAL_ROWS = 16


class Column:
    """What is known so far of how to read one column. If `TEXT` is a reading, it is the last."""

    def __init__(self, readings: Sequence[Reading], problem: str = "", hint: str = "") -> None:
        self._readings, self._problem, self._hint = readings, problem, hint
        self._struck: set[Reading] = set()
        self._used: set[Reading] = set()
        self._has_values = False

    @property
    def reading(self) -> Reading:
        """The first that fits all values so far."""
        left = self._left()
        return TEXT if left[-1] is TEXT and not self._has_values else left[0]

    def is_revised(self) -> bool:
        """Whether some values since `begin` were read in a way that has since been ruled out."""
        now = self.reading
        return any(
            used is not now and not (used.is_neutral and used.type == now.type)
            for used in self._used.copy()
        )

    def begin(self) -> None:
        self._used.clear()

    def settle(self, convention: Convention) -> None:
        """Rules out the readings that are in doubt, and those of the other convention."""
        option = convention[0]
        for each in self._readings:
            is_other = each.convention is not None and each.convention[0] == option
            if (is_other and each.convention != convention) or (
                each.doubt is not None and each.doubt.option == option and not is_other
            ):
                self._struck.add(each)

    def refuse(self, doubt: Doubt) -> None:
        """Makes the first value that is in doubt a misfit."""
        self._readings, self._problem, self._hint = [doubt.beyond_doubt], doubt.problem, doubt.hint
        self._struck.clear()

    def convert(self, texts: pa.Array) -> pa.Array:
        left = self._left()
        if texts.null_count == len(texts):
            return pa.nulls(len(texts), self.reading.type)
        if left[0] is TEXT:
            return self._by(TEXT, texts)
        if pa.types.is_binary(left[0].type):  # as with text, its spaces count and it may be empty
            return self._by(left[0], left[0].convert(texts))
        if left[0] in self._used and (values := _attempt(left[0], texts)) is not None:
            return values
        if self._has_values and left[0].convention and left[-1] is not TEXT:
            left = left[:1]  # earlier values proved it, so one that differs is the misfit
        tidy = pc.utf8_trim_whitespace(texts)
        tidy = pc.if_else(pc.equal(tidy, ""), None, tidy)
        if tidy.null_count == len(tidy):
            reading = self.reading
            return self._by(
                reading, texts if reading is TEXT else pa.nulls(len(tidy), reading.type)
            )
        trial = tidy.drop_null()[:_TRIAL_ROWS]
        for at, reading in enumerate(left):
            if _attempt(reading, trial) is None:
                continue
            if (values := _attempt(reading, texts if reading is TEXT else tidy)) is not None:
                self._struck.update(left[:at])
                self._has_values = True
                return self._by(reading, values)
        row = max(_first_misfit(reading, tidy) for reading in left)
        raise MisfitError(row, texts[row].as_py(), self._problem, self._hint)

    def _by(self, reading: Reading, values: pa.Array) -> pa.Array:
        self._used.add(reading)
        return values

    def _left(self) -> list[Reading]:
        return [reading for reading in self._readings if reading not in self._struck]


def _attempt(reading: Reading, texts: pa.Array) -> pa.Array | None:
    try:
        return reading.convert(texts)
    except (ValueError, ArithmeticError):
        return None


def _first_misfit(reading: Reading, texts: pa.Array) -> int:
    def fails_by(row: int) -> bool:
        start = texts[: row + 1].drop_null()
        return len(start) > 0 and _attempt(reading, start) is None

    return min(bisect.bisect_left(range(len(texts)), True, key=fails_by), len(texts) - 1)


def require(condition: object) -> None:
    """For a `Convert`."""
    if not condition:
        raise ValueError("a value does not fit")


def require_all(texts: pa.Array, pattern: str) -> None:
    require(pc.all(pc.match_substring_regex(texts, f"^(?:{pattern})$"), min_count=0).as_py())


def each_distinct(texts: pa.Array, convert: Callable[[str], object], ty: pa.DataType) -> pa.Array:
    """Converts in Python, once for each distinct value."""
    coded = texts.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), ty).take(coded.indices)


def if_both(first: Convert, second: Convert, shape: str = "") -> Convert:
    """Accepts what both do, provided that it has this `shape`."""

    def convert(texts: pa.Array) -> pa.Array:
        if shape:
            require_all(texts, shape)
        second(texts)
        return first(texts)

    return convert

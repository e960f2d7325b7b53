"""The first rows of a frame as text, which is what every kind of table draws."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from everview._everview import Connection
    from everview._frame import Frame

Row = tuple[str | None, ...]

#: A query's rows are counted this far, which costs hardly more than finding its first few.
_COUNTED_ROWS = 1000
#: A view stores its rows in no useful order, so one that is no larger is shown sorted.
_SORTED_ROWS = 10_000
_SIGNIFICANT_DIGITS = 4
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)")


@dataclass(frozen=True)
class Excerpt:
    """Values are spelled as SQL casts them to text, and NULL is `None`."""

    names: list[str]
    types: list[str]
    rows: list[Row]
    total: int
    """The frame has at least this many rows."""
    is_counted: bool = True
    """Whether it has no more than that."""

    @property
    def is_whole(self) -> bool:
        return self.is_counted and self.total == len(self.rows)

    @property
    def numeric(self) -> list[bool]:
        return [bool(_NUMERIC.fullmatch(each)) for each in self.types]

    @property
    def shape(self) -> str:
        rows = counted(self.total, "row") if self.is_counted else f"{self.total:,}+ rows"
        return f"{rows} × {counted(len(self.names), 'column')}"

    def rounded(self) -> Excerpt:
        """With each column of floats cut to the same few decimals."""
        columns = [
            _rounded(values) if ty in ("FLOAT", "DOUBLE") else values
            for ty, values in zip(self.types, zip(*self.rows, strict=True), strict=False)
        ]
        return replace(self, rows=list(zip(*columns, strict=True)))


def excerpt(frame: Frame, rows: int | None) -> Excerpt:
    """Runs the query for its first `rows` rows, or for all."""
    names, types = frame.columns, frame._query.types()
    if rows is None:
        found = frame.cast(str).rows()
        return Excerpt(names, types, found, len(found))

    def read(connection: Connection) -> Excerpt:
        first, total = connection.glimpse(frame.cast(str)._query, rows)
        is_sorted = frame._title().kind == "View" and (total or 0) <= _SORTED_ROWS
        if first is not None and not is_sorted:
            return Excerpt(names, types, first.tuples(), total or rows, total is not None)
        limit = rows if total is not None else max(rows, _COUNTED_ROWS)
        found = connection.read(frame.head(limit + 1).cast(str)._query).tuples()
        if total is not None:
            return Excerpt(names, types, found[:rows], total)
        return Excerpt(names, types, found[:rows], min(len(found), limit), len(found) <= limit)

    return frame._sessions.at_one_version(read)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _rounded(texts: Row) -> Row:
    numbers = [math.nan if text is None else float(text) for text in texts]
    plain = [number for number in numbers if 1e-4 <= abs(number) < 1e15]
    needed = (_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(it))) for it in plain)
    decimals = max([2, *needed])
    while decimals > 1 and all(round(it, decimals - 1) == round(it, decimals) for it in plain):
        decimals -= 1

    def spelled(text: str | None, number: float) -> str | None:
        if text is None or not math.isfinite(number):
            return text
        if number and number not in plain:
            return f"{number:.3e}"
        return f"{Decimal(text):.{decimals}f}"  # a float would go on with digits of its binary form

    return tuple(map(spelled, texts, numbers))

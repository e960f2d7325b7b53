"""Lengths of time, written as in Polars, and the window frames that they describe."""

from __future__ import annotations

import datetime
import re
from typing import Literal, NamedTuple, TypeAlias, get_args

from everview._arguments import require_choice
from everview._errors import PlanError
from everview._everview import Term

SpanLike: TypeAlias = str | datetime.timedelta
"""A `timedelta`, or text such as `"1mo"` or `"-2d12h"`; on an integer column, `"3i"`."""

Closed: TypeAlias = Literal["left", "right", "both", "none"]

End: TypeAlias = tuple[int, Term] | None
Reach: TypeAlias = tuple[bool, End, End]
"""A window's frame: whether it is by value and not by rows, and its ends as signs and distances."""

DAY = 86_400_000_000
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_DAYS = {"w": 7, "d": 1}
_MICROSECONDS = {"h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_PART = "([0-9]{1,18})(y|q|mo|w|d|h|ms|m|s|us)"


class Span(NamedTuple):
    """A signed length. If it is `integral`, `ticks` count an integer and not microseconds."""

    months: int = 0
    days: int = 0
    ticks: int = 0
    integral: bool = False

    @staticmethod
    def of(span: SpanLike) -> Span:
        """Reads either form."""
        if isinstance(span, datetime.timedelta):
            return _of_microseconds(span // datetime.timedelta(microseconds=1))
        if isinstance(span, str) and re.fullmatch("-?[0-9]{1,18}i", span):
            return Span(ticks=int(span[:-1]), integral=True)
        if not isinstance(span, str) or not re.fullmatch(f"-?({_PART})+", span):
            raise PlanError(
                f"{span!r} is not a span of time\n"
                'hint: Write it like "1mo" or "-2d12h" or, for an integer column, "3i".'
            )
        parts = re.findall(_PART, span)
        months, days, ticks = (
            sum(int(count) * sizes.get(unit, 0) for count, unit in parts)
            for sizes in (_MONTHS, _DAYS, _MICROSECONDS)
        )
        return -Span(months, days, ticks) if span.startswith("-") else Span(months, days, ticks)

    @staticmethod
    def positive(option: str, span: SpanLike) -> Span:
        """Like `of`, for an option that must be a real length."""
        length = Span.of(span)
        if length.length() <= 0:
            raise PlanError(f"{option} must be positive")
        return length

    def __neg__(self) -> Span:
        return Span(-self.months, -self.days, -self.ticks, self.integral)

    def length(self, month: int = 30) -> int:
        """In ticks, if a month has so many days."""
        return (self.months * month + self.days) * DAY + self.ticks

    def term(self) -> Term:
        """As a constant."""
        if self.integral:
            return Term.literal(self.ticks)
        text = f"{self.months} months {self.days} days {self.ticks} microseconds"
        return Term.literal(text).cast("INTERVAL", True)


def rows_between(start: int | None, end: int | None) -> Reach:
    """A frame of rows, counted from the current one. `None` is as far as there are any."""
    first, last = (
        None if at is None else _end(Span(ticks=at, integral=True)) for at in (start, end)
    )
    return False, first, last


def values_within(period: SpanLike, offset: SpanLike | None, closed: Closed) -> Reach:
    """A frame that begins `offset` from the current value, by default so as to end at it."""
    require_choice("closed", closed, get_args(Closed))
    length = Span.positive("the period", period)
    start, end = -length, Span(integral=length.integral)
    if offset is not None:
        start = Span.of(offset)
        if start.months or length.months or start.integral != length.integral:
            raise PlanError("an offset and its period must both be fixed times, or both integers")
        end = _moved(start, length.length())
    # SQL's frames hold both their ends, and no two values are less than a tick apart.
    start = start if closed in ("left", "both") else _moved(start, 1)
    end = end if closed in ("right", "both") else _moved(end, -1)
    return True, _end(start), _end(end)


def _of_microseconds(count: int) -> Span:
    span = Span(0, *divmod(abs(count), DAY))
    return -span if count < 0 else span


def _moved(span: Span, ticks: int) -> Span:
    if span.months or span.integral:
        return Span(span.months, span.days, span.ticks + ticks, span.integral)
    return _of_microseconds(span.length() + ticks)


def _end(span: Span) -> End:
    return (-1, (-span).term()) if span.length() < 0 else (min(span.length(), 1), span.term())

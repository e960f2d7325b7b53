"""The methods of `Expr.dt`."""

from __future__ import annotations

import datetime
from typing import Literal

import pyarrow as pa

from everview._arguments import require_choice
from everview._errors import PlanError
from everview._everview import Term
from everview._expressions.expr import Expr, call
from everview._expressions.spans import DAY, Span, SpanLike
from everview._expressions.time_formats import formatted

_UNITS = {
    Span.of(span): unit
    for span, unit in {
        "1ms": "millisecond",
        "1s": "second",
        "1m": "minute",
        "1h": "hour",
        "1d": "day",
        "1mo": "month",
        "1q": "quarter",
        "1y": "year",
    }.items()
}
_EPOCH, _FIRST_MONDAY = datetime.datetime(1970, 1, 1), datetime.datetime(1970, 1, 5)


class Temporal:
    """Methods on dates, times and intervals. An instant is taken apart in UTC, or in the
    zone that `convert_time_zone` or `replace_time_zone` has just named.

    >>> import datetime, everview as ev
    >>> t = ev.connect().create_table("t", {"day": [datetime.date(2024, 2, 29)]})
    >>> t.select(year=ev.col("day").dt.year(), weekday=ev.col("day").dt.weekday()).rows()
    [(2024, 4)]
    """

    def __init__(self, expr: Expr, zone: str | None = None) -> None:
        self._instant, self._zone = expr, zone
        self._moment = expr if zone is None else call("timezone", zone, expr)._named_like(expr)

    def _like(self, ty: pa.TimestampType) -> Expr:
        """With the unit and the zone of `ty`, which a column's type does not have."""
        moment = self.truncate(f"1{ty.unit}") if ty.unit in ("s", "ms") else self._instant
        return moment if ty.tz in (None, "UTC") else Zoned(moment, ty.tz)

    def year(self) -> Expr:
        """The calendar year."""
        return call("year", self._moment)

    def iso_year(self) -> Expr:
        """The year to which the ISO week belongs."""
        return call("isoyear", self._moment)

    def quarter(self) -> Expr:
        """From 1 to 4."""
        return call("quarter", self._moment)

    def month(self) -> Expr:
        """From 1 to 12."""
        return call("month", self._moment)

    def week(self) -> Expr:
        """The ISO week, from 1 to 53."""
        return call("week", self._moment)

    def day(self) -> Expr:
        """The day of the month."""
        return call("day", self._moment)

    def weekday(self) -> Expr:
        """From 1 on Monday to 7 on Sunday."""
        return call("isodow", self._moment)

    def ordinal_day(self) -> Expr:
        """The day of the year, from 1."""
        return call("dayofyear", self._moment)

    def hour(self) -> Expr:
        """From 0 to 23."""
        return call("hour", self._moment)

    def minute(self) -> Expr:
        """From 0 to 59."""
        return call("minute", self._moment)

    def second(self) -> Expr:
        """From 0 to 59."""
        return call("second", self._moment)

    def millisecond(self) -> Expr:
        """Within the second."""
        return call("millisecond", self._moment) % 1000

    def microsecond(self) -> Expr:
        """Within the second."""
        return call("microsecond", self._moment) % 1_000_000

    def date(self) -> Expr:
        """The date of a timestamp."""
        return self._moment.cast("DATE")

    def time(self) -> Expr:
        """The time of day of a timestamp."""
        return self._moment.cast("TIME")

    def epoch(self, time_unit: Literal["us", "ms", "s", "d"] = "us") -> Expr:
        """Whole units since 1970: `"us"`, `"ms"`, `"s"` or `"d"`."""
        units = {"us": 1, "ms": 1000, "s": 1_000_000, "d": DAY}
        require_choice("time_unit", time_unit, units)
        microseconds = call("epoch_us", self._instant)
        return microseconds if time_unit == "us" else microseconds // units[time_unit]

    def timestamp(self, time_unit: Literal["us", "ms", "s", "d"] = "us") -> Expr:
        """The same as `epoch`."""
        return self.epoch(time_unit)

    def days_in_month(self) -> Expr:
        """From 28 to 31."""
        return call("day", call("last_day", self._moment))

    def is_leap_year(self) -> Expr:
        """Whether the year has 366 days."""
        return call("make_date", self.year(), 12, 31).dt.ordinal_day() == 366

    def month_start(self) -> Expr:
        """The same time on the first day of the month."""
        return self._in_zone(self._moment - call("to_days", (self.day() - 1).cast("INTEGER")))

    def month_end(self) -> Expr:
        """The same time on the last day of the month."""
        days = (self.days_in_month() - self.day()).cast("INTEGER")
        return self._in_zone(self._moment + call("to_days", days))

    def truncate(self, every: SpanLike) -> Expr:
        """The start of the period, such as `"15m"` or `"1mo"`. Weeks start on Monday."""
        span = Span.positive("every", every)
        in_weeks = isinstance(every, str) and "w" in every
        if span.integral or (span.months and (span.days or span.ticks)):
            raise PlanError(f"cannot truncate a time to {every!r}")
        if unit := "week" if every == "1w" else _UNITS.get(span):
            start = call("date_trunc", unit, self._moment)
        else:
            origin = _FIRST_MONDAY if in_weeks else _EPOCH
            start = call("time_bucket", Expr(span.term()), self._moment, origin)
        instant = self._in_zone(start._named_like(self._moment))
        if self._zone is None:
            return instant
        # A time that clocks show twice is read as the later one, which may be yet to come.
        earlier = self._instant - (self._moment - start)
        return Zoned(instant._except(instant > self._instant, earlier), self._zone)

    def offset_by(self, by: SpanLike) -> Expr:
        """Adds a span, such as `"1mo"` or `"-2d12h"`. Days and longer units follow the calendar."""
        span = Span.of(by)
        if self._zone is None:
            return self._moment + Expr(span.term())
        moved = self._instant
        if span.months or span.days:
            moved = self._in_zone(self._moment + Expr(Span(span.months, span.days).term()))
        return Zoned(moved + Expr(Span(ticks=span.ticks).term()), self._zone)

    def to_string(self, format: str | None = None) -> Expr:
        """As text, by a format such as `"%Y-%m"` or else as SQL's cast writes it."""
        if format is None:
            return self._moment.cast(str)
        return formatted(self._moment, format, in_utc=self._zone in (None, "UTC"))

    def strftime(self, format: str) -> Expr:
        """The same as `to_string`."""
        return self.to_string(format)

    def convert_time_zone(self, time_zone: str) -> Expr:
        """The same instant, for the method of `dt` that must follow to see in another zone.

        A column holds instants and no zone. To store local times, follow this with
        `.dt.replace_time_zone(None)`.
        """
        instant = self._instant.cast("TIMESTAMPTZ")
        return instant if time_zone == "UTC" else _Converted(instant, time_zone)

    def replace_time_zone(self, time_zone: str | None) -> Expr:
        """The instant at which clocks in that zone show this time; for `None`, the time itself."""
        local = self._moment.cast("TIMESTAMP")
        if time_zone is None:
            return local
        return Zoned(call("timezone", time_zone, local)._named_like(local), time_zone)

    def total_days(self) -> Expr:
        """The whole days in an interval."""
        return self._total(DAY)

    def total_hours(self) -> Expr:
        """The whole hours in an interval."""
        return self._total(3_600_000_000)

    def total_minutes(self) -> Expr:
        """The whole minutes in an interval."""
        return self._total(60_000_000)

    def total_seconds(self) -> Expr:
        """The whole seconds in an interval."""
        return self._total(1_000_000)

    def total_milliseconds(self) -> Expr:
        """The whole milliseconds in an interval."""
        return self._total(1000)

    def total_microseconds(self) -> Expr:
        """The microseconds in an interval."""
        return call("microseconds of", self._moment)

    def _total(self, microseconds: int) -> Expr:
        return call("//", self.total_microseconds(), microseconds)

    def _in_zone(self, local: Expr) -> Expr:
        return local if self._zone is None else local.dt.replace_time_zone(self._zone)


class Zoned(Expr):
    """An instant whose `dt` works in a time zone."""

    __slots__ = ("_instant", "_zone")

    def __init__(self, instant: Expr, zone: str) -> None:
        super().__init__(instant._term)
        self._instant, self._zone = instant, zone

    @property
    def dt(self) -> Temporal:
        """Methods on the time in that zone."""
        return Temporal(self._instant, self._zone)


class _Converted(Zoned):
    """Has no term, because any use but `dt` would silently lose the zone."""

    __slots__ = ()

    def __init__(self, instant: Expr, zone: str) -> None:
        self._instant, self._zone = instant, zone

    def __repr__(self) -> str:
        return f"{self._instant!r} in {self._zone}"

    def __getattr__(self, name: str) -> Term:
        if name != "_term":
            raise AttributeError(name)
        raise PlanError(
            "a column cannot keep a time zone\n"
            "hint: Follow convert_time_zone with a method of dt; replace_time_zone(None) gives "
            "the local time."
        )

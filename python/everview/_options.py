"""The forms in which the options of databases, tables and views are given."""

import datetime
from collections.abc import Mapping
from typing import TypeAlias

from everview._errors import DataError, PlanError

Moment: TypeAlias = datetime.datetime | datetime.date | str
"""A point in time, or its ISO 8601 text. One with no zone is in UTC."""

Length: TypeAlias = datetime.timedelta | str
"""A length of time: a `timedelta`, or text such as `"90s"` or `"1d12h"`."""

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)


def microseconds_since_1970(moment: Moment) -> int:
    """What the engine takes for `moment`."""
    if isinstance(moment, str):
        try:
            moment = datetime.datetime.fromisoformat(moment)
        except ValueError:
            raise DataError(f"{moment!r} is not a time like '2030-01-31 12:00:00'") from None
    if not isinstance(moment, datetime.date):
        raise DataError(f"the clock takes a datetime, a date or text, not {type(moment).__name__}")
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=datetime.UTC)
    return (moment - _EPOCH) // _MICROSECOND


def length_text(option: str, length: Length) -> str:
    """What the engine takes for `length`, the value of `option`."""
    if isinstance(length, datetime.timedelta):
        return f"{length // _MICROSECOND}us"
    if not isinstance(length, str):
        raise PlanError(f'{option} takes a timedelta or text such as "5s", not {length!r}')
    return length


def retention_text(retention: tuple[str, Length] | None) -> tuple[str, str] | None:
    """What the engine takes for `retention`."""
    match retention:
        case None:
            return None
        case (str(column), length):
            return column, length_text("retention", length)
    raise PlanError(f'retention takes a column and a length, like ("ts", "1d"), not {retention!r}')


def commit_number(version: int) -> int:
    """A version as the extension takes it."""
    if not 0 <= version < 2**63:
        raise PlanError(f"there is no commit {version}")
    return version


def offset_texts(offsets: Mapping[str, str | None] | None) -> list[tuple[str, str | None]]:
    """Each source and its offset, which must be text so that it comes back as it was given."""
    pairs = list((offsets or {}).items())
    for source, offset in pairs:
        if not isinstance(source, str) or not isinstance(offset, str | None):
            raise DataError(f'the offset of "{source}" and its name must be text, not {offset!r}')
    return pairs

"""The forms in which the options of databases and views are given."""

import datetime
from collections.abc import Mapping

from everview._errors import DataError, PlanError


def duration_text(duration: str | datetime.timedelta) -> str:
    """An option's length of time as the extension takes it."""
    if isinstance(duration, datetime.timedelta):
        return f"{duration // datetime.timedelta(microseconds=1)}us"
    return str(duration)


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

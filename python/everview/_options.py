"""The forms in which the options of databases and views are given."""

import datetime

from everview._errors import PlanError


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

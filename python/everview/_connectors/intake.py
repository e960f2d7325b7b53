"""The writes of one commit from a source. A row that is refused is set aside, and the rest go in.

Refused rows are found by halving, so each costs a logarithmic number of statements.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pyarrow as pa

from everview._connectors.job import Rejections
from everview._errors import ConstraintError, DataError, Error
from everview._sessions import Sessions

if TYPE_CHECKING:
    from everview._database import Database

REFUSALS = (DataError, ConstraintError)
_OBJECTIONS = "SELECT error FROM everview_views() WHERE refresh = 'immediate' AND error IS NOT NULL"

Rows: TypeAlias = pa.Table | list[dict[str, Any]]


def refusals(
    sessions: Sessions, count: int, write: Callable[[int, int], object]
) -> Iterator[tuple[int, Error]]:
    """Writes `count` items in order, halving each span that is refused until one item is left."""
    spans = [(0, count)] if count else []
    while spans:
        start, end = spans.pop()
        try:
            with sessions.transaction():
                write(start, end)
        except REFUSALS as error:
            if end - start == 1:
                yield start, error
            else:
                middle = (start + end) // 2
                spans += [(middle, end), (start, middle)]


class Intake:
    """Writes inside a job's transaction. Reads through `db` see what has been written so far."""

    def __init__(self, db: Database, check_stop: Callable[[], None], asks_views: bool) -> None:
        self.db = db
        self.rows = 0
        self.rejections = Rejections()
        self.check_stop = check_stop
        # A view objects only when it is stepped, which is too dear to do after every write.
        self._asks_views = asks_views

    def create(self, table: str, schema: pa.Schema, primary_key: Sequence[str] = ()) -> None:
        """Creates the table unless it exists."""
        self.db.create_table(table, schema, primary_key=primary_key or None, if_not_exists=True)

    def write(
        self, verb: Literal["insert", "upsert", "delete"], table: str, rows: Rows, origin: str
    ) -> list[int]:
        """Calls that method of the table, and gives the indexes of the rows that were refused."""
        method = getattr(self.db.table(table), verb)
        if not isinstance(rows, list):
            method(rows[:0])  # columns that do not fit are no row's fault
        refused = self.sift(len(rows), lambda start, end: method(rows[start:end]))
        for index, error in refused:
            self.reject(origin, _row_text(rows[index : index + 1]), error)
        return [index for index, _ in refused]

    def sift(self, count: int, write: Callable[[int, int], object]) -> list[tuple[int, str]]:
        """Has `write(start, end)` write `count` items in order. Gives those refused, and why."""

        def checked(start: int, end: int) -> None:
            self.check_stop()
            write(start, end)
            if self._asks_views and (objections := self.db.sql(_OBJECTIONS).rows()):
                raise DataError(objections[0][0])

        refused = [(at, str(error)) for at, error in refusals(self.db._sessions, count, checked)]
        self.rows += count - len(refused)
        return refused

    def attempt(self, count: int, write: Callable[[], object]) -> bool:
        """Has `write` write `count` items at once. If they are refused, nothing is written."""
        if self.sift(1, lambda start, end: write()):
            return False
        self.rows += count - 1
        return True

    def reject(self, origin: str, row: str | None, error: str) -> None:
        """Notes something that could not be taken, for `Job.errors` once this has committed."""
        self.rejections.add(origin, row, error)


def _row_text(one: Rows) -> str:
    try:
        (row,) = one if isinstance(one, list) else one.to_pylist()
    except (ValueError, OverflowError):  # such as a date beyond Python's
        return str(one)
    return json.dumps(row, default=str, ensure_ascii=False)

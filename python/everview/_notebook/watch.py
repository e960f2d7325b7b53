"""Draws a frame as a table or a chart, whenever a commit changes it."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

from everview._display.excerpt import Excerpt, Row, excerpt
from everview._display.markup import Marks, html_table
from everview._display.text import text_table
from everview._notebook.charts import as_image
from everview._notebook.live import Drawing

if TYPE_CHECKING:
    from everview._frame import Frame

#: A chart of no more rows is not drawn again while they stay the same.
_COMPARED_ROWS = 1000


class Watcher:
    def __init__(self, frame: Frame, chart: Callable[[Any], object] | None, rows: int) -> None:
        self._frame, self._chart = frame, chart
        self._rows = _COMPARED_ROWS if chart else rows
        self._version: int | None = None
        self._shown: Excerpt | None = None

    def __call__(self) -> Drawing | None:
        sessions = self._frame._sessions
        version = sessions.engine.version()
        if version == self._version:
            return None
        before, self._shown = self._shown, None  # which a failure leaves, to force a drawing
        if sessions.current().in_transaction():
            return self._draw(before)  # of rows that may never be committed
        self._version = version
        with sessions.transaction(read_only=True):
            return self._draw(before)

    def _draw(self, before: Excerpt | None) -> Drawing | None:
        shown = excerpt(self._frame, self._rows)
        title = self._frame._title()._replace(defined=None)
        heading, text = title.as_html(shown.shape), title.as_text(shown.shape)
        if shown == before and (shown.is_whole or self._chart is None):
            drawing = None
        elif self._chart is not None:
            drawing = Drawing(heading, as_image(self._chart(self._frame)), text)
        else:
            table = html_table(shown.rounded(), changes(before, shown) if before else None)
            drawing = Drawing(heading, table, f"{text}\n{text_table(shown.rounded(), 100, 32)}")
        self._shown = shown
        return drawing


def changes(before: Excerpt, after: Excerpt) -> Marks:
    """A new row is taken for an edit of the departed one that begins most like it, if any does."""
    width = len(after.names)
    old = Counter(before.rows if before.names == after.names else [])
    arrived = []
    for at, row in enumerate(after.rows):
        if old[row]:
            old[row] -= 1
        else:
            arrived.append((at, row))
    departed = sorted(+old, key=_order)
    formers = [_most_alike(row, departed) for _, row in arrived]
    heirs = Counter(formers)
    marks = {}
    for (at, row), former in zip(arrived, formers, strict=True):
        if former is None and len(before.rows) == len(after.rows) == 1 and departed:
            former = before.rows[0]  # totals have no key
        if _has_moved_up(before, after, at) and (former != before.rows[at] or heirs[former] > 1):
            continue
        marks[at] = frozenset(it for it in range(width) if not former or former[it] != row[it])
    return marks


def _has_moved_up(before: Excerpt, after: Excerpt, at: int) -> bool:
    """Whether deletions account for a new row in this place: it was there, but out of sight."""
    deleted = before.total - after.total if before.is_counted else 0
    return not before.is_whole and len(before.rows) - deleted <= at < len(before.rows)


def _most_alike(row: Row, ordered: list[Row]) -> Row | None:
    """The one that shares the longest beginning with `row`, which is next to it in order."""

    def shared(other: Row) -> int:
        return sum(takewhile(bool, map(eq, row, other)))

    at = bisect(ordered, _order(row), key=_order)
    return max(filter(shared, ordered[max(at - 1, 0) : at + 1]), key=shared, default=None)


def _order(row: Row) -> list[tuple[bool, str]]:
    return [(value is None, value or "") for value in row]

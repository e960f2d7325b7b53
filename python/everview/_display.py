"""A frame's first rows as plain text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from everview._errors import Error

if TYPE_CHECKING:
    from everview._frame import Frame

_ROWS = 10
_COLUMNS = 12
_CELL_WIDTH = 30


def preview(frame: Frame, title: str) -> str:
    """Runs the query. A failure is shown and not raised, since debuggers call `repr` unasked."""
    try:
        names, types = frame.columns, frame._query.types()
        first = frame.head(_ROWS + 1).drop(names[_COLUMNS:])
        rows = first.cast(str).rows()
    except Error as error:
        return f"<{title}: {error}>"
    lines = [names[:_COLUMNS], types[:_COLUMNS], *rows[:_ROWS]]
    cells = [[_cell(value) for value in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(2, ["-" * width for width in widths])
    text = [title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)]
    if len(rows) > _ROWS:
        text.append("… more rows")
    if len(names) > _COLUMNS:
        text.append(f"… {len(names) - _COLUMNS} more columns")
    return "\n".join(text)


def _cell(value: str | None) -> str:
    text = "NULL" if value is None else value[: _CELL_WIDTH + 1]
    text = text if text.isprintable() else repr(text)[1:-1]
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"

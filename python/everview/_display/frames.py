"""What `repr` and a notebook show of a frame."""

from __future__ import annotations

from typing import TYPE_CHECKING

from everview._display.excerpt import excerpt
from everview._display.text import printable, text_table
from everview._errors import Error

if TYPE_CHECKING:
    from everview._frame import Frame

_ROWS = 10


def as_text(frame: Frame, title: str) -> str:
    """Runs the query. A failure is shown and not raised, since debuggers call `repr` unasked."""
    try:
        shown = excerpt(frame, _ROWS).rounded()
    except Error as error:
        return f"<{printable(title)}: {error}>"
    return f"{printable(title)}: {shown.shape}\n{text_table(shown, 100, 32)}"

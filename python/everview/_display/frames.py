"""What `repr` and a notebook show of a frame."""

from __future__ import annotations

import shutil
import sys
from typing import TYPE_CHECKING, NamedTuple

from everview._display.excerpt import Excerpt, counted, excerpt
from everview._display.markup import badge, failure, heading, html_table, quiet, styled
from everview._display.shell import display, is_notebook
from everview._display.text import printable, text_table
from everview._errors import Error

if TYPE_CHECKING:
    from everview._frame import Frame
    from everview._view import View

_ROWS = 10
_CELL_WIDTH = 32
#: Where no terminal tells.
_WIDTH = 100


class Title(NamedTuple):
    kind: str
    name: str = ""
    defined: tuple[str, str] | None = None
    """The outcome and the reason of the call that gave a view."""

    def as_text(self, detail: str) -> str:
        outcome, reason = self._outcome()
        lines = [f"{self.kind} {self.name}".strip() + (outcome and f" ({outcome})") + f": {detail}"]
        return "\n".join(map(printable, lines + reason.splitlines()))

    def as_html(self, detail: str, *more: str) -> str:
        outcome, reason = self._outcome()
        details = (quiet(detail), outcome and badge(outcome), *map(quiet, reason.splitlines()))
        return heading(self.kind, self.name, *details, *more)

    def _outcome(self) -> tuple[str, str]:
        outcome, reason = self.defined or ("", "")
        return outcome, "" if outcome == "created" else reason


def as_text(frame: Frame) -> str:
    return _text(frame._title(), _first_rows(frame))


def as_bundle(frame: Frame) -> dict[str, str]:
    """Text and HTML from one run of the query."""
    title, shown = frame._title(), _first_rows(frame)
    if isinstance(shown, Error):
        html = heading(title.kind, title.name) + failure(str(shown))
    else:
        html = title.as_html(shown.shape) + html_table(shown)
    return {"text/plain": _text(title, shown), "text/html": styled(html)}


def announce(view: View) -> None:
    """Prints a line on a definition, which then need not show with the view's rows."""
    title, view._news = Title("View", view.name, (view.outcome, view.reason)), None
    detail = counted(view.status.rows, "row")
    if is_notebook():
        display(title.as_text(detail), styled(title.as_html(detail)))
    else:
        print(title.as_text(detail))


def _first_rows(frame: Frame) -> Excerpt | Error:
    """A failure is shown and not raised, since debuggers call `repr` unasked."""
    try:
        return excerpt(frame, _ROWS).rounded()
    except Error as error:
        return error


def _text(title: Title, shown: Excerpt | Error) -> str:
    if isinstance(shown, Error):
        return f"<{Title(title.kind, title.name).as_text(' '.join(str(shown).splitlines()))}>"
    is_terminal = sys.stdout is sys.__stdout__ and sys.stdout and sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if is_terminal else _WIDTH
    return f"{title.as_text(shown.shape)}\n{text_table(shown, width, _CELL_WIDTH)}"

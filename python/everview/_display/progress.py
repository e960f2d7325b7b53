"""The bar that the extension has drawn while a call that has taken a second goes on."""

import os
import sys
import uuid
from contextlib import suppress

from everview._display.excerpt import counted
from everview._display.markup import escaped, quiet, styled
from everview._display.shell import display, is_notebook
from everview._display.text import fitted

_SECONDS_BETWEEN_DRAWINGS = 0.1
#: Work is left when all the input has been read.
ALL_READ = 0.99
#: The part of the bar that goes to and fro when nobody knows how much is left.
_SHUTTLE = 0.25
_PLACES = 24
_CLEAR_LINE = "\r\x1b[K"


class _Terminal:
    def draw(self, start: float, end: float, task: str, figures: str) -> None:
        first, last = round(start * _PLACES), round(end * _PLACES)
        bar = ("─" * first + "█" * (last - first)).ljust(_PLACES, "─")
        with suppress(OSError, ValueError):  # the terminal has gone, or the stream is closed
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            self._write(fitted(f"{bar} {figures}  {task}", columns - 1))

    def erase(self) -> None:
        self._write("")

    def _write(self, line: str) -> None:
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


class _Notebook:
    def __init__(self) -> None:
        self._id = uuid.uuid4().hex
        display("", "", self._id)

    def draw(self, start: float, end: float, task: str, figures: str) -> None:
        track = "display:inline-block;width:220px;height:6px;border-radius:3px"
        done = f"display:block;margin-left:{start:.1%};width:{end - start:.1%};height:100%"
        bar = (
            f'<span role="progressbar" style="{track};background:var(--ev-rule)">'
            f'<span style="{done};border-radius:3px;background:var(--ev-blue)"></span></span>'
        )
        line = f'<div class="ev-heading">{bar} {escaped(task)} {quiet(figures)}</div>'
        display(f"{fitted(task, None)} {figures}", styled(line), self._id, update=True)

    def erase(self) -> None:
        display("", "", self._id, update=True)


_bar: _Terminal | _Notebook | None = None
_drawn_at = 0.0


def draw(what: str, rows: int | None, fraction: float | None, seconds: float) -> None:
    global _bar, _drawn_at
    if _bar is None:
        if is_notebook():
            _bar = _Notebook()
        elif _is_terminal():
            _bar = _Terminal()
        else:
            return
    elif seconds - _drawn_at < _SECONDS_BETWEEN_DRAWINGS:
        return
    _drawn_at = seconds
    task = what if rows is None else f"{what} {counted(rows, 'row')}"
    if fraction is None:
        start = abs(seconds % 2 - 1) * (1 - _SHUTTLE)
        _bar.draw(start, start + _SHUTTLE, task, f"{seconds:.0f} s")
    else:
        fraction = min(fraction, ALL_READ)
        _bar.draw(0, fraction, task, f"{fraction:.0%} · {seconds:.0f} s")


def erase() -> None:
    global _bar
    bar, _bar = _bar, None
    if bar is not None:
        with suppress(Exception):  # the call has taken effect, and an error would deny that
            bar.erase()


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False

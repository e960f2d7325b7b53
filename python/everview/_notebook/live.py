"""An output that redraws itself.

Python makes all the HTML, and the browser only swaps it in. A thread polls for it, so writers do
nothing for an output, and commits that come faster than it draws are shown as one.
"""

import atexit
import sys
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from everview._display.markup import badge, failure, styled
from everview._display.shell import display, is_notebook, shell
from everview._errors import Error
from everview._sessions import Sessions

try:
    import anywidget
    import traitlets
except ImportError as missing:
    raise ImportError('live output needs anywidget: pip install "everview[notebook]"') from missing

_LEAST_PAUSE = 0.25
#: It rests this many times as long as drawing took.
_REST = 4
_SECONDS_BETWEEN_STILLS = 2.0
_FOLDER = Path(__file__).parent


class Drawing(NamedTuple):
    heading: str
    body: str
    text: str
    """What stands for both where there is no HTML."""


#: Gives the next drawing, or `None` if the last one still holds.
Painter = Callable[[], Drawing | None]


class Live(anywidget.AnyWidget):
    """Follows commits until `stop` is called, its cell is run again or its database is closed."""

    _esm = (_FOLDER / "live.js").read_text("utf-8")
    _css = (_FOLDER / "live.css").read_text("utf-8")
    _html = traitlets.Unicode().tag(sync=True)
    _still_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, paint: Painter, sessions: Sessions) -> None:
        self._drawing = paint() or Drawing("", "", "")
        self._problem = ""
        self._stopping = threading.Event()
        self._still: str | None = None
        super().__init__(_html=self._framed("live"), _still_id=f"ev-{uuid.uuid4().hex}")
        # Widgets are kept for good. So only the thread holds the database, and lets go as it ends.
        self._thread = _thread_class()(
            target=self._follow, args=(paint, sessions), name="everview live", daemon=True
        )
        if is_notebook():
            self._cell = shell().parent_header.get("metadata", {}).get("cellId")
            shell().events.register("pre_run_cell", self._before_cell)
        # Python's exit would end the thread in the middle of a drawing, which C++ code cannot bear.
        atexit.register(self.stop)
        self._thread.start()

    def stop(self) -> None:
        """Leaves the last picture in place."""
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def __repr__(self) -> str:
        return self._drawing.text

    def _ipython_display_(self) -> None:
        if not is_notebook():
            print(self)
            return
        # A widget dies with its kernel. So a still picture, hidden while it lives, comes after it.
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        shell().display_pub.publish(
            {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}
        )
        self._still = self._as_still()
        display(self._drawing.text, self._still, self._still_id)

    def _before_cell(self, cell: Any) -> None:
        deleted = shell().parent_header.get("metadata", {}).get("deletedCells", [])
        if self._cell is not None and self._cell in (cell.cell_id, *deleted):
            self._stopping.set()
        if self._stopping.is_set():
            shell().events.unregister("pre_run_cell", self._before_cell)

    def _follow(self, paint: Painter, sessions: Sessions) -> None:
        pause, still_due = _LEAST_PAUSE, 0.0
        while not self._stopping.wait(pause):
            # marimo says so when the cell is run again.
            if getattr(self._thread, "should_exit", False) or _is_closed(sessions):
                break
            began = time.monotonic()
            self._redraw(paint)
            self._html = self._framed("live")
            if began >= still_due:
                self._update_still()
                still_due = began + _SECONDS_BETWEEN_STILLS
            pause = max(_LEAST_PAUSE, _REST * (time.monotonic() - began))
        self._stopping.set()
        self._html = self._framed("stopped")
        self._update_still()
        atexit.unregister(self.stop)

    def _redraw(self, paint: Painter) -> None:
        """It goes on after a failure, which a later commit may mend."""
        try:
            if drawing := paint():
                self._drawing, self._problem = drawing, ""
        except Error as error:
            self._problem = str(error)
        except BaseException as error:  # of a chart's function, which may even call `exit`
            self._problem = f"{type(error).__name__}: {error}"

    def _framed(self, state: str | None) -> str:
        heading, body, _ = self._drawing
        top = f'<div class="ev-heading">{heading}{badge(state) if state else ""}</div>'
        return styled(top + (failure(self._problem) if self._problem else body))

    def _as_still(self) -> str:
        # JupyterLab would put an error in the place of a widget whose kernel is gone.
        dead = f".jp-OutputArea-child:has(+ * .{self._still_id}):not(:has(.ev-widget))"
        hiding = f"<style>{dead} {{ display: none; }}</style>"
        return f'<div class="{self._still_id}">{hiding}{self._framed(None)}</div>'

    def _update_still(self) -> None:
        if self._still is not None and (still := self._as_still()) != self._still:
            self._still = still
            display(self._drawing.text, still, self._still_id, update=True)


def _is_closed(sessions: Sessions) -> bool:
    try:
        sessions.current().tables()
    except Error:
        return True
    return False


def _thread_class() -> type[threading.Thread]:
    """Only marimo's own threads may reach its front end."""
    marimo = sys.modules.get("marimo")
    return marimo.Thread if marimo and marimo.running_in_notebook() else threading.Thread

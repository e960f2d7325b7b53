"""What applying a project would do, and doing it."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal, NamedTuple, TypeAlias

from everview._display.progress import ALL_READ
from everview._display.text import printable
from everview._errors import Error
from everview._everview import Definitions, Progress
from everview._project.places import Place
from everview._sessions import Sessions

Action: TypeAlias = Literal["create", "unchanged", "replace", "orphan"]
ProgressCallback: TypeAlias = Callable[[float, str | None], object]

_SECONDS_BETWEEN_REPORTS = 0.1
_LISTED: dict[Action, str] = {"create": "+", "replace": "~", "orphan": "?"}
_COUNTED: dict[Action, str] = {
    "create": "to create",
    "replace": "to replace",
    "unchanged": "unchanged",
    "orphan": "orphaned",
}


class Change(NamedTuple):
    """What a plan does to one view, and why. An orphan is in the database but not the folder."""

    name: str
    """That of the view."""
    action: Action
    """One of `"create"`, `"unchanged"`, `"replace"` and `"orphan"`."""
    reason: str
    """What differs, in words."""


class Plan:
    """A folder's views as `Database.plan` read them. Later edits of the files do not reach it."""

    def __init__(
        self,
        sessions: Sessions,
        definitions: Definitions,
        changes: list[Change],
        places: dict[str, Place],
    ) -> None:
        self._sessions, self._definitions = sessions, definitions
        self._changes, self._places = changes, places

    @property
    def changes(self) -> list[Change]:
        """One for each view, after those that it reads, and then the orphans."""
        return list(self._changes)

    def check(self, *, prune: bool = False) -> None:
        """Raises the `PlanError` that `apply` would raise now. It works on a read-only database."""
        with self._placing_errors():
            self._sessions.current().check_plan(self._definitions, self._dropping(prune))

    def apply(self, prune: bool = False, *, on_progress: ProgressCallback | None = None) -> None:
        """Builds the views while reads and writes go on, and switches to them in one commit.

        If it fails or is interrupted, nothing has changed.

        Args:
            prune: Drop the orphans in that commit.
            on_progress: Called first, and then often on another thread, with the fraction done
                and the view that is being built.
        """
        progress = Progress()
        reporting = _reporting(progress, on_progress) if on_progress else nullcontext()
        with reporting, self._placing_errors():
            self._sessions.current().deploy(self._definitions, self._dropping(prune), progress)

    def _dropping(self, prune: bool) -> list[str]:
        orphans = {name for name, action, _ in self._changes if action == "orphan" and prune}
        return [name for name in self._sessions.current().views() if name in orphans]

    @contextmanager
    def _placing_errors(self) -> Iterator[None]:
        """Puts before an error the place of the first of the project's views that it names."""
        try:
            yield
        except Error as error:
            names = re.findall('"([^"]*)"', str(error).partition("\n")[0].lower())
            if place := next(filter(None, map(self._places.get, names)), None):
                error.args = (f"{place}: {error}",)
            raise

    def __repr__(self) -> str:
        lines = []
        for name, action, reason in self._changes:
            place = self._places.get(name.lower())
            if action in _LISTED:
                lines.append(
                    f"{_LISTED[action]} {action:<8}{name}{f'  ({place})' if place else ''}"
                )
            if action == "replace":
                lines += [f"{'':12}{line}" for line in reason.splitlines()]
        counts = Counter(change.action for change in self._changes)
        counted = [f"{counts[it]} {words}" for it, words in _COUNTED.items() if it in counts]
        return "\n".join([*map(printable, lines), ", ".join(counted) or "no views"])


@contextmanager
def _reporting(progress: Progress, callback: ProgressCallback) -> Iterator[None]:
    """The caller's thread does the work, so that an interrupt reaches it."""
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(_SECONDS_BETWEEN_REPORTS):
            callback(min(progress.fraction(), ALL_READ), progress.view())

    callback(0.0, None)
    reporter = threading.Thread(target=report, name="everview progress", daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()

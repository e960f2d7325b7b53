"""Reading lines from a terminal, with completion and a history of whole statements."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":  # where the console edits lines itself
    import readline

_HISTORY_ENTRIES = 1000
#: Stands for a line break in the file, which has an entry on each line.
_BREAK = "\x01"


class LineEditor:
    def __init__(self, names: Callable[[], Iterable[str]]) -> None:
        self._names = names
        self._completions: list[str] = []
        self._pasted: list[str] = []
        self._history = Path.home() / ".everview_history"
        self._last = ""
        if sys.platform != "win32":
            if "libedit" in (readline.__doc__ or ""):
                readline.parse_and_bind("bind ^I rl_complete")
            else:
                readline.parse_and_bind("tab: complete")
                # Without this, a tab in pasted text would complete a name.
                if os.environ.get("TERM", "dumb") != "dumb":
                    readline.parse_and_bind("set enable-bracketed-paste on")
            readline.set_completer_delims(readline.get_completer_delims() + ".")
            readline.set_completer(self._complete)
            readline.set_auto_history(False)
            for entry in self._saved_entries():
                with suppress(ValueError):  # a crash can leave NULs in the file
                    readline.add_history(entry.replace(_BREAK, "\n"))

    def read(self, prompt: str) -> str:
        """One line, though a paste or the history may give many at once."""
        if not self._pasted:
            self._pasted = input(prompt).split("\n")[::-1]
        return self._pasted.pop()

    def discard(self) -> int:
        """Forgets the rest of a paste, and counts its lines."""
        lines, self._pasted = self._pasted, []
        return sum(bool(line.strip()) for line in lines)

    def remember(self, entry: str) -> None:
        """Appends at once, so that neither a kill nor another shell loses it."""
        if sys.platform != "win32" and entry.strip() and entry != self._last:
            self._last = entry
            line = entry.replace("\n", _BREAK).encode() + b"\n"
            readline.add_history(entry)
            with suppress(OSError), open(self._history, "ab", opener=_privately) as file:
                file.write(line)

    def _saved_entries(self) -> list[str]:
        entries: list[bytes] = []
        with suppress(OSError):
            entries = self._history.read_bytes().splitlines(keepends=True)
            if len(entries) > 2 * _HISTORY_ENTRIES:
                self._history.write_bytes(b"".join(entries[-_HISTORY_ENTRIES:]))
        return [it.decode(errors="replace").rstrip("\n") for it in entries[-_HISTORY_ENTRIES:]]

    def _complete(self, start: str, number: int) -> str | None:
        if number == 0:
            plain = filter(str.isidentifier, self._names())
            self._completions = sorted(it for it in plain if it.lower().startswith(start.lower()))
        return self._completions[number] if number < len(self._completions) else None


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

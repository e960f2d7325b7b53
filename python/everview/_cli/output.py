"""Printing what a statement gives."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from everview._display.excerpt import counted, excerpt
from everview._display.frames import announce
from everview._display.text import printable_lines, text_table
from everview._frame import Frame
from everview._statements import Statement
from everview._view import View

_SHELL_ROWS = 40
_SHELL_CELL_WIDTH = 60
_PAST_TENSES = {
    "insert": "inserted",
    "update": "updated",
    "delete": "deleted",
    "truncate": "deleted",
    "copy": "copied",
    "copy to": "copied",
}


@dataclass
class Output:
    format: str
    escapes_formulas: bool
    is_brief: bool
    """Whether a table is cut to fit the screen."""
    tells_outcomes: bool

    def show(self, statement: Statement, result: Frame) -> None:
        """In CSV and JSON only queries print, so that a program can read all of the output."""
        if self.format != "table":
            if statement.is_query:
                self._write_data(result)
        elif statement.verb == "explain":
            for (plan,) in result.rows():
                print(printable_lines(plan))
        elif statement.is_query:
            self._print_table(result)
        elif self.tells_outcomes and (name := statement.defined_view):
            announce(View(result._sessions, name))
        else:
            for count, *_ in result.rows():
                print(counted(count, "row"), _PAST_TENSES.get(statement.verb, "affected"))
        sys.stdout.flush()

    def _print_table(self, result: Frame) -> None:
        if self.is_brief:
            shown = excerpt(result, _SHELL_ROWS)
            print(text_table(shown, shutil.get_terminal_size().columns, _SHELL_CELL_WIDTH))
        else:
            print(text_table(shown := excerpt(result, None)))
        print(shown.shape)

    def _write_data(self, result: Frame) -> None:
        """Through a file, so that a query which fails midway prints nothing."""
        with tempfile.TemporaryDirectory(prefix="everview-") as folder:
            path = Path(folder, "rows")
            if self.format == "csv":
                result.write_csv(path, escape_formulas=self.escapes_formulas)
            else:
                result.write_ndjson(path)
            with path.open("rb") as file:
                lines: Iterable[bytes] = _as_array(file) if self.format == "json" else file
                if sys.stdout.isatty():
                    lines = (printable_lines(line.decode()).encode() for line in lines)
                sys.stdout.buffer.writelines(lines)


def _as_array(lines: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    for number, line in enumerate(lines):
        yield (b",\n " if number else b"") + line.rstrip(b"\n")
    yield b"]\n"

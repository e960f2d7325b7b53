"""The interactive SQL shell."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from everview._cli import FORMATS
from everview._cli.output import Output
from everview._database import Database
from everview._errors import Error, ParseError, PlanError
from everview._everview import __version__
from everview._statements import statements

_HISTORY_LINES = 1000
_HELP = f"""\
End a statement with a semicolon. Tab completes names, and Ctrl-C stops or discards a statement.
.tables        list the tables and views; DESCRIBE name; gives the columns of one
.format NAME   print results as {", ".join(FORMATS)}
.all           switch between whole tables and what fits the screen
.timer         switch the timing of statements on or off
.quit          leave, as Ctrl-D does"""


class Shell:
    def __init__(self, db: Database, output: Output) -> None:
        self._db = db
        self._output = output
        self._is_timing = False
        self._completions: list[str] = []

    def run(self, where: str) -> None:
        print(f"everview {__version__}, {where}. Enter .help for help.")
        with self._line_editing():
            while True:
                try:
                    self._obey(self._read())
                except EOFError:
                    print()
                    return
                except KeyboardInterrupt:
                    print()
                except Error as error:
                    print(f"error: {error}", file=sys.stderr)
                except UnicodeError:
                    print("error: that line is not valid text", file=sys.stderr)

    def _read(self) -> str:
        """A command, or lines up to one that ends a statement."""
        in_transaction = self._db._sessions.current().in_transaction()
        text = input("everview*> " if in_transaction else "everview> ")
        while not (text.lstrip().startswith(".") or _is_finished(text)):
            text += "\n" + input("     ...> ")
        return text

    def _obey(self, text: str) -> None:
        match text.strip().rstrip(";").split():
            case [".help"]:
                print(_HELP)
            case [".quit" | ".exit"]:
                raise EOFError
            case [".tables"]:
                self._obey("SHOW TABLES")
            case [".format", name] if name in FORMATS:
                self._output.format = name
            case [".format", *_]:
                raise PlanError(f".format takes one of {', '.join(FORMATS)}")
            case [".all"]:
                self._output.is_brief = not self._output.is_brief
                print("tables fit the screen" if self._output.is_brief else "tables are whole")
            case [".timer"]:
                self._is_timing = not self._is_timing
                print("the timer is", "on" if self._is_timing else "off")
            case [command, *_] if command.startswith("."):
                raise PlanError(
                    f"there is no command {text.strip()}\nhint: Enter .help for a list."
                )
            case _:
                for statement in statements(text):
                    started = time.perf_counter()
                    self._output.show(statement, self._db.sql(statement.text))
                    if self._is_timing:
                        print(f"{(time.perf_counter() - started) * 1000:,.2f} ms")

    def _complete(self, start: str, number: int) -> str | None:
        if number == 0:
            sources = [*self._db.tables(), *self._db.views()]
            names = {*sources, *(name for it in sources for name in self._db[it].columns)}
            plain = filter(str.isidentifier, names)
            self._completions = sorted(it for it in plain if it.lower().startswith(start.lower()))
        return self._completions[number] if number < len(self._completions) else None

    @contextmanager
    def _line_editing(self) -> Iterator[None]:
        if sys.platform == "win32":  # the console edits lines itself
            yield
            return
        import readline

        is_libedit = "libedit" in (readline.__doc__ or "")
        readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
        readline.set_completer_delims(readline.get_completer_delims() + ".")
        readline.set_completer(self._complete)
        readline.set_history_length(_HISTORY_LINES)
        history = Path.home() / ".everview_history"
        with suppress(OSError):
            readline.read_history_file(history)
        try:
            yield
        finally:
            with suppress(OSError):
                readline.write_history_file(history)


def _is_finished(text: str) -> bool:
    try:
        return all(statement.is_ended for statement in statements(text))
    except ParseError as error:
        return not any(word in str(error).partition("\n")[0] for word in ("unterminated", "eof"))

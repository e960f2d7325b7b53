"""The interactive SQL shell."""

import time
from pathlib import Path

from everview._cli import FORMATS
from everview._cli.line_editor import LineEditor
from everview._cli.output import Output
from everview._cli.script import run_script
from everview._cli.terminal import report
from everview._database import Database
from everview._display.excerpt import counted
from everview._errors import DataError, Error, ParseError, PlanError, StorageError
from everview._everview import __version__
from everview._statements import statements

_HELP = f"""\
End a statement with a semicolon. Tab completes names, and Ctrl-C stops or discards a statement.
.tables        list the tables and views; DESCRIBE name; gives the columns of one
.read FILE     run a script
.format NAME   print results as {", ".join(FORMATS)}
.all           switch between whole tables and what fits the screen
.timer         switch the timing of statements on or off
.quit          leave, as Ctrl-D does"""
#: What people type in other shells. None of it begins a statement.
_HABITS = {"exit": ".quit", "quit": ".quit", "\\q": ".quit", "help": ".help", "\\?": ".help"}


class Shell:
    def __init__(self, db: Database, output: Output) -> None:
        self._db = db
        self._output = output
        self._is_timing = False
        self._editor = LineEditor(self._names)

    def run(self, where: str) -> None:
        print(f"everview {__version__}, {where}. Enter .help for help.")
        while True:
            try:
                self._obey(self._read())
                continue
            except EOFError:
                print()
                return
            except KeyboardInterrupt:
                print("\ninterrupted")
            except Error as error:
                report(error)
            except UnicodeError:
                report(DataError("that line is not valid text"))
            if skipped := self._editor.discard():
                print(f"skipped the {counted(skipped, 'line')} after it")

    def _read(self) -> str:
        """A command, or lines up to one that ends a statement."""
        in_transaction = self._db._sessions.current().in_transaction()
        text = self._editor.read("everview*> " if in_transaction else "everview> ")
        text = _HABITS.get(text.strip().rstrip(";").lower(), text)
        try:
            while not (text.lstrip().startswith(".") or _is_finished(text)):
                text += "\n" + self._editor.read("     ...> ")
        finally:
            self._editor.remember(text)
        return text

    def _obey(self, text: str) -> None:
        match text.strip().rstrip(";").split(maxsplit=1):
            case [".help"]:
                print(_HELP)
            case [".quit" | ".exit" | ".q"]:
                raise EOFError
            case [".tables"]:
                self._obey("SHOW TABLES")
            case [".read", path]:
                run_script(self._db, _contents(path.strip("'\"")), self._output)
            case [".format" | ".mode", name] if name in FORMATS:
                self._output.format = name
            case [".format" | ".mode" as command, *_]:
                raise PlanError(f"{command} takes one of {', '.join(FORMATS)}")
            case [".all"]:
                self._output.is_brief = not self._output.is_brief
                print("tables fit the screen" if self._output.is_brief else "tables are whole")
            case [".timer", *state] if state in ([], ["on"], ["off"]):
                self._is_timing = state == ["on"] if state else not self._is_timing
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

    def _names(self) -> set[str]:
        sources = [*self._db.tables(), *self._db.views()]
        return {*sources, *(name for it in sources for name in self._db[it].columns)}


def _contents(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except (OSError, RuntimeError) as error:  # the latter for an unknown `~user`
        reason = getattr(error, "strerror", error)
        raise StorageError(f'cannot read "{path}": {reason}') from None


def _is_finished(text: str) -> bool:
    try:
        return all(statement.is_ended for statement in statements(text))
    except ParseError as error:
        return not any(word in str(error).partition("\n")[0] for word in ("unterminated", "eof"))

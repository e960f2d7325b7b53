"""The command line.

A command's `run` names a function in a module of this package, which takes the parsed arguments
and returns the exit status. It is imported on use, so that `--help` loads no engine.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import everview
from everview._cli.terminal import report
from everview._errors import Error

FORMATS = ("table", "csv", "json", "ndjson")

_FAILED, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141
_STATUSES = """\
exit status:
  0    success
  1    plan --check found a change
  2    an error, which is described on standard error
  130  interrupted
  141  the reader of the output left"""
_SQL_EXAMPLES = """\
examples:
  everview sql                                 a shell, on a database in memory
  everview sql shop.ev                         a shell; the database is made if need be
  everview sql shop.ev "FROM totals" -f csv    one result
  everview sql shop.ev < setup.sql             a script, which stops at its first error"""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    parser, commands = _parsers()
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in commands and "--" not in words:
        # Only so can an option stand between two optional arguments, as in `sql DB -f csv TEXT`.
        arguments = commands[words[0]].parse_intermixed_args(words[1:])
    else:
        arguments = parser.parse_args(words)
    if "run" not in arguments:
        parser.print_help(sys.stderr)
        return _FAILED
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's default on Windows has no box drawing
        sys.stdout.reconfigure(encoding="utf-8")
    module, function = arguments.run.split(".")
    try:
        status: int = getattr(importlib.import_module(f"{__name__}.{module}"), function)(arguments)
        sys.stdout.flush()
    except Error as error:
        report(error)
        return _FAILED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        # Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        report(error)
        return _FAILED
    return status


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """That of the whole command line, and each command's."""
    as_written = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="everview",
        description="Views in SQL or dataframe code that stay right as their tables change.",
        epilog=_STATUSES,
        formatter_class=as_written,
    )
    parser.add_argument("--version", action="version", version=f"everview {everview.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, run: str, about: str, epilog: str = "") -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=about, description=about, epilog=epilog, formatter_class=as_written
        )
        added.set_defaults(run=run)
        return added

    demo = command("demo", "demo.run", "take a short tour, on generated data")
    about = "the number of orders (default: %(default)s)"
    demo.add_argument("--rows", type=_positive, default=1_000_000, metavar="N", help=about)

    sql = command("sql", "sql.run", "run SQL, or start a shell", _SQL_EXAMPLES)
    about = "the path of the database, or :memory: (the default)"
    sql.add_argument("db", nargs="?", default=":memory:", metavar="DB", help=about)
    about = "the statements to run; by default, standard input or a shell"
    sql.add_argument("text", nargs="?", metavar="TEXT", help=about)
    about = "how results are printed (default: %(default)s)"
    sql.add_argument("-f", "--format", choices=FORMATS, default="table", help=about)
    about = "refuse writes, and so work while another process has the database open"
    sql.add_argument("--read-only", action="store_true", help=about)
    about = "in CSV, put no apostrophe before text that a spreadsheet would run"
    sql.add_argument("--keep-formulas", action="store_true", help=about)

    plan = command("plan", "projects.run_plan", "show what applying a folder of views would change")
    about = "build a folder's new and edited views, and switch to them in one commit"
    for each in (plan, command("apply", "projects.run_apply", about)):
        each.add_argument("database", type=Path, metavar="DB", help="the path of the database")
        each.add_argument("folder", type=Path, metavar="FOLDER", help="of .py and .sql files")
        each.add_argument("--prune", action="store_true", help="drop views that no file declares")
        each.add_argument("--json", action="store_true", help="print the changes as JSON")
    plan.add_argument("--check", action="store_true", help="exit with 1 if anything would change")
    return parser, commands.choices


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)

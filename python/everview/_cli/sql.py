"""`everview sql`: runs a text or a script, or starts the shell."""

import argparse
import codecs
import os
import sys

from everview._cli.output import Output
from everview._cli.shell import Shell
from everview._database import Database, connect
from everview._errors import DataError, Error, PlanError, StorageError, TransactionError
from everview._statements import QUERY_VERBS, statements

_MEMORY = ":memory:"
_VERBS = QUERY_VERBS | {"with", "create", "insert", "update", "delete", "drop", "alter", "copy"}


def run(arguments: argparse.Namespace) -> int:
    is_shell = arguments.text is None and sys.stdin.isatty()
    output = Output(arguments.format, not arguments.keep_formulas, is_brief=is_shell)
    with _open(arguments) as db:
        if is_shell:
            Shell(db, output).run("in memory" if arguments.db == _MEMORY else f"on {arguments.db}")
        else:
            text = (
                sys.stdin.buffer.read() if arguments.text is None else os.fsencode(arguments.text)
            )
            _run_script(db, _decoded(text), output)
        if db._sessions.current().in_transaction():
            raise TransactionError("the transaction had no COMMIT, and was rolled back")
    return 0


def _open(arguments: argparse.Namespace) -> Database:
    path = arguments.db
    first, *others = path.lower().split() or [""]
    if arguments.text is None and others and first in _VERBS and not os.path.exists(path):
        raise PlanError(
            "the first argument is the database, but this one looks like SQL\n"
            f"hint: Give a path or {_MEMORY} before it."
        )
    try:
        return connect(None if path == _MEMORY else path, read_only=arguments.read_only)
    except StorageError as error:
        hinted = str(error).replace("connect with read_only=True", "add --read-only")
        raise StorageError(hinted) from None


def _decoded(script: bytes) -> str:
    is_utf16 = script.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return script.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = script.count(b"\n", 0, error.start) + 1
        raise DataError(f"line {line} of the SQL is not {error.encoding.upper()} text") from None


def _run_script(db: Database, script: str, output: Output) -> None:
    for statement in statements(script):
        try:
            output.show(statement, db.sql(statement.text))
        except Error as error:
            if statement.line == 1:
                raise
            raise type(error)(f"in the statement at line {statement.line}: {error}") from None

"""`everview sql`: runs a text or a script, or starts the shell."""

import argparse
import os
import re
import sys

from everview._cli.output import Output
from everview._cli.script import run_script
from everview._cli.shell import Shell
from everview._database import IN_MEMORY, Database, connect
from everview._errors import PlanError, StorageError, TransactionError
from everview._statements import QUERY_VERBS

_VERBS = QUERY_VERBS | {"with", "create", "insert", "update", "delete", "drop", "alter", "copy"}
_VERBS |= {"begin", "refresh", "truncate"}
_START_OF_SQL = re.compile(
    rf"""[\s(]*(--|/\*|({"|".join(map(re.escape, _VERBS))})[\s(;*'"])""", re.IGNORECASE
)


def run(arguments: argparse.Namespace) -> int:
    _refuse_misplaced(arguments.db, arguments.text)
    is_shell = arguments.text is None and sys.stdin.isatty()
    output = Output(
        arguments.format, not arguments.keep_formulas, is_brief=is_shell, tells_outcomes=is_shell
    )
    where = _described(arguments.db)
    with _open(arguments.db, arguments.read_only) as db:
        if is_shell:
            Shell(db, output).run(where)
        elif arguments.text is None:
            run_script(db, sys.stdin.buffer.read(), output)
        else:
            run_script(db, os.fsencode(arguments.text), output)
        if db._sessions.current().in_transaction():
            raise TransactionError("the transaction had no COMMIT, and was rolled back")
    return 0


def _refuse_misplaced(path: str, text: str | None) -> None:
    """A database is made if need be, so a slip would leave a folder and report success."""
    if not os.path.isdir(path) and _START_OF_SQL.match(path):
        raise PlanError(
            "the first argument is the database, but this one looks like SQL\n"
            f"hint: Give a path or {IN_MEMORY} before it."
        )
    for word in (path, text or ""):
        if word.lower().endswith(".sql") and not (os.path.isdir(word) or _START_OF_SQL.match(word)):
            raise PlanError(
                f'"{word}" looks like the name of a script\n'
                "hint: Give it as standard input, with < before it."
            )


def _described(path: str) -> str:
    if path == IN_MEMORY:
        return "in memory"
    return f"on {path}" if os.path.exists(path) else f"on {path}, a new database"


def _open(path: str, read_only: bool) -> Database:
    try:
        return connect(path, read_only=read_only)
    except StorageError as error:
        hinted = str(error).replace("connect with read_only=True", "add --read-only")
        raise StorageError(hinted) from None

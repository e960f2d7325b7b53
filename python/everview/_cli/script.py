"""Running a text of many statements."""

import codecs

from everview._cli.output import Output
from everview._database import Database
from everview._errors import DataError, Error
from everview._statements import POSITION, Statement, statements


def run_script(db: Database, script: bytes, output: Output) -> None:
    """Stops at the first error, which says where in the script it is."""
    for statement in statements(_decoded(script)):
        try:
            output.show(statement, db.sql(statement.text))
        except Error as error:
            raise type(error)(_placed(str(error), statement)) from None


def _decoded(script: bytes) -> str:
    is_utf16 = script.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return script.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = script.count(b"\n", 0, error.start) + 1
        raise DataError(f"line {line} of the SQL is not {error.encoding.upper()} text") from None


def _placed(message: str, statement: Statement) -> str:
    if found := POSITION.search(message):
        line, column = map(int, found.groups())
        if line == 1:
            column += statement.column - 1
        position = f" (line {statement.line + line - 1}, column {column})"
        return message[: found.start()] + position + message[found.end() :]
    if statement.line == 1:
        return message
    return f"in the statement at line {statement.line}: {message}"

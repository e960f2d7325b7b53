"""The cell magic `%%everview`."""

from contextlib import suppress
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from everview._database import Database
from everview._display.frames import announce
from everview._display.shell import shell
from everview._display.text import printable_lines
from everview._errors import PlanError
from everview._statements import statements


@magic_arguments("everview")
@argument("database", nargs="?", help="its variable, if there are several")
@argument("-o", "--out", metavar="NAME", help="keep the result's frame in this variable")
@argument("-w", "--watch", action="store_true", help="show a result that follows commits")
def everview(line: str, cell: str) -> object:
    """Runs the cell as SQL, and shows the result of its last statement."""
    arguments, variables = parse_argstring(everview, line), shell().user_ns
    db = _database(arguments.database, variables)
    result = db.sql(cell)
    ran = statements(cell)
    for name in dict.fromkeys(filter(None, (each.defined_view for each in ran))):
        with suppress(PlanError):  # a later statement has dropped it, or rolled it back
            announce(db.view(name))
    if arguments.out:
        variables[arguments.out] = result
    if arguments.watch:
        return result.watch()
    if ran and ran[-1].verb == "explain":  # a table would cut the plan short
        for (plan,) in result.rows():
            print(printable_lines(plan))
        return None
    return result if ran and (ran[-1].is_query or result.rows()) else None


def _database(name: str | None, variables: dict[str, Any]) -> Database:
    if name is not None:
        if not isinstance(named := variables.get(name), Database):
            raise UsageError(f"{name} is not an everview database")
        return named
    # IPython keeps earlier results in variables that begin with `_`.
    found = {it: key for key, it in variables.items() if type(it) is Database and key[0] != "_"}
    if not found:
        raise UsageError("there is no database yet; run db = everview.connect() first")
    if len(found) > 1:
        choices = " or ".join(f"%%everview {each}" for each in sorted(found.values()))
        raise UsageError(f"there are several databases; say {choices}")
    return next(iter(found))

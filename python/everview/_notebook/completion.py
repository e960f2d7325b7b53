"""Completes the names of columns, tables and views in IPython: in strings, and in SQL cells."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from IPython.core.completer import SimpleCompletion, context_matcher

from everview._database import Database
from everview._display.shell import shell
from everview._errors import Error
from everview._frame import Frame

#: A comment, or a string whose closing quote is the second group if it has one.
_TOKEN = re.compile(r"""#.*|(\"\"\"|'''|"|')(?:\\.|(?!\1)[\s\S])*(\1)?""")


@context_matcher()
def names(context: Any) -> dict[str, Any]:
    lines = context.full_text.split("\n")[: context.cursor_line]
    typed = "\n".join([*lines, context.text_until_cursor])
    is_sql = typed.startswith("%%everview")
    if not is_sql and not any(it[1] and not it[2] for it in _TOKEN.finditer(typed)):
        return {"completions": []}
    start = re.split(r"\W", context.text_until_cursor)[-1]
    candidates = dict(_candidates(set(re.findall(r"\w+", context.full_text)), is_sql))
    found = [
        SimpleCompletion(name, type=kind)
        for name, kind in candidates.items()
        if name.lower().startswith(start.lower())
    ]
    # Files would be offered too. A path goes on completing once it has a slash or a dot.
    is_path = context.text_until_cursor.removesuffix(start).endswith(("/", "\\"))
    if is_path:
        return {"completions": []}
    return {"completions": found, "matched_fragment": start, "suppress": bool(found and start)}


def _candidates(words: set[str], is_sql: bool) -> Iterator[tuple[str, str]]:
    """The columns of the frames that the cell names, and the catalogs of its databases."""
    folded = {word.lower() for word in words}
    for variable, value in list(shell().user_ns.items()):
        with suppress(Error):  # it is closed, or dropped
            if issubclass(type(value), Frame) and variable in words:
                yield from ((column, "column") for column in value.columns)
            elif type(value) is Database and (is_sql or variable in words):
                for kind, listed in [("table", value.tables()), ("view", value.views())]:
                    for name in listed:
                        yield name, kind
                        if name.lower() in folded:
                            yield from ((column, "column") for column in value[name].columns)

"""Writes functions.md from the engine's registries. Run it after changing one of them."""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import everview as ev
from everview._everview import function_reference

PAGE = Path(__file__).with_name("functions.md")
SAMPLE = "(VALUES (1), (2), (2), (7), (NULL)) AS sample(x)"
INTRODUCTION = f"""\
# Functions

<!-- Written by generate_functions.py. Edit the registries in rust/expr and rust/plan instead. -->

Names, types and results are DuckDB's, and the tests compare every example with it. A NULL argument
gives NULL unless the description says otherwise. The examples of aggregates and windows read
`{SAMPLE}`, in the order of `x`.

Where everview differs from DuckDB:

- A sum of integers, `list_sum` included, is a `BIGINT`.
- Arithmetic has one NaN, which is shown as `nan`.
- `list_distinct` and `list_intersect` keep the order of first occurrence.
- JSON follows the standard, so `NaN` and trailing commas are not valid. Paths have no `**` or `..`.
- The session's time zone is always UTC. Zones have IANA's names, so `PST` is not one.
- Arrays of a fixed length, such as `INT[3]`, are not supported; Arrow's are read as lists.
- Lists, structs and maps nest at most 60 deep, and `range` makes at most 100,000,000 values.
- `repeat`, padding and `regexp_replace` make at most 256 MiB of text for a row. For a batch of
  rows, a function that makes text or a sequence raises `LimitError` past 1 GiB beyond its input.
- Dates and timestamps are finite: `'infinity'` is refused, as text and in Arrow data, and so is a
  time outside 00:00 to 24:00. Times are kept to the microsecond, so there is no `TIMESTAMP_S`,
  `TIMESTAMP_MS` or `TIMESTAMP_NS`.
- `HUGEINT` is `DECIMAL(38,0)`, and there is no `UHUGEINT`, `COLLATE` or `GLOB`.
- Before the year 1, `date_diff` and `time_bucket` can differ by one unit. `year` counts on to 0 and
  below, where DuckDB gives 1 for a `TIMESTAMPTZ` in 1 BC. `era` is not a unit.
- `format` refuses `{{:.0}}` and `{{:#.0f}}` of a float.
- Some calls that DuckDB refuses have a result, such as `substring` at a position past 2³².
"""


class Function(NamedTuple):
    """An entry of a registry."""

    family: str
    names: list[str]
    signatures: list[str]
    description: str
    example: str

    def query(self, expression: str) -> str:
        """A query for `expression`, over the sample if the function needs rows."""
        if self.signatures:
            return f"SELECT {expression}"
        order = " ORDER BY x, 1" if self.family == "Windows" else ""
        return f"SELECT {expression} FROM {SAMPLE}{order}"


def functions() -> list[Function]:
    """Every function, a family at a time."""
    return [Function(*entry) for entry in function_reference()]


def page() -> str:
    """The text of the page."""
    lines = [INTRODUCTION]
    with ev.connect() as db:
        for family, members in groupby(functions(), key=lambda function: function.family):
            lines += [f"## {family}\n", "| Function | Description | Example | Result |"]
            lines += ["|---|---|---|---|", *(_row(db, function) for function in members), ""]
    return "\n".join(lines)


def _row(db: ev.Database, function: Function) -> str:
    name, *aliases = function.names
    forms = [_form(name, signature) for signature in function.signatures] or [name]
    also = f" Also {', '.join(f'`{alias}`' for alias in aliases)}." if aliases else ""
    rows = db.sql(function.query(f"CAST(({function.example}) AS VARCHAR)")).rows()
    cells = [
        "<br>".join(f"`{form}`" for form in forms),
        function.description + also,
        f"`{function.example}`",
        ", ".join("NULL" if text is None else f"`{text}`" for (text,) in rows),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _form(name: str, signature: str) -> str:
    parameters, result = signature.split("-> ")
    return f"{name}({parameters.strip()}) → {result}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

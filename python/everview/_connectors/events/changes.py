"""What an event does to a table, and how many are written in a few statements."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pyarrow as pa

from everview._connectors.table_columns import columns_of
from everview._errors import DataError

if TYPE_CHECKING:
    from everview._table import Table

Row: TypeAlias = dict[str, Any]

_JSON = json.JSONDecoder(parse_float=Decimal)
_PLAIN = {"VARCHAR": str, **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT"), int)}


class Change(NamedTuple):
    """A row that leaves, one that arrives, or both. With a primary key, the first is just a key."""

    old: Row | None = None
    new: Row | None = None
    verb: str = "change"
    """Or `"truncate"`; or `"apply"`, for a `new` that has a `_weight`."""
    unchanged: tuple[str, ...] = ()
    """The columns that `new` lacks because they keep their values."""


def parsed(text: str | bytes) -> Any:
    """JSON, with no digit of any number lost."""
    try:
        return _JSON.decode(text if isinstance(text, str) else text.decode().removeprefix("\ufeff"))
    except (ValueError, ArithmeticError, RecursionError) as error:
        if text[:1] == b"\0":
            raise DataError(
                "the message is not JSON\ndetail: It begins as a schema registry's Avro does."
            ) from None
        raise DataError(f"the message is not JSON: {error}") from None


class Target:
    """A table as it is now."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.schema: pa.Schema = table.schema
        self.fields = {field.name.lower(): field for field in self.schema}
        columns = columns_of(table)
        self.key = [it.name for it in columns if it.is_key]
        self.with_defaults = [it.name for it in columns if it.default is not None]
        self._plain_key = [(it.name, _PLAIN.get(it.type)) for it in columns if it.is_key]

    def key_of(self, row: Row) -> Row:
        for name in self.key:
            if row.get(name) is None:
                raise DataError(f'there is no value for "{name}", which is in the primary key')
        return {name: row[name] for name in self.key}

    def is_plain_key(self, row: Row) -> bool:
        """Whether the key has no other spelling, as 7.0 is one of 7, and a UUID has two cases."""
        return bool(self.key) and all(type(row[name]) is ty for name, ty in self._plain_key)

    def write(self, changes: Sequence[Change]) -> int:
        """Makes the changes, as if one at a time, and gives the number of rows affected."""
        affected = 0
        for verb, run in itertools.groupby(changes, lambda change: change.verb):
            if verb == "truncate":
                affected += self.table.sync(self.schema.empty_table())
            elif verb == "apply":
                affected += self.table.apply([change.new for change in run])
            elif self.key:
                affected += self._write_by_key(list(run))
            else:
                affected += self._write_whole_rows(run)
        return affected

    def _write_whole_rows(self, changes: Iterable[Change]) -> int:
        """Inserts come first, except of a row that an earlier change must find without them."""
        first: list[Row] = []
        gone: list[Row] = []
        after: dict[str, list[Row]] = {}

        def identity(row: Row) -> str:
            return repr([row.get(field.name) for field in self.fields.values()])

        affected = 0
        for old, new, _, _ in changes:
            if old and (again := after.setdefault(identity(old), [])):
                again.pop()
                affected += 2
            elif old:
                gone.append(old)
            if new:
                (after.get(identity(new), first) if after else first).append(new)
        affected += self.table.insert(first) + len(gone)
        if self.table.delete(gone) < len(gone):
            raise DataError(
                f'table "{self.table.name}" has no row equal to the event\'s "before"\n'
                "hint: Give the table a primary key, or have the source send whole old rows."
            )
        return affected + self.table.insert([row for rows in after.values() for row in rows])

    def _write_by_key(self, changes: list[Change]) -> int:
        last: dict[str, tuple[bool, Row]] = {}

        def identity(row: Row) -> str:
            return repr([row[name] for name in self.key])

        for old, new, _, unchanged in changes:
            if new and unchanged:
                known = last.get(identity(old or new))
                rows = self.table.get(**self.key_of(old or new)) if known is None else []
                if not (row := known[1] if known and known[0] else next(iter(rows), None)):
                    raise DataError(f'the event leaves out "{unchanged[0]}", and its row is absent')
                new = new | {name: row[name] for name in unchanged if name in row}
            for stays, row in ((False, old), (True, new)):
                if row:
                    key = identity(row)
                    last.pop(key, None)  # so that the order is that of last changes
                    last[key] = (stays, row)
        steps = list(last.values())
        if all(self.is_plain_key(row) for _, row in steps):
            steps.sort(key=itemgetter(0))  # no two are of one row, so two statements will do
        return sum(
            (self.table.upsert if stays else self.table.delete)([row for _, row in run])
            for stays, run in itertools.groupby(steps, itemgetter(0))
        )

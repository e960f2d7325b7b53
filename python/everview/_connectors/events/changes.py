"""What an event does to a table, and how many are written in a few statements."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pyarrow as pa

from everview._errors import DataError

if TYPE_CHECKING:
    from everview._table import Table

Row: TypeAlias = dict[str, Any]

_JSON = json.JSONDecoder(parse_float=Decimal)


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
        return _JSON.decode(text if isinstance(text, str) else text.decode("utf-8-sig"))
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
        quoted = table.name.replace('"', '""')
        connection = table._sessions.current()
        described = connection.read(connection.sql(f'DESCRIBE "{quoted}"', None)).tuples()
        self.key = [name for name, _, _, key, _, _ in described if key == "PRI"]
        self.with_defaults = [name for name, *_, default, _ in described if default is not None]
        self.fields = {field.name.lower(): field for field in self.schema}

    def key_of(self, row: Row) -> Row:
        for name in self.key:
            if row.get(name) is None:
                raise DataError(f'there is no value for "{name}", which is in the primary key')
        return {name: row[name] for name in self.key}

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
                olds, news, *_ = zip(*run, strict=True)
                affected += self.table.insert(list(filter(None, news)))
                affected += self.table.delete(list(filter(None, olds)))
        return affected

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
            if old:
                last[identity(old)] = (False, old)
            if new:
                last[identity(new)] = (True, new)
        gone = [row for stays, row in last.values() if not stays]
        staying = [row for stays, row in last.values() if stays]
        return self.table.delete(gone) + self.table.upsert(staying)

"""Upstream changes, netted by key so that a batch makes a few writes whatever its size."""

from __future__ import annotations

import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from everview._connectors.postgres.catalog import Upstream
from everview._connectors.postgres.pgoutput import Change, Relation, Toast, Truncate
from everview._connectors.quoting import quoted
from everview._errors import DataError
from everview._expressions.functions import lit

if TYPE_CHECKING:
    from everview._connectors.intake import Intake
    from everview._database import Database

MOST_BYTES = 8 << 20
"""Of messages whose changes are held in memory. A larger transaction goes on in a file."""

Row: TypeAlias = Sequence[Any]
Key: TypeAlias = tuple[Any, ...]


class Diverged(Exception):
    """The stream cannot say what a table now holds, so only a new snapshot can."""


@dataclass(frozen=True)
class _Kept:
    """Stands for a column's value in the row that has this key before the changes are applied."""

    key: Key


class _Net:
    """What has happened to one table."""

    def __init__(self, is_truncated: bool = False) -> None:
        self.is_truncated = is_truncated
        self.latest: dict[Key, Row | None] = {}  # if it has a key
        self.weights: Counter[Key] = Counter()  # if not
        self.keeps: set[int] = set()  # the columns in which there may be a `_Kept`

    def apply(self, db: Database, table: Upstream) -> None:
        local = db.table(table.local)
        if self.is_truncated:
            local.delete(lit(True))
        if arriving := list(self.weights.elements()):
            local.insert(self._rows(db, table, arriving))
        if leaving := list((-self.weights).elements()):
            local.delete(self._rows(db, table, leaving))
        present = [row for row in self.latest.values() if row is not None]
        rows = self._rows(db, table, present) if present else None
        if gone := [key for key, row in self.latest.items() if row is None]:
            local.delete(_keys(table, gone))
        if rows is not None:
            local.upsert(rows)

    def _rows(self, db: Database, table: Upstream, rows: list[Any]) -> pa.Table:
        arrays = [
            _with_kept(db, table, index, values)
            if index in self.keeps
            else table.parsed(index, values)
            for index, values in enumerate(zip(*rows, strict=True))
        ]
        return pa.Table.from_arrays(arrays, schema=table.schema)


def _key_indexes(table: Upstream) -> list[int]:
    return [table.schema.names.index(name) for name in table.key]


def _keys(table: Upstream, keys: list[Key]) -> pa.Table:
    arrays = map(table.parsed, _key_indexes(table), zip(*keys, strict=True))
    return pa.table(list(arrays), names=table.key)


def _with_kept(db: Database, table: Upstream, index: int, values: Row) -> pa.Array:
    sent = table.parsed(index, [None if isinstance(each, _Kept) else each for each in values])
    kept = {row: each.key for row, each in enumerate(values) if isinstance(each, _Kept)}
    if not kept:
        return sent
    has_key = " AND ".join(f"{quoted(name)} = ?" for name in table.key)
    lookup = (
        f"SELECT {quoted(table.columns[index].name)} FROM {quoted(table.local)} WHERE {has_key}"
    )
    pieces, order = [sent], list(range(len(values)))
    for row, key in zip(kept, _keys(table, list(kept.values())).to_pylist(), strict=True):
        found = db.sql(lookup, list(key.values())).to_arrow()
        if not found.num_rows:
            raise Diverged(f'a row that was updated is missing from "{table.local}"')
        order[row] = len(values) + len(pieces) - 1
        pieces.append(found[0].combine_chunks().cast(sent.type))
    return pa.concat_arrays(pieces).take(order)


class Changes:
    """Gathers messages, and then applies them."""

    def __init__(self, tables: Sequence[Upstream]) -> None:
        self._tables = {table.oid: table for table in tables}
        self._owners = {part: table for table in tables for part in table.parts}
        # For each part: its table, the order of its columns if that differs, and the key's places.
        self._layouts: dict[int, tuple[Upstream, list[int] | None, list[int]]] = {}
        self._nets: defaultdict[int, _Net] = defaultdict(_Net)
        self._file: IO[bytes] | None = None
        self._filed = self._bytes = 0
        self.count = 0

    @property
    def is_full(self) -> bool:
        return self._file is not None or self._bytes > MOST_BYTES // 2

    def describe(self, relation: Relation) -> None:
        if (table := self._owners.get(relation.oid)) is None:
            raise Diverged("the publication has another table")
        expected = [(column.name, column.type, column.modifier) for column in table.columns]
        identity = set(table.key or table.schema.names)
        if sorted(relation.columns) != sorted(expected) or not identity <= relation.identity:
            raise Diverged(f'"{table.name}" had other columns for a while')
        order = None if relation.columns == expected else [*map(relation.columns.index, expected)]
        self._layouts[relation.oid] = (table, order, _key_indexes(table))

    def truncate(self, truncate: Truncate) -> None:
        for table in self._tables.values():
            if not truncate.oids.isdisjoint(table.parts):
                if not truncate.oids.issuperset(table.parts):
                    raise Diverged(f'a partition of "{table.name}" was truncated')
                self._nets[table.oid] = _Net(is_truncated=True)
                self.count += 1

    def add(self, change: Change, size: int) -> None:
        oid, old, new, is_insert = change
        if oid not in self._layouts:
            raise DataError(f"PostgreSQL sent a row of table {oid}, which it has not described")
        table, order, key = self._layouts[oid]
        for row in old, new:
            if row is not None and len(row) != len(table.columns):
                raise DataError(f'PostgreSQL sent a row of "{table.name}" with {len(row)} values')
        if Toast.UNCHANGED in (old or ()) or (is_insert and Toast.UNCHANGED in (new or ())):
            raise Diverged(f'a row of "{table.name}" came without a large value')
        if order:
            old, new = old and [old[at] for at in order], new and [new[at] for at in order]
        net = self._nets[table.oid]
        if key:
            _add_by_key(net, key, old, new)
        elif old is None and not is_insert:
            raise Diverged(f'an update of "{table.name}" came without its old row')
        else:
            _add_whole(net, old, new)
        self.count += 1
        self._bytes += size
        if self._bytes > MOST_BYTES:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            pickle.dump(self._nets, self._file)
            self._nets, self._bytes, self._filed = defaultdict(_Net), 0, self._filed + 1

    def write(self, intake: Intake) -> None:
        """No row is set aside, as that would apply a part of a transaction."""
        for nets in self._in_order():
            for oid, net in nets.items():
                net.apply(intake.db, self._tables[oid])
        intake.rows += self.count

    def _in_order(self) -> Iterator[dict[int, _Net]]:
        if self._file:
            self._file.seek(0)
            for _ in range(self._filed):
                yield pickle.load(self._file)
        yield self._nets

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._nets, self._file = defaultdict(_Net), None
        self._filed = self._bytes = self.count = 0


def _add_by_key(net: _Net, key: list[int], old: Row | None, new: Row | None) -> None:
    identified = old or new or ()
    old_key = tuple([identified[at] for at in key])
    if Toast.UNCHANGED in old_key:
        raise Diverged("a large key was not sent")
    if new is not None and Toast.UNCHANGED in new:
        # An old row has NULL outside its identity, and a value that is left unsent is never NULL.
        earlier, new = net.latest.get(old_key), list(new)
        for at, value in enumerate(new):
            if value is Toast.UNCHANGED:
                new[at] = (old and old[at]) or (earlier and earlier[at]) or _Kept(old_key)
                net.keeps.add(at)
    if old is None:
        net.latest[old_key] = new
        return
    net.latest[old_key] = None
    if new is not None:
        net.latest[tuple([new[at] for at in key])] = new


def _add_whole(net: _Net, old: Row | None, new: Row | None) -> None:
    if old is not None:
        net.weights[tuple(old)] -= 1
        if new is not None and Toast.UNCHANGED in new:
            new = [
                was if now is Toast.UNCHANGED else now for was, now in zip(old, new, strict=True)
            ]
    if new is not None:
        net.weights[tuple(new)] += 1

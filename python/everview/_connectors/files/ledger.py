"""Which rows each file gave a table, kept in two ordinary tables so that it commits with them.

All jobs that feed a table share its ledger, so a file that two patterns match gives its rows once.

A removed file cannot be read again, so its rows are kept a second time. In a table with a primary
key, a key has the row that was read last, and the one before returns when that is retracted.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
import pyarrow.compute as pc

from everview._connectors.intake import Intake
from everview._connectors.quoting import quoted
from everview._connectors.table_columns import TableColumn, columns_of
from everview._errors import PlanError

if TYPE_CHECKING:
    from everview._database import Database

_FILE, _PLACE = "_everview_file", "_everview_place"
MOST_SOUGHT_KEYS = 1000
"""For more keys than this, a pass over the kept rows takes the place of a search for each."""


class Ledger:
    def __init__(self, db: Database, table: str) -> None:
        self._db, self._table = db, table
        self._files = f"_files_{hashlib.blake2b(table.lower().encode(), digest_size=4).hexdigest()}"
        self._rows = f"{self._files}_rows"

    def stamps(self) -> dict[str, str | None]:
        """How each file stood when it was read, or None if it could not be."""
        return dict(self._db.sql(f"SELECT path, stamp FROM {self._files}").rows())

    def last_number(self) -> int:
        return int(self._db.sql(f"SELECT max(id) FROM {self._files}").rows()[0][0] or 0)

    def is_in_force(self) -> bool:
        """Whether it describes the table, and not one that has since been dropped or emptied."""
        if not all(name in self._db for name in (self._table, self._files, self._rows)):
            return False
        fed, kept = (len(self._db[it].head(1).to_arrow()) for it in (self._table, self._rows))
        return bool(fed or not kept)

    def begin(self) -> None:
        """Makes an empty ledger for the table as it is."""
        columns = [
            f"{quoted(name)} {ty}" + ("" if default is None else f" DEFAULT {default}")
            for name, ty, _, default in self._described(self._table)
        ]
        self._db.sql(f"""
            DROP TABLE IF EXISTS {self._files};
            DROP TABLE IF EXISTS {self._rows};
            CREATE TABLE {self._files} (path VARCHAR PRIMARY KEY, id BIGINT, stamp VARCHAR);
            CREATE TABLE {self._rows} ({", ".join(columns)}, {_FILE} BIGINT, {_PLACE} BIGINT);
            CREATE INDEX ON {self._rows} ({_FILE})""")
        if key := self._key():
            self._db.sql(f"CREATE INDEX ON {self._rows} ({key})")

    def require_same_columns(self) -> None:
        ours, theirs = self._described(self._rows)[:-2], self._described(self._table)
        if [each[:2] for each in ours] != [each[:2] for each in theirs]:
            raise PlanError(
                f'the columns of table "{self._table}" have changed since its files were read\n'
                "hint: Delete its rows and follow again, which reads every file anew."
            )

    def keep(self, number: int, batches: Iterable[pa.RecordBatch]) -> None:
        """Notes the rows of a file, under a number that is higher than any before it."""
        place = 0
        for batch in batches:
            places = pc.cumulative_sum(pa.repeat(1, len(batch)), start=place)
            batch = batch.append_column(_FILE, pa.repeat(number, len(batch)))
            self._db.table(self._rows).insert(batch.append_column(_PLACE, places))
            place += len(batch)

    def add(self, intake: Intake, path: str, number: int, stamp: str | None) -> None:
        """Gives the table the rows that were kept under `number`."""
        self._db.table(self._files).insert([{"path": path, "id": number, "stamp": stamp}])
        kept = f"FROM {self._rows} WHERE {_FILE} = {number}"
        verb: Literal["upsert", "insert"] = "upsert" if self._key() else "insert"
        for part in self._parts(f"SELECT * EXCLUDE ({_FILE}) {kept} ORDER BY {_PLACE}"):
            if refused := intake.write(verb, self._table, part.drop_columns(_PLACE), path):
                places = part[_PLACE].take(refused).to_pylist()
                self._db.sql(f"DELETE {kept} AND {_PLACE} IN (SELECT unnest(?))", [places])

    def retract(self, intake: Intake, path: str) -> None:
        """Takes the file's rows out of the table, if it gave any."""
        files = self._db.table(self._files)
        for file in files.get(path=path):
            kept = f"FROM {self._rows} WHERE {_FILE} = {file['id']}"
            key, columns = self._key(), f"* EXCLUDE ({_FILE}, {_PLACE})"
            for part in self._parts(f"SELECT {key or columns} {kept}"):
                intake.write("delete", self._table, part, path)
            if key:
                near, values = self._near(kept)
                others = f"""
                    SELECT {columns} FROM (FROM {self._rows} WHERE {near})
                    JOIN (SELECT DISTINCT {key} {kept}) USING ({key})
                    WHERE {_FILE} <> {file["id"]} QUALIFY row_number()
                    OVER (PARTITION BY {key} ORDER BY {_FILE} DESC, {_PLACE} DESC) = 1"""
                for part in self._parts(others, values):
                    intake.write("upsert", self._table, part, path)
            self._db.sql(f"DELETE {kept}")
            files.delete([{"path": path}])

    def _near(self, kept: str) -> tuple[str, list[str]]:
        """A condition, and its parameters, that every row which shares a key with `kept` meets.

        An index serves it, as it would not a join. Values go as text, since Python lacks some.
        """
        schema, conditions, values = self._db[self._table].schema, ["true"], []
        combinations = 1
        for name, ty, is_key, _ in self._described(self._table):
            if is_key and not pa.types.is_nested(schema.field(name).type):
                query = f"SELECT {quoted(name)}::VARCHAR {kept} LIMIT {MOST_SOUGHT_KEYS + 1}"
                texts = [text for (text,) in self._db.sql(query).rows()]
                if not 0 < len(texts) <= MOST_SOUGHT_KEYS:
                    return "true" if texts else "false", []
                distinct = sorted(set(texts))
                if (combinations := combinations * len(distinct)) > MOST_SOUGHT_KEYS:
                    break  # the index is searched by the leading columns
                values += distinct
                conditions.append(f"{quoted(name)} IN ({', '.join([f'?::{ty}'] * len(distinct))})")
        # A join that takes the filter in may scan instead, and a limit keeps the two apart.
        return " AND ".join(conditions) + (f" LIMIT {2**63 - 1}" if values else ""), values

    def _key(self) -> str:
        return ", ".join(quoted(it.name) for it in self._described(self._table) if it.is_key)

    def _described(self, table: str) -> list[TableColumn]:
        return columns_of(self._db.table(table))

    def _parts(self, query: str, values: list[str] | None = None) -> Iterator[pa.Table]:
        return (part.to_arrow() for part in self._db.sql(query, values)._parts())

"""Keeping a PostgreSQL table equal to a view. Each change commits there with its position.

A view need have no key, so the table gets an index on a hash of the whole row. A row that leaves is
found through that, and told from others by its text, in which NULL, -0 and 24 hours are distinct.
"""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from everview._connectors.ends import MADE_HERE, Publishing, Reopen, Writer
from everview._connectors.postgres.server import Server, name_parts, qualified
from everview._connectors.postgres.spelling import can_hold, spelled, type_name
from everview._connectors.quoting import quoted, text_literal
from everview._errors import PlanError

LONGEST_NAME = 63
ROWS_IN_A_COPY = 50_000

_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped"""
_TABLE = """
    SELECT relkind = 'r' AND relpersistence = 'p' AND NOT relhassubclass,
        obj_description(oid, 'pg_class')
    FROM pg_class WHERE oid = %s"""

_log = logging.getLogger("everview.connectors")


class PostgresWriter(Writer):
    def __init__(self, server: Server, table: str, publishing: Publishing) -> None:
        self._columns = {field.name: type_name(field) for field in publishing.schema}
        self._names = ", ".join(map(quoted, self._columns))
        parts = name_parts(table)
        for name in *parts, *self._columns:
            if len(name.encode()) > LONGEST_NAME:
                raise PlanError(f'PostgreSQL would cut the name "{name}" to {LONGEST_NAME} bytes')
        self._session = server.session()
        if (oid := self._session.find_table(table)) is not None:
            [place] = self._session.rows(
                "SELECT nspname, relname FROM pg_class c"
                " JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s",
                [oid],
            )
            parts = list(place)
        self._table = qualified(parts)
        self._positions = qualified([*parts[:-1], "everview_sinks"])
        self._position: str | None = None

    def position(self) -> str | None:
        oid = self._find(self._table)
        if oid is None or self._find(self._positions) is None or self._misfit(oid):
            return None
        # The lock waits for a commit that an earlier connection left under way.
        found = self._session.rows(f"SELECT position FROM {self._own_row(oid)} FOR UPDATE")
        self._prepare(oid)
        self._position = found[0][0] if found else None
        return self._position

    def reset(self, rows: Iterator[pa.Table], position: str) -> None:
        run = self._session.run
        run("BEGIN")
        if self._find(self._positions) is None:
            # Of two jobs that create it at once, one would fail.
            run("SELECT pg_advisory_xact_lock(hashtext('everview_sinks'))")
            columns = "target oid PRIMARY KEY, position text"
            run(f"CREATE TABLE IF NOT EXISTS {self._positions} ({columns})")
            run("COMMIT; BEGIN")
        oid = self._fitting_table()
        self._prepare(oid)
        run(
            f"INSERT INTO {self._positions} VALUES ({oid}, {text_literal(position)})"
            " ON CONFLICT (target) DO UPDATE SET position = excluded.position"
        )
        run(f"DELETE FROM {self._table}")  # TRUNCATE would show an older snapshot no rows at all
        for part in rows:
            self._copy(f"{self._table} ({self._names})", part)
        row_hash = self._hash([quoted(name) for name in self._columns])
        run(f"CREATE INDEX IF NOT EXISTS everview_rows_{oid} ON {self._table} (({row_hash}))")
        run("COMMIT")
        self._position = position

    def send(self, change: pa.Table, position: str) -> None:
        run, own_row = self._session.run, self._own_row(self._oid)
        if self._find(self._table) != self._oid:
            raise Reopen  # it has been dropped, or another has its name
        run("BEGIN")
        if self._session.rows(f"SELECT position FROM {own_row} FOR UPDATE") != [(self._position,)]:
            raise PlanError(f"another job has taken over the table {self._table}")
        self._copy("pg_temp.everview_change", change)
        weights = change.column(change.num_columns - 1)
        leaving = -pc.sum(pc.min_element_wise(weights, 0)).as_py()
        if leaving and run(self._delete) != leaving:
            _log.warning("%s has been changed by another hand, and is written anew", self._table)
            run(f"ROLLBACK; DELETE FROM {own_row}")
            raise Reopen
        run(self._insert)
        run(
            f"UPDATE {self._positions} SET position = {text_literal(position)}"
            f" WHERE target = {self._oid}; COMMIT"
        )
        self._position = position

    def close(self) -> None:
        self._session.close()

    def _find(self, name: str) -> int | None:
        [(oid,)] = self._session.rows("SELECT to_regclass(%s)::oid", [name])
        return None if oid is None else int(oid)

    def _own_row(self, oid: int) -> str:
        return f"{self._positions} WHERE target = {oid}"

    def _misfit(self, oid: int) -> str | None:
        theirs = dict(self._session.rows(_COLUMNS, [oid]))
        for name, ours in self._columns.items():
            if name not in theirs:
                return f'it has no column "{name}"'
            if not can_hold(theirs.pop(name), ours):
                return f'its column "{name}" might change values, unless it is made {ours}'
        return next((f'the view has no column "{name}"' for name in theirs), None)

    def _fitting_table(self) -> int:
        if (oid := self._find(self._table)) is not None:
            [(is_plain, comment)] = self._session.rows(_TABLE, [oid])
            misfit = self._misfit(oid) if is_plain else "it is not a plain, logged table"
            if misfit is None:
                return oid
            if comment != MADE_HERE:
                raise PlanError(f"cannot publish to {self._table}, as {misfit}")
            self._session.run(f"DROP TABLE {self._table}; DELETE FROM {self._own_row(oid)}")
        columns = ", ".join(f"{quoted(name)} {ty}" for name, ty in self._columns.items())
        # With no identity, a publication of all tables would make it refuse deletes.
        self._session.run(f"""
            CREATE TABLE {self._table} ({columns});
            ALTER TABLE {self._table} REPLICA IDENTITY FULL;
            COMMENT ON TABLE {self._table} IS {text_literal(MADE_HERE)}""")
        return self._fitting_table()

    def _prepare(self, oid: int) -> None:
        """Makes the table through which changes pass, and the statements that apply them."""
        theirs = dict(self._session.rows(_COLUMNS, [oid]))
        self._oid, self._types = oid, [theirs[name] for name in self._columns]
        staged = [f"c{index}" for index in range(len(self._types))]
        columns = ", ".join(f"{name} {ty}" for name, ty in zip(staged, self._types, strict=True))
        # Without statistics, the planner might scan the table for each row.
        self._session.run(f"""
            SET enable_seqscan = off; SET enable_bitmapscan = off;
            DROP TABLE IF EXISTS pg_temp.everview_change;
            CREATE TEMP TABLE everview_change ({columns}, weight bigint) ON COMMIT DELETE ROWS""")
        stored = [f"t.{quoted(name)}" for name in self._columns]
        self._delete = f"""
            DELETE FROM {self._table} WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM (
                    SELECT {self._hash(staged)}, ROW({", ".join(staged)})::text, -sum(weight)
                    FROM pg_temp.everview_change WHERE weight < 0 GROUP BY 1, 2
                ) leaving (hash, spelling, copies), LATERAL (
                    SELECT t.ctid FROM {self._table} t WHERE {self._hash(stored)} = leaving.hash
                        AND ROW({", ".join(stored)})::text = leaving.spelling
                    LIMIT leaving.copies
                ) found))"""
        self._insert = f"""
            INSERT INTO {self._table} ({self._names}) OVERRIDING SYSTEM VALUE
            SELECT {", ".join(staged)} FROM pg_temp.everview_change, generate_series(1, weight)"""

    def _hash(self, columns: list[str]) -> str:
        # Only an array can be hashed whatever its type, and with NULLs. JSON has no hash at all.
        hashes = [
            f"hash_array(ARRAY[{name}{'::text' * (ty == 'json')}])"
            for name, ty in zip(columns, self._types, strict=True)
            if ty != "json[]"
        ]
        return f"hash_array(ARRAY[{', '.join(hashes)}]::integer[])"

    def _copy(self, target: str, rows: pa.Table) -> None:
        options = pyarrow.csv.WriteOptions(include_header=False)  # it quotes all text but NULL
        for batch in rows.to_batches(ROWS_IN_A_COPY):
            texts = pa.table([spelled(column) for column in batch], names=batch.schema.names)
            pyarrow.csv.write_csv(texts, file := io.BytesIO(), options)
            file.seek(0)
            self._session.cursor.copy_expert(
                f"COPY {target} FROM STDIN (FORMAT csv)", file, 1 << 20
            )

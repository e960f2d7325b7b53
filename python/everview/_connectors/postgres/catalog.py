"""The upstream tables as the server's catalog describes them.

Replication carries no DDL. So a table has a `layout`, whose change stops the job, and the tables
have a `stamp`, whose change means that rows may have changed with no message to say so.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from everview._connectors.postgres.parsing import Texts, parse, scalar_field
from everview._connectors.postgres.server import Session, qualified
from everview._errors import DataError, PlanError

_TABLE = """
    SELECT nspname, relname, relkind, relpersistence, pg_has_role(relowner, 'USAGE'),
        EXISTS (SELECT FROM pg_inherits WHERE inhparent = pg_class.oid)
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = %s"""
_COLUMNS = """
    SELECT attname, atttypid, atttypmod, attndims, format_type(atttypid, atttypmod),
        attgenerated <> ''
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_TYPE = """
    SELECT typtype, typbasetype, typtypmod, typelem,
        typoutput = 'pg_catalog.array_out'::regproc AND typdelim = ','
    FROM pg_type WHERE oid = %s"""
_PARTS = """
    SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind <> 'p'
        AND c.oid IN (SELECT %(oid)s::oid UNION SELECT relid FROM pg_partition_tree(%(oid)s))
    ORDER BY 1"""
# A deferrable key is no identity.
_IDENTITY = """
    SELECT relreplident, ARRAY(
        SELECT attname::text FROM pg_index
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
        WHERE indrelid = c.oid AND indimmediate AND indisvalid
            AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
        ORDER BY attname)
    FROM pg_class c WHERE oid = %s"""
# A row's xmin changes with the row, so it shows even an ALTER ... USING that keeps the type.
_STAMP = """
    PREPARE stamp (oid[], oid[], name) AS SELECT md5(concat_ws('/',
        ARRAY(SELECT (oid, relreplident) FROM pg_class WHERE oid = ANY ($1) ORDER BY oid),
        ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
            ORDER BY attrelid, attnum),
        ARRAY(SELECT (indrelid, indkey, indisprimary) FROM pg_index
            WHERE indrelid = ANY ($1) AND (indisprimary OR indisreplident) ORDER BY 1),
        ARRAY(WITH RECURSIVE tree (oid) AS (
                SELECT oid FROM pg_class WHERE oid = ANY ($1)
                UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
            SELECT oid FROM tree ORDER BY 1),
        ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = ANY ($2) ORDER BY oid),
        ARRAY(SELECT (p.xmin::text, r.oid) FROM pg_publication p
            JOIN pg_publication_rel r ON prpubid = p.oid WHERE pubname = $3 ORDER BY r.oid)))"""


@dataclass(frozen=True)
class Column:
    name: str
    type: int
    modifier: int
    declared: str
    field: pa.Field


@dataclass
class Upstream:
    """A table that is followed."""

    oid: int
    name: str
    sql_name: str
    local: str
    """The table that copies it."""
    is_partitioned: bool
    columns: list[Column] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    parts: dict[int, str] = field(default_factory=dict)
    """The tables that hold its rows: itself, or its partitions."""
    enums: set[int] = field(default_factory=set)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(column.field for column in self.columns)

    @property
    def layout(self) -> str:
        columns = [f"{column.name} {column.declared}" for column in self.columns]
        return ", ".join([*columns, f"key ({', '.join(self.key)})"] if self.key else columns)

    def parsed(self, index: int, texts: Texts) -> pa.Array:
        """The values of a column."""
        column = self.columns[index]
        try:
            return parse(texts, column.field.type)
        except (ValueError, OverflowError):
            if len(texts) > 1:
                self.parsed(index, texts[: len(texts) // 2])
                self.parsed(index, texts[len(texts) // 2 :])
                raise
        place = f"{self.name}.{column.name}"
        raise DataError(
            f"column {place} holds the {column.declared} {texts[0]!r:.200}, which its type here, "
            f"{column.field.type}, cannot\nhint: Follow it as text, with as_text=[{place!r}]."
        )


def describe_all(
    session: Session, tables: Mapping[str, str | None], as_text: Collection[str]
) -> list[Upstream]:
    """`tables` maps upstream names to local ones. Refuses what could not be followed safely."""
    found = []
    for name, local in tables.items():
        if (oid := session.find_table(name)) is None:
            raise PlanError(
                f'PostgreSQL has no table "{name}"\n'
                "hint: Spell it in the catalog's case, as table or schema.table."
            )
        found.append(_describe(session, oid, local, as_text))
    columns = {f"{table.name}.{column.name}" for table in found for column in table.columns}
    if unknown := sorted(set(as_text) - columns):
        raise PlanError(f'as_text names "{unknown[0]}", which is no table.column that is followed')
    if len({table.local.lower() for table in found}) < len(found):
        raise PlanError(
            "two of the tables would have one name here\n"
            'hint: Name them, as in tables={"a.orders": "a_orders", "b.orders": "b_orders"}.'
        )
    parts = [oid for table in found for oid in table.parts]
    if len(set(parts)) < len(parts):
        raise PlanError("a table or partition is named twice")
    return found


def _describe(session: Session, oid: int, local: str | None, as_text: Collection[str]) -> Upstream:
    [(schema, name, kind, persistence, is_owned, has_children)] = session.rows(_TABLE, [oid])
    if kind not in "rp" or persistence != "p":
        raise PlanError(f'cannot follow "{name}": PostgreSQL replicates only logged tables')
    if has_children and kind != "p":
        raise PlanError(
            f'cannot follow "{name}": other tables inherit from it, and their rows would be missing'
            "\nhint: Follow those tables, and unite them in a view."
        )
    if not is_owned:
        raise PlanError(
            f'cannot follow "{name}": only its owner can add it to a publication\n'
            "hint: Grant the owner's role to the user in the DSN."
        )
    table = Upstream(oid, name, qualified([schema, name]), local or name, kind == "p")
    generated = []
    for column, ty, modifier, dimensions, declared, is_generated in session.rows(_COLUMNS, [oid]):
        if is_generated:
            generated.append(column)
            continue
        arrow = _field(session, column, ty, modifier, table.enums)
        if dimensions > 1 or f"{name}.{column}" in as_text:
            arrow = pa.field(column, pa.string())
        table.columns.append(Column(column, ty, modifier, declared, arrow))
    [(_, key)] = session.rows(_IDENTITY, [oid])
    table.key = [] if set(key) & set(generated) else key
    for part, *names in session.rows(_PARTS, {"oid": oid}):
        table.parts[part] = qualified(names)
        [(identity, key)] = session.rows(_IDENTITY, [part])
        # Once published, such a table would refuse its own users' updates and deletes.
        if identity != "f" and (identity == "n" or not key or key != table.key):
            raise PlanError(
                f"cannot follow {table.parts[part]}, as it has no replica identity to tell its "
                "rows by\nhint: Give it a primary key that is neither deferrable nor generated, "
                f"or run ALTER TABLE {table.parts[part]} REPLICA IDENTITY FULL."
            )
        if identity == "f" and generated and session.connection.server_version >= 180000:
            raise PlanError(
                f"cannot follow {table.parts[part]}, as its full replica identity includes the "
                f'generated column "{generated[0]}"\nhint: Use a primary key as its identity.'
            )
    return table


def _field(session: Session, name: str, oid: int, modifier: int, enums: set[int]) -> pa.Field:
    [(kind, base, base_modifier, element, is_array)] = session.rows(_TYPE, [oid])
    if kind == "d":
        return _field(session, name, base, base_modifier, enums)
    if kind == "e":
        enums.add(oid)
    if is_array:
        item = _field(session, "item", element, modifier, enums)
        return pa.field(name, pa.string() if pa.types.is_list(item.type) else pa.list_(item))
    return scalar_field(name, oid, modifier)


class Stamper:
    """Takes the stamp of some tables and their publication, in one quick statement."""

    def __init__(self, session: Session, publication: str) -> None:
        self._session, self._publication = session, publication
        session.run(_STAMP)

    def stamp(self, tables: Sequence[Upstream]) -> str:
        oids = sorted({oid for table in tables for oid in (table.oid, *table.parts)})
        enums = sorted({oid for table in tables for oid in table.enums})
        execute = "EXECUTE stamp (%s::oid[], %s::oid[], %s)"
        [(stamp,)] = self._session.rows(execute, [oids, enums, self._publication])
        copies = sorted(
            (table.oid, table.local, [str(column.field.type) for column in table.columns])
            for table in tables
        )
        return hashlib.sha256(f"{stamp}{copies}".encode()).hexdigest()[:32]

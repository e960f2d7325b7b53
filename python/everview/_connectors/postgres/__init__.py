"""PostgreSQL as a source, by logical replication, and as a sink."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from everview._arguments import flattened, listed
from everview._connectors.connector import Connector
from everview._connectors.ends import Following, Publishing, Reader, Sink, Source, Writer
from everview._connectors.postgres import slot
from everview._connectors.postgres.reader import PostgresReader
from everview._connectors.postgres.server import Server, name_parts
from everview._connectors.postgres.writer import PostgresWriter
from everview._errors import Error, PlanError, TransactionError

if TYPE_CHECKING:
    from everview._database import Database


def postgres(
    dsn: str,
    tables: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    table: str | None = None,
    as_text: str | Sequence[str] | None = None,
) -> PostgresConnector:
    """Tables of a PostgreSQL database for `Database.follow`, or one for `Database.publish`.

    Args:
        dsn: A libpq connection string or URI. Its password is never stored or shown.
        tables: Those to follow, as `table` or `schema.table`. A dict gives each its name here.
        table: The one to keep equal to a view. It is created if need be.
        as_text: Columns, as `table.column`, to follow as text whatever their type.
    """
    if (tables is None) == (table is None):
        raise PlanError("ev.postgres needs either tables=, to follow, or table=, to publish to")
    names: dict[str, str | None] = (
        dict(tables)
        if isinstance(tables, Mapping)
        else dict.fromkeys(flattened([table if tables is None else tables]))
    )
    if not names or not all(isinstance(name, str) and name for name in names):
        raise PlanError("ev.postgres needs the name of each table, and at least one")
    return PostgresConnector(Postgres(Server(dsn), names, listed(as_text)))


class PostgresConnector(Connector):
    """What `postgres` gives."""

    _end: Postgres

    def drop_slot(self, db: Database, *, into: str | None = None) -> None:
        """Stops following these tables for good, so that the server no longer keeps its log.

        It drops the slot and the publication. The tables of `db` keep their rows. Give `into` if
        `follow` had it.
        """
        self._end.drop_slot(db, into)


class Postgres(Source, Sink):
    def __init__(self, server: Server, tables: dict[str, str | None], as_text: list[str]) -> None:
        self.server, self._tables, self.as_text = server, tables, as_text
        shown = sorted(f"{name} as {local}" if local else name for name, local in tables.items())
        self.name = f"postgres {server.name} ({', '.join(shown)})"
        self.secrets = server.secrets

    def drop_slot(self, db: Database, into: str | None) -> None:
        if db._sessions.current().in_transaction():
            raise TransactionError("cannot drop a slot inside a transaction")
        local = self.fed_tables(self.target(into))
        try:
            with closing(self.server.session()) as session:
                for job, position in slot.feeding(db, local).items():
                    if not slot.is_here(session, position):
                        raise PlanError(
                            f'the slot {position.slot} of "{job}" is on another server\n'
                            "hint: Give that server's DSN. If the server is gone for good, commit "
                            f"db.transaction(offsets={{{job!r}: None}})."
                        )
                    slot.retire(db, session, job, position)
            return
        except self.server.psycopg2.Error as error:
            message = str(error).strip()
        # Outside the handler, as the frames of the first error hold the password.
        raise Error(f"cannot drop the slot: {message}")

    def fed_tables(self, target: str | None) -> list[str]:
        names = self.local_names(target).items()
        return [(local or name_parts(name)[-1]).lower() for name, local in names]

    def local_names(self, into: str | None) -> dict[str, str | None]:
        return {name: into or local for name, local in self._tables.items()}

    def is_transient(self, error: Exception) -> bool:
        return self.server.is_transient(error) or super().is_transient(error)

    def target(self, into: str | None) -> str | None:
        if into is not None and len(self._tables) > 1:
            raise PlanError(
                "cannot follow several tables into one\n"
                'hint: Give each a name, as in tables={"orders": "shop_orders"}.'
            )
        return into

    def open_reader(self, following: Following) -> Reader:
        return PostgresReader(self, following)

    def open_writer(self, publishing: Publishing) -> Writer:
        if len(self._tables) > 1:
            raise PlanError("cannot publish a view to several tables\nhint: Name one with table=.")
        return PostgresWriter(self.server, next(iter(self._tables)), publishing)

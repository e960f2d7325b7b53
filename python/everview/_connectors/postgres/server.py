"""Connections to a server, set up so that its own settings cannot change how a value is spelled."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from everview._connectors.ends import client_library
from everview._connectors.quoting import quoted
from everview._errors import PlanError

SETTINGS = """
    SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET IntervalStyle = 'iso_8601';
    SET extra_float_digits = 3; SET bytea_output = 'hex'; SET array_nulls = on;
    SET standard_conforming_strings = on; SET row_security = off; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('statement_timeout',
        'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')"""

# The DSN may override these. With them, a server that has vanished is noticed within a minute.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}

# By SQLSTATE: connections, deadlocks, resources, shutdowns, the system, a slot or lock that is
# held, and a server that is read-only for the length of a failover.
_PASSING = ("08", "40", "53", "57", "58", "55006", "55P03", "25006")
# A refused login comes with no SQLSTATE.
_REFUSED_LOGIN = re.compile(
    "authentication failed|no password supplied|pg_hba.conf|does not exist|permission denied"
    "|must be superuser|not permitted to log in|invalid .* value"
)


class Server:
    """What a DSN points to."""

    def __init__(self, dsn: str) -> None:
        self.psycopg2 = client_library("psycopg2", "postgres")
        self._options = options = self._parsed(dsn)
        self.secrets = [options[key] for key in ("password", "sslpassword") if key in options]
        host = options.get("host") or options.get("hostaddr") or options.get("service", "")
        port = f":{options['port']}" if "port" in options else ""
        self.name = f"{host}{port}/{options.get('dbname', options.get('user', ''))}"

    def _parsed(self, dsn: str) -> dict[str, str]:
        options: dict[str, str] | None
        try:
            options = self.psycopg2.extensions.parse_dsn(dsn)
        except (self.psycopg2.Error, TypeError, ValueError):
            options = None  # the message quotes the DSN, so it must not even be a context
        # With a bare @ or / in a URI's password, a part of it passes for the host or the database.
        if options is None or re.match(r"postgres(ql)?://([^@?]*/[^?]*@|[^?]*@[^?]*@)", dsn):
            raise PlanError(
                "the PostgreSQL DSN is malformed\nhint: Write postgresql://user:password@host/db,"
                " with any @ or / in a part percent-encoded, or host=... dbname=... user=..."
            )
        return dict(options)

    def connect(self, application: str, **more: object) -> Any:
        """A connection of psycopg2's, on which the caller must run `SETTINGS`."""
        fixed = {"application_name": application, "client_encoding": "UTF8"}
        return self.psycopg2.connect(**(_DEFAULTS | self._options | fixed), **more)

    def session(self, application: str = "everview") -> Session:
        return Session(self.connect(application))

    def is_transient(self, error: Exception) -> bool:
        if not isinstance(error, self.psycopg2.Error):
            return False
        if code := error.pgcode:
            return bool(code.startswith(_PASSING))
        return not _REFUSED_LOGIN.search(str(error))


class Session:
    """A connection on which each statement commits, unless it follows a `BEGIN`."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        connection.autocommit = True
        self.cursor = connection.cursor()
        # A job cannot be stopped while it waits for a lock, so it gives up and tries again.
        self.run(f"{SETTINGS}; SET lock_timeout = '3s'")

    def run(self, sql: str, params: Sequence[object] | Mapping[str, object] | None = None) -> int:
        """Gives the number of rows affected. With `params`, `sql` must hold no user's name."""
        self.cursor.execute(sql, params)
        return int(self.cursor.rowcount)

    def rows(
        self, sql: str, params: Sequence[object] | Mapping[str, object] | None = None
    ) -> list[tuple[Any, ...]]:
        self.run(sql, params)
        return list(self.cursor.fetchall())

    def text_cursor(self) -> Any:
        """A cursor that leaves values as the server spells them, which is as replication does."""
        extensions = client_library("psycopg2.extensions", "postgres")
        cursor = self.connection.cursor()
        cursor.string_types = dict.fromkeys(extensions.string_types, extensions.UNICODE)
        return cursor

    def find_table(self, name: str) -> int | None:
        """The table that has just this name, or else the one that it names as `schema.table`."""
        spellings = [quoted(name), qualified(name_parts(name))]
        [(oid,)] = self.rows("SELECT coalesce(to_regclass(%s), to_regclass(%s))::oid", spellings)
        return None if oid is None else int(oid)

    def close(self) -> None:
        self.connection.close()


def qualified(parts: Sequence[str]) -> str:
    return ".".join(map(quoted, parts))


def name_parts(name: str) -> list[str]:
    """Splits `schema.table`, where a part in double quotes may hold a dot. Case is kept."""
    part = r'"(?:[^"]|"")+"|[^."]+'
    if not (found := re.fullmatch(rf"(?:({part})\.)?({part})", name)):
        return [name]
    parts = filter(None, found.groups())
    return [each[1:-1].replace('""', '"') if each[0] == '"' else each for each in parts]

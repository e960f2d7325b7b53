"""A replication connection. It does not block, so that its job can be stopped at any time."""

from __future__ import annotations

import selectors
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, TypeAlias

from everview._connectors.ends import client_library
from everview._connectors.job import STEP_SECONDS
from everview._connectors.postgres.server import SETTINGS, Server
from everview._connectors.postgres.slot import lsn_number
from everview._connectors.quoting import quoted

CONNECT_SECONDS = 10
# psycopg2 would otherwise report, on its own schedule, places that the database has not stored.
NEVER = 10**8

Answer: TypeAlias = Generator[None, None, Any]
"""Yields while it waits for the server."""


class Stream:
    def __init__(self, server: Server, slot: str) -> None:
        self._psycopg2, self._slot = server.psycopg2, slot
        factory = client_library("psycopg2.extras", "postgres").LogicalReplicationConnection
        self._connection = server.connect(slot, connection_factory=factory, async_=True)
        self.is_started = False

    def identify(self) -> Answer:
        """Finishes connecting, and gives the server's system identifier and timeline."""
        deadline = time.monotonic() + CONNECT_SECONDS
        for _ in self._finish():
            if time.monotonic() > deadline:
                raise TimeoutError("the server did not accept a replication connection in time")
            yield
        self._cursor = self._connection.cursor()
        yield from self._run(f"{SETTINGS}; SET lock_timeout = 0")
        yield from self._run("IDENTIFY_SYSTEM")
        system, timeline, *_ = self._cursor.fetchone()
        return f"{system}/{timeline}"

    def create_slot(self, is_temporary: bool) -> Answer:
        """Waits for open transactions, and gives the slot's first place and a snapshot of it."""
        kind = "TEMPORARY LOGICAL" if is_temporary else "LOGICAL"
        yield from self._run(
            f"CREATE_REPLICATION_SLOT {quoted(self._slot)} {kind} pgoutput EXPORT_SNAPSHOT"
        )
        _, lsn, snapshot, _ = self._cursor.fetchone()
        return lsn_number(lsn), snapshot

    def start(self, lsn: int) -> Answer:
        options = {"proto_version": 1, "publication_names": self._slot}
        self._cursor.start_replication(
            self._slot, start_lsn=lsn, options=options, status_interval=NEVER
        )
        yield from self._finish()
        self.is_started = True

    def receive(self) -> bytes | None:
        """The next message, if it has arrived."""
        message = self._cursor.read_message()
        return None if message is None else bytes(message.payload)

    @property
    def sent(self) -> int:
        """Between transactions, a place before which the server has nothing more to send."""
        return int(self._cursor.wal_end)

    def acknowledge(self, lsn: int) -> None:
        self._cursor.send_feedback(write_lsn=lsn, flush_lsn=lsn, apply_lsn=lsn, force=True)

    def wait(self, event: int = selectors.EVENT_READ) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.fileno(), event)
            return bool(selector.select(STEP_SECONDS))

    def close(self) -> None:
        if not self.is_started and not self._connection.closed and self._connection.isexecuting():
            with suppress(self._psycopg2.Error):  # else it goes on waiting to make the slot
                self._connection.cancel()
        self._connection.close()

    def _run(self, command: str) -> Answer:
        self._cursor.execute(command)
        yield from self._finish()

    def _finish(self) -> Answer:
        states = self._psycopg2.extensions
        while (state := self._connection.poll()) != states.POLL_OK:
            event = selectors.EVENT_READ if state == states.POLL_READ else selectors.EVENT_WRITE
            while not self.wait(event):
                yield

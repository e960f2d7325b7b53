"""What following keeps on the server: a replication slot, and a publication of the same name."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from everview._connectors.ends import tables_key
from everview._connectors.postgres.catalog import Upstream
from everview._connectors.postgres.server import Session
from everview._connectors.quoting import quoted

if TYPE_CHECKING:
    from everview._database import Database

RELEASE_SECONDS = 3.0
"""How long the server may take to notice that a slot's reader has gone."""

# A follower's connections have the name of its slot.
_ORPHANS = """
    SELECT pubname FROM pg_publication
    WHERE pubname ~ '^everview_[0-9a-f]{16}$' AND pg_has_role(pubowner, 'USAGE')
        AND pubname NOT IN (SELECT slot_name FROM pg_replication_slots)
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = pubname)"""


@dataclass(frozen=True)
class Position:
    """Stored by the names of its fields. The slot's name is committed before the slot is made."""

    slot: str
    tables: list[str]
    """The local ones, in lower case."""
    history: str | None = None
    """The server's system identifier and timeline, without which `lsn` means nothing."""
    stamp: str | None = None
    lsn: int = 0
    """The tables hold every transaction that committed before this place in the server's log."""

    def text(self) -> str:
        return json.dumps(asdict(self))


def stored_positions(db: Database) -> dict[str, Position]:
    """By the name of the job."""
    return {
        job: Position(**json.loads(text))
        for job, text in db.offsets.items()
        if job.startswith("follow postgres ")
    }


def feeding(db: Database, tables: Collection[str]) -> dict[str, Position]:
    """The positions of the jobs that feed any of these tables."""
    positions = stored_positions(db).items()
    return {job: each for job, each in positions if not set(each.tables).isdisjoint(tables)}


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def can_resume(session: Session, position: Position) -> bool:
    """Whether the slot still has all that follows `position`. It may have more."""
    state = """
        SELECT confirmed_flush_lsn, pg_current_wal_flush_lsn() FROM pg_replication_slots
        WHERE slot_name = %s AND database = current_database() AND wal_status <> 'lost'
            AND confirmed_flush_lsn IS NOT NULL"""
    return any(
        lsn_number(confirmed) <= position.lsn <= lsn_number(end)
        for confirmed, end in session.rows(state, [position.slot])
    )


def is_here(session: Session, position: Position) -> bool:
    """Whether this is the server on which its slot was made, if one ever was."""
    [(system,)] = session.rows("SELECT system_identifier FROM pg_control_system()")
    return position.history is None or position.history.startswith(f"{system % 2**64}/")


def publish(session: Session, name: str, tables: Sequence[Upstream]) -> None:
    """Names each partition, so that a later one with no replica identity is not drawn in."""
    for (orphan,) in session.rows(_ORPHANS):
        session.run(f"DROP PUBLICATION IF EXISTS {quoted(orphan)}")
    parts = ", ".join(f"ONLY {part}" for table in tables for part in table.parts.values())
    session.run(f"CREATE PUBLICATION {quoted(name)} {parts and f'FOR TABLE {parts}'}")


def drop(session: Session, name: str) -> None:
    """Drops whichever of the two exist. It fails if the slot is being read."""
    slot = "FROM pg_replication_slots WHERE slot_name = %s"
    deadline = time.monotonic() + RELEASE_SECONDS
    while session.rows(f"SELECT 1 {slot} AND active", [name]) and time.monotonic() < deadline:
        time.sleep(0.01)
    session.run(f"SELECT pg_drop_replication_slot(slot_name) {slot}", [name])
    session.run(f"DROP PUBLICATION IF EXISTS {quoted(name)}")


def retire(db: Database, session: Session, job: str, position: Position) -> None:
    """Stops a job for good. Its position goes last, as nothing else records the slot's name."""
    db._jobs.stop(job)
    drop(session, position.slot)
    with db.transaction(offsets={job: None, tables_key(job): None}):
        pass

"""A private database, for work on Arrow data that the engine does better than PyArrow."""

from everview._database import Database, connect


def scratch_database() -> Database:
    """It is in memory, starts no thread, and keeps no history."""
    return connect(threads=1, history=0, clock="manual")

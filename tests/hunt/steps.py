"""A case: options for a database, and what is done to it. All text may have marks."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Write:
    """Runs a statement. With a `method`, the rows of an INSERT go to that method of the table."""

    sql: str
    method: str = ""


@dataclass(frozen=True)
class Define:
    """Defines or replaces a view, by SQL or by a chain as Python."""

    name: str
    query: str
    is_chain: bool = False
    is_ordered: bool = False
    refresh: str = "immediate"
    is_subscribed: bool = False
    is_staged: bool = False

    def reads(self):
        """The names of the views in its query."""
        return re.findall(r"\bv\d+\b", self.query)


@dataclass(frozen=True)
class Transaction:
    """A transaction or, within one, a savepoint."""

    steps: list
    commits: bool = True


@dataclass(frozen=True)
class Refresh:
    name: str


@dataclass(frozen=True)
class Checkpoint:
    pass


@dataclass(frozen=True)
class Verify:
    pass


@dataclass(frozen=True)
class Reopen:
    """Closes and opens the database or, as after a crash, opens a copy of its files."""

    crashes: bool = False


@dataclass(frozen=True)
class Check:
    """Compares the views with one-off queries, and perhaps those with DuckDB.

    DuckDB is slow, so it is asked about a query only until both have given some rows.
    """

    with_duckdb: bool = False


@dataclass(frozen=True)
class Case:
    """With `workers`, the views are sharded over that many threads."""

    steps: list
    is_durable: bool = False
    workers: int = 0
    options: dict = field(default_factory=dict)

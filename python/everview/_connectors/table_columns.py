"""A table's columns, as `DESCRIBE` gives them."""

from typing import NamedTuple

from everview._connectors.quoting import quoted
from everview._table import Table


class TableColumn(NamedTuple):
    name: str
    type: str
    is_key: bool
    default: str | None
    """As SQL."""


def columns_of(table: Table) -> list[TableColumn]:
    connection = table._sessions.current()
    rows = connection.read(connection.sql(f"DESCRIBE {quoted(table.name)}", None)).tuples()
    return [TableColumn(name, ty, key == "PRI", default) for name, ty, _, key, default, _ in rows]

"""Draws a database's tables and views, and which reads which."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from everview._display.diagram import Card, diagram, in_bytes
from everview._display.excerpt import counted
from everview._display.markup import heading, quiet
from everview._display.text import printable
from everview._everview import Connection
from everview._notebook.live import Drawing

if TYPE_CHECKING:
    from everview._sessions import Sessions


class _Item(NamedTuple):
    card: Card
    reads: list[str]
    work: int = 0
    """It grows when rows pass through."""


class CatalogPainter:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._items: list[_Item] = []
        self._earlier: dict[str, _Item] = {}

    def __call__(self) -> Drawing:
        tables, views, staged = self._sessions.at_one_version(_items)
        if (items := tables + views + staged) != self._items:
            self._earlier, self._items = {it.card.title: it for it in self._items}, items
        positions = {item.card.title.lower(): at for at, item in enumerate(tables + views)}

        def card(item: _Item) -> Card:
            has_moved = self._earlier.get(item.card.title, item) != item
            inputs = [positions[name.lower()] for name in item.reads if name.lower() in positions]
            return replace(
                item.card, inputs=inputs, style=item.card.style + " ev-moved" * has_moved
            )

        size = f"{counted(len(tables), 'table')}, {counted(len(views), 'view')}"
        body = diagram(list(map(card, items)), downward=False) if items else ""
        text = "\n".join([f"Database: {size}", *map(_line, items)])
        return Drawing(heading("Database", "", quiet(size)), body, text)


def _listing(connection: Connection, function: str) -> list[dict[str, Any]]:
    query = connection.query(f"FROM {function}()")
    return [dict(zip(query.names(), row, strict=True)) for row in connection.read(query).tuples()]


def _items(connection: Connection) -> tuple[list[_Item], list[_Item], list[_Item]]:
    """The tables, the views and the replacements."""
    tables = [_table(connection, name) for name in connection.tables()]
    listed = {row["name"]: row for row in _listing(connection, "everview_views")}
    views = [
        _view(listed[name]) if name in listed else _plain_view(connection, name)
        for name in connection.views()
    ]
    return tables, views, list(map(_replacement, _listing(connection, "everview_replacements")))


def _table(connection: Connection, name: str) -> _Item:
    query = connection.scan(name)
    _, rows = connection.glimpse(query, 0)
    columns = "\n".join(map("{} {}".format, query.names(), query.types()))
    return _Item(Card(name, "table", [counted(rows or 0, "row")], [], "", columns), [])


def _view(view: dict[str, Any]) -> _Item:
    language, style = ("SQL", "ev-blue") if view["sql"] else ("Python", "ev-violet")
    freshness = {"immediate": "always fresh", "manual": "manual"}.get(
        view["refresh"], f"every {view['refresh']}"
    )
    if view["error"]:
        freshness, style = f"failed: {view['error']}", "ev-red"
    elif view["pending_rows"]:
        freshness, style = (
            f"{freshness} · {counted(view['pending_rows'], 'row')} behind",
            "ev-amber",
        )
    elif view["refresh"] != "immediate":
        freshness += " · up to date"
    lines = [f"{counted(view['rows'], 'row')} · {in_bytes(view['state_bytes'])}", freshness]
    card = Card(view["name"], language, lines, [], style, view["error"] or view["sql"] or "")
    return _Item(card, view["reads"], view["rows_processed"])


def _plain_view(connection: Connection, name: str) -> _Item:
    card = Card(name, "SQL", ["not materialized"], [], "ev-blue ev-dashed")
    return _Item(card, connection.definition(name).sources())


def _replacement(staged: dict[str, Any]) -> _Item:
    lines, style = [f"hydrating · {staged['progress']:.0%}"], "ev-green"
    if staged["error"]:
        lines, style = [f"failed: {staged['error']}"], "ev-red"
    elif staged["rows_added"] is not None:
        lines = [f"ready · +{staged['rows_added']:,} −{staged['rows_removed']:,} rows"]
    card = Card(staged["name"], "staged", lines, [], f"{style} ev-dashed", staged["error"] or "")
    return _Item(card, [staged["view"]])


def _line(item: _Item) -> str:
    reads = f" ← {', '.join(item.reads)}" if item.reads else ""
    return printable(f"{item.card.title} ({item.card.tag}){reads}: {', '.join(item.card.lines)}")

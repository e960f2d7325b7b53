"""What tables and views have in common."""

from typing import Any

from everview._display.frames import Title
from everview._everview import Query
from everview._frame import Frame
from everview._sessions import Sessions


class NamedFrame(Frame):
    """A frame that is looked up by name at each use, and so follows redefinition."""

    def __init__(self, sessions: Sessions, name: str) -> None:
        self._sessions = sessions
        self._name = name

    @property
    def _query(self) -> Query:
        return self._sessions.current().scan(self._name)

    @property
    def name(self) -> str:
        """The name by which SQL knows it."""
        return self._name

    def get(self, /, **values: object) -> list[dict[str, Any]]:
        """The rows whose columns have these values, `None` matching NULL.

        >>> import everview as ev
        >>> t = ev.connect().create_table("t", {"id": [7, 8], "s": ["a", "b"]}, primary_key="id")
        >>> t.get(id=7)
        [{'id': 7, 's': 'a'}]
        """
        return self._sessions.current().get(self._name, values)

    def _title(self) -> Title:
        return Title(type(self).__name__, self._name)

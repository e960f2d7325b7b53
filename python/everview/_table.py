"""Tables: the frames that can be written to."""

from typing import Literal

from everview._arguments import require_choice
from everview._data import READABLE, Data
from everview._errors import PlanError
from everview._expressions.expr import Expr, IntoExpr, conjunction, is_from_polars, value_term
from everview._loading import load
from everview._named import NamedFrame


class Table(NamedFrame):
    """A bag of rows. Each write is atomic, and returns the number of rows that it affected.

    Data is a `Frame`, a dict of columns, a list of dicts, a path or glob of files, or anything that
    exports Arrow, such as PyArrow, Polars and pandas do. Columns match by name, and an omitted one
    takes its default or NULL. A cast that would lose information is a `DataError`.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"id": [1, 2], "n": [10, 20]}, primary_key="id")
    >>> t.update(ev.col("id") == 2, n=ev.col("n") + 1)
    1
    >>> t.delete({"id": [1]})
    1
    >>> t.rows()
    [(2, 21)]
    """

    def insert(self, data: Data) -> int:
        """Adds rows. A key that is taken is a `ConstraintError`."""
        return self._write("insert", data)

    def upsert(self, data: Data) -> int:
        """Adds rows, replacing those with the same keys. Of two with one key, the last wins."""
        return self._write("upsert", data)

    def update(self, predicate: IntoExpr, /, **columns: IntoExpr) -> int:
        """Sets columns in the rows on which `predicate` is true. A string value is text."""
        values = [(name, value_term(value)) for name, value in columns.items()]
        return self._sessions.current().update(self._name, conjunction([predicate], {}), values)

    def delete(self, which: Expr | Data, /) -> int:
        """Removes the rows on which a predicate is true, or those whose keys are given.

        With no primary key, give whole rows: one copy goes for each. Absent rows are ignored.
        """
        if isinstance(which, Expr) or is_from_polars(which):
            return self._sessions.current().delete_where(self._name, conjunction([which], {}))
        return self._write("delete", which)

    def apply(
        self,
        data: Data,
        *,
        format: Literal["debezium"] | None = None,
        time_unit: Literal["ms", "us", "ns"] | None = None,
        decimals: Literal["string", "base64"] | None = None,
    ) -> int:
        """Adds each row as many times as its `_weight` says; a negative weight removes it.

        With `format="debezium"`, `data` is change events instead, as dicts or JSON text. Where
        they have no schema, `time_unit` and `decimals` say how to read a value that is ambiguous.
        """
        require_choice("format", format, (None, "debezium"))
        if format == "debezium":
            from everview._connectors.events.decoding import apply_events
            from everview._connectors.events.values import Spelling

            return apply_events(self, data, Spelling(time_unit, decimals))
        if time_unit or decimals:
            raise PlanError('time_unit and decimals need format="debezium"')
        return self._write("apply", data)

    def sync(self, data: Data) -> int:
        """Makes the table equal to `data`. Views receive only the difference."""
        return self._write("sync", data)

    def _write(self, verb: str, data: Data) -> int:
        if type(data) in READABLE:
            return self._sessions.current().write(verb, self._name, data)
        return load(
            self._sessions,
            data,
            lambda: self.schema,
            lambda rows: self._sessions.current().write(verb, self._name, rows),
        )

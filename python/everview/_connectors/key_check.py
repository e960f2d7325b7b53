"""Refuses to publish by a key that two rows share, since the sink would keep only one of them."""

from collections.abc import Sequence

import pyarrow as pa

from everview._errors import ConstraintError, PlanError
from everview._expressions.functions import col
from everview._scratch import scratch_database


class KeyCheck:
    """Keeps the keys that a sink holds, in a database of their own."""

    def __init__(self, view: str, schema: pa.Schema, key: Sequence[str]) -> None:
        names = {name.lower(): name for name in schema.names}
        for name in key:
            if name.lower() not in names:
                raise PlanError(f'the key "{name}" is not a column of view "{view}"')
        self._view, self.key = view, [names[name.lower()] for name in key]
        self._db = scratch_database()
        self._keys = self._db.create_table("keys", pa.schema(map(schema.field, self.key)))
        counts = self._keys.group_by(self.key).len(name="_weight")
        repeated = counts.filter(col("_weight") > 1).drop("_weight")
        self._repeated = self._db.create_view("repeated", repeated)

    def note(self, rows: pa.Table) -> None:
        """Takes rows, or a change."""
        if "_weight" in rows.column_names:
            self._keys.apply(rows.select([*self.key, "_weight"]))
        else:
            self._keys.insert(rows.select(self.key))

    def require_unique(self) -> None:
        for row in self._repeated.head(1).rows():
            values = ", ".join(f"{name} = {it!r}" for name, it in zip(self.key, row, strict=True))
            raise ConstraintError(f'view "{self._view}" has several rows with the key {values}')

    def close(self) -> None:
        self._db.close()

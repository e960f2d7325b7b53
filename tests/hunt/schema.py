"""Random tables."""

from typing import NamedTuple

from .marks import optional
from .scope import Column, Relation
from .values import INT, KINDS, NESTED, OF_KIND, TYPES, Type

# DuckDB's keys tell apart some equal values of the other kinds, or do not take them.
_KEY_KINDS = set(KINDS) - {"float", "interval", "json", *NESTED}


class Field(NamedTuple):
    name: str
    type: Type
    values: list[str]
    """Those that it takes, with repeats and perhaps NULL."""


class Table(NamedTuple):
    name: str
    fields: list[Field]
    key: list[Field]

    def definition(self):
        first, *others = (f"{it.name} {it.type.sql}" for it in self.fields)
        columns = first + self.listed(others)
        key = ", ".join(field.name for field in self.key)
        return (
            f"CREATE TABLE {self.name} ({columns}{optional(f', PRIMARY KEY ({key})') * bool(key)})"
        )

    def listed(self, items):
        """An item for each field but the first, which goes if the field does."""
        pairs = zip(self.fields[1:], items, strict=True)
        return "".join(optional(f", {item}", label=field.name) for field, item in pairs)

    def relation(self):
        return Relation(self.name, [Column(it.name, it.type.kind) for it in self.fields])


class Schema:
    """A few tables of about `rows` rows. They share types and values, so that joins match."""

    def __init__(self, dice, rows):
        self.dice, self.rows = dice, rows
        self.values = {(ty.sql, ty.kind): dice.some(ty.values, 4, 5 + rows // 5) for ty in TYPES}
        for ty in OF_KIND["whole"] + OF_KIND["decimal"] + OF_KIND["float"]:
            self.values[ty.sql, ty.kind] = list(
                dict.fromkeys(["'1'", *self.values[ty.sql, ty.kind]])
            )
        for ty in OF_KIND["int"]:
            self.values[ty.sql, "int"] = dice.some(INT.values, 4, 7) + [
                str(n) for n in range(5, rows // 3)
            ]
        kinds = dice.sample(KINDS, 3) + dice.sample(["text", "whole", "float", "decimal"], 2)
        self.tables = [self._table(name, kinds) for name in "abc"]

    def has_widest_decimal(self):
        return any("9" * 28 in value for value in self.values["DECIMAL(38,10)", "decimal"])

    def _table(self, name, kinds):
        dice = self.dice
        kinds = ["int", "int", *dice.some(kinds, 1, 4)]
        fields = [self._field(f"{name}{n}", kind) for n, kind in enumerate(kinds)]
        if dice.chance(0.5):
            return Table(name, fields, [])
        key = dice.some([it for it in fields if it.type.kind in _KEY_KINDS], 1, 3)[
            : len(fields) - 1
        ]
        if dice.chance(0.7):
            stride = dice.pick(1, 1, 1, 1, 1000)
            fields[0] = fields[0]._replace(values=[str(n * stride) for n in range(2 * self.rows)])
            key = fields[:1]
        for field in key:
            field.values[:] = [value for value in field.values if value != "NULL"]
        return Table(name, fields, key)

    def _field(self, name, kind):
        ty = self.dice.choice(OF_KIND[kind])
        shared = self.values[ty.sql, kind]
        values = self.dice.choices(shared, k=self.dice.pick(3, 8, 2 * len(shared), 2 * len(shared)))
        return Field(name, ty, values + ["NULL"] * self.dice.pick(0, 1, 1, 1, len(values) // 3))

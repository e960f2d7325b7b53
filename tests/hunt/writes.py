"""Random statements that change a table."""

from .expressions import Expressions
from .marks import MAY_FAIL, optional
from .scope import Scope


class Writes:
    def __init__(self, dice, schema):
        self.dice, self.schema = dice, schema
        self.expressions = Expressions(dice, schema)

    def any(self):
        """One statement, or several that belong together."""
        table, few = self.dice.choice(self.schema.tables), 2 + self.schema.rows // 4
        statements = {
            lambda: [self.insert(table, 1)]: 3,
            lambda: [self.insert(table, self.dice.randint(2, few))]: 4,
            lambda: [self._update(table)]: 4,
            lambda: [self._delete(table)]: 4,
            lambda: [self._copy(table)]: 1,
            lambda: [f"TRUNCATE {table.name}", self.insert(table, self.schema.rows)]: 1,
        }
        return self.dice.weighted(statements)()

    def insert(self, table, count):
        rows = {}
        for number in range(count):
            row = {field.name: self.dice.choice(field.values) for field in table.fields}
            rows[tuple(row[field.name] for field in table.key) or number] = row
        rows = [self._row(table, row) for row in rows.values()]
        if not table.key and self.dice.chance(0.3):
            rows += self.dice.choices(rows, k=2)
        values = "".join(optional(f"{row}, ") for row in rows[1:]) + rows[0]
        return f"{self._verb(table)} INTO {table.name} VALUES {values}"

    def _row(self, table, row):
        first, *others = (field.type.literal(row[field.name]) for field in table.fields)
        return f"({first}{table.listed(others)})"

    def _verb(self, table):
        if not table.key:
            return "INSERT"
        can_replace = len(table.key) < len(table.fields) and self.dice.chance(0.7)
        return "INSERT" + optional(" OR REPLACE" if can_replace else " OR IGNORE")

    def _copy(self, table):
        return f"{self._verb(table)} INTO {table.name} FROM {table.name} WHERE {self._some(table)}"

    def _update(self, table):
        field = self.dice.choice([it for it in table.fields if it not in table.key])
        value = field.type.literal(self.dice.choice(field.values))
        if field.type.kind == "int" and self.dice.chance(0.3):
            value = f"({field.name} + 1) % 9"
        return f"UPDATE {table.name} SET {field.name} = {value} WHERE {self._some(table)}"

    def _delete(self, table):
        return f"DELETE FROM {table.name} WHERE {self._some(table)}"

    def _some(self, table):
        """A condition that picks some rows, and cannot fail."""
        field = self.dice.choice(table.fields)
        value = field.type.literal(self.dice.choice(field.values))
        equal = f"{field.name} IS NOT DISTINCT FROM {value}"
        if self.dice.chance(0.8):
            return equal if self.dice.chance(0.5) else f"{field.name} = {value}"
        scope = Scope(table.relation().columns)
        condition = self.expressions.comparison(scope, scope)
        return equal if MAY_FAIL in condition else condition

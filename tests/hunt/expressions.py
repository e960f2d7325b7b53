"""Random scalar expressions of a given kind."""

import functools
import re

from .functions import ANY_KIND, BY_KIND, FOR_INTERVALS, WORDS
from .marks import MAY_FAIL, dialects, note, optional, part
from .values import KINDS, MOMENTS, NESTED, NUMBERS, OF_KIND, comparable_with

_HOLE = re.compile(r"<(\w+)>")
_FAMILIES = {
    "number": NUMBERS,
    "moment": MOMENTS,
    "printable": [kind for kind in KINDS if kind not in ("float", "interval")],
    "flat": [kind for kind in KINDS if kind not in NESTED],
}
# DuckDB's `try` takes none of these.
_BEYOND_TRY = re.compile("⟦query|:(aggregate|window) ")
_ROUNDING = re.compile(r"!(round|floor|ceil)\(<decimal>")


def rescaling(kind):
    """Gives decimals one scale. In a tuple, or against a subquery, DuckDB may round 0.5 to 1."""
    return dialects("", " + CAST(0 AS DECIMAL(38,10))") if kind == "decimal" else ""


@functools.cache
def _kinds_in(form):
    """The kinds of column that a form can read."""
    holes = set(_HOLE.findall(form))
    return {
        kind for hole in holes for kind in _FAMILIES.get(hole, KINDS if hole == "U" else [hole])
    }


def _reads(text, scope):
    return any(column.text in text for column in scope.columns)


class Expressions:
    """`subquery(kind, scope)` makes an expression that holds a query."""

    def __init__(self, dice, schema, subquery=None):
        self.dice, self.schema, self.subquery = dice, schema, subquery

    def any_kind(self, scope):
        """Mostly that of a column, so that expressions depend on their rows."""
        if scope.columns and self.dice.chance(0.9):
            return self.dice.choice(scope.columns).kind
        return self.dice.pick("int", "bool", self.dice.choice(KINDS))

    def of(self, kind, scope, size=None):
        dice = self.dice
        size = dice.pick(0, 0, 0, 1, 1, 2) if size is None else size
        if kind in _FAMILIES:
            present = [it.kind for it in scope.columns if it.kind in _FAMILIES[kind]]
            kind = dice.choice(present or _FAMILIES[kind])
        if kind not in KINDS:
            return self.filled(dice.choice(BY_KIND[kind]), kind, scope, size - 1)
        if size <= 0:
            return self._leaf(kind, scope)
        if scope.depth > 0 and dice.chance(0.25 if kind == "bool" else 0.1):
            return self.subquery(kind, scope)
        if kind == "bool" and dice.chance(0.45):
            return self.comparison(scope, scope, size - 1)
        forms = ANY_KIND if dice.chance(0.25) else BY_KIND[kind]
        present = {column.kind for column in scope.columns}
        form = max(dice.choices(forms, k=3), key=lambda it: not present.isdisjoint(_kinds_in(it)))
        return self.filled(form, kind, scope, size - 1)

    def condition(self, scope):
        """One that a fair share of rows pass."""
        dice = self.dice
        mild = self.comparison(scope, scope, 0, ["<>", "<>", "<=", ">=", "IS DISTINCT FROM"])
        if dice.chance(0.3):
            return mild
        other = self.of("bool", scope, dice.pick(1, 1, 2))
        if _reads(other, scope) and dice.chance(0.6):
            return other
        joiner = dice.pick("OR", "OR", "OR", "OR", "AND")
        return part("bool", joiner, f"({other} {joiner} {mild})")

    def comparison(self, left, right, size=0, operators=WORDS["compare"]):
        """Compares something from each of two scopes."""
        dice = self.dice
        pairs = [
            (one, other)
            for one in left.columns
            for other in right.columns
            if one != other and other.kind in comparable_with(one.kind)
        ]
        if pairs and (left is not right or dice.chance(0.5)):
            weights = [1 + 5 * (a.kind == b.kind) for a, b in pairs]
            sides = zip(dice.choices(pairs, weights)[0], (left, right), strict=True)
            a, b = (
                self.of(it.kind, scope, size) if size and dice.chance(0.5) else self.read(it)
                for it, scope in sides
            )
        else:
            kind = self.any_kind(left)
            own = [column for column in left.columns if column.kind == kind]
            a = self.read(dice.choice(own)) if own and not size else self.of(kind, left, size)
            b = self.literal(kind) if left is right else self.of(kind, right, size)
        operator = dice.choice(operators)
        return part("bool", operator, f"({a} {operator} {b})")

    def link(self, left, right):
        """A condition for a join or a correlation."""
        dice, size = self.dice, self.dice.pick(0, 0, 0, 1)
        both = left._replace(columns=left.columns + right.columns)
        equal, ordered = ["=", "=", "=", "IS NOT DISTINCT FROM"], ["<", "<=", ">", ">="]
        terms = {
            lambda: self.comparison(left, right, size, equal): 5,
            lambda: self.comparison(left, right, size, ordered): 2,
            lambda: self.condition(dice.pick(left, right, both, both)): 1,
        }
        text = dice.weighted(terms)()

        def further():
            return self.condition(both) if dice.chance(0.2) else dice.choice(list(terms))()

        while dice.chance(0.25):
            text += optional(f" {dice.pick('AND', 'AND', 'OR')} {further()}")
        return part("bool", "", f"({text})")

    def sort_key(self, text):
        direction = self.dice.pick("", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
        return text + optional(direction) if direction else text

    def varying(self, scope, kind=None):
        """An expression that reads a column of the scope itself, as keys and aggregates must."""
        for _ in range(4):
            text = self.of(kind or self.any_kind(scope), scope._replace(outer=[], depth=0))
            if _reads(text, scope):
                return text
        column = self.read(self.dice.choice(scope.columns))
        if kind is None:
            return column
        return part(kind, "", f"if({column} IS NULL, {self.literal(kind)}, {self.literal(kind)})")

    def read(self, column):
        return column.text if column.is_computed else part(column.kind, "", column.text)

    def literal(self, kind):
        ty = self.dice.choice(OF_KIND[kind])
        value = (
            "NULL" if self.dice.chance(0.04) else self.dice.choice(self.schema.values[ty.sql, kind])
        )
        is_bare = kind in ("int", "bool", "text") and value != "NULL" and self.dice.chance(0.9)
        return part(kind, "", f"({value})" if is_bare else ty.literal(value))

    def filled(self, form, kind, scope, size):
        """A form of `functions.py`, with its holes filled."""
        bound = {"T": kind, "U": self.any_kind(scope)}

        def fill(hole):
            if hole[1] in WORDS:
                return self.dice.choice(WORDS[hole[1]])
            if hole[1] == "member":
                return self.of(bound["U"], scope, size) + rescaling(bound["U"])
            if hole[1] == "simple":
                names = [column for column in scope.columns if not column.is_computed]
                return self._leaf("int", scope._replace(columns=names, outer=[]))
            return self.of(bound.get(hole[1], hole[1]), scope, self.dice.randint(0, max(size, 0)))

        written = FOR_INTERVALS.get(form, form) if kind == "interval" else form
        text = _HOLE.sub(fill, written.removeprefix("!"))
        if form[0] == "!":
            can_guard = not _BEYOND_TRY.search(text) and self.dice.chance(0.9)
            text = f"try({text})" if can_guard else note(MAY_FAIL) + text
        if _ROUNDING.match(form) and self.schema.has_widest_decimal():
            # It can gain a digit, and then overflow where it is compared with an unrounded one.
            text = note(MAY_FAIL) + text
        return part(kind, f"scalar {form.removeprefix('!')}", f"({text})")

    def _leaf(self, kind, scope):
        columns = scope.outer if scope.outer and self.dice.chance(0.15) else scope.columns
        fitting = [column for column in columns if column.kind == kind]
        if fitting and self.dice.chance(0.85):
            return self.read(self.dice.choice(fitting))
        if not fitting and kind == "bool" and columns:
            return self.comparison(scope, scope)
        return self.literal(kind)

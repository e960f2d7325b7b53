"""Random FROM clauses."""

from .marks import note, optional, part
from .scope import Column, Relation, Scope
from .values import OF_KIND

_JOINS = {"INNER": 6, "LEFT": 4, "RIGHT": 2, "FULL": 2, "SEMI": 1, "ANTI": 1, "CROSS": 1}
_ELEMENTS = {"ints": "int", "texts": "text", "lists": "ints"}


class Sources:
    """Each method gives the text of a FROM clause, and its columns by their qualified names."""

    def __init__(self, dice, schema, queries):
        self.dice, self.schema, self.queries = dice, schema, queries
        self.expressions = queries.expressions
        self.tables = [table.relation() for table in schema.tables]
        self.views, self.common_tables = [], []
        self.most_degree = 3 if schema.rows <= 12 else 2

    def clause(self, depth, outer):
        dice = self.dice
        if dice.chance(0.06):
            return dice.pick(self._using, self._as_of)(depth, outer)
        left = self.item(depth, outer)
        while left.degree < self.most_degree and dice.chance(0.4 if depth else 0.15):
            join = dice.weighted({self._join: 12, self._lateral: 1, self._unnest: 1})
            left = join(left, depth, outer)
        return left

    def item(self, depth, outer, most_degree=2):
        dice = self.dice
        if self.common_tables and dice.chance(0.5):
            return self.aliased(dice.choice(self.common_tables))
        if depth > 0 and dice.chance(0.45):
            return self.derived(self.queries.nested(depth - 1, outer, most_degree))
        if self.views and dice.chance(0.1):
            view = dice.choice(self.views)
            return self.aliased(view._replace(text=note("a view on a view") + view.text))
        if dice.chance(0.05):
            return dice.pick(self._values, self._range, self._pivot, self._unpivot)()
        return self.aliased(dice.choice(self.tables))

    def aliased(self, relation):
        alias = self.dice.name("t")
        columns = [Column(f"{alias}.{it.name}", it.kind) for it in relation.columns]
        return Relation(f"{relation.text} {alias}", columns, relation.degree)

    def derived(self, query):
        return self.aliased(query._replace(text=f"({query.text})"))

    def _join(self, left, depth, outer):
        dice, kind = self.dice, self.dice.weighted(_JOINS)
        right = self.item(depth, outer, min(2, self.most_degree - left.degree))
        if right.degree + left.degree < self.most_degree and dice.chance(0.1):
            right = self._join(right, 0, outer)
            right = right._replace(text=f"({note('nested JOIN')}{right.text})")
        # DuckDB takes subqueries and outer columns only in the condition of an inner join.
        beyond = (outer, depth - 1) if kind == "INNER" else ([], 0)
        link = self.expressions.link(Scope(left.columns, *beyond), Scope(right.columns, *beyond))
        on = "" if kind == "CROSS" else f" ON {link}"
        text = left.text + optional(f" {kind} JOIN {right.text}{on}", f"{kind} JOIN")
        if kind in ("SEMI", "ANTI"):
            return left._replace(text=text)
        return Relation(text, left.columns + right.columns, left.degree + right.degree)

    def _lateral(self, left, depth, outer):
        right = self.derived(self.queries.correlated(Scope(left.columns, outer, depth), None, 1))
        join = self.dice.pick(" CROSS JOIN LATERAL {}", " LEFT JOIN LATERAL {} ON true")
        text = left.text + optional(join.format(right.text), "LATERAL")
        return Relation(text, left.columns + right.columns, left.degree + right.degree)

    def _unnest(self, left, depth, outer):
        kind = self.dice.choice([it.kind for it in left.columns if it.kind in _ELEMENTS] + ["ints"])
        alias, name = self.dice.name("t"), self.dice.name("x")
        items = f"unnest({self.expressions.varying(Scope(left.columns), kind)}) {alias}({name})"
        join = self.dice.pick(f" CROSS JOIN {items}", f" LEFT JOIN {items} ON true")
        columns = [*left.columns, Column(f"{alias}.{name}", _ELEMENTS[kind])]
        return Relation(left.text + optional(join, "unnest in FROM"), columns, left.degree + 1)

    def _using(self, depth, outer):
        dice = self.dice
        sides = [self.item(depth, outer, 1) for _ in "lr"]
        keys = [Column(dice.name("x"), dice.choice(sides[0].columns).kind) for _ in range(2)]
        keys = keys[: dice.pick(1, 1, 2)]
        left, right = (self._with_keys(side, keys) for side in sides)
        kind = dice.pick("INNER", "LEFT", "RIGHT", "FULL", "FULL")
        text = dice.pick(
            f"{note('NATURAL JOIN')}{left.text} NATURAL {kind} JOIN {right.text}",
            f"{note('USING')}{left.text} {kind} JOIN {right.text} "
            f"USING ({', '.join(key.name for key in keys)})",
        )
        return Relation(text, keys + left.columns + right.columns, 2)

    def _with_keys(self, source, keys):
        scope, value = Scope(source.columns), self.dice.choice(source.columns)
        named = [f"{self.expressions.varying(scope, key.kind)} AS {key.name}" for key in keys]
        other = Column(self.dice.name("x"), value.kind)
        text = f"SELECT {', '.join(named)}, {value.text} AS {other.name} FROM {source.text}"
        return self.derived(Relation(part("query", "", text), [*keys, other]))

    def _as_of(self, depth, outer):
        dice, varying = self.dice, self.expressions.varying
        left, source = self.item(depth, [], 1), self.item(depth, [], 1)
        ordered = ("int", "whole", "float", "decimal", "date", "timestamp", "instant", "text")
        kind = dice.choice([it.kind for it in left.columns if it.kind in ordered] + ["int"])
        scope, value = Scope(source.columns), dice.choice(source.columns)
        names = [Column(dice.name("x"), it) for it in (kind, "int", value.kind)]
        is_keyed = dice.chance(0.6)
        # Of right rows that tie, DuckDB may take any.
        text = (
            f"SELECT {varying(scope, kind)} AS {names[0].name}, "
            f"{varying(scope, 'int') if is_keyed else 0} AS {names[1].name}, "
            f"min({value.text}) AS {names[2].name} FROM {source.text} GROUP BY ALL"
        )
        right = self.derived(Relation(text, names))
        time, key, _ = (column.text for column in right.columns)
        on = f"{varying(Scope(left.columns), kind)} {dice.pick('>=', '>', '<=', '<')} {time}"
        on += f" AND {varying(Scope(left.columns), 'int')} = {key}" if is_keyed else ""
        join = f"ASOF {dice.pick('', 'LEFT')} JOIN {note('ASOF JOIN')}{right.text} ON {on}"
        return Relation(f"{left.text} {join}", left.columns + right.columns, left.degree)

    def _values(self):
        dice, alias = self.dice, self.dice.name("t")
        types = [
            dice.choice(OF_KIND["int"]),
            dice.choice(dice.choice(self.schema.tables).fields).type,
        ]
        pools = [[*self.schema.values[ty.sql, ty.kind], "NULL"] for ty in types]
        rows = [
            ", ".join(ty.literal(dice.choice(pool)) for ty, pool in zip(types, pools, strict=True))
            for _ in range(dice.randint(1, 4))
        ]
        text = f"(VALUES {note('VALUES')}({'), ('.join(rows)})) {alias}(p, q)"
        return Relation(text, [Column(f"{alias}.p", "int"), Column(f"{alias}.q", types[1].kind)])

    def _range(self):
        alias, function = self.dice.name("t"), self.dice.pick("range", "generate_series")
        text = f"{note(function)}{function}({self.dice.pick('0', '4', '-1, 3', '5, 0, -2')})"
        return Relation(f"{text} {alias}(p)", [Column(f"{alias}.p", "int")])

    def _pivot(self):
        table = self.dice.choice(self.tables)
        on, value, key = table.columns[1], *self.dice.choices(table.columns, k=2)
        call, kind = self.dice.pick(("count", "int"), ("max", value.kind))
        rows = f"(SELECT {key.name} AS k, {on.name} AS o, {value.name} AS v FROM {table.text})"
        text = f"(FROM {rows} {note('PIVOT')}PIVOT ({call}(v) FOR o IN (1 AS p, 2 AS q)))"
        columns = [Column("k", key.kind), Column("p", kind), Column("q", kind)]
        return self.aliased(Relation(text, columns))

    def _unpivot(self):
        table = self.dice.choice(self.tables)
        one, other, *kept = table.columns
        nulls = self.dice.pick("", "INCLUDE NULLS ")
        unpivot = f"{note('UNPIVOT')}UNPIVOT {nulls}(p FOR q IN ({one.name}, {other.name}))"
        columns = [*kept, Column("q", "text"), Column("p", "int")]
        return self.aliased(Relation(f"(FROM {table.text} {unpivot})", columns))

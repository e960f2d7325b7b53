"""Random queries, in which every construct can nest in every other."""

import re

from .aggregates import Aggregates
from .expressions import Expressions, rescaling
from .marks import dialects, note, optional, part, plain
from .scope import Column, Relation, Scope
from .sources import Sources

ORDERED = "⟦query:ORDER BY⁞"
_MAY_BE_ORDERED = re.compile(r"ORDER BY|generate_series|\brange\b|\b[vw]\d")
_SPELLING = re.compile(r"(TRY_)?CAST\(| AS \w+(\([\d,]+\))?|\btry\(|[()]|\bt\d+\.")


class Queries:
    """The shapes take how deep they may nest, the enclosing queries' columns, and the kinds of
    their own columns, or None for any."""

    def __init__(self, dice, schema):
        self.dice = dice
        self.expressions = Expressions(dice, schema, self._subquery)
        self.aggregates = Aggregates(dice, self.expressions)
        self.sources = Sources(dice, schema, self)
        self._earlier = []

    def outermost(self):
        depth = self.dice.weighted({0: 2, 1: 10, 2: 5, 3: 1})
        if self.dice.chance(0.1):
            shape = self.dice.pick(self._select, self._grouped, self._grouped, self._windowed)
            return shape(depth, [], ["int", "rough", "rough"])
        query = self.any(depth, [], None)
        return self._ordered(query) if self.dice.chance(0.1) else query

    def any(self, depth, outer, kinds):
        shapes = {
            self._select: 9,
            self._grouped: 5,
            self._windowed: 3,
            self._top: 2,
            self._distinct_on: 0.3,
            self._set_operation: 2 * (depth > 0),
            self._with: 0.7 * (depth > 0),
            self._recursion: 0.8 * (depth > 0 and not kinds),
        }
        return self.dice.weighted(shapes)(depth, outer, kinds)

    def nested(self, depth, outer, most_degree):
        """A query for a FROM clause. Some are repeated, so that views share operators."""
        if self._earlier and self.dice.chance(0.15):
            query = self.dice.choice(self._earlier)
        else:
            query = self.any(depth, outer, None)
            if not outer and not self.sources.common_tables and depth < 2:
                self._earlier.append(query)
        return query if query.degree <= most_degree else self._limited(query, 12)

    def correlated(self, scope, kinds, most_degree=2):
        query = self.any(max(scope.depth - 1, 0), scope.inside(), kinds)
        return query if query.degree <= most_degree else self._limited(query, 12)

    def filtered(self, query):
        """Some of the rows of a query, with its columns."""
        source = self.sources.derived(query)
        condition = self.expressions.condition(Scope(source.columns))
        return query._replace(text=part("query", "", f"FROM {source.text} WHERE {condition}"))

    def _select(self, depth, outer, kinds):
        dice = self.dice
        source, scope = self._rows(depth, outer, 0.45)
        values = self._values(scope, kinds)
        if not kinds and dice.chance(0.06):
            items = self.expressions.varying(scope, "ints")
            values.append(Column(part("int", "unnest in SELECT", f"unnest({items})"), "int"))
            source = source._replace(degree=source.degree + 1)
        is_distinct = dice.chance(0.15) and "rough" not in (kinds or [])
        return self._selected(values, source, optional("DISTINCT ", "DISTINCT") * is_distinct)

    def _grouped(self, depth, outer, kinds, is_total=False):
        dice = self.dice
        source, scope = self._rows(depth, outer, 0.3)
        count = 0 if is_total else dice.pick(0, 1, 1, 1, 1, 2, 2, 3)
        key_kinds = [dice.choice(scope.columns).kind for _ in range(count)]
        keys = [Column(self.expressions.varying(scope, kind), kind) for kind in key_kinds]
        keys = list({key.text: key for key in keys}.values())
        calls = [self.aggregates.aggregate(scope, kind) for kind in kinds or [None] * 2]
        clause, marker = self._grouping([key.text for key in keys])
        above = Scope(keys + [call for call in calls if call.kind != "rough"] + marker)
        if kinds:
            pairs = zip(calls, self._values(above, kinds), strict=True)
            values = [
                a if not keys or a.kind == "rough" or dice.chance(0.7) else b for a, b in pairs
            ]
        else:
            values = keys[: dice.pick(1, 3, 3, 3)] + calls[: dice.randint(1, 2)] + marker
            values += self._values(above, None)[: dice.pick(0, 0, 1)]
        if not is_total and dice.chance(0.2):
            clause += optional(f" HAVING {self.expressions.condition(above)}", "HAVING")
        degree = min(source.degree, max(len(keys), 1))
        return self._selected(values, Relation(source.text + clause, [], degree))

    def _grouping(self, keys):
        """The clause, and a column that tells its grouping sets apart if it has several."""
        dice, listed = self.dice, ", ".join(keys)
        if not keys:
            return note("aggregate of all rows"), []
        # In DuckDB, a cast to a value's own type makes another key, as does a USING column's table.
        are_distinct = len({_SPELLING.sub("", plain(key)) for key in keys}) == len(keys)
        if dice.chance(0.85) or not are_distinct:
            return f" {note('GROUP BY')}GROUP BY {listed}", []
        sets = ", ".join(f"({', '.join(dice.some(keys, 0, 2))})" for _ in range(2))
        name = dice.pick("ROLLUP", "CUBE", "GROUPING SETS")
        listing = f"({listed}), {sets}" if name == "GROUPING SETS" else listed
        marker = Column(part("int", "aggregate grouping", f"grouping({listed})"), "int")
        return f" {note(name)}GROUP BY {name} ({listing})", [marker] * dice.chance(0.5)

    def _windowed(self, depth, outer, kinds):
        dice = self.dice
        source, scope = self._rows(depth, outer, 0.25)
        wanted = kinds or [self.expressions.any_kind(scope) for _ in range(dice.pick(1, 1, 2, 3))]
        rank, *calls = self.aggregates.windows(scope, ["int", *wanted])
        values = calls if kinds else dice.some(scope.columns, 1, 2) + calls
        if dice.chance(0.25):
            test = f"{rank.text} {dice.pick('=', '<=', '<=', '<', '>')} {dice.randint(1, 3)}"
            source = source._replace(text=source.text + optional(f" QUALIFY {test}", "QUALIFY"))
            if dice.chance(0.5):
                values = self._values(scope, kinds)
        return self._selected(values, source)

    def _distinct_on(self, depth, outer, kinds):
        source, scope = self._rows(depth, outer, 0.25)
        key, order = (self.expressions.varying(scope) for _ in range(2))
        order = [key, self.expressions.sort_key(order), *(it.text for it in scope.columns)]
        source = source._replace(text=f"{source.text} ORDER BY {', '.join(order)}")
        values = self._values(scope._replace(depth=0), kinds)
        query = self._selected(values, source, f"{note('DISTINCT ON')}DISTINCT ON ({key}) ")
        return query._replace(text=part("query", "", f"SELECT * FROM ({query.text})"))

    def _top(self, depth, outer, kinds):
        shape = self.dice.pick(self._select, self._select, self._grouped)
        return self._limited(
            shape(depth, outer, kinds), self.dice.weighted({0: 0.1, 1: 2, 3: 3, 8: 2})
        )

    def _limited(self, query, count):
        offset = optional(f" OFFSET {self.dice.randint(1, 3)}", "OFFSET") * self.dice.chance(0.15)
        return self._ordered(query, f" {note('LIMIT')}LIMIT {count}{offset}")._replace(degree=1)

    def _ordered(self, query, limit=""):
        source = self.sources.derived(query)
        keys = [self.expressions.varying(Scope(source.columns)) for _ in range(2)]
        first, second = map(self.expressions.sort_key, keys)
        order = first + optional(f", {second}") * self.dice.chance(0.3)
        order += dialects("", ", COLUMNS(*)")
        text = f"{self.dice.pick('', 'SELECT * ')}FROM {source.text} ORDER BY {order}{limit}"
        return query._replace(text=part("query", "ORDER BY", text))

    def _set_operation(self, depth, outer, kinds):
        dice = self.dice
        left = self.any(depth - 1, outer, kinds)
        operator = dice.pick("UNION", "UNION", "INTERSECT", "EXCEPT") + dice.pick("", " ALL")
        if dice.chance(0.7 if "INTERSECT" in operator else 0.2):
            right = self.filtered(left)
        else:
            right = self.any(depth - 1, outer, [column.kind for column in left.columns])
        right_text = right.text
        for ours, theirs in zip(left.columns, right.columns, strict=True):
            right_text = right_text.replace(f"⟨{theirs.name}:", f"⟨{ours.name}:")
        text = part("query", operator, f"({left.text}) {operator} ({right_text})")
        return Relation(text, left.columns, max(left.degree, right.degree))

    def _with(self, depth, outer, kinds):
        name, common = self.dice.name("w"), self.nested(depth - 1, [], 1)
        self.sources.common_tables.append(common._replace(text=name))
        body = self.any(depth, outer, kinds)
        self.sources.common_tables.pop()
        text = f"WITH {name} AS ({common.text}) FROM ({body.text})"
        return body._replace(text=part("query", "WITH", text))

    def _recursion(self, depth, outer, kinds):
        """It ends because it counts its rounds or, with UNION, because its values are few."""
        dice, expressions, name = self.dice, self.expressions, self.dice.name("w")
        seed = self.sources.item(depth - 1, outer, 1)
        carried = dice.choice(seed.columns)
        columns = [Column(dice.name("x"), kind) for kind in ("int", "int", carried.kind)]
        source = last = self.sources.aliased(Relation(name, columns))
        round_, _, kept = (column.text for column in last.columns)
        operator = dice.pick("UNION", "UNION", "UNION ALL")
        if dice.chance(0.75) and (operator == "UNION" or self.sources.most_degree > 2):
            other = self.sources.item(depth - 1, [], 1)
            link = expressions.link(Scope(last.columns), Scope(other.columns))
            text = f"{last.text} {dice.pick('', '', 'LEFT')} JOIN {other.text} ON {link}"
            source = Relation(text, last.columns + other.columns)
        scope = Scope(source.columns, [], depth - 1)
        counts = operator == "UNION ALL" or dice.chance(0.3)
        where = f"{round_} < 2" if counts else "true"
        where += optional(f" AND {expressions.condition(scope)}") * dice.chance(0.4)
        value, grouping = f"({expressions.varying(scope, 'int')} + {dice.pick(0, 1)}) % 7", ""
        if dice.chance(0.15):
            value, grouping = f"max({value})", f" GROUP BY {round_}, {kept}"
        start = f"CAST({expressions.varying(Scope(seed.columns), 'int')} AS BIGINT)"
        text = (
            f"WITH RECURSIVE {name}({', '.join(column.name for column in columns)}) AS ("
            f"SELECT 0, {start}, {carried.text} FROM {seed.text} {operator} "
            f"SELECT {round_} + {int(counts)}, {value}, {kept} FROM {source.text} "
            f"WHERE {where}{grouping}) FROM {name}"
        )
        degree = 3 if operator == "UNION ALL" and source is not last else 2
        return Relation(part("query", f"RECURSIVE {operator}", text), columns, degree)

    def _subquery(self, kind, scope):
        dice = self.dice
        inner = scope if dice.chance(0.7) else Scope([], [], scope.depth)
        prefix = "correlated " if inner.inside() else ""
        if kind != "bool" or dice.chance(0.2):
            wanted = self.expressions.any_kind(scope) if kind == "bool" else kind
            if dice.chance(0.7):
                query = self._grouped(inner.depth - 1, inner.inside(), [wanted], is_total=True)
            else:
                query = self._limited(self.correlated(inner, [wanted]), 1)
            text = f"({query.text})"
            if kind == "bool":
                value = self.expressions.of(wanted, scope, 0)
                text = f"({value} {dice.pick('=', '<', '>=', '<>')} {text})"
            return part(kind, f"{prefix}scalar subquery", text)
        negated = dice.pick("", "", "NOT ")
        if dice.chance(0.35):
            text = f"({negated}EXISTS ({self.correlated(inner, None).text}))"
            return part(kind, f"{prefix}{negated}EXISTS", text)
        # DuckDB cannot compare several columns with a correlated subquery.
        width = 1 if inner.inside() else dice.pick(1, 1, 2)
        kinds = [self.expressions.any_kind(scope) for _ in range(width)]
        values = ", ".join(self.expressions.of(it, scope, 0) + rescaling(it) for it in kinds)
        test = name = f"{negated}IN"
        if len(kinds) == 1 and dice.chance(0.4):
            name = dice.pick("ANY", "ALL")
            test = f"{dice.pick('=', '<>', '<', '<=', '>', '>=')} {name}"
        rows = self.correlated(inner, kinds).text
        if "decimal" in kinds:
            items = ", ".join(f"#{n}{rescaling(it)}" for n, it in enumerate(kinds, 1))
            rows = dialects("", f"SELECT {items} FROM (") + rows + dialects("", ")")
        return part(kind, prefix + name, f"(({values}) {test} ({rows}))")

    def _rows(self, depth, outer, filtering):
        """FROM and WHERE, and the scope of the clauses after them."""
        dice, source = self.dice, self.sources.clause(depth, outer)
        may_be_ordered = bool(_MAY_BE_ORDERED.search(source.text))
        scope, conditions = Scope(source.columns, outer, depth, may_be_ordered), []
        if outer and dice.chance(0.75):
            conditions.append(self.expressions.link(scope._replace(depth=0), Scope(outer)))
        if depth > 0 and dice.chance(0.15):
            conditions.append(self._subquery("bool", scope))
        elif dice.chance(filtering / (1 + len(conditions))):
            conditions.append(self.expressions.condition(scope))
        if conditions:
            where = optional(f" WHERE {' AND '.join(conditions)}", "WHERE")
            source = source._replace(text=source.text + where)
        return source, scope

    def _values(self, scope, kinds):
        kinds = kinds or [self.expressions.any_kind(scope) for _ in range(self.dice.randint(2, 4))]
        return [Column(self.expressions.of(kind, scope), kind) for kind in kinds]

    def _selected(self, values, source, modifier=""):
        columns = [Column(self.dice.name("x"), value.kind) for value in values]
        first, *others = (f"{it.text} AS {to.name}" for it, to in zip(values, columns, strict=True))
        pairs = zip(others, columns[1:], strict=True)
        listed = first + "".join(optional(f", {item}", label=to.name) for item, to in pairs)
        text = part("query", "SELECT", f"SELECT {modifier}{listed} FROM {source.text}")
        return Relation(text, columns, source.degree)

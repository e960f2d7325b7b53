"""Random nestings of every operator, maintained through random writes."""

import pytest
from oracle import Twins


class Generator:
    """Makes queries. Each has the integer columns `p`, `q` and `r`, so that any can nest in any."""

    def __init__(self, random):
        self.random = random
        self.sources = [
            "(SELECT g AS p, x AS q, id AS r FROM a)",
            "(SELECT g AS p, x AS q, y AS r FROM b)",
            "(SELECT y AS p, g AS q, length(s) AS r FROM b)",
            "(SELECT g AS p, n AS q, month(d) AS r FROM c)",
        ]
        self.aliases = 0

    def query(self, depth):
        shapes = [self.select, self.join, self.join, self.group, self.top, self.set_operation]
        return self.pick(*shapes, self.subquery, self.subquery)(depth - 1)

    def source(self, depth):
        """An item for FROM, and its alias."""
        self.aliases += 1
        alias = f"t{self.aliases}"
        nested = depth > 0 and self.random.random() < 0.7
        return f"{f'({self.query(depth)})' if nested else self.pick(*self.sources)} {alias}", alias

    def select(self, depth):
        source, t = self.source(depth)
        distinct = self.pick("", "DISTINCT")
        return f"SELECT {distinct} {self.outputs(t)} FROM {source} WHERE {self.condition(t, t)}"

    def join(self, depth):
        (left, t), (right, u) = self.source(depth), self.source(depth)
        kind = self.pick("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
        visible = [t] if kind in ("SEMI", "ANTI") else [t, u]
        where = self.pick("true", "true", self.condition(visible[0], visible[-1]))
        joined = f"{left} {kind} JOIN {right} ON {self.link(t, u)}"
        return f"SELECT {self.outputs(*visible)} FROM {joined} WHERE {where}"

    def group(self, depth):
        source, t = self.source(depth)
        key, grouping = self.pick((self.column(t), "GROUP BY 1"), (self.aggregate(t), ""))
        having = self.pick("", "", f"HAVING {self.aggregate(t)} > 1")
        outputs = self.named([key, self.aggregate(t), self.aggregate(t)])
        return f"SELECT {outputs} FROM {source} {grouping} {having}"

    def top(self, depth):
        directions = "", "DESC", "NULLS FIRST", "DESC NULLS FIRST"
        order = ", ".join(f"{key} {self.pick(*directions)}" for key in self.random.sample("pqr", 3))
        limit = f"LIMIT {self.pick(1, 3, 6)} OFFSET {self.pick(0, 0, 2)}"
        return f"SELECT * FROM {self.source(depth)[0]} ORDER BY {order} {limit}"

    def set_operation(self, depth):
        operator = f"{self.pick('UNION', 'INTERSECT', 'EXCEPT')} {self.pick('', 'ALL')}"
        sides = [self.source(depth), self.source(depth)]
        selects = (f"SELECT {self.named([f'{t}.p', self.column(t), 0])} FROM {s}" for s, t in sides)
        return f" {operator} ".join(selects)

    def subquery(self, depth):
        (outer, t), (inner, u) = self.source(depth), self.source(depth)
        body = f"FROM {inner} WHERE {self.pick(self.link(t, u), self.condition(t, u), 'true')}"
        test = self.pick(
            f"EXISTS (SELECT 1 {body})",
            f"{self.column(t)} IN (SELECT {self.column(u)} {body})",
            f"{self.column(t)} <= {self.pick('ANY', 'ALL')} (SELECT {self.column(u)} {body})",
            f"{self.column(t)} < (SELECT {self.aggregate(u)} {body})",
        )
        if self.random.random() < 0.6:
            return f"SELECT {self.outputs(t)} FROM {outer} WHERE {self.pick('', 'NOT')} ({test})"
        value = self.pick(test, f"(SELECT {self.aggregate(u)} {body})")
        return f"SELECT {self.named([f'{t}.p', f'{t}.q', value])} FROM {outer}"

    def link(self, t, u):
        equal = f"{self.column(t)} {self.pick('=', '=', 'IS NOT DISTINCT FROM')} {self.column(u)}"
        further = self.condition(self.pick(t, u), self.pick(t, u))
        return self.pick(f"({equal})", f"({equal}) AND {further}")

    def condition(self, t, u):
        left = self.value(t)
        return self.pick(
            f"{left} {self.pick('=', '<>', '<', '>=')} {self.column(u)}",
            f"{left} {self.pick('>', '<=', '<>')} {self.pick(0, 1, 2)}",
            f"{left} IS {self.pick('', 'NOT')} NULL",
            f"({left} IN (1, 2) OR {self.column(u)} > 2)",
        )

    def aggregate(self, t):
        column = self.column(t)
        calls = "count(", "count(DISTINCT ", "sum(", "min(", "max("
        return self.pick("count(*)", *(f"{call}{column})" for call in calls))

    def outputs(self, *aliases):
        return self.named([self.value(self.pick(*aliases)) for _ in range(3)])

    def named(self, values):
        pairs = zip(values, "pqr", strict=True)
        return ", ".join(f"CAST({value} AS BIGINT) AS {name}" for value, name in pairs)

    def value(self, t):
        one, other = self.column(t), self.column(t)
        return self.pick(one, one, one, f"{one} + {other}", f"coalesce({one}, 1)", f"{one} % 3")

    def column(self, t):
        return f"{t}.{self.pick(*'pqr')}"

    def pick(self, *choices):
        return self.random.choice(choices)


@pytest.mark.parametrize("seed", range(6))
def test_random_views_on_tables_and_on_each_other(seed):
    twins = Twins(seed)
    generator = Generator(twins.random)
    for _ in range(8):
        view = twins.view(generator.query(depth=twins.random.randint(1, 3)))
        if 0 < view.status.rows < 30:
            generator.sources.append(view.name)
    twins.run(8)

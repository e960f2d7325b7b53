"""Two queries with one hash never give different rows.

Everview runs the canonical plan, so it would agree with itself even if a rewrite were wrong. DuckDB
runs each text as it is written.
"""

import random
from collections import Counter

import pytest
from oracle import Twins

FAMILIES, MUTATIONS = 70, 8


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


class Mutator(Generator):
    """Writes the query of one seed, with some of its choices made otherwise."""

    def __init__(self, seed, mutation):
        super().__init__(random.Random(seed))
        self.mutation = random.Random(f"{seed} {mutation}")
        self.rate = 0 if mutation == 0 else self.mutation.choice([0.2, 0.5])

    def pick(self, *choices):
        return self.mutated(choices, self.rate / 40)

    def near(self, *spellings):
        """One of several texts that mean the same, or almost."""
        return self.mutated(spellings, self.rate)

    def mutated(self, choices, rate):
        chosen = self.random.choice(choices)
        return self.mutation.choice(choices) if self.mutation.random() < rate else chosen

    def query(self, depth):
        if self.random.random() < 0.5:
            return super().query(depth)
        shapes = self.unmatched, self.subqueries, self.distincts, self.key_filter, self.counts
        return self.pick(*shapes, self.select, self.select, self.window, self.totals)(depth - 1)

    def unmatched(self, depth):
        (left, t), (right, u) = self.source(depth), self.source(depth)
        on = f"{t}.p {self.near('=', '=', '=', '<', 'IS NOT DISTINCT FROM')} {u}.p"
        joined = self.near(
            f"LEFT JOIN {right} ON {on} WHERE {u}.p IS NULL",
            f"LEFT JOIN {right} ON {on} WHERE {u}.q IS NULL",
            f"FULL JOIN {right} ON {on} WHERE {u}.p IS NULL",
            f"ANTI JOIN {right} ON {on}",
            f"WHERE NOT EXISTS (FROM {right} WHERE {on})",
            f"WHERE {t}.p NOT IN (SELECT p FROM {right})",
        )
        return f"SELECT {self.outputs(t)} FROM {left} {joined}"

    def subqueries(self, depth):
        outer, t = self.source(depth)
        tests = []
        for inner, u in (self.source(depth) for _ in range(3)):
            key, negated = self.column(t), self.pick("", "NOT")
            rows = f"(SELECT {self.near('', 'DISTINCT')} p FROM {inner})"
            exists = f"EXISTS (FROM {rows} {u} WHERE {u}.p = {key})"
            tests.append(f"{negated} {self.near(exists, exists, f'({key} IN {rows})')}")
        a, b, c = tests
        where = " AND ".join(self.near((a, b, c), (c, a, b), (b, c, a), (c, b, a), (a, b)))
        return f"SELECT {self.outputs(t)} FROM {outer} WHERE {where}"

    def distincts(self, depth):
        def rows(source):
            return f"SELECT {self.near('', 'DISTINCT')} p, q FROM {source}"

        left, right = (rows(self.source(depth)[0]) for _ in range(2))
        both = self.near(f"{left} UNION {right}", f"{right} UNION ALL {left}")
        both = self.pick(both, both, f"SELECT p, count(*) AS q FROM ({both}) GROUP BY p")
        columns = self.named(self.pick(("p", "q", 0), ("q", "q", 0), ("p % 2", "q", 0)))
        return f"SELECT {self.near('', 'DISTINCT', 'DISTINCT')} {columns} FROM ({both})"

    def key_filter(self, depth):
        (left, t), (right, u) = self.source(depth), self.source(depth)
        test = self.pick("> 0", "<> 1", "IN (0, 2)", "NOT IN (1, 2)", "IS DISTINCT FROM 1")
        on = f"{t}.p {self.near('=', '=', '=', '<=', 'IS NOT DISTINCT FROM')} {u}.p"
        joined = f"{left} {self.near('', '', 'LEFT', 'FULL')} JOIN {right} ON {on}"
        where = f"{self.near('WHERE', 'AND')} {self.near(t, u)}.p {test}"
        return f"SELECT {self.outputs(t, u)} FROM {joined} {where}"

    def counts(self, depth):
        source, t = self.source(depth)
        test = self.condition(t, t)
        count = self.near(
            f"count(*) FILTER (WHERE {test})",
            f"count(CASE WHEN {test} THEN 1 END)",
            f"count(CASE WHEN {test} THEN 1 ELSE 0 END)",
            f"count(DISTINCT CASE WHEN {test} THEN 1 END)",
            f"count(CASE WHEN {test} THEN q END)",
        )
        return f"SELECT {self.named(['p', count, self.aggregate(t)])} FROM {source} GROUP BY 1"

    def window(self, depth):
        source, _ = self.source(depth)
        call = self.near("lag(q)", "lag(q, 1, NULL)", "lag(q, 1, 0)", "lead(q, -1)", "max(q)")
        order = self.near("q, r", "q ASC, r NULLS LAST", "p, q, r", "q NULLS FIRST, r")
        value = f"{call} OVER (PARTITION BY p ORDER BY {order})"
        return f"SELECT {self.named(['p', 'q', value])} FROM {source}"

    def totals(self, depth):
        source, t = self.source(depth)
        keys = "", "PARTITION BY p", "PARTITION BY q % 2, r", "PARTITION BY q / 2", "ORDER BY q"
        a, b = (f"{self.pick('max(q)', 'count(*)')} OVER ({self.pick(*keys)})" for _ in range(2))
        rows = self.near(
            f"SELECT *, {a} AS a, {b} AS b FROM {source}",
            f"SELECT *, {b} AS b FROM (SELECT *, {a} AS a FROM {source})",
            f"SELECT *, {a} AS a FROM (SELECT *, {b} AS b FROM {source} WHERE q > 0)",
            f"SELECT {t}.*, a, 0 AS b FROM {source} JOIN (SELECT p, max(q) AS a FROM {source} "
            f"{self.near('', 'WHERE q > 0')} GROUP BY p) g ON {t}.p IS NOT DISTINCT FROM g.p",
        )
        return f"SELECT {self.named(['p', self.pick(*'aq'), self.pick(*'br')])} FROM ({rows})"

    def condition(self, t, u):
        a, b = self.column(t), self.column(u)
        c, d = super().condition(t, u), f"{b} > {self.pick(0, 1, 2)}"
        text = f"CAST({a} AS VARCHAR)"
        families = [
            [c, f"({c}) IS TRUE", f"({c}) = true", f"coalesce({c}, false)", f"coalesce({c}, true)"],
            [c, f"CASE WHEN {c} THEN true END", f"if({c}, true, false)", f"({c}) IS NOT FALSE"],
            [f"NOT ({c})", f"({c}) = false", f"({c}) <> true", f"({c}) IS NOT TRUE"],
            [f"{c} AND {d}", f"{d} AND {c}", f"NOT (NOT ({c}) OR NOT ({d}))", f"{c} OR {d}"],
            [d, f"{d} AND ({d} OR {c})", f"{d} OR ({d} AND {c})", f"{c} AND ({d} OR {c})"],
            [c, f"{c} AND {a} IS NOT NULL", f"{c} AND {b} IS NOT NULL"],
            [d, f"{d} AND {a} IS NOT NULL", f"{d} AND {b} IS NOT NULL"],
            [f"{a} = 1", f"{a} IS NOT DISTINCT FROM 1", f"{a} IN (1, NULL)", f"{a} IN (1, 1)"],
            [f"{a} NOT IN (1, 2)", f"{a} <> 2 AND {a} <> 1", f"{a} NOT IN (1, 2, NULL)"],
            [f"{a} IN (2, 1)", f"list_contains([1, 2], {a})", f"list_contains([1, NULL, 2], {a})"],
            [f"{a} < {b}", f"{b} > {a}", f"NOT {a} >= {b}", f"{b} < {a}"],
            [f"{text} = '1'", f"{text} LIKE '1'", f"{text} LIKE '_'", f"{text} LIKE '1%'"],
            [f"{text} LIKE '%3%'", f"regexp_matches({text}, '3')", f"regexp_matches({text}, '^3')"],
            [
                f"{text} || '1' || '2' < '2'",
                f"{text} || '12' < '2'",
                f"'1' || ({text} || '2') < '2'",
            ],
        ]
        # Under NOT or IS NULL, a rewrite that confuses NULL with false shows.
        return self.pick(*["({})"] * 4, "(NOT ({}))", "(({}) IS NULL)").format(self.of(families))

    def value(self, t):
        a, b = self.column(t), self.column(t)

        def cases(*branches, otherwise="NULL"):
            whens = " ".join(f"WHEN {when} THEN {then}" for when, then in branches)
            return f"CASE {whens} ELSE {otherwise} END"

        one, two, some = (f"{a} = 1", 7), (f"{a} = 2", b), (f"{a} IN (1, 3)", 8)
        families = [[a]] * 8 + [
            [f"{a} + {b}", f"{b} + {a}", f"{a} - {b}", f"{b} - {a}"],
            [f"{a} * 2", f"2 * {a}", f"xor({a}, 2)", f"xor(2, {a})"],
            [f"greatest({a}, {b}, 1)", f"greatest(1, {b}, {a})", f"least({a}, {b}, 1)"],
            [f"coalesce({a}, {b}, 1)", f"ifnull({a}, ifnull({b}, 1))", f"coalesce({b}, {a}, 1)"],
            [f"ifnull({a}, {b})", f"if({a} IS NULL, {b}, {a})", f"if({a} IS NOT NULL, {a}, {b})"],
            [
                f"if({a} IS NULL, 1, {b})",
                f"if({a} IS NOT NULL, {b}, 1)",
                f"if({b} IS NULL, 1, {b})",
            ],
            [f"if({a} > 1, 1, {b})", f"if({a} <= 1, {b}, 1)", f"if(1 < {a}, 1, {b})"],
            [cases(one, two), cases(two, one), cases(one, otherwise=cases(two))],
            [cases(one, some, two), cases(some, one, two), cases(two, one, some)],
            [cases(one, (f"{b} = 2", 8)), cases((f"{b} = 2", 8), one)],
            [cases(one, (f"{a} = 3", 7)), cases((some[0], 7)), cases(one, some, otherwise=8)],
        ]
        return f"({self.of(families)})"

    def of(self, families):
        return self.pick(*(self.near(*family) for family in families))


@pytest.mark.parametrize("seed", range(8))
def test_one_hash_has_one_result(seed):
    twins = Twins(seed)
    # Its optimiser makes rewrites of the same kinds, and here only the text should speak.
    twins.duck.execute("PRAGMA disable_optimizer")
    first, texts_in_all = {}, 0
    for family in range(seed * FAMILIES, (seed + 1) * FAMILIES):
        mutants = (Mutator(family, mutation) for mutation in range(MUTATIONS))
        for text in dict.fromkeys(mutant.query(depth=1 + family % 2) for mutant in mutants):
            frame, expected = twins.db.sql(text), Counter(twins.duck.execute(text).fetchall())
            if frame.plan_hash not in first:
                first[frame.plan_hash] = text, Counter(frame.rows())
            twin, rows = first[frame.plan_hash]
            assert rows == expected, f"{text}\nhas the plan of\n{twin}"
            texts_in_all += 1
    assert texts_in_all > 200
    assert texts_in_all - len(first) > 40, "too few mutations kept their hash to show anything"

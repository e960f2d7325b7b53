"""Turns a seed into a case."""

from .chains import Chains
from .dice import Dice
from .marks import MAY_FAIL
from .queries import ORDERED, Queries
from .schema import Schema
from .steps import Case, Check, Checkpoint, Define, Refresh, Reopen, Transaction, Verify, Write
from .writes import Writes

QUERIES_PER_CASE = 40
_REPLACED = 4


def case(seed):
    return _Script(seed).case()


class _Script:
    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        self.schema = Schema(dice, dice.weighted({4: 2, 8: 6, 12: 6, 30: 2, 70: 1}))
        self.writes, self.queries = Writes(dice, self.schema), Queries(dice, self.schema)
        self.chains = Chains(dice, self.schema)
        self.is_durable = dice.chance(0.15)
        self.views = {}

    def case(self):
        dice, tables = self.dice, self.schema.tables
        loads = [Write(self.writes.insert(table, self.schema.rows)) for table in tables]
        views = [self._define() for _ in range(QUERIES_PER_CASE - _REPLACED)]
        cut = dice.pick(0, 0, 0, len(views) // 2, len(views))
        steps = [Write(table.definition()) for table in tables]
        steps += [*views[:cut], *loads, *views[cut:], Check(with_duckdb=True)]
        steps += [*self._history(1), Check()]
        steps += map(self._replace, dice.sample(list(self.views), _REPLACED))
        steps += [*self._history(2), *self._emptying(), Check(with_duckdb=True)]
        steps += [Verify()] * dice.chance(0.1)
        workers = dice.weighted({0: 17, 2: 1, 3: 1})
        options = {"threads": dice.pick(1, 1, 1, 3)}
        if dice.chance(0.2):
            options["memory_limit"] = dice.pick(
                "64KB", "16KB" if self.schema.rows < 12 else "256KB"
            )
        return Case(steps, self.is_durable, workers, options)

    def _define(self):
        dice, name = self.dice, self.dice.name("v")
        modes = {
            "refresh": dice.pick("immediate", "immediate", "manual"),
            "is_subscribed": dice.chance(0.3),
        }
        if dice.chance(0.12):
            return Define(name, self.chains.any(), is_chain=True, **modes)
        query = self.queries.outermost()
        self.views[name] = query, modes
        is_exact = all(column.kind != "rough" for column in query.columns)
        if is_exact and query.degree == 1 and MAY_FAIL not in query.text and len(query.text) < 700:
            self.queries.sources.views.append(query._replace(text=name))
        return Define(name, query.text, is_ordered=query.text.startswith(ORDERED), **modes)

    def _replace(self, name):
        """A view that others may read keeps its columns."""
        query, modes = self.views[name]
        if any(view.text == name for view in self.queries.sources.views):
            edited = self.queries.filtered(query)
            query = query if MAY_FAIL in edited.text else edited
        else:
            query = self.queries.outermost()
        is_ordered, is_staged = query.text.startswith(ORDERED), self.dice.chance(0.5)
        return Define(name, query.text, is_ordered=is_ordered, is_staged=is_staged, **modes)

    def _history(self, rounds):
        dice, steps = self.dice, []
        for number in range(rounds):
            steps += [Check()] * (number > 0)
            for _ in range(dice.randint(2, 5)):
                steps += [self._transaction(2)] if dice.chance(0.25) else self._write()
            deferred = [name for name, it in self.views.items() if it[1]["refresh"] == "manual"]
            steps += map(Refresh, dice.some(deferred, 0, 4))
            if self.is_durable and dice.chance(0.5):
                steps += [Checkpoint(), *self._write()] * dice.chance(0.5)
                steps.append(Reopen(crashes=dice.chance(0.5)))
        return steps

    def _write(self):
        def method(sql):
            return "upsert" if "OR REPLACE" in sql else "insert" if "OR " not in sql else ""

        by_method = self.dice.chance(0.3)
        return [
            Write(sql, method(sql) if by_method and " VALUES " in sql else "")
            for sql in self.writes.any()
        ]

    def _transaction(self, depth):
        dice, steps = self.dice, []
        for _ in range(dice.randint(1, 3)):
            steps += [self._transaction(depth - 1)] if depth and dice.chance(0.2) else self._write()
            steps += [Check()] * dice.chance(0.1)
        return Transaction(steps, commits=dice.chance(0.6))

    def _emptying(self):
        if self.dice.chance(0.6):
            return []
        tables = self.dice.some(self.schema.tables, 1, 3)
        steps = [Write(f"DELETE FROM {table.name}") for table in tables]
        if len(tables) == 1 and self.dice.chance(0.5):
            return steps
        return [
            *steps,
            Check(),
            *(Write(self.writes.insert(it, self.schema.rows)) for it in tables),
        ]

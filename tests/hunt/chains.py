"""Random dataframe chains, each with SQL that says the same to DuckDB.

The SQL keeps the keys of the last `sort` in hidden columns. Rows are in the order of those, and
then of the visible columns.
"""

import re
from typing import NamedTuple

from .expressions import Expressions
from .functions import forms
from .marks import dialects, ours, part, theirs
from .scope import Column, Scope


def _pairs(text):
    return [form.split(" → ") for form in forms(text)]


# `$kind` is a column, and `$T` one of the result's kind. `$1` and `$2` repeat them in the SQL.
_SCALARS = {
    "int": _pairs("""
        $int + $int → $1 + $2; $int * 2 - 1 → $1 * 2 - 1; $int.abs() → abs($1)
        $int % 3 → ($1 % 3 + 3) % 3; $int // 2 → CAST(floor($1 / 2) AS BIGINT)
        $int.clip(0, 3) → CASE WHEN $1 < 0 THEN 0 WHEN $1 > 3 THEN 3 ELSE $1 END
        $text.str.len_chars() → length($1); $date.dt.month() → month($1); $ints.list.len() → len($1)
        $int.replace({1: 7, 2: None}) → CASE $1 WHEN 1 THEN 7 WHEN 2 THEN NULL ELSE $1 END
        ev.sum_horizontal($int, $int).fill_null(0) → coalesce($1, 0) + coalesce($2, 0)
    """),
    "bool": _pairs("""
        $int > $int → $1 > $2; $int != 1 → $1 <> 1; $U.is_null() → $1 IS NULL; $U <= $U → $1 <= $2
        $U.is_not_null() → $1 IS NOT NULL; $U.ne_missing($U) → $1 IS DISTINCT FROM $2
        $int.is_in([0, 1, 3]) → $1 IN (0, 1, 3); $int.is_between(0, 4) → $1 BETWEEN 0 AND 4
        ($int > 0) | ~($int < 2) → $1 > 0 OR NOT $2 < 2; $text.str.starts_with('a') → $1 ^@ 'a'
    """),
    "T": _pairs("""
        $T.fill_null($T) → coalesce($1, $2); ev.max_horizontal($T, $T) → list_max([$1, $2])
        ev.when($int > 1).then($T).otherwise($T) → if($1 > 1, $2, $3)
    """),
}
# `@` is the rows' order, and `#` the partition.
_AGGREGATES = {
    "int": _pairs("""
        ev.len() → count(*); $U.count() → count($1); $U.n_unique() → count(DISTINCT $1)
        $int.sum() → CAST(sum($1) AS BIGINT); $U.null_count() → count(*) - count($1)
        $int.filter($int > 0).max() → max($1) FILTER (WHERE $2 > 0)
    """),
    "ints": _pairs("$int.implode() → list($1 @); $int.head(2).implode() → list($1 @)[:2]"),
    "float": _pairs("$int.median() → median($1)"),
    "T": _pairs("""
        $T.min() → min($1); $T.max() → max($1); $T.first() → first($1 @); $T.last() → last($1 @)
        $T.drop_nulls().first() → any_value($1 @)
    """),
}
_SO_FAR = "OVER (# @ ROWS UNBOUNDED PRECEDING)"
_WINDOWS = {
    "int": _pairs(f"""
        $int.cum_sum() → if($1 IS NULL, NULL, CAST(sum($1) {_SO_FAR} AS BIGINT))
        $U.cum_count() → count($1) {_SO_FAR}; $int.diff() → $1 - lag($1) OVER (# @)
        $U.rank('min', descending=True) → if($1 IS NULL, NULL, rank() OVER (# ORDER BY $1 DESC))
        $U.rank('dense') → if($1 IS NULL, NULL, dense_rank() OVER (# ORDER BY $1))
        $int.rolling_max(3, min_samples=1) → max($1) OVER (# @ ROWS 2 PRECEDING)
        $int.sum() → CAST(sum($1) OVER (#) AS BIGINT)
    """),
    "T": _pairs(f"""
        $T.shift() → lag($1) OVER (# @); $T.shift(-2) → lead($1, 2) OVER (# @)
        $T.forward_fill() → last_value($1 IGNORE NULLS) {_SO_FAR}; $T.max() → max($1) OVER (#)
        $T.cum_min() → if($1 IS NULL, NULL, min($1) {_SO_FAR})
        $T.first() → first_value($1) OVER (# @)
    """),
}


class _Chain(NamedTuple):
    text: str
    columns: list[Column]
    sort: list[str] = []
    """Hidden columns, each with its direction."""

    @property
    def names(self):
        return [column.name for column in self.columns]

    @property
    def order(self):
        return "ORDER BY " + ", ".join(self.sort + self.names)

    def select(self, items):
        return "SELECT " + ", ".join(items + [key.split()[0] for key in self.sort])

    def then(self, method, call, before="", after="", **changes):
        """Calls a method, or in SQL, selects from the chain."""
        before, after = (
            dialects("", f"{before} FROM ("),
            dialects(f".{method}({call})", f") {after}"),
        )
        text = part("query", f"chain {method}", before + self.text + after)
        return self._replace(text=text, **changes)


class Chains:
    def __init__(self, dice, schema):
        self.dice, self.schema = dice, schema
        self.expressions = Expressions(dice, schema)

    def any(self):
        chain = self._chain(self.dice.randint(1, 5), joins=1)
        return chain.then("select", repr(chain.names), f"SELECT {', '.join(chain.names)}").text

    def _chain(self, length, joins=0):
        table = self.dice.choice(self.schema.tables).relation()
        text = part("query", "", dialects(f"db['{table.text}']", f"FROM {table.text}"))
        chain = _Chain(text, table.columns)
        for _ in range(length):
            methods = {self._filter: 3, self._with_column: 5, self._drop: 1, self._sort: 3}
            methods |= {self._slice: 2, self._unique: 2, self._group_by: 2, self._concat: 1}
            methods |= {self._row_index: 1, self._explode: 1, self._join: 4 * joins}
            method = self.dice.weighted(methods)
            joins -= method == self._join
            chain = method(chain)
        return chain

    def _expression(self, table, chain, kind=None, partition=""):
        """One of the forms of a table that the chain has columns for: Python, SQL and kind."""
        dice = self.dice
        for _ in range(20):
            result = kind or dice.choice(list(table))
            python, sql = dice.choice(table[result])
            bound = {"T": dice.choice(chain.columns).kind, "U": dice.choice(chain.columns).kind}
            holes = [bound.get(it, it) for it in re.findall(r"\$(\w+)", python)]
            choices = [[it.name for it in chain.columns if it.kind == hole] for hole in holes]
            if all(choices):
                break
        else:
            return "ev.lit(True)", "true", "bool"
        for number, name in enumerate(map(dice.choice, choices), 1):
            python = re.sub(r"\$\w+", f"col('{name}')", python, count=1)
            sql = sql.replace(f"${number}", name)
        sql = sql.replace(" @", f" {chain.order}").replace("#", partition)
        return f"({python})", f"({sql})", bound.get(result, result)

    def _filter(self, chain):
        if self.dice.chance(0.2):
            name = self.dice.choice(chain.names)
            return chain.then("drop_nulls", repr(name), after=f"WHERE {name} IS NOT NULL")
        python, sql, _ = self._expression(_SCALARS, chain, "bool")
        if self.dice.chance(0.3):
            return chain.then("remove", python, after=f"WHERE {sql} IS NOT TRUE")
        return chain.then("filter", python, after=f"WHERE {sql}")

    def _with_column(self, chain):
        dice, name = self.dice, self.dice.name("x")
        if dice.chance(0.55):
            key = dice.pick("", dice.choice(chain.names))
            python, sql, kind = self._expression(
                _WINDOWS, chain, None, key and f"PARTITION BY {key}"
            )
            python += f".over('{key}')" * bool(key and "col" in python)
        elif dice.chance(0.7):
            python, sql, kind = self._expression(_SCALARS, chain)
        else:
            kind = dice.choice(chain.columns).kind
            text = self.expressions.of(kind, Scope(chain.columns), 1)
            is_sure = "may fail" not in text
            python, sql = f"ev.sql_expr({ours(text)!r})", theirs(text)
            if not is_sure:
                return chain
        columns = [*chain.columns, Column(name, kind)]
        return chain.then(
            "with_columns", f"{name}={python}", f"SELECT *, {sql} AS {name}", columns=columns
        )

    def _drop(self, chain):
        columns = self.dice.some(chain.columns, 2, 3)
        names = [column.name for column in columns]
        return chain.then("select", repr(names), chain.select(names), columns=columns)

    def _sort(self, chain):
        dice, keys = self.dice, self.dice.some(chain.names, 1, 2)
        descending, nulls_last = [dice.chance(0.5) for _ in keys], dice.chance(0.7)
        hidden = [dice.name("hidden") for _ in keys]
        nulls = "NULLS LAST" if nulls_last else "NULLS FIRST"
        sort = [
            f"{it} {'DESC' * down} {nulls}" for it, down in zip(hidden, descending, strict=True)
        ]
        items = chain.names + [f"{key} AS {it}" for key, it in zip(keys, hidden, strict=True)]
        call = f"{keys}, descending={descending}, nulls_last={nulls_last}"
        return chain.then("sort", call, f"SELECT {', '.join(items)}", sort=sort)

    def _slice(self, chain):
        dice, count = self.dice, self.dice.pick(1, 3, 6)
        if dice.chance(0.3):
            position = f"row_number() OVER ({chain.order})"
            return chain.then(
                "tail", count, after=f"QUALIFY {position} > count(*) OVER () - {count}"
            )
        if dice.chance(0.5):
            return chain.then("head", count, after=f"{chain.order} LIMIT {count}")
        return chain.then("slice", f"2, {count}", after=f"{chain.order} LIMIT {count} OFFSET 2")

    def _unique(self, chain):
        keys, keep = self.dice.some(chain.names, 1, 2), self.dice.pick("first", "last", "none")
        partition = f"PARTITION BY {', '.join(keys)}"
        position, size = (
            f"row_number() OVER ({partition} {chain.order})",
            f"count(*) OVER ({partition})",
        )
        test = {"first": f"{position} = 1", "last": f"{position} = {size}", "none": f"{size} = 1"}
        return chain.then("unique", f"{keys}, keep='{keep}'", after=f"QUALIFY {test[keep]}")

    def _row_index(self, chain):
        name = self.dice.name("x")
        select = f"SELECT row_number() OVER ({chain.order}) - 1 AS {name}, *"
        columns = [Column(name, "int"), *chain.columns]
        return chain.then("with_row_index", repr(name), select, columns=columns)

    def _explode(self, chain):
        lists = [column for column in chain.columns if column.kind in ("ints", "texts")]
        if not lists:
            return self._filter(chain)
        name, kind = self.dice.choice(lists)
        select = f"SELECT * REPLACE (unnest({name}) AS {name})"
        columns = [Column(name, kind[:-1]) if it.name == name else it for it in chain.columns]
        return self._unsorted(
            chain.then("explode", f"'{name}', keep_nulls=False", select, columns=columns)
        )

    def _unsorted(self, chain):
        name = chain.names[0]
        hidden = self.dice.name("hidden")
        select = f"SELECT {', '.join(chain.names)}, {name} AS {hidden}"
        return chain.then("sort", repr(name), select, sort=[hidden])

    def _group_by(self, chain):
        columns = self.dice.some(chain.columns, 1, 2)
        keys = [column.name for column in columns]
        calls, items = [], list(keys)
        for _ in range(self.dice.randint(1, 3)):
            python, sql, kind = self._expression(_AGGREGATES, chain)
            columns.append(Column(self.dice.name("x"), kind))
            calls.append(f"{columns[-1].name}={python}")
            items.append(f"{sql} AS {columns[-1].name}")
        call, grouping = f"{keys}).agg({', '.join(calls)}", f"GROUP BY {', '.join(keys)}"
        select = f"SELECT {', '.join(items)}"
        return chain.then("group_by", call, select, grouping, columns=columns, sort=[])

    def _concat(self, chain):
        dice, select = self.dice, f"SELECT {', '.join(chain.names)} FROM ("
        other = self._filter(chain)
        method, operator = dice.pick(("intersect", "INTERSECT"), ("difference", "EXCEPT"), ("", ""))
        keeps = dice.chance(0.5)
        if method:
            marks = "", f".{method}(", f", all={keeps})"
            operator += " ALL" * keeps
        else:
            marks, method, operator = ("ev.concat([", ", ", "])"), "concat", "UNION ALL"
        start, middle, end = map(dialects, marks, (select, f") {operator} {select}", ")"))
        text = start + chain.text + middle + other.text + end
        return _Chain(part("query", f"chain {method}", text), chain.columns)

    def _join(self, left):
        dice, right = self.dice, self._chain(self.dice.randint(0, 2))
        renamed = [Column(dice.name("x"), column.kind) for column in right.columns]
        mapping = {old: new.name for old, new in zip(right.names, renamed, strict=True)}
        select = "SELECT " + ", ".join(f"{old} AS {new}" for old, new in mapping.items())
        right = right.then("rename", repr(mapping), select, columns=renamed, sort=[])
        pairs = [(a.name, b.name) for a in left.columns for b in renamed if a.kind == b.kind]
        if not pairs:
            return left
        (a, b), nulls_equal = dice.choice(pairs), dice.chance(0.3)
        how = dice.pick("inner", "left", "right", "full", "semi", "anti")
        columns = left.columns + renamed * (how not in ("semi", "anti"))
        call = f", left_on='{a}', right_on='{b}', how='{how}', {nulls_equal=}, coalesce=False)"
        on = f") ON {a} {'IS NOT DISTINCT FROM' if nulls_equal else '='} {b}"
        text = (
            dialects("", f"SELECT {', '.join(column.name for column in columns)} FROM (")
            + left.text
            + dialects(".join(", f") {how} JOIN (")
            + right.text
            + dialects(call, on)
        )
        return self._unsorted(_Chain(part("query", f"chain {how} join", text), columns))

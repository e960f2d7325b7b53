"""An everview database and a DuckDB twin, which take the same writes and must agree.

>>> twins = Twins(seed=1)  # the tables of TABLES, with random rows
>>> view = twins.view("SELECT g, max(x) AS most FROM a GROUP BY g")
>>> view = twins.view("FROM b ORDER BY x LIMIT 2", expected="FROM b ORDER BY x, g, y, s LIMIT 2")
>>> twins.run(5)  # five rounds of random writes, checking every view after each

Other tables are given as each column's SQL type and pool of values:

>>> edge = TableSpec("edge", {"src": ("INT", range(5)), "dst": ("INT", [1, 2, None])}, rows=8)
>>> twins = Twins(seed=2, tables=[edge])
>>> view = twins.view(twins.db["edge"].unique("src").select("src"), "SELECT DISTINCT src FROM edge")
>>> twins.execute("INSERT INTO edge VALUES (?, 1)", [9])  # on both
>>> twins.check()

`cost` counts the rows that a view's operators handle for one statement:

>>> cost(view, lambda: twins.db.sql("INSERT INTO edge VALUES (9, 2)")) < 50
True
"""

import datetime as dt
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

import duckdb
import pyarrow as pa

import everview as ev


@dataclass(frozen=True)
class TableSpec:
    """A table: for each column, its SQL type and a sequence of the values that it may take."""

    name: str
    columns: dict[str, tuple[str, Sequence]]
    key: tuple[str, ...] = ()
    rows: int = 12
    """About how many rows it starts with, and keeps."""

    def definition(self):
        parts = [f'"{name}" {ty}' for name, (ty, _) in self.columns.items()]
        if self.key:
            parts.append(f"PRIMARY KEY ({', '.join(self.key)})")
        return f"CREATE TABLE {self.name} ({', '.join(parts)})"

    def identity(self, row):
        """What tells the row from others: its key or, with no key, all of it."""
        return repr([row[name] for name in self.key or self.columns])


GROUP = ("INTEGER", [0, 1, 1, 2, 3, None])
NUMBER = ("INTEGER", [-3, 0, 1, 2, 2, 3, 5, 8, None])
TEXT = ("VARCHAR", ["", "a", "ab", "B", "é", "a text too long to be inlined", None])
FLOAT = ("DOUBLE", [-1.5, 0.0, 0.25, 2.0, 2.0, 1024.5, None])
MONEY = ("DECIMAL(9,2)", [*map(Decimal, ["-0.01", "0.00", "1.10", "2.00", "999.99"]), None])
DAY = ("DATE", [dt.date(1969, 12, 31), dt.date(2024, 1, 31), dt.date(2024, 2, 29), None])
MOMENT = ("TIMESTAMP", [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 29, 23, 59, 1, 5), None])
SPAN = ("INTERVAL", [dt.timedelta(0), dt.timedelta(hours=5), dt.timedelta(days=40), None])
FLAG = ("BOOLEAN", [True, False, None])

TABLES = (
    TableSpec(
        "a",
        {"id": ("BIGINT", range(24)), "g": GROUP, "x": NUMBER, "f": FLOAT, "s": TEXT},
        key=("id",),
    ),
    TableSpec("b", {"g": GROUP, "x": NUMBER, "y": NUMBER, "s": TEXT}),
    TableSpec(
        "c",
        {
            "g": ("INTEGER", range(4)),
            "n": ("SMALLINT", range(5)),
            "m": MONEY,
            "d": DAY,
            "ts": MOMENT,
            "span": SPAN,
            "ok": FLAG,
        },
        key=("g", "n"),
        rows=8,
    ),
)


class Twins:
    """Two databases, `db` and `duck`, with the same tables and views.

    A random write touches up to `batch` rows, or those that a predicate picks.
    """

    def __init__(self, seed=0, tables=TABLES, *, batch=4, **options):
        self.random = random.Random(seed)
        self.batch = batch
        self.db = ev.connect(**options)
        self.duck = duckdb.connect(config={"threads": 1})
        self.tables = {table.name: table for table in tables}
        self.views = {}
        self._history = [f"seed {seed}"]
        self._depth = 0
        for table in tables:
            self.db.sql(table.definition())
            self.duck.execute(table.definition())
            self._insert(table, [], table.rows)

    def view(self, query, expected=None, *, name=None, ordered=None, feed=True, **options):
        """Defines or redefines a view from SQL or a frame, checks it, and returns it.

        DuckDB runs `expected` if given, and otherwise `query`, whose column names and types must
        then agree too. Rows are compared in order if that SQL has an outermost ORDER BY, which
        must leave no ties between different rows, unless `ordered` says otherwise.
        """
        name = name or f"v{len(self.views)}"
        sql = expected or query
        self._history.append(f"view {name}: {sql}")
        self.duck.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}")
        view = self.db.create_view(name, query, **options)
        replica = self.views[name].replica if name in self.views else None
        if replica is None and feed and not self._depth:
            replica = Replica(view)
        ordered = _is_ordered(sql) if ordered is None else ordered
        self.views[name] = _Watched(view, sql, ordered, expected is None, replica)
        self.check([name])
        return view

    def replace_table(self, table):
        """Redefines a table, with new random rows. A rollback cannot undo this in the twin."""
        self.tables[table.name] = table
        self._history.append(f"replace by {table.definition()}")
        self.duck.execute(f"DROP TABLE {table.name}; {table.definition()}")
        rows = pa.Table.from_pylist(self._new_rows(table, [], table.rows), self._schema(table))
        self._set_twin(table.name, rows)
        self.db.create_table(table.name, rows, primary_key=table.key, replace=True)

    def drop(self, name):
        """Drops a view that no other reads."""
        self.db.drop(name)
        del self.views[name]

    def execute(self, sql, params=None):
        """Runs a write on both, which must count the same rows."""
        self._history.append(f"{sql} {params or ''}"[:400])
        expected = self.duck.execute(sql, params).fetchall()
        found = self.db.sql(sql, params).rows()
        assert not expected or found == expected, f"counted {found}, not {expected}: {sql}"

    def run(self, rounds=20):
        """Checks after each round: one write, or a transaction that commits or rolls back."""
        for _ in range(rounds):
            if self.random.random() < 0.7:
                self.write()
            else:
                self._random_transaction()
            self.check()
        self.db.verify()

    def write(self, table=None):
        """One random write to the table of this name, or to any."""
        table = self.tables[table or self.random.choice(list(self.tables))]
        stored = self.duck.sql(f"FROM {table.name}").fetchall()
        rows = [dict(zip(table.columns, row, strict=True)) for row in stored]
        adding = [self._insert, self._sql_insert]
        if table.key:
            adding += [self._upsert, self._sql_upsert]
        changing = [self._update, self._apply, self._sync]
        removing = [self._delete_rows, self._delete_where]
        if self.random.random() < 0.02:
            return self.execute(f"TRUNCATE {table.name}")
        kinds = adding if len(rows) < table.rows / 2 else adding + changing + removing * 2
        self.random.choice(kinds)(table, rows, self.random.randint(1, self.batch))

    @contextmanager
    def transaction(self, commit=True):
        """A transaction or, inside one, a savepoint, which is kept or undone at its end."""
        # DuckDB has no savepoints, so its twin is put back by hand.
        tables = {name: self.duck.sql(f"FROM {name}").to_arrow_table() for name in self.tables}
        views = dict(self.views)
        self._history.append("begin")
        self._depth += 1
        try:
            with self.db.transaction():
                yield
                if not commit:
                    raise _Undo
        except _Undo:
            for name, rows in tables.items():
                self._set_twin(name, rows)
            for name, watched in views.items():
                if watched is not self.views[name]:
                    self.duck.execute(f"CREATE OR REPLACE VIEW {name} AS {watched.sql}")
            self.views = views
        finally:
            self._depth -= 1
        self._history.append("commit" if commit else "roll back")

    def check(self, names=None):
        """Compares the named views, or all tables and views, with DuckDB's."""
        for name in names or [*self.tables, *self.views]:
            watched = self.views.get(name)
            sql = watched.sql if watched else f"FROM {name}"
            try:
                found, expected = self.db[name].to_arrow(), self.duck.sql(sql).to_arrow_table()
                assert_same_rows(tuples(found), tuples(expected), bool(watched and watched.ordered))
                if watched and watched.same_columns:
                    _assert_same_columns(found.schema, expected.schema)
                if watched and watched.replica and not self._depth:
                    watched.replica.check()
            except (AssertionError, ev.Error) as error:
                error.add_note(f"in {name}: {sql}\nwith {self._history[0]}, after")
                error.add_note("\n".join(self._history[1:][-6:]))
                raise

    def check_query(self, query, expected=None):
        """Compares a one-off query with DuckDB's answer to it, or to `expected`."""
        sql = expected or query
        found, answer = self.db.sql(query).to_arrow(), self.duck.sql(sql).to_arrow_table()
        try:
            assert_same_rows(tuples(found), tuples(answer), _is_ordered(sql))
        except AssertionError as error:
            error.add_note(f"in {query}\nwith {self._history[0]}")
            raise

    def random_rows(self, table, count):
        """Rows as dicts, whose keys may repeat or be taken."""
        pools = {name: pool for name, (_, pool) in table.columns.items()}
        return [{name: self.random.choice(pools[name]) for name in pools} for _ in range(count)]

    def _random_transaction(self):
        with self.transaction(commit=self.random.random() < 0.6):
            for _ in range(self.random.randint(1, 3)):
                if self._depth < 3 and self.random.random() < 0.25:
                    self._random_transaction()
                else:
                    self.write()
                if self.random.random() < 0.3:
                    self.check()

    def _insert(self, table, rows, count):
        new = self._new_rows(table, rows, count)
        assert self._call(table, "insert", new, rows + new) == len(new)

    def _upsert(self, table, rows, count):
        new = self.random_rows(table, count)
        self._call(table, "upsert", new, _last_by_key(table, rows + new))

    def _delete_rows(self, table, rows, count):
        given = self._split(rows, count)[0] + self.random_rows(table, 1)
        leaving, kept = Counter(map(table.identity, given)), []
        for row in rows:
            leaving[table.identity(row)] -= 1
            if leaving[table.identity(row)] < 0:
                kept.append(row)
        keys = [{name: row[name] for name in table.key or table.columns} for row in given]
        assert self._call(table, "delete", keys, kept) == len(rows) - len(kept)

    def _apply(self, table, rows, count):
        gone, kept = self._split(rows, count)
        new, copies = self._new_rows(table, kept, count), 1 if table.key else 2
        change = [row | {"_weight": copies} for row in new]
        change += [row | {"_weight": -1} for row in gone]
        self._call(table, "apply", change, kept + new * copies)

    def _sync(self, table, rows, count):
        kept = self._split(rows, count)[1]
        wanted = kept + self._new_rows(table, kept, count)
        self._call(table, "sync", wanted, wanted)

    def _sql_insert(self, table, rows, count):
        self._insert_values("INSERT", table, self._new_rows(table, rows, min(count, 50)))

    def _sql_upsert(self, table, rows, count):
        new = _last_by_key(table, self.random_rows(table, min(count, 50)))
        forms = [("INSERT OR IGNORE", ""), ("INSERT", "ON CONFLICT DO NOTHING")]
        if others := [name for name in table.columns if name not in table.key]:
            column = self.random.choice(others)
            forms.append(("INSERT OR REPLACE", ""))
            forms.append(("INSERT", f'ON CONFLICT DO UPDATE SET "{column}" = excluded."{column}"'))
        verb, conflict = self.random.choice(forms)
        self._insert_values(verb, table, new, conflict)

    def _update(self, table, rows, count):
        if not (others := [name for name in table.columns if name not in table.key]):
            return self._apply(table, rows, count)
        column = self.random.choice(others)
        value = self.random.choice(table.columns[column][1])
        where, params, predicate = self._predicate(table)
        sql = f'UPDATE {table.name} SET "{column}" = ? WHERE {where}'
        method = self.db[table.name].update
        self._either(sql, [value, *params], predicate, lambda: method(predicate, **{column: value}))

    def _delete_where(self, table, rows, count):
        where, params, predicate = self._predicate(table)
        sql = f"DELETE FROM {table.name} WHERE {where}"
        self._either(sql, params, predicate, lambda: self.db[table.name].delete(predicate))

    def _predicate(self, table):
        """A test of one column: as SQL, its parameters, and as an expression if it has one."""
        column = self.random.choice(list(table.columns))
        value = self.random.choice(table.columns[column][1])
        if value is None:
            return f'"{column}" IS NULL', [], ev.col(column).is_null()
        predicate = None if isinstance(value, list | dict) else ev.col(column) == value
        return f'"{column}" = CAST(? AS {table.columns[column][0]})', [value], predicate

    def _either(self, sql, params, predicate, method):
        if predicate is None or self.random.random() < 0.5:
            return self.execute(sql, params)
        self._history.append(f"as a method: {sql} {params}")
        assert [(method(),)] == self.duck.execute(sql, params).fetchall(), sql

    def _insert_values(self, verb, table, rows, conflict=""):
        if rows:
            values = ", ".join([f"({', '.join('?' * len(table.columns))})"] * len(rows))
            params = [value for row in rows for value in row.values()]
            self.execute(f"{verb} INTO {table.name} VALUES {values} {conflict}", params)

    def _new_rows(self, table, rows, count):
        new = self.random_rows(table, count)
        if not table.key:
            return new
        taken = set(map(table.identity, rows))
        return [row for row in _last_by_key(table, new) if table.identity(row) not in taken]

    def _split(self, rows, count):
        shuffled = self.random.sample(rows, len(rows))
        return shuffled[:count], shuffled[count:]

    def _call(self, table, method, data, result):
        """Calls a method of `Table` with `data`, and makes the twin hold `result`."""
        self._history.append(f"{table.name}.{method}({data[:8]}) with {len(data)} rows")
        schema = self._schema(table)
        self._set_twin(table.name, pa.Table.from_pylist(result, schema))
        if data and (len(data) > 100 or self.random.random() < 0.5):
            schema = schema.append(pa.field("_weight", pa.int64()))
            data = pa.Table.from_pylist(data, pa.schema(map(schema.field, data[0])))
        return getattr(self.db[table.name], method)(data)

    def _schema(self, table):
        return self.duck.sql(f"FROM {table.name} LIMIT 0").to_arrow_table().schema

    def _set_twin(self, name, rows):
        self.duck.execute(f"TRUNCATE {name}")
        self.duck.from_arrow(rows).insert_into(name)


class Replica:
    """A copy of a view that is kept from its feed alone."""

    def __init__(self, view):
        self.view, self.feed = view, view.subscribe()
        self.rows = Counter()

    def check(self):
        """Takes in the waiting changes, and must then equal the view bit for bit."""
        while (change := self.feed.poll()) is not None:
            weights = {repr(row[:-1]): row[-1] for row in tuples(change)}
            assert change.column_names[-1] == "_weight"
            assert len(weights) == len(change) and all(weights.values()), "not consolidated"
            self.rows.update(weights)
        assert self.rows == Counter(map(repr, tuples(self.view.to_arrow()))), "the feed is wrong"


def cost(view: ev.View, write: Callable[[], object]) -> int:
    """The rows that the operators of `view` handle because of `write`."""
    before = view.status.rows_processed
    write()
    return view.status.rows_processed - before


def tuples(table):
    """The rows of an Arrow table."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def assert_same_rows(found, expected, ordered=False):
    """Rows must be equal as bags, or as lists if `ordered`. Floats may differ by rounding."""
    if found == expected:
        return
    if not ordered:
        found, expected = Counter(map(_frozen, found)), Counter(map(_frozen, expected))
        found, expected = list((found - expected).elements()), list((expected - found).elements())
        found, expected = sorted(found, key=_sort_key), sorted(expected, key=_sort_key)
    assert _close(found, expected), f"everview has {found[:20]}\nwhere DuckDB has {expected[:20]}"


class _Undo(Exception):
    pass


@dataclass(frozen=True)
class _Watched:
    view: ev.View
    sql: str
    ordered: bool
    same_columns: bool
    replica: Replica | None


def _last_by_key(table, rows):
    return list({table.identity(row): row for row in rows}.values())


def _is_ordered(sql):
    nested = 1
    while nested:
        sql, nested = re.subn(r"'[^']*'|\([^()]*\)", " ", sql)
    return re.search(r"\border\s+by\b", sql, re.IGNORECASE) is not None


def _assert_same_columns(found, expected):
    hugeint = pa.decimal128(38, 0)  # DuckDB's sum of integers, which is a BIGINT here
    for ours, theirs in zip(found, expected, strict=True):
        repeated = expected.names.count(theirs.name) > 1
        assert repeated or ours.name == theirs.name, f"{ours.name} should be named {theirs.name}"
        if pa.types.is_primitive(theirs.type) or pa.types.is_decimal(theirs.type):
            exempt = theirs.type == hugeint or getattr(theirs.type, "tz", None)
            assert exempt or ours.type == theirs.type, f"{ours} should be {theirs.type}"


def _frozen(value):
    if isinstance(value, dict):
        return _frozen(list(value.items()))
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _sort_key(value):
    if isinstance(value, tuple):
        return f"({','.join(map(_sort_key, value))})"
    if isinstance(value, float):
        return f"{round(value, 7) + 0.0:.7g}"
    return f"{Decimal(value).normalize():f}" if isinstance(value, int | Decimal) else str(value)


def _close(found, expected):
    if isinstance(found, dict) and isinstance(expected, dict):
        return _close(_frozen(found), _frozen(expected))
    if isinstance(found, list | tuple) and isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(_close, found, expected))
    if isinstance(found, float) and isinstance(expected, float):
        both_nan = math.isnan(found) and math.isnan(expected)
        return both_nan or math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-9)
    return found == expected

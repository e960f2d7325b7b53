"""Work at a given size, and work past each limit. `limits.py` times it, and the tests check it."""

import functools
import resource
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

import everview as ev

Work = Callable[[ev.Database, int], object]


def cap_memory(size: int) -> None:
    """As `ulimit -v` does."""
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _numbers(db: ev.Database) -> ev.Table:
    return db.create_table("t", {"x": [0, 1]})


def _listed(pattern: str, count: int, separator: str = ", ") -> str:
    return separator.join(pattern.replace("#", str(at)) for at in range(count))


def _maintained(db: ev.Database, query: object) -> list[tuple]:
    """The rows of a view of `t`, once that has 0, 1 and 2."""
    view = db.create_view("v", query)
    db["t"].insert({"x": [2]})
    return sorted(view.rows())


def in_list(db: ev.Database, size: int) -> None:
    _numbers(db)
    even = ", ".join(str(2 * at) for at in range(size))
    assert _maintained(db, f"FROM t WHERE x IN ({even})") == [(0,), (2,)]


def is_in(db: ev.Database, size: int) -> None:
    query = _numbers(db).filter(ev.col("x").is_in(list(range(0, 2 * size, 2))))
    assert _maintained(db, query) == [(0,), (2,)]


def values(db: ev.Database, size: int) -> None:
    _numbers(db)
    db.sql(f"INSERT INTO t VALUES {_listed('(#)', size)}")
    assert db.sql("SELECT sum(x) FROM t").rows() == [(1 + sum(range(size)),)]


def columns(db: ev.Database, size: int) -> None:
    table = db.create_table("t", {f"c{at}": [at] for at in range(size)}, primary_key="c0")
    view = db.create_view("v", f"SELECT {_listed('sum(c# + 1)', size)} FROM t")
    table.upsert({f"c{at}": [2 * at] for at in range(size)})
    db.sql("UPDATE t SET c0 = 7")
    assert view.rows() == [(8, *(2 * at + 1 for at in range(1, size)))]


def _chain(first: ev.Frame, step: Callable[[ev.Frame, int], ev.Frame], calls: int) -> ev.Frame:
    return functools.reduce(step, range(calls), first)


def chain_of_changes(db: ev.Database, size: int) -> None:
    query = _chain(_numbers(db), lambda it, _: it.with_columns(x=ev.col("x") + 1), size)
    assert _maintained(db, query) == [(x + size,) for x in range(3)]


def chain_of_filters(db: ev.Database, size: int) -> None:
    query = _chain(_numbers(db), lambda it, at: it.filter(ev.col("x") != 2 * at + 1), size)
    assert _maintained(db, query) == [(0,), (2,)]


def chain_of_new_columns(db: ev.Database, size: int) -> None:
    def step(frame: ev.Frame, at: int) -> ev.Frame:
        return frame.with_columns((ev.col("x") + at).alias(f"c{at}"))

    query = _chain(_numbers(db), step, size)
    assert _maintained(db, query) == [(x, *range(x, x + size)) for x in range(3)]


def views_side_by_side(db: ev.Database, size: int, **options: str) -> None:
    table = _numbers(db)
    queries = {f"v{at}": f"SELECT sum(x + {at}) FROM t" for at in range(size)}
    views = [db.create_view(name, query, **options) for name, query in queries.items()]
    table.insert({"x": [2]})
    assert [view.rows() for view in views] == [[(3 + 3 * at,)] for at in range(size)]
    for view in views:
        db.drop(view.name)


def views_on_views(db: ev.Database, size: int, **options: str) -> None:
    top = table = _numbers(db)
    for at in range(size):
        top = db.create_view(f"v{at}", f"SELECT x + 1 AS x FROM {top.name}", **options)
    table.insert({"x": [2]})
    assert sorted(top.rows()) == [(x + size,) for x in range(3)]
    db.drop("t", cascade=True)


def deferred_views_side_by_side(db: ev.Database, size: int) -> None:
    views_side_by_side(db, size, refresh="manual")


def recursion(db: ev.Database, size: int) -> None:
    rounds = f"SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {size}"
    assert db.sql(f"WITH RECURSIVE r(n) AS ({rounds}) SELECT count(*) FROM r").rows() == [(size,)]


def kilobytes_of_text(db: ev.Database, size: int) -> None:
    """One column, in values of 1,000 bytes."""
    part = pa.table({"s": ["a" * 1000] * min(size, 10_000)})
    parts = [part.slice(0, size - start) for start in range(0, size, len(part))]
    table = db.create_table("t", pa.concat_tables(parts))
    view = db.create_view("v", "SELECT sum(length(s)) FROM t")
    table.insert({"s": ["b"]})
    assert view.rows() == [(1000 * size + 1,)]
    assert pc.sum(pc.binary_length(table.to_arrow()["s"])).as_py() == 1000 * size + 1


# Each with the size that must work.
GROWING: dict[Work, int] = {
    in_list: 100_000,
    is_in: 100_000,
    values: 100_000,
    columns: 2_000,
    chain_of_changes: 2_000,
    chain_of_filters: 2_000,
    chain_of_new_columns: 2_000,
    views_side_by_side: 5_000,
    views_on_views: 5_000,
    deferred_views_side_by_side: 5_000,
    recursion: 100_000,
    kilobytes_of_text: 2_500_000,
}


def _sql(text: Callable[[], str]) -> Callable[[ev.Database], object]:
    return lambda db: db.sql(text()).to_arrow()


def _repeated(step: Callable, first: Callable[[ev.Database], object], times: int) -> Callable:
    return lambda db: functools.reduce(lambda it, _: step(it), range(times), first(db))


def _filtered(frame: ev.Frame) -> ev.Frame:
    return frame.filter(ev.col("x") > 0)


def _wide(db: ev.Database) -> ev.Frame:
    return db.sql(f"SELECT 1 AS x, {_listed('# AS c#', 5_000)}")


def _too_many_views(db: ev.Database) -> None:
    db.sql(_listed("CREATE VIEW v# AS SELECT 1", 50_001, ";"))


def _recursive(step: str) -> Callable[[ev.Database], object]:
    return _sql(lambda: f"WITH RECURSIVE r(s) AS (SELECT 'a' UNION ALL {step}) FROM r")


def _of_copies(statement: str) -> Callable[[ev.Database], object]:
    """The view `m` has 65,536 copies of one row, which are joined as one."""
    view = "CREATE VIEW m AS SELECT 1 AS x FROM range(65536) EXCEPT ALL SELECT 2"
    return _sql(lambda: f"{view}; {statement}")


# By the words of the error. Each is given a database with the table `t (x)`.
EXCESSIVE: dict[str, Callable[[ev.Database], object]] = {
    "longer than 16 MiB": _sql(lambda: f"SELECT '{'a' * (16 << 20)}'"),
    "longer than 3000000 tokens": _sql(lambda: f"SELECT 1 IN ({'1,' * 8_000_000}1)"),
    "nested more than 2100": _sql(lambda: f"SELECT {'(' * 100_000}1{')' * 100_000}"),
    "more than 5000 levels": _sql(lambda: "SELECT x" + " + 1" * 100_000 + " FROM t"),
    "nested over 10000": _repeated(lambda it: it + 1, lambda _: ev.col("x"), 10_001),
    "over 2000000 parts": _repeated(lambda it: it + it, lambda _: ev.col("x"), 40),
    "more than 2000000 terms": _sql(
        lambda: f"SELECT x AS a0, {', '.join(f'a{n} + a{n} AS a{n + 1}' for n in range(40))} FROM t"
    ),
    "a type nests more than 60": _sql(lambda: "SELECT NULL::INT" + "[]" * 61),
    "a value nests more than 60": lambda db: ev.lit(_repeated(lambda it: [it], id, 61)(db)),
    "more than 100000 parts": _repeated(
        lambda it: it.select(x=ev.struct(a="x", b="x")), lambda db: db["t"], 40
    ),
    "more than 10000 columns": lambda db: db.sql(f"CREATE TABLE w ({_listed('c# INT', 10_001)})"),
    "more than 25000 columns": _repeated(lambda it: it.join(it, how="cross"), _wide, 1 << 4),
    "PIVOT makes more than 10000": _sql(
        lambda: f"PIVOT t ON x IN ({_listed('#', 10_001)}) USING count(*)"
    ),
    "more than 50000 steps": _repeated(_filtered, lambda db: db["t"], 50_001),
    "more than 20000000 columns in all": _repeated(_filtered, _wide, 5_000),
    "more than 2000 joins": _sql(lambda: f"FROM t {_listed('LEFT JOIN t t# ON true', 2001, ' ')}"),
    "more than 2000 tables": _sql(lambda: f"SELECT 1 FROM {_listed('t t#', 2001)}"),
    "more than 2000 set operations": _sql(lambda: _listed("SELECT #", 2002, " EXCEPT ")),
    "more than 4096 grouping sets": _sql(
        lambda: f"SELECT 1 FROM t GROUP BY CUBE ({_listed('x + #', 40)})"
    ),
    "more than 64 sort keys": _sql(
        lambda: f"SELECT list(x ORDER BY {_listed('x + #', 65)}) FROM t"
    ),
    "more than 50000 tables and views": _too_many_views,
    "over 1 GiB from one batch": _sql(
        lambda: "SELECT repeat('a', 2000000 + x) FROM range(999) r(x)"
    ),
    "more than 100000000 values": _of_copies("SELECT list(a.x) FROM m a, m b"),
    "more than 2 GiB of values": _of_copies("SELECT list(repeat('a', 40000 + x)) FROM m"),
    "more than 2147483647 rows": _of_copies("INSERT INTO t SELECT 1 FROM m a, m b"),
    "more than 9223372036854775807 rows": _of_copies("SELECT count(*) FROM m a, m b, m c, m d"),
    "does not fit in memory": _of_copies("SELECT 1 FROM m a, m b, m c"),
    "within 250000 rounds": _recursive("FROM r"),
    "within 10000000 rows": _recursive("SELECT s FROM r, (VALUES (1), (2))"),
    "within 512 MB": _recursive("SELECT s || s FROM r"),
}

# These show only once all the work that is within the limit has been done.
FOUND_BY_WORK = {
    "more than 50000 steps",
    "more than 20000000 columns in all",
    "more than 50000 tables and views",
    "within 250000 rounds",
}


def refusal(words: str) -> None:
    """Fails unless that work ends in a `LimitError` with these words, and changes nothing."""
    with ev.connect() as db:
        table = _numbers(db)
        try:
            EXCESSIVE[words](db)
        except ev.LimitError as error:
            assert words in str(error), error
        else:
            raise AssertionError(f'no error says "{words}"')
        assert sorted(table.rows()) == [(0,), (1,)]

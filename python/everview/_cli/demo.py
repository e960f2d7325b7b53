"""`everview demo`: a tour on generated orders. Every figure is measured as it runs."""

import argparse
import statistics
import textwrap
import time
from collections.abc import Callable
from functools import partial

import everview as ev
from everview import col
from everview._display.excerpt import excerpt
from everview._display.text import text_table

_TABLES = """
CREATE TABLE shops (shop BIGINT PRIMARY KEY, city VARCHAR);
INSERT INTO shops
SELECT i, ['Lagos', 'Lima', 'Oslo', 'Pune', 'Seoul'][1 + i * i % 13 % 5] FROM range(200) AS t(i);
CREATE TABLE orders (id BIGINT PRIMARY KEY, shop BIGINT, amount BIGINT);
INSERT INTO orders SELECT i, i * 7919 % 200, 5 + i * 104729 % 491 FROM range($rows) AS t(i)"""
_CITIES = """\
SELECT city, count(*) AS orders, sum(amount) AS revenue, max(amount) AS largest
FROM orders JOIN shops USING (shop){where}
GROUP BY city ORDER BY city"""
_CHAIN = """\
orders.join(shops, on="shop").group_by("city").agg(
    orders=ev.len(), revenue=col("amount").sum(), largest=col("amount").max()
).sort("city")"""
_WRITES = 200


def run(arguments: argparse.Namespace) -> int:
    with ev.connect() as db:
        db.sql(_TABLES, {"rows": arguments.rows})
        cities = _define(db, arguments.rows)
        _insert(db, cities, arguments.rows)
        _follow(db, cities)
        _edit(db)
        db.verify()
    print("\nChecked: the view equals its query, run afresh.")
    print("Next, try `everview sql` for a shell, or help(everview) in Python.")
    return 0


def _define(db: ev.Database, rows: int) -> ev.View:
    _step(f"1. A view over {rows:,} generated orders", _CITIES.format(where=""))
    cities = db.create_view("cities", _CITIES.format(where=""))
    _print(cities)

    _step("2. The same view as dataframe code", _CHAIN)
    by_city = db["orders"].join(db["shops"], on="shop").group_by("city")
    chain = by_city.agg(orders=ev.len(), revenue=col("amount").sum(), largest=col("amount").max())
    twin = db.create_view("cities", chain.sort("city"))
    print(f"The view is {twin.outcome}: both languages give the plan {twin.plan_hash[:12]}.")
    return cities


def _insert(db: ev.Database, cities: ev.View, rows: int) -> None:
    _step(f"3. {_WRITES} orders arrive, one at a time", "orders.insert([order])")
    orders, before = db.table("orders"), cities.status.rows_processed
    arrivals = [{"id": rows + n, "shop": n, "amount": 10 + n} for n in range(_WRITES)]
    each = statistics.median(_milliseconds(partial(orders.insert, [it])) for it in arrivals)
    work = (cities.status.rows_processed - before) / _WRITES
    afresh = min(_milliseconds(db.sql(_CITIES.format(where="")).rows) for _ in range(3))
    print(f"A commit, with the view up to date  {each:8.2f} ms, for {work:.0f} rows of work")
    print(f"Running its query again instead     {afresh:8.2f} ms")


def _follow(db: ev.Database, cities: ev.View) -> None:
    correction = "UPDATE orders SET amount = 9000 WHERE id = 0"
    _step("4. A feed gives what each commit did to the view", correction)
    with cities.subscribe(snapshot=False) as feed:
        db.sql(correction)
        _print(db.create_table("change", feed.poll()).sort("_weight"))
    print("A weight of -1 takes a row away, and 1 adds one.")


def _edit(db: ev.Database) -> None:
    edited = _CITIES.format(where=" WHERE amount >= 100")
    _step("5. An edit is found by its meaning", edited)
    cities = db.create_view("cities", edited)
    print(f"The view is {cities.outcome} ({cities.reason}).")
    _print(cities)


def _step(title: str, code: str) -> None:
    print(f"\n{title}\n\n{textwrap.indent(code, '    ')}\n", flush=True)


def _print(frame: ev.Frame) -> None:
    print(text_table(excerpt(frame, None)))


def _milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000

"""A shop's database, whose views are the project in `models`. Its data is made up.

`python examples/shop/run.py shop.ev` creates the database if need be, applies the project and takes
some orders. Then edit a file in `models`, and try `everview plan shop.ev examples/shop/models`.
"""

import argparse
import datetime as dt
import random
from pathlib import Path

import everview as ev

HERE = Path(__file__).parent
CUSTOMERS, ORDERS_A_DAY, OPENING_DAY = 150, 10, dt.date(2024, 1, 1)
DOMAINS = ["mail.example", "inbox.example", "works.example"]
CATALOGUE = {
    "coffee": {"espresso beans": 9, "filter beans": 8, "decaf beans": 10},
    "brewing": {"kettle": 35, "grinder": 60, "press": 18, "scale": 22},
    "tableware": {"mug": 4, "carafe": 12, "tray": 15},
}


def open_shop(db: ev.Database, draw: random.Random) -> None:
    products = [(name, kind, cost) for kind, it in CATALOGUE.items() for name, cost in it.items()]
    with db.transaction():
        db.sql((HERE / "tables.sql").read_text(encoding="utf-8"))
        for key in range(CUSTOMERS):
            email, country = f"customer{key}@{draw.choice(DOMAINS)}", draw.choice(["DE", "FR"])
            db.sql("INSERT INTO customers VALUES (?, ?, ?)", [key, email, country])
        for key, product in enumerate(products):
            db.sql("INSERT INTO products VALUES (?, ?, ?, ?)", [key, *product])
            db.sql("INSERT INTO deliveries VALUES (?, ?, ?)", [key, key, draw.randint(290, 420)])


def take_orders(db: ev.Database, draw: random.Random, count: int) -> None:
    costs = db.sql("SELECT id, cost FROM products ORDER BY id").rows()
    [(taken,)] = db.sql("SELECT count(*) FROM orders").rows()
    for order in range(taken, taken + count):
        day = OPENING_DAY + dt.timedelta(order // ORDERS_A_DAY)
        with db.transaction():
            customer = draw.randrange(CUSTOMERS)
            db.sql("INSERT INTO orders VALUES (?, ?, ?, 'paid')", [order, customer, day])
            for product, cost in draw.sample(costs, draw.randint(1, 4)):
                item = [order, product, draw.randint(1, 6), cost * draw.randint(2, 3)]
                db.sql("INSERT INTO order_items VALUES (?, ?, ?, ?)", item)
        if draw.random() < 0.05:
            db.sql("UPDATE orders SET status = 'cancelled' WHERE id = ?", [draw.randint(0, order)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", nargs="?", help="its path (default: in memory)")
    parser.add_argument("--orders", type=int, default=300, help="how many to take (default: 300)")
    arguments = parser.parse_args()
    with ev.connect(arguments.database) as db:
        draw = random.Random(db.version)
        if "orders" not in db:
            open_shop(db, draw)
        # At every start, since this also gives the stored views their Python functions.
        plan = db.plan(HERE / "models")
        print(plan)
        plan.apply()
        take_orders(db, draw, arguments.orders)
        for name in ("segments", "best_sellers", "reorder"):
            print(f"\n{db[name]}")


if __name__ == "__main__":
    main()

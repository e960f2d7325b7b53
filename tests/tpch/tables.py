"""Tables with the columns that the queries read, drawn mostly from the values that they seek."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa

REGIONS = ["AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"]
NATIONS = {"BRAZIL": 0, "CANADA": 0, "INDIA": 1, "FRANCE": 2, "GERMANY": 2, "SAUDI ARABIA": 3}
TYPES = [
    "ECONOMY ANODIZED STEEL",
    "PROMO PLATED BRASS",
    "MEDIUM POLISHED TIN",
    "LARGE PLATED BRASS",
]
MODELS = [
    ("Brand#12", "SM BOX", 3),
    ("Brand#23", "MED BOX", 9),
    ("Brand#34", "LG CASE", 15),
    ("Brand#45", "JUMBO JAR", 15),
]
PRIORITIES = ["1-URGENT", "2-HIGH", "3-MEDIUM", "5-LOW"]
PARTS, SUPPLIERS, CUSTOMERS, ORDERS = 32, 12, 60, 400


def generate(seed):
    """Arrow tables by name. Their keys are the same whatever the seed."""
    draw = random.Random(seed)
    pick = draw.choice

    def money(low, high):
        return Decimal(draw.randint(low * 100, high * 100)).scaleb(-2)

    def suppliers_of(part):
        return [(part + 5 * step) % SUPPLIERS for step in range(4)]

    def contact(prefix, key):
        return {
            f"{prefix}_name": f"{prefix}#{key:03}",
            f"{prefix}_address": f"{draw.randrange(99)} High Street",
            f"{prefix}_nationkey": key % len(NATIONS),
            f"{prefix}_phone": f"{pick([13, 17, 22, 31])}-{draw.randrange(1000):03}",
            f"{prefix}_acctbal": money(-999, 9999),
            f"{prefix}_comment": pick(["prompt", "fair", "quiet", "Customer has Complaints"]),
        }

    def part(key):
        brand, container, size = MODELS[key % 4]
        return {
            "p_partkey": key,
            "p_name": f"{pick(['forest', 'misty', 'pale'])} {pick(['green', 'rose'])}",
            "p_mfgr": f"Manufacturer#{brand[-2]}",
            "p_brand": brand,
            "p_type": TYPES[key // 4 % 4],
            "p_size": size,
            "p_container": container,
        }

    def order(key):
        return {
            "o_orderkey": key,
            "o_custkey": draw.randrange(CUSTOMERS * 3 // 4),  # the others never order
            "o_orderstatus": pick("FFO"),
            "o_totalprice": money(100, 90_000),
            "o_orderdate": dt.date(1993, 6, 1) + dt.timedelta(draw.randrange(1100)),
            "o_orderpriority": pick(PRIORITIES),
            "o_shippriority": 0,
            "o_comment": pick(["none", "by noon", "special packing requests"]),
        }

    def line(order, number):
        part, quantity = draw.randrange(PARTS), draw.randint(1, 50)
        shipped = order["o_orderdate"] + dt.timedelta(draw.randint(1, 121))
        return {
            "l_orderkey": order["o_orderkey"],
            "l_linenumber": number,
            "l_partkey": part,
            "l_suppkey": pick(suppliers_of(part)),
            "l_quantity": Decimal(quantity),
            "l_extendedprice": quantity * money(900, 2000),
            "l_discount": Decimal(draw.randint(0, 10)).scaleb(-2),
            "l_tax": Decimal(draw.randint(0, 8)).scaleb(-2),
            "l_returnflag": pick("RAN"),
            "l_linestatus": pick("OF"),
            "l_shipdate": shipped,
            "l_commitdate": order["o_orderdate"] + dt.timedelta(draw.randint(30, 90)),
            "l_receiptdate": shipped + dt.timedelta(draw.randint(1, 30)),
            "l_shipinstruct": pick(["DELIVER IN PERSON", "NONE"]),
            "l_shipmode": pick(["AIR", "MAIL", "SHIP"]),
        }

    orders = [order(key) for key in range(ORDERS)]
    tables = {
        "region": [{"r_regionkey": key, "r_name": name} for key, name in enumerate(REGIONS)],
        "nation": [
            {"n_nationkey": key, "n_name": name, "n_regionkey": NATIONS[name]}
            for key, name in enumerate(NATIONS)
        ],
        "part": [part(key) for key in range(PARTS)],
        "supplier": [{"s_suppkey": key} | contact("s", key) for key in range(SUPPLIERS)],
        "partsupp": [
            {
                "ps_partkey": key,
                "ps_suppkey": supplier,
                "ps_availqty": draw.randint(1, 200),
                "ps_supplycost": money(1, 1000),
            }
            for key in range(PARTS)
            for supplier in suppliers_of(key)
        ],
        "customer": [
            {"c_custkey": key, "c_mktsegment": pick(["BUILDING", "MACHINERY"])} | contact("c", key)
            for key in range(CUSTOMERS)
        ],
        "orders": orders,
        "lineitem": [line(it, number) for it in orders for number in range(draw.randint(1, 7))],
    }
    return {name: _table(rows) for name, rows in tables.items()}


def _table(rows):
    types = {int: pa.int32(), str: pa.string(), dt.date: pa.date32(), Decimal: pa.decimal128(15, 2)}
    schema = pa.schema({name: types[type(value)] for name, value in rows[0].items()})
    return pa.Table.from_pylist(rows, schema)

"""Five common shapes of query over a table of deliveries, and the rows that changes touch.

Depots and routes are few, so their groups grow with the table. A courier makes about 20 deliveries.
"""

import numpy as np
import pyarrow as pa

ROWS = 1_000_000
DEPOTS, ROUTES, CITIES, FEES = 8, 1000, 25, 1_000_000
QUERIES = {
    "filter": "SELECT id, fee * 2 AS return_fee FROM deliveries WHERE route < 100",
    "sum_avg": """
        SELECT route, count(*) AS trips, sum(fee) AS fees, avg(km) AS mean_km
        FROM deliveries GROUP BY route""",
    "inner_join": """
        SELECT city, sum(fee) AS fees
        FROM deliveries JOIN couriers ON deliveries.courier = couriers.id GROUP BY city""",
    "min_max": """
        SELECT depot, min(fee) AS lowest, max(fee) AS highest FROM deliveries GROUP BY depot""",
    "top_k_per_group": """
        SELECT depot, id, fee FROM (
            SELECT depot, id, fee,
                row_number() OVER (PARTITION BY depot ORDER BY fee DESC, id) AS place
            FROM deliveries) AS ranked
        WHERE place <= 3""",
}
Tables = dict[str, pa.Table]


def tables(rows: int) -> Tables:
    """Both tables, whose primary keys are `id`."""
    random, couriers = np.random.default_rng(0), max(1, rows // 20)
    deliveries = {
        "id": np.arange(rows),
        "courier": random.integers(couriers, size=rows),
        "depot": random.integers(DEPOTS, size=rows),
        "route": random.integers(ROUTES, size=rows),
        "fee": random.integers(FEES, size=rows),
        "km": random.uniform(0.5, 80, size=rows),
    }
    cities = [f"city {n}" for n in random.integers(CITIES, size=couriers)]
    return {
        "deliveries": pa.table(deliveries),
        "couriers": pa.table({"id": np.arange(couriers), "city": cities}),
    }


def dearest_first(deliveries: pa.Table) -> pa.Table:
    return deliveries.sort_by([("fee", "descending"), ("id", "ascending")])


def victims(deliveries: pa.Table, count: int) -> pa.Table:
    """Rows to delete in order. Every other one has the highest fee left, and the rest are random.

    Random rows alone would hardly ever move a maximum or a top three.
    """
    ranked, half = dearest_first(deliveries), (count + 1) // 2
    others = half + np.random.default_rng(1).permutation(len(ranked) - half)[:half]
    return ranked.take(np.column_stack([np.arange(half), others]).ravel()[:count])

"""A stream of people, auctions and bids, and the views that are kept over it.

The idea and the kinds of query come from NEXMark (Tucker, Tufte, Papadimos and Maier). The
generator and the SQL are this project's own, so results are not comparable with published ones.
"""

import numpy as np
import pyarrow as pa

# Of every 50 events the first is a person, the next three are auctions, and the rest are bids.
CYCLE, AUCTIONS_PER_CYCLE = 50, 3
EVENTS_PER_SECOND = 1000
OPEN_AUCTIONS, ACTIVE_PEOPLE = 100, 1000
STATES = np.array(["AZ", "CA", "ID", "NV", "OR", "UT", "WA", "WY"])

QUERIES = {
    "prices in euros": "SELECT auction, bidder, price * 0.92 AS euros, at_time FROM bids",
    "local sellers": """
        SELECT name, state, auctions.id FROM auctions JOIN people ON seller = people.id
        WHERE state IN ('CA', 'ID', 'OR') AND category = 3""",
    "mean winning price by category": """
        SELECT category, avg(winning) AS mean FROM (
            SELECT category, max(price) AS winning FROM auctions JOIN bids ON auction = auctions.id
            WHERE at_time BETWEEN opens AND closes GROUP BY auctions.id, category)
        GROUP BY category""",
    "hottest in a hopping window": """
        SELECT start, auction, n FROM (
            SELECT time_bucket(INTERVAL 2 SECOND, at_time) - hop * INTERVAL 2 SECOND AS start,
                auction, count(*) AS n
            FROM bids, range(5) AS hops(hop) GROUP BY ALL)
        QUALIFY rank() OVER (PARTITION BY start ORDER BY n DESC) = 1""",
    "mean of a seller's last ten": """
        SELECT seller, id, avg(winning) OVER (
            PARTITION BY seller ORDER BY closes, id ROWS 9 PRECEDING) AS mean
        FROM (
            SELECT seller, auctions.id, closes, max(price) AS winning
            FROM auctions JOIN bids ON auction = auctions.id
            WHERE at_time BETWEEN opens AND closes GROUP BY ALL)""",
    "highest in a tumbling window": """
        SELECT time_bucket(INTERVAL 10 SECOND, at_time) AS start, auction, bidder, price FROM bids
        QUALIFY rank() OVER (PARTITION BY start ORDER BY price DESC) = 1""",
    "new people who sell at once": """
        SELECT DISTINCT people.id, name FROM people JOIN auctions ON seller = people.id
        AND time_bucket(INTERVAL 10 SECOND, joined) = time_bucket(INTERVAL 10 SECOND, opens)""",
    "top three bids of an auction": """
        SELECT item, bidder, price FROM auctions JOIN bids ON auction = auctions.id
        QUALIFY row_number() OVER (PARTITION BY auction ORDER BY price DESC, bids.id) <= 3""",
}


def tables(events: int) -> dict[str, pa.Table]:
    """A row's `id` is its place in the stream. Each row names only rows that came before it."""
    random, ids = np.random.default_rng(0), np.arange(events)
    place = ids % CYCLE
    people, bids = ids[place == 0], ids[place > AUCTIONS_PER_CYCLE]
    auctions = ids[(place > 0) & (place <= AUCTIONS_PER_CYCLE)]

    def recent(among: np.ndarray, before: np.ndarray, reach: int) -> np.ndarray:
        """One of the last few, and most often one of the very last."""
        earlier = np.searchsorted(among, before)
        back = np.minimum(earlier, reach) * random.random(len(before)) ** 3
        return among[earlier - 1 - back.astype(int)]

    def time_of(places: np.ndarray) -> np.ndarray:
        return np.datetime64("2030-01-01", "us") + places * (1_000_000 // EVENTS_PER_SECOND)

    return {
        "people": pa.table(
            {
                "id": people,
                "name": [f"person {n}" for n in people],
                "state": random.choice(STATES, len(people)),
                "joined": time_of(people),
            }
        ),
        "auctions": pa.table(
            {
                "id": auctions,
                "item": [f"lot number {n}" for n in auctions],
                "seller": recent(people, auctions, ACTIVE_PEOPLE),
                "category": random.integers(5, size=len(auctions)),
                "opens": time_of(auctions),
                "closes": time_of(auctions + random.integers(200, 3000, size=len(auctions))),
            }
        ),
        "bids": pa.table(
            {
                "id": bids,
                "auction": recent(auctions, bids, OPEN_AUCTIONS),
                "bidder": recent(people, bids, ACTIVE_PEOPLE),
                "price": random.lognormal(8, 2, len(bids)).astype(np.int64) + 1,
                "at_time": time_of(bids),
            }
        ),
    }

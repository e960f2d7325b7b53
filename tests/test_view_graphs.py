"""Random graphs of views in random modes, against DuckDB and a model of what each has stored."""

from collections import Counter

import pytest
from oracle import Twins, tuples

# Each gives the columns g and x, so any can read any other.
SHAPES = [
    "SELECT g, x FROM {0} WHERE x <> {n}",
    "SELECT g, sum(x)::INT % 7 AS x FROM {0} GROUP BY g",
    "SELECT x % 3 AS g, max(g) AS x FROM {0} GROUP BY 1",
    "SELECT DISTINCT l.g, (l.x + r.x) % 5 AS x FROM {0} l JOIN {1} r USING (g)",
    "SELECT l.g, count(r.x)::INT % 9 AS x FROM {0} l LEFT JOIN {1} r ON l.x = r.g GROUP BY 1",
    "SELECT g, x FROM {0} WHERE x NOT IN (SELECT x FROM {1} WHERE g = {n})",
    "SELECT g, x FROM {0} UNION SELECT x, g FROM {1}",
    "SELECT g, x FROM {0} EXCEPT ALL SELECT g, x FROM {1}",
    "SELECT g, x FROM {0} ORDER BY x DESC, g LIMIT 4",
    "SELECT g, (rank() OVER (PARTITION BY g ORDER BY x))::INT AS x FROM {0}",
    "SELECT g, x, {n} AS extra FROM {0} WHERE x >= (SELECT min(g) FROM {1})",
    """WITH RECURSIVE r AS (SELECT g, x FROM {0} UNION
       SELECT r.g, e.x FROM r JOIN {1} e ON r.x = e.g) FROM r""",
]
MODES = ["immediate", "manual", "manual", "manual"]


def bag(frame):
    return Counter(frame.select("g", "x").rows())


class Graph:
    def __init__(self, seed):
        self.twins = Twins(seed)
        self.db, self.random = self.twins.db, self.twins.random
        self.modes, self.feeds, self.count = {}, {}, 0
        for _ in range(7):
            self.add()

    def define(self, name):
        earlier = [view for view in self.modes if int(view[1:]) < int(name[1:])]
        inputs = self.random.choices(["a", "b", *earlier, *earlier[-2:]], k=2)
        query = self.random.choice(SHAPES).format(*inputs, n=self.random.randrange(4))
        self.modes[name] = self.random.choice(MODES)
        self.twins.view(query, name=name, feed=False, refresh=self.modes[name])

    def add(self):
        self.count += 1
        name = f"v{self.count}"
        self.define(name)
        self.feeds[name] = (self.db[name].subscribe(), Counter())

    def drop_last(self):
        if len(self.modes) > 3:
            name = self.modes.popitem()[0]
            self.twins.drop(name)
            del self.feeds[name]

    def pick(self):
        return self.random.choice(list(self.modes))

    def redefine(self):
        self.define(self.pick())

    def alter(self):
        name, mode = self.pick(), self.random.choice(MODES)
        self.db.sql(f"ALTER MATERIALIZED VIEW {name} SET (refresh = '{mode}')")
        self.modes[name] = mode

    def refresh(self):
        view = self.db[self.pick()]
        view.refresh()
        assert bag(view.stored()) == bag(view)
        assert view.status.pending_rows == 0

    def stored(self):
        return {name: bag(self.db[name].stored()) for name in self.modes}

    def write(self):
        before = self.stored()
        self.twins.write(self.random.choice("ab"))
        for name, rows in self.stored().items():
            assert rows == (bag(self.db[name]) if self.modes[name] == "immediate" else before[name])

    def read(self):
        def state():
            statuses = [self.db[name].status for name in self.modes]
            return self.db.version, self.stored(), [(s.version, s.pending_rows) for s in statuses]

        before = state()
        self.twins.check([self.pick(), self.pick()])
        self.twins.check_query(f"SELECT * FROM {self.pick()} l JOIN {self.pick()} r USING (g, x)")
        assert state() == before

    def transaction(self):
        commit, modes, before = self.random.random() < 0.5, dict(self.modes), self.stored()
        with self.twins.transaction(commit):
            for _ in range(self.random.randint(1, 4)):
                self.random.choice(self.steps())()
        if not commit:
            self.modes = modes
            assert self.stored() == before

    def steps(self):
        return [*[self.write] * 5, self.read, self.read, self.refresh, self.alter, self.redefine]

    def check_feeds(self):
        for name, (feed, rows) in self.feeds.items():
            while (change := feed.poll()) is not None:
                for g, x, weight in tuples(change.select(["g", "x", "_weight"])):
                    rows[g, x] += weight
            assert rows == bag(self.db[name].stored())


@pytest.mark.parametrize("seed", range(12))
def test_every_read_is_fresh_and_only_refreshes_move_stored_rows(seed):
    graph = Graph(seed)
    for _ in range(50):
        graph.random.choice([*graph.steps(), graph.transaction, graph.add, graph.drop_last])()
        graph.check_feeds()
    graph.twins.check()
    graph.db.verify()

"""Stores a view that calls each function, beside its rows: `python calls.py calls_1`.

An opening checks a view's calls by the rules of its own release, which must accept all of these.
"""

import sys

import everview as ev
from everview._everview import function_reference


def fill(db):
    examples = [example for _, _, signatures, _, example in function_reference() if signatures]
    columns = (f"{example} AS c{number}" for number, example in enumerate(examples))
    db.sql(f"CREATE VIEW calls AS SELECT {', '.join(columns)}")
    db.sql("CREATE TABLE results AS SELECT to_json(calls) AS row FROM calls")


if __name__ == "__main__":
    with ev.connect(sys.argv[1], history=0) as db:
        fill(db)

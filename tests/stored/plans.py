"""Stores views of every construct, beside their sources: `python -m stored.plans stored/plans_1`.

An opening checks a plan by the rules of its own release, which must accept all of these. That
release must also build the same plan from each source, or an upgrade would rebuild users' views.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import test_frames
from stored import make
from test_tpch_chains import SQL
from tpch import tables

import everview as ev
from everview._everview import function_reference

STATEMENTS = Path(__file__).parents[1] / "fuzz" / "statements.sql"
DEFINITION = re.compile(r"(SELECT|FROM|WITH|PIVOT|UNPIVOT|\()(?!.*(DELETE|stored))")


def define(db, name, language, source):
    query = source if language == "sql" else test_frames.run(source, ev, db["t"], db["u"])
    return db.create_view(name, query)


def queries():
    examples = [example for _, _, signatures, _, example in function_reference() if signatures]
    yield "SELECT " + ", ".join(f"{example} AS c{at}" for at, example in enumerate(examples))
    yield from SQL.values()
    yield from filter(DEFINITION.match, STATEMENTS.read_text("utf-8").splitlines())


def fill(db):
    db.sql(make.TABLES.replace("{kinds}", make.KINDS))
    db.sql("CREATE TABLE event (ts TIMESTAMPTZ)")
    schemas = {name: rows.schema for name, rows in tables.generate(seed=1).items()}
    for name, schema in (schemas | {"t": test_frames.T, "u": test_frames.U}).items():
        db.create_table(name, schema)
    sources = [*(("sql", it) for it in queries()), *(("chain", it) for it in test_frames.CHAINS)]
    db.sql("CREATE TABLE written (name TEXT, language TEXT, source TEXT)")
    for number, (language, source) in enumerate(sources):
        row = {"name": f"v{number}", "language": language, "source": source}
        define(db, **row)
        db["written"].insert([row])
    db.sql("CREATE TABLE results AS SELECT to_json(v0) AS row FROM v0")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with ev.connect(folder, history=0, clock="manual") as db, db.transaction():
            fill(db)
        shutil.make_archive(sys.argv[1], "xztar", folder)

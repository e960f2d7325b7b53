"""TPC-H's tables, which come from `tpcgen-cli` (pip install tpcgen-cli), and its queries."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from engines import Row
from measure import seconds

import everview as ev

NUMBERS = range(1, 23)
KEYS = {
    "customer": ["c_custkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
    "nation": ["n_nationkey"],
    "orders": ["o_orderkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "region": ["r_regionkey"],
    "supplier": ["s_suppkey"],
}


def generate(folder: Path, scale: float) -> None:
    """The scale is at least 0.01, since keys repeat in smaller tables."""
    scale = max(scale, 0.01)
    generator = shutil.which("tpcgen-cli", path=Path(sys.executable).parent) or "tpcgen-cli"
    command = [generator, "tpch", "parquet", "-s", f"{scale:g}", "-o", str(folder)]
    subprocess.run(command, check=True, capture_output=True)


def stream(folder: Path, table: str) -> pa.RecordBatchReader:
    """Its text is Arrow's plain `string`, the smallest of the forms that it could have."""
    file = pq.ParquetFile(folder / f"{table}.parquet", pre_buffer=False)
    schema = pa.schema(
        field.with_type(pa.string()) if field.type == pa.string_view() else field
        for field in file.schema_arrow
    )
    batches = (batch.cast(schema) for batch in file.iter_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def load(db: ev.Database, folder: Path) -> None:
    for name, key in KEYS.items():
        db.create_table(name, stream(folder, name), primary_key=key)


def query(number: int, scale: float = 1) -> str:
    """The tests' query, but with the specification's thresholds in Q11 and Q18."""
    queries = Path(__file__).parent.parent / "tests" / "tpch" / "queries.sql"
    text = queries.read_text(encoding="utf-8").split(";")[number - 1]
    text = text.replace("sum(l_quantity) > 200", "sum(l_quantity) > 300")
    return text.replace("ps_availqty) * 0.03", f"ps_availqty) * {0.0001 / max(scale, 0.01):f}")


def read_by(query: str) -> list[str]:
    """The names of the tables in `query`."""
    words = set(re.findall(r"\w+", query))
    return [name for name in KEYS if name in words]


def in_duckdb(folder: Path) -> duckdb.DuckDBPyConnection:
    """Views of the files, for checking answers."""
    duck = duckdb.connect()
    duck.execute("SET enable_progress_bar = false")
    for name in KEYS:
        duck.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
    return duck


def first_rows(folder: Path) -> dict[str, pa.Table]:
    """One row of each large table."""
    large = [name for name in KEYS if name not in ("nation", "region")]
    return {name: pa.table(next(stream(folder, name))).take([0]) for name in large}


def change_each(db: ev.Database, rows: dict[str, pa.Table]) -> None:
    """Deletes the rows and puts them back, which builds any index that waits for its first use."""
    for name, row in rows.items():
        db[name].delete(row.select(KEYS[name]))
        db[name].insert(row)


def backfill(db: ev.Database, query: str, rows: dict[str, pa.Table]) -> tuple[float, list[Row]]:
    """The seconds to create a view and first change `rows`, and its answer. It is dropped again."""
    elapsed = seconds(lambda: (db.create_view("timed", query), change_each(db, rows)))
    answer = db["timed"].rows()
    db.sql("DROP MATERIALIZED VIEW timed")
    return elapsed, answer

"""TPC-H's tables, which come from `tpcgen-cli` (pip install tpcgen-cli), and its queries."""

import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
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


def query(number: int) -> str:
    queries = Path(__file__).parent.parent / "tests" / "tpch" / "queries.sql"
    return queries.read_text(encoding="utf-8").split(";")[number - 1]


def backfill_seconds(db: ev.Database, query: str) -> float:
    """The view is dropped again, and its indexes with it."""
    elapsed = seconds(lambda: db.create_view("timed", query))
    db.sql("DROP MATERIALIZED VIEW timed")
    return elapsed

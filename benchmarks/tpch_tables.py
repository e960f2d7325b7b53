"""TPC-H's tables, which come from `tpcgen-cli` (pip install tpcgen-cli), and its queries."""

import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

import everview as ev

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
    generator = shutil.which("tpcgen-cli", path=Path(sys.executable).parent) or "tpcgen-cli"
    command = [generator, "tpch", "parquet", "-s", f"{scale:g}", "-o", str(folder)]
    subprocess.run(command, check=True, capture_output=True)


def load(db: ev.Database, folder: Path) -> None:
    for name, key in KEYS.items():
        db.create_table(name, pq.read_table(folder / f"{name}.parquet"), primary_key=key)


def query(number: int) -> str:
    queries = Path(__file__).parent.parent / "tests" / "tpch" / "queries.sql"
    return queries.read_text(encoding="utf-8").split(";")[number - 1]

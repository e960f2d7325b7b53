"""What is within the limits of size works, and what is past them is refused."""

import random
import re
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import everview as ev

ROOT = Path(__file__).parent.parent
SIZES = runpy.run_path(ROOT / "benchmarks/sizes.py")
# The benchmark runs these at their full size.
SMALLER = {"kilobytes_of_text": 100, "recursion": 10}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")


def under_a_cap(gibibytes, program):
    start = f"from sizes import *\ncap_memory({gibibytes} << 30)\n"
    command = [sys.executable, "-c", start + program]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=ROOT / "benchmarks")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("work", SIZES["GROWING"], ids=lambda work: work.__name__)
def test_a_large_size_works(db, work):
    work(db, SIZES["GROWING"][work] // SMALLER.get(work.__name__, 1))


def test_a_long_chain_of_filters_hashes_as_one_filter(db):
    table = db.create_table("t", {"x": [0, 1, 2]})
    conditions = [ev.col("x") != 2 * at + 1 for at in range(10_000)]
    chain = table
    for condition in conditions:
        chain = chain.filter(condition).with_columns(y=ev.col("x") + 1)
    assert chain.plan_hash == table.filter(*conditions).with_columns(y=ev.col("x") + 1).plan_hash


def test_a_long_chain_of_deferred_views_works(db):
    SIZES["views_on_views"](db, 300, refresh="manual")


@linux_only
def test_what_is_past_a_limit_is_refused():
    refused = under_a_cap(4, "for words in EXCESSIVE: print(words, flush=True); refusal(words)")
    assert refused.splitlines() == list(SIZES["EXCESSIVE"])


def test_each_limit_is_stated():
    page = (ROOT / "docs/limits.md").read_text("utf-8").replace(",", "")
    page = page.replace("2³¹ − 1", str(2**31 - 1)).replace("2⁶³ − 1", str(2**63 - 1))
    table = page.partition("## Sizes")[2].partition("\n## ")[0]
    assert set(re.findall(r"\d+", " ".join(SIZES["EXCESSIVE"]))) <= set(re.findall(r"\d+", table))


@linux_only
def test_a_join_that_outgrows_memory_spills_or_is_refused():
    program = """
db = ev.connect(threads=2)
db.sql("CREATE TABLE t AS SELECT range AS id, repeat('a', 500) || id AS s FROM range(1100)")
pairs = db.sql("SELECT a.s, b.s FROM t a, t b")
try:
    pairs.to_arrow()
except ev.LimitError as error:
    print(error)
print(sum(len(batch) for batch in pa.RecordBatchReader.from_stream(pairs)))"""
    refusal, *_, streamed = under_a_cap(2, program).splitlines()
    assert "does not fit in memory" in refusal and int(streamed) == 1100**2


@pytest.mark.parametrize("seed", range(10))
def test_calls_on_a_wide_frame_give_what_polars_does(db, seed):
    """Such calls are merged as they come."""
    draw, data = random.Random(seed), {f"c{at}": [at, -at - 1, None] for at in range(40)}
    frames = {ev: db.create_table("t", data).sort("c1", nulls_last=True)}
    frames[pl] = pl.DataFrame(data).sort("c1", nulls_last=True)
    for step in range(150):
        names = [*frames[pl].columns[:3], frames[pl].columns[-1]]
        (a, b, c), chance = draw.choices(names, k=3), draw.random()
        for library, frame in frames.items():
            if chance < 0.03:
                columns = {c: library.col(a).shift()}
            elif chance < 0.3:
                columns = {a: library.col(b)} | {b: library.col(a)}
            else:
                name = c if chance < 0.7 else f"n{step}"
                columns = {name: (library.col(a) + library.col(b) + step) % 1000}
            frames[library] = frame.with_columns(**columns)
    assert frames[ev].columns == frames[pl].columns
    assert frames[ev].rows() == frames[pl].rows()


def test_merged_calls_keep_their_errors_and_their_hash(db):
    wide = db.create_table("t", {f"c{at}": [at] for at in range(40)}).with_columns(a=ev.col("c1"))
    with pytest.raises(ev.PlanError, match='column "b" does not exist'):
        wide.with_columns(ev.col("b"))
    with pytest.raises(ev.PlanError, match="two columns"):
        wide.with_columns(b=1, B=2)
    twin = db.sql("SELECT * REPLACE (c1 + 1 AS c2), c1 AS a FROM t")
    assert wide.with_columns(c2=ev.col("A") + 1).plan_hash == twin.plan_hash

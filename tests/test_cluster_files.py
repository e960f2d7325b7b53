"""Workers read their shares of the same Parquet files as their driver saw."""

import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from thread_cluster import ThreadCluster, connect_on

import everview as ev
from everview._files import sql


def write(path, numbers):
    pq.write_table(pa.table({"n": numbers}), path, row_group_size=10)


def before_the_second_worker_reads(monkeypatch, change):
    read = sql.read

    def reading(source, wanted, receive, share):
        if share == (1, 2):
            change()
        read(source, wanted, receive, share)

    monkeypatch.setattr(sql, "read", reading)


def test_a_file_that_arrives_meanwhile_moves_no_share(tmp_path, monkeypatch):
    write(tmp_path / "b[1].parquet", range(100))
    before_the_second_worker_reads(monkeypatch, lambda: write(tmp_path / "a.parquet", [-1] * 60))
    with connect_on(ThreadCluster(2)) as db:
        db.sql(f"CREATE TABLE t (n BIGINT); INSERT INTO t FROM '{tmp_path}/*.parquet'")
        assert sorted(db["t"].rows()) == [(n,) for n in range(100)]


def test_a_file_that_differs_for_a_worker_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "a.parquet", range(100))
    write(tmp_path / "next", range(200))
    replace = (tmp_path / "next").replace
    before_the_second_worker_reads(monkeypatch, lambda: replace(tmp_path / "a.parquet"))
    with connect_on(ThreadCluster(2)) as db:
        db.sql("CREATE TABLE t (n BIGINT)")
        with pytest.raises(ev.DataError, match="not the same file for a worker"):
            db.sql(f"INSERT INTO t FROM '{tmp_path}/a.parquet'")
        assert db["t"].rows() == []


@pytest.mark.parametrize("sizes", [(30_000, 10), (10, 30_000), (10, 10), (30_000, 30_000)])
@pytest.mark.parametrize("workers", [2, 3])
def test_the_order_of_files_decides_between_equal_keys(sizes, workers, tmp_path):
    for name, size in zip("ab", sizes, strict=True):
        rows = pa.table({"id": range(size), "file": [name] * size})
        pq.write_table(rows, tmp_path / f"{name}.parquet")
    files, shared = f"{tmp_path}/*.parquet", f"SELECT DISTINCT file FROM t WHERE id < {min(sizes)}"
    with connect_on(ThreadCluster(workers)) as db:
        for write, winner in [
            (lambda: db["t"].upsert(files), "b"),
            (lambda: db["t"].upsert(db.read_parquet(files)), "b"),
            (lambda: db["t"].upsert(db.read_parquet(files).sort("file", descending=True)), "a"),
            (lambda: db.sql(f"INSERT OR REPLACE INTO t FROM '{files}'"), "a"),
            (lambda: db.sql(f"INSERT OR IGNORE INTO t FROM '{files}'"), "a"),
        ]:
            db.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, file TEXT)")
            write()
            assert db.sql(shared).rows() == [(winner,)]


LOADS = {
    "create from a path": lambda db, path: db.create_table("t", path, replace=True),
    "create from a frame": lambda db, path: db.create_table(
        "t", db.read_parquet(path), replace=True
    ),
    "insert a path": lambda db, path: db["t"].insert(path),
    "sync a frame": lambda db, path: db["t"].sync(db.read_parquet(path)),
}


@pytest.mark.parametrize("name", LOADS)
def test_a_load_from_python_does_not_pass_through_the_driver(name, tmp_path):
    pq.write_table(pa.table({"n": range(100_000)}), tmp_path / "a.parquet", row_group_size=10_000)
    cluster, sent = ThreadCluster(2), []
    send = cluster.send

    def counting(messages):
        if threading.current_thread().name != "worker":
            sent.extend(len(message) for _, message in messages)
        return send(messages)

    cluster.send = counting
    with connect_on(cluster) as db:
        db.sql("CREATE TABLE t (note TEXT DEFAULT 'none', n INT)")
        LOADS[name](db, tmp_path / "a.parquet")
        assert 0 < sum(sent) < 50_000
        assert db.sql("SELECT count(*), sum(n) FROM t").rows() == [(100_000, 4_999_950_000)]


def test_a_value_that_does_not_fit_is_refused_by_its_worker(tmp_path):
    pq.write_table(pa.table({"n": range(100_000)}), tmp_path / "a.parquet", row_group_size=10_000)
    with connect_on(ThreadCluster(2)) as db:
        db.sql("CREATE TABLE t (n SMALLINT)")
        with pytest.raises(ev.DataError, match=r'in column "n" of type SMALLINT\n'):
            db["t"].insert(tmp_path / "a.parquet")
        assert db["t"].rows() == []

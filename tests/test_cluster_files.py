"""Workers read their shares of the same Parquet files as their driver saw."""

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

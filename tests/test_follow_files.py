"""A followed folder's table holds the rows of the files that are there."""

import gzip
import os
import random
import threading

import pyarrow as pa
import pyarrow.parquet
import pytest

import everview as ev
from everview._connectors.files import reader


@pytest.fixture
def inbox(tmp_path):
    (folder := tmp_path / "inbox").mkdir()
    return folder


def write(path, *rows):
    """At a stroke, as a job with no time to settle would read the file while it is empty."""
    draft = path.with_name(".draft")
    draft.write_text("".join(f"{k},{v}\n" for k, v in [("k", "v"), *rows]))
    draft.replace(path)


def caught_up(db, inbox, **options):
    job = db.follow(ev.files(inbox, settle=0, **options), into="t")
    job.wait()
    return job


def test_new_rewritten_and_removed_files(db, inbox):
    write(inbox / "a.csv", (1, "x"), (2, "y"))
    job = db.follow(ev.files(inbox / "*.csv", settle=0))
    job.wait()
    feed = db.create_view("v", "FROM inbox").subscribe(snapshot=False)

    def change():
        job.wait()
        return sorted(tuple(row.values()) for row in feed.poll().to_pylist())

    write(inbox / "b.csv", (1, "x"))
    assert change() == [(1, "x", 1)]
    write(inbox / "a.csv", (1, "x"), (2, "z"))
    assert change() == [(2, "y", -1), (2, "z", 1)]
    (inbox / "a.csv").unlink()
    assert change() == [(1, "x", -1), (2, "z", -1)]
    version = db.version
    job.wait()
    assert (db["inbox"].rows(), db.version, job.status.lag) == ([(1, "x")], version, 0)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_random_changes_across_restarts(tmp_path, inbox, key):
    chance, present = random.Random(1), {}
    for round in range(12):
        for step in range(3):
            name = f"{chance.randrange(5)}.csv"
            if present.pop(name, None) and chance.random() < 0.5:
                (inbox / name).unlink()
                continue
            present[name] = [(chance.randrange(6), chance.choice("xyz")) for _ in range(3)]
            write(inbox / name, *present[name])
            os.utime(inbox / name, (0, 3 * round + step))
        with ev.connect(tmp_path / "db", sync=False) as db:
            db.sql(f"CREATE TABLE IF NOT EXISTS t (k INT {key}, v TEXT)")
            caught_up(db, inbox)
            rows = [row for each in present.values() for row in each]
            assert sorted(db["t"].rows()) == sorted(dict(rows).items() if key else rows)


@pytest.mark.parametrize(
    ("ty", "value"),
    [
        ("TEXT", "' it''s '"),
        ("DOUBLE", "0.1::DOUBLE + 0.2"),
        ("FLOAT", "0.1"),
        ("DECIMAL(38, 2)", "1.1"),
        ("BLOB", r"'\xFF\x5C'"),
        ("DATE", "'12024-02-29'"),
        ("TIMESTAMPTZ", "'2024-02-29 01:02:03.000004+02'"),
        ("TEXT[]", "['NULL', ' ']"),
    ],
)
def test_the_row_before_returns_whatever_the_type_of_its_key(db, inbox, ty, value):
    db.sql(f"CREATE TABLE t (k INT, v TEXT, x {ty} DEFAULT ({value}), PRIMARY KEY (x, k))")
    for name in "ab":
        write(inbox / f"{name}.csv", (1, name))
        job = caught_up(db, inbox)
    (inbox / "b.csv").unlink()
    job.wait()
    assert db.sql("SELECT v FROM t").rows() == [("a",)]


@pytest.mark.parametrize("key", ["k", "k, v"])
@pytest.mark.parametrize("count", [1, 900, 1500])
def test_the_rows_before_a_small_file_are_found_by_an_index(db, inbox, key, count):
    db.sql(f"CREATE TABLE t (k INT, v TEXT, PRIMARY KEY ({key}))")
    rows = [(k, f"v{k}") for k in range(30_000)]
    for name, part in [("a.csv", rows), ("b.csv", rows[:count])]:
        write(inbox / name, *part)
        job = caught_up(db, inbox)
    (inbox / "b.csv").unlink()
    job.wait()
    assert sorted(db["t"].rows()) == rows
    found = """SELECT sum(rows_found) FROM (SHOW INDEXES)
        WHERE starts_with(source, '_files_') AND columns[1] = 'k'"""
    assert count > 1000 or 2 * count <= db.sql(found).rows()[0][0] <= 4 * count


def test_a_restart_reads_no_file_again(db, inbox):
    write(inbox / "a.csv", (1, "x"))
    caught_up(db, inbox)
    version = db.version
    assert (caught_up(db, inbox).status.rows, db.version) == (0, version)


def test_patterns_that_share_a_file_give_its_rows_once(db, inbox):
    for k, name in enumerate(["a.csv", "ab.csv", "b.csv"]):
        write(inbox / name, (k, "x"))
    jobs = [db.follow(ev.files(inbox / it, settle=0), "t") for it in ("a*.csv", "*b.csv")]
    assert all(job.wait() for job in jobs)
    assert caught_up(db, inbox / "a*.csv") and sorted(db["t"].rows()) == [
        (k, "x") for k in range(3)
    ]
    (inbox / "ab.csv").unlink()
    assert all(job.wait() for job in jobs[1:]) and sorted(db["t"].rows()) == [(0, "x"), (2, "x")]


def test_a_folder_that_was_moved_gives_its_rows_once(db, inbox):
    write(inbox / "a.csv", (1, "x"))
    caught_up(db, inbox).stop()
    caught_up(db, inbox.rename(inbox.with_name("moved")))
    assert db["t"].rows() == [(1, "x")]


def test_a_file_keeps_its_rows_while_it_is_rewritten_in_place(db, inbox):
    write(inbox / "a.csv", (1, "x"))
    os.utime(inbox / "a.csv", (0, 0))
    job = db.follow(ev.files(inbox, settle=1000), into="t")
    job.wait()
    (inbox / "a.csv").write_text("")
    write(inbox / "b.csv", (2, "y"))
    os.utime(inbox / "b.csv", (0, 0))
    while (2, "y") not in db["t"].rows():
        job.wait(0.05)
    assert (1, "x") in db["t"].rows()
    os.utime(inbox / "a.csv", (0, 0))
    job.wait()
    assert (db["t"].rows(), job.status.rejected) == ([(2, "y")], 0)


def test_formats_subfolders_and_names_that_are_not_data(db, inbox):
    for folder in ("monday", "_temporary"):
        (inbox / folder).mkdir()
        pyarrow.parquet.write_table(pa.table({"k": [1], "v": ["p"]}), inbox / folder / "a.parquet")
    (inbox / "b.csv.gz").write_bytes(gzip.compress(b"k,v\n2,g\n"))
    (inbox / "it's [c].ndjson").write_text('{"k": 3, "v": "j"}\n')
    for name in (".d.csv", "e.csv.tmp", "~$f.csv", "_SUCCESS", "notes.pdf"):
        write(inbox / name, (9, "no"))
    (inbox / "empty.csv").touch()
    job = caught_up(db, inbox / "**" / "*")
    assert (sorted(db["t"].rows()), job.status.rejected) == ([(1, "p"), (2, "g"), (3, "j")], 0)


def test_a_file_that_is_being_written_is_not_read(db, inbox):
    db.sql("CREATE TABLE t (k INT, v TEXT)")
    feed = db.create_view("v", "FROM t").subscribe(snapshot=False)
    job = db.follow(ev.files(inbox, settle=1000), into="t")
    with (inbox / "a.csv").open("w") as file:
        for piece in ["k,v\n", "1,a", "b\n2", ",c", "d\n"]:
            print(piece, end="", file=file, flush=True)
            assert not job.wait(0.1)
    os.utime(inbox / "a.csv", (0, 0))
    job.wait()
    assert (sorted(feed.poll()["v"].to_pylist()), job.status.rejected) == (["ab", "cd"], 0)


def test_a_file_that_changes_while_it_is_read_is_read_again(db, inbox, monkeypatch):
    db.sql("CREATE TABLE t (k INT, v TEXT)")
    feed = db.create_view("v", "FROM t").subscribe(snapshot=False)
    write(inbox / "a.csv", (1, "half"))
    once, open_file = threading.Lock(), reader.open_file

    def overtaken(*arguments, **options):
        rows = open_file(*arguments, **options).read_all()
        if once.acquire(blocking=False):
            write(inbox / "a.csv", (1, "whole"))
        return rows.to_reader()

    monkeypatch.setattr(reader, "open_file", overtaken)
    caught_up(db, inbox)
    assert feed.poll(30)["v"].to_pylist() == ["whole"]


def test_a_bad_file_gives_no_rows_until_it_is_mended(db, inbox):
    db.sql("CREATE TABLE t (k INT, v TEXT)")
    write(inbox / "a.csv", (1, "x"))
    write(inbox / "b.csv", (2, "y"), ("two", "z"))
    (inbox / "c.parquet").write_bytes(b"PAR1 cut short")
    (inbox / "d.csv").write_text("k,other\n1,2\n")
    for _ in range(2):
        job = caught_up(db, inbox)
        errors = job.errors().sort_by("origin").to_pydict()
        assert errors["origin"] == [str(inbox / it) for it in ("b.csv", "c.parquet", "d.csv")]
        assert "two" in errors["error"][0] and "other" in errors["error"][2]
        assert db["t"].rows() == [(1, "x")]
    write(inbox / "b.csv", (2, "y"))
    job.wait()
    assert (sorted(db["t"].rows()), job.status.rejected) == ([(1, "x"), (2, "y")], 3)


def test_a_row_that_was_refused_is_not_retracted(db, inbox):
    db.sql("CREATE TABLE t (k INT, v TEXT); CREATE MATERIALIZED VIEW v AS SELECT 1 // k FROM t")
    write(inbox / "a.csv", (1, "x"), (0, "y"), (2, "z"))
    job = caught_up(db, inbox)
    assert (job.errors()["row"].to_pylist(), len(db["t"].rows())) == (['{"k": 0, "v": "y"}'], 2)
    db.sql("DROP MATERIALIZED VIEW v; INSERT INTO t VALUES (0, 'y')")
    (inbox / "a.csv").unlink()
    job.wait()
    assert db["t"].rows() == [(0, "y")]


def test_defaults_are_retracted_as_they_were_given(db, inbox):
    db.sql("""CREATE TABLE t (k INT, v TEXT, "at ""noon" TIMESTAMPTZ DEFAULT now(), j JSON)""")
    write(inbox / "a.csv", (1, "x"))
    job = caught_up(db, inbox)
    assert db["t"].rows()[0][2] is not None
    (inbox / "a.csv").unlink()
    job.wait()
    assert db["t"].rows() == []


@pytest.mark.parametrize(
    "meanwhile", ["DROP TABLE t", "DROP TABLE t; CREATE TABLE t (k INT, v TEXT)", "TRUNCATE t"]
)
def test_a_table_that_was_dropped_or_emptied_is_filled_again(db, inbox, meanwhile):
    write(inbox / "a.csv", (1, "x"))
    caught_up(db, inbox).stop()
    db.sql(meanwhile)
    caught_up(db, inbox)
    assert db["t"].rows() == [(1, "x")]


def test_other_columns_stop_the_job_with_a_way_out(db, inbox):
    write(inbox / "a.csv", (1, "x"))
    job = caught_up(db, inbox)
    db.sql("ALTER TABLE t ADD COLUMN n INT")
    write(inbox / "b.csv", (2, "y"))
    with pytest.raises(ev.PlanError, match="(?s)have changed.*Delete its rows"):
        job.wait()
    db.sql("TRUNCATE t")
    caught_up(db, inbox)
    assert sorted(db["t"].rows()) == [(1, "x", None), (2, "y", None)]


def test_other_options_read_every_file_again(db, inbox):
    write(inbox / "a.csv", (1, "x"), (2, "y"))
    caught_up(db, inbox)
    caught_up(db, inbox, null_values=["x"])
    assert sorted(db["t"].rows()) == [(1, None), (2, "y")]


def test_a_folder_may_come_later_and_a_relative_one_stays_put(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = db.follow(ev.files("later/", settle=0))
    assert job.wait() and db.tables() == []
    monkeypatch.undo()
    (tmp_path / "later").mkdir()
    write(tmp_path / "later" / "b.csv", (1, "x"))
    job.wait()
    assert db["later"].rows() == [(1, "x")]


def test_a_name_that_is_not_utf_8_does_not_stall_the_job(db, inbox):
    write(inbox / os.fsdecode(b"caf\xe9.csv"), (1, "x"))
    write(inbox / "b.csv", (2, "y"))
    job = caught_up(db, inbox)
    (error,) = job.errors()["error"].to_pylist()
    assert db["t"].rows() == [(2, "y")] and "name is not UTF-8" in error


def test_wrong_arguments():
    for options, message in [({"format": "xls"}, "format="), ({"settle": -1}, "settle")]:
        with pytest.raises(ev.PlanError, match=message):
            ev.files("*", **options)

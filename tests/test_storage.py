"""Databases in files: what survives closing or a kill, and who may open them."""

import datetime as dt
import shutil
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pytest
from oracle import Twins, cost

import everview as ev

VIEWS = [
    "SELECT g, sum(f) AS f, max(x) AS x, median(x) AS m, count(DISTINCT s) AS s FROM a GROUP BY g",
    "SELECT id, y, m FROM a JOIN b USING (g) JOIN c USING (g) WHERE a.x < y",
    "SELECT id, y FROM a FULL JOIN b ON a.x = b.x",
    "SELECT id, x FROM a ORDER BY x DESC, id LIMIT 3",
    "SELECT id, sum(x) OVER (ORDER BY id ROWS 40 PRECEDING)::BIGINT AS s FROM a",
    """WITH RECURSIVE r (x, y) AS (SELECT x, y FROM b UNION SELECT r.x, b.y FROM r JOIN b
        ON r.y = b.x)
       FROM r""",
    "SELECT v0.g, y FROM v0 JOIN (SELECT g, min(y) AS y FROM b GROUP BY g) USING (g)",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ops.ev"


def closed(db, path):
    db.close()
    return path


def killed(db, path):
    """A copy of the files as a kill would leave them."""
    copy = shutil.copytree(path, path.with_name(f"{path.name}+"))
    db.close()
    return copy


def backed_up(db, path):
    db.backup(copy := path.with_name(f"{path.name}+"))
    db.close()
    return copy


each_ending = pytest.mark.parametrize("end", [closed, killed, backed_up])


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def python(code, *arguments):
    """What `code` prints in another process."""
    command = [sys.executable, "-c", f"import sys, everview as ev\n{code}", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@each_ending
def test_views_go_on_from_where_they_were(path, end):
    twins = Twins(seed=5)
    twins.db.backup(path)
    twins.db = ev.connect(path, sync=False)
    for query in VIEWS:
        twins.view(query, feed=False)
    for _ in range(4):
        twins.run(5)
        version = twins.db.version
        twins.db = ev.connect(path := end(twins.db, path), sync=False)
        assert twins.db.version == version
        for name, watched in twins.views.items():
            twins.views[name] = type(watched)(**{**vars(watched), "view": twins.db.view(name)})
        twins.check()
    twins.db.close()


def test_opening_recomputes_nothing(path):
    with ev.connect(path) as db:
        db.sql("CREATE TABLE t AS SELECT range AS id, range % 100 AS g FROM range(20000)")
        db.sql("CREATE TABLE u AS SELECT range AS g, range % 7 AS h FROM range(100)")
        query = "SELECT h, max(id) AS id FROM t JOIN u USING (g) GROUP BY h"
        before = db.create_view("v", query)
        rows, plan_hash = sorted(before.rows()), before.plan_hash
    with ev.connect(path) as db:
        view = db.create_view("v", query)
        assert (view.outcome, view.plan_hash, sorted(view.rows())) == ("unchanged", plan_hash, rows)
        assert view.status.rows_processed == 0
        assert cost(view, lambda: db.sql("INSERT INTO t VALUES (20000, 3)")) < 100
        db.verify()


@each_ending
def test_definitions_survive(path, end):
    db = ev.connect(path)
    db.sql("""
        CREATE TABLE "Odd ""Name" (id INT PRIMARY KEY, n TEXT NOT NULL, d DOUBLE DEFAULT 'nan');
        CREATE TABLE gone (x INT);
        CREATE VIEW plain AS SELECT id, upper(n) AS N FROM "Odd ""Name";
        CREATE MATERIALIZED VIEW sorted AS SELECT N FROM plain ORDER BY id DESC;
        INSERT INTO gone VALUES (1);
        DROP TABLE gone;
        INSERT INTO "Odd ""Name" (id, n) VALUES (1, 'a')""")
    with ev.connect(end(db, path)) as db:
        assert (db.tables(), db.views()) == (['Odd "Name'], ["plain", "sorted"])
        table = db.table('odd "name')
        for row in [{"id": 1, "n": "b"}, {"id": 2}]:
            with pytest.raises(ev.ConstraintError):
                table.insert([row])
        table.insert([{"id": 2, "n": "b"}])
        assert db["sorted"].rows() == [("B",), ("A",)]
        assert repr(table.select("d").rows()) == "[(nan,), (nan,)]"


@each_ending
def test_every_type_survives(path, end):
    row = """SELECT range % 3 = 0 AS b, range::TINYINT AS i, range::UBIGINT AS u, -0.0::FLOAT AS f,
        (range / 7)::DECIMAL(30,4) AS d, repeat('é', range) AS t, 'a\\x00'::BLOB AS l, NULL AS n,
        DATE '2024-02-29' AS day, TIME '01:02:03' AS at, TIMESTAMPTZ '2024-01-01 00:00:00' AS tz,
        INTERVAL 1 MONTH AS span, '{"a": 1}'::JSON AS j, [[range, NULL], NULL, []] AS list,
        '00000000-0000-0000-0000-000000000001'::UUID AS id, MAP {'k': [range]} AS map,
        CASE WHEN range % 2 = 0 THEN {'a': range % 4 = 0, 'b': nullif(range, 4)::TEXT} END AS s
        FROM range(20)"""
    db = ev.connect(path)
    db.sql(f"CREATE TABLE t AS {row}")
    db.sql(f"CREATE MATERIALIZED VIEW constants AS {row}")
    db["t"].insert(db["t"].to_arrow().slice(3, 11))
    db.sql("DELETE FROM t WHERE i IN (4, 9, 19)")
    expected = [sorted(map(repr, db[name].rows())) for name in ["t", "constants"]]
    with ev.connect(end(db, path)) as db:
        assert [sorted(map(repr, db[name].rows())) for name in ["t", "constants"]] == expected
        assert db.create_view("constants", row).outcome == "unchanged"
        db.verify()


@each_ending
def test_altered_tables_and_indexes_survive(path, end):
    db = ev.connect(path)
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, gone INT, x INT);
        INSERT INTO t SELECT range, 0, range % 10 FROM range(5000);
        CREATE INDEX by_x ON t (x);
        DELETE FROM t WHERE id = 1""")
    db.checkpoint()
    db.sql("""
        ALTER TABLE t DROP COLUMN gone;
        ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'none';
        ALTER TABLE t RENAME COLUMN x TO y;
        ALTER TABLE t RENAME TO u;
        CREATE MATERIALIZED VIEW total AS SELECT sum(y) FROM u;
        INSERT INTO u VALUES (-1, 7, 'new')""")
    shown = ["SHOW INDEXES", "SHOW CREATE MATERIALIZED VIEW total"]
    expected = [db.sql(statement).rows()[0][:4] for statement in shown]
    with ev.connect(end(db, path)) as db:
        assert [db.sql(statement).rows()[0][:4] for statement in shown] == expected
        assert sorted(db.sql("FROM u WHERE id < 2").rows()) == [(-1, 7, "new"), (0, 0, "none")]
        assert db["u"].delete(ev.col("y") == 7) == 501
        assert db["total"].rows() == [(22500 - 1 - 3500,)]
        db.verify()


@each_ending
def test_deferred_views_and_the_history_go_on(path, end):
    db = ev.connect(path)
    table = db.create_table("t", {"x": [1]})
    most = db.create_view("most", "SELECT max(x) AS x FROM t", refresh="manual")
    db.create_view("twice", "SELECT 2 * x AS x FROM most", refresh="manual")
    start = db.version
    table.insert({"x": [2]})
    db.checkpoint()
    table.insert({"x": [3]})
    most.refresh()
    table.insert({"x": [4]})
    with ev.connect(end(db, path)) as db:
        most, twice = db["most"], db["twice"]
        assert [most.stored().rows(), twice.stored().rows()] == [[(3,)], [(2,)]]
        assert [most.rows(), twice.rows(), most.status.pending_rows] == [[(4,)], [(8,)], 1]
        changes = most.changes(since=start).sort_by("x").to_pydict()
        assert changes == {"x": [1, 3], "_weight": [-1, 1]}
        db.revert(start + 1)
        twice.refresh()
        assert [sorted(db["t"].rows()), twice.stored().rows()] == [[(1,), (3,), (4,)], [(8,)]]
        db.verify()


@each_ending
def test_the_clock_and_retention_survive(path, end):
    def hours(*numbers):
        return [dt.datetime(2024, 1, 1, number, tzinfo=dt.UTC) for number in numbers]

    db = ev.connect(path, clock="manual")
    db.create_table("t", {"ts": hours(1, 2, 3, 4)}, retention=("ts", "150m"))
    db.create_view("recent", "FROM t WHERE ts > now() - INTERVAL 90 MINUTE")
    db.advance_clock(*hours(4))
    with ev.connect(path := end(db, path), clock="manual") as db:
        assert db.sql("SELECT now(), count(*) FROM t").rows() == [(*hours(4), 3)]
        db.advance_clock(*hours(5))
        assert [len(db[name].rows()) for name in ["t", "recent"]] == [2, 1]
        db.verify()
    with ev.connect(path, clock="1h") as db:
        assert db["t"].rows() == db["recent"].rows() == []


def test_a_deep_definition_survives(path):
    def chain(db):
        frame = db["t"]
        for step in range(300):
            frame = frame.with_columns(x=ev.col("x") + step).unique()
        return frame

    with ev.connect(path) as db:
        db.create_table("t", {"x": [0]})
        db.create_view("v", chain(db))
    with ev.connect(path) as db:
        assert db["v"].rows() == [(sum(range(300)),)]
        assert db.create_view("v", chain(db)).outcome == "unchanged"


def test_a_commit_too_large_for_the_log_survives(path):
    db = ev.connect(path)
    table = db.create_table("t", pa.schema({"x": pa.string()}))
    table.insert({"x": ["first"]})
    table.insert({"x": [f"{n:0100000}" for n in range(200)]})
    assert sum(file.stat().st_size for file in path.glob("*.log")) == 0
    table.insert({"x": ["last"]})
    with ev.connect(killed(db, path)) as db:
        assert db.sql("SELECT count(DISTINCT x) FROM t").rows() == [(202,)]


@each_ending
def test_offsets_commit_with_their_rows(path, end):
    db = ev.connect(path)
    table = db.create_table("t", {"x": [0]})
    with db.transaction(offsets={"feed": "1", "old": "7"}):
        table.insert({"x": [1]})
        with pytest.raises(ZeroDivisionError), db.transaction(offsets={"feed": "2"}):
            assert db.offsets["feed"] == "2"
            raise ZeroDivisionError
    with db.transaction(offsets={"other": "é", "old": None}):
        pass
    version = db.version
    with db.transaction(offsets={"other": "é"}):
        pass
    with ev.connect(end(db, path)) as db:
        assert (db.offsets, db.version) == ({"feed": "1", "other": "é"}, version)


def test_bad_offsets_are_refused(db):
    with pytest.raises(ev.DataError, match='"feed"'), db.transaction(offsets={"feed": 42}):
        pass
    with pytest.raises(ev.TransactionError), db.transaction(True, offsets={"feed": "42"}):
        pass
    assert db.offsets == {}


def test_a_checkpoint_writes_only_what_is_new_and_frees_the_rest(path):
    with ev.connect(path, sync=False, history=0) as db:
        db.sql("CREATE TABLE t AS SELECT range AS id, md5(range::TEXT) AS x FROM range(50000)")
        db.checkpoint()
        before = contents(path)
        db.checkpoint()
        assert contents(path) == before
        db.sql("INSERT INTO t VALUES (-1, 'new')")
        db.checkpoint()
        written = [data for name, data in contents(path).items() if before.get(name) != data]
        assert 0 < sum(map(len, written)) < sum(map(len, before.values())) / 20
        db.drop("t")
        db.checkpoint()
        assert sum(map(len, contents(path).values())) < 2000


def test_checkpoints_come_by_themselves(path):
    with ev.connect(path, sync=False) as db:
        table = db.create_table("t", pa.schema({"x": pa.string()}))
        for _ in range(50):
            table.insert({"x": ["x" * 1_000_000]})
        deadline = time.monotonic() + 20
        while (path / "000001.log").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not (path / "000001.log").exists()


def test_a_second_connect_shares_the_database_until_the_last_closes(path):
    first = ev.connect(path)
    table = first.create_table("t", {"x": [1]})
    second = ev.connect(path / ".." / path.name)
    reader = ev.connect(path, read_only=True)
    table.insert({"x": [2]})
    assert sorted(reader["t"].rows()) == [(1,), (2,)]
    with pytest.raises(ev.TransactionError, match="read-only"):
        reader["t"].insert({"x": [3]})
    with first.transaction(), pytest.raises(ev.TransactionError, match="another connect"):
        second["t"].insert({"x": [3]})
    reader.close()
    first.close()
    first.close()
    with pytest.raises(ev.TransactionError, match="closed"):
        table.rows()
    second["t"].insert({"x": [3]})
    second.close()
    assert python("print(len(ev.connect(sys.argv[1])['t'].rows()))", path) == "3"


def test_a_database_that_is_dropped_unclosed_lets_go_of_its_files(path):
    ev.connect(path).create_table("t", {"x": [1]}).insert({"x": [2]})
    assert python("print(len(ev.connect(sys.argv[1])['t'].rows()))", path) == "2"


def test_another_process_may_read_but_not_write(path):
    code = """
try:
    ev.connect(sys.argv[1])
except ev.StorageError as error:
    print("another process" in str(error))
print(sorted(ev.connect(sys.argv[1], read_only=True)["t"].rows()))"""
    with ev.connect(path) as db:
        db.create_table("t", {"x": [1]}).insert({"x": [2]})
        before = contents(path)
        assert python(code, path).splitlines() == ["True", "[(1,), (2,)]"]
        assert contents(path) == before


def test_a_reader_keeps_its_version_while_the_writer_removes_its_files(path):
    with ev.connect(path) as db:
        db.sql("CREATE TABLE t AS FROM range(50000)")
    with ev.connect(path, read_only=True) as reader, ev.connect(path, history=0) as writer:
        writer.drop("t")
        assert not list(path.glob("*.data"))
        assert reader.sql("SELECT count(DISTINCT range) FROM t").rows() == [(50000,)]
        for write in [lambda: reader.drop("t"), reader.checkpoint]:
            with pytest.raises(ev.TransactionError, match="read-only"):
                write()


def test_readers_and_backups_see_whole_commits_beside_a_busy_writer(path, tmp_path):
    code = """
for _ in range(20):
    with ev.connect(sys.argv[1], read_only=True) as db:
        assert db["total"].rows() == [(0,)]
        db.verify()"""
    db, stop = ev.connect(path, sync=False), threading.Event()
    table = db.create_table("t", {"x": [0]})
    db.create_view("total", "SELECT sum(x) FROM t")

    def write():
        while not stop.is_set():
            with db.transaction():
                table.insert({"x": [db.version]})
                table.insert({"x": [-db.version]})
            if db.version % 20 == 0:
                db.checkpoint()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        python(code, path)
        for number in range(3):
            version = db.version
            db.backup(tmp_path / f"copy {number}")
            with ev.connect(tmp_path / f"copy {number}") as copy:
                assert copy.version >= version and copy["total"].rows() == [(0,)]
                copy.verify()
    finally:
        stop.set()
        writer.join()
        db.close()


def test_a_backup_leaves_out_an_open_transaction_and_overwrites_nothing(path, tmp_path):
    with ev.connect(path) as db:
        table = db.create_table("t", {"x": [1]})
        with db.transaction():
            table.insert({"x": [2]})
            db.checkpoint()
            db.backup(tmp_path / "copy")
        for taken in [path, tmp_path / "copy", path / "manifest"]:
            with pytest.raises(ev.StorageError, match="exists"):
                db.backup(taken)
    with ev.connect(tmp_path / "copy") as copy:
        assert copy["t"].rows() == [(1,)]


def test_what_is_no_database_is_refused_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    for read_only in [False, True]:
        for path in [tmp_path, tmp_path / "notes.txt"]:
            with pytest.raises(ev.StorageError, match="not an everview database"):
                ev.connect(path, read_only=read_only)
    with pytest.raises(ev.StorageError, match="absent"):
        ev.connect(tmp_path / "absent", read_only=True)
    assert contents(tmp_path) == {"notes.txt": b"notes"}


def test_a_newer_format_is_refused_untouched(path):
    ev.connect(path).close()
    manifest = path / "manifest"
    manifest.write_bytes(manifest.read_bytes().replace(b"format 1\n", b"format 2\n"))
    (path / "000009.data").write_text("of the newer release")
    before = contents(path)
    with pytest.raises(ev.StorageError, match="format 2"):
        ev.connect(path)
    assert contents(path) == before


def test_a_manual_clock_stays_manual_unless_another_is_asked_for(tmp_path):
    with ev.connect(tmp_path, clock="manual") as db:
        db.sql("CREATE TABLE old AS SELECT TIMESTAMP '2020-01-01' AS ts")
        db.create_table("kept", db["old"], retention=("ts", "1d"))
    for options, rows in [({}, 1), ({}, 1), ({"clock": "1s"}, 0)]:
        with ev.connect(tmp_path, **options) as db:
            assert len(db["kept"].rows()) == rows


def test_files_of_other_names_are_left_alone(tmp_path):
    ev.connect(tmp_path).close()
    own = [tmp_path / "2024.data", tmp_path / "oil.spill"]
    for file in own:
        file.touch()
    ev.connect(tmp_path).close()
    assert all(file.exists() for file in own)


@pytest.mark.parametrize(
    "edit",
    [
        "ALTER TABLE t ADD COLUMN s TEXT",
        "ALTER TABLE t DROP COLUMN unused",
        "CREATE OR REPLACE TABLE t AS SELECT 'a' AS s, n FROM t",
        "CREATE OR REPLACE MATERIALIZED VIEW now AS SELECT 'a' AS s, n FROM t",
        "CREATE OR REPLACE MATERIALIZED VIEW late WITH (refresh = 'manual')"
        " AS SELECT 'a' AS s, n FROM now",
    ],
)
def test_changes_that_wait_while_columns_change_are_there_after_an_opening(tmp_path, edit):
    with ev.connect(tmp_path / "db") as db:
        db.sql(f"""
            CREATE TABLE t (n INT, unused INT);
            CREATE MATERIALIZED VIEW now AS SELECT n FROM t;
            CREATE MATERIALIZED VIEW direct WITH (refresh = 'manual') AS SELECT n FROM t;
            CREATE MATERIALIZED VIEW late WITH (refresh = 'manual') AS SELECT n FROM now;
            CREATE MATERIALIZED VIEW later WITH (refresh = 'manual') AS SELECT n FROM late;
            INSERT INTO t (n) VALUES (1);
            REFRESH MATERIALIZED VIEW late;
            INSERT INTO t (n) VALUES (2);
            {edit};
            INSERT INTO t (n) VALUES (3)""")
    with ev.connect(tmp_path / "db") as db:
        for name in ["direct", "later"]:
            db[name].refresh()
            assert sorted(db[name].stored().rows()) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("is_in_files", [False, True])
def test_the_version_can_be_read_after_closing(tmp_path, is_in_files):
    with ev.connect(tmp_path if is_in_files else None) as db:
        db.create_table("t", {"a": [1]}).insert({"a": [2]})
    assert db.version == 2


def test_a_synced_commit_to_a_removed_folder_fails(tmp_path):
    with ev.connect(tmp_path / "db") as db:
        table = db.create_table("t", {"a": [1]})
        shutil.rmtree(tmp_path / "db")
        with pytest.raises(ev.StorageError, match="moved or removed"):
            table.insert({"a": [2]})
        assert table.rows() == [(1,)]

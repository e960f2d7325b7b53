"""Damaged files and a full disk: right rows, or an error that names the file."""

import random
import shutil

import pytest
from test_storage import contents, killed, python

import everview as ev

NAMES = ["t", "u", "joined", "extremes"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A database that was killed with ten commits in its log, and its rows."""
    path = tmp_path_factory.mktemp("damage") / "db"
    db = ev.connect(path)
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, g INT);
        CREATE TABLE u AS SELECT range::INT AS g, 'name ' || range AS name FROM range(10);
        INSERT INTO t SELECT range, range % 10 FROM range(300);
        CREATE MATERIALIZED VIEW joined AS SELECT id, name FROM t JOIN u USING (g);
        CREATE MATERIALIZED VIEW extremes AS SELECT name, max(id) FROM joined GROUP BY name""")
    for row in range(10):
        db.sql("INSERT INTO t VALUES (?, 1)", [1000 + row])
    rows = everything(db)
    return killed(db, path), rows


@pytest.fixture
def path(sound, tmp_path):
    return shutil.copytree(sound[0], tmp_path / "db")


def everything(db):
    return [sorted(db[name].rows()) for name in NAMES]


def flip(file, position):
    data = bytearray(file.read_bytes())
    data[position] ^= 0x10
    file.write_bytes(data)


def garble(file):
    file.write_bytes(bytes(byte ^ 0x55 for byte in file.read_bytes()))


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def remove(file):
    file.unlink()


def read(db):
    everything(db)


def write(db):
    db.sql("DELETE FROM t WHERE id = 299; INSERT INTO t VALUES (299, 9)")


def transact(db):
    with db.transaction():
        db.sql("DELETE FROM t WHERE id = 299")
        assert db["extremes"].get(name="name 9") == [{"name": "name 9", "max(id)": 289}]
        db.sql("INSERT INTO t VALUES (299, 9)")


def define(db):
    db.create_view("more", "SELECT count(*) FROM joined")


@pytest.mark.parametrize("harm", [garble, halve, remove])
@pytest.mark.parametrize("first", [None, read, write, transact, define])
def test_damaged_operator_state_is_rebuilt(sound, path, harm, first):
    if first:
        # Otherwise the replay of the log finds the damage.
        ev.connect(path).close()
    caches = list(path.glob("*.cache"))
    assert caches
    for file in caches:
        harm(file)
    with ev.connect(path) as db:
        if first:
            first(db)
        assert everything(db) == sound[1]
        db.verify()
    with ev.connect(path) as db:
        assert everything(db) == sound[1]
        assert db["extremes"].status.rows_processed == 0


def test_a_reader_rebuilds_operator_state_and_writes_nothing(sound, path):
    ev.connect(path).close()
    for file in path.glob("*.cache"):
        garble(file)
    before = contents(path)
    with ev.connect(path, read_only=True) as db:
        assert everything(db) == sound[1]
    assert contents(path) == before


@pytest.mark.parametrize("harm", [garble, halve, remove])
def test_damaged_table_data_is_an_error_that_names_the_file(path, harm):
    harm(file := max(path.glob("*.data"), key=lambda file: file.stat().st_size))
    with pytest.raises(ev.StorageError, match=file.name), ev.connect(path) as db:
        everything(db)


def test_a_backup_copies_no_damage(sound, path, tmp_path):
    ev.connect(path).close()
    for file in path.glob("*.cache"):
        flip(file, 40)
    with ev.connect(path) as db:
        db.backup(tmp_path / "mended")
    with ev.connect(tmp_path / "mended") as copy:
        assert everything(copy) == sound[1] and copy["extremes"].status.rows_processed == 0
    flip(file := min(path.glob("*.data")), 40)
    with ev.connect(path) as db, pytest.raises(ev.StorageError, match=file.name):
        db.backup(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_no_flipped_bit_gives_wrong_rows(sound, tmp_path):
    draw = random.Random(3)
    for name, data in contents(sound[0]).items():
        # A fault in the last record looks like a write that a crash cut short.
        size = len(data) * 9 // 10 if name.endswith(".log") else len(data)
        for position in draw.sample(range(size), 8):
            path = shutil.copytree(sound[0], tmp_path / f"{name} {position}")
            flip(path / name, position)
            try:
                with ev.connect(path) as db:
                    assert everything(db) == sound[1]
                    assert not name.endswith(".log") and name != "manifest"
                    db.verify()
            except ev.StorageError as error:
                assert f'{name}"' in str(error) and not name.endswith(".cache")


def test_a_damaged_or_missing_log_is_refused_untouched(path):
    (log,) = path.glob("*.log")
    for harm in [lambda file: flip(file, 9), remove]:
        harm(log)
        before = contents(path)
        with pytest.raises(ev.StorageError, match=log.name):
            ev.connect(path)
        assert contents(path) == before


@pytest.mark.parametrize(
    ("tear", "lost"), [(lambda log: log[:-3], 1), (lambda log: log + bytes(4096), 0)]
)
def test_a_torn_tail_is_dropped_and_written_over(sound, path, tear, lost):
    (log,) = path.glob("*.log")
    log.write_bytes(tear(log.read_bytes()))
    db = ev.connect(path)
    db.sql("INSERT INTO t VALUES (2000, 1)")
    with ev.connect(killed(db, path)) as db:
        assert sorted(db["t"].rows()) == [*sound[1][0][: 310 - lost], (2000, 1)]


def test_a_full_disk_fails_the_commit_and_nothing_else(tmp_path):
    code = """
import os, resource
db = ev.connect(sys.argv[1])
t = db.create_table("t", {"x": ["first"]})
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, most))
for size in [200_000, 20_000_000]:
    try:
        t.insert({"x": ["x" * size]})
    except ev.StorageError:
        t.insert({"x": [f"not {size}"]})
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
t.insert({"x": ["last"]})
os._exit(0)"""
    python(code, tmp_path)
    with ev.connect(tmp_path) as db:
        assert sorted(db["t"].rows()) == [("first",), ("last",), ("not 200000",), ("not 20000000",)]


def rot(*files):
    for file in files:
        data = bytearray(file.read_bytes())
        for at in range(len(data) // 7, len(data), 1500):
            data[at] ^= 1
        file.write_bytes(data)


@pytest.fixture
def doubled(tmp_path):
    with ev.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t AS SELECT range AS id FROM range(20000)")
        db.create_view("v", "SELECT id * 2 AS d FROM t")
    return tmp_path / "db"


def test_a_feed_begins_with_rebuilt_rows(doubled):
    rot(*doubled.glob("*.cache"))
    with ev.connect(doubled) as db:
        assert db["v"].subscribe().poll().num_rows == 20000


@pytest.mark.parametrize("form", ["{}", "BEGIN; {}; COMMIT"])
def test_damaged_cache_does_not_become_damaged_data(doubled, form):
    rot(*doubled.glob("*.cache"))
    with ev.connect(doubled) as db:
        db.sql(form.format("ALTER MATERIALIZED VIEW v SET (refresh = 'manual')"))
    with ev.connect(doubled) as db:
        assert len(db["v"].stored().rows()) == 20000


def test_verify_reads_a_table_that_no_view_does(doubled):
    with ev.connect(doubled) as db:
        db.drop("v")
    rot(*doubled.glob("*.data"))
    with pytest.raises(ev.StorageError), ev.connect(doubled) as db:
        db.verify()


@pytest.mark.parametrize("harm", [rot, lambda file: file.unlink()])
def test_a_dropped_table_blocks_neither_opening_nor_backups(tmp_path, harm):
    with ev.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE junk AS FROM range(20000)")
        [file] = (tmp_path / "db").glob("*.data")
        db.sql("CREATE TABLE keep AS SELECT 1 AS a; DROP TABLE junk")
    harm(file)
    with ev.connect(tmp_path / "db") as db:
        db.backup(tmp_path / "copy")
    with ev.connect(tmp_path / "copy") as copy:
        assert copy["keep"].rows() == [(1,)]


def test_damage_from_within_a_record_to_the_end_of_the_log(tmp_path):
    with ev.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t (a INT)" + "; INSERT INTO t VALUES (1)" * 50)
        [log] = shutil.copytree(tmp_path / "db", tmp_path / "killed").glob("*.log")
    data = log.read_bytes()
    log.write_bytes(data[: len(data) // 2 + 21].ljust(len(data), b"\xff"))
    with pytest.raises(ev.StorageError, match=log.name):
        ev.connect(tmp_path / "killed")

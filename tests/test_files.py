"""Files in writes, in SQL and in globs; Parquet and JSON; and the way out."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import everview as ev
from everview._files import json_scan, open_file
from everview._files.options import Options

FORMATS = ["csv", "tsv", "csv.gz", "ndjson", "json.gz", "parquet"]
EVERY_TYPE = """
    SELECT 1 AS id, 2.5::DOUBLE AS f, 12345678901234567.89 AS d, true AS b, '' AS empty,
           E'a,"b"\\n' AS s, DATE '2024-03-04' AS day, TIME '10:00:01.5' AS t,
           TIMESTAMP '2024-03-04 10:00:00.000001' AS ts, TIMESTAMPTZ '2024-03-04 10:00+02' AS tz,
           '00000000-0000-0000-0000-000000000001'::UUID AS u, '\\xAAb'::BLOB AS bytes,
           INTERVAL 3 DAY AS span, [1, NULL] AS list, {'k': 'v'} AS struct, MAP {'m': 1} AS map,
           '{"a":[1]}'::JSON AS json"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def save(folder):
    def save(name, text):
        (folder / name).write_text(text, encoding="utf-8")
        return name

    return save


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_type_survives_copying_out_and_in(db, suffix):
    db.sql(f"CREATE TABLE a AS {EVERY_TYPE}; INSERT INTO a (id) VALUES (2)")
    assert db.sql(f"COPY a TO 'a.{suffix}'").rows() == [(2,)]
    db.sql("CREATE TABLE b AS FROM a LIMIT 0")
    assert db.sql(f"COPY b FROM 'a.{suffix}'").rows() == [(2,)]
    assert db["b"].sort("id").rows() == db["a"].sort("id").rows()


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_write_takes_a_path(db, folder, suffix):
    def file(query):
        db.sql(f"COPY ({query}) TO 'rows.{suffix}'")
        return folder / f"rows.{suffix}"

    t = db.create_table("t", file("SELECT 1 AS id, 'a' AS weight"), primary_key="id")
    total = db.create_view("total", "SELECT sum(id) FROM t")
    assert t.insert(file("SELECT 'b' AS weight, 2 AS id")) == 1
    assert (
        t.upsert(file("FROM (VALUES (2, 'x'), (3, 'y'), (2, 'c')) v(id, weight) ORDER BY 2")) == 2
    )
    assert t.delete(file("SELECT 1 AS id")) == 1
    assert t.apply(file("SELECT 3 AS id, 'y' AS weight, -1 AS _weight")) == 1
    assert t.rows() == [(2, "x")]
    assert t.sync(str(file("SELECT 5 AS id, 'e' AS weight"))) == 2
    assert total.rows() == [(5,)]
    assert t.insert(file("FROM t LIMIT 0")) == 0
    with pytest.raises(ev.DataError, match=rf'no column "other".*rows\.{suffix}'):
        t.insert(file("SELECT 6 AS id, 1 AS other"))


@pytest.mark.parametrize(
    "query",
    [
        "FROM 'a.csv'",
        "SELECT a.name FROM 'a.csv' WHERE a.id > 1",
        "SELECT count(*) FROM 'a.csv'",
        "SELECT count(*) FROM 'a.parquet'",
        "SELECT count(*) FROM 'a.json'",
        "SELECT x.id, y.day FROM 'a.csv' x JOIN 'a.parquet' y USING (id)",
        "SELECT x.id, y.name FROM 'a.csv' x, 'a.csv' y",
        "FROM read_csv('a.csv', header = true, delim = ',', auto_detect = true)",
        "FROM read_csv_auto(['a.csv', 'a.csv'], all_varchar := true) AS t(x, y)",
        "FROM read_csv('a.csv', columns = {i: 'DOUBLE', n: 'TEXT', d: 'TEXT'}, header => true)",
        "FROM read_csv('a.csv', types = {'id': 'VARCHAR'}, nullstr = ['Ann', ''], filename = 1)",
        "FROM read_csv('a.csv', nullstr = 'Ann', all_varchar = true)",
        "FROM read_csv('a.csv', skip = 1, header = false, names = ['x', 'y', 'z'])",
        "FROM read_parquet('*.parquet', union_by_name = true)",
        "SELECT filename FROM parquet_scan('a' || '.parquet', filename = true)",
        "FROM read_json('a.json', format = 'newline_delimited')",
        "FROM read_ndjson_auto('a.json', columns = {id: 'INT', absent: 'TEXT'})",
        "SELECT column_name, column_type FROM (DESCRIBE FROM 'a.csv')",
        "SELECT id FROM 'a.csv' WHERE id IN (SELECT max(id) FROM 'a.json')",
    ],
)
def test_sql_agrees_with_duckdb(db, save, query):
    save("a.csv", "id,name,day\n1,Ann,2024-01-02\n2,Bob,\n")
    duckdb.sql("COPY (FROM 'a.csv') TO 'a.parquet'; COPY (FROM 'a.csv') TO 'a.json'")
    ours, theirs = db.sql(query), duckdb.sql(query)
    assert ours.columns == theirs.columns
    assert sorted(ours.rows(), key=repr) == sorted(theirs.fetchall(), key=repr)


@pytest.mark.parametrize(
    ("text", "statement", "rows"),
    [
        ("1,x\n", "COPY t FROM 'f.csv'", [(1, "x")]),
        ("p,q\n1,x\n", "COPY t FROM 'f.csv'", [(1, "x")]),
        ("S,N\nx,1\n", "COPY main.t FROM 'f.csv' (FORMAT csv, HEADER)", [(1, "x")]),
        ("x|1\n", "COPY t (s, n) FROM 'f.csv' WITH (DELIMITER '|', HEADER false)", [(1, "x")]),
        ("n\n1\n", "COPY t FROM 'f.csv'", [(1, "none")]),
        ("n,s\n-,x\n", "COPY t FROM 'f.csv' (NULL '-')", [(None, "x")]),
        ('{"N": 1}', "COPY t FROM 'f.csv' (FORMAT json)", [(1, "none")]),
        ("", "COPY t FROM 'f.csv'", []),
    ],
)
def test_copy_from(db, save, text, statement, rows):
    save("f.csv", text)
    db.sql(f"CREATE TABLE t (n INT, s TEXT DEFAULT 'none'); {statement}")
    assert db["t"].rows() == rows


def test_copy_to(db, folder):
    db.sql("CREATE TABLE t AS FROM (VALUES (1, '=x'), (2, 'y')) v(n, s)")
    db.sql("COPY (FROM t WHERE n > ? ORDER BY n DESC) TO ? (DELIMITER ';')", [0, "out.csv"])
    assert (folder / "out.csv").read_text() == '"n";"s"\n2;"y"\n1;"\'=x"\n'
    db.sql("COPY t (s) TO 'out.gz' (HEADER false, ESCAPE_FORMULAS false)")
    assert gzip.decompress((folder / "out.gz").read_bytes()) == b'"=x"\n"y"\n'
    db.sql("COPY t TO 'out' (FORMAT parquet, COMPRESSION zstd)")
    assert pq.ParquetFile("out").metadata.row_group(0).column(0).compression == "ZSTD"
    with pytest.raises(ev.DataError):
        db.sql("COPY (SELECT s::INT FROM t) TO 'out.csv'")
    assert sorted(path.name for path in folder.iterdir()) == ["out", "out.csv", "out.gz"]
    assert db.sql("SELECT count(*) FROM 'out.csv'").rows() == [(2,)]


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("FROM 'absent.csv'", ev.DataError, 'no file matches "absent.csv"'),
        ("FROM 'f.xlsx'", ev.DataError, "cannot tell the format"),
        ("FROM 'f.*'", ev.DataError, "not of one format"),
        ("FROM read_csv('.')", ev.DataError, "is a folder"),
        ("FROM read_parquet('f.csv')", ev.DataError, 'cannot read "f.csv"'),
        ("FROM read_json('f.csv')", ev.DataError, "line 1: it is not JSON"),
        ("FROM read_csv()", ev.PlanError, "takes a path"),
        ("FROM read_csv(NULL)", ev.PlanError, "expected a path"),
        ("FROM read_csv([])", ev.PlanError, "expected a path"),
        ("FROM read_csv('f.csv', true)", ev.PlanError, "name = value"),
        ("FROM read_csv('f.csv', ignore_errors = true)", ev.PlanError, "ignore_errors"),
        ("FROM t, read_csv(t.s || '')", ev.PlanError, "in the path of a file"),
        ("CREATE MATERIALIZED VIEW v AS FROM 'f.csv'", ev.PlanError, "a file\n.*ev.files"),
        ("CREATE VIEW v AS SELECT count(*) FROM 'f.csv'", ev.PlanError, "cannot read a file"),
        ("COPY t FROM 'f.csv'", ev.DataError, "3 columns for 2"),
        ("COPY t FROM STDIN", ev.ParseError, "a path in quotes"),
        ("COPY (FROM t) FROM 'f.csv'", ev.ParseError, "expected TO"),
        ("COPY t TO 'o.csv' (FORMAT xml)", ev.PlanError, "unknown format"),
        ("COPY t TO 'o.parquet' (HEADER)", ev.PlanError, "option header"),
        ("COPY t TO 'absent/o.csv'", ev.StorageError, "cannot write"),
    ],
)
def test_refusals(db, save, statement, error, message):
    save("f.csv", "a,b,c\n1,2,3\n")
    save("f.xlsx", "")
    db.sql("CREATE TABLE t (n INT, s TEXT)")
    with pytest.raises(error, match=message):
        db.sql(statement).rows()


def test_a_repeated_statement_sees_the_file_as_it_is(db, save):
    for text, rows in [("a\n1", [(1,)])] * 3 + [("a\n2", [(2,)]), ("b,a\nx,07", [("x", "07")])]:
        save("f.csv", text)
        assert db.sql("FROM 'f.csv'").rows() == rows


def test_a_frame_reads_afresh_but_keeps_its_columns(db, save, folder, monkeypatch):
    frame = db.read_csv(save("f.csv", "a\n1"))
    monkeypatch.chdir(folder.parent)
    save("f.csv", "b,a\nx,2")
    assert frame.rows() == [(2,)]
    save("f.csv", "a\n007")
    with pytest.raises(ev.DataError, match="'007' does not fit the type BIGINT"):
        frame.rows()
    save("f.csv", "b\n1")
    with pytest.raises(ev.PlanError, match='no column "a" any more'):
        frame.rows()


def test_globs(db, save, folder):
    save("1.csv", "id,Unit Price\n1,2\n")
    save("2.csv", "unit_price;id\nx;2\n")
    save("3.csv", "")
    save(".hidden.csv", "other\n1\n")
    assert db.create_table("t", "*.csv").sort("id").rows() == [(1, "2"), (2, "x")]
    save("[4].csv", "id,extra\n4,true\n")
    assert db.read_csv(folder / "[4].csv").rows() == [(4, True)]
    with pytest.raises(ev.DataError, match=r'"\[4\].csv" has a column "extra"\n.*union_by_name'):
        db["t"].insert("*.csv")
    both = db.read_csv(["1.csv", folder / "[4].csv"], union_by_name=True)
    assert both.sort("id").rows() == [(1, 2, None), (4, None, True)]


def test_parquet_files_with_different_types(db):
    pq.write_table(pa.table({"n": pa.array([1], pa.int8()), "s.x": ["a"]}), "1.parquet")
    pq.write_table(
        pa.table({"S.X": pa.array(["b"]).dictionary_encode(), "n": [2**60]}), "2.parquet"
    )
    assert db.read_parquet("*.parquet").sort("n").rows() == [(1, "a"), (2**60, "b")]
    for other, message in ([0.5], 'row 1, column "n"'), (["x"], '"n" is VARCHAR in "3.parquet"'):
        pq.write_table(pa.table({"n": other, "s.x": ["c"]}), "3.parquet")
        with pytest.raises(ev.DataError, match=message):
            db.read_parquet("*.parquet").rows()


def test_parquet_from_spark_and_pandas(db):
    ends = pa.table({"until": [datetime(9999, 12, 31), datetime(1500, 1, 1, microsecond=1)]})
    pq.write_table(ends, "spark.parquet", use_deprecated_int96_timestamps=True)
    t = db.create_table("t", "spark.parquet")
    assert t.sort("until").to_arrow() == ends.sort_by("until")
    pq.write_table(ends.append_column("__index_level_0__", [[7, 3]]), "pandas.parquet")
    assert t.insert("pandas.parquet") == 2


def test_partitioned_folders(db):
    rows = "FROM (VALUES (1, 2023, '07'), (2, 2024, 'a/b'), (3, 2024, NULL)) v(n, year, code)"
    duckdb.sql(f"COPY ({rows}) TO 'all' (FORMAT parquet, PARTITION_BY (year, code))")
    assert db.sql("FROM 'all/**/*.parquet' ORDER BY n").rows() == db.sql(rows).sort("n").rows()
    assert db.read_parquet("all/*/*/*", hive_partitioning=False).columns == ["n"]
    db.sql("CREATE TABLE t (n INT, year TEXT)")
    db["t"].insert("all/year=2023/*/*.parquet")
    assert db["t"].rows() == [(1, "2023")]


def test_only_the_parquet_columns_in_use_are_read(db, folder):
    pq.write_table(pa.table({"a": range(100), "b": range(100)}), "f.parquet")
    start = pq.ParquetFile("f.parquet").metadata.row_group(0).column(1).dictionary_page_offset
    with (folder / "f.parquet").open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 20)
    assert db.sql("SELECT sum(a) FROM 'f.parquet'").rows() == [(4950,)]
    with pytest.raises(ev.DataError, match='cannot read "f.parquet"'):
        db.sql("SELECT sum(b) FROM 'f.parquet'").rows()


def test_a_lossy_parquet_value_names_its_file_and_row(db):
    db.sql("CREATE TABLE t (n TINYINT)")
    for name, values in ("1.parquet", [1, 2]), ("2.parquet", [3, 300]):
        pq.write_table(pa.table({"n": values}), name)
    with pytest.raises(ev.DataError, match='300 .* column "n".*"2.parquet", row 2'):
        db["t"].insert("*.parquet")


@pytest.mark.parametrize("size", [1, 1 << 19])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2.5", "null"], [1.0, 2.5, None]),
        (["1", "12345678901234567890123"], [Decimal(1), Decimal(12345678901234567890123)]),
        (['"007"', '"1"', '""'], ["007", "1", ""]),
        (['"2024-01-02"', '"2024-01-02 03:00"'], [datetime(2024, 1, 2), datetime(2024, 1, 2, 3)]),
        (['"2024-01-02"', '"soon"'], ["2024-01-02", "soon"]),
        (["1.10", '"x"', "[true]"], ["1.10", '"x"', "[true]"]),
        (["null", "true"], [None, True]),
        (["null", "null"], [None, None]),
        (["[]", "null", "[1, null]", "[0.5]"], [[], None, [1.0, None], [0.5]]),
        (["{}", "null", '{"a": [{"b": 1}]}'], [{"a": None}, None, {"a": [{"b": 1}]}]),
        (['{"a": 1, "A": 2}'], ['{"a":1,"A":2}']),
        (["{}"], ["{}"]),
    ],
    ids=str,
)
def test_json_types(db, save, monkeypatch, size, values, expected):
    monkeypatch.setattr(json_scan, "PIECE_CHARACTERS", size)
    save("f.ndjson", "".join(f'{{"n": {at}, "x": {it}}}\n' for at, it in enumerate(values)))
    for frame in db.read_ndjson("f.ndjson"), db.create_table("t", "f.ndjson"):
        assert repr([x for _, x in frame.sort("n").rows()]) == repr(expected)


@pytest.mark.parametrize("size", [1, 1 << 19])
@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"a": 1}\r\n\r\n{"b": "x", "a": 2}',
        json.dumps([{"a": 1}, {"a": 2, "b": "x"}]),
        json.dumps([{"a": 1}, {"a": 2, "b": "x"}], indent=2),
    ],
)
def test_json_layouts(db, save, monkeypatch, size, text):
    monkeypatch.setattr(json_scan, "PIECE_CHARACTERS", size)
    assert db.read_ndjson(save("f.json", text)).sort("a").rows() == [(1, None), (2, "x")]


@pytest.mark.parametrize("size", range(1, 9))
def test_an_array_on_one_line_is_read_in_parts(save, monkeypatch, size):
    monkeypatch.setattr(json_scan, "PIECE_CHARACTERS", size)
    rows = [{"s": "é😀" * n, "b": False, "f": -1.5e-7 * n, "i": float("-inf")} for n in range(30)]
    assert open_file(save("f.json", json.dumps(rows))).read_all().to_pylist() == rows
    file = io.StringIO(json.dumps(rows))
    next(json_scan._Parser("f.json", file, Options()).pieces())
    assert file.tell() < 500


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"n": 1.5}', "column \"n\": '1.5' does not fit the type INTEGER"),
        ('{"l": [1, "x"]}', "column \"l\": 'x' does not fit"),
        ('{"l": 1}', "is not an array"),
        ('{"s": {"other": 1}}', "'other' is not one of its fields"),
        ('{"n": 1, "n": 2}', 'the key "n" is repeated'),
        ('{"n": 1, "N": 2}', "second key"),
        ('{"n": 1', "it is not JSON"),
        ('{"t": "\\ud800"}', "half of a character"),
        ("[1]", "not a JSON object"),
        ('{"l": ' + "[" * 200_000, "nested too deeply"),
    ],
    ids=lambda it: it[:20],
)
def test_bad_json_names_its_line(db, save, line, message):
    db.sql("CREATE TABLE t (n INT, l INT[], s STRUCT(day DATE), t TEXT)")
    good = '{"n": "1", "l": [1, 2], "s": {"Day": "25/03/2024"}}\n'
    with pytest.raises(ev.DataError, match=f'"f.jsonl", line 3.*{message}'):
        db["t"].insert(save("f.jsonl", f"{good}\n{line}\n{good}"))
    db["t"].insert(save("f.jsonl", good))
    assert db["t"].rows() == [(1, [1, 2], {"day": date(2024, 3, 25)}, None)]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_a_file_larger_than_the_memory_limit(db, suffix):
    rows = 50_000
    query = f"SELECT range AS n, repeat('x', 200) || range AS s FROM range({rows})"
    db.sql(f"COPY ({query}) TO 'f.{suffix}'")
    assert max(batch.nbytes for batch in open_file(f"f.{suffix}")) < 10 << 20
    with ev.connect(memory_limit="4MB") as small:
        small.create_table("t", f"f.{suffix}")
        for source in "t", f"'f.{suffix}'":
            summary = small.sql(f"SELECT sum(n), count(DISTINCT s) FROM {source}")
            assert summary.rows() == [(sum(range(rows)), rows)]


@pytest.mark.parametrize("delimiter", [",", ".", "-"])
def test_csv_spells_numbers_as_sql_does(db, folder, delimiter):
    frame = db.sql("SELECT 0.00000001::DECIMAL(18, 10) AS d, -1.0::DOUBLE AS f, NULL::INT AS n")
    frame.write_csv("out.csv", separator=delimiter)
    if delimiter == ",":
        assert (folder / "out.csv").read_text() == '"d","f","n"\n0.0000000100,-1.0,\n'
    query = f"SELECT d, typeof(f), f, n FROM read_csv('out.csv', delim = '{delimiter}')"
    assert db.sql(query).rows() == duckdb.sql(query).fetchall() == [(1e-8, "DOUBLE", -1, None)]


def test_no_header_or_text_begins_a_formula(db, folder):
    db.sql('SELECT E\'\\n=1\' AS "=a", -1 AS "@b"').write_csv("out.csv")
    assert (folder / "out.csv").read_text() == '"\'=a","\'@b"\n"\'\n=1",-1\n'


def test_empty_text_survives_beside_text_that_looks_like_a_number(db):
    db.sql("CREATE TABLE t AS SELECT '1' AS code, TIME '10:00' AS opens, '' AS note")
    db.sql("COPY t TO 'out.csv'; COPY t FROM 'out.csv'")
    assert db.sql("SELECT note FROM t").rows() == [("",), ("",)]


@pytest.mark.parametrize("size", [1, 1 << 19])
def test_json_is_written_strictly_and_reads_back(db, folder, monkeypatch, size):
    monkeypatch.setattr(json_scan, "PIECE_CHARACTERS", size)
    db.sql(
        "CREATE TABLE t AS SELECT k, v::DOUBLE AS f, [v::DOUBLE] AS l, 'NaN' AS s "
        "FROM (VALUES (1, 'nan'), (2, '1.5'), (3, '-inf')) v(k, v)"
    )
    db["t"].sort("k").write_ndjson("out.json")
    for line in (folder / "out.json").read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)
    expected = repr(db["t"].sort("k").rows())
    assert repr(db.read_ndjson("out.json").sort("k").rows()) == expected
    with duckdb.connect() as duck:
        duck.sql("CREATE TABLE t (k INT, f DOUBLE, l DOUBLE[], s TEXT); COPY t FROM 'out.json'")
        assert repr(duck.sql("FROM t ORDER BY k").fetchall()) == expected


@pytest.mark.parametrize(
    ("ty", "held"),
    [
        (pa.timestamp("ns", "UTC"), int),
        (pa.time64("ns"), int),
        (pa.list_(pa.struct({"span": pa.duration("ns")})), lambda n: [{"span": n}]),
        (pa.map_(pa.string(), pa.timestamp("ns")), lambda n: [("k", n)]),
    ],
)
def test_nanoseconds(db, ty, held):
    for name, last in ("whole.parquet", 2000), ("fine.parquet", 2999):
        pq.write_table(pa.table({"v": pa.array([held(1000), held(last)], ty)}), name)
    with pytest.raises(ev.DataError, match='fine.parquet", row 2, column "v".*\n.*truncate_nano'):
        db.read_parquet("fine.parquet").rows()
    truncated = db.read_parquet("fine.parquet", truncate_nanoseconds=True)
    assert truncated.rows() == db.read_parquet("whole.parquet").rows()


def test_a_cast_that_fails_in_copy_names_its_place(db, save):
    db.sql("CREATE TABLE t (n INT); CREATE TABLE lists (l INT[])")
    for values in ["1", "x", "y"], [1, 2**40, 2], [1.5, float("nan")]:
        pq.write_table(pa.table({"n": values}), "f.parquet")
        with pytest.raises(ev.DataError, match='"f.parquet", row 2, column "n": cannot convert'):
            db.sql("COPY t FROM 'f.parquet'")
    save("f.csv", "l\n[1]\n[x]\n")
    with pytest.raises(ev.DataError, match='"f.csv", line 3, column "l": cannot convert'):
        db.sql("COPY lists FROM 'f.csv'")
    pq.write_table(pa.table({"n": [1.75]}), "f.parquet")
    db.sql("COPY t FROM 'f.parquet'")
    assert db["t"].rows() == [(2,)]


def test_a_float_in_another_file_rounds_no_decimal(db):
    pq.write_table(pa.table({"n": [Decimal("12345678901234567890.12")]}), "1.parquet")
    pq.write_table(pa.table({"n": [1.5]}), "2.parquet")
    with pytest.raises(ev.DataError, match='"n" is DOUBLE in "2.parquet", but DECIMAL'):
        db.read_parquet("*.parquet")


@pytest.mark.parametrize(("commas", "semicolons"), [("1.234", "1,5"), ("1.5", "1.234")])
def test_a_file_from_another_locale_settles_no_number(db, save, commas, semicolons):
    save("1.csv", f"a,b\nx,{commas}\n")
    save("2.csv", f"a;b\ny;{semicolons}\n")
    for read in db.read_csv, lambda path: db.create_table("t", path):
        with pytest.raises(ev.DataError, match="line 2, column \"b\": '1.234' may have"):
            read("*.csv")


@pytest.mark.parametrize("option", ["in", "into"])
def test_arguments_of_everviews_own_are_no_options(db, tmp_path, option):
    (path := tmp_path / "t.csv").write_text("a\n1\n")
    with pytest.raises(ev.PlanError, match=f"there is no option {option}"):
        db.read_csv(path, **{option: 5})
    with pytest.raises(ev.PlanError, match=f"there is no option {option}"):
        db.sql(f'FROM read_csv(?, "{option}" = 5)', [str(path)])


@pytest.mark.parametrize("ids", [pd.Index([10, 11, 13]), pd.RangeIndex(14, 8, -2)])
def test_a_named_pandas_index_is_a_column_however_it_is_saved(db, ids):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=ids.rename("ID"))
    frame.to_parquet("f.parquet", row_group_size=2)
    db.sql("CREATE TABLE t (id INT, x INT)")
    db["t"].insert("f.parquet")
    assert db["t"].sort("x").rows() == list(frame.itertuples(name=None))
    assert db.sql("SELECT id FROM 'f.parquet' ORDER BY id").rows() == [(n,) for n in sorted(ids)]


@pytest.mark.parametrize("path", ["b.ndjson", "b.csv"])
def test_blobs_come_back_whole(db, path):
    blobs = db.create_table("blobs", {"n": [1, 2, 3], "b": [b"", b" a ", None]})
    db.sql(f"COPY blobs TO '{path}'; CREATE TABLE back (n INT, b BLOB); COPY back FROM '{path}'")
    assert db["back"].sort("n").rows() == blobs.sort("n").rows()

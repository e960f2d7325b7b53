"""A CSV file gives the rows that its writer meant, or an error that names the cause."""

import csv
import gzip
import io
import random
from collections import Counter
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

import everview as ev
from everview._files import csv_scan, open_file

CLEAN = "order_id,name,amount,day\n1,Ann,1234.5,2024-03-25\n2,Zoë,7.25,2024-04-03\n3,,,\n"
ROWS = [
    (1, "Ann", 1234.5, date(2024, 3, 25)),
    (2, "Zoë", 7.25, date(2024, 4, 3)),
    (3, None, None, None),
]
ORDERS = "CREATE TABLE orders (order_id INT PRIMARY KEY, name TEXT, amount DOUBLE, day DATE)"
SEMICOLONS = CLEAN.replace(",", ";")


def dated(first, second):
    return CLEAN.replace("2024-03-25", first).replace("2024-04-03", second)


def all_quoted(text):
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_ALL).writerows(csv.reader(text.splitlines()))
    return written.getvalue()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped with dots": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "grouped with spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "grouped with commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "all in quotes": all_quoted(CLEAN),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Ann", '"Ann"'),
    "spaces but for quotes": CLEAN.replace(",", ", ").replace(" Ann", '"Ann"'),
    "title": "Orders\n" + CLEAN,
    "padded title": "Orders, March;;;\nExported:;2024-05-01;;\n;;;\n" + SEMICOLONS,
    "comment": "# from the shop, 2024\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,\n  \n2") + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "delimiter after each row": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "day first": dated("25/03/2024", "03/04/2024"),
    "month first": dated("3/25/2024", "4/3/2024"),
    "dots": dated("25.03.2024", "3.4.2024"),
    "month names": dated("25-Mar-2024", '"April 3rd, 2024"'),
    "year first": dated("2024/3/25", " 2024.04.03 "),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture(params=[1, 50, 1 << 21], ids="pieces of {}".format)
def pieces(request, monkeypatch):
    monkeypatch.setattr(csv_scan, "PIECE_CHARACTERS", request.param)


def column(db, saved, *values, **options):
    """The values in file order, read by a query and by a load, which must agree."""
    path = saved("n;x\n" + "".join(f"{at};{value}\n" for at, value in enumerate(values)))
    read = db.read_csv(path, **options).sort("n")
    if not options:
        loaded = db.create_table("loaded", path, replace=True).sort("n")
        assert repr((loaded.schema, loaded.rows())) == repr((read.schema, read.rows()))
    assert repr(read.select("x").rows()) == repr([(x,) for _, x in read.rows()])
    return [x for _, x in read.rows()]


@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_it(db, saved, pieces, form):
    path = saved(SAVED[form])
    frame = db.read_csv(path)
    assert (frame.columns, sorted(frame.rows())) == (["order_id", "name", "amount", "day"], ROWS)
    assert sorted(db.create_table("new", path).rows()) == ROWS
    db.sql(ORDERS)
    assert db["orders"].insert(path) == 3
    assert sorted(db["orders"].rows()) == ROWS


@pytest.mark.parametrize("header", ["Order ID, NAME ,Amount,DAY", "OrderID,Name,amount,Day"])
def test_headers_match_a_table_loosely(db, saved, header):
    db.sql(ORDERS)
    db["orders"].insert(str(saved(CLEAN.replace("order_id,name,amount,day", header))))
    assert sorted(db["orders"].rows()) == ROWS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "-2", "+3", " 4 "], [1, -2, 3, 4]),
        (["1", "007"], ["1", "007"]),
        (["1", "-01"], ["1", "-01"]),
        (["1.5", "01.5"], ["1.5", "01.5"]),
        (["1", "0x1F"], ["1", "0x1F"]),
        (["1", "+4930123456"], ["1", "+4930123456"]),
        (["1", "n/a"], ["1", "n/a"]),
        (["1", "", "2.5", "1e3"], [1.0, None, 2.5, 1000.0]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "0.5"], [Decimal("9007199254740993.00"), Decimal("0.50")]),
        (["1", "9" * 20], [Decimal(1), Decimal("9" * 20)]),
        (["1", "1" * 45], ["1", "1" * 45]),
        (["12345678901234567.89"], [Decimal("12345678901234567.89")]),
        (["0.30000000000000004", "0.10000000000000001"], [0.1 + 0.2, 0.1]),
        (["1.5", "1e400"], ["1.5", "1e400"]),
        (["1.5", "1e-400"], ["1.5", "1e-400"]),
        (["1.5", "-inf"], [1.5, float("-inf")]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234.0, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["192.168.100.200"], ["192.168.100.200"]),
        (["1.5", "1,5"], ["1.5", "1,5"]),
        (["true", "FALSE"], [True, False]),
        (["NA", "null"], ["NA", "null"]),
        (["", ""], [None, None]),
        (['""', " ", "1", "x"], ["", " ", "1", "x"]),
        (['""', "", "1"], [None, None, 1]),
        (["2024-02-30"], ["2024-02-30"]),
        (["03.04.2024"], [date(2024, 4, 3)]),
        (["03.04.2024", "04.25.2024"], [date(2024, 3, 4), date(2024, 4, 25)]),
        (["25/03/2024", "03/25/2024"], ["25/03/2024", "03/25/2024"]),
        (["2024-01-02", "2024-01-02 3:04 PM"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 15, 4)]),
        (["1/13/2024 12:00:01 am"], [datetime(2024, 1, 13, 0, 0, 1)]),
        (["2024-01-02T03:00:00.123456789"], ["2024-01-02T03:00:00.123456789"]),
        (["2024-01-02 03:00Z", "2024-01-02 03:00"], ["2024-01-02 03:00Z", "2024-01-02 03:00"]),
        (["09:30", "23:59:59.5"], [time(9, 30), time(23, 59, 59, 500000)]),
        (['"a\n""b"""', '5" disk'], ['a\n"b"', '5" disk']),
    ],
    ids=str,
)
def test_types_are_inferred_without_loss(db, saved, pieces, values, expected):
    assert repr(column(db, saved, *values)) == repr(expected)


def test_zones_are_honoured(db, saved):
    values = column(db, saved, "2024-01-02 03:00:00+02:00", "2 Jan 2024 1:00 UTC")
    assert values == [datetime(2024, 1, 2, 1, tzinfo=UTC)] * 2


@pytest.mark.parametrize(
    ("value", "named", "options", "expected"),
    [
        ("03/04/2024", "date_format", {"date_format": "%m/%d/%Y"}, date(2024, 3, 4)),
        ("03/04/2024 10:00", "date_format", {"day_first": True}, datetime(2024, 4, 3, 10)),
        ("25/03/24", "date_format", {"date_format": "%d/%m/%y"}, date(2024, 3, 25)),
        ("1.234", "decimal", {"decimal": ","}, 1234),
        ("1,234", "decimal", {"decimal": ","}, 1.234),
        ("1,234", "decimal", {"types": {"x": str}}, "1,234"),
    ],
)
def test_what_is_ambiguous_is_refused(db, saved, pieces, value, named, options, expected):
    with pytest.raises(ev.DataError, match=rf"""line 3, column "x": '{value}' .*\n.*{named}="""):
        column(db, saved, "", value)
    assert column(db, saved, "", value, **options) == [None, expected]


def test_other_columns_settle_a_doubt_even_if_the_query_skips_them(db, saved, pieces):
    path = saved("a;b;c;d\n1.234;2;03/04/2024;\n1.000;2,5;05/06/2024;25/03/2024\n")
    assert db.read_csv(path).select("a", "c").sort("c").rows() == [
        (1234, date(2024, 4, 3)),
        (1000, date(2024, 6, 5)),
    ]


def test_commas_between_commas(db, saved):
    assert db.read_csv(saved("a,b\n1.234,x\n")).rows() == [(1.234, "x")]
    assert db.read_csv(saved('a,b\n"1,234",2.5\n')).rows() == [(1234, 2.5)]
    with pytest.raises(ev.DataError, match="decimal comma, or text"):
        db.read_csv(path := saved('a,b\n"1,2",x\n'))
    assert db.read_csv(path, decimal=",").rows() == [(1.2, "x")]
    assert db.read_csv(path, decimal=".").rows() == [("1,2", "x")]


def test_a_table_steers_the_parsing(db, saved):
    db.sql(
        "CREATE TABLE t (z TEXT, n INT, p DECIMAL(20, 2), b BOOL, d DATE, u UUID, k INT DEFAULT 9)"
    )
    path = saved(f'z,n,p,b,d,u\n1.50,"1,234",1234567890123456.78,yes,20240102,{UUID(int=1)}\n')
    db["t"].insert(path)
    assert db["t"].rows() == [
        ("1.50", 1234, Decimal("1234567890123456.78"), True, date(2024, 1, 2), UUID(int=1), 9)
    ]


def test_negatives_as_accountants_write_them(db, saved):
    values = column(db, saved, "(1.234,50)", "2,5-", "\u22123", types={"x": float})
    assert values == [-1234.5, -2.5, -3]


@pytest.mark.parametrize(
    ("ty", "good", "bad"),
    [
        ("INT", "007", "1.5"),
        ("INT", "1e3", "0x10"),
        ("TINYINT", "1.0", "300"),
        ("BIGINT", "1", "340282366920938463463374607431768211457"),
        ("DECIMAL(5, 2)", "1.25", "1.2555"),
        ("DOUBLE", "0.5", "1e999"),
        ("DOUBLE", "0.5", "0,5"),
        ("DATE", "2024-01-02 00:00", "2024-01-02 10:00"),
        ("DATE", "25/03/2024", "03/25/2024"),
        ("TIMESTAMP", "2024-01-02", "2024-01-02 10:00+02"),
        ("BOOLEAN", "0", "maybe"),
        ("UUID", str(UUID(int=1)), "nonsense"),
    ],
)
def test_a_bad_value_names_its_place(db, saved, pieces, ty, good, bad):
    db.sql(f"CREATE TABLE t (note TEXT, x {ty})")
    path = saved(f'Title\n\nnote;x\n"two\nlines";{good}\n\n;\na;{good}\nb;{bad}\nc;\n')
    for write in (lambda: db["t"].insert(path), lambda: db.sql("COPY t FROM ?", [str(path)])):
        with pytest.raises(ev.DataError) as raised:
            write()
        assert all(it in str(raised.value) for it in (f'"{path}", line 9', 'column "x"', bad))
    assert db["t"].rows() == []


def test_a_broken_constraint_names_its_line(db, saved):
    db.sql(ORDERS)
    with pytest.raises(ev.ConstraintError, match=r'data\.csv", line 6'):
        db["orders"].insert(saved(CLEAN + "\n2,Bob,1,\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n", "line 3: it has 1 of 2 fields\n.*null_padding"),
        ("a,b\n1,2\n3,4,5\n", "line 3: field 3, '5', belongs to no column"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: field 3"),
        ("a,b\nx,y,z\nu,v,w\n", "line 2: field 3"),
        ("full name\nAnn Lee\nDoe, Jo\nRoe, Al\nPoe, Ed\n", "line 3: field 2"),
        ("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n", "line 302: field 3"),
        ('a,b\n1,"open\n2,x\n', "line 2: a quote is never closed"),
        ("a,b\n" + "1,x\n" * 300 + '2,"cut', "line 302: a quote is never closed"),
        ("a,b\n" + "1,x\n" * 300 + '2,"open\n3,"y"\n', "line 302: text follows a closing quote"),
        ("Exported,2024-01-01\nid,v\n1,2\n", "line 2: it may be a header or a row\n.*skip=1"),
        ("Report,Sales\n\nname,v\nx,2\n", "line 3: it may be a header or a row\n.*skip=2"),
        ("who,size,mass\n,cm,kg\nAnn,1,2\n", "line 2: it may be a header or a row"),
        ("1,NA\n2,5\n", "line 1: it may be a header or a row"),
        ("land,2023,2024\nDE,1,2\n", "line 1: it may be a header or a row"),
        ("a,b\n1,x\n2,Zoë\n".encode("cp1252"), "line 3: it is not utf-8 text\n.*encoding="),
        ("a,b\n1,x\n".encode("utf-16"), "line 1: it is not utf-8 text\n.*encoding="),
        ("a,b\n1,x\n".encode("utf-16-le"), "line 1: it is not utf-8 text\n.*encoding="),
        ("", "is empty"),
    ],
    ids=lambda it: repr(it[-20:]),
)
def test_a_malformed_file(db, saved, pieces, text, message):
    with pytest.raises(ev.DataError, match=message):
        db.read_csv(saved(text))


@pytest.mark.parametrize(
    ("text", "options", "columns", "rows"),
    [
        ("a,A,,a\n1,2,3,4\n", {}, ["a", "A_1", "column2", "a_2"], [(1, 2, 3, 4)]),
        (",a\n0,x\n", {}, ["column0", "a"], [(0, "x")]),
        ("a,\n1,2\n", {}, ["a", "column1"], [(1, 2)]),
        ("1,x\n2,y\n", {}, ["column0", "column1"], [(1, "x"), (2, "y")]),
        ("land,2024-01-01\nDE,5\n", {}, ["land", "2024-01-01"], [("DE", 5)]),
        ("name,1\nAnn,good\n", {}, ["name", "1"], [("Ann", "good")]),
        (
            "name,,\nBo,,z\nCy,5,z\n",
            {},
            ["name", "column1", "column2"],
            [("Bo", None, "z"), ("Cy", 5, "z")],
        ),
        ('a\n""\n\n \n"x"\n', {}, ["a"], [("",), ("x",)]),
        ("a,b\nNA,NA\n1,2\n", {}, ["a", "b"], [("1", "2"), ("NA", "NA")]),
        ("a,b\nx,y\n1,2\n", {"header": True}, ["a", "b"], [("1", "2"), ("x", "y")]),
        ('"land","2023"\n"DE",1\n', {}, ["land", "2023"], [("DE", 1)]),
        ("a,b\n", {}, ["a", "b"], []),
        ("tags\nx;y\nu;v\n", {}, ["tags"], [("u;v",), ("x;y",)]),
        (
            "a,b\nc,d\n",
            {"header": False, "names": ["x"]},
            ["x", "column1"],
            [("a", "b"), ("c", "d")],
        ),
        ("land,2023,2024\nDE,1,2\n", {"header": True}, ["land", "2023", "2024"], [("DE", 1, 2)]),
        ("x,y\na,b\n1,2\n", {"skip": 1}, ["a", "b"], [(1, 2)]),
        ("a:b\n1:2\n", {"delimiter": ":"}, ["a", "b"], [(1, 2)]),
        ("a,b\n1\n", {"null_padding": True}, ["a", "b"], [(1, None)]),
        ("a,b\n1,NA\n2,3\n", {"null_values": "NA"}, ["a", "b"], [(1, None), (2, 3)]),
        ("a,b,c\n1,\n", {"nullstr": "NA", "null_padding": True}, ["a", "b", "c"], [(1, "", None)]),
        ('a,b\n# "note\n1,2\n', {"comment": "#"}, ["a", "b"], [(1, 2)]),
        ('a,b\n1,"x\\"y"\n', {"escape": "\\"}, ["a", "b"], [(1, 'x"y')]),
        ('a,b\n1,"x\n', {"quote": ""}, ["a", "b"], [(1, '"x')]),
        ("a,b\n1,2\n", {"all_varchar": True}, ["a", "b"], [("1", "2")]),
        ("a,b\n1,2\n", {"types": {"B": pa.float32()}}, ["a", "b"], [(1, 2.0)]),
        ("01,2\n", {"columns": {"x": "TEXT", "y": "INT"}}, ["x", "y"], [("01", 2)]),
        ("a\n20240102\n", {"date_format": "%Y%m%d"}, ["a"], [(date(2024, 1, 2),)]),
        ("a\nZoë\n".encode("cp1252"), {"encoding": "cp1252"}, ["a"], [("Zoë",)]),
        ("a\tb\nZoë\t1\n".encode("utf-16"), {"encoding": "utf-16"}, ["a", "b"], [("Zoë", 1)]),
    ],
    ids=str,
)
def test_headers_and_options(db, saved, text, options, columns, rows):
    frame = db.read_csv(saved(text), **options)
    assert (frame.columns, sorted(frame.rows())) == (columns, rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimeter": ";"}, "Did you mean delimiter"),
        ({"delimiter": ";;"}, "one ASCII character"),
        ({"delimiter": "\0"}, "one ASCII character"),
        ({"delimiter": ",", "escape": ","}, "must differ"),
        ({"encoding": "rot13"}, "an encoding"),
        ({"skip": -1}, "a number of lines"),
        ({"types": {"c": "INT"}}, 'no column "c"'),
        ({"types": {"a": "INT[]"}}, "Read it as text"),
        ({"delim": ";", "sep": ";"}, "twice"),
        ({"header": object()}, "cannot take"),
    ],
)
def test_bad_options(db, saved, options, message):
    with pytest.raises(ev.PlanError, match=message):
        db.read_csv(saved("a,b\n1,2\n"), **options)


def test_gzip(db, saved):
    packed = gzip.compress(CLEAN.encode())
    assert sorted(db.create_table("t", saved(packed, "data.CSV.gz")).rows()) == ROWS
    with pytest.raises(ev.DataError, match=r"cut\.csv\.gz"):
        db.read_csv(saved(packed[:-12], "cut.csv.gz"))


@pytest.mark.parametrize("seed", range(5))
def test_any_text_survives_quoting_and_cutting(saved, pieces, seed):
    generator = random.Random(seed)

    def text():
        return "x" + "".join(generator.choices('a,;"\n\r é', k=generator.randrange(6)))

    rows = [[str(at), text(), text()] for at in range(100)]
    written = io.StringIO()
    csv.writer(written).writerows([["n", "a", "b"], *rows])
    table = open_file(saved(written.getvalue())).read_all()
    assert [[str(it["n"]), it["a"], it["b"]] for it in table.to_pylist()] == rows


def test_quoted_spaces_are_a_row(db, tmp_path):
    rows = [("a", "b"), (" ", " "), (" ", None), ("", "")]
    table = db.create_table("spaces", dict(zip("xy", zip(*rows, strict=True), strict=True)))
    table.write_csv(tmp_path / "spaces.csv", escape_formulas=False)
    assert Counter(db.read_csv(tmp_path / "spaces.csv").rows()) == Counter(rows)


def test_the_numbers_that_pandas_heads_columns_with_are_not_taken_for_a_row(db, tmp_path):
    (tmp_path / "series.csv").write_text(",0\na,5\nb,7\n")
    with pytest.raises(ev.DataError, match="may be a header or a row"):
        db.read_csv(tmp_path / "series.csv")

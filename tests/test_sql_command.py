"""`everview sql`, as one shot, script and shell; `everview demo`; and help."""

import codecs
import csv
import io
import json
import os
import select
import signal
import subprocess
import sys

import pytest

import everview as ev
from everview._cli import main

COMMAND = [sys.executable, "-m", "everview"]
ODD_TEXTS = ['a,"b"', "two\nlines", "é;--", ""]


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with ev.connect("shop.ev") as db:
        db.create_table("sales", {"id": [1, 2, 3, 4], "note": ODD_TEXTS}, primary_key="id")
        db.create_view("tally", "SELECT count(*) AS n FROM sales")


@pytest.fixture
def everview(capsys, monkeypatch):
    def run(*arguments, script=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script)))
        return (main(arguments), *capsys.readouterr())

    return run


def tally():
    with ev.connect("shop.ev", read_only=True) as db:
        return db["tally"].rows()[0][0]


def test_a_table_has_every_row_and_a_write_its_count(everview):
    status, out, err = everview("sql", "shop.ev", "DELETE FROM sales WHERE id > 2; FROM range(100)")
    lines = out.splitlines()
    assert (status, err, lines[0], lines[-1]) == (0, "", "2 rows deleted", "100 rows × 1 column")
    assert "99" in lines[-3] and tally() == 2


def test_a_query_is_told_from_a_write_that_has_the_same_column(everview):
    text = """WITH a AS (SELECT 9 AS id) INSERT INTO sales BY NAME FROM a;
        /* insert */ WITH a AS (SELECT 7 AS count) FROM a"""
    assert everview("sql", "shop.ev", text, "-f", "ndjson") == (0, '{"count":7}\n', "")


@pytest.mark.parametrize("format", ["csv", "json", "ndjson"])
def test_data_formats_hold_the_rows_and_nothing_else(everview, format):
    text = "UPDATE sales SET id = id; SELECT note FROM sales ORDER BY id"
    status, out, err = everview("sql", "shop.ev", text, "--format", format)
    read = {
        "csv": lambda: csv.DictReader(io.StringIO(out)),
        "json": lambda: json.loads(out),
        "ndjson": lambda: map(json.loads, out.splitlines()),
    }
    assert (status, err, [row["note"] for row in read[format]()]) == (0, "", ODD_TEXTS)


def test_no_rows_are_an_empty_array(everview):
    assert everview("sql", ":memory:", "FROM range(0)", "-f", "json")[1] == "[]\n"


def test_text_stays_text(everview):
    formula = ["sql", ":memory:", "SELECT '=1+1' AS a", "-f", "csv"]
    assert everview(*formula)[1].split() == ['"a"', '"\'=1+1"']
    assert everview(*formula, "--keep-formulas")[1].split() == ['"a"', '"=1+1"']
    assert "\x1b" not in everview("sql", ":memory:", "SELECT chr(27) || '[2J' AS a")[1]
    assert r"'\x1b[2J'" in everview("sql", ":memory:", "SELECT (chr(27) || '[2J')::INT")[2]


def test_a_query_that_fails_prints_no_rows(everview):
    query = "SELECT 1 // (range - 200000) FROM range(200001)"
    status, out, err = everview("sql", ":memory:", query, "-f", "csv")
    assert (status, out) == (2, "") and "division by zero" in err


def test_a_plan_is_printed_as_it_is(everview):
    assert everview("sql", "shop.ev", "EXPLAIN SELECT id FROM sales")[1].startswith("output id\n  ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_scripts_as_editors_save_them(everview, encoding, newline):
    lines = ["-- é; a comment", "SELECT 'é;' AS a; SELECT $$;$$ AS b;;", "", "SELECT 3 AS c -- end"]
    script = newline.join(lines).encode(encoding)
    status, out, _ = everview("sql", "-f", "ndjson", script=script)
    assert (status, out.split()) == (0, ['{"a":"é;"}', '{"b":";"}', '{"c":3}'])


@pytest.mark.parametrize(
    ("script", "message", "rows"),
    [
        (b"DELETE FROM sales WHERE id = 1;\n\nFROM sale;\nTRUNCATE sales", "(line 3, column 6)", 3),
        (b"SELECT 1;\nSELECT 2; FROM sale", "(line 2, column 16)", 4),
        (b"SELECT 1;\n SELECT\n  idd FROM sales", "(line 3, column 3)", 4),
        (b"SELECT 1;\nINSERT INTO sales FROM sales", "in the statement at line 2: ", 4),
        (b"BEGIN; TRUNCATE sales;", "had no COMMIT", 4),
        (b"TRUNCATE sales; SELECT 'open", "unterminated", 4),
        (b"TRUNCATE sales;\nSELECT '\xe9'", "line 2 of the SQL is not UTF-8", 4),
        (codecs.BOM_UTF16_LE + b"a", "is not UTF-16", 4),
    ],
)
def test_a_script_stops_at_its_first_error(everview, script, message, rows):
    status, _, err = everview("sql", "shop.ev", script=script)
    assert (status, tally()) == (2, rows) and message in err


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        *(([it], ":memory:") for it in ["SELECT 1", "(select 1)", "FROM'a.csv'", "-- a\nFROM t"]),
        (["SELECT 1", "shop.ev"], ":memory:"),
        (["setup.sql"], "standard input"),
        (["new.ev", "setup.sql"], "standard input"),
    ],
)
def test_sql_is_not_taken_for_a_path(everview, arguments, hint):
    status, _, err = everview("sql", *arguments)
    assert status == 2 and hint in err and os.listdir() == ["shop.ev"]


def test_a_path_may_begin_like_sql(everview):
    assert everview("sql", "update-log.ev", "SELECT 1 -- from a.sql")[0] == 0


def test_an_option_may_stand_anywhere(everview):
    for place in range(3):
        words = ["shop.ev", "FROM tally"]
        words[place:place] = ["-f", "ndjson"]
        assert everview("sql", *words) == (0, '{"n":4}\n', "")
    assert everview("sql", "-f", "ndjson", "--", "shop.ev", "--\nFROM tally")[1] == '{"n":4}\n'


@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_json_is_strict(everview, format):
    text = r"""SELECT 'nan'::FLOAT AS "NaN", ['inf'::DOUBLE, '-inf', 1] AS l, '\" NaN\' AS s"""
    out = everview("sql", ":memory:", text, "-f", format)[1]
    row = {"NaN": "NaN", "l": ["Infinity", "-Infinity", 1.0], "s": '\\" NaN\\'}
    assert json.loads(out, parse_constant=pytest.fail) == ([row] if format == "json" else row)


def test_memory_is_no_folder():
    with ev.connect(":memory:") as db, ev.connect(":memory:") as other:
        db.sql("CREATE TABLE t (a INT)")
        assert (other.tables(), os.listdir()) == ([], ["shop.ev"])


def test_reading_beside_a_writer():
    with ev.connect("shop.ev"):
        query = [*COMMAND, "sql", "shop.ev", "FROM tally", "-f", "ndjson"]
        refused = subprocess.run(query, capture_output=True, text=True)
        assert refused.returncode == 2 and "add --read-only" in refused.stderr
        assert subprocess.check_output([*query, "--read-only"]) == b'{"n":4}\n'


def test_a_reader_that_leaves_early_causes_no_traceback():
    query = [*COMMAND, "sql", ":memory:", "FROM range(300000)", "-f", "csv"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


class Terminal:
    """The shell in a pseudo-terminal."""

    def __init__(self, db="shop.ev"):
        self.screen, its_end = os.openpty()
        streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
        self.process = subprocess.Popen([*COMMAND, "sql", db], **streams)
        os.close(its_end)
        self.type("")

    def type(self, keys, until="everview> "):
        os.write(self.screen, keys.encode())
        shown = b""
        while not (b"\n" in shown and shown.endswith(until.encode())):
            assert select.select([self.screen], [], [], 60)[0], shown
            shown += os.read(self.screen, 1 << 16)
        return shown.decode()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)

    def leave(self):
        os.write(self.screen, b".quit\n")
        return self.process.wait(60)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_the_shell(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    with Terminal() as shell:
        assert "tally" in shell.type(".tables\n")
        assert "no command .tabels" in shell.type(".tabels\n")
        assert 'Did you mean "sales"' in shell.type("FROM sale;\n")
        assert "1,000+ rows" in shell.type("FROM range(5000);\n")
        define = 'CREATE OR REPLACE MATERIALIZED VIEW "v w" AS FROM range(3) WHERE range > '
        assert "View v w (created): 2 rows" in shell.type(define + "0;\n")
        assert "(replaced): 1 row\r\nfilter changed" in shell.type(define + "1;\n")
        shell.type(".format ndjson\n")
        shell.type("SELECT 'a;\n", until="...> ")
        shell.type("b' AS x /* ;\n", until="...> ")
        assert '{"x":"a;\\nb"}' in shell.type("*/; -- done\n")
        shell.type("BEGIN; TRUNCATE sales;\n", until="everview*> ")
        shell.type("ROLLBACK;\n")
        assert '{"n":4}' in shell.type("FROM tal\t;\n")
        assert shell.leave() == 0
    with Terminal() as shell:
        assert "1 row × 1 column" in shell.type("\x10\x10\n")  # two lines back in the history


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_the_history_keeps_whole_statements_of_shells_that_are_killed(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    with Terminal() as first, Terminal(":memory:") as second:
        first.type("SELECT 40 -- and\n", until="...> ")
        first.type("+ 2 AS n;\n")
        second.type(".timer on\n")
    with Terminal() as shell:
        assert " 42 │" in shell.type("\x10\x10\n", until="column\r\neverview> ")
    assert os.stat(".everview_history").st_mode & 0o077 == 0


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_habits_from_other_shells(monkeypatch, tmp_path):
    monkeypatch.setenv("TERM", "dumb")
    (tmp_path / "a b.sql").write_text("SELECT chr(27) || chr(155) AS a")
    with Terminal() as shell:
        shell.type(".mode csv\n")
        assert r'"\x1b\x9b"' in shell.type(".read 'a b.sql'\n")
        assert "No such file" in shell.type(".read absent.sql\n")
        assert "timer is off" in shell.type(".timer off\n")
        endless = "SELECT count(*) FROM range(1000000) a, range(1000000) b WHERE a.range % b.range"
        shell.type(f"SELECT 'be' || 'gun' AS a; {endless} = 7;\n", until='"begun"\r\n')
        shell.process.send_signal(signal.SIGINT)
        assert "interrupted" in shell.type("")
        os.write(shell.screen, b"exit\n")
        assert shell.process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU readline")
def test_a_paste_keeps_its_tabs_and_stops_at_an_error(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    lines = [".format ndjson", "SELECT\tn", "\tFROM tally;", "FROM sale;", "TRUNCATE sales;", ""]
    with Terminal() as shell:
        keys = "\x1b[200~" + "\r".join(lines) + "\x1b[201~\n"
        shown = shell.type(keys, until="1 line after it\r\n\x1b[?2004heverview> ")
        assert '{"n":4}' in shown and tally() == 4


@pytest.mark.parametrize("rows", ["1", "3000"])
def test_the_demo(everview, rows):
    status, out, err = everview("demo", "--rows", rows)
    assert (status, err) == (0, "")
    assert "The view is unchanged" in out and "filter added: amount >= 100" in out
    assert "9000 │       1 │" in out


def test_help_and_version(everview, capsys):
    status, _, err = everview()
    assert status == 2 and all(word in err for word in ["demo", "sql", "plan", "exit status"])
    for arguments, status in [(["--version"], 0), (["sql", "-h"], 0), (["demo", "--rows=0"], 2)]:
        with pytest.raises(SystemExit, match=str(status)):
            main(arguments)
    assert capsys.readouterr().out.startswith(f"everview {ev.__version__}\n")

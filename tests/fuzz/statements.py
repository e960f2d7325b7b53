"""SQL, edited token by token."""

import contextlib
import re
import signal
from pathlib import Path

from stored import make

import everview as ev
from fuzz.mutation import EDGES, show

HERE = Path(__file__).parent
TOKEN = re.compile(r"'(?:[^']|'')*'|\d+\.\d+|\w+|->>?|::|:=|[<>!]=|<>|<<|\|\||\*\*|//|\S")
CONSTANTS = [
    *map(str, EDGES),
    *["NULL", "''", "[]", "1e308", "'nan'::DOUBLE", "9" * 38, "0." + "0" * 37 + "1", "'é\0'", "?"],
    *["DATE '5877641-06-25'", "TIMESTAMP '294247-01-10'", "INTERVAL 2147483647 MONTH", "'24:00'"],
]
WORK_CPU_SECONDS = 0.3


class _Enough(BaseException):
    """A sound statement may ask for any amount of work. It need only stop when it is told to."""


def _stop(*_):
    raise _Enough


def _lines(path):
    return [line for line in path.read_text("utf-8").splitlines() if line and line[0] != "#"]


def _kind(token):
    if token[0] in "'0123456789":
        return "constant"
    return "symbol" if not token[0].isalpha() else "keyword" if token.isupper() else "name"


def _stretch(tokens, draw):
    """The start and end of some tokens whose brackets match, mostly."""
    start = end = draw.randrange(len(tokens))
    depth, least = 0, draw.choice([1, 1, 2, 3, 6, 20])
    while end < len(tokens) and (depth or end - start < least):
        depth += (tokens[end] in "([{") - (tokens[end] in ")]}")
        if depth < 0:
            break
        end += 1
    return start, end


def _edited(tokens, corpus, words, draw):
    (start, end), chance = _stretch(tokens, draw), draw.random()
    if chance < 0.25:
        values = [at for at, token in enumerate(tokens) if _kind(token) == "constant"]
        start = draw.choice(values or [start])
        new, end = [draw.choice(draw.choice([CONSTANTS, words["constant"]]))], start + 1
    elif chance < 0.6:
        is_call = tokens[start + 1 : start + 2] == ["("] and _kind(tokens[start]) == "name"
        kind = "function" if is_call else _kind(tokens[start])
        own = [token for token in tokens if _kind(token) == kind]
        new, end = [draw.choice(draw.choice([words[kind], own or words[kind]]))], start + 1
    elif chance < 0.7:
        new = []
    elif chance < 0.85:
        other = draw.choice([tokens, draw.choice(corpus)])
        new = other[slice(*_stretch(other, draw))]
        end = draw.choice([start, end])
    elif chance < 0.9:
        new = tokens[start:end] * draw.choice([2, 3, 40])
    else:  # nested in itself
        left, right = (start + at for at in _stretch(tokens[start:end] or ["1"], draw))
        times = draw.choice([2, 3, 40])
        new = tokens[start:left] * times + tokens[left:right] + tokens[right:end] * times
    return tokens[:start] + new + tokens[end:] or ["SELECT"]


def sql():
    db = ev.connect(clock="manual", threads=1, memory_limit="256MB")
    db.sql(make.TABLES.replace("{kinds}", make.KINDS))
    db.create_table("event", {"ts": [make.NOON]})
    db.create_view("sums", make.VIEWS["sums"])
    db.create_view("late", make.OPTIONS["late"][0], refresh="manual")
    statements = [*_lines(HERE / "statements.sql"), *make.VIEWS.values()]
    expressions = [f"SELECT {line}" for line in _lines(HERE.parent / "function_corners.txt")]
    corpus = [TOKEN.findall(text) for text in statements * 8 + expressions]
    words = {"function": re.findall(r"`(\w+)\(", (HERE / "../../docs/functions.md").read_text())}
    for token in sorted({token for tokens in corpus for token in tokens}):
        words.setdefault(_kind(token), []).append(token)
    signal.signal(signal.SIGVTALRM, _stop)

    def case(draw):
        tokens = draw.choice(corpus)
        for _ in range(draw.choice([1, 1, 2, 3])):
            tokens = _edited(tokens, corpus, words, draw)
        text = " ".join(tokens).replace(" . ", ".").replace("# ", "#")
        show("%s", text)
        with contextlib.suppress(_Enough), db.transaction():
            signal.setitimer(signal.ITIMER_VIRTUAL, WORK_CPU_SECONDS)
            try:
                if isinstance(result := db.sql(text), ev.Frame):
                    result.explain()
                    result.to_arrow()
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise _Enough  # which rolls back

    return case

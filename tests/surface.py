"""Lists the public surface. Run it, as `make surface` does, to record additions in surface.txt.

A line is a name, a signature, or a name with its members after a colon.
"""

import argparse
import ast
import inspect
import re
import runpy
import sys
import tomllib
import typing
from contextlib import suppress
from pathlib import Path

import everview as ev
from everview import _cli, dbapi, testing
from everview._cli import shell
from everview._everview import function_reference
from everview._files import options
from everview._notebook import magic

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_suffix(".txt")
# What is documented and what is promised are found in one way, so they cannot drift apart.
REFERENCE = argparse.Namespace(**runpy.run_path(str(ROOT / "docs" / "generate_api.py")))

#: Every form of the statements that DuckDB lacks, in an order in which they can run.
STATEMENTS = """
CREATE MATERIALIZED VIEW v AS SELECT 1 AS a;
CREATE MATERIALIZED VIEW IF NOT EXISTS v AS SELECT 1 AS a;
CREATE OR REPLACE MATERIALIZED VIEW v WITH (refresh = '5s', on_error = 'quarantine') AS FROM t;
ALTER MATERIALIZED VIEW v SET (refresh = 'manual');
REFRESH MATERIALIZED VIEW v;
FROM stored(v);
CREATE INDEX ON v (a);
CREATE INDEX IF NOT EXISTS i ON v (a);
DROP INDEX IF EXISTS i;
CREATE REPLACEMENT r FOR MATERIALIZED VIEW v WITH (auto_apply = false) AS SELECT 2 AS a;
ALTER MATERIALIZED VIEW v APPLY REPLACEMENT r;
CREATE REPLACEMENT MATERIALIZED VIEW r FOR v AS SELECT 3 AS a;
FROM replacement_diff(r);
DROP REPLACEMENT r;
DROP REPLACEMENT IF EXISTS r;
DROP MATERIALIZED VIEW v;
DROP MATERIALIZED VIEW IF EXISTS v CASCADE;
BEGIN; SAVEPOINT s; ROLLBACK TO s; RELEASE s; COMMIT;
""".strip().splitlines()
LISTINGS = ["SHOW TABLES", "SHOW ALL TABLES", "SHOW INDEXES", "SHOW MATERIALIZED VIEWS"]
LISTINGS += ["SHOW CREATE MATERIALIZED VIEW v", "SHOW REPLACEMENTS", "SHOW CREATE REPLACEMENT r"]
LISTINGS += ["DESCRIBE v", "EXPLAIN FROM v"]


def present():
    return [*python(), *command_line(), *sql()]


def recorded():
    return RECORD.read_text("utf-8").splitlines()


def promises(lines):
    """What programs may rely on. An addition makes new ones, and only a break loses any."""
    found = set()
    for line in lines:
        if signature := re.fullmatch(r"([\w. ]+)(\(.*\))", line):
            found |= {signature[1], *(f"{signature[1]} {it}" for it in _calls(signature[2]))}
        elif ": " in line:
            name, members = line.split(": ")
            found |= {f"{name}: {member}" for member in members.split(", ")}
        else:
            found.add(line)
    return found


def _calls(parameters):
    given = ast.parse(f"def f{parameters}: pass").body[0].args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = list(zip([*positional, *given.kwonlyargs], defaults, strict=True))
    yield f"requires only ({', '.join(it.arg for it, default in pairs if default is None)})"
    yield from (f"takes {it.arg} at position {at}" for at, it in enumerate(positional, 1))
    yield from (f"takes {it.arg} by name" for it in [*given.args, *given.kwonlyargs])
    yield from (f"has {it.arg}={ast.unparse(default)}" for it, default in pairs if default)
    yield from (f"takes {star}" for star, it in [("*", given.vararg), ("**", given.kwarg)] if it)


def breaks(old, new):
    return sorted(promises(old) - promises(new))


def python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield f"extras: {', '.join(project['optional-dependencies'])}"
    modules = (it.stem for it in Path(ev.__file__).parent.iterdir() if it.suffix in ("", ".py"))
    yield f"modules: {', '.join(sorted(it for it in modules if it[0] != '_'))}"
    logs = (ROOT / "docs" / "ecosystem.md").read_text("utf-8")
    yield "loggers: " + ", ".join(re.findall(r"(?m)^\| `(everview\.\w+)` \|", logs))
    classes = {cls: title for title, cls in REFERENCE.unnamed_classes().items()}
    for prefix, module in [("ev", ev), ("testing", testing), ("dbapi", dbapi)]:
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if inspect.isclass(value) and REFERENCE.is_ours(value):
                classes[value] = f"{prefix}.{name}"
            else:
                yield from _member(f"{prefix}.{name}", value, skip=0)
    for cls, title in sorted(classes.items(), key=lambda it: it[1]):
        yield title
        if bases := [classes[base] for base in cls.__mro__[1:] if base in classes]:
            yield f"{title} is: {', '.join(bases)}"
        if issubclass(cls, tuple):
            yield f"{title} unpacks as {' '.join(cls._fields)}"
        if special := REFERENCE.special_methods(cls, classes):
            yield f"{title} has: {', '.join(special)}"
        for name, (owner, _) in REFERENCE.members(cls, classes).items():
            yield from _member(f"{title}.{name}", vars(owner).get(name), skip=1)
            getter = getattr(vars(owner).get(name), "fget", None)
            gives = getter.__annotations__["return"] if getter else owner.__annotations__.get(name)
            yield from _choices(f"{title}.{name} gives", gives, owner)


def _member(name, value, skip):
    if not inspect.isfunction(value):
        yield name
        return
    yield name + REFERENCE.parameters(value, skip)
    for parameter, annotation in value.__annotations__.items():
        yield from _choices(f"{name} {parameter}", annotation, value)


def _choices(name, annotation, owner):
    def listed(hint):
        if typing.get_origin(hint) is typing.Literal:
            return list(typing.get_args(hint))
        if typing.is_typeddict(hint):
            return list(hint.__annotations__)
        return [choice for inner in typing.get_args(hint) for choice in listed(inner)]

    if isinstance(annotation, str):
        with suppress(NameError):  # a class that is imported for type checkers alone
            annotation = eval(annotation, vars(inspect.getmodule(inspect.unwrap(owner))))
    if choices := listed(annotation):
        yield f"{name}: {', '.join(choices)}"


def command_line():
    parser, commands = _cli._parsers()
    parsers = {"everview": parser, **{f"everview {name}": it for name, it in commands.items()}}
    for command, parser in (parsers | {"%%everview": magic.everview.parser}).items():
        yield command
        places = (it for it in parser._actions if not it.option_strings and not it.choices)
        for at, action in enumerate(places, 1):
            optional = "" if action.required else f", by default {action.default}"
            yield f"{command} argument {at} is {action.metavar or action.dest}{optional}"
        for flag, action in parser._option_string_actions.items():
            takes = "" if action.nargs == 0 else f" VALUE, by default {action.default}"
            yield f"{command} {flag}{takes}"
            if action.choices:
                yield f"{command} {flag}: {', '.join(action.choices)}"
    yield "everview exits with: " + ", ".join(re.findall(r"(?m)^  (\d+)", _cli._STATUSES))
    obeyed = inspect.getsource(shell.Shell._obey)
    yield "everview's shell has: " + ", ".join(dict.fromkeys(re.findall(r'"(\.\w+)"', obeyed)))


def sql():
    for (verb, format), names in options._ALLOWED.items():
        yield f"options to {verb} {format}: {', '.join(sorted(names))}"
    yield f"options without effect: {', '.join(sorted(options._WITHOUT_EFFECT))}"
    yield from (f"option {alias} means {name}" for alias, name in options._DUCKDB_NAMES.items())
    arms = re.findall(r'\("(\w+)", (?:"(\w+)"|_)\) =>', _rust("everview/src/views/options.rs"))
    for option in dict(arms):
        yield f"view option {option}: {', '.join(it for of, it in arms if of == option and it)}"
    staging = re.findall(r'option != "(\w+)"', _rust("everview/src/staging/replacement.rs"))
    yield f"replacement options: {', '.join(staging)}"
    own = _strings("sql/src/catalog_functions.rs", "FUNCTIONS", r'\("([a-z_]+)",')
    yield f"table functions: {', '.join(own)}"
    yield f"table functions for files: {', '.join(_strings('sql/src/files.rs', 'READERS'))}"
    with ev.connect() as db:
        db.create_table("t", {"a": [1]})
        for statement in STATEMENTS:
            db.sql(statement).rows()
            yield f"statement {statement}"
        view = db.create_view("v", "SELECT 1 AS a")
        view.stage("SELECT 2 AS a", "r")
        for text in [*(f"FROM {it}()" for it in own if it.startswith("everview_")), *LISTINGS]:
            query = db.sql(text)._query
            yield f"{text} gives: " + ", ".join(map("{} {}".format, query.names(), query.types()))
        yield f"a view's errors have: {', '.join(view.errors().column_names)}"
    names = {name for _, names, *_ in function_reference() for name in names}
    yield from (f"function {name}" for name in sorted(names))


def _rust(path):
    return (ROOT / "rust" / path).read_text("utf-8")


def _strings(path, constant, pattern=r'"(\w+)"'):
    return re.findall(pattern, re.search(rf"const {constant}: .*?\];", _rust(path), re.DOTALL)[0])


def crate():
    """Each type that the Rust crate exports, and its members as `Type::member`, unless hidden."""

    def shown(text):
        return re.sub(r"#\[doc\(hidden\)\]\n(?:\s*#\[.*\n)*\s*(?:pub|impl)", "hidden", text)

    root = shown(_rust("everview/src/lib.rs"))
    yield from re.findall(r"(?m)^pub (?:mod|fn|const) (\w+)", root)
    for module, listed in re.findall(r"(?m)^pub use (\w+)::(?:\w+::)*([^;]+);", root):
        folder = module.removeprefix("everview_") if module.startswith("everview_") else "everview"
        files = (ROOT / "rust" / folder / "src").rglob("*.rs")
        source = shown("\n".join(file.read_text("utf-8") for file in files))
        for name in re.findall(r"\w+", listed):
            yield name
            block = rf"(?ms)^(impl|pub struct|pub enum) {name} {{$(.*?)^}}"
            for kind, body in re.findall(block, source):
                member = r"([A-Z]\w*)" if kind == "pub enum" else r"pub (?:const |fn )*(\w+)"
                yield from (f"{name}::{it}" for it in re.findall(rf"(?m)^    {member}", body))


if __name__ == "__main__":
    lines = present()
    if lost := breaks(recorded(), lines):
        sys.exit("\n".join(["Not recorded, as these would break users' programs:", *lost]))
    RECORD.write_text("".join(f"{line}\n" for line in lines), "utf-8")

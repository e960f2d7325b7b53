"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Inline code matches too, with empty groups, so that nothing in it is taken for a link.
LINK = re.compile(r"`[^`]*`|\[([^\]]*)\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_examples_run(db, page, request):
    """A page's blocks run in order and share their variables. SQL runs on `db`."""
    text, variables = page.read_text(encoding="utf-8"), {"db": db}
    if page.name == "postgres.md":
        variables["dsn"] = request.getfixturevalue("upstream").dsn
    for block in BLOCK.finditer(text):
        (language, code), line = block.groups(), text.count("\n", 0, block.start(2))
        if language == "sql":
            variables["db"].sql(code).rows()
        elif language == "python":
            exec(compile("\n" * line + code, page, "exec"), variables)
        else:
            session = doctest.DocTestParser().get_doctest(code, variables, "", str(page), line)
            assert doctest.DocTestRunner(verbose=False).run(session, clear_globs=False).failed == 0
            variables = session.globs


@each_page
def test_links_lead_to_what_they_name(page):
    for label, path, anchor in LINK.findall(BLOCK.sub("", page.read_text(encoding="utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
        if target.suffix == ".rs" and (item := re.fullmatch(r"`(?:\w+::)?(\w+)`", label)):
            defined = rf"\b(fn|struct|enum|trait) {item[1]}\b"
            assert re.search(defined, target.read_text(encoding="utf-8")), f"{label} in {path}"


def test_the_readme_lists_every_page():
    linked = {path for _, path, _ in LINK.findall(PAGES[0].read_text(encoding="utf-8"))}
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in linked] == []

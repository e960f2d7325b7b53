"""Names and text in standard SQL, as everview, PostgreSQL and Delta's predicates all read it."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""Column types and their values.

Expressions are typed only by *kind*, so that the engines must also agree on coercions. The kind
`int` holds integers so small that sums cannot overflow and joins find matches; `whole` holds any.
"""

from typing import NamedTuple


class Type(NamedTuple):
    sql: str
    kind: str
    values: list[str]
    """As SQL, but for a cast to the type."""

    def literal(self, value):
        return f"CAST({value} AS {self.sql})"


def _quoted(values):
    return [f"'{value}'" for value in values.split("|")]


def _whole(sql, bits):
    least, most = (0, 2**bits - 1) if sql[0] == "U" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    values = {least, least + 1, max(least, -1), 0, 1, 2, 3, 100, most // 2 + 1, most - 1, most}
    return Type(sql, "whole", [f"'{value}'" for value in sorted(values)])


def _decimal(digits, scale):
    most, step = f"{'9' * (digits - scale)}.{'9' * scale}", f"0.{'1':0>{scale}}"
    values = f"0|1|2|-1|0.5|1.5|-2.5|10.1|{step}|-{step}|{most}|-{most}"
    return Type(f"DECIMAL({digits},{scale})", "decimal", _quoted(values))


_FLOATS = "0|-0.0|1|2|-1|0.5|-1.5|2.5|0.1|1024.25|16777217|nan|inf|-inf"
_DAYS = "1970-01-01|1969-12-31|2024-01-31|2024-02-01|2024-02-29|2024-03-01|2023-12-31|0001-01-01"
_MOMENTS = (
    f"{_DAYS}|1969-12-31 23:59:59.999999|2024-01-31 00:00:00.000001|2024-01-31 12:30:00|"
    "2024-03-31 01:30:00|2024-02-29 23:59:59.5|9999-12-31 23:59:59.999999"
)
_TEXTS = (
    "|a|a|A|ab|abc|b|B| a |a,b|a%|_|é|É|ß|日本語|🦆|1|-2|1.5|true|2024-01-31|twelve bytes|"
    f"twelve bytes!|a text too long to be inlined|a text too long to be inlined too|{'xy' * 150}"
)
_SPANS = (
    "0 days|1 day|24 hours|30 days|1 month|-1 month|1 year|5 hours|-90 minutes|1 microsecond|"
    "1 month 1 day|40 days 00:00:00.5"
)
_DOCUMENTS = '{}|[]|null|1|"a"|{"a":1}|{"a":[1,2],"b":"x"}|{"a":{"b":null}}|[1,"a",true]'
_UUIDS = "|".join(f"{digit * 8}-0000-4000-8000-{digit * 12}" for digit in "0178f")

INT = Type("INTEGER", "int", ["-3", "-1", "0", "1", "2", "3", "4", "5", "8"])
TYPES = [
    INT,
    INT._replace(sql="BIGINT"),
    *(
        _whole(sign + name, bits)
        for sign in ("", "U")
        for name, bits in [("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64)]
    ),
    *(_decimal(*size) for size in [(4, 1), (9, 2), (18, 3), (38, 10)]),
    Type("FLOAT", "float", _quoted(f"{_FLOATS}|3e38|-3e38|1e-45")),
    Type("DOUBLE", "float", _quoted(f"{_FLOATS}|1e300|-1e300|5e-324|9007199254740992")),
    Type("BOOLEAN", "bool", ["true", "false"]),
    Type("VARCHAR", "text", [*_quoted(_TEXTS), "'a' || chr(0)"]),
    Type("BLOB", "blob", _quoted(r"|a|ab|\x00|\x00\x00|\x01|a\x00|\xFF|\xFF\xFF|\xC3\xA9")),
    Type("DATE", "date", _quoted(f"{_DAYS}|9999-12-31|20000-06-15")),
    Type("TIME", "time", _quoted("00:00:00|00:00:00.000001|01:30:00|12:00:00|23:59:59.999999")),
    Type("TIMESTAMP", "timestamp", _quoted(_MOMENTS)),
    Type("TIMESTAMPTZ", "instant", _quoted(f"{_MOMENTS}|2024-01-31 01:00:00+01")),
    Type("INTERVAL", "interval", _quoted(_SPANS)),
    Type("UUID", "uuid", _quoted(_UUIDS)),
    Type("JSON", "json", _quoted(_DOCUMENTS)),
    Type("INTEGER[]", "ints", ["[]", "[1]", "[NULL]", "[1, 2]", "[2, 1]", "[1, NULL, 1]", "[0]"]),
    Type("VARCHAR[]", "texts", ["[]", "['']", "['a']", "['a', 'b']", "['ab']", "[NULL, 'é']"]),
    Type(
        "INTEGER[][]", "lists", ["[]", "[[]]", "[NULL]", "[[1], [2]]", "[[1, 2]]", "[[NULL], []]"]
    ),
    Type(
        "STRUCT(n INTEGER, s VARCHAR)",
        "struct",
        [f"{{'n': {n}, 's': {s}}}" for n in ("1", "2", "NULL") for s in ("'a'", "''", "NULL")],
    ),
    Type(
        "MAP(VARCHAR, INTEGER)",
        "map",
        [
            "MAP {}",
            "MAP {'a': 1}",
            "MAP {'a': NULL}",
            "MAP {'a': 1, 'b': 2}",
            "MAP {'b': 2, 'a': 1}",
        ],
    ),
]
OF_KIND = {ty.kind: [it for it in TYPES if it.kind == ty.kind] for ty in TYPES}
KINDS = list(OF_KIND)
NUMBERS = ["int", "whole", "decimal", "float"]
MOMENTS = ["date", "timestamp", "instant"]
NESTED = ["ints", "texts", "lists", "struct", "map"]


def comparable_with(kind):
    return next((family for family in (NUMBERS, MOMENTS) if kind in family), [kind])

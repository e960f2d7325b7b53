"""Splits CSV text into records and fields.

PyArrow does it wherever it can. It passes over a quote that is never closed and knows no line
numbers, so Python's `csv` takes any text that is not plainly well formed.
"""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from everview._errors import DataError
from everview._files.text import bad_line

LONGEST_FIELD = 1 << 26
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_FIELD))


@dataclass(frozen=True)
class Record:
    line: int
    fields: list[str]
    text: str

    @property
    def is_blank(self) -> bool:
        return not "".join(self.fields).strip()


@dataclass(frozen=True)
class Dialect:
    path: str
    delimiter: str
    quote: str
    escape: str | None
    comment: str | None
    is_spaced: bool = False
    """Whether a space follows each delimiter."""

    def records(self, lines: Iterable[str], first_line: int) -> Iterator[Record]:
        """Takes no more of `lines` than the records that it has given."""
        taken: list[str] = []
        line = first_line

        def noted() -> Iterator[str]:
            nonlocal line
            for text in lines:
                if self.comment and not taken and text.startswith(self.comment):
                    line += 1
                else:
                    taken.append(text)
                    yield text

        try:
            for fields in self._reader(noted()):
                record = Record(line, fields, "".join(taken))
                line += len(taken)
                taken.clear()
                yield record
        except csv.Error as error:
            raise self._malformed(line, str(error)) from None

    def quoted_empties(self, record: Record) -> list[bool]:
        """Which fields are two quotes, and not nothing."""
        pair = self.quote * 2
        if not pair or pair not in record.text:
            return [False] * len(record.fields)
        doubled = next(self._reader([record.text.replace(pair, pair * 2)], strict=False))
        return [
            not field and bool(other) for field, other in zip(record.fields, doubled, strict=False)
        ]

    def pieces(self, file: TextIO, first_line: int, size: int) -> Iterator[tuple[int, str]]:
        """The rest of `file` as runs of whole records, each with the number of its first line."""
        while text := file.read(size):
            text += file.readline()
            if self.quote and self.quote in text and not self._is_well_formed(text):
                text = self._completed(text, file, first_line)
            yield first_line, text
            first_line += text.count("\n") or text.count("\r")

    def split(self, text: str, width: int, quoted_nulls: bool) -> list[pa.Array] | None:
        """The fields by column, unless some record is irregular. Empty ones are NULL."""
        if self.is_spaced or (self.comment and self.comment in text) or text[0] == "\ufeff":
            return None
        data, names = text.encode(), [str(at) for at in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=self.quote or False,
                    escape_char=self.escape or False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=quoted_nulls,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [it.chunk(0) if it.num_chunks == 1 else it.combine_chunks() for it in table.columns]

    def _reader(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )

    @cached_property
    def _well_formed(self) -> str:
        mark, quote = (rf"\x{ord(each):02x}" for each in (self.delimiter, self.quote))
        field = (
            rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{mark}\r\n][^{mark}\r\n]*|)"
        )
        return rf"\A{field}(?:[{mark}\r\n]{field})*\z"

    def _is_well_formed(self, text: str) -> bool:
        if self.is_spaced or self.escape or (self.comment and self.comment in text):
            return False
        whole = pa.array([text.encode()], pa.large_binary())
        return bool(pc.match_substring_regex(whole, self._well_formed)[0].as_py())

    def _completed(self, text: str, file: TextIO, first_line: int) -> str:
        """`text`, and as much more as its last record needs."""
        more: list[str] = []

        def further() -> Iterator[str]:
            for line in file:
                more.append(line)
                yield line

        # The usual cause is a cut within quotes, which the next odd quote ends.
        if text.count(self.quote) % 2:
            for line in itertools.islice(further(), 1000):
                if line.count(self.quote) % 2:
                    break
            text += "".join(more)
            more.clear()
            if self._is_well_formed(text):
                return text
        own = lines_of(text)
        for _ in self.records(itertools.chain(own, further()), first_line):
            if own.tell() == len(text):
                break
        return text + "".join(more)

    def _malformed(self, line: int, reason: str) -> DataError:
        if "field limit" in reason:
            problem = f"a quote is not closed within {csv.field_size_limit():,} characters"
        elif "end of data" in reason:
            problem = "a quote is never closed"
        else:
            problem = "text follows a closing quote"
        hint = r'Double a quote within quotes, or read with escape="\\", or with quote="".'
        return bad_line(self.path, line, problem, hint)


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")

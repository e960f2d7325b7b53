"""Matches the names in a file to those of a table, or of another file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


class Names:
    """Names that can be found in another case, or with other spacing."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._exact: dict[str, str] = {}
        self._loose: dict[str, str | None] = {}
        self._repeats = Counter[str]()
        for name in names:
            self.add(name)

    def add(self, name: str) -> str:
        """Adds `name`, with a suffix if it is taken, and gives it as it was added."""
        free = name
        while free.lower() in self._exact:
            self._repeats[name.lower()] += 1
            free = f"{name}_{self._repeats[name.lower()]}"
        self._exact[free.lower()] = free
        key = _loose(free)
        self._loose[key] = None if key in self._loose else free
        return free

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._exact

    def find(self, name: str) -> str | None:
        """The one name that `name` stands for."""
        return self._exact.get(name.lower()) or self._loose.get(_loose(name))

    def respelled(self, names: Sequence[str]) -> list[str]:
        """`names`, which differ, with each that stands for one of these spelled as that is."""
        taken, result = {name.lower() for name in names}, []
        for name in names:
            found = self.find(name)
            if found is not None and (found.lower() == name.lower() or found.lower() not in taken):
                taken.add(found.lower())
                name = found
            result.append(name)
        return result


def distinct(names: Sequence[str]) -> list[str]:
    """A header's names, with DuckDB's for those that are empty or repeated."""
    seen, digits = Names(), len(str(len(names) - 1))
    return [seen.add(name or f"column{at:0{digits}}") for at, name in enumerate(names)]


def _loose(name: str) -> str:
    """Only separators within it are dropped: `_weight` is not `weight`."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return folded[:1] + re.sub(r"[\s_-]+", "", folded[1:-1]) + folded[1:][-1:]

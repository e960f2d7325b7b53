"""Counts what became of the queries, in all and by construct."""

from collections import Counter, defaultdict

from .trial import RESULTS

_COLUMNS = RESULTS[3::-1] + RESULTS[4:]


class Tally:
    def __init__(self):
        self.cases, self.results, self.reasons = 0, Counter(), Counter()
        self.by_construct = defaultdict(Counter)

    def add(self, outcomes):
        self.cases += 1
        for outcome in outcomes:
            self.results[outcome.result] += 1
            if outcome.reason:
                self.reasons[outcome.result, outcome.reason] += 1
            for construct in outcome.constructs:
                self.by_construct[construct][outcome.result] += 1

    def report(self, by_construct=False):
        def line(name, counts):
            return "".join(f"{counts[result]:>10}" for result in _COLUMNS) + f"  {name}"

        header = line("", {result: result for result in _COLUMNS})
        constructs = [line(*it) for it in sorted(self.by_construct.items()) if by_construct]
        reasons = [f"{n:>10}  {result}: {why}" for (result, why), n in self.reasons.most_common()]
        return "\n".join([*reasons, "", header, *constructs, line("all", self.results)])

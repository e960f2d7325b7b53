"""The random choices of one case."""

import itertools
import random


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._numbers = itertools.count(1)

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def some(self, items, least, most):
        """Different items, as far as there are enough."""
        return self.sample(items, min(len(items), self.randint(least, most)))

    def name(self, prefix):
        """One that nothing else in the case has."""
        return f"{prefix}{next(self._numbers)}"

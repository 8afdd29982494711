"""The order in which to contract several operands, two at a time."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from baracuda._routines.pairwise import ByLabel

Term = frozenset[int]

# The search for the best order triples with each operand, and takes some milliseconds for this many.
_SEARCHED = 7
# Storing an element and reading it again takes about as long as this many products.
_STORE_COST = 16


class Network:
    """Terms are numbered as they arise: the operands, then the result of each of ``steps``."""

    def __init__(self, terms: Iterable[Term], output: Term, lengths: ByLabel) -> None:
        self.terms = list(terms)
        self.steps: list[tuple[int, int]] = []
        self._lengths = lengths
        self._uses = Counter(itertools.chain(output, *self.terms))  # among the output and the terms not yet contracted

    def contract(self, numbers: Sequence[int]) -> int:
        """Add the steps that make one term of these, and return its number."""
        left = set(numbers)
        # Joining two terms does not change what joining two others would give.
        queue = sorted((self._urgency(*pair), *pair) for pair in itertools.combinations(numbers, 2))
        while len(left) > _SEARCHED:
            _, first, second = heapq.heappop(queue)
            if first in left and second in left:
                left -= {first, second}
                joined = self._join(first, second)
                for other in left:
                    heapq.heappush(queue, (self._urgency(other, joined), other, joined))
                left.add(joined)
        return self._search(tuple(sorted(left)))

    def _size(self, term: Term) -> int:
        return math.prod(self._lengths[label] for label in term)

    def _result(self, numbers: Sequence[int]) -> Term:
        """Return the labels of these terms that something else needs."""
        inside = Counter(label for number in numbers for label in self.terms[number])
        return frozenset(label for label, count in inside.items() if count < self._uses[label])

    def _join(self, first: int, second: int) -> int:
        result = self._result((first, second))
        self._uses.subtract([*self.terms[first], *self.terms[second]])
        self._uses.update(result)
        self.terms.append(result)
        self.steps.append((first, second))
        return len(self.terms) - 1

    def _urgency(self, first: int, second: int) -> tuple[bool, int, int]:
        """Outer products come last. Otherwise, the pair that frees the most memory comes first."""
        a, b = self.terms[first], self.terms[second]
        return not a & b, self._size(self._result((first, second))) - self._size(a) - self._size(b), self._size(a | b)

    def _search(self, numbers: tuple[int, ...]) -> int:
        """Contract in the cheapest order. Of equally cheap ones, that is the nearest to left to right."""
        results: dict[tuple[int, ...], Term] = {(number,): self._result((number,)) for number in numbers}
        costs = dict.fromkeys(results, 0)
        splits = {}
        for count in range(2, len(numbers) + 1):
            for group in itertools.combinations(numbers, count):
                options = {}
                for taken in range(1, count):
                    for right in itertools.combinations(group[:0:-1], taken):
                        left, right = tuple([number for number in group if number not in right]), right[::-1]
                        options[left, right] = costs[left] + costs[right] + self._size(results[left] | results[right])
                splits[group] = min(options, key=options.__getitem__)
                results[group] = self._result(group)
                costs[group] = options[splits[group]] + _STORE_COST * self._size(results[group])

        def join(group: tuple[int, ...]) -> int:
            return group[0] if len(group) == 1 else self._join(*map(join, splits[group]))

        return join(numbers)

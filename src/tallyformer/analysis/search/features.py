"""The tests of whole words that rules are made of: atoms, and comparisons of counts.

A *feature* is a clause that is counted. At first those are the symbols. `widen` joins them with
`mod` and `prev`, `deepen` joins them with comparisons of the counts so far, and `adapt` takes
patterns and weights from the words. Of clauses with equal values, the smallest is kept.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.search.clauses import (
    ALWAYS,
    NEVER,
    Between,
    Clause,
    Count,
    First,
    Letter,
    Not,
    Position,
    all_of,
    comparison_size,
    depth,
    literals,
    negation,
    swapped,
    total_size,
)
from tallyformer.analysis.search.labelled import Labelled, Positions, hits, packed, telling
from tallyformer.analysis.search.patterns import Patterns
from tallyformer.analysis.search.regression import Weights, equalities, inequalities
from tallyformer.analysis.search.rules import Tests
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_LEARNING_FEATURES
from tallyformer.core.words import Truths

_BEAM = 30  # counts, of each of two kinds, that are compared at every position
_FEW_SYMBOLS = 6  # up to this many, all 3ⁿ sums and differences of their counts are listed
_COLUMNS = 600  # features among which weights are solved for; the time grows with their square
_DEEP_COLUMNS = 100
_EQUALITIES = 12  # taken from one set of words; few words meet hundreds by chance
_SLICE = 24  # words: enough to fix an equality, and likely to include no wrong label


class Features:
    def __init__(self, data: Labelled, deepest: int, plain: bool, meter: Meter) -> None:
        self._labels, self._deepest, self._meter = data.labels, deepest, meter
        self._at = at = Positions(data.alphabet, data.words)
        self.members, self.others = packed(data.labels), packed(~data.labels)
        self._patterns = Patterns(at, self.members, self.others, deepest, plain, meter)
        self.reach = 0
        self._seen: dict[bytes, float] = {}  # by the values of a feature, its cost
        self._totals: dict[Clause, NDArray[np.int32]] = {}  # by feature and word
        self._columns: dict[Clause, float] = {}
        self._tests: dict[bytes, dict[Clause, float]] = defaultdict(dict)  # by values; with costs
        self._counts: dict[Count, list[bytes]] = {}  # with the values of their tests
        self._compared: dict[Count, None] = {}
        self._adapted: set[tuple[bytes, int]] = set()
        self._letters = letters = [Letter((symbol,)) for symbol in data.alphabet.symbols]
        self._offer_all([*letters, *(First(each.symbols) for each in letters)])
        self._count_new([*letters, ALWAYS])
        for left, right in itertools.islice(itertools.combinations(letters, 2), _COLUMNS):
            self._count([(1, left), (-1, right)])
        if len(letters) <= _FEW_SYMBOLS:
            for signs in itertools.product((1, 0, -1), repeat=len(letters)):
                terms = [(a, each) for a, each in zip(signs, letters, strict=True) if a]
                if len(terms) > 1 and terms[0][0] > 0:
                    self._count(terms)

    def widen(self, reach: int) -> None:
        """Add `prev` up to so far back, and `mod` up to one more, alone and with each symbol."""
        atoms: list[Clause] = []
        for back in range(self.reach + 1, reach + 1):
            atoms += [Position(back + 1, residue) for residue in range(back + 1)]
            atoms += [Letter(letter.symbols, back) for letter in self._letters]
        self.reach = reach
        self._offer_all(atoms)
        self._count_new(all_of([letter, atom]) for atom in atoms for letter in self._letters)

    def deepen(self, rule: Clause) -> None:
        """Add counts of comparisons of the smallest counts, and of those that may mend the rule."""
        holds, tests = packed(self._at.verdicts(rule)), self.table()
        scores = sum(
            telling(tests.holds, self.members & side, self.others & side)
            for side in (holds, ~holds)
        )
        by_key = dict(zip(self._tests, scores / tests.costs, strict=True))
        left = [c for c in self._counts if c not in self._compared and c.depth < self._deepest]
        most_telling = sorted(
            left, key=lambda count: -max(map(by_key.__getitem__, self._counts[count]))
        )
        pairs = zip(sorted(left, key=_cost)[:_BEAM], most_telling, strict=False)
        beam = dict.fromkeys(itertools.chain.from_iterable(pairs))
        self._compared |= beam
        guards: list[Clause] = [ALWAYS, *self._letters]
        self._count_new(
            all_of([letter, test])
            for count in beam
            for test in self._comparisons(count)
            for letter in guards
        )
        fresh, singles = (
            [count for count in counts if len(count.terms) == 1][:_BEAM]
            for counts in (beam, self._compared)
        )
        for one, other in itertools.product(fresh, singles):
            if _cost(one) >= _cost(other) and one != other:
                self._count([(1, one.terms[0][1]), (-1, other.terms[0][1])])

    def adapt(self, rule: Clause, deep: bool = False) -> bool:
        """Add the rule's tests, and the patterns and weights that may mend or replace each.

        With ``deep``, weights go to counts of comparisons too. Return whether any test is new.
        """
        known = len(self._tests)
        self._adopt(literals(rule))
        holds = self._at.verdicts(rule)
        cases = [holds | True, holds, ~holds, *(self._decided_by(t, rule) for t in literals(rule))]
        by_cost = sorted(self._columns, key=self._columns.__getitem__)
        columns = [each for each in by_cost if not depth(each)][:_COLUMNS]
        columns += [each for each in by_cost if deep and depth(each)][:_DEEP_COLUMNS]
        for among in cases:
            key = among.tobytes(), len(columns)
            if key in self._adapted or len(np.unique(self._labels[among])) < 2:
                continue
            self._adapted.add(key)
            self._adopt(self._patterns.telling(packed(among)))
            for weights in self._solved(columns, among) if columns else ():
                terms = [(a, columns[k]) for k, a in sorted(weights.items()) if a]
                sign = 1 if terms[0][0] > 0 else -1
                self._count([(sign * a, clause) for a, clause in terms], among=among)
        return len(self._tests) > known

    def table(self) -> Tests:
        """Return the cheapest test for each set of words."""
        rows = b"".join(key.ljust(self.members.nbytes, b"\0") for key in self._tests)
        holds = np.frombuffer(rows, "<u8").reshape(len(self._tests), -1).T.copy()
        cheapest = (min(each.items(), key=lambda item: item[1]) for each in self._tests.values())
        clauses, costs = zip(*cheapest, strict=True)
        return Tests(list(clauses), holds, np.array(costs))

    def variants(self, rule: Clause) -> Iterator[Clause]:
        """Give the rules that have another test for one of this one's, and the same verdicts."""
        holds, alike = self.table().holds, [*self._tests.values()]
        for test in literals(rule):
            differing = holds ^ packed(self._at.verdicts(test))[:, None]
            for k in np.flatnonzero(hits(differing, packed(self._decided_by(test, rule))) == 0):
                yield from (swapped(rule, test, other) for other in alike[k] if other != test)

    def _decided_by(self, test: Clause, rule: Clause) -> Truths:
        """Return the words on which this test of the rule decides the verdict."""
        one, other = (self._at.verdicts(swapped(rule, test, value)) for value in (ALWAYS, NEVER))
        return one ^ other

    def _solved(self, columns: list[Clause], among: Truths) -> Iterator[Weights]:
        counts = np.array([self._totals[column] for column in columns], float).T
        costs = np.array([self._columns[column] for column in columns])
        yield from inequalities(counts[among], costs, self._labels[among])
        for side in (self._labels, ~self._labels):
            rows = counts[among & side]
            slices = [rows[k :: 1 + len(rows) // _SLICE, :_SLICE] for k in range(3)]
            for part in [rows, *slices][: 1 if len(rows) <= _SLICE else None]:
                self._meter.spend()
                found = (w for w in equalities(part) if np.ptp(counts[:, [*w]] @ [*w.values()]))
                yield from itertools.islice(found, _EQUALITIES)

    def _count_new(self, features: Iterable[Clause]) -> None:
        """Count those that are the first with their values, or smaller than the ones before."""
        for feature in itertools.islice(features, MAX_LEARNING_FEATURES if self._deepest else 0):
            self._meter.spend()
            values, cost = self._at.values(feature), _cost(Count([(1, feature)]))
            key = np.packbits(values & (self._at.place >= 0)).tobytes()
            if any(key) and cost < self._seen.get(key, math.inf):
                self._seen[key] = self._columns[feature] = cost
                self._totals[feature] = self._at.totals(values)
                self._count([(1, feature)])

    def _count(
        self, terms: Iterable[tuple[int, Clause]], name: str = "", among: Truths | None = None
    ) -> None:
        """Offer the comparisons of a final count with small numbers, and with what labels show."""
        self._meter.spend()
        terms = list(terms)
        count = Count(terms, name or ("seen" if len(terms) == 1 else "balance"))
        if count.depth > self._deepest or (count in self._counts and among is None):
            return
        totals = np.zeros(len(self._labels), np.int32)
        for weight, feature in terms:
            if feature not in self._totals:
                self._totals[feature] = self._at.totals(self._at.values(feature))
            totals += weight * self._totals[feature]
        lowest = int(totals.min())
        inside, outside = (
            np.bincount(totals[side if among is None else side & among] - lowest)
            for side in (self._labels, ~self._labels)
        )
        lead = np.zeros(max(len(inside), len(outside)), int)
        lead[: len(inside)] += inside
        lead[: len(outside)] -= outside
        cuts = {0, 1, 2, lowest + 1 + int(np.abs(np.cumsum(lead)).argmax())}
        peaks = {0, 1, lowest + int(inside.argmax()), lowest + int(outside.argmax())}
        for present in (np.flatnonzero(inside), np.flatnonzero(outside)):
            cuts |= {lowest + int(present[0]), lowest + int(present[-1]) + 1}
        peaks -= {0} if count.never_negative else set()
        keys, cost = self._counts.setdefault(count, []), _cost(count)
        for low, high in [*((cut, math.inf) for cut in cuts), *((at, at) for at in peaks)]:
            holds = totals == low if low == high else totals >= low
            test = Between(count, low, high)
            keys.append(self._offer(test, holds, cost + comparison_size(low, high)))

    def _adopt(self, tests: Iterable[Clause]) -> None:
        """Offer these tests, and other comparisons of their counts."""
        for test in tests:
            if isinstance(test, Between):
                self._count(test.count.terms, test.count.name)
            self._offer_all([test])

    def _offer_all(self, tests: Iterable[Clause]) -> None:
        for test in tests:
            self._meter.spend()
            self._offer(test, self._at.verdicts(test), total_size([test]))

    def _offer(self, test: Clause, holds: Truths, cost: float) -> bytes:
        """Keep a test of whole words and its negation, and return its values."""
        key, opposite = (np.packbits(each, bitorder="little").tobytes() for each in (holds, ~holds))
        if len(alike := self._tests[key]) < 4 or cost < min(alike.values()):  # some for `variants`
            alike[test], denial = cost, negation(test)
            self._tests[opposite][denial] = cost + isinstance(denial, Not) / 8
        return key

    def _comparisons(self, count: Count) -> Iterator[Clause]:
        """Give those with small numbers, and with the bounds that hold all through the members."""
        shown = self._at.running(count)[self._labels[self._at.word]]
        cuts = sorted({0, 1, 2, int(shown.min()), int(shown.max()) + 1})
        peaks = (1, 2) if count.never_negative else (0, 1)
        for low, high in [*((cut, math.inf) for cut in cuts), *((at, at) for at in peaks)]:
            holds = self._at.values(test := Between(count, low, high))
            if holds.any() and not holds.all():
                yield from (test, negation(test))


def _cost(count: Count) -> float:
    return sum(each.size + 0.25 for each in count.needs)

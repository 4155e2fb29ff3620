"""The stock of tests that rules are made of: atoms, and comparisons of counts.

A *feature* is a clause that is counted. At first those are the symbols. The stock then grows in
three ways.

- `widen` joins each symbol with `mod` and `prev`.
- `deepen` joins each symbol with comparisons of the counts so far, as in `#["b" && #["a"] > 0]`.
- `adapt` takes patterns and weights from the words on which a rule is wrong.

Of clauses with equal values on the words, the smallest is kept.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.search import clauses, labelled
from tallyformer.analysis.search.clauses import ALWAYS, NEVER, Between, Clause, Count, Letter
from tallyformer.analysis.search.labelled import Labelled, Positions, packed
from tallyformer.analysis.search.patterns import Patterns
from tallyformer.analysis.search.regression import Weights, equalities, inequalities
from tallyformer.analysis.search.rules import Tests
from tallyformer.core.budget import Meter, check_deadline
from tallyformer.core.limits import MAX_LEARNED_DEPTH, MAX_LEARNING_FEATURES
from tallyformer.core.words import Truths

Totals = NDArray[np.int32]
"""By word, the value of a count at its end."""

_BEAM = 30  # counts, of each of two kinds, that `deepen` compares; each gives dozens of features
_FEW_SYMBOLS = 6  # up to this many, all 3ⁿ sums and differences of their counts are listed
_DIFFERENCES = 600  # of two symbols' counts, which is all of them for up to 35 symbols
_COLUMNS = 600  # features among which weights are solved for; the time grows with their square
_DEEP_COLUMNS = 100  # more, that have comparisons inside, if no rule fits without them
_EQUALITIES = 12  # taken from one set of words; few words meet hundreds by chance
_SLICE = 24  # words: enough to fix an equality, and likely to include no wrong label
_SLICES = 3  # so that one is likely to be clean, even if some labels are wrong
_ALIKE = 4  # tests with the same values that are kept, as rivals to the smallest
_FEW_TESTS = 8  # up to this many in a rule, every pair of them is tried
_VARIANTS = 20  # tests tried in one place of a rule; a test that decides few words has thousands


class Fragment(NamedTuple):
    """What a rule may use."""

    deepest: int = MAX_LEARNED_DEPTH
    plain: bool = False
    """It has no `mod` and no `prev`."""
    end_token: bool = False
    """It is read at an end token, so without `prev` it cannot test the last symbol."""


class Features:
    """The tests so far, with their values on some labelled words."""

    def __init__(self, data: Labelled, fragment: Fragment, meter: Meter) -> None:
        deepest, plain, end_token = fragment
        self._labels, self._deepest, self._meter = data.labels, deepest, meter
        self._at = Positions(data.alphabet, data.words)
        self.members, self.others = packed(data.labels), packed(~data.labels)
        self._everything = self.members | self.others
        self._patterns = Patterns(self._at, self.members, self.others, deepest, plain, meter)
        self._letters = [Letter((symbol,)) for symbol in data.alphabet.symbols]
        self.reach = 0
        """How far `prev` looks back so far."""
        self._features: dict[Clause, float] = {}
        """Each feature, with the size of its count."""
        self._least_sizes: dict[bytes, float] = {}
        """By the values of a feature at every position, the least size that has them."""
        self._totals: dict[Clause, Totals] = {}
        self._tests: dict[bytes, dict[Clause, None]] = defaultdict(dict)
        """By the set of words on which they hold, some tests."""
        self._smallest: dict[bytes, tuple[Clause, float]] = {}
        """By the same, the smallest test and its size."""
        self._table: Tests | None = None
        self._counts: dict[Count, list[bytes]] = {}
        """Each count, with the sets of words on which its comparisons hold."""
        self._deepened: dict[Count, None] = {}
        self._adapted: set[tuple[bytes, int]] = set()

        if not (plain and end_token):
            self._add_tests(self._letters)
        self._add_tests(clauses.First(letter.symbols) for letter in self._letters)
        self._add_features([*self._letters, ALWAYS])
        for terms in _sums(self._letters):
            self._add_count(terms)

    def table(self) -> Tests:
        """Return the smallest test for each set of words."""
        if self._table is None:
            rows = b"".join(self._smallest)
            holds = np.frombuffer(rows, "<u8").reshape(len(self._smallest), -1).T.copy()
            tests, sizes = zip(*self._smallest.values(), strict=True)
            self._table = Tests(list(tests), holds, np.array(sizes))
        return self._table

    def widen(self, reach: int) -> None:
        """Add `prev` up to so far back, and `mod` up to one more, alone and with each symbol."""
        atoms: list[Clause] = []
        for back in range(self.reach + 1, reach + 1):
            atoms += [clauses.Position(back + 1, residue) for residue in range(back + 1)]
            atoms += [Letter(letter.symbols, back) for letter in self._letters]
        self.reach = reach
        self._add_tests(atoms)
        pairs = ([letter, atom] for atom in atoms for letter in self._letters)
        self._add_features(map(clauses.all_of, pairs))

    def deepen(self, rule: Clause) -> None:
        """Count how often some of the counts pass a comparison, in all and at each symbol."""
        beam = self._beam(rule)
        self._deepened |= dict.fromkeys(beam)
        guards: list[Clause] = [ALWAYS, *self._letters]
        tests = (test for count in beam for test in self._running_comparisons(count))
        self._add_features(clauses.all_of([guard, test]) for test in tests for guard in guards)
        # Also set two single counts against each other. Each pair is taken in one order only.
        for one, other in itertools.product(_singles(beam), _singles(self._deepened)):
            if one != other and _size(one) >= _size(other):
                self._add_count([(1, one.terms[0][1]), (-1, other.terms[0][1])])

    def adapt(self, rule: Clause, deep: bool = False) -> bool:
        """Add the rule's tests, and the patterns and weights that may mend or replace each.

        With ``deep``, weights go to counts of comparisons too. Return whether any test is new.
        """
        known = len(self._tests)
        self._adopt(clauses.literals(rule))
        by_size = sorted(self._features, key=self._features.__getitem__)
        columns = [each for each in by_size if not clauses.depth(each)][:_COLUMNS]
        if deep:
            columns += [each for each in by_size if clauses.depth(each)][:_DEEP_COLUMNS]
        for among in self._cases(rule):
            key = among.tobytes(), len(columns)
            if key in self._adapted or len(np.unique(self._labels[among])) < 2:
                continue
            self._adapted.add(key)
            self._adopt(self._patterns.most_telling(packed(among)))
            for weights in self._solved(columns, among):
                terms = [(a, columns[k]) for k, a in sorted(weights.items()) if a]
                sign = 1 if terms[0][0] > 0 else -1
                self._add_count([(sign * a, clause) for a, clause in terms], among=among)
        return len(self._tests) > known

    def variants(self, rule: Clause) -> Iterator[Clause]:
        """Give rules with this one's verdicts, that have another test for one or two of its own."""
        table, keys = self.table(), [*self._smallest]
        verdicts, tests = self._at.verdicts(rule), clauses.literals(rule)
        frames = [rule]
        if len(tests) <= _FEW_TESTS:
            for test in tests:
                frames += [clauses.swapped(rule, test, value) for value in (ALWAYS, NEVER)]
        for frame in frames:
            for test in clauses.literals(frame):
                check_deadline()
                if_true, if_false = self._verdicts_if(test, frame)
                if ((if_true != verdicts) & (if_false != verdicts)).any():
                    continue
                differing = table.holds ^ packed(if_true == verdicts)[:, None]
                fitting = np.flatnonzero(labelled.hits(differing, packed(if_true != if_false)) == 0)
                for k in fitting[labelled.highest(-table.costs[fitting], _VARIANTS)]:
                    others = (other for other in self._tests[keys[k]] if other != test)
                    yield from (clauses.swapped(frame, test, other) for other in others)

    def _beam(self, rule: Clause) -> list[Count]:
        """Return the smallest counts not yet deepened, and those likeliest to mend the rule."""
        accepted, tests = packed(self._at.verdicts(rule)), self.table()
        scores = sum(
            labelled.chi_squared(tests.holds, self.members & side, self.others & side)
            for side in (accepted, ~accepted)
        )
        merits = dict(zip(self._smallest, scores / tests.costs, strict=True))
        left = [c for c in self._counts if c not in self._deepened and c.depth < self._deepest]
        smallest = sorted(left, key=_size)[:_BEAM]
        most_telling = sorted(left, key=lambda c: -max(merits[key] for key in self._counts[c]))
        in_turns = itertools.chain.from_iterable(zip(smallest, most_telling, strict=False))
        return list(dict.fromkeys(in_turns))

    def _running_comparisons(self, count: Count) -> Iterator[Clause]:
        """Give comparisons with small numbers, and with the bounds that all members keep to."""
        in_members = self._at.running(count)[self._labels[self._at.word]]
        cuts = sorted({0, 1, 2, int(in_members.min()), int(in_members.max()) + 1})
        values = (1, 2) if count.never_negative else (0, 1)
        for test in _comparisons(count, cuts, values):
            holds = self._at.values(test)
            if holds.any() and not holds.all():
                yield from (test, clauses.negation(test))

    def _cases(self, rule: Clause) -> list[Truths]:
        """Return all words, those of each verdict of the rule, and those that each test decides."""
        accepted = self._at.verdicts(rule)
        by_test = [np.not_equal(*self._verdicts_if(test, rule)) for test in clauses.literals(rule)]
        return [np.ones_like(accepted), accepted, ~accepted, *by_test]

    def _verdicts_if(self, test: Clause, rule: Clause) -> tuple[Truths, Truths]:
        """Return the rule's verdicts if this test of it always held, and if it never did."""
        if_true = self._at.verdicts(clauses.swapped(rule, test, ALWAYS))
        return if_true, self._at.verdicts(clauses.swapped(rule, test, NEVER))

    def _solved(self, columns: list[Clause], among: Truths) -> Iterator[Weights]:
        """Give weights for the counts of these features, that tell the labels of these words."""
        if not columns:
            return
        counts = np.array([self._totals[column] for column in columns], float).T  # [word, column]
        sizes = np.array([self._features[column] for column in columns])
        yield from inequalities(counts[among], sizes, self._labels[among])

        def varies(weights: Weights) -> bool:
            return bool(np.ptp(counts[:, [*weights]] @ [*weights.values()]))

        for side in (self._labels, ~self._labels):
            rows = counts[among & side]
            parts = [rows]
            if len(rows) > _SLICE:  # one wrong label, or one other case, spoils an equality
                stride = 1 + len(rows) // _SLICE
                parts += [rows[first::stride, :_SLICE] for first in range(_SLICES)]
            for part in parts:
                self._meter.spend()
                yield from itertools.islice(filter(varies, equalities(part)), _EQUALITIES)

    def _add_features(self, features: Iterable[Clause]) -> None:
        """Count those that are the first with their values, or smaller than the ones before."""
        if not self._deepest:
            return
        for feature in itertools.islice(features, MAX_LEARNING_FEATURES):
            self._meter.spend()
            values, size = self._at.values(feature), _size(Count([(1, feature)]))
            key = np.packbits(values & (self._at.place >= 0)).tobytes()
            if any(key) and size < self._least_sizes.get(key, math.inf):
                self._least_sizes[key] = self._features[feature] = size
                self._totals[feature] = self._at.totals(values)
                self._add_count([(1, feature)])

    def _add_count(
        self, terms: Iterable[tuple[int, Clause]], name: str = "", among: Truths | None = None
    ) -> None:
        """Add comparisons of a count at the word's end, that suit the labels ``among`` some."""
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
        chosen = slice(None) if among is None else among
        cuts, values = _constants(totals[chosen], self._labels[chosen])
        if count.never_negative:
            values.discard(0)  # that is the negation of the cut at 1
        keys, size = self._counts.setdefault(count, []), _size(count)
        for test in _comparisons(count, cuts, values):
            holds = totals == test.low if test.low == test.high else totals >= test.low
            whole_size = size + clauses.comparison_size(test.low, test.high)
            keys.append(self._add_test(test, holds, whole_size))

    def _adopt(self, tests: Iterable[Clause]) -> None:
        """Add these tests, and other comparisons of their counts."""
        for test in tests:
            if isinstance(test, Between):
                self._add_count(test.count.terms, test.count.name)
            self._add_tests([test])

    def _add_tests(self, tests: Iterable[Clause]) -> None:
        for test in tests:
            self._meter.spend()
            self._add_test(test, self._at.verdicts(test), clauses.total_size([test]))

    def _add_test(self, test: Clause, holds: Truths, size: float) -> bytes:
        """Keep a test and its negation, and return the set of words on which it holds."""
        key = np.packbits(holds, bitorder="little").tobytes().ljust(self.members.nbytes, b"\0")
        if len(self._tests[key]) < _ALIKE or size < self._smallest[key][1]:
            self._keep(key, test, size)
            denial = clauses.negation(test)
            if isinstance(denial, clauses.Not):
                size += clauses.SIZE_OF_A_NEGATION
            self._keep((self._everything ^ np.frombuffer(key, "<u8")).tobytes(), denial, size)
        return key

    def _keep(self, key: bytes, test: Clause, size: float) -> None:
        self._tests[key][test] = None
        if key not in self._smallest or size < self._smallest[key][1]:
            self._smallest[key], self._table = (test, size), None


def _sums(letters: list[Letter]) -> Iterator[list[tuple[int, Clause]]]:
    """Give differences of two symbols' counts, and of few symbols all sums and differences."""
    for left, right in itertools.islice(itertools.combinations(letters, 2), _DIFFERENCES):
        yield [(1, left), (-1, right)]
    if len(letters) <= _FEW_SYMBOLS:
        for signs in itertools.product((1, 0, -1), repeat=len(letters)):
            terms = [(sign, letter) for sign, letter in zip(signs, letters, strict=True) if sign]
            if len(terms) > 1 and terms[0][0] > 0:
                yield [*terms]


def _constants(totals: Totals, labels: Truths) -> tuple[set[int], set[int]]:
    """Return the numbers that a count with these totals might be at least, and might equal.

    The first are the small ones, the ends of each label's range, and the best threshold between
    the labels. The second are the small ones, and each label's commonest.
    """
    lowest = int(totals.min())
    members, others = (
        np.bincount(totals[side] - lowest, minlength=np.ptp(totals) + 1)
        for side in (labels, ~labels)
    )
    lead = np.cumsum(members - others)  # of the members, among the words up to each total
    cuts, values = {0, 1, 2, lowest + int(np.abs(lead).argmax()) + 1}, {0, 1}
    for histogram in (members, others):
        present = lowest + np.flatnonzero(histogram)
        cuts |= {int(present[0]), int(present[-1]) + 1}
        values.add(lowest + int(histogram.argmax()))
    return cuts, values


def _comparisons(count: Count, cuts: Iterable[int], values: Iterable[int]) -> list[Between]:
    """Return the tests that the count is at least each cut, and that it equals each value."""
    at_least = [Between(count, cut, math.inf) for cut in cuts]
    return at_least + [Between(count, value, value) for value in values]


def _singles(counts: Iterable[Count]) -> list[Count]:
    """Return the first of these counts that have just one term."""
    return [count for count in counts if len(count.terms) == 1][:_BEAM]


def _size(count: Count) -> float:
    return clauses.size_of_counts(count.needs)

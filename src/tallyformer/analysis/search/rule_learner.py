"""A short rule for labelled words. A part of them is searched, and then the rule's errors too."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tallyformer.analysis.search.clauses import ALWAYS, NEVER, Clause, total_size
from tallyformer.analysis.search.features import Features
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.loop import SIZE_OF_AN_ERROR, Cost, length, search
from tallyformer.analysis.search.rules import RuleSearch
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_LEARNED_DEPTH, MAX_LEARNING_POSITIONS, MAX_LEARNING_WORDS

_NEAR, _REACHES = 3, (8, 8, 16, 16, 32, 32)
"""How far `prev` and `mod` reach at first, and at each depth if no plausible rule fits."""
_PLAUSIBLE = 12  # of size, or about four comparisons: such a rule seldom fits by chance
_ROUNDS = 40  # a round mends about one test, and `rules` joins no more than this
_TRIES = 6  # at one stage, each with the features that the last one's rule called for
_BITS_A_UNIT = 3  # of size
_SIZE_A_DEPTH = 2.5  # that a rule must pass for a search one depth further to be worth its time
_SIZE_OF_A_MEMBER = 10  # where no label is wrong: a whole test is worth writing for one word

Progress = Callable[[str], object]


@dataclass
class RuleLearner:
    data: Labelled
    meter: Meter
    noise: float = 0
    """The share of the labels that may be wrong."""
    deepest: int = MAX_LEARNED_DEPTH
    plain: bool = False
    enough: float = 0
    """A rule of at most this length that fits ends the search, though a shorter one may exist."""
    largest: float = math.inf
    """A rule past this size only memorises, and is not mended any further."""
    first: Sequence[int] = ()
    """The words to search first. By default, as many as the limits allow."""
    beyond: Callable[[Clause], Labelled | None] = lambda _: None
    """For a rule that fits all the data, it may give more words on which the rule is wrong."""
    others: Callable[[Labelled, float, Meter], Iterable[tuple[Clause, float]]] | None = None
    """It may give rules of another kind, each with a size, that beat the size that it is given."""
    progress: Progress = lambda _: None
    best: Clause = NEVER
    """The best rule so far. One that is given is where the search starts."""

    def __post_init__(self) -> None:
        order = np.random.default_rng(0).permutation(len(self.data)).tolist()
        self._sizes: dict[Clause, float] = {}
        self._features: Features | None = None
        self._know(self.data.select(self.first or _within_limits(self.data, order, share=1)))

    def rules(self) -> list[Clause]:
        """Return all rules that were found in the time, the best first."""
        return search(self._proposals, self._cost, self._refute, _ROUNDS, self.meter)

    def variants(self, rule: Clause) -> Iterable[Clause]:
        """Give the rules that differ in one test, but on none of the words that were searched."""
        return self._features.variants(rule) if self._features else ()

    def _know(self, known: Labelled) -> None:
        self.known, self._at = known, Positions(known.alphabet, known.words)
        self._errors: dict[Clause, int] = {}

    def _refute(self, rule: Clause) -> bool:
        if self.noise or self._wrong(rule) or total_size([rule]) > self.largest:
            return False
        wrong = np.flatnonzero(self.data.errors_of(rule)).tolist()
        wrong.sort(key=lambda k: len(self.data.words[k]))
        more = self.data.select(_within_limits(self.data, wrong, 0.05)) or self.beyond(rule)
        if more:
            self.enough = max(self.enough, min(self._length(rule), _PLAUSIBLE))
            self._know(self.known + more)
        return bool(more)

    def _proposals(self) -> Iterator[Clause]:
        """Give rules of growing depth and reach, until one fits and a much shorter is unlikely."""
        self._likeliest, self.best = self.best, min(NEVER, ALWAYS, self.best, key=self._cost)
        yield self.best
        if len(np.unique(self.known.labels)) < 2:
            return
        self._features = features = Features(self.known, self.deepest, self.plain, self.meter)
        features.widen(0 if self.plain else _NEAR)
        features.adapt(self._likeliest)
        for depth, reach in enumerate(_REACHES[: max(1, self.deepest)], 1):
            before = self.best
            if depth > 1:
                features.deepen(self._likeliest)
            yield from self._mended(features, depth)
            # Where a long rule fits at depth 1, a count of comparisons is the likelier mend.
            is_needed = not (self._fits(_PLAUSIBLE) if depth > 1 else self._fits())
            if not self.plain and features.reach < reach and (is_needed or depth == self.deepest):
                features.widen(reach)
                features.adapt(self._likeliest)
                yield from self._mended(features, depth)
            if depth == 2 and self.others and not (self.noise or self._is_short(depth)):
                bar = math.inf if self._wrong(self.best) else self._length(self.best)
                for rule, size in self.others(self.known, bar, self.meter):
                    self._sizes[rule] = min(size, total_size([rule]))
                    self.best = min(self.best, rule, key=self._cost)
                    yield rule
            right = 1 - self._wrong(self.best) / len(self.known)
            self.progress(f"depth {depth}: the best program so far is right on {right:.1%}")
            if self._is_short(depth) or (self._fits() and depth > 1 and self.best == before):
                return

    def _mended(self, features: Features, depth: int) -> Iterator[Clause]:
        """Give rules from these features, and from those that each better rule calls for."""
        for tried in range(_TRIES):
            earlier = self._likeliest, self.best
            for rule in self._joined(features):
                self._likeliest = min(self._likeliest, rule, key=self._length)
                self.best = min(self.best, rule, key=self._cost)
                yield rule
                if self._fits(self.enough):
                    return
            is_stuck = tried and earlier == (self._likeliest, self.best)
            is_done = self._is_short(depth) or (depth > 1 and self._fits(_PLAUSIBLE))
            if is_stuck or is_done or not features.adapt(self._likeliest, deep=not self._fits()):
                return

    def _joined(self, features: Features) -> Iterator[Clause]:
        """Give rules that may leave some errors, and without noise also rules that try not to."""
        prices = [(SIZE_OF_AN_ERROR, SIZE_OF_AN_ERROR)]
        prices += [] if self.noise else [(_SIZE_OF_A_MEMBER, _SIZE_OF_A_MEMBER * len(self.known))]
        tests = features.table()
        for gain, loss in prices:
            rules = RuleSearch(tests, gain, loss, self.meter)
            yield from rules.rules(features.members, features.others)

    def _fits(self, longest: float = math.inf) -> bool:
        most = tolerated(len(self.known), self.noise)
        return self._wrong(self.best) <= most and self._length(self.best) <= longest

    def _is_short(self, depth: int) -> bool:
        return self._fits(max(self.enough, _SIZE_A_DEPTH * (depth + 1)))

    def _wrong(self, rule: Clause) -> int:
        if rule not in self._errors:
            self._errors[rule] = int((self._at.verdicts(rule) != self.known.labels).sum())
        return self._errors[rule]

    def _length(self, rule: Clause) -> float:
        return length(self._sizes.get(rule) or total_size([rule]), self._wrong(rule))

    def _cost(self, rule: Clause) -> Cost:
        """Return a cost by which a rule that fits beats any that does not, unless it memorises."""
        return bool(doubt(rule, self.known, self._wrong(rule), self.noise)), self._length(rule)


def doubt(rule: Clause, data: Labelled, errors: int, noise: float) -> str:
    """Return why a rule with so many errors does not count as learned, or nothing."""
    if errors > tolerated(len(data), noise):
        return f"no program was found that fits; the best is wrong on {errors:,} of the words"
    saved = len(data) * (_entropy(float(data.labels.mean())) - _entropy(errors / len(data)))
    if _BITS_A_UNIT * total_size([rule]) >= saved:
        return "the best program is as long as the labels that it explains; give more words"
    return ""


def tolerated(words: int, noise: float) -> float:
    """Return the expected number of wrong labels, and three standard deviations more."""
    return noise * words + 3 * math.sqrt(words * noise * (1 - noise))


def _entropy(share: float) -> float:
    return -sum(p * math.log2(p) for p in (share, 1 - share) if p)


def _within_limits(data: Labelled, numbers: list[int], share: float) -> list[int]:
    """Return the first of each label, up to a share of the limits. Of long words, the shortest."""
    chosen = []
    for label in (True, False):
        side = [k for k in numbers if data.labels[k] == label]
        side = side[: int(share * MAX_LEARNING_WORDS / 2)]
        side.sort(key=lambda k: len(data.words[k]))
        positions = np.cumsum([len(data.words[k]) for k in side])
        chosen += side[: max(10, int((positions <= share * MAX_LEARNING_POSITIONS / 2).sum()))]
    return chosen

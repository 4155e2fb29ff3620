"""A short rule for labelled words.

The search sees only a part of the words, which grows by those on which its best rule is wrong. On
that part it goes one depth at a time: it adds `features`, joins their tests into `rules`, and adds
the features that those rules call for. It stops once a rule fits and a much shorter is unlikely.

A rule's *length* is its size and a price for each error, as in minimum description length.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tallyformer.analysis.search.clauses import ALWAYS, NEVER, Clause, pruned, total_size
from tallyformer.analysis.search.features import Features, Fragment
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.loop import SIZE_OF_AN_ERROR, Cost, length, search
from tallyformer.analysis.search.rules import RuleSearch
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_LEARNING_POSITIONS, MAX_LEARNING_WORDS

_NEAR = 3  # places that `prev` looks back at first, which is enough for most languages
_REACHES = (8, 8, 16, 16, 32, 32)  # by depth, how far it looks if no plausible rule fits
_PLAUSIBLE = 12  # in units of size, or about four comparisons: such a rule seldom fits by chance
_ROUNDS = 40  # a round mends about one test, and `rules` joins no more than this
_TRIES = 6  # at one stage, since each gains about one test and a term has no more
_BITS_A_UNIT = 3  # of size: there are about 2³ choices for a part of a rule
_SIZE_A_DEPTH = 2.5  # that a rule must pass for a search one depth further to be worth its time
_SIZE_OF_A_MEMBER = 10  # where no label is wrong: a whole test is worth writing for one word
_ERRORS_TAKEN = 0.05  # of the limits, in one round; most errors of one rule have one cause
_FEWEST_WORDS = 10  # of each label, however long they are

Progress = Callable[[str], object]
Flaw = Literal["errors", "length"]
"""Why a rule does not count as learned: it is too often wrong, or it only lists the labels."""


@dataclass
class RuleLearner:
    """A search for a rule that gives the labels of ``data``."""

    data: Labelled
    meter: Meter
    noise: float = 0
    """The share of the labels that may be wrong."""
    fragment: Fragment = field(default_factory=Fragment)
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

    def __post_init__(self) -> None:
        self._best: Clause = NEVER
        """The rule of the least cost so far."""
        self._likeliest: Clause = NEVER
        """The rule of the least length, which may leave errors. Features are added to mend it."""
        self._sizes: dict[Clause, float] = {}
        """The sizes that `others` gave."""
        self._features: Features | None = None
        order = np.random.default_rng(0).permutation(len(self.data)).tolist()
        self._know(self.data.select(self.first or _within_limits(self.data, order, share=1)))

    def rules(self, start: Clause = NEVER) -> list[Clause]:
        """Return all rules that were found in the time, the best first. ``start`` is a guess."""
        self._best = start
        return search(self._proposals, self._cost, self._refute, _ROUNDS, self.meter)

    def variants(self, rule: Clause) -> Iterable[Clause]:
        """Give rules that differ in a test or two, but on none of the words that were searched."""
        return self._features.variants(rule) if self._features else ()

    def _know(self, known: Labelled) -> None:
        """Make these the words that are searched."""
        self.known, self._at = known, Positions(known.alphabet, known.words)
        self._errors: dict[Clause, int] = {}

    def _refute(self, rule: Clause) -> bool:
        """Take in more words on which a rule that fits so far is wrong, and return if any are."""
        if self.noise or self._wrong(rule) or total_size([rule]) > self.largest:
            return False
        wrong = np.flatnonzero(self.data.errors_of(rule)).tolist()
        wrong.sort(key=lambda k: len(self.data.words[k]))
        more = self.data.select(_within_limits(self.data, wrong, _ERRORS_TAKEN))
        if not (words := more or self.beyond(rule)):
            return False
        self.enough = max(self.enough, min(self._length(rule), _PLAUSIBLE))
        self._know(self.known + words)
        return True

    def _proposals(self) -> Iterator[Clause]:
        """Give rules of growing depth, until one fits and a much shorter is unlikely."""
        self._likeliest = self._best
        self._best = min(NEVER, ALWAYS, self._best, key=self._cost)
        yield self._best
        if len(np.unique(self.known.labels)) < 2:
            return
        self._features = features = Features(self.known, self.fragment, self.meter)
        if not self.fragment.plain:
            features.widen(_NEAR)
        features.adapt(self._likeliest)
        for depth in range(1, len(_REACHES[: max(1, self.fragment.deepest)]) + 1):
            before = self._best
            yield from self._at_depth(features, depth)
            yield from self._shortened(features)
            right = 1 - self._wrong(self._best) / len(self.known)
            self.progress(f"depth {depth}: the best program so far is right on {right:.1%}")
            gained_nothing = depth > 1 and self._best == before
            if self._is_short(depth) or (self._fits() and gained_nothing):
                return

    def _at_depth(self, features: Features, depth: int) -> Iterator[Clause]:
        """Give rules with one more level of counts, then with a longer reach, then other kinds."""
        if depth > 1:
            features.deepen(self._likeliest)
        yield from self._mended(features, depth)
        if self._needs_more_reach(features, depth):
            features.widen(_REACHES[depth - 1])
            features.adapt(self._likeliest)
            yield from self._mended(features, depth)
        if depth == 2 and self.others and not (self.noise or self._is_short(depth)):
            bar = math.inf if self._wrong(self._best) else self._length(self._best)
            for rule, size in self.others(self.known, bar, self.meter):
                self._sizes[rule] = min(size, total_size([rule]))
                self._best = min(self._best, rule, key=self._cost)
                yield rule

    def _shortened(self, features: Features) -> Iterator[Clause]:
        """Give ever shorter rules with the same verdicts as the best, if that fits.

        `rules` prices each test alone. Here a count that several tests share is paid for once.
        """
        if not self._fits() or self._best in self._sizes:
            return
        verdicts = self._at.verdicts(self._best)

        def is_the_same(rules: tuple[Clause, ...]) -> bool:
            return np.array_equal(self._at.verdicts(rules[0]), verdicts)

        while True:
            [rule] = pruned((self._best,), is_the_same, self.meter)
            rule = min([rule, *features.variants(rule)], key=self._length)
            if self._length(rule) >= self._length(self._best):
                return
            self._best = rule
            yield rule

    def _needs_more_reach(self, features: Features, depth: int) -> bool:
        if self.fragment.plain or features.reach >= _REACHES[depth - 1]:
            return False
        if depth == self.fragment.deepest:
            return True
        # Where a long rule fits at depth 1, a count of comparisons is the likelier mend.
        return not self._fits(math.inf if depth == 1 else _PLAUSIBLE)

    def _mended(self, features: Features, depth: int) -> Iterator[Clause]:
        """Give rules from these features, and from those that each better rule calls for."""
        for tried in range(_TRIES):
            earlier = self._likeliest, self._best
            for rule in self._joined(features):
                self._likeliest = min(self._likeliest, rule, key=self._length)
                self._best = min(self._best, rule, key=self._cost)
                yield rule
                if self._fits(self.enough):
                    return
            is_stuck = tried > 0 and earlier == (self._likeliest, self._best)
            is_done = self._is_short(depth) or (depth > 1 and self._fits(_PLAUSIBLE))
            if is_stuck or is_done or not features.adapt(self._likeliest, deep=not self._fits()):
                return

    def _joined(self, features: Features) -> Iterator[Clause]:
        """Give rules that may leave some errors, and without noise also rules that try not to."""
        tests = features.table()
        tolerant = RuleSearch(tests, SIZE_OF_AN_ERROR, SIZE_OF_AN_ERROR, self.meter)
        yield from tolerant.rules(features.members, features.others)
        if not self.noise:
            never = _SIZE_OF_A_MEMBER * len(self.known)  # no gain makes up for such a loss
            strict = RuleSearch(tests, _SIZE_OF_A_MEMBER, never, self.meter)
            yield from strict.rules(features.members, features.others)

    def _fits(self, longest: float = math.inf) -> bool:
        """Return whether the best rule has few enough errors, and at most this length."""
        most = tolerated(len(self.known), self.noise)
        return self._wrong(self._best) <= most and self._length(self._best) <= longest

    def _is_short(self, depth: int) -> bool:
        """Return whether the best rule fits, and no deeper one is likely to be shorter."""
        return self._fits(max(self.enough, _SIZE_A_DEPTH * (depth + 1)))

    def _wrong(self, rule: Clause) -> int:
        if rule not in self._errors:
            self._errors[rule] = int((self._at.verdicts(rule) != self.known.labels).sum())
        return self._errors[rule]

    def _length(self, rule: Clause) -> float:
        return length(self._sizes.get(rule) or total_size([rule]), self._wrong(rule))

    def _cost(self, rule: Clause) -> Cost:
        """Return a cost by which a rule with no flaw beats any that has one."""
        flaw = flaw_of(rule, self.known, self._wrong(rule), self.noise)
        return 0 if flaw is None else 1, self._length(rule)


def flaw_of(rule: Clause, data: Labelled, errors: int, noise: float) -> Flaw | None:
    """Return why a rule with so many errors does not count as learned, or None if it does."""
    if errors > tolerated(len(data), noise):
        return "errors"
    bits_saved = len(data) * (_entropy(float(data.labels.mean())) - _entropy(errors / len(data)))
    return "length" if _BITS_A_UNIT * total_size([rule]) >= bits_saved else None


def tolerated(words: int, noise: float) -> float:
    """Return the expected number of wrong labels, and three standard deviations more."""
    return noise * words + 3 * math.sqrt(words * noise * (1 - noise))


def _entropy(share: float) -> float:
    return -sum(p * math.log2(p) for p in (share, 1 - share) if p)


def _within_limits(data: Labelled, numbers: list[int], share: float) -> list[int]:
    """Return the first of each label, up to a share of the limits. Of long words, the shortest."""
    most_words, most_positions = int(share * MAX_LEARNING_WORDS), share * MAX_LEARNING_POSITIONS
    chosen = []
    for label in (True, False):
        own = (k for k in numbers if data.labels[k] == label)
        side = list(itertools.islice(own, most_words // 2))
        side.sort(key=lambda k: len(data.words[k]))
        positions = np.cumsum([len(data.words[k]) for k in side])
        chosen += side[: max(_FEWEST_WORDS, int(np.sum(positions <= most_positions / 2)))]
    return chosen

"""Making a rule reject words that the data speaks against, though it has no label for them.

A sparse language, such as aⁿbⁿcⁿ, has few near misses, so a rule that is too wide may fit. But its
few members recur in the data, so a word that never came is likely no member. That alone is no
reason, since whoever made the data may have bounded its counts: a⁶c⁶ is missing if n stopped at 5.
So a word counts against a rule only if it also has a *foreign pair*: two neighbouring symbols, such
as `cb`, that only non-members have. No bound on a count explains that.
"""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np

from tallyformer.analysis.sampling.members import GLANCE, graph_of
from tallyformer.analysis.sampling.paths import Paths
from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import Clause
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.patterns import EDGE, has_factor
from tallyformer.analysis.search.rule_learner import RuleLearner
from tallyformer.core.budget import check_deadline
from tallyformer.temporal.text.parser import parse

_RECURRING = 8  # times; a member as likely as such ones is missing in one sample of e⁸
_FEWEST_SINGLE = 0.05  # of the words occur just once in a sample; if fewer do, a file was repeated
_FOREIGN_PAIRS = 30  # which is all of them for up to five symbols
_LONGEST = 60  # symbols; a rule that is too wide is so on short words too
_WORDS = 200  # taken as non-members at a time: enough to outweigh a test's size
_MARGIN = 4  # in units of size: the test for one pair, which even the shortest rule may gain


class UnseenWords:
    """The words with a foreign pair, at the lengths where no member should be missing."""

    def __init__(self, data: Labelled, rng: np.random.Generator) -> None:
        self._data, self._rng = data, rng
        self._lengths = [length for length in _complete_lengths(data) if 0 < length <= _LONGEST]
        letters = [(symbol,) for symbol in data.alphabet.symbols]
        pairs = _foreign_pairs(data) if self._lengths else []
        self._tests = [has_factor(pair, letters) for pair in pairs]
        """For each foreign pair, the test that a word has it."""

    def accepted_by(self, rule: Clause) -> Labelled | None:
        """Return some of the words that the rule accepts, as non-members, if there are any."""
        if not self._tests:
            return None
        doubtful = parse(self._data.text(clauses.all_of([rule, clauses.some_of(self._tests)])))
        longest = max(self._lengths)
        paths = Paths(graph_of(doubtful, longest, GLANCE), True, longest)
        lengths = np.intersect1d(paths.lengths(1, empty_word=False), self._lengths)
        if not len(lengths):
            return None
        drawn = paths.draw(np.resize(lengths, _WORDS), self._rng)
        words = list({word.tobytes(): word for word in drawn}.values())
        return Labelled(self._data.alphabet, words, np.zeros(len(words), bool))

    def excluded_from(self, rule: Clause) -> Clause:
        """Return the rule, made to forbid the commonest foreign pair until it accepts no more."""
        while words := self.accepted_by(rule):
            at = Positions(words.alphabet, words.words)
            commonest = max(self._tests, key=lambda test: at.verdicts(test).sum())
            rule = clauses.all_of([rule, clauses.negation(commonest)])
        return rule


def tight_fit(
    learner: RuleLearner, unseen: UnseenWords, start: Clause
) -> tuple[Clause, list[Clause]]:
    """Return the best rule, and others that were about as good.

    One that rejects the unseen words is preferred, unless it is so long that it only lists members.
    """
    rule, *others = learner.rules(start)
    data, meter = learner.data, learner.meter
    is_exact = not (learner.noise or meter.spent or data.errors_of(rule).any())
    if is_exact and (more := unseen.accepted_by(rule)):
        half = meter.share(meter.seconds_left / 2)

        def fits(rules: tuple[Clause, ...]) -> bool:
            return not (data.errors_of(rules[0]).any() or unseen.accepted_by(rules[0]))

        [tight] = clauses.pruned((unseen.excluded_from(rule),), fits, half)
        second = replace(learner, data=data + more, meter=half, beyond=unseen.accepted_by)
        second.enough = clauses.total_size([tight])
        if fits((shorter := second.rules(tight)[0],)):
            tight = shorter
        if clauses.total_size([tight]) <= 2 * clauses.total_size([rule]) + _MARGIN:
            return tight, [rule, *others]
    return rule, [*others, *learner.variants(rule)]


def _complete_lengths(data: Labelled) -> set[int]:
    """Return the lengths at which each member in the data recurs often.

    If that is so of every member, then lengths with no member count too.
    """
    times = Counter(word.tobytes() for word in data.words)
    if Counter(times.values())[1] < _FEWEST_SINGLE * len(data):
        return set()
    members = list(itertools.compress(data.words, data.labels))
    crowded = {len(word) for word in members if times[word.tobytes()] < _RECURRING}
    return {len(word) for word in (members if crowded else data.words)} - crowded


def _foreign_pairs(data: Labelled) -> list[tuple[int, int]]:
    """Return the commonest foreign pairs. The start and the end of a word count as symbols."""
    in_members: set[tuple[int, int]] = set()
    in_others: Counter[tuple[int, int]] = Counter()
    for word, label in zip(data.words, data.labels, strict=True):
        check_deadline()
        if len(word):
            pairs = itertools.pairwise([EDGE, *word.tolist(), EDGE])
            (in_members if label else in_others).update(pairs)
    return [pair for pair, _ in in_others.most_common() if pair not in in_members][:_FOREIGN_PAIRS]

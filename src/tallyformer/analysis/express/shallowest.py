"""The shallowest program that can be found for a machine, and then the shortest.

`building` always works, given time, but it nests counts once for each component. So we also guess:
by building with `mod`, from `separators`, and by the search that `learn` uses. A guess counts once
the oracle has proved it. The best program then loses each part that its proof can do without.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tallyformer.analysis.express import separators
from tallyformer.analysis.express.building import FEW_COMPONENTS, build
from tallyformer.analysis.express.checker import Operators
from tallyformer.analysis.express.deciding import clock_of, with_clock
from tallyformer.analysis.express.equivalence_oracle import EquivalenceOracle, Rules
from tallyformer.analysis.express.machine import Machine
from tallyformer.analysis.express.question import Question
from tallyformer.analysis.express.separators import Pair, Pattern, Separator
from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import NEVER, Clause
from tallyformer.analysis.search.features import Fragment
from tallyformer.analysis.search.labelled import Labelled
from tallyformer.analysis.search.rule_learner import RuleLearner
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.limits import MAX_SUBSEQUENCE
from tallyformer.core.words import Alphabet

_GLANCE = 2  # seconds for one way to improve on a program that is already there
_SHORT = 15  # in units of size: such a program is not worth replacing by another of its depth
# A rule is first learned from this many of the shortest prefixes, which show its edge cases, and
# this many random ones of each label. The learner takes more as it needs them.
_SHORTEST, _EXAMPLES = 100, 150


@dataclass
class Shallowest:
    """A search that tries each way in turn, and keeps the best rules so far."""

    oracle: EquivalenceOracle
    machine: Machine | None
    """One that a program can follow, if that is known."""
    question: Question
    least: int
    """No program is shallower."""
    meter: Meter
    best: Rules | None = None
    """They are right, but may be reported only once they have a proof."""

    def find(self) -> Rules:
        """Return the best rules. All the time may go to reach a depth that the question sets."""
        builds_quickly = self.machine is not None and len(self.machine.components) <= FEW_COMPONENTS
        if not builds_quickly:
            self._separate()
        failure = BudgetSpent("none was found that answers at the last symbol")
        try:
            self._build()
        except BudgetSpent as error:
            failure = error
        with suppress(BudgetSpent):
            self._build_with_clock()
        if builds_quickly:
            self._separate()
        self._prune()
        if self.question.depth is not None and self._depth > self.question.depth:
            self._learn(self.question.depth)
            self._prune()
        if self.best is None:
            raise failure
        return self.best

    @property
    def _depth(self) -> float:
        return math.inf if self.best is None else _depth_of(self.best)

    @property
    def _needs_only_counts(self) -> bool:
        return self.machine is not None and self.machine.operators == Operators()

    def _offer(self, rules: Rules | None) -> None:
        """Keep these rules if they are shallower than the best, or as shallow and shorter."""
        if rules is not None:
            self.best = min(self.best or rules, rules, key=_rank)

    def _share(self) -> Meter:
        """Return the time for one way. Most is kept for building and proving."""
        seconds = self.meter.seconds_left / 3
        return self.meter.share(seconds if self.best is None else min(seconds, _GLANCE))

    def _build(self) -> None:
        if self.machine is not None and self._depth > self.least:
            meter = self.meter if self.best is None else self._share()
            self._offer(tuple(build(self.machine, meter, first_wins=self.oracle.first_wins)))

    def _build_with_clock(self) -> None:
        """Build again with `mod`, which can save the level of counts that follows a cycle."""
        if self.machine is None or self.question.plain or not self._needs_only_counts:
            return
        meter = self._share()
        if self._depth > max(1, self.least) and (clocked := with_clock(self.machine, meter)):
            rules = tuple(build(clocked, meter, first_wins=self.oracle.first_wins))
            if _depth_of(rules) < self._depth:
                self._offer(self.oracle.proved(lambda: [rules], meter))

    def _separate(self) -> None:
        """Try programs that only ask which subsequences, or which factors, a word has."""
        pairs = cache(partial(separators.close_pairs, self.oracle.machine, self._share()))
        with suppress(BudgetSpent):
            self._try_subsequences(pairs)
            if not self.question.plain:
                self._try_factors(pairs)

    def _try_subsequences(self, pairs: Callable[[], list[Pair]]) -> None:
        """Try subsequences of ever fewer runs. Each run takes a level of depth."""
        if self.machine is None or not self._needs_only_counts:
            return
        if any(len(each.states) > 1 for each in self.machine.components):
            return  # no subsequence follows a word round a loop of several states
        runs = int(min(MAX_SUBSEQUENCE, self._depth_worth_trying()))
        end_token = self.question.end_token
        while runs >= self.least:
            apart = partial(separators.subsequences_apart, runs=runs, end_token=end_token)
            if not self._separates(pairs(), apart):
                return
            runs = int(self._depth) - 1

    def _try_factors(self, pairs: Callable[[], list[Pair]]) -> None:
        """Try factors at the word's end, which take no count, and then factors anywhere."""
        # Where counts alone suffice, `mod` and `prev` are used only to save depth.
        deepest = self._depth - 1 if self._needs_only_counts else self._depth_worth_trying()
        for level in (0, 1):
            if self.least <= level <= deepest:
                modulus = clock_of(self.oracle.machine)
                apart = partial(separators.factors_apart, depth=level, modulus=modulus)
                if self._separates(pairs() + separators.long_pairs(self.oracle), apart):
                    return

    def _depth_worth_trying(self) -> float:
        """Return the best rules' own depth if they are long, and otherwise one less."""
        is_long = self.best is not None and clauses.total_size(self.best) > _SHORT
        return self._depth if is_long else self._depth - 1

    def _separates(self, pairs: list[Pair], apart: Callable[[Pair], set[Pattern]]) -> bool:
        """Return whether the patterns that tell these pairs apart lead to proved rules."""
        meter = self._share()
        rules = self.oracle.proved(Separator(self.oracle, pairs, apart, meter).guesses, meter)
        self._offer(rules)
        return rules is not None

    def _learn(self, deepest: int) -> None:
        """Guess each rule with the search of `learn`, from the oracle's sample."""
        meter = self.meter.share(0.9 * self.meter.seconds_left)  # the rest is for pruning
        fragment = Fragment(deepest, self.question.plain, self.question.end_token)
        rules: list[Clause] = [NEVER] * len(self.oracle.machine.at_end[0])

        def guesses() -> Iterator[Rules]:
            for line, earlier in enumerate(rules):
                data = self._sample(line)
                first = [*range(min(len(data), _SHORTEST)), *data.some_of_each(_EXAMPLES)]
                learner = RuleLearner(data, meter, fragment=fragment, enough=math.inf, first=first)
                rules[line] = learner.rules(start=earlier)[0]
            yield tuple(clauses.with_groups(rules, self.oracle.machine.letters))

        self._offer(self.oracle.proved(guesses, meter))

    def _sample(self, line: int) -> Labelled:
        """Return the oracle's prefixes, the shortest first, with the value of this rule after each.

        Of each group of symbols that act alike, only the first is used.
        """
        oracle = self.oracle
        asked = np.flatnonzero(oracle.asked[:, line]).tolist()
        positions = {oracle.prefix(k): k for k in sorted(asked, key=oracle.at.place.item)}
        alphabet = Alphabet(tuple(group[0] for group in oracle.machine.letters))
        words = [np.array(prefix, np.int32) for prefix in positions]
        return Labelled(alphabet, words, oracle.answers[[*positions.values()], line])

    def _prune(self) -> None:
        if (rules := self.best) is None:
            return
        meter = self._share()

        def guesses() -> Iterator[Rules]:
            half = meter.share(meter.seconds_left / 2)  # the rest is for the proof
            if (shorter := clauses.pruned(rules, self.oracle.fits, half)) != rules:
                yield shorter

        self._offer(self.oracle.proved(guesses, meter))


def _depth_of(rules: Rules) -> int:
    return max(map(clauses.depth, rules))


def _rank(rules: Rules) -> tuple[int, float]:
    return _depth_of(rules), clauses.total_size(rules)

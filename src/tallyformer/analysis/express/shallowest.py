"""The shallowest program that can be found for a machine, and then the shortest.

`building` always works, given time, but it nests counts once for each component. So from the least
depth up, we also guess: by building with `mod`, by `separating`, and by the search that
`learn` uses. Whichever program wins then loses each part that its proof can do without.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from tallyformer.analysis.express.building import FEW_COMPONENTS, build
from tallyformer.analysis.express.checker import Operators
from tallyformer.analysis.express.deciding import clock_of, with_clock
from tallyformer.analysis.express.equivalence_oracle import EquivalenceOracle, Rules
from tallyformer.analysis.express.machine import Machine
from tallyformer.analysis.express.separators import (
    Pair,
    Pattern,
    Separator,
    close_pairs,
    factors_apart,
    long_pairs,
    subsequences_apart,
)
from tallyformer.analysis.search.clauses import (
    ALWAYS,
    NEVER,
    All,
    Between,
    Clause,
    First,
    Letter,
    Some,
    all_of,
    depth,
    rewritten,
    some_of,
    subclauses,
    total_size,
)
from tallyformer.analysis.search.labelled import Labelled
from tallyformer.analysis.search.rule_learner import RuleLearner
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.limits import MAX_SUBSEQUENCE
from tallyformer.core.words import Alphabet

_GLANCE = 2  # seconds for one way to improve on a program that is already there
_SHORT = 15  # of size: such a program is not worth replacing by another of its depth
_SHORTEST, _EXAMPLES = 100, 150  # prefixes that a rule is first learned from; these of each label


@dataclass
class Shallowest:
    oracle: EquivalenceOracle
    machine: Machine | None
    """One that a program can follow, if that is known."""
    plain: bool
    first_wins: bool
    least: int
    """No program is shallower."""
    meter: Meter
    best: Rules | None = None
    """It is right, but only those that the oracle has a proof of may be reported."""

    def find(self, wanted: int | None = None) -> Rules:
        """Return the best rules. All the time is used to reach a depth that is ``wanted``."""
        is_small = self.machine is not None and len(self.machine.components) <= FEW_COMPONENTS
        ways = [self._build, self._build_with_clock]
        ways.insert(len(ways) if is_small else 0, self._separate)
        failure = BudgetSpent("none was found that answers at the last symbol")
        for way in [*ways, self._prune]:
            try:
                way()
            except BudgetSpent as error:
                failure = error if way == self._build else failure
        if wanted is not None and self._depth > wanted:
            self._offer(self._learned(wanted, self.meter.share(0.9 * self.meter.seconds_left)))
            self._prune()
        if self.best is None:
            raise failure
        return self.best

    @property
    def _depth(self) -> float:
        return math.inf if self.best is None else max(map(depth, self.best))

    def _offer(self, rules: Rules | None) -> None:
        offers = [each for each in (self.best, rules) if each is not None]
        self.best = min(offers, key=lambda r: (max(map(depth, r)), total_size(r)), default=None)

    def _share(self) -> Meter:
        """Return the time for one way. Most is kept for building and proving."""
        seconds = self.meter.seconds_left / 3
        return self.meter.share(seconds if self.best is None else min(seconds, _GLANCE))

    def _build(self) -> None:
        if self.machine is not None and self._depth > self.least:
            meter = self.meter if self.best is None else self._share()
            self._offer(tuple(build(self.machine, meter, first_wins=self.first_wins)))

    def _build_with_clock(self) -> None:
        machine, meter = self.machine, self._share()
        if self.plain or machine is None or machine.operators != Operators():
            return
        if self._depth > max(1, self.least) and (clocked := with_clock(machine, meter)):
            rules = tuple(build(clocked, meter, first_wins=self.first_wins))
            if max(map(depth, rules)) < self._depth:
                self._offer(self.oracle.proved(lambda: [rules], meter))

    def _separate(self) -> None:
        """Try subsequences of ever fewer runs, and then factors, while they may beat the best.

        Where counts suffice, `mod` and `prev` must save depth. Subsequences cannot follow a loop.
        """
        machine, oracle, meter = self.machine, self.oracle, self._share()
        is_plain = machine is not None and machine.operators == Operators()
        is_long = total_size(self.best or ()) > _SHORT
        pairs = cache(partial(close_pairs, oracle.machine, meter))

        def gains(pairs: list[Pair], apart: Callable[[Pair], set[Pattern]], time: Meter) -> bool:
            rules = oracle.proved(Separator(oracle, pairs, apart, time).guesses, time)
            self._offer(rules)
            return rules is not None

        if machine and is_plain and all(len(each.states) == 1 for each in machine.components):
            level = int(min(MAX_SUBSEQUENCE, self._depth - (not is_long)))
            while level >= self.least and gains(
                pairs(), partial(subsequences_apart, depth=level), self._share()
            ):
                level, is_long = int(self._depth) - 1, False
        for level in range(self.least, 0 if self.plain else 2):
            if level < self._depth + (is_long and not is_plain):
                apart = partial(factors_apart, depth=level, modulus=clock_of(oracle.machine))
                if gains(pairs() + long_pairs(oracle), apart, self._share()):
                    return

    def _learned(self, deepest: int, meter: Meter) -> Rules | None:
        """Return proved rules from the search of `learn`, which sees one symbol for each letter."""
        oracle, machine = self.oracle, self.oracle.machine
        groups = {group[0]: group for group in machine.letters}
        found: list[Clause] = [NEVER] * len(machine.at_end[0])

        def for_all_symbols(clause: Clause) -> Clause | None:
            if not isinstance(clause, Letter | First):
                return None
            return replace(clause, symbols=sum((groups[each] for each in clause.symbols), ()))

        def guesses() -> Iterator[Rules]:
            for line, rule in enumerate(found):
                asked = np.flatnonzero(oracle.asked[:, line]).tolist()
                ends = {oracle.prefix(k): k for k in sorted(asked, key=oracle.at.place.item)}
                words = [np.array(word, np.int32) for word in ends]
                data = Labelled(Alphabet((*groups,)), words, oracle.answers[[*ends.values()], line])
                first = [*range(min(len(data), _SHORTEST)), *data.some_of_each(_EXAMPLES)]
                found[line] = RuleLearner(
                    data,
                    meter,
                    deepest=deepest,
                    plain=self.plain,
                    enough=math.inf,
                    first=first,
                    best=rule,
                ).rules()[0]
            yield tuple(rewritten(found, for_all_symbols))

        return oracle.proved(guesses, meter)

    def _prune(self) -> None:
        if self.best is not None:
            meter = self._share()
            guesses = partial(_pruned, self.best, self.oracle.fits, meter)
            self._offer(self.oracle.proved(guesses, meter))


def _pruned(rules: Rules, fits: Callable[[Rules], bool], meter: Meter) -> Iterator[Rules]:
    """Give the rules without all the parts that they fit without, if there are any."""
    shortest, pending, tried = rules, _edits(rules), set()
    soon = meter.share(meter.seconds_left / 2)  # the rest is for the proof
    while not soon.spent and (edit := next(pending, None)):
        if edit not in tried:
            tried.add(edit)
            if fits(shorter := tuple(rewritten(shortest, dict([edit]).get))):
                shortest, pending = shorter, _edits(shorter)
    if shortest != rules:
        yield shortest


def _edits(rules: Rules) -> Iterator[tuple[Clause, Clause]]:
    """Give each clause, the deepest first, with a constant for it or with a part left out."""
    for clause in sorted(subclauses(rules), key=depth, reverse=True):
        if isinstance(clause, Between):
            yield from ((clause, ALWAYS), (clause, NEVER))
        elif isinstance(clause, All | Some):
            join = all_of if isinstance(clause, All) else some_of
            for part in clause.parts:
                yield clause, join(each for each in clause.parts if each is not part)

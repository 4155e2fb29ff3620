"""The plans of a repair, and the order in which they are tried. Only `verify` says what worked."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.temporal.program import Program
from tallyformer.trained.repair import means
from tallyformer.trained.repair.descent import Settling, descended, shortfall
from tallyformer.trained.repair.examples import CountSampler, RunSampler, Sampler, WholeSampler
from tallyformer.trained.repair.least_change import lifted
from tallyformer.trained.repair.parameters import Parameters
from tallyformer.trained.repair.prover import Prover
from tallyformer.trained.verify.bands import Regular
from tallyformer.trained.verify.long_words import LongWords
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.report import Verification

_FIRST_LENGTH, _GROWTH = 16, 4  # of the lengths on which margins are lifted, one after the other
_STEPS = 30  # of the least change for one length; it converges in 10 or so, if at all
_DESCENT = 400  # steps of Adam in one go
_LONGEST_WHOLE = 150  # symbols in words whose every place is run; few proofs by places get further
_SHORT = 20  # symbols, up to which proofs by places mostly do, so that no part need be replaced
_FIRST_SHARE = 0.6  # of the time left, for a plan that is not the last
_UNPROVED = 15  # seconds, after which a plan has what it has so far proved, lest it be lost
_IN_PASSING = 5  # seconds for such a proof, or for the first of a settled model, which takes 2


class Attempt(NamedTuple):
    parameters: Parameters
    verification: Verification


Plan = Callable[[Meter], None]


class Search:
    """This holds the best model so far, which is never worse than the one given."""

    def __init__(self, prover: Prover, given: Attempt, progress: Callable[[str], object]) -> None:
        self.prover, self.prefixes, self.progress = prover, prover.prefixes, progress
        self.shortest, self.longest = self.prefixes.shortest(prover.lengths), prover.lengths[-1]
        self.rng = np.random.default_rng([prover.seed, 2])
        self.given = self.best = given
        self.failures = list(filter(None, [given.verification.first_failure]))

    def run(self, meter: Meter, program: Program | None) -> None:
        """Try each plan that suits the model, until one is proved on all the lengths."""
        plans = self._plans(program)
        for number, plan in enumerate(plans, 1):
            share = 1 if number == len(plans) else _FIRST_SHARE
            with suppress(BudgetSpent, Undecided):
                plan(meter.share(share * meter.seconds_left))
            if self.best.verification.proved_to == self.longest:
                return

    def _plans(self, program: Program | None) -> list[Plan]:
        """Return the plans that suit the model and the language, the likeliest first."""
        places = max(_FIRST_LENGTH, self.given.verification.proved_to or 0)
        has_start, original = self.prover.reading.has_start, self.given.parameters
        plain, plans = means.without_positions(original, places, has_start), list[Plan]()
        if self._source(plain).network.sees_only_counts:
            counts = None
            with suppress(Undecided):
                counts = CountSampler(self._source(plain), self.shortest)
            if counts is not None and counts.decide():
                plans.append(partial(self._by_counts, plain))
                if not counts.has_ties:
                    plans.append(partial(self._by_settling, plain, 1, program))
            can_settle = len(plain.model.blocks) > 1 and has_start and _is_regular(self.prefixes)
            if can_settle and not (plans and counts and counts.has_ties):  # no tie ever settles
                plans.insert(0, partial(self._by_settling, plain, 2, program))
        if plans and not plain.replaced:
            return plans
        on_failures = partial(self._on_failures, original if plain.replaced else plain)
        return [on_failures, *plans] if self.longest <= _SHORT else [*plans, on_failures]

    def _by_counts(self, parameters: Parameters, meter: Meter) -> None:
        """Let the first block do all the counting, and lift its margins on ever longer words."""
        parameters = self._with_blocks(parameters, 1)
        examples = CountSampler(self._source(parameters), self.shortest, self.failures)
        self._on_ever_longer(parameters, examples, self.longest, meter)

    def _on_failures(self, parameters: Parameters, meter: Meter) -> None:
        """Keep every part of the model, and lift its margins as far as proofs by places get."""
        source = self._source(parameters)
        examples = WholeSampler(source, self.shortest, self.failures, self.prover.words)
        longest = min(self.given.verification.lengths[-1], max(_LONGEST_WHOLE, self.shortest))
        self._on_ever_longer(parameters, examples, longest, meter)

    def _on_ever_longer(
        self, parameters: Parameters, examples: Sampler, longest: int, meter: Meter
    ) -> None:
        """Have the last model of `_stages` proved, and start again with any word that it fails."""
        while True:
            reached, proved_at, work = 0, meter.seconds, meter.share(meter.seconds_left / 2)
            with suppress(BudgetSpent):
                for reached, parameters in self._stages(parameters, examples, longest, work):  # noqa: B020
                    is_further = reached > (self.best.verification.proved_to or 0)
                    if reached < longest and is_further and meter.seconds > proved_at + _UNPROVED:
                        self._proved(parameters, meter.share(_IN_PASSING), 0)
                        proved_at = meter.seconds
            was_cut_short = work.spent
            if reached <= (self.best.verification.proved_to or 0):
                return
            result = self._proved(parameters, meter, reached)
            if result.fails_at is None or (result.fails_at > reached and not was_cut_short):
                return

    def _stages(
        self, parameters: Parameters, examples: Sampler, longest: int, meter: Meter
    ) -> Iterator[tuple[int, Parameters]]:
        """Yield ever greater lengths, each with parameters that have margins enough up to it.

        Where a length cannot be reached, it goes on in shorter strides.
        """
        growth, reached = _GROWTH if isinstance(examples, CountSampler) else _GROWTH**0.3, 0
        length = min(longest, max(_FIRST_LENGTH, self.shortest))
        while length > reached and length >= self.shortest:
            self.progress(f"lifting the margins on words of up to {length:,} symbols")
            if better := _mended(parameters, examples, length, meter):
                reached, parameters = length, better
                yield reached, parameters
            else:
                growth **= 0.5
            length = min(longest, int(growth * reached)) if reached else length // 2

    def _by_settling(
        self, parameters: Parameters, mixing: int, program: Program | None, meter: Meter
    ) -> None:
        """Train so many blocks on long words, until the first gives the same at any length."""
        parameters = self._with_blocks(parameters, mixing)
        source, longest = self._source(parameters), 2 * self.longest  # with room to spare
        kind = CountSampler if mixing == 1 else RunSampler
        examples = kind(source, self.shortest, self.failures)
        for effort in (2**k for k in itertools.count()):
            self.progress(f"settling the first block on words of up to {self.longest:,} symbols")
            steps, loss = effort * _DESCENT, Settling(source.network, program, effort)
            parameters = descended(parameters, examples, longest, steps, meter, loss)
            if self._proved(parameters, meter.share(effort * _IN_PASSING), self.longest):
                return

    def _proved(self, parameters: Parameters, meter: Meter, mendable: int) -> Verification:
        """Return what `verify` says of the model, and keep it if it is the best so far.

        That is one that is proved further, and is not known to fail sooner.
        """
        self.progress("proving")
        result, best = self.prover(parameters.model, meter, mendable), self.best.verification
        if (word := result.first_failure) is not None:
            self.failures.append(word)
        new, old = (np.inf if x.fails_at is None else x.fails_at for x in (result, best))
        if (result.proved_to or 0) > (best.proved_to or 0) and new >= old:
            self.best = Attempt(parameters, result)
        if result.was_interrupted:
            raise KeyboardInterrupt
        return result

    def _with_blocks(self, parameters: Parameters, mixing: int) -> Parameters:
        examples = WholeSampler(self._source(parameters), self.shortest, (), self.prover.words)
        words = examples.drawn(max(2 * _FIRST_LENGTH, self.shortest), 4 * examples.batch)
        return means.with_blocks(parameters, mixing, examples.source.network, words)

    def _source(self, parameters: Parameters) -> LongWords:
        return LongWords(Network(parameters.model, self.prover.reading), self.prefixes, self.rng)


def _mended(
    parameters: Parameters, examples: Sampler, length: int, meter: Meter
) -> Parameters | None:
    """Return the least change for this length, after ever more descent if there is none nearby."""
    for steps in (0, _DESCENT, 3 * _DESCENT):
        if steps:
            parameters = descended(parameters, examples, length, steps, meter, shortfall)
        if better := lifted(parameters, examples, length, _STEPS, meter):
            return better
    return None


def _is_regular(prefixes: Prefixes) -> bool:
    try:
        Regular(prefixes)
    except Undecided:
        return False
    return True

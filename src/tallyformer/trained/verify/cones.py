"""The cones that hold the prefixes of a language, and a model's margins at points of them.

This is for a model without positions, in which only the first block's heads see other places.
`checker` passes the cones that are found, before any is used. A proof does rest on their table, on
the question that each is asked, and on the cones added for the empty word or first symbols.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.counters.cells import Configuration
from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.counters.linear_sets import LinearSet, successors
from tallyformer.core.limits import MAX_LINEAR_SETS
from tallyformer.core.runs import Runs
from tallyformer.core.words import Lengths
from tallyformer.runtime.weighted import ByCounts
from tallyformer.trained.verify import checker
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes, Wanted
from tallyformer.trained.verify.regions import Cones
from tallyformer.transformer.weights import Array

_ORDERS = 120  # of a word's runs, that are tried for the plainest: all, for five symbols


class Cone(NamedTuple):
    words: LinearSet
    last: int | None
    """The last symbol, or None where the model is read at another token."""
    wanted: Wanted


class Counting:
    """This holds the cones of one question, and runs the model at points of them."""

    def __init__(self, network: Network, prefixes: Prefixes) -> None:
        self.network, self.prefixes = network, prefixes
        self.cones = list(self._checked_cones())
        self.table = self._table()

    def _question(self, now: Configuration, symbol: int) -> tuple[int | None, Wanted] | None:
        if not self.prefixes.is_asked(now):
            return None
        last = None if self.network.reading.is_closed else symbol
        return last, self.prefixes.wanted(now)

    def _checked_cones(self) -> Iterator[Cone]:
        prefixes, machine, reading = self.prefixes, self.prefixes.machine, self.network.reading
        found: dict[tuple[int | None, Wanted], list[LinearSet]] = {}
        for source, symbol in itertools.product(prefixes.sets, range(machine.symbols)):
            for new in successors(machine, source, symbol):
                if (question := self._question(new.configuration, symbol)) is not None:
                    own = found.setdefault(question, [])
                    if not any(old.has_counts_of(new) for old in own):
                        own[:] = [*(old for old in own if not new.has_counts_of(old)), new]
        cones = [Cone(words, *question) for question, own in found.items() for words in own]
        if len(cones) > MAX_LINEAR_SETS:
            raise Undecided("its prefixes have too many kinds of counts")
        claimed: list[tuple[Hashable, checker.Vectors]] = [
            ((last, wanted), checker.Vectors(x.counts, tuple(p.counts for p in x.periods)))
            for x, last, wanted in cones
        ]
        checker.require_cones(machine, prefixes.sets, self._question, claimed)
        yield from cones

        empty = LinearSet((0,) * machine.symbols, machine.start, (), ((),), None)
        is_read = reading.has_start or reading.is_closed
        if is_read and prefixes.asks_empty_word:
            yield Cone(empty, None, prefixes.wanted(machine.start))
        if not is_read and prefixes.forbids:  # such a model is asked after any first symbol
            for symbol in range(machine.symbols):
                [first] = successors(machine, empty, symbol)
                yield Cone(first, symbol, prefixes.wanted(first.configuration))

    def _table(self) -> Cones:
        symbols, kinds = self.prefixes.machine.symbols, len(self.network.kinds[0])
        axes = 1 + max((len(cone.words.periods) for cone in self.cones), default=0)
        bases = np.ones((len(self.cones), kinds), np.int64)
        periods = np.zeros((len(self.cones), axes, kinds), np.int64)
        for number, (words, _, _) in enumerate(self.cones):
            bases[number, :symbols] = words.counts
            for axis, period in enumerate(words.periods):
                periods[number, axis, :symbols] = period.counts
        lasts = np.array([symbols if cone.last is None else cone.last for cone in self.cones])
        wanted = np.array([cone.wanted for cone in self.cones])
        return Cones(bases, periods, lasts, wanted, kinds - symbols)

    def lengths(self, cones: Lengths, multiples: Lengths) -> Lengths:
        return np.asarray(self.table.counts(cones, multiples).sum(axis=1) - self.table.markers)

    def answers(self, cones: Lengths, multiples: Lengths, single: bool = False) -> Array:
        """Return the margin of each answer at each point, in float64 or else float32."""
        counts = self.table.counts(cones, multiples)
        model = self.network.in_float32 if single else self.network.model
        run = ByCounts(self.network.kinds, self.table.lasts[cones], counts)
        logits = run.logits(model)[run.queries]
        return self.network.reading.margins(logits, self.table.wanted[cones])

    def margins(self, cones: Lengths, multiples: Lengths, single: bool = False) -> Array:
        """Return the margin at each point."""
        return np.asarray(self.answers(cones, multiples, single).min(axis=1))

    def extremes(self, lengths: Lengths, rng: np.random.Generator) -> tuple[Lengths, Lengths]:
        """Return points of about these lengths: on each edge of each cone, and inside it."""
        sizes = self.table.periods.sum(axis=2)
        cones, axes = np.nonzero(sizes)
        shares = np.eye(sizes.shape[1])[axes]
        inside = np.flatnonzero((sizes > 0).sum(axis=1) > 1)
        cones = np.tile(np.concatenate([cones, inside, inside]), len(lengths))
        mixed = rng.random((len(lengths), 2 * len(inside), sizes.shape[1])) ** 4
        shares = np.concatenate([np.tile(shares, (len(lengths), 1, 1)), mixed], axis=1)
        shares = shares.reshape(len(cones), sizes.shape[1]) * (sizes[cones] > 0)
        base = self.table.bases[cones].sum(axis=1) - self.table.markers
        room = np.repeat(lengths, len(cones) // len(lengths)) - base
        scale = room / (shares * sizes[cones]).sum(axis=1)
        multiples = np.floor(shares * scale[:, None] + 1e-9).astype(np.int64)
        return cones[room >= 0], multiples[room >= 0]

    def word(self, cone: int, multiples: Lengths) -> Runs:
        return self.cones[cone].words.word(multiples.tolist())

    def plainest_word(self, cone: int, multiples: Lengths) -> Runs | None:
        """Return a word with few runs that has the point's counts, last symbol and answer."""
        _, last, wanted = self.cones[cone]
        [counts] = self.table.counts(np.array([cone]), multiples[None])
        counts = counts[: self.prefixes.machine.symbols].tolist()
        ending = [] if last is None else [((last,), 1)]
        runs = [((symbol,), count - (symbol == last)) for symbol, count in enumerate(counts)]
        orders = itertools.islice(itertools.permutations(run for run in runs if run[1]), _ORDERS)
        words = [Runs.of([*order, *ending]) for order in orders] + [self.word(cone, multiples)]
        for word in sorted(words, key=lambda each: each.changes):
            now = self.prefixes.machine.after(word)
            is_asked = self.prefixes.is_asked(now) or len(word) <= 1
            if is_asked and self.prefixes.wanted(now) == wanted:
                return word
        return None

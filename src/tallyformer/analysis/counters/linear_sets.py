"""The counts of all the prefixes in each cell of a machine, as finitely many linear sets.

A *linear set* is a base, plus any whole multiples of some *periods*. With balanced brackets, the
prefixes at depth 1 have the counts (1, 0) + u·(1, 1). This search follows the machine from its
start, and makes a period of each loop that can be repeated. Nothing trusts it: see the checker in
`trained.verify`.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tallyformer.analysis.counters.cells import CellMachine, Configuration, Vector, masked, plus
from tallyformer.analysis.counters.futures import Undecided
from tallyformer.core.limits import MAX_LINEAR_SETS, MAX_PERIODS
from tallyformer.core.runs import Runs

_MOST_ALIKE = 200  # sets in one cell, each of which every new one is compared with


@dataclass(frozen=True)
class Period:
    counts: Vector
    """Of each symbol."""
    counters: Vector
    insertions: tuple[tuple[int, Vector], ...] = field(default=(), compare=False)
    """How a word gains it: each is the number of a segment, and a motif to put after that."""


@dataclass(frozen=True, eq=False)
class LinearSet:
    """Some prefixes that are all in one cell."""

    counts: Vector
    """Of each symbol, in the base."""
    configuration: Configuration
    """After the base."""
    periods: tuple[Period, ...]
    segments: tuple[Vector, ...]
    """A word that has the base's counts, in parts."""
    parent: LinearSet | None
    """The set that it was one symbol before."""

    def word(self, multiples: Sequence[int]) -> Runs:
        """Return a word that has the counts of the base and so many of each period."""
        parts = [[(segment, 1)] for segment in self.segments]
        for period, times in zip(self.periods, multiples, strict=False):
            for number, motif in period.insertions:
                parts[number].append((motif, times))
        return Runs.of(itertools.chain(*parts))

    def without(self, period: Period) -> LinearSet:
        """Return the part of the set that has none of this period."""
        return replace(self, periods=tuple(each for each in self.periods if each is not period))

    def with_one(self, period: Period) -> LinearSet:
        """Return the other part, which has at least one."""
        segments, (control, counters) = list(self.segments), self.configuration
        for number, motif in period.insertions:
            segments[number] += motif
        return replace(
            self,
            counts=plus(self.counts, period.counts),
            configuration=Configuration(control, plus(counters, period.counters)),
            segments=tuple(segments),
        )

    def has_counts_of(self, other: LinearSet) -> bool:
        """Return True only if each of the other's counts is among its own."""
        own = tuple(period.counts for period in self.periods)
        needed = [plus(other.counts, self.counts, -1), *(x.counts for x in other.periods)]
        return all(_is_sum(vector, own, len(vector)) for vector in needed)

    def contains(self, other: LinearSet) -> bool:
        """Return the same, where the counters must agree too."""
        gap = plus(other.counts, self.counts, -1)
        if min(gap) < 0:
            return False
        own = tuple(period.counts + period.counters for period in self.periods)
        gap += plus(other.configuration.counters, self.configuration.counters, -1)
        needed = [gap, *(period.counts + period.counters for period in other.periods)]
        return all(_is_sum(vector, own, len(self.counts)) for vector in needed)


@lru_cache(maxsize=1 << 16)
def _is_sum(vector: Vector, periods: tuple[Vector, ...], symbols: int) -> bool:
    """Return whether the vector is a sum of multiples of the periods. Counts come first in each."""
    while periods and min(vector[:symbols]) >= 0:
        if _is_sum(vector, periods[1:], symbols):
            return True
        vector = plus(vector, periods[0], -1)
    return not any(vector)


def linear_sets(machine: CellMachine, goes_on: Callable[[Configuration], bool]) -> list[LinearSet]:
    """Return sets that hold every prefix, as long as it ``goes_on``, or raise `Undecided`."""
    found: dict[Configuration, list[LinearSet]] = defaultdict(list)
    order, pending = itertools.count(), list[tuple[int, int, int, LinearSet]]()

    def offer(new: LinearSet) -> bool:
        own = found[machine.cell(new.configuration)]
        if any(old.contains(new) for old in own):
            return False
        own[:] = [*(old for old in own if not new.contains(old)), new]
        heapq.heappush(pending, (sum(new.counts), -len(new.periods), number := next(order), new))
        if number > MAX_LINEAR_SETS or len(new.periods) > MAX_PERIODS or len(own) > _MOST_ALIKE:
            raise Undecided("its prefixes have too many kinds of counts")
        return True

    offer(LinearSet((0,) * machine.symbols, machine.start, (), ((),), None))
    while pending:
        *_, source = heapq.heappop(pending)
        for symbol in range(machine.symbols):
            if source not in found[machine.cell(source.configuration)]:
                break  # a larger set has taken its place
            for piece in successors(machine, source, symbol):
                if goes_on(piece.configuration) and offer(piece):
                    any(map(offer, _accelerated(machine, piece)))
    return [each for own in found.values() for each in own]


def successors(machine: CellMachine, source: LinearSet, symbol: int) -> Iterator[LinearSet]:
    """Yield the set's prefixes with one more symbol, as sets that each lie in one cell."""
    kept = machine.move(source.configuration, symbol).kept
    unit = tuple(int(each == symbol) for each in range(machine.symbols))
    pending = [
        LinearSet(
            plus(source.counts, unit),
            machine.step(source.configuration, symbol),
            tuple(replace(x, counters=masked(x.counters, kept)) for x in source.periods),
            (*source.segments, (symbol,)),
            source,
        )
    ]
    for piece in pending:
        sides = machine.sides(piece.configuration)
        leaving = (x for x in piece.periods if not _stays(x.counters, sides))
        if (period := next(leaving, None)) is None:
            yield piece
        else:
            pending += [piece.without(period), piece.with_one(period)]


def _stays(gain: Vector, sides: Vector) -> bool:
    """Return whether adding this moves counters only further away from their windows."""
    return all(added == 0 or added * side > 0 for added, side in zip(gain, sides, strict=True))


def _accelerated(machine: CellMachine, end: LinearSet) -> Iterator[LinearSet]:
    """Yield each earlier set of the same cell, with the loop from it to here as one more period."""
    cell, start = machine.cell(end.configuration), end.parent
    steady = machine.sides(end.configuration)  # of the counters that keep to one side in the loop
    while start is not None:
        sides = machine.sides(start.configuration)
        steady = tuple(x if x == y else 0 for x, y in zip(steady, sides, strict=True))
        gain = plus(end.configuration.counters, start.configuration.counters, -1)
        if machine.cell(start.configuration) == cell and _stays(gain, steady):
            last = len(start.segments) - 1
            motifs = [
                new[len(old) :] for old, new in zip(start.segments, end.segments, strict=False)
            ]
            is_local = not any(motifs)  # otherwise the loop draws on the periods of its start
            motifs[last] += sum(end.segments[last + 1 :], ())
            insertions = tuple((number, motif) for number, motif in enumerate(motifs) if motif)
            loop = Period(plus(end.counts, start.counts, -1), gain, insertions)
            kept = [period for period in start.periods if _stays(period.counters, steady)]
            if is_local or len(kept) == len(start.periods):
                yield replace(start, periods=_irredundant([*kept, loop]))
        start = start.parent


def _irredundant(periods: list[Period]) -> tuple[Period, ...]:
    """Return the periods without those that are sums of others."""
    for period in periods[::-1]:
        others = [each for each in periods if each is not period]
        vectors = tuple(each.counts + each.counters for each in others)
        if _is_sum(period.counts + period.counters, vectors, len(period.counts)):
            periods = others
    return tuple(periods)

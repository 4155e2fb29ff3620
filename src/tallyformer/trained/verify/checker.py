"""The checks that the searches' sets hold every prefix. A proof by counts rests on these alone.

A set is here just a base and some periods, each a vector: the counts of the symbols, and then the
machine's counters. By induction on the length, sets hold every prefix if one holds the empty word,
and each holds only prefixes that are again in some set after any symbol.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tallyformer.analysis.counters.cells import CellMachine, Configuration, Vector
from tallyformer.analysis.counters.linear_sets import LinearSet

Edges = dict[Configuration, list[set[Configuration]]]
"""By cell and symbol, the cells that follow. None do where some prefix does not go on."""


class Rejected(AssertionError):
    """A search claimed something that is not so, which is a fault in Tallyformer."""


class Vectors(NamedTuple):
    """The base, plus any whole multiples of the periods."""

    base: Vector
    periods: tuple[Vector, ...]

    def split(self, period: Vector) -> tuple[Vectors, Vectors]:
        """Return the part with none of this period, and the part with at least one."""
        others = tuple(each for each in self.periods if each != period)
        return Vectors(self.base, others), Vectors(_sum(self.base, period), self.periods)

    def holds(self, other: Vectors, symbols: int) -> bool:
        """Return True only if each of the other's vectors is one of its own."""
        needed = (_sum(other.base, self.base, -1), *other.periods)
        return all(_is_made_of(vector, self.periods, symbols) for vector in needed)


def _sum(first: Vector, second: Vector, times: int = 1) -> Vector:
    return tuple(x + times * y for x, y in zip(first, second, strict=True))


@lru_cache(maxsize=1 << 16)
def _is_made_of(vector: Vector, periods: tuple[Vector, ...], symbols: int) -> bool:
    if not periods or not any(vector):
        return not any(vector)
    most = min(x // y for x, y in zip(vector, periods[0][:symbols], strict=False) if y > 0)
    rests = (_sum(vector, periods[0], -times) for times in range(most, -1, -1))
    return any(_is_made_of(rest, periods[1:], symbols) for rest in rests)


def _plain(found: LinearSet) -> Vectors:
    periods = tuple(period.counts + period.counters for period in found.periods)
    return Vectors(found.counts + found.configuration.counters, periods)


def _leaving(machine: CellMachine, base: Configuration, own: Vectors) -> Vector | None:
    """Return a period that can take the set out of its base's cell, if there is one."""
    for period in own.periods:
        for added, side in zip(period[machine.symbols :], machine.sides(base), strict=True):
            if added != 0 and added * side <= 0:
                return period
    return None


def after(
    machine: CellMachine, source: LinearSet, symbol: int
) -> Iterator[tuple[Configuration, Vectors]]:
    """Yield all of a set's prefixes with one more symbol, in parts that each have one cell."""
    control, added, kept = machine.move(source.configuration, symbol)
    step = tuple(int(each == symbol) for each in range(machine.symbols)) + added
    kept = (1,) * machine.symbols + kept

    def still(vector: Vector) -> Vector:
        return tuple(x if keep else 0 for x, keep in zip(vector, kept, strict=True))

    base, periods = _plain(source)
    parts = [Vectors(still(_sum(base, step)), tuple(map(still, periods)))]
    for part in parts:
        now = Configuration(control, part.base[machine.symbols :])
        if (period := _leaving(machine, now, part)) is None:
            yield machine.cell(now), part
        else:
            parts += part.split(period)


def checked_edges(
    machine: CellMachine, goes_on: Callable[[Configuration], bool], sets: Sequence[LinearSet]
) -> Edges:
    """Return how the cells follow each other, if the sets hold every prefix that goes on."""
    by_cell: dict[Configuration, list[Vectors]] = defaultdict(list)
    for each in sets:
        if _leaving(machine, each.configuration, _plain(each)) is not None:
            raise Rejected("a linear set does not lie in one cell")
        by_cell[machine.cell(each.configuration)].append(_plain(each))

    def require(cell: Configuration, part: Vectors) -> None:
        if not any(each.holds(part, machine.symbols) for each in by_cell.get(cell, ())):
            raise Rejected("the linear sets leave out a prefix")

    empty_word = Vectors((0,) * machine.symbols + machine.start.counters, ())
    require(machine.cell(machine.start), empty_word)
    edges: Edges = {cell: [set() for _ in range(machine.symbols)] for cell in by_cell}
    for each in sets:
        for symbol, targets in enumerate(edges[machine.cell(each.configuration)]):
            for cell, part in after(machine, each, symbol):
                targets.add(cell)
                if goes_on(cell):
                    require(cell, part)
    return edges


def require_cones(
    machine: CellMachine,
    sets: Sequence[LinearSet],
    question: Callable[[Configuration, int], Hashable | None],
    cones: Sequence[tuple[Hashable, Vectors]],
) -> None:
    """Refuse cones that leave out the counts of some prefix, apart from the empty one.

    ``question`` says, from a cell and the last symbol, what the model is asked and should answer,
    or None if it is not asked. A cone covers only prefixes that have its own question.
    """
    symbols, by_question = machine.symbols, defaultdict(list)
    for asked, cone in cones:
        by_question[asked].append(cone)

    for each in sets:
        for symbol in range(symbols):
            for cell, (base, periods) in after(machine, each, symbol):
                if (asked := question(cell, symbol)) is None:
                    continue
                counts = Vectors(base[:symbols], tuple(period[:symbols] for period in periods))
                if not any(cone.holds(counts, symbols) for cone in by_question[asked]):
                    raise Rejected("the cones leave out a prefix")

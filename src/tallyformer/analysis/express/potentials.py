"""The counts that stay bounded while a word stays inside one component.

Sort the component's edges into kinds that formulas can already tell apart, and give each kind a
weight. The running total stays bounded exactly if every cycle weighs 0, and is then a function of
the state: its *height*. Those are linear equations in the weights, solved here exactly.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tallyformer.analysis.express.machine import Edge
from tallyformer.core.budget import Meter

Sum = dict[int, int | Fraction]
"""A linear combination of the weights, by the numbers of their kinds. No entry is 0."""


class Potential(NamedTuple):
    """One solution. Each edge's weight is the height of its target less that of its source."""

    heights: dict[int, int]
    weights: list[int]


def refined(edges: Sequence[Edge], labels: dict[int, Hashable], meter: Meter) -> list[list[int]]:
    """Return the classes of a component's states that bounded counts cannot split any further.

    At first states are sorted by their labels. Each split makes more kinds, and so more counts.
    """
    classes = _grouped(labels)
    while len(classes) < len(labels):
        class_of = {state: number for number, each in enumerate(classes) for state in each}
        kinds = [(class_of[edge.source], edge.letter) for edge in edges]
        heights = Potentials(edges, kinds, meter).heights
        finer = _grouped({q: (class_of[q], frozenset(heights[q].items())) for q in heights})
        if len(finer) == len(classes):
            break
        classes = finer
    return classes


def _grouped(labels: dict[int, Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for state in sorted(labels):
        groups[labels[state]].append(state)
    return list(groups.values())


class Potentials:
    """All the solutions for one component, by Gaussian elimination.

    Each edge must start where the first one starts, or where an earlier one ends.
    """

    def __init__(self, edges: Sequence[Edge], kinds: Sequence[Hashable], meter: Meter) -> None:
        self._edges, self._meter = edges, meter
        self._solved: dict[int, Sum] = {}  # weights that the cycles fix, in terms of the free ones
        numbers: dict[Hashable, int] = {}
        paths: dict[int, Sum] = {edges[0].source: {}}
        for (source, _, target), kind in zip(edges, kinds, strict=True):
            paths[source] = self._reduced(paths[source])
            path = _plus(paths[source], {numbers.setdefault(kind, len(numbers)): 1}, 1)
            if target in paths:
                self._require_zero(_plus(path, paths[target], -1))
            else:
                paths[target] = path
        self.heights = {state: self._reduced(path) for state, path in paths.items()}
        """By state, its height in the free weights. No solution tells equal ones apart."""

    def basis(self) -> Iterator[Potential]:
        """Give, for each free weight, the least whole solution with the other free ones at 0."""
        for free in sorted({kind for height in self.heights.values() for kind in height}):
            self._meter.spend()
            exact = {state: height.get(free, 0) for state, height in self.heights.items()}
            scale = math.lcm(*(value.denominator for value in exact.values()))
            heights = {state: int(value * scale) for state, value in exact.items()}
            yield Potential(heights, [heights[e.target] - heights[e.source] for e in self._edges])

    def _reduced(self, total: Sum) -> Sum:
        """Return the sum in terms of the free weights."""
        self._meter.spend()
        result = {kind: a for kind, a in total.items() if kind not in self._solved}
        for kind in total.keys() & self._solved.keys():
            _add(result, self._solved[kind], total[kind])
        return result

    def _require_zero(self, cycle: Sum) -> None:
        """Solve "this cycle weighs 0" for one more weight, unless that follows already."""
        if not (cycle := self._reduced(cycle)):
            return
        pivot = max(cycle)
        leading = cycle.pop(pivot)
        factor = -leading if abs(leading) == 1 else Fraction(-1) / leading  # integers are quicker
        value = _plus({}, cycle, factor)
        for other in self._solved.values():
            if pivot in other:
                _add(other, value, other.pop(pivot))
        self._solved[pivot] = value


def _plus(left: Sum, right: Sum, factor: int | Fraction) -> Sum:
    result = dict(left)
    _add(result, right, factor)
    return result


def _add(total: Sum, more: Mapping[int, int | Fraction], factor: int | Fraction) -> None:
    for kind, a in more.items():
        total[kind] = total.get(kind, 0) + factor * a
        if not total[kind]:
            del total[kind]

"""The search for a depth that no program can go below. `depth_checker` has the argument.

Phrases are numbered, and a set of them is a bit mask. Each round takes one more walk from every
place that the last round reached, and notes which phrases could be repeated on the way.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import networkx
import numpy as np

from tallyformer.analysis.express.depth_checker import LowerBound
from tallyformer.analysis.express.machine import Letters, Machine
from tallyformer.analysis.express.stable import Maps, idle_of, letter_maps, levels
from tallyformer.core.budget import BudgetSpent, Meter

# More of each of these raised no bound on the published expressions or automata.
_LONGEST_ROOT, _IDLES, _COPIES = 4, 12, 60  # of idle words
_PIECES = 32  # that go with one idle word, unless they are single letters
_CYCLES = 24
_PLACES = 20_000  # in one round


class _Place(NamedTuple):
    state: int
    remaining: int
    """The phrases for which all formulas up to the depth so far are still."""
    start: int
    walks: tuple[tuple[int, ...], ...]


def highest_floor(machine: Machine, plain: bool, meter: Meter) -> LowerBound | None:
    """Return the highest floor that is found in the time, or None if depth 0 is not ruled out.

    Unless ``plain``, the machine must give its answers at an end token.
    """
    best = None
    with suppress(BudgetSpent):
        for idle, pieces, maps in _alphabets(machine, plain):
            for floor in _Walks(machine, idle, pieces, maps, meter).floors():
                best = floor if best is None or floor.depth > best.depth else best
    return best


def _alphabets(machine: Machine, plain: bool) -> Iterator[tuple[Letters, list[Letters], Maps]]:
    """Give idle words, each with its pieces and their maps."""
    letters = letter_maps(machine, range(len(machine.moves)))
    if plain:
        yield (), [(letter,) for letter in range(len(letters))], letters
        return
    sinks = {state for state, row in enumerate(machine.moves) if {*row} == {state}}
    seen: list[bytes] = []
    for words, maps in itertools.islice(levels(letters), _LONGEST_ROOT):
        for idle in filter(None, map(idle_of, words, maps, itertools.repeat(_COPIES))):
            key = idle.padding[maps].tobytes()
            if key not in seen and len(seen) < _IDLES and (idle.fixed - sinks or not idle.root[1:]):
                seen.append(key)
                yield idle.word, [*map(idle.after, words)], idle.padding[maps]
        if len(words) * len(letters) > _PIECES:
            return


class _Walks:
    def __init__(
        self, machine: Machine, idle: Letters, pieces: list[Letters], maps: Maps, meter: Meter
    ) -> None:
        self.machine, self.meter, self.idle = machine, meter, idle
        self.outside = len(machine.moves)
        self.first_edges = {edge.target: edge for edge in reversed(machine.edges)}
        """By state, the last edge of a shortest word to it that is not empty."""
        self.numbers = [*((k,) for k in range(len(pieces))), *_cycles(maps)]
        self.phrases = [tuple(machine.spelled(pieces[k]) for k in each) for each in self.numbers]
        self.moves = [_composed(maps, each).tolist() for each in self.numbers]
        self.loops = [
            sum(1 << k for k, row in enumerate(self.moves) if row[state] == state)
            for state in range(self.outside)
        ]
        self.idling = _composed(letter_maps(machine, range(self.outside)), idle).tolist()
        self.agreeing: set[tuple[int, int]] = set()

    def floors(self) -> Iterator[LowerBound]:
        """Give floors of depth 1, 2 and so on, for as long as there are any."""
        yield from itertools.islice(self._needing_a_count(), 1)
        everything = (1 << len(self.phrases)) - 1
        starts = {self.idling[state]: state for state in self.first_edges}
        places = [_Place(q, everything, at, ()) for q, at in starts.items() if q != self.outside]
        while floor := next(self._needing_order(places), None):
            yield floor
            places = self._walked(places)

    def _needing_a_count(self) -> Iterator[LowerBound]:
        idle, machine = self.machine.spelled(self.idle), self.machine
        for _, letter, target in [] if idle else machine.edges_from(0):
            if machine.answers[target][letter] not in (None, machine.answers[0][letter]):
                yield LowerBound(
                    (), (), None, ((), (machine.spelled([letter]),)), machine.spelled([letter])
                )
        for state, k in itertools.product(self.first_edges, range(len(self.phrases))):
            if (suffix := self._suffix(self.idling[state], self.moves[k][state])) is not None:
                yield LowerBound(
                    idle, self._prefix(state), None, ((idle,), self.phrases[k]), suffix
                )

    def _needing_order(self, places: list[_Place]) -> Iterator[LowerBound]:
        for state, remaining, start, walks in places:
            self.meter.spend()
            for u, v in itertools.combinations(_members(remaining), 2):
                one, other = self.moves[u], self.moves[v]
                if (suffix := self._suffix(other[one[state]], one[other[state]])) is not None:
                    idle, pair = self.machine.spelled(self.idle), (self.phrases[u], self.phrases[v])
                    spelled = [[self.phrases[k] for k in walk] for walk in walks]
                    yield LowerBound(
                        idle, self._prefix(start) + idle, spelled, pair, suffix, self.phrases
                    )

    def _walked(self, places: list[_Place]) -> list[_Place]:
        """Return where one more walk can lead, but for places that another one includes."""
        seen: dict[int, list[tuple[int, int]]] = defaultdict(list)
        queue: list[tuple[_Place, int, int, tuple[int, ...]]] = []

        def visit(place: _Place, state: int, repeated: int, walk: tuple[int, ...]) -> None:
            if state == self.outside or not place.remaining & ~self.loops[state]:
                return
            repeated |= self.loops[state] & place.remaining
            if all(place.remaining & ~a or repeated & ~b for a, b in seen[state]):
                seen[state].append((place.remaining, repeated))
                queue.append((place, state, repeated, walk))

        for place in sorted(places, key=lambda each: -each.remaining.bit_count()):
            visit(place, place.state, 0, ())
        spanned, reached = cache(self._spanned), []
        for place, state, repeated, walk in itertools.islice(queue, _PLACES):
            self.meter.spend()
            remaining = repeated if place.walks else spanned(repeated)
            if remaining.bit_count() > 1:
                reached.append(_Place(state, remaining, place.start, (*place.walks, walk)))
            for k in _members(place.remaining):
                visit(place, self.moves[k][state], repeated, (*walk, k))
        return reached

    def _spanned(self, repeated: int) -> int:
        """Return the phrases whose counts of pieces are sums of multiples of those of these."""
        width = len(self.numbers)
        counts = np.array([np.bincount(each, minlength=width) for each in self.numbers], float)
        basis = counts[_members(repeated)]
        misses = abs(counts - counts @ np.linalg.pinv(basis, 1e-9) @ basis).max(axis=1)
        return sum(1 << k for k in np.flatnonzero(misses < 1e-9).tolist())

    def _suffix(self, one: int, other: int) -> tuple[str, ...] | None:
        if one == other or self.outside in (one, other):
            return None
        seen = set(self.agreeing)
        if (suffix := self.machine.telling_suffix((one, other), seen, self.meter)) is None:
            self.agreeing = seen
        return suffix

    def _prefix(self, state: int) -> tuple[str, ...]:
        source, letter, _ = self.first_edges[state]
        return self.machine.prefix(source) + self.machine.spelled([letter])


def _cycles(maps: Maps) -> list[Letters]:
    """Return shortest cycles through the first edges that lie on one of two or more pieces."""
    graph = networkx.DiGraph()
    for piece, row in enumerate(maps.tolist()):
        graph.add_edges_from((*edge, {"piece": piece}) for edge in enumerate(row))
    parts = networkx.strongly_connected_components(graph)
    part_of = {state: number for number, part in enumerate(parts) for state in part}
    inner = (
        (source, piece, target)
        for source, row in enumerate(maps.T.tolist())
        for piece, target in enumerate(row)
        if source != target and part_of[source] == part_of[target]
    )
    cycles: dict[Letters, None] = {}
    for source, piece, target in itertools.islice(inner, 4 * _CYCLES):
        back = itertools.pairwise(networkx.shortest_path(graph, target, source))
        cycles[(piece, *(graph.edges[edge]["piece"] for edge in back))] = None
    return sorted(cycles, key=len)[:_CYCLES]


def _composed(maps: Maps, word: Letters) -> Maps:
    result = np.arange(maps.shape[1], dtype=np.int32)
    for letter in word:
        result = maps[letter][result]
    return result


def _members(mask: int) -> list[int]:
    return [k for k in range(mask.bit_length()) if mask >> k & 1]

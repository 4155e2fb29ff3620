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

# More of any of these raised no bound on the published expressions or automata.
_LONGEST_ROOT = 4  # letters of the word that an idle word repeats
_COPIES = 60  # of that root
_IDLES = 12  # idle words that are tried
_PIECES = 32  # that go with one idle word, unless they are single letters
_CYCLES = 24  # that are phrases, beside the single pieces
_PLACES = 20_000  # in one round


class _Place(NamedTuple):
    """Where some walks have led, from the state ``start``."""

    state: int
    remaining: int
    """The phrases for which all formulas up to the depth so far are still."""
    start: int
    walks: tuple[tuple[int, ...], ...]


def highest_lower_bound(machine: Machine, plain: bool, meter: Meter) -> LowerBound | None:
    """Return the highest bound that is found in the time, or None if depth 0 is not ruled out.

    Unless ``plain``, the machine must give its answers at an end token.
    """
    best = None
    with suppress(BudgetSpent):
        for idle, pieces, maps in _alphabets(machine, plain):
            for bound in _Walks(machine, idle, pieces, maps, meter).bounds():
                if best is None or bound.depth > best.depth:
                    best = bound
    return best


def _alphabets(machine: Machine, plain: bool) -> Iterator[tuple[Letters, list[Letters], Maps]]:
    """Give idle words, each with its pieces and their maps."""
    letters = letter_maps(machine, range(len(machine.moves)))
    if plain:
        yield (), [(letter,) for letter in range(len(letters))], letters
        return
    seen: set[bytes] = set()
    for words, maps in itertools.islice(levels(letters), _LONGEST_ROOT):
        for root, once in zip(words, maps, strict=True):
            idle = idle_of(root, once, _COPIES)
            if idle is None or (len(root) > 1 and idle.fixed <= machine.sinks):
                continue
            padded = idle.padding[maps]
            if padded.tobytes() not in seen and len(seen) < _IDLES:
                seen.add(padded.tobytes())
                yield idle.word, [*map(idle.after, words)], padded
        if len(words) * len(letters) > _PIECES:
            return


class _Walks:
    """The search for bounds with one idle word, whose pieces have these maps."""

    def __init__(
        self, machine: Machine, idle: Letters, pieces: list[Letters], maps: Maps, meter: Meter
    ) -> None:
        self.machine, self.meter, self.idle = machine, meter, idle
        self.outside = len(machine.moves)
        self.numbers = [*((k,) for k in range(len(pieces))), *_cycles(maps)]
        """By phrase, its pieces."""
        self.phrases = [tuple(machine.spelled(pieces[k]) for k in each) for each in self.numbers]
        self.moves = [_composed(maps, each).tolist() for each in self.numbers]
        """By phrase and state, where it leads."""
        self.loops = [
            sum(1 << k for k, row in enumerate(self.moves) if row[state] == state)
            for state in range(self.outside)
        ]
        """By state, the phrases that lead back to it."""
        self.idling = _composed(letter_maps(machine, range(self.outside)), idle).tolist()
        """By state, where the idle word leads."""
        self.agreeing: set[tuple[int, int]] = set()
        """Pairs of states that no suffix tells apart."""

    def bounds(self) -> Iterator[LowerBound]:
        """Give bounds of depth 1, 2 and so on, for as long as there are any."""
        if bound := self._needing_a_count():
            yield bound
        everything = (1 << len(self.phrases)) - 1
        starts = {self.idling[state]: state for state in self.machine.first_edges}
        places = [_Place(q, everything, at, ()) for q, at in starts.items() if q != self.outside]
        while bound := self._needing_order(places):
            yield bound
            places = self._walked(places)

    def _needing_a_count(self) -> LowerBound | None:
        """Return a bound from a phrase that changes the answer, with the word's ends the same."""
        idle, machine = self.machine.spelled(self.idle), self.machine
        if not idle:  # a word of one letter starts and ends as that letter twice does
            for _, letter, target in machine.edges_from(0):
                if machine.answers[target][letter] not in (None, machine.answers[0][letter]):
                    word = machine.spelled([letter])
                    return LowerBound((), (), None, ((), (word,)), word)
        for state, k in itertools.product(self.machine.first_edges, range(len(self.phrases))):
            suffix = self._suffix(self.idling[state], self.moves[k][state])
            if suffix is not None:
                pair = (idle,), self.phrases[k]
                return LowerBound(idle, self._prefix(state), None, pair, suffix)
        return None

    def _needing_order(self, places: list[_Place]) -> LowerBound | None:
        """Return a bound from two remaining phrases whose order changes the answer."""
        idle = self.machine.spelled(self.idle)
        for state, remaining, start, walks in places:
            self.meter.spend()
            for u, v in itertools.combinations(_members(remaining), 2):
                by_u, by_v = self.moves[u], self.moves[v]
                suffix = self._suffix(by_v[by_u[state]], by_u[by_v[state]])
                if suffix is not None:
                    prefix, pair = self._prefix(start) + idle, (self.phrases[u], self.phrases[v])
                    spelled = [[self.phrases[k] for k in walk] for walk in walks]
                    return LowerBound(idle, prefix, spelled, pair, suffix, self.phrases)
        return None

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
        source, letter, _ = self.machine.first_edges[state]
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

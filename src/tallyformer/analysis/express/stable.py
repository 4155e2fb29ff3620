"""The test of one component against every modulus and every look-back at once.

A word *maps* each state of the component to another, or out of it. The set of the maps of all words
of n letters comes to repeat as n grows, with some *period*. Where the period divides n it is closed
under composition, and is called the *stable semigroup*.

A map that is its own square is *idempotent*. Its word can be repeated for as long as we like, which
hides from `mod` and `prev` what came before. So we make a graph: a node is an idempotent and a
state that it fixes, and an edge is a stable map followed by an idempotent. If counts leave two
nodes of that graph together, it is an obstacle. Any part of the graph may be one too, so short
words are tried on the way.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.express.checker import Obstacle
from tallyformer.analysis.express.machine import Edge, Letters, Machine, components_of
from tallyformer.analysis.express.potentials import refined
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_DISTANCE, MAX_IDLE_LENGTH

Maps = NDArray[np.int32]
"""By word and place, the place that it leads to. The last place stands for all that is outside."""

_EARLY_LENGTHS = (1, 2, 3, 4, 6, 8)  # at which a part of the graph is tried: the common periods
_EARLY_IDLES, _EARLY_EDGES = 6, 5000  # the size of such a part, which takes about 0.1 s
_ENTRIES_AN_EDGE = 100  # of maps that NumPy lists in the time that one edge takes to solve


class Idle(NamedTuple):
    """A word, and how many copies of it have an idempotent map."""

    root: Letters
    copies: int
    padding: Maps
    """The map of 2·copies − 1 copies. After a word as long as the root, they end an edge."""
    fixed: frozenset[int]

    @property
    def word(self) -> Letters:
        return self.root * self.copies

    def after(self, word: Letters) -> Letters:
        """Return the word and its padding, which together are twice as long as the idle word."""
        return word + self.root * (2 * self.copies - 1)


def letter_maps(machine: Machine, states: Iterable[int]) -> Maps:
    """Return the map of each letter on these states."""
    places = {state: place for place, state in enumerate(states)}
    maps = np.full((len(machine.letters), len(places) + 1), len(places), np.int32)
    for state, place in places.items():
        for _, letter, target in machine.edges_from(state):
            maps[letter, place] = places.get(target, len(places))
    return maps


def levels(letters: Maps) -> Iterator[tuple[list[Letters], Maps]]:
    """Give, for each length from 1, the distinct maps of words of that length, with a word each."""
    words: list[Letters] = [()]
    maps = np.arange(letters.shape[1], dtype=np.int32)[None]
    while True:
        longer = letters[:, maps].transpose(1, 0, 2).reshape(-1, letters.shape[1])
        kept = _distinct(longer)
        words = [(*words[k // len(letters)], k % len(letters)) for k in kept]
        maps = longer[kept]
        yield words, maps


def idle_of(root: Letters, once: Maps, most_copies: int) -> Idle | None:
    """Return the first idempotent power of a word with this map, if so many copies reach it."""
    earlier, power = np.arange(len(once), dtype=np.int32), once
    for copies in range(1, most_copies + 1):
        if (power[power] == power).all():
            return Idle(root, copies, power[earlier], frozenset(power.tolist()) - {len(once) - 1})
        earlier, power = power, once[power]
    return None


def _distinct(maps: Maps) -> list[int]:
    """Return the number of the first row with each value."""
    first: dict[bytes, int] = {}
    for number, row in enumerate(maps):
        first.setdefault(row.tobytes(), number)
    return list(first.values())


class StableTest:
    """The test of one component, which runs when it is made.

    It ends with an `obstacle`, or has `passed`, unless the graph has over ``size`` edges.
    """

    def __init__(self, machine: Machine, states: list[int], size: int, meter: Meter) -> None:
        self._machine, self._states, self._size, self._meter = machine, states, size, meter
        self._letters = letter_maps(machine, states)
        self._idempotents = self._letters[:0]
        self.obstacle: Obstacle | None = None
        self.passed = False
        self.period = 0
        """It stays 0 if the maps are too many to list."""
        self._run()

    def _run(self) -> None:
        lengths: dict[int, int] = {}  # by the hash of a set of maps, where it first came
        listed = 0
        for length, (words, maps) in enumerate(levels(self._letters), 1):
            self._meter.spend()
            listed += maps.size * len(self._letters)
            if listed > _ENTRIES_AN_EDGE * self._size:
                return
            key = hash(frozenset(row.tobytes() for row in maps))
            self.period = self.period or length - lengths.setdefault(key, length)
            if self.period and length % self.period == 0:
                break
            if length in _EARLY_LENGTHS:
                self._try_a_part(words, maps)
                if self.obstacle:
                    return
        chosen = np.flatnonzero((np.take_along_axis(maps, maps, axis=1) == maps).all(axis=1))
        self._idempotents = maps[chosen]
        widest: list[Idle] = []  # one that fixes only some of another's states adds nothing
        found = filter(None, (idle_of(words[k], maps[k], 1) for k in chosen))
        for idle in sorted(found, key=lambda each: -len(each.fixed)):
            if len(idle.fixed) > 1 and not any(idle.fixed <= each.fixed for each in widest):
                widest.append(idle)
        self.passed = self._refine(widest, words, maps)

    def _try_a_part(self, words: list[Letters], maps: Maps) -> None:
        """Look for an obstacle in small graphs, each of which has one of these words to idle."""
        for root, once in zip(words[:_EARLY_IDLES], maps, strict=False):
            idle = idle_of(root, once, MAX_IDLE_LENGTH // len(root))
            if idle is not None and self.obstacle is None:
                few = 2 + _EARLY_EDGES // (1 + len(idle.fixed))
                self._refine([idle], words[:few], maps[:few])

    def _refine(self, idles: list[Idle], words: list[Letters], maps: Maps) -> bool:
        """Look for an obstacle in the graph of these maps, and return whether it was in limits."""
        nodes = [(at, place) for at, idle in enumerate(idles) for place in sorted(idle.fixed)]
        numbers = {node: number for number, node in enumerate(nodes)}
        edges: list[Edge] = []
        links: list[Letters] = []
        for (at, source), (to, target) in itertools.product(enumerate(idles), repeat=2):
            self._meter.spend()
            places = sorted(source.fixed)
            ends = target.padding[maps[:, places]]
            for k in _distinct(ends):
                edges += [
                    Edge(numbers[at, place], len(links), numbers[to, end])
                    for place, end in zip(places, ends[k].tolist(), strict=True)
                    if end in target.fixed
                ]
                links.append(target.after(words[k]))
            if len(edges) > self._size:
                return False
        for component in components_of(len(nodes), edges):
            inner = [edges[number] for number in component.inner]
            classes = refined(inner, {n: nodes[n][0] for n in component.states}, self._meter)
            states = {n: self._states[nodes[n][1]] for n in component.states}
            idle = [idles[nodes[each[0]][0]].word for each in classes]
            self.obstacle = obstacle_of(
                self._machine, states, classes, inner, links, idle, self._meter
            )
            if self.obstacle:
                break
        return True

    def endings(self, limit: int) -> set[Letters] | None:
        """Return the endings that `prev` should tell apart, or None if they are over ``limit``.

        It looks one letter past each word that is *unsettled*. A word is settled once it leads to
        one state only, or once an idle word before it leaves its map as it is, as with the `n` of
        `begin` after a `n` and not after an `i`. Endings have their latest letter first.
        """
        outside, letters = len(self._states), range(len(self._letters))
        level: dict[Letters, Maps] = {(): np.arange(outside + 1, dtype=np.int32)}
        endings: set[Letters] = {()}
        for _ in range(MAX_DISTANCE):
            longer = {}
            for (ending, later), letter in itertools.product(level.items(), letters):
                self._meter.spend()
                endings.add(word := (*ending, letter))
                whole = later[self._letters[letter]]
                if (
                    word[1:] in level
                    and len({*whole.tolist()} - {outside}) > 1
                    and not (whole[self._idempotents] == whole).all(axis=1).any()
                ):
                    longer[word] = whole
            if len(endings) > limit:
                break
            if not (level := longer):
                return endings
        return None


def obstacle_of(
    machine: Machine,
    states: dict[int, int],
    classes: list[list[int]],
    edges: list[Edge],
    words: list[Letters],
    idle: list[Letters],
    meter: Meter,
) -> Obstacle | None:
    """Return the obstacle, if two nodes of a class need different answers after some suffix.

    ``states`` has each node's state, ``words`` each letter of an edge, and ``idle`` each class's.
    """
    agreeing: set[tuple[int, int]] = set()
    for pair in (pair for each in classes for pair in itertools.combinations(each, 2)):
        one, other = states[pair[0]], states[pair[1]]
        if (suffix := machine.telling_suffix((one, other), agreeing, meter)) is not None:
            class_of = {node: number for number, each in enumerate(classes) for node in each}
            nodes = {node: number for number, node in enumerate(dict.fromkeys([*pair, *class_of]))}
            spelled = [machine.spelled(word) for word in words]
            return Obstacle(
                (machine.prefix(one), machine.prefix(other)),
                suffix,
                twin=nodes[pair[1]],
                class_of=[class_of[node] for node in nodes],
                edges=[(nodes[source], spelled[k], nodes[target]) for source, k, target in edges],
                idle=[machine.spelled(word) for word in idle],
            )
    return None

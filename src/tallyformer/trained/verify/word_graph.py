"""The words that a model is asked about, as a graph with a layer for each length.

Words of one length that leave the language in one state are one vertex, and a word is a path.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallyformer.analysis.counters.cells import CellMachine
from tallyformer.analysis.counters.futures import LazyAutomaton, Undecided
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.core.answers import Answerer
from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_UNROLLED_STATES
from tallyformer.core.runs import Runs
from tallyformer.core.words import Lengths, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program
from tallyformer.trained.comparison import OfLabels

NOWHERE = -1

_FORBIDDEN = object()  # the state after a first symbol that may not start a word
_LONG = 2000  # symbols: a list that cannot reach such lengths anyway is kept small
_LAYER = 20  # states that cost as much as one more length
_MOST_DIGITS = 300  # in a count, since many readers of JSON take it as a float64


class TooManyStates(TallyformerError):
    """The graph of a language's states is too large to go on with."""


@dataclass(frozen=True)
class States:
    """A language as states, which need not be finitely many."""

    start: Hashable
    moves: Callable[[Any], Sequence[Hashable]]
    """The state after each symbol."""
    answers: Callable[[Sequence[Any]], Any]
    """For each of some states, its verdict alone, or what may follow it with the end last."""
    labels: int = 0
    """If it is not 0, the answers say instead which of a tagger's so many labels is right."""

    def as_labels(self, judge: OfLabels) -> States:
        """Return the same states with the right labels, if they tell the outputs or the verdict."""
        count = len(judge.model.label_names)
        return States(self.start, self.moves, lambda x: judge.marked(self.answers(x)), count)


def states_of(language: Language, stepwise: bool) -> States:
    """Return states that tell the verdict, or if ``stepwise`` what may follow, or the outputs."""
    if isinstance(language, Automaton):
        table = language.following if stepwise else np.array(language.accepting)[:, None]
        return States(0, language.moves.__getitem__, lambda states: table[list(states)])
    symbols = language.alphabet.symbols
    rules = list((language.outputs or {}).values())
    if stepwise and language.next is not None:
        rules = [*(language.next[symbol] for symbol in symbols), language.formula]
    if rules:
        parts = [LazyAutomaton(Program(rule, alphabet=symbols)) for rule in rules]
        return States(
            tuple(part.start for part in parts),
            lambda state: list(zip(*map(LazyAutomaton.moves, parts, state), strict=True)),
            lambda states: [list(map(LazyAutomaton.accepts, parts, state)) for state in states],
        )
    lazy = LazyAutomaton(language)
    answer = lazy.following if stepwise else lambda state: [lazy.accepts(state)]
    return States(lazy.start, lazy.moves, lambda states: list(map(answer, states)))


def one_state(symbols: int) -> States:
    """Return the states of the language of all words."""
    return States(0, lambda _: [0] * symbols, lambda states: [[True]] * len(states))


def words_as_states(language: Answerer, stepwise: bool) -> States:
    """Return states that merge no words, which any language has."""
    symbols = range(len(language.alphabet.symbols))

    def answers(words: Sequence[tuple[int, ...]]) -> Truths:
        rows = list(np.array(words, np.int32))
        if language.kind == "tagger":
            labels = language.tags(np.array(rows))[:, -1]
            return np.eye(len(language.label_names), dtype=bool)[labels]
        return language.allowed_after(rows) if stepwise else language.verdicts(rows)[:, None]

    return States((), lambda word: [(*word, symbol) for symbol in symbols], answers)


class Scope:
    """The words of some lengths, all of them or only those within a language.

    That language's states are listed by length, with those from which no word of the scope is
    reached left out. At great lengths the list stops early, and then leaves out only some of those.
    """

    def __init__(self, symbols: Sequence[str], within: Language | None, lengths: range) -> None:
        self.lengths, self.within, self.symbols = lengths, within, symbols
        self._moves: list[Lengths] = []
        self._members: list[Truths] = []
        self.is_listed = True
        """Whether the list has all the lengths."""
        self.is_empty = within is not None and not self._list(_scope_states(symbols, within))

    def _list(self, states: States) -> bool:
        """List the states, and return whether the start may lead to a word of the scope."""
        layer, size, lengths = [states.start], 0, self.lengths
        for length in range(lengths.stop):
            self._members.append(np.array(states.answers(layer))[:, 0] & (length in lengths))
            layer, moves = _numbered([states.moves(state) for state in layer])
            self._moves.append(moves)
            size += len(layer) + _LAYER
            if size > (MAX_UNROLLED_STATES if lengths.stop < _LONG else MAX_UNROLLED_STATES / 10):
                self.is_listed = False
                break
        goes_on = np.full(len(layer), not self.is_listed)
        for moves, members in zip(self._moves[::-1], self._members[::-1], strict=True):
            moves[~goes_on[moves]] = NOWHERE
            goes_on = members | (moves != NOWHERE).any(axis=1)
        return bool(goes_on[0])

    def moves(self, length: int) -> Lengths:
        """Return [state, symbol]: the state of the next length, or `NOWHERE`."""
        if self.within is None:
            return np.full((1, len(self.symbols)), 0 if length < self.lengths[-1] else NOWHERE)
        return self._moves[self._listed(length)]

    def members(self, length: int) -> Truths:
        """Return, by state of this length, whether its words are in the scope."""
        if self.within is None:
            return np.array([length in self.lengths])
        return self._members[self._listed(length)]

    def _listed(self, length: int) -> int:
        if length >= len(self._moves):
            raise TooManyStates(f"--within has too many states past length {length - 1:,}")
        return length

    def completed(self, prefix: Runs) -> Runs | None:
        """Return a shortest word of the scope that starts with this prefix, if one is found."""
        missing = max(0, self.lengths[0] - len(prefix))
        if self.within is None:
            return prefix + Runs.of([((0,), missing)])
        machine = self._machine
        layer, seen = {machine.after(prefix): Runs(())}, 0
        for length in range(len(prefix), self.lengths.stop):
            for now, ending in layer.items():
                if length in self.lengths and machine.holds(now, 0):
                    return prefix + ending
            before, layer = layer, {}
            for (now, ending), symbol in itertools.product(before.items(), range(machine.symbols)):
                after = machine.step(now, symbol)
                if after not in layer and not machine.is_hopeless(after, 0):
                    layer[after] = ending + Runs.of([((symbol,), 1)])
            if not layer or (seen := seen + len(layer)) > MAX_UNROLLED_STATES / 10:
                break
        return None

    @cached_property
    def _machine(self) -> CellMachine:
        assert self.within is not None
        system = CounterSystem(tuple(dict.fromkeys((*self.symbols, *self.within.alphabet.symbols))))
        return CellMachine(system, [system.accepted_by(self.within)], len(self.symbols))

    def count(self, longest: int) -> int | None:
        """Return how many of its words have at most this length, unless they are too many."""
        first, symbols = self.lengths[0], len(self.symbols)
        if self.within is None:
            if symbols == 1:
                return max(0, longest + 1 - first)
            is_few = longest * math.log10(symbols) < _MOST_DIGITS
            return sum(symbols**n for n in range(first, longest + 1)) if is_few else None
        if longest >= len(self._moves):
            return None
        counts, total = np.array([1], object), 0
        for length in range(longest + 1):
            total += sum(counts[self._members[length]])
            following = self._members[length + 1 :][:1]
            if following:
                counts = _carried(counts, self._moves[length], len(following[0]))
        return total if total < 10**_MOST_DIGITS else None

    def has_no_word(self, lengths: range) -> bool:
        """Return True only if no word of the scope has one of these lengths."""
        lengths = range(max(lengths.start, self.lengths[0]), lengths.stop)
        if self.within is None or lengths.stop > len(self._moves):
            return not lengths
        return not any(self._members[length].any() for length in lengths)


def _scope_states(symbols: Sequence[str], within: Language) -> States:
    """Return the states of ``within`` over these symbols. One that it lacks leads to no member."""
    try:
        own = states_of(within, stepwise=False)
    except Undecided:
        raise TallyformerError(
            "--within must read a word once from the left, with few enough states to list"
        ) from None
    numbers = [within.alphabet.index.get(symbol) for symbol in symbols]
    return States(
        own.start,
        lambda q: [None if q is None or k is None else own.moves(q)[k] for k in numbers],
        lambda states: [[q is not None and own.answers([q])[0][0]] for q in states],
    )


@dataclass(frozen=True)
class Layer:
    """The vertices of one length."""

    moves: Lengths
    """[vertex of the length before, symbol]: the vertex that it leads to, or `NOWHERE`."""
    wanted: Truths
    """[vertex, answer]: what the model should say."""
    asked: Truths
    """[vertex]: whether the model's answer there is compared."""
    words: np.ndarray
    """[vertex]: how many words lead to it, as a float."""


class WordGraph:
    """The graph, which grows as its layers are asked for.

    If ``stepwise``, the model is asked after every prefix of a word in the scope, from ``shortest``
    symbols on, and nothing follows a forbidden symbol. A model that cannot read the empty word is
    asked after a forbidden first symbol too, and must then allow nothing. A tagger forbids
    nothing. Otherwise the model is asked after the whole word.
    """

    def __init__(self, states: States, scope: Scope, stepwise: bool, shortest: int) -> None:
        self.scope, self.stepwise = scope, stepwise
        self.size = 0
        """How many vertices it has so far."""
        self._states, self._shortest = states, max(shortest, 1 if states.labels else 0)
        self._forbids = stepwise and not states.labels
        self._layers: list[Layer] = []

    @property
    def layers(self) -> int:
        return len(self._layers)

    def __getitem__(self, length: int) -> Layer:
        if not self._layers:
            self._add([(self._states.start, 0)], np.zeros((0, 0), np.int64), np.ones(1))
        while self.layers <= length:
            check_deadline()
            before, inner = self._layers[-1], self.scope.moves(self.layers - 1)
            if self.size + len(self._last) * inner.shape[1] > MAX_UNROLLED_STATES:
                raise TooManyStates(
                    f"the language has too many states past length {self.layers - 1:,}: the "
                    f"limit is {MAX_UNROLLED_STATES:,} for all lengths together"
                )
            goes_on = inner[[place for _, place in self._last]] != NOWHERE
            allowed = before.wanted[:, :-1] if self._forbids else np.ones_like(goes_on)
            goes_on &= allowed | (self.layers <= self._shortest)
            targets = []
            for (state, place), own, row in zip(self._last, allowed, goes_on, strict=True):
                moves = self._states.moves(state) if row.any() else row
                states = [each if ok else _FORBIDDEN for each, ok in zip(moves, own, strict=True)]
                targets.append(list(zip(states, inner[place].tolist(), strict=True)))
            vertices, numbers = _numbered(targets, goes_on)
            self._add(vertices, numbers, _carried(before.words, numbers, len(vertices)))
        return self._layers[length]

    def _add(self, vertices: list[Any], moves: Lengths, words: np.ndarray) -> None:
        answers = len(self.scope.symbols) + 1 if self._forbids else self._states.labels or 1
        wanted = np.zeros((len(vertices), answers), bool)
        if real := [k for k, (state, _) in enumerate(vertices) if state is not _FORBIDDEN]:
            wanted[real] = self._states.answers([vertices[k][0] for k in real])
        asked = self.scope.members(self.layers)[[place for _, place in vertices]] | self.stepwise
        self._layers.append(Layer(moves, wanted, asked & (self.layers >= self._shortest), words))
        self._last, self.size = vertices, self.size + len(vertices)


def _numbered(
    targets: Sequence[Sequence[Hashable]], goes_on: Truths | None = None
) -> tuple[list[Any], Lengths]:
    """Return the distinct targets of the moves that go on, and the moves by their numbers."""
    goes_on = np.ones((len(targets), len(targets[0])), bool) if goes_on is None else goes_on
    numbers: dict[Hashable, int] = {}
    moves = np.full(goes_on.shape, NOWHERE)
    moves[goes_on] = [
        numbers.setdefault(targets[source][symbol], len(numbers))
        for source, symbol in np.argwhere(goes_on).tolist()
    ]
    return list(numbers), moves


def _carried(counts: np.ndarray, moves: Lengths, size: int) -> np.ndarray:
    """Return how many words lead to each vertex, from how many lead to those before."""
    sources, symbols = np.nonzero(moves != NOWHERE)
    carried = np.zeros(size, counts.dtype)
    with np.errstate(over="ignore"):
        np.add.at(carried, moves[sources, symbols], counts[sources])
    return carried

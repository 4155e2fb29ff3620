"""The words that a model is asked about, as a graph with a layer for each length.

Words of one length that leave the language in one state are one vertex, and a word is a path.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallyformer.analysis.counters.futures import LazyAutomaton, Undecided
from tallyformer.core.answers import Answerer
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_UNROLLED_STATES
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program

NOWHERE = -1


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


def states_of(language: Language, stepwise: bool) -> States:
    """Return states that tell the verdict, or if ``stepwise`` what may follow."""
    if isinstance(language, Automaton):
        table = language.following if stepwise else np.array(language.accepting)[:, None]
        return States(0, language.moves.__getitem__, lambda states: table[list(states)])
    symbols = language.alphabet.symbols
    if stepwise and language.next is not None:
        rules = [*(language.next[symbol] for symbol in symbols), language.formula]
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
        return language.allowed_after(rows) if stepwise else language.verdicts(rows)[:, None]

    return States((), lambda word: [(*word, symbol) for symbol in symbols], answers)


class Scope:
    """The words of some lengths, all of them or only those within a language."""

    def __init__(self, symbols: Sequence[str], within: Language | None, lengths: range) -> None:
        self.lengths = lengths
        self.moves: list[Lengths] = []
        """By length: [state, symbol], the state of the next length, or `NOWHERE` from which no
        word of the scope is reached."""
        self.members: list[Truths] = []
        """By length: [state], whether its words are in the scope."""
        states, layer, size = _scope_states(symbols, within), [0], 0
        for length in range(lengths.stop):
            self.members.append(np.array(states.answers(layer))[:, 0] & (length in lengths))
            layer, moves = _numbered([states.moves(state) for state in layer])
            self.moves.append(moves)
            if (size := size + len(layer)) > MAX_UNROLLED_STATES:
                raise TooManyStates(
                    f"--within has more than {MAX_UNROLLED_STATES:,} states at these lengths"
                )
        self._ends: list[Lengths] = [np.full(len(layer), lengths.stop)]
        for length in reversed(range(lengths.stop)):
            moves, ends = self.moves[length], self._ends[-1][self.moves[length]]
            moves[ends == lengths.stop] = NOWHERE
            self._ends.append(np.where(self.members[length], length, ends.min(axis=1)))
        self._ends.reverse()

    @property
    def is_empty(self) -> bool:
        return bool(self._ends[0][0] == self.lengths.stop)

    def completed(self, prefix: Ids) -> Ids:
        """Return a shortest word of the scope that starts with this prefix of one."""
        word, state = prefix.tolist(), 0
        for length, symbol in enumerate(word):
            state = self.moves[length][state, symbol]
        while not self.members[length := len(word)][state]:
            row = self.moves[length][state]
            word.append(int(np.where(row < 0, np.inf, self._ends[length + 1][row]).argmin()))
            state = row[word[-1]]
        return np.array(word, np.int32)

    def count(self, longest: int) -> int:
        """Return how many of its words have at most this length."""
        counts, total = np.array([1], object), 0
        for length in range(longest + 1):
            total += sum(counts[self.members[length]])
            counts = _carried(counts, self.moves[length], len(self._ends[length + 1]))
        return total


def _scope_states(symbols: Sequence[str], within: Language | None) -> States:
    """Return the states of ``within`` over these symbols. One that it lacks leads to no member."""
    if within is None:
        return one_state(len(symbols))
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
    symbols on, and nothing follows a forbidden symbol. Otherwise it is asked after the whole word.
    """

    def __init__(self, states: States, scope: Scope, stepwise: bool, shortest: int) -> None:
        self.scope, self.stepwise = scope, stepwise
        self._states, self._shortest, self._size = states, shortest, 0
        self._layers: list[Layer] = []
        self._add([(states.start, 0)], np.zeros((0, 0), np.int64), np.ones(1))

    def __getitem__(self, length: int) -> Layer:
        while len(self._layers) <= length:
            before, inner = self._layers[-1], self.scope.moves[len(self._layers) - 1]
            if self._size + len(self._last) * inner.shape[1] > MAX_UNROLLED_STATES:
                raise TooManyStates(
                    f"the language has too many states past length {len(self._layers) - 1}: the "
                    f"limit is {MAX_UNROLLED_STATES:,} for all lengths together"
                )
            goes_on = inner[[place for _, place in self._last]] != NOWHERE
            if self.stepwise:
                goes_on &= before.wanted[:, :-1]
            targets = [
                list(zip(self._states.moves(state), inner[place].tolist(), strict=True))
                for state, place in self._last
            ]
            vertices, moves = _numbered(targets, goes_on)
            self._add(vertices, moves, _carried(before.words, moves, len(vertices)))
        return self._layers[length]

    def _add(self, vertices: list[Any], moves: Lengths, words: np.ndarray) -> None:
        length = len(self._layers)
        wanted = np.zeros((0, self.scope.moves[0].shape[1] * self.stepwise + 1), bool)
        if vertices:
            wanted = np.array(self._states.answers([state for state, _ in vertices]), bool)
        asked = self.scope.members[length][[place for _, place in vertices]] | self.stepwise
        self._layers.append(Layer(moves, wanted, asked & (length >= self._shortest), words))
        self._last, self._size = vertices, self._size + len(vertices)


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

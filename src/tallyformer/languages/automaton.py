"""Finite automata: running them, making them from any finite set of states, and minimising them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from tallyformer.core.answers import Answer, Answerer
from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_AUTOMATON_STATES
from tallyformer.core.words import Alphabet, Batch, Ids, Lengths, Truths, Word, whole_words

State = TypeVar("State", bound=Hashable)
Moves = list[list[int]]
"""By state and symbol, the next state. State 0 is the start."""


@dataclass(frozen=True, eq=False)
class Automaton(Answerer):
    """A deterministic automaton, with a move for every state and symbol of a closed alphabet."""

    alphabet: Alphabet
    moves: Moves = field(repr=False)
    accepting: list[bool] = field(repr=False)
    name: str = "the automaton"
    caveat: str = field(default="", repr=False)
    """A sentence on the alphabet, if the language depends on it, for a verdict to repeat."""
    predicts = True

    @cached_property
    def table(self) -> Lengths:
        """Return the moves, as an array [state, symbol]."""
        return np.array(self.moves, np.int64).reshape(len(self.moves), -1)

    @cached_property
    def following(self) -> Truths:
        """Return, as [state, symbol], whether the symbol can lead on to acceptance.

        One more column, the last, says whether the state accepts.
        """
        return np.column_stack([np.array(self.live())[self.table], self.accepting])

    def allowed(self, rows: Ids) -> Truths:
        return np.stack([*self.allowed_along(rows)], axis=1)

    def allowed_along(self, rows: Ids) -> Iterator[Truths]:
        states = np.zeros(len(rows), np.int64)
        yield self.following[states]
        for column in rows.T:
            states = self.table[states, column]
            yield self.following[states]

    def answers(
        self, batches: Iterable[Batch], by_state: Sequence[Answer] | None = None
    ) -> Iterator[list[Answer]]:
        """Give the verdict after each prefix of each word, or another answer for each state."""
        given = by_state or self.accepting
        return ([given[q] for q in self.path(ids.tolist())] for ids in whole_words(batches))

    def evaluate(self, word: Word) -> dict[str, list[int]]:
        """Return the state after each symbol, in the form that a program gives its definitions."""
        return {"state": self.path(self.alphabet.encode(word).tolist())[1:]}

    def path(self, ids: Iterable[int]) -> list[int]:
        """Return the state after each prefix, the empty one first."""
        states = [0]
        for symbol in ids:
            states.append(self.moves[states[-1]][symbol])
        return states

    def decide(self, batches: Iterable[Batch]) -> Iterator[list[bool]]:
        """Give, for each batch of a stream, the verdicts on the words that end in it."""
        moves, state = self.moves, 0
        for batch in batches:
            verdicts = []
            for ids, ended in batch.pieces():
                for symbol in ids.tolist():
                    state = moves[state][symbol]
                if ended:
                    verdicts.append(self.accepting[state])
                    state = 0
            yield verdicts

    def live(self) -> list[bool]:
        """Return, for each state, whether some word leads from it to an accepting one."""
        return leads_to(self.moves, self.accepting)

    def over(self, symbols: Sequence[str]) -> Automaton:
        """Return the same language over more symbols. A word with a new one is rejected."""
        if tuple(symbols) == self.alphabet.symbols:
            return self
        return self.widened(symbols).minimal()

    def widened(self, symbols: Sequence[str]) -> Automaton:
        """Return the same states over more symbols. New symbols lead to a new, dead state."""
        dead, index = len(self.moves), self.alphabet.index
        moves = [[row[index[a]] if a in index else dead for a in symbols] for row in self.moves]
        moves.append([dead] * len(symbols))
        accepting = [*self.accepting, False]
        return Automaton(Alphabet(tuple(symbols)), moves, accepting, self.name, self.caveat)

    def minimal(self) -> Automaton:
        """Return the smallest automaton of the language, numbered breadth first."""
        states, moves = quotient(self.moves, self.accepting)
        return replace(self, moves=moves, accepting=[self.accepting[q] for q in states])


def enumerate_states(
    start: State, successors: Callable[[State], Iterable[State]], limit: int = MAX_AUTOMATON_STATES
) -> tuple[list[State], Moves]:
    """Return all that ``start`` leads to, breadth first, and the moves by their numbers."""
    states, numbers, moves = [start], {start: 0}, []
    for state in states:
        check_deadline()
        row = []
        for target in successors(state):
            row.append(numbers.setdefault(target, len(states)))
            if row[-1] == len(states):
                states.append(target)
        moves.append(row)
        if len(states) > limit:
            raise TallyformerError(f"the automaton is past the limit of {limit:,} states")
    return states, moves


def leads_to(moves: Moves, goals: Sequence[bool]) -> list[bool]:
    """Return, for each state, whether some word, perhaps the empty one, leads from it to a goal."""
    return [distance < math.inf for distance in distances_to(moves, goals)]


def distances_to(moves: Moves, goals: Sequence[bool]) -> list[float]:
    """Return, for each state, the fewest symbols that lead from it to a goal, or else infinity."""
    sources: list[list[int]] = [[] for _ in moves]
    for state, row in enumerate(moves):
        for target in row:
            sources[target].append(state)
    distances = [0 if goal else math.inf for goal in goals]
    for state in (found := [state for state, goal in enumerate(goals) if goal]):
        check_deadline()
        for source in sources[state]:
            if distances[source] == math.inf:
                distances[source] = distances[state] + 1
                found.append(source)
    return distances


def quotient(moves: Moves, labels: Sequence[Hashable]) -> tuple[list[int], Moves]:
    """Merge the states from which every word leads to equal labels, by Hopcroft's algorithm.

    Return one old state for each new one, and the new moves.
    """
    sources: list[dict[int, list[int]]] = [defaultdict(list) for _ in moves[0]]
    by_label: dict[Hashable, set[int]] = defaultdict(set)
    for state, row in enumerate(moves):
        check_deadline()
        by_label[labels[state]].add(state)
        for symbol, target in enumerate(row):
            sources[symbol][target].append(state)
    blocks = list(by_label.values())
    block_of = {state: number for number, block in enumerate(blocks) for state in block}
    pending = list(range(len(blocks)))
    while pending:
        splitter = list(blocks[pending.pop()])
        for by_target in sources:
            check_deadline()
            entering: dict[int, set[int]] = defaultdict(set)
            for target in splitter:
                for state in by_target.get(target, ()):
                    entering[block_of[state]].add(state)
            for number, part in entering.items():
                if len(part) < len(blocks[number]):
                    blocks[number] -= part
                    smaller, blocks[number] = sorted([part, blocks[number]], key=len)
                    block_of.update(dict.fromkeys(smaller, len(blocks)))
                    pending.append(len(blocks))
                    blocks.append(smaller)
    chosen = [min(block) for block in blocks]
    return enumerate_states(
        0, lambda state: (chosen[block_of[target]] for target in moves[state]), len(moves)
    )

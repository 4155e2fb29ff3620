"""Finite automata: running them, making them from any finite set of states, and minimising them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from tallyformer.core.answers import Next
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_AUTOMATON_STATES
from tallyformer.core.words import Alphabet, Batch, Word

State = TypeVar("State", bound=Hashable)
Moves = list[list[int]]
"""By state and symbol, the next state. State 0 is the start."""


@dataclass(frozen=True, eq=False)
class Automaton:
    """Deterministic and complete, over a closed alphabet."""

    alphabet: Alphabet
    moves: Moves = field(repr=False)
    accepting: list[bool] = field(repr=False)
    name: str = "the automaton"

    def accepts(self, word: Word) -> bool:
        [[verdict]] = self.decide([self.alphabet.encode_one(word)])
        return verdict

    def prefixes(self, word: Word) -> list[bool]:
        """The verdict on each prefix, the empty one first."""
        return [self.accepting[state] for state in self.path(self.alphabet.encode(word).tolist())]

    def evaluate(self, word: Word) -> dict[str, list[int]]:
        """The state after each symbol, in the form that a program gives its definitions."""
        return {"state": self.path(self.alphabet.encode(word).tolist())[1:]}

    def path(self, ids: Iterable[int]) -> list[int]:
        """The state after each prefix, the empty one first."""
        states = [0]
        for symbol in ids:
            states.append(self.moves[states[-1]][symbol])
        return states

    def decide(self, batches: Iterable[Batch]) -> Iterator[list[bool]]:
        """For each batch of a stream, the verdicts on the words that end in it."""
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
        """For each state, whether some word leads from it to an accepting one."""
        return leads_to(self.moves, self.accepting)

    @cached_property
    def shortest_words(self) -> dict[int, tuple[str, ...]]:
        """For each state that can be reached, a shortest word that leads to it."""
        words: dict[int, tuple[str, ...]] = {0: ()}
        for state in (found := [0]):
            for symbol, target in zip(self.alphabet.symbols, self.moves[state], strict=True):
                if target not in words:
                    words[target] = (*words[state], symbol)
                    found.append(target)
        return words

    def next_symbols(self) -> list[Next]:
        """For each state, the symbols with which some member goes on, and whether one ends."""
        live, symbols = self.live(), self.alphabet.symbols
        return [
            Next(tuple(a for a, target in zip(symbols, row, strict=True) if live[target]), ends)
            for row, ends in zip(self.moves, self.accepting, strict=True)
        ]

    def over(self, symbols: Sequence[str]) -> Automaton:
        """The same language over more symbols. A word with a new one is rejected."""
        return self if tuple(symbols) == self.alphabet.symbols else self.widened(symbols).minimal()

    def widened(self, symbols: Sequence[str]) -> Automaton:
        """The same states over more symbols. New symbols lead to one more state, for good."""
        dead, index = len(self.moves), self.alphabet.index
        moves = [[row[index[a]] if a in index else dead for a in symbols] for row in self.moves]
        moves.append([dead] * len(symbols))
        return Automaton(Alphabet(tuple(symbols)), moves, [*self.accepting, False], self.name)

    def minimal(self) -> Automaton:
        """The smallest automaton of the language, numbered breadth first."""
        states, moves = quotient(self.moves, self.accepting)
        return Automaton(self.alphabet, moves, [self.accepting[q] for q in states], self.name)


def enumerate_states(
    start: State, successors: Callable[[State], Iterable[State]], limit: int = MAX_AUTOMATON_STATES
) -> tuple[list[State], Moves]:
    """All that can be reached from ``start``, breadth first, and the moves by their numbers."""
    states, numbers, moves = [start], {start: 0}, []
    for state in states:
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
    """For each state, whether some word, perhaps the empty one, leads from it to a goal."""
    sources: list[list[int]] = [[] for _ in moves]
    for state, row in enumerate(moves):
        for target in row:
            sources[target].append(state)
    found = list(goals)
    pending = [state for state, goal in enumerate(goals) if goal]
    while pending:
        for source in sources[pending.pop()]:
            if not found[source]:
                found[source] = True
                pending.append(source)
    return found


def quotient(moves: Moves, labels: Sequence[Hashable]) -> tuple[list[int], Moves]:
    """Merge the states from which every word leads to equal labels, by Hopcroft's algorithm.

    Gives one old state for each new one, and the new moves.
    """
    sources: list[dict[int, list[int]]] = [defaultdict(list) for _ in moves[0]]
    by_label: dict[Hashable, set[int]] = defaultdict(set)
    for state, row in enumerate(moves):
        by_label[labels[state]].add(state)
        for symbol, target in enumerate(row):
            sources[symbol][target].append(state)
    blocks = list(by_label.values())
    block_of = {state: number for number, block in enumerate(blocks) for state in block}
    pending = list(range(len(blocks)))
    while pending:
        splitter = list(blocks[pending.pop()])
        for by_target in sources:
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

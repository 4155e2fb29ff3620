"""What a program must answer at each position, as an automaton with answers on its moves.

A program sees the current symbol, so it needs to know only the state before it. That is why the
answers sit on moves, and why such a machine can have fewer states than the language's automaton.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import networkx

from tallyformer.analysis.express.checker import Asked, Operators
from tallyformer.core.budget import Meter, check_deadline
from tallyformer.languages.automaton import Automaton, Moves, enumerate_states, quotient

Answer = tuple[bool, ...]
"""The value of each rule of a program: the verdict, each `next` line and then the end's, or each
`output` line."""
Letters = tuple[int, ...]


class Context(NamedTuple):
    """What `mod` and `prev` show of a prefix."""

    residue: int = 0  # of its length
    recent: tuple[int, ...] = ()  # its last letters, the latest first


class Edge(NamedTuple):
    source: int
    letter: int
    target: int


@dataclass(frozen=True)
class Component:
    """States that all lead to each other, and the edges from them, by their numbers."""

    states: list[int]
    inner: list[int]  # each starts at the first state, or where an earlier one ends
    exits: list[int]


@dataclass(frozen=True, eq=False)
class Machine:
    """A Mealy machine. It starts at state 0, and its states are numbered breadth first."""

    letters: list[tuple[str, ...]]
    """Each is a group of symbols that act alike."""
    moves: Moves
    answers: list[list[Answer | None]]
    """By state and letter. None if the letter never comes there; that move means nothing."""
    on_empty: Answer
    at_end: list[Answer]
    """By state, the answer at an end token. It is empty if there is no such token."""
    contexts: list[Context]
    operators: Operators
    endings: set[tuple[int, ...]] | None = None
    """If given, a context has only as many recent letters as spell the longest of these."""

    @cached_property
    def edges(self) -> list[Edge]:
        return [edge for state in range(len(self.moves)) for edge in self.edges_from(state)]

    def edges_from(self, state: int) -> Iterator[Edge]:
        for letter, answer in enumerate(self.answers[state]):
            if answer is not None:
                yield Edge(state, letter, self.moves[state][letter])

    @cached_property
    def numbers_from(self) -> list[list[int]]:
        """By state, the numbers of its edges."""
        return _numbers_from(len(self.moves), self.edges)

    @cached_property
    def components(self) -> list[Component]:
        return components_of(len(self.moves), self.edges)

    @cached_property
    def sinks(self) -> set[int]:
        """The states that are never left."""
        return {state for state, row in enumerate(self.moves) if set(row) == {state}}

    @property
    def has_end_token(self) -> bool:
        """Whether the answers are given at an end token, and not at each symbol."""
        return bool(self.at_end[0])

    def spelled(self, letters: Iterable[int]) -> tuple[str, ...]:
        """Return a word of symbols that has these letters."""
        return tuple(self.letters[letter][0] for letter in letters)

    def numbered(self, word: Iterable[str]) -> Letters:
        """Return the letters of a word of symbols."""
        return tuple(map(self._letter_of.__getitem__, word))

    @cached_property
    def _letter_of(self) -> dict[str, int]:
        return {symbol: letter for letter, group in enumerate(self.letters) for symbol in group}

    def path(self, word: Letters) -> list[int]:
        """Return the state after each prefix, up to a letter that never comes there."""
        check_deadline()
        states = [0]
        for letter in word:
            if self.answers[states[-1]][letter] is None:
                break
            states.append(self.moves[states[-1]][letter])
        return states

    def tells(self, *words: Letters) -> bool:
        """Return whether two words can both come, and get different answers at an end token."""
        paths = ((word, self.path(word)) for word in words)
        return len({self.at_end[path[-1]] for word, path in paths if len(path) > len(word)}) == 2

    def telling_suffix(
        self, pair: tuple[int, int], seen: set[tuple[int, int]], meter: Meter
    ) -> tuple[str, ...] | None:
        """Return a shortest word that can follow both states and gets two answers, if any does.

        Pairs in ``seen`` are known to have none. Those that the search meets are added.
        """
        queue: deque[tuple[int, int, tuple[int, ...]]] = deque([(*pair, ())])
        while queue:
            meter.spend()
            left, right, word = queue.popleft()
            if self.at_end[left] != self.at_end[right]:
                return self.spelled(word)
            for _, letter, target in self.edges_from(left):
                if (answer := self.answers[right][letter]) is None:
                    continue
                if answer != self.answers[left][letter]:
                    return self.spelled((*word, letter))
                if (following := (target, self.moves[right][letter])) not in seen:
                    seen.add(following)
                    queue.append((*following, (*word, letter)))
        return None

    def prefix(self, state: int) -> tuple[str, ...]:
        """Return a shortest word that leads to the state."""
        check_deadline()
        word = []
        while state:
            state, letter, _ = self.first_edges[state]
            word.append(letter)
        return self.spelled(reversed(word))

    @cached_property
    def first_edges(self) -> dict[int, Edge]:
        """By state, the first edge into it, which ends a shortest word to it that is not empty."""
        return {edge.target: edge for edge in reversed(self.edges)}

    def using(
        self, operators: Operators, limit: int, endings: set[Letters] | None = None, start: int = 0
    ) -> Machine:
        """Return the product with what the operators show, or refuse past ``limit`` states.

        It has just the states that ``start`` leads to, and numbers them breadth first.
        With each of its words, ``endings`` must hold all their parts, the empty one included.
        """

        def successors(node: tuple[int, Context]) -> Iterator[tuple[int, Context]]:
            state, (residue, recent) = node
            residue = (residue + 1) % operators.modulus
            for letter, target in enumerate(self.moves[state]):
                kept = (letter, *recent)[: operators.distance]
                while endings is not None and kept not in endings:
                    kept = kept[:-1]
                context = Context(residue, kept)
                yield node if self.answers[state][letter] is None else (target, context)

        nodes, moves = enumerate_states((start, Context()), successors, limit)
        return replace(
            self,
            moves=moves,
            answers=[self.answers[state] for state, _ in nodes],
            at_end=[self.at_end[state] for state, _ in nodes],
            contexts=[context for _, context in nodes],
            operators=operators,
            endings=endings,
        )

    def merging(self, pairs: Sequence[tuple[int, int]]) -> Machine | None:
        """Return the machine with each pair made one state, or None if answers then conflict."""
        leaders = networkx.utils.UnionFind(range(len(self.moves)))
        moves, answers = [*map(list, self.moves)], [*map(list, self.answers)]
        pending = list(pairs)
        while pending:
            both = {leaders[state] for state in pending.pop()}
            leaders.union(*both)
            kept = leaders[min(both)]
            for gone in both - {kept}:
                if self.at_end[gone] != self.at_end[kept]:
                    return None
                for letter, answer in enumerate(answers[gone]):
                    if answers[kept][letter] is None:
                        answers[kept][letter], moves[kept][letter] = answer, moves[gone][letter]
                    elif answer == answers[kept][letter]:
                        pending.append((moves[kept][letter], moves[gone][letter]))
                    elif answer is not None:
                        return None
        led = [[leaders[target] for target in row] for row in moves]
        merged = replace(self, moves=led, answers=answers)
        return merged.using(self.operators, len(led), self.endings, leaders[0])


def components_of(size: int, edges: Sequence[Edge]) -> list[Component]:
    """Return the components of a graph with so many states, in an order with no edge back."""
    graph = networkx.DiGraph()
    graph.add_nodes_from(range(size))
    graph.add_edges_from((edge.source, edge.target) for edge in edges)
    condensed = networkx.condensation(graph)
    members = dict(condensed.nodes(data="members"))
    numbers_from, components = _numbers_from(size, edges), []
    for node in networkx.lexicographical_topological_sort(condensed, lambda n: min(members[n])):
        component = Component([min(members[node])], [], [])
        unseen = members[node] - {component.states[0]}
        for state in component.states:
            for number in numbers_from[state]:
                target = edges[number].target
                if target in members[node]:
                    component.inner.append(number)
                else:
                    component.exits.append(number)
                if target in unseen:
                    unseen.remove(target)
                    component.states.append(target)
        components.append(component)
    return components


def _numbers_from(size: int, edges: Sequence[Edge]) -> list[list[int]]:
    numbers: list[list[int]] = [[] for _ in range(size)]
    for number, edge in enumerate(edges):
        numbers[edge.source].append(number)
    return numbers


def output_order(automaton: Automaton) -> list[int]:
    """Return the states, with those that are never left first, which makes later lines short."""
    return sorted(range(len(automaton.moves)), key=lambda q: set(automaton.moves[q]) != {q})


def answers_of(automaton: Automaton, asked: Asked) -> list[Answer | None]:
    """Return, by state, what a program must answer. It is None after a forbidden symbol."""
    if asked == "verdict":
        return [(accepting,) for accepting in automaton.accepting]
    if asked == "next":
        rows = enumerate(automaton.following.tolist())
        return [tuple(row) if any(row) or state == 0 else None for state, row in rows]
    order = output_order(automaton)
    return [tuple(line == state for line in order) for state in range(len(order))]


def machine_of(
    automaton: Automaton, by_state: Sequence[Answer | None], *, end_token: bool = False
) -> Machine:
    """Return the smallest machine that gives these answers at each symbol, or at an end token."""
    groups: dict[tuple[int, ...], list[str]] = {}
    columns = zip(*automaton.moves, strict=True)
    for symbol, column in zip(automaton.alphabet.symbols, columns, strict=True):
        groups.setdefault(column, []).append(symbol)
    rows = [list(row) for row in zip(*groups, strict=True)]
    at_end = [(answer or ()) if end_token else () for answer in by_state]
    at_symbol = [() if end_token and answer else answer for answer in by_state]
    answers = [[at_symbol[target] for target in row] for row in rows]
    # A word that can go no further is kept apart from a failed one. It costs no power to know that.
    sinks = {state for state, row in enumerate(rows) if set(row) == {state}}
    last = [at_symbol[state] if set(row) <= sinks else None for state, row in enumerate(rows)]
    states, moves = quotient(rows, list(zip(map(tuple, answers), at_end, last, strict=True)))
    machine = Machine(
        letters=[tuple(group) for group in groups.values()],
        moves=moves,
        answers=[answers[state] for state in states],
        on_empty=by_state[0] or (),
        at_end=[at_end[state] for state in states],
        contexts=[Context()] * len(states),
        operators=Operators(),
    )
    return machine.using(Operators(), len(states))

"""The check that every `inexpressible` passes before it is reported. It shares no code with the
search, and reads only the language's automaton and the obstacle.

An obstacle is a graph of *nodes*, each of which stands for a state, and of edges that spell words.
Its nodes are sorted into *classes*. Against `mod` and `prev`, each class has an *idle word*, which
against counts alone is empty. An edge's *kind* is its source's class, its word, and its target's
idle word. Suppose that

1. every node leads to every other, and the edges agree with the automaton;
2. an idle word leads from each node of its class back to it, and its length divides that of each
   edge into the class;
3. whenever the kinds are weighted so that every cycle weighs 0, all paths between two nodes of one
   class weigh 0 too.

Take any program. Follow each edge's word by so many copies of its target's idle word that `prev`
cannot see past them, and that every modulus divides the length. By 2 that can be done, and changes
no state. What `mod` and `prev` show along an edge then depends only on its kind.

Now there is a long word after which, for as many edges as we like, each formula of the program has
truth values that depend only on the kind of the edge, and at its end only on the target's class.
That follows by induction on the formula. `prev` reads the end of the edge before, and `initially`
never changes after the first symbol. A comparison counts smaller formulas, so its count gives each
kind a weight. If some cycle does not weigh 0, we repeat it until the count is far from its
threshold, and the comparison stays as it is. If all cycles weigh 0, then by 3 the count is equal at
all nodes of a class.

So the program is in the same state at two nodes of one class, up to counts that are too far from
their thresholds to matter, and it gives both the same answer after any suffix. If

4. the language needs two different answers there,

then the program is wrong on some word.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple

from tallyformer.core.budget import Meter
from tallyformer.languages.automaton import Automaton

Word = tuple[str, ...]
Asked = Literal["verdict", "next", "state"]
"""What a program must answer after each prefix."""
_Row = dict[int, Fraction | int]


class Operators(NamedTuple):
    """What a program may use beside counts.

    That is `mod` by the divisors of ``modulus``, and `prev` to look at most ``distance`` back. The
    distances of nested `prev`s add up.
    """

    modulus: int = 1
    distance: int = 0


@dataclass(frozen=True)
class Obstacle:
    """The reason why no program exists, or none with counts alone if there are no idle words."""

    prefixes: tuple[Word, Word]
    """They lead to nodes 0 and `twin`, which no count tells apart."""
    suffix: Word
    """After it, the two need different answers."""
    twin: int = field(repr=False)
    class_of: Sequence[int] = field(repr=False)
    """For each node, the number of its class."""
    edges: Sequence[tuple[int, Word, int]] = field(repr=False)
    """Each is a source, a word and a target."""
    idle: Sequence[Word] = field(default=(), repr=False)
    """For each class, its idle word."""

    @property
    def operators(self) -> Operators | None:
        """What it rules out beside counts. None stands for every modulus and every distance."""
        return None if self.idle else Operators()


def rules_out(
    obstacle: Obstacle, automaton: Automaton, asked: Asked, end_token: bool, meter: Meter
) -> bool:
    """Return whether the obstacle meets the four conditions above."""
    class_of, edges = obstacle.class_of, obstacle.edges
    forwards = _tree(edges)
    backwards = _tree((target, word, source) for source, word, target in edges)
    if not len(forwards) == len(backwards) == len(class_of) - 1 or not all(w for _, w, _ in edges):
        return False
    idle = [obstacle.idle[number] if obstacle.idle else () for number in class_of]  # by node
    sees_last_symbol = not (end_token or obstacle.idle)

    def agree(one: int, other: int) -> bool:
        """Return whether two states differ at most in an answer that the last symbol may give."""
        return one == other or (sees_last_symbol and automaton.moves[one] == automaton.moves[other])

    def is_edge(source: int, word: Word, target: int) -> bool:
        meter.spend()
        return agree(state_after(automaton, word, states[source]), states[target])

    states = {0: state_after(automaton, obstacle.prefixes[0])}
    for source, word, target in forwards:
        states[target] = state_after(automaton, word, states[source])
    if obstacle.idle and not (
        all(word and is_edge(node, word, node) for node, word in enumerate(idle))
        and all(len(word) % len(idle[target]) == 0 for _, word, target in edges)
    ):
        return False
    kinds = {edge: (class_of[edge[0]], edge[1], idle[edge[2]]) for edge in edges}
    return (
        all(is_edge(*edge) for edge in edges)
        and _no_count_splits(class_of, kinds, forwards, meter)
        and class_of[obstacle.twin] == class_of[0]
        and agree(state_after(automaton, obstacle.prefixes[1]), states[obstacle.twin])
        and bool(obstacle.suffix or not sees_last_symbol)
        and answers_differ(automaton, asked, [each + obstacle.suffix for each in obstacle.prefixes])
    )


def state_after(automaton: Automaton, word: Word, state: int = 0) -> int:
    for symbol in word:
        state = automaton.moves[state][automaton.alphabet.index[symbol]]
    return state


def answers_differ(automaton: Automaton, asked: Asked, words: Iterable[Word]) -> bool:
    """Return whether a program is asked after both words, and must give two answers."""
    answers = {_answer(automaton, asked, state_after(automaton, word)) for word in words}
    return len(answers - {None}) == 2


def _tree(edges: Iterable[tuple[int, Word, int]]) -> list[tuple[int, Word, int]]:
    """Return one edge into each node that node 0 leads to, each after the one into its source."""
    leaving = defaultdict(list)
    for edge in edges:
        leaving[edge[0]].append(edge)
    tree, found, nodes = [], {0}, [0]
    for node in nodes:
        for edge in leaving[node]:
            if edge[2] not in found:
                found.add(edge[2])
                nodes.append(edge[2])
                tree.append(edge)
    return tree


def _answer(automaton: Automaton, asked: Asked, state: int) -> Hashable:
    """Return what a program must answer in this state, or None if it is never asked there."""
    if asked != "next":
        return state if asked == "state" else automaton.accepting[state]
    # All states from which no word is accepted are one, in the smallest automaton.
    dead = {q for q, row in enumerate(automaton.moves) if {*row} == {q}}
    dead -= {q for q in dead if automaton.accepting[q]}
    allowed = tuple(target not in dead for target in automaton.moves[state])
    return None if state in dead else (allowed, automaton.accepting[state])


def _no_count_splits(
    class_of: Sequence[int],
    kinds: Mapping[tuple[int, Word, int], Hashable],
    tree: Sequence[tuple[int, Word, int]],
    meter: Meter,
) -> bool:
    """Return whether condition 3 holds, given the kind of each edge.

    It does just if, counted by kind, the paths to two nodes of a class differ by a sum of cycles.
    """
    numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds.values()))}
    paths: dict[int, list[int]] = {0: []}
    for edge in tree:
        paths[edge[2]] = [*paths[edge[0]], numbers[kinds[edge]]]
    cycles = Span(meter)
    for (source, _, target), kind in kinds.items():
        cycles.add([*paths[source], numbers[kind]], less=paths[target])
    first = {number: node for node, number in enumerate(class_of)}
    return all(cycles.has(paths[node], less=paths[first[k]]) for node, k in enumerate(class_of))


class Span:
    """All sums of multiples of some vectors, by Gaussian elimination in exact fractions.

    A vector is given as a list of numbers: it counts how often each occurs, ``less`` in another.
    """

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._rows: dict[int, _Row] = {}  # each under its highest number

    def add(self, items: Iterable[int], less: Iterable[int] = ()) -> None:
        if row := self._remainder(items, less):
            self._rows[max(row)] = row

    def has(self, items: Iterable[int], less: Iterable[int] = ()) -> bool:
        return not self._remainder(items, less)

    def _remainder(self, items: Iterable[int], less: Iterable[int]) -> _Row:
        """Return what is left of the vector once the rows so far have been taken from it."""
        counts = Counter(items)
        counts.subtract(Counter(less))
        row: _Row = dict(counts)
        while True:
            row = {k: a for k, a in row.items() if a}
            top = max(row, default=None)
            if top not in self._rows:
                return row
            self._meter.spend()
            factor = Fraction(row[top], self._rows[top][top])
            for k, a in self._rows[top].items():
                row[k] = row.get(k, 0) - factor * a

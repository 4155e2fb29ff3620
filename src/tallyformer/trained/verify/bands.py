"""The nodes of a graph for words of any length, in a regular language, without positions.

A node is a state of the language, the last symbol, and a *band* for each symbol: a range that holds
how often it has come. Every prefix has one node, and a word is a path, which may stay in a node for
as many steps as its symbol's band is wide. Any bands will do. With bands one count wide, each node
has one place, as in `nodes`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import numpy as np

from tallyformer.analysis.counters.cells import Configuration
from tallyformer.analysis.counters.futures import Undecided
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_BANDED_NODES, MAX_BANDED_STATES
from tallyformer.core.words import Lengths, Truths
from tallyformer.languages.automaton import enumerate_states, quotient
from tallyformer.trained.verify.counts import Counts
from tallyformer.trained.verify.enclosure import Nodes
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes

Edges = Sequence[Sequence[int]]
"""For each symbol, the rising counts at which its bands start, and last one past them all."""

_START, _CLOSING = -1, -2  # in place of a node's last symbol


class Node(NamedTuple):
    state: int
    last: int
    bands: tuple[int, ...]


class Regular:
    """This is a language's smallest automaton, with what is sure of the counts in each state."""

    def __init__(self, prefixes: Prefixes) -> None:
        machine, self.stepwise = prefixes.machine, prefixes.stepwise

        def successors(now: Configuration | None) -> Iterator[Configuration | None]:
            for symbol in range(machine.symbols):
                after = now and machine.step(now, symbol)
                yield after if after and prefixes.is_alive(after) else None

        start: list[Configuration | None] = [machine.start]
        try:
            states, moves = enumerate_states(start[0], successors, 20 * MAX_BANDED_STATES)
        except TallyformerError:
            raise Undecided("it is not a small regular language") from None
        labels = [now and (prefixes.is_asked(now), prefixes.wanted(now)) for now in states]
        labels[0] = prefixes.asks_empty_word, prefixes.wanted(machine.start)
        kept, self.moves = quotient(moves, labels)
        if len(kept) > MAX_BANDED_STATES:
            raise Undecided("it is not a small regular language")
        self.labels = [labels[state] for state in kept]
        """Whether the model is asked, and the right answer, or None where no word goes on."""
        self.excess = self._excess(machine.symbols)

    def _excess(self, symbols: int) -> np.ndarray:
        """Return, as [state, a, b], the most by which a's count can be above b's in that state.

        One more symbol, the last, never comes. This is Bellman and Ford's longest path.
        """
        unit = np.eye(symbols, symbols + 1)
        gains = unit[:, :, None] - unit[:, None, :]  # [symbol read, a, b]
        excess = np.full((len(self.moves), symbols + 1, symbols + 1), -np.inf)
        excess[0] = 0
        for sweep in range(2 * len(self.moves) + 1):
            before = excess.copy()
            for symbol, targets in enumerate(np.array(self.moves).T):
                np.maximum.at(excess, targets, before + gains[symbol])
            if sweep >= len(self.moves):  # what still grows now has a cycle to grow on
                excess[excess > before] = np.inf
        return excess


@dataclass(frozen=True)
class Wave:
    """Some nodes for an enclosure, with the box of counts that each has, as [node, symbol]."""

    nodes: Nodes
    names: list[Node]
    low: Lengths
    high: Lengths
    shortest: Lengths
    """No word of a node is shorter, and no node on a path to it has a greater such length."""


class Banded:
    """This is the graph of the words of some lengths, as far as its nodes start by ``limit``."""

    def __init__(
        self, language: Regular, network: Network, edges: Edges, lengths: range, limit: int
    ):
        self.language, self.network, self.edges, self.lengths = language, network, edges, lengths
        self.graph, self._boxes = nx.DiGraph(), dict[tuple[int, tuple[int, ...]], object]()
        is_closed = network.reading.is_closed
        self.graph.add_node(start := Node(0, _START, (0,) * len(edges)))
        for node in (found := [start]):
            for child in self._children(node):
                if self._shortest(child) <= limit and self._box(child) is not None:
                    found += [] if child in self.graph else [child]
                    self.graph.add_edge(node, child)
            if is_closed and self._is_asked(node):
                self.graph.add_edge(node, node._replace(last=_CLOSING))
            if len(found) > MAX_BANDED_NODES:
                raise Undecided("its bands make too many nodes")

    def _children(self, node: Node) -> Iterator[Node]:
        """Yield the nodes after one more symbol, whose count stays in its band or leaves it."""
        for symbol, state in enumerate(self.language.moves[node.state]):
            band, edges = node.bands[symbol], self.edges[symbol]
            if self.language.labels[state] is None:
                continue
            if edges[band + 1] - edges[band] > 1:
                yield Node(state, symbol, node.bands)
            if band + 2 < len(edges):
                bands = (*node.bands[:symbol], band + 1, *node.bands[symbol + 1 :])
                yield Node(state, symbol, bands)

    def _shortest(self, node: Node) -> int:
        return sum(edges[band] for edges, band in zip(self.edges, node.bands, strict=True))

    def _box(self, node: Node) -> tuple[Lengths, Lengths] | None:
        """Return the least and the most of each count in the node, or None if it has no word."""
        if (key := (node.state, node.bands)) not in self._boxes:
            bands = zip(self.edges, node.bands, strict=True)
            low, high = np.array([*((x[k], x[k + 1] - 1) for x, k in bands), (0, 0)], float).T
            excess = self.language.excess[node.state]
            low, high = (low[:, None] - excess).max(axis=0), (high + excess).min(axis=1)
            high = np.minimum(high, self.lengths[-1] - low.sum() + low)
            box = low[:-1].astype(np.int64), high[:-1].astype(np.int64)
            self._boxes[key] = box if (low <= high).all() else None
        return self._boxes[key]  # type: ignore[return-value]

    def _is_asked(self, node: Node) -> bool:
        label, box = self.language.labels[node.state], self._box(node)
        assert label is not None and box is not None
        return label[0] and bool(box[1].sum() >= self.lengths[0])

    def waves(self) -> Iterator[Wave]:
        """Yield all the nodes, each after those that lead to it, but for those of its own loop."""
        loops, numbers = nx.condensation(self.graph), dict[Node, int]()
        for generation in nx.topological_generations(loops):
            members = sorted(sorted(loops.nodes[loop]["members"]) for loop in generation)
            names = [node for loop in members for node in loop]
            before = map(self.graph.predecessors, names)
            parents = [[numbers[node] for node in own if node in numbers] for own in before]
            numbers |= {node: number for number, node in enumerate(names, len(numbers))}
            yield self._wave(members, names, parents)

    def _wave(self, members: list[list[Node]], names: list[Node], parents: list[list[int]]) -> Wave:
        tokens, _ = self.network.kinds
        symbols, width = len(self.edges), max(1, *map(len, parents))
        low, high = np.array([self._box(node) for node in names]).swapaxes(0, 1)
        is_closing = np.array([node.last == _CLOSING for node in names])
        kinds = [symbols if node.last == _CLOSING else node.last for node in names]  # start is −1
        visits = [self._visits(node, len(loop)) for loop in members for node in loop]
        places = np.minimum(high.sum(axis=1), self.lengths[-1]) + is_closing

        def counts(of_symbols: Lengths) -> np.ndarray:
            closing = [is_closing] if len(tokens) > symbols + 1 else []
            return np.column_stack([of_symbols, *closing, np.ones(len(names))])

        steps = np.broadcast_to(np.eye(len(tokens)), (len(names), len(tokens), len(tokens)))
        asked: Truths = np.array([self._is_asked(node) for node in names])
        nodes = Nodes(
            tokens[kinds],
            np.array([np.resize(own or [-1], width) for own in parents]),
            np.repeat(np.arange(len(members)), list(map(len, members))),
            np.array(visits),
            places,
            np.array([self.language.labels[node.state][1] for node in names]),  # type: ignore[index]
            asked & (is_closing if len(tokens) > symbols + 1 else True),
            Counts(steps, counts(low), counts(high), places[:, None] + 1),
        )
        return Wave(nodes, names, low, high, np.array([self._shortest(node) for node in names]))

    def _visits(self, node: Node, loop_size: int) -> int:
        """Return how often a path can be at the node. Each time its symbol's count is another."""
        if loop_size == 1 and not self.graph.has_edge(node, node):
            return 1
        low, high = self._box(node)  # type: ignore[misc]
        return int(high[node.last] - low[node.last] + 1)

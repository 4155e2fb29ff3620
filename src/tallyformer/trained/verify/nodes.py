"""The nodes of a graph that has a wave for each place, from the graph of a language's states.

A node is a vertex of that graph, the last symbol, and a *tag* that is computed along the word.
Words with different tags are enclosed apart, which is tighter and slower. Any tags will do, since
every word still has one path.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.trained.verify.enclosure import Nodes
from tallyformer.trained.verify.word_graph import NOWHERE, WordGraph


@dataclass(frozen=True)
class Tags:
    """These say what a node knows of its words, beside the language's state."""

    recent: int = 1
    """So many of the last symbols."""
    counts: bool = False
    """How often each symbol came."""

    def __str__(self) -> str:
        last = "the last symbol" if self.recent == 1 else f"the last {self.recent} symbols"
        counts = ", the symbols' counts" if self.counts else ""
        return f"words taken together by the language's state{counts} and {last}"

    def start(self, symbols: int) -> Lengths:
        return np.zeros((1, self.recent + (symbols if self.counts else 0)), np.int64)

    def after(self, tags: Lengths, symbols: Lengths) -> Lengths:
        recent, counts = tags[:, : self.recent - 1], tags[:, self.recent :]
        is_read = np.arange(counts.shape[1]) == symbols[:, None]
        return np.column_stack([symbols, recent, counts + is_read])


def by_place(graph: WordGraph, reading: Conventions, tags: Tags) -> Iterator[tuple[int, Nodes]]:
    """Give the nodes of each place in turn, with the length of the words that are asked there.

    Where a closing token follows each word, it is a node of the next place that has no children.
    """
    tokens, closing = np.array(reading.foreign.symbols, np.int32), reading.foreign.closing
    last, is_closed = graph.scope.lengths[-1], closing is not None
    lag = 1 if is_closed else 0  # a word is asked about so many places after its last symbol
    vertices, known = np.zeros(1, np.int64), tags.start(len(tokens))
    place, before, count = 0, -1, 0  # `before` is the number of the last place's first node
    if reading.has_start:
        asked = graph[0].asked & (not is_closed)
        start = np.array([reading.bos], np.int32)
        yield -lag, _wave(start, np.full((1, 1), -1), 0, graph[0].wanted, asked)
        place, before, count = 1, 0, 1
    for length in range(1, last + 1 + lag):
        ends = np.flatnonzero(graph[length - 1].asked[vertices] & is_closed)
        wanted_at_ends = graph[length - 1].wanted[vertices[ends]]
        layer = graph[min(length, last)]
        moves = layer.moves[vertices] if length <= last else np.full((1, 1), NOWHERE)
        sources, symbols = np.nonzero(moves != NOWHERE)
        keys = [moves[sources, symbols], symbols, tags.after(known[sources], symbols)]
        distinct, targets = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
        vertices, known = distinct[:, 0], distinct[:, 2:]
        parents = _parents(sources, targets.ravel(), len(distinct))
        parents = np.concatenate([parents, ends[:, None].repeat(parents.shape[1], axis=1)])
        own = np.append(tokens[distinct[:, 1]], np.full(len(ends), closing or 0, np.int32))
        wanted = np.concatenate([layer.wanted[vertices], wanted_at_ends])
        asked = np.append(layer.asked[vertices] & (not is_closed), np.ones(len(ends), bool))
        yield length - lag, _wave(own, before + parents, place, wanted, asked)
        place, before, count = place + 1, count, count + len(own)


def _wave(tokens: Ids, parents: Lengths, place: int, wanted: Truths, asked: Truths) -> Nodes:
    """Return the nodes of one place, where no path stays."""
    each, once = np.arange(len(tokens)), np.ones(len(tokens), np.int64)
    return Nodes(tokens, parents, each, once, place * once, wanted, asked)


def _parents(sources: Lengths, targets: Lengths, count: int) -> Lengths:
    """Return the sources of the edges into each target, filled up with repeats."""
    degrees = np.bincount(targets, minlength=count)
    first = np.cumsum(degrees) - degrees
    slots = first[:, None] + np.arange(degrees.max(initial=1)) % degrees[:, None]
    return np.asarray(sources[np.argsort(targets, kind="stable")][slots])

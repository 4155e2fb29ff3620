"""A transformer's forward pass on all the words of a graph at once, one wave of nodes at a time.

A *node* is a token, with the nodes that may come just before it. It stands for all the words on the
paths that lead to it. Its activations are zonotopes that hold those of each such word. By induction
on the blocks, so are the keys and values that it leaves for other nodes, and so are its logits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.trained.verify import float32, zonotopes
from tallyformer.trained.verify.arithmetic import OnZonotopes
from tallyformer.trained.verify.counts import Counts, attended
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.paths import Means, Paths, scores
from tallyformer.trained.verify.zonotopes import MOST_TERMS, Zonotope
from tallyformer.transformer.weights import Array, Attention, Transformer

Heads = dict[tuple[str, int], tuple[Zonotope, Zonotope]]
"""The keys and the values of some nodes, by the name of the block and the number of the head."""


class Guide(Protocol):
    """A guide makes the choices. They decide how tight the bounds are, never whether they hold."""

    def group_size(self, nodes: int) -> int:
        """Return about how many nodes to take at once, after so many."""

    def reduction(self, generators: Array) -> tuple[Lengths, Array, Array]:
        """Return the arguments of `zonotopes.reduced`."""

    def origin(self, paths: Paths, query: Array, keys: Array) -> Array:
        """Return the origin for `scores`."""

    def frame(self, paths: Paths, middle: Array, values: Zonotope) -> tuple[Array, Array]:
        """Return the directions and the axes of a box for a head's output at each query."""

    def tighten(self, means: Means) -> None:
        """Call `Means.attempt` as often as seems useful."""

    def cuts(self, x: Zonotope, margins: Array, wanted: Truths, owners: Lengths) -> Lengths:
        """Return the generator across which to halve each zonotope, or −1 to leave it whole."""


@dataclass(frozen=True)
class Nodes:
    """The nodes of one wave. Nodes are numbered through all the waves, in order."""

    tokens: Ids
    parents: Lengths
    """[node, parent] in earlier waves, filled up with repeats, or −1 for a node that has none."""
    loops: Lengths
    """The number of each node's loop. A loop's nodes stand together."""
    visits: Lengths
    """The most times that one path is at each node."""
    places: Lengths
    """The last place at which each can be. In a model with positions that is its only one."""
    wanted: Truths
    asked: Truths
    counts: Counts | None = None
    """How often each kind of token has come at each node, for a model without positions."""


def can_enclose(model: Transformer) -> bool:
    """Return whether no zonotope gets more than `MOST_TERMS` generators."""
    inner = max(len(block.attention.query.weight) for block in model.blocks)
    feeds = (block.feed_forward for block in model.blocks if block.has_feed_forward)
    hidden = max((len(layer.up.weight) for layer in feeds), default=0)
    return 24 * max(model.width, inner) + 2 * hidden + len(model.unembedding.weight) <= MOST_TERMS


class Enclosure:
    """This holds the graph so far, with the keys and the values of all its nodes.

    Its zonotopes also hold what a float32 pass computes on any word of up to ``float32_places``
    tokens, unless that is 0.
    """

    def __init__(self, network: Network, guide: Guide, float32_places: int = 0) -> None:
        self.network, self.guide, self.float32_places = network, guide, float32_places
        self._waves: list[Nodes] = []
        self._starts = [0]
        self._parents = self._mates = np.zeros((0, 1), np.int64)
        self._ancestors: list[int] = []  # of each node and itself, as the bits of a number
        self._kept: Heads = {}

    def bytes_with(self, nodes: Nodes) -> int:
        """Return about how much memory it holds while it adds these nodes."""
        kept = [x for pair in self._kept.values() for x in pair]
        count = self._starts[-1] + len(nodes.tokens)
        each = sum(8 * (x.count + 2) * x.centre.shape[1] for x in kept)
        return int(count * (each + count // 16 + 8 * nodes.parents.shape[1]))

    def advance(self, nodes: Nodes) -> Iterator[tuple[Lengths, Array]]:
        """Add a wave. Give some nodes at a time, with the least that each one's margin can be.

        A *margin* is positive if the answer is right. It is infinite at a node that is not asked.
        """
        first = self._starts[-1]
        self._join(nodes)
        tokens, visits, places = (
            np.concatenate([getattr(wave, name) for wave in self._waves])
            for name in ("tokens", "visits", "places")
        )
        new = []
        for group in _groups(nodes.loops, self.guide.group_size(first)):
            leads_to = _bits([self._ancestors[first + k] for k in group], self._starts[-1])
            rows = np.flatnonzero(leads_to.any(axis=1))
            parents = self._parents[rows]
            paths = Paths(
                np.unique(np.searchsorted(rows, self._starts)),
                np.where(parents < 0, -1, np.searchsorted(rows, parents)),
                np.searchsorted(rows, self._mates[rows]),
                visits[rows],
                np.searchsorted(rows, first + group),
                leads_to[rows],
                tokens[rows],
            )
            earlier = rows[rows < first]
            kept = {name: (k[earlier], v[earlier]) for name, (k, v) in self._kept.items()}
            run = _Pass(self, nodes, group, paths, places[rows], kept)
            with np.errstate(all="ignore"):  # a bound that is not a number proves nothing
                margins = run.least_margins()
            new.append(run.own)
            yield group, margins
        if new:
            self._kept = _joined([self._kept, *new] if first else new)

    def _join(self, nodes: Nodes) -> None:
        """Add the nodes to the graph."""
        first = self._starts[-1]
        _, starts, sizes = np.unique(nodes.loops, return_index=True, return_counts=True)
        mates = np.zeros((len(nodes.tokens), sizes.max(initial=1)), np.int64)
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            mates[start : start + size] = first + start + np.arange(mates.shape[1]) % size
            ancestors = ((1 << size) - 1) << (first + start)
            for parent in set(nodes.parents[start : start + size].ravel().tolist()) - {-1}:
                ancestors |= self._ancestors[parent]
            self._ancestors += [ancestors] * size
        self._parents = _stacked([self._parents, nodes.parents])
        self._mates = _stacked([self._mates, mates])
        self._waves.append(nodes)
        self._starts.append(first + len(nodes.tokens))


class _Pass(OnZonotopes):
    """This is the pass over one group of nodes, whose `mix` also reads the earlier nodes."""

    def __init__(
        self,
        enclosure: Enclosure,
        nodes: Nodes,
        group: Lengths,
        paths: Paths,
        places: Lengths,
        earlier: Heads,
    ) -> None:
        network = enclosure.network
        is_placed = not network.model.is_position_free
        own = nodes.places[group] if is_placed else np.minimum(nodes.places[group], 1)
        super().__init__(network, nodes.tokens[group], own, enclosure.float32_places > 0)
        self.guide, self.paths, self.earlier = enclosure.guide, paths, earlier
        self.all_places, self.wanted, self.asked = places, nodes.wanted[group], nodes.asked[group]
        self.terms = np.minimum(nodes.places[group] + 1, enclosure.float32_places)
        """The most terms in a sum of a float32 pass's attention, at each node."""
        self.counts = nodes.counts and replace(nodes.counts[group], places=self.terms[:, None])
        self.own: Heads = {}

    def least_margins(self) -> Array:
        """Return a bound for each node: the least of those for pieces that cover its stream."""
        model, least = self.network.model, np.full(len(self.wanted), np.inf)
        x = self.embedded(model)
        for number, step in enumerate(self.network.steps_that_mix):
            x = self.through([step], self._reduced(x) if number and step.first == 1 else x)
        owners = np.flatnonzero(self.asked)
        pending = [(self._reduced(x[owners]), owners)] if len(owners) else []
        while pending:
            x, owners = pending.pop()
            logits = self.unembedded(model, self.through(self.network.last_steps, x))
            margins, _ = self.margins(logits, self.wanted[owners])
            cuts = self.guide.cuts(x, margins, self.wanted[owners], owners)
            np.minimum.at(least, owners[cuts < 0], margins[cuts < 0])
            if (cut := cuts >= 0).any():
                x, owners = zonotopes.halves(x[cut], cuts[cut]), np.tile(owners[cut], 2)
                count = math.ceil(len(owners) / self.guide.group_size(0))
                parts = np.array_split(np.arange(len(owners)), count)
                pending += [(x[part], owners[part]) for part in parts]
        return least

    def mix(
        self, name: str, layer: Attention, query: Zonotope, key: Zonotope, value: Zonotope
    ) -> Zonotope:
        if self.counts is not None and name == "block0":
            keys, values = self.first_keys_and_values()
            return attended(layer, self.counts, query, keys, values, self.in_float32)
        paths, places = self.paths, self.all_places
        if layer.mask.window is not None:
            in_window = layer.mask.sees(places[paths.queries], places).T
            paths = replace(paths, sees=paths.sees & in_window)
        # After the last attention, only the nodes that are asked are of any use.
        is_last = name == self.network.steps_that_mix[-1].block
        needed = np.flatnonzero(self.asked | (not is_last))
        paths = replace(paths, queries=paths.queries[needed], sees=paths.sees[:, needed])
        heads = []
        for number in range(layer.heads):
            own = layer.columns(number)
            if self.network.is_constant(layer, number):
                heads.append(self.constant_mean(value.columns(own), self.terms))
                continue
            own_key, own_value = key.columns(own), value.columns(own)
            self.own[name, number] = self._reduced(own_key), self._reduced(own_value)
            if not len(needed):
                heads.append(Zonotope.point(value.centre[:, own]))
                continue
            parts = [each for each in (self.earlier, self.own) if (name, number) in each]
            keys, values = (zonotopes.stacked([x[name, number][k] for x in parts]) for k in (0, 1))
            queries = self._reduced(query.columns(own)[needed])
            mixed = self._attended(paths, queries, keys, values, self.terms[needed])
            heads.append(mixed[np.searchsorted(needed, np.arange(len(self.asked))) % len(needed)])
        return zonotopes.side_by_side(heads)

    def _attended(
        self, paths: Paths, query: Zonotope, keys: Zonotope, values: Zonotope, terms: Lengths
    ) -> Zonotope:
        middle, radius = scores(query, keys, self.guide.origin(paths, query.centre, keys.centre))
        if self.in_float32:
            products = np.where(paths.sees, keys.size @ query.size.T, 0).max(axis=0)
            radius += float32.of_scores(products, keys.centre.shape[1], terms)
        directions, axes = self.guide.frame(paths, middle, values)
        means = Means(paths, middle, radius, values, directions)
        self.guide.tighten(means)
        mixed = means.enclosure(axes)
        if not self.in_float32:
            return mixed
        return mixed.widened(float32.of_mean(means.size, terms[:, None]))

    def _reduced(self, x: Zonotope) -> Zonotope:
        return zonotopes.reduced(x, *self.guide.reduction(x.generators))


def _groups(loops: Lengths, size: int) -> list[Lengths]:
    """Return the nodes in groups of about this size, each of whole loops."""
    firsts = np.unique(np.searchsorted(loops, loops[::size]))
    return list(np.split(np.arange(len(loops)), firsts[1:])) if len(loops) else []


def _bits(numbers: Sequence[int], count: int) -> Truths:
    """Return so many bits of each number, as [bit, number]."""
    packed = [np.frombuffer(x.to_bytes(count // 8 + 1, "little"), np.uint8) for x in numbers]
    return np.unpackbits(np.array(packed), axis=1, count=count, bitorder="little").T > 0


def _joined(parts: Sequence[Heads]) -> Heads:
    """Return the keys and values of several groups of nodes, as one group."""
    return {
        name: (
            zonotopes.stacked([part[name][0] for part in parts]),
            zonotopes.stacked([part[name][1] for part in parts]),
        )
        for name in parts[0]
    }


def _stacked(tables: Sequence[Lengths]) -> Lengths:
    """Return tables of nodes one below the other, filled up with repeats to one width."""
    width = max(table.shape[1] for table in tables)
    return np.concatenate([table[:, np.arange(width) % table.shape[1]] for table in tables])

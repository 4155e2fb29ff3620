"""What an attention head can give, over all the words that lead to a node.

Along a direction, a head gives the mean ``Σ w·v / Σ w`` over the nodes on a word's path, where w is
the exponential of a node's score and v its value. That mean is ``λ + Σ w·(v − λ) / Σ w`` for any
number λ. The sum in it adds one gain for each visit to a node, so its greatest value over all paths
is a longest path, which one sweep over the nodes finds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.trained.verify.zonotopes import (
    LIBRARY,
    UNDERFLOW,
    Zonotope,
    allowance,
    box,
    upward,
)
from tallyformer.transformer.weights import Array


@dataclass(frozen=True)
class Paths:
    """The nodes on the paths to some of them, the *queries*.

    Nodes come in *waves*, and a path goes from wave to later wave. It can stay only in a *loop*:
    some nodes of one wave that may follow each other. A node on no cycle is a loop by itself.
    """

    starts: Lengths
    """The first node of each wave, and then the number of nodes. Paths start in the first wave."""
    parents: Lengths
    """[node, parent] in earlier waves, filled up with repeats, or −1 for a node that has none."""
    mates: Lengths
    """[node, mate]: the nodes of its loop, itself among them, filled up with repeats."""
    visits: Lengths
    """[node]: the most times that one path is there."""
    queries: Lengths
    sees: Truths
    """[node, query]: whether the node is on a path to the query, and within its window."""
    tokens: Ids

    @cached_property
    def has_loops(self) -> bool:
        return bool(self.mates.shape[1] > 1 or self.visits.max() > 1)

    @cached_property
    def mates_visits(self) -> Array:
        """Return the visits of each of `mates`, with 0 for the repeats that fill it up."""
        is_repeat = np.tril(self.mates[:, :, None] == self.mates[:, None, :], -1).any(axis=2)
        return np.where(is_repeat, 0.0, self.visits[self.mates])

    def longest(self, gains: Array) -> Array:
        """Return, from the gains [node, column], a bound on their sum on any path to each node.

        In a loop, a path pays the losses of the node where it enters and of that where it is now.
        It is granted each positive gain as often as it can visit that node.
        """
        sums = np.concatenate([gains, np.full((1, gains.shape[1]), -np.inf)])
        for start, stop in pairwise(self.starts.tolist()):
            before = sums[self.parents[start:stop].T].max(axis=0) if start else 0
            if not self.has_loops:
                sums[start:stop] += before
                continue
            mates, loss = self.mates[start:stop].T, np.minimum(gains[start:stop], 0)
            entered = before + loss
            inside = np.maximum(entered, entered[mates - start].max(axis=0) + loss)
            repeated = np.maximum(gains[mates], 0) * self.mates_visits[start:stop].T[..., None]
            sums[start:stop] = inside + repeated.sum(axis=0)
        return sums


def scores(query: Zonotope, keys: Zonotope, origin: Array) -> tuple[Array, Array]:
    """Return the middle and the radius of ``query·(key − origin)``, as [key, query].

    Softmax gives the same whatever each query's origin is. One near the keys makes less of the
    query's own uncertainty.
    """
    width = origin.shape[-1]
    middle = keys.centre @ query.centre.T - (query.centre * origin).sum(-1)
    spread = query.generators.reshape(-1, width)
    by_query = (keys.centre @ spread.T).reshape(*middle.shape, query.count)
    radius = abs(by_query - (query.generators @ origin[..., None])[..., 0]).sum(-1)
    by_both = keys.generators.reshape(-1, width) @ np.concatenate([query.centre, spread]).T
    by_both = abs(by_both).reshape(len(middle), keys.count, len(origin) + len(spread)).sum(1)
    radius += by_both[:, : len(origin)]
    radius += by_both[:, len(origin) :].reshape(*middle.shape, query.count).sum(-1)
    loose = query.slack + allowance(query.size, width)
    radius += keys.size @ loose.T + (abs(origin) * loose).sum(-1) + keys.slack @ query.size.T
    return middle, upward(upward(radius))


class Means:
    """Bounds on one head's output at each query, along some directions and their opposites.

    A *column* is a query with one of its directions. The bounds hold from the start, and each call
    of `attempt` can only bring them nearer.
    """

    def __init__(
        self, paths: Paths, middle: Array, radius: Array, values: Zonotope, directions: Array
    ) -> None:
        self.paths, self.directions = paths, directions
        self.queries = np.repeat(np.arange(len(directions)), 2 * directions.shape[1])
        """The query of each column."""
        top = np.where(paths.sees, middle + radius, -np.inf).max(axis=0)
        radius = radius + allowance(1 + abs(middle) + radius + abs(top), LIBRARY)
        self.high = np.where(paths.sees, np.exp(middle + radius - top) + UNDERFLOW, 0)
        self.low = np.where(paths.sees, np.maximum(np.exp(middle - radius - top) - UNDERFLOW, 0), 0)
        self._terms = 4 * len(paths.starts) + paths.mates.shape[1]  # in the sum along a path
        lightest = -paths.longest(-self.low)[paths.queries, np.arange(len(directions))]
        self._lightest = np.maximum(lightest - allowance(lightest, self._terms), 0)
        self.values = _highest(values, directions)
        """[node, column]: the most that the node's value has in the column's direction."""
        self.size = upward(values.size.max(axis=0))
        self.bounds = np.where(paths.sees[:, self.queries], self.values, -np.inf).max(axis=0)

    def gains(self, columns: Lengths, levels: Array) -> Array:
        """Return the most that ``w·(v − λ)`` can be, as [node, column], with a λ for each column.

        That is with the high weight if v is above λ, and else with the low one. Each is raised by
        as much as the sum along a path can round it down.
        """
        queries = self.queries[columns]
        above = self.values[:, columns] - levels
        raised = 1 + allowance(np.ones(1), self._terms)
        high, low = (self.high * raised)[:, queries], (self.low / raised)[:, queries]
        above *= np.where(above > 0, high, low)
        return np.asarray(above)

    def attempt(self, columns: Lengths, levels: Array) -> Array:
        """Tighten these columns' bounds with a λ for each, and return `Paths.longest` for them.

        If the longest path gains nothing, no mean is above λ. Otherwise none is above it by more
        than that gain over the least sum of weights.
        """
        queries = self.queries[columns]
        sums = self.paths.longest(self.gains(columns, levels))
        gain = sums[self.paths.queries[queries], np.arange(len(columns))]
        excess = (np.maximum(gain, 0) + UNDERFLOW**2) / self._lightest[queries]
        bounds = levels + excess + allowance(abs(levels) + excess)
        self.bounds[columns] = np.fmin(self.bounds[columns], bounds)
        return sums

    def enclosure(self, axes: Array) -> Zonotope:
        """Return a zonotope around the head's output at each query."""
        high, opposite = self.bounds.reshape(len(axes), 2, -1).swapaxes(0, 1)
        size = np.broadcast_to(self.size, (len(axes), len(self.size)))
        return box(self.directions, axes, -opposite, high, size)


def _highest(values: Zonotope, directions: Array) -> Array:
    """Return upper bounds on the values along each direction and its opposite, [node, column]."""
    nodes, width = values.centre.shape
    flat = directions.reshape(-1, width).T
    middle: Array = values.centre @ flat
    radius: Array = (values.slack + allowance(values.size, width)) @ abs(flat)
    for generator in values.generators.swapaxes(0, 1):
        radius += abs(generator @ flat)
    middle, radius = (x.reshape(nodes, len(directions), 1, -1) for x in (middle, upward(radius)))
    return np.concatenate([radius + middle, radius - middle], axis=2).reshape(nodes, -1)

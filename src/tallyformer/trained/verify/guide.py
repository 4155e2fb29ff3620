"""The choices that make an enclosure tight. Nothing here can make one wrong."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tallyformer.core.budget import check_deadline
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.runtime.batched import Batched
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.paths import Means, Paths
from tallyformer.trained.verify.zonotopes import Zonotope
from tallyformer.transformer.weights import Array, learned_arrays

_ENTRIES = 1 << 22  # in the largest array for a group of nodes
_LARGEST_GROUP = 64
_NEGLIGIBLE = 1e-8  # generators that add up to less than this are only rounding
_FLOAT32_NOISE = 2e-3  # likewise, where they allow for a float32 pass
_ATTEMPTS = 6  # Dinkelbach's iteration converges faster than linearly, and seldom needs four
_TOLERANCE = 0.004  # of a box's side, which is given away so that the iteration ends
_LEAST_TOLERANCE = 1e-13  # about rounding, since a compiled model magnifies a hard head's output
_ENOUGH = 0.1  # of the margin at a piece's worst corner; proving more is not worth a cut
_MOST_PIECES = 600  # for one node; past this, finer nodes have always been cheaper


class Heuristics:
    """A `Guide` that also keeps the extreme words that it meets, since those may fail."""

    def __init__(
        self, network: Network, in_float32: bool = False, pieces: int = _MOST_PIECES
    ) -> None:
        self._most_pieces = min(pieces, _MOST_PIECES)
        self._negligible = _FLOAT32_NOISE if in_float32 else _NEGLIGIBLE
        self.network, self.model = network, network.model
        self._samples = np.zeros(0)  # [query, path, width]: what the last head gave on some paths
        self._tried = self._swept = 0  # pieces, and entries in the sweeps for longest paths
        self.work(0)

    def work(self, nodes: int) -> float:
        """Return about how many seconds the last group of nodes was worth, and forget it."""
        passes = (1e-7 * nodes + 3e-8 * self._tried) * self.network.size
        work = 0.003 + passes + 1.2e-8 * self._swept
        self._tried = self._swept = 0
        self.extremes: list[Ids] = []
        """For each head, the tokens of some extreme words, as [query, word, place]."""
        self._pieces: Counter[int] = Counter()  # by node
        return work

    def group_size(self, nodes: int) -> int:
        head = max(block.attention.head_dim for block in self.model.blocks)
        hidden = max(x.size for x in learned_arrays(self.model.blocks[-1]))
        generators = 2 * head if self.network.mixing_blocks > 1 else 8  # of a key, and of a query
        each = max(nodes * 2 * head * generators, 20 * hidden, 20 * self.model.width**2)
        return max(1, min(_LARGEST_GROUP, _ENTRIES // each))

    def reduction(self, generators: Array) -> tuple[Lengths, Array, Array]:
        """Keep the longest generators, and box the others along their principal axes."""
        generators = np.nan_to_num(generators, posinf=0, neginf=0)
        lengths, width = np.linalg.norm(generators, axis=-1), generators.shape[-1]
        order = np.argsort(-lengths, axis=-1)
        rest = np.cumsum(np.take_along_axis(lengths, order[:, ::-1], -1), axis=-1)
        needed = int((rest > self._negligible).sum(-1).max(initial=0))
        if needed <= 2 * width:
            none = np.zeros((len(generators), 0, width))
            return order[:, :needed], none, none
        others = np.take_along_axis(generators, order[:, width:, None], axis=1)
        weights = 1 / (np.linalg.norm(others, axis=-1, keepdims=True) + 1e-300)
        axes = _principal_axes((others * weights).swapaxes(1, 2) @ others)
        return order[:, :width], axes, axes

    def origin(self, paths: Paths, query: Array, keys: Array) -> Array:
        """Take the mean key, weighted as the query would weigh all its nodes together."""
        weights = _weights(paths, keys @ query.T)
        return np.asarray(weights.T @ keys / weights.sum(0)[:, None])

    def frame(self, paths: Paths, middle: Array, values: Zonotope) -> tuple[Array, Array]:
        """Take the principal axes of what the head gives on some extreme paths."""
        weights, v = _weights(paths, middle), values.centre
        shares = weights / weights.sum(0)
        deviations = v - (shares.T @ v)[:, None]  # [query, node, width]
        rough = _principal_axes((deviations * shares.T[..., None]).swapaxes(1, 2) @ deviations)
        gains = (deviations @ rough.swapaxes(1, 2)).swapaxes(0, 1) * weights[..., None]
        gains = np.concatenate([gains, -gains], axis=2)  # [node, query, direction]
        shape, gains = gains.shape[1:], gains.reshape(len(v), -1)
        queries = np.repeat(np.arange(shape[0]), shape[1])
        found, times = _best_paths(paths, gains, paths.longest(gains), queries)
        on_paths = (weights[found, queries] * times).T.reshape(*shape, 1, -1)
        found = found.T.reshape(*shape, -1)  # [query, path, step]
        self._samples = (on_paths @ v[found])[:, :, 0] / (on_paths.sum(-1) + 1e-300)
        if not paths.has_loops:
            self.extremes.append(paths.tokens[found])
        spread = self._samples - self._samples.mean(1, keepdims=True)
        covariance = spread.swapaxes(1, 2) @ spread / spread.shape[1]
        own = values.generators.swapaxes(1, 2) @ values.generators
        covariance += (shares.T @ own.reshape(len(v), -1)).reshape(covariance.shape)
        axes = _principal_axes(covariance)
        return axes, axes

    def tighten(self, means: Means) -> None:
        """Follow Dinkelbach: the next λ is the mean on the path that was longest for the last."""
        self._swept += means.values.size * 8 + 300 * 40 * len(means.paths.starts)
        along = self._samples @ means.directions.swapaxes(1, 2)
        reached = np.concatenate([along.max(1), -along.min(1)], axis=1).ravel()
        for _ in range(_ATTEMPTS):
            sides = reached.reshape(len(along), 2, -1).sum(1, keepdims=True).repeat(2, 1).ravel()
            tolerance = _TOLERANCE * sides + _LEAST_TOLERANCE
            columns = np.flatnonzero(means.bounds - reached > 2 * tolerance)
            if not len(columns):
                break
            levels = (reached + tolerance)[columns]
            sums = means.attempt(columns, levels)
            going = (means.bounds - reached > 2 * tolerance)[columns]
            if not going.any():
                break
            columns, levels, queries = columns[going], levels[going], means.queries[columns[going]]
            gains = means.gains(columns, levels) if means.paths.has_loops else None
            found, times = _best_paths(means.paths, gains, sums[:, going], queries)
            values = means.values[found, columns]
            high, low = means.high[found, queries], means.low[found, queries]
            weights = times * np.where(values > levels, high, low)
            reached[columns] = np.fmax(reached[columns], (weights * values).sum(0) / weights.sum(0))

    def cuts(self, x: Zonotope, margins: Array, wanted: Truths, owners: Lengths) -> Lengths:
        """Halve the generator that matters most, unless the piece is settled or hopeless."""
        check_deadline()
        self._tried += len(owners)
        if not x.count:
            return np.full(len(owners), -1)
        steps = np.concatenate([np.zeros_like(x.centre)[:, None], x.generators, -x.generators], 1)
        around = self._margins(x.centre[:, None] + steps, wanted[:, None])
        here, ahead, behind = around[:, :1], *np.split(around[:, 1:], 2, axis=1)
        worst = here[:, 0].argmin(axis=1)[:, None, None]
        signs = np.sign(np.take_along_axis(behind - ahead, worst, axis=2))
        corner = self._margins(x.centre + (signs * x.generators).sum(1), wanted).min(axis=1)
        corner = np.minimum(corner, around.min(axis=(1, 2)))
        for owner, is_hopeful in zip(owners.tolist(), corner > 0, strict=True):
            self._pieces[owner] += 1 if is_hopeful else _MOST_PIECES
        pieces = np.array([self._pieces[owner] for owner in owners.tolist()])
        is_open = (margins < _ENOUGH * corner) & (pieces < self._most_pieces)
        return np.where(is_open, np.linalg.norm(x.generators, axis=2).argmax(axis=1), -1)

    def _margins(self, x: Array, wanted: Truths) -> Array:
        """Return the margin of each answer, at points of the stream after the last attention."""
        run, rows = Batched(np.zeros((1, 1), np.int32)), x.reshape(1, -1, x.shape[-1])
        logits = run.unembedded(self.model, run.through(self.network.last_steps, rows))
        return self.network.reading.margins(logits.reshape(*x.shape[:-1], -1), wanted)


def _weights(paths: Paths, scores: Array) -> Array:
    scores = np.where(paths.sees, scores, -np.inf)
    return np.asarray(np.exp(scores - scores.max(axis=0)))


def _principal_axes(covariance: Array) -> Array:
    """Return the eigenvectors as rows, the greatest first."""
    _, vectors = np.linalg.eigh(np.nan_to_num(covariance, posinf=0, neginf=0))
    return np.ascontiguousarray(vectors.swapaxes(1, 2)[:, ::-1])


def _best_paths(
    paths: Paths, gains: Array | None, sums: Array, queries: Lengths
) -> tuple[Lengths, Array]:
    """Return the nodes [step, column] of the paths that have these sums, and how often each comes.

    It goes back from the query, a loop at a time. Without loops the gains are not needed.
    """
    columns, node = np.arange(len(queries)), paths.queries[queries]
    found, times = list[Lengths](), list[Array]()
    while (is_going := node >= 0).any():
        entry = node
        if gains is None or not paths.has_loops:
            found.append(node)
        else:
            visited = paths.mates[node].T  # [mate, column]
            own = gains[visited, columns]
            before = sums[paths.parents[visited], columns[:, None]].max(axis=2)
            entered = before + np.where(visited == node, 0, np.minimum(own, 0))
            entry = np.where(node < paths.starts[1], node, visited[entered.argmax(axis=0), columns])
            most = paths.mates_visits[node].T
            visits = np.where(own > 0, most, (most > 0) & ((visited == node) | (visited == entry)))
            found += list(visited)
            times += list(visits * is_going)
        parents = paths.parents[entry]
        best = parents[columns, sums[parents, columns[:, None]].argmax(axis=1)]
        node = np.where(is_going, best, -1)
    nodes = np.array(found[::-1])
    return nodes, np.array(times[::-1]) if times else 1.0 * (nodes >= 0)

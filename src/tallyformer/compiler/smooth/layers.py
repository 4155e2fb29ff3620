"""Sparse heads and hidden units, to the dense matrices of a Llama in a basis of one's choice."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.compiler.matrices import Row, combine
from tallyformer.transformer.weights import Attention, Block, FeedForward, Linear, Norm

Matrix = NDArray[np.float64]

ONE = -1  # in a row, the mean of the spare dimensions
STILL = 2.0**100  # a period so long that its rotary pair never turns


class Head(NamedTuple):
    pairs: dict[float, tuple[Row, complex, Row]]
    """By period: a query, its phase and a key. At distance d they score q·k·Re(phase·e^(iωd))."""
    value: Row
    output: Row


class Unit(NamedTuple):
    gate: Row
    up: Row
    down: Row


@dataclass
class Layer:
    heads: list[Head] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)


class Basis:
    """Row k of ``vectors`` is where dimension k lies in the residual stream."""

    def __init__(self, width: int, used: int, seed: int | None) -> None:
        self.rng = None if seed is None else np.random.default_rng(seed)
        self.vectors = self.rotation(width)
        self.one = self.vectors[used:].mean(axis=0)

    def rotation(self, size: int) -> Matrix:
        if self.rng is None:
            return np.eye(size)
        q, r = np.linalg.qr(self.rng.standard_normal((size, size)))
        return np.asarray(q * np.sign(np.diag(r)))

    def matrix(self, height: int, rows: Iterable[tuple[int, Row]]) -> Matrix:
        dense = np.zeros((height, len(self.vectors)))
        for index, row in rows:
            for dimension, weight in row.items():
                dense[index] += weight * (self.one if dimension == ONE else self.vectors[dimension])
        return dense


class Sizes:
    """What all the layers of a Llama share."""

    def __init__(self, layers: Sequence[Layer], heads: int) -> None:
        turning = {period for layer in layers for head in layer.heads for period in head.pairs}
        self.periods = sorted(turning | {STILL})
        self.periods += [STILL] * (len(self.periods) % 2)
        self.heads, self.head_dim = heads, 2 * len(self.periods)
        self.hidden = max(1, *(len(layer.units) for layer in layers))


def block(layer: Layer, sizes: Sizes, basis: Basis, norm: Norm) -> Block:
    size, inner = sizes.head_dim, sizes.heads * sizes.head_dim
    queries: dict[int, Row] = {}
    keys: dict[int, Row] = {}
    values: dict[int, Row] = {}
    outputs: dict[int, Row] = {}
    for number, head in enumerate(layer.heads):
        for period, (query, phase, key) in head.pairs.items():
            # Only their product matters, so the query and the key share its size evenly.
            row = number * size + sizes.periods.index(period)
            gain = math.sqrt(
                math.sqrt(size) * math.hypot(*query.values()) / math.hypot(*key.values())
            )
            keys[row] = combine((gain or 1, key))
            for offset, part in ((0, phase.real), (size // 2, phase.imag)):
                queries[row + offset] = combine((part * math.sqrt(size) / (gain or 1), query))
        for row, share in enumerate(basis.rotation(size)[0], number * size):
            values[row], outputs[row] = combine((share, head.value)), combine((share, head.output))
    q, k, v, o = (basis.matrix(inner, rows.items()) for rows in (queries, keys, values, outputs))
    gate = basis.matrix(sizes.hidden, enumerate(unit.gate for unit in layer.units))
    up = basis.matrix(sizes.hidden, enumerate(unit.up for unit in layer.units))
    down = basis.matrix(sizes.hidden, enumerate(unit.down for unit in layer.units))
    rotary = math.tau / np.array(sizes.periods, float)
    attention = Attention(
        Linear(q), Linear(k), Linear(v), Linear(o.T), heads=sizes.heads, rotary=rotary
    )
    feed_forward = FeedForward(Linear(up), Linear(down.T), Linear(gate))
    return Block.pre_norm((attention, norm), (feed_forward, norm))

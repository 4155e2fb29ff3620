"""Sparse heads and hidden units, to the dense matrices of a Llama in a basis of one's choice."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.compiler.matrices import STILL, Row, Sizes, Unit, combine, llama_block
from tallyformer.transformer.weights import Block, Norm

Matrix = NDArray[np.float64]

ONE = -1  # in a row, the mean of the spare dimensions


class Head(NamedTuple):
    pairs: dict[float, tuple[Row, complex, Row]]
    """By period: a query, its phase and a key. At distance d they score q·k·Re(phase·e^(iωd))."""
    value: Row
    output: Row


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


def sizes_for(layers: Sequence[Layer], heads: int) -> Sizes:
    turning = {period for layer in layers for head in layer.heads for period in head.pairs}
    periods = sorted(turning | {STILL})
    periods += [STILL] * (len(periods) % 2)
    return Sizes(heads, 2 * len(periods), max(1, *(len(x.units) for x in layers)), periods)


def block(layer: Layer, sizes: Sizes, basis: Basis, norm: Norm) -> Block:
    size = sizes.head_dim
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
    return llama_block([queries, keys, values, outputs], layer.units, sizes, norm, basis.matrix)

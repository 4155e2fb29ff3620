"""A Llama under construction: sparse heads and hidden units, and the dimensions they use."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyformer.compiler.exact import rotary
from tallyformer.compiler.matrices import Row, held_as, matrix, require_within_limit
from tallyformer.core.guarantee import DType
from tallyformer.transformer.weights import Attention, Block, FeedForward, Linear, Norm, Transformer

FLAT = 1024.0
"""At 0, and from this magnitude on, SiLU rounds to ReLU, in float64 too."""

BOS, SYMBOL, ANCHOR = range(3)  # dimensions: 1 at BOS, 1 at every symbol, a large constant
ONE: Row = {BOS: 1.0, SYMBOL: 1.0}


class Mean(NamedTuple):
    """Attention adds ``weight`` times the mean of ``value`` to ``dimension``."""

    value: Row
    dimension: int
    weight: float = 1.0


class Unit(NamedTuple):
    gate: Row
    up: Row
    down: dict[int, float]


@dataclass
class Layer:
    uniform: list[Mean] = field(default_factory=list)
    positional: list[tuple[rotary.Scores, Mean]] = field(default_factory=list)  # a head each
    units: list[Unit] = field(default_factory=list)


class Stack:
    """Layers are numbered from 1, and dimensions are asked for in the order of the layers."""

    def __init__(self, layers: int, *, reuse: bool) -> None:
        self.layers = {number: Layer() for number in range(1, layers + 1)}
        self.reuse = reuse
        self.used = ANCHOR + 1
        self.largest = 2.0  # bounds every coordinate but the anchors
        self._dead: list[tuple[int, int, int]] = []  # last and first layer to clear it, dimension

    def allocate(self, layer: int, last_read: int | None = None, clearings: int = 1) -> int:
        """A dimension that is 0 on entering ``layer``, and free again after ``last_read``.

        A dead dimension x is cleared, only if it is needed again, by the unit
        ``silu(FLAT) · x/FLAT``. That is exact for a value that the norm passes on unrounded.
        `transformers` normalises in float32 even for float64, so a mean takes three clearings.
        """
        if self._dead and self._dead[0][0] < layer:
            last, first, dimension = heapq.heappop(self._dead)
            clear = Unit({BOS: FLAT, SYMBOL: FLAT}, {dimension: 1 / FLAT}, {dimension: -1.0})
            for clearing in range(first, last + 1):
                self.layers[clearing].units.append(clear)
        else:
            dimension, self.used = self.used, self.used + 1
        if self.reuse and last_read is not None:
            heapq.heappush(self._dead, (last_read + clearings - 1, last_read, dimension))
        return dimension


class Shape:
    """The sizes that a stack needs, which all of a Llama's layers share."""

    def __init__(self, stack: Stack) -> None:
        layers = stack.layers.values()
        self.periods = sorted(
            {period for layer in layers for head, _ in layer.positional for period in head.query}
        )
        self.hidden = max(1, *(len(layer.units) for layer in layers))
        channels = max(2, *(len(layer.uniform) for layer in layers))
        self.head_dim = 2 * len(self.periods) or channels + channels % 2
        self.heads = _power_of_two(
            max(
                len(each.positional) + math.ceil(len(each.uniform) / self.head_dim)
                for each in layers
            )
        )
        # The mean square is a power of four if the width is, and else with a second anchor.
        self.width = _power_of_two(max(stack.used, self.heads))
        if self.width == stack.used and self.width.bit_length() % 2 == 0:
            self.width *= 2
        self.anchors = [ANCHOR, self.width - 1][: 2 - self.width.bit_length() % 2]
        self.rms = 2.0**28 * _power_of_two(math.ceil(stack.largest))
        self.anchor = self.rms * math.sqrt(self.width / len(self.anchors))

    def uniform_slot(self, layer: Layer, channel: int) -> int:
        """The row of the value matrix for a uniform channel; positional heads come first."""
        return len(layer.positional) * self.head_dim + channel


def assemble(
    stack: Stack, shape: Shape, embedding: list[Row], logits: dict[int, Row], dtype: DType
) -> Transformer:
    """The dense weights.

    Invariant: every norm is the identity. The anchors' squares are over 2⁵⁶ times all others
    together, so the mean square rounds to the same power of four at every place, and the norm's
    weight is its root.
    """
    width, inner = shape.width, shape.heads * shape.head_dim
    per_layer = width * (4 * inner + 3 * shape.hidden + 2)
    require_within_limit(len(stack.layers) * per_layer + (2 * len(embedding) + 1) * width, dtype)
    norm = Norm("rms", np.full(width, shape.rms, held_as(dtype)), None, 1e-6)
    frequencies = math.tau / np.array(shape.periods) if shape.periods else None
    pair = {period: index for index, period in enumerate(shape.periods)}

    def reading(height: int, rows: Iterable[tuple[int, Row]]) -> Linear:
        return Linear(matrix((height, width), rows, dtype))

    def writing(height: int, columns: Iterable[tuple[int, Row]]) -> Linear:
        return Linear(matrix((height, width), columns, dtype).T)

    def block(layer: Layer) -> Block:
        means = {shape.uniform_slot(layer, k): mean for k, mean in enumerate(layer.uniform)}
        queries: dict[int, Row] = {}
        keys: dict[int, Row] = {}
        for head, (scores, mean) in enumerate(layer.positional):
            means[head * shape.head_dim] = mean
            for period, query in scores.query.items():
                row, query = (
                    head * shape.head_dim + pair[period],
                    query * rotary.gain(shape.head_dim),
                )
                queries[row] = {SYMBOL: query.real}
                queries[row + shape.head_dim // 2] = {SYMBOL: query.imag}
                keys[row] = {SYMBOL: scores.key.get(period, 0), BOS: scores.bos_key.get(period, 0)}
        attention = Attention(
            reading(inner, queries.items()),
            reading(inner, keys.items()),
            reading(inner, ((slot, mean.value) for slot, mean in means.items())),
            writing(inner, ((slot, {mean.dimension: mean.weight}) for slot, mean in means.items())),
            shape.heads,
            rotary=frequencies,
        )
        feed_forward = FeedForward(
            gate=reading(shape.hidden, enumerate(unit.gate for unit in layer.units)),
            up=reading(shape.hidden, enumerate(unit.up for unit in layer.units)),
            down=writing(shape.hidden, enumerate(unit.down for unit in layer.units)),
        )
        return Block(attention, norm, feed_forward, norm, pre_norm=True)

    embedded = reading(len(embedding), enumerate(embedding)).weight
    embedded[:, shape.anchors] = shape.anchor
    blocks = tuple(map(block, stack.layers.values()))
    return Transformer(embedded, blocks, reading(len(embedding), logits.items()), norm)


def _power_of_two(least: int) -> int:
    return 1 << max(0, least - 1).bit_length()

"""A Llama under construction: sparse heads and hidden units, and the dimensions they use."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyformer.compiler import matrices
from tallyformer.compiler.exact import rotary
from tallyformer.compiler.matrices import STILL, Row, Sizes, Unit, combine, held_as, llama_block
from tallyformer.core.guarantee import DType
from tallyformer.transformer.weights import Array, Block, Linear, Norm, Transformer

FLAT = 1024.0
"""At 0, and from this magnitude on, SiLU rounds to ReLU, in float64 too."""

BOS, SYMBOL, ANCHOR = range(3)  # dimensions: 1 at BOS, 1 at every symbol, a large constant
ONE: Row = {BOS: 1.0, SYMBOL: 1.0}


class Mean(NamedTuple):
    """Attention adds ``weight`` times the mean of ``value`` to ``dimension``."""

    value: Row
    dimension: int
    weight: float = 1.0


@dataclass
class Head:
    """A head scores by position, or by a sum of products of a query's row and a key's row."""

    purpose: str
    scores: rotary.Scores | None = None
    products: Sequence[tuple[Row, Row]] = ()
    """Each takes a rotary pair that stands still, and leaves its second coordinate 0."""
    means: list[Mean] = field(default_factory=list)


@dataclass
class Layer:
    uniform: list[Mean] = field(default_factory=list)
    heads: list[Head] = field(default_factory=list)  # those that are not uniform
    units: list[Unit] = field(default_factory=list)


class Stack:
    """This holds the layers while they are written.

    Layers are numbered from 1, and dimensions are asked for in the order of the layers.
    """

    def __init__(self, layers: int, *, reuse: bool) -> None:
        self.layers = {number: Layer() for number in range(1, layers + 1)}
        self.reuse = reuse
        self.used = ANCHOR + 1
        self.largest = 2.0  # bounds every coordinate but the anchors
        self._dead: list[tuple[int, int, int]] = []  # last and first layer to clear it, dimension
        self.clearers: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        """By the layer that is given a dimension, and that: each (block, unit) that clears it."""

    def allocate(self, layer: int, last_read: int | None = None, clearings: int = 1) -> int:
        """Return a dimension that is 0 on entering ``layer``, and free again after ``last_read``.

        A dead dimension x is cleared, only if the width would have to grow, by the unit
        ``silu(FLAT) · x/FLAT``. That is exact for a value that the norm passes on unrounded.
        `transformers` normalises in float32 even for float64, so a mean takes three clearings.
        """
        is_full = width_for(self.used + 1) > width_for(self.used)
        if is_full and self._dead and self._dead[0][0] < layer:
            last, first, dimension = heapq.heappop(self._dead)
            clear = Unit({BOS: FLAT, SYMBOL: FLAT}, {dimension: 1 / FLAT}, {dimension: -1.0})
            for clearing in range(first, last + 1):
                units = self.layers[clearing].units
                self.clearers[layer, dimension].append((clearing - 1, len(units)))
                units.append(clear)
        else:
            dimension, self.used = self.used, self.used + 1
        if self.reuse and last_read is not None:
            heapq.heappush(self._dead, (last_read + clearings - 1, last_read, dimension))
        return dimension

    def __str__(self) -> str:
        lines = []
        for number, layer in self.layers.items():
            lines.append(f"layer {number}")
            heads = [(head.purpose, head.means) for head in layer.heads]
            for purpose, means in [*heads, ("the mean so far", layer.uniform)]:
                for value, dimension, weight in means:
                    added = f"{_number(weight)} · {purpose} of {_sum(value)}"
                    lines.append(f"  d{dimension} += {added}")
            for k, (gate, up, down) in enumerate(layer.units):
                written = ", ".join(f"d{d} += {_number(w)}·u{k}" for d, w in down.items())
                lines.append(f"  u{k} = silu({_sum(gate)}) · ({_sum(up)}); {written}")
        return "\n".join(lines)


def _sum(row: Row) -> str:
    terms = " + ".join(f"{_number(weight)}·d{k}" for k, weight in sorted(row.items()) if weight)
    return terms.replace("+ -", "- ") or "0"


def _number(weight: float) -> str:
    fraction, exponent = math.frexp(weight)
    is_far_power = abs(fraction) == 0.5 and abs(exponent) > 8
    sign = "-" if weight < 0 else ""
    return f"{sign}2^{exponent - 1}" if is_far_power else f"{weight:.9g}"


def anchors_for(width: int) -> list[int]:
    """Return the anchor dimensions, whose squares must sum to a power of four times the width."""
    is_power_of_four = math.isqrt(width) ** 2 == width
    return [ANCHOR] if is_power_of_four else [ANCHOR, width - 1]


def width_for(dimensions: int) -> int:
    width = power_of_two(dimensions)
    return 2 * width if dimensions - 1 in anchors_for(width)[1:] else width


class Shape:
    """The sizes that a stack needs, which all of a Llama's layers share."""

    def __init__(self, stack: Stack) -> None:
        layers = stack.layers.values()
        heads = [head for layer in layers for head in layer.heads]
        self.hidden = max(1, *(len(layer.units) for layer in layers))
        periods = {period for head in heads if head.scores for period in head.scores.query}
        self.turning = sorted(periods - {STILL})
        """The periods of the first rotary pairs; the others stand still."""
        if heads:
            still = max(STILL in periods, *(len(head.products) for head in heads))
            least = max(2 * (len(self.turning) + still), *(len(head.means) for head in heads))
        else:
            least = max(2, *(len(layer.uniform) for layer in layers))
        self.has_rotary = bool(heads)
        self.head_dim = least + least % 2
        self.heads = power_of_two(
            max(len(each.heads) + math.ceil(len(each.uniform) / self.head_dim) for each in layers)
        )
        self.width = max(width_for(stack.used), self.heads)
        self.anchors = anchors_for(self.width)
        self.rms = 2.0**28 * power_of_two(math.ceil(stack.largest))
        self.anchor = self.rms * math.sqrt(self.width / len(self.anchors))

    def uniform_slot(self, layer: Layer, channel: int) -> int:
        """Return the row of the value matrix for a uniform channel; the other heads come first."""
        return len(layer.heads) * self.head_dim + channel


def require_room(
    layers: int, width: int, inner: int, hidden: int, tokens: int, dtype: DType
) -> None:
    per_layer = width * (4 * inner + 3 * hidden + 2)
    matrices.require_within_limit(layers * per_layer + (2 * tokens + 1) * width, dtype)


def assemble(
    stack: Stack, shape: Shape, embedding: Array, logits: dict[int, Row], dtype: DType
) -> Transformer:
    """Return the dense weights.

    Invariant: every norm is the identity. The anchors' squares are over 2⁵⁶ times all others
    together, so the mean square rounds to the same power of four at every place, and the norm's
    weight is its root.
    """
    norm = Norm("rms", np.full(shape.width, shape.rms, held_as(dtype)), None, 1e-6)
    periods = shape.turning + [STILL] * (shape.head_dim // 2 - len(shape.turning))
    sizes = Sizes(shape.heads, shape.head_dim, shape.hidden, periods if shape.has_rotary else [])
    gain = rotary.gain(shape.head_dim)

    def dense(height: int, rows: Iterable[tuple[int, Row]]) -> Array:
        return matrices.matrix((height, shape.width), rows, dtype)

    def block(layer: Layer) -> Block:
        means = {shape.uniform_slot(layer, k): mean for k, mean in enumerate(layer.uniform)}
        queries: dict[int, Row] = {}
        keys: dict[int, Row] = {}
        for number, head in enumerate(layer.heads):
            first, scores = number * shape.head_dim, head.scores
            means.update(enumerate(head.means, first))
            if scores is not None:
                for period, query in scores.query.items():
                    row = first + periods.index(period)
                    queries[row] = {SYMBOL: gain * query.real}
                    queries[row + shape.head_dim // 2] = {SYMBOL: gain * query.imag}
                    at_symbols, at_bos = scores.key.get(period, 0), scores.bos_key.get(period, 0)
                    keys[row] = {SYMBOL: at_symbols, BOS: at_bos}
            for row, (asked, offered) in enumerate(head.products, first + len(shape.turning)):
                queries[row], keys[row] = combine((gain, asked)), offered
        values = {slot: mean.value for slot, mean in means.items()}
        outputs = {slot: {mean.dimension: mean.weight} for slot, mean in means.items()}
        return llama_block([queries, keys, values, outputs], layer.units, sizes, norm, dense)

    blocks = tuple(map(block, stack.layers.values()))
    return Transformer(embedding, blocks, Linear(dense(len(embedding), logits.items())), norm)


def power_of_two(least: int) -> int:
    return 1 << max(0, least - 1).bit_length()

"""The range of exponents that a transformer needs, on any word of any length.

Interval arithmetic bounds every activation: attention is an average of values, and a
normalisation's result is at most √width, so no bound depends on the length.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from tallyformer.precision import rotation
from tallyformer.precision.support import norms
from tallyformer.transformer import weights
from tallyformer.transformer.weights import Array, Attention, Transformer, learned_arrays
from tallyformer.transformer.wiring import Arithmetic

Interval = tuple[Array, Array]

_UNBOUNDED = 12 * 1024  # no activation is a product of more float64 weights than 12


@dataclass(frozen=True)
class ExponentRange:
    """Activations are below 2^highest; nonzero weights and epsilons are at least 2^lowest."""

    lowest: int
    highest: int

    @property
    def offset(self) -> int:
        """Return the least offset that holds the range at length 2, where h = offset + 1.

        Exponents reach ±(2^h − 1). The mantissa's h further bits are the margin for rounding.
        """
        return max(1, max(self.highest, -self.lowest).bit_length() - 1)


def range_of(model: Transformer) -> ExponentRange:
    sizes = [np.abs(array[array != 0]).astype(float) for array in learned_arrays(model)]
    numbers = np.concatenate([*sizes, [norm.epsilon or 1 for norm in norms(model)], [1]])
    with np.errstate(all="ignore"):
        peak = np.maximum(numbers.max(), _IntervalPass(model).peak)
    highest = math.frexp(peak)[1] if np.isfinite(peak) else _UNBOUNDED
    return ExponentRange(math.frexp(numbers.min())[1] - 1, highest)


def longest_mantissa(model: Transformer) -> int:
    """Return the most significant bits in any weight."""
    values = np.concatenate([array[array != 0] for array in learned_arrays(model)])
    mantissas = (np.frexp(values.astype(float))[0] * 2.0**53).astype(np.int64)
    joined = int(np.bitwise_or.reduce(np.abs(mantissas), initial=1 << 52))
    return 54 - (joined & -joined).bit_length()


class _IntervalPass(Arithmetic[Interval]):
    def __init__(self, model: Transformer) -> None:
        self.peak = np.float64(1)
        self.forward(model)

    def embed(self, table: Array) -> Interval:
        return _hull(table)

    def position(self, term: weights.PositionEmbedding) -> Interval:
        match term.kind:
            case "periodic" | "settled":
                return _hull(term.table)
            case "reciprocal" | "relative":
                return _hull(np.vstack([term.table, 0 * term.table]))

    def note(self, sizes: Array) -> None:
        self.peak = np.maximum(self.peak, np.max(sizes, initial=0))

    def add(self, x: Interval, y: Interval) -> Interval:
        self.note(_size(x) + _size(y))
        return x[0] + y[0], x[1] + y[1]

    def apply(self, linear: weights.Linear, x: Interval) -> Interval:
        rising, falling = np.maximum(linear.weight, 0), np.minimum(linear.weight, 0)
        self.note(np.abs(linear.weight) @ _size(x))
        y = rising @ x[0] + falling @ x[1], rising @ x[1] + falling @ x[0]
        return y if linear.bias is None else self.add(y, (linear.bias, linear.bias))

    def normalise(self, name: str, norm: weights.Norm, x: Interval) -> Interval:
        if norm.kind == "layer":
            self.note(_size(x).sum())
            x = x[0] - x[1].mean(), x[1] - x[0].mean()
        self.note((_size(x) ** 2).sum())
        least = np.sqrt((np.clip(0, *x) ** 2).mean() + norm.epsilon)
        most = np.sqrt((_size(x) ** 2).mean() + norm.epsilon)
        cap = math.sqrt(len(norm.weight))
        low = np.fmax(np.fmin(x[0] / least, x[0] / most), -cap)
        high = np.fmin(np.fmax(x[1] / least, x[1] / most), cap)
        y = self.multiply((low, high), (norm.weight, norm.weight))
        return y if norm.bias is None else self.add(y, (norm.bias, norm.bias))

    def rotate(self, name: str, layer: Attention, x: Interval) -> Interval:
        if not (any(rotation.turns(layer)) and rotation.scoring(layer)):
            return x
        size = _size(x)
        partners = [rotation.partner(layer, d)[0] for d in range(len(size))]
        size = np.hypot(size, size[partners])
        return -size, size

    def scale(self, factor: float, query: Interval) -> Interval:
        """Return the larger of the queries before and after, since both scores are computed."""
        return query[0] * max(1, factor), query[1] * max(1, factor)

    def mix(
        self, name: str, layer: Attention, query: Interval, key: Interval, value: Interval
    ) -> Interval:
        self.note(2 * (_size(query) * _size(key)).reshape(layer.heads, -1).sum(axis=1))
        return value

    def activate(self, kind: weights.Activation, x: Interval) -> Interval:
        match kind:
            case "relu":
                return np.maximum(x[0], 0), np.maximum(x[1], 0)
            case "silu" | "gelu" | "gelu_tanh":  # each is at least x/2, and at least −0.28
                return np.clip(x[0] / 2, -0.28, 0), np.maximum(x[1], 0)
        assert_never(kind)

    def multiply(self, x: Interval, y: Interval) -> Interval:
        product = _hull(np.array([a * b for a in x for b in y]))
        self.note(_size(product))
        return product


def _hull(rows: Array) -> Interval:
    return rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)


def _size(x: Interval) -> Array:
    return np.maximum(np.abs(x[0]), np.abs(x[1]))

"""How far a float64 pass over listed words can be from real arithmetic.

The pass notes how large each activation gets. From those sizes, an arithmetic of errors follows
each rounding through all the later layers. It bounds each coordinate, which suits sparse weights,
and the length of the whole error, which suits dense ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.zonotopes import LIBRARY, allowance, upward
from tallyformer.transformer.weights import (
    Activation,
    Array,
    Attention,
    Linear,
    Norm,
    PositionEmbedding,
    Threshold,
)
from tallyformer.transformer.wiring import Arithmetic, named_steps

_STEEPEST = 1.13  # no activation function that we take has a greater slope


@dataclass
class Sizes:
    """This holds what the passes so far have computed, over all their words and places."""

    largest: dict[str, Array] = field(default_factory=dict)
    """By activation, the greatest size of each coordinate."""
    least_divisors: dict[str, float] = field(default_factory=dict)
    """By norm, the least root of ``mean(x²) + epsilon`` that it divided by."""
    places: int = 1

    def note(self, name: str, x: Array) -> None:
        rows = x.reshape(-1, x.shape[-1])
        own = np.maximum(rows.max(axis=0), -rows.min(axis=0))
        self.largest[name] = np.maximum(self.largest.get(name, own), own)

    def note_divisors(self, name: str, divisors: Array) -> None:
        self.least_divisors[name] = min(self.least_divisors.get(name, math.inf), divisors.min())


class Error(NamedTuple):
    """These are bounds on a computed activation, and on how far the real one is from it."""

    size: Array
    each: Array
    """On each coordinate of the difference."""
    length: float
    """On the difference's length."""

    def rounded(self, error: Array) -> Error:
        """Return the bounds with one more rounding, and each narrowed by the other."""
        each, length = upward(self.each + error), self.length + _length(error)
        return Error(self.size, np.minimum(each, length), min(length, _length(each)))


def _length(x: Array) -> float:
    return float(upward(np.asarray(np.linalg.norm(x))))


def margin_errors(network: Network, sizes: Sizes) -> tuple[float, float]:
    """Return the most that any margin of those passes is off, and the most that one block adds.

    The first grows by a factor with each block. The second takes each block as if it were the only
    one, so it is large only where the model's own weights make rounding matter.
    """
    model, run = network.model, _Errors(sizes)
    with np.errstate(all="ignore"):
        residuals, logits = run.forward(model)
        alone = [run.unembedded(model, _exact(residuals[-1]))]
        for number, block in enumerate(model.blocks):
            own = run.through(named_steps(number, block.steps), _exact(residuals[number]))
            alone.append(run.unembedded(model, own))
        return _of_margins(network, logits), max(_of_margins(network, each) for each in alone)


def _exact(x: Error) -> Error:
    return Error(x.size, 0 * x.size, 0)


def _of_margins(network: Network, logits: Error) -> float:
    level = 0.0
    if isinstance(network.reading.rule, Threshold) and network.reading.rule.probability is not None:
        level = -math.log(network.reading.rule.probability)
    worst = logits.each.max() + allowance(1 + level + logits.size.max(), LIBRARY + len(logits.each))
    return float(2 * worst) if np.isfinite(worst) else math.inf


class _Errors(Arithmetic[Error]):
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes

    def keep(self, name: str, x: Error) -> Error:
        return x._replace(size=np.minimum(x.size, self.sizes.largest.get(name, np.inf)))

    def embed(self, table: Array) -> Error:
        return Error(abs(table).max(axis=0), np.zeros(table.shape[1]), 0)

    def position(self, term: PositionEmbedding) -> Error:
        exact = self.embed(term.table)
        return exact.rounded(allowance(exact.size))

    def add(self, x: Error, y: Error) -> Error:
        size = upward(x.size + y.size)
        return Error(size, x.each + y.each, x.length + y.length).rounded(allowance(size))

    def multiply(self, x: Error, y: Error) -> Error:
        size, widest = upward(x.size * y.size), x.size + x.each
        length = widest.max() * y.length + y.size.max() * x.length
        return Error(size, widest * y.each + y.size * x.each, length).rounded(allowance(size))

    def activate(self, kind: Activation, x: Error) -> Error:
        steeper = Error(x.size, _STEEPEST * x.each, _STEEPEST * x.length)
        return x if kind == "relu" else steeper.rounded(allowance(x.size, 2 * LIBRARY))

    def apply(self, linear: Linear, x: Error) -> Error:
        weight = linear.weight
        size = upward(abs(weight) @ x.size + (0 if linear.bias is None else abs(linear.bias)))
        each = np.minimum(abs(weight) @ x.each, np.linalg.norm(weight, axis=1) * x.length)
        stretch = 1.001 * float(np.linalg.norm(weight, 2))  # the most that it lengthens a vector
        return Error(size, each, stretch * x.length).rounded(allowance(size, len(x.size)))

    def normalise(self, name: str, norm: Norm, x: Error) -> Error:
        """Bound a norm. Dividing by σ moves a vector by at most its error over the least σ."""
        width, gain = len(norm.weight), abs(norm.weight)
        if norm.kind == "layer":
            x = Error(x.size + x.size.mean(), x.each + x.each.mean(), x.length)
            x = x.rounded(allowance(x.size, width))
        computed = self.sizes.least_divisors.get(name, math.sqrt(norm.epsilon)) * (1 - 1e-9)
        moved = x.length / math.sqrt(width)  # the most that the divisor is off
        divisor = max(computed - moved, math.sqrt(norm.epsilon) * (1 - 1e-9), 1e-300)
        unit = np.minimum(x.size / max(computed, 1e-300), math.sqrt(width)) * (1 + 1e-9)
        each, length = gain * (x.each + unit * moved) / divisor, gain.max() * x.length / divisor
        size = gain * unit + (0 if norm.bias is None else abs(norm.bias))
        return Error(size, each, length).rounded(allowance(size, width + LIBRARY))

    def normalise_heads(self, norm: Norm, x: Error) -> Error:
        heads = len(x.size) // len(norm.weight)
        size, each = (y.reshape(heads, -1).max(axis=0) for y in (x.size, x.each))
        one = self.normalise("heads", norm, Error(size, each, x.length))
        return Error(np.tile(one.size, heads), np.tile(one.each, heads), heads**0.5 * one.length)

    def rotate(self, name: str, layer: Attention, x: Error) -> Error:
        """Bound RoPE, which mixes a pair's sizes and keeps its length."""
        assert layer.rotary is not None
        pairs = len(layer.rotary)

        def mixed(y: Array) -> Array:
            by_head = y.reshape(layer.heads, -1).copy()
            both = upward(np.hypot(by_head[:, :pairs], by_head[:, pairs : 2 * pairs]))
            by_head[:, : 2 * pairs] = np.tile(both, 2)
            return by_head.ravel()

        angle = self.sizes.places * abs(layer.rotary).max()
        rounding = allowance(2 * mixed(x.size) * (1 + angle), LIBRARY)
        return Error(mixed(x.size), mixed(x.each), x.length).rounded(rounding)

    def scale(self, factor: float, query: Error) -> Error:
        size = upward(abs(factor) * query.size)
        scaled = Error(size, abs(factor) * query.each, abs(factor) * query.length)
        return scaled.rounded(allowance(size))

    def mix(self, name: str, layer: Attention, query: Error, key: Error, value: Error) -> Error:
        """Bound attention. Scores off by d move a mean by exp(2d) − 1 of the values' size."""
        errors = []
        for own in map(layer.columns, range(layer.heads)):
            q, k = query.size[own], key.size[own] + key.each[own]
            by_keys = min(float(q @ key.each[own]), _length(q) * key.length)
            by_queries = min(float(k @ query.each[own]), _length(k) * query.length)
            doubt = by_keys + by_queries + allowance(1 + 2 * q @ k, layer.head_dim + LIBRARY)
            errors.append(value.size[own] * np.minimum(np.expm1(2 * doubt), 2))
        rounding = np.concatenate(errors) + allowance(value.size, 2 * self.sizes.places)
        # Each head takes its own mean of the errors, so their lengths add up as squares.
        carried = Error(value.size, value.each, layer.heads**0.5 * value.length)
        return carried.rounded(rounding)

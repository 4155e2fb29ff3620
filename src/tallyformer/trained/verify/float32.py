"""The most that a float32 pass adds to each operation's result, by its own rounding.

An enclosure that is widened by these at every step holds the activations of any such pass. The
manual's page on verification has the assumptions, and derives each bound.
"""

from __future__ import annotations

import numpy as np

from tallyformer.core.words import Lengths
from tallyformer.transformer.weights import Activation, Array, Linear, Norm

_UNIT = 2.0**-24  # the most that one rounding changes a number, relative to its size
_LIBRARY = 8  # roundings that `exp`, `tanh`, `erf`, `cos` or `rsqrt` counts as: 4 in the last place
_LARGEST = 1e18  # whose square still fits, even in a sum
_TINY = 1e-30  # more than a sum loses by terms that are too small, even if they are flushed to 0
_KEYS_AT_ONCE = 16  # the fewest after which a fused kernel rescales its sums


def error(size: Array, roundings: Array | Lengths | float = 1) -> Array:
    """Return the most that so many roundings change a sum whose terms' sizes add up to this."""
    growth = np.expm1(roundings * _UNIT * (1 + 1e-9))  # at least (1 + unit)ⁿ − 1
    return np.asarray(np.where(size < _LARGEST, growth * size + _TINY, np.inf))


def of_linear(linear: Linear, size: Array) -> Array:
    """Return the error of a linear layer. A weight of 0 adds none, in any order of summation."""
    total = size @ abs(linear.weight.T) + (0 if linear.bias is None else abs(linear.bias))
    return error(total, np.count_nonzero(linear.weight, axis=1) + 2.0)


def of_activation(kind: Activation, size: Array) -> Array:
    """Return the error of ``x·F(x)``, where F is at most 1 and takes a few operations."""
    return error(size, 0 if kind == "relu" else 3 * _LIBRARY)


def of_norm(norm: Norm, size: Array, output: Array, least_divisor: Array) -> Array:
    """Return the error of a norm, from the sizes of its input and its output.

    Centring moves each coordinate by at most `shift`. That moves the divisor by at most the root
    mean square of those shifts, and the sum of squares rounds too.
    """
    width = size.shape[1]
    shift = error(size, 3)
    if norm.kind == "layer":
        shift += error(size.mean(1, keepdims=True), width + 3)
    moved = np.sqrt((shift**2).mean(1, keepdims=True)) / least_divisor
    relative = moved + error(np.ones(1), width / 2 + 2 * _LIBRARY)
    is_steady = (relative < 0.5) & (least_divisor > _TINY**0.25)
    scaled = output + (0 if norm.bias is None else abs(norm.bias))
    total = (abs(norm.weight) * shift / least_divisor + scaled * relative) / (1 - relative)
    return np.asarray(np.where(is_steady, total + error(scaled, 2), np.inf))


def of_rotation(pair_size: Array, angles: Array) -> Array:
    """Return the error of RoPE, whose angles are themselves worked out in float32."""
    return error(pair_size * (1 + 3 * abs(angles)), 2 * _LIBRARY)


def of_scores(products: Array, head_dim: int, keys: Lengths) -> Array:
    """Return by how much a weight's logarithm is off, if no score's products add up to more.

    That covers the sum, the scale, subtracting the highest score, `exp`, and any rescaling.
    """
    rescalings = 1 + keys / _KEYS_AT_ONCE
    return error(products, head_dim + 8) + error(np.ones(1), (_LIBRARY + 1) * rescalings)


def of_mean(mean_size: Array, keys: Lengths) -> Array:
    """Return the error of a weighted mean of so many values: two sums, and a division."""
    return error(mean_size, np.where(keys * _UNIT < 0.1, 2.2 * keys + 2, np.inf))

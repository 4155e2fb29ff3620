"""Sparse rows, as the constructions write them, to dense arrays within the size limit."""

from __future__ import annotations

import math
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.limits import MAX_WEIGHT_BYTES
from tallyformer.transformer.weights import Array, Attention, Block, FeedForward, Linear, Norm

Row = Mapping[int, float]
"""Weights by dimension; the rest are 0."""

STILL = 2.0**100  # a period so long that its rotary pair never turns
_LARGE = 1 << 26  # bytes


class Unit(NamedTuple):
    gate: Row
    up: Row
    down: dict[int, float]


class Sizes(NamedTuple):
    """What all the blocks of a Llama share."""

    heads: int
    head_dim: int
    hidden: int
    periods: list[float]  # of a head's rotary pairs, or none for no RoPE


def llama_block(
    projections: Sequence[Mapping[int, Row]],
    units: Sequence[Unit],
    sizes: Sizes,
    norm: Norm,
    dense: Callable[[int, Iterable[tuple[int, Row]]], Array],
) -> Block:
    """Return the block with these rows of queries, keys, values and outputs, and these units.

    ``dense`` makes a matrix of a given height from numbered rows.
    """
    q, k, v, o = (dense(sizes.heads * sizes.head_dim, rows.items()) for rows in projections)
    gate = dense(sizes.hidden, enumerate(unit.gate for unit in units))
    up = dense(sizes.hidden, enumerate(unit.up for unit in units))
    down = dense(sizes.hidden, enumerate(unit.down for unit in units))
    rotary = math.tau / np.array(sizes.periods, float) if sizes.periods else None
    attention = Attention(Linear(q), Linear(k), Linear(v), Linear(o.T), sizes.heads, rotary=rotary)
    feed_forward = FeedForward(Linear(up), Linear(down.T), Linear(gate))
    return Block.pre_norm((attention, norm), (feed_forward, norm))


def combine(*parts: tuple[float, Row]) -> dict[int, float]:
    """Return the sum of the rows, each times its factor."""
    total: dict[int, float] = defaultdict(float)
    for factor, row in parts:
        for dimension, weight in row.items():
            total[dimension] += factor * weight
    return total


def zeros(shape: tuple[int, int], dtype: DType) -> Array:
    """Return zeros that take no memory until they are written.

    Most of a large matrix stays 0. NumPy would ask for huge pages, and so fill its memory.
    """
    size = math.prod(shape) * np.dtype(held_as(dtype)).itemsize
    if size < _LARGE:
        return np.zeros(shape, held_as(dtype))
    return np.ndarray(shape, held_as(dtype), mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def matrix(shape: tuple[int, int], rows: Iterable[tuple[int, Row]], dtype: DType) -> Array:
    dense = zeros(shape, dtype)
    for index, row in rows:
        weights = np.array([*row.values()], float)
        dense[index, [*row]] = rounded(weights, 8) if dtype == "bfloat16" else weights
    return dense


def held_as(dtype: DType) -> np.dtype[np.floating]:
    """Return the NumPy type of a model's arrays in memory."""
    return np.dtype(np.float64 if dtype == "float64" else np.float32)


def require_within_limit(parameters: int, dtype: DType) -> None:
    size = parameters * held_as(dtype).itemsize
    if size > MAX_WEIGHT_BYTES:
        raise TallyformerError(
            f"the model would take at least {size / 1e9:,.1f} GB of weights, past the limit of 2 GB"
        )


def rounded(x: Array, significant_bits: int) -> Array:
    """Round to so many significant bits, and return the result as float32."""
    fraction, exponent = np.frexp(x)
    return np.asarray(
        np.ldexp(np.rint(fraction * 2**significant_bits), exponent - significant_bits), np.float32
    )

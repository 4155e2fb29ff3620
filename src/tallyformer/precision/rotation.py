"""RoPE in p-bit floats.

A frequency is a weight like any other, and is taken as a fraction of a turn. The angle at place i
is then exact, and is reduced in integers, so it never drifts. Its cosine is worked out to 40 bits
after the point, which is finer than a float32 model has it, and rounded once to the format.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tallyformer.precision.floats import Float
from tallyformer.transformer.weights import Attention

_POINT = 40  # bits after the point, which is finer than a float32 model has its cosines
_QUARTER_TURN = round(math.pi / 2 * 2**_POINT)
_LONGEST_PERIOD = 2**40  # longer than any word, so a slower pair is taken to stand still


def turns(layer: Attention) -> list[Fraction]:
    """Return, for each coordinate of a head, the part of a turn that its pair makes a position."""
    frequencies = [] if layer.rotary is None else 2 * layer.rotary.tolist()
    frequencies += [0.0] * (layer.head_dim - len(frequencies))
    return [
        Fraction(each / math.tau).limit_denominator(_LONGEST_PERIOD) % 1 for each in frequencies
    ]


def partner(layer: Attention, d: int) -> tuple[int, bool]:
    """Return the other coordinate of a rotary pair, and whether d is the first of the two."""
    half = layer.head_dim // 2 if layer.rotary is None else len(layer.rotary)
    if d % layer.head_dim >= 2 * half:  # it stands still, and has no partner
        return d, True
    is_first = d % layer.head_dim < half
    return d + half if is_first else d - half, is_first


def scoring(layer: Attention) -> list[int]:
    """List the coordinates in which neither the turned query nor the turned key is always 0."""
    is_turning = np.tile([bool(turn) for turn in turns(layer)], layer.heads)
    partners = [partner(layer, d)[0] for d in range(len(is_turning))]

    def turned(live: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(live | (live[partners] & is_turning))

    return list(np.flatnonzero(turned(layer.query.live) & turned(layer.key.live)).tolist())


def cosine(angle: Fraction) -> Float:
    """Return the cosine of so many turns, unrounded, by nine Taylor terms on a quarter turn."""
    quadrant, rest = divmod(4 * angle % 4, 1)
    rest = 1 - rest if quadrant % 2 else rest
    one, x = 1 << _POINT, math.floor(_QUARTER_TURN * rest)
    square, series = x * x >> _POINT, one
    for degree in range(16, 0, -2):
        series = max(0, one - square * series // (degree * (degree - 1) * one))
    size = series if rest < 1 else 0
    return Float(-size if quadrant in (1, 2) else size, -_POINT)


def sine(angle: Fraction) -> Float:
    return cosine(angle + Fraction(3, 4))

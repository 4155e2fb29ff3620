"""An activation function over a zonotope: a line, and bounds on how far the function is from it.

SiLU and both forms of GELU are ``f(x) = x·F(x)``, for a distribution function F that is symmetric
about 0. Two facts about them are derived in the manual's page on verification:

1. ``|f″| ≤ 1``. So between two points h apart, f is within ``h²/8`` of its chord.
2. ``relu(x) − f(x)`` is ``|x|·F(−|x|)``. That is between 0 and 1/e, and falls from ``|x| = 2`` on.

The first is tight on narrow intervals, and the second on wide ones.
"""

from __future__ import annotations

import math

import numpy as np

from tallyformer.trained.verify.zonotopes import LIBRARY, Zonotope, allowance, upward
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Activation, Array

_CURVATURE = 1.0
_DEEPEST_DIP, _DIP_FALLS_FROM = 1 / math.e, 2.0
_CELLS = 8  # the chords' error is then 1/64 of what one chord could have


def activate(kind: Activation, x: Zonotope) -> Zonotope:
    """Return the image of a zonotope under the function. The slope of the line may be any."""
    low, high = x.centre - x.radius, x.centre + x.radius
    rise = dense.activate(kind, high) - dense.activate(kind, low)
    slope = np.clip(rise / (high - low), -1, 2)  # the radius is never 0
    least, most = _offsets(kind, low, high, slope)
    slack = upward(abs(slope) * x.slack + (most - least) / 2)
    slack += allowance(x.size, 8 if kind == "relu" else 4 * LIBRARY)
    centre = slope * x.centre + (most + least) / 2
    return Zonotope(centre, x.generators * slope[:, None], slack, x.lots)


def _offsets(kind: Activation, low: Array, high: Array, slope: Array) -> tuple[Array, Array]:
    """Return bounds on ``f(x) − slope·x``, for x from low to high."""
    nearest = np.clip(0, low, high)
    corners = np.stack([low, nearest, high])
    offsets = np.maximum(corners, 0) - slope * corners  # ReLU is straight between these
    least, most = offsets.min(0), offsets.max(0)
    if kind == "relu":
        return least, most
    dip = -dense.activate(kind, -abs(nearest))
    least -= np.where(abs(nearest) >= _DIP_FALLS_FROM, dip, _DEEPEST_DIP)
    points = np.linspace(low, high, _CELLS + 1)
    offsets = dense.activate(kind, points) - slope * points
    bend = _CURVATURE * np.diff(points, axis=0).max(0) ** 2 / 8
    return np.maximum(least, offsets.min(0) - bend), np.minimum(most, offsets.max(0) + bend)

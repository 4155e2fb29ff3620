"""Sets of vectors that surely hold an activation, and what each layer does to such a set.

A *zonotope* is every ``centre + Σ eₖ·generatorₖ + s`` with each eₖ in [−1, 1] and ``|s| ≤ slack``.
An operation keeps its input's eₖ, and may bring in new ones. So a result can be added to the input
that it came from, and what cancels in the network cancels here. Each operation adds its own
rounding to the slack.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tallyformer.core.words import Lengths, Truths
from tallyformer.transformer.weights import Array, Linear, Norm

MOST_TERMS = 2**14
"""No zonotope has more generators or coordinates than this."""
LIBRARY = 32
"""The roundings that one `exp`, `tanh`, `erfc` or `cos` counts as. NumPy's are right to 4."""
UNDERFLOW = 1e-150
"""More than is lost by numbers that are too small for a float64, even after they are squared."""

_STEP = 2.0**-52  # twice what one rounding can change, which covers the errors of the errors
_SPARE_STEPS = 4  # for the few operations around a sum
_SLIGHT = 0.05  # of the longest generator: a shorter one gets no copy of its own in a norm


def allowance(size: Array, terms: int = 0) -> Array:
    """Return the most that float64 changes a sum of so many products whose sizes add up to this."""
    return np.asarray((terms + _SPARE_STEPS) * _STEP * size + UNDERFLOW)


def upward(total: Array) -> Array:
    """Return a bound on a sum of up to `MOST_TERMS` products, none negative, from its float64."""
    return np.asarray(total * (1 + MOST_TERMS * _STEP))


@dataclass(frozen=True, eq=False)
class Lot:
    """A lot is some of the eₖ. Zonotopes that have the same lot move together with it."""

    count: int


@dataclass(frozen=True)
class Zonotope:
    """Some zonotopes side by side. The first axis tells them apart."""

    centre: Array  # [zonotope, width]
    generators: Array  # [zonotope, generator, width], one lot after the other
    slack: Array  # [zonotope, width]
    lots: tuple[Lot, ...]

    def __post_init__(self) -> None:
        assert max(self.generators.shape[1:]) <= MOST_TERMS
        assert self.count == sum(lot.count for lot in self.lots)

    @staticmethod
    def point(centre: Array) -> Zonotope:
        none = np.zeros((len(centre), 0, centre.shape[1]))
        return Zonotope(centre, none, np.zeros(centre.shape), ())

    @staticmethod
    def apart(centre: Array, generators: Array, slack: Array) -> Zonotope:
        """Return zonotopes that share no eₖ with any others."""
        return Zonotope(centre, generators, slack, (Lot(generators.shape[1]),))

    def __getitem__(self, which: Any) -> Zonotope:
        return Zonotope(self.centre[which], self.generators[which], self.slack[which], self.lots)

    @property
    def count(self) -> int:
        """Return how many generators each has."""
        return int(self.generators.shape[1])

    @cached_property
    def reach(self) -> Array:
        """Return how far each coordinate can be from the centre."""
        return upward(abs(self.generators).sum(1) + self.slack)

    @cached_property
    def size(self) -> Array:
        """Return how large each coordinate can be, up to one rounding."""
        return np.asarray(abs(self.centre) + self.reach)

    @property
    def radius(self) -> Array:
        """Return the reach, with room to add it to the centre."""
        return np.asarray(self.reach + allowance(self.size))

    def columns(self, which: slice) -> Zonotope:
        """Return some of the coordinates."""
        parts = (x[..., which] for x in (self.centre, self.generators, self.slack))
        return Zonotope(next(parts), next(parts), next(parts), self.lots)

    def over(self, lots: tuple[Lot, ...]) -> Array:
        """Return the generators for these lots, which include its own. Those of others are 0."""
        if lots == self.lots:
            return self.generators
        result = np.zeros((len(self.centre), sum(lot.count for lot in lots), self.centre.shape[1]))
        own, target = _slices(self.lots), _slices(lots)
        for lot in self.lots:
            result[:, target[lot]] = self.generators[:, own[lot]]
        return result

    def extended(self, generators: Array) -> Zonotope:
        """Return the zonotopes with more generators, as a new lot."""
        joined = np.concatenate([self.generators, generators], axis=1)
        return Zonotope(self.centre, joined, self.slack, (*self.lots, Lot(generators.shape[1])))

    def widened(self, error: Array) -> Zonotope:
        """Return the zonotopes with so much more slack."""
        return replace(self, slack=upward(self.slack + error))


def _slices(lots: Sequence[Lot]) -> dict[Lot, slice]:
    slices, start = {}, 0
    for lot in lots:
        slices[lot], start = slice(start, start + lot.count), start + lot.count
    return slices


def _all_lots(*parts: Zonotope) -> tuple[Lot, ...]:
    return tuple(dict.fromkeys(lot for part in parts for lot in part.lots))


def side_by_side(parts: Sequence[Zonotope]) -> Zonotope:
    """Return the zonotopes whose coordinates are those of each part in turn."""
    lots = _all_lots(*parts)
    centre = np.concatenate([part.centre for part in parts], axis=1)
    generators = np.concatenate([part.over(lots) for part in parts], axis=2)
    return Zonotope(centre, generators, np.concatenate([x.slack for x in parts], axis=1), lots)


def stacked(parts: Sequence[Zonotope]) -> Zonotope:
    """Return the zonotopes of each part in turn, no longer tied to any others."""
    rows, width = sum(len(part.centre) for part in parts), parts[0].centre.shape[1]
    generators, start = np.zeros((rows, max(part.count for part in parts), width)), 0
    for part in parts:
        generators[start : start + len(part.centre), : part.count] = part.generators
        start += len(part.centre)
    centre = np.concatenate([part.centre for part in parts])
    return Zonotope.apart(centre, generators, np.concatenate([part.slack for part in parts]))


def add(x: Zonotope, y: Zonotope) -> Zonotope:
    """Return the sum of two activations."""
    lots = _all_lots(x, y)
    slack = upward(x.slack + y.slack) + allowance(x.size + y.size)
    return Zonotope(x.centre + y.centre, x.over(lots) + y.over(lots), slack, lots)


def apply(linear: Linear, x: Zonotope) -> Zonotope:
    """Return the image under a linear layer."""
    weight, bias = linear.weight.T, 0 if linear.bias is None else linear.bias
    generators = x.generators.reshape(-1, len(weight)) @ weight
    generators = generators.reshape(len(x.centre), x.count, weight.shape[1])
    slack = upward((x.slack + allowance(x.size, len(weight))) @ abs(weight))
    slack += allowance(np.abs(bias), len(weight))
    return Zonotope(x.centre @ weight + bias, generators, slack, x.lots)


def promoted(x: Zonotope, count: int) -> Zonotope:
    """Return the same sets, with the slack of so many coordinates as generators, the largest first.

    A linear layer adds up the sizes of slacks, but keeps the signs of generators.
    """
    if not count:
        return x
    rows, width = np.arange(len(x.centre))[:, None], x.centre.shape[1]
    chosen = np.argpartition(-x.slack, count - 1, axis=1)[:, :count]
    generators, slack = np.zeros((len(x.centre), count, width)), x.slack.copy()
    generators[rows, np.arange(count), chosen] = slack[rows, chosen]
    slack[rows, chosen] = 0
    return replace(x, slack=slack).extended(generators)


def multiply(x: Zonotope, y: Zonotope) -> Zonotope:
    """Return the product of two activations, coordinate by coordinate.

    With centres a and b, ``(a + dx)(b + dy) = ab + a·dy + b·dx + dx·dy``. In the last term each
    generator meets itself with eₖ² in [0, 1], which moves the centre and halves that part.
    """
    lots = _all_lots(x, y)
    dx, dy = x.over(lots), y.over(lots)
    own = dx * dy / 2
    slack = upward(abs(x.centre) * y.slack + abs(y.centre) * x.slack + x.reach * y.reach)
    slack += allowance(x.size * y.size, own.shape[1]) - abs(own).sum(1)
    generators = x.centre[:, None] * dy + y.centre[:, None] * dx
    return Zonotope(x.centre * y.centre + own.sum(1), generators, slack, lots)


def normalise(norm: Norm, x: Zonotope) -> tuple[Zonotope, Array]:
    """Return the image under LayerNorm or RMSNorm, and the least that the norm divides by.

    Both scale a vector to a fixed length, once epsilon is taken as one more coordinate.
    """
    width = x.centre.shape[1]
    centre, generators, slack = x.centre, x.generators, x.slack
    if norm.kind == "layer":
        centre = centre - centre.mean(1, keepdims=True)
        generators = generators - generators.mean(2, keepdims=True)
        slack = slack + slack.mean(1, keepdims=True)
        slack = upward(slack) + allowance(x.size) + allowance(x.size.mean(1, keepdims=True), width)
    epsilon = np.full((len(centre), 1), math.sqrt(width * norm.epsilon))
    longer = Zonotope(
        np.concatenate([centre, epsilon], axis=1),
        np.concatenate([generators, np.zeros((len(centre), x.count, 1))], axis=2),
        np.concatenate([slack, allowance(epsilon)], axis=1),
        x.lots,
    )
    unit, shortest = _to_length_one(longer)
    unit, scale = unit.columns(slice(width)), math.sqrt(width) * norm.weight
    bias = np.zeros(width) if norm.bias is None else norm.bias
    slack = upward(unit.slack * abs(scale)) + allowance(unit.size * abs(scale) + abs(bias))
    result = Zonotope(unit.centre * scale + bias, unit.generators * scale, slack, unit.lots)
    return result, shortest / math.sqrt(width)


def _to_length_one(x: Zonotope) -> tuple[Zonotope, Array]:
    """Return a zonotope around ``x / |x|``, and a lower bound on ``|x|``.

    Write x as ``t·u + p``, where u is the centre's direction and p is at right angles to it. Then
    ``x / |x| = (t / |x|)·u + p / |x|``. The first factor is a cosine, between 1 and its value for
    the least t and the longest p. The factor ``1 / |x|`` lies in an interval: its middle scales
    the generators of p, and its radius scales a new copy of them.
    """
    length = _length(x.centre)
    u = x.centre / length
    along = x.generators @ u[..., None]
    across = x.generators - along * u[:, None]
    slack = x.slack + allowance(x.size + abs(u) * _length(x.size), u.shape[1])
    slack_along = upward((slack * abs(u)).sum(1, keepdims=True))
    reach = upward(abs(along).sum(1)) + slack_along
    lengths, sizes = _length(across), abs(across)
    longest_p = upward(_length(slack) + np.minimum(lengths.sum(1), _length(sizes.sum(1))))
    is_wide = ~(length > reach)  # then all that is known is that no coordinate is past 1
    least_t = np.where(is_wide, length, length - reach)
    cosine = least_t / np.hypot(least_t, longest_p)
    low, high = 1 / np.hypot(length + reach, longest_p), 1 / least_t
    middle = np.where(is_wide, 0, (high + low) / 2)
    radius = np.where(is_wide, 0, (high - low) / 2 + allowance(high))

    longest = lengths.max(1, keepdims=True, initial=0)
    is_copied: Truths = (lengths > _SLIGHT * longest).any(axis=(0, 2))
    slack = (slack + abs(u) * slack_along) * high + sizes[:, ~is_copied].sum(1) * radius
    unit = Zonotope(
        np.where(is_wide, 0, u * (1 + cosine) / 2),
        across * middle[..., None],
        np.where(is_wide, 1, upward(slack)),
        x.lots,
    )
    shortening = np.where(is_wide, 0, u * (1 - cosine) / 2)
    copies = across[:, is_copied] * radius[..., None]
    more = np.concatenate([copies, shortening[:, None]], axis=1)
    return unit.extended(more), np.where(is_wide, 0, least_t)


def _length(x: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", x, x))[..., None])


def rotate(x: Zonotope, angles: Array, partners: Lengths) -> Zonotope:
    """Return the image under RoPE, given each coordinate's partner and its signed angle."""
    cos, sin = np.cos(angles), np.sin(angles)
    slack = upward(x.slack * abs(cos) + x.slack[:, partners] * abs(sin))
    slack += allowance((x.size + x.size[:, partners]) * (1 + abs(angles)), LIBRARY)
    centre, generators = (v * cos + v[..., partners] * sin for v in (x.centre, x.generators))
    return Zonotope(centre, generators, slack, x.lots)


def halves(x: Zonotope, which: Lengths) -> Zonotope:
    """Return the lower halves and then the upper ones, each cut across one of its generators."""
    rows, generators = np.arange(len(which)), x.generators.copy()
    generators[rows, which] /= 2
    step, slack = generators[rows, which], x.slack + allowance(x.size)
    return Zonotope.apart(
        np.concatenate([x.centre - step, x.centre + step]),
        np.concatenate([generators, generators]),
        np.concatenate([slack, slack]),
    )


def box(directions: Array, axes: Array, low: Array, high: Array, size: Array) -> Zonotope:
    """Return a zonotope around every v with ``low ≤ directions·v ≤ high`` and ``|v| ≤ size``.

    ``v = Σ (directionₖ·v)·axisₖ`` if the axes are the inverse of the directions. Whatever they
    lack of that goes into the slack, so any two matrices will do.
    """
    terms = axes.shape[1]
    missed = abs(np.eye(size.shape[1]) - directions.swapaxes(1, 2) @ axes)
    missed += allowance(abs(directions).swapaxes(1, 2) @ abs(axes), terms)
    slack = upward(_times(size, missed)) + allowance(_times(abs(low) + abs(high), abs(axes)), terms)
    generators = ((high - low) / 2)[..., None] * axes
    return Zonotope.apart(_times((high + low) / 2, axes), generators, slack)


def reduced(x: Zonotope, kept: Lengths, directions: Array, axes: Array) -> Zonotope:
    """Return a zonotope with fewer generators: those kept, and a box around all the others.

    ``kept`` has the numbers of some generators, for each zonotope.
    """
    others = x.generators.copy()
    np.put_along_axis(others, kept[..., None], 0, axis=1)
    size = upward(abs(others).sum(1))
    reach = upward(abs(others @ directions.swapaxes(1, 2)).sum(1))
    reach += allowance(_times(size, abs(directions).swapaxes(1, 2)), size.shape[1])
    rest = box(directions, axes, -reach, reach, size)
    generators = np.take_along_axis(x.generators, kept[..., None], axis=1)
    generators = np.concatenate([generators, rest.generators], axis=1)
    return Zonotope.apart(x.centre, generators, upward(x.slack + rest.slack))


def _times(vectors: Array, matrices: Array) -> Array:
    return np.asarray((vectors[:, None] @ matrices)[:, 0])

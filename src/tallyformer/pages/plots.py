"""Plots over the length of a word. `parts.html` draws them in a page, and `figures` for a paper."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

COLOURS = ("#1f5fc4", "#b45309", "#0f766e", "#7e22ce", "#555f70", "#be185d", "#4d7c0f", "#0891b2")
DASHES = ((), (5, 3), (1.5, 2), (8, 2, 2, 2), (11, 4))
"""Curves take these in turn, and the colours too, so no two of the first 40 look alike."""
FAILURE_COLOUR = "#b3261e"

_MOST_TICKS = 6
_WIDEST_LINEAR = 500  # an axis is logarithmic if its largest value is more times its least
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Point(NamedTuple):
    length: float
    value: float
    interval: tuple[float, float] | None = None
    failed: bool = False
    """Whether it is marked with a diamond, as a length at which something is wrong."""


@dataclass(frozen=True)
class Axis:
    """An axis runs from its first tick to its last."""

    title: str
    ticks: Mapping[float, str]
    """Values in rising order, with their labels."""
    linear_to: float | None = None
    """If given, the axis is logarithmic beyond this distance from 0, on either side."""

    @staticmethod
    def over(title: str, values: Iterable[float], *, whole: bool = False) -> Axis:
        """Return an axis with round ticks that holds the values. ``whole`` ticks are integers."""
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        sizes = [abs(value) for value in finite if value] or [1]
        if max(sizes) > _WIDEST_LINEAR * min(sizes):
            return _logarithmic(title, low, high, min(sizes))
        span = max(high - low or max(sizes), _MOST_TICKS - 2 if whole else 0)
        exponent = math.floor(math.log10(span / (_MOST_TICKS - 1)))
        power = 10**exponent
        step = next(k * power for k in (1, 2, 5, 10) if span <= k * power * (_MOST_TICKS - 1))
        first = math.floor(low / step)
        steps = range(first, max(math.ceil(high / step), first + 1) + 1)
        unit = 1 if 0.001 <= step <= 10_000 else power  # which keeps the labels short
        ticks = {k * step: f"{k * step / unit:,.10g}".replace("-", "−") for k in steps}
        return Axis(title if unit == 1 else f"{title} (×{_power_of_ten(exponent)})", ticks)

    def share(self, value: float) -> float:
        """Return how far along the axis the value is, from 0 to 1."""
        spots = [min(self.ticks), value, max(self.ticks)]
        if self.linear_to is not None:
            spots = [math.asinh(spot / self.linear_to) for spot in spots]
        low, here, high = spots
        return min(1, max(0, (here - low) / (high - low)))


def _power_of_ten(exponent: int) -> str:
    if abs(exponent) < 3:
        return f"{10.0**exponent:g}"
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}"


def _logarithmic(title: str, low: float, high: float, least: float) -> Axis:
    """Return an axis whose ticks are powers of ten, with 0 and negative ones if need be."""
    first = math.floor(math.log10(least))
    reaches = {sign: end for sign, end in ((-1, -low), (1, high)) if end > 0}
    lasts = {sign: math.ceil(math.log10(end)) for sign, end in reaches.items()}
    stride = math.ceil(sum(last - first + 1 for last in lasts.values()) / (_MOST_TICKS - 1))
    ticks = {0.0: "0"} if low <= 0 else {}
    for sign, last in lasts.items():
        for power in range(first, last + stride, stride):
            text = _power_of_ten(power)
            ticks[sign * 10.0**power] = text if sign > 0 else f"−{text}"
    return Axis(title, dict(sorted(ticks.items())), 10.0 ** (first - stride / 2))


@dataclass(frozen=True)
class Plot:
    """A plot has some named curves, and the numbers behind them."""

    title: str
    summary: str
    """What the picture shows, in a sentence, for those who cannot see it."""
    curves: Mapping[str, Sequence[Point]]
    y: Axis
    table: Sequence[Sequence[object]] = ()
    """The numbers behind it, after a heading, if there is more to them than its points."""

    @property
    def rows(self) -> Sequence[Sequence[object]]:
        points = [(name, *x[:2]) for name, own in self.curves.items() for x in own]
        return self.table or [("curve", "length", "value"), *points]

    @property
    def x(self) -> Axis:
        lengths = (point.length for points in self.curves.values() for point in points)
        return Axis.over("length of the word", lengths, whole=True)

    @property
    def styled(self) -> list[tuple[str, Sequence[Point], str, tuple[float, ...]]]:
        """Return each curve that has points: its name, its points, its colour and its dashes."""
        return [
            (name, points, COLOURS[k % len(COLOURS)], DASHES[k % len(DASHES)])
            for k, (name, points) in enumerate(self.curves.items())
            if points
        ]

    @property
    def has_failure(self) -> bool:
        return any(point.failed for points in self.curves.values() for point in points)


def least_margins(
    margins: Mapping[str, Mapping[int, float]], rows: Sequence[Sequence[object]] = ()
) -> Plot:
    """Return the plot of the least margin up to each length.

    ``margins`` has, for each curve's name, its margins by length. The first that is not positive is
    marked as a failure. ``rows`` are the numbers behind the plot, by default those of its points.
    """
    curves = {}
    for name, own in margins.items():
        lengths = sorted(n for n in own if math.isfinite(own[n]))
        first = next((n for n in lengths if own[n] <= 0), None)
        least = accumulate((own[n] for n in lengths), min)
        curves[name] = [Point(n, x, failed=n == first) for n, x in zip(lengths, least, strict=True)]
    ends = [
        f"{name}: {points[-1].value:.3g} up to length {points[-1].length:,}"
        for name, points in curves.items()
        if points
    ]
    summary = f"The least margin, {'; '.join(ends)}." if ends else "No margin is known."
    y = Axis.over("least margin so far", [0, *(x.value for own in curves.values() for x in own)])
    return Plot("The least margin up to each length", summary, curves, y, rows)

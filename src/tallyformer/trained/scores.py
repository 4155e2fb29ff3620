"""Accuracy on groups of words, with intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tallyformer.analysis.patterns import Lengths, Truths

_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Score:
    """On the words of one kind, or of all kinds, whose lengths are from `shortest` to `longest`."""

    kind: str | None
    shortest: int
    longest: int
    words: int
    wrong: int

    @property
    def accuracy(self) -> float:
        return 1 - self.wrong / self.words

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, for more words that are drawn in the same way."""
        share, spread = self.accuracy, _Z**2 / self.words
        middle = (share + spread / 2) / (1 + spread)
        radius = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
        return (0.0 if share == 0 else middle - radius), (1.0 if share == 1 else middle + radius)

    @property
    def lengths(self) -> str:
        return str(self.shortest) + f"–{self.longest}" * (self.longest > self.shortest)

    def cells(self) -> list[str]:
        """The words, those that are wrong, the accuracy and its interval, as text."""
        low, high = self.interval
        interval = f"{percent(low)}–{math.ceil(1000 * high) / 10:g}%"
        return [f"{self.words:,}", f"{self.wrong:,}", f"{percent(self.accuracy)}%", interval]


COLUMNS = ("words", "wrong", "accuracy", "95% interval")


def percent(share: float) -> str:
    """Rounded down, so that 100 means all."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}"


def by_length(
    kind: str | None, lengths: Lengths, wrong: Truths, every: range, groups: int
) -> tuple[Score, ...]:
    """In at most about so many groups of lengths, of a round width. Empty ones are left out."""
    widths = (step * 10**power for power in range(7) for step in (1, 2, 5))
    width = next(width for width in widths if len(every) <= groups * width + 1)
    if width == 1:
        return tuple(
            in_all(kind, lengths[lengths == n], wrong[lengths == n]) for n in np.unique(lengths)
        )
    group = np.maximum(lengths - 1, 0) // width
    scores = []
    for number in np.unique(group).tolist():
        low, high = number * width + 1 if number else every[0], (number + 1) * width
        inside = wrong[group == number]
        bounds = max(low, every[0]), min(high, every[-1])
        scores.append(Score(kind, *bounds, len(inside), int(inside.sum())))
    return tuple(scores)


def in_all(kind: str | None, lengths: Lengths, wrong: Truths) -> Score:
    return Score(kind, int(lengths.min()), int(lengths.max()), len(lengths), int(wrong.sum()))

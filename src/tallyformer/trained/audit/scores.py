"""Accuracy on groups of words, with members and other words apart.

Most languages have few members. A model that always rejects is then right on nearly all words, but
its *balanced accuracy*, the mean of its accuracies on members and on other words, is one half.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Lengths, Truths

_Z = 1.96  # standard deviations that hold 95% of a normal distribution

_COLUMNS = ("members", "wrong", "others", "wrong", "balanced accuracy", "95% interval")
_PLAIN_COLUMNS = ("words", "wrong", "accuracy", "95% interval")


class Tally(NamedTuple):
    """A number of words, and on how many of them a model was wrong."""

    words: int
    wrong: int

    @property
    def accuracy(self) -> float | None:
        return 1 - self.wrong / self.words if self.words else None

    @property
    def interval(self) -> tuple[float, float]:
        """Return Wilson's 95% interval for the accuracy on more words drawn in the same way."""
        if (share := self.accuracy) is None:
            return 0.0, 1.0
        spread = _Z**2 / self.words
        middle = (share + spread / 2) / (1 + spread)
        radius = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
        return (0.0 if share == 0 else middle - radius), (1.0 if share == 1 else middle + radius)


@dataclass(frozen=True)
class Score:
    """A model's errors on words of one kind, or of all kinds, in a range of lengths."""

    kind: str | None
    shortest: int
    longest: int
    words: int
    wrong: int
    members: Tally
    """The part of those words that is in the language."""

    @property
    def others(self) -> Tally:
        return Tally(self.words - self.members.words, self.wrong - self.members.wrong)

    @property
    def accuracy(self) -> float:
        return 1 - self.wrong / self.words

    @property
    def interval(self) -> tuple[float, float]:
        return Tally(self.words, self.wrong).interval

    @property
    def balanced_accuracy(self) -> float | None:
        """Return the mean of the accuracies on members and on other words, if there are both."""
        inside, outside = self.members.accuracy, self.others.accuracy
        return None if inside is None or outside is None else (inside + outside) / 2

    @property
    def fair_accuracy(self) -> float:
        """Return the balanced accuracy, or the plain one where all words are on one side."""
        return self.accuracy if self.balanced_accuracy is None else self.balanced_accuracy

    @property
    def lengths(self) -> str:
        return (
            f"{self.shortest}–{self.longest}" if self.longest > self.shortest else f"{self.longest}"
        )

    @property
    def middle(self) -> float:
        return (self.shortest + self.longest) / 2

    def cells(self) -> list[str]:
        """Return the text under each of `_COLUMNS`."""
        counts = [f"{number:,}" for number in (*self.members, *self.others)]
        if self.balanced_accuracy is None:
            return [*counts, "–", "–"]
        low, high = np.mean([self.members.interval, self.others.interval], axis=0)
        return [*counts, f"{percent(self.balanced_accuracy)}%", _interval(low, high)]

    def plain_cells(self) -> list[str]:
        """Return the text under each of `_PLAIN_COLUMNS`."""
        accuracy = f"{percent(self.accuracy)}%"
        return [f"{self.words:,}", f"{self.wrong:,}", accuracy, _interval(*self.interval)]

    def as_json(self) -> dict[str, object]:
        sides = {"members": self.members, "others": self.others}
        return {
            **asdict(self),
            **{name: {**side._asdict(), "accuracy": side.accuracy} for name, side in sides.items()},
            "accuracy": self.accuracy,
            "interval": self.interval,
            "balanced_accuracy": self.balanced_accuracy,
        }


def score_rows(heading: str, scores: Sequence[Score]) -> list[list[str]]:
    """Return a table with a row for each score, named by its length or its kind.

    Where every word is a member, as for a tagger, there is nothing to balance.
    """
    has_others = any(score.others.words for score in scores)
    rows = [[heading, *(_COLUMNS if has_others else _PLAIN_COLUMNS)]]
    for score in scores:
        name = score.lengths if heading == "length" else str(score.kind)
        rows.append([name, *(score.cells() if has_others else score.plain_cells())])
    return rows


def _interval(low: float, high: float) -> str:
    return f"{percent(low)}–{math.ceil(1000 * high) / 10:g}%"


def percent(share: float) -> str:
    """Return the share as a percentage, rounded down so that 100 means all."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}"


class Outcomes(NamedTuple):
    """For each word that was tested: its length, if it is a member, and if the model was wrong."""

    lengths: Lengths
    is_member: Truths
    is_wrong: Truths

    def among(self, chosen: Truths) -> Outcomes:
        return Outcomes(self.lengths[chosen], self.is_member[chosen], self.is_wrong[chosen])

    def score(self, kind: str | None = None, span: tuple[int, int] | None = None) -> Score:
        """Return the score of all these words, whose lengths lie in the span."""
        low, high = span or (int(self.lengths.min()), int(self.lengths.max()))
        members = Tally(int(self.is_member.sum()), int(self.is_wrong[self.is_member].sum()))
        return Score(kind, low, high, len(self.lengths), int(self.is_wrong.sum()), members)

    def by_length(self, spans: Sequence[tuple[int, int]], kind: str | None = None) -> list[Score]:
        """Return a score for each span of lengths that has any word."""
        parts = (self.among((low <= self.lengths) & (self.lengths <= high)) for low, high in spans)
        pairs = zip(parts, spans, strict=True)
        return [part.score(kind, span) for part, span in pairs if len(part.lengths)]


def round_spans(lengths: range, groups: int) -> list[tuple[int, int]]:
    """Return at most about so many spans that cover the lengths, and end at round numbers."""
    widths = (step * 10**power for power in range(7) for step in (1, 2, 5))
    width = next(width for width in widths if len(lengths) <= groups * width + 1)
    return spans_ending_at(range(width * (width > 1), lengths[-1], width), lengths)


def spans_ending_at(ends: Sequence[int], lengths: range) -> list[tuple[int, int]]:
    """Return the spans into which these last lengths cut the range."""
    lasts = [*(end for end in ends if end in lengths[:-1]), lengths[-1]]
    return list(zip([lengths[0], *(last + 1 for last in lasts[:-1])], lasts, strict=True))

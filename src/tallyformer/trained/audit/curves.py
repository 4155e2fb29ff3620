"""An audit's accuracy by length, as a plot for each kind of word."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from tallyformer.pages.plots import Axis, Plot, Point
from tallyformer.trained.audit.scores import Score, percent, score_rows

_MEANINGS = {
    "short": "All the shortest words.",
    "member": "Drawn from the language.",
    "near miss": "Outside the language, a few edits from a member.",
    "threshold": "They stay where one symbol changes the answer.",
    "extreme": "Long runs, repeated motifs and skewed symbols.",
    "uniform": "Each symbol is drawn at random.",
    "given": "The words of the data set.",
}


def accuracy_plot(model: str, scores: Sequence[Score]) -> Plot:
    """Return the plot of the accuracy on members and on other words: a point for each score."""
    sides = {"members": [s.members for s in scores], "other words": [s.others for s in scores]}
    curves = {side: list[Point]() for side in sides}
    lowest, summary = 1.0, "Right on every word."
    for side, tallies in sides.items():
        for score, tally in zip(scores, tallies, strict=True):
            if (share := tally.accuracy) is None:
                continue
            curves[side].append(Point(score.middle, share, tally.interval, share < 1))
            if share < lowest:
                lowest = share
                summary = f"Lowest on {side} of length {score.lengths}: {percent(share)}% right."
    title = f"Accuracy by length, {scores[0].kind or 'all kinds'}"
    return Plot(title, summary, curves, accuracy_axis("accuracy", lowest), numbers({model: scores}))


def plots_by_kind(model: str, scores: Sequence[Score]) -> Iterator[tuple[str, str, Plot, object]]:
    """Give, for each kind of word, its name, its meaning, its plot and the table of the plot."""
    for kind, meaning in _MEANINGS.items():
        if own := [score for score in scores if score.kind == kind]:
            yield kind, meaning, accuracy_plot(model, own), score_rows("length", own)


def accuracy_axis(title: str, lowest: float) -> Axis:
    """Return an axis from a little below the lowest accuracy up to 100%."""
    floor = max(0, min(0.9, math.floor(10 * lowest - 0.5) / 10))
    return Axis(title, {share: f"{percent(share)}%" for share in (floor, (floor + 1) / 2, 1)})


def numbers(scores: Mapping[str, Sequence[Score]]) -> list[Sequence[object]]:
    """Return a heading, and a row for each model and each of its scores."""
    heading = ["model", "shortest", "longest", "words", "wrong", "accuracy", "balanced_accuracy"]
    sides = ["members", "members_wrong", "others", "others_wrong"]
    rows: list[Sequence[object]] = [heading + sides]
    for model, own in scores.items():
        for score in own:
            totals = [getattr(score, name) for name in heading[1:]]
            rows.append([model, *totals, *score.members, *score.others])
    return rows

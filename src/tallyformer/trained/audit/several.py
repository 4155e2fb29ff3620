"""The audits of several models, as one table and one plot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tallyformer.core.columns import aligned, short_names
from tallyformer.core.results import Result
from tallyformer.pages.plots import Plot, Point
from tallyformer.trained.audit.curves import accuracy_axis, numbers
from tallyformer.trained.audit.report import Audit
from tallyformer.trained.audit.scores import Score, percent


@dataclass(frozen=True, repr=False)
class Audits(Result):
    """This holds the audits of several models. It is true only if all agreed on every word."""

    audits: tuple[Audit, ...]
    """One for each model, in the order given."""

    @property
    def status(self) -> Literal["agrees", "differs"]:
        return "agrees" if all(self.audits) else "differs"

    @property
    def failing(self) -> tuple[tuple[str, int | str], ...]:
        """Return every word on which some model was wrong, with its right label."""
        return tuple(dict.fromkeys(pair for each in self.audits for pair in each.failing))

    @property
    def extent(self) -> list[str]:
        """Return what was tested and what the table shows, in a few lines."""
        lines = list(_said(self.audits, _tested))
        if len({each.compared for each in self.audits}) > 1:
            lines.append("these are different tests, so compare only the scores of one test")
        lines.append(
            "balanced accuracy is the mean of the accuracies on members and on other words"
        )
        if any(x.balanced_accuracy is None for each in self.audits for x in each.by_length):
            lines.append("a * marks plain accuracy, where all words were members, or none was")
        return [*lines, *_said(self.audits, lambda each: each.fed)]

    @property
    def rows(self) -> list[list[str]]:
        """Return a heading, then a row for each model, with its balanced accuracy by length."""
        spans = {score.longest: score.lengths for each in self.audits for score in each.by_length}
        ends = sorted(spans)
        rows = [["model", *(spans[end] for end in ends), "first wrong at"]]
        for each in self.audits:
            cells = {score.longest: _cell(score) for score in each.by_length}
            first = "–" if each else f"{each.first_failing_length:,}"
            rows.append([each.model, *(cells.get(end, "–") for end in ends), first])
        return rows

    def report(self) -> str:
        parts = [self.extent, aligned(self.rows)]
        if failures := [
            f"  {each.model}: {each.spelled(failure)}: {failure.reason}"
            for each in self.audits
            for failure in each.failures[:1]
        ]:
            parts.append(["shortest failing words, after shrinking:", *failures])
        parts += [[f"{a.model}:", *aligned(a.probe_rows)] for a in self.audits if a.probes]
        return "\n\n".join("\n".join(part) for part in parts)

    def as_json(self) -> dict[str, object]:
        models = [{"model": each.model, **each.as_json()} for each in self.audits]
        return {"status": self.status, "models": models}

    def main_plot(self) -> Plot:
        scores = {each.model: each.by_length for each in self.audits}
        curves = {
            name: [Point(s.middle, s.fair_accuracy, None, s.wrong > 0) for s in own]
            for name, own in zip(short_names(list(scores)), scores.values(), strict=True)
        }
        lowest = min(point.value for points in curves.values() for point in points)
        y, summary = accuracy_axis("balanced accuracy", lowest), "The table has the numbers."
        return Plot("Balanced accuracy by length", summary, curves, y, numbers(scores))

    def html(self) -> str:
        names = short_names([each.model for each in self.audits])
        ranks = [(x.first_failing_length is None, x.first_failing_length or 0) for x in self.audits]
        is_one_test = len({each.compared for each in self.audits}) == 1
        best = [k for k, rank in enumerate(ranks) if is_one_test and rank == max(ranks)]
        renamed = (replace(x, model=name) for x, name in zip(self.audits, names, strict=True))
        return self._page("audits.html", names=names, best=best, extent=Audits((*renamed,)).extent)


def _said(audits: Sequence[Audit], sentence: Callable[[Audit], str]) -> Iterator[str]:
    """Yield each different sentence once, after the models that it is of, unless that is all."""
    for text in dict.fromkeys(map(sentence, audits)):
        names = [each.model for each in audits if sentence(each) == text]
        yield text if len(names) == len(audits) else f"{', '.join(names)}: {text}"


def _tested(audit: Audit) -> str:
    total, within = audit.total, " within the language given" if audit.is_restricted else ""
    return (
        f"tested {audit.compared}, on the same {total.words:,} words of length "
        f"{total.shortest} to {total.longest}{within}: a test, not a proof"
    )


def _cell(score: Score) -> str:
    mark = "*" if score.balanced_accuracy is None else ""
    return f"{percent(score.fair_accuracy)}%{mark}"

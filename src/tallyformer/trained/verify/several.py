"""The verifications of several models, as one table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tallyformer.core.columns import aligned, short_names
from tallyformer.core.results import Result
from tallyformer.pages.plots import Plot, least_margins
from tallyformer.trained.verify.report import Verification


@dataclass(frozen=True, repr=False)
class Verifications(Result):
    """This holds the verifications of several models. It is true only if all are proved."""

    verifications: tuple[Verification, ...]
    """One for each model, in the order given."""

    @property
    def status(self) -> Literal["proved", "differs", "unknown"]:
        statuses = {each.status for each in self.verifications}
        return min(statuses, key=("differs", "unknown", "proved").index)

    @property
    def rows(self) -> list[list[str]]:
        """Return a heading, and a row for each model."""
        rows = [["model", "status", "proved to", "in float32", "wrong at"]]
        for each in self.verifications:
            lengths = each.proved_to, each.float32_to, each.fails_at
            cells = ("–" if length is None else f"{length:,}" for length in lengths)
            rows.append([each.model, each.status, *cells])
        return rows

    def report(self) -> str:
        own = (f"{each.model}: {each.headline}\n{each.report()}" for each in self.verifications)
        return "\n\n".join(["\n".join(aligned(self.rows)), *own])

    def as_json(self) -> dict[str, object]:
        models = [{"model": each.model, **each.as_json()} for each in self.verifications]
        return {"status": self.status, "models": models}

    @property
    def _names(self) -> list[str]:
        return short_names([each.model for each in self.verifications])

    def main_plot(self) -> Plot:
        tables = [each.main_plot().rows for each in self.verifications]
        margins = (each.found_margins for each in self.verifications)
        rows = [tables[0][0], *(row for table in tables for row in table[1:])]
        return least_margins(dict(zip(self._names, margins, strict=True)), rows)

    def html(self) -> str:
        return self._page("verifications.html", names=self._names)

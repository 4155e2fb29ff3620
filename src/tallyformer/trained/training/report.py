"""What a training run gave."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from tallyformer.core.columns import aligned
from tallyformer.core.results import Result
from tallyformer.formats.folder.trained import Settings
from tallyformer.trained.audit.scores import Score, score_rows


@dataclass(frozen=True, kw_only=True, repr=False)
class Training(Result):
    """A model was trained and written. `converged` says whether it passed its last test."""

    output: str
    settings: Settings
    steps: int
    """The steps that were taken, which are fewer than those allowed if it stopped early."""
    total: Score
    """The last test, on words that were drawn after the last step."""
    by_length: tuple[Score, ...]
    is_held_out: bool
    """Whether those words are instead the part of a data set that it was not trained on."""

    @property
    def status(self) -> Literal["trained"]:
        return "trained"

    @property
    def converged(self) -> bool:
        return not self.total.wrong

    @property
    def scores(self) -> str:
        """Return the outcome of the last test, as a sentence and a table."""
        total = self.total
        origin = "held-out" if self.is_held_out else "newly drawn"
        words = f"{total.words:,} {origin} words of length {total.shortest} to {total.longest}"
        steps = "1 step" if self.steps == 1 else f"{self.steps:,} steps"
        if self.converged:
            outcome = f"converged in {steps}: right on all {words}"
        else:
            outcome = f"did not converge in {steps}: wrong on {total.wrong:,} of {words}"
        if self.is_held_out and self.settings.start:
            outcome += "\nit saw only this data set, and may have forgotten other words; audit it"
        return "\n".join([outcome, "", *aligned(score_rows("length", self.by_length))])

    def report(self) -> str:
        own = self.settings
        return (
            f"{self.scores}\n\nwrote {self.output}: positions {own.positions}, read-out "
            f"{own.readout}, for words of up to {own.longest:,} symbols"
        )

    def as_json(self) -> dict[str, object]:
        return {
            "status": self.status,
            "converged": self.converged,
            "steps": self.steps,
            "output": self.output,
            "settings": asdict(self.settings),
            "held_out": self.is_held_out,
            "words": self.total.words,
            "wrong": self.total.wrong,
            "balanced_accuracy": self.total.balanced_accuracy,
            "by_length": [score.as_json() for score in self.by_length],
        }

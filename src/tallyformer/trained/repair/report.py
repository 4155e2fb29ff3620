"""What a repair did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from tallyformer.core.results import Result
from tallyformer.pages.plots import Plot, least_margins
from tallyformer.trained.verify.report import Verification

_NAMED = 3  # parts with the largest shares of the change, in the report's sentence


@dataclass(frozen=True, kw_only=True, repr=False)
class Repair(Result):
    """This is what `repair` did. It is true only if the model written is proved on every length."""

    output: str | None
    """The folder, or None if nothing better was found, and so nothing was written."""
    longest: int
    """The greatest length that was asked for."""
    before: Verification
    """What `verify` says of the model given."""
    after: Verification
    """What it says of the model written, or again of the one given."""
    change: float
    """The length of the change of all weights, over the length of the weights."""
    shares: Mapping[str, float]
    """Each part's share of the change's squared length, the largest first."""
    replaced: tuple[str, ...]
    """The parts that were set to their means."""
    notes: tuple[str, ...]

    @property
    def status(self) -> Literal["repaired", "improved", "unknown"]:
        if self.output is None:
            return "unknown"
        return "repaired" if self.after and self.proved_to == self.longest else "improved"

    @property
    def proved_to(self) -> int | None:
        """Return the length up to which the model written, or else the one given, is proved."""
        return self.after.proved_to

    @property
    def findings(self) -> list[str]:
        """Return what was done, in a few lines."""
        return [*self._on_models(), self.after.fed, *self.notes]

    def _on_models(self) -> Iterator[str]:
        if self.output is not None:
            yield f"wrote {self.output}, which is {_horizon(self.after)}"
        else:
            yield "found no model that is proved further, so nothing was written"
        if self.before is self.after and self.output is not None:
            yield "the model needed no change"
        else:
            yield f"the model given is {_horizon(self.before)}"
        if self.after.is_restricted:
            yield "all this is only about the words within the language given"
        if self.change:
            largest = [f"{part} ({share:.0%})" for part, share in self.shares.items()][:_NAMED]
            yield f"the weights changed by {100 * self.change:.3g}%, most in {', '.join(largest)}"
        if self.replaced:
            yield f"set to their means: {'; '.join(self.replaced)}"
        if (readable := self.after.lengths[-1]) < self.longest:
            yield f"it keeps its positions, which hold words of up to {readable:,} symbols"

    @property
    def rows(self) -> list[list[str]]:
        """Return a heading, and each part's share of the change."""
        return [["part", "share"], *([part, f"{x:.1%}"] for part, x in self.shares.items())]

    def report(self) -> str:
        return "\n".join(self.findings)

    def as_json(self) -> dict[str, object]:
        keys = "proved_to", "float32_to", "counterexample", "fails_at"
        before, after = ({key: getattr(x, key) for key in keys} for x in (self.before, self.after))
        return {
            "status": self.status,
            "output": self.output,
            **after,
            "before": before,
            "change": self.change,
            "shares": dict(self.shares),
            "replaced": self.replaced,
            "fed": self.after.fed,
            "notes": self.notes,
        }

    def main_plot(self) -> Plot:
        curves = {"before": self.before.found_margins or self.before.proved_margins}
        if self.after is not self.before:
            curves["after"] = self.after.found_margins
            curves["after, proved for every word"] = self.after.proved_margins
        return least_margins(curves)

    def html(self) -> str:
        return self._page("repair.html")


def _horizon(result: Verification) -> str:
    """Return how far a model is proved, and where it fails."""
    reach = "proved right on no length" if result.proved_to is None else result.reach
    if (word := result.first_failure) is None:
        return reach
    return f"{reach}; it fails after {len(word):,}, on {word.shortened(result.alphabet, 0)}"

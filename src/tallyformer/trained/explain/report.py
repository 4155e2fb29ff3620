"""What was found of a model's mechanism."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from tallyformer.core.columns import aligned
from tallyformer.core.results import Result
from tallyformer.trained.audit.scores import Tally, percent
from tallyformer.trained.explain.aligning import Holding
from tallyformer.trained.explain.decisions import REACH, Decision
from tallyformer.trained.explain.forms import Form

_USES = {0.9: "used", 0.25: "partly used", -1: "not shown to be used"}
"""What is said of a value, by how much more often the model follows its swap than the control."""


class Head(NamedTuple):
    block: int
    head: int
    form: Form
    does: str
    table: list[list[str]]
    """A heading, then the weight that each kind of query gives each kind of key."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Result):
    """A simpler model that gives the same answers on the words tested. It proves nothing."""

    model: str
    heads: tuple[Head, ...]
    mlps: tuple[bool, ...]
    """Whether each block's MLP is needed."""
    positions: Literal["needed", "not needed", "absent"]
    chosen_on: int
    """How many words the forms were chosen on."""
    by_length: dict[tuple[int, int], Tally]
    """The fresh words, and those on which the simpler model does not give all the same answers."""
    text: str | None = None
    """The program whose values were looked for."""
    holdings: tuple[Holding, ...] = ()
    decision: Decision | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def status(self) -> Literal["explained", "partly explained"]:
        return "partly explained" if any(h.form == "general" for h in self.heads) else "explained"

    @property
    def fresh(self) -> Tally:
        return Tally(*map(sum, zip(*self.by_length.values(), strict=True)))

    @property
    def agreement(self) -> float:
        """The share of fresh words on which the simpler model gives all the model's answers."""
        return 1 - self.fresh.wrong / self.fresh.words

    @property
    def findings(self) -> list[str]:
        """What was tested, in a few lines."""
        (words, wrong), low, high = self.fresh, min(self.by_length)[0], max(self.by_length)[1]
        return [
            f"the simpler model gives the same answers on {words - wrong:,} of {words:,} fresh "
            f"words of length {low} to {high} ({percent(self.agreement)}%): a test, not a proof",
            f"its forms were chosen on {self.chosen_on:,} other words",
            *self.notes,
        ]

    @property
    def length_rows(self) -> list[list[str]]:
        rows = [
            [str(low) + f"–{high}" * (high > low), f"{words:,}", f"{percent(1 - wrong / words)}%"]
            for (low, high), (words, wrong) in self.by_length.items()
        ]
        return [["length", "fresh words", "agreement"], *rows]

    @property
    def holding_lines(self) -> list[tuple[str, str, str]]:
        """For each part, what it holds, and what the interchanges showed."""
        return [(each.part, _held(each), _swapped(each)) for each in self.holdings]

    def report(self) -> str:
        parts = [f"positions: {self.positions}"]
        for block, is_needed in enumerate(self.mlps):
            for _, head, form, does, _ in (each for each in self.heads if each.block == block):
                parts.append(
                    f"block {block}, head {head}: {form}" + f": {does}" * (form != "unused")
                )
            parts.append(f"block {block}, MLP: {'needed' if is_needed else 'not needed'}")
        holdings = [
            f"{part} holds {held}" + f"\n  {swapped}" * bool(swapped)
            for part, held, swapped in self.holding_lines
        ]
        boundary = [self.decision.summary] if self.decision else []
        sections = [self.findings, parts, holdings, boundary, aligned(self.length_rows)]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def listing(self) -> str | None:
        return self.text

    def as_json(self) -> dict[str, object]:
        def tally(counts: Tally | None) -> dict[str, object] | None:
            return counts and {"cases": counts.words, "followed": counts.words - counts.wrong}

        decision = self.decision and {
            **asdict(self.decision),
            "rows": [
                {"lengths": span, "cells": [cell._asdict() for cell in cells]}
                for span, cells in self.decision.rows.items()
            ],
        }
        return {
            "status": self.status,
            "heads": [head._asdict() for head in self.heads],
            "mlps_needed": self.mlps,
            "positions": self.positions,
            "agreement": self.agreement,
            "words": self.fresh.words,
            "chosen_on": self.chosen_on,
            "by_length": [
                {"shortest": low, "longest": high, **each._asdict(), "agreement": each.accuracy}
                for (low, high), each in self.by_length.items()
            ],
            "program": self.text,
            "holdings": [
                {**asdict(each), "swapped": tally(each.swapped), "control": tally(each.control)}
                for each in self.holdings
            ],
            "decision": decision,
            "notes": self.notes,
        }

    def html(self) -> str:
        from tallyformer.pages.rendering import render

        return render("explain.html", result=self, reach=REACH)


def _held(holding: Holding) -> str:
    return ", ".join(f"{name} ({score:.2f})" for name, score in holding.scores.items())


def _swapped(holding: Holding) -> str:
    if holding.swapped is None or holding.control is None:
        return ""
    follows, control = holding.swapped.accuracy, holding.control.accuracy
    if follows is None or control is None:
        return "not tested: no swap of that was found to change the program's answer"
    verdict = next(word for least, word in _USES.items() if follows - control >= least)
    return (
        f"{verdict}: the model follows the program in {percent(follows)}% of "
        f"{holding.swapped.words:,} swaps, against {percent(control)}% for the control"
    )

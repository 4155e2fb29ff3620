"""What a verification found."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.core.results import Result
from tallyformer.core.words import Alphabet, Ids, quote
from tallyformer.pages.plots import Plot, least_margins
from tallyformer.trained.verify.findings import Findings, Method
from tallyformer.trained.verify.network import Network

_NOISE = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-4}
"""About how far a small model's logits move in each dtype, relative to the largest of them."""
_LARGEST_COUNT = 10**300  # in JSON, which many readers take as a float64


class Covered(NamedTuple):
    """Some lengths, and the method that proved them."""

    shortest: int
    longest: int
    method: Method
    way: str


class Stuck(NamedTuple):
    """Where the enclosure that got furthest first held a wrong answer."""

    length: int
    bound: float
    """The least margin in that enclosure, which no word need have."""
    word: str | None
    """The worst of the extreme words that lead to the state where it stuck."""
    margin: float | None
    """That word's."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Result):
    """True only if the model is proved right on every word that was asked about."""

    model: str
    language: str
    lengths: range
    compared: str
    is_restricted: bool
    """Whether the claim is only about the words within some language."""
    ends_at_forbidden: bool
    """Whether the claim leaves out what the model says after a symbol that may not follow."""
    proved_to: int | None
    """The model is right on every word from the shortest length up to this one."""
    words: int
    """How many words those are."""
    covered: tuple[Covered, ...]
    counterexample: str | None
    reason: str | None
    """How the model fails on it."""
    shortest: bool
    """Whether it is proved that no shorter word of the lengths fails."""
    stuck: Stuck | None
    proved_margins: Mapping[int, float] = field(compare=False)
    """By length, a margin that no word falls below. A positive margin is a right answer."""
    found_margins: Mapping[int, float] = field(compare=False)
    """By length, the least margin of a word that was run."""
    worst_word: str | None
    """The word that has the least of those."""
    notes: tuple[str, ...]

    @property
    def status(self) -> Literal["proved", "differs", "unknown"]:
        if self.counterexample is not None:
            return "differs"
        return "proved" if self.proved_to == self.lengths[-1] else "unknown"

    @property
    def least_margin(self) -> float | None:
        """No word up to `proved_to` has a smaller margin. A model without logits has none."""
        return min(self.proved_margins.values(), default=None)

    @property
    def headline(self) -> str:
        if self.counterexample is None:
            return self.status
        return f"differs: {self.counterexample or 'ε'}"

    @property
    def findings(self) -> list[str]:
        """What is known, in a few lines."""
        lines, start = [], self.lengths[0]
        if self.reason is not None:
            shorter = "no shorter word" + f" from length {start} on" * (start > 0)
            claim = "it is proved" if self.shortest else "it is not proved"
            lines += [self.reason, f"{claim} that {shorter} fails"]
        if self.proved_to is not None:
            count = f"{self.words:,}" if self.words < 10**15 else f"{Decimal(self.words):.2e}"
            within = " within the language given" * self.is_restricted
            until = ", up to a word's first forbidden symbol" * self.ends_at_forbidden
            lines.append(
                f"{self.compared} is right on all {count} words of length {start} to "
                f"{self.proved_to}{within}{until}"
            )
        elif self.reason is None:
            lines.append("no length is proved")
        lines += [f"lengths {a} to {b} by {method}: {way}" for a, b, method, way in self.covered]
        if self.least_margin is not None:
            lines += [f"the least margin there is at least {self.least_margin:.3g}", self._meaning]
        if self.stuck:
            length, bound, word, margin = self.stuck
            state = "" if word is None else f", in the state after {word or 'ε'}"
            real = "" if margin is None else f", though that word's is {margin:.3g}"
            lines.append(
                f"enclosures stuck at length {length}{state}: "
                f"they allow a margin of {bound:.3g}{real}"
            )
        if self.worst_word is not None and self.status == "unknown":
            worst = min(self.found_margins.values())
            lines.append(
                f"the worst word found, of margin {worst:.3g}, is {self.worst_word or 'ε'}"
            )
        return [*lines, *self.notes]

    @property
    def _meaning(self) -> str:
        how = {"enclosures": "enclosures allow for their own rounding", "listing": _LISTED}
        methods = "; ".join(how[each.method] for each in self.covered)
        return f"this is about the network in real arithmetic: {methods}"

    def report(self) -> str:
        return "\n".join(self.findings)

    def as_json(self) -> dict[str, object]:
        return {
            "status": self.status,
            "proved_to": self.proved_to,
            "counterexample": self.counterexample,
            "shortest": self.shortest,
            "reason": self.reason,
            "compared": self.compared,
            "lengths": (self.lengths[0], self.lengths[-1]),
            "words": self.words if self.words < _LARGEST_COUNT else None,
            "least_margin": self.least_margin,
            "covered": [each._asdict() for each in self.covered],
            "stuck": self.stuck and self.stuck._asdict(),
            "worst_word": self.worst_word,
            "by_length": [
                {
                    "length": n,
                    "proved": self.proved_margins.get(n),
                    "found": self.found_margins.get(n),
                }
                for n in sorted({*self.proved_margins, *self.found_margins})
            ],
            "notes": self.notes,
        }

    def main_plot(self) -> Plot:
        proved, found = self.proved_margins, self.found_margins
        rows: list[Sequence[object]] = [("model", "length", "proved", "found")]
        rows += [(self.model, n, proved.get(n), found.get(n)) for n in sorted({*proved, *found})]
        return least_margins({"proved for every word": proved, "worst found": found}, rows)

    def html(self) -> str:
        return self._page("verify.html")


_LISTED = "listed words have margins far above the rounding of float64"


def verification(
    found: Findings, network: Network | None, model: str, language: str
) -> Verification:
    """Return the result that these findings support."""
    judge, scope = found.judge, found.scope
    alphabet, start = judge.model.alphabet, scope.lengths[0]
    right_to = min(found.right_to, found.goal)
    word = None if found.failure is None else scope.completed(found.failure)
    words = scope.count(right_to)
    is_asked = range(0 if judge.model.predicts else start, right_to + 1 if right_to >= start else 0)
    proved = {n: found.proved[n] for n in is_asked if math.isfinite(found.proved.get(n, math.inf))}
    closest = {n: call for n, call in found.closest.items() if math.isfinite(call.margin)}
    worst = min(closest.values(), key=lambda call: call.margin, default=None)
    is_settled = found.right_to >= found.goal
    notes = [judge.model.feeding, getattr(judge.model, "provenance", None), *found.notes]
    if network and worst and proved:
        notes.append(_on_rounding(network, min(proved.values()), worst.word))
    if unused := judge.model.unused:
        listed = " ".join(map(quote, unused[:8])) + " …" * (len(unused) > 8)
        notes.append(f"left out, as the language lacks them: the model's symbols {listed}")
    stuck = None
    enclosed = found.reach["enclosures"].length if "enclosures" in found.reach else -1
    if found.obstacle and found.obstacle.length > enclosed and not is_settled:
        length, bound, call = found.obstacle
        spelled = call and _spelled(alphabet, call.word)
        stuck = Stuck(length, max(bound, -1e300), spelled, call and call.margin)
    return Verification(
        model=model,
        language=language,
        lengths=scope.lengths,
        compared=judge.compared,
        is_restricted=judge.words.within is not None,
        ends_at_forbidden=judge.words.stepwise,
        proved_to=right_to if right_to >= start else None,
        words=words,
        covered=_covered(found, start, right_to),
        counterexample=None if word is None else _spelled(alphabet, word),
        reason=None if word is None else judge.explained(word, int(judge.faults([word])[0])),
        shortest=word is not None and scope.count(len(word) - 1) == words,
        stuck=stuck,
        proved_margins=proved,
        found_margins={n: call.margin for n, call in sorted(closest.items())},
        worst_word=worst and _spelled(alphabet, worst.word),
        notes=tuple(filter(None, notes)),
    )


def _covered(found: Findings, start: int, right_to: int) -> tuple[Covered, ...]:
    """Return the lengths that enclosures proved, and any further ones that listing did."""
    covered = []
    for method in sorted(found.reach):
        length, way = found.reach[method]
        if start <= (length := min(length, right_to)):
            covered.append(Covered(start, length, method, way))
            start = length + 1
    return tuple(covered)


def _on_rounding(network: Network, margin: float, word: Ids) -> str:
    """Return a warning if the margin is too small for float32, or for the stored dtype."""
    scale = float(np.abs(network.logits(word[None])[..., network.columns]).max())
    for dtype in dict.fromkeys(["float32"]):
        if margin < _NOISE[dtype] * max(1, scale):
            return f"warning: that margin is too small to be sure of a pass in {dtype}"
    return ""


def _spelled(alphabet: Alphabet, word: Ids) -> str:
    return alphabet.join([alphabet.symbols[k] for k in word])

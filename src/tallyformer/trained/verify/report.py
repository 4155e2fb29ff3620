"""What a verification found."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from tallyformer.core.results import Result
from tallyformer.core.runs import Runs
from tallyformer.core.words import Alphabet
from tallyformer.pages.plots import Plot, least_margins
from tallyformer.trained.verify.findings import UNBOUNDED, Method, Stuck

_EXACT = 10**15  # a count is shown with all its digits below this
_BY_LENGTH = ("length", "proved", "found")


class Covered(NamedTuple):
    """Some lengths, and the method that proved them."""

    shortest: int
    longest: int
    method: Method
    way: str


class Counted(NamedTuple):
    """A number of words or prefixes, after which the model's answer was compared."""

    number: int
    is_all: bool
    """False if there are more, which were not counted."""

    def __str__(self) -> str:
        count = f"{self.number:,}" if self.number < _EXACT else f"{Decimal(self.number):.2e}"
        return count if self.is_all else f"more than {count}"


class Horizon(NamedTuple):
    """The shortest failure in real arithmetic, where a float32 pass may still be right."""

    word: Runs
    margin: float
    in_float32: Runs | None
    """A longer word on which float32 is wrong too, if one was found."""


def why_stopped(timed_out: float | None, was_interrupted: bool) -> list[str]:
    """Return a sentence on what stopped some work early, if anything did."""
    if was_interrupted:
        return ["it was interrupted"]
    return [] if timed_out is None else [f"the {timed_out:g} s of --timeout ran out"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Result):
    """This is what `verify` found. It is true only if the model is proved right on every word."""

    model: str
    language: str
    alphabet: Alphabet
    lengths: range
    compared: str
    fed: str
    """A sentence on the tokens that the model was given for a word, and on the alphabet."""
    is_restricted: bool
    """Whether the claim is only about the words within some language."""
    ends_at_forbidden: bool
    """Whether the claim leaves out what the model says after a symbol that may not follow."""
    in_real_arithmetic: bool
    """Whether the claim is about the weights as exact numbers, and not the answers as they came."""
    proved_to: int | None
    """The model is right on every word from the shortest length up to this one."""
    float32_to: int | None
    """So is a float32 pass, up to this one."""
    words: int | None
    """How many words there are up to `proved_to`, unless they are too many to count."""
    prefixes: Counted
    covered: tuple[Covered, ...]
    failing: Runs | None
    """The `counterexample`, in run-length form."""
    reason: str | None
    """How the model fails on it."""
    shortest: bool
    """Whether it is proved that no shorter word of the lengths fails."""
    horizon: Horizon | None
    stuck: Stuck | None
    """Of the enclosure that got furthest."""
    proved_margins: Mapping[int, float] = field(compare=False)
    """By length, a margin that no word falls below, from the length before it in this table on.
    A positive margin is a right answer."""
    found_margins: Mapping[int, float] = field(compare=False)
    """By length, the least margin of a word that was run."""
    worst: Runs | None
    """The word that has the least of those."""
    remarks: tuple[str, ...]
    timed_out: float | None
    """The seconds that ran out, if they did."""
    was_interrupted: bool

    @property
    def notes(self) -> tuple[str, ...]:
        """Return the remarks, after the reason why the work was stopped, if it was."""
        return (*why_stopped(self.timed_out, self.was_interrupted), *self.remarks)

    @property
    def status(self) -> Literal["proved", "differs", "unknown"]:
        if self.failing is not None:
            return "differs"
        return "proved" if self.proved_to == self.lengths[-1] else "unknown"

    @property
    def counterexample(self) -> str | None:
        """Return the whole of a word on which the model is wrong, if one was found."""
        return None if self.failing is None else self.failing.whole(self.alphabet)

    @property
    def first_failure(self) -> Runs | None:
        """Return the shortest failing word that was found, even if float32 is right on it."""
        return self.failing if self.horizon is None else self.horizon.word

    @property
    def fails_at(self) -> int | None:
        """Return the length of that word."""
        return None if self.first_failure is None else len(self.first_failure)

    @property
    def worst_word(self) -> str | None:
        """Return the word with the least margin that was run. A long one is in run-length form."""
        return None if self.worst is None else self.worst.shortened(self.alphabet)

    @property
    def least_margin(self) -> float | None:
        """Return a margin that no word up to `proved_to` falls below, if the model has logits."""
        return min(self.proved_margins.values(), default=None)

    @property
    def headline(self) -> str:
        if self.failing is None:
            return self.status
        return f"differs: {self.failing.shortened(self.alphabet)}"

    @property
    def reach(self) -> str:
        """Return the sentence that gives both lengths."""
        if self.proved_to is None:
            return "no length is proved"
        start = f" from {self.lengths[0]:,}" if self.lengths[0] else ""
        given = " on the words given," if self.is_restricted else ""
        right = f"proved right{given}{start} to {self.proved_to:,} symbols"
        if not self.in_real_arithmetic:
            return f"{right}, by the model's own answers"
        single = "no length" if self.float32_to is None else f"{self.float32_to:,}"
        return f"{right} in real arithmetic, and to {single} in float32"

    @property
    def findings(self) -> list[str]:
        """Return what is known, in a few lines."""
        return [self.reach, *self._on_failure(), *self._on_proof(), self.fed, *self.notes]

    def _on_failure(self) -> Iterator[str]:
        if self.failing is None or self.reason is None:
            return
        yield self.reason
        start, is_first = self.lengths[0], self.shortest
        if self.horizon is not None:
            word, margin, later = self.horizon
            is_first = self.proved_to == len(word) - 1
            yield (
                f"in real arithmetic it fails after {len(word):,} symbols, on "
                f"{word.shortened(self.alphabet)}, with a margin of {margin:.2g}"
            )
            wrong = "no word was found on which it is wrong"
            if later is not None:
                wrong = f"it is wrong after {len(later):,}, on {later.shortened(self.alphabet)}"
            yield f"float32 may still be right there, as its rounding is larger; {wrong}"
        shorter = f"no shorter word from length {start:,} on" if start else "no shorter word"
        among = ", among the words given" if self.is_restricted else ""
        yield f"it is {'proved' if is_first else 'not proved'} that {shorter} fails{among}"

    def _on_proof(self) -> Iterator[str]:
        if self.proved_to is not None:
            within = " within the language given" if self.is_restricted else ""
            what = "prefixes" if self.ends_at_forbidden else "words"
            until = ", up to a word's first forbidden symbol" if self.ends_at_forbidden else ""
            yield f"compared {self.compared}{within}{until}: {self.prefixes} {what} in all"
        for first, last, method, way in self.covered:
            yield f"lengths {first:,} to {last:,} by {method}: {way}"
        if self.least_margin is not None:
            yield f"the least margin there is at least {self.least_margin:.3g}"
        if self.stuck:
            length, bound, word, margin = self.stuck
            state = "" if word is None else f", in the state after {word}"
            real = "" if margin is None else f", though that word's is {margin:.3g}"
            margins = f"a margin of {bound:.3g}" if bound > UNBOUNDED else "any margin"
            yield f"enclosures stuck at length {length:,}{state}: they allow {margins}{real}"
        if self.worst is not None and self.status == "unknown":
            worst = min(self.found_margins.values())
            yield f"the worst word found, of margin {worst:.3g}, is {self.worst_word}"

    def report(self) -> str:
        return "\n".join(self.findings)

    def as_json(self) -> dict[str, object]:
        horizon = None
        if self.horizon is not None:
            word, margin, later = self.horizon
            horizon = {"word": word.whole(self.alphabet), "margin": margin}
            horizon["wrong_in_float32"] = later and later.whole(self.alphabet)
        return {
            "status": self.status,
            "proved_to": self.proved_to,
            "float32_to": self.float32_to,
            "counterexample": self.counterexample,
            "shortest": self.shortest,
            "fails_at": self.fails_at,
            "reason": self.reason,
            "horizon": horizon,
            "compared": self.compared,
            "fed": self.fed,
            "alphabet": self.alphabet.symbols,
            "lengths": (self.lengths[0], self.lengths[-1]),
            "words": self.words,
            "prefixes": self.prefixes.number if self.prefixes.is_all else None,
            "least_margin": self.least_margin,
            "covered": [each._asdict() for each in self.covered],
            "stuck": self.stuck and self.stuck._asdict(),
            "worst_word": self.worst_word,
            "by_length": [dict(zip(_BY_LENGTH, row, strict=True)) for row in self._by_length],
            "notes": self.notes,
        }

    @property
    def _by_length(self) -> list[tuple[int, float | None, float | None]]:
        proved, found = self.proved_margins, self.found_margins
        return [(n, proved.get(n), found.get(n)) for n in sorted({*proved, *found})]

    def main_plot(self) -> Plot:
        rows = [("model", *_BY_LENGTH), *((self.model, *row) for row in self._by_length)]
        curves = {"proved for every word": self.proved_margins, "worst found": self.found_margins}
        return least_margins(curves, rows)

    def html(self) -> str:
        return self._page("verify.html")

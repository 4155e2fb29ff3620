"""What an audit found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Literal

from tallyformer.core.columns import aligned
from tallyformer.core.results import Result
from tallyformer.core.words import Alphabet
from tallyformer.pages.plots import Plot
from tallyformer.trained.audit.curves import accuracy_plot, plots_by_kind
from tallyformer.trained.audit.linear_probes import Probe
from tallyformer.trained.audit.scores import Score, Tally, percent, score_rows
from tallyformer.trained.subjects import listed


@dataclass(frozen=True)
class Failure:
    word: tuple[str, ...]
    reason: str
    kind: str
    """The kind of the word that it was shrunk from."""
    length: int
    """The model is first wrong after this many symbols. Any more only make its verdict wrong too,
    or bring the word up to the lengths that were asked for."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Result):
    """This is what `audit` found. It is true only if the model agreed on every word.

    That is a test, not a proof.
    """

    model: str
    language: str
    alphabet: Alphabet
    compared: str
    fed: str
    """A sentence on the tokens that the model was given for a word, and on the alphabet."""
    is_restricted: bool
    """Whether only the words within some language were used."""
    total: Score
    """Like every score, it is of words that were drawn without a look at the model."""
    close_calls: Tally
    """The further words that were sought near its smallest margins. They are in no score."""
    complete_to: int | None
    """Every word was tried, from the shortest length to this one."""
    by_length: tuple[Score, ...]
    by_kind: tuple[Score, ...]
    curves: tuple[Score, ...] = field(compare=False)
    """For each kind, in finer groups of lengths."""
    failures: tuple[Failure, ...]
    """The shortest that were found in the range of lengths, after shrinking."""
    shorter: Failure | None
    """One that shrank to below that range."""
    failing: tuple[tuple[str, int | str], ...] = field(compare=False)
    """Every tested word on which it was wrong, with its right label, for `train` or `learn`."""
    untested: tuple[str, ...]
    """Symbols of the model that the language lacks."""
    probes: tuple[Probe, ...]

    @property
    def status(self) -> Literal["agrees", "differs"]:
        return "differs" if self.failures else "agrees"

    @property
    def counterexample(self) -> tuple[str, ...] | None:
        return self.failures[0].word if self.failures else None

    @property
    def first_failing_length(self) -> int | None:
        """Return the fewest symbols after which the model was seen to be wrong."""
        found = [*self.failures, *filter(None, [self.shorter])]
        return min((failure.length for failure in found), default=None)

    @property
    def headline(self) -> str:
        if not self.failures:
            return "agrees"
        return f"differs: {self.alphabet.join(self.failures[0].word) or 'ε'}"

    def spelled(self, failure: Failure) -> str:
        """Return the failing word as text, up to the model's first wrong answer."""
        return self.alphabet.join(failure.word[: failure.length]) or "ε"

    @property
    def extent(self) -> list[str]:
        """Return how much was tested, in a few lines."""
        total, within = self.total, " within the language given" if self.is_restricted else ""
        outcome = f"wrong on {total.wrong:,}" if total.wrong else "a test, not a proof"
        lines = [
            f"tested {self.compared}, on {total.words:,} words of length {total.shortest} to "
            f"{total.longest}{within}: {outcome}"
        ]
        if total.wrong and total.balanced_accuracy is not None:
            lines.append(
                f"balanced accuracy {percent(total.balanced_accuracy)}%: wrong on "
                f"{total.members.wrong:,} of {total.members.words:,} members, and on "
                f"{total.others.wrong:,} of {total.others.words:,} other words"
            )
        if self.close_calls.words:
            lines.append(
                f"also tried {self.close_calls.words:,} close calls, which are in no score: "
                f"wrong on {self.close_calls.wrong:,}"
            )
        if self.failures:
            lines.append(f"the first length at which it was wrong is {self.first_failing_length:,}")
        if self.complete_to is not None:
            lines.append(
                f"tried all words of length {total.shortest} to {self.complete_to}{within}"
            )
        if self.untested:
            symbols = listed(self.untested)
            lines.append(f"not tested, as the language lacks them: the model's symbols {symbols}")
        return [*lines, self.fed]

    @property
    def length_rows(self) -> list[list[str]]:
        return score_rows("length", self.by_length)

    @property
    def kind_rows(self) -> list[list[str]]:
        return score_rows("kind", self.by_kind)

    @property
    def probe_rows(self) -> list[list[str]]:
        """Return a heading, and a row for each definition: each layer's score and control."""
        rows: dict[str, list[str]] = {}
        for each in self.probes:
            cell = "constant" if each.score is None else f"{each.score:.2f} ({each.control:z.2f})"
            rows.setdefault(each.definition, [each.definition, each.measure]).append(cell)
        layers = sorted({each.layer for each in self.probes})
        return [["probe (control)", "measure", *(f"layer {k}" for k in layers)], *rows.values()]

    def report(self) -> str:
        parts = [self.extent, aligned(self.length_rows), aligned(self.kind_rows)]
        shown = {"shortest failing words, after shrinking": self.failures}
        shown["shorter than the lengths asked for"] = (self.shorter,) if self.shorter else ()
        for heading, failures in shown.items():
            if failures:
                parts.append(
                    [f"{heading}:", *(f"  {self.spelled(f)}: {f.reason}" for f in failures)]
                )
        if self.probes:
            parts.append(aligned(self.probe_rows))
        return "\n\n".join("\n".join(part) for part in parts)

    def as_json(self) -> dict[str, object]:
        total = self.total.as_json()
        return {
            "status": self.status,
            "counterexample": self.counterexample,
            "compared": self.compared,
            "fed": self.fed,
            "alphabet": self.alphabet.symbols,
            "close_calls": self.close_calls._asdict(),
            **{key: total[key] for key in total if key not in ("kind", "shortest", "longest")},
            "first_failing_length": self.first_failing_length,
            "lengths": (self.total.shortest, self.total.longest),
            "complete_to": self.complete_to,
            "by_length": [score.as_json() for score in self.by_length],
            "by_kind": [score.as_json() for score in self.by_kind],
            "failures": list(map(asdict, self.failures)),
            "shorter": self.shorter and asdict(self.shorter),
            "untested": self.untested,
            "probes": list(map(asdict, self.probes)),
        }

    def main_plot(self) -> Plot:
        return accuracy_plot(self.model, self.by_length)

    def html(self) -> str:
        return self._page("audit.html", audit=self, curves=plots_by_kind(self.model, self.curves))

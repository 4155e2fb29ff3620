"""What an audit found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Literal

from tallyformer.core.columns import aligned
from tallyformer.core.words import Alphabet, quote
from tallyformer.trained.probing import Probe
from tallyformer.trained.scores import COLUMNS, Score


@dataclass(frozen=True)
class Failure:
    word: tuple[str, ...]
    reason: str
    kind: str
    """Of the word that it was shrunk from."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit:
    """True only if the model agreed on every word. That is a test, not a proof."""

    model: str
    language: str
    alphabet: Alphabet
    compared: str
    is_restricted: bool
    """Whether only the words within some language were used."""
    total: Score
    complete_to: int | None
    """Every word was tried, from the shortest length to this one."""
    by_length: tuple[Score, ...]
    by_kind: tuple[Score, ...]
    curves: tuple[Score, ...] = field(compare=False)
    """In finer groups of lengths: for all kinds together, and then for each."""
    failures: tuple[Failure, ...]
    """The shortest that were found in the range of lengths, after shrinking."""
    shorter: Failure | None
    """One that shrank to below that range."""
    untested: tuple[str, ...]
    """Symbols of the model that the language lacks."""
    probes: tuple[Probe, ...]

    @property
    def status(self) -> Literal["agrees", "differs"]:
        return "differs" if self.failures else "agrees"

    @property
    def counterexample(self) -> tuple[str, ...] | None:
        return self.failures[0].word if self.failures else None

    def __bool__(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        return f"differs: {self.spelled(self.failures[0])}" if self.failures else "agrees"

    def __repr__(self) -> str:
        return f"{self}\n{self.report()}"

    def spelled(self, failure: Failure) -> str:
        return self.alphabet.join(failure.word) or "ε"

    @property
    def extent(self) -> list[str]:
        """How much was tested, in a few lines."""
        total, within = self.total, " within the language given" * self.is_restricted
        outcome = f"wrong on {total.wrong:,}" if total.wrong else "a test, not a proof"
        lines = [
            f"tested {self.compared}, on {total.words:,} words of length {total.shortest} to "
            f"{total.longest}{within}: {outcome}"
        ]
        if self.complete_to is not None:
            lines.append(
                f"tried all words of length {total.shortest} to {self.complete_to}{within}"
            )
        if self.untested:
            listed = " ".join(map(quote, self.untested[:8])) + " …" * (len(self.untested) > 8)
            lines.append(f"not tested, as the language lacks them: the model's symbols {listed}")
        return lines

    @property
    def probe_rows(self) -> list[list[str]]:
        """A heading, then a row for each definition, with each layer's score beside its control."""
        rows: dict[str, list[str]] = {}
        for each in self.probes:
            cell = "constant" if each.score is None else f"{each.score:.2f} ({each.control:z.2f})"
            rows.setdefault(each.definition, [each.definition, each.measure]).append(cell)
        layers = sorted({each.layer for each in self.probes})
        return [["probe (control)", "measure", *(f"layer {k}" for k in layers)], *rows.values()]

    def report(self) -> str:
        """All that the command prints after its first line."""
        parts = [
            self.extent,
            aligned([["length", *COLUMNS], *([s.lengths, *s.cells()] for s in self.by_length)]),
            aligned([["kind", *COLUMNS], *([str(s.kind), *s.cells()] for s in self.by_kind)]),
        ]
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
        def scored(score: Score) -> dict[str, object]:
            return {**asdict(score), "accuracy": score.accuracy, "interval": score.interval}

        return {
            "status": self.status,
            "counterexample": self.counterexample,
            "compared": self.compared,
            "words": self.total.words,
            "wrong": self.total.wrong,
            "accuracy": self.total.accuracy,
            "interval": self.total.interval,
            "lengths": (self.total.shortest, self.total.longest),
            "complete_to": self.complete_to,
            "by_length": list(map(scored, self.by_length)),
            "by_kind": list(map(scored, self.by_kind)),
            "failures": list(map(asdict, self.failures)),
            "shorter": self.shorter and asdict(self.shorter),
            "untested": self.untested,
            "probes": list(map(asdict, self.probes)),
        }

    def html(self) -> str:
        """One page that needs no other file and no network."""
        from tallyformer.views.audit import audit_page

        return audit_page(self)

    def _repr_html_(self) -> str:
        from tallyformer.views.audit import in_notebook

        return in_notebook(self)

"""A short program that behaves like a model, found by asking the model about words."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Unpack

import numpy as np

from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.limits import MAX_DISAGREEMENT
from tallyformer.core.results import Result
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import LanguageSource, Symbols
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse
from tallyformer.trained import pairs
from tallyformer.trained.audit.driver import Auditor
from tallyformer.trained.audit.report import Audit
from tallyformer.trained.audit.scores import percent
from tallyformer.trained.decompile.candidates import Guess, Search
from tallyformer.trained.decompile.evidence import Evidence
from tallyformer.trained.sources import AnyModel, Source
from tallyformer.trained.subjects import Subject

CAVEAT = "This is the model's behaviour, tested on words, and not its mechanism."

_AUDITED = 3000  # words, or fewer for a slow model
_LATE = 2  # seconds past the timeout that drawing the last audit's words may take


@dataclass(frozen=True, kw_only=True)
class Decompilation(Result):
    """True only if a program was found that behaves like the model on the words tested."""

    status: Literal["decompiled", "unknown"]
    reason: str
    text: str | None = field(default=None, repr=False)
    """The program with its comments."""
    program: Program | None = field(default=None, repr=False, compare=False)
    automaton: Automaton | None = field(default=None, repr=False, compare=False)
    """The best guess, if that is an automaton for which there is no program."""
    audit: Audit | None = field(default=None, repr=False)
    """Of the model against the program, or else the best guess, on newly drawn words."""
    earlier_faults: bool = field(default=False, repr=False)
    """Whether the program differs from the model on some word that it was found from."""

    @property
    def exact(self) -> bool:
        """Whether a program was found that agrees with the model on every word that was tested."""
        return self.status == "decompiled" and bool(self.audit) and not self.earlier_faults

    def listing(self) -> str | None:
        return self.text

    def report(self) -> str:
        return f"{self.reason}\n{CAVEAT}" + (
            "" if self.audit is None else f"\n\n{self.audit.report()}"
        )

    def as_json(self) -> dict[str, object]:
        return {
            "status": self.status,
            "exact": self.exact,
            "reason": self.reason,
            "caveat": CAVEAT,
            "program": self.text,
            "audit": None if self.audit is None else self.audit.as_json(),
        }

    def html(self) -> str | None:
        return None if self.audit is None else self.audit.html()


def decompile(
    model: AnyModel,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    seed: int = 0,
    timeout: float = 30,
    alphabet: Symbols = (),
    device: str | None = None,
    dtype: object = None,
    progress: Callable[[str], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Decompilation:
    """Find a program that answers as the model does on words of ``length = (shortest, longest)``.

    The model is only asked about words; its weights, and any program that it stores, are not
    looked at. It is asked only about words of those lengths. ``timeout`` bounds all the work, and
    ``progress`` is given a line after each round.
    The other arguments are those of `audit`.
    """
    lengths = checked_lengths(length, seed)
    meter = timed(timeout)
    symbols = alphabet if isinstance(alphabet, str) else tuple(alphabet)
    options = Options(**reading, alphabet=symbols or None)
    source = Source(model, options, lengths, device, dtype)
    subject = source.open(None)
    subject.require_room(lengths[-1])
    if subject.separator is not None:
        reason = "no program fitted: only verdicts and next symbols are searched for, not answers"
        return Decompilation(status="unknown", reason=reason)
    try:
        with timed(max(0, meter.seconds_left) + _LATE).enforced():
            return _decompiled(subject, source.name, within, lengths, seed, meter, progress)
    except BudgetSpent:
        reason = f"no program was found and tested within {timeout:g} s; raise --timeout"
        return Decompilation(status="unknown", reason=reason)


def _decompiled(
    subject: Subject,
    name: str,
    within: LanguageSource | None,
    lengths: range,
    seed: int,
    meter: Meter,
    progress: Callable[[str], object],
) -> Decompilation:
    """A third of the time may go into the first questions, and a quarter into the last audit."""
    limited, rng = pairs.restriction(within, subject), np.random.default_rng([seed, 1])
    evidence = Evidence(subject, limited, lengths, rng, meter.share(meter.seconds_left / 3))
    if not (evidence.words and (subject.predicts or evidence.accepted.any())):
        asked = f"{len(evidence.words):,} words that it was asked about"
        return Decompilation(
            status="unknown", reason=f"no program fitted: the model accepted none of {asked}"
        )
    pace = 2 * evidence.seconds_a_word + 1e-9  # an audit also shrinks words, and seeks close calls
    count = int(np.clip(meter.budget.seconds / 4 / pace, 20, _AUDITED))
    search = Search(evidence, lengths, meter.share(meter.seconds_left - count * pace), progress)
    best = search.best()
    called = "the program" if best.text else "the automaton"
    auditor = Auditor(best.language, called, limited, lengths, count, seed, shrinks_below=False)
    [audit] = auditor.run({name: subject})
    return _judged(best, audit, search)


def _judged(best: Guess, audit: Audit, search: Search) -> Decompilation:
    """A guess must fit both the words that it was found from and the audit's new ones."""
    total = audit.total
    tested = (
        f"agrees with the model on {total.words - total.wrong:,} of {total.words:,} words of "
        f"length {total.shortest} to {total.longest}"
    ) + ", within the language given" * audit.is_restricted
    is_verdict = not search.evidence.subject.predicts
    agreement = total.fair_accuracy if is_verdict else total.accuracy
    fits = search.fits(best) and agreement >= 1 - MAX_DISAGREEMENT
    if isinstance(best.language, Automaton):
        reason = f"an automaton of {len(best.language.moves)} states {tested}, but {best.obstacle}"
        reason = reason if fits else f"no program fitted: {reason}"
        return Decompilation(status="unknown", reason=reason, automaton=best.language, audit=audit)
    if not fits:
        late = ", before the time ran out" * search.meter.spent
        earlier = f"{percent(1 - search.disagreement(best))}% of those that it was found from"
        reason = f"no program fitted{late}: the best guess {tested}, and on {earlier}"
        return Decompilation(status="unknown", reason=reason, audit=audit)
    comment = textwrap.wrap(f"{CAVEAT} The program {tested}.", 97)
    text = "".join(f"// {line}\n" for line in comment) + best.text
    earlier_faults = bool(search.disagreement(best))
    reason = f"{'not exact' if total.wrong or earlier_faults else 'exact'}: the program {tested}"
    if earlier_faults and not total.wrong:
        reason += ", but not on all those that it was found from"
    return Decompilation(
        status="decompiled",
        reason=reason,
        text=text,
        program=parse(text),
        audit=audit,
        earlier_faults=earlier_faults,
    )

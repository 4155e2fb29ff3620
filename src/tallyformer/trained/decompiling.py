"""A short program that behaves like a model, found by asking the model about words."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tallyformer.core.budget import timed
from tallyformer.core.limits import MAX_DISAGREEMENT
from tallyformer.formats.conventions import Options, Readout
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import LanguageSource, Symbols
from tallyformer.temporal.parser import parse
from tallyformer.temporal.program import Program
from tallyformer.trained import auditing
from tallyformer.trained.evidence import Evidence
from tallyformer.trained.findings import Audit
from tallyformer.trained.opening import AnyModel, Source
from tallyformer.trained.scores import percent
from tallyformer.trained.searching import Guess, Search

CAVEAT = "This is the model's behaviour, tested on words, and not its mechanism."

_AUDITED = 3000  # words


@dataclass(frozen=True, kw_only=True)
class Decompilation:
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

    def __bool__(self) -> bool:
        return self.status == "decompiled"

    def __str__(self) -> str:
        return self.status


def decompile(
    model: AnyModel,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    seed: int = 0,
    timeout: float = 30,
    tokens: str | Sequence[str] | None = None,
    readout: Readout | None = None,
    threshold: float | None = None,
    accept: str | None = None,
    reject: str | None = None,
    separator: str | None = None,
    alphabet: Symbols = (),
    device: str | None = None,
    dtype: object = None,
    progress: Callable[[str], object] = lambda _: None,
) -> Decompilation:
    """Find a program that answers as the model does on words of ``length = (shortest, longest)``.

    The model is only asked about words; its weights, and any program that it stores, are not
    looked at. ``timeout`` bounds the search, and ``progress`` is given a line after each round.
    The other arguments are those of `audit`.
    """
    lengths = auditing.checked_lengths(length, seed)
    timed(timeout)
    symbols = alphabet if isinstance(alphabet, str) else tuple(alphabet)
    options = Options(tokens, readout, threshold, accept, reject, separator, symbols or None)
    source = Source(model, options, device, dtype)
    subject = source.open(None)
    subject.require_room(lengths[-1])
    if subject.speech == "answer":
        reason = "no program fitted: only verdicts and next symbols are searched for, not answers"
        return Decompilation(status="unknown", reason=reason)
    limited = auditing.restriction(within, subject)
    evidence = Evidence(subject, limited, lengths, np.random.default_rng([seed, 1]))
    if (subject.speech == "verdict" and not evidence.accepted.any()) or not evidence.words:
        asked = f"{len(evidence.words):,} words that it could be asked about"
        return Decompilation(
            status="unknown", reason=f"no program fitted: the model accepted none of {asked}"
        )
    search = Search(evidence, lengths, timed(timeout), progress)
    best = search.best()
    names = source.name, "the program" if best.text else "the automaton"
    audit = auditing.run(subject, best.language, limited, lengths, _AUDITED, seed, names)
    return _judged(best, audit, search)


def _judged(best: Guess, audit: Audit, search: Search) -> Decompilation:
    """A guess must fit both the words that it was found from and the audit's new ones."""
    total = audit.total
    tested = (
        f"agrees with the model on {total.words - total.wrong:,} of {total.words:,} words of "
        f"length {total.shortest} to {total.longest}"
    ) + ", within the language given" * audit.is_restricted
    fits = search.fits(best) and total.wrong <= MAX_DISAGREEMENT * total.words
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
    reason = f"the program {tested}"
    return Decompilation(
        status="decompiled", reason=reason, text=text, program=parse(text), audit=audit
    )

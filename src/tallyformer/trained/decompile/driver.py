"""A short program that behaves like a model, found by asking the model about words."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Unpack

import numpy as np

from tallyformer.analysis.express.reasons import of_obstacle
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.analysis.search.printer import commented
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

_AUDITED = 3000  # words, which show a fault on one in a thousand; a slow model gets fewer
_FEWEST_AUDITED = 20  # however slow it is, since a share of fewer says nothing
_LATE = 2  # seconds past the timeout that drawing the last audit's words may take


@dataclass(frozen=True, kw_only=True)
class Decompilation(Result):
    """This is what `decompile` found. It is true only if a program fits the words tested."""

    status: Literal["decompiled", "unknown"]
    reason: str
    text: str | None = field(default=None, repr=False)
    """The program with its comments."""
    program: Program | None = field(default=None, repr=False, compare=False)
    automaton: Automaton | None = field(default=None, repr=False, compare=False)
    """The best guess, if that is an automaton for which there is no program."""
    audit: Audit | None = field(default=None, repr=False)
    """The audit of the model against the best guess, on newly drawn words."""
    earlier_faults: bool = field(default=False, repr=False)
    """Whether the program differs from the model on some word that it was found from."""

    @property
    def exact(self) -> bool:
        """Whether a program was found that agrees with the model on every word that was tested."""
        return self.status == "decompiled" and bool(self.audit) and not self.earlier_faults

    def listing(self) -> str | None:
        return self.text

    def report(self) -> str:
        text = f"{self.reason}\n{CAVEAT}"
        return text if self.audit is None else f"{text}\n\n{self.audit.report()}"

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
    """Find a short program that answers as a model does.

    The model is only asked about words. Its weights, and any program that it stores, are not read.

    Args:
        model: A folder, a `Model`, a PyTorch module, or a function from a word to a verdict.
        length: The shortest and the longest length, or one length. No other is asked about.
        within: Only words of this language are asked.
        seed: It picks the words.
        timeout: Seconds for all the work. A slow model is asked fewer words.
        alphabet: The symbols, for a model that does not name them.
        device: Runs the model in PyTorch, on this device.
        dtype: Runs the model in PyTorch, in this dtype.
        progress: It is given a line of text after each round.
        reading: The reading options, such as ``tokens`` and ``readout``.

    Returns:
        A `Decompilation`, whose `status` is ``decompiled`` or ``unknown``. Its `program` is `exact`
        if it agreed with the model on every word that was asked: a test, not a proof.

    Raises:
        TallyformerError: The model or ``within`` cannot be read, or the model cannot read words of
            these lengths.
    """
    lengths = checked_lengths(length, seed)
    meter = timed(timeout)
    symbols = alphabet if isinstance(alphabet, str) else tuple(alphabet)
    options = Options(**reading, alphabet=symbols or None)
    source = Source(model, options, lengths, device, dtype)
    subject = source.open(None)
    subject.require_room(lengths[-1])
    if subject.separator is not None or subject.kind == "tagger":
        others = "labels" if subject.kind == "tagger" else "answers"
        reason = f"no program fitted: only verdicts and next symbols are searched for, not {others}"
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
    """Return the best guess, with its audit.

    A third of the time may go into the first questions, and a quarter into that audit.
    """
    limited, rng = pairs.restriction(within, subject), np.random.default_rng([seed, 1])
    evidence = Evidence(subject, limited, lengths, rng, meter.share(meter.seconds_left / 3))
    if not (evidence.words and (subject.predicts or evidence.accepted.any())):
        asked = f"{len(evidence.words):,} words that it was asked about"
        reason = f"no program fitted: the model accepted none of {asked}"
        return Decompilation(status="unknown", reason=reason)
    pace = 2 * evidence.seconds_a_word + 1e-9  # an audit also shrinks words, and seeks close calls
    count = int(np.clip(meter.budget.seconds / 4 / pace, _FEWEST_AUDITED, _AUDITED))
    search = Search(evidence, lengths, meter.share(meter.seconds_left - count * pace), progress)
    best = search.best()
    called = "the program" if best.text else "the automaton"
    auditor = Auditor(best.language, called, limited, lengths, count, seed, shrinks_below=False)
    [audit] = auditor.run({name: subject})
    return _judged(best, audit, search)


def _judged(best: Guess, audit: Audit, search: Search) -> Decompilation:
    """Return the result. A guess must fit the words that it was found from, and the audit's too."""
    total = audit.total
    tested = (
        f"agrees with the model on {total.words - total.wrong:,} of {total.words:,} words of "
        f"length {total.shortest} to {total.longest}"
    )
    if audit.is_restricted:
        tested += ", within the language given"
    agreement = total.fair_accuracy if search.asked == "verdict" else total.accuracy
    fits = search.fits(best) and agreement >= 1 - MAX_DISAGREEMENT
    if isinstance(best.language, Automaton):
        cause = "no program for it was found in the time"
        if best.obstacle:
            argument = of_obstacle(best.obstacle, best.language, search.asked, end_token=False)
            cause = f"it is inexpressible:\n{argument}"
        reason = f"an automaton of {len(best.language.moves)} states {tested}, but {cause}"
        reason = reason if fits else f"no program fitted: {reason}"
        return Decompilation(status="unknown", reason=reason, automaton=best.language, audit=audit)
    if not fits:
        late = ", before the time ran out" if search.meter.spent else ""
        earlier = f"{percent(1 - search.disagreement(best))}% of those that it was found from"
        reason = f"no program fitted{late}: the best guess {tested}, and on {earlier}"
        return Decompilation(status="unknown", reason=reason, audit=audit)
    text = "\n".join([*commented(f"{CAVEAT} The program {tested}."), best.text])
    earlier_faults = search.disagreement(best) > 0
    reason = f"{'exact' if audit and not earlier_faults else 'not exact'}: the program {tested}"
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

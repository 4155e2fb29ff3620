"""Searching labelled words with some held out, and judging what was found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.analysis.learn.state_merging import merged_rules
from tallyformer.analysis.learn.unseen import UnseenWords, tight_fit
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.search.clauses import NEVER, Clause, total_size
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.rule_learner import Flaw, Progress, RuleLearner, flaw_of, tolerated
from tallyformer.core.answers import VERDICT_LABELS
from tallyformer.core.budget import BudgetSpent, Meter, check_deadline, timed
from tallyformer.core.errors import TallyformerError
from tallyformer.core.results import Result
from tallyformer.languages.language import Symbols, name_of, split_symbols
from tallyformer.languages.table import Data, Table, read_words
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_LATE = 1  # second past the timeout that testing the best program may take
_HELD_OUT = 0.2  # of the words, as is usual
_SLACK = 0.1  # the share of held-out words, beyond the noise, on which a first fit may be wrong
_RIVAL_MARGIN = 3  # of size, or about one comparison: a rival may be so much longer
_TRIED_WORDS = 1800  # drawn from a rule, to find where a rival differs from it
_LONGEST_TRIED = 200  # symbols; past this, drawing members takes long


@dataclass(frozen=True, kw_only=True)
class Lesson(Result):
    """This is what `learn` found. It is true only if a short program fits the labels.

    That is a test on these words, and no proof.
    """

    status: Literal["learned", "unknown"]
    reason: str
    text: str = field(repr=False)
    """The program with its comments. If the status is unknown, it is the best try."""
    program: Program = field(repr=False, compare=False)
    accuracy: float = 0
    """The share of all the words on which the program is right."""
    held_out: int = 0
    held_out_accuracy: float | None = None
    """The same for the held-out words, and the program that was found without them."""
    refitted: bool = False
    """Whether that program was wrong on some of them, and this one was found with them."""
    mislabelled: tuple[Mislabelled, ...] = field(default=(), repr=False)
    """If the status is learned, the words on which the program disagrees with the label."""
    rival: Rival | None = None
    """Another short program that fits as well, and a word on which the two differ."""

    def listing(self) -> str:
        return self.text

    def report(self) -> str:
        lines = [self.reason, "no word was held out, as too few occur only once"]
        if self.held_out_accuracy is not None:
            lines[1] = f"accuracy on {self.held_out:,} held-out words: {self.held_out_accuracy:.1%}"
            if self.refitted:
                lines[1] += ", before a second search that saw them"
        if self.rival:
            word, text = self.rival
            verdict = "rejects" if self.program.accepts(word) else "accepts"
            spelled = self.program.alphabet.join(word) or "ε"
            lines.append(f"ambiguous: this other program fits too, and {verdict} {spelled}")
            lines += [f"    {line}" for line in text.splitlines()]
        for word, label, _, place in self.mislabelled:
            spelled = self.program.alphabet.join(word) or "ε"
            lines.append(f"{place}: taken to be mislabelled as {int(label)}: {spelled}")
        return "\n".join(lines)

    def as_json(self) -> dict[str, object]:
        facts = {name: value for name, value in vars(self).items() if name != "text"}
        mislabelled = [each._asdict() for each in self.mislabelled]
        rival = self.rival and self.rival._asdict()
        return facts | {"program": self.text, "mislabelled": mislabelled, "rival": rival}


class Rival(NamedTuple):
    """Another program that fits the labels, and a word on which it gives the other verdict."""

    word: tuple[str, ...]
    program: str


class Mislabelled(NamedTuple):
    """A word whose label the program contradicts, with its number and its place in the data."""

    word: tuple[str, ...]
    label: bool
    number: int  # from 0
    place: str


def learn(
    data: Data,
    *,
    noise: float = 0,
    timeout: float = 30,
    seed: int = 0,
    alphabet: Symbols = (),
    progress: Progress = lambda _: None,
) -> Lesson:
    """Find a short program that gives some words their labels.

    Args:
        data: A folder as `sample` writes it, a table's path, or pairs of a word and a label.
        noise: The share of the labels that may be wrong, from 0 to below 0.5.
        timeout: Seconds to search.
        seed: It picks the words that are held out to test the program.
        alphabet: Symbols that no word shows.
        progress: It is given a line of text after each stage.

    Returns:
        A `Lesson`, whose `status` is ``learned`` or ``unknown``. Its `program` is the one that was
        learned, or else the best try. It is tested on the words, and not proved.

    Raises:
        TallyformerError: The data cannot be read, has only one label, or without ``noise`` gives a
            word both. Or an option is out of its range.
    """
    meter = timed(timeout)
    if not (isinstance(noise, Real) and 0 <= noise < 0.5):
        raise TallyformerError(f"the noise is a share from 0 to below 0.5, as in 0.02, not {noise}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise TallyformerError(f"the seed must be a whole number from 0, not {seed}")
    try:
        with timed(timeout + _LATE).enforced():
            table, name = read_words(data, split_symbols(alphabet)), name_of(data, "the data")
            return _learned(_with_verdicts(table, name), noise, seed, meter, progress)
    except BudgetSpent:
        reason = f"the words could not all be read and tested within {timeout:g} s"
        return Lesson(status="unknown", reason=reason, text="false\n", program=parse("false"))


def _with_verdicts(table: Table, name: str) -> Table:
    """Return the table, if it has both verdicts. Labels by position are those of the prefixes."""
    if table.kind == "tagger":
        if table.label_names != VERDICT_LABELS:
            raise TallyformerError(f"{name}: `learn` finds verdicts, so labels must be 0 or 1")
        table = table.of_prefixes()
    if table.labels.all() or not table.labels.any():
        label = int(table.labels.any())
        raise TallyformerError(
            f"{name}: every label is {label}; learning needs members and non-members"
        )
    return table


def _learned(table: Table, noise: float, seed: int, meter: Meter, progress: Progress) -> Lesson:
    """Search most of the words, and test on the rest. If it misses a few, search them as well."""
    meter = meter.share(meter.seconds_left - meter.seconds)  # testing takes as long as reading
    if not noise:
        table.require_consistent("correct one, or allow wrong labels with --noise")
    everything, places = Labelled(table.alphabet, table.words, table.labels), table.places
    rng = np.random.default_rng(seed)
    training, hidden = _split(everything, rng)
    learner = partial(RuleLearner, meter=meter, noise=noise, others=merged_rules, progress=progress)
    unseen = UnseenWords(everything, rng)

    rule, rivals = tight_fit(learner(everything.select(training)), unseen, NEVER)
    wrong = everything.errors_of(rule)
    missed = int(wrong[hidden].sum())
    generalises = missed <= tolerated(len(hidden), noise) + _SLACK * len(hidden)
    refitted = False
    if missed and generalises and not noise and not wrong[training].any():
        progress(f"wrong on {missed} held-out words; searching again with them")
        second, others = tight_fit(learner(everything, enough=_size(rule)), unseen, rule)
        if (errors := everything.errors_of(second)).sum() < wrong.sum():
            rule, rivals, wrong, refitted = second, others, errors, True

    flaw = flaw_of(rule, everything, int(wrong.sum()), noise)
    is_learned = flaw is None and generalises
    tested = f"it agrees with {len(everything) - wrong.sum():,} of the labels"
    if is_learned:
        origin = "Learned from"
        reason = f"tested on {len(everything):,} words, not proved: {tested}"
    else:
        origin, reason = "The best try at", _why_unknown(flaw, int(wrong.sum()), meter.spent)
    text = everything.text(rule, f"{origin} {len(everything):,} words; {tested}.")
    suspects = np.flatnonzero(wrong).tolist() if is_learned else []
    return Lesson(
        status="learned" if is_learned else "unknown",
        reason=reason,
        text=text,
        program=parse(text),
        accuracy=1 - float(wrong.mean()),
        held_out=len(hidden),
        held_out_accuracy=1 - missed / len(hidden) if hidden else None,
        refitted=refitted,
        mislabelled=tuple(
            Mislabelled(_spelled(everything, k), bool(everything.labels[k]), k, places[k])
            for k in suspects
        ),
        rival=_rival(rule, rivals, everything, rng, meter) if is_learned else None,
    )


def _why_unknown(flaw: Flaw | None, errors: int, is_late: bool) -> str:
    reason = {
        "errors": f"no program was found that fits; the best is wrong on {errors:,} of the words",
        "length": "the best program is as long as the labels that it explains; give more words",
        None: "the best program fits the words that it was found from, but not the others",
    }[flaw]
    return f"the time ran out; {reason}" if is_late else reason


def _rival(
    rule: Clause, others: Iterable[Clause], data: Labelled, rng: np.random.Generator, meter: Meter
) -> Rival | None:
    """Return the shortest of the others that fits as well, but differs on some hard word."""
    short = sorted((x for x in others if _size(x) <= _size(rule) + _RIVAL_MARGIN), key=_size)
    if not short or meter.spent:
        return None
    lengths = range(min(2 * max(map(len, data.words)) + 10, _LONGEST_TRIED))  # well past the data
    with suppress(BudgetSpent), meter.enforced():
        words = HardWords(parse(data.text(rule)), lengths, rng).draw(_TRIED_WORDS).words
        tried = Labelled(data.alphabet, sorted(words, key=len), np.zeros(len(words), bool))
        at, errors = Positions(data.alphabet, tried.words), data.errors_of(rule).sum()
        for other in short:
            check_deadline()
            differing = np.flatnonzero(at.verdicts(other) != at.verdicts(rule))
            if len(differing) and data.errors_of(other).sum() <= errors:
                return Rival(_spelled(tried, differing[0]), data.text(other))
    return None


def _size(rule: Clause) -> float:
    return total_size([rule])


def _spelled(data: Labelled, number: int) -> tuple[str, ...]:
    return tuple(data.alphabet.symbols[k] for k in data.words[number])


def _split(data: Labelled, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Return the words to search and those to hold out, which occur once and so are unseen."""
    times = Counter(word.tobytes() for word in data.words)
    hidden: list[int] = []
    for label in (True, False):
        check_deadline()
        side = np.flatnonzero(data.labels == label).tolist()
        once = [k for k in side if times[data.words[k].tobytes()] == 1]
        hidden += rng.permutation(once)[: int(_HELD_OUT * len(once))].tolist()
    return sorted(set(range(len(data))) - set(hidden)), hidden

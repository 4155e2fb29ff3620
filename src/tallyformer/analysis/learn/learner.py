"""Searching labelled words with some held out, and judging what was found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.analysis.learn.reading import Data, read_labelled, require_consistent
from tallyformer.analysis.learn.state_merging import merged_rules
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.search.clauses import Clause, total_size
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.rule_learner import Progress, RuleLearner, doubt, tolerated
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError
from tallyformer.core.results import Result
from tallyformer.languages.language import Symbols, split_symbols
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_LATE = 1  # second past the timeout that testing the best program may take
_HELD_OUT = 0.2
_SLACK = 0.1  # the share of held-out words, beyond the noise, on which a first fit may be wrong
_RECURRING = 8  # times; a member as likely as such ones is missing in one sample of e⁸
_RIVAL_MARGIN = 3  # of size, or about one comparison: a rival may be so much longer
_TRIED_WORDS = 600  # drawn from a rule, to find where it goes beyond the data
_LONGEST_TRIED = 200  # symbols; past this, drawing members takes long


@dataclass(frozen=True, kw_only=True)
class Lesson(Result):
    """True only if a short program fits the labels. That is a test on these words, not a proof."""

    status: Literal["learned", "unknown"]
    reason: str
    text: str = field(repr=False)
    """The program with its comments. If the status is unknown, it is the best try."""
    program: Program = field(repr=False, compare=False)
    accuracy: float
    """On all the words."""
    held_out: int
    held_out_accuracy: float | None
    """Of the program that was found without those words."""
    refitted: bool
    """Whether that program was wrong on some of them, and this one was found with them."""
    mislabelled: tuple[Mislabelled, ...] = field(repr=False)
    """If the status is learned, the words on which the program disagrees with the label."""
    rival: Rival | None = None
    """Another short program that fits as well, and a word on which the two differ."""

    def listing(self) -> str:
        return self.text

    def report(self) -> str:
        lines = [self.reason, "no word was held out, as too few occur only once"]
        if self.held_out_accuracy is not None:
            then = ", before a second search that saw them" * self.refitted
            accuracy = f"{self.held_out_accuracy:.1%}"
            lines[1] = f"accuracy on {self.held_out:,} held-out words: {accuracy}{then}"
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
    word: tuple[str, ...]
    program: str


class Mislabelled(NamedTuple):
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
    """Find a short program from a folder, a table, or pairs of a word and a label.

    ``noise`` is the share of the labels that may be wrong. ``seed`` picks the held-out words.
    ``progress`` is given a line of text after each stage.
    """
    meter = timed(timeout)
    if not (isinstance(noise, Real) and 0 <= noise < 0.5):
        raise TallyformerError(f"the noise is a share from 0 to below 0.5, as in 0.02, not {noise}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise TallyformerError(f"the seed must be a whole number from 0, not {seed}")
    try:
        return timed(timeout + _LATE).run(
            lambda: _learned(
                *read_labelled(data, split_symbols(alphabet)), noise, seed, meter, progress
            )
        )
    except BudgetSpent:
        return Lesson(
            status="unknown",
            reason=f"the words could not all be read and tested within {timeout:g} s",
            text="false\n",
            program=parse("false"),
            accuracy=0,
            held_out=0,
            held_out_accuracy=None,
            refitted=False,
            mislabelled=(),
        )


def _learned(
    everything: Labelled,
    places: list[str],
    noise: float,
    seed: int,
    meter: Meter,
    progress: Progress,
) -> Lesson:
    meter = meter.share(meter.seconds_left - meter.seconds)  # testing takes as long as reading
    if not noise:
        require_consistent(everything, places)
    rng = np.random.default_rng(seed)
    training, hidden = _split(everything, rng)
    options = partial(RuleLearner, meter=meter, noise=noise, others=merged_rules, progress=progress)
    unseen = partial(_unseen_members, everything, rng)

    clause, rivals = _tight_fit(options(everything.select(training)), unseen)
    wrong = everything.errors_of(clause)
    missed = int(wrong[hidden].sum())
    generalises = missed <= tolerated(len(hidden), noise) + _SLACK * len(hidden)
    refitted = False
    if missed and generalises and not noise and not wrong[training].any():
        progress(f"wrong on {missed} held-out words; searching again with them")
        second, others = _tight_fit(options(everything, best=clause, enough=_size(clause)), unseen)
        if (errors := everything.errors_of(second)).sum() < wrong.sum():
            clause, rivals, wrong, refitted = second, others, errors, True

    flaw = doubt(clause, everything, int(wrong.sum()), noise)
    if not (flaw or generalises):
        flaw = "the best program fits the words that it was found from, but not the others"
    if flaw and meter.spent:
        flaw = f"the time ran out; {flaw}"
    accuracy = 1 - float(wrong.mean())
    origin = "The best try at" if flaw else "Learned from"
    tested = f"it agrees with {len(everything) - wrong.sum():,} of the labels"
    text = everything.text(clause, f"{origin} {len(everything):,} words; {tested}.")
    suspects = [] if flaw else np.flatnonzero(wrong).tolist()
    return Lesson(
        status="unknown" if flaw else "learned",
        reason=flaw or f"tested on {len(everything):,} words, not proved: {tested}",
        text=text,
        program=parse(text),
        accuracy=accuracy,
        held_out=len(hidden),
        held_out_accuracy=1 - missed / len(hidden) if hidden else None,
        refitted=refitted,
        mislabelled=tuple(
            Mislabelled(_spelled(everything, k), bool(everything.labels[k]), k, places[k])
            for k in suspects
        ),
        rival=None if flaw else _rival(clause, rivals, everything, rng, meter),
    )


def _tight_fit(
    fitting: RuleLearner, unseen: Callable[[Clause], Labelled | None]
) -> tuple[Clause, list[Clause]]:
    """Return the best rule, and others that were about as good.

    A sparse language has few near misses, so a rule that is too wide may fit. One that rejects the
    ``unseen`` words as well is preferred, unless it is so much longer that it only lists members.
    """
    rule, *others = fitting.rules()
    data, meter = fitting.data, fitting.meter
    if not (fitting.noise or meter.spent or data.errors_of(rule).any()) and (more := unseen(rule)):
        share = meter.share(meter.seconds_left / 2)
        second = replace(fitting, data=data + more, meter=share, beyond=unseen, best=rule)
        second.enough = _size(rule)
        tighter = second.rules()[0]
        is_short = total_size([tighter]) <= 2 * total_size([rule]) + _RIVAL_MARGIN
        if is_short and not second.known.errors_of(tighter).any():
            return tighter, [rule, *others]
    return rule, [*others, *fitting.variants(rule)]


def _unseen_members(data: Labelled, rng: np.random.Generator, rule: Clause) -> Labelled | None:
    """Return, as non-members, words that the rule accepts but that the data would have shown.

    Those are at the lengths where members recur so often that none can be missing.
    """
    times = Counter(word.tobytes() for word in data.words)
    if sum(n == 1 for n in times.values()) < len(data) / 20:  # the file itself was repeated
        return None
    members = [word for word, label in zip(data.words, data.labels, strict=True) if label]
    crowded = {len(word) for word in members if times[word.tobytes()] < _RECURRING}
    complete = {len(word) for word in (members if crowded else data.words)} - crowded
    if not complete or min(complete) > _LONGEST_TRIED:
        return None
    lengths = range(min(complete), min(max(complete), _LONGEST_TRIED) + 1)
    drawn = HardWords(parse(data.text(rule)), lengths, rng).draw(_TRIED_WORDS, {"member": 1}).words
    words = [word for word in drawn if len(word) in complete and word.tobytes() not in times]
    unseen = Labelled(data.alphabet, words, np.zeros(len(words), bool))
    return unseen.select(np.flatnonzero(unseen.errors_of(rule)).tolist()) if words else None


def _rival(
    rule: Clause, others: Iterable[Clause], data: Labelled, rng: np.random.Generator, meter: Meter
) -> Rival | None:
    """Return the shortest of the others that fits as well, but differs on some hard word."""
    most = total_size([rule]) + _RIVAL_MARGIN
    short = sorted((each for each in others if total_size([each]) <= most), key=_size)

    def first() -> Rival | None:
        lengths = range(min(2 * max(map(len, data.words)) + 10, _LONGEST_TRIED))
        words = HardWords(parse(data.text(rule)), lengths, rng).draw(3 * _TRIED_WORDS).words
        tried = Labelled(data.alphabet, sorted(words, key=len), np.zeros(len(words), bool))
        at, errors = Positions(data.alphabet, tried.words), data.errors_of(rule).sum()
        for other in short:
            differing = np.flatnonzero(at.verdicts(other) != at.verdicts(rule))
            if len(differing) and data.errors_of(other).sum() <= errors:
                return Rival(_spelled(tried, differing[0]), data.text(other))
        return None

    with suppress(BudgetSpent):
        return meter.run(first) if short and not meter.spent else None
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
        side = np.flatnonzero(data.labels == label).tolist()
        once = [k for k in side if times[data.words[k].tobytes()] == 1]
        hidden += rng.permutation(once)[: int(_HELD_OUT * len(once))].tolist()
    return sorted(set(range(len(data))) - set(hidden)), hidden

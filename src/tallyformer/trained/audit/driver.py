"""Testing a model against a language, on the words that are likeliest to show a difference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Integral
from typing import Any, Unpack, get_args

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.guesses import require_luck
from tallyformer.analysis.sampling.hard_words import Drawn, WordKind
from tallyformer.analysis.sampling.requests import checked_lengths, require_count
from tallyformer.analysis.sampling.tasks import Task, TaskSource, length_of, read_task
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.words import Ids, Lengths, rows_by_length
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.function import Drawer
from tallyformer.languages.language import (
    Language,
    LanguageSource,
    Symbols,
    name_of,
)
from tallyformer.languages.table import Table
from tallyformer.trained import pairs
from tallyformer.trained.audit.close_calls import close_calls
from tallyformer.trained.audit.linear_probes import probe
from tallyformer.trained.audit.report import Audit, Failure
from tallyformer.trained.audit.scores import Outcomes, Tally, round_spans, spans_ending_at
from tallyformer.trained.audit.several import Audits
from tallyformer.trained.audit.shrinker import Shrinker
from tallyformer.trained.comparison import Comparison, compared_lengths, comparison, unsteady
from tallyformer.trained.sources import AnyModel, sources_of
from tallyformer.trained.subjects import Subject
from tallyformer.transformer.weights import Array

Progress = Callable[[float], object]

_SYMBOLS = 3_000_000  # long words are fewer by default, to keep to this
_FAILURES = 5  # that are shrunk and shown, which is as many as anyone reads
_SHRINKING = 0.3  # of the symbols tested, at most so many more go into shrinking
_CLIMBING = 0.3  # likewise, into close calls
_LEAST_SHRINKING = 2  # symbols for each of the usual words, so a small audit gives a short word too
_STEPS = 20  # parts in which the words are tested, each followed by a report of progress
_ROWS, _POINTS = 10, 30  # groups of lengths that a table and a plot have room for


def audit(
    model: AnyModel | Sequence[AnyModel],
    against: TaskSource,
    *,
    length: int | tuple[int, int] | None = None,
    bins: Sequence[int] = (),
    count: int | None = None,
    within: LanguageSource | None = None,
    seed: int = 0,
    probes: bool = False,
    alphabet: Symbols = (),
    members: Drawer | None = None,
    prompt: str | None = None,
    device: str | None = None,
    dtype: object = None,
    progress: Progress = lambda _: None,
    **reading: Unpack[Reading],
) -> Any:
    """Test a model against a language on hard words, and return where it fails.

    Args:
        model: A folder, a `Model`, a PyTorch module, or a function from a word to a verdict. A list
            of models is asked the same words.
        against: The language: a program, an automaton, a function from a word to a Boolean, a data
            set, or the name of one. Of a data set, just its words are asked.
        length: The shortest and the longest length, or one length. A data set needs none.
        bins: The last length of each row of the table. Without ``length``, it is 1 to the last.
        count: How many words. By default 10,000: fewer long ones, and more over many symbols.
            With a prompt it is 1,000, and of a data set all.
        within: Only words of this language are asked.
        seed: The words depend only on this and on the language.
        probes: Whether each of the program's definitions gets a linear probe at each layer.
        alphabet: More symbols than the language names. A function needs them all.
        members: For a function, this gives a member from a length and a `random.Random`, or None.
        prompt: A text with ``{word}``, in which a language model is asked about each word. The
            model is then a folder or a name on the hub, and ``accept`` and ``reject`` its answers.
        device: Runs the model in PyTorch, on this device.
        dtype: Runs the model in PyTorch, in this dtype.
        progress: It is told the share of the work that is done.
        reading: The reading options, such as ``tokens`` and ``readout``.

    Returns:
        An `Audit`, or `Audits` for a list. It is true if every word agreed: a test, not a proof.

    Raises:
        TallyformerError: The model or the language cannot be read, they do not fit each other, or
            there is no word to ask about.
    """
    bins, task = _checked_bins(bins), read_task(against, alphabet, members)
    if probes and not isinstance(task, Language):
        raise TallyformerError("a probe needs a program or an automaton, for values to probe for")
    if length is None and bins:
        shortest = min(bins[-1], *map(len, task.words)) if isinstance(task, Table) else 1
        length = shortest, bins[-1]
    if length is None and not isinstance(task, Table):
        raise TallyformerError("say which lengths to test, with --length LO:HI or --bins")
    lengths = checked_lengths(length_of(task, length), seed)
    sources = sources_of(model, Options(**reading, prompt=prompt), lengths, device, dtype)
    subjects, language = pairs.paired([*sources.values()], task, alphabet)
    limited, called = pairs.restriction(within, subjects[0]), name_of(against, "the language")
    auditor = Auditor(language, called, limited, lengths, count, seed, bins, probes, progress)
    audits = auditor.run(dict(zip(sources, subjects, strict=True)))
    return Audits(tuple(audits)) if isinstance(model, list | tuple) else audits[0]


def _checked_bins(bins: Sequence[int]) -> tuple[int, ...]:
    ends = tuple(bins) if isinstance(bins, Iterable) else (bins,)
    if not all(isinstance(end, Integral) and end > 0 for end in ends) or [*ends] != sorted({*ends}):
        raise TallyformerError(f"the bins are rising lengths above 0, such as 50,100, not {bins}")
    return ends


@dataclass(frozen=True)
class Auditor:
    """All that an audit needs but the models."""

    language: Task
    name: str
    within: Language | None
    lengths: range
    count: int | None
    seed: int
    bins: Sequence[int] = ()
    probes: bool = False
    progress: Progress = lambda _: None
    shrinks_below: bool = True

    def run(self, subjects: Mapping[str, Subject]) -> list[Audit]:
        """Return each model's audit, which is the same whatever other models there are."""
        for subject in subjects.values():
            subject.readable(self.lengths)  # so that any refusal comes before the work
        audits = []
        for done, (name, subject) in enumerate(subjects.items()):

            def progress(share: float, done: int = done) -> None:
                self.progress((done + share) / len(subjects))

            try:
                audits.append(self._audit(name, subject, progress, searches=True))
            except Undecided as error:
                warn(f"{error}; so only whole words are compared")
                audits.append(self._audit(name, subject, progress, searches=False))
        return audits

    def _audit(self, name: str, subject: Subject, progress: Progress, *, searches: bool) -> Audit:
        lengths = compared_lengths(subject, self.language, self.lengths)
        rng = np.random.default_rng(self.seed)
        judge = comparison(subject, self.language, self.within, lengths, rng, searches=searches)
        drawn = judge.words.draw(_checked_count(self.count, judge))
        if not drawn.words:
            raise judge.nothing_to_ask(lengths)
        if drawn.complete_to != lengths[-1] and self.within is None:
            require_luck(self.language, lengths)
        sizes, kinds = np.array([len(word) for word in drawn.words]), np.array(drawn.kinds)
        faults, margins = _tested(judge, drawn.words, progress)
        outcomes = Outcomes(sizes, judge.words.are_members(drawn.words), faults >= 0)

        tried, close_faults = drawn, np.zeros(0, np.int64)
        if (faults < 0).all() and drawn.complete_to != lengths[-1]:
            effort = int(_CLIMBING * sizes.sum())
            close, close_faults = close_calls(judge, drawn.words, margins, effort)
            named: list[WordKind] = ["close call"] * len(close)
            tried = replace(drawn, words=drawn.words + close, kinds=drawn.kinds + named)
        least_effort = _LEAST_SHRINKING * subject.usual_words
        shrinker = Shrinker(judge, max(least_effort, int(_SHRINKING * sizes.sum())))
        faults = np.append(faults, close_faults)
        failing = [tried.words[k] for k in np.flatnonzero(faults >= 0)]
        failures = _failures(tried, faults, shrinker, lengths)
        shrinker.effort = max(shrinker.effort, least_effort)
        goes_below = failures and self.shrinks_below
        shorter = _shorter(failures[0], shrinker, lengths) if goes_below else None

        of_kind = {k: outcomes.among(kinds == k) for k in get_args(WordKind) if k in drawn.kinds}
        spans = spans_ending_at(self.bins, lengths) if self.bins else round_spans(lengths, _ROWS)
        return Audit(
            model=name,
            language=self.name,
            alphabet=subject.alphabet,
            compared=judge.compared,
            fed=subject.feeding,
            is_restricted=self.within is not None,
            total=outcomes.score(),
            close_calls=Tally(len(close_faults), int((close_faults >= 0).sum())),
            complete_to=drawn.complete_to,
            by_length=tuple(outcomes.by_length(spans)),
            by_kind=tuple(own.score(kind) for kind, own in of_kind.items()),
            curves=tuple(
                score
                for kind, own in of_kind.items()
                for score in own.by_length(round_spans(lengths, _POINTS), kind)
            ),
            failures=failures,
            shorter=shorter,
            failing=_labelled(judge, judge.lessons(failing, faults[faults >= 0])),
            untested=subject.unused,
            probes=probe(subject, self.language, drawn.words, rng)
            if self.probes and isinstance(self.language, Language)
            else (),
        )


def _tested(judge: Comparison, words: list[Ids], progress: Progress) -> tuple[Lengths, Array]:
    """Return each word's fault and margin. The words are asked in parts, the shortest first."""
    sizes = np.array([len(word) for word in words])
    faults, margins = np.empty(len(words), np.int64), np.empty(len(words))
    for numbers in np.array_split(np.argsort(sizes, kind="stable"), min(_STEPS, len(words))):
        faults[numbers], margins[numbers] = judge.judged([words[k] for k in numbers])
        progress(sizes[sizes <= sizes[numbers[-1]]].sum() / max(1, sizes.sum()))
    return faults, margins


def _checked_count(count: int | None, judge: Comparison) -> int:
    source, lengths = judge.words, judge.words.lengths
    if count is None and isinstance(source.language, Table):
        return len(source.language.words)
    if count is None:
        words = max(judge.model.usual_words, source.count_for_all_pairs())
        return min(words, max(100, _SYMBOLS // (1 + (lengths.start + lengths.stop) // 2)))
    require_count(count, lengths)
    return count


def _failures(
    drawn: Drawn, faults: Lengths, shrinker: Shrinker, lengths: range
) -> tuple[Failure, ...]:
    """Return the shortest failing words in the range, after shrinking."""
    judge = shrinker.comparison
    failing = np.flatnonzero(faults >= 0).tolist()
    failing.sort(key=lambda k: (faults[k], len(drawn.words[k])))
    found: dict[tuple[str, ...], Failure] = {}
    for number in failing[: 4 * _FAILURES]:
        word, fault, kind = drawn.words[number], int(faults[number]), drawn.kinds[number]
        cut = word[: max(fault, lengths[0])]
        short = cut if judge.words.fair([cut]) and judge.faults([cut])[0] >= 0 else word
        short = judge.completed(shrinker.shrunk(short, lengths[0]))
        if found and shrinker.effort <= 0:  # this one is only partly shrunk
            break
        failure = _failure(judge, short, kind) or _failure(judge, word, kind)
        failure = failure or Failure(_symbols(judge, word), unsteady(fault), kind, fault)
        found.setdefault(failure.word, failure)
        if len(found) == _FAILURES:
            break
    order = judge.model.alphabet.index

    def simplicity(failure: Failure) -> tuple[int, int, list[int]]:
        runs = len(list(groupby(failure.word)))
        return len(failure.word), runs, [order[a] for a in failure.word]

    return tuple(sorted(found.values(), key=simplicity))


def _shorter(failure: Failure, shrinker: Shrinker, lengths: range) -> Failure | None:
    """Return the failure shrunk to below the range, if it can be."""
    judge = shrinker.comparison
    with suppress(Exception):  # nobody said that the model can read shorter words
        if lengths[0] > 1:
            word = shrinker.shrunk(judge.model.alphabet.encode(failure.word), 1)
            if len(word := judge.completed(word)) < lengths[0]:
                return _failure(judge, word, failure.kind)
    return None


def _failure(judge: Comparison, word: Ids, kind: str) -> Failure | None:
    """Return how the model fails on the word, if it does when it is asked about that alone."""
    fault = int(judge.faults([word])[0])
    if fault < 0:
        return None
    reason = judge.explained(word, fault)
    return Failure(_symbols(judge, word), reason, kind, judge.needed(word, fault))


def _labelled(judge: Comparison, words: list[Ids]) -> tuple[tuple[str, int | str], ...]:
    """Return the words as text, each with its verdict or with a tagger's labels.

    The longest come first, since a reader tells labels from a verdict by a table's first rows.
    """
    language, found = judge.language, list[tuple[str, int | str]]()
    names = np.array(language.label_names, object)
    joint = "" if all(len(name) == 1 for name in names) else " "
    for _, rows in rows_by_length(sorted(words, key=len, reverse=True)):
        if language.kind == "tagger":
            labels = [joint.join(names[tags[1:]]) for tags in language.tags(rows)]
        else:
            labels = language.verdicts(list(rows)).astype(int).tolist()
        texts = (language.alphabet.join(_symbols(judge, row)) for row in rows)
        found += zip(texts, labels, strict=True)
    return tuple(found)


def _symbols(judge: Comparison, word: Ids) -> tuple[str, ...]:
    return tuple(judge.model.alphabet.symbols[k] for k in word)

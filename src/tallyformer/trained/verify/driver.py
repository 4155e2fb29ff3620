"""The function `verify`: it opens each model, and has the methods that suit it take turns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.analysis.sampling.tasks import Task, TaskSource, length_of, read_task
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.limits import MAX_TESTED_LENGTH, MAX_VERIFIED_LENGTH
from tallyformer.formats.importers.config import UnknownKey
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.function import Drawer
from tallyformer.languages.language import Language, LanguageSource, Symbols, name_of
from tallyformer.languages.table import Table
from tallyformer.trained import pairs
from tallyformer.trained.comparison import Comparison, compared_lengths, comparison
from tallyformer.trained.sources import AnyModel, Source, sources_of
from tallyformer.trained.subjects import OfWeights, Subject
from tallyformer.trained.verify.conclusion import concluded
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.report import Verification
from tallyformer.trained.verify.schedule import Schedule
from tallyformer.trained.verify.several import Verifications
from tallyformer.trained.verify.word_graph import Scope

_LONGEST_DRAWN = 500  # symbols in the words of a test, unless the shortest length is more


def verify(
    model: AnyModel | Sequence[AnyModel],
    against: TaskSource,
    *,
    length: int | tuple[int, int] | None = None,
    within: LanguageSource | None = None,
    timeout: float = 30,
    seed: int = 0,
    alphabet: Symbols = (),
    members: Drawer | None = None,
    device: str | None = None,
    dtype: object = None,
    progress: Callable[[float], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Any:
    """Prove a model right on every word of some lengths, or find a word on which it is wrong.

    Args:
        model: Any model that `audit` takes, or a list of them.
        against: Any language that `audit` takes. The words of a function or a data set are listed.
        length: The shortest and the longest length, which may be up to 10⁹, or one length. A
            data set needs none, and the claim is only about its words.
        within: The claim is only about the words of this language.
        timeout: Seconds for each model. After them, or at Ctrl-C, the result has what was reached.
        seed: It decides which words the searches for a failure try.
        alphabet: More symbols than the language names. A function needs them all.
        members: For a function, as in `audit`. It helps only the search for a failure.
        device: Lists words in PyTorch, on this device.
        dtype: Lists words in PyTorch, in this dtype.
        progress: It is told of each new length that is proved.
        reading: The reading options, such as ``tokens`` and ``readout``.

    Returns:
        A `Verification`, or `Verifications` for a list. It is true only if all is proved.

    Raises:
        TallyformerError: The model or the language cannot be read, they do not fit each other, or
            there is no word to ask about.
    """
    meter, task = timed(timeout), read_task(against, alphabet, members)
    lengths = checked_lengths(length_of(task, length), seed, MAX_VERIFIED_LENGTH)
    sources = sources_of(model, Options(**reading), lengths, device, dtype)
    subjects, language = pairs.paired([*sources.values()], task, alphabet)
    limited, called = pairs.restriction(within, subjects[0]), name_of(against, "the language")
    opened = [_opened(*each) for each in zip(sources.values(), subjects, strict=True)]
    questions = [question(x, language, limited, lengths, seed, progress) for x, _ in opened]
    results: list[Verification] = []
    for name, found, (_, obstacle) in zip(sources, questions, opened, strict=True):
        found.was_interrupted = any(each.was_interrupted for each in results)
        results.append(verification(found, meter, seed, (name, called), obstacle))
        meter = timed(timeout)
    return Verifications(tuple(results)) if isinstance(model, list | tuple) else results[0]


def _opened(source: Source, subject: Subject) -> tuple[Subject, Unsupported | None]:
    """Return the model as weights, or else as it is, with the reason why they cannot be read."""
    try:
        return source.weights(subject), None
    except UnknownKey:
        raise
    except Unsupported as error:
        return subject, error


def question(
    subject: Subject,
    language: Task,
    within: Language | None,
    lengths: range,
    seed: int,
    progress: Callable[[float], object] = lambda _: None,
) -> Findings:
    """Return the findings before any work: what is to be shown, and how words are judged."""
    lengths = compared_lengths(subject, language, lengths)
    given = language.as_automaton(within) if isinstance(language, Table) else within
    scope = Scope(subject.alphabet.symbols, given, lengths)
    if scope.is_empty:
        which = "the data set" if within is None else "--within"
        raise TallyformerError(f"{which} has no word of length {lengths[0]} to {lengths[-1]}")
    shortest = min(lengths[0], MAX_TESTED_LENGTH)
    drawn = range(shortest, min(lengths[-1], max(shortest, _LONGEST_DRAWN)) + 1)
    rng, notes = np.random.default_rng(seed), {}
    try:
        judge: Comparison = comparison(subject, language, within, drawn, rng)
    except Undecided as error:
        judge = comparison(subject, language, within, drawn, rng, searches=False)
        notes = {f"{error}; so only whole words are compared": None}
    if isinstance(language, Table):
        notes["this is only about the words of the data set"] = None
    found = Findings(judge, scope, progress, notes=notes)
    if isinstance(subject, OfWeights) and subject.original is not None:
        found.original = type(judge)(subject.original, judge.words)
    return found


def verification(
    found: Findings,
    meter: Meter,
    seed: int,
    names: tuple[str, str],
    obstacle: Unsupported | None = None,
) -> Verification:
    """Work on the question until it is settled or the time is up, and return what is then known.

    ``names`` are the model's and the language's, and ``obstacle`` is why it has no weights here.
    """
    schedule = Schedule(found, seed, obstacle)
    try:
        with meter.enforced(), np.errstate(over="ignore"):  # words soon outnumber any float
            if not found.was_interrupted:
                schedule.run(meter)
    except BudgetSpent:
        found.timed_out = meter.budget.seconds
    except KeyboardInterrupt:
        found.was_interrupted = True
    return concluded(found, schedule.graph, *names)

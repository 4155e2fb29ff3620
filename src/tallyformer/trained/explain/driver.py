"""The function `explain`. Its steps are ablation, probing, interchange, and seeking a failure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tallyformer.analysis.express.driver import express
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.analysis.sampling.tasks import Task, TaskSource, read_task
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.limits import MAX_EXPLAINED_LENGTH, MAX_VERIFIED_LENGTH
from tallyformer.core.words import Truths
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.language import Language, LanguageSource, Symbols, name_of, split_symbols
from tallyformer.languages.table import Table
from tallyformer.temporal.program import Program
from tallyformer.trained import pairs
from tallyformer.trained.audit.scores import Outcomes, round_spans
from tallyformer.trained.comparison import compared_lengths
from tallyformer.trained.decompile.driver import decompile
from tallyformer.trained.explain import ablation, interchange
from tallyformer.trained.explain.causes import first_failure
from tallyformer.trained.explain.counts import Counter
from tallyformer.trained.explain.examples import Examples
from tallyformer.trained.explain.heads import described
from tallyformer.trained.explain.passes import Part, Pass, changed, parts_of, run
from tallyformer.trained.explain.report import Explanation
from tallyformer.trained.explain.words import WordSource
from tallyformer.trained.sources import AnyModel, Source
from tallyformer.trained.subjects import OfWeights, Subject
from tallyformer.trained.verify.driver import question


def explain(
    model: AnyModel,
    against: TaskSource | None = None,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    timeout: float = 30,
    seed: int = 0,
    alphabet: Symbols = (),
    progress: Callable[[str], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Explanation:
    """Find what a model's parts compute, where it first fails, and why.

    Args:
        model: A folder, a `Model`, or a module whose weights can be read.
        against: What the model should do. By default that is the language that `decompile` finds.
        length: The shortest and the longest length of the words that the parts are tested on, or
            one length. A failure is sought at greater lengths too.
        within: The model is asked only about the words of this language.
        timeout: Seconds for all the work. It also sets how many words there are.
        seed: It decides which words are drawn.
        alphabet: More symbols than the language names.
        progress: It is told the name of each step.
        reading: The reading options, such as ``tokens`` and ``readout``.

    Returns:
        An `Explanation`.

    Raises:
        TallyformerError: The weights or the language cannot be read, they do not fit each other,
            or there are too few words to ask about.
    """
    meter, lengths = timed(timeout), checked_lengths(length, seed)
    source = Source(model, Options(**reading), lengths)
    language: Task | None = None
    if against is None:
        subject = source.open(split_symbols(alphabet) or None)
    else:
        [subject], language = pairs.paired([source], read_task(against, alphabet), alphabet)
    weights = _weights(source, subject)
    lengths = compared_lengths(weights, language or weights, lengths)
    if lengths[-1] > MAX_EXPLAINED_LENGTH:
        raise TallyformerError(f"`explain` reads words of up to {MAX_EXPLAINED_LENGTH:,} symbols")
    name = None if against is None else name_of(against, "the language given")
    if against is None and weights.kind != "tagger":
        progress("finding a program")
        given: dict[str, Any] = {**reading, "alphabet": alphabet, "within": within}
        found = decompile(model, length=length, seed=seed, timeout=timeout / 5, **given)
        language = found.program or found.automaton
        name = "the language that `decompile` found" if language else None

    limited, rng = pairs.restriction(within, weights), np.random.default_rng(seed)
    words = WordSource(weights, language, limited, lengths, rng, timeout)
    with meter.enforced():
        drawn = words.drawn()
    progress("ablating")
    answers = ablation.Answers(weights, drawn.chosen)
    places = max(each.tokens.shape[1] for each in (drawn.chosen, drawn.fresh))
    searching = meter.share(meter.seconds_left * 0.6)
    simplest = ablation.simplest(answers, places, searching)
    notes = [*drawn.notes]
    if searching.spent:
        notes.append("the search ran out of time; a longer --timeout may find a simpler model")
    positions = ablation.positions_of(weights.model, simplest)
    leads, _ = run(weights, drawn.fresh, simplest)
    is_lost: Truths = np.any(changed(drawn.fresh, leads), axis=(1, 2))
    notes += _doubts(drawn.fresh, is_lost)

    progress("probing and swapping")
    program, held = None, list[interchange.Found]()
    if drawn.follows_language and isinstance(language, Language):
        is_given = against is not None and isinstance(language, Program)
        program = _program(weights, language, positions != "needed" and not is_given, meter)
    try:
        with meter.enforced():
            if program is not None:
                held += interchange.holdings(weights, simplest, program, drawn.fresh, rng, meter)
    except BudgetSpent:
        notes.append("the time ran out before all parts were tested; raise --timeout")

    counter = Counter(answers, simplest, program)
    simpler, parts = Pass(weights.model, drawn.chosen.sample(32), simplest), parts_of(weights.model)
    outcomes = Outcomes(drawn.fresh.lengths, is_lost, is_lost)
    result = Explanation(
        model=source.name,
        language=name,
        right=drawn.right,
        heads=tuple(
            described(head, simpler, counter.counts(head, held), counter.knows_symbols(head))
            for head in parts
            if head.head is not None
        ),
        mlps=tuple(
            Part(k) in parts and Part(k) not in simplest.means
            for k in range(len(weights.model.blocks))
        ),
        positions=positions,
        chosen_on=len(drawn.chosen),
        by_length=tuple(outcomes.by_length(round_spans(lengths, 5))),
        text=None if program is None else str(program),
        holdings=tuple(each.holding for each in held),
        rules=tuple(counter.rules(drawn.fresh)),
        notes=tuple(filter(None, [*notes, weights.feeding, weights.provenance])),
    )
    if language is None:
        return result
    progress("seeking a failure")
    # This gets less time where the parts took long, so that half the timeout is enough for all.
    seconds = np.clip(0.38 * timeout - meter.seconds, timeout / 30, timeout / 6)
    longest = max(map(len, language.words)) if isinstance(language, Table) else MAX_VERIFIED_LENGTH
    every_length = range(lengths[0], min(longest, weights.longest or longest) + 1)
    findings = question(weights, language, limited, every_length, seed)
    findings.tried(drawn.failing)
    names = source.name, str(name)
    verified, cause = first_failure(findings, meter.share(seconds), seed, names)
    return replace(result, verification=verified, cause=cause)


def _weights(source: Source, subject: Subject) -> OfWeights:
    try:
        model = source.weights(subject)
    except Unsupported as error:
        raise Unsupported(f"`explain` needs a model's weights, but {error}") from None
    if not model.model.blocks:
        raise Unsupported("the model has no block, so there are no parts to explain")
    return model


def _program(model: OfWeights, language: Language, plain: bool, meter: Meter) -> Program | None:
    """Return a program for the language, with counts alone if ``plain`` and they suffice."""
    if "tagger" in (model.kind, language.kind):
        fits = model.kind == language.kind and {*language.label_names} <= {*model.label_names}
        return language if fits and isinstance(language, Program) else None

    def expressed(plain: bool) -> Program | None:
        seconds = meter.share(meter.budget.seconds / 15).budget.seconds
        return express(language, next=model.predicts, plain=plain, timeout=seconds).program

    if plain and (program := expressed(plain=True)):
        return program
    return language if isinstance(language, Program) else expressed(plain=False)


def _doubts(fresh: Examples, is_lost: Truths) -> Iterator[str]:
    """Yield the reasons why the simpler model may say less than it seems to."""
    if is_lost.mean() > 0.005:
        yield "warning: with that agreement, the simpler model is only roughly the mechanism"
    said = fresh.said[fresh.asked]
    if (said == said[0]).all():
        yield "the model gives the same answer on all the words, so it has nothing to explain"
    yes = (fresh.said & fresh.asked[..., None]).sum(axis=1)
    if (2 * yes[is_lost].sum(axis=0) > yes.sum(axis=0)).any():
        yield "warning: the simpler model loses a rare answer, so it leaves out a mechanism"

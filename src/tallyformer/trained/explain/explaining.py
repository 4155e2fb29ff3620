"""The function `explain`, which simplifies a model and then says what its parts compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.express.driver import express
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.limits import MAX_EXPLAINED_LENGTH
from tallyformer.core.words import Truths
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.language import Language, LanguageSource, Symbols, split_symbols
from tallyformer.temporal.program import Program
from tallyformer.trained import pairs
from tallyformer.trained.audit.scores import Tally, percent, round_spans
from tallyformer.trained.decompile.driver import decompile
from tallyformer.trained.explain.aligning import Alignment
from tallyformer.trained.explain.decisions import Decision, decision
from tallyformer.trained.explain.describing import Describer
from tallyformer.trained.explain.drawing import Words
from tallyformer.trained.explain.questions import Batch
from tallyformer.trained.explain.report import Explanation, Head
from tallyformer.trained.explain.simplifying import agreement, simplest_sketch
from tallyformer.trained.explain.sketches import Part, Sketch, parts_of
from tallyformer.trained.sources import AnyModel, Source
from tallyformer.trained.subjects import OfWeights, Subject

_FAITHFUL = 0.995  # the agreement below which the simpler model is not the model's mechanism
_FOLLOWS = 0.9  # of the words, at least, on which a model is right, to be held to a program
_SEARCH = 0.8  # of the time that is left; describing and testing the parts take the rest
_VARIED = 20  # prefixes for each length; on fewer that a model allows, tables pass by luck
_LONGER = 3, 10  # times the longest length, to which the decision is shown: the least and the most
_LONG = 150  # symbols, to which it is shown if that lies between, as in published studies

_Kept = dict[Batch, Truths]  # for each fresh word, whether the simpler model keeps all its answers


def explain(
    model: AnyModel,
    against: LanguageSource | None = None,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    timeout: float = 30,
    seed: int = 0,
    alphabet: Symbols = (),
    progress: Callable[[str], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Explanation:
    """Find what a model's heads compute on words of ``length = (shortest, longest)``.

    The parts are compared with the program of ``against``, or else with one that `decompile` finds.
    The model and its options are as for `audit`. ``progress`` is told the name of each step.
    """
    meter, lengths = timed(timeout), checked_lengths(length, seed)
    options = Options(**reading)
    source = Source(model, options, lengths)
    notes: list[str] = []
    language: Language | None = None
    if against is None:
        subject = source.open(split_symbols(alphabet) or None)
    else:
        [subject], language = pairs.paired([source], against, alphabet)
    weights = _weights(source, subject)
    lengths = weights.readable(lengths)
    if lengths[-1] > MAX_EXPLAINED_LENGTH:
        raise TallyformerError(f"`explain` reads words of up to {MAX_EXPLAINED_LENGTH:,} symbols")
    if language is None:
        progress("finding a program")
        given: dict[str, Any] = {**reading, "alphabet": alphabet, "within": within}
        found = decompile(model, length=length, seed=seed, timeout=timeout / 3, **given)
        language = found.program or found.automaton
    rng = np.random.default_rng(seed)
    words = Words(weights, language, pairs.restriction(within, weights), rng, timeout)
    progress("simplifying")
    with meter.enforced():
        own, chosen, fresh = _questions(words, lengths, notes)
    places = max(batch.tokens.shape[1] for batch in chosen + fresh)
    searching = meter.share(_SEARCH * meter.seconds_left)
    sketch = simplest_sketch(weights, chosen, places, searching)
    if searching.spent:
        notes.append("the search ran out of time; a longer --timeout may find simpler forms")

    progress("testing the parts")
    program = None
    if own is words and against is not None and isinstance(language, Program):
        program = language
    elif own is words:
        program = _program(words, _positions(weights, sketch) != "needed", meter)
        if program is None:
            notes.append("no program was found to compare the parts with")
        elif against is None:
            notes.append("the parts are compared with a program for what `decompile` found")
    kept = {batch: agreement(weights, sketch, batch) for batch in fresh}
    result = _described(
        source.name, Describer(weights, sketch, program, chosen), chosen, kept, lengths
    )
    notes += _doubts(result, kept, places)
    try:
        if program is not None:
            alignment = Alignment(weights, sketch, program, fresh, rng, meter)
            result = replace(result, text=str(program), holdings=tuple(alignment.holdings()))
        if language is not None and weights.separator is None:
            with meter.enforced():
                result = replace(result, decision=_decision(words, program, lengths))
    except BudgetSpent:
        notes.append("the time ran out before all parts were tested; raise --timeout")
    return replace(result, notes=tuple(filter(None, [*notes, weights.feeding, weights.provenance])))


def _weights(source: Source, subject: Subject) -> OfWeights:
    try:
        model = source.weights(subject)
    except Unsupported as error:
        raise Unsupported(f"`explain` needs a model's weights, but {error}") from None
    if not (model.model.blocks and model.model.reads_from_the_left):
        raise Unsupported("`explain` cannot take a model that looks both ways, or has no block")
    return model


def _questions(
    words: Words, lengths: range, notes: list[str]
) -> tuple[Words, list[Batch], list[Batch]]:
    """Return a source that shows what the model does, words to choose on, and fresh ones.

    That is the source given, if the model follows its language. If not, a note says so.
    """
    if words.language is not None and (share := words.followed(lengths)) < _FOLLOWS:
        notes.append(
            f"the model answers as the language does on only {percent(share)}% of the words, "
            "so its parts are not compared with a program's"
        )
        words = replace(words, language=None if words.is_stepwise else words.language)
    chosen, fresh = words.drawn(words.source(lengths), 2)
    enough = lengths[-1] * (_VARIED if words.language is None else 1)
    if words.is_stepwise and _prefixes(chosen + fresh) < enough:
        notes.append("the model allows few prefixes, so it is asked after the forbidden ones too")
        words = replace(words, language=None, anywhere=True)
        chosen, fresh = words.drawn(words.source(lengths), 2)
    return words, chosen, fresh


def _positions(model: OfWeights, sketch: Sketch) -> Literal["needed", "not needed", "absent"]:
    blocks = model.model.blocks
    if not model.model.positions and all(block.attention.rotary is None for block in blocks):
        return "absent"
    return "not needed" if sketch.mean_of else "needed"


def _program(words: Words, plain: bool, meter: Meter) -> Program | None:
    """Return a program for the language, with counts alone if ``plain`` and they suffice."""
    language, predicts = words.language, words.model.predicts
    if language is None:
        return None

    def expressed(plain: bool) -> Program | None:
        seconds = meter.share(words.timeout / 10).budget.seconds
        return express(language, next=predicts, plain=plain, timeout=seconds).program

    if plain and (program := expressed(plain=True)):
        return program
    return language if isinstance(language, Program) else expressed(plain=False)


def _described(
    name: str, describer: Describer, chosen: list[Batch], kept: _Kept, lengths: range
) -> Explanation:
    """Return what the sketch's parts do, and how well it agrees with the model on fresh words."""
    model, sketch = describer.model, describer.sketch
    return Explanation(
        model=name,
        heads=tuple(
            Head(
                part.block, part.head, sketch.form(part), describer.line(part), describer.rows(part)
            )
            for part in parts_of(model.model)
            if part.head is not None
        ),
        mlps=tuple(
            block.has_feed_forward and Part(k) not in sketch.outputs
            for k, block in enumerate(model.model.blocks)
        ),
        positions=_positions(model, sketch),
        chosen_on=sum(len(batch.rows) for batch in chosen),
        by_length=dict(_by_length(kept, lengths)),
    )


def _doubts(result: Explanation, kept: _Kept, places: int) -> Iterator[str]:
    """Give the reasons why the forms may say less than they seem to."""
    fresh = list(kept)
    given = sum(batch.said.sum(axis=0) for batch in fresh)
    lost = sum(batch.said[~same].sum(axis=0) for batch, same in kept.items())
    if result.agreement < _FAITHFUL:
        yield "warning: with that agreement, the forms are only roughly the mechanism"
    elif np.any(2 * lost > given):
        yield "warning: the simpler model loses a rare answer, so the forms leave out a mechanism"
    if len(np.unique(np.concatenate([b.leads[b.asked] > 0 for b in fresh]), axis=0)) == 1:
        yield "the model gives the same answer on all of them, so it has nothing to explain"
    elif any(h.form == "positions" for h in result.heads) and (n := _prefixes(fresh)) <= 2 * places:
        yield f"they have only {n} prefixes, so a table by places could fit any head"


def _prefixes(batches: Sequence[Batch]) -> int:
    """Return after how many different prefixes the model is asked."""
    return len({b.tokens[k, : n + 1].tobytes() for b in batches for k, n in np.argwhere(b.asked)})


def _by_length(kept: _Kept, lengths: range) -> Iterator[tuple[tuple[int, int], Tally]]:
    for low, high in round_spans(lengths, 5):
        if same := [each for batch, each in kept.items() if low <= batch.rows.shape[1] <= high]:
            yield (low, high), Tally(sum(map(len, same)), int((~np.concatenate(same)).sum()))


def _decision(words: Words, program: Program | None, lengths: range) -> Decision | None:
    """Return the model's decision, on words longer than those that it was explained on."""
    model = words.model
    least, most = (times * lengths[-1] for times in _LONGER)
    longest = min(max(least, _LONG), most, model.longest or most, MAX_EXPLAINED_LENGTH)
    with suppress(Undecided):
        source = words.source(range(lengths[0], longest + 1))
        if source.stepwise == model.predicts:
            [longer] = words.drawn(source, 1)
            truth = source.predictor if source.stepwise and source.predictor else source.language
            return decision(model, truth, program, longer)
    return None

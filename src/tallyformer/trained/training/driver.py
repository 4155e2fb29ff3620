"""`train`: from a language to the folder of a small transformer that was trained on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, get_args

import numpy as np

from tallyformer.analysis.counters.futures import LazyAutomaton, Undecided
from tallyformer.analysis.express.driver import express
from tallyformer.analysis.sampling.guesses import require_luck
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.sampling.requests import checked_lengths, require_symbols
from tallyformer.analysis.sampling.tasks import Task, TaskSource, length_of, read_task
from tallyformer.core.errors import TallyformerError, require_extra
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_TRAINED_LENGTH, MAX_TRAINED_WEIGHTS
from tallyformer.core.words import quote
from tallyformer.formats.folder import storage, trained
from tallyformer.formats.folder.trained import Positions, Settings, TrainedReadout
from tallyformer.formats.importers.checkpoint import Checkpoint, Trained
from tallyformer.formats.importers.config import TRAINING_KEY
from tallyformer.formats.importers.conventions import DEFAULT_SEPARATOR, Options, settle
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.function import Drawer
from tallyformer.languages.language import (
    Language,
    Symbols,
    name_of,
    split_symbols,
)
from tallyformer.languages.table import Table
from tallyformer.temporal.program import Program
from tallyformer.trained.audit.scores import Outcomes, round_spans
from tallyformer.trained.comparison import comparison
from tallyformer.trained.pairs import closed
from tallyformer.trained.training.report import Training
from tallyformer.trained.training.start import kept, started
from tallyformer.transformer.weights import Array

_LENGTH = (0, 32)
_HELD_OUT = 0.1  # of a data set's words
_LONGER = 3  # learned positions reach so many times the training length, as in Huang et al. (2025)
_CONTEXT = 4095  # symbols that other models read; these cost no training
_FEW_STATES = 100  # `express` decides these at once, so no timeout can change what a seed gives
_GLANCE = 200  # words drawn to see that there is something to learn


def train(
    language: TaskSource,
    output: StrPath,
    *,
    from_: StrPath | None = None,
    length: int | tuple[int, int] | None = None,
    readout: TrainedReadout | None = None,
    positions: Positions | None = None,
    layers: int | None = None,
    heads: int | None = None,
    width: int | None = None,
    steps: int = 2000,
    learning_rate: float | None = None,
    longest: int | None = None,
    separator: str | None = None,
    seed: int = 0,
    alphabet: Symbols = (),
    members: Drawer | None = None,
    device: str | None = None,
    force: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> Training:
    """Train a small transformer until it is right on new words, and write its folder.

    Args:
        language: Any language that `audit` takes. A tenth of a data set is held out, for the test.
        output: The folder to write.
        from_: A folder that `train` wrote, whose weights, shape and read-out to start from.
        length: The shortest and the longest length. By default 0 to 32, or those of the data set
            or of ``from_``.
        readout: What the model learns. By default a tagger's labels, or else the next symbols if
            the language has them, or else the verdict.
        positions: By default none, or RoPE if the language needs positions. The other is then
            tried if that does not converge.
        layers: The blocks, by default 2.
        heads: The heads in each block, by default 2.
        width: Of the residual stream, by default 32.
        steps: The most steps.
        learning_rate: The peak rate, by default 0.003, or a tenth of that with ``from_``.
        longest: The longest word that the model can read.
        separator: The symbol that ends a prompt, for the read-out ``answer``.
        seed: It decides the first weights and the words.
        alphabet: More symbols than the language names. A function needs them all.
        members: For a function, this gives a member from a length and a `random.Random`, or None.
        device: Where PyTorch runs.
        force: Whether to replace even what is not an unchanged model of ours.
        progress: It is told a line of news after each test.

    Returns:
        A `Training`, whose `converged` says whether the model passed its last test.

    Raises:
        TallyformerError: The language or ``from_`` cannot be read, there is nothing to learn, the
            options make no model, or the folder may not be replaced.
    """
    require_extra("torch", "torch", "transformers")
    storage.require_destination(output, "a trained model", force=force, inputs=[language, from_])
    start, old = (None, None) if from_ is None else started(from_)
    target = _task(language, (*split_symbols(alphabet), *(old.symbols if old else ())), members)
    if length is None and not isinstance(target, Table):
        length = old.length if old else _LENGTH
    lengths = checked_lengths(length_of(target, length), seed)
    shape = {
        "readout": readout,
        "positions": positions,
        "layers": layers,
        "heads": heads,
        "width": width,
        "longest": longest,
        "separator": separator,
    }
    given: dict[str, Any] = {name: value for name, value in shape.items() if value is not None}
    settings = replace(
        _fresh(target, lengths, given) if old is None else kept(old, target, lengths, given),
        language=name_of(language, "given as an object"),
        length=(lengths[0], lengths[-1]),
        steps=steps,
        seed=int(seed),
    )
    if learning_rate is not None:
        settings = replace(settings, learning_rate=learning_rate)
    _require_sound(settings, target)
    _require_members(target, lengths, settings)
    tries: list[tuple[Training, dict[str, Array]]] = []
    is_settled = positions is not None or start is not None
    try:
        for encoding in [settings.positions] if is_settled else _positions_to_try(target, settings):
            if tries:
                progress(f"it did not converge, so another is trained, with positions {encoding}")
            settings = replace(settings, positions=encoding)
            tries.append(_trained(target, settings, start, str(output), device, progress))
            if tries[-1][0].converged:
                break
    except Undecided as error:
        raise TallyformerError(f"{error}; --readout verdict does not need that") from None
    result, weights = min(tries, key=lambda each: each[0].total.wrong)
    earlier = None if start is None else start.config
    trained.save(output, result.settings, weights, result.scores, force=force, earlier=earlier)
    return result


def _fresh(task: Task, lengths: range, given: dict[str, Any]) -> Settings:
    """Return the settings of a new model, with defaults for all that was not given."""
    has_next_symbols = isinstance(task, Language) or task.predicts
    usual = "labels" if task.kind == "tagger" else "sets" if has_next_symbols else "verdict"
    readout = given.get("readout", usual)
    is_learned = given.get("positions") == "learned"
    defaults = Settings(
        language="",
        symbols=task.alphabet.symbols,
        length=_LENGTH,
        longest=_LONGER * lengths[-1] if is_learned else max(_CONTEXT, lengths[-1]),
        readout=readout,
        separator=DEFAULT_SEPARATOR if readout == "answer" else None,
        positions="none",
        layers=2,
        heads=2,
        width=32,
        steps=0,
        learning_rate=0.003,
        seed=0,
        labels=task.label_names if readout == "labels" else None,
    )
    return replace(defaults, **given)


def _positions_to_try(language: Task, settings: Settings) -> list[Positions]:
    """Return the encodings in the order to try them. RoPE is first where counts are not enough."""
    if settings.width // settings.heads % 2:
        return ["none"]
    needs_positions = isinstance(language, Program) and bool(language.logic.operators)
    if isinstance(language, Automaton):
        ask = partial(express, language, plain=True, next=settings.readout in ("sets", "answer"))
        needs_positions = len(language.moves) <= _FEW_STATES and ask().status == "inexpressible"
    return ["rope", "none"] if needs_positions else ["none", "rope"]


def _trained(
    task: Task,
    settings: Settings,
    start: Checkpoint | None,
    output: str,
    device: str | None,
    progress: Callable[[str], object],
) -> tuple[Training, dict[str, Array]]:
    from tallyformer.trained.torch_modules import OfModule, device_of
    from tallyformer.trained.training.loop import fit, new_model, old_model, tested

    def report(step: int, outcomes: Outcomes) -> None:
        wrong, words = outcomes.is_wrong.sum(), len(outcomes.lengths)
        origin = "new" if held_out is None else "training"
        progress(f"step {step:,}: wrong on {wrong:,} of {words:,} {origin} words")

    lengths = range(settings.length[0], settings.length[1] + 1)
    model = new_model(settings) if start is None else old_model(start, settings)
    model.to(device_of(None, device or "cpu"))
    reading = Trained(trained.config(settings)[TRAINING_KEY])
    options, symbols = reading.completed(Options()), task.alphabet.symbols
    conventions = settle(options, reading.vocabulary, places=None, symbols=symbols)
    subject = OfModule(model, conventions, len(settings.tokens), None)
    rng, held_out = np.random.default_rng(settings.seed), None
    if isinstance(task, Table):
        task, held_out = _split(task, lengths, rng)
    steps, outcomes = fit(model, settings, comparison(subject, task, None, lengths, rng), report)
    if held_out is not None:
        judge = comparison(subject, held_out, None, lengths, rng)
        _, outcomes, _ = tested(judge, len(held_out.words))
    result = Training(
        output=output,
        settings=settings,
        steps=steps,
        total=outcomes.score(),
        by_length=tuple(outcomes.by_length(round_spans(lengths, 5))),
        is_held_out=held_out is not None,
    )
    return result, {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}


def _split(table: Table, lengths: range, rng: np.random.Generator) -> tuple[Table, Table]:
    """Return the words to train on, and those held out. No word is in both, even if it repeats."""
    shortest = max(lengths[0], 1 if table.kind == "tagger" else 0)
    table = table.select(np.array([shortest <= len(word) < lengths.stop for word in table.words]))
    spellings = [word.tobytes().hex() for word in table.words]
    distinct, numbers = np.unique(spellings, return_inverse=True)
    if len(distinct) < 2:
        raise TallyformerError(
            f"the data set needs two words of length {lengths[0]} to {lengths[-1]}: one to train "
            "on, and one to hold out"
        )
    is_held = rng.permutation(len(distinct))[numbers] < _HELD_OUT * len(distinct)
    return table.select(~is_held), table.select(is_held)


def _task(source: TaskSource, symbols: tuple[str, ...], members: Drawer | None) -> Task:
    task = read_task(source, symbols, members)
    if isinstance(task, Program) and not task.alphabet.closed:
        task = closed(task, symbols)
    require_symbols(task)
    return task


def _require_sound(settings: Settings, task: Task) -> None:
    """Refuse settings that make no model, before any time is spent."""
    for name, kind in (("readout", TrainedReadout), ("positions", Positions)):
        if (value := getattr(settings, name)) not in get_args(kind):
            raise TallyformerError(f"--{name} is one of {', '.join(get_args(kind))}, not {value}")
    if task.kind == "tagger" and settings.readout != "labels":
        raise TallyformerError(f"a tagger's labels need --readout labels, not {settings.readout}")
    least = {"layers": 1, "heads": 1, "width": 1, "steps": 0, "longest": settings.length[1]}
    for name, low in least.items():
        if not isinstance(value := getattr(settings, name), int) or value < low:
            raise TallyformerError(f"--{name} must be a whole number from {low}, not {value}")
    if not (isinstance(rate := settings.learning_rate, Real) and 0 < rate < math.inf):
        raise TallyformerError(f"--learning-rate must be a number above 0, not {rate}")
    width, heads = settings.width, settings.heads
    if width % heads:
        raise TallyformerError(f"--heads {heads} does not divide --width {width}")
    if settings.positions == "rope" and width // heads % 2:
        raise TallyformerError(
            f"rope turns pairs, so --width {width} / --heads {heads} must be even"
        )
    if settings.length[1] > MAX_TRAINED_LENGTH:
        raise TallyformerError(f"words to train on have at most {MAX_TRAINED_LENGTH:,} symbols")
    if width * (12 * width * settings.layers + settings.longest) > MAX_TRAINED_WEIGHTS:
        raise TallyformerError(f"that model is past the limit of {MAX_TRAINED_WEIGHTS:,} weights")
    if settings.separator is not None and settings.readout != "answer":
        raise TallyformerError(f"--separator applies to --readout answer, not {settings.readout}")
    if settings.separator not in (None, *task.alphabet.symbols):
        raise TallyformerError(
            f"the language has no symbol {quote(str(settings.separator))} to end a prompt; "
            "say which does with --separator"
        )


def _require_members(language: Task, lengths: range, settings: Settings) -> None:
    """Refuse a language from which no model could learn what to accept."""
    if isinstance(language, Table):
        teaches_both = language.predicts or settings.readout in ("labels", "answer")
        if len(set(language.labels.tolist())) == 1 and not teaches_both and not settings.start:
            raise TallyformerError("every label is the same; training needs members and others")
        return
    require_luck(language, lengths)
    separator = None if settings.separator is None else language.alphabet.index[settings.separator]
    source = HardWords(language, lengths, np.random.default_rng(0), separator=separator)
    if source.are_members(source.draw(_GLANCE, {"member": 1}, short=False).words).any():
        return
    with suppress(Undecided):
        if isinstance(language, Language) and not LazyAutomaton(language).live(LazyAutomaton.start):
            raise TallyformerError("the language is empty, so there is nothing to learn")
    kind = "word" if separator is None else "prompt with its answer"
    raise TallyformerError(
        f"found no {kind} of length {lengths[0]} to {lengths[-1]} in the language; "
        "choose another --length"
    )

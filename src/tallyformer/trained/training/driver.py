"""`train`: from a language to the folder of a small transformer that was trained on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import get_args

import numpy as np

from tallyformer.analysis.counters.futures import LazyAutomaton, Undecided
from tallyformer.analysis.express.driver import express
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.sampling.requests import checked_lengths, require_symbols
from tallyformer.core.errors import TallyformerError, require_extra
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_TRAINED_LENGTH, MAX_TRAINED_WEIGHTS
from tallyformer.core.words import quote
from tallyformer.formats.folder import storage, trained
from tallyformer.formats.folder.trained import Positions, Settings, TrainedReadout
from tallyformer.formats.importers.checkpoint import Trained
from tallyformer.formats.importers.config import TRAINING_KEY
from tallyformer.formats.importers.conventions import DEFAULT_SEPARATOR, Options, settle
from tallyformer.languages.language import (
    Language,
    LanguageSource,
    Symbols,
    name_of,
    read_language,
    split_symbols,
)
from tallyformer.temporal.program import Program
from tallyformer.trained.audit.scores import Outcomes, round_spans
from tallyformer.trained.comparison import comparison
from tallyformer.trained.pairs import closed
from tallyformer.trained.training.report import Training
from tallyformer.transformer.weights import Array

_LONGER = 3  # learned positions reach so many times the training length, as in Huang et al. (2025)
_CONTEXT = 4095  # symbols that other models read; these cost no training
_FEW_STATES = 100  # `express` decides these at once, so no timeout can change what a seed gives
_GLANCE = 200  # words drawn to see that there is something to learn


def train(
    language: LanguageSource,
    output: StrPath,
    *,
    length: int | tuple[int, int] = (0, 32),
    readout: TrainedReadout | None = None,
    positions: Positions | None = None,
    layers: int = 2,
    heads: int = 2,
    width: int = 32,
    steps: int = 2000,
    learning_rate: float = 0.003,
    longest: int | None = None,
    separator: str | None = None,
    seed: int = 0,
    alphabet: Symbols = (),
    device: str | None = None,
    force: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> Training:
    """Train a transformer on words of ``length = (shortest, longest)``, and write its folder.

    It stops when it is right on new words, or after ``steps``. Unless ``positions`` are given it
    has none, or RoPE if the language needs positions, and the other is tried if that does not
    converge. The model can read words of up to ``longest`` symbols. ``progress`` is told a line of
    news after each test. Only an unchanged model of ours is replaced, unless ``force`` is true.
    """
    require_extra("torch", "torch", "transformers")
    storage.require_destination(output, "a trained model", force=force, inputs=[language])
    lengths, target = checked_lengths(length, seed), _language(language, alphabet)
    readout = readout or ("labels" if target.kind == "tagger" else "sets")
    if target.kind == "tagger" and readout != "labels":
        raise TallyformerError(f"a tagger's labels need --readout labels, not {readout}")
    if longest is None:
        longest = _LONGER * lengths[-1] if positions == "learned" else max(_CONTEXT, lengths[-1])
    settings = Settings(
        language=name_of(language, "given as an object"),
        symbols=target.alphabet.symbols,
        length=(lengths[0], lengths[-1]),
        longest=longest,
        readout=readout,
        separator=separator or (DEFAULT_SEPARATOR if readout == "answer" else None),
        positions=positions or "none",
        layers=layers,
        heads=heads,
        width=width,
        steps=steps,
        learning_rate=learning_rate,
        seed=int(seed),
        labels=target.label_names if readout == "labels" else None,
    )
    _require_sound(settings)
    _require_members(target, lengths, settings)
    tries: list[tuple[Training, dict[str, Array]]] = []
    try:
        for encoding in [positions] if positions else _positions_to_try(target, settings):
            if tries:
                progress(f"it did not converge, so another is trained, with positions {encoding}")
            settings = replace(settings, positions=encoding)
            tries.append(_trained(target, settings, str(output), device, progress))
            if tries[-1][0].converged:
                break
    except Undecided as error:
        raise TallyformerError(f"{error}; --readout verdict does not need that") from None
    result, weights = min(tries, key=lambda each: each[0].total.wrong)
    trained.save(output, result.settings, weights, result.scores, force=force)
    return result


def _positions_to_try(language: Language, settings: Settings) -> list[Positions]:
    """Return the encodings in the order to try them. RoPE is first where counts are not enough."""
    if settings.width // settings.heads % 2:
        return ["none"]
    if isinstance(language, Program):
        needs_positions = bool(language.logic.operators)
    else:
        ask = partial(express, language, plain=True, next=settings.readout in ("sets", "answer"))
        needs_positions = len(language.moves) <= _FEW_STATES and ask().status == "inexpressible"
    return ["rope", "none"] if needs_positions else ["none", "rope"]


def _trained(
    language: Language,
    settings: Settings,
    output: str,
    device: str | None,
    progress: Callable[[str], object],
) -> tuple[Training, dict[str, Array]]:
    from tallyformer.trained.torch_modules import OfModule, device_of
    from tallyformer.trained.training.loop import fit, new_model

    def report(step: int, outcomes: Outcomes) -> None:
        wrong, words = outcomes.is_wrong.sum(), len(outcomes.lengths)
        progress(f"step {step:,}: wrong on {wrong:,} of {words:,} new words")

    lengths = range(settings.length[0], settings.length[1] + 1)
    model = new_model(settings).to(device_of(None, device or "cpu"))
    reading = Trained(trained.config(settings)[TRAINING_KEY])
    conventions = settle(reading.completed(Options()), reading.vocabulary, places=None)
    subject = OfModule(model, conventions, len(settings.tokens), None)
    judge = comparison(subject, language, None, lengths, np.random.default_rng(settings.seed))
    steps, outcomes = fit(model, settings, judge, report)
    result = Training(
        output=output,
        settings=settings,
        steps=steps,
        total=outcomes.score(),
        by_length=tuple(outcomes.by_length(round_spans(lengths, 5))),
    )
    return result, {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}


def _language(source: LanguageSource, alphabet: Symbols) -> Language:
    language = read_language(source, alphabet=alphabet)
    if isinstance(language, Program) and not language.alphabet.closed:
        language = closed(language, split_symbols(alphabet))
    require_symbols(language)
    return language


def _require_sound(settings: Settings) -> None:
    """Refuse settings that make no model, before any time is spent."""
    for name, kind in (("readout", TrainedReadout), ("positions", Positions)):
        if (value := getattr(settings, name)) not in get_args(kind):
            raise TallyformerError(f"--{name} is one of {', '.join(get_args(kind))}, not {value}")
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
    if settings.separator not in (None, *settings.symbols):
        raise TallyformerError(
            f"the language has no symbol {quote(str(settings.separator))} to end a prompt; "
            "say which does with --separator"
        )


def _require_members(language: Language, lengths: range, settings: Settings) -> None:
    """Refuse a language from which no model could learn what to accept."""
    separator = None if settings.separator is None else settings.tokens[settings.separator]
    source = HardWords(language, lengths, np.random.default_rng(0), separator=separator)
    if source.are_members(source.draw(_GLANCE, {"member": 1}, short=False).words).any():
        return
    with suppress(Undecided):
        if not (automaton := LazyAutomaton(language)).live(automaton.start):
            raise TallyformerError("the language is empty, so there is nothing to learn")
    kind = "word" if separator is None else "prompt with its answer"
    raise TallyformerError(
        f"found no {kind} of length {lengths[0]} to {lengths[-1]} in the language; "
        "choose another --length"
    )

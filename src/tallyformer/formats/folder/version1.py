"""Whether a folder of format version 1 is still as it was written.

Its hash covers only the weights. The rest is checked against what that version always wrote.
"""

from __future__ import annotations

import hashlib
import itertools
import random
import warnings
from dataclasses import astuple

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import Guarantee, ProvedLengths
from tallyformer.core.notes import Notes
from tallyformer.formats.folder import llama, tokenizer
from tallyformer.formats.folder.fingerprint import Json, canonical, llama_settings
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import decide
from tallyformer.temporal.text.parser import parse
from tallyformer.transformer.weights import (
    Acceptor,
    NextSymbol,
    Transformer,
    Verdict,
    learned_arrays,
)

_LONGEST_WORD = 2**32
_TRIAL_STEPS = 3_000_000  # symbols of the trial words, times nodes of the program
_TRIAL_WORDS = 500  # of each kind


def is_intact(stated_hash: str, acceptor: Acceptor, notes: Notes, files: Json) -> bool:
    if stated_hash != _weights_hash(acceptor.transformer):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            program = parse(notes.source)
    except TallyformerError:
        return False
    if not _fits_program(acceptor, notes, program):
        return False
    if not llama.is_llama(acceptor):  # whose weights may be wrong even on short words
        return notes.construction != "exact" and notes.guarantee == Guarantee()
    return (
        notes.construction == "exact"
        and _lengths_fit_together(notes.guarantee, acceptor.transformer)
        and _files_are_as_written(acceptor, notes, files)
        and _agrees_on_trial_words(acceptor, program, notes.guarantee.runtime or 0)
    )


def _weights_hash(model: Transformer) -> str:
    digest = hashlib.sha256()
    for array in learned_arrays(model):
        digest.update(np.ascontiguousarray(array).tobytes())
    for block in model.blocks:
        digest.update(np.float64(block.norms[0].epsilon).tobytes())
        if block.attention.rotary is not None and block.attention.query.weight.any():
            digest.update(block.attention.rotary.astype(np.float32).tobytes())
    return digest.hexdigest()


def _fits_program(acceptor: Acceptor, notes: Notes, program: Program) -> bool:
    ours, its, ids = acceptor.alphabet, program.alphabet, acceptor.alphabet.special_ids
    # The stored text may name the symbols of an open alphabet in another order.
    same_symbols = ours == its if ours.closed else sorted(ours.symbols) == sorted(its.symbols)
    rule: Verdict | NextSymbol = Verdict(ids["<accept>"], ids["<reject>"])
    if program.next is not None:
        rule = NextSymbol(ids["</s>"], ids["<reject>"])
    return (
        same_symbols
        and ours.closed == its.closed
        and acceptor.rule == rule
        and {acceptor.bos, acceptor.empty} == {ids["<s>"], None}
        and notes.modal_depth == program.modal_depth
        and set(notes.directions) <= set(program.definitions)
    )


def _lengths_fit_together(guarantee: Guarantee, model: Transformer) -> bool:
    """Check what follows from the two inequalities of the proof, whatever the coefficients."""
    runtime, single, double = guarantee.runtime, guarantee.float32, guarantee.float64
    if runtime is None or runtime > _LONGEST_WORD or double.sum_first is None:
        return False
    ascending = [guarantee.bfloat16, single, double, ProvedLengths(runtime, runtime)]
    table = np.array([[length or 0 for length in astuple(row)] for row in ascending])
    sum_first, any_order = table.T
    if (np.diff(table, axis=0) < 0).any() or (any_order > sum_first).any():
        return False
    if any(block.attention.query.weight.any() for block in model.blocks):
        return True  # position heads may be what sets the lengths
    if single.sum_first is not None and single.sum_first != _LONGEST_WORD:  # so a comparison does
        too_long = single.sum_first >= 2**23 or (single.any_order or 0) ** 2 > single.sum_first + 1
        if too_long:
            return False
    return double.sum_first == runtime and guarantee.bfloat16 in (single, ProvedLengths())


def _files_are_as_written(acceptor: Acceptor, notes: Notes, files: Json) -> bool:
    # The frequencies are in the hash, and working them out again may move their last digit.
    # This version left `transformers` 4 to its default RoPE; a user may have mended that.
    stored = files["config.json"]
    rope = llama.newer_rope(stored)
    if "partial_rotary_factor" in rope:
        return False
    if llama.older_rope(stored) not in (rope, llama.older_rope({})):
        return False
    config = _without_rope(llama.config(acceptor, notes.dtype, notes.guarantee))
    generation = llama.token_ids(acceptor)
    written = {
        "config.json": config,
        "generation_config.json": generation,  # which only a later `save_pretrained` wrote
        **tokenizer.files(
            llama.vocabulary(acceptor),
            acceptor.alphabet,
            llama.context_length(notes.guarantee),
            spaced=False,
        ),
    }
    found = {"generation_config.json": generation, **files, "config.json": _without_rope(stored)}
    return canonical(llama_settings(written)) == canonical(llama_settings(found))


def _without_rope(config: Json) -> Json:
    return {key: value for key, value in config.items() if key not in llama.ROPE_KEYS}


def _agrees_on_trial_words(acceptor: Acceptor, program: Program, proved: int) -> bool:
    """Try the shortest words, and longer ones of runs, which bring counts to their thresholds."""
    symbols, rng = acceptor.alphabet.symbols, random.Random(0)
    lengths = range(_TRIAL_WORDS)
    every_word = (word for n in lengths for word in itertools.product(symbols, repeat=n))
    words = [list(word) for word in itertools.islice(every_word, _TRIAL_WORDS)]
    for _ in range(_TRIAL_WORDS if symbols else 0):
        longest_run = rng.choice([2, 4, 16, 128])
        runs = [[rng.choice(symbols)] * rng.randint(1, longest_run) for _ in range(4)]
        words.append([symbol for run in runs for symbol in run])
    steps = itertools.accumulate(len(word) * len(program.nodes) for word in words)
    affordable = [word for word, spent in zip(words, steps, strict=True) if spent <= _TRIAL_STEPS]
    words = [word for word in affordable if len(word) <= proved]
    with warnings.catch_warnings(action="ignore"):
        by_weights = Runtime(acceptor).decide([acceptor.alphabet.encode_batch(words)], 1)
        by_logic = decide(program, [program.alphabet.encode_batch(words)])
        return list(itertools.chain(*by_weights)) == list(itertools.chain(*by_logic))

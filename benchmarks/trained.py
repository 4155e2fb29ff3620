"""Auditing, decompiling and translating published GPT-2 checkpoints.

    python -m benchmarks.trained FOLDER [audit] [decompile] [translate]

FOLDER holds the checkpoints of Huang et al. (arXiv 2602.08857), each in a folder named as below.
An audit is timed against `transformers` on the same words, in batches of one length.
"""

import itertools
import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers

import tallyformer
from tallyformer import firstorder, translator
from tallyformer.analysis.sampling.hard_words import HardWords
from tests.languages.standard import STANDARD
from tests.translator.comparison import compare_activations

NO_TIE = tallyformer.parse('alphabet "0" "1"\n#["0"] != #["1"]')

# Symbols, read-out, language and longest word
CHECKPOINTS = {
    "dyck-depth-2": ("a b", "sets", STANDARD["dyck2"], 50),
    "tomita4": ("0 1", "sets", STANDARD["tomita4"], 50),
    "tomita7": ("0 1", "sets", STANDARD["tomita7"], 50),
    "aaaa-star": ("a", "sets", STANDARD["(aaaa)*"], 50),
    "tomita3": ("0 1", "sets", STANDARD["tomita3"], 50),
    "majority": ("0 1", "verdict", "examples:majority", 50),
    "unique-copy": ("0..149", "answer", "examples:unique-copy", 101),
}


def reading(name):
    symbols, readout, _, _ = CHECKPOINTS[name]
    return {"tokens": f"{symbols} <s> <sep> </s> <pad>", "readout": readout}


def asking(name):
    within = NO_TIE if name == "majority" else None
    return {"length": (0, CHECKPOINTS[name][3]), "within": within, **reading(name)}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def in_transformers(module, words):
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(np.append(0, word))
    with torch.inference_mode():
        for rows in by_length.values():
            for batch in torch.tensor(np.array(rows)).split(256):
                module(batch, use_cache=False)


def audit(folder):
    for name, (_, _, language, _) in CHECKPOINTS.items():
        drawn, draw = [], HardWords.draw

        def noting(*arguments, drawn=drawn, draw=draw):
            drawn.append(draw(*arguments))
            return drawn[-1]

        with mock.patch.object(HardWords, "draw", noting):
            result, seconds = timed(tallyformer.audit, folder / name, language, **asking(name))
        module = transformers.GPT2LMHeadModel.from_pretrained(folder / name)
        _, own = timed(in_transformers, module, drawn[0].words)
        total = result.total
        print(
            f"{name}: {result.headline:.60}; wrong on {total.wrong:,} of {total.words:,}", end="; "
        )
        print(f"{seconds:.1f} s, against {own:.1f} s in transformers")


def decompile(folder):
    for name, (_, readout, language, _) in CHECKPOINTS.items():
        result, seconds = timed(tallyformer.decompile, folder / name, **asking(name))
        print(f"{name}: {result.headline} in {seconds:.1f} s; {result.reason.splitlines()[0]}")
        if result and readout == "sets":
            print(" ", tallyformer.prove(result.program, equals=language, stepwise=True).headline)


def translate(folder):
    rng = random.Random(0)
    trained = tallyformer.load(folder / "dyck-depth-2", **reading("dyck-depth-2"))
    models = {"dyck-depth-2": trained}
    for name in ("aa-star", "abab-star", "contains-ab", "tomita4"):
        models[name] = tallyformer.compile(tallyformer.read_program(f"examples:{name}"))
    for name, model in models.items():
        document, seconds = timed(tallyformer.translate, model)
        offset, symbols = translator.offset_of(document), model.alphabet.symbols
        words = [word for n in range(5) for word in itertools.product(symbols, repeat=n)]
        samples = [rng.choices(symbols, k=16) for _ in range(2)]
        if model is trained:
            samples += ["aababb" * 2 + "abab", "ab" * 8, "aababb" * 2 + "abaa"]
        fresh = firstorder.Checker(document.alphabet).on(samples[-1])
        _, verdict = timed(fresh.evaluate, document.sentence)
        verdicts = compare_activations(model, document, words + samples, offset)
        assert verdicts == [model.accepts(word) for word in words + samples]
        print(f"{name}: translated in {seconds:.1f} s at offset {offset}", end="; ")
        print(
            f"{verdict:.1f} s a word of 16; {len(verdicts)} words agree, {sum(verdicts)} accepted"
        )


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parts = {each.__name__: each for each in (audit, decompile, translate)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))

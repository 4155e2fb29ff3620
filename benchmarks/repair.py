"""What `repair` makes of `train`'s default models, and whether `transformers` agrees.

    python -m benchmarks.repair FOLDER [defaults] [one_block] [published] [hard]

FOLDER keeps the trained models, and for `published` holds the checkpoint dyck-depth-2 of Huang et
al. (arXiv 2602.08857). Times are by the clock, on one core.
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch
import transformers

import tallyformer
from benchmarks.trained import CHECKPOINTS, reading
from tallyformer.formats.importers.conventions import Options
from tallyformer.trained.sources import Source
from tallyformer.trained.verify.driver import question
from tallyformer.trained.verify.long_words import LongWords
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes

COUNTING = {
    "dyck1": "examples:dyck1",
    **{f"d{k}": "regex:" + r"(\(" * k + r"\))*" * k for k in (2, 3, 4)},
    "maj": "examples:majority",
    "anbncn": "examples:anbncn",
}
TWO_BLOCKS = {"t7": "regex:0*1*0*1*", "ab": "regex:[ab]*ab[ab]*"}
HARD = {"dyckv": "examples:dyck1", "shuffle": "examples:shuffle-dyck"}
BY_VERDICT = "ab", "dyckv"
WORDS = 12  # of the greatest length, that go through `transformers`


def wrong_in_transformers(folder, source):
    """Return after how many prefixes it is wrong, in words of long runs and ties, of how many."""
    module = transformers.AutoModelForCausalLM.from_pretrained(folder)
    language, longest = tallyformer.read_language(source), module.config.n_positions - 1
    subject = Source(folder, Options(), range(1)).open(language.alphabet.symbols)
    judge = question(subject, language, None, range(longest + 1), 0).judge
    network, prefixes, margins = Network.of(judge), Prefixes.of(judge), []
    long_words = LongWords(network, prefixes, np.random.default_rng(0))
    for word in sorted((long_words.drawn(longest) for _ in range(300)), key=len)[-WORDS:]:
        states = itertools.accumulate(
            word.ids().tolist(), prefixes.machine.step, initial=prefixes.machine.start
        )
        tokens = network.reading.tokens(word.ids())
        with torch.no_grad():
            logits = module(torch.as_tensor(tokens).long()[None]).logits[0].numpy()
        margins += [*network.margins(logits, np.array([*map(prefixes.wanted, states)]))]
    return f"{sum(margin <= 0 for margin in margins)} of {len(margins):,}"


def show(model, language, **options):
    with tempfile.TemporaryDirectory() as folder:
        start, output = time.perf_counter(), Path(folder, "repaired")
        result = tallyformer.repair(model, language, output, length=(0, 10**6), **options)
        seconds, stock = time.perf_counter() - start, None
        if result:
            stock = wrong_in_transformers(output, language)
    before, after = result.before, result.after
    print(
        f"{model.name}: {result.status} in {seconds:.0f} s, by {result.change:.2%}; proved to "
        f"{before.proved_to} (wrong at {before.fails_at}), and then to {after.proved_to} (wrong "
        f"at {after.fails_at}; float32 to {after.float32_to}); wrong in transformers: {stock}",
        flush=True,
    )


def trained(folder, languages, layers, seeds=3):
    for name, language in languages.items():
        for seed in range(seeds):
            model, readout = (
                folder / f"{name}-{layers}-{seed}",
                "verdict" if name in BY_VERDICT else "sets",
            )
            if not model.exists():
                settings = {"layers": layers, "seed": seed, "readout": readout}
                tallyformer.train(language, model, length=(0, 40), **settings)
            show(model, language, timeout=100)


def defaults(folder):
    trained(folder, COUNTING | TWO_BLOCKS, 2)


def one_block(folder):
    trained(folder, COUNTING, 1)


def published(folder):
    name = "dyck-depth-2"
    show(folder / name, CHECKPOINTS[name][2], timeout=100, **reading(name))


def hard(folder):
    trained(folder, {"dyckv": HARD["dyckv"]}, 2, seeds=1)
    trained(folder, {"shuffle": HARD["shuffle"]}, 1, seeds=1)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    parts = {each.__name__: each for each in (defaults, one_block, published, hard)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))

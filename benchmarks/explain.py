"""How true `explain`'s claims are, and how long it takes.

    python -m benchmarks.explain FOLDER [compiled] [trained] [published]

FOLDER holds the checkpoints of Huang et al. (arXiv 2602.08857). Times are of one core.
"""

import itertools
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import tallyformer
from benchmarks.trained import CHECKPOINTS, asking
from tests.trained.checkpoints import TOKENS, random_model
from tests.trained.explain import truth

PROGRAMS, FIRST_SEED = 100, 20_000  # `explain` was tuned on smaller seeds
LANGUAGES = [
    "examples:dyck1",
    r"regex:(\((\(\))*\))*",
    r"regex:(\((\((\((\(\))*\))*\))*\))*",
    "examples:majority",
    "examples:anbncn",
    "regex:a+b+c+d+e+",
]


def timed(model, language, **options):
    start = time.perf_counter()
    return tallyformer.explain(model, language, **options), time.perf_counter() - start


def show(name, model, language, **options):
    result, seconds = timed(model, language, **options)
    print(f"## {name}: {result.status} in {seconds:.1f} s", result.report(), sep="\n", flush=True)


def compiled(_):
    """Score what is said of seeded random programs against their true mechanisms."""
    totals, slowest = {"faithful": Counter(), "smooth": Counter()}, 0
    for seed, program in itertools.islice(truth.programs(FIRST_SEED), PROGRAMS):
        for way, total in totals.items():
            model = truth.compiled(program, way, rotate=seed)
            result, seconds = timed(model, program, length=(0, truth.LENGTH))
            counts, faults = truth.score(truth.truth_of(program, way), result.as_json())
            total += counts
            slowest = max(slowest, seconds)
            print(f"{seed} {way}: {seconds:.1f} s", *faults, sep="\n  ", flush=True)
    for way, total in [*totals.items(), ("both", sum(totals.values(), Counter()))]:
        for kind in truth.KINDS:
            precision, recall = truth.precision_and_recall(total, kind)
            print(f"{way}, {kind}: precision {precision:.1%}, recall {recall:.1%}")
    print(f"the slowest took {slowest:.1f} s")


def trained(_):
    """Explain default models of one and two blocks, which fail somewhere past their training."""
    for language, layers in itertools.product(LANGUAGES, (1, 2)):
        with tempfile.TemporaryDirectory() as folder:
            tallyformer.train(language, folder, length=(0, 40), layers=layers)
            show(f"{language}, blocks: {layers}", folder, language, length=(0, 40))
    with tempfile.TemporaryDirectory() as folder:
        random_model(folder, "GPT2")
        show("untrained", folder, None, length=(0, 20), tokens=TOKENS, readout="sets")


def published(folder):
    for name, (_, _, language, _) in CHECKPOINTS.items():
        show(name, folder / name, language, **asking(name))
        show(f"{name}, with no language", folder / name, None, **asking(name))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (compiled, trained, published)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))

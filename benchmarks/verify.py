"""How far `verify` gets, and whether it ever proves a model that is only just wrong.

    python -m benchmarks.verify FOLDER [published] [own] [lengths] [bands] [listing] [soundness]

FOLDER holds the checkpoints of Huang et al. (arXiv 2602.08857). Times are of one core.
"""

import os
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from safetensors.numpy import load_file, save_file

import tallyformer
from benchmarks.trained import CHECKPOINTS, asking
from tallyformer.trained.verify import schedule
from tallyformer.trained.verify.nodes import Tags
from tests.trained.verify import brute_force

LENGTHS = {"dyck-depth-2": 149, "tomita7": 50, "aaaa-star": 149, "tomita3": 50, "majority": 50}
TRAINED = ["regex:(a(ab)*b)*", "regex:a*b*a*", "regex:(a|b)*aa(a|b)*", "regex:(ab)*", "regex:b*ab*"]
TOMITA_7 = "regex:0*1*0*1*"
LONGEST = 7  # for brute force
TAGS = Tags(), Tags(counts=True), Tags(recent=3)


def show(name, model, language, **options):
    start = time.process_time()
    result = tallyformer.verify(model, language, **{"timeout": 60, **options})
    seconds = time.process_time() - start
    reach = f"to {result.proved_to}, in float32 to {result.float32_to}"
    failure = f"fails at {result.fails_at}, shortest {result.shortest}"
    print(f"{name}: {result.status}, {reach}; {failure}; {seconds:.1f} s")
    print(f"  least margin {result.least_margin}", *result.covered, sep="\n  ", flush=True)


def published(folder):
    for name, longest in (LENGTHS | {"tomita4": 50}).items():
        show(name, folder / name, CHECKPOINTS[name][2], **asking(name) | {"length": (0, longest)})


def own(_):
    dyck = tallyformer.read_program("examples:dyck1")
    smooth = tallyformer.compile(dyck, construction="smooth", length=64)
    show("smooth Dyck-1", smooth, dyck, length=(0, 64))
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            sizes = {"layers": 2, "heads": 2, "width": 16, "positions": "none"}
            tallyformer.train(dyck, Path(folder, "m"), length=(0, 32), seed=seed, **sizes)
            show(f"Dyck-1, trained with seed {seed}", Path(folder, "m"), dyck, length=(0, 64))


def lengths(_):
    """Time against length, by cones and by a node for each place, on one repaired model."""
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        tallyformer.train("examples:dyck1", old, length=(0, 40), layers=1)
        weights = load_file(old / "model.safetensors")  # float32 has too few digits for 10⁹
        save_file({k: x.astype(float) for k, x in weights.items()}, old / "model.safetensors")
        print(tallyformer.repair(old, "examples:dyck1", new, length=(0, 10**9)).headline)
        for power in range(2, 10):
            show(f"cones, to 10^{power}", new, "examples:dyck1", length=(0, 10**power))
        print("peak memory:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, "MB")
        with mock.patch.object(schedule.Schedule, "_at_any_length", return_value=[]):
            for power in (2, 3):
                show(f"places, to 10^{power}", new, "examples:dyck1", length=(0, 10**power))


def bands(_):
    """Two blocks, as `train` makes them."""
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            tallyformer.train(TOMITA_7, Path(folder, "m"), length=(0, 40), seed=seed)
            show(f"Tomita 7, seed {seed}", Path(folder, "m"), TOMITA_7, length=(0, 10**6))


def listing(_):
    """All binary words, on a model of width 16 and two layers, with enclosures turned off."""
    everything = tallyformer.read_language("regex:(a|b)*")
    with tempfile.TemporaryDirectory() as folder:
        tallyformer.train(everything, Path(folder, "m"), width=16, positions="learned")
        with mock.patch.object(schedule, "can_enclose", return_value=False):
            show("listing", Path(folder, "m"), everything, length=(0, 20))


def soundness(_):
    """Enclosures alone, on models whose last biases are moved to give a known least margin."""
    everything, tally = tallyformer.read_language("regex:(a|b)*"), Counter()
    cases = [("random", brute_force.random_acceptor(seed), everything) for seed in range(180)]
    for number in range(30):
        language = tallyformer.read_language(TRAINED[number % len(TRAINED)])
        options = {"positions": ["none", "learned", "rope"][number % 3], "layers": 1 + number % 2}
        options |= {"width": 16, "steps": 128, "seed": number}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "m")
            tallyformer.train(language, path, length=(0, 12), **options)
            cases.append(("trained", tallyformer.load(path).acceptor, language))
    for kind, acceptor, language in cases:
        for margin in (-0.001, 0.3):
            if moved := brute_force.with_least_margin(acceptor, language, LONGEST, margin):
                bounds = (
                    min(brute_force.enclosed_margins(moved, language, LONGEST, tags).values())
                    for tags in TAGS
                )
                first = next((k for k, bound in enumerate(bounds) if bound > 0), None)
                outcome = {None: "not proved", 0: "proved at once"}.get(
                    first, "proved when refined"
                )
                tally[kind, margin, outcome] += 1
    for key, count in sorted(tally.items()):
        print(*key, count, sep=", ")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (published, own, lengths, bands, listing, soundness)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))

"""How much `express` and `learn` find, and how fast.

    python benchmarks/languages.py [expressions] [large] [examples] [flare] [programs]

Times are CPU times. `expressions` and `flare` read the folder `shared` beside the checkout, or the
one that the variable SHARED names.
"""

import contextlib
import csv
import os
import random
import statistics
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tallyformer import TallyformerError, express, learn, prove, sample
from tests.conftest import FLARE_LANGUAGES
from tests.languages.standard import automaton
from tests.packaged import LANGUAGES
from tests.random_programs import PLAIN, random_program

SHARED = Path(os.environ.get("SHARED", Path(__file__).parents[2] / "shared"))
PROGRAMS, SECONDS = 20, 5


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def expressions():
    rows = csv.DictReader((SHARED / "regexes/labelled.csv").read_text().splitlines())
    marks = [(f"regex:{row['regex']}", row["c_rasp"] == "True") for row in rows]
    verdicts, seconds = timed(lambda: [express(r, plain=True, end_token=True) for r, _ in marks])
    agreed = sum(bool(found) == mark for found, (_, mark) in zip(verdicts, marks, strict=True))
    print(f"published verdicts: {agreed} of {len(marks)} agree, in {seconds:.2f} s")
    found = [(result, regex, mark) for regex, mark in marks if (result := express(regex))]
    proved = sum(bool(prove(result.program, equals=regex)) for result, regex, _ in found)
    depth = statistics.median(result.program.modal_depth for result, _, mark in found if mark)
    lines = statistics.median(len(result.text.splitlines()) for result, _, mark in found if mark)
    print(
        f"programs: {len(found)}, {proved} proved; if marked, median depth {depth}, {lines} lines"
    )


def large():
    rng, size = random.Random(0), 1000
    dead = [[size - 1, size - 1]]
    shapes = {
        "Dyck": [[q + 1, q - 1 if q else size - 1] for q in range(size - 1)] + dead,
        "a cycle": [[(q + 1) % size] * 2 for q in range(size)],
        "a counter": [[(q + 1) % size, q] for q in range(size)],
        "a chain": [rng.sample([q, q + 1], 2) for q in range(size - 1)] + dead,
        "random": [[(q + 1) % size, rng.randrange(size)] for q in range(size)],
    }
    for name, moves in shapes.items():
        language = automaton(moves, {size - 2} if name == "a chain" else {0})
        result, seconds = timed(express, language)
        print(f"{name}, {len(language.moves):,} states: {result} in {seconds:.2f} s", flush=True)


def examples():
    names = [name for name in LANGUAGES if not name.endswith("-lm")]
    times, missed = [], []
    for name in names:
        lesson, seconds = timed(learn, sample(f"examples:{name}", count=1000, length=(0, 24)))
        times.append(seconds)
        if not (lesson and prove(lesson.program, equals=f"examples:{name}")):
            missed.append(name)
    print(
        f"examples: {len(names) - len(missed)} of {len(names)} proved equal, missing {missed}; "
        f"{sum(each <= 2 for each in times)} within 2 s, the slowest in {max(times):.1f} s"
    )


def flare():
    for name in FLARE_LANGUAGES:
        lesson, seconds = timed(learn, SHARED / "flare" / name)
        proof = prove(lesson.program, equals=f"examples:{name}")
        print(f"FLaRe {name}: {lesson} in {seconds:.1f} s, and {proof}", flush=True)


def programs():
    outcomes = Counter()
    warnings.simplefilter("ignore")
    for seed in range(PROGRAMS):
        program = random_program(seed, 1, PLAIN, name_everything=False)
        with contextlib.suppress(TallyformerError):  # it accepts all words or none
            lesson = learn(sample(program, count=1000, length=(0, 24)), timeout=SECONDS)
            proof = lesson and prove(lesson.program, equals=program, timeout=1).status
            outcomes[f"learned, then {proof}" if lesson else "unknown"] += 1
    print(f"random programs of depth 1, {SECONDS} s each: {dict(outcomes)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (expressions, large, examples, flare, programs)}
    for name in sys.argv[1:] or parts:
        parts[name]()

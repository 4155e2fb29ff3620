"""How much `express` and `learn` find, and how fast.

    python -m benchmarks.languages [expressions] [automata] [families] [large]
                                   [examples] [flare] [bounded] [targets] [programs]

Times are CPU times. Published languages and data are read from the folder `shared` beside the
checkout, or the one that the variable SHARED names. On a busy machine, SLACK multiplies timeouts.
"""

import contextlib
import csv
import itertools
import os
import random
import statistics
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

from tallyformer import TallyformerError, express, learn, parse, prove, sample
from tests.analysis.express.families import family
from tests.analysis.learn.blocks import bounded_data
from tests.conftest import FLARE_LANGUAGES
from tests.languages.standard import automaton
from tests.packaged import LANGUAGES

SHARED = Path(os.environ.get("SHARED", Path(__file__).parents[2] / "shared"))
SLACK = float(os.environ.get("SLACK", "1"))
FAMILY = 6  # languages of each class and k
PROGRAMS, SECONDS = 30, 10
SEEDS = range(3)
BLOCKS = {  # by a condition on the counts, the sizes of the blocks of a, b, c and d
    "a == b": lambda n, m: (n + m, n + m),
    "2*a == b": lambda n, m: (n, 2 * n),
    "a > b": lambda n, m: (n + m + 1, n),
    "a + b == c": lambda n, m: (n, m, n + m),
    "a == b + c": lambda n, m: (n + m, n, m),
    "b == a + c": lambda n, m: (n, n + m, m),
    "a == c": lambda n, m: (n, m, n),
    "a == b && b == c": lambda n, m: (n, n, n),
    "a == d && b == c": lambda n, m: (n, m, m, n),
    "a == c && b == d": lambda n, m: (n, m, n, m),
}
TARGETS = [
    'prev("a", 4)',
    '#["a" && mod(5, 0)] > #["b" && mod(5, 2)]',
    '#["a"] == 4*#["b"]',
    '3*#["a"] > 4*#["b"]',
    '2*#["a"] == #["b"] && #["a" && #["b"] > 0] == 0',
]


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def found(language, **options):
    """Return what `express` gives, once any program is built and proved."""
    result = express(language, **options)
    result.report()
    return result


def expressions():
    rows = csv.DictReader((SHARED / "regexes/labelled.csv").read_text().splitlines())
    marks = {f"regex:{row['regex']}": row["c_rasp"] == "True" for row in rows}
    verdicts, seconds = timed(lambda: [express(r, plain=True, end_token=True) for r in marks])
    agreed = sum(bool(each) == mark for each, mark in zip(verdicts, marks.values(), strict=True))
    print(f"published verdicts: {agreed} of {len(marks)} agree, in {seconds:.2f} s")
    for options in ({"plain": True, "end_token": True}, {}):
        results, seconds = timed(lambda o=options: [found(regex, **o) for regex in marks])
        depths = [each.program.modal_depth for each in results if each]
        lines = statistics.median(len(each.text.splitlines()) for each in results if each)
        print(f"{options}: {len(depths)} programs in {seconds:.1f} s, of a median {lines} lines")
        print(f"  by depth: {sorted(Counter(depths).items())}")
        gaps = Counter(each.depth - each.least_depth for each in results if each)
        print(f"  by depth above the least: {sorted(gaps.items())}", flush=True)


def automata():
    cases = [*sorted(SHARED.glob("automata/*.att")), SHARED / "cases/begin-end.att"]
    for language in [*cases, "regex:(a{3}|b{5}|c{7})*"]:
        result, seconds = timed(found, language)
        lines = len((result.listing() or "").splitlines())
        depths = f"depth {result.depth}, least {result.least_depth}, {lines} lines"
        print(f"{Path(language).stem}: {result.status}, {depths}, in {seconds:.1f} s", flush=True)


def families():
    for kind, k in itertools.product(("SL", "LT", "SP", "PT"), (2, 4, 6)):
        languages = [family(kind, k, seed, (4, 16, 64)[seed % 3]) for seed in range(FAMILY)]
        results, times = zip(*(timed(found, each) for each in languages), strict=True)
        print(
            f"{kind} {k}: up to {max(len(each.moves) for each in languages)} states; depths",
            *(f"{each.depth} (≥ {each.least_depth})" for each in results),
            f"the slowest in {max(times):.1f} s",
            flush=True,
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
        print(
            f"{name}, {len(language.moves):,} states: {result.status} in {seconds:.2f} s",
            flush=True,
        )


def tally(title, cases):
    """Print how many cases are learned. Each is a name, a seed, the data and its language."""
    times, missed = [], []
    for name, seed, data, language in cases:
        lesson, seconds = timed(learn, data, seed=seed, timeout=30 * SLACK)
        times.append(seconds)
        if not (lesson and prove(lesson.program, equals=language)):
            missed.append((name, seed))
    print(
        f"{title}: {len(times) - len(missed)} of {len(times)} proved equal, missing {missed}; "
        f"{sum(each <= 2 for each in times)} within 2 s, the slowest in {max(times):.1f} s",
        flush=True,
    )


def examples():
    names = [f"examples:{name}" for name in LANGUAGES if not name.endswith("-lm")]
    cases = (
        (name, seed, sample(name, count=1000, length=(0, 24), seed=seed), name)
        for name, seed in itertools.product(names, SEEDS)
    )
    tally("examples", cases)


def flare():
    cases = itertools.product(FLARE_LANGUAGES, SEEDS)
    tally("FLaRe", ((x, seed, SHARED / "flare" / x, f"examples:{x}") for x, seed in cases))


def bounded():
    cases = itertools.product(BLOCKS, SEEDS)
    tally("blocks", ((x, seed, *bounded_data(x, BLOCKS[x], 2000, seed)) for x, seed in cases))


def outcome(language, seed, seconds, longest=40):
    """Return whether the program learned from 2,000 words is proved equal, and the time taken."""
    data = sample(language, count=2000, length=(0, longest), seed=seed)
    lesson, spent = timed(learn, data, timeout=seconds * SLACK, seed=seed)
    return prove(lesson.program, equals=language, timeout=10).status if lesson else "unknown", spent


def targets():
    languages = {text: parse(f'alphabet "a" "b"\n{text}') for text in TARGETS}
    languages |= {name: f"examples:{name}" for name in ("anbncn", "hello", "shuffle-dyck")}
    for name in ("16.16.LT.4.1.5", "04.04.SL.4.1.3", "04.04.PT.4.1.7"):
        languages[name] = SHARED / f"automata/{name}.att"
    for name, language in languages.items():
        runs = [outcome(language, seed, 20, 30 if name == TARGETS[-1] else 40) for seed in SEEDS]
        print(name, *(f"{status} in {spent:.1f} s" for status, spent in runs), sep="; ", flush=True)


def wide_program(seed):
    """Return a comparison of two or three counts, and in half the cases a second test."""
    rng = random.Random(seed)
    symbols = [f'"{symbol}"' for symbol in "abc"[: rng.randint(2, 3)]]

    def nearby():
        modulus = rng.randint(2, 9)
        previous = f"prev({rng.choice(symbols)}, {rng.randint(1, 8)})"
        return rng.choice([f"mod({modulus}, {rng.randrange(modulus)})", previous])

    def count(symbol):
        return f"#[{symbol} && {nearby()}]" if rng.random() < 0.5 else f"#[{symbol}]"

    first, second, *third = (f"{rng.randint(1, 9)}*{count(symbol)}" for symbol in symbols)
    text = f"{first} {rng.choice(['>', '>=', '=='])} {' + '.join([second, *third])}"
    if rng.random() < 0.5:
        test = rng.choice([nearby(), f"{count(rng.choice(symbols))} > {rng.randint(0, 3)}"])
        text += f" {rng.choice(['&&', '||'])} {test}"
    return parse(f"alphabet {' '.join(symbols)}\n{text}")


def programs():
    outcomes = Counter()
    for seed in range(PROGRAMS):
        with contextlib.suppress(TallyformerError):  # it accepts all words or none
            status, spent = outcome(wide_program(seed), seed, SECONDS)
            outcomes[status] += 1
            print(f"program {seed}: {status} in {spent:.1f} s", flush=True)
    print(f"random programs, {SECONDS} s each: {dict(outcomes)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    every = expressions, automata, families, large, examples, flare, bounded, targets, programs
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()

"""The subset construction is right, and takes linear memory on chains."""

import gc
import random
import tracemalloc

import pytest

from tallyformer import read_language
from tallyformer.languages.att import parse_att
from tests.oracle import all_words


def chain(length, labels):
    return "".join(f"{k} {k + 1} {a}\n" for k in range(length) for a in labels) + f"{length}\n"


def test_random_automata_accept_the_words_of_their_paths():
    for seed in range(200):
        rng = random.Random(seed)
        size = rng.randint(1, 12)
        labels = rng.choices(["a", "b", "<eps>"], k=rng.randint(1, 3 * size))
        moves = [(rng.randrange(size), rng.randrange(size), label) for label in labels]
        final = rng.sample(range(size), min(size, 2))
        text = "\n".join([*(f"{p} {q} {a}" for p, q, a in moves), *map(str, final)])
        automaton = parse_att(text, "x.att", "ab").minimal()
        for word in all_words("ab", 4):
            states = {moves[0][0]}
            for symbol in [*word, None]:
                for _ in range(size):
                    states |= {q for p, q, a in moves if p in states and a == "<eps>"}
                if symbol:
                    states = {q for p, q, a in moves if p in states and a == symbol}
            assert automaton.accepts(word) == bool(states.intersection(final)), (text, word)


@pytest.mark.parametrize(
    "read",
    [
        lambda n: parse_att(chain(n, ["a"]), "x.att").minimal(),
        lambda n: parse_att(chain(n, ["a", "<eps>"]), "x.att").minimal(),
        lambda n: read_language(f"regex:(a?){{{n}}}"),
        lambda n: read_language(f"regex:.*a{{{n}}}b"),
    ],
)
def test_memory_grows_with_the_length_of_a_chain(read):
    peaks = []
    for length in (300, 1200):
        gc.collect()  # which empties the lists of objects kept for reuse
        tracemalloc.start()
        read(length)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 8 * peaks[0]  # linear is 4, and quadratic 16

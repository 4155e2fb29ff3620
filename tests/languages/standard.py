"""The field's standard regular languages, and random automata."""

import random

from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton


def automaton(moves, final, symbols="01"):
    accepting = [state in final for state in range(len(moves))]
    return Automaton(Alphabet(tuple(symbols)), moves, accepting).minimal()


def dyck(depth):
    return "regex:" + "(a" * depth + "b)*" * depth


def random_automaton(seed):
    """Most moves fail or lead onwards, so that many of these are expressible."""
    rng = random.Random(seed)
    size, symbols = rng.randint(2, 6), "abc"[: rng.randint(2, 3)]
    moves = [
        [rng.choice([size, rng.randrange(size), rng.randrange(q, size)]) for _ in symbols]
        for q in range(size)
    ]
    moves.append([size] * len(symbols))
    return automaton(moves, rng.sample(range(size + 1), 2), symbols)


STANDARD = {
    "tomita1": automaton([[1, 0], [1, 1]], {0}),
    "tomita2": "regex:(10)*",
    "tomita3": automaton([[0, 1], [2, 0], [3, 4], [2, 1], [4, 4]], {0, 1, 3}),
    "tomita4": "regex:(1|01|001)*0?0?",
    "tomita5": automaton([[1, 2], [0, 3], [3, 0], [2, 1]], {0}),
    "tomita6": automaton([[2, 1], [0, 2], [1, 0]], {0}),
    "tomita7": "regex:0*1*0*1*",
    **{f"dyck{depth}": dyck(depth) for depth in (2, 3, 4, 12)},
    **{r: f"regex:{r}" for r in ["(aa)*", "(aaaa)*", "(abab)*", "a+b+c+d+e+", "[ab]*d[bc]*"]},
    "[012]*02*": "regex:[012]*02*",
}
REFUSED = {"tomita3", "tomita5", "tomita6", "[012]*02*"}

"""The sentences in which `express` gives its reasons."""

from __future__ import annotations

from tallyformer.analysis.express.checker import Asked, Obstacle, Operators, Word
from tallyformer.analysis.express.depth_checker import LowerBound
from tallyformer.languages.automaton import Automaton

_BLOCKS = "the argument of Yang, Cadilhac and Chiang for alternating blocks"


def of_obstacle(obstacle: Obstacle, automaton: Automaton, asked: Asked, end_token: bool) -> str:
    """Return why there is no program, or none with counts alone."""
    first, second = (_spelled(prefix, automaton) for prefix in obstacle.prefixes)
    outcome = _outcome([each + obstacle.suffix for each in obstacle.prefixes], automaton, asked)
    suffix = f"the suffix {_spelled(obstacle.suffix, automaton)} does: " * bool(obstacle.suffix)
    lines = [
        f"on long words, no count tells the state after {first} from the state after {second}",
        f"but {suffix}{outcome}",
    ]
    if obstacle.idle:
        idle = _spelled(obstacle.idle[obstacle.class_of[0]], automaton)
        lines.insert(1, f"nor does `mod` or `prev`, since {idle} may repeat after each")
        lines.append("this covers every program, with any modulus and any look-back")
    else:
        where = ", read at an end token" * end_token
        lines.append(f"this covers every program with counts alone{where}")
    return "\n".join(lines)


def of_floor(floor: LowerBound, automaton: Automaton, asked: Asked) -> str:
    """Return why no program is shallower than the floor."""
    words = floor.words
    if floor.walks is None:
        blindness = (
            "with no count, a program gives two words one answer if they start and end alike"
        )
    else:
        blindness = f"a program of depth {floor.depth - 1} cannot see the order of two parts"
        u, v = (_spelled(sum(phrase, ()), automaton) for phrase in floor.pair)
        blindness = blindness.replace("two parts", f"{u} and {v}")
    repeated = [_spelled(floor.idle, automaton)] * bool(floor.idle)
    repeated += ["the loops before them"] * bool(floor.walks)
    once = f", given enough repeats of {' and of '.join(repeated)}" * bool(repeated)
    source = f" ({_BLOCKS})" * bool(floor.walks)
    return f"{blindness}{once}{source}, but {_outcome([*words], automaton, asked)}"


def of_operators(operators: Operators) -> str:
    """Return the operators by name."""
    extras = []
    if operators.modulus > 1:
        extras.append(f"`mod` by divisors of {operators.modulus}")
    if operators.distance:
        extras.append(f"`prev` up to {operators.distance} back in all")
    if not extras:
        return "counts alone"
    *others, last = ["counts", *extras]
    return f"{', '.join(others)} and {last}"


def _outcome(words: list[Word], automaton: Automaton, asked: Asked) -> str:
    inside, outside = (
        _spelled(word, automaton) for word in sorted(words, key=automaton.accepts, reverse=True)
    )
    return {
        "verdict": f"{inside} is a member and {outside} is not",
        "next": f"{inside} and {outside} differ in what may come next",
        "state": f"{inside} and {outside} end in different states",
    }[asked]


def _spelled(word: Word, automaton: Automaton) -> str:
    return automaton.alphabet.join(word) or "ε"

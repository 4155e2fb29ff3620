"""The sentences in which `express` gives its reasons."""

from __future__ import annotations

import itertools

from tallyformer.analysis.express.checker import Asked, Obstacle, Operators, Word
from tallyformer.analysis.express.deciding import Shortfall
from tallyformer.analysis.express.depth_checker import LowerBound
from tallyformer.analysis.express.question import Question
from tallyformer.core.limits import MAX_CONTEXT_EDGES, MAX_STABLE_SIZE
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language

AT_AN_END_TOKEN = "read at an end token, as papers do, it would be inexpressible with counts alone"
TOO_MANY_STATES = "the program has too many states to list, and only automata are decided"
A_LANGUAGE_MODEL_WOULD_DO = "a language model can do it with counts alone: see --next"

_KINDS: dict[Asked, str] = {
    "verdict": "recogniser",
    "next": "language model",
    "state": "program with `output` lines",
}
SHORTFALLS: dict[Shortfall, str] = {
    "no obstacle": "no program was found, but neither were two prefixes that rule one out",
    "time": "the test with `mod` and `prev` ran out of time",
    "moves": "nothing rules out `mod` and `prev`, but none that fit in "
    f"{MAX_CONTEXT_EDGES:,} moves sufficed",
    "edges": "the test of every modulus and look-back stopped at its limit of "
    f"{MAX_STABLE_SIZE:,} edges",
}
"""Why the test for a program gave no verdict."""
_BLOCKS = "the argument of Yang, Cadilhac and Chiang for alternating blocks"
_LONGEST_SHOWN = 200  # symbols of a word, which is about two lines


def with_remarks(reason: str, question: Question) -> str:
    """Return the reason, and then how it bears on the program that was given, if one was."""
    lines, given = [reason], question.given
    if given is not None and given.kind == "language model" and question.asked == "verdict":
        lines.append("that is about recognisers, and this is a language model: for one, see --next")
    if given is not None and given.logic.name != "C-RASP":
        lines.append(f"that is about programs of C-RASP, and this is written in {given.logic}")
    if question.unnamed is not None:
        lines.append(f"{question.unnamed} stands for any unnamed symbol")
    return "\n".join(lines)


def of_obstacle(obstacle: Obstacle, automaton: Automaton, asked: Asked, end_token: bool) -> str:
    """Return why there is no program, or none of the kind asked for with counts alone."""
    first, second = (_spelled(prefix, automaton) for prefix in obstacle.prefixes)
    lines = [f"on long words, no count tells the state after {first} from the state after {second}"]
    if obstacle.idle:
        idle = _spelled(obstacle.idle[obstacle.class_of[0]], automaton)
        lines.append(f"nor does `mod` or `prev`, since {idle} may repeat after each")
    outcome = _outcome([each + obstacle.suffix for each in obstacle.prefixes], automaton, asked)
    if obstacle.suffix:
        outcome = f"the suffix {_spelled(obstacle.suffix, automaton)} does: {outcome}"
    lines.append(f"but {outcome}")
    if obstacle.idle:  # with `prev`, each kind of program can be written as the others
        lines.append("this covers every program, with any modulus and any look-back")
    else:
        lines.append(f"this covers {_every_plain(asked, end_token)}")
    return "\n".join(lines)


def of_too_shallow(bound: LowerBound, language: Language, question: Question) -> str:
    """Return why no program has the depth that was asked for."""
    if question.plain:
        covered = _every_plain(question.asked, question.end_token)
    else:
        covered = f"every {_KINDS[question.asked]} with any modulus and any look-back"
    comma = "," if question.plain and question.end_token else ""
    argument = of_lower_bound(bound, language, question)
    return f"{covered}{comma} has depth {bound.depth} or more\n{argument}"


def of_lower_bound(bound: LowerBound | None, language: Language, question: Question) -> str:
    """Return why no program is shallower than the bound, or why there is no bound."""
    if bound is None:
        if isinstance(language, Automaton) or question.plain or not language.modal_depth:
            return ""
        return "the program has too many states to list, so a higher bound takes --plain"
    if bound.walks is None:
        alike = "start alike" if question.plain and question.end_token else "start and end alike"
        limit = f"with no count, a program gives two words one answer if they {alike}"
    else:
        u, v = (_spelled(sum(phrase, ()), language) for phrase in bound.pair)
        limit = f"a program of depth {bound.depth - 1} cannot see the order of {u} and {v}"
    repeated = []
    if bound.idle:
        repeated.append(_spelled(bound.idle, language))
    if bound.walks:
        repeated.append("the loops before them")
    if repeated:
        limit += f", given enough repeats of {' and of '.join(repeated)}"
    if bound.walks:
        limit += f" ({_BLOCKS})"
    if question.plain and question.end_token:
        limit = f"at an end token, {limit}"
    return f"{limit}, but {_outcome([*bound.words], language, question.asked)}"


def of_depths(depth: int | None, least: int) -> str:
    """Return how the depth of the program, if there is one, compares with the least possible."""
    if depth == least:
        return f"depth {depth}, which is the least possible"
    bound = f"the least possible is {least} or more"
    return bound if depth is None else f"depth {depth}; {bound}"


def of_program(sufficient: Operators, used: Operators, question: Question) -> str:
    """Return which operators a program uses, and whether it could do without them."""
    reason = f"with {_named(used)}"
    if sufficient == Operators() and used != sufficient:
        reason += "; --plain gives a program with counts alone"
    return with_remarks(reason, question)


def of_proof(asked: Asked) -> str:
    """Return what has been proved of a program that was found."""
    claim = "to give the automaton's state" if asked == "state" else "equal to the language"
    return f"the program is proved {claim}, at every length"


def _every_plain(asked: Asked, end_token: bool) -> str:
    covered = f"every {_KINDS[asked]} with counts alone"
    return f"{covered}, read at an end token" if end_token else covered


def _named(operators: Operators) -> str:
    names = ["counts"]
    if operators.modulus > 1:
        names.append(f"`mod` by divisors of {operators.modulus}")
    if operators.distance:
        names.append(f"`prev` up to {operators.distance} back in all")
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else "counts alone"


def _outcome(words: list[Word], language: Language, asked: Asked) -> str:
    members_first = sorted(words, key=language.accepts, reverse=True)
    one, other = (_spelled(word, language) for word in members_first)
    return {
        "verdict": f"{one} is a member and {other} is not",
        "next": f"{one} and {other} differ in what may come next",
        "state": f"{one} and {other} end in different states",
    }[asked]


def _spelled(word: Word, language: Language) -> str:
    """Return a word as text. A very long one is given by its runs, as in `a×5000 b`."""
    runs = [(symbol, len([*run])) for symbol, run in itertools.groupby(word)]
    if len(word) > _LONGEST_SHOWN and 4 * len(runs) < len(word):
        return " ".join(symbol if n == 1 else f"{symbol}×{n}" for symbol, n in runs)
    return language.alphabet.join(word) or "ε"

"""Equivalence, inclusion and emptiness at every length. Each asks if a target can be reached."""

from __future__ import annotations

import itertools
import math
import operator
import string
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from tallyformer.analysis.reachability import Reachability
from tallyformer.analysis.system import CounterSystem, require_program
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet
from tallyformer.languages.regex import Regex
from tallyformer.temporal.gates import FALSE
from tallyformer.temporal.program import Program


@dataclass(frozen=True, kw_only=True)
class ProofResult:
    """True only if the claim is proved."""

    status: Literal["proved", "counterexample", "unknown"]
    symbols: tuple[str, ...]
    """The alphabet that the claim is about."""
    other: str | None = None
    """The one of `symbols`, if any, that stands for all the symbols that nothing names."""
    counterexample: tuple[str, ...] | None = None
    """A shortest word on which the claim fails."""
    accepted: bool | None = None
    """Whether the first program accepts the counterexample."""
    checked_length: int | None = None
    """If the status is unknown, no word up to this length is a counterexample."""
    reason: str = ""
    """How the claim was proved, or why it was not."""

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __str__(self) -> str:
        if self.counterexample is None:
            return self.status
        word = Alphabet(self.symbols).join(self.counterexample)
        return f"counterexample: {word or 'ε'}"


def prove(
    program: Program,
    *,
    equals: Program | None = None,
    implies: Program | None = None,
    regex: str | None = None,
    empty: bool = False,
    timeout: float = 30,
) -> ProofResult:
    """Prove one claim about the words that a program accepts, or find a shortest counterexample.

    A language model accepts the words that it can finish. After ``timeout`` seconds the result
    is unknown.
    """
    if [equals is not None, implies is not None, regex is not None, empty].count(True) != 1:
        raise TallyformerError("give exactly one claim: equals, implies, regex or empty")
    if not 0 < timeout <= math.inf:
        raise TallyformerError(f"the timeout must be a positive number of seconds, not {timeout}")
    deadline = time.monotonic() + timeout
    programs = [program, *(each for each in (equals, implies) if each is not None)]
    for each in programs:
        require_program(each)
    pattern = None if regex is None else Regex(regex, program.alphabet)
    symbols, other = _alphabet(programs, pattern.symbols if pattern else ())

    system = CounterSystem(symbols)
    left, right = system.accepted_by(program), FALSE
    if pattern is not None:
        right = system.matched_by(pattern.automaton(symbols))
    elif not empty:
        right = system.accepted_by(programs[1])
    target = system.conjunction([left, -right]) if implies else system.exclusive_or(left, right)
    breaks: Callable[[bool, bool], bool] = operator.gt if implies else operator.ne

    def refutes(word: tuple[str, ...]) -> bool:
        second = pattern.matches(word) if pattern else not empty and _accepts(programs[1], word)
        return breaks(_accepts(program, word), second)

    word: tuple[str, ...] = ()
    if not refutes(word):
        answer = Reachability(system, target)
        answer.run(deadline)
        if answer.proof:
            return ProofResult(status="proved", symbols=symbols, other=other, reason=answer.proof)
        if answer.word is None:
            reason = "the time ran out"
            if answer.refuted:
                reason = "z3 reports a longer one, but no shortest was found in time"
            return ProofResult(
                status="unknown",
                symbols=symbols,
                other=other,
                checked_length=answer.cleared,
                reason=reason,
            )
        word = tuple(symbols[number] for number in answer.word)
        if not refutes(word):
            raise AssertionError(f"the evaluator does not confirm the counterexample {word}")
    return ProofResult(
        status="counterexample",
        symbols=symbols,
        other=other,
        counterexample=word,
        accepted=_accepts(program, word),
    )


def _alphabet(programs: list[Program], more: Iterable[str]) -> tuple[tuple[str, ...], str | None]:
    """The union of the alphabets; if none is declared, with one symbol for all unnamed ones."""
    named = sorted({*more, *(symbol for each in programs for symbol in each.alphabet.symbols)})
    if any(each.alphabet.closed for each in programs):
        return tuple(named), None
    spare = itertools.chain("xyz", string.ascii_letters, map(chr, itertools.count(0x4E00)))
    other = next(symbol for symbol in spare if symbol not in named)
    return (*named, other), other


def _accepts(program: Program, word: tuple[str, ...]) -> bool:
    alphabet = program.alphabet
    return (not alphabet.closed or set(word) <= set(alphabet.symbols)) and program.accepts(word)

"""Equivalence, inclusion and emptiness at every length. Each asks if a target can be reached."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from tallyformer.analysis.reachability import Reachability
from tallyformer.analysis.system import CounterSystem
from tallyformer.core.budget import timed
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import (
    Language,
    LanguageSource,
    Symbols,
    read_language,
    split_symbols,
)
from tallyformer.languages.regex import Regex
from tallyformer.temporal.gates import FALSE
from tallyformer.temporal.program import Program

END = "</s>"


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
    """Whether the first language accepts the counterexample; stepwise, if it allows `token`."""
    token: str | None = None
    """Stepwise: a symbol, or ``</s>`` for the end, that just one side allows after it."""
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
    program: LanguageSource,
    *,
    equals: LanguageSource | None = None,
    implies: LanguageSource | None = None,
    regex: str | None = None,
    empty: bool = False,
    stepwise: bool = False,
    alphabet: Symbols = (),
    timeout: float = 30,
) -> ProofResult:
    """Prove one claim about the words of a language, or find a shortest counterexample.

    A language model accepts the words that it can finish. With ``stepwise``, the claim is about
    what the two sides allow next, after every prefix that both allow. After ``timeout`` seconds
    the result is unknown.
    """
    if [equals is not None, implies is not None, regex is not None, empty].count(True) != 1:
        raise TallyformerError("give exactly one claim: equals, implies, regex or empty")
    meter = timed(timeout)
    more = split_symbols(alphabet)
    given = (each for each in (program, equals, implies) if each is not None)
    sides = [read_language(each, alphabet=more) for each in given]
    pattern = Regex("∅" if regex is None else regex, sides[0].alphabet)
    symbols, other = _alphabet(sides, [*pattern.symbols, *more])
    if len(sides) == 1:
        sides.append(pattern.automaton(symbols).minimal())
    claim = (_Stepwise if stepwise else _Claim)(sides[0], sides[1], implies is not None)

    result = ProofResult(status="unknown", symbols=symbols, other=other)
    if (refuted := claim.refutation((), result)) is not None:
        return refuted
    system = CounterSystem(symbols)
    answer = Reachability(system, claim.target(system), meter)
    answer.run()
    if answer.proof:
        return replace(result, status="proved", reason=answer.proof)
    if answer.word is None:
        reason = "the time ran out"
        if answer.refuted:
            reason = "z3 reports a longer one, but no shortest was found in time"
        return replace(result, checked_length=answer.cleared, reason=reason)
    word = tuple(symbols[number] for number in answer.word)
    if (refuted := claim.refutation(word, result)) is None:
        raise AssertionError(f"the evaluator does not confirm the counterexample {word}")
    return refuted


@dataclass(frozen=True)
class _Claim:
    """The two sides have the same words, or with ``one_way`` the right has all of the left's."""

    left: Language
    right: Language
    one_way: bool

    def target(self, system: CounterSystem) -> int:
        """The literal for "the claim fails on the prefix read so far"."""
        return self._breach(system, system.accepted_by(self.left), system.accepted_by(self.right))

    def refutation(self, word: tuple[str, ...], result: ProofResult) -> ProofResult | None:
        """The result that this word gives, if by the evaluator the claim fails on it."""
        left, right = _accepts(self.left, word), _accepts(self.right, word)
        if left == right or (self.one_way and right):
            return None
        return replace(result, status="counterexample", counterexample=word, accepted=left)

    def _breach(self, system: CounterSystem, left: int, right: int) -> int:
        if self.one_way:
            return system.conjunction([left, -right])
        return system.exclusive_or(left, right)


class _Stepwise(_Claim):
    """The same, of the tokens that the two sides allow after each prefix that both allow."""

    def target(self, system: CounterSystem) -> int:
        left, right = system.reading(self.left), system.reading(self.right)
        pairs = [(left.next.get(a, FALSE), right.next.get(a, FALSE)) for a in system.symbols]
        pairs.append((left.complete, right.complete))
        breach = system.disjunction([self._breach(system, *pair) for pair in pairs])
        return system.conjunction([left.allowed, right.allowed, breach])

    def refutation(self, word: tuple[str, ...], result: ProofResult) -> ProofResult | None:
        left, right = _allowed_after(self.left, word), _allowed_after(self.right, word)
        differing = left - right if self.one_way else left ^ right
        if not differing:
            return None
        token = min(differing)
        return replace(
            result,
            status="counterexample",
            counterexample=word,
            token=token,
            accepted=token in left,
        )


def _alphabet(sides: list[Language], more: Iterable[str]) -> tuple[tuple[str, ...], str | None]:
    """The union of the alphabets; if none is declared, with one symbol for all unnamed ones."""
    named = sorted({*more, *(symbol for each in sides for symbol in each.alphabet.symbols)})
    if any(each.alphabet.closed for each in sides):
        return tuple(named), None
    spare = itertools.chain("xyz", string.ascii_letters, map(chr, itertools.count(0x4E00)))
    other = next(symbol for symbol in spare if symbol not in named)
    return (*named, other), other


def _accepts(language: Language, word: tuple[str, ...]) -> bool:
    alphabet = language.alphabet
    return (not alphabet.closed or set(word) <= set(alphabet.symbols)) and language.accepts(word)


def _allowed_after(language: Language, prefix: tuple[str, ...]) -> set[str]:
    if isinstance(language, Automaton):
        state, live = language.path(language.alphabet.encode(prefix).tolist())[-1], language.live()
        moves = zip(language.alphabet.symbols, language.moves[state], strict=True)
        allowed = {symbol for symbol, target in moves if live[target]}
        return allowed | {END} if language.accepting[state] else allowed
    if language.next is None:
        raise TallyformerError(
            "--stepwise compares language models, expressions and automata, but one side is a "
            "program with no `next` lines"
        )
    rules = {**language.next, END: language.formula}
    return {token for token, rule in rules.items() if Program(rule).accepts(prefix)}

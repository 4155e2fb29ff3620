"""Equivalence, inclusion and emptiness at every length. Each asks if a target can be reached."""

from __future__ import annotations

import itertools
import math
import string
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.analysis.prove.claims import END, Claim, Spelling, claim_of
from tallyformer.analysis.prove.reachability import Reachability
from tallyformer.analysis.sampling.balanced import sample
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.core.limits import MAX_SPLIT_GATES, MAX_SPLIT_NODES, MAX_UNPROBED_NODES
from tallyformer.core.results import Result
from tallyformer.core.words import Alphabet, quote
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import (
    REGEX_PREFIX,
    Language,
    LanguageSource,
    Symbols,
    name_of,
    read_language,
    split_symbols,
)
from tallyformer.languages.regex import Regex
from tallyformer.temporal.program import Program

_SECONDS_FOR_A_SHORTER_WORD = 3  # a sampled word has settled the claim, so little is at stake
_TOO_LARGE = "`here` has a case for each symbol, which are too many to search; try fewer symbols"
_UNREAD = "the time ran out while the two sides were being read"
_MAYBE_SHORTER = "it was found among sampled words, and a shorter one may exist"
_PROBES = (200, 8), (100, 40)  # words from each side, and their longest: short ones are tried first


@dataclass(frozen=True, kw_only=True)
class ProofResult(Result):
    """This is what `prove` found. It is true only if the claim is proved."""

    status: Literal["proved", "counterexample", "unknown"]
    symbols: tuple[str, ...]
    """The alphabet that the claim is about."""
    other: str | None = None
    """The one of `symbols`, if any, that stands for all the symbols that nothing names."""
    counterexample: tuple[str, ...] | None = None
    """A word on which the claim fails. It is a shortest, unless `reason` says otherwise."""
    accepted: bool | None = None
    """Whether the first language accepts the counterexample; stepwise, if it allows `token`."""
    token: str | None = None
    """Stepwise: a symbol, or ``</s>`` for the end, that just one side allows after it."""
    outputs: tuple[str | None, str | None] | None = None
    """With `output` lines: each side's label after it, or None if the side lacks a symbol."""
    checked_length: int | None = None
    """If the status is unknown, no word up to this length is a counterexample."""
    reason: str = ""
    """How the claim was proved, or why it was not."""
    compared: str = ""
    """What was compared, where that was not simply the verdict on each word."""
    caveat: str = ""
    """The alphabet that `.` or `[^…]` was read over, as a line for each side that has one."""
    stepwise: bool = False
    names: tuple[str, str] = field(default=("A", "B"), repr=False, compare=False)

    @property
    def headline(self) -> str:
        if self.counterexample is None:
            return self.status
        word = Alphabet(self.symbols).join(self.counterexample)
        return f"counterexample: {word or 'ε'}"

    def report(self) -> str:
        lines = [self.reason, self.compared, self.caveat]
        if self.counterexample is not None:
            lines.insert(0, self._difference())
            if self.other in self.counterexample:
                advice = "an `alphabet` line excludes those"
                lines.insert(2, f"{self.other} stands for any unnamed symbol; {advice}")
        elif self:
            symbols = ["any other" if s == self.other else quote(s) for s in self.symbols]
            lines.insert(0, f"for words of every length over {' '.join(symbols)}")
        elif self.checked_length is not None:
            lines[0] = f"no counterexample up to length {self.checked_length}; {self.reason}"
        return "\n".join(filter(None, lines))

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "names"}

    def _difference(self) -> str:
        first, second = self.names
        if self.outputs is not None:
            one, other = ("nothing" if label is None else quote(label) for label in self.outputs)
            return f"after it {first} outputs {one}, and {second} outputs {other}"
        does, does_not = (first, second) if self.accepted else (second, first)
        action = "accepts it"
        if self.token is not None:
            action = f"allows {'the end' if self.token == END else quote(self.token)} after it"
        return f"{does} {action}, and {does_not} does not"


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

    Give exactly one of ``equals``, ``implies``, ``regex`` and ``empty``. A language model accepts
    the words that it can finish. Programs with `output` lines are compared by their labels, after
    every prefix.

    Args:
        program: A program or an automaton, or the name of one.
        equals: The claim is that this language has the same words.
        implies: The claim is that this language has all of the program's words.
        regex: The claim is that the words are those that match this expression.
        empty: The claim is that there is no word.
        stepwise: Compare what the two sides allow next, after every prefix that both allow.
        alphabet: Symbols that an expression or an automaton does not name.
        timeout: Seconds after which the result is unknown.

    Returns:
        A `ProofResult`, whose `status` is ``proved``, ``counterexample`` or ``unknown``. A proof
        holds for words of every length.

    Raises:
        TallyformerError: There is not just one claim, a side cannot be read or looks ahead, or the
            two sides give different kinds of answer.
    """
    if [equals is not None, implies is not None, regex is not None, empty].count(True) != 1:
        raise TallyformerError("give exactly one claim: equals, implies, regex or empty")
    meter = timed(timeout)
    given = [each for each in (program, equals, implies) if each is not None]
    names = [name_of(each, default) for each, default in zip(given, "AB", strict=False)]
    names.append("the empty language" if empty else "the regular expression")
    result = ProofResult(
        status="unknown", symbols=(), stepwise=stepwise, names=(names[0], names[1])
    )
    try:
        with meter.enforced():
            sides, symbols, other = _read(given, regex, split_symbols(alphabet))
        claim = claim_of(sides[0], sides[1], one_way=implies is not None, stepwise=stepwise)
        result = replace(result, symbols=symbols, other=other, compared=claim.compared)
        caveats = dict.fromkeys(side.caveat for side in sides if isinstance(side, Automaton))
        return _decided(claim, replace(result, caveat="\n".join(filter(None, caveats))), meter)
    except BudgetSpent:
        return replace(result, reason=_UNREAD)


def _read(
    given: list[LanguageSource], regex: str | None, more: tuple[str, ...]
) -> tuple[list[Language], tuple[str, ...], str | None]:
    """Return both sides of the claim, and their `joint_alphabet`. One side alone is to be empty."""
    sides = [read_language(each, alphabet=more) for each in given]
    own = sides[0].alphabet
    pattern = Regex("∅" if regex is None else regex, Alphabet((*own.symbols, *more), own.closed))
    if name_of(given[0], "").startswith(REGEX_PREFIX) and not more:
        pattern.require_other_symbols(own.symbols)
    symbols, other = joint_alphabet(sides, [*pattern.symbols, *more])
    if len(sides) == 1:
        if regex is not None and more and other:  # as `regex:R` is, it is over just those named
            symbols, other = symbols[:-1], None
        sides.append(pattern.automaton(symbols).minimal())
    return sides, symbols, other


def _decided(claim: Claim, result: ProofResult, meter: Meter) -> ProofResult:
    """Return the result on a claim. One that `here` makes large is first tried on samples."""
    with meter.enforced():
        if claim.difference(()):
            return _refuted(claim, (), result)
    sides = claim.left, claim.right
    split = sum(nodes_for_here(side) for side in sides if isinstance(side, Program))
    if split <= MAX_UNPROBED_NODES:
        return _searched(claim, result, meter)
    if sides[0] == sides[1]:
        return replace(result, status="proved", reason="the two programs are written alike")
    word = _probe(claim, meter.share(meter.seconds_left / 2))
    result = replace(result, checked_length=0, reason=_TOO_LARGE)
    if split <= MAX_SPLIT_NODES:
        with suppress(BudgetSpent):
            searching = meter if word is None else meter.share(_SECONDS_FOR_A_SHORTER_WORD)
            result = _searched(claim, result, searching, MAX_SPLIT_GATES)
    if word is None or result.status == "counterexample":
        return result
    assert not result, f"a claim was proved, though it fails on {word}"
    return replace(_refuted(claim, word, result), reason=_MAYBE_SHORTER)


def _probe(claim: Claim, meter: Meter) -> Spelling | None:
    """Return a sampled word on which the claim fails, if any does. A shorter one may exist."""
    with suppress(BudgetSpent), meter.enforced():
        for count, longest in _PROBES:
            for side in (claim.left, claim.right):
                if found := dict(claim.breaches(_words(side, count, longest))):
                    return min(found, key=len)
    return None


def _words(language: Language, count: int, longest: int) -> tuple[Spelling, ...]:
    """Draw words to try, or none if no member is that short. They need not be even."""
    try:
        with warnings.catch_warnings(action="ignore", category=TallyformerWarning):
            return sample(language, count=count, length=(0, longest)).words
    except TallyformerError:
        return ()


def _searched(
    claim: Claim, unknown: ProofResult, meter: Meter, most_gates: float = math.inf
) -> ProofResult:
    """Return the result of searching the counter system, unless that has too many gates."""
    system = CounterSystem(unknown.symbols)
    with meter.enforced():
        target = claim.target(system)
    if system.size(target) > most_gates:
        return unknown
    answer = Reachability(system, target, meter)
    answer.run()
    if answer.word is not None:
        word = tuple(unknown.symbols[number] for number in answer.word)
        return _refuted(claim, word, replace(unknown, checked_length=None, reason=""))
    if answer.proof:
        method = {
            "listing": f"by listing all reachable states ({answer.listed:,})",
            "bounds": "by bounds on the counts in each state of the automaton",
            "z3": "by an inductive invariant, checked by z3",
        }[answer.proof]
        return replace(unknown, status="proved", checked_length=None, reason=method)
    reason = "the time ran out"
    if answer.refuted:
        reason = "z3 reports a longer one, but no shortest was found in time"
    return replace(unknown, checked_length=answer.cleared, reason=reason)


def _refuted(claim: Claim, word: tuple[str, ...], unknown: ProofResult) -> ProofResult:
    """Return the result for a counterexample, once the evaluator has confirmed it."""
    if not (difference := claim.difference(word)):
        raise AssertionError(f"the evaluator does not confirm the counterexample {word}")
    return replace(unknown, status="counterexample", counterexample=word, **difference)


def joint_alphabet(
    sides: list[Language], more: Iterable[str]
) -> tuple[tuple[str, ...], str | None]:
    """Return the union of the alphabets, plus one symbol for the unnamed if none is declared."""
    named = sorted({*more, *(symbol for each in sides for symbol in each.alphabet.symbols)})
    if any(each.alphabet.closed for each in sides):
        return tuple(named), None
    spare = itertools.chain("xyz", string.ascii_letters, map(chr, itertools.count(0x4E00)))
    other = next(symbol for symbol in spare if symbol not in named)
    return (*named, other), other

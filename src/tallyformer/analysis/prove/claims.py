"""What it means for two sides to agree on a word: as a literal, and again by the evaluator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, takewhile, zip_longest
from typing import Any, TypedDict, TypeVar

from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.core.answers import Answer, allowed_next
from tallyformer.core.errors import TallyformerError
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.gates import FALSE
from tallyformer.temporal.program import Program

END = "</s>"

Spelling = tuple[str, ...]
_Item = TypeVar("_Item")


class Difference(TypedDict, total=False):
    """The fields of a `ProofResult` that say how a word breaks the claim."""

    accepted: bool
    token: str
    outputs: tuple[str | None, str | None]


def claim_of(left: Language, right: Language, *, one_way: bool, stepwise: bool) -> Claim:
    """Return the claim that two sides agree, unless they give different kinds of answer."""
    programs = [side for side in (left, right) if isinstance(side, Program)]
    if any(each.kind == "tagger" for each in programs):
        _require_labels(programs, one_way)
        return _Outputs(left, right, one_way)
    if stepwise and not all(each.predicts for each in programs):
        raise TallyformerError(
            "--stepwise compares language models, expressions and automata, but one side is a "
            "program with no `next` lines; if it is regular, `express --next` gives it some"
        )
    return _Stepwise(left, right, one_way) if stepwise else Claim(left, right, one_way)


def _require_labels(programs: list[Program], one_way: bool) -> None:
    if not all(each.kind == "tagger" for each in programs):
        raise TallyformerError(
            "one side has `output` lines and the other has none, so they answer different "
            "questions; to compare one label with a language, end a program with its condition"
        )
    if one_way:
        raise TallyformerError("outputs are equal or they differ, so use --equals, not --implies")
    if len(programs) == 1 and not all(label.isdecimal() for label in programs[0].outputs or ()):
        raise TallyformerError(
            "against an expression or an automaton, outputs must be the numbers of its states, as "
            "`express --states` writes them; otherwise compare two programs with `output` lines"
        )


@dataclass(frozen=True)
class Claim:
    """The two sides have the same words, or with ``one_way`` the right has all of the left's."""

    left: Language
    right: Language
    one_way: bool

    @property
    def compared(self) -> str:
        """Return a sentence on what is compared, or nothing where a user would not wonder."""
        if self.left.kind == "language model" and self.right.kind == "language model":
            return "finished words were compared; --stepwise compares what may come next"
        return ""

    def target(self, system: CounterSystem) -> int:
        """Return the literal for "the claim fails on the prefix read so far"."""
        return self._breach(system, system.accepted_by(self.left), system.accepted_by(self.right))

    def difference(self, word: Spelling) -> Difference | None:
        """Return how the claim fails on this word by the evaluator, or None if it holds."""
        return dict(self.breaches([word])).get(word)

    def breaches(self, words: Sequence[Spelling]) -> Iterator[tuple[Spelling, Difference]]:
        """Give those of the words, or of their prefixes, on which the claim fails, and how."""
        left, right = _members(self.left, words), _members(self.right, words)
        differing = self._differing(left, right)
        return ((word, {"accepted": word in left}) for word in words if word in differing)

    def _differing(self, left: set[_Item], right: set[_Item]) -> set[_Item]:
        return left - right if self.one_way else left ^ right

    def _breach(self, system: CounterSystem, left: int, right: int) -> int:
        if self.one_way:
            return system.conjunction([left, -right])
        return system.exclusive_or(left, right)


class _Stepwise(Claim):
    """The two sides allow the same tokens next, after each prefix that both allow."""

    @property
    def compared(self) -> str:
        return "what may come next was compared, after every prefix that both allow"

    def target(self, system: CounterSystem) -> int:
        left, right = system.literals_of(self.left), system.literals_of(self.right)
        pairs = [(left.next.get(a, FALSE), right.next.get(a, FALSE)) for a in system.symbols]
        pairs.append((left.complete, right.complete))
        breach = system.disjunction([self._breach(system, *pair) for pair in pairs])
        return system.conjunction([left.allowed, right.allowed, breach])

    def breaches(self, words: Sequence[Spelling]) -> Iterator[tuple[Spelling, Difference]]:
        rows = zip(words, _allowed(self.left, words), _allowed(self.right, words), strict=True)
        for word, lefts, rights in rows:
            for length, (left, right) in enumerate(zip(lefts, rights, strict=False)):
                if token := min(self._differing(left, right), default=None):
                    yield word[:length], {"token": token, "accepted": token in left}
                if length < len(word) and word[length] not in left & right:
                    break


class _Outputs(Claim):
    """The two sides give one label after every prefix. An automaton's is its state's number."""

    @property
    def compared(self) -> str:
        both = self.left.kind == "tagger" and self.right.kind == "tagger"
        against = "" if both else " with the automaton's states"
        return f"outputs were compared{against}, after every prefix"

    def target(self, system: CounterSystem) -> int:
        left, right = system.outputs(self.left), system.outputs(self.right)
        return system.disjunction(
            system.exclusive_or(left.get(label, FALSE), right.get(label, FALSE))
            for label in left | right
        )

    def breaches(self, words: Sequence[Spelling]) -> Iterator[tuple[Spelling, Difference]]:
        rows = zip(words, _labels(self.left, words), _labels(self.right, words), strict=True)
        for word, lefts, rights in rows:
            for length, (left, right) in enumerate(zip_longest(lefts, rights)):
                if left != right:
                    yield word[:length], {"outputs": (left, right)}


def _readable(language: Language, word: Spelling) -> Spelling:
    """Return the word up to its first symbol that a closed alphabet lacks."""
    alphabet = language.alphabet
    return tuple(takewhile(alphabet.index.__contains__, word)) if alphabet.closed else word


def _members(language: Language, words: Sequence[Spelling]) -> set[Spelling]:
    read = [word for word in words if _readable(language, word) == word]
    return set(compress(read, next(language.decide([language.alphabet.encode_batch(read)]))))


def _allowed(language: Language, words: Sequence[Spelling]) -> Iterator[list[set[str]]]:
    """Give, for each word, the tokens that are allowed after each prefix that can be read."""
    for row in _answers(language, words, lambda a: allowed_next(a.alphabet.symbols, a.following)):
        yield [{*symbols, END} if end else {*symbols} for symbols, end in row]


def _labels(language: Language, words: Sequence[Spelling]) -> Iterator[list[str]]:
    """Give, for each word, the output after each prefix that can be read."""
    return _answers(language, words, lambda a: [*map(str, range(len(a.moves)))])


def _answers(
    language: Language, words: Sequence[Spelling], by_state: Callable[[Automaton], Sequence[Answer]]
) -> Iterator[list[Any]]:
    batches = [language.alphabet.encode_batch([_readable(language, word) for word in words])]
    if isinstance(language, Automaton):
        return language.answers(batches, by_state(language))
    return language.answers(batches)

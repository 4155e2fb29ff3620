"""What it means for two sides to agree on a word: as a literal, and again by the evaluator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.core.answers import Answer, Next, allowed_next
from tallyformer.core.errors import TallyformerError
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.gates import FALSE
from tallyformer.temporal.program import Program

END = "</s>"

Spelling = tuple[str, ...]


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
        left, right = (
            _reads(side, word) and side.accepts(word) for side in (self.left, self.right)
        )
        return {"accepted": left} if self._fails(left, right) else None

    def breaches(self, words: Iterable[Spelling]) -> Iterator[Spelling]:
        """Return those of the words, or of their prefixes, on which the claim fails."""
        words = self._read_by_both(words)
        left, right = (
            next(side.decide([side.alphabet.encode_batch(words)]))
            for side in (self.left, self.right)
        )
        return (word for word, *both in zip(words, left, right, strict=True) if self._fails(*both))

    def _read_by_both(self, words: Iterable[Spelling]) -> list[Spelling]:
        return [word for word in words if _reads(self.left, word) and _reads(self.right, word)]

    def _fails(self, left: bool, right: bool) -> bool:
        return left != right and not (self.one_way and right)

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

    def difference(self, word: Spelling) -> Difference | None:
        [left], [right] = (_allowed(side, [word]) for side in (self.left, self.right))
        token = min(self._differing(left[-1], right[-1]), default=None)
        return None if token is None else {"token": token, "accepted": token in left[-1]}

    def breaches(self, words: Iterable[Spelling]) -> Iterator[Spelling]:
        words = self._read_by_both(words)
        rows = zip(words, _allowed(self.left, words), _allowed(self.right, words), strict=True)
        for word, lefts, rights in rows:
            for length, (left, right) in enumerate(zip(lefts, rights, strict=True)):
                if self._differing(left, right):
                    yield word[:length]
                if length < len(word) and word[length] not in left & right:
                    break

    def _differing(self, left: set[str], right: set[str]) -> set[str]:
        return left - right if self.one_way else left ^ right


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

    def difference(self, word: Spelling) -> Difference | None:
        left, right = (
            str(next(_labels(side, [word]))[-1]) if _reads(side, word) else None
            for side in (self.left, self.right)
        )
        return None if left == right else {"outputs": (left, right)}

    def breaches(self, words: Iterable[Spelling]) -> Iterator[Spelling]:
        words = self._read_by_both(words)
        rows = zip(words, _labels(self.left, words), _labels(self.right, words), strict=True)
        for word, left, right in rows:
            yield from (word[:n] for n in range(len(word) + 1) if left[n] != right[n])


def _reads(language: Language, word: Spelling) -> bool:
    return not language.alphabet.closed or set(word) <= set(language.alphabet.symbols)


def _allowed(language: Language, words: Sequence[Spelling]) -> Iterator[list[set[str]]]:
    """Give, for each word, the tokens that are allowed after each prefix."""
    for row in _answers(language, words, lambda a: allowed_next(a.alphabet.symbols, a.following)):
        yield [_tokens(each) for each in row if isinstance(each, Next)]


def _tokens(answer: Next) -> set[str]:
    return {*answer.symbols, END} if answer.end else {*answer.symbols}


def _labels(language: Language, words: Sequence[Spelling]) -> Iterator[list[Answer]]:
    """Give, for each word, the output after each prefix."""
    return _answers(language, words, lambda a: [*map(str, range(len(a.moves)))])


def _answers(
    language: Language, words: Sequence[Spelling], by_state: Callable[[Automaton], Sequence[Answer]]
) -> Iterator[list[Answer]]:
    batches = [language.alphabet.encode_batch(words)]
    if isinstance(language, Automaton):
        return language.answers(batches, by_state(language))
    return language.answers(batches)

"""What the methods of one verification have shown so far. It is true whenever they are stopped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.core.limits import MAX_TESTED_LENGTH
from tallyformer.core.runs import Runs
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.trained.comparison import Comparison, OfLabels
from tallyformer.trained.verify.word_graph import Scope
from tallyformer.transformer.weights import Array

Method = Literal["cones", "enclosures", "listing"]
Steps = Iterator[float]
"""A method's work. It pauses often, and each time gives about how many seconds the step is worth.
That is reckoned from the sizes of the work, so that no clock decides what is done next."""

TIE = 1e-9
"""A word whose margin in float64 is below this goes through the model's own pass."""
UNBOUNDED = -1e300  # in place of −∞, which JSON lacks
_CONFIRMED = 16  # of the suspects in one batch, the worst first
_EVERY_LENGTH, _PER_DOUBLING = 256, 8  # margins are kept for each length up to the first


class Call(NamedTuple):
    """A word that was run, with its margin."""

    margin: float
    word: Runs


class Stuck(NamedTuple):
    """Where an enclosure first held a wrong answer."""

    length: int
    bound: float
    """The least margin in that enclosure, which no word need have."""
    word: str | None
    """The worst of the extreme words that lead to the state where it stuck."""
    margin: float | None
    """That word's."""


@dataclass(frozen=True)
class Failure:
    word: Runs
    """The word or prefix after which the model is wrong."""
    reason: str
    margin: float
    """This is not above 0. Without logits it is −∞."""
    in_float32: Callable[[], Failure | None] | None = None
    """If the failure is known only in real arithmetic, this seeks the nearest one in float32."""


@dataclass(eq=False)
class Proof:
    """This is how far one method has shown the model right, and by what margins."""

    method: Method
    way: str
    float32_limit: int
    """It covers a float32 pass too, as far as it gets but not past this length."""
    marks: Lengths
    bounds: Array
    """For each mark, a margin that no word falls below from the mark before it to this one."""
    length: int = -1
    is_real: bool = True
    """Whether it is about real arithmetic, and not the answers of one pass as they came."""

    @property
    def float32_places(self) -> int:
        """Return the most tokens in a word whose float32 pass it covers, with two markers."""
        return self.float32_limit + 2 if self.float32_limit >= 0 else 0

    def bound(
        self, shortest: Lengths | int, longest: Lengths | int, margins: Array | float
    ) -> None:
        """Note that some sets of words, each with its lengths, have at least these margins."""
        first, last = (np.searchsorted(self.marks, np.atleast_1d(x)) for x in (shortest, longest))
        each = np.arange(len(self.marks))[:, None]
        own = np.where((first <= each) & (each <= last), margins, np.inf)
        self.bounds = np.minimum(self.bounds, own.min(axis=1, initial=np.inf))


@dataclass
class Findings:
    judge: Comparison
    scope: Scope
    progress: Callable[[float], object]
    original: Comparison | None = None
    """The comparison with a live module itself, if the judge has the weights read from it."""
    proofs: list[Proof] = field(default_factory=list)
    closest: dict[int, Call] = field(default_factory=dict)
    """By the number of a mark, the word with the least margin that was run."""
    failure: Failure | None = None
    """The shortest."""
    stuck: Stuck | None = None
    """The furthest."""
    notes: dict[str, None] = field(default_factory=dict)
    prompts: Counter[int] = field(default_factory=Counter)
    """By length, how many words a model that answers prompts has been asked about."""
    is_plain_stuck: bool = False
    """Whether the plainest enclosures have gone as far as they can."""
    minds_float32: bool = False
    """Whether enclosures get less far when they allow for a float32 pass."""
    timed_out: float | None = None
    """The seconds that ran out, if they did."""
    was_interrupted: bool = False
    awaits_float32: bool = False
    """Whether a method is still at work on the length for float32."""

    @cached_property
    def marks(self) -> Lengths:
        """Return the lengths that margins are kept by: all short ones, and then ever fewer."""
        longest = self.scope.lengths[-1]
        later = _EVERY_LENGTH * 2 ** (np.arange(40 * _PER_DOUBLING) / _PER_DOUBLING)
        marks = np.append(np.arange(_EVERY_LENGTH), later.astype(np.int64))
        return np.append(marks[marks < longest], longest)

    @property
    def right_to(self) -> int:
        return max((proof.length for proof in self.proofs), default=-1)

    @property
    def float32_to(self) -> int:
        return max((min(x.length, x.float32_limit) for x in self.proofs), default=-1)

    @property
    def goal(self) -> int:
        """Return the length to which the model must be proved, for nothing to be left to do."""
        if self.failure is None:
            return self.scope.lengths[-1]
        length = len(self.failure.word)
        return length - 1 if length > self.scope.lengths[0] else -1

    @property
    def leading_way(self) -> str | None:
        """Return the way that has got furthest."""
        return max(self.proofs, key=lambda proof: proof.length).way if self.proofs else None

    @property
    def longest_run(self) -> int:
        """Return the length of the longest word that goes through the model's own pass."""
        conventions = getattr(self.judge.model, "conventions", None)
        limit = conventions and conventions.foreign.longest_elsewhere(conventions.bos)
        return min(limit or MAX_TESTED_LENGTH, MAX_TESTED_LENGTH)

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def new_proof(self, method: Method, way: str, float32_limit: int = -1) -> Proof:
        proof = Proof(method, way, float32_limit, self.marks, np.full(len(self.marks), np.inf))
        self.proofs.append(proof)
        return proof

    def shown(self, proof: Proof, length: int) -> None:
        """Note that a proof has reached this length, with all those before it."""
        if length > self.right_to:
            self.progress(length)
        proof.length = max(proof.length, length)

    def stuck_at(self, length: int, bound: float, worst: Call | None) -> None:
        word = worst and worst.word.shortened(self.judge.model.alphabet)
        self.stuck = Stuck(length, max(bound, UNBOUNDED), word, worst and worst.margin)

    def called(self, lengths: Lengths, margins: Array, word: Callable[[int], Runs]) -> None:
        """Note the margins of some words, given a way to spell the one of each number."""
        marks = np.searchsorted(self.marks, lengths)
        order = np.lexsort([margins, marks])
        for number in order[np.unique(marks[order], return_index=True)[1]].tolist():
            old = self.closest.get(int(marks[number]))
            if old is None or margins[number] < old.margin:
                self.closest[int(marks[number])] = Call(float(margins[number]), word(number))

    def ran(self, rows: Ids, margins: Array) -> None:
        """Note the margins of some words of one length, and try the suspect ones."""
        if not len(rows):
            return
        length, worst = np.array(rows.shape[1:]), int(margins.argmin())
        self.called(length, margins[[worst]], lambda _: Runs.spelling(rows[worst]))
        if not margins[worst] > TIE:
            changes = (rows[:, 1:] != rows[:, :-1]).sum(axis=1)
            suspects = np.flatnonzero(~(margins > TIE))
            order = np.lexsort([margins[suspects], changes[suspects], margins[suspects] > -TIE])
            self.tried(list(rows[suspects[order[:_CONFIRMED]]]))

    def tried(self, words: list[Ids]) -> None:
        """Run these words in the model's own pass, and keep the shortest failure."""
        judge = self._own_judge(max(map(len, words), default=0))
        faults = judge.faults(words)
        for number in sorted(np.flatnonzero(faults >= 0).tolist(), key=faults.__getitem__):
            word, fault = words[number], int(faults[number])
            is_asked = fault in self.scope.lengths and judge.words.fair([word[:fault]])
            if (self.judge.is_stepwise or is_asked) and judge.faults([word[:fault]])[0] == fault:
                word = word[:fault]
            if self._is_better(Runs.spelling(word)):
                reason, margin = judge.explained(word, fault), judge.margin_at(word, fault)
                self.failed(Failure(Runs.spelling(word), reason, margin))

    def confirms(self, word: Runs) -> bool:
        """Return False if the model's own pass reads the word, and is right on all its prefixes."""
        if len(word) > self.longest_run:
            return True
        return bool(self._own_judge(len(word)).faults([word.ids()])[0] >= 0)

    def failure_of(self, word: Runs, wanted: Truths, margins: Array) -> Failure:
        """Return the failure after a word, from the margin of each answer there."""
        given = wanted == (margins > 0)
        if isinstance(self.judge, OfLabels):  # it gives just the rival that leads by most
            given = ~wanted & (margins == margins[~wanted].min())
        reason = self.judge.contrasted(len(word), given, wanted)
        return Failure(word, reason, float(margins.min()))

    def failed(self, failure: Failure) -> None:
        """Keep the failure if it is the best so far, and some word of the scope has it."""
        if self._is_better(failure.word) and self.scope.completed(failure.word) is not None:
            self.failure = failure

    def _is_better(self, word: Runs) -> bool:
        old = None if self.failure is None else self.failure.word
        return old is None or (len(word), word.changes) < (len(old), old.changes)

    def _own_judge(self, length: int) -> Comparison:
        return self.original if self.original and length <= self.longest_run else self.judge

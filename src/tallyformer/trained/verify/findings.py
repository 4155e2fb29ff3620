"""What the methods of one verification have shown so far. It is true whenever they are stopped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.trained.comparison import Comparison
from tallyformer.trained.verify.word_graph import Scope
from tallyformer.transformer.weights import Array

Method = Literal["enclosures", "listing"]

TIE = 1e-9
"""A margin from a float64 pass that is no more than this may be due to rounding alone."""
_CONFIRMED = 16  # of the suspects in one batch, the worst first


class Call(NamedTuple):
    """A word that was run, with its margin."""

    margin: float
    word: Ids


class Reach(NamedTuple):
    """How far a method has shown the model right, and in which way."""

    length: int
    way: str


class Obstacle(NamedTuple):
    """Where an enclosure first held a wrong answer."""

    length: int
    bound: float
    worst: Call | None
    """The word with the least margin among the extreme ones that lead there."""


@dataclass
class Findings:
    judge: Comparison
    scope: Scope
    progress: Callable[[float], object]
    reach: dict[Method, Reach] = field(default_factory=dict)
    proved: dict[int, float] = field(default_factory=dict)
    """By length, a margin that no word falls below."""
    closest: dict[int, Call] = field(default_factory=dict)
    """By length, the word with the least margin that was run."""
    failure: Ids | None = None
    """The shortest word or prefix after which the model was seen to be wrong."""
    obstacle: Obstacle | None = None
    """The furthest."""
    notes: dict[str, None] = field(default_factory=dict)

    @property
    def right_to(self) -> int:
        return max((each.length for each in self.reach.values()), default=-1)

    @property
    def goal(self) -> int:
        """The length to which the model would have to be right, for nothing to be left to do."""
        if self.failure is None:
            return self.scope.lengths[-1]
        return len(self.failure) - 1 if len(self.failure) > self.scope.lengths[0] else -1

    @property
    def leading_way(self) -> str | None:
        """The way that has got furthest."""
        return max(self.reach.values()).way if self.reach else None

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def shown(self, method: Method, way: str, length: int, margin: float) -> None:
        """Note that a method has shown this length right, as it has all those before it."""
        if length > self.right_to:
            self.progress(length)
        self.proved[length] = max(margin, self.proved.get(length, 0))
        if method not in self.reach or length > self.reach[method].length:
            self.reach[method] = Reach(length, way)

    def ran(self, rows: Ids, margins: Array) -> bool:
        """Note the margins of some words of one length, and return whether all are clearly right.

        One that is not counts as a failure only if the model's own pass is wrong on it too.
        """
        if not len(rows):
            return True
        length, worst = rows.shape[1], int(margins.argmin())
        if length not in self.closest or margins[worst] < self.closest[length].margin:
            self.closest[length] = Call(float(margins[worst]), rows[worst].copy())
        if margins[worst] > TIE:
            return True
        suspects = np.argsort(margins, kind="stable")[:_CONFIRMED]
        self.tried(list(rows[suspects[margins[suspects] <= TIE]]))
        return False

    def tried(self, words: list[Ids]) -> None:
        """Run these words in the model's own pass, and keep the shortest failure."""
        for word, fault in zip(words, self.judge.faults(words).tolist(), strict=True):
            prefix = word if self.judge.model.separator is not None else word[:fault]
            if fault >= 0 and (self.failure is None or len(prefix) < len(self.failure)):
                self.failure = prefix.copy()

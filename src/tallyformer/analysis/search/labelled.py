"""Labelled words laid end to end, so that NumPy evaluates a clause at all their positions at once.

A set of words is a row of bits, so that thousands of tests are scored against it at once too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.search.clauses import (
    All,
    Between,
    Clause,
    Count,
    First,
    Letter,
    Not,
    Position,
    Some,
)
from tallyformer.analysis.search.printer import write_program
from tallyformer.core.words import Alphabet, Ids, Truths
from tallyformer.temporal.text.parser import parse

Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Labelled:
    """Words, each with whether it is a member."""

    alphabet: Alphabet
    words: list[Ids]
    labels: Truths

    def __len__(self) -> int:
        return len(self.words)

    def __add__(self, other: Labelled) -> Labelled:
        labels = np.append(self.labels, other.labels)
        return Labelled(self.alphabet, self.words + other.words, labels)

    def select(self, numbers: Sequence[int]) -> Labelled:
        return Labelled(self.alphabet, [self.words[k] for k in numbers], self.labels[[*numbers]])

    def some_of_each(self, count: int) -> list[int]:
        """Return the numbers of so many random words of each label, or of all that there are."""
        order = np.random.default_rng(0).permutation(len(self))
        sides = (order[self.labels[order] == label][:count].tolist() for label in (True, False))
        return [number for side in sides for number in side]

    def text(self, rule: Clause, comment: str = "") -> str:
        """Return the text of the recogniser with this rule."""
        return write_program(self.alphabet.symbols, [rule], comment=comment)

    def errors_of(self, rule: Clause) -> Truths:
        """Return where the rule is wrong, by the evaluator of programs and for data of any size."""
        wrong: Truths = parse(self.text(rule)).verdicts(self.words) != self.labels
        return wrong


class Positions:
    """The positions of some words, laid end to end, at which clauses are evaluated.

    Each word has one position before its symbols, for the empty prefix. It is never counted.
    """

    def __init__(self, alphabet: Alphabet, words: Sequence[Ids]) -> None:
        lengths = np.array([len(word) + 1 for word in words])
        self.alphabet, self.starts = alphabet, np.cumsum(lengths) - lengths
        self.ends = self.starts + lengths - 1
        self.word = np.repeat(np.arange(len(words)), lengths)
        self.place = np.arange(lengths.sum()) - self.starts[self.word] - 1
        """By position, its number in its word. Like `ids`, it is -1 before the first symbol."""
        self.ids = np.full(len(self.word), -1)
        self.ids[self.place >= 0] = np.concatenate(words)
        self._atoms: dict[Clause, Truths] = {}
        self.counts: dict[Count, NDArray[np.int32]] = {}
        """The values of those that have been compared. It may be cleared."""

    def values(self, clause: Clause) -> Truths:
        """Return whether the clause holds at each position."""
        match clause:
            case Letter() | First() | Position():
                if clause not in self._atoms:
                    self._atoms[clause] = self._atom(clause)
                return self._atoms[clause]
            case Between(count, low, high):
                running, limit = self.running(count), 2**31 - 1  # whole bounds compare faster
                return (running >= int(max(low, -limit))) & (running <= int(min(high, limit)))
            case Not(part):
                return ~self.values(part)
            case All(parts):
                return reduce(np.logical_and, map(self.values, parts), np.ones(len(self.ids), bool))
            case Some(parts):
                return reduce(np.logical_or, map(self.values, parts), np.zeros(len(self.ids), bool))
        assert_never(clause)

    def verdicts(self, clause: Clause) -> Truths:
        """Return whether the clause holds at the end of each word."""
        verdicts: Truths = self.values(clause)[self.ends]
        return verdicts

    def totals(self, values: Truths) -> NDArray[np.int32]:
        """Return, for each word, at how many of its symbols these values are true."""
        totals: NDArray[np.int32] = np.add.reduceat(values, self.starts, dtype=np.int32)
        totals -= values[self.starts]
        return totals

    def running(self, count: Count) -> NDArray[np.int32]:
        """Return the count's value at each position."""
        if count not in self.counts:
            steps = np.zeros(len(self.ids), np.int32)
            for weight, clause in count.terms:
                steps += np.int32(weight) * self.values(clause)
            total = np.cumsum(steps, dtype=np.int32)
            self.counts[count] = total - total[self.starts][self.word]
        return self.counts[count]

    def _atom(self, atom: Letter | First | Position) -> Truths:
        if isinstance(atom, Position):
            values: Truths = (self.place % atom.modulus == atom.residue) & (self.place >= 0)
            return values
        wanted = np.zeros(len(self.alphabet.symbols) + 1, bool)  # the last is for -1
        wanted[[self.alphabet.index[symbol] for symbol in atom.symbols]] = True
        back = atom.back if isinstance(atom, Letter) else np.maximum(self.place, 0)
        earlier = np.arange(len(self.ids)) - np.minimum(back, self.place + 1)
        return np.asarray(wanted[self.ids[earlier]])


def packed(values: Truths) -> Bits:
    """Return the last axis as bits, 64 to a block."""
    blocks = (values.shape[-1] + 63) // 64
    padded = np.zeros((*values.shape[:-1], 64 * blocks), bool)
    padded[..., : values.shape[-1]] = values
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


def how_many(bits: Bits) -> int:
    """Return the number of words in a set."""
    return int(np.bitwise_count(bits).sum())


def hits(holds: Bits, words: Bits) -> NDArray[np.float64]:
    """Return, for each test of an array [block, test], on how many of the words it holds."""
    blocks = np.flatnonzero(words)
    counted = np.bitwise_count(holds[blocks] & words[blocks, None])
    total: NDArray[np.uint32] = counted.sum(axis=0, dtype=np.uint32)
    return total.astype(np.float64)


def chi_squared(holds: Bits, members: Bits, others: Bits) -> NDArray[np.float64]:
    """Return, for each test, how well it tells these two sets of words apart: Pearson's χ²."""
    yes, no = how_many(members), how_many(others)
    a, b = hits(holds, members), hits(holds, others)
    return (yes + no) * (a * no - b * yes) ** 2 / (1 + (a + b) * (yes + no - a - b) * yes * no)


def highest(scores: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Return where the highest scores are, in order. Of equal ones, the first is taken."""
    bar = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
    above = np.flatnonzero(scores >= bar)
    return above[np.argsort(-scores[above], kind="stable")[:count]]

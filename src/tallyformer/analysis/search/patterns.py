"""The factors and subsequences that words have, and clauses for those that bear on their labels.

A *factor* is a stretch of a word, so `prev` sees it. A *subsequence* may skip symbols, and takes a
count for each of its runs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import ALWAYS, Between, Clause, Count, First, Letter, Not
from tallyformer.analysis.search.labelled import Bits, Positions, chi_squared, highest, packed
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_FACTOR, MAX_SUBSEQUENCE

Groups = Sequence[tuple[str, ...]]
"""For each letter of a pattern, the symbols that it stands for."""

EDGE = -1  # in a factor, the start or the end of the word
_CHOSEN = 3  # of each kind and length; the rest get their turn once these have explained some words
_CELLS = 8_000_000  # subsequences · words at one length: about 50 ms, and all 4⁶ on 2,000 words


class _Level(NamedTuple):
    """Patterns of one kind and length."""

    spelled: NDArray[np.int64]  # [pattern, place]; a factor may start with the `EDGE`
    holds: Bits  # [block of words, pattern]


class Patterns:
    """The patterns that some labelled words have, each with the set of those words."""

    def __init__(
        self, at: Positions, members: Bits, others: Bits, deepest: int, plain: bool, meter: Meter
    ) -> None:
        self._at, self._members, self._others, self._meter = at, members, others, meter
        self._letters = [(symbol,) for symbol in at.alphabet.symbols]
        self._factors = [*self._all_factors()] if deepest and not plain else []
        self._subsequences = [*self._all_subsequences(deepest)] if deepest > 1 else []

    def most_telling(self, among: Bits) -> Iterator[Clause]:
        """Give tests for the patterns that best tell members from others, among these words."""
        kinds = (self._factors, has_factor), (self._subsequences, has_subsequence)
        for levels, test_for in kinds:
            for spelled, holds in levels:
                scores = chi_squared(holds, self._members & among, self._others & among)
                for k in highest(scores, _CHOSEN):
                    yield test_for(spelled[k].tolist(), self._letters)

    def _all_factors(self) -> Iterator[_Level]:
        """Give the factors that occur twice or more, a length at a time.

        ``numbers`` has, for each position, the number of the factor that ends there. That and the
        symbol before it make a code for the factor that is one longer.
        """
        at = self._at
        numbers, ends = at.ids + 1, np.flatnonzero(at.place >= 0)
        for length in range(2, MAX_FACTOR + 1):
            self._meter.spend()
            ends = ends[at.place[ends] >= length - 2]
            codes = numbers[ends] * (len(self._letters) + 1) + at.ids[ends - length + 1]
            _, inverse, times = np.unique(codes, return_inverse=True, return_counts=True)
            ends, codes = ends[times[inverse] > 1], codes[times[inverse] > 1]
            _, first, numbers[ends] = np.unique(codes, return_index=True, return_inverse=True)
            holds, words = np.zeros((len(self._members), len(first)), np.uint64), at.word[ends]
            bits = np.uint64(1) << (words % 64).astype(np.uint64)
            np.bitwise_or.at(holds, (words // 64, numbers[ends]), bits)
            yield _Level(at.ids[ends[first, None] + np.arange(1 - length, 1)], holds)

    def _all_subsequences(self, most_runs: int) -> Iterator[_Level]:
        """Give the subsequences, a length at a time. Of too many, only the most telling grow on.

        ``ends`` has, by subsequence and word, the position where its first occurrence ends.
        """
        at, width, nowhere = self._at, len(self._letters), len(self._at.ids)
        following = np.full((nowhere + 1, width), nowhere, np.int32)  # where each symbol next comes
        for symbol in range(width):
            self._meter.spend()
            places = np.where(at.ids == symbol, np.arange(nowhere), nowhere)
            later = np.minimum.accumulate(places[:0:-1])[::-1]
            following[:-2, symbol] = np.where(later <= at.ends[at.word[:-1]], later, nowhere)
        spelled, ends = np.arange(width)[:, None], following[at.starts].T
        for _ in range(1, MAX_SUBSEQUENCE):
            self._meter.spend()
            scores = chi_squared(packed(ends < nowhere).T, self._members, self._others)
            kept = highest(scores, max(1, _CELLS // (width * len(at.starts))))
            last = np.tile(np.arange(width), len(kept))
            spelled = np.column_stack([spelled[kept].repeat(width, axis=0), last])
            ends = following[ends[kept]].transpose(0, 2, 1).reshape(len(spelled), len(at.starts))
            is_shallow = np.count_nonzero(np.diff(spelled), axis=1) < most_runs
            useful = is_shallow & (ends < nowhere).any(axis=1)
            spelled, ends = spelled[useful], ends[useful]
            yield _Level(spelled, packed(ends < nowhere).T.copy())


def has_factor(
    pattern: Sequence[int], letters: Groups, times: int = 1, where: Clause = ALWAYS
) -> Clause:
    """Return the test for a factor that ends ``where``. At the word's end, it takes no count."""
    if len(pattern) == 2 and pattern[0] == EDGE != pattern[1]:
        return First(letters[pattern[1]])
    everything, is_at_the_end = tuple(itertools.chain(*letters)), pattern[-1] == EDGE
    parts: list[Clause] = []
    for back, k in enumerate(reversed(pattern[:-1] if is_at_the_end else pattern)):
        parts.append(Not(Letter(everything, back)) if k == EDGE else Letter(letters[k], back))
    ends_here = clauses.all_of([*parts, where])
    if is_at_the_end:
        return ends_here
    name = _name("starts" if pattern[0] == EDGE else "seen", pattern, letters)
    return Between(Count([(1, ends_here)], name), times, math.inf)


def has_subsequence(pattern: Sequence[int], letters: Groups) -> Between:
    """Return the test for a subsequence. Its depth is the number of its runs."""
    tests: list[Between] = []
    length = 0
    for k, run in itertools.groupby(pattern):
        counted = clauses.all_of([Letter(letters[k]), *tests[-1:]])
        name, times = _name("spells", pattern[: length + 1], letters), len([*run])
        tests.append(Between(Count([(1, counted)], name), times, math.inf))
        length += times
    return tests[-1]


def _name(verb: str, pattern: Sequence[int], letters: Groups) -> str:
    word = "".join(letters[k][0] for k in pattern if k != EDGE)
    return f"{verb}_{word}" if word.isascii() and f"_{word}".isidentifier() else verb

"""Making a failing word shorter, by deleting from it for as long as it still fails."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.trained.comparison import Comparison

_TRIED = 48  # deletions of one size, at once


class Shrinker:
    """This shortens failing words. ``effort`` is how many symbols the model may read in all."""

    def __init__(self, comparison: Comparison, effort: int) -> None:
        self.comparison, self.effort, self.rng = comparison, effort, comparison.words.rng

    def shrunk(self, word: Ids, shortest: int) -> Ids:
        while (shorter := self._step(word, shortest)) is not None:
            word = shorter
        return word

    def _step(self, word: Ids, shortest: int) -> Ids | None:
        for candidates in self._deletions(word):
            if self.effort <= 0:
                return None
            shorter = (each for each in candidates if shortest <= len(each) < len(word))
            distinct = {each.tobytes(): each for each in shorter}
            words = self.comparison.words.fair(sorted(distinct.values(), key=len))
            self.effort -= sum(map(len, words))
            for failing in itertools.compress(words, self.comparison.faults(words) >= 0):
                return failing
        return None

    def _deletions(self, word: Ids) -> Iterator[list[Ids]]:
        """Yield the word with parts deleted, the boldest first.

        Deleting in two places, or all of a symbol, keeps counts level.
        """
        length = len(word)
        yield [word[:kept] for kept in self._some(length)]
        yield [word[word != symbol] for symbol in self.rng.permutation(np.unique(word))[:_TRIED]]
        sizes = {length >> halvings for halvings in range(1, length.bit_length())} | {3, 2, 1}
        for size in sorted((size for size in sizes if size <= length), reverse=True):
            yield [np.delete(word, slice(at, at + size)) for at in self._some(length - size + 1)]
            starts = self.rng.integers(length - size + 1, size=(_TRIED, 2, 1))
            yield [np.delete(word, (pair + np.arange(size)).ravel()) for pair in starts]

    def _some(self, limit: int) -> list[int]:
        return list(self.rng.permutation(limit)[:_TRIED].tolist())

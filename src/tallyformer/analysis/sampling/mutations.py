"""Words from other words. Each client names the mutations that it wants, some more than once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tallyformer.core.limits import MAX_WORD_LENGTH
from tallyformer.core.words import Ids

_EDITS = "insert", "delete", "swap", "replace"
_LONGEST_REPEAT = 8  # symbols; a longer stretch changes a word too much to stay a close call


@dataclass(frozen=True)
class Mutator:
    """The table of mutations, for words of ``width`` symbols. Some take parts of a second word."""

    width: int
    rng: np.random.Generator
    lengths: range = range(MAX_WORD_LENGTH)

    def offspring(self, parents: Sequence[Ids], count: int, mix: Sequence[Mutation]) -> list[Ids]:
        """Return mutations of random parents, taking those of the mix in turn."""
        pairs = self.rng.integers(len(parents), size=(count, 2)) if parents else ()
        return [mix[n % len(mix)](self, parents[j], parents[k]) for n, (j, k) in enumerate(pairs)]

    def edited(self, word: Ids, _: Ids) -> Ids:
        """Return the word after one to three edits, of which a swap counts as two."""
        rng, symbols = self.rng, word.tolist()
        edits = rng.integers(1, 4)
        while edits:
            kind, at = _EDITS[rng.integers(len(_EDITS))], rng.integers(max(1, len(symbols)))
            if not symbols or (kind == "insert" and len(symbols) < self.lengths[-1]):
                symbols.insert(rng.integers(len(symbols) + 1), rng.integers(self.width))
            elif kind == "delete" and len(symbols) > self.lengths[0]:
                del symbols[at]
            elif kind == "swap" and edits > 1:
                other, edits = rng.integers(len(symbols)), edits - 1
                symbols[at], symbols[other] = symbols[other], symbols[at]
            else:
                symbols[at] = (symbols[at] + rng.integers(1, max(2, self.width))) % self.width
            edits -= 1
        return np.array(symbols, np.int32)

    def gathered(self, word: Ids, _: Ids) -> Ids:
        """Return the word with a stretch sorted, so that counts go far apart and end as before."""
        start, stop = self._stretch(word) if self.rng.random() < 0.5 else (0, len(word))
        order = np.argsort(self.rng.permutation(self.width)[word[start:stop]])
        return np.concatenate([word[:start], word[start:stop][order], word[stop:]])

    def shuffled(self, word: Ids, _: Ids) -> Ids:
        """Return the word with a stretch in a random order."""
        start, stop = self._stretch(word)
        return np.concatenate([word[:start], self.rng.permutation(word[start:stop]), word[stop:]])

    def resized(self, word: Ids, _: Ids) -> Ids:
        """Return the word with each of its runs up to two symbols longer or shorter."""
        starts = np.flatnonzero(np.diff(word, prepend=-1))
        sizes = np.diff(starts, append=len(word)) + self.rng.integers(-2, 3, len(starts))
        return np.repeat(word[starts], np.maximum(sizes, 0))

    def stretched(self, word: Ids, _: Ids) -> Ids:
        """Return the word with every run twice as long, or with every run one symbol longer."""
        starts_a_run = np.diff(word, prepend=-1) != 0
        return np.repeat(word, 2 if self.rng.random() < 0.5 else np.where(starts_a_run, 2, 1))

    def repeated(self, word: Ids, _: Ids) -> Ids:
        """Return the word with a short stretch said twice."""
        at = self.rng.integers(len(word) + 1)
        return np.insert(word, at, word[at : at + self.rng.integers(_LONGEST_REPEAT) + 1])

    def nested(self, word: Ids, other: Ids) -> Ids:
        """Return the word with the other inside it or after it."""
        return np.insert(word, self.rng.choice([self._stretch(word)[0], len(word)]), other)

    def spliced(self, word: Ids, other: Ids) -> Ids:
        """Return a start of the word with an end of the other."""
        cut, other_cut = self.rng.integers([len(word) + 1, len(other) + 1])
        return np.append(word[:cut], other[other_cut:])

    def changed_early(self, word: Ids, other: Ids) -> Ids:
        """Return the word changed, most often near its start. The other must have its length."""
        rng, changed = self.rng, word.copy()
        first, second = sorted(int(len(word) ** rng.random() - rng.random()) for _ in range(2))
        match rng.integers(4):
            case 0:
                changed[first] = rng.choice([*other[other != word[first]]] or other)
            case 1:
                changed[[first, second]] = word[[second, first]]
            case 2:
                changed[first:] = other[first:]
            case _:
                changed = other
        return changed

    def shortened(self, word: Ids, _: Ids) -> Ids:
        """Return the word without a stretch that is just long enough to bring it into range."""
        excess = max(0, len(word) - self.lengths[-1])
        start = self.rng.integers(len(word) - excess + 1)
        return np.delete(word, slice(start, start + excess))

    def _stretch(self, word: Ids) -> list[int]:
        return sorted(self.rng.integers(len(word) + 1, size=2).tolist())


Mutation = Callable[[Mutator, Ids, Ids], Ids]

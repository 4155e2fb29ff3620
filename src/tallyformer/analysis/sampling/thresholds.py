"""Words that hold a count at its threshold, and words that take one to an extreme.

A count is at its *threshold* where a comparison of it changes value, since one symbol decides the
answer there. An automaton has no counts, and is at a threshold where its verdict, or the symbols
that may follow, change. Where a language says what may follow, the words keep to that.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.sampling.sources import patterned
from tallyformer.core.answers import Answerer
from tallyformer.core.budget import check_deadline
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.evaluator import Evaluator
from tallyformer.temporal.nodes import Compare
from tallyformer.temporal.program import Program

_ROUNDS = 4  # of regrowing, each of which costs a pass of the evaluator over all the words
_CELLS = 1 << 23  # values held at once, which is at most 64 MB
_SCRATCH = 16  # values a position, that making patterned words takes


def extreme_words(language: Answerer, lengths: Lengths, rng: np.random.Generator) -> list[Ids]:
    """Draw a word of each of these lengths, with long runs, repeated motifs or skewed symbols."""
    words: list[Ids] = []
    for part in _parts(lengths, len(language.alphabet.symbols)):
        rows = steered(language, _patterned(language, part, rng), rng)
        words += [row[:length] for row, length in zip(rows, part, strict=True)]
    return words


def threshold_words(
    language: Language, lengths: Lengths, rng: np.random.Generator, shortest: int = 0
) -> list[Ids]:
    """Draw words that hold a threshold, each from ``shortest`` up to one of these lengths.

    Each word is given one comparison to watch. In each round it is grown anew from a position at
    which that last changed, and the new word is kept if it changes later, or more often. Half of
    the words are then cut just before or after the last change.
    """
    words: list[Ids] = []
    size = len(language.nodes) if isinstance(language, Program) else len(language.alphabet.symbols)
    for part in _parts(lengths, size):
        rows = steered(language, _patterned(language, part, rng), rng)
        positions, watched = np.arange(rows.shape[1]), rng.integers(2**31, size=len(part))
        last, score = _changes(language, rows, part, watched)
        for _ in range(_ROUNDS):
            kept = last * rng.choice([0, 0.5, 1, 1], len(part))
            regrown = np.where(positions < kept[:, None], rows, _patterned(language, part, rng))
            regrown = steered(language, regrown, rng)
            new_last, new_score = _changes(language, regrown, part, watched)
            better = new_score > score
            rows[better] = regrown[better]
            last[better], score[better] = new_last[better], new_score[better]
        cut = last - rng.integers(2, size=len(part))
        is_long_enough = cut >= np.maximum(shortest, part / 2)
        ends = np.where(is_long_enough & (rng.random(len(part)) < 0.5), cut, part)
        words += [row[:end] for row, end in zip(rows, ends, strict=True)]
    return words


def _parts(lengths: Lengths, size: int) -> list[Lengths]:
    """Split the lengths, rising, into parts that fit in memory with so many values a position."""
    cells = np.cumsum(np.sort(lengths) + 1) * (size + _SCRATCH)
    starts = np.flatnonzero(np.diff(cells // _CELLS)) + 1
    return np.split(np.sort(lengths), starts) if len(lengths) else []


def _patterned(language: Answerer, lengths: Lengths, rng: np.random.Generator) -> Ids:
    return patterned(len(lengths), max(1, lengths.max()), len(language.alphabet.symbols), rng)


def steered(language: Answerer, rows: Ids, rng: np.random.Generator) -> Ids:
    """Return the rows with each symbol that may not follow replaced by one that may, if any."""
    if language.predicts:
        for wanted, allowed in zip(rows.T, language.allowed_along(rows), strict=False):
            check_deadline()
            scores = np.where(allowed[:, :-1], 1 + rng.random((len(rows), allowed.shape[1] - 1)), 0)
            scores[np.arange(len(rows)), wanted] *= 2  # so that it wins if it is allowed
            wanted[:] = np.where(scores.any(axis=1), scores.argmax(axis=1), wanted)
    return rows


def _changes(
    language: Language, rows: Ids, lengths: Lengths, watched: NDArray[np.int64]
) -> tuple[Lengths, NDArray[np.float64]]:
    """Return, by word, how many symbols the last change takes, and a score for all the changes."""
    values = _signals(language, rows)
    own = values[watched % len(values), np.arange(len(rows))]
    read = np.arange(1, rows.shape[1] + 1)
    changed = (own != np.roll(own, 1, axis=1)) & (read > 1) & (read <= lengths[:, None])
    last = np.where(changed, read, 0).max(axis=1)
    return last, last + changed.sum(axis=1) / 2


def _signals(language: Language, rows: Ids) -> Truths:
    """Return the values that change at a threshold, as [signal, word, position]."""
    if isinstance(language, Automaton):
        live = language.following[language.following.any(axis=1)]
        varies = live.any(axis=0) & ~live.all(axis=0)
        return language.allowed(rows)[:, 1:, varies | ~varies.any()].transpose(2, 0, 1)
    nodes = [node for node in language.nodes if isinstance(node.op, Compare)] or [language.formula]
    lengths = np.tile(np.arange(rows.shape[1]) + 1, len(rows))
    values = Evaluator(language).read(rows.ravel(), lengths)
    return np.array([values[node].reshape(rows.shape) for node in nodes])

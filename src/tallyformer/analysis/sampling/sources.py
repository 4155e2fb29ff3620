"""Words from nothing: all of one length, random ones, and ones far from uniform."""

from __future__ import annotations

import numpy as np

from tallyformer.core.budget import check_deadline
from tallyformer.core.words import Ids

_PIECES = 4  # in a word, at most: enough for blocks such as a*b*a*b*
_MOTIF = 24  # symbols at most, which is about a random stretch
_MOTIF_LENGTHS = (1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, _MOTIF)  # runs and alternation first
_NOISE = (0, 0, 0, 0.02, 0.1, 0.3, 0.6)  # shares of a piece that are random: from pure to nearly so


def all_words(length: int, symbols: int) -> Ids:
    """Return every word of this length, as rows in the order of the alphabet."""
    powers = symbols ** np.arange(length - 1, -1, -1)
    return (np.arange(symbols**length)[:, None] // powers % symbols).astype(np.int32)


def random_word(width: int, length: int, rng: np.random.Generator) -> Ids:
    """Return a word whose symbols have nearly equal frequencies, or half the time random ones."""
    frequencies = rng.dirichlet(np.full(width, rng.choice([1, 100])))
    return np.array(rng.choice(width, length, p=frequencies), np.int32)


def patterned(count: int, length: int, symbols: int, rng: np.random.Generator) -> Ids:
    """Return rows that each have a few pieces, and in each piece a repeated motif with noise."""
    check_deadline()
    rows, positions = np.arange(count)[:, None], np.arange(length)
    cuts = rng.integers(length + 1, size=(count, _PIECES - 1))
    cuts[rng.random(cuts.shape) < 0.5] = length
    piece = (positions[:, None] >= cuts[:, None, :]).sum(axis=2)
    motifs = rng.integers(symbols, size=(count, _PIECES, _MOTIF))
    periods = rng.choice(_MOTIF_LENGTHS, (count, _PIECES))
    words = motifs[rows, piece, positions % periods[rows, piece]]
    noise = rng.choice(_NOISE, (count, _PIECES))
    is_noise = rng.random(words.shape) < noise[rows, piece]
    return np.asarray(np.where(is_noise, rng.integers(symbols, size=words.shape), words), np.int32)

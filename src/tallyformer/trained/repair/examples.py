"""The words on which a repair measures its margins, of three kinds. All come as `Pieces`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.core.runs import Runs
from tallyformer.core.words import Lengths, Truths
from tallyformer.trained.verify.cones import Counting
from tallyformer.trained.verify.long_words import LongWords, Pieces
from tallyformer.transformer.weights import Array

_SLOPE = 20  # over the length, the margin asked for at a tie, which has to shrink so
_GROWTH = 8  # of the parts into which a long run is cut
_MOST_PLACES = 64  # that stand for a long word; the few words that need more would slow their batch


class Examples(ABC):
    """This draws words of the language's prefixes, with the right answers."""

    batch: int
    """So many words are enough for one step of gradient descent."""
    has_ties = True
    """Whether one symbol more or less, among many of its kind, may change an answer."""

    def __init__(self, source: LongWords, shortest: int) -> None:
        self.source, self.shortest, self.rng = source, shortest, source.rng

    def drawn(self, longest: int, count: int) -> Pieces:
        """Return about so many words, asked about only up to this length."""
        pieces = self._drawn(longest, count)
        fits = (self.shortest <= pieces.lengths) & (pieces.lengths <= longest)
        return replace(pieces, asked=pieces.asked & fits)

    def targets(self, lengths: Lengths) -> Array:
        """Return the margin that is asked for after words of these lengths."""
        return np.minimum(1, _SLOPE / np.maximum(lengths if self.has_ties else 0 * lengths, 1))

    @abstractmethod
    def _drawn(self, longest: int, count: int) -> Pieces: ...

    @abstractmethod
    def of(self, words: Sequence[Runs]) -> Pieces:
        """Return these words in the same form."""


class ByCounts(Examples):
    """Where only the first block sees other places, a word is its counts and its last token."""

    batch = 256

    def __init__(self, source: LongWords, shortest: int) -> None:
        super().__init__(source, shortest)
        self.table = Counting(source.network, source.prefixes).table
        self.has_ties = not self.decide(most=int(self.table.bases.max()))

    def _drawn(self, longest: int, count: int) -> Pieces:
        """Return points of the cones. Each period comes a few times, or on any scale, or often."""
        rng, table = self.rng, self.table
        cones = rng.integers(len(table.bases), size=count)
        sizes = table.periods[cones].sum(axis=2)
        lengths = longest ** np.minimum(1, 1.5 * rng.random((count, 1)))
        room = np.maximum(0, lengths + table.markers - table.bases[cones].sum(1, keepdims=True))
        few, chance = rng.geometric(0.6, sizes.shape) - 1, rng.random(sizes.shape)
        multiples = np.choose(rng.integers(3, size=sizes.shape), [few, room**chance, room * chance])
        used = (multiples * sizes).sum(axis=1, keepdims=True)
        multiples = np.floor(multiples * np.minimum(1, room / np.maximum(used, 1)))
        longest_axis = np.arange(count), (rng.random(sizes.shape) * (sizes > 0)).argmax(axis=1)
        left = room[:, 0] - (multiples * sizes).sum(axis=1)
        multiples[longest_axis] += left // np.maximum(sizes[longest_axis], 1)
        counts = table.counts(cones, multiples.astype(np.int64))
        return self._pieces(table.lasts[cones], counts, table.wanted[cones])

    def of(self, words: Sequence[Runs]) -> Pieces:
        prefixes, network = self.source.prefixes, self.source.network
        symbols, counts = (
            prefixes.machine.symbols,
            np.ones((len(words), len(network.kinds[0])), int),
        )
        counts[:, :symbols], lasts = 0, np.full(len(words), symbols)
        for number, word in enumerate(words):
            for motif, repeats in word.runs:
                np.add.at(counts[number], list(motif), repeats)
                if network.reading.foreign.closing is None:
                    lasts[number] = motif[-1]
        wanted = np.array([prefixes.wanted(prefixes.machine.after(word)) for word in words])
        return self._pieces(lasts, counts, wanted)

    def _pieces(self, lasts: Lengths, counts: Lengths, wanted: Truths) -> Pieces:
        """Return each word as one place for each kind of token, and then its last token."""
        (tokens, places), (words, kinds) = self.source.network.kinds, counts.shape
        rows = np.column_stack([np.tile(np.arange(kinds), (words, 1)), lasts])
        times = np.tile(np.eye(kinds + 1), (words, 1, 1))
        times[:, -1] = np.pad(counts, ((0, 0), (0, 1)))
        asked = np.tile(np.arange(kinds + 1) == kinds, (words, 1))
        lengths = asked * (counts.sum(axis=1, keepdims=True) - self.table.markers)
        every = np.repeat(wanted[:, None], kinds + 1, axis=1)
        return Pieces(tokens[rows], places[rows], times, every, asked, lengths)

    def decide(self, most: float = np.inf) -> bool:
        """Return whether, on some short words, the last token and the counts tell the answer.

        A count above ``most`` is not told from that.
        """
        pieces = self.drawn(8 * int(self.table.bases.sum(axis=1).max()), 20 * self.batch)
        seen = np.column_stack([pieces.tokens[:, -1], np.minimum(pieces.times[:, -1], most)])
        answered = np.column_stack([seen, pieces.wanted[:, -1]])
        return len(np.unique(seen, axis=0)) == len(np.unique(answered, axis=0))


class ByRuns(Examples):
    """Without positions, a long run is close to a few places that each stand for many."""

    batch = 24

    def _drawn(self, longest: int, count: int) -> Pieces:
        lengths = longest ** np.minimum(1, self.rng.uniform(0.1, 1.5, count))
        pieces = self.of([self.source.drawn(int(length)) for length in lengths])
        return taken(pieces, np.arange(count), _MOST_PLACES)

    def of(self, words: Sequence[Runs]) -> Pieces:
        return self.source.pieces(words, _GROWTH)


class Whole(Examples):
    """With positions, every place of a word is run. The words are those that an audit draws."""

    batch = 16

    def __init__(self, source: LongWords, shortest: int, hard: HardWords) -> None:
        super().__init__(source, shortest)
        self.hard = hard

    def _drawn(self, longest: int, count: int) -> Pieces:
        hard = replace(self.hard, lengths=range(self.shortest, longest + 1))
        return self.of([Runs.spelling(word) for word in hard.draw(count, short=False).words])

    def of(self, words: Sequence[Runs]) -> Pieces:
        pieces = self.source.pieces(words, 1)
        places = np.broadcast_to(np.arange(pieces.tokens.shape[1]), pieces.tokens.shape)
        return replace(pieces, places=places.copy())


def taken(pieces: Pieces, words: Lengths, places: int | None = None) -> Pieces:
    """Return some of the words, each cut or filled up to so many places."""
    own = pieces.tokens.shape[1]
    kept = min(own, places or own)
    arrays = {name: array[words, :kept] for name, array in vars(pieces).items()}
    return Pieces(**arrays | {"times": arrays["times"][:, :, :kept]})


def joined(parts: Sequence[Pieces]) -> Pieces:
    """Return the words of all these. Short ones are filled up with places that are not asked."""
    size, arrays = max(part.tokens.shape[1] for part in parts), {}
    for name in vars(parts[0]):
        filled = []
        for part in parts:
            array, more = getattr(part, name), size - part.tokens.shape[1]
            widths = [(0, 0), (0, more), (0, more if name == "times" else 0)]
            filled.append(np.pad(array, widths[: array.ndim]))
        arrays[name] = np.concatenate(filled)
    is_filling = arrays["times"].sum(axis=2) == 0
    arrays["times"] += is_filling[..., None] * np.eye(size)  # a softmax needs something to see
    return Pieces(**arrays)

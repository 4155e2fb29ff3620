"""The words on which a repair measures its margins, of three kinds. All come as `Targets`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.core.runs import Runs
from tallyformer.core.words import Lengths, Truths
from tallyformer.trained.verify.cones import Counting
from tallyformer.trained.verify.long_words import LongWords, Pieces
from tallyformer.transformer.weights import Array

_SLOPE = 20  # over the length, the margin asked for at a tie, which has to shrink so
_CUSHION = 0.25  # the most that is asked away from ties, so that draws notice a narrow dip nearby
_JITTER = 0.02  # of each run's length, in words that are drawn near a known failure
_MOST_RUNS = 16  # in a failure that is varied; one with more has no long run to stretch
_GROWTH = 8  # of the parts into which a long run is cut
_MOST_PLACES = 64  # that stand for a long word; the few words that need more would slow their batch


@dataclass(frozen=True)
class Targets(Pieces):
    """These are some words, with the margin that is asked for at each place."""

    targets: Array


class Sampler(ABC):
    """This draws words of the language's prefixes, with the right answers."""

    batch: int
    """So many words are enough for one step of gradient descent."""
    has_ties = True
    """Whether one symbol more or less, among many of its kind, may change an answer."""

    def __init__(self, source: LongWords, shortest: int, failures: Sequence[Runs] = ()) -> None:
        self.source, self.shortest, self.rng = source, shortest, source.rng
        self.failures = failures
        """Words on which a model has failed so far. The list may grow."""

    def drawn(self, longest: int, count: int) -> Targets:
        """Return about so many words, with any failures and some like them, up to this length."""
        parts = [self._drawn(longest, count)]
        if known := [word for word in self.failures if len(word) <= longest]:
            plain = [word for word in reversed(known) if len(word.runs) <= _MOST_RUNS]
            near = [self._near(word, longest) for word in islice(cycle(plain), count // 16)]
            parts.append(self.of([*known, *near]))
        words = joined(parts)
        fits = (self.shortest <= words.lengths) & (words.lengths <= longest)
        return replace(words, asked=words.asked & fits)

    def _near(self, word: Runs, longest: int) -> Runs:
        """Return a longer word of about the same proportions, since a dip follows those."""
        scale = (longest / max(1, len(word))) ** self.rng.random()
        factors = scale * np.exp(_JITTER * self.rng.random() * self.rng.normal(size=len(word.runs)))
        pairs = zip(word.runs, factors, strict=True)
        runs = [(motif, int(k * factor) if k > 2 else k) for (motif, k), factor in pairs]
        return Runs.of(runs).prefix(longest)

    def _with_targets(self, pieces: Pieces, room: Lengths | int = 0) -> Targets:
        """Return the words with their targets. Each is at least ``room`` symbols from any tie."""
        lengths = np.maximum(pieces.lengths, 1)
        at_ties = np.minimum(1, _SLOPE / lengths) if self.has_ties else np.ones(lengths.shape)
        away = _CUSHION * np.minimum(1, _SLOPE * room / lengths)
        return Targets(**vars(pieces), targets=np.maximum(at_ties, away))

    @abstractmethod
    def _drawn(self, longest: int, count: int) -> Targets: ...

    @abstractmethod
    def of(self, words: Sequence[Runs]) -> Targets:
        """Return these words in the same form."""


class CountSampler(Sampler):
    """Where only the first block sees other places, a word is its counts and its last token."""

    batch = 256

    def __init__(self, source: LongWords, shortest: int, failures: Sequence[Runs] = ()) -> None:
        super().__init__(source, shortest, failures)
        self.table = Counting(source.network, source.prefixes).table
        self.has_ties = not self.decide(most=int(self.table.bases.max()))

    def _drawn(self, longest: int, count: int) -> Targets:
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
        to_a_face = np.where(sizes > 0, multiples, longest).min(axis=1, keepdims=True)
        pieces = self._pieces(table.lasts[cones], counts, table.wanted[cones])
        return self._with_targets(pieces, to_a_face * ((sizes > 0).sum(axis=1, keepdims=True) > 1))

    def of(self, words: Sequence[Runs]) -> Targets:
        prefixes, network = self.source.prefixes, self.source.network
        symbols = prefixes.machine.symbols
        counts = np.ones((len(words), len(network.kinds[0])), int)
        counts[:, :symbols], lasts = 0, np.full(len(words), symbols)
        for number, word in enumerate(words):
            for motif, repeats in word.runs:
                np.add.at(counts[number], list(motif), repeats)
                if not network.reading.is_closed:
                    lasts[number] = motif[-1]
        ends = [prefixes.machine.after(word) for word in words]
        pieces = self._pieces(lasts, counts, np.array([*map(prefixes.wanted, ends)]))
        is_asked = np.array([*map(prefixes.is_asked, ends)])
        return self._with_targets(replace(pieces, asked=pieces.asked & is_asked[:, None]))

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
        pieces = self._drawn(8 * int(self.table.bases.sum(axis=1).max()), 20 * self.batch)
        seen = np.column_stack([pieces.tokens[:, -1], np.minimum(pieces.times[:, -1], most)])
        answered = np.column_stack([seen, pieces.wanted[:, -1]])
        return len(np.unique(seen, axis=0)) == len(np.unique(answered, axis=0))


class RunSampler(Sampler):
    """Without positions, a long run is close to a few places that each stand for many."""

    batch = 24

    def _drawn(self, longest: int, count: int) -> Targets:
        lengths = longest ** np.minimum(1, self.rng.uniform(0.1, 1.5, count))
        pieces = self.of([self.source.drawn(int(length)) for length in lengths])
        return taken(pieces, np.arange(count), _MOST_PLACES)

    def of(self, words: Sequence[Runs]) -> Targets:
        return self._with_targets(self.source.pieces(words, _GROWTH))


class WholeSampler(Sampler):
    """With positions, every place of a word is run. The words are those that an audit draws."""

    batch = 16

    def __init__(
        self, source: LongWords, shortest: int, failures: Sequence[Runs], hard: HardWords
    ) -> None:
        super().__init__(source, shortest, failures)
        self.hard = hard

    def _drawn(self, longest: int, count: int) -> Targets:
        hard = replace(self.hard, lengths=range(self.shortest, longest + 1))
        return self.of([Runs.spelling(word) for word in hard.draw(count, short=False).words])

    def of(self, words: Sequence[Runs]) -> Targets:
        pieces = self.source.pieces(words, 1)
        places = np.broadcast_to(np.arange(pieces.tokens.shape[1]), pieces.tokens.shape)
        return self._with_targets(replace(pieces, places=places.copy()))


def taken(pieces: Targets, words: Lengths, places: int | None = None) -> Targets:
    """Return some of the words, each cut to at most so many places."""
    own = pieces.tokens.shape[1]
    kept = min(own, places or own)
    arrays = {name: array[words, :kept] for name, array in vars(pieces).items()}
    return Targets(**arrays | {"times": arrays["times"][:, :, :kept]})


def joined(parts: Sequence[Targets]) -> Targets:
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
    return Targets(**arrays)

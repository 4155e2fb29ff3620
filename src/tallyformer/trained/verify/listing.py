"""Running a model on the words of a graph one by one: on all of them, or on the closest calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.runtime.cached import Cache, Continued
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.pass_error import Sizes, margin_errors
from tallyformer.trained.verify.word_graph import NOWHERE, Layer, WordGraph
from tallyformer.transformer.weights import Array, Norm

Caches = Callable[[Lengths], Cache]

_CACHE_BYTES = 2_000_000  # for the words that are extended at once, to stay in the processor's
_BEAM_BYTES = 100_000_000
_ASKED = 1024  # words that another kind of model is given at once


@dataclass(frozen=True)
class Words:
    """Some words of one length."""

    rows: Ids
    vertices: Lengths
    margins: Array
    """Positive where the model is right. Without logits they are infinite."""
    caches: Caches


class Runner(Protocol):
    def start(self, layer: Layer) -> Words:
        """Return the empty word."""

    def extended(self, words: Words, chosen: Lengths, layer: Layer, *, asks: bool) -> Words:
        """Return the chosen words with each symbol that may follow. Margins matter if it asks."""

    def room(self, length: int, size: int) -> int:
        """Return how many words of this length can be extended in so many bytes."""

    def work(self, words: Words) -> float:
        """Return about how many seconds these words were worth."""

    def errors(self) -> tuple[float, float]:
        """Return the margins that show a word right: in real arithmetic, and as it was run."""


def every_word(runner: Runner, graph: WordGraph, lengths: Callable[[], range]) -> Iterator[Words]:
    """Give all the words of the lengths, depth first. The lengths may lose their end meanwhile."""
    pending: list[tuple[Words, Lengths]] = []
    words = runner.start(graph[0])
    while True:
        length, count = words.rows.shape[1], len(words.rows)
        if length in lengths():
            yield words
        if count:
            size = runner.room(length, _CACHE_BYTES)
            parts = np.split(np.arange(count), range(size, count, size))
            pending += [(words, part) for part in parts]
        while pending and pending[-1][0].rows.shape[1] + 1 >= lengths().stop:
            pending.pop()
        if not pending:
            return
        words, chosen = pending.pop()
        length = words.rows.shape[1] + 1
        words = runner.extended(words, chosen, graph[length], asks=length in lengths())


def closest_calls(
    runner: Runner, graph: WordGraph, width: int, rng: np.random.Generator
) -> Iterator[Words]:
    """Give words of each length in turn, by a beam search for small margins.

    Each vertex keeps its share of the beam, since a margin may be small only in a later state. A
    part of that share is drawn at random, since it may also be small only after a long build-up.
    """
    words = runner.start(graph[0])
    for length in range(1, graph.scope.lengths.stop):
        yield words
        if not (count := len(words.rows)):
            return
        luck = rng.random(count)
        order = np.lexsort([np.where(luck < 0.05, -np.inf, words.margins), words.vertices])
        ranks = np.arange(count) - np.searchsorted(words.vertices[order], words.vertices[order])
        chosen = order[np.argsort(ranks + luck)][: min(width, runner.room(length, _BEAM_BYTES))]
        words = runner.extended(words, chosen, graph[length], asks=True)
    yield words


def _children(words: Words, chosen: Lengths, layer: Layer) -> tuple[Truths, Ids, Lengths]:
    """Return which symbols may follow each chosen word, the longer words, and their vertices."""
    moves = layer.moves[words.vertices[chosen]]
    sources, symbols = np.nonzero(goes_on := moves != NOWHERE)
    rows = np.column_stack([words.rows[chosen[sources]], symbols.astype(np.int32)])
    return goes_on, rows, moves[goes_on]


class ByAsking:
    """Any model, which is asked about whole words as an audit asks it."""

    def __init__(self, found: Findings, seconds_a_symbol: float) -> None:
        self.judge, self.prompts = found.judge, found.prompts
        self.seconds_a_symbol = seconds_a_symbol

    def work(self, words: Words) -> float:
        return 1e-3 + words.rows.size * self.seconds_a_symbol

    def errors(self) -> tuple[float, float]:
        return math.inf, 0

    def start(self, layer: Layer) -> Words:
        return self._asked(np.zeros((1, 0), np.int32), np.zeros(1, np.int64), layer, asks=True)

    def extended(self, words: Words, chosen: Lengths, layer: Layer, *, asks: bool) -> Words:
        return self._asked(*_children(words, chosen, layer)[1:], layer, asks=asks)

    def room(self, length: int, size: int) -> int:
        return max(1, _ASKED // len(self.judge.model.alphabet.symbols))

    def _asked(self, rows: Ids, vertices: Lengths, layer: Layer, *, asks: bool) -> Words:
        asked, margins = layer.asked[vertices] & asks, np.full(len(rows), np.inf)
        if (separator := self.judge.model.separator) is not None:  # only members have an answer
            asked &= (rows == separator).any(axis=1)
            asked[asked] = self.judge.language.verdicts(list(rows[asked]))
            self.prompts[rows.shape[1]] += int(asked.sum())
        if asked.any():
            margins[asked] = np.where(self.judge.faults(list(rows[asked])) < 0, np.inf, -np.inf)
        return Words(rows, vertices, margins, lambda _: {})


class _Measured(Continued):
    """This also notes the sizes from which `pass_error` derives the error of the pass."""

    def __init__(self, sizes: Sizes, endings: Ids, place: int, before: Cache) -> None:
        super().__init__(endings, place, before)
        self.sizes, sizes.places = sizes, max(sizes.places, place + endings.shape[2])

    def keep(self, name: str, x: Array) -> Array:
        if name.endswith(("query", "key", "value", "gate", "norm2", "final_norm")):
            self.sizes.note(name, x)
        return x

    def normalise(self, name: str, norm: Norm, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True) if norm.kind == "layer" else x
        divisors = np.sqrt((x * x).mean(-1, keepdims=True) + norm.epsilon)
        self.sizes.note_divisors(name, divisors)
        scaled = x / divisors * norm.weight
        return np.asarray(scaled if norm.bias is None else scaled + norm.bias)

    def normalise_heads(self, norm: Norm, x: Array) -> Array:
        return self.normalise("heads", norm, x.reshape(-1, len(norm.weight))).reshape(x.shape)


class BySharing:
    """A network in float64, where all the words with one prefix share its keys and values."""

    def __init__(self, network: Network) -> None:
        self.network, self.reading = network, network.reading
        self.sizes = Sizes()
        self.seconds_a_symbol = 4e-6 + 3e-10 * network.size

    def work(self, words: Words) -> float:
        model = self.network.model
        attention = 8e-9 * words.rows.size * model.width * len(model.blocks)
        return 6e-4 + len(words.rows) * self.seconds_a_symbol + attention

    def errors(self) -> tuple[float, float]:
        whole, by_block = margin_errors(self.network, self.sizes)
        return whole, 0 if self.reading.is_compiled else by_block

    def start(self, layer: Layer) -> Words:
        rows, vertices = np.zeros((1, 0), np.int32), np.zeros(1, np.int64)
        if not (tokens := self.reading.tokens(rows)).size:
            return Words(rows, vertices, np.full(1, np.inf), lambda _: {})
        step = _Measured(self.sizes, tokens[None], 0, {})
        margins = self.network.margins(step.last_logits(self.network.model)[0], layer.wanted)
        has_start = self.reading.has_start
        return Words(rows, vertices, margins, lambda k: step.cache(k, k) if has_start else {})

    def extended(self, words: Words, chosen: Lengths, layer: Layer, *, asks: bool) -> Words:
        goes_on, rows, vertices = _children(words, chosen, layer)
        endings = [[token, *self.reading.ending] for token in self.reading.foreign.symbols]
        place = words.rows.shape[1] + self.reading.has_start
        every = np.tile(endings, (len(chosen), 1, 1))
        step = _Measured(self.sizes, every, place, words.caches(chosen))
        logits = step.last_logits(self.network.model)[goes_on]
        margins = self.network.margins(logits, layer.wanted[vertices])
        sources, symbols = np.nonzero(goes_on)
        return Words(rows, vertices, margins, lambda k: step.cache(sources[k], symbols[k]))

    def room(self, length: int, size: int) -> int:
        model, symbols = self.network.model, len(self.reading.foreign.symbols)
        return max(1, size // (16 * model.width * len(model.blocks) * (length + 4 * symbols)))

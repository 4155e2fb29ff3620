"""The forward pass on many words at once, for models that need ordinary attention."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.budget import Meter, check_deadline
from tallyformer.core.words import Ids, numbers_by_length
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Acceptor,
    Activation,
    Array,
    Attention,
    Greedy,
    Linear,
    Norm,
    PositionEmbedding,
    Threshold,
    Transformer,
)
from tallyformer.transformer.wiring import Arithmetic, verdict

Verdicts = NDArray[np.bool_]

_PLACES = 1024  # read at once, so that activations stay in the processor's cache
_QUERIES = 64  # scored at once; a causal head skips the keys that follow them all


def groups(acceptor: Acceptor, words: Sequence[Ids]) -> Iterator[tuple[list[int], Ids]]:
    """Yield the numbers of some words of one length, and their tokens, [words, places]."""
    for length, numbers in numbers_by_length(words).items():
        size = 1 + _PLACES // (length + 1)
        for start in range(0, len(numbers), size):
            group = numbers[start : start + size]
            yield group, np.array([acceptor.tokens(words[number]) for number in group])


def decide(acceptor: Acceptor, tokens: Ids, meter: Meter | None = None) -> Verdicts:
    if not tokens.size:
        return np.zeros(len(tokens), bool)
    run = Batched(tokens, meter)
    return verdict(acceptor.rule, run, run.logits(acceptor.transformer))


def by_head(layer: Attention, x: Array) -> Array:
    """Return queries, keys or values as [words, heads, places, head_dim]."""
    return x.reshape(*x.shape[:2], layer.heads, layer.head_dim).swapaxes(1, 2)


def side_by_side(x: Array) -> Array:
    """Return the heads of `by_head` as one vector at each place again."""
    words, heads, places, head_dim = x.shape
    return x.swapaxes(1, 2).reshape(words, places, heads * head_dim)


class Batched(Arithmetic[Array]):
    """This runs words of one length side by side. Arrays are [words, places, width]."""

    def __init__(self, tokens: Ids, meter: Meter | None = None) -> None:
        self.tokens, self.place, self.meter = tokens, np.arange(tokens.shape[1]), meter

    def logits(self, model: Transformer) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            _, logits = self.forward(model)
        dense.require_numbers(logits)
        return logits

    def embed(self, table: Array) -> Array:
        return table[self.tokens]

    def position(self, term: PositionEmbedding) -> Array:
        return dense.position(term, len(self.place))

    def add(self, x: Array, y: Array) -> Array:
        return x + y

    def multiply(self, x: Array, y: Array) -> Array:
        return x * y

    def activate(self, kind: Activation, x: Array) -> Array:
        return dense.activate(kind, x)

    def apply(self, linear: Linear, x: Array) -> Array:
        return dense.apply(linear, x.reshape(-1, x.shape[-1])).reshape(*x.shape[:2], -1)

    def normalise(self, name: str, norm: Norm, x: Array) -> Array:
        return dense.normalise(norm, x)

    def normalise_heads(self, norm: Norm, x: Array) -> Array:
        return dense.normalise(norm, x.reshape(-1, len(norm.weight))).reshape(x.shape)

    def rotate(self, name: str, layer: Attention, x: Array) -> Array:
        return side_by_side(dense.rotate(layer, by_head(layer, x), self.place))

    def scale(self, factor: float, query: Array) -> Array:
        return query * factor

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        q, k, v = (by_head(layer, x) for x in (query, key, value))
        mixed, mask = np.empty(v.shape, v.dtype), layer.mask
        for start in range(0, len(self.place), _QUERIES):
            check_deadline()
            if self.meter:
                self.meter.spend()
            own = slice(start, start + _QUERIES)
            seen = slice(own.stop if mask.causal else None)
            scores = k[:, :, seen] @ q[:, :, own].swapaxes(2, 3)  # [words, heads, keys, queries]
            if mask.causal:
                doubtful = own if mask.window is None else seen
                sees = mask.sees(self.place[own], self.place[doubtful])
                scores[:, :, doubtful] += np.where(sees.T, 0, -np.inf).astype(scores.dtype)
            scores -= scores.max(axis=2, keepdims=True)
            weights = np.exp(scores, out=scores).swapaxes(2, 3)
            totals = weights @ np.ones((weights.shape[-1], 1), weights.dtype)
            mixed[:, :, own] = weights @ v[:, :, seen] / totals
        return side_by_side(mixed)

    def above(self, logits: Array, token: int, rival: int, place: int = -1) -> Verdicts:
        return np.asarray(logits[:, place, token] > logits[:, place, rival])

    def symbols_above(self, logits: Array, rival: int) -> Verdicts:
        chosen = np.take_along_axis(logits[:, :-1], self.tokens[:, 1:, None], axis=2)
        return np.asarray(np.all(chosen[:, :, 0] > logits[:, :-1, rival], axis=1))

    def both(self, first: Verdicts, second: Verdicts) -> Verdicts:
        return first & second

    def continues(self, logits: Array, rule: Threshold | Greedy) -> Verdicts:
        following = np.pad(self.tokens[:, 1:], ((0, 0), (0, 1)), constant_values=rule.end)
        held = np.take_along_axis(dense.allowed(rule, logits), following[:, :, None], 2)[:, :, 0]
        if isinstance(rule, Threshold):
            return np.asarray(held.all(axis=1))
        answering = np.logical_or.accumulate(self.tokens == rule.separator, axis=1)
        return np.asarray(answering[:, -1] & (held | ~answering).all(axis=1))

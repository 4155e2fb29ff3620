"""The forward pass of a model without positions, where one place stands for many equal ones.

In the first block that is exact, since equal tokens have equal keys and values there. So a long
word costs no more than a short one.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tallyformer.core.words import Ids, Lengths
from tallyformer.runtime.batched import Batched, by_head, side_by_side
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Attention, PositionEmbedding, Transformer
from tallyformer.transformer.wiring import named_steps

_PLACES = 4096  # of a long word, that are read at once


class Weighted(Batched):
    """``times`` is [word, query, key]: how often each query sees each of the first places."""

    def __init__(self, tokens: Ids, places: Lengths, times: Array) -> None:
        super().__init__(tokens)
        self.place, self.times = np.minimum(places, 1), times

    def position(self, term: PositionEmbedding) -> Array:
        return dense.position(term, 2)[self.place]

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        times = self.times[:, None].astype(value.dtype)
        k, v = (by_head(layer, x[:, : times.shape[-1]]) for x in (key, value))
        scores = np.where(times > 0, by_head(layer, query) @ k.swapaxes(2, 3), -np.inf)
        weights = times * np.exp(scores - scores.max(axis=3, keepdims=True))
        return side_by_side(weights @ v / weights.sum(axis=3, keepdims=True))


class ByCounts(Weighted):
    """This runs some queries, each after its own counts of some kinds of token.

    ``kinds`` are the tokens with a place for each. The queries come after them in the one word.
    """

    def __init__(self, kinds: tuple[Ids, Lengths], lasts: Lengths, counts: Array | Lengths) -> None:
        tokens, places = kinds
        rows = np.append(np.arange(len(tokens)), lasts)
        times: Array = np.concatenate([np.eye(len(tokens)), counts]).astype(float)
        super().__init__(tokens[rows][None], places[rows], times[None])
        self.queries = np.s_[0, len(tokens) :]


class _Recording(ByCounts):
    """This keeps the second block's queries, keys and values, or puts in a given output there."""

    mixed: Array | None = None

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        if name != "block1":
            return super().mix(name, layer, query, key, value)
        first = self.queries[1].start
        self.seen = [by_head(layer, x[:, first:])[0] for x in (query, key, value)]
        return value if self.mixed is None else np.broadcast_to(self.mixed, value.shape)


def last_logits(
    model: Transformer, kinds: tuple[Ids, Lengths], word: Lengths
) -> Iterator[Array | None]:
    """Yield None after each part of the work, and at last the logits at the word's last place.

    The word is given by its kinds of token. Only the first two blocks' heads may see other places.
    Then the time is linear in the length, and the memory constant.
    """
    steps = named_steps(0, model.blocks[0].steps) + named_steps(1, model.blocks[1].steps)[:1]
    unit = np.eye(len(kinds[0]))
    final = _Recording(kinds, word[-1:], np.bincount(word, minlength=len(unit))[None])
    final.through(steps, final.embedded(model))
    query, before = final.seen[0], np.zeros(len(unit))  # [head, 1, head_dim]
    total, mean = np.zeros_like(query[..., :1]), np.zeros_like(query)
    top = np.full_like(total, -np.inf)  # the highest score so far
    for start in range(0, len(word), _PLACES):
        own = word[start : start + _PLACES]
        counts = before + np.cumsum(unit[own], axis=0)
        run, before = _Recording(kinds, own, counts), counts[-1]
        run.through(steps, run.embedded(model))
        scores = query @ run.seen[1].swapaxes(1, 2)
        old, top = top, np.maximum(top, scores.max(axis=2, keepdims=True))
        weights, kept = np.exp(scores - top), np.exp(old - top)
        total = total * kept + weights.sum(axis=2, keepdims=True)
        mean = mean * kept + weights @ run.seen[2]
        yield None
    final.mixed = (mean / total).ravel()
    yield final.logits(model)[0, -1]

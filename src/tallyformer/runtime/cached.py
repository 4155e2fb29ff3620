"""The forward pass over a few more tokens, with the keys and values of the earlier ones kept."""

from __future__ import annotations

import numpy as np

from tallyformer.core.words import Ids, Lengths
from tallyformer.runtime.batched import Batched, by_head, side_by_side
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Attention, PositionEmbedding, Transformer

Cache = dict[str, tuple[Array, Array]]
"""By block, the keys and the values of some words, each as [word, head, place, head_dim]."""


class Continued(Batched):
    """The pass over each of some endings, after each of some words that were read before.

    The endings are [word, ending, token], and start at ``place``. They lie side by side as places,
    and each sees only the word and its own tokens.
    """

    def __init__(self, endings: Ids, place: int, before: Cache) -> None:
        words, count, self._length = endings.shape
        super().__init__(endings.reshape(words, count * self._length))
        self.place = np.tile(place + np.arange(self._length), count)
        ending = np.repeat(np.arange(count), self._length)
        self._same_ending = ending[:, None] == ending
        self._before, self._own = before, Cache()

    def last_logits(self, model: Transformer) -> Array:
        """Return [word, ending, token]."""
        return self.logits(model)[:, self._length - 1 :: self._length]

    def cache(self, words: Lengths, endings: Lengths) -> Cache:
        """Return the cache of these words, each with the first token of one of the endings."""

        def longer(old: Array, own: Array) -> Array:
            return np.concatenate([old[words], own[words, :, endings * self._length, None]], axis=2)

        return {
            name: (longer(self._before[name][0], keys), longer(self._before[name][1], values))
            for name, (keys, values) in self._own.items()
        }

    def position(self, term: PositionEmbedding) -> Array:
        return dense.position(term, self.place[-1] + 1)[self.place]

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        q, k, v = (by_head(layer, x) for x in (query, key, value))
        self._own[name] = k, v
        keys, values = self._before.setdefault(name, (k[:, :, :0], v[:, :, :0]))
        scores = np.concatenate([q @ keys.swapaxes(2, 3), q @ k.swapaxes(2, 3)], axis=3)
        sees = layer.mask.sees(self.place, np.append(np.arange(keys.shape[2]), self.place))
        sees[:, keys.shape[2] :] &= self._same_ending
        scores += np.where(sees, 0, -np.inf)
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        earlier, later = np.split(weights, [keys.shape[2]], axis=3)
        return side_by_side((earlier @ values + later @ v) / weights.sum(axis=3, keepdims=True))

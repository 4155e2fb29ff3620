"""The forward pass on zonotopes, but for attention, which depends on the set of words."""

from __future__ import annotations

import math
from abc import ABC

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.trained.verify import float32, zonotopes
from tallyformer.trained.verify.activations import activate
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.zonotopes import LIBRARY, Zonotope, allowance, upward
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Activation,
    Array,
    Attention,
    Greedy,
    Labels,
    Linear,
    Norm,
    PositionEmbedding,
    Threshold,
)
from tallyformer.transformer.wiring import Arithmetic

_NEGLIGIBLE = 1e-3  # of a zonotope's reach: less slack than this is not worth a generator


class OnZonotopes(Arithmetic[Zonotope], ABC):
    """A value holds an activation for each of some tokens, at its place, over some set of words."""

    lacks = ("attention that looks both ways", "positions relative to the length")
    title = "an enclosure"

    def __init__(self, network: Network, tokens: Ids, places: Lengths, in_float32: bool) -> None:
        self.network, self.tokens, self.places = network, tokens, places
        self.in_float32 = in_float32
        """Whether the zonotopes also hold what a float32 pass computes."""
        self.promotes = True
        """Whether slack becomes generators, which is tighter and slower."""

    def embed(self, table: Array) -> Zonotope:
        return self._rounded(Zonotope.point(table[self.tokens]))

    def position(self, term: PositionEmbedding) -> Zonotope:
        added = dense.position(term, int(self.places.max()) + 1)[self.places]
        return self._rounded(Zonotope.point(added).widened(allowance(abs(added))), 3)

    def add(self, x: Zonotope, y: Zonotope) -> Zonotope:
        total = zonotopes.add(x, y)
        return total.widened(float32.error(x.size + y.size, 2)) if self.in_float32 else total

    def multiply(self, x: Zonotope, y: Zonotope) -> Zonotope:
        return self._rounded(zonotopes.multiply(x, y))

    def activate(self, kind: Activation, x: Zonotope) -> Zonotope:
        y = activate(kind, x)
        return y.widened(float32.of_activation(kind, x.size)) if self.in_float32 else y

    def apply(self, linear: Linear, x: Zonotope) -> Zonotope:
        y = zonotopes.apply(linear, self._promoted(x))
        return y.widened(float32.of_linear(linear, x.size)) if self.in_float32 else y

    def normalise(self, name: str, norm: Norm, x: Zonotope) -> Zonotope:
        y, least_divisor = zonotopes.normalise(norm, x)
        if not self.in_float32:
            return y
        least_divisor = np.maximum(least_divisor, math.sqrt(norm.epsilon))
        return y.widened(float32.of_norm(norm, x.size, y.size, least_divisor))

    def normalise_heads(self, norm: Norm, x: Zonotope) -> Zonotope:
        size = len(norm.weight)
        heads = (x.columns(slice(start, start + size)) for start in range(0, x.size.shape[1], size))
        return zonotopes.side_by_side([self.normalise("", norm, head) for head in heads])

    def rotate(self, name: str, layer: Attention, x: Zonotope) -> Zonotope:
        """Turn each pair. All the tokens are at one place, since the model has positions."""
        assert layer.rotary is not None and (self.places == self.places[0]).all()
        pairs = len(layer.rotary)
        angles = np.zeros((layer.heads, layer.head_dim))
        angles[:, : 2 * pairs] = self.places[0] * np.append(-layer.rotary, layer.rotary)
        partners = np.arange(angles.size).reshape(angles.shape)
        partners[:, : 2 * pairs] = np.roll(partners[:, : 2 * pairs], pairs, axis=1)
        y = zonotopes.rotate(x, angles.ravel(), partners.ravel())
        if not self.in_float32:
            return y
        return y.widened(float32.of_rotation(x.size + x.size[:, partners.ravel()], angles.ravel()))

    def scale(self, factor: float, query: Zonotope) -> Zonotope:
        """Scale the queries. What float32 adds here is counted with the scores."""
        slack = upward(query.slack * abs(factor)) + allowance(query.size * abs(factor))
        return Zonotope(query.centre * factor, query.generators * factor, slack, query.lots)

    def constant_mean(self, value: Zonotope, keys: Lengths) -> Zonotope:
        """Return the output of a head whose values are all the same, or that nothing reads."""
        if not self.in_float32:
            return value
        return value.widened(2 * value.reach).widened(float32.of_mean(value.size, keys[:, None]))

    def first_keys_and_values(self) -> tuple[Zonotope, Zonotope]:
        """Return the first block's keys and values for each kind of token, without positions."""
        known = self.network.first_block
        if self.in_float32 not in known:
            run = _UpToMix(self.network, *self.network.kinds, self.in_float32)
            run.through(self.network.steps[:1], run.embedded(self.network.model))
            known[self.in_float32] = run.keys_and_values
        return known[self.in_float32]

    def margins(self, logits: Zonotope, wanted: Truths) -> tuple[Array, Array]:
        """Return a lower and an upper bound on each margin. One that is no number says nothing."""
        is_tagger = isinstance(self.network.reading.rule, Labels)
        low, high = self._over_label(logits, wanted) if is_tagger else self._leads(logits)
        lower = np.where(wanted, low, -high).min(axis=1)
        upper = np.where(wanted, high, -low).min(axis=1)
        lower[~np.isfinite(lower)] = -np.inf
        upper[np.isnan(upper)] = np.inf
        return lower, upper

    def _over_label(self, logits: Zonotope, wanted: Truths) -> tuple[Array, Array]:
        """Return bounds on how far each wrong label's logit is above the right one's."""
        labels = np.eye(logits.centre.shape[1])[self.network.reading.columns]
        low, high = np.empty((2, *wanted.shape))
        for due in np.flatnonzero(wanted.any(axis=0)):
            own = np.flatnonzero(wanted[:, due])
            y = zonotopes.apply(Linear(labels - labels[due]), logits[own])
            low[own], high[own] = y.centre - y.radius, y.centre + y.radius
        return np.where(wanted, np.inf, low), np.where(wanted, np.inf, high)

    def _leads(self, logits: Zonotope) -> tuple[Array, Array]:
        """Return bounds on how far each answer's logit is above the level that it must pass."""
        rule, columns = self.network.reading.rule, self.network.reading.columns
        assert not isinstance(rule, Labels | Greedy)
        tokens = np.eye(logits.centre.shape[1])

        def bounds(weight: Array) -> tuple[Array, Array]:
            y = zonotopes.apply(Linear(weight), logits)
            return y.centre - y.radius, y.centre + y.radius

        if not isinstance(rule, Threshold):
            return bounds(tokens[columns] - tokens[rule.reject])
        if rule.probability is None:
            return bounds(tokens[columns])
        # A token's probability is 1 / Σ exp(rival's logit − its own), over all tokens as rivals.
        level = math.log(rule.probability)
        lows, highs = np.stack([bounds(tokens - tokens[column]) for column in columns], axis=2)
        low, high = (-np.logaddexp.reduce(y, axis=2) - level for y in (highs, lows))
        error = allowance(1 + abs(low) + abs(high) - level, LIBRARY * len(tokens))
        if self.in_float32:
            largest = logits.size.max(axis=1, keepdims=True)
            error += float32.error(1 + 2 * largest - level, len(tokens) + LIBRARY)
        return low - error, high + error

    def _promoted(self, x: Zonotope) -> Zonotope:
        if not self.promotes:
            return x
        reach = x.reach.max(axis=1, keepdims=True)
        matters = x.slack > _NEGLIGIBLE * reach * np.minimum(1, 10 * reach)
        return zonotopes.promoted(x, int(matters.sum(axis=1).max(initial=0)))

    def _rounded(self, x: Zonotope, roundings: int = 1) -> Zonotope:
        return x.widened(float32.error(x.size, roundings)) if self.in_float32 else x


class _UpToMix(OnZonotopes):
    """This keeps what `mix` is given. Nothing that it computes after that is used."""

    def mix(
        self, name: str, layer: Attention, query: Zonotope, key: Zonotope, value: Zonotope
    ) -> Zonotope:
        self.keys_and_values = key, value
        return value

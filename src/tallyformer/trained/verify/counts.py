"""What a first block's heads can give, over all the words whose counts lie in a box.

Without positions, a key and a value in the first block depend on the token alone. So a head gives
``Σ c·w·v / Σ c·w`` over the kinds of token, where c is how often one has come, and w is the
exponential of its score. Scaling all the counts alike changes nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallyformer.core.words import Lengths
from tallyformer.trained.verify import float32, zonotopes
from tallyformer.trained.verify.zonotopes import (
    LIBRARY,
    UNDERFLOW,
    Lot,
    Zonotope,
    allowance,
    upward,
)
from tallyformer.transformer.weights import Array, Attention

_TOGETHER = 1.5  # generators that the heads share are worth this much more length than their own


@dataclass(frozen=True)
class Counts:
    """For each of some boxes, the counts ``Σ zᵢ·stepᵢ`` with each zᵢ between two bounds.

    No bound and no step is negative. The counts need only be in proportion to a word's own.
    """

    steps: Array  # [box, axis, kind of token]
    low: Array  # [box, axis]
    high: Array
    places: Lengths
    """[box, 1]: the most tokens in one of its words."""

    def __getitem__(self, which: Any) -> Counts:
        return Counts(self.steps[which], self.low[which], self.high[which], self.places[which])


def attended(
    layer: Attention,
    counts: Counts,
    query: Zonotope,
    keys: Zonotope,
    values: Zonotope,
    in_float32: bool,
) -> Zonotope:
    """Return the heads' outputs for each box. There is a key and a value for each kind of token."""
    box = _Box(counts)
    heads = [
        _head(box, query.columns(own), keys.columns(own), values.columns(own), in_float32)
        for own in map(layer.columns, range(layer.heads))
    ]
    return zonotopes.side_by_side(heads)


class _Box:
    """The counts as a zonotope, ``centre + Σ eᵢ·moveᵢ``, and each count's least and most."""

    def __init__(self, counts: Counts) -> None:
        low, high, steps = counts.low[..., None], counts.high[..., None], counts.steps
        self.places, self.axes = counts.places, steps.shape[1]
        self.least, self.most = (low * steps).sum(1), (high * steps).sum(1)
        self.centre = (self.least + self.most) / 2
        is_wide = (counts.high > counts.low).any(axis=0)
        self.moves = ((high - low) / 2 * steps)[:, is_wide]  # [box, axis, kind]
        self.lot = Lot(self.moves.shape[1])


def _head(
    box: _Box, query: Zonotope, keys: Zonotope, values: Zonotope, in_float32: bool
) -> Zonotope:
    """Return one head's output: that with the middle weights and values, and what they leave out.

    If each weight is off by a factor of at most exp(doubt), a token's share a of the attention is
    off by at most ``a·(1 − a)·(exp(2·doubt) − 1)``. The shares add up to 1, so that moves the
    output along the values' differences from any one of them.
    """
    weights, doubt = _weights(box, query, keys, in_float32)
    least, most = box.least * weights, box.most * weights  # each kind's part of the total weight
    others = 1 - np.eye(weights.shape[1])
    terms = box.axes + weights.shape[1]
    low = least / (least + most @ others) * (1 - allowance(np.ones(1), 2 * terms))
    high = most / (most + least @ others) * (1 + allowance(np.ones(1), 2 * terms))
    widest = (high - low + high * (1 - low)).argmax(axis=1)
    differences = values.centre - values.centre[widest, None]  # [box, kind, head_dim]
    drift = upward(np.minimum(np.minimum(high, 1 - low + 1e-15), 0.25) * np.expm1(2 * doubt))

    # One enclosure takes each share alone. The other is tighter in a narrow box.
    centre = values.centre[widest] + (((low + high) / 2)[..., None] * differences).sum(1)
    spread = (high - low) / 2
    point, shared, own = _linearised(box, weights, values.centre, least.sum(1), most.sum(1))
    apart = (spread * np.linalg.norm(differences, axis=2)).sum(1)
    is_narrow = np.linalg.norm(abs(shared) + abs(own), axis=2).sum(1) <= _TOGETHER * apart
    is_narrow = is_narrow[:, None]
    centre, spread = np.where(is_narrow, point, centre), np.where(is_narrow, 0, spread)
    shared, own = (np.where(is_narrow[..., None], x, 0) for x in (shared, own))

    # The counts, the weights and the sums above are all rounded, by a few steps for each term.
    stretch = np.where(is_narrow, most.sum(1, keepdims=True) / least.sum(1, keepdims=True), 1)
    slack = allowance(stretch * values.size.max(axis=0), 4 * terms)
    shares = np.minimum(high + drift, 1)
    slack += upward(np.minimum(shares @ values.reach, values.reach.max(axis=0)))
    if in_float32:
        mean_size = np.minimum(shares @ values.size, values.size.max(axis=0))
        slack += float32.of_mean(upward(mean_size), box.places)
    by_share = (spread + drift)[..., None] * differences
    is_slight = (abs(by_share) <= 1e3 * slack[:, None]).all() and not in_float32
    if is_slight:
        slack = upward(slack + abs(by_share).sum(1))
    result = Zonotope(centre, shared, slack, (box.lot,)).extended(own)
    return result if is_slight else result.extended(by_share)


def _weights(box: _Box, query: Zonotope, keys: Zonotope, in_float32: bool) -> tuple[Array, Array]:
    """Return a weight for each box and kind, and how far the true ones' logarithms can be off.

    A weight that is too small for a float64 is taken as `UNDERFLOW`. That is harmless only while
    a heavier token is sure to be there, so otherwise the doubt is infinite.
    """
    occurs, head_dim = box.most > 0, keys.centre.shape[1]
    scores = np.where(occurs, query.centre @ keys.centre.T, -np.inf)
    weights = np.maximum(np.exp(scores - scores.max(axis=1, keepdims=True)), UNDERFLOW)
    products = np.where(occurs, query.size @ keys.size.T, 0).max(axis=1, keepdims=True)
    doubt = query.reach @ keys.size.T + abs(query.centre) @ keys.reach.T
    doubt = np.where(occurs, upward(doubt), 0).max(axis=1, keepdims=True)
    doubt += allowance(2 * products, head_dim) + allowance(np.ones(1), LIBRARY)
    if in_float32:
        doubt += float32.of_scores(products, head_dim, box.places)
    is_sure = (box.least * weights).sum(1, keepdims=True) > UNDERFLOW**0.5 * np.exp(2 * doubt)
    return weights, np.where(is_sure, doubt, np.inf)


def _linearised(
    box: _Box, weights: Array, values: Array, lightest: Array, heaviest: Array
) -> tuple[Array, Array, Array]:
    """Return the output at the box's centre, generators for the box's own eᵢ, and further ones.

    With y at the centre and the total weight W, the output is ``y + Σ eᵢ·Σ moveᵢ·w·(v − y) / W``.
    The factor 1/W lies in an interval, whose middle scales the first generators, and whose radius
    scales the second.
    """
    parts = box.centre * weights
    point = parts @ values / parts.sum(1, keepdims=True)
    pulls = (box.moves * weights[:, None]) @ (values - point[:, None])  # [box, axis, head_dim]
    low, high = 1 / heaviest[:, None, None], 1 / lightest[:, None, None]
    return point, pulls * (high + low) / 2, pulls * (high - low) / 2

"""The forward pass as it is usually written: dense, and quadratic in the length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.transformer.weights import (
    Acceptor,
    Activation,
    Array,
    Attention,
    Block,
    FeedForward,
    Linear,
    NextSymbol,
    Norm,
    PositionEmbedding,
    Transformer,
    Verdict,
)

_SCORES = 1 << 22  # attention scores held at once


@dataclass(frozen=True)
class Activations:
    residuals: list[Array]  # [n, width] each: the embedding, then the output of each block
    logits: Array  # [n, logits]


def forward(model: Transformer, tokens: Ids) -> Activations:
    x = model.embedding[tokens]  # [n, width]
    for term in model.positions:
        x = x + position(term, len(tokens))
    residuals = [x]
    for block in model.blocks:
        if block.pre_norm:
            x = x + attend(block.attention, normalise(block.attention_norm, x))
            x = x + feed(block.feed_forward, normalise(block.feed_forward_norm, x))
        else:
            x = normalise(block.attention_norm, x + attend(block.attention, x))
            x = normalise(block.feed_forward_norm, x + feed(block.feed_forward, x))
        residuals.append(x)
    x = x if model.final_norm is None else normalise(model.final_norm, x)
    return Activations(residuals, apply(model.unembedding, x))


def accepts(acceptor: Acceptor, ids: Ids) -> bool:
    tokens, rule = acceptor.tokens(ids), acceptor.rule
    if not len(tokens):
        return False
    logits = forward(acceptor.transformer, tokens).logits
    above = logits > logits[:, [rule.reject]]
    match rule:
        case Verdict():
            return bool(above[-1, rule.accept])
        case NextSymbol():
            return bool(above[np.arange(len(tokens)), [*ids, rule.end]].all())


def position(term: PositionEmbedding, n: int) -> Array:
    place = np.arange(n)
    match term.kind:
        case "periodic":
            return term.table[place % len(term.table)]
        case "reciprocal":
            return term.table * (1 / (place[:, None] + 1)).astype(term.table.dtype)
        case "relative":
            return term.table * (place[:, None] / n).astype(term.table.dtype)


def apply(linear: Linear, x: Array) -> Array:
    return x @ linear.weight.T if linear.bias is None else x @ linear.weight.T + linear.bias


def normalise(norm: Norm, x: Array) -> Array:
    if norm.kind == "layer":
        x = x - x.mean(-1, keepdims=True)
    scale: Array = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + norm.epsilon)
    scaled: Array = norm.weight * (x * scale)
    return scaled if norm.bias is None else scaled + norm.bias


def feed(layer: FeedForward, x: Array) -> Array:
    if layer.gate is None:
        return apply(layer.down, activate(layer.activation, apply(layer.up, x)))
    return apply(layer.down, activate(layer.activation, apply(layer.gate, x)) * apply(layer.up, x))


def activate(kind: Activation, x: Array) -> Array:
    match kind:
        case "relu":
            return np.maximum(x, 0)
        case "silu":
            return silu(x)


def silu(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(x / (1 + np.exp(-x)))


def attend(layer: Attention, x: Array) -> Array:
    values = _by_head(layer, layer.value, x)
    rows = [weights @ values / weights.sum(-1, keepdims=True) for weights in _weigh(layer, x)]
    mixed = np.concatenate(rows, axis=1)  # [heads, n, head_dim]
    return apply(layer.output, mixed.swapaxes(0, 1).reshape(len(x), -1))


def attention_weights(block: Block, residual: Array) -> Iterator[Array]:
    """What `_weigh` gives for a block that is handed this residual stream."""
    x = normalise(block.attention_norm, residual) if block.pre_norm else residual
    return _weigh(block.attention, x)


def _weigh(layer: Attention, x: Array) -> Iterator[Array]:
    """exp(score − the row's highest), [heads, queries, n], a few queries at a time."""
    q, k = (rotate(layer, _by_head(layer, linear, x)) for linear in (layer.query, layer.key))
    place = np.arange(len(x))
    for rows in np.array_split(place, min(len(x), 1 + layer.heads * len(x) ** 2 // _SCORES)):
        scores = q[:, rows] @ k.swapaxes(1, 2) * layer.head_dim**-0.5
        if layer.causal:
            scores = np.where(place <= rows[:, None], scores, -np.inf)
        yield np.exp(scores - scores.max(-1, keepdims=True))


def _by_head(layer: Attention, linear: Linear, x: Array) -> Array:
    return apply(linear, x).reshape(len(x), layer.heads, -1).swapaxes(0, 1)  # [heads, n, head_dim]


def rotate(layer: Attention, x: Array) -> Array:
    if layer.rotary is None:
        return x
    angle = np.arange(x.shape[-2])[:, None] * layer.rotary  # [n, head_dim / 2]
    cos, sin = np.cos(angle).astype(x.dtype), np.sin(angle).astype(x.dtype)
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

"""The forward pass as it is usually written: dense, and quadratic in the length."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import no_verdict
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Ids
from tallyformer.transformer import gelu
from tallyformer.transformer.weights import (
    Acceptor,
    Activation,
    Array,
    Attention,
    Block,
    FeedForward,
    Greedy,
    Labels,
    Linear,
    NextSymbol,
    Norm,
    PositionEmbedding,
    Sublayer,
    Threshold,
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
        for step in block.steps:
            x = normalise(step.norm_after, sum((_output(each, x) for each in step.sublayers), x))
        residuals.append(x)
    return Activations(residuals, apply(model.unembedding, normalise(model.final_norm, x)))


def _output(sublayer: Sublayer[Attention | FeedForward], x: Array) -> Array:
    layer, x = sublayer.layer, normalise(sublayer.norm, x)
    return attend(layer, x) if isinstance(layer, Attention) else feed(layer, x)


def accepts(acceptor: Acceptor, ids: Ids) -> bool:
    tokens, rule = acceptor.tokens(ids), acceptor.rule
    if isinstance(rule, Labels):
        raise no_verdict()
    if not len(tokens):
        return False
    logits = forward(acceptor.transformer, tokens).logits
    if isinstance(rule, Verdict):
        return bool(logits[rule.place, rule.accept] > logits[rule.place, rule.reject])
    following = allowed(rule, logits)[np.arange(len(tokens)), [*tokens[1:], rule.end]]
    if isinstance(rule, Greedy):
        prompts = np.flatnonzero(tokens == rule.separator)
        return bool(len(prompts) and following[prompts[0] :].all())
    return bool(following.all())


def allowed(rule: NextSymbol | Threshold | Greedy, logits: Array) -> NDArray[np.bool_]:
    """Return which tokens may come next, in the shape of the logits."""
    match rule:
        case NextSymbol(_, reject):
            return logits > logits[..., [reject]]
        case Threshold(_, probability):
            if probability is None:
                return logits > 0
            with np.errstate(invalid="ignore"):
                weights = np.exp(logits - logits.max(-1, keepdims=True))
            require_numbers(weights)  # an infinite logit has no probability
            return np.asarray(weights / weights.sum(-1, keepdims=True) >= probability)
        case Greedy():
            return np.asarray(logits >= logits.max(-1, keepdims=True))
    assert_never(rule)


def require_numbers(logits: Array) -> None:
    if np.isnan(logits).any():
        raise TallyformerError(
            "the model gives NaN logits, so it has no answer; its weights are damaged, or its "
            "activations overflow in this dtype"
        )


def position(term: PositionEmbedding, n: int) -> Array:
    place = np.arange(n)
    match term.kind:
        case "periodic":
            return term.table[place % len(term.table)]
        case "reciprocal":
            return term.table * (1 / (place[:, None] + 1)).astype(term.table.dtype)
        case "relative":
            return term.table * (place[:, None] / n).astype(term.table.dtype)
        case "settled":
            return term.table[np.minimum(place, 1)]


def apply(linear: Linear, x: Array) -> Array:
    return x @ linear.weight.T if linear.bias is None else x @ linear.weight.T + linear.bias


def normalise(norm: Norm | None, x: Array) -> Array:
    if norm is None:
        return x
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
        case "gelu":
            return x * _normal_distribution(x)
        case "gelu_tanh":
            return np.asarray(x / 2 * (1 + np.tanh(x * (gelu.LINEAR / 2 + gelu.CUBIC / 2 * x * x))))
    assert_never(kind)


def _normal_distribution(x: Array) -> Array:
    """Return the normal distribution function.

    NumPy has no erf, and Python's is slow, so float32 takes a formula that is good enough.
    """
    if x.dtype == np.float64:
        return np.asarray(np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2)
    t = 1 / (1 + gelu.STEP * abs(x))
    tail = np.exp(-x * x / 2) * t * np.polyval(np.array(gelu.TAIL, x.dtype), t)
    return np.where(x < 0, tail, 1 - tail)


def silu(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(x / (1 + np.exp(-x)))


def attend(layer: Attention, x: Array) -> Array:
    values = _by_head(layer, layer.value, x)
    rows = [weights @ values / weights.sum(-1, keepdims=True) for weights in _weigh(layer, x)]
    mixed = np.concatenate(rows, axis=1)  # [heads, n, head_dim]
    return apply(layer.output, mixed.swapaxes(0, 1).reshape(len(x), -1))


def attention_weights(block: Block, residual: Array) -> Iterator[Array]:
    """Return what `_weigh` gives for a block that is handed this residual stream."""
    return _weigh(block.attention, normalise(block.sublayers[0].norm, residual))


def _weigh(layer: Attention, x: Array) -> Iterator[Array]:
    """Yield exp(score − the row's highest), [heads, queries, n], a few queries at a time."""
    q = rotate(layer, normalise(layer.query_norm, _by_head(layer, layer.query, x)))
    k = rotate(layer, normalise(layer.key_norm, _by_head(layer, layer.key, x)))
    place = np.arange(len(x))
    for rows in np.array_split(place, min(len(x), 1 + layer.heads * len(x) ** 2 // _SCORES)):
        scores = q[:, rows] @ k.swapaxes(1, 2) * layer.scale
        if layer.mask.causal:
            scores = np.where(place <= rows[:, None], scores, -np.inf)
        if layer.mask.window is not None:
            scores = np.where(place > rows[:, None] - layer.mask.window, scores, -np.inf)
        yield np.exp(scores - scores.max(-1, keepdims=True))


def _by_head(layer: Attention, linear: Linear, x: Array) -> Array:
    return apply(linear, x).reshape(len(x), layer.heads, -1).swapaxes(0, 1)  # [heads, n, head_dim]


def rotate(layer: Attention, x: Array, places: NDArray[np.int64] | None = None) -> Array:
    """Return queries or keys as RoPE turns them, at these places or else from place 0 on."""
    if layer.rotary is None:
        return x
    places = np.arange(x.shape[-2]) if places is None else places
    angle = places[:, None] * layer.rotary  # [n, pairs]
    cos, sin = np.cos(angle).astype(x.dtype), np.sin(angle).astype(x.dtype)
    first, second, still = np.split(x, [len(layer.rotary), 2 * len(layer.rotary)], axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin, still], axis=-1)

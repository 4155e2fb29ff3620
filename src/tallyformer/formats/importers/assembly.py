"""Named tensors as a `Transformer`, by an architecture's table.

Weights are only rearranged here. None is rounded, scaled or added to another.
"""

from __future__ import annotations

import math
import re

import numpy as np

from tallyformer.core.errors import Unsupported
from tallyformer.formats.importers.architectures import Architecture, Key, Settings
from tallyformer.formats.tensors import Tensors
from tallyformer.transformer.weights import (
    Activation,
    Array,
    Attention,
    Block,
    FeedForward,
    Linear,
    Mask,
    Norm,
    PositionEmbedding,
    Transformer,
)

ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_accurate"), "gelu_tanh"),
    **dict.fromkeys(("gelu_pytorch_tanh", "gelu_python_tanh"), "gelu_tanh"),
}
# Older releases stored these, and work them out anew when they load.
_BUFFERS = re.compile(r".*\.((attn|attention)\.(bias|masked_bias)|rotary_emb\.inv_freq)")
_IN_ATTENTION, _IN_MLP = ("qkv", "query", "key", "value", "output"), ("gate", "up", "down")


def assembled(
    architecture: Architecture,
    settings: Settings,
    tensors: Tensors,
    classes: int | None = None,
    of_tokens: bool = False,
) -> Transformer:
    """Return the model, and refuse if a tensor is left over.

    A classifier has so many ``classes``, for a whole word or, if ``of_tokens``, for each token.
    """
    tensors.rename(lambda name: name.removeprefix(architecture.prefix))
    tensors.drop(_BUFFERS)
    model = _Assembly(architecture, settings, tensors).transformer(classes, of_tokens)
    if tensors.unread:
        raise Unsupported(f"the tensor {min(tensors.unread)} is not supported")
    return model


def learned_positions(table: Array) -> tuple[PositionEmbedding, ...]:
    """Return the plainest terms that add this table's rows, at the places that it has."""
    if not table.any():
        return ()
    if len(table) > 1 and (table[1:] == table[1]).all():
        return (PositionEmbedding("settled", table[:2].copy()),)
    return (PositionEmbedding("periodic", table),)


class _Assembly:
    def __init__(self, architecture: Architecture, settings: Settings, tensors: Tensors) -> None:
        self.architecture, self.settings, self.tensors = architecture, settings, tensors
        self.names, self.width, self.heads = architecture.names, settings.width, settings.heads
        self.head_dim = settings.head_dim or self.width // self.heads
        self.groups = settings.groups or self.heads
        if self.heads % self.groups:
            raise ValueError(f"{self.key('groups')} does not divide {self.key('heads')}")
        if "qkv" in self.names and self.width % self.heads:
            raise ValueError(f"{self.key('heads')} does not divide {self.key('width')}")
        if not 0 <= settings.epsilon < math.inf:
            raise ValueError(f"{self.key('epsilon')} is {settings.epsilon}")
        if settings.activation not in ACTIVATIONS:
            raise Unsupported(
                f"{self.key('activation')} is `{settings.activation}`; "
                "only ReLU, SiLU and GELU are supported"
            )

    def key(self, setting: str) -> str:
        """Return what the user calls a setting."""
        source = self.architecture.settings.get(setting)
        return source.name if isinstance(source, Key) else setting

    def transformer(self, classes: int | None, of_tokens: bool) -> Transformer:
        embedding = self.weight("embedding", "", self.settings.tokens, self.width)
        positions: tuple[PositionEmbedding, ...] = ()
        if "positions" in self.names and self.settings.places:
            table = self.weight("positions", "", self.settings.places, self.width)
            positions = learned_positions(table)
        blocks = tuple(self.block(number) for number in range(self.settings.layers))
        last = (
            self.unembedding(embedding) if classes is None else self.classifier(classes, of_tokens)
        )
        return Transformer(embedding, blocks, last, self.norm("final_norm", ""), positions)

    def unembedding(self, embedding: Array) -> Linear:
        name, unread = self.names["unembedding"], self.tensors.unread
        if f"{name}.weight" not in unread and "lm_head.weight" in unread:
            name = "lm_head"  # as `transformers` 5 calls every output layer in memory
        if not self.settings.tied:
            outputs = self.settings.outputs or len(embedding)
            weight = self.tensors.take(f"{name}.weight", outputs, self.width)
            return Linear(weight, self.bias("unembedding", name, len(weight)))
        stored = self.tensors.optional(f"{name}.weight", *embedding.shape)
        if stored is not None and not np.array_equal(stored, embedding):
            raise Unsupported(
                f"tie_word_embeddings is set, but {name}.weight differs from the embedding"
            )
        return Linear(embedding)

    def classifier(self, classes: int, of_tokens: bool) -> Linear:
        """Return the output layer. A single class is compared with one whose logit is 0."""
        name = self.names["tagger"] if of_tokens else "score"
        zeros = (1 if classes == 1 else 0, 0)
        weight = np.pad(self.tensors.take(f"{name}.weight", classes, self.width), (zeros, (0, 0)))
        if not of_tokens:
            return Linear(weight)
        return Linear(weight, np.pad(self.tensors.take(f"{name}.bias", classes), zeros))

    def block(self, number: int) -> Block:
        block = f"{self.names['block']}.{number}."
        attention = self.attention(number, block), self.norm("norm1", block)
        if "up" not in self.names:
            return Block.pre_norm(attention)
        build = Block.parallel if self.settings.parallel else Block.pre_norm
        return build(attention, (self.feed_forward(block), self.norm("norm2", block)))

    def attention(self, number: int, block: str) -> Attention:
        settings, inner = self.settings, self.heads * self.head_dim
        if "qkv" in self.names:
            fused = self.linear("qkv", block, 3 * inner, self.width)
            rows: np.ndarray = np.arange(3 * inner)
            if self.architecture.fused == "by head":
                rows = rows.reshape(self.heads, 3, -1).swapaxes(0, 1)
            query, key, value = (_rows(fused, own) for own in rows.reshape(3, inner))
        else:
            query = self.linear("query", block, inner, self.width)
            key, value = self.shared("key", block), self.shared("value", block)
        factor = None
        if settings.scaled_by_layer or not settings.scaled:
            factor = self.head_dim**-0.5 if settings.scaled else 1.0
            factor /= number + 1 if settings.scaled_by_layer else 1
        return Attention(
            query,
            key,
            value,
            self.linear("output", block, self.width, inner),
            self.heads,
            Mask(settings.causal, self.window(number)),
            settings.rotary,
            factor,
            self.norm("query_norm", block, self.head_dim),
            self.norm("key_norm", block, self.head_dim),
        )

    def window(self, number: int) -> int | None:
        """Return the window of this block's attention, unless no word is long enough to fill it."""
        settings = self.settings
        window = settings.window if settings.uses_window else None
        if settings.layer_types is None:
            is_windowed = number >= settings.first_windowed
        else:
            is_windowed = settings.layer_types[number] != "full_attention"
            if is_windowed and (settings.layer_types[number] != "sliding_attention" or not window):
                raise Unsupported(f"its layer_types has `{settings.layer_types[number]}`")
        return window if is_windowed and window and window < (settings.places or math.inf) else None

    def shared(self, part: str, block: str) -> Linear:
        """Return the keys or the values, with a copy of its group's for each head."""
        grouped = self.linear(part, block, self.groups * self.head_dim, self.width)
        by_group = np.arange(len(grouped.weight)).reshape(self.groups, self.head_dim)
        return _rows(grouped, np.repeat(by_group, self.heads // self.groups, axis=0).ravel())

    def feed_forward(self, block: str) -> FeedForward:
        hidden = self.settings.hidden or 4 * self.width
        return FeedForward(
            self.linear("up", block, hidden, self.width),
            self.linear("down", block, self.width, hidden),
            self.linear("gate", block, hidden, self.width) if "gate" in self.names else None,
            ACTIVATIONS[self.settings.activation],
        )

    def linear(self, part: str, block: str, outputs: int, inputs: int) -> Linear:
        if self.architecture.transposed:
            weight = self.weight(part, block, inputs, outputs).T
        else:
            weight = self.weight(part, block, outputs, inputs)
        return Linear(weight, self.bias(part, block + self.names[part], outputs))

    def norm(self, part: str, block: str, width: int | None = None) -> Norm | None:
        if part not in self.names:
            return None
        width = width or self.width
        bias = self.bias(part, block + self.names[part], width)
        weight = self.weight(part, block, width)
        return Norm(self.settings.norm, weight, bias, float(self.settings.epsilon))

    def weight(self, part: str, block: str, *shape: int) -> Array:
        return self.tensors.take(f"{block}{self.names[part]}.weight", *shape)

    def bias(self, part: str, name: str, size: int) -> Array | None:
        settings = self.settings
        if settings.biases == "as stored":
            return self.tensors.optional(f"{name}.bias", size)
        has_bias = (
            part in settings.biases
            or (settings.attention_bias and part in _IN_ATTENTION)
            or (settings.mlp_bias and part in _IN_MLP)
        )
        return self.tensors.take(f"{name}.bias", size) if has_bias else None


def _rows(linear: Linear, rows: np.ndarray) -> Linear:
    return Linear(linear.weight[rows], None if linear.bias is None else linear.bias[rows])

"""A transformer as plain data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import Kind
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Ids, Lengths, Truths

Array = NDArray[np.floating[Any]]
"""float32 or float64; all arrays of one transformer agree. bfloat16 weights are held as float32."""

Activation = Literal["relu", "silu", "gelu", "gelu_tanh"]
Part = TypeVar("Part")
Layer = TypeVar("Layer", covariant=True)


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Array  # [outputs, inputs]
    bias: Array | None = None  # [outputs]

    @property
    def live(self) -> NDArray[np.bool_]:
        """Return which outputs are not zero for every input."""
        live = np.any(self.weight != 0, axis=1)
        return np.asarray(live if self.bias is None else live | (self.bias != 0))


@dataclass(frozen=True, eq=False)
class Norm:
    """``weight · x / √(mean(x²) + epsilon) + bias``; LayerNorm first subtracts the mean from x."""

    kind: Literal["layer", "rms"]
    weight: Array  # [width]
    bias: Array | None  # [width]
    epsilon: float


@dataclass(frozen=True)
class Mask:
    """A mask says which places a query sees: itself and all before it, some of those, or all."""

    causal: bool = True
    window: int | None = None
    """A causal query sees only so many places, its own among them."""

    def sees(self, queries: Lengths, keys: Lengths) -> Truths:
        """Return whether a query at each of these places sees each of those, as [query, key]."""
        distance = queries[:, None] - keys
        if not self.causal:
            return np.ones(distance.shape, bool)
        return (distance >= 0) & (distance < (self.window or np.inf))


CAUSAL, UNMASKED = Mask(), Mask(causal=False)


@dataclass(frozen=True, eq=False)
class Attention:
    """Softmax attention. Queries and keys are normed and then turned, if the layer says so."""

    query: Linear  # width -> heads · head_dim, like key and value
    key: Linear
    value: Linear
    output: Linear  # heads · head_dim -> width
    heads: int
    mask: Mask = CAUSAL
    rotary: NDArray[np.float64] | None = None
    """RoPE: entry p turns a head's coordinates p and p + len(rotary) by so many radians a place.
    It is *partial* if a head has more coordinates than those, which then stand still."""
    factor: float | None = None
    """What the scores are multiplied by, unless that is 1/√head_dim."""
    query_norm: Norm | None = None  # of each head's query apart
    key_norm: Norm | None = None

    @property
    def head_dim(self) -> int:
        return int(self.query.weight.shape[0]) // self.heads

    @property
    def scale(self) -> float:
        """Return what the scores are multiplied by."""
        return float(self.head_dim**-0.5) if self.factor is None else self.factor

    def columns(self, head: int) -> slice:
        """Return which coordinates of the queries, the keys and the values are this head's."""
        return slice(head * self.head_dim, (head + 1) * self.head_dim)

    def one_head(self, head: int) -> Attention:
        """Return one head as a layer of its own, without the output's bias."""
        own = self.columns(head)
        query, key, value = (
            Linear(each.weight[own], None if each.bias is None else each.bias[own])
            for each in (self.query, self.key, self.value)
        )
        output = Linear(self.output.weight[:, own])
        return replace(self, query=query, key=key, value=value, output=output, heads=1)


@dataclass(frozen=True, eq=False)
class FeedForward:
    """``down(f(up(x)))``, or with a gate ``down(f(gate(x)) · up(x))``."""

    up: Linear
    down: Linear
    gate: Linear | None = None
    function: Activation | None = None
    """f, unless it is ReLU without a gate or SiLU with one."""

    @property
    def activation(self) -> Activation:
        return self.function or ("relu" if self.gate is None else "silu")


@dataclass(frozen=True, eq=False)
class Sublayer(Generic[Layer]):
    """A layer, with the norm through which it reads the residual stream."""

    layer: Layer
    norm: Norm | None = None


@dataclass(frozen=True, eq=False)
class Step(Generic[Layer]):
    """In a residual step all sublayers read the same stream, and their outputs are added to it."""

    sublayers: tuple[Sublayer[Layer], ...]
    norm_after: Norm | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """A list of residual steps, with one attention layer and at most one feed-forward layer."""

    steps: tuple[Step[Attention | FeedForward], ...]

    @staticmethod
    def pre_norm(*sublayers: tuple[Attention | FeedForward, Norm | None]) -> Block:
        """Return the block that does ``x + f(norm(x))`` for each layer f in turn, as GPT-2 does."""
        return Block(tuple(Step((Sublayer(layer, norm),)) for layer, norm in sublayers))

    @staticmethod
    def post_norm(*sublayers: tuple[Attention | FeedForward, Norm | None]) -> Block:
        """Return the block that does ``norm(x + f(x))`` for each layer f in turn."""
        return Block(tuple(Step((Sublayer(layer),), norm) for layer, norm in sublayers))

    @staticmethod
    def parallel(*sublayers: tuple[Attention | FeedForward, Norm | None]) -> Block:
        """Return the block that adds every ``f(norm(x))`` to x at once, as GPT-NeoX does."""
        return Block((Step(tuple(Sublayer(layer, norm) for layer, norm in sublayers)),))

    @property
    def sublayers(self) -> list[Sublayer[Attention | FeedForward]]:
        return [sublayer for step in self.steps for sublayer in step.sublayers]

    @property
    def attention(self) -> Attention:
        return next(x.layer for x in self.sublayers if isinstance(x.layer, Attention))

    @property
    def has_feed_forward(self) -> bool:
        return any(isinstance(x.layer, FeedForward) for x in self.sublayers)

    @property
    def feed_forward(self) -> FeedForward:
        [layer] = (x.layer for x in self.sublayers if isinstance(x.layer, FeedForward))
        return layer

    @property
    def norms(self) -> list[Norm]:
        """Return the norms of the residual stream, in the order in which they are applied."""
        by_step = ([*(x.norm for x in step.sublayers), step.norm_after] for step in self.steps)
        return [norm for norms in by_step for norm in norms if norm is not None]

    @property
    def form(self) -> Literal["pre-norm", "post-norm", "other"]:
        """Return which usual form it has: attention and then an MLP, with one norm for each."""
        if len(self.steps) == len(self.sublayers) == len(self.norms) == 2:
            if all(sublayer.norm for sublayer in self.sublayers):
                return "pre-norm"
            if all(step.norm_after for step in self.steps):
                return "post-norm"
        return "other"

    def having(self, layer: Attention | FeedForward) -> Block:
        """Return the block with this layer in place of its own one of that kind."""

        def swapped(old: Sublayer[Attention | FeedForward]) -> Sublayer[Attention | FeedForward]:
            return Sublayer(layer, old.norm) if type(old.layer) is type(layer) else old

        steps = (Step(tuple(map(swapped, x.sublayers)), x.norm_after) for x in self.steps)
        return Block(tuple(steps))


@dataclass(frozen=True, eq=False)
class PositionEmbedding:
    """A term added to the embedding at place i of n, where BOS, if there is one, is place 0.

    ``periodic`` adds ``table[i % len(table)]``, ``reciprocal`` adds ``table[0] / (i + 1)``,
    ``relative`` adds ``table[0] · i / n``, and ``settled`` adds ``table[min(i, 1)]``.
    """

    kind: Literal["periodic", "reciprocal", "relative", "settled"]
    table: Array  # [rows, width]


@dataclass(frozen=True, eq=False)
class Transformer:
    embedding: Array  # [tokens, width]
    blocks: tuple[Block, ...]
    unembedding: Linear  # width -> logits
    final_norm: Norm | None = None
    positions: tuple[PositionEmbedding, ...] = ()  # added in this order

    @property
    def width(self) -> int:
        return int(self.embedding.shape[1])

    @property
    def parameters(self) -> int:
        return sum(array.size for array in learned_arrays(self))

    @property
    def is_position_free(self) -> bool:
        """Return whether nothing tells the model one place after the first from another."""
        layers = [block.attention for block in self.blocks]
        is_plain = all(layer.rotary is None and layer.mask.window is None for layer in layers)
        return is_plain and all(term.kind == "settled" for term in self.positions)

    @property
    def reads_from_the_left(self) -> bool:
        """Return whether the logits at a place depend only on the tokens up to it."""
        is_causal = all(block.attention.mask.causal for block in self.blocks)
        return is_causal and all(term.kind != "relative" for term in self.positions)


@dataclass(frozen=True)
class Verdict:
    """Accept if logit ``accept`` is above logit ``reject`` at one place."""

    accept: int
    reject: int
    place: Literal[-1, 0] = -1
    """The last place, or the first in a model that looks both ways."""


@dataclass(frozen=True)
class NextSymbol:
    """A language model: a token is allowed next if its logit is above logit ``reject``.

    Accept if each symbol was allowed at the place before it, and ``end`` at the last place.
    """

    end: int
    reject: int


@dataclass(frozen=True)
class Threshold:
    """A trained language model, which accepts as `NextSymbol` does.

    A token is allowed next if softmax gives it at least ``probability``, or without one if its
    logit is positive.
    """

    end: int
    probability: float | None


@dataclass(frozen=True)
class Greedy:
    """A model that answers a prompt, which runs up to the first token ``separator``.

    Accept if no logit was above that of each later symbol, nor above ``end`` at the last place.
    """

    separator: int
    end: int


@dataclass(frozen=True)
class Labels:
    """A tagger, which has no verdict. The label at a place is that of the highest token."""

    names: tuple[str, ...]
    tokens: tuple[int, ...]


Rule = Verdict | NextSymbol | Threshold | Greedy | Labels


def kind_of(rule: Rule) -> Kind:
    if isinstance(rule, Labels):
        return "tagger"
    return "recogniser" if isinstance(rule, Verdict) else "language model"


@dataclass(frozen=True)
class Foreign:
    """How words go into a model that was made elsewhere."""

    symbols: tuple[int, ...]
    """The token of each symbol."""
    closing: int | None
    """A token that follows every word."""
    places: int | None
    """The most tokens that the model reads in its own library."""
    is_unlimited: bool = False
    """Whether it reads any number here, since all places after the first are alike to it."""

    def longest(self, bos: int | None) -> int | None:
        """Return the most symbols in a word."""
        return None if self.is_unlimited else self.longest_elsewhere(bos)

    def longest_elsewhere(self, bos: int | None) -> int | None:
        """Return the most symbols in a word that the model's own library takes."""
        markers = sum(token is not None for token in (bos, self.closing))
        return self.places and self.places - markers

    def fitted_to(self, model: Transformer) -> Foreign:
        """Return the same, without a limit if the model has no use for its places."""
        return replace(self, is_unlimited=model.is_position_free)

    def require_room(self, length: int, bos: int | None) -> None:
        if (longest := self.longest(bos)) is not None and length > longest:
            raise TallyformerError(
                f"a word of {length:,} symbols is past the model's {self.places:,} positions, "
                f"which hold words of up to {longest:,}"
            )

    def tokens(self, ids: Ids, bos: int | None) -> Ids:
        """Return what the model reads for a word, or for words of one length, [words, symbols]."""
        self.require_room(ids.shape[-1], bos)
        parts = [np.array(self.symbols, np.int32)[ids]]
        if bos is not None:
            parts.insert(0, np.full((*ids.shape[:-1], 1), bos, np.int32))
        if self.closing is not None:
            parts.append(np.full((*ids.shape[:-1], 1), self.closing, np.int32))
        return np.concatenate(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class Acceptor:
    """A transformer, with how words go in and how a verdict comes out.

    Without ``bos`` the empty word has no place, so it is read as the one token ``empty``, or
    rejected if there is none.
    """

    transformer: Transformer
    alphabet: Alphabet
    rule: Rule
    bos: int | None
    empty: int | None = None
    foreign: Foreign | None = None
    """Without it, a symbol's token is its number in the alphabet."""

    @property
    def kind(self) -> Kind:
        return kind_of(self.rule)

    def tokens(self, ids: Ids) -> Ids:
        """Return what the transformer reads for a word."""
        if self.foreign is not None:
            return self.foreign.tokens(ids, self.bos)
        first = self.empty if self.bos is None and not len(ids) else self.bos
        return ids if first is None else np.concatenate([np.array([first], np.int32), ids])


def learned_arrays(part: object) -> Iterator[Array]:
    """Yield every weight and bias in a transformer or a part of one."""
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from learned_arrays(item)
    elif is_dataclass(part):
        for field in fields(part):
            if field.name != "rotary":
                yield from learned_arrays(getattr(part, field.name))


def named_weights(model: Transformer) -> Iterator[tuple[str, Array]]:
    """Yield every weight and bias, with a name that is the same in every architecture."""
    yield "embedding", model.embedding
    yield from ((f"{term.kind}_positions", term.table) for term in model.positions)
    parts: dict[str, object] = {}
    for number, block in enumerate(model.blocks):
        own = {f"norm{k}": norm for k, norm in enumerate(block.norms, 1)}
        for sublayer in block.sublayers:
            own |= vars(sublayer.layer)
        parts |= {f"block{number}.{name}": part for name, part in own.items()}
    parts |= {"final_norm": model.final_norm, "unembedding": model.unembedding}
    for name, part in parts.items():
        if isinstance(part, Linear | Norm):
            yield f"{name}.weight", part.weight
            if part.bias is not None:
                yield f"{name}.bias", part.bias


def map_arrays(part: Part, change: Callable[[Array], Array]) -> Part:
    """Return a copy of a transformer, or of a part of one, with every weight and bias changed."""
    result: Any = part
    if isinstance(part, np.ndarray):
        result = change(part)
    elif isinstance(part, tuple):
        result = tuple(map_arrays(item, change) for item in part)
    elif is_dataclass(part):
        names = (field.name for field in fields(part) if field.name != "rotary")
        changed = {name: map_arrays(getattr(part, name), change) for name in names}
        result = replace(result, **changed)
    return cast(Part, result)

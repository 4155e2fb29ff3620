"""The order of a transformer's steps, and the rule for its verdict, written once.

Each user supplies its own arithmetic: NumPy arrays, p-bit floats, formulas, intervals, zonotopes,
ONNX nodes or the runtime's instructions. `dense` shares none of this, and is what they are tested
against.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar, assert_never

from tallyformer.core.answers import no_verdict
from tallyformer.core.errors import Unsupported
from tallyformer.transformer.weights import (
    Activation,
    Array,
    Attention,
    FeedForward,
    Greedy,
    Labels,
    Linear,
    NextSymbol,
    Norm,
    PositionEmbedding,
    Rule,
    Step,
    Threshold,
    Transformer,
    Verdict,
)

X = TypeVar("X")  # a vector at every place
Layer = TypeVar("Layer")
Logits = TypeVar("Logits", contravariant=True)
Truth = TypeVar("Truth")

Feature = Literal[
    "attention that looks both ways",
    "a sliding window",
    "norms of queries and keys",
    "positions relative to the length",
]
"""The parts of a transformer that an arithmetic may lack."""


class NamedStep(NamedTuple, Generic[Layer]):
    """A residual step, with what names its activations, as in ``block0_norm2``."""

    block: str
    first: int
    """The number of its first sublayer in the block, from 1."""
    step: Step[Layer]


def named_steps(block: int, steps: Iterable[Step[Layer]]) -> list[NamedStep[Layer]]:
    """Return the steps of the block of this number, with their names."""
    named, first = [], 1
    for step in steps:
        named.append(NamedStep(f"block{block}", first, step))
        first += len(step.sublayers)
    return named


class ResidualStream(ABC, Generic[X, Layer]):
    """This takes a stream through residual steps, whatever their layers compute."""

    @abstractmethod
    def add(self, x: X, y: X) -> X: ...

    @abstractmethod
    def normalise(self, name: str, norm: Norm, x: X) -> X: ...

    @abstractmethod
    def sublayer(self, name: str, layer: Layer, x: X) -> X:
        """Return what a layer adds to the stream."""

    def keep(self, name: str, x: X) -> X:
        """Take note of an activation. Every one passes through here, under its name."""
        return x

    def through(self, steps: Sequence[NamedStep[Layer]], x: X) -> X:
        """Return the residual stream after these steps."""
        for name, first, step in steps:
            total = x
            for number, sublayer in enumerate(step.sublayers, first):
                read = self.normed(f"{name}_norm{number}", sublayer.norm, x)
                total = self.add(total, self.sublayer(name, sublayer.layer, read))
            last = first + len(step.sublayers) - 1
            x = self.keep(f"{name}_residual{last}", total)
            x = self.normed(f"{name}_norm{last}", step.norm_after, x)
        return x

    def normed(self, name: str, norm: Norm | None, x: X) -> X:
        return x if norm is None else self.keep(name, self.normalise(name, norm, x))


class Arithmetic(ResidualStream[X, Attention | FeedForward]):
    """This is the forward pass of a softmax transformer, in terms of a few operations."""

    lacks: ClassVar[tuple[Feature, ...]] = ()
    title: ClassVar[str] = "this pass"
    """What it is called when it refuses a model."""

    @abstractmethod
    def embed(self, table: Array) -> X: ...

    @abstractmethod
    def position(self, term: PositionEmbedding) -> X: ...

    @abstractmethod
    def multiply(self, x: X, y: X) -> X: ...

    @abstractmethod
    def activate(self, kind: Activation, x: X) -> X: ...

    @abstractmethod
    def apply(self, linear: Linear, x: X) -> X: ...

    def normalise_heads(self, norm: Norm, x: X) -> X:
        """Return each head's coordinates normed apart. It is not called where it is lacking."""
        raise NotImplementedError

    @abstractmethod
    def rotate(self, name: str, layer: Attention, x: X) -> X:
        """Return queries or keys as RoPE turns them at their places."""

    @abstractmethod
    def scale(self, factor: float, query: X) -> X:
        """Return queries whose scores are so many times as large."""

    @abstractmethod
    def mix(self, name: str, layer: Attention, query: X, key: X, value: X) -> X:
        """Return each head's mean of the values that its mask shows, weighted by exp(query·key)."""

    @classmethod
    def require_parts(cls, model: Transformer) -> None:
        """Refuse a model that has a part which this arithmetic lacks, and name that part."""
        for feature in features_of(model):
            if feature in cls.lacks:
                raise Unsupported(f"the model has {feature}, which {cls.title} cannot take")

    def forward(self, model: Transformer) -> tuple[list[X], X]:
        """Return the residual stream at the embedding and after each block, and the logits."""
        residuals = [self.embedded(model)]
        for number, block in enumerate(model.blocks):
            residuals.append(self.through(named_steps(number, block.steps), residuals[-1]))
        return residuals, self.unembedded(model, residuals[-1])

    def embedded(self, model: Transformer) -> X:
        """Return the residual stream before the first block."""
        self.require_parts(model)
        x = self.embed(model.embedding)
        for term in model.positions:
            x = self.add(x, self.position(term))
        return self.keep("embedding", x)

    def unembedded(self, model: Transformer, x: X) -> X:
        """Return the logits, from the residual stream after the last block."""
        x = self.normed("final_norm", model.final_norm, x)
        return self.keep("logit", self.apply(model.unembedding, x))

    def sublayer(self, name: str, layer: Attention | FeedForward, x: X) -> X:
        def project(part: str, linear: Linear, x: X) -> X:
            return self.keep(f"{name}_{part}", self.apply(linear, x))

        if isinstance(layer, Attention):
            query = project("query", layer.query, x)
            key = project("key", layer.key, x)
            value = project("value", layer.value, x)
            mixed = self.keep(f"{name}_mixed", self.attend(name, layer, query, key, value))
            return project("output", layer.output, mixed)
        up = project("up", layer.up, x)
        if layer.gate is None:
            hidden = self.activate(layer.activation, up)
        else:
            gate = project("gate", layer.gate, x)
            hidden = self.multiply(self.activate(layer.activation, gate), up)
        return project("down", layer.down, self.keep(f"{name}_hidden", hidden))

    def attend(self, name: str, layer: Attention, query: X, key: X, value: X) -> X:
        """Return the heads' outputs side by side: norms, then RoPE, then the scale, then `mix`."""
        if layer.query_norm is not None:
            query = self.normalise_heads(layer.query_norm, query)
        if layer.key_norm is not None:
            key = self.normalise_heads(layer.key_norm, key)
        if layer.rotary is not None:
            query = self.rotate(f"{name}_turned_query", layer, query)
            key = self.rotate(f"{name}_turned_key", layer, key)
        return self.mix(name, layer, self.scale(layer.scale, query), key, value)


def features_of(model: Transformer) -> Iterator[Feature]:
    """Yield those of the model's parts that an arithmetic may lack."""
    for layer in (block.attention for block in model.blocks):
        if not layer.mask.causal:
            yield "attention that looks both ways"
        if layer.mask.window is not None:
            yield "a sliding window"
        if layer.query_norm or layer.key_norm:
            yield "norms of queries and keys"
    if any(term.kind == "relative" for term in model.positions):
        yield "positions relative to the length"


class Judge(Protocol[Logits, Truth]):
    """Comparisons of logits, in an arithmetic that has truth values."""

    def above(self, logits: Logits, token: int, rival: int, place: int = -1) -> Truth:
        """Say whether the token's logit is above the rival's, at the last place or at place 0."""

    def symbols_above(self, logits: Logits, rival: int) -> Truth:
        """Say whether, at every other place, the logit of the next symbol is above the rival's."""

    def both(self, first: Truth, second: Truth) -> Truth: ...

    def continues(self, logits: Logits, rule: Threshold | Greedy) -> Truth:
        """Say whether the rule allows each next token that it has a say in, and at last the end."""


def verdict(rule: Rule, judge: Judge[X, Truth], logits: X) -> Truth:
    """Return whether a word is accepted. One that leaves no place to read is not."""
    match rule:
        case Verdict(accept, reject, place):
            return judge.above(logits, accept, reject, place)
        case NextSymbol(end, reject):
            may_end = judge.above(logits, end, reject)
            return judge.both(may_end, judge.symbols_above(logits, reject))
        case Threshold() | Greedy():
            return judge.continues(logits, rule)
        case Labels():
            raise no_verdict()
    assert_never(rule)

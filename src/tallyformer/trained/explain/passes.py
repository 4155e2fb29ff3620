"""The forward pass of a model of which some parts are ablated, or some activations edited."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tallyformer.core.budget import check_deadline
from tallyformer.core.words import Lengths, Truths
from tallyformer.runtime.batched import Batched
from tallyformer.trained.explain.examples import Examples
from tallyformer.trained.explain.forms import Form, Table
from tallyformer.trained.subjects import OfWeights
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Array,
    Attention,
    FeedForward,
    Mask,
    PositionEmbedding,
    Transformer,
)


class Part(NamedTuple):
    """A head, or with no head the MLP of a block."""

    block: int
    head: int | None = None

    def __str__(self) -> str:
        return f"block {self.block}, " + ("MLP" if self.head is None else f"head {self.head}")

    def site(self, model: Transformer) -> Site:
        """Return where its output is."""
        if self.head is None:
            return Site(f"block{self.block}_down", slice(None))
        columns = model.blocks[self.block].attention.columns(self.head)
        return Site(f"block{self.block}_mixed", columns)

    def writer(self, model: Transformer) -> Array:
        """Return the matrix by which it writes to the residual stream, as [width, its own]."""
        block = model.blocks[self.block]
        if self.head is None:
            return block.feed_forward.down.weight
        return block.attention.output.weight[:, block.attention.columns(self.head)]

    def matters(self, model: Transformer, examples: Examples) -> Truths:
        """Return the places [word, place] from which its output can reach an answer."""
        return examples.asked if self.block == len(model.blocks) - 1 else examples.reaches


class Site(NamedTuple):
    """Some coordinates of an activation."""

    activation: str
    columns: slice


def parts_of(model: Transformer) -> list[Part]:
    """Return each block's heads and then its MLP."""
    parts = []
    for number, block in enumerate(model.blocks):
        parts += [Part(number, head) for head in range(block.attention.heads)]
        if block.has_feed_forward:
            parts.append(Part(number))
    return parts


@dataclass(frozen=True)
class Ablation:
    """These changes make a model simpler. With none it is the model itself."""

    means: Mapping[Part, Array] = field(default_factory=dict)
    """What some parts give instead of their output: a row for the first place, one for the rest."""
    tables: Mapping[Part, Table] = field(default_factory=dict)
    """The attention scores of some heads."""
    mean_of: int | None = None
    """If given, each place but the first has the mean of so many positions' embeddings, and there
    is no RoPE and no window."""

    def __or__(self, other: Ablation) -> Ablation:
        means, tables = {**self.means, **other.means}, {**self.tables, **other.tables}
        return Ablation(means, tables, self.mean_of or other.mean_of)

    def form(self, head: Part) -> Form:
        if head in self.means:
            return "unused"
        return self.tables[head].cells.form if head in self.tables else "general"

    def mask(self, layer: Attention) -> Mask:
        return layer.mask if self.mean_of is None else replace(layer.mask, window=None)


class Edit(NamedTuple):
    """A change at a site. It is given the numbers of some words, and their activations to alter."""

    site: Site
    alter: Callable[[Lengths, Array], object]


class Pass(Batched):
    """This runs some words side by side, and keeps every activation and attention weight.

    ``times`` says, for some heads, how many times over each key counts.
    """

    def __init__(
        self,
        model: Transformer,
        examples: Examples,
        ablation: Ablation,
        edit: Callable[[str, Array], object] = lambda name, x: None,
        times: Mapping[Part, Array] = {},
    ) -> None:
        super().__init__(examples.tokens)
        self.model, self.examples, self.sizes = model, examples, examples.sizes
        self.ablation, self.edit, self.times = ablation, edit, times
        self.kept: dict[str, Array] = {}
        self.attention: dict[Part, Array] = {}
        """[word, query, key], for each head that is not replaced by its mean."""
        self._means: dict[str, list[tuple[slice, Array]]] = {}
        for part, mean in ablation.means.items():
            name, columns = part.site(model)
            self._means.setdefault(name, []).append((columns, mean))
        self.logits(model)

    def at(self, site: Site) -> Array:
        return self.kept[site.activation][..., site.columns]

    def sees(self, layer: Attention) -> Truths:
        """Return which keys each query sees, as [word, query, key], or with one row for all."""
        sees = self.ablation.mask(layer).sees(self.place, self.place)[None]
        return sees if layer.mask.causal else sees & (self.place < self.sizes[:, None, None])

    def keep(self, name: str, x: Array) -> Array:
        for columns, mean in self._means.get(name, ()):
            x[:, :1, columns], x[:, 1:, columns] = mean
        self.edit(name, x)
        self.kept[name] = x
        return x

    def position(self, term: PositionEmbedding) -> Array:
        if self.ablation.mean_of is not None:
            first, *later = dense.position(term, self.ablation.mean_of)
            return np.array([first, np.mean(later, axis=0)])[np.minimum(self.place, 1)]
        if term.kind == "relative":
            shares = (self.place / self.sizes[:, None]).astype(term.table.dtype)
            return np.asarray(shares[..., None] * term.table)
        return super().position(term)

    def rotate(self, name: str, layer: Attention, x: Array) -> Array:
        return super().rotate(name, layer, x) if self.ablation.mean_of is None else x

    def sublayer(self, name: str, layer: Attention | FeedForward, x: Array) -> Array:
        """Return what a layer adds. An idle one, as compiled models have many, is not run."""
        check_deadline()
        last = layer.output if isinstance(layer, Attention) else layer.down
        return super().sublayer(name, layer, x) if last.live.any() else np.zeros_like(x)

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        block, mixed = int(name.removeprefix("block")), np.zeros_like(value)
        mask = np.where(self.sees(layer), 0, -np.inf).astype(value.dtype)
        for number in range(layer.heads):
            head, columns = Part(block, number), layer.columns(number)
            if head in self.ablation.means:
                continue
            if table := self.ablation.tables.get(head):
                scores = table.scores.astype(value.dtype)[table.cells.of(self.tokens)] + mask
            else:
                scores = query[..., columns] @ key[..., columns].swapaxes(1, 2) + mask
            if head in self.times:
                scores = scores + np.log(self.times[head] + 1e-300)
            weights = np.exp(scores - scores.max(axis=2, keepdims=True))
            weights /= weights.sum(axis=2, keepdims=True)
            mixed[..., columns] = weights @ value[..., columns]
            self.attention[head] = np.broadcast_to(weights, (len(value), *mask.shape[1:]))
        return mixed


def is_built(model: Transformer) -> bool:
    """Return whether some query's weights are exactly 0, as a compiler's are and training's not."""
    return not all(block.attention.query.live.all() for block in model.blocks)


def idle(model: Transformer) -> Ablation:
    """Return the ablation of the heads that write nothing, which changes no logit."""
    heads = [part for part in parts_of(model) if part.head is not None]
    silent = [head for head in heads if not head.writer(model).any()]
    return Ablation({head: np.zeros((2, head.writer(model).shape[1])) for head in silent})


def run(
    model: OfWeights,
    examples: Examples,
    ablation: Ablation,
    edits: Collection[Edit] = (),
    kept: Collection[str] = (),
) -> tuple[Array, dict[str, Array]]:
    """Return the `leads` on any number of words, and the activations of these names."""
    whole: dict[str, Array] = {}
    for words, some in examples.parts():

        def edited(name: str, x: Array, words: Lengths = words) -> None:
            for site, alter in edits:
                if name == site.activation:
                    alter(words, x[..., site.columns])

        found = Pass(model.model, some, ablation, edited).kept
        found["leads"] = model.conventions.leads(found["logit"])
        for name in ("leads", *kept):
            x = found[name]
            if name not in whole:
                whole[name] = np.zeros((*examples.tokens.shape, x.shape[2]), x.dtype)
            whole[name][words, : x.shape[1]] = x
    return whole.pop("leads"), whole


def changed(examples: Examples, found: Array) -> Truths:
    """Return where these leads give another answer than the model's, as [word, place, answer]."""
    return np.asarray(((found > 0) != examples.said) & examples.asked[..., None])

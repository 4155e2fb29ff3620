"""A model with some of its parts made simple, and its forward pass."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Ids, Lengths
from tallyformer.runtime.batched import Batched
from tallyformer.trained.explain.forms import Form, Table
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Attention, PositionEmbedding, Transformer


class Part(NamedTuple):
    """A head, or with no head the MLP of a block."""

    block: int
    head: int | None = None

    def __str__(self) -> str:
        return f"block {self.block}, " + ("MLP" if self.head is None else f"head {self.head}")

    def place(self, model: Transformer) -> tuple[str, slice]:
        """Return the activation that holds its output, and which coordinates of that."""
        if self.head is None:
            return f"block{self.block}_down", slice(None)
        size = model.blocks[self.block].attention.head_dim
        return f"block{self.block}_mixed", slice(self.head * size, (self.head + 1) * size)


def parts_of(model: Transformer) -> list[Part]:
    """Return each block's heads and then its MLP."""
    parts = []
    for number, block in enumerate(model.blocks):
        parts += [Part(number, head) for head in range(block.attention.heads)]
        if block.has_feed_forward:
            parts.append(Part(number))
    return parts


@dataclass(frozen=True)
class Sketch:
    """The changes to a model. With none it is the model itself."""

    outputs: dict[Part, Array] = field(default_factory=dict)
    """What some parts give in place of their own output, such as its mean."""
    tables: dict[Part, Table] = field(default_factory=dict)
    """The scores of some heads."""
    mean_of: int | None = None
    """If given, every position's embedding is the mean of so many, and RoPE is off."""

    def form(self, head: Part) -> Form:
        if head in self.outputs:
            return "unused"
        return self.tables[head].cells.form if head in self.tables else "general"

    def without_shortcuts(self, after: int) -> Sketch:
        """Return the sketch with real heads in place of the shortcuts after this block.

        A table by distance knows the places, and one by match knows earlier symbols, though the
        real head must have them from the positions or from another head.
        """
        kept = {head: t for head, t in self.tables.items() if head.block <= after or t.counts}
        return self if len(kept) == len(self.tables) else replace(self, tables=kept)


class Patch(NamedTuple):
    """Values for some coordinates of an activation, at one place of each word."""

    activation: str
    columns: slice
    places: Lengths
    values: Array


class Run(Batched):
    """The pass of a sketch over words of one length. It keeps every activation."""

    def __init__(
        self, model: Transformer, sketch: Sketch, tokens: Ids, patch: Patch | None = None
    ) -> None:
        super().__init__(tokens)
        self.model, self.sketch, self.patch = model, sketch, patch
        self.kept: dict[str, Array] = {}
        self.weights: dict[Part, Array] = {}
        """[word, query, key], for each head that is not replaced."""
        self._replaced = [(*part.place(model), output) for part, output in sketch.outputs.items()]
        self._blocks = iter(range(len(model.blocks)))
        self.logits(model)

    def output(self, part: Part) -> Array:
        name, columns = part.place(self.model)
        return self.kept[name][..., columns]

    def keep(self, name: str, x: Array) -> Array:
        for own_name, columns, output in self._replaced:
            if own_name == name:
                x[..., columns] = output
        if self.patch and self.patch.activation == name:
            x[np.arange(len(x)), self.patch.places, self.patch.columns] = self.patch.values
        self.kept[name] = x
        return x

    def position(self, term: PositionEmbedding) -> Array:
        if self.sketch.mean_of is None:
            return super().position(term)
        return np.asarray(dense.position(term, self.sketch.mean_of).mean(axis=0))

    def rotate(self, name: str, layer: Attention, x: Array) -> Array:
        return super().rotate(name, layer, x) if self.sketch.mean_of is None else x

    def mix(self, name: str, layer: Attention, query: Array, key: Array, value: Array) -> Array:
        block, mixed = next(self._blocks), np.zeros_like(value)
        mask = np.where(layer.mask.sees(self.place, self.place), 0, -np.inf).astype(value.dtype)
        for head in (Part(block, number) for number in range(layer.heads)):
            _, columns = head.place(self.model)
            if head in self.sketch.outputs:
                continue
            if table := self.sketch.tables.get(head):
                scores = table.scores.astype(value.dtype)[table.cells.of(self.tokens)] + mask
            else:
                scores = query[..., columns] @ key[..., columns].swapaxes(1, 2) + mask
            weights = np.exp(scores - scores.max(axis=2, keepdims=True))
            weights /= weights.sum(axis=2, keepdims=True)
            mixed[..., columns] = weights @ value[..., columns]
            self.weights[head] = np.broadcast_to(weights, (*self.tokens.shape, len(self.place)))
        return mixed

"""A model's weights as one vector, so that a change to them has a direction and a length."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tallyformer.core.words import Truths
from tallyformer.formats.importers.assembly import learned_positions
from tallyformer.transformer.weights import (
    Array,
    PositionEmbedding,
    Transformer,
    map_arrays,
    named_weights,
)


class Numbering:
    """This gives each weight that it is shown a number, from 1. Number 0 stands for a fixed 0."""

    def __init__(self) -> None:
        self._seen: list[Array] = [np.zeros(1)]

    def __call__(self, weights: Array) -> Array:
        """Return the numbers of these weights, as floats, which any reader of weights takes."""
        first = sum(map(len, self._seen))
        self._seen.append(weights.ravel())
        return np.arange(first, first + weights.size, dtype=float).reshape(weights.shape)

    def parameters(self, numbers: Transformer, dtype: type[np.floating]) -> Parameters:
        """Return the weights that it was shown, for a network that is made of their numbers."""
        values = np.concatenate(self._seen)
        return Parameters(values, numbers, dtype, is_fixed=np.arange(len(values)) == 0)


@dataclass(frozen=True, eq=False)
class Parameters:
    """These are a model's weights. One that the network uses twice is here once, as in its file."""

    values: Array
    """In float64, though each is a value of `dtype`."""
    numbers: Transformer
    """The network, with each weight's number in its place."""
    dtype: type[np.floating]
    is_fixed: Truths
    """The weights that no step may move."""
    replaced: tuple[str, ...] = ()
    """The parts that were set to their means."""
    wraps: bool = False
    """Whether a table of positions starts again after its last row, where a stock one ends."""

    def having(self, numbers: Array, values: Array | float) -> Parameters:
        """Return the same with other values for some weights, rounded as they will be stored."""
        changed = self.values.copy()
        changed[numbers.astype(int)] = np.asarray(values).astype(self.dtype)
        return replace(self, values=changed)

    def fixing(self, numbers: Array) -> Parameters:
        is_fixed = self.is_fixed.copy()
        is_fixed[numbers.astype(int)] = True
        return replace(self, is_fixed=is_fixed)

    def at(self, numbers: Array) -> Array:
        """Return the weights that have these numbers."""
        return np.asarray(self.values[numbers.astype(int)], self.dtype)

    @cached_property
    def wired(self) -> Transformer:
        """The numbers as a reader would arrange the weights: it drops positions that are alike."""
        terms = []
        for term in self.numbers.positions:
            rows = self.at(term.table)
            is_kept = term.kind != "periodic" or (self.wraps and rows.any())
            for plain in [term] if is_kept else learned_positions(rows):
                terms.append(PositionEmbedding(plain.kind, term.table[: len(plain.table)]))
        return replace(self.numbers, positions=tuple(terms))

    @cached_property
    def model(self) -> Transformer:
        return map_arrays(self.wired, self.at)

    def change_from(self, old: Parameters) -> tuple[float, dict[str, float]]:
        """Return the change's length over that of the old weights, and each part's share of it."""
        squares, shares = (self.values - old.values) ** 2, dict[str, float]()
        total = float(squares.sum())
        for name, numbers in named_weights(self.numbers):
            own, part = np.unique(numbers).astype(int), name.removesuffix(".weight")
            if (square := float(squares[own].sum())) > 0:
                part = part.removesuffix(".bias")
                shares[part], squares[own] = shares.get(part, 0) + square / total, 0
        change = float(np.sqrt(total) / np.linalg.norm(old.values))
        return change, dict(sorted(shares.items(), key=lambda item: -item[1]))

"""Laying out a network: each new value gets a dimension, in the first layer that can compute it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tallyformer.compiler.hard import network as net
from tallyformer.compiler.hard.network import Mask, Rational, Row

_ONE = 0  # the dimension that holds 1 at every place


@dataclass(frozen=True)
class Value:
    """A linear function of the residual stream. An integer stands for that constant."""

    row: Row

    def __add__(self, other: Value | int) -> Value:
        return total([self, other])

    def __sub__(self, other: Value | int) -> Value:
        return total([self, -1 * other])

    def __rsub__(self, other: int) -> Value:
        return total([other, -1 * self])

    def __rmul__(self, factor: int) -> Value:
        return Value({dimension: factor * weight for dimension, weight in self.row.items()})


def total(values: Iterable[Value | int]) -> Value:
    row: Row = defaultdict(int)
    for value in values:
        for dimension, weight in (value.row if isinstance(value, Value) else {_ONE: value}).items():
            row[dimension] += weight
    return Value({dimension: weight for dimension, weight in row.items() if weight})


def _one(j: int, n: int) -> int:
    return 1


class Builder:
    """This writes a network with average-hard attention.

    Sublayer 0 is the embedding. Then odd ones are attention, and even ones feed-forward.
    """

    def __init__(self, tokens: int) -> None:
        self._embedding: list[Row] = [{} for _ in range(tokens)]
        self._positions: dict[int, net.Feature] = {}
        self._features: dict[str, Value] = {}
        self._layers: list[net.Layer] = []
        self._sublayers: list[int] = []  # by dimension, the one that writes it
        self.position("1", _one)

    def network(self) -> net.Network:
        return net.Network(len(self._sublayers), self._embedding, self._positions, self._layers)

    def token(self, tokens: Iterable[int]) -> Value:
        """Return a value that is 1 at these tokens, and 0 at the others."""
        dimension = self._dimension(0)
        for token in tokens:
            self._embedding[token][dimension] = 1
        return Value({dimension: 1})

    def position(self, formula: str, value: Callable[[int, int], Rational]) -> Value:
        """Return a part of the position embedding. One formula has one dimension."""
        if formula not in self._features:
            dimension = self._dimension(0)
            self._positions[dimension] = net.Feature(formula, value)
            self._features[formula] = Value({dimension: 1})
        return self._features[formula]

    def attend(
        self, mask: Mask, products: Sequence[tuple[Value | int, Value]], value: Value
    ) -> Value:
        """Return the mean value where the score, a sum of query · key products, is highest."""
        queries = tuple(total([query]).row for query, _ in products)
        keys = tuple(key.row for _, key in products)
        layer = (self._ready([*queries, *keys, value.row]) + 1) // 2
        output = self._dimension(2 * layer + 1)
        self._layer(layer).heads.append(net.Head(mask, queries, keys, value.row, output))
        return Value({output: 1})

    def relus(self, *terms: tuple[int, Value]) -> Value:
        """Return the sum of weight · ReLU(value)."""
        layer = self._ready(value.row for _, value in terms) // 2
        output = self._dimension(2 * layer + 2)
        self._layer(layer).units.extend(net.Unit(x.row, {output: weight}) for weight, x in terms)
        return Value({output: 1})

    def relu(self, value: Value) -> Value:
        return self.relus((1, value))

    def _ready(self, rows: Iterable[Row]) -> int:
        return max((self._sublayers[dimension] for row in rows for dimension in row), default=0)

    def _dimension(self, sublayer: int) -> int:
        self._sublayers.append(sublayer)
        return len(self._sublayers) - 1

    def _layer(self, number: int) -> net.Layer:
        self._layers += [net.Layer([], []) for _ in range(number + 1 - len(self._layers))]
        return self._layers[number]

"""A transformer with average-hard attention: its weights, and its forward pass.

A head gives equal weight to the places with the highest score, and none to the others. There is no
norm and no rounding. Place 0 holds BOS, and places 1 to n the word.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from operator import mul
from typing import Literal, NamedTuple

from tallyformer.transformer.weights import Norm, Step, Sublayer
from tallyformer.transformer.wiring import ResidualStream, named_steps

Rational = int | Fraction
Vector = list[Rational]
Sparse = dict[int, Rational]
"""A vector by dimension, in which those that are left out are 0."""
Stream = list[Sparse]
Row = dict[int, int]
"""A row of a weight matrix: the weights that are not 0, by dimension."""
Mask = Literal["none", "past", "future"]


class Feature(NamedTuple):
    """One dimension of the position embedding, as a function of the place j and the length n."""

    formula: str
    value: Callable[[int, int], Rational]


class Head(NamedTuple):
    mask: Mask
    queries: tuple[Row, ...]
    keys: tuple[Row, ...]
    value: Row
    output: int  # the dimension that its mean is added to


class Unit(NamedTuple):
    """One hidden unit of a feed-forward layer, with a ReLU."""

    reads: Row
    writes: Row


class Layer(NamedTuple):
    heads: list[Head]
    units: list[Unit]


class Network(NamedTuple):
    width: int
    embedding: list[Row]  # by token
    positions: dict[int, Feature]  # by dimension
    layers: list[Layer]


def forward(network: Network, tokens: Sequence[int]) -> list[Vector]:
    """Return the residual stream after the last layer: [place][dimension]."""
    n, run = len(tokens) - 1, _Exact()
    embedded: Stream = [dict(network.embedding[token]) for token in tokens]
    features = network.positions.items()
    stream = run.add(embedded, [{k: x.value(j, n) for k, x in features} for j in range(n + 1)])
    for number, layer in enumerate(network.layers):
        heads = Step[Head | list[Unit]](tuple(Sublayer(head) for head in layer.heads))
        steps = named_steps(number, [heads, Step((Sublayer(layer.units),))])
        stream = run.through(steps, stream)
    return [[x.get(k, 0) for k in range(network.width)] for x in stream]


class _Exact(ResidualStream[Stream, Head | list[Unit]]):
    def add(self, x: Stream, y: Stream) -> Stream:
        return [a | {k: a.get(k, 0) + b[k] for k in b} for a, b in zip(x, y, strict=True)]

    def normalise(self, name: str, norm: Norm, x: Stream) -> Stream:
        raise NotImplementedError("a network with hard attention has no norm")

    def sublayer(self, name: str, layer: Head | list[Unit], x: Stream) -> Stream:
        if isinstance(layer, Head):
            return [{layer.output: mean} for mean in _attend(layer, x)]
        return [_feed(layer, vector) for vector in x]


def _feed(units: list[Unit], x: Sparse) -> Sparse:
    output: Sparse = {}
    for unit in units:
        activation = max(0, _dot(unit.reads, x))
        for dimension, weight in unit.writes.items():
            output[dimension] = output.get(dimension, 0) + activation * weight
    return output


def _attend(head: Head, stream: Stream) -> Vector:
    queries = [_whole([[_dot(row, x) for row in head.queries]])[0] for x in stream]
    keys = _whole([[_dot(row, x) for row in head.keys] for x in stream])  # [place][coordinate]
    values = [_dot(head.value, x) for x in stream]
    means: Vector = []
    for i, query in enumerate(queries):
        first = i if head.mask == "future" else 0
        last = i if head.mask == "past" else len(stream) - 1
        scores = {j: sum(map(mul, query, keys[j])) for j in range(first, last + 1)}
        highest = max(scores.values())
        chosen = [values[j] for j, score in scores.items() if score == highest]
        mean = Fraction(sum(chosen), len(chosen))
        means.append(mean.numerator if mean.denominator == 1 else mean)  # an int is faster
    return means


def _whole(vectors: list[Vector]) -> list[list[int]]:
    """Multiply by the common denominator, which is faster and leaves the same scores highest."""
    unit = math.lcm(*(number.denominator for vector in vectors for number in vector))
    return [[int(number * unit) for number in vector] for vector in vectors]


def _dot(row: Row, x: Sparse) -> Rational:
    return sum(weight * x.get(dimension, 0) for dimension, weight in row.items())

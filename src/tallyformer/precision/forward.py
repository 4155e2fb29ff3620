"""The forward pass in p-bit floats, with the order of every rounding fixed.

Weights are rounded to the format. Sums over positions are exact, and rounded once. Sums over
dimensions leave out terms that are zero by their weights, add the rest pairwise, and add the bias
last. Softmax subtracts the maximum, and divides before it multiplies by the values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.precision.floats import ZERO, Float, Format
from tallyformer.transformer.weights import (
    Acceptor,
    Activation,
    Array,
    Attention,
    Linear,
    Norm,
    PositionEmbedding,
    Transformer,
)
from tallyformer.transformer.wiring import Arithmetic, verdict

Matrix = list[list[Float]]
"""A row for each place."""


def forward(model: Transformer, tokens: Ids, floats: Format) -> dict[str, Matrix]:
    """Every activation by name, from ``embedding`` to ``logit``."""
    run = _Pass(floats, tokens)
    run.forward(model)
    return run.kept


def decide(acceptor: Acceptor, ids: Ids, floats: Format) -> bool:
    run = _Pass(floats, acceptor.tokens(ids))
    if not len(run.tokens):
        return False
    _, logits = run.forward(acceptor.transformer)
    return verdict(acceptor.rule, run, logits)


class _Pass(Arithmetic[Matrix]):
    def __init__(self, floats: Format, tokens: Ids) -> None:
        self.floats, self.tokens = floats, tokens
        self.kept: dict[str, Matrix] = {}
        self.constant = cache(floats.of)
        self.exp = cache(floats.exp)

    def keep(self, name: str, x: Matrix) -> Matrix:
        self.kept[name] = x
        return x

    def constants(self, rows: Array) -> Matrix:
        return [list(map(self.constant, row)) for row in rows.tolist()]

    def embed(self, table: Array) -> Matrix:
        return self.constants(table[self.tokens])

    def position(self, term: PositionEmbedding) -> Matrix:
        floats, places = self.floats, len(self.tokens)

        def entry(i: int, weight: Float) -> Float:
            match term.kind:
                case "periodic":
                    return weight
                case "reciprocal":
                    return floats.divide(weight, floats.round(i + 1))
                case "relative":
                    share = floats.divide(floats.round(i), floats.round(places))
                    return floats.multiply(weight, share)

        rows = self.constants(term.table[np.arange(places) % len(term.table)])
        return [[entry(i, weight) for weight in row] for i, row in enumerate(rows)]

    def add(self, x: Matrix, y: Matrix) -> Matrix:
        return [list(map(self.floats.add, *rows)) for rows in zip(x, y, strict=True)]

    def multiply(self, x: Matrix, y: Matrix) -> Matrix:
        return [list(map(self.floats.multiply, *rows)) for rows in zip(x, y, strict=True)]

    def ends_above(self, logits: Matrix, token: int, rival: int) -> bool:
        return self.floats.less(logits[-1][rival], logits[-1][token])

    def symbols_above(self, logits: Matrix, rival: int) -> bool:
        following = zip(logits[:-1], self.tokens[1:], strict=True)
        return all(self.floats.less(row[rival], row[token]) for row, token in following)

    def both(self, first: bool, second: bool) -> bool:
        return first and second

    def pairwise(self, terms: Sequence[Float]) -> Float:
        if len(terms) < 2:
            return terms[0] if terms else ZERO
        half = len(terms) // 2
        return self.floats.add(self.pairwise(terms[:half]), self.pairwise(terms[half:]))

    def apply(self, linear: Linear, x: Matrix) -> Matrix:
        multiply = self.floats.multiply
        result: Matrix = [[] for _ in x]
        for output, row in enumerate(linear.weight):
            weights = [(d, self.constant(float(row[d]))) for d in np.flatnonzero(row).tolist()]
            bias = ZERO if linear.bias is None else self.constant(float(linear.bias[output]))
            for vector, outputs in zip(x, result, strict=True):
                total = self.pairwise([multiply(weight, vector[d]) for d, weight in weights])
                outputs.append(self.floats.add(total, bias))
        return result

    def normalise(self, name: str, norm: Norm, x: Matrix) -> Matrix:
        floats, constant = self.floats, self.constant
        width = constant(len(norm.weight))
        gains = [constant(w) for w in norm.weight.tolist()]
        result = []
        for row in x:
            if norm.kind == "layer":
                mean = floats.divide(self.pairwise(row), width)
                row = [floats.subtract(v, mean) for v in row]
            variance = floats.divide(self.pairwise([floats.multiply(v, v) for v in row]), width)
            spread = floats.sqrt(floats.add(variance, constant(norm.epsilon)))
            result.append(
                list(map(floats.multiply, gains, (floats.divide(v, spread) for v in row)))
            )
        if norm.bias is None:
            return result
        return self.add(result, [[constant(b) for b in norm.bias.tolist()]] * len(x))

    def activate(self, kind: Activation, x: Matrix) -> Matrix:
        match kind:
            case "relu":
                return [[self.floats.max((ZERO, v)) for v in row] for row in x]
            case "silu":
                return [list(map(self.silu, row)) for row in x]

    def silu(self, x: Float) -> Float:
        """``x / (1 + exp(−x))``, arranged so that exp never overflows."""
        floats = self.floats
        decay = self.exp(Float(-abs(x.mantissa), x.exponent))
        numerator = floats.multiply(x, decay) if x.mantissa < 0 else x
        return floats.divide(numerator, floats.add(self.constant(1), decay))

    def mix(self, name: str, layer: Attention, query: Matrix, key: Matrix, value: Matrix) -> Matrix:
        scoring = layer.query.live & layer.key.live
        multiply, scale = self.floats.multiply, self.constant(layer.head_dim**-0.5)
        mixed: Matrix = [[] for _ in value]
        for head in range(layer.heads):
            own = range(head * layer.head_dim, (head + 1) * layer.head_dim)
            scored = [d for d in own if scoring[d]]
            columns = [[row[d] for row in value] for d in own]
            if not scored:
                for column in columns:
                    for row, mean in zip(mixed, self.uniform(column, layer.causal), strict=True):
                        row.append(mean)
                continue
            for i, row in enumerate(mixed):
                weights = self.softmax(
                    [
                        multiply(
                            self.pairwise([multiply(query[i][d], k[d]) for d in scored]), scale
                        )
                        for k in (key[: i + 1] if layer.causal else key)
                    ]
                )
                row.extend(self.floats.sum(map(multiply, weights, column)) for column in columns)
        return mixed

    def softmax(self, scores: list[Float]) -> list[Float]:
        top = self.floats.max(scores)
        weights = [self.exp(self.floats.subtract(score, top)) for score in scores]
        total = self.floats.sum(weights)
        return [self.floats.divide(weight, total) for weight in weights]

    def uniform(self, column: list[Float], causal: bool) -> list[Float]:
        """What `softmax` gives on equal scores, with equal values multiplied only once."""
        floats = self.floats
        seen = Counter(() if causal else column)
        means = []
        for i, value in enumerate(column):
            seen[value] += causal
            weight = floats.divide(self.constant(1), floats.round(i + 1 if causal else len(column)))
            products = ((floats.multiply(weight, v), times) for v, times in seen.items())
            means.append(floats.sum(Float(m * times, e) for (m, e), times in products))
        return means

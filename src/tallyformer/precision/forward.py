"""The forward pass in p-bit floats, with the order of every rounding fixed.

Weights are rounded to the format. Sums over positions are exact, and rounded once. Sums over
dimensions leave out terms that are zero by their weights, add the rest pairwise, and add the bias
last. Softmax subtracts the maximum, and divides before it multiplies by the values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import assert_never

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.precision import rotation
from tallyformer.precision.floats import ZERO, Float, Format
from tallyformer.precision.support import LACKING
from tallyformer.transformer import gelu, weights
from tallyformer.transformer.weights import Acceptor, Array, Attention, Linear, Norm
from tallyformer.transformer.wiring import Arithmetic, verdict

Matrix = list[list[Float]]
"""A row for each place."""


def forward(model: weights.Transformer, tokens: Ids, floats: Format) -> dict[str, Matrix]:
    """Return every activation by name, from ``embedding`` to ``logit``."""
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
    lacks, title = LACKING, "the p-bit pass"

    def __init__(self, floats: Format, tokens: Ids) -> None:
        self.floats, self.tokens = floats, tokens
        self.kept: dict[str, Matrix] = {}
        self.constant = cache(floats.of)
        self.exp = cache(floats.exp)
        self._scale = ZERO  # of the scores of the layer at hand

    def keep(self, name: str, x: Matrix) -> Matrix:
        self.kept[name] = x
        return x

    def constants(self, rows: Array) -> Matrix:
        return [list(map(self.constant, row)) for row in rows.tolist()]

    def embed(self, table: Array) -> Matrix:
        return self.constants(table[self.tokens])

    def position(self, term: weights.PositionEmbedding) -> Matrix:
        floats, places = self.floats, len(self.tokens)

        def entry(i: int, weight: Float) -> Float:
            match term.kind:
                case "periodic" | "settled":
                    return weight
                case "reciprocal":
                    return floats.divide(weight, floats.round(i + 1))
                case "relative":
                    share = floats.divide(floats.round(i), floats.round(places))
                    return floats.multiply(weight, share)

        place = np.arange(places)
        row = np.minimum(place, 1) if term.kind == "settled" else place % len(term.table)
        rows = self.constants(term.table[row])
        return [[entry(i, weight) for weight in row] for i, row in enumerate(rows)]

    def add(self, x: Matrix, y: Matrix) -> Matrix:
        return [list(map(self.floats.add, *rows)) for rows in zip(x, y, strict=True)]

    def multiply(self, x: Matrix, y: Matrix) -> Matrix:
        return [list(map(self.floats.multiply, *rows)) for rows in zip(x, y, strict=True)]

    def above(self, logits: Matrix, token: int, rival: int, place: int = -1) -> bool:
        return self.floats.less(logits[place][rival], logits[place][token])

    def symbols_above(self, logits: Matrix, rival: int) -> bool:
        following = zip(logits[:-1], self.tokens[1:], strict=True)
        return all(self.floats.less(row[rival], row[token]) for row, token in following)

    def both(self, first: bool, second: bool) -> bool:
        return first and second

    def continues(self, logits: Matrix, rule: weights.Threshold | weights.Greedy) -> bool:
        floats, tokens = self.floats, self.tokens.tolist()
        steps = list(zip(logits, [*tokens[1:], rule.end], strict=True))
        if isinstance(rule, weights.Greedy):
            return rule.separator in tokens and all(
                row[token] == floats.max(row)
                for row, token in steps[tokens.index(rule.separator) :]
            )
        if rule.probability is None:
            return all(row[token].mantissa > 0 for row, token in steps)
        least = self.constant(rule.probability)
        return not any(
            floats.less(self.softmax(row, self.pairwise)[token], least) for row, token in steps
        )

    def pairwise(self, terms: Sequence[Float]) -> Float:
        if len(terms) < 2:
            return terms[0] if terms else ZERO
        half = len(terms) // 2
        return self.floats.add(self.pairwise(terms[:half]), self.pairwise(terms[half:]))

    def apply(self, linear: Linear, x: Matrix) -> Matrix:
        multiply = self.floats.multiply
        result: Matrix = [[] for _ in x]
        for output, row in enumerate(linear.weight):
            nonzero = [(d, self.constant(float(row[d]))) for d in np.flatnonzero(row).tolist()]
            bias = ZERO if linear.bias is None else self.constant(float(linear.bias[output]))
            for vector, outputs in zip(x, result, strict=True):
                total = self.pairwise([multiply(weight, vector[d]) for d, weight in nonzero])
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
            normalised = (floats.divide(v, spread) for v in row)
            result.append(list(map(floats.multiply, gains, normalised)))
        if norm.bias is None:
            return result
        return self.add(result, [[constant(b) for b in norm.bias.tolist()]] * len(x))

    def activate(self, kind: weights.Activation, x: Matrix) -> Matrix:
        match kind:
            case "relu":
                return [[self.floats.max((ZERO, v)) for v in row] for row in x]
            case "silu":
                return [[self.gated(v, v) for v in row] for row in x]
            case "gelu":
                return [list(map(self.gelu, row)) for row in x]
            case "gelu_tanh":
                return [list(map(self.gelu_tanh, row)) for row in x]
        assert_never(kind)

    def gelu(self, x: Float) -> Float:
        floats, constant, multiply = self.floats, self.constant, self.floats.multiply
        stretched = multiply(constant(gelu.STEP), Float(abs(x.mantissa), x.exponent))
        t, series = floats.divide(constant(1), floats.add(constant(1), stretched)), ZERO
        for coefficient in gelu.TAIL:
            series = multiply(floats.add(series, constant(coefficient)), t)
        tail = multiply(self.exp(multiply(constant(-0.5), multiply(x, x))), series)
        return multiply(x, tail if x.mantissa < 0 else floats.subtract(constant(1), tail))

    def gelu_tanh(self, x: Float) -> Float:
        floats, constant = self.floats, self.constant
        cubic = floats.multiply(constant(gelu.CUBIC), floats.multiply(x, x))
        return self.gated(x, floats.multiply(x, floats.add(cubic, constant(gelu.LINEAR))))

    def gated(self, x: Float, z: Float) -> Float:
        """Return ``x / (1 + exp(−z))`` for z of x's sign, arranged so that exp never overflows."""
        floats = self.floats
        decay = self.exp(Float(-abs(z.mantissa), z.exponent))
        numerator = floats.multiply(x, decay) if x.mantissa < 0 else x
        return floats.divide(numerator, floats.add(self.constant(1), decay))

    def scale(self, factor: float, query: Matrix) -> Matrix:
        """Leave the factor for `mix`, since it is each whole score that is scaled and rounded."""
        self._scale = self.constant(factor)
        return query

    def mix(self, name: str, layer: Attention, query: Matrix, key: Matrix, value: Matrix) -> Matrix:
        scoring, causal = rotation.scoring(layer), layer.mask.causal
        multiply, scale = self.floats.multiply, self._scale
        mixed: Matrix = [[] for _ in value]
        for head in range(layer.heads):
            own = range(head * layer.head_dim, (head + 1) * layer.head_dim)
            scored = [d for d in scoring if d in own]
            columns = [[row[d] for row in value] for d in own]
            if not scored:
                for column in columns:
                    for row, mean in zip(mixed, self.uniform(column, causal), strict=True):
                        row.append(mean)
                continue
            for i, row in enumerate(mixed):
                seen = key[: i + 1] if causal else key
                dots = [self.pairwise([multiply(query[i][d], k[d]) for d in scored]) for k in seen]
                shares = self.softmax([multiply(dot, scale) for dot in dots], self.floats.sum)
                row.extend(self.floats.sum(map(multiply, shares, column)) for column in columns)
        return mixed

    def rotate(self, name: str, layer: Attention, x: Matrix) -> Matrix:
        floats, turns, result = self.floats, rotation.turns(layer), [list(row) for row in x]
        for d in rotation.scoring(layer):
            turn, (other, is_first) = turns[d % layer.head_dim], rotation.partner(layer, d)
            for i, row in enumerate(x if turn else ()):
                along = floats.multiply(row[d], floats.round(*rotation.cosine(i * turn)))
                across = floats.multiply(row[other], floats.round(*rotation.sine(i * turn)))
                result[i][d] = floats.add(along, -across if is_first else across)
        return result

    def softmax(self, scores: list[Float], add_up: Callable[[list[Float]], Float]) -> list[Float]:
        top = self.floats.max(scores)
        shares = [self.exp(self.floats.subtract(score, top)) for score in scores]
        total = add_up(shares)
        return [self.floats.divide(weight, total) for weight in shares]

    def uniform(self, column: list[Float], causal: bool) -> list[Float]:
        """Return what `softmax` gives on equal scores, with equal values multiplied only once."""
        floats = self.floats
        seen = Counter(() if causal else column)
        means = []
        for i, value in enumerate(column):
            seen[value] += causal
            weight = floats.divide(self.constant(1), floats.round(i + 1 if causal else len(column)))
            products = ((floats.multiply(weight, v), times) for v, times in seen.items())
            means.append(floats.sum(Float(m * times, e) for (m, e), times in products))
        return means

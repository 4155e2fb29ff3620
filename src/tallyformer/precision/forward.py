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
from tallyformer.precision.support import live_outputs
from tallyformer.transformer.weights import (
    Acceptor,
    Attention,
    Block,
    FeedForward,
    Linear,
    Norm,
    Transformer,
    Verdict,
)

Matrix = list[list[Float]]
"""A row for each place."""


def forward(model: Transformer, tokens: Ids, floats: Format) -> dict[str, Matrix]:
    """Every activation by name, from ``embedding`` to ``logit``."""
    run = _Pass(floats)
    x = run.keep("embedding", run.embed(model, tokens))
    for number, block in enumerate(model.blocks):
        x = run.block(f"block{number}", block, x)
    if model.final_norm is not None:
        x = run.keep("final_norm", run.normalise(model.final_norm, x))
    run.keep("logit", run.apply(model.unembedding, x))
    return run.kept


def decide(acceptor: Acceptor, ids: Ids, floats: Format) -> bool:
    tokens, rule = acceptor.tokens(ids), acceptor.rule
    if not len(tokens):
        return False
    logits = forward(acceptor.transformer, tokens, floats)["logit"]
    if isinstance(rule, Verdict):
        return floats.less(logits[-1][rule.reject], logits[-1][rule.accept])
    following = [*ids.tolist(), rule.end][-len(logits) :]
    return all(
        floats.less(row[rule.reject], row[token])
        for row, token in zip(logits, following, strict=True)
    )


class _Pass:
    def __init__(self, floats: Format) -> None:
        self.floats = floats
        self.kept: dict[str, Matrix] = {}
        self.constant = cache(floats.of)
        self.exp = cache(floats.exp)

    def keep(self, name: str, value: Matrix) -> Matrix:
        self.kept[name] = value
        return value

    def embed(self, model: Transformer, tokens: Ids) -> Matrix:
        floats, constant = self.floats, self.constant
        x = [[constant(w) for w in row] for row in model.embedding[tokens].tolist()]
        for term in model.positions:
            rows = []
            for i in range(len(x)):
                row = [constant(w) for w in term.table[i % len(term.table)].tolist()]
                if term.kind == "reciprocal":
                    row = [floats.divide(w, floats.round(i + 1)) for w in row]
                elif term.kind == "relative":
                    share = floats.divide(floats.round(i), floats.round(len(x)))
                    row = [floats.multiply(w, share) for w in row]
                rows.append(row)
            x = self.plus(x, rows)
        return x

    def block(self, name: str, block: Block, x: Matrix) -> Matrix:
        def first_norm(x: Matrix) -> Matrix:
            return self.keep(f"{name}_norm1", self.normalise(block.attention_norm, x))

        def second_norm(x: Matrix) -> Matrix:
            return self.keep(f"{name}_norm2", self.normalise(block.feed_forward_norm, x))

        attended = self.attend(name, block.attention, first_norm(x) if block.pre_norm else x)
        x = self.keep(f"{name}_residual1", self.plus(x, attended))
        x = x if block.pre_norm else first_norm(x)
        fed = self.feed(name, block.feed_forward, second_norm(x) if block.pre_norm else x)
        x = self.keep(f"{name}_residual2", self.plus(x, fed))
        return x if block.pre_norm else second_norm(x)

    def plus(self, x: Matrix, y: Matrix) -> Matrix:
        return [list(map(self.floats.add, *rows)) for rows in zip(x, y, strict=True)]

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

    def normalise(self, norm: Norm, x: Matrix) -> Matrix:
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
        return self.plus(result, [[constant(b) for b in norm.bias.tolist()]] * len(x))

    def feed(self, name: str, layer: FeedForward, x: Matrix) -> Matrix:
        up = self.keep(f"{name}_up", self.apply(layer.up, x))
        if layer.gate is None:
            hidden = [[self.floats.max((ZERO, v)) for v in row] for row in up]
        else:
            gate = self.keep(f"{name}_gate", self.apply(layer.gate, x))
            hidden = [
                list(map(self.floats.multiply, map(self.silu, gates), ups))
                for gates, ups in zip(gate, up, strict=True)
            ]
        return self.apply(layer.down, self.keep(f"{name}_hidden", hidden))

    def silu(self, x: Float) -> Float:
        """``x / (1 + exp(−x))``, arranged so that exp never overflows."""
        floats = self.floats
        decay = self.exp(Float(-abs(x.mantissa), x.exponent))
        numerator = floats.multiply(x, decay) if x.mantissa < 0 else x
        return floats.divide(numerator, floats.add(self.constant(1), decay))

    def attend(self, name: str, layer: Attention, x: Matrix) -> Matrix:
        query = self.keep(f"{name}_query", self.apply(layer.query, x))
        key = self.keep(f"{name}_key", self.apply(layer.key, x))
        value = self.keep(f"{name}_value", self.apply(layer.value, x))
        scoring = live_outputs(layer.query) & live_outputs(layer.key)
        multiply, scale = self.floats.multiply, self.constant(layer.head_dim**-0.5)
        mixed: Matrix = [[] for _ in x]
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
        return self.apply(layer.output, self.keep(f"{name}_mixed", mixed))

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

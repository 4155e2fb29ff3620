"""Turning weights into the runtime's instructions, by running the forward pass on symbols.

Zero weights cost nothing, what depends on the token alone is worked out once, and attention
becomes a running mean or a shift where the queries and keys allow.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyformer.runtime import instructions as ops
from tallyformer.runtime.heads import PositionalHead
from tallyformer.runtime.instructions import Assembler, Plan
from tallyformer.transformer.dense import silu
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Attention,
    FeedForward,
    Linear,
    NextSymbol,
    Norm,
)


class Scaled(NamedTuple):
    """An instruction's value times a power of two, which costs no instruction and no rounding."""

    value: int
    scale: float = 1.0


Scalar = float | Array | Scaled
"""One coordinate: a constant, a table with an entry for each token, or computed."""


class Recognised(NamedTuple):
    """The instruction that does a head's work."""

    op: int
    numbers: Sequence[float] = ()
    memory: int = 1


class _NotLinearTimeError(Exception):
    pass


def make_plan(
    acceptor: Acceptor, probes: Sequence[tuple[int, int]] = (), *, guarded: bool
) -> Plan | None:
    """The plan, or None if the model needs ordinary attention.

    Its outputs are the probes, each a (layer, dimension), and then the logits that the rule reads.
    A ``guarded`` plan takes a norm's scale as constant where constant coordinates dwarf the
    others, and checks as it runs that they do.
    """
    try:
        with np.errstate(all="ignore"):
            return _Planner(acceptor, guarded).plan(probes)
    except _NotLinearTimeError:
        return None


def recognised_heads(acceptor: Acceptor) -> dict[tuple[Attention, int], Recognised]:
    """How a guarded plan runs each head that has values, as far as it gets."""
    planner = _Planner(acceptor, guarded=True)
    with np.errstate(all="ignore"), contextlib.suppress(_NotLinearTimeError):
        planner.plan(())
    return planner.heads


class _Planner:
    def __init__(self, acceptor: Acceptor, guarded: bool) -> None:
        self.acceptor, self.guarded = acceptor, guarded
        self.dtype = acceptor.transformer.embedding.dtype
        self.assembler = Assembler(self.dtype)
        self.emit = self.assembler.emit
        self.symbols = acceptor.alphabet.other + (not acceptor.alphabet.closed)
        self.guards: dict[int, float] = {}
        self.heads: dict[tuple[Attention, int], Recognised] = {}

    def plan(self, probes: Sequence[tuple[int, int]]) -> Plan:
        acceptor, model, rule = self.acceptor, self.acceptor.transformer, self.acceptor.rule
        start = acceptor.tokens(np.empty(0, np.int32)).tolist()
        x = [
            _table(column) for column in model.embedding[[*range(self.symbols), *(start or [0])]].T
        ]
        for term in model.positions:
            if term.kind == "relative":
                raise _NotLinearTimeError
            for k in np.flatnonzero(term.table.any(axis=0)):
                column = term.table[:, k].tolist()
                if term.kind == "periodic":
                    weight, added = 1.0, self.emit(ops.PERIODIC, numbers=column)
                else:
                    weight, added = column[0], self.emit(ops.RECIPROCAL)
                x[k] = self.sum([(weight, Scaled(added)), (1.0, x[k])])
        residuals = [x]
        for block in model.blocks:
            if block.pre_norm:
                x = self.attend(block.attention, self.normalise(block.attention_norm, x), x)
                x = self.feed(block.feed_forward, self.normalise(block.feed_forward_norm, x), x)
            else:
                x = self.normalise(block.attention_norm, self.attend(block.attention, x, x))
                x = self.normalise(block.feed_forward_norm, self.feed(block.feed_forward, x, x))
            residuals.append(x)
        x = x if model.final_norm is None else self.normalise(model.final_norm, x)
        logits = self.apply(model.unembedding, x)
        read = [*range(self.symbols), rule.end] if isinstance(rule, NextSymbol) else [rule.accept]
        wanted = [residuals[layer][k] for layer, k in probes] + [
            logits[k] for k in (*read, rule.reject)
        ]
        return self.assembler.assemble(
            [self.computed(scalar) for scalar in wanted],
            start_token=self.symbols,
            has_bos=acceptor.bos is not None,
            reads_empty=bool(start),
            checks=isinstance(rule, NextSymbol) and not probes,
        )

    def computed(self, x: Scalar) -> int:
        if not isinstance(x, Scaled):
            return self.emit(ops.LOOKUP, numbers=self.per_token(x).tolist())
        return x.value if x.scale == 1 else self.emit(ops.LINEAR, [x.value], [0.0, x.scale])

    def per_token(self, x: float | Array) -> Array:
        return np.full(self.symbols + 1, x, self.dtype)

    def sum(self, terms: Sequence[tuple[float, Scalar]], bias: float = 0.0) -> Scalar:
        known = [(weight, x) for weight, x in terms if not isinstance(x, Scaled)]
        table = _table(
            sum((weight * self.per_token(x) for weight, x in known), self.per_token(bias))
        )
        if len(known) == len(terms):
            return table
        weights: dict[int, float] = {}
        for weight, x in terms:
            if isinstance(x, Scaled) or not (isinstance(x, float) or isinstance(table, float)):
                value, scale = x if isinstance(x, Scaled) else (self.computed(x), 1.0)
                weights[value] = weights.get(value, 0.0) + weight * scale
            elif isinstance(x, float):
                bias += weight * x
        bias = table if isinstance(table, float) else bias
        weights = {value: weight for value, weight in weights.items() if weight}
        if not weights:
            return bias
        if len(weights) == 1 and not bias and abs(math.frexp(*weights.values())[0]) == 0.5:
            return Scaled(*weights.popitem())
        return Scaled(self.emit(ops.LINEAR, list(weights), [bias, *weights.values()]))

    def apply(
        self, linear: Linear, x: list[Scalar], residual: Sequence[Scalar] = ()
    ) -> list[Scalar]:
        outputs = list(residual) or [0.0] * len(linear.weight)
        biases = np.zeros(len(outputs)) if linear.bias is None else linear.bias
        for k in np.flatnonzero(linear.weight.any(axis=1) | (biases != 0)):
            row = linear.weight[k]
            terms = [(float(row[j]), x[j]) for j in np.flatnonzero(row)]
            outputs[k] = self.sum([*terms, (1.0, outputs[k])], float(biases[k]))
        return outputs

    def multiply(self, x: Scalar, y: Scalar) -> Scalar:
        if isinstance(x, float):
            return self.sum([(x, y)])
        if isinstance(y, float):
            return self.sum([(y, x)])
        if isinstance(x, Scaled) or isinstance(y, Scaled):
            return Scaled(self.emit(ops.MULTIPLY, [self.computed(x), self.computed(y)]))
        return _table(x * y)

    def normalise(self, norm: Norm, x: list[Scalar]) -> list[Scalar]:
        if norm.kind == "layer":
            total = self.sum([(1.0, each) for each in x])
            x = [self.sum([(-1 / len(x), total), (1.0, each)]) for each in x]
        scale = self.inverse_rms(x, norm.epsilon)
        if isinstance(scale, float) and norm.bias is None and (norm.weight * scale == 1).all():
            return x
        biases = [0.0] * len(x) if norm.bias is None else norm.bias.tolist()
        return [
            self.sum([(weight, self.multiply(scale, each))], bias)
            for each, weight, bias in zip(x, norm.weight.tolist(), biases, strict=True)
        ]

    def inverse_rms(self, x: list[Scalar], epsilon: float) -> Scalar:
        computed = [each for each in x if isinstance(each, Scaled)]
        squares = self.per_token(sum(each * each for each in x if isinstance(each, float)))
        squares += sum(each * each for each in x if isinstance(each, np.ndarray))
        scale = _table(1 / np.sqrt(squares / len(x) + epsilon))
        # Coordinates this small add under a quarter of a unit in the last place to the squares.
        limit = math.sqrt(squares.min() * np.finfo(self.dtype).eps / 8 / len(x))
        if not computed or (self.guarded and isinstance(scale, float) and limit >= 1):
            for value, factor in computed:
                if self.guards.get(value, math.inf) > limit / abs(factor):
                    self.guards[value] = limit / abs(factor)
                    self.emit(ops.GUARD, [value], [self.guards[value]])
            return scale
        inputs = [self.computed(each) for each in x if not _is_zero(each)]
        return Scaled(self.emit(ops.INVERSE_RMS, inputs, [len(x), epsilon, *[1.0] * len(inputs)]))

    def feed(self, layer: FeedForward, x: list[Scalar], residual: list[Scalar]) -> list[Scalar]:
        hidden: list[Scalar] = []
        ups = self.apply(layer.up, x)
        if layer.gate is None:
            for up in ups:
                if isinstance(up, Scaled):
                    hidden.append(Scaled(self.emit(ops.RELU, [self.computed(up)])))
                else:
                    hidden.append(_table(np.maximum(self.per_token(up), 0)))
        else:
            for gate, up in zip(self.apply(layer.gate, x), ups, strict=True):
                if _is_zero(up):
                    hidden.append(0.0)
                elif isinstance(gate, Scaled):
                    opened = Scaled(self.emit(ops.SILU, [gate.value], [gate.scale]))
                    hidden.append(self.multiply(opened, up))
                else:
                    hidden.append(self.multiply(_table(silu(self.per_token(gate))), up))
        return self.apply(layer.down, hidden, residual)

    def attend(self, layer: Attention, x: list[Scalar], residual: list[Scalar]) -> list[Scalar]:
        queries, keys, mixed = (
            self.apply(each, x) for each in (layer.query, layer.key, layer.value)
        )
        for start in range(0, len(mixed), layer.head_dim):
            head = slice(start, start + layer.head_dim)
            if not all(map(_is_zero, mixed[head])):
                found = self.recognise(layer, queries[head], keys[head])
                op, numbers, memory = self.heads[layer, start // layer.head_dim] = found
                mixed[head] = [
                    0.0
                    if _is_zero(v)
                    else Scaled(self.emit(op, [self.computed(v)], numbers, memory))
                    for v in mixed[head]
                ]
        return self.apply(layer.output, mixed, residual)

    def recognise(self, layer: Attention, query: list[Scalar], key: list[Scalar]) -> Recognised:
        if layer.causal and (all(map(_is_zero, query)) or all(map(_is_zero, key))):
            return Recognised(ops.MEAN)
        known = [self.per_token(each) for each in query + key if not isinstance(each, Scaled)]
        if layer.causal and layer.rotary is not None and len(known) == 2 * layer.head_dim:
            by_token = np.array(known).T  # the last row is BOS
            if self.acceptor.bos is not None and (by_token[:-1] == by_token[0]).all():
                (q, k), (_, k_bos) = np.split(by_token[0], 2), np.split(by_token[-1], 2)
                head = PositionalHead(q, k, k_bos, layer.rotary)
                if on_bos := head.periodic():
                    return Recognised(ops.BOS_OR_MEAN, on_bos, 2)
                if distance := head.distance():
                    return Recognised(ops.SHIFT, [distance], 2 + distance)
        raise _NotLinearTimeError


def _table(values: Array) -> Scalar:
    return float(values[0]) if (values == values[0]).all() else values


def _is_zero(x: Scalar) -> bool:
    return isinstance(x, float) and x == 0

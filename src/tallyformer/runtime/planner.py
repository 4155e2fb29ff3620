"""Turning weights into the runtime's instructions, by running the forward pass on symbols.

Zero weights cost nothing, what depends on the token alone is worked out once, and attention
becomes a running mean or a shift where the queries and keys allow.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from itertools import filterfalse
from typing import get_args

import numpy as np

from tallyformer.core.errors import Unsupported
from tallyformer.runtime.heads import Head, PositionalHead, Uniform
from tallyformer.runtime.instructions import (
    Above,
    Allowed,
    Cycle,
    Guard,
    InverseRms,
    Plan,
    Reciprocal,
    needed,
)
from tallyformer.runtime.lookups import ContentHead, Recognised
from tallyformer.runtime.scalars import Computed, Scalar, Scalars, Table, is_zero
from tallyformer.transformer.weights import (
    Acceptor,
    Activation,
    Array,
    Attention,
    Greedy,
    Labels,
    Linear,
    Norm,
    PositionEmbedding,
    Threshold,
)
from tallyformer.transformer.wiring import Arithmetic, Feature, verdict

Vector = list[Scalar]
Tap = tuple[int, int]
"""A layer and a dimension of the residual stream. The layer after the last holds the logits."""

_FEW_TOKENS = 256  # with more, a table for each logit would take time quadratic in them


class _NotLinearTimeError(Exception):
    pass


def make_plan(acceptor: Acceptor, probes: Sequence[Tap] = (), *, guarded: bool) -> Plan | None:
    """Return the plan whose outputs are the probes, or None if the model needs ordinary attention.

    A ``guarded`` plan takes a norm's scale as constant where constant coordinates dwarf the
    others. Where their intervals do not show that, it checks them as it runs.
    """
    try:
        with np.errstate(all="ignore"):
            return _Planner(acceptor, guarded).plan(probes)
    except (_NotLinearTimeError, Unsupported):
        return None


def recognised_heads(acceptor: Acceptor) -> dict[tuple[Attention, int], Head]:
    """Return how a guarded plan runs each head that has values, as far as it gets."""
    planner = _Planner(acceptor, guarded=True)
    with np.errstate(all="ignore"), contextlib.suppress(_NotLinearTimeError, Unsupported):
        planner.plan(())
    return planner.heads


class _Planner(Arithmetic[Vector]):
    lacks = get_args(Feature)

    def __init__(self, acceptor: Acceptor, guarded: bool) -> None:
        self.acceptor, self.guarded = acceptor, guarded
        self.symbols = acceptor.alphabet.size
        self.start = acceptor.tokens(np.empty(0, np.int32)).tolist() or [0]
        dtype = acceptor.transformer.embedding.dtype
        self.scalars = Scalars([*range(self.symbols), *self.start], dtype)
        self.guards: dict[int, float] = {}
        self.checks: list[int] = []  # guards on keys, which come before their heads
        self.attended = 0  # so many guards came before some head, or a check of symbols
        self.heads: dict[tuple[Attention, int], Head] = {}

    def plan(self, probes: Sequence[Tap]) -> Plan:
        model, scalars = self.acceptor.transformer, self.scalars
        heads = (block.attention for block in model.blocks)
        if self.acceptor.foreign or any(x.query.weight.all() and x.key.weight.all() for x in heads):
            raise _NotLinearTimeError  # as any trained model would show, after much work
        residuals, logits = self.forward(model)
        layers = [*residuals, logits]
        outputs = tuple(scalars.number(layers[layer][k]) for layer, k in probes)
        rule = self.acceptor.rule
        accepted = scalars.number(1.0 if isinstance(rule, Labels) else verdict(rule, self, logits))
        guards = [
            scalars.emit(Guard(x, limit, is_attended=k < self.attended)).number
            for k, (x, limit) in enumerate(self.guards.items())
        ]
        roots = [accepted, *outputs, *guards, *self.checks]
        instructions = needed(dict(enumerate(scalars.numbers)), roots)
        return Plan(instructions, accepted, outputs, scalars.dtype)

    def embed(self, table: Array) -> Vector:
        parts = table[: self.symbols], table[self.start]
        lows = np.minimum(*(part.min(axis=0, initial=np.inf) for part in parts)).tolist()
        highs = np.maximum(*(part.max(axis=0, initial=-np.inf) for part in parts)).tolist()
        columns = zip(table[: self.scalars.table_size].T, lows, highs, strict=True)
        return [low if low == high else Table(column, low, high) for column, low, high in columns]

    def position(self, term: PositionEmbedding) -> Vector:
        emit, columns = self.scalars.emit, term.table.T.tolist()
        match term.kind:
            case "periodic":
                return [emit(Cycle(tuple(c)), min(c), max(c)) if any(c) else 0.0 for c in columns]
            case "reciprocal":
                return [self.scalars.multiply(c[0], emit(Reciprocal())) for c in columns]
            case "relative" | "settled":
                raise _NotLinearTimeError

    def add(self, x: Vector, y: Vector) -> Vector:
        pairs = zip(x, y, strict=True)
        return [a if is_zero(b) else self.scalars.sum([(1.0, a), (1.0, b)]) for a, b in pairs]

    def multiply(self, x: Vector, y: Vector) -> Vector:
        return list(map(self.scalars.multiply, x, y))

    def activate(self, kind: Activation, x: Vector) -> Vector:
        if kind == "gelu" or kind == "gelu_tanh":
            raise _NotLinearTimeError
        return [self.scalars.activate(kind, each) for each in x]

    def apply(self, linear: Linear, x: Vector) -> Vector:
        if linear is self.acceptor.transformer.unembedding and self.symbols > _FEW_TOKENS:
            x = [self.scalars.computed(each) if isinstance(each, Table) else each for each in x]
        biases = [0.0] * len(linear.weight) if linear.bias is None else linear.bias.tolist()
        outputs: Vector = list(biases)
        nonzero = linear.weight != 0
        for k in np.flatnonzero(nonzero.any(axis=1)).tolist():
            terms = [(float(linear.weight[k, j]), x[j]) for j in nonzero[k].nonzero()[0].tolist()]
            outputs[k] = self.scalars.sum(terms, biases[k])
        return outputs

    def normalise(self, name: str, norm: Norm, x: Vector) -> Vector:
        scalars = self.scalars
        if norm.kind == "layer":
            total = scalars.sum([(1.0, each) for each in x])
            x = [scalars.sum([(-1 / len(x), total), (1.0, each)]) for each in x]
        scale = self.steady_scale(x, norm.epsilon) or self.inverse_rms(x, norm.epsilon)
        if isinstance(scale, float) and norm.bias is None and (norm.weight * scale == 1).all():
            return x
        biases = [0.0] * len(x) if norm.bias is None else norm.bias.tolist()
        return [
            scalars.sum([(weight, scalars.multiply(scale, each))], bias)
            for each, weight, bias in zip(x, norm.weight.tolist(), biases, strict=True)
        ]

    def steady_scale(self, x: Vector, epsilon: float) -> float | None:
        """Return the norm's scale by the constant coordinates alone, if no others can move it."""
        squares = self.scalars.dtype.type(sum(each * each for each in x if isinstance(each, float)))
        # Coordinates this small add under a quarter of a unit in the last place to the squares.
        limit = math.sqrt(squares * np.finfo(squares).eps / 8 / len(x))
        varying = (each for each in x if not isinstance(each, float))
        doubtful = [each for each in varying if not -limit <= each.low <= each.high <= limit]
        if doubtful and not (self.guarded and limit >= 1):
            return None
        for number, scale, _, _ in map(self.scalars.computed, doubtful):
            self.guards[number] = min(self.guards.get(number, math.inf), limit / abs(scale))
        return float(1 / np.sqrt(squares / len(x) + epsilon))

    def inverse_rms(self, x: Vector, epsilon: float) -> Scalar:
        scalars = self.scalars
        known = [scalars.entries(each) ** 2 for each in x if not isinstance(each, Computed)]
        if len(known) == len(x):
            return scalars.table(1 / np.sqrt(np.sum(known, axis=0) / len(x) + epsilon))
        terms = tuple(scalars.number(each) for each in x if not is_zero(each))
        return scalars.emit(InverseRms(terms, len(x), epsilon), 0, math.inf)

    def rotate(self, name: str, layer: Attention, x: Vector) -> Vector:
        return x  # a head is recognised by its vectors before RoPE, which no place changes

    def scale(self, factor: float, query: Vector) -> Vector:
        return query  # likewise, and `recognise` takes only the usual scale

    def mix(self, name: str, layer: Attention, query: Vector, key: Vector, value: Vector) -> Vector:
        mixed = list(value)
        self.attended = len(self.guards)
        for number in range(layer.heads):
            own = layer.columns(number)
            if not all(map(is_zero, value[own])):
                head, guides, zeros = self.recognise(layer, query[own], key[own])
                self.heads[layer, number], scalars = head, self.scalars
                for x in map(scalars.number, filterfalse(is_zero, zeros)):
                    self.checks.append(scalars.emit(Guard(x, 0, is_attended=True)).number)
                read = tuple(map(scalars.number, guides))
                mixed[own] = [scalars.attend(head, each, read) for each in value[own]]
        return mixed

    def recognise(self, layer: Attention, query: Vector, key: Vector) -> Recognised:
        if all(map(is_zero, query)) or all(map(is_zero, key)):
            return Recognised(Uniform())
        bos = self.acceptor.bos
        is_partial = layer.rotary is not None and 2 * len(layer.rotary) < layer.head_dim
        if bos is None or layer.factor is not None or is_partial:
            raise _NotLinearTimeError
        known = [self.scalars.entries(x) for x in query + key if not isinstance(x, Computed)]
        if layer.rotary is not None:
            by_token = np.array(known).T
            if len(known) == 2 * layer.head_dim and (by_token[: self.symbols] == by_token[0]).all():
                (q, k), (_, k_bos) = np.split(by_token[0], 2), np.split(by_token[bos], 2)
                head = PositionalHead(q, k, k_bos, layer.rotary)
                if found := head.periodic() or head.shift():
                    return Recognised(found)
        if recognised := ContentHead(self.scalars, self.symbols, bos).recognise(layer, query, key):
            return recognised
        raise _NotLinearTimeError

    def above(self, logits: Vector, token: int, rival: int, place: int = -1) -> Scalar:
        if place == 0:
            raise _NotLinearTimeError
        number = self.scalars.number
        return self.scalars.emit(Above(number(logits[token]), number(logits[rival])))

    def symbols_above(self, logits: Vector, rival: int) -> Scalar:
        self.attended = len(self.guards)
        permits = (self.above(logits, token, rival) for token in range(self.symbols))
        return self.scalars.emit(Allowed(tuple(map(self.scalars.number, permits))))

    def both(self, first: Scalar, second: Scalar) -> Scalar:
        return self.scalars.multiply(first, second)

    def continues(self, logits: Vector, rule: Threshold | Greedy) -> Scalar:
        raise _NotLinearTimeError

"""A plan as heads and hidden units.

Invariant: a bit is near +1 where it holds, and near −1 elsewhere and at BOS. Spare dimensions are
+1, and stand in for biases. So outside a round of counting the norm is the same at every place, and
the norm's weight undoes it. Heads and gates are flat on both sides, so each wipes out the errors in
what it reads.
"""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import assert_never

from tallyformer.compiler.matrices import STILL, Row, Unit, combine
from tallyformer.compiler.smooth.layers import ONE, Head, Layer
from tallyformer.compiler.smooth.plan import Combined, Comparison, Mean, Quantity, SmoothPlan, Stage
from tallyformer.temporal.gates import FALSE, And, Previous, Residue, Symbols, Xor

BOS, SYMBOL = 0, 1  # dimensions: bits that hold at BOS, and at every symbol
_LEAST_WIDTH = 64  # so that the spare dimensions, which steady the norm, are many
_GATE = 32.0  # a conjunction's two units are each 8 or more from SiLU's corner
_OPEN = 16.0  # SiLU of this is itself, and of its negation nothing


def as_number(dimension: int) -> Row:
    """Return a bit as 1 or 0."""
    return {dimension: 0.5, ONE: 0.5}


class SmoothWriter:
    def __init__(self, plan: SmoothPlan, length: int) -> None:
        self.plan, self.length = plan, length
        self.quantities = [each for block in plan.blocks for each in block.written]
        items = [*plan.bits, *self.quantities]
        self.dimensions = {item: k for k, item in enumerate(items, SYMBOL + 1)}
        self.used = len(items) + 2
        self.heads = max(1, *map(self._heads_in, plan.blocks))
        step = math.lcm(8, self.heads)
        self.width = step * math.ceil(max(_LEAST_WIDTH, 2 * self.used) / step)
        self.signs = self.width - len(self.quantities)
        """The coordinates that are ±1."""
        self.lead = math.log(length + 1) + 8
        """A score so far above all others takes all but 1/3,000 of the weight."""
        self.amplitude = self._amplitude()
        self.layer_of: dict[int | Quantity, int] = defaultdict(int)
        self.heads_of: dict[int | Quantity, list[tuple[int, int]]] = defaultdict(list)
        self.neurons_of: dict[int | Quantity, list[tuple[int, int]]] = defaultdict(list)
        """Those that compute each, by their block and their number there."""
        self.layers = [self._layer(number, block) for number, block in enumerate(plan.blocks, 1)]

    def _heads_in(self, block: Stage) -> int:
        gates = (self.plan.bits[number].gate for number in block.bits)
        means = sum(isinstance(each, Mean) for each in block.written)
        return means + sum(not isinstance(gate, And | Xor) for gate in gates)

    def _amplitude(self) -> float:
        """Return the most that a stored mean reaches. More survives more noise, but moves the norm.

        Say that they add a share s to the mean square. A comparison does not care, since the norm
        scales all of its sum alike. Erasing leaves s of each mean, and so s³ of the mean square.
        Where rounds overlap, other things are read beside the means, and are off by s itself.
        Either error is then added up by a count, and must stay well below ½.
        """
        if self.plan.overlaps:
            share = 0.1 / self.length / max(each.bound for each in self.quantities)
        else:
            share = (0.1 / self.length) ** (1 / 3)
        at_once = max(len(block.live) for block in self.plan.blocks)
        return math.sqrt(min(share, 1 / 8) * self.signs / max(1, at_once))

    def scale(self, quantity: Quantity) -> float:
        return self.amplitude / quantity.bound

    def literal(self, literal: int) -> Row:
        """Return the literal as 1 or 0, and 0 at BOS."""
        literal = self.plan.stored(literal)
        held = {} if abs(literal) == FALSE else as_number(self.dimensions[abs(literal)])
        return held if literal > 0 else combine((1, as_number(SYMBOL)), (-1, held))

    def preset(self, number: int) -> tuple[float, float]:
        """Return a computed bit as the embedding has it: at a symbol, and at BOS."""
        gate, sign = self.plan.bits[number]
        return (1, 1) if isinstance(gate, Comparison | Residue) else (-sign, -1)

    def _layer(self, number: int, block: Stage) -> Layer:
        layer = Layer()
        for item in (*block.written, *block.bits):
            heads, units = self._bit(item, block) if isinstance(item, int) else self._quantity(item)
            self.layer_of[item] = number
            self.heads_of[item] = [(number - 1, len(layer.heads) + k) for k in range(len(heads))]
            self.neurons_of[item] = [(number - 1, len(layer.units) + k) for k in range(len(units))]
            layer.heads += heads
            layer.units += units
        for dimension in (self.dimensions[each] for each in block.erased):
            layer.units.append(Unit({ONE: _OPEN}, {dimension: 1 / 4}, {dimension: -4 / _OPEN}))
        return layer

    def _quantity(self, quantity: Quantity) -> tuple[list[Head], list[Unit]]:
        dimension, scale = self.dimensions[quantity], self.scale(quantity)
        match quantity:
            case Mean(terms, constant):
                parts = [(a, self.literal(literal)) for literal, a in terms.items()]
                value = combine(*parts, (constant, as_number(BOS)))
                head = Head({}, combine((1 / quantity.bound, value)), {dimension: self.amplitude})
                return [head], []
            case Combined(cases):
                return [], [
                    Unit(
                        combine((2 * _OPEN, self.literal(guard)), (-_OPEN, {ONE: 1})),
                        self._total(parts, scale / 4),
                        {dimension: 4 / _OPEN},
                    )
                    for guard, parts in cases.items()
                ]

    def _total(self, parts: dict[Quantity, int], factor: float) -> Row:
        return {self.dimensions[x]: factor * a / self.scale(x) for x, a in parts.items()}

    def _bit(self, number: int, block: Stage) -> tuple[list[Head], list[Unit]]:
        (gate, sign), dimension = self.plan.bits[number], self.dimensions[number]
        match gate:
            case Comparison(parts):
                against = self._total(parts, -sign * 2 * (self.length + 1) * self.lead)
                return [self._veto(dimension, {STILL: (against, 1)}, block)], []
            case Residue(modulus, residue):
                # The cosine of the angle from the residue is 1 there, and elsewhere at most this.
                elsewhere = math.cos(math.tau / modulus)
                gain = -sign * self.lead * 2 / (1 - elsewhere)
                phase = cmath.rect(1, -math.tau * (residue + 1) / modulus)  # places start at BOS
                scores = {
                    modulus: ({ONE: gain}, phase),
                    STILL: ({ONE: -gain * (1 + elsewhere) / 2}, 1 + 0j),
                }
                return [self._veto(dimension, scores, block)], []
            case Previous(literal, distance):
                return [self._look_back(distance, self.literal(literal), {dimension: 2 * sign})], []
            case And(literals):
                return [], self._conjunction(literals, dimension, sign)
            case Xor((left, right)):
                only_left = self._conjunction((left, -right), dimension, sign)
                return [], only_left + self._conjunction((-left, right), dimension, sign)
            case Symbols():
                raise AssertionError("the embedding holds these")
        assert_never(gate)

    def _veto(
        self, dimension: int, scores: Mapping[float, tuple[Row, complex]], block: Stage
    ) -> Head:
        """Return a head that can veto a bit.

        BOS gets this score and symbols 0, so its weight is a sigmoid. It turns +1 into −1.
        """
        at_bos = sum((self.scale(x) * x.constant) ** 2 for x in block.live if isinstance(x, Mean))
        shrinking = math.sqrt(1 + at_bos / self.signs)  # of BOS's value, by its norm
        pairs = {period: (*score, as_number(BOS)) for period, score in scores.items()}
        return Head(pairs, as_number(BOS), {dimension: -2 * shrinking})

    def _look_back(self, distance: int, value: Row, output: Row) -> Head:
        """Return a head that copies the value from so many places back.

        As in `exact`: cosines that peak together at one distance only, and else BOS wins.
        """
        digits = (max(self.length, distance).bit_length() + 1) // 2
        gain, key = 2 * self.lead, as_number(SYMBOL)
        pairs: dict[float, tuple[Row, complex, Row]] = {
            4**digit: ({ONE: gain}, cmath.rect(1, -math.tau * distance / 4**digit), key)
            for digit in range(1, digits + 1)
        }
        return Head(pairs | {STILL: ({ONE: gain * (0.5 - digits)}, 1, key)}, value, output)

    def _conjunction(self, literals: tuple[int, ...], dimension: int, sign: int) -> list[Unit]:
        """Subtract two ramps, which start ¾ and ¼ of a literal short of all."""
        missing = combine(*((1, self.literal(x)) for x in literals), (-len(literals), {ONE: 1}))
        return [
            Unit(
                combine((_GATE, missing), (_GATE * start, {ONE: 1})),
                {ONE: 1 / 4},
                {dimension: weight * sign * 16 / _GATE},
            )
            for start, weight in ((0.75, 1), (0.25, -1))
        ]

"""The reference evaluator: each operator by its definition, a stretch of positions at a time.

It shares nothing with the normal form or the compiler. All arithmetic is on integers: a fraction
is held times the program's common denominator, and an average also times the length so far.
"""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.budget import check_deadline
from tallyformer.core.limits import MAX_WORD_LENGTH
from tallyformer.core.words import Ids
from tallyformer.temporal import nodes
from tallyformer.temporal.matching import HereCounts
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.syntax import Term, common_unit

Column = NDArray[Any]


class Evaluator:
    """Reads words in stretches, remembering only counts and what `prev` looks back at.

    A program that looks ahead must be given whole words.
    """

    def __init__(self, program: Rules) -> None:
        self.program = program
        constants = (node.op.value for node in program.nodes if isinstance(node.op, nodes.Constant))
        self.denominator = math.lcm(*(constant.denominator for constant in constants))
        fits = _growth(program) * self.denominator * MAX_WORD_LENGTH < 2**63
        self.integers: type = np.int64 if fits else object
        self.memory: dict[object, Any] = {}
        ops = (node.op for node in program.nodes)
        self.keys = sorted({op.distance for op in ops if isinstance(op, nodes.Here)})

    def on_empty_word(self) -> dict[Node, Column]:
        """Return one column of values in which nothing has been counted and no test holds."""
        self.memory = {}
        return self.read(np.array([-1], np.int32), np.zeros(1, np.int64))

    def read(self, ids: Ids, lengths: NDArray[np.int64]) -> dict[Node, Column]:
        """Return every node's value at the next positions, which end prefixes of these lengths."""
        self.values: dict[Node, Column] = {}
        self.ids, self.lengths = ids, lengths
        self.word_starts = np.flatnonzero(lengths == 1)
        self.word_sizes = np.diff(self.word_starts, prepend=0, append=len(ids))
        if self.keys:
            earlier = {d: np.where(lengths > d, self._delayed(d, ids, d), -1) for d in self.keys}
            self.matching = HereCounts(
                ids, np.cumsum(lengths == 1), earlier, self.program.alphabet.other
            )
        if self.program.looks_ahead:
            self.remaining = np.repeat(self.word_sizes, self.word_sizes) - lengths  # after this one
        for node in self.program.nodes:
            check_deadline()
            self.values[node] = self._evaluate(node)
        return self.values

    def count(self, key: object, holds: Column) -> Column:
        """Return how often this has held in the word so far. ``key`` names it between stretches."""
        totals: Column = np.cumsum(holds & (self.lengths > 0))
        in_earlier_words = totals[self.word_starts] - holds[self.word_starts]
        totals -= np.repeat(np.append(-self.memory.get(key, 0), in_earlier_words), self.word_sizes)
        self.memory[key] = totals[-1]
        return totals

    def _evaluate(self, node: Node) -> Column:
        operands = [self.values[operand] for operand in node.operands]
        if len(operands) > 1 and isinstance(node.operands[-1], Term):
            unit = common_unit(node.operands)
            operands = [self._in_unit(operand, unit) for operand in node.operands]
        result: Column
        match node.op:
            case nodes.Named():
                result = operands[0]
            case nodes.IsSymbol(symbol):
                result = self.ids == self.program.alphabet.index[symbol]
            case nodes.Truth(truth):
                result = np.full(len(self.ids), truth)
            case nodes.Mod(modulus, residue):
                result = ((self.lengths - 1) % modulus == residue) & (self.lengths > 0)
            case nodes.Prev(distance):
                result = self._delayed(node, operands[0], distance) & (self.lengths > distance)
            case nodes.Here(distance):
                result = self.matching.rows(distance)
            case "since":
                stays, starts = operands
                result = self._latest(node, starts, starts | ~stays)
            case "initially":
                result = self._latest(node, operands[0], self.lengths == 1)
            case nodes.Ahead(distance):
                in_word = (self.remaining >= distance) & (self.lengths > 0)
                result = np.roll(operands[0], -distance) & in_word
            case "until":
                stays, ends = operands
                events = np.flatnonzero(ends | ~stays | (self.remaining == 0) | (self.lengths == 0))
                result = np.repeat(ends[events], np.diff(events, prepend=-1)) & (self.lengths > 0)
            case "count ahead":
                so_far = self.count(node, operands[0])
                to_the_end = np.where(self.lengths > 0, self.remaining, 0)
                in_word = so_far[np.arange(len(so_far)) + to_the_end]
                holds_here = operands[0] & (self.lengths > 0)
                result = (in_word - so_far + holds_here).astype(self.integers)
            case nodes.Congruent(modulus, residue):
                result = operands[0] % modulus == residue
            case nodes.Satisfies(predicate):
                counts, where = np.unique(operands[0], return_inverse=True)
                result = np.array([bool(predicate(int(count))) for count in counts])[where]
            case "not":
                result = ~operands[0]
            case "and":
                result = reduce(operator.and_, operands)
            case "or":
                result = reduce(operator.or_, operands)
            case "implies":
                result = ~operands[0] | operands[1]
            case "iff":
                result = reduce(operator.eq, operands)
            case nodes.Compare(relation):
                result = nodes.RELATIONS[relation](*operands)
            case nodes.Constant(value):
                held = value if isinstance(value, int) else value * self.denominator
                result = np.full(len(self.ids), int(held), self.integers)
            case "count" | "average":
                result = self._count(node, operands[0]).astype(self.integers, copy=False)
                result = result * self.denominator if node.op == "average" else result
            case "sum":
                result = reduce(operator.add, operands)
            case nodes.Scale(factor):
                result = factor * operands[0]
            case "min":
                result = reduce(np.minimum, operands)
            case "max":
                result = reduce(np.maximum, operands)
            case "if":
                result = np.where(operands[0], operands[1], operands[2])
            case _:
                assert_never(node.op)
        return result

    def _count(self, node: Node, holds: Column) -> Column:
        if not node.operands[0].is_open:
            return self.count(node, holds)
        key = node, "by symbol"
        corrections, self.memory[key] = self.matching.corrections(holds, self.memory.get(key))
        return np.asarray(self.count(node, holds[0]) + corrections)

    def _latest(self, key: object, column: Column, events: Column) -> Column:
        """Return, at each position, the column's value at the latest event up to there.

        The first position of each word counts as an event.
        """
        at = np.flatnonzero(events | (self.lengths == 1))
        held = np.append(self.memory.get(key, False), column[at])
        self.memory[key] = held[-1] & (self.lengths[-1] > 0)
        stays: Column = np.repeat(held, np.diff(at, prepend=0, append=len(column)))
        return stays & (self.lengths > 0)

    def _delayed(self, key: object, column: Column, distance: int) -> Column:
        whole = np.append(self.memory.get(key, np.zeros(distance, column.dtype)), column)
        self.memory[key] = whole[len(column) :]
        return whole[: len(column)]

    def _in_unit(self, node: Node, unit: str) -> Column:
        column = self.values[node]
        if not isinstance(node, Term) or node.unit == unit or unit == "count":
            return column
        if node.unit == "integer":
            column = column * self.denominator
        return column * self.lengths.astype(self.integers) if unit == "average" else column


def _growth(program: Rules) -> int:
    """Return a bound on every term's magnitude and factor, per symbol read, capped at 2⁶⁴."""
    bound: dict[Node, int] = {}
    for node in program.nodes:
        if isinstance(node, Term):
            below = sum(bound.get(operand, 0) for operand in node.operands)
            factor = 1
            match node.op:
                case nodes.Constant(value):
                    factor = math.ceil(max(value, -value))
                case nodes.Scale(multiplier):
                    factor = abs(multiplier)
            bound[node] = min(2**64, max(1, below) * max(1, factor))
    return max(bound.values(), default=1)

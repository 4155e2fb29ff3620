"""The reference evaluator: each operator by its definition, a stretch of positions at a time.

It shares nothing with the normal form or the compiler. All arithmetic is on integers: a fraction
is held times the program's common denominator, and an average also times the length so far.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.limits import MAX_WORD_LENGTH
from tallyformer.core.words import Batch, Ids
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Node, Term, common_unit

Value = bool | int | Fraction
Column = NDArray[Any]

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CELLS = 1 << 22  # values held at once


class Evaluator:
    """Reads words in stretches, remembering only counts and what `prev` looks back at."""

    def __init__(self, program: Program) -> None:
        self.program = program
        constants = (node.value for node in program.nodes if node.op == "constant")
        self.denominator = math.lcm(*(constant.denominator for constant in constants))
        fits = _growth(program) * self.denominator * MAX_WORD_LENGTH < 2**63
        self.integers: type = np.int64 if fits else object
        self.memory: dict[object, Any] = {}

    def on_empty_word(self) -> dict[Node, Column]:
        """One column of values in which nothing has been counted and no test holds."""
        self.memory = {}
        return self.read(np.array([-1], np.int32), np.zeros(1, np.int64))

    def read(self, ids: Ids, lengths: NDArray[np.int64]) -> dict[Node, Column]:
        """Every node's value at the next positions, each of which ends a prefix of this length."""
        self.values: dict[Node, Column] = {}
        self.ids, self.lengths = ids, lengths
        self.word_starts = np.flatnonzero(lengths == 1)
        self.word_sizes = np.diff(self.word_starts, prepend=0, append=len(ids))
        for node in self.program.nodes:
            self.values[node] = self._evaluate(node)
        return self.values

    def count(self, key: object, holds: Column) -> Column:
        """How often this has held in the word so far. ``key`` names it between stretches."""
        totals: Column = np.cumsum(holds & (self.lengths > 0))
        in_earlier_words = totals[self.word_starts] - holds[self.word_starts]
        totals -= np.repeat(np.append(-self.memory.get(key, 0), in_earlier_words), self.word_sizes)
        self.memory[key] = totals[-1]
        return totals

    def _evaluate(self, node: Node) -> Column:
        operands = [self.values[operand] for operand in node.operands]
        if node.op in ("compare", "sum", "min", "max", "if"):
            unit = node.unit if isinstance(node, Term) else common_unit(node.operands)
            operands = [self._in_unit(operand, unit) for operand in node.operands]
        result: Column
        match node.op:
            case "name":
                result = operands[0]
            case "symbol":
                result = self.ids == self.program.alphabet.index[node.value]
            case "truth":
                result = np.full(len(self.ids), node.value)
            case "mod":
                result = ((self.lengths - 1) % node.value[0] == node.value[1]) & (self.lengths > 0)
            case "prev":
                delayed = np.append(self.memory.get(node, np.zeros(node.value, bool)), operands[0])
                result, self.memory[node] = np.split(delayed, [len(self.ids)])
                result = result & (self.lengths > node.value)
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
            case "compare":
                result = _RELATIONS[node.value](*operands)
            case "constant":
                held = node.value if isinstance(node.value, int) else node.value * self.denominator
                result = np.full(len(self.ids), int(held), self.integers)
            case "count" | "average":
                result = self.count(node, operands[0]).astype(self.integers, copy=False)
                result = result * self.denominator if node.op == "average" else result
            case "sum":
                result = reduce(operator.add, operands)
            case "scale":
                result = node.value * operands[0]
            case "min":
                result = np.minimum(*operands)
            case "max":
                result = np.maximum(*operands)
            case "if":
                result = np.where(operands[0], operands[1], operands[2])
        return result

    def _in_unit(self, node: Node, unit: str) -> Column:
        column = self.values[node]
        if not isinstance(node, Term) or node.unit == unit or unit == "count":
            return column
        if node.unit == "integer":
            column = column * self.denominator
        return column * self.lengths.astype(self.integers) if unit == "average" else column


def decide(program: Program, batches: Iterable[Batch]) -> Iterator[list[bool]]:
    """For each batch of a stream, the verdicts on the words that end in it."""
    evaluator = Evaluator(program)
    stretch = max(64, min(1 << 16, _CELLS // len(program.nodes)))
    on_empty = evaluator.on_empty_word()
    rules = [*(program.next or {}).values()]
    # A row for each symbol of a language model, and one for all others, which it never allows.
    allowed_first = np.array([on_empty[rule][0] for rule in rules] + [False])
    allowed = allowed_first[:, None]  # [symbol, position]

    def accepted_prefixes(ids: Ids, lengths: NDArray[np.int64]) -> Column:
        nonlocal allowed
        values = evaluator.read(ids, lengths)
        if program.next is None:
            return values[program.formula]
        allowed_after = [values[rule] for rule in rules] + [np.zeros(len(ids), bool)]
        allowed = np.hstack([allowed[:, -1:], np.array(allowed_after)])
        was_allowed = np.where(lengths == 1, allowed_first[ids], allowed[ids, np.arange(len(ids))])
        faultless: Column = evaluator.count("faults", ~was_allowed) == 0
        return values[program.formula] & faultless

    carried, latest = 0, False  # the length of the unfinished word, and the verdict on it so far
    for batch in batches:
        starts = np.append(-carried, batch.ends)  # of each word, the unfinished last one included
        verdicts = np.full(len(batch.ends), latest)
        for start in range(0, len(batch.ids), stretch):
            stop = min(start + stretch, len(batch.ids))
            first, last = np.searchsorted(batch.ends, [start, stop], side="right")
            sizes = np.diff(batch.ends[first:last], prepend=start, append=stop)
            lengths = np.arange(start + 1, stop + 1) - np.repeat(starts[first : last + 1], sizes)
            accepted = accepted_prefixes(batch.ids[start:stop], lengths)
            verdicts[first:last], latest = (
                accepted[batch.ends[first:last] - start - 1],
                accepted[-1],
            )
        verdicts[np.diff(starts) == 0] = on_empty[program.formula][0]
        carried = len(batch.ids) - starts[-1]
        yield verdicts.tolist()


def table(program: Program, ids: Ids, nodes: Iterable[Node]) -> list[list[Value]]:
    """For each of these nodes of the program, its value at each position of the word."""
    if not len(ids):
        return [[] for _ in nodes]
    evaluator = Evaluator(program)
    values = evaluator.read(ids, np.arange(1, len(ids) + 1))
    rows = []
    for node in nodes:
        row = values[node].tolist()
        if isinstance(node, Term) and node.unit in ("fraction", "average"):
            lengths = range(1, len(ids) + 1) if node.unit == "average" else [1] * len(ids)
            row = [
                Fraction(x, evaluator.denominator * n) for x, n in zip(row, lengths, strict=True)
            ]
        rows.append(row)
    return rows


def _growth(program: Program) -> int:
    """A bound on every term's magnitude and factor, per symbol read, capped at 2⁶⁴."""
    bound: dict[Node, int] = {}
    for node in program.nodes:
        if isinstance(node, Term):
            below = sum(bound.get(operand, 0) for operand in node.operands)
            factor = math.ceil(abs(node.value)) if node.op in ("constant", "scale") else 1
            bound[node] = min(2**64, max(1, below) * max(1, factor))
    return max(bound.values(), default=1)

"""A program as a list of simple operations, each of which gives one value at each position.

Equal operations are listed once. Fractions and averages are multiplied through as the evaluator
does it. `here` is not split into a case for each symbol: it becomes a count with a tally for each.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from typing import Literal, NamedTuple, assert_never

from tallyformer.temporal import nodes
from tallyformer.temporal.nodes import Node, Relation
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.syntax import TRUE as ALWAYS
from tallyformer.temporal.syntax import Term, common_unit

Atom = Literal["truth", "symbol", "same", "mod"]
Test = Atom | Relation | Literal["congruent", "prev", "since", "not", "and", "or", "iff"]
Quantity = Literal["constant", "length", "count", "tally", "sum", "times", "min", "max", "if"]

FALSE, TRUE, ZERO = range(3)


class Operation(NamedTuple):
    """An operation computes one value at each position, from those of earlier operations.

    Most kinds are the program's own operators. Two serve for `here`: ``same`` says that there are
    equal symbols at its two distances back, and ``tally`` counts the positions at which its
    operand held and the symbol at its distance back was the one that is read now.
    """

    kind: Test | Quantity
    operands: tuple[int, ...] = ()
    parameters: tuple[int, ...] = ()


class Operations:
    def __init__(self, program: Rules) -> None:
        self.all: list[Operation] = []
        """Each reads only earlier ones, by their numbers."""
        self.numbers: dict[Node, int] = {ALWAYS: TRUE}
        """The operation that gives each node's value. A node that depends on `here` has none."""
        self._known: dict[Operation, int] = {}
        self._index = program.alphabet.index
        constants = (node.op for node in program.nodes if isinstance(node.op, nodes.Constant))
        self._denominator = math.lcm(*(each.value.denominator for each in constants))
        self._add("truth", parameters=(False,))
        self._add("truth", parameters=(True,))
        self._add("constant", parameters=(0,))
        for node in program.nodes:
            if node.op in ("count", "average"):
                self.numbers[node] = self._count(node)
            elif not node.is_open:
                operands = [self.numbers[each] for each in node.operands]
                self.numbers[node] = self._lowered(node, operands)

    def _add(self, kind: Test | Quantity, *operands: int, parameters: tuple[int, ...] = ()) -> int:
        operation = Operation(kind, operands, parameters)
        if operation not in self._known:
            self._known[operation] = len(self.all)
            self.all.append(operation)
        return self._known[operation]

    def _lowered(self, node: Node, operands: list[int]) -> int:
        if len(operands) > 1 and isinstance(node.operands[-1], Term):
            unit = common_unit(node.operands)
            operands = [self._in_unit(each, unit) for each in node.operands]
        match op := node.op:
            case nodes.Named():
                return operands[0]
            case nodes.IsSymbol(symbol):
                return self._add("symbol", parameters=(self._index[symbol],))
            case nodes.Truth(truth):
                return TRUE if truth else FALSE
            case nodes.Mod(modulus, residue):
                return self._add("mod", parameters=(modulus, residue))
            case nodes.Prev(distance):
                return self._add("prev", *operands, parameters=(distance,))
            case nodes.Compare(relation):
                return self._add(relation, *operands)
            case nodes.Constant(value):
                held = value if isinstance(value, int) else int(value * self._denominator)
                return self._add("constant", parameters=(held,))
            case nodes.Scale(factor):
                return self._times(factor, operands[0])
            case "not":
                return self._negation(operands[0])
            case "and" | "or":
                return self._joined(op, *operands)
            case "implies":
                return self._joined("or", self._negation(operands[0]), operands[1])
            case "iff":
                return reduce(lambda left, right: self._add("iff", left, right), operands)
            case "sum" | "min" | "max" | "if":
                return self._add(op, *operands)
            case nodes.Congruent(modulus, residue):
                return self._add("congruent", *operands, parameters=(modulus, residue))
            case "since":
                return self._add("since", *operands)
            case "initially":
                is_first = self._negation(self._add("prev", TRUE, parameters=(1,)))
                return self._add("since", TRUE, self._joined("and", is_first, *operands))
            case nodes.Ahead() | nodes.Satisfies() | "until" | "count ahead":
                raise node.error("sampling reads a word once from the left, and cannot follow this")
            case "count" | "average" | nodes.Here():
                raise AssertionError("these are lowered by `_count`")
            case _:
                assert_never(op)

    def _count(self, node: Node) -> int:
        """Count as if no `here` held, and correct that for the symbols that would make some hold.

        Each such symbol is charged to the first distance at which it stands.
        """
        inside = nodes.walk(node.operands, only=lambda each: each.is_open)
        distances = sorted({each.op.distance for each in inside if isinstance(each.op, nodes.Here)})

        def counted(matches: Mapping[int, int]) -> int:
            values: dict[Node, int] = {}
            for each in inside:
                if isinstance(each.op, nodes.Here):
                    values[each] = matches[each.op.distance]
                else:
                    operands = [values[x] if x.is_open else self.numbers[x] for x in each.operands]
                    values[each] = self._lowered(each, operands)
            return values[node.operands[0]] if inside else self.numbers[node.operands[0]]

        unmatched = counted(dict.fromkeys(distances, FALSE))
        terms = [] if unmatched == FALSE else [self._add("count", unmatched)]
        for own in distances:
            same = {other: self._add("same", parameters=(own, other)) for other in distances}
            is_first = self._negation(self._joined("or", *(same[d] for d in distances if d < own)))
            for sign, formula in ((1, counted({**same, own: TRUE})), (-1, unmatched)):
                if (charged := self._joined("and", formula, is_first)) != FALSE:
                    terms.append(self._times(sign, self._add("tally", charged, parameters=(own,))))
        terms = terms or [ZERO]
        total = self._add("sum", *terms) if len(terms) > 1 else terms[0]
        return self._times(self._denominator, total) if node.op == "average" else total

    def _in_unit(self, node: Node, unit: str) -> int:
        number = self.numbers[node]
        if not isinstance(node, Term) or node.unit == unit or unit == "count":
            return number
        if node.unit == "integer":
            number = self._times(self._denominator, number)
        return self._add("times", self._add("length"), number) if unit == "average" else number

    def _times(self, factor: int, number: int) -> int:
        if factor == 1:
            return number
        return self._add("times", self._add("constant", parameters=(factor,)), number)

    def _negation(self, number: int) -> int:
        if number in (TRUE, FALSE):
            return FALSE if number == TRUE else TRUE
        return self._add("not", number)

    def _joined(self, kind: Literal["and", "or"], *operands: int) -> int:
        neutral, decisive = (TRUE, FALSE) if kind == "and" else (FALSE, TRUE)
        rest = sorted(set(operands) - {neutral}) or [neutral]
        if decisive in rest:
            return decisive
        return self._add(kind, *rest) if len(rest) > 1 else rest[0]

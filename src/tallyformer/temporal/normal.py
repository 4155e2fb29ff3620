"""Lowering a program to symbols, position predicates, Boolean gates and linear thresholds.

Equality becomes two thresholds. Conditionals, min and max become case splits. A comparison of
averages is multiplied through by ``#[true]``.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import NamedTuple

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_CASES
from tallyformer.core.words import quote
from tallyformer.temporal.gates import (
    FALSE,
    TRUE,
    Barrier,
    GateTable,
    Previous,
    Residue,
    Symbols,
    spell_gate,
    spell_literal,
)
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula, Node, Term, common_unit


class Affine(NamedTuple):
    """``Σ coefficient · #[literal] + constant``."""

    terms: tuple[tuple[int, int], ...] = ()  # (literal, coefficient), sorted
    constant: int | Fraction = 0

    def times(self, factor: int) -> Affine:
        terms = tuple((literal, a * factor) for literal, a in self.terms) if factor else ()
        return Affine(terms, self.constant * factor)


Cases = dict[Affine, int]
"""A term's possible values, each with the literal that selects it. Exactly one holds."""


class _TooManyCasesError(Exception):
    pass


class NormalForm(GateTable):
    """A program's gates. With ``faithful``, each named Boolean is a `Barrier` of its own."""

    def __init__(self, program: Program, *, faithful: bool = False) -> None:
        super().__init__()
        self.program, self.faithful = program, faithful
        self.literals: dict[Node, int] = {}
        """The literal of every Boolean subformula."""
        self.cases: dict[Node, Cases] = {}
        """The cases of every term that has at most `MAX_CASES`."""
        self._origins: dict[int, Node] = {}
        for node in program.nodes:
            known = len(self.gates)
            try:
                if isinstance(node, Term):
                    self.cases[node] = self._term(node)
                else:
                    self.literals[node] = self._readable(self._formula(node))
            except _TooManyCasesError:
                if isinstance(node, Formula):
                    raise node.error(
                        "conditionals, min and max split this comparison into more than the "
                        f"limit of {MAX_CASES:,} cases"
                    ) from None
            self._origins.update(dict.fromkeys(range(known + 1, len(self.gates) + 1), node))

    def __str__(self) -> str:
        program = self.program
        lines = [
            f"g{number} = {spell_gate(gate, spell_literal, program.alphabet.symbols)}"
            for number, gate in self.gates.items()
            if number != FALSE
        ]
        results = {
            name: node for name, node in program.definitions.items() if node in self.literals
        }
        lines += [f"{name} is {spell_literal(self.literals[x])}" for name, x in results.items()]
        for symbol, rule in (program.next or {}).items():
            lines.append(f"next {quote(symbol)} is {spell_literal(self.literals[rule])}")
        return "\n".join(
            [*lines, f"the word may end if {spell_literal(self.literals[program.formula])}"]
        )

    def error(self, number: int, message: str) -> TallyformerError:
        """A refusal that points at the text which a gate came from."""
        origin = self._origins.get(number)
        return TallyformerError(message) if origin is None else origin.error(message)

    def _readable(self, literal: int) -> int:
        """The negation of a barrier must be computed from it, not beside it."""
        negates_barrier = literal < 0 and isinstance(self.gates[-literal], Barrier)
        return self.add(Barrier(literal, -1)) if negates_barrier else literal

    def _formula(self, node: Node) -> int:
        if node.op == "compare":
            return self._comparison(node)
        operands = [self.literals[operand] for operand in node.operands]
        match node.op:
            case "name":
                serial = len(self.literals)
                return self.add(Barrier(operands[0], serial)) if self.faithful else operands[0]
            case "symbol":
                return self.add(Symbols(frozenset([self.program.alphabet.index[node.value]])))
            case "truth":
                return TRUE if node.value else FALSE
            case "mod" if node.value[0] == 1:
                return self.at_least_zero({TRUE: 1}, -1)
            case "mod":
                return self.add(Residue(*node.value))
            case "prev":
                return (
                    FALSE if operands[0] == FALSE else self.add(Previous(operands[0], node.value))
                )
            case "not":
                return -operands[0]
            case "and":
                return self.conjunction(operands)
            case "or":
                return self.disjunction(operands)
            case "implies":
                return self.disjunction([-operands[0], operands[1]])
        assert node.op == "iff"
        return reduce(lambda left, right: -self.exclusive_or(left, right), operands)

    def _comparison(self, node: Node) -> int:
        left, right = map(self._cases_of, node.operands)
        averaged = common_unit(node.operands) == "average"
        holding = []
        for difference, guard in self._sum([left, _scaled(right, -1)]).items():
            at_least = (
                self._nonnegative(difference, averaged) if node.value not in ("<=", ">") else 0
            )
            if node.value in (">=", "<"):
                relation = at_least
            else:
                at_most = self._nonnegative(difference.times(-1), averaged)
                relation = self.conjunction([at_least, at_most]) if at_least else at_most
            negated = node.value in ("<", ">", "!=")
            holding.append(self.conjunction([guard, -relation if negated else relation]))
        return self.disjunction(holding)

    def _nonnegative(self, value: Affine, averaged: bool) -> int:
        if not averaged:
            return self.at_least_zero(dict(value.terms), math.floor(value.constant))
        coefficients = dict(value.times(value.constant.denominator).terms)
        coefficients[TRUE] = coefficients.get(TRUE, 0) + value.constant.numerator
        return self.at_least_zero(coefficients, 0)

    def _cases_of(self, node: Node) -> Cases:
        if node not in self.cases:
            raise _TooManyCasesError
        return self.cases[node]

    def _term(self, node: Term) -> Cases:
        if node.op == "constant":
            return {Affine(constant=node.value): TRUE}
        if node.op in ("count", "average"):
            return {Affine(((self.literals[node.operands[0]], 1),)): TRUE}
        operands = [self._cases_of(each) for each in node.operands if isinstance(each, Term)]
        match node.op:
            case "name":
                return operands[0]
            case "scale":
                return _scaled(operands[0], node.value)
            case "sum":
                return self._sum(operands)
            case "if":
                condition = self.literals[node.operands[0]]
                return self._merged(
                    (value, [side, guard])
                    for side, cases in zip((condition, -condition), operands, strict=True)
                    for value, guard in cases.items()
                )
        chosen = []
        for (left, if_left), (right, if_right) in _pairs(*operands):
            larger = self._nonnegative(_total([left, right.times(-1)]), node.unit == "average")
            takes_left = larger if node.op == "max" else -larger
            chosen.append((left, [if_left, if_right, takes_left]))
            chosen.append((right, [if_left, if_right, -takes_left]))
        return self._merged(chosen)

    def _sum(self, summands: list[Cases]) -> Cases:
        result = {_total(value for cases in summands if len(cases) == 1 for value in cases): TRUE}
        for cases in summands:
            if len(cases) > 1:
                result = self._merged(
                    (_total([left, right]), [if_left, if_right])
                    for (left, if_left), (right, if_right) in _pairs(result, cases)
                )
        return result

    def _merged(self, cases: Iterable[tuple[Affine, list[int]]]) -> Cases:
        """Drop impossible cases and join those with one value, so k indicators sum to k + 1."""
        guards: dict[Affine, list[int]] = defaultdict(list)
        for value, conditions in cases:
            if (guard := self.conjunction(conditions)) != FALSE:
                guards[value].append(guard)
            if len(guards) > MAX_CASES:
                raise _TooManyCasesError
        return {value: self.disjunction(each) for value, each in guards.items()}


def _pairs(left: Cases, right: Cases) -> Iterable[tuple[tuple[Affine, int], tuple[Affine, int]]]:
    if len(left) * len(right) > 4 * MAX_CASES:
        raise _TooManyCasesError
    return product(left.items(), right.items())


def _scaled(cases: Cases, factor: int) -> Cases:
    if not factor:
        return {Affine(): TRUE}
    return {value.times(factor): guard for value, guard in cases.items()}


def _total(values: Iterable[Affine]) -> Affine:
    coefficients: dict[int, int] = defaultdict(int)
    constant: int | Fraction = 0
    for value in values:
        constant += value.constant
        for literal, a in value.terms:
            coefficients[literal] += a
    return Affine(tuple(sorted(term for term in coefficients.items() if term[1])), constant)

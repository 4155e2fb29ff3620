"""A sentence as a formula of linear arithmetic, with no quantifier, on how often each kind occurs.

Positions of one kind satisfy the same formulas. So the number that satisfy a body is a sum over
the kinds: all of those of the kind if the body holds of it, and none otherwise. That leaves only
quantifiers over rational numbers, which z3 eliminates, innermost first.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import z3

from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.temporal import syntax
from tallyformer.temporal.foc import syntax as s
from tallyformer.temporal.foc.grammar import Sentence
from tallyformer.temporal.foc.kinds import Kinds, PositionKind
from tallyformer.temporal.nesting import Step, run
from tallyformer.temporal.nodes import OPPOSITE, RELATIONS, Compare, Relation
from tallyformer.temporal.program import Program

Z3Term = Any  # of z3
LinearTerm = dict[syntax.Term | None, Fraction]  # coefficients, and under None the constant

_RELATIONS: dict[int, Relation] = {
    z3.Z3_OP_EQ: "==",
    z3.Z3_OP_DISTINCT: "!=",
    z3.Z3_OP_LT: "<",
    z3.Z3_OP_LE: "<=",
    z3.Z3_OP_GT: ">",
    z3.Z3_OP_GE: ">=",
}


def program_of(sentence: Sentence, meter: Meter) -> Program:
    alphabet = sentence.alphabet
    eliminator = _Eliminator(alphabet.symbols if alphabet.closed else (), meter)
    formula = _from_z3(eliminator.eliminated(sentence.formula), eliminator.counts, meter)
    program = Program(formula, alphabet=alphabet.symbols if alphabet.closed else None)
    if lost := [x for x in alphabet.symbols if x not in program.alphabet.index]:
        # Without an `alphabet` line, only a test names a symbol, and names decide how words split.
        named = syntax.any_of([*map(syntax.symbol, lost)]).named("ignored")
        return Program(formula, definitions=[named])
    return program


class _Eliminator:
    def __init__(self, closed_alphabet: tuple[str, ...], meter: Meter) -> None:
        self._alphabet, self._meter = closed_alphabet, meter
        self._context = z3.Context()
        self._numbers: dict[s.Variable, Z3Term] = {}
        self._kinds: dict[s.Counting, Kinds] = {}
        self.counts: dict[str, syntax.Term] = {}
        """For each of z3's free variables, the count that it stands for."""

    def eliminated(self, formula: s.Formula) -> Z3Term:
        return self._simplified(self._meaning(formula, {}), "simplify", "ctx-simplify")

    def _meaning(self, formula: s.Formula, kinds: dict[s.Variable, PositionKind]) -> Z3Term:
        self._meter.spend()
        context = self._context
        match formula:
            case s.Has(position, trait):
                return z3.BoolVal(kinds[position].has(trait), context)
            case s.Comparison(left, relation, right):
                return RELATIONS[relation](self._term(left), self._term(right))
            case s.Connective(op, operands):
                parts = [self._meaning(operand, kinds) for operand in operands]
                if op in ("and", "or"):
                    return (z3.And if op == "and" else z3.Or)(*parts, context)
                return z3.Not(parts[0]) if op == "not" else parts[0] == parts[1]
            case s.Exists(number, body):
                self._numbers.setdefault(number, z3.Real(f"x{len(self._numbers)}", context))
                quantified = z3.Exists([self._numbers[number]], self._meaning(body, kinds))
                # Not z3's "qe2", which turns a satisfiable formula with no quantifier into true.
                return self._simplified(quantified, "qe-light", "simplify", "qe", "simplify")
            case s.Counting(relation, term):
                return RELATIONS[relation](self._count(formula, kinds), self._term(term))

    def _count(self, quantifier: s.Counting, outer: dict[s.Variable, PositionKind]) -> Z3Term:
        """Write a count for z3. Kinds that leave the same body are counted together."""
        if quantifier not in self._kinds:
            self._kinds[quantifier] = Kinds(quantifier.position, self._alphabet)
        kinds = self._kinds[quantifier]
        groups: dict[int, tuple[Z3Term, list[PositionKind]]] = {}
        for kind in kinds.all:
            body = z3.simplify(self._meaning(quantifier.body, {**outer, quantifier.position: kind}))
            if not z3.is_false(body):
                groups.setdefault(body.get_id(), (body, []))[1].append(kind)
        total = zero = self._term({})
        for body, alike in groups.values():
            count = syntax.count(kinds.formula(alike))
            self.counts.setdefault(name := ascii(count), count)
            total += z3.If(body, z3.Real(name, self._context), zero)
        return total

    def _term(self, term: s.Term) -> Z3Term:
        total = z3.RealVal(str(term.get(None, 0)), self._context)
        for variable, a in term.items():
            if variable is not None:
                total += z3.RealVal(str(a), self._context) * self._numbers[variable]
        return total

    def _simplified(self, formula: Z3Term, *tactics: str) -> Z3Term:
        self._meter.spend()
        milliseconds = math.ceil(1000 * min(self._meter.seconds_left, 10**6))
        tactic = z3.TryFor(z3.Then(*tactics, ctx=self._context), milliseconds, self._context)
        try:
            return tactic(formula).as_expr()
        except z3.Z3Exception as error:
            raise BudgetSpent(str(error)) from None


def _from_z3(whole: Z3Term, counts: dict[str, syntax.Term], meter: Meter) -> syntax.Formula:
    """Return z3's formula as a program's, with each comparison multiplied through to integers."""
    known: dict[int, Any] = {}  # formulas and linear terms

    def read(x: Z3Term) -> Step[Any]:
        if x.get_id() not in known:
            meter.spend()
            parts = []
            for child in x.children():
                parts.append((yield read(child)))
            known[x.get_id()] = _term(x, parts, counts) if z3.is_real(x) else _formula(x, parts)
        return known[x.get_id()]

    return syntax.as_formula(run(read(whole)))


def _formula(x: Z3Term, parts: list[Any]) -> syntax.Formula:
    match x.decl().kind(), parts:
        case kind, [dict() as left, dict() as right]:
            difference = s.added([left, s.scaled(right, -1)])
            larger, smaller = _sides(difference, _denominator(difference))
            return syntax.compare(larger, _RELATIONS[kind], smaller)
        case ((z3.Z3_OP_AND | z3.Z3_OP_TRUE), _):
            return syntax.all_of(parts)
        case ((z3.Z3_OP_OR | z3.Z3_OP_FALSE), _):
            return syntax.any_of(parts)
        case z3.Z3_OP_NOT, [syntax.Formula(op=Compare(relation), operands=compared)]:
            return syntax.Formula(Compare(OPPOSITE[relation]), compared)
        case z3.Z3_OP_NOT, _:
            return syntax.connect("not", *parts)
        case z3.Z3_OP_EQ, _:
            return syntax.connect("iff", *parts)
        case z3.Z3_OP_ITE, [condition, then, otherwise]:
            return syntax.connect("or", condition & then, ~condition & otherwise)
    raise AssertionError(f"z3 left {x.decl()} in a simplified formula")


def _term(x: Z3Term, parts: list[Any], counts: dict[str, syntax.Term]) -> LinearTerm:
    if z3.is_rational_value(x):
        return {None: x.as_fraction()}
    if z3.is_const(x):
        return {counts[x.decl().name()]: Fraction(1)}
    match x.decl().kind():
        case z3.Z3_OP_ADD:
            return s.added(parts)
        case z3.Z3_OP_MUL:
            factor, multiplied = sorted(parts, key=lambda part: part.keys() != {None})
            return s.scaled(multiplied, factor[None])
        case z3.Z3_OP_ITE:
            unit = math.lcm(*map(_denominator, parts[1:]))
            branches = (_whole(s.scaled(part, unit)) for part in parts[1:])
            return {syntax.where(parts[0], *branches): Fraction(1, unit)}
    raise AssertionError(f"z3 left {x.decl()} in a simplified term")


def _denominator(linear: LinearTerm) -> int:
    return math.lcm(*(a.denominator for a in linear.values()))


def _sides(difference: LinearTerm, unit: int) -> tuple[syntax.Term, syntax.Term]:
    """Return the positive terms and the negated negative ones, each multiplied by ``unit``."""
    added, taken = ({x: a * k for x, a in difference.items() if a * k > 0} for k in (unit, -unit))
    return _whole(added), _whole(taken)


def _whole(linear: LinearTerm) -> syntax.Term:
    parts = [x if a == 1 else x * int(a) for x, a in linear.items() if x is not None and a]
    if linear.get(None) or not parts:
        parts.append(syntax.as_term(int(linear.get(None, 0))))
    return syntax.Term("sum", tuple(parts)) if parts[1:] else parts[0]

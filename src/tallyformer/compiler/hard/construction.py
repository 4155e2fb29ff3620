"""Each gate of the normal form as heads and ReLUs.

Invariant: at places 1 to n, a gate's value is 1 where it holds and 0 elsewhere, and a count's is
that integer. On the empty word the same is true at BOS. On any other word BOS may hold anything, so
`_inside` makes a value 0 there before a head reads it.

The one tool is a look-up. For any t, the score 2jt − j² = t² − (j − t)² is highest at the place j
that is nearest to t. So a head can read any value at a place whose number it has computed.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial

from tallyformer.compiler.hard.builder import Builder, Value, total
from tallyformer.compiler.hard.model import HardModel
from tallyformer.compiler.programs import ProgramSource, open_program
from tallyformer.temporal import extended, gates
from tallyformer.temporal.syntax import Formula


def compile_hard(program: ProgramSource) -> HardModel:
    """Return a transformer with average-hard attention that agrees with the program everywhere.

    Args:
        program: A program, or the name of one.

    Returns:
        A model with a forward pass of its own, in exact arithmetic.

    Raises:
        TallyformerError: The program cannot be read, or has an operator that this construction
            lacks.
    """
    program = open_program(program)
    form = extended.ExtendedForm(program)
    construction = _Construction(form)

    def dimension(formula: Formula) -> int:
        [own] = construction.builder.relu(construction.holds(form.literals[formula])).row
        return own

    named = {name: x for name, x in program.definitions.items() if isinstance(x, Formula)}
    directions = {name: dimension(formula) for name, formula in named.items()}
    rules = program.outputs or program.next or {}
    read_outs = {token: dimension(rule) for token, rule in rules.items()}
    verdict = dimension(program.formula)
    return HardModel(
        construction.builder.network(),
        program.alphabet,
        program.kind,
        program.looks_ahead,
        directions,
        verdict,
        read_outs,
    )


class _Construction:
    def __init__(self, form: extended.ExtendedForm) -> None:
        self._form, self._gates = form, form.gates
        self.builder = b = Builder(tokens=form.program.alphabet.other + 2)
        self._bos = b.token([form.program.alphabet.other + 1])
        self._j = b.position("j", partial(_power, 1))
        self._square = b.position("j*j", partial(_power, 2))
        self._reciprocal = b.position("1/(j + 1)", _reciprocal)
        self._progress = b.position("j/(n + 1)", _progress)
        self._values: dict[int, Value] = {}
        self._insides: dict[int, Value] = {}
        self._counts: dict[int, Value] = {}
        for number, gate in self._gates.items():
            self._values[number] = self._gate(number, gate)

    def holds(self, literal: int) -> Value:
        return self._values[literal] if literal > 0 else 1 - self._values[-literal]

    def _gate(self, number: int, gate: gates.Gate | extended.ExtraGate) -> Value:
        b, holds, inside, j = self.builder, self.holds, self._inside, self._j
        match gate:
            case gates.Symbols(ids):
                return b.token(ids)
            case gates.Residue(m, r):
                formula = f"j > 0 and (j - 1) % {m} == {r}"
                return b.position(formula, partial(_has_residue, m, r))
            case gates.Barrier(literal) | extended.Rightward(literal):
                return holds(literal)
            case gates.And(literals):
                return b.relu(total(map(holds, literals)) - (len(literals) - 1))
            case gates.Xor((left, right)):
                return b.relus((1, holds(left) - holds(right)), (1, holds(right) - holds(left)))
            case gates.Inequality(terms, constant):
                value = total(a * self._count(literal) for literal, a in terms) + constant
                return b.relus((1, value + 1), (-1, value))
            case gates.Previous(literal, distance):  # before the word, the nearest place is BOS
                return self._at(j - distance, inside(literal))
            case extended.Following(literal, distance):
                past_the_end = j + distance - self._at(j + distance, j)
                return b.relu(self._at(j + distance, inside(literal)) - past_the_end)
            case gates.Since(skip, literal):  # the latest place that is not skipped, or BOS
                score = 2 * (1 - inside(skip)) + self._progress
                return b.attend("past", [(1, score)], inside(literal))
            case extended.Until(skip, literal):  # the first; or if all are skipped, this one
                score = 2 * (1 - holds(skip)) - self._progress
                return b.attend("future", [(1, score)], inside(literal))
            case extended.Congruence(terms, m, r):  # a sum of remainders has few possible values
                value = total(self._remainder(a, literal, m) for literal, a in terms)
                gaps = [value - k for k in range(r, len(terms) * m, m)]
                peaks = [term for x in gaps for term in ((1, x + 1), (-2, x), (1, x - 1))]
                return b.relus(*peaks)
            case extended.Predicate(terms, constant, test):
                if len(terms) > 1:
                    raise self._form.error(
                        number,
                        "a Python predicate is read at the place that a count names, so it takes "
                        "one count, and this one has a sum of several",
                    )
                [(literal, a)] = terms
                name = f"{getattr(test, '__name__', 'predicate')}_{number}({a}*j + {constant})"
                table = b.position(name, partial(_passes, test, a, constant))
                return self._at(self._count(literal), table)

    def _inside(self, literal: int) -> Value:
        """Return the literal, but 0 at BOS."""
        if literal not in self._insides:
            value = self.holds(literal)
            is_symbol = isinstance(self._gates.get(literal), gates.Symbols)
            self._insides[literal] = value if is_symbol else self.builder.relu(value - self._bos)
        return self._insides[literal]

    def _at(self, place: Value, value: Value, unit: Value | int = 1) -> Value:
        """Return the value at the place nearest to ``place / unit``, for a positive unit."""
        return self.builder.attend("none", [(place, 2 * self._j), (unit, -1 * self._square)], value)

    def _count(self, literal: int) -> Value:
        if literal not in self._counts:
            if isinstance(gate := self._gates.get(literal), extended.Rightward):
                so_far = self._count(gate.literal)
                in_all = self.builder.attend("none", [(1, self._j)], so_far)  # at the last place
                self._counts[literal] = in_all - so_far + self._inside(gate.literal)
            else:
                mean = self.builder.attend("past", [], self._inside(literal))  # count / (i + 1)
                self._counts[literal] = self._at(mean, self._j, unit=self._reciprocal)
        return self._counts[literal]

    def _remainder(self, factor: int, literal: int, modulus: int) -> Value:
        formula = f"{factor}*j % {modulus}"
        table = self.builder.position(formula, partial(_multiple, factor, modulus))
        return self._at(self._count(literal), table)


# The position embedding at place j of n. These are named functions, so that a model pickles.


def _power(exponent: int, j: int, n: int) -> int:
    return int(j**exponent)


def _reciprocal(j: int, n: int) -> Fraction:
    return Fraction(1, j + 1)


def _progress(j: int, n: int) -> Fraction:
    return Fraction(j, n + 1)


def _has_residue(modulus: int, residue: int, j: int, n: int) -> bool:
    return j > 0 and (j - 1) % modulus == residue


def _passes(test: Callable[[int], object], factor: int, constant: int, j: int, n: int) -> bool:
    return bool(test(factor * j + constant))


def _multiple(factor: int, modulus: int, j: int, n: int) -> int:
    return factor * j % modulus

"""Formulas and terms, and the operators that build them from Python.

Each checks its operands when it is made, so the parser and the builder refuse the same things.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral
from typing import Literal, NoReturn, Self, cast

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_DISTANCE, MAX_MODULUS
from tallyformer.core.words import checked_symbol, quote
from tallyformer.temporal import nodes
from tallyformer.temporal.nodes import Here, Node, Place, Prev, Relation
from tallyformer.temporal.text.printer import spell

NAME = re.compile(r"[^\W\d]\w*")
RESERVED = ("true", "false", "if", "else", "Q_")  # `Q_]` would test for the symbol ]

Unit = Literal["integer", "fraction", "count", "average"]
Index = str | int


class _Expression(Node):
    __slots__ = ()

    def named(self, name: str, *indices: Index) -> Self:
        """Return this as a definition, or with indices as a member of a family.

        A compiled model says where each named formula can be read.
        """
        return type(self)(nodes.Named(member_name(checked_name(name), indices)), (self,))

    def __bool__(self) -> NoReturn:
        raise TypeError("a formula has no truth value in Python: use &, | and ~, not and, or, not")

    def __repr__(self) -> str:
        return spell(self)


class Formula(_Expression):
    """True or false at each position. Combine with ``&``, ``|``, ``~`` and ``^``."""

    __slots__ = ()
    op: nodes.FormulaOp

    def __and__(self, other: Formula) -> Formula:
        return connect("and", self, other)

    def __or__(self, other: Formula) -> Formula:
        return connect("or", self, other)

    __rand__, __ror__ = __and__, __or__  # only reached by what `as_formula` refuses

    def __invert__(self) -> Formula:
        return connect("not", self)

    def __xor__(self, other: Formula) -> Formula:
        return ~self.iff(other)

    def implies(self, other: Formula) -> Formula:
        return connect("implies", self, other)

    def iff(self, other: Formula) -> Formula:
        return connect("iff", self, other)

    def since(self, other: Formula) -> Formula:
        """Say that ``other`` held at some position so far, and this at every later one."""
        return Formula("since", (self, as_formula(other)))

    def until(self, other: Formula) -> Formula:
        """Return the mirror image of `since`."""
        return Formula("until", (self, as_formula(other)))


@dataclass(frozen=True, eq=False, repr=False)
class Term(_Expression):
    """A number at each position. Combine with ``+``, ``-``, ``*``, ``<`` … and `equals`."""

    op: nodes.TermOp
    unit: Unit = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.counts:
            unit = "average" if self.op == "average" else "count"
        elif isinstance(self.op, nodes.Constant):
            unit = "integer" if isinstance(self.op.value, int) else "fraction"
        else:
            unit = common_unit(self.operands)
        object.__setattr__(self, "unit", unit)

    def __add__(self, other: Number) -> Term:
        return Term("sum", (self, as_term(other)))

    def __radd__(self, other: Number) -> Term:
        return as_term(other) + self

    def __sub__(self, other: Number) -> Term:
        return self + -as_term(other)

    def __rsub__(self, other: Number) -> Term:
        return as_term(other) - self

    def __mul__(self, factor: int) -> Term:
        return Term(nodes.Scale(_integer(factor, "a count's factor")), (self,))

    __rmul__ = __mul__

    def __neg__(self) -> Term:
        return self * -1

    def equals(self, other: Number) -> Formula:
        return compare(self, "==", other)

    def __lt__(self, other: Number) -> Formula:
        return compare(self, "<", other)

    def __le__(self, other: Number) -> Formula:
        return compare(self, "<=", other)

    def __gt__(self, other: Number) -> Formula:
        return compare(self, ">", other)

    def __ge__(self, other: Number) -> Formula:
        return compare(self, ">=", other)

    def mod(self, modulus: int, residue: int) -> Formula:
        """Say that this count is congruent to ``residue``."""
        return Formula(nodes.Congruent(*_congruence(modulus, residue)), (self._whole(),))

    def satisfies(self, predicate: Callable[[int], object]) -> Formula:
        """Say that the function is true of this count. No program text can spell it."""
        if not callable(predicate):
            raise TallyformerError(f"expected a function of an integer, but got {predicate!r}")
        return Formula(nodes.Satisfies(predicate), (self._whole(),))

    def _whole(self) -> Term:
        if self.unit not in ("count", "integer"):
            raise TallyformerError("this takes a count, not an average or a fraction")
        return self


Number = Term | int | Fraction

TRUE = Formula(nodes.Truth(True))
FALSE = Formula(nodes.Truth(False))
HERE = Formula(Here(0))
"""Inside a count: the counted position has the symbol of the one where the count is taken."""


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name) or name in RESERVED:
        raise TallyformerError(f"`{name}` cannot be a name")
    return name


def member_name(family: str, indices: Iterable[Index]) -> str:
    spelled = [
        quote(checked_symbol(x)) if isinstance(x, str) else str(_integer(x, "an index"))
        for x in indices
    ]
    return f"{family}[{', '.join(spelled)}]" if spelled else family


def as_formula(value: object) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, Term):
        raise TallyformerError("this is a count, but a Boolean is needed; compare it, as in `> 0`")
    hint = "write a.equals(b) for a == b" if isinstance(value, bool) else 'write symbol("a")'
    raise TallyformerError(f"expected a formula, but got {value!r}; {hint}")


def as_closed(value: object) -> Formula:
    """Return a formula that has a value by itself."""
    formula = as_formula(value)
    if formula.is_open:
        raise TallyformerError(nodes.OPEN_HERE)
    return formula


def as_term(value: object) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Integral | Fraction) and not isinstance(value, bool):
        return Term(nodes.Constant(int(value) if value.denominator == 1 else cast(Fraction, value)))
    if isinstance(value, Formula):
        raise TallyformerError("this is a Boolean, but a count is needed; count it with #[…]")
    raise TallyformerError(f"expected a count, an integer or a Fraction, but got {value!r}")


def _integer(value: object, role: str) -> int:
    """Return a plain int, also from a NumPy integer, which would overflow and print as a call."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TallyformerError(f"{role} must be an integer, not {value!r}")
    return int(value)


def common_unit(operands: Iterable[Node]) -> Unit:
    """Return the unit in which the terms among the operands are added or compared."""
    units = {operand.unit for operand in operands if isinstance(operand, Term)}
    if "count" in units and units & {"average", "fraction"}:
        raise TallyformerError(
            "counts cannot be mixed with averages or fractions; multiply through, "
            "as in 2*#[B] > #[true]"
        )
    widest_first: tuple[Unit, ...] = ("count", "average", "fraction", "integer")
    return next(unit for unit in widest_first if unit in units)


def connect(op: nodes.Connective, *operands: object) -> Formula:
    return Formula(op, tuple(map(as_formula, operands)))


def all_of(formulas: Sequence[Node]) -> Formula:
    """Return the conjunction of any number of formulas."""
    return connect("and", *formulas) if formulas[1:] else as_formula((*formulas, TRUE)[0])


def any_of(formulas: Sequence[Node]) -> Formula:
    """Return the disjunction of any number of formulas."""
    return connect("or", *formulas) if formulas[1:] else as_formula((*formulas, FALSE)[0])


def compare(left: Number, relation: Relation, right: Number, place: Place | None = None) -> Formula:
    operands = as_term(left), as_term(right)
    common_unit(operands)
    return Formula(nodes.Compare(relation), operands, place)


def symbol(text: str) -> Formula:
    """Return the formula that is true where the word has this symbol."""
    return Formula(nodes.IsSymbol(checked_symbol(text)))


def count(formula: Formula) -> Term:
    """Return the number of positions up to and including this one where the formula holds."""
    return Term("count", (as_formula(formula),))


def count_ahead(formula: Formula) -> Term:
    """Return the mirror image of `count`: from this position to the last."""
    return Term("count ahead", (as_formula(formula),))


def average(formula: Formula) -> Term:
    """Return `count`, divided by the number of positions so far."""
    return Term("average", (as_formula(formula),))


def minimum(left: Number, right: Number) -> Term:
    """Return the lesser of two numbers, at each position."""
    return Term("min", (as_term(left), as_term(right)))


def maximum(left: Number, right: Number) -> Term:
    """Return the greater of two numbers, at each position."""
    return Term("max", (as_term(left), as_term(right)))


def where(condition: Formula, then: Number, otherwise: Number) -> Term:
    """Return ``then if condition else otherwise``."""
    return Term("if", (as_formula(condition), as_term(then), as_term(otherwise)))


def mod(modulus: int, residue: int) -> Formula:
    """Return the formula true at the positions congruent to ``residue``, counting from 0."""
    return Formula(nodes.Mod(*_congruence(modulus, residue)))


def _congruence(modulus: int, residue: int) -> tuple[int, int]:
    modulus, residue = _integer(modulus, "the modulus"), _integer(residue, "the residue")
    if not 1 <= modulus <= MAX_MODULUS:
        raise TallyformerError(f"the modulus must be from 1 to the limit of {MAX_MODULUS}")
    return modulus, residue % modulus


def _distance(distance: int) -> int:
    if not 1 <= _integer(distance, "the distance") <= MAX_DISTANCE:
        raise TallyformerError(f"the distance must be from 1 to the limit of {MAX_DISTANCE}")
    return int(distance)


def prev(formula: Formula, distance: int = 1) -> Formula:
    """Say that the formula held ``distance`` positions back; false before the word starts."""
    distance = _distance(distance)
    if not as_formula(formula).is_open:
        return Formula(Prev(distance), (formula,))
    # Move `prev` inwards, to each `here` and each part that has none.
    moved: dict[Node, Formula] = {}
    for node in nodes.walk([formula], only=lambda node: node.is_open):
        if isinstance(node.op, Here):
            moved[node] = Formula(Here(_distance(node.op.distance + distance)))
        else:
            parts = (
                moved[x] if x.is_open else Formula(Prev(distance), (x,)) for x in node.operands
            )
            moved[node] = Formula(as_formula(node).op, tuple(parts))
    return moved[formula] if isinstance(formula.op, Here) else moved[formula] & prev(TRUE, distance)


def ahead(formula: Formula, distance: int = 1) -> Formula:
    """Return the mirror image of `prev`: false past the end of the word."""
    return Formula(nodes.Ahead(_distance(distance)), (as_formula(formula),))


def initially(formula: Formula) -> Formula:
    """Say that the formula held at the first position."""
    return Formula("initially", (as_formula(formula),))

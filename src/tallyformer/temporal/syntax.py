"""Formulas and terms, and the operators that build them from Python.

Nodes are immutable and form a DAG. Each checks its operands when it is made, so the parser and
the builder refuse the same things. Nothing here recurses: use `walk`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral
from typing import Any, Literal, NamedTuple, NoReturn, Self

from tallyformer.core.errors import Source, TallyformerError
from tallyformer.core.limits import MAX_DISTANCE, MAX_MODULUS
from tallyformer.core.words import checked_symbol

NAME = re.compile(r"[^\W\d]\w*")
RESERVED = ("true", "false", "if", "else", "Q_")  # `Q_]` would test for the symbol ]

Op = Literal[
    "name",  # value: the name; one operand
    "symbol",  # value: the symbol
    "truth",  # value: a bool
    "mod",  # value: (modulus, residue)
    "prev",  # value: the distance
    "not",
    "and",
    "or",
    "implies",
    "iff",
    "compare",  # value: one of == != < <= > >=
    "constant",  # value: an int or a Fraction
    "count",
    "average",
    "sum",
    "scale",  # value: an int
    "min",
    "max",
    "if",  # operands: condition, then, otherwise
]
Unit = Literal["integer", "fraction", "count", "average"]


class Place(NamedTuple):
    source: Source
    start: int
    end: int


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    op: Op
    operands: tuple[Node, ...] = ()
    value: Any = None
    place: Place | None = None
    modal_depth: int = field(init=False)
    """The deepest nesting of counts and averages."""

    def __post_init__(self) -> None:
        depth = max((operand.modal_depth for operand in self.operands), default=0)
        object.__setattr__(self, "modal_depth", depth + (self.op in ("count", "average")))

    def named(self, name: str) -> Self:
        """This as a definition. A compiled model says where each named formula can be read."""
        if not NAME.fullmatch(name) or name in RESERVED:
            raise TallyformerError(f"`{name}` cannot be a name")
        return type(self)("name", (self,), name)

    def error(self, message: str) -> TallyformerError:
        """A refusal that points at this node's text, if it was parsed."""
        if self.place is None:
            return TallyformerError(message)
        return self.place.source.error(self.place.start, self.place.end, message)

    def __bool__(self) -> NoReturn:
        raise TypeError("a formula has no truth value in Python: use &, | and ~, not and, or, not")

    def __repr__(self) -> str:
        from tallyformer.temporal.printer import spell

        return spell(self)


class Formula(Node):
    """True or false at each position. Combine with ``&``, ``|``, ``~`` and ``^``."""

    __slots__ = ()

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


@dataclass(frozen=True, eq=False, repr=False)
class Term(Node):
    """A number at each position. Combine with ``+``, ``-``, ``*``, ``<`` … and `equals`."""

    unit: Unit = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.op in ("count", "average"):
            unit: str = self.op
        elif self.op == "constant":
            unit = "integer" if isinstance(self.value, int) else "fraction"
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
        return Term("scale", (self,), _integer(factor, "a count's factor"))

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


Number = Term | int | Fraction

TRUE = Formula("truth", value=True)
FALSE = Formula("truth", value=False)


def as_formula(value: object) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, Term):
        raise TallyformerError("this is a count, but a Boolean is needed; compare it, as in `> 0`")
    hint = "write a.equals(b) for a == b" if isinstance(value, bool) else 'write symbol("a")'
    raise TallyformerError(f"expected a formula, but got {value!r}; {hint}")


def as_term(value: object) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Integral | Fraction) and not isinstance(value, bool):
        return Term("constant", value=int(value) if value.denominator == 1 else value)
    if isinstance(value, Formula):
        raise TallyformerError("this is a Boolean, but a count is needed; count it with #[…]")
    raise TallyformerError(f"expected a count, an integer or a Fraction, but got {value!r}")


def _integer(value: object, role: str) -> int:
    """A plain int, also from a NumPy integer, which would overflow and print as a call."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TallyformerError(f"{role} must be an integer, not {value!r}")
    return int(value)


def common_unit(operands: Iterable[Node]) -> Unit:
    """The unit in which the terms among the operands are added or compared."""
    units = {operand.unit for operand in operands if isinstance(operand, Term)}
    if "count" in units and units & {"average", "fraction"}:
        raise TallyformerError(
            "counts cannot be mixed with averages or fractions; multiply through, "
            "as in 2*#[B] > #[true]"
        )
    widest_first: tuple[Unit, ...] = ("count", "average", "fraction", "integer")
    return next(unit for unit in widest_first if unit in units)


def connect(op: Op, *operands: object) -> Formula:
    return Formula(op, tuple(map(as_formula, operands)))


def compare(left: Number, relation: str, right: Number, place: Place | None = None) -> Formula:
    operands = as_term(left), as_term(right)
    common_unit(operands)
    return Formula("compare", operands, relation, place)


def symbol(text: str) -> Formula:
    """True where the word has this symbol."""
    return Formula("symbol", value=checked_symbol(text))


def count(formula: Formula) -> Term:
    """The number of positions up to and including this one where the formula holds."""
    return Term("count", (as_formula(formula),))


def average(formula: Formula) -> Term:
    """`count`, divided by the number of positions so far."""
    return Term("average", (as_formula(formula),))


def minimum(left: Number, right: Number) -> Term:
    return Term("min", (as_term(left), as_term(right)))


def maximum(left: Number, right: Number) -> Term:
    return Term("max", (as_term(left), as_term(right)))


def where(condition: Formula, then: Number, otherwise: Number) -> Term:
    """``then if condition else otherwise``."""
    return Term("if", (as_formula(condition), as_term(then), as_term(otherwise)))


def mod(modulus: int, residue: int) -> Formula:
    """True at the positions congruent to ``residue``, counting from 0."""
    modulus, residue = _integer(modulus, "the modulus"), _integer(residue, "the residue")
    if not 1 <= modulus <= MAX_MODULUS:
        raise TallyformerError(f"the modulus must be from 1 to the limit of {MAX_MODULUS}")
    return Formula("mod", value=(modulus, residue % modulus))


def prev(formula: Formula, distance: int = 1) -> Formula:
    """True if the formula held ``distance`` positions back; false before the word starts."""
    distance = _integer(distance, "the distance")
    if not 1 <= distance <= MAX_DISTANCE:
        raise TallyformerError(f"the distance must be from 1 to the limit of {MAX_DISTANCE}")
    return Formula("prev", (as_formula(formula),), distance)


def walk(roots: Iterable[Node]) -> list[Node]:
    """Every node under the roots, once each, operands before their users."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))
    return order

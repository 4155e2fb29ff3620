"""The checker's one solving rule: where a monotone term first reaches a target.

For a linear term that is a division. It is simplified on polynomials in Python names, so that
``least q < a + 1. a < (q + 1) * b`` becomes ``a // b``.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tallyformer.firstorder import syntax as s

Monomial = tuple[str, ...]


@dataclass(frozen=True)
class Polynomial:
    """Integer coefficients on products of Python names that hold natural numbers."""

    terms: dict[Monomial, int]

    def __add__(self, other: Polynomial) -> Polynomial:
        total = Counter(self.terms)
        total.update(other.terms)
        return Polynomial({monomial: c for monomial, c in total.items() if c})

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + Polynomial({monomial: -c for monomial, c in other.terms.items()})

    def __mul__(self, other: Polynomial) -> Polynomial:
        total = ZERO
        for monomial, c in self.terms.items():
            total += Polynomial(
                {tuple(sorted(monomial + theirs)): c * d for theirs, d in other.terms.items()}
            )
        return total

    @property
    def never_negative(self) -> bool:
        return all(c > 0 for c in self.terms.values())

    @property
    def always_positive(self) -> bool:
        return self.never_negative and () in self.terms

    def __str__(self) -> str:
        text = ""
        for monomial, c in sorted(self.terms.items(), key=lambda item: item[1] < 0):
            factors = monomial if abs(c) == 1 and monomial else (hex(abs(c)), *monomial)
            text += ("-" if c < 0 else "+") + "*".join(factors)
        return f"({text.removeprefix('+') or 0})"


ZERO, ONE = Polynomial({}), Polynomial({(): 1})

Namer = Callable[[s.Term], str]
"""Gives the Python name that holds a term's value."""


@dataclass(frozen=True)
class Endpoint:
    """The least x at which ``rising > target``, or ``>=`` if not strict.

    A scan's range starts there if it is a ``lower`` threshold, and otherwise stops short of it.
    """

    rising: s.Term
    target: s.Term
    strict: bool
    lower: bool

    def quotient(self, x: s.Var, name: Namer) -> tuple[Polynomial, Polynomial]:
        """Return a and b for a linear term with slope b > 0, whose threshold is max(0, a // b)."""
        slope, offset = _line(self.rising, x, name)
        needed = polynomial(self.target, name) + (ONE if self.strict else ZERO) - offset
        return needed + slope - ONE, slope


def thresholds(comparison: s.Formula, x: s.Var) -> Iterator[Endpoint]:
    """Yield the ends of the interval of x on which a comparison holds. One side must lack x."""
    match comparison:
        case s.Equal(left, right):
            rising, target = (left, right) if x in left.free else (right, left)
            yield Endpoint(rising, target, strict=False, lower=True)
            yield Endpoint(rising, target, strict=True, lower=False)
        case s.Less(left, right) | s.Not(s.Less(left, right)):
            holds = isinstance(comparison, s.Less)
            if x in right.free:
                yield Endpoint(right, left, strict=True, lower=holds)
            else:
                yield Endpoint(left, right, strict=False, lower=not holds)


def polynomial(term: s.Term, name: Namer) -> Polynomial:
    """Return the term with a short sum spelled out, so that its parts can cancel."""
    parts = term.terms if isinstance(term, s.Sum) and len(term.terms) <= 3 else [term]
    return sum([_factor(each, name) for each in parts], ZERO)


def _factor(term: s.Term, name: Namer) -> Polynomial:
    if isinstance(term, s.Numeral):
        return Polynomial({(): term.value}) if term.value else ZERO
    return Polynomial({(name(term),): 1})


def _line(term: s.Term, x: s.Var, name: Namer) -> tuple[Polynomial, Polynomial]:
    """Return the slope and offset of a term that is linear in x."""
    if x not in term.free:
        return ZERO, _factor(term, name)
    if isinstance(term, s.Var):
        return ONE, ZERO
    assert isinstance(term, s.Sum | s.Product)
    lines = [_line(each, x, name) for each in term.terms]
    slope, offset = lines[0]
    for next_slope, next_offset in lines[1:]:
        if isinstance(term, s.Sum):
            slope, offset = slope + next_slope, offset + next_offset
        else:
            slope, offset = slope * next_offset + offset * next_slope, offset * next_offset
    return slope, offset

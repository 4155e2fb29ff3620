"""Terms as sums of counts, and the case splits that conditionals, min and max make of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from tallyformer.core.limits import MAX_CASES
from tallyformer.temporal.gates import FALSE, TRUE


class Counted(NamedTuple):
    """The positions where the literal holds, and ``prev(here, d)`` for each of the distances."""

    literal: int
    distances: tuple[int, ...] = ()


class Affine(NamedTuple):
    """``Σ coefficient · #[counted] + constant``."""

    terms: tuple[tuple[Counted, int], ...] = ()  # sorted
    constant: int | Fraction = 0

    def times(self, factor: int) -> Affine:
        terms = tuple((counted, a * factor) for counted, a in self.terms) if factor else ()
        return Affine(terms, self.constant * factor)


Cases = dict[Affine, int]
"""A term's possible values, each with the literal that selects it. Exactly one holds."""


class TooManyCasesError(Exception):
    pass


def pairs(left: Cases, right: Cases) -> Iterable[tuple[tuple[Affine, int], tuple[Affine, int]]]:
    if len(left) * len(right) > 4 * MAX_CASES:
        raise TooManyCasesError
    return product(left.items(), right.items())


def scaled(cases: Cases, factor: int) -> Cases:
    if not factor:
        return {Affine(): TRUE}
    return {value.times(factor): guard for value, guard in cases.items()}


def total(values: Iterable[Affine]) -> Affine:
    coefficients: dict[Counted, int] = defaultdict(int)
    constant: int | Fraction = 0
    for value in values:
        constant += value.constant
        for counted, a in value.terms:
            coefficients[counted] += a
    terms = ((counted, a) for counted, a in coefficients.items() if a and counted.literal != FALSE)
    return Affine(tuple(sorted(terms)), constant)

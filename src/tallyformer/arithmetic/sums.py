"""Sums of polynomially many short numbers, by counting.

``#`` reaches only O(n). With s ≈ √n, a sum of s numbers below s is a count of pairs:

    Σ_{i<s} f(i) = #(i < s, u < s). u < f(i)

A larger f is split into a fixed number of base-s digits, and s^k summands are added in k levels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import choose, count, exists, function, relation, sum_of
from tallyformer.firstorder.bounds import growth_of
from tallyformer.firstorder.library.short import div, isqrt, mod, scale
from tallyformer.firstorder.syntax import Formula, Function, Term, TermLike, as_term

Size = TermLike | Callable[..., TermLike]
"""A term without free variables, or a function from the context to a term."""


@function
def side() -> Term:
    """Return the construction's s. It exceeds 8·√(n/2), so that a few digits serve short words."""
    return isqrt(32 * scale()) + 1


def word_sum(
    name: str, summand: Function, *, terms: Size, below: TermLike, at_most: TermLike | None = None
) -> Function:
    """Return the function ``context ↦ Σ_{i < terms} summand(*context, i)``.

    Every summand must be less than ``below``. If ``terms`` depends on the context, it must not
    exceed ``at_most``. Both limits are terms without free variables; the tighter their derived
    bounds, the fewer digits and levels there are.
    """
    if at_most is None:
        if callable(terms):
            raise TallyformerError(f"`{name}` needs `at_most`, as its number of terms can vary")
        at_most = terms
    context = context_of(summand)
    levels, digits = [summand], _digits(below)
    for depth in range(_digits(at_most)):
        levels.append(_level(f"{name}_part{depth + 1}", levels[-1], depth, terms, below, digits))

    def total(*values: Term) -> Term:
        result = levels[-1](*values, 0)
        for depth in range(len(levels) - 2, 0, -1):
            few = _power(depth) >= size_at(terms, *values)
            result = choose(few, levels[depth](*values, 0), result)
        return result

    return function(total, name=name, parameters=context)


def context_of(definition: Function) -> list[str]:
    """Return the names of all parameters but the last, which is an index."""
    return [parameter.name for parameter in definition.parameters[:-1]]


def size_at(size: Size, *context: Term) -> TermLike:
    return size(*context) if callable(size) else size


def _level(
    name: str, lower: Function, depth: int, terms: Size, below: TermLike, digits: int
) -> Function:
    """Define the sum of one block of s values of the level beneath, each of s^depth summands."""
    s, names = side(), [*context_of(lower), "block"]
    ceiling = _power(depth) * below if depth else as_term(below)

    def entry(parameters: Sequence[Term], i: Term) -> tuple[Formula, Term]:
        """Return whether the block has an i-th value, and that value."""
        *context, block, _ = parameters
        at = block * s + i
        first_summand = at * _power(depth) if depth else at
        return first_summand < size_at(terms, *context), lower(*context, at)

    def digit_sum(*at: Term) -> Term:
        def counted(i: Term, u: Term) -> Formula:
            present, value = entry(at, i)
            return present & (u < mod(div(value, at[-1]), s))

        return count(counted, below=(s, s))

    def reaches(*at: Term) -> Formula:
        def large(i: Term) -> Formula:
            present, value = entry(at, i)
            return present & (value >= at[-1])

        return (at[-1] < ceiling) & exists(large, below=s)

    column = function(digit_sum, name=f"{name}_digit", parameters=[*names, "unit"])
    occupied = relation(reaches, name=f"{name}_reaches", parameters=[*names, "unit"])

    def block_sum(*at: Term) -> Term:
        """Add the block's digits from the lowest, for as long as some value has one."""
        higher: list[Term] = []
        for k in range(digits + depth - 1, 0, -1):
            unit = _power(k)
            higher = [choose(occupied(*at, unit), sum_of([unit * column(*at, unit), *higher]))]
        return sum_of([column(*at, 1), *higher])

    return function(block_sum, name=name, parameters=names)


@cache
def _power(k: int) -> Term:
    """Return s^k, for k ≥ 1."""
    return side() if k == 1 else function(lambda: side() * _power(k - 1), name=f"side_{k}")()


def _digits(limit: TermLike) -> int:
    """Return a d ≥ 1 for which s^d ≥ limit at every length."""
    growth = growth_of(limit)
    return max(1, -(-2 * growth.degree // 1), -(-(growth.start - 1).bit_length() // 3))

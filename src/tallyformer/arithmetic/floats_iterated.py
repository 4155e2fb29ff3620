"""The maximum and the exact sum of up to n + 1 floats, as formulas.

Both take ``term(*context, i)`` and ``terms(*context)``, and give a function of the context.
"""

from __future__ import annotations

from collections.abc import Callable

from tallyformer.arithmetic.floats import Floats, float_less, float_sign
from tallyformer.arithmetic.long import (
    Long,
    digit_count,
    iterated_sum,
    long_integer,
    long_less,
    long_select,
    long_subtract,
)
from tallyformer.arithmetic.sums import context_of
from tallyformer.firstorder import choose, equal, exists, function, least, let
from tallyformer.firstorder.library.short import div, mod, scale, sub
from tallyformer.firstorder.syntax import Formula, Function, Term


def float_maximum(name: str, term: Function, terms: Function) -> Function:
    """Return the greatest term. There must be at least one."""
    return _unbeaten(name, term, terms, float_less)


def float_sum(floats: Floats, name: str, term: Function, terms: Function) -> Function:
    """Return the exact sum, rounded once.

    Aligned at the least exponent, the terms are long integers in base H. The positive and the
    negative ones are added apart, and the smaller total is taken from the larger. Its top three
    digits have more than h + 1 bits, so they and whether any lower digit is set decide the result.
    """
    context, base = context_of(term), floats.base
    smallest = _unbeaten(
        f"{name}_smallest", term, terms, lambda x, y: (y > 0) & (equal(x, 0) | (y < x))
    )
    lowest = function(
        lambda *c: floats.exponent(smallest(*c)), name=f"{name}_lowest", parameters=context
    )
    totals = iterated_sum(
        f"{name}_by_sign",
        _aligned(floats, name, term, terms, lowest),
        terms=lambda *at: terms(*at[:-1]),
        at_most=scale() + 1,
    )

    def total(label: str, sign: Callable[..., Term | int]) -> Long:
        return long_select(f"{name}_{label}", totals, lambda *c: [*c, sign(*c)], context)

    negative = long_less(
        f"{name}_negative", total("plus", lambda *_: 0), total("minus", lambda *_: 1)
    )
    size = long_subtract(
        f"{name}_size",
        total("larger", lambda *c: choose(negative(*c), 1, 0)),
        total("smaller", lambda *c: choose(negative(*c), 0, 1)),
    )
    length = digit_count(f"{name}_length", size)

    def rounded(*c: Term) -> Term:
        def from_digit(j: Term) -> Term:
            top = (size.digit(*c, j + 2) * base + size.digit(*c, j + 1)) * base + size.digit(*c, j)
            more = choose(exists(lambda k: size.digit(*c, k) > 0, below=j), 1)
            up = lowest(*c) + j * floats.digits
            return floats.round(choose(negative(*c), 1), 2 * top + more, up, 1)

        return choose(smallest(*c) > 0, let(sub(length(*c), 3), from_digit))

    return function(rounded, name=name, parameters=context)


def _aligned(floats: Floats, name: str, term: Function, terms: Function, lowest: Function) -> Long:
    """Return, by sign and index, the term over 2^lowest if it has that sign, and otherwise 0."""
    context, h = context_of(term), floats.digits
    largest = _unbeaten(f"{name}_largest", term, terms, lambda x, y: x < y)

    def digit(*at: Term) -> Term:
        *c, sign, i, j = at

        def of_shift(x: Term, shift: Term) -> Term:
            moved = floats.mantissa(x) * floats.radix.power(mod(shift, h))
            upper = choose(equal(j, div(shift, h) + 1), div(moved, floats.base))
            return choose(equal(j, div(shift, h)), mod(moved, floats.base), upper)

        def of_term(x: Term) -> Term:
            shifted = let(sub(floats.exponent(x), lowest(*c)), lambda shift: of_shift(x, shift))
            return choose(equal(float_sign(x), sign), shifted)

        return let(term(*c, i), of_term)

    return long_integer(
        f"{name}_aligned",
        digit,
        size=lambda *at: div(sub(floats.exponent(largest(*at[:-2])), lowest(*at[:-2])), h) + 2,
        base=floats.base,
        context=[*context, "sign", "k"],
    )


def _unbeaten(
    name: str, term: Function, terms: Function, loses: Callable[[Term, Term], Formula]
) -> Function:
    """Return the first term that loses to no other."""

    def best(*c: Term) -> Term:
        def beaten(x: Term) -> Formula:
            return exists(lambda k: let(term(*c, k), lambda y: loses(x, y)), below=terms(*c))

        return term(*c, least(lambda k: ~let(term(*c, k), beaten), below=terms(*c)))

    return function(best, name=name, parameters=context_of(term))

"""The product of polynomially many long integers, and the quotient of two, in FOC[+,×]."""

from __future__ import annotations

from collections.abc import Callable

from tallyformer.arithmetic.large_powers import modular_power
from tallyformer.arithmetic.long import (
    Long,
    digit_count,
    long_add,
    long_integer,
    long_less,
    long_multiply,
    long_subtract,
)
from tallyformer.arithmetic.radix import Radix
from tallyformer.arithmetic.remainders import Remainders
from tallyformer.arithmetic.sums import Size, word_sum
from tallyformer.firstorder import choose, equal, function, let
from tallyformer.firstorder.library.binary import bit_length
from tallyformer.firstorder.library.short import div, mod, sub
from tallyformer.firstorder.syntax import Function, Term, TermLike, as_term


def iterated_product(
    name: str,
    family: Long,
    *,
    radix: Radix,
    terms: Size,
    at_most: TermLike,
    digits: TermLike,
    power: Callable[[Term], Function] = modular_power,
) -> Long:
    """Define the product of members 0..terms-1 along the last context variable, or 1 of none.

    ``at_most`` bounds the number of members and ``digits`` their size; both are terms without free
    variables. The factors go to Chinese-remainder form, are multiplied modulo each prime, and
    come back. ``power`` is as in `Remainders`.
    """
    radix.require(family)
    used = _bits_used(name, family, radix)
    bits = word_sum(
        f"{name}_bits", used, terms=terms, below=digits * radix.bits + 1, at_most=at_most
    )
    remainders = Remainders(radix, as_term(at_most) * digits + 1, power=power)
    factors = remainders.residues(f"{name}_factor", family)
    product = remainders.fields.product(f"{name}_residue", factors, terms=terms, at_most=at_most)
    return remainders.to_long(name, product, digits=lambda *c: div(bits(*c), radix.bits) + 1)


def long_divide(
    name: str,
    x: Long,
    y: Long,
    *,
    radix: Radix,
    digits: TermLike,
    power: Callable[[Term], Function] = modular_power,
) -> Long:
    """Return ⌊x / y⌋, or 0 if y is 0, for numbers whose size is at most the term ``digits``.

    Let y have m digits in base D, and let J = m + 1. Its top two digits give a short number c with
    c·y = D^J·(1 - u) and 0 < u ≤ 2/D. Then 1/y = c·(1 + u + u² + …)/D^J. Cut off after t terms,
    the series is S/D^(J·(t-1)) for an integer S, a sum of iterated products. With enough terms
    ⌊x·c·S / D^(J·t)⌋ is the quotient or one less, and a comparison tells which.
    """
    radix.require(x)
    radix.require(y)
    context, base, most = x.context, radix.base, as_term(digits)
    x_bits, y_bits = _bits_used(f"{name}_x", x, radix), _bits_used(f"{name}_y", y, radix)
    m = digit_count(f"{name}_m", y)

    def named(part: str, body: Callable[..., Term]) -> Function:
        return function(body, name=f"{name}_{part}", parameters=context)

    def long(part: str, digit: Callable[..., TermLike], size: Size) -> Long:
        return long_integer(f"{name}_{part}", digit, size=size, base=base, context=context)

    def times(part: str, a: Long, b: Long) -> Long:
        return long_multiply(f"{name}_{part}", a, b, carry=radix.digits_for(most + 4))

    def reciprocal(*c: Term) -> Term:
        second = choose(m(*c) > 1, y.digit(*c, sub(m(*c), 2)))
        return div(base * base * base, y.digit(*c, sub(m(*c), 1)) * base + second + 1)

    scale = named("reciprocal", reciprocal)
    c_long = long("c", lambda *at: _digit_of(scale(*at[:-1]), at[-1], base), 3)
    unit = long("unit", lambda *at: choose(equal(at[-1], m(*at[:-1]) + 1), 1), lambda *c: m(*c) + 2)
    gap = long_subtract(f"{name}_gap", unit, times("near_unit", c_long, y))
    terms = named("terms", lambda *c: div(sub(x_bits(*c), y_bits(*c)), sub(radix.bits, 1)) + 1)

    most_terms = most * radix.bits + 1
    remainders = Remainders(radix, (most + 2) * most_terms, power=power)
    gap_residue, raised = remainders.residues(f"{name}_gap_residue", gap), remainders.fields.raised

    def term(*at: Term) -> Term:
        *c, i, q = at
        padding = (m(*c) + 1) * sub(terms(*c), i + 1)
        return raised(q, gap_residue(*c, q), i) * raised(q, base, padding)

    summand = function(term, name=f"{name}_term", parameters=[*context, "i", "q"])
    series = remainders.to_long(
        f"{name}_series",
        remainders.fields.total(f"{name}_series_residue", summand, terms=terms, at_most=most_terms),
        digits=lambda *c: (m(*c) + 1) * sub(terms(*c), 1) + 2,
    )
    scaled = times("scaled", x, times("cs", c_long, series))
    estimate = long(
        "estimate",
        lambda *at: scaled.digit(*at[:-1], at[-1] + (m(*at[:-1]) + 1) * terms(*at[:-1])),
        x.size,
    )
    above = long_add(f"{name}_above", estimate, long("one", lambda *_: 1, 1))
    too_large = long_less(f"{name}_too_large", x, times("check", y, above))

    def digit(*at: Term) -> Term:
        corrected = choose(too_large(*at[:-1]), estimate.digit(*at), above.digit(*at))
        return choose(m(*at[:-1]) > 0, corrected)

    return long_integer(name, digit, size=x.size, base=base, context=context)


def _digit_of(number: Term, j: Term, base: Term) -> Term:
    """Return digit 0, 1 or 2 of a short number."""
    return mod(div(number, choose(j > 0, base, 1) * choose(j > 1, base, 1)), base)


def _bits_used(name: str, number: Long, radix: Radix) -> Function:
    """Return the bit length of a long integer."""
    used = digit_count(f"{name}_digits_used", number)

    def bits(*c: Term) -> Term:
        def with_top(j: Term) -> Term:
            return j * radix.bits + bit_length(radix.logs, radix.plus)(number.digit(*c, j))

        return let(sub(used(*c), 1), with_top)

    return function(bits, name=f"{name}_bits_used", parameters=number.context)

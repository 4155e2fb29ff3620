"""Powers of two and bit lengths of short numbers, in FOC[+,×].

Write ℓ for `log_scale`, which is ⌊log₂ n⌋ and at least 1. A short number has at most ``logs·ℓ +
plus`` bits for some constants, and each function here is made for those constants.
"""

from __future__ import annotations

import math
from functools import cache

from tallyformer.firstorder import builder as fo
from tallyformer.firstorder.bounds import growth_of
from tallyformer.firstorder.library.short import div, divides, minimum, mod, scale, sub
from tallyformer.firstorder.syntax import Formula, Function, Term, TermLike

_CHUNK = 6  # `bit_length` works on chunks of ℓ plus this many bits


@fo.relation
def is_power_of_two(u: Term) -> Formula:
    """Say that every divisor but 1 is even. Divisors pair up around √u, so the search is short."""

    def even_pair(d: Term) -> Formula:
        return (fo.equal(d, 1) | divides(2, d)) & divides(2, div(u, d))

    paired = fo.forall(lambda d: fo.implies((d * d <= u) & divides(d, u), even_pair(d)), below=u)
    return fo.equal(u, 1) | ((u > 0) & divides(2, u) & paired)


@fo.function
def log_scale() -> Term:
    """Return ℓ = ⌊log₂ n⌋, and 1 for n < 2."""
    return fo.count(lambda u: (u > 0) & is_power_of_two(u + 1), below=scale())


@fo.function
def short_power_of_two(e: Term) -> Term:
    """Return 2^e for e ≤ ℓ: the power of two that has e others below it."""

    def is_it(y: Term) -> Formula:
        return is_power_of_two(y) & fo.equal(fo.count(lambda u: is_power_of_two(u), below=y), e)

    return minimum(fo.least(is_it, below=scale() + 1), scale())


def bits_for(limit: TermLike) -> tuple[int, int]:
    """Return ``logs`` and ``plus`` for which a closed term is below 2^(logs·ℓ + plus)."""
    growth = growth_of(limit)
    return math.ceil(growth.degree), growth.start.bit_length()


@cache
def power_of_two(logs: int, plus: int = 0) -> Function:
    """Return the function e ↦ 2^min(e, logs·ℓ + plus), whose derived bound is 2^plus·n^logs.

    The first ``plus`` of the exponent is spent on constants, bit by bit, and the rest on
    ``logs`` factors of at most n.
    """

    def constant_part(e: Term) -> Term:
        bits = range(plus.bit_length())
        factors = [fo.choose(fo.equal(mod(div(e, 2**b), 2), 1), 2**2**b, 1) for b in bits]
        return minimum(fo.product_of(factors), 2**plus)

    def power(e: Term) -> Term:
        ell = log_scale()
        factors = [short_power_of_two(minimum(sub(e, plus + k * ell), ell)) for k in range(logs)]
        return fo.product_of([fo.let(minimum(e, plus), constant_part), *factors])

    return fo.function(power, name=f"pow2_{logs}_{plus}")


@fo.function
def short_bit_length(m: Term) -> Term:
    """Return the bit length of a number of at most ℓ + 6 bits."""
    return fo.count(lambda b: power_of_two(1, _CHUNK)(b) <= m, below=log_scale() + _CHUNK)


@cache
def bit_length(logs: int, plus: int = 0) -> Function:
    """Return the function m ↦ the number of bits of m (0 for 0), right for m < 2^(logs·ℓ + plus).

    A fixed tree of comparisons finds the highest chunk of ℓ + 6 bits that is not zero.
    """
    chunks = max(logs, -(-(logs + plus) // (1 + _CHUNK)), 1)  # enough at ℓ = 1, and ever after
    width, power = log_scale() + _CHUNK, power_of_two(chunks, chunks * _CHUNK)

    def within(m: Term, low: int, high: int) -> Term:
        if high - low > 1:
            middle = (low + high) // 2
            below = m < power(middle * width)
            return fo.choose(below, within(m, low, middle), within(m, middle, high))
        if low == 0:
            return short_bit_length(m)
        return low * width + short_bit_length(div(m, power(low * width)))

    return fo.function(lambda m: within(m, 0, chunks), name=f"bit_length_{logs}_{plus}")

"""exp by range reduction and the truncated Taylor series, each term an iterated product.

Write x = k·ln 2 + r with 0 ≤ r < ln 2, so exp x = 2^k·exp r. Hold r as the short number R =
⌊r·2^G⌋. Term i of the series is r^i/i! = Π_{j=1..i} r/j, which in units of 2^-G is taken to be

    ⌊ Π_{j=1..i} ⌊R/j⌋ / 2^(G·(i-1)) ⌋

The product has O(log² n) bits, so it is formed modulo small primes and brought back to binary.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tallyformer.arithmetic.floats import Floats, floats_of
from tallyformer.arithmetic.radix import Radix
from tallyformer.arithmetic.remainders import Remainders
from tallyformer.arithmetic.sums import word_sum
from tallyformer.firstorder import Document, Shortcut, Structure, choose, function
from tallyformer.firstorder.library.binary import bit_length, power_of_two
from tallyformer.firstorder.library.short import div, mod, sub
from tallyformer.firstorder.syntax import Function, Term

_RADIX = Radix(1, 7)


def exp_by_taylor(floats: Floats) -> Function:
    """Define exp within one last place, by the series' first p terms, for floats of p bits.

    ln 2 is the short number sum Σ 2^-t/t. It has 2G + 2 bits after the point, as k multiplies its
    error.
    """
    base, bias, places = floats.base, floats.bias, _places(floats)
    power = power_of_two(5, 5 * floats.offset + 9)  # G ≤ 2h + 3, so 2H·one ≤ 2^(5h + 9)
    point = function(lambda: 2 * places + 2, name="taylor_point")()
    one = function(lambda: power(point), name="taylor_one")()
    log_step = function(lambda t: div(power(sub(point, t + 1)), t + 1), name="log_two_step")
    ln2 = word_sum("log_two", log_step, terms=point, below=one)()
    series = word_sum(
        "taylor_series", taylor_term(floats), terms=_terms(floats), below=power(places) + 1
    )

    def reduced(t: Term) -> Term:
        r = div(mod(t, ln2), power(places + 2))
        return floats.round(0, series(r), div(t, ln2) + bias, 4 * base + places)

    return floats.exp_from(reduced, ln2, point, one, power)


def taylor_term(floats: Floats) -> Function:
    """Return the function (R, i) ↦ term i of the series, for R < 2^G and i < p."""
    places, most = _places(floats), _terms(floats)
    widest = 2, 2 * floats.offset + 3
    power = power_of_two(*widest)
    remainders = Remainders(_RADIX, most * places + 1)

    factor = function(lambda r, i, j, q: div(r, j + 1), name="taylor_factor")
    residue = remainders.fields.product(
        "taylor_residue", factor, terms=lambda r, i: i, at_most=most
    )
    length = word_sum(
        "taylor_length",
        function(lambda r, i, j: bit_length(*widest)(div(r, j + 1)), name="taylor_factor_bits"),
        terms=lambda r, i: i,
        below=places + 1,
        at_most=most,
    )
    product = remainders.to_long(
        "taylor_product", residue, digits=lambda r, i: div(length(r, i), _RADIX.bits) + 1
    )
    bits = _RADIX.to_bits("taylor_product_bit", product)

    @function
    def taylor_top_bit(r: Term, i: Term, b: Term) -> Term:
        return bits.digit(r, i, places * sub(i, 1) + b) * power(b)

    top = word_sum("taylor_top", taylor_top_bit, terms=places, below=power(places))

    def term(r: Term, i: Term) -> Term:
        long_enough = (i <= r) & (places * sub(i, 1) < length(r, i))
        return choose(i > 0, choose(long_enough, top(r, i)), power(places))

    return function(term, name="taylor_term")


def taylor_shortcuts(document: Document) -> list[Shortcut]:
    """Return Python for `taylor_term`, if the document has it. Tests hold it to the definition."""
    has_term = any(definition.name == "taylor_term" for definition in document.definitions)
    if not has_term or (floats := floats_of(document)) is None:
        return []
    places_of = function(lambda: _places(floats), name="places")

    def native(structure: Structure) -> Callable[..., int]:
        places = structure.function(places_of)()
        return lambda r, i: math.prod(r // j for j in range(1, i + 1)) << places >> places * i

    return [Shortcut(taylor_term(floats), native)]


def _places(floats: Floats) -> Term:
    """Return G: the mantissa's h bits, and enough more to absorb a truncation in every term."""
    h = floats.digits
    return function(lambda: h + bit_length(1, floats.offset)(h) + 3, name="taylor_places")()


def _terms(floats: Floats) -> Term:
    return 2 * floats.digits + 2

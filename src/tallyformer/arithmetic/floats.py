"""Floating-point numbers of O(log n) bits, as formulas.

With ``h = ⌊log₂ n⌋ + offset`` and ``H = 2^h``, a float is ``±m·2^e`` with ``m, |e| < H`` and the
least e that fits. It is held in the one short number ``2·(E·H + m) + sign``, where ``E = e + H −
1``, and zero is 0. So the halved short number grows with the magnitude. Every operation works out
its exact result, or enough of it and a last bit that says whether more follows, and hands that to
`Floats.round`.
"""

from __future__ import annotations

from collections.abc import Callable

from tallyformer.arithmetic.radix import Radix
from tallyformer.core.limits import MAX_BITS
from tallyformer.firstorder import Checker, Document, choose, equal, function, let, relation
from tallyformer.firstorder.library.binary import bit_length, power_of_two
from tallyformer.firstorder.library.short import div, isqrt, minimum, mod, sub
from tallyformer.firstorder.syntax import Formula, Function, Term, TermLike


@function
def float_sign(x: Term) -> Term:
    """Return 1 if x is negative, else 0."""
    return mod(x, 2)


@function
def float_negate(x: Term) -> Term:
    return choose(x > 0, 2 * div(x, 2) + sub(1, float_sign(x)))


@function
def float_relu(x: Term) -> Term:
    return choose(equal(float_sign(x), 0), x)


@relation
def float_less(x: Term, y: Term) -> Formula:
    negative, other_negative = float_sign(x) > 0, float_sign(y) > 0
    return (negative & (~other_negative | (y < x))) | (~negative & ~other_negative & (x < y))


def offset_of(document: Document) -> int | None:
    """Return the offset of the floats that a document defines, if it defines any."""
    for definition in document.definitions:
        if definition.name == "float_digits" and not definition.parameters:
            return Checker().on_length(2).evaluate(definition) - 1
    return None


def floats_of(document: Document) -> Floats | None:
    """Return the floats that a document defines, if any, and if they are small enough to build."""
    offset = offset_of(document)
    return Floats(offset) if offset is not None and 1 <= offset <= MAX_BITS // 2 else None


class Floats:
    """The definitions for one offset. Each is the same for every n."""

    def __init__(self, offset: int) -> None:
        self.offset, self.radix = offset, Radix(1, offset)
        self.digits = function(lambda: self.radix.bits, name="float_digits")()
        """h"""
        self.base = function(lambda: self.radix.power(self.digits), name="float_base")()
        """H"""
        self.bias = function(lambda: sub(self.base, 1), name="float_bias")()
        """What E exceeds e by."""
        widest = 4, max(4 * offset + 14, 54)  # room for the mantissa of a float64 weight too
        self.power, self.bit_length = power_of_two(*widest), bit_length(*widest)
        """Both serve up to 4h + 14 bits; `power` stays there for larger exponents."""
        self.mantissa = function(lambda x: mod(div(x, 2), self.base), name="float_mantissa")
        self.exponent = function(lambda x: div(x, 2 * self.base), name="float_exponent")
        """E"""
        self.round = function(self._round, name="float_round")
        self.dyadic = function(
            lambda sign, m, up, down: self.round(sign, m, up + self.bias, down), name="dyadic"
        )
        """The float nearest to ``±m·2^(up − down)``."""
        self.add = self._add()
        self.subtract = function(lambda x, y: self.add(x, float_negate(y)), name="float_subtract")
        self.multiply = function(self._multiply, name="float_multiply")
        self.divide = function(self._divide, name="float_divide")
        self.sqrt = function(self._sqrt, name="float_sqrt")

    def constant(self, value: float) -> Term:
        """Return the float nearest to a Python number. The formula rounds it, for each n."""
        numerator, denominator = abs(value).as_integer_ratio()
        up = max(0, (numerator & -numerator).bit_length() - 1)
        return self.dyadic(int(value < 0), numerator >> up, up, denominator.bit_length() - 1)

    def whole(self, number: TermLike) -> Term:
        """Return the float nearest to a natural number."""
        return self.dyadic(0, number, 0, 0)

    def exp_from(
        self, scaled: Callable[[Term], Term], ln2: Term, point: Term, one: Term, power: Function
    ) -> Function:
        """Return exp on floats, given ``scaled(t)``, which is the float exp(t − 4H·ln 2).

        The shift keeps t natural. Both t and ``ln2`` have ``point`` bits after the point, so that
        1 is ``one``. ``power`` gives the powers of two up to 2H·one.
        """

        @function
        def fixed_point(x: Term) -> Term:
            """Return |x|, cut off at 2H, which is far outside the range of exp."""
            up = self.exponent(x) + point
            size = div(self.mantissa(x) * power(sub(up, self.bias)), power(sub(self.bias, up)))
            return minimum(size, 2 * self.base * one)

        @function
        def float_exp(x: Term) -> Term:
            origin, size = 4 * self.base * ln2, fixed_point(x)
            return let(choose(float_sign(x) > 0, sub(origin, size), origin + size), scaled)

        return float_exp

    def _round(self, sign: Term, m: Term, up: Term, down: Term) -> Term:
        """Return the float nearest to ±m with ``E = up − down``, for m of up to 4h + 13 bits.

        Ties go to the even mantissa. Overflow gives the largest float.
        """
        base = self.base

        def shortened(unit: Term) -> Term:
            def nearest(q: Term) -> Term:
                return q + choose(unit < 2 * mod(m, unit) + mod(q, 2), 1)

            return let(div(m, unit), nearest)

        def mantissa(e: Term) -> Term:
            dropping = let(self.power(sub(e + down, up)), shortened)
            return choose(up < e + down, dropping, m * self.radix.power(sub(up, e + down)))

        def packed(e: Term, q: Term) -> Term:
            carried = e * base + q + choose(equal(q, base), div(base, 2))
            return choose(
                q > 0, 2 * minimum(carried, sub(2 * base * base, base + 1)) + mod(sign, 2)
            )

        least_exponent = sub(self.bit_length(m) + up, self.digits + down)
        return let(least_exponent, lambda e: let(mantissa(e), lambda q: packed(e, q)))

    def _add(self) -> Function:
        """Align at the smaller exponent, unless that summand is under a quarter of a last place."""

        def ordered(large: Term, small: Term) -> Term:
            def exact(aligned: Term, m: Term) -> Term:
                alike = equal(float_sign(large), float_sign(small))
                total = choose(alike, aligned + m, sub(aligned, m))
                return self.round(float_sign(large), total, self.exponent(small), 0)

            def aligning(gap: Term) -> Term:
                aligned = self.mantissa(large) * power_of_two(1, self.offset + 2)(gap)
                return choose(
                    gap > self.digits + 2, large, let([aligned, self.mantissa(small)], exact)
                )

            return choose(
                small > 0, let(sub(self.exponent(large), self.exponent(small)), aligning), large
            )

        def add(x: Term, y: Term) -> Term:
            return let([choose(x < y, y, x), choose(x < y, x, y)], ordered)

        return function(add, name="float_add")

    def _multiply(self, x: Term, y: Term) -> Term:
        m, up = self.mantissa(x) * self.mantissa(y), self.exponent(x) + self.exponent(y)
        return self.round(float_sign(x + y), m, up, self.bias)

    def _divide(self, x: Term, y: Term) -> Term:
        """Divide. The dividend is shifted by 2h + 2 bits, so the quotient has h + 2 or more."""

        def quotient(a: Term, b: Term) -> Term:
            m = 2 * div(a, b) + choose(mod(a, b) > 0, 1)
            down = self.exponent(y) + 2 * self.digits + 3
            return self.round(float_sign(x + y), m, self.exponent(x) + self.bias, down)

        return let([self.mantissa(x) * (4 * self.base * self.base), self.mantissa(y)], quotient)

    def _sqrt(self, x: Term) -> Term:
        """Return the square root.

        The mantissa is shifted by 2h + 4 bits, and one more if e is odd, that is, E is even.
        """

        def root(a: Term, r: Term) -> Term:
            up = div(self.exponent(x) + self.bias, 2)
            return self.round(0, 2 * r + choose(r * r < a, 1), up, self.digits + 3)

        shift = (16 * self.base * self.base) * sub(2, mod(self.exponent(x), 2))
        shifted = let(self.mantissa(x) * shift, lambda a: let(isqrt(a), lambda r: root(a, r)))
        return choose(equal(float_sign(x), 0), shifted)

"""The exponential function on floats, as a formula."""

from __future__ import annotations

from collections.abc import Callable

from tallyformer.arithmetic.floats import Floats
from tallyformer.arithmetic.sums import word_sum
from tallyformer.arithmetic.taylor import exp_by_taylor
from tallyformer.firstorder import count, function, let, product_of, sum_of
from tallyformer.firstorder.library.binary import power_of_two
from tallyformer.firstorder.library.short import div, minimum, mod, sub
from tallyformer.firstorder.syntax import Function, Term


def exp_by_logarithm(floats: Floats) -> Function:
    """Define exp within 0.53 of a last place, with no iterated product.

    With ``B = 2^⌈h/4⌉``, ``ln(1 + y/B)`` is a sum of y steps, so it is a count. Write
    ``x = k·ln 2 + ln(1 + y/B) + r``, with y found by counting the logarithms that fit. Then
    ``exp x = 2^k·(1 + y/B)·exp r``, and since ``r < 1/B``, five Taylor terms serve every h.
    Numbers are in fixed point, as `Floats.exp_from` describes.
    """
    h, base, bias = floats.digits, floats.base, floats.bias
    step_bits = function(lambda: div(h + 3, 4), name="exp_step_bits")()
    steps = function(lambda: power_of_two(1, floats.offset // 4 + 1)(step_bits), name="exp_steps")()
    point = function(lambda: 2 * h + step_bits + 10, name="exp_point")()
    one = function(lambda: base * base * steps * 1024, name="exp_one")()

    def step(_: Term, t: Term) -> Term:
        """Return ln((B + t + 1)/(B + t)), which is 2·artanh(1/q), to four terms."""
        return let(
            2 * (steps + t) + 1,
            lambda q: sum_of(div(2 * one, product_of([k] + [q] * k)) for k in (1, 3, 5, 7)),
        )

    summand = function(step, name="log_step", parameters=["y", "t"])
    logarithm = word_sum("logarithm", summand, terms=lambda y: y, below=one, at_most=steps)
    ln2 = function(lambda: logarithm(steps), name="log_two")()

    @function
    def exp_series(r: Term) -> Term:
        total = one
        for degree in (4, 3, 2, 1):
            total = one + minimum(div(r * total, degree * one), 2 * one)
        return total

    def reduced(k: Term, rest: Term) -> Term:
        def rounded(y: Term) -> Term:
            m = (steps + y) * exp_series(sub(rest, logarithm(y)))
            return floats.round(0, m, k + bias, 4 * base + step_bits + point)

        return let(count(lambda y: logarithm(y + 1) <= rest, below=steps), rounded)

    def scaled(t: Term) -> Term:
        return let([div(t, ln2), mod(t, ln2)], reduced)

    return floats.exp_from(scaled, ln2, point, one, floats.power)


EXP_FORMULAS: dict[str, Callable[[Floats], Function]] = {
    "logarithm": exp_by_logarithm,
    "taylor": exp_by_taylor,
}

"""The p-bit floats against MPFR, and against a search through all floats."""

import random
from fractions import Fraction
from itertools import product

import gmpy2
import pytest

from tallyformer.core.errors import TallyformerError
from tallyformer.precision import Float, Format
from tallyformer.precision.exponential import EXP_METHODS


def all_floats(floats):
    limit = floats.limit
    positive = [
        Float(m, e)
        for e in range(-limit, limit + 1)
        for m in range(1 if e == -limit else (limit + 1) // 2, limit + 1)
    ]
    return [*(-x for x in reversed(positive)), Float(0, 0), *positive]


def random_float(floats, rng):
    limit = floats.limit
    spread = min(limit, rng.choice([3, floats.digits + 5, 5000]))
    centre = 0 if limit > 5000 else rng.choice([0, 0, -limit, limit])
    return floats.round(rng.randint(-limit, limit), centre + rng.randint(-spread, spread))


def exact(x):
    with gmpy2.context(precision=200):
        return gmpy2.mul_2exp(gmpy2.mpfr(x.mantissa), max(x.exponent, 0)) / 2 ** max(-x.exponent, 0)


def by_mpfr(floats, operation, *arguments):
    """MPFR with the same mantissa and exponent range; its infinity is our largest float."""
    limit = min(floats.limit, 10**6)
    with gmpy2.context(
        precision=floats.digits, emin=1 - limit, emax=limit + floats.digits, subnormalize=True
    ):
        result = operation(*arguments)
    if gmpy2.is_infinite(result):
        return limit * 2**limit * (1 if result > 0 else -1)
    return Fraction(*map(int, result.as_integer_ratio()))


def check_operations(floats, x, y):
    a, b = exact(x), exact(y)
    assert floats.add(x, y).fraction == by_mpfr(floats, gmpy2.add, a, b)
    assert floats.subtract(x, y).fraction == by_mpfr(floats, gmpy2.sub, a, b)
    assert floats.multiply(x, y).fraction == by_mpfr(floats, gmpy2.mul, a, b)
    assert floats.divide(x, y).fraction == (by_mpfr(floats, gmpy2.div, a, b) if b else 0)
    assert floats.sqrt(x).fraction == (by_mpfr(floats, gmpy2.sqrt, a) if a > 0 else 0)
    assert floats.less(x, y) == (a < b)
    assert exact(floats.max([x, y])) == max(a, b)


@pytest.mark.parametrize("bits", [6, 8])
def test_every_pair_of_small_floats_matches_mpfr(bits):
    floats = Format(bits)
    for x, y in product(all_floats(floats), repeat=2):
        check_operations(floats, x, y)


@pytest.mark.parametrize("bits", [10, 12, 16, 24, 50, 128])
def test_random_pairs_match_mpfr(bits):
    floats, rng = Format(bits), random.Random(bits)
    for _ in range(600):
        check_operations(floats, random_float(floats, rng), random_float(floats, rng))


@pytest.mark.parametrize("bits", [4, 6, 8])
def test_rounding_gives_a_nearest_float_in_its_one_form(bits):
    floats = Format(bits)
    values = {x: x.fraction for x in all_floats(floats)}
    for m, e in product(range(-37, 38, 3), range(-14, 10)):
        target = m * Fraction(2) ** e
        assert abs(values[floats.round(m, e)] - target) == min(
            abs(v - target) for v in values.values()
        )


@pytest.mark.parametrize("bits", [8, 12, 20, 64])
def test_sums_are_exact_and_rounded_once(bits):
    floats, rng = Format(bits), random.Random(bits)
    for _ in range(500):
        terms = [random_float(floats, rng) for _ in range(rng.randint(0, 6))]
        terms += [-x for x in terms if rng.random() < 0.5]
        terms += [floats.round(1, x.exponent - 1) for x in terms[:1]]  # a tie, for others to break
        with gmpy2.context(precision=11000):
            total = gmpy2.fsum([exact(x) for x in terms])
        assert floats.sum(terms).fraction == by_mpfr(floats, gmpy2.mul, total, 1)


def test_cancellation_leaves_the_tiny_summand():
    floats = Format(18)
    one, tiny = floats.of(1), floats.of(2.0**-100)
    assert floats.sum([one, tiny, -one]).fraction == Fraction(1, 2**100)
    assert floats.add(floats.add(one, tiny), -one).fraction == 0


def test_a_sum_across_the_widest_range_builds_no_long_integer():
    floats = Format(128)
    huge, tiny = Float(floats.limit, floats.limit), Float(1, -floats.limit)
    assert floats.sum([huge, tiny, -huge]) == tiny


@pytest.mark.parametrize("method", EXP_METHODS)
@pytest.mark.parametrize("bits", [4, 6, 8, 10, 12, 14, 16, 22, 34, 50, 128])
def test_exp_is_within_one_unit_in_the_last_place(bits, method):
    floats, rng = Format(bits, method), random.Random(bits)
    if bits <= 14:
        inputs = all_floats(floats)
    else:
        top = min(floats.digits + 2, 28) - floats.digits
        inputs = [
            floats.round(rng.randint(-floats.limit, floats.limit), top - rng.randint(0, bits))
            for _ in range(1000)
        ]
    worst = 0
    with gmpy2.context(precision=400):
        for x in inputs:
            mantissa, exponent = floats.exp(x)
            exponent = exponent if mantissa else -floats.limit
            value = gmpy2.mul_2exp(gmpy2.mpfr(x.mantissa), 300 + x.exponent) / 2**300
            true = gmpy2.exp(value - exponent * gmpy2.const_log2())  # in units of the last place
            if exponent == floats.limit:
                true = min(true, floats.limit)
            worst = max(worst, abs(true - mantissa))
    assert worst < (0.53 if method == "logarithm" else 1)
    assert floats.exp(Float(0, 0)).fraction == 1


@pytest.mark.parametrize("bits", [2, 7, 130, 8.0, "8"])
def test_bad_widths_are_refused(bits):
    with pytest.raises(TallyformerError, match="even number of bits"):
        Format(bits)


def test_precision_grows_as_the_logarithm():
    bits = [Format.for_length(n, offset=3).bits for n in (0, 1, 2, 3, 4, 63, 64)]
    assert bits == [10, 10, 10, 10, 12, 18, 20]

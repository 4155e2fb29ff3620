"""Iterated multiplication and division, whole and with no shortcuts, unless a test says so."""

import math
import random
from functools import cache
from itertools import product

import pytest

from tallyformer import arithmetic as a
from tallyformer.arithmetic.floats import Floats
from tallyformer.arithmetic.taylor import exp_by_taylor
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import LENGTH, Checker, Document, Shortcut, parse
from tallyformer.firstorder import syntax as s
from tests.arithmetic.numbers_in_words import spell, spelled, value
from tests.firstorder.primitives import ARITHMETIC, FO, kinds, lowered_kinds

RADIX = a.Radix(1, 3)
CHECKER = Checker()


@cache
def product_of_bytes(**options):
    """One formula, for any number of 8-bit factors."""
    factors = RADIX.from_bits("factor", spelled(8))
    return a.iterated_product(
        "product", factors, radix=RADIX, terms=a.div(LENGTH, 8), at_most=LENGTH, digits=3, **options
    )


@cache
def quotient_of_halves():
    """One formula, for a dividend and a divisor of any length."""
    numbers = RADIX.from_bits("operand", spelled(a.div(LENGTH, 2)))
    x, y = (a.long_select(name, numbers, lambda k=k: [k]) for k, name in enumerate("xy"))
    return a.long_divide("quotient", x, y, radix=RADIX, digits=LENGTH + 1)


def random_bytes(seed, how_many):
    return list(random.Random(seed).randbytes(how_many))


@pytest.mark.parametrize(
    "factors",
    [
        [],
        [0],
        [255, 255],
        [255] * 8,
        [128] * 8,
        [1] * 8,
        [9, 8, 7, 0, 255, 254, 253, 252],
        [67, 71, 73, 79, 83, 89, 2 * 97, 251],  # these are among the moduli
        random_bytes(0, 8),
        random_bytes(1, 8),
        random_bytes(2, 12),
    ],
    ids=str,
)
def test_products_of_bytes(factors):
    assert value(CHECKER.on(spell(factors, 8)), product_of_bytes()) == math.prod(factors)


def test_factors_with_several_digits():
    numbers, factors = [2**30 - 1, 2**29, 1_000_000_007], RADIX.from_bits("factor", spelled(30))
    result = a.iterated_product(
        "p", factors, radix=RADIX, terms=3, at_most=3, digits=9, power=lambda _: a.small_power()
    )
    assert value(Checker().on(spell(numbers, 30)), result) == math.prod(numbers)


def test_a_product_that_takes_every_power_the_long_way():
    """Primes never get large enough to need `large_power`, so here it serves them all.

    It has passed its own test, and is replaced by a shortcut.
    """
    large = a.large_power(1, 12)
    checker = Checker(shortcuts=[Shortcut(large, lambda _: lambda q, x, e: pow(x, e, q))])
    result, factors = product_of_bytes(power=lambda _: large), random_bytes(3, 8)
    assert value(checker.on(spell(factors, 8)), result) == math.prod(factors)
    assert checker.shortcuts_used == ["large_power"]


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_every_short_division(bits):
    for x, y in product(range(2**bits), repeat=2):
        assert value(CHECKER.on(spell([x, y], bits)), quotient_of_halves()) == (x // y if y else 0)


def division_cases(bits):
    generator, top = random.Random(bits), 2**bits
    edges = [1, 2, 3, 511, 512, 513, 2**18 - 1, 2**18, top - 1]
    cases = [(top - 1, y) for y in edges] + [(5, top // 2), (top - 2, top - 1), (0, 7), (7, 0)]
    for y in (generator.randrange(1, 2**size) for size in range(2, bits, 3)):
        exact = generator.randrange(1, top // y) * y
        cases += [(exact, y), (exact - 1, y), (generator.randrange(top), y)]
    return cases


@pytest.mark.parametrize("bits", [32, 48])
def test_long_division(bits):
    """Exact quotients and one short of them, divisors at digit edges, and larger divisors."""
    for x, y in division_cases(bits)[:: 1 if bits == 32 else 4]:
        assert value(CHECKER.on(spell([x, y], bits)), quotient_of_halves()) == (x // y if y else 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: product_of_bytes().digit,
        lambda: quotient_of_halves().digit,
        lambda: exp_by_taylor(Floats(5)),
    ],
    ids=["product", "quotient", "exp"],
)
def test_the_formula_is_of_the_kernel_and_holds_no_table(build):
    """Nothing here takes n, and the only long numerals are powers of two."""
    document = Document.of(build())
    kernel = {form.__name__ for form in s.DERIVED_FORMS}
    assert kinds(document.definitions) <= FO | ARITHMETIC | kernel | {"Count"}
    nodes = [node for definition in document.definitions for node in s.walk(definition.body)]
    numerals = {node.value for node in nodes if isinstance(node, s.Numeral)}
    assert {k for k in numerals if k > 2**16 and k.bit_count() > 1} == set()
    assert len(nodes) < 100_000


def test_the_modular_core_parses_back_and_lowers_to_primitives():
    """The benchmark lowers the whole product, quotient and exp, which takes minutes."""
    logarithm = a.PrimeFields(a.small_power(), LENGTH).logarithm
    document = Document.of(logarithm)
    assert parse(str(document))["logarithm"].digest == logarithm.digest
    assert lowered_kinds(document) <= FO | ARITHMETIC | {"Count"}


def test_a_number_in_another_base_is_refused():
    with pytest.raises(TallyformerError, match="not written in the base"):
        a.iterated_product("p", spelled(8), radix=RADIX, terms=2, at_most=2, digits=8)

import random
from itertools import product

import pytest

from tallyformer import arithmetic as a
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import LENGTH, Checker, Document, choose, logic_of, symbol
from tests.arithmetic.numbers_in_words import spell, spelled, value
from tests.firstorder.primitives import ARITHMETIC, FO, lowered_kinds

RADIX = a.Radix()


def pair(family):
    """Members i and k of a family, as two numbers in the context (i, k)."""
    first = a.long_select("first", family, lambda i, k: [i], ["i", "k"])
    return first, a.long_select("second", family, lambda i, k: [k], ["i", "k"])


def hard_cases(bits, seed):
    """Carries and borrows across the whole width, equal numbers, and random ones."""
    generator, top = random.Random(seed), 2**bits
    return [0, 1, top - 1, top // 2, top // 2 - 1, *(generator.randrange(top) for _ in range(3))]


@pytest.mark.parametrize("regroup", [False, True])
@pytest.mark.parametrize(
    ("bits", "numbers"), [(1, [0, 1]), (4, range(16)), (70, hard_cases(70, 0))]
)
def test_add_subtract_compare(bits, numbers, regroup):
    family = RADIX.from_bits("big", spelled(bits)) if regroup else spelled(bits)
    x, y = pair(family)
    total, gap, less = a.long_add("s", x, y), a.long_subtract("d", x, y), a.long_less("l", x, y)
    structure = Checker().on(spell(numbers, bits))
    for (i, p), (k, q) in product(enumerate(numbers), repeat=2):
        assert value(structure, total, i, k) == p + q
        assert value(structure, gap, i, k) == max(p - q, 0)
        assert structure.evaluate(less, i, k) == (p < q)


def test_numbers_longer_than_the_word():
    """n² bits: the bit at i·n + k is set if symbols i and k are."""
    n = LENGTH
    x = a.long_integer(
        "x",
        lambda j: choose(symbol("1", a.div(j, n)) & symbol("1", a.mod(j, n)), 1),
        size=n * n,
        base=2,
    )
    total = a.long_add("s", x, a.long_integer("one", lambda j: 1, size=1, base=2))
    checker = Checker()
    for word in ["", "1", "1" * 9, "1101", "0110101"]:
        ones = [i for i, symbol in enumerate(word) if symbol == "1"]
        expected = sum(2 ** (i * len(word) + k) for i in ones for k in ones) + 1
        assert value(checker.on(word), total) == expected


def test_maximum_of_every_three_numbers_and_of_none():
    greatest = a.long_maximum("m", spelled(2), terms=a.div(LENGTH, 2))
    checker = Checker()
    for how_many in range(4):
        for numbers in product(range(4), repeat=how_many):
            assert value(checker.on(spell(numbers, 2)), greatest) == max(numbers, default=0)


def test_maximum_of_long_numbers_that_differ_in_one_low_bit():
    numbers = [2**90 + 4, 2**90 + 5, 2**89, 2**90 + 5, 3]
    greatest = a.long_maximum("m", spelled(91), terms=5)
    assert value(Checker().on(spell(numbers, 91)), greatest) == 2**90 + 5


def test_digit_count():
    used = a.digit_count("used", spelled(5))
    structure = Checker().on(spell(range(32), 5))
    assert [structure.evaluate(used, i) for i in range(32)] == [i.bit_length() for i in range(32)]


def summed(bits):
    family = RADIX.from_bits("big", spelled(bits))
    return RADIX.to_bits("bits", a.iterated_sum("total", family, terms=a.div(LENGTH, bits)))


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_iterated_sum_on_every_short_word(bits):
    total, checker = summed(bits), Checker()
    for how_many in range(8 // bits + 1):
        for numbers in product(range(2**bits), repeat=how_many):
            assert value(checker.on(spell(numbers, bits)), total) == sum(numbers)


@pytest.mark.parametrize(
    "numbers", [[2**64 - 1] * 16, [2**64 - 1, 1], hard_cases(64, 1), [255] * 150]
)
def test_iterated_sum_carries_across_the_width(numbers):
    bits = max(numbers).bit_length()
    assert value(Checker().on(spell(numbers, bits)), summed(bits)) == sum(numbers)


@pytest.mark.parametrize(
    ("bits", "numbers"), [(1, [0, 1]), (4, range(16)), (96, hard_cases(96, 2))]
)
def test_multiplication(bits, numbers):
    times = a.long_multiply("times", *pair(RADIX.from_bits("big", spelled(bits))))
    structure = Checker().on(spell(numbers, bits))
    for (i, p), (k, q) in product(enumerate(numbers), repeat=2):
        assert value(structure, times, i, k) == p * q


def test_only_iterated_addition_and_multiplication_count():
    x, y = pair(spelled(8))
    free = [
        a.long_add("s", x, y).digit,
        a.long_subtract("d", x, y).digit,
        a.long_less("l", x, y),
        a.long_maximum("m", spelled(8), terms=LENGTH).digit,
    ]
    assert {str(logic_of(definition)) for definition in free} == {"FO[+,×]"}
    assert lowered_kinds(Document.of(*free)) <= FO | ARITHMETIC
    counting = [
        summed(8).digit,
        a.long_multiply("m", *pair(RADIX.from_bits("b", spelled(8)))).digit,
    ]
    assert {str(logic_of(definition)) for definition in counting} == {"FOC[+,×]"}
    assert lowered_kinds(Document.of(*counting)) <= FO | ARITHMETIC | {"Count"}


def test_operands_that_do_not_match_are_refused():
    x, _ = pair(spelled(8))
    with pytest.raises(TallyformerError, match="differ in base or context"):
        a.long_add("s", x, spelled(8))
    with pytest.raises(TallyformerError, match="differ in base or context"):
        a.long_less("l", x, RADIX.from_bits("big", x))
    ragged = a.long_integer("ragged", lambda i, j: 1, size=lambda i: i, base=2, context=["i"])
    with pytest.raises(TallyformerError, match="size that does not depend"):
        a.iterated_sum("total", ragged, terms=2)

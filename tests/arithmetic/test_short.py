"""Operations on words, powers of two and word sums, against Python's integers."""

import math
from itertools import product

import pytest

from tallyformer import arithmetic as a
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import LENGTH, Checker, Document, evaluate_naively, function, lower
from tests.firstorder.primitives import ARITHMETIC, FO, lowered_kinds

CHECKER = Checker()
LENGTHS = [0, 1, 2, 3, 4, 7, 8, 33, 64, 1000]
OPERATIONS = {
    a.sub: lambda x, y: max(x - y, 0),
    a.div: lambda x, y: x // y if y else 0,
    a.mod: lambda x, y: x % y if y else 0,
    a.minimum: min,
    a.maximum: max,
}


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda d: d.name)
def test_word_operations(operation):
    structure = CHECKER.on_length(3)
    for x, y in product([*range(12), 2**64 - 1, 2**64, 10**30], repeat=2):
        assert structure.evaluate(operation, x, y) == OPERATIONS[operation](x, y)
    for x, y in product(range(9), repeat=2):
        assert evaluate_naively(operation(x, y), "") == OPERATIONS[operation](x, y)


@pytest.mark.parametrize("operation", [a.sub, a.div, a.minimum], ids=lambda d: d.name)
def test_word_operations_in_primitives(operation):
    graph = lower(Document.of(operation))[operation.name]
    for x, y, z in product(range(3), repeat=3):
        assert evaluate_naively(graph(x, y, z), "abc") == (OPERATIONS[operation](x, y) == z)


def test_square_root():
    structure = CHECKER.on_length(3)
    for x in [*range(200), 10**40 - 1, 10**40]:
        assert structure.evaluate(a.isqrt, x) == math.isqrt(x)


@pytest.mark.parametrize("n", LENGTHS)
def test_powers_of_two_and_bit_lengths(n):
    structure, log = CHECKER.on_length(n), max(n, 2).bit_length() - 1
    assert structure.evaluate(a.log_scale) == log
    for logs, plus in [(1, 0), (0, 5), (3, 20)]:
        widest = logs * log + plus
        for e in range(widest + 3):
            assert structure.evaluate(a.power_of_two(logs, plus), e) == 2 ** min(e, widest)
        for m in {2**e - less for e in range(widest + 1) for less in (0, 1)} - {2**widest}:
            assert structure.evaluate(a.bit_length(logs, plus), m) == m.bit_length()


@pytest.mark.parametrize("n", LENGTHS[:-1])
def test_word_sums_across_levels_and_digits(n):
    """The largest summands allowed, scattered ones, and as many as are allowed."""
    scale = max(n, 2)
    limit, most = 1000 * a.scale() * a.scale(), 100 * a.scale()
    scattered = function(lambda k, i: a.mod(k * i * i * i, limit), name="scattered")
    largest = function(lambda k, i: a.sub(limit, 1), name="largest")
    structure, side = CHECKER.on_length(n), math.isqrt(32 * scale) + 1
    for summand, f in [
        (scattered, lambda k, i: k * i**3 % (1000 * scale**2)),
        (largest, lambda k, i: 1000 * scale**2 - 1),
    ]:
        total = a.word_sum("total", summand, terms=lambda k: k, below=limit, at_most=most)
        for k in [0, 1, side, side + 1, side**2, side**2 + 1, 100 * scale]:
            assert structure.evaluate(total, k) == sum(f(k, i) for i in range(k))


def test_a_word_sum_naively_and_in_primitives():
    total = a.word_sum("total", function(lambda i: 7 * i, name="f"), terms=LENGTH, below=7 * LENGTH)
    assert evaluate_naively(total(), "abc") == 21
    assert lowered_kinds(Document.of(total)) <= FO | ARITHMETIC | {"Count"}
    assert lowered_kinds(Document.of(*OPERATIONS, a.isqrt)) <= FO | ARITHMETIC


def test_a_varying_number_of_terms_needs_a_limit():
    with pytest.raises(TallyformerError, match="needs `at_most`"):
        a.word_sum("total", a.sub, terms=lambda k: k, below=5)

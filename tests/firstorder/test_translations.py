from itertools import product

import pytest

import tallyformer
from tallyformer import firstorder as fo
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder.from_temporal import from_temporal
from tests import packaged
from tests.firstorder.primitives import ARITHMETIC, FO, kinds
from tests.firstorder.random_formulas import Generator, words
from tests.random_programs import random_program


def assert_same_meaning(old, new, longest=4):
    """The sentence on every word, and each named relation at all positions."""
    checker = fo.Checker(new.alphabet)
    for word in words(longest):
        structure = checker.on(word)
        assert structure.evaluate(new.sentence) == fo.evaluate_naively(old.sentence(), word), word
    word = "abbab"
    for relation in old.definitions:
        if isinstance(relation, fo.Relation):
            tuples = product(range(len(word)), repeat=len(relation.parameters))
            expected = [at for at in tuples if fo.evaluate_naively(relation(*at), word)]
            assert checker.on(word).satisfying(new[relation.name]) == expected


@pytest.mark.parametrize("seed", range(40))
def test_majority_to_counting(seed):
    document = Generator(seed, ["most"] * 3).document()
    translated = fo.majority_to_counting(document)
    assert kinds(translated.definitions) <= FO | {"Count"}
    assert_same_meaning(document, translated)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("arithmetic", [[], ["sum", "product"]])
def test_counting_to_majority(seed, arithmetic):
    document = Generator(seed, ["count", *arithmetic]).document()
    translated = fo.counting_to_majority(document)
    assert kinds(translated.definitions) <= FO | {"Most"} | (ARITHMETIC if arithmetic else set())
    assert_same_meaning(document, translated, longest=3)


@pytest.mark.parametrize("sign", ["<", "="])
def test_majority_compares_every_two_sets(sign):
    """Symbols a and c are in the first set, b and c in the second."""
    text = f"main = (#x. Q_a(x) || Q_c(x)) {sign} (#x. Q_b(x) || Q_c(x))"
    translated = fo.counting_to_majority(fo.parse(text))
    assert str(translated.logic) == "FOM"
    for word in words(5, symbols="abcd"):
        gap = word.count("b") - word.count("a")
        assert translated.accepts(word) == (gap > 0 if sign == "<" else gap == 0)


@pytest.mark.parametrize(
    "text",
    [
        "main = Q_a(#x. Q_a(x))",
        "f(k) = (#x. Q_a(x)) < k\nmain = f(3) && !f(#x. Q_b(x))",
        "main = (#x. true) = 3",
        "main = (#x < |w| + 1. !Q_a(x)) = 2",
        "main = Q_a(0)\nlater(x) = (#y. Q_a(y)) + (#y. Q_b(y)) = x",
    ],
)
def test_counts_as_positions_arguments_and_derived_forms(text):
    document = fo.parse(text)
    translated = fo.counting_to_majority(document)
    assert not translated.logic.counting
    for word in words(3):
        assert translated.accepts(word) == fo.evaluate_naively(document.sentence(), word)


def test_addition_is_defined_by_counting_alone():
    assert kinds([fo.adds_by_counting]) <= FO | {"Count"}
    checker = fo.Checker()
    for n in range(13):
        expected = [(x, y, x + y) for x in range(n) for y in range(n - x)]
        assert checker.on_length(n).satisfying(fo.adds_by_counting) == expected


@pytest.mark.parametrize("seed", range(50))
def test_addition_to_counting(seed):
    document = Generator(seed, ["count", "sum", "sum"], largest=2).document()
    translated = fo.addition_to_counting(document)
    assert kinds(translated.definitions) <= FO | {"Count"}
    assert_same_meaning(document, translated, longest=3)


def test_multiples_are_sums_but_products_are_refused():
    document = fo.parse("main = 3 * ((#x. Q_a(x)) + 1) = 2 * (#x. Q_b(x)) * 2 + 2")
    assert_same_meaning(document, fo.addition_to_counting(document), longest=6)
    for text, message in [("x * x = 4", "product of two"), ("x + 1000 = x", "limit of 50")]:
        with pytest.raises(TallyformerError, match=message):
            fo.addition_to_counting(fo.parse(f"main = exists x. {text}"))


@pytest.mark.parametrize("seed", range(60))
def test_temporal_programs_agree_in_every_definition_at_every_position(seed):
    program = random_program(seed, depth=3)
    document = from_temporal(program)
    assert kinds(document.definitions) <= FO | {"Count", "Sum"}
    for word in words(2, symbols="abc"):
        assert document.accepts(word) == program.accepts(word)
    word = "abcabbacccaab"
    structure = fo.Checker(document.alphabet).on(word)
    for name, values in program.evaluate(word).items():
        if isinstance(program.definitions[name], tallyformer.Formula):
            assert [structure.evaluate(document[name], i) for i in range(len(word))] == values


@pytest.mark.parametrize("name", packaged.LANGUAGES)
def test_packaged_programs_and_language_models_keep_their_languages(name):
    program = tallyformer.read_program(f"examples:{name}")
    document = fo.parse(str(from_temporal(program)))
    symbols = [*program.alphabet.symbols, *([] if program.alphabet.closed else ["?"])]
    for length in range(7):
        if len(symbols) ** length < 130:
            for word in product(symbols, repeat=length):
                assert document.accepts(word) == program.accepts(word)


def test_a_program_goes_all_the_way_to_majority_and_order():
    program = tallyformer.read_program("examples:dyck1")
    document = fo.counting_to_majority(fo.addition_to_counting(from_temporal(program)))
    assert str(document.logic) == "FOM"
    for word in words(4, symbols="()"):
        assert document.accepts(word) == program.accepts(word)

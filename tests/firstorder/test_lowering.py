"""Bound propagation, and the lowering of each derived form, judged by the naive evaluator."""

from itertools import product

import pytest

from tallyformer import firstorder as fo
from tallyformer.firstorder import bounds
from tallyformer.firstorder import syntax as s
from tests.firstorder.primitives import ARITHMETIC, FO, kinds, lowered_kinds
from tests.firstorder.random_formulas import Generator, words

FORMS = {
    "length": "f(a) = |w| + a",
    "exists": "f(a) = exists x < 2 * |w|. x = a + a + 1 && !Q_a(x)",
    "forall": "f(a) = forall x < a * a. Q_a(x) || 2 < x",
    "limit hidden by the variable": "f(a) = exists a < a + 1. Q_b(a)",
    "count": "f(a) = #x < 2 * |w| + a. a < x && !Q_a(x)",
    "count of pairs": "f(a) = #i < 2, j < a + 1. i < j || Q_b(j)",
    "least": "f(a) = least x < |w| + a. a < x && !Q_a(x)",
    "choice": "f(a) = a + a if Q_a(a) else 1",
    "let in a term": "f(a) = let x = a + 1 in x + x",
    "let in a formula": "f(a) = let x = a + 1 in Q_a(x) || x = 2",
    "named function": "g(x) = 0 if Q_a(x) else x + 1\nf(a) = Q_b(g(a))",
    "division": "f(a) = least q < a + a + 1. a + a < (q + 1) * 3",
    "square root": "f(a) = least q < a + 2. a + 1 < (q + 1) * (q + 1)",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_each_derived_form_lowers_to_primitives_with_its_meaning(text):
    document = fo.parse(text)
    lowered = fo.lower(document)
    assert kinds(lowered.definitions) <= FO | ARITHMETIC | ({"Count"} if "#" in text else set())
    derived, primitive = document["f"], lowered["f"]
    for word in ["ab", "ba", "abb"]:
        for a in range(len(word)):
            expected = fo.evaluate_naively(derived(a), word)
            if len(primitive.parameters) == 1:
                assert fo.evaluate_naively(primitive(a), word) == expected
            else:
                graph = [v for v in range(10) if fo.evaluate_naively(primitive(a, v), word)]
                assert graph == [expected]


@pytest.mark.parametrize("seed", range(80))
def test_random_sentences_keep_their_meaning_from_length_0(seed):
    document = Generator(seed, largest=2).document(depth=2)
    if fo.document_bounds(document).width > 4:
        pytest.skip("too wide to evaluate in primitives")
    lowered = fo.lower(document)
    assert kinds(lowered.definitions) <= FO | ARITHMETIC | {"Count", "Most", "Bit"}
    for word in [*words(2), "abb"]:
        assert lowered.accepts(word) == fo.evaluate_naively(document.sentence(), word)


@pytest.mark.parametrize("header", ["", 'alphabet "a" "b" "c"\n'])
@pytest.mark.parametrize("test", ["x = 2 && Q_a(0)", "x = 2 && !Q_a(0) && !Q_b(0)", "x = |w| + 2"])
def test_lengths_0_and_1_are_listed(header, test):
    document = fo.parse(f"{header}main = exists x < 3. {test}")
    lowered = fo.lower(document)
    for word in words(2, symbols="abc"):
        assert fo.evaluate_naively(lowered.sentence(), word) == document.accepts(word)


def test_the_streamed_file_is_the_lowered_document(tmp_path):
    document = fo.parse("\n".join([FORMS["count of pairs"], "main = exists x. f(x) = 3"]))
    fo.save_lowered(document, tmp_path / "out.fo")
    assert fo.load(tmp_path / "out.fo").sentence.digest == fo.lower(document).sentence.digest
    assert lowered_kinds(document) <= FO | ARITHMETIC | {"Count"}


def test_too_narrow_a_word_or_too_few_blocks_change_the_meaning(monkeypatch):
    """So the tests above would notice bounds that were too small."""
    for text in ["main = exists x < |w| * |w|. x = 3", "main = (#x < 2 * |w|. true) = 4"]:
        assert fo.lower(fo.parse(text)).accepts("ab")
        with monkeypatch.context() as patch:
            patch.setattr(
                "tallyformer.firstorder.transforms.lowering.document_bounds", lambda _: fo.Bounds()
            )
            assert not fo.lower(fo.parse(text)).accepts("ab")


@pytest.mark.parametrize(
    ("text", "width", "multiplier"),
    [
        ("main = exists x < |w| * |w| * |w|. true", 3, 1),
        ("main = exists x < 1000. true", 10, 1),
        ("main = (#x < 5 * |w|. true) = 0", 4, 5),
        ("f(t) = exists x < t. true\nmain = f(2) && f(|w| * |w|)", 2, 1),
        ("s = least q < |w|. |w| < (q + 1) * (q + 1)\nmain = (#i < s, j < s. true) = 0", 2, 5),
        ("cap(a) = a if a < |w| else |w|\nmain = (#x < cap(|w| * |w|). true) = 0", 2, 1),
    ],
)
def test_derived_bounds(text, width, multiplier):
    assert fo.document_bounds(fo.parse(text)) == fo.Bounds(width, multiplier)


@pytest.mark.parametrize("seed", range(100))
def test_a_derived_bound_holds_at_every_length(seed):
    generator = Generator(seed)
    generator.document(depth=3)
    term = generator.term([], 4)
    growth, checker = bounds.growth_of(term), fo.Checker()
    whole = s.Function("term", (), term)
    for n, symbol in product([2, 3, 4, 7], "ab"):
        assert checker.on(symbol * n).evaluate(whole) <= growth.start * (n / 2) ** growth.degree

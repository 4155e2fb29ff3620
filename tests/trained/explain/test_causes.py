"""Where a model first fails, and why."""

import re

import pytest

import tallyformer
from tests.trained.explain.models import MORE, SOME, diluted, drifting


def figures(sentence):
    numbers = re.findall(r"\d[\d,]*(?:\.\d+)?(?:e-\d+)?", sentence)
    return [float(number.replace(",", "")) for number in numbers]


@pytest.mark.parametrize("length", [60, 5000])
def test_the_figures_of_a_drift_give_the_failing_length(length):
    result = tallyformer.explain(drifting(length), MORE, length=(0, 10))
    assert result.right.wrong == 0 and result.fails_at == pytest.approx(length, rel=0.002)
    assert result.why.startswith("its boundary drifts")
    at, boundary, fall, _, said = figures(result.why)[-5:]
    assert at + boundary / fall == pytest.approx(said, abs=1)
    assert said == pytest.approx(length, rel=0.05) and at < 0.6 * length
    assert boundary == pytest.approx(0.5 - at / 2 / (length - 1), abs=0.01)


@pytest.mark.parametrize("length", [60, 5000])
def test_the_figures_of_a_dilution_give_the_failing_length(length):
    result = tallyformer.explain(diluted(length), SOME, length=(0, 10))
    assert result.fails_at == length and "block 0, head 0 is diluted" in result.why
    share, at, needed, said = figures(result.why)[-4:]
    assert share == pytest.approx(100 * 2 / (at + 1), rel=0.01)  # the start token and the one `<b>`
    assert at * share / needed == pytest.approx(length, rel=0.05) == said


def test_a_model_with_another_rule_gets_no_cause():
    other = tallyformer.parse('alphabet "<b>" "&"\n#["<b>"] > #["&"] && #[true] != 14')
    result = tallyformer.explain(tallyformer.compile(other), MORE, length=(0, 10), timeout=20)
    assert result.fails_at == 14 and result.as_json()["cause"] is None
    assert "the cause was not found" in result.report()


def test_a_first_failure_is_claimed_only_of_the_words_that_were_asked():
    model = diluted(15)
    later = tallyformer.explain(model, SOME, length=(20, 24), timeout=10)
    assert "from length 20 on, it first fails at length 20" in later.report()

    words = [["<b>"] * ones + ["&"] * rest for ones in range(3) for rest in range(1, 9)]
    data = [(word, "<b>" in word) for word in words]
    listed = tallyformer.explain(model, data, length=(1, 8), timeout=10)
    assert "proved right to length 10, on the words given" in listed.report()

    verified = tallyformer.verify(model, [*data, (["<b>"] + ["&"] * 29, True)])
    assert verified.findings[0].startswith("proved right on the words given, from 1 to 29")
    assert "fails, among the words given" in verified.report()

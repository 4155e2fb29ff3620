"""`verify` of taggers, against the labels that `transformers` gives on every word."""

import numpy as np
import pytest

import tallyformer
from tallyformer import parse, verify
from tests.trained.checkpoints import TOKENS, logits_of, random_model
from tests.trained.test_taggers import LAST_TWO, LEAD, all_words

ALWAYS_2 = parse('alphabet "a" "b"\noutput "0" = false\noutput "2" = true')


def least_leads(model, longest, start):
    """By length, the least by which class 2 leads both others after a word."""
    least = dict.fromkeys(range(1, longest + 1), np.inf)
    for word in (word for word in all_words(longest) if len(word) == longest):
        logits = logits_of(model, [*start, *map("ab".index, word)])[len(start) :]
        for length, lead in enumerate(logits[:, 2] - logits[:, :2].max(axis=1), 1):
            least[length] = min(least[length], lead)
    return least


@pytest.mark.parametrize("gap", [0.01, -0.01])
@pytest.mark.parametrize(("has_positions", "prepend"), [(True, "<s>"), (False, "<s>"), (False, "")])
def test_a_least_margin_just_beside_0_decides(has_positions, prepend, gap, tmp_path):
    model = random_model(tmp_path, "GPT2", "ForTokenClassification", 1, num_labels=3, n_layer=1)
    start = [2] if prepend else []
    if not has_positions:
        model.transformer.wpe.weight.data.zero_()
    model.classifier.bias.data[2] += gap - min(least_leads(model, 6, start).values())
    model.save_pretrained(tmp_path)
    result = verify(tmp_path, ALWAYS_2, length=(0, 6), tokens=TOKENS, prepend=prepend)
    if gap > 0:
        assert result.status == "proved" and 0 < result.least_margin <= gap + 1e-5
    else:
        first = min(n for n, lead in least_leads(model, 6, start).items() if lead < 0)
        assert result.shortest and len(result.counterexample) == first
        given = logits_of(model, [*start, *map("ab".index, result.counterexample)])[-1].argmax()
        assert f'gives the label "{given}", where "2" is right' in result.reason


def test_a_compiled_tagger_is_proved_past_any_listing():
    result = verify(tallyformer.compile(parse(LAST_TWO)), parse(LAST_TWO), length=(0, 40))
    assert result.status == "proved" and result.in_real_arithmetic


def test_a_wrong_label_is_found_before_the_lengths_and_only_within_the_words():
    model = tallyformer.compile(parse(LEAD.format(40)))
    wrong = parse(LEAD.format(41))
    result = verify(model, wrong, length=(50, 1000))
    assert result.counterexample[:41] == "a" * 41 and len(result.counterexample) == 50
    assert verify(model, wrong, length=(0, 60), within="regex:(ab)*").status == "proved"


def test_a_model_of_verdicts_is_compared_after_every_prefix():
    ends_in_a = parse('alphabet "a" "b"\noutput "1" = "a"\noutput "0" = true')
    model = tallyformer.compile(parse('alphabet "a" "b"\n"a" && #[true] != 2'))
    assert verify(model, ends_in_a, length=4).counterexample is not None
    assert verify(model, ends_in_a, length=4, within="regex:[ab]b[ab]*").status == "proved"

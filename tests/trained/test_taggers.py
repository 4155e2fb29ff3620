"""A label at each position: in training, in audits, and from stock token classifiers."""

import itertools
import re

import pytest

import tallyformer
from tallyformer import TallyformerError, audit, parse
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, random_model, save_tokenizer

LAST_TWO = """alphabet "a" "b"
output "double" = "a" && prev("a") || "b" && prev("b")
output "first" = #[true] == 1
output "change" = true
"""
LEAD = """alphabet "a" "b"
output "many" = #["a"] > #["b"] + {}
output "few" = true
"""


def all_words(longest):
    return ["".join(w) for n in range(1, longest + 1) for w in itertools.product("ab", repeat=n)]


def wrong_words(model, due, longest, start=(2,), end=()):
    """The words on which some label is wrong, by the model's own pass."""
    wrong = []
    for word in all_words(longest):
        logits = logits_of(model, [*start, *map("ab".index, word), *end])
        given = logits[len(start) :][: len(word)].argmax(axis=1).tolist()
        if given != [due(word[: k + 1]) for k in range(len(word))]:
            wrong.append(word)
    return wrong


def test_a_compiled_tagger_agrees_with_its_program_and_differs_from_another():
    model = tallyformer.compile(parse(LEAD.format(5)))
    assert audit(model, parse(LEAD.format(5)), length=(0, 30), count=300, readout="labels")
    result = audit(model, parse(LEAD.format(6)), length=(0, 30), count=600)
    assert result.counterexample == tuple("aaaaaa")
    assert result.failures[0].reason.endswith('gives the label "many", where "few" is right')
    assert result.length_rows[0] == ["length", "words", "wrong", "accuracy", "95% interval"]


def test_a_wrong_label_in_the_middle_of_a_word_counts():
    second = 'alphabet "a" "b"\noutput "1" = #[true] == 2\noutput "0" = true'
    result = audit("regex:[ab]{3}", parse(second), length=5)
    assert (result.total.words, result.total.wrong, result.first_failing_length) == (32, 32, 2)
    assert audit("regex:[ab]{2}", parse(second), length=(0, 8))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_token_classifier_opens(family, tmp_path):
    model = random_model(tmp_path, family, "ForTokenClassification", seed=3)
    wrong = wrong_words(model, lambda prefix: int(bool(re.fullmatch("a+b+", prefix))), 4)
    for given, device in [(tmp_path, None), (tmp_path, "cpu"), (model, None)]:
        result = audit(given, "regex:a+b+", length=(0, 4), tokens=TOKENS, device=device)
        assert (result.total.words, result.total.wrong) == (30, len(wrong))
    labels = tallyformer.load(tmp_path, tokens=TOKENS).prefixes("abba")
    assert labels == [*map(str, logits_of(model, [2, 0, 1, 1, 0]).argmax(axis=1))]


def test_a_classifier_that_looks_both_ways_is_asked_whole_words(tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(1)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=5, initializer_range=1.0, **sizes)
    model = transformers.BertForTokenClassification(config).eval()
    model.save_pretrained(tmp_path)
    save_tokenizer(tmp_path, ["a", "b", "[CLS]", "[SEP]", "[PAD]"], "[CLS] $A [SEP]")
    wrong = wrong_words(model, lambda prefix: int(prefix[-1] == "a"), 5, end=[3])
    result = audit(tmp_path, "regex:[ab]*a", length=(0, 5))
    assert 0 < result.total.wrong == len(wrong) < 62
    assert all(result.spelled(failure) in wrong for failure in result.failures)


def test_classes_are_matched_by_name_and_never_by_a_guess(tmp_path):
    model = random_model(tmp_path, "GPT2", "ForTokenClassification", seed=3)
    ask = {"against": parse(LEAD.format(0)), "length": (1, 4), "tokens": TOKENS}
    with pytest.raises(TallyformerError, match=r'label "many", but .* only "0" "1"; --labels'):
        audit(tmp_path, **ask)
    with pytest.raises(TallyformerError, match="must name the model's 2 classes"):
        audit(tmp_path, **ask, labels="few many all")
    wrong = wrong_words(model, lambda prefix: int(2 * prefix.count("a") > len(prefix)), 4)
    assert audit(tmp_path, **ask, labels="few many").total.wrong == len(wrong)


@pytest.mark.parametrize("language", [parse(LAST_TWO), "regex:[ab]*b"], ids=["outputs", "verdicts"])
def test_a_tagger_is_trained_and_its_folder_says_how_to_read_it(language, tmp_path):
    pytest.importorskip("transformers")
    sizes = {"length": (0, 6), "layers": 1, "width": 16, "readout": "labels"}
    assert tallyformer.train(language, tmp_path / "m", **sizes).converged
    due = ["first", "double", "change"] if language != "regex:[ab]*b" else ["0", "0", "1"]
    assert tallyformer.load(tmp_path / "m").prefixes("aab")[1:] == due
    result = audit(tmp_path / "m", language, length=(0, 6), readout="labels")
    assert result and result.total.words == 126 and not result.untested


def test_the_empty_word_has_no_label_to_compare():
    with pytest.raises(TallyformerError, match="no label to compare"):
        audit(parse(LAST_TWO), parse(LAST_TWO), length=0)

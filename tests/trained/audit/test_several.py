"""Several models are asked the same words, and scored in the bins asked for."""

import json

import pytest

import tallyformer
from tallyformer import TallyformerError, audit


def majority_to(limit, asked):
    def model(word):
        asked.append(word)
        return word.count("1") > word.count("0") and len(word) <= limit

    return model


def test_each_model_gets_the_same_words_and_a_score_in_each_bin():
    asked = [], []
    models = [majority_to(99, asked[0]), majority_to(20, asked[1])]
    result = audit(models, "examples:majority", bins=(10, 20, 30), count=600)
    assert set(asked[0]) == set(asked[1][: len(asked[0])])  # the rest shrink the failures
    assert (result.headline, result.exit_status) == ("differs", 1)
    assert result.rows == [
        ["model", "1–10", "11–20", "21–30", "first wrong at"],
        ["model", "100%", "100%", "100%", "–"],
        ["model (2)", "100%", "100%", "50%", "21"],
    ]
    assert audit([models[0], "examples:majority"], "examples:majority", length=9)


def test_a_score_does_not_depend_on_the_models_beside_it():
    torch = pytest.importorskip("torch")

    def unsure(ids):
        return torch.stack([torch.zeros(len(ids)), 1.0 + (ids == 0).sum(dim=1)], dim=1)

    def wrong(ids):
        return torch.stack([torch.zeros(len(ids)), 9.5 - (ids == 0).sum(dim=1)], dim=1)

    options = {"bins": [15, 30], "count": 200, "tokens": "a b <s>"}
    alone = [audit(model, "regex:[ab]*", **options) for model in (unsure, wrong)]
    assert [*audit([unsure, wrong], "regex:[ab]*", **options).audits] == alone
    assert alone[0].close_calls.words > 0 and alone[0].total.words == alone[1].total.words == 200


def test_a_recogniser_beside_a_language_model_changes_no_score():
    alone = audit("regex:a*b+", "regex:a*b*", length=(0, 9))
    result = audit(["regex:a*b+", lambda word: True], "regex:a*b*", length=(0, 9))
    assert result.audits[0] == alone and "these are different tests" in result.report()


def test_the_command(cli):
    for name, language in {"right": "regex:a*b*", "wrong": "regex:a{0,7}b*"}.items():
        tallyformer.compile(language).save(name)
    against = "--against", "regex:a*b*", "--count", 300
    status, output, _ = cli("audit", "right", "wrong", *against, "--bins", "5,20", "--json")
    facts = json.loads(output)
    assert (status, facts["status"]) == (1, "differs")
    assert [(m["model"], m["first_failing_length"]) for m in facts["models"]] == [
        ("right", None),
        ("wrong", 8),
    ]
    _, output, _ = cli("audit", "right", *against, "--length", "3:12", "--bins", "5,20", "--json")
    spans = [(row["shortest"], row["longest"]) for row in json.loads(output)["by_length"]]
    assert spans == [(3, 5), (6, 12)]
    for more in (["--bins", "9,5"], ["--bins", "5;9"], ["--bins", "0"], []):
        status, _, errors = cli("audit", "right", *against, *more)
        assert status == 2 and "bins" in errors and errors.count("\n") == 1
    with pytest.raises(TallyformerError, match="at least one model"):
        audit([], "regex:a*", length=3)

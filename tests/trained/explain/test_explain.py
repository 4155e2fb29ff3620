"""`explain` as users call it, on models whose mechanism is known."""

import itertools
import json
import pickle
from collections import Counter

import pytest
import torch

import tallyformer
from tallyformer import TallyformerError, explain
from tests.languages.standard import STANDARD
from tests.trained.checkpoints import TOKENS, published, random_model
from tests.trained.explain import truth
from tests.trained.nano_gpt import NanoGPT

SETS = {"tokens": TOKENS, "readout": "sets"}


@pytest.fixture
def parts_only(monkeypatch):
    """Skips the search for a failure, which takes all its time on a model that has none."""
    monkeypatch.setattr("tallyformer.trained.explain.driver.first_failure", lambda *_: (None, None))


def forms(result):
    return [head.form for head in result.heads]


def counts(result):
    return [count for head in result.heads for count in head.counts]


def test_random_programs_are_explained_as_they_were_compiled(parts_only):
    totals = Counter()
    for seed, program in itertools.islice(truth.programs(), 3):
        way = "smooth" if seed == 1 else "faithful"
        model = truth.compiled(program, way, rotate=seed)
        said = explain(model, program, length=(0, truth.LENGTH)).as_json()
        totals += truth.score(truth.truth_of(program, way), said)[0]
    for kind in truth.KINDS:
        precision, recall = truth.precision_and_recall(totals, kind)
        assert totals[kind, "found"] >= 4 and precision >= 0.9 and recall >= 0.9, totals


@pytest.mark.parametrize("way", ["faithful", "smooth"])
def test_an_inner_value_is_used_and_two_counts_are_not_subtracted(parts_only, way):
    result = explain(
        truth.compiled("regex:a+b+", way, rotate=1), "regex:a+b+", length=(1, 20), timeout=15
    )
    assert {"a": 1} in counts(result) and {"b": 1} in counts(result)
    assert not any({"a", "b"} <= count.keys() for count in counts(result))
    assert any('`#["b"]`' in x.scores and x.use == "used" for x in result.holdings)


def test_a_count_is_read_from_a_rotated_model_with_its_rule_and_its_swaps(parts_only):
    program = tallyformer.parse('alphabet "a" "b" "c"\nlead = #["a"] - 2 * #["b"]\nlead > 0')
    model = tallyformer.compile(program, construction="smooth", length=16, rotate=1)
    result = explain(model, program, length=(0, 16))
    assert counts(result) == [pytest.approx({"a": 0.5, "b": -1}, abs=0.02)]
    [rule], first = result.rules, result.holdings[0]
    assert rule.condition == '0.5 * #["a"] - #["b"] > 0.25' and rule.lengths == (1, 16)
    assert rule.tested.words > 1000 and not rule.tested.wrong
    assert list(first.scores) == ["`lead`"] and first.swapped.accuracy > 0.95
    assert first.control.accuracy < 0.05 and pickle.loads(pickle.dumps(result)) == result


def test_a_look_back_is_found_before_the_count_of_it(parts_only):
    result = explain(
        tallyformer.compile("examples:contains-ab"), "examples:contains-ab", length=(0, 9)
    )
    assert (result.status, result.positions) == ("explained", "needed")
    assert result.heads[0].does.endswith("of its attention to the place 1 back")
    assert result.heads[1].does == "counts `#[ab_ends_here]`"


def test_a_count_that_is_held_but_not_read_is_unused(parts_only):
    lines = 'alphabet "a" "b" "c"\nsome = #["a"] > 0\ndecoy = #[some && "b"] > #["c"]\n'
    program = tallyformer.parse(lines + "some && (decoy || !decoy)")
    result = explain(tallyformer.compile(program), program, length=(0, 10))
    assert {head.form for head in result.heads if head.block} == {"unused"}
    assert not any("decoy" in name for each in result.holdings for name in each.scores)


def test_a_tagger_is_explained_by_its_labels(parts_only):
    name = "examples:dyck-tagging"
    result = explain(tallyformer.compile(name), name, length=(0, 10))
    assert counts(result)[0] == {"(": 1, ")": -1} and result.right.wrong == 0
    used = {name for each in result.holdings if each.use == "used" for name in each.scores}
    assert {"`depth`", "`dipped`"} <= used


def test_an_encoder_that_is_read_at_its_first_place_counts_the_whole_word():
    layer = torch.nn.TransformerEncoderLayer(4, 1, 4, batch_first=True, norm_first=True)
    embedding, classifier = torch.nn.Embedding(3, 4), torch.nn.Linear(4, 2, bias=False)
    with torch.no_grad():
        for weight in [*layer.self_attn.parameters(), *layer.linear2.parameters()]:
            weight.zero_()
        embedding.weight[:] = torch.tensor([[1, -1, 0, 0], [-1, 1, 0, 0], [0, 0, 1, -1]])
        layer.self_attn.in_proj_weight[8:] = layer.self_attn.out_proj.weight[:] = torch.eye(4)
        classifier.weight[:] = torch.tensor([[0, 0, 0.001, 0], [1, 0, 0, 0]])
    encoder = torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False).eval()
    parts = {"embedding": embedding, "classifier": classifier, "alphabet": "01", "bos": 2}
    model = tallyformer.from_torch(encoder, causal=False, first_place=True, **parts)
    result = explain(
        model, tallyformer.parse('alphabet "0" "1"\n#["0"] > #["1"]'), length=(0, 12), timeout=4
    )
    assert forms(result) == ["uniform"] and counts(result) == [{"0": 1, "1": -1}]
    assert result.right.wrong == 0 and result.holdings[0].use == "used"


@pytest.mark.parametrize("family", ["Mistral", "Qwen3", "GPTNeoX", "nanoGPT"])
def test_an_untrained_model_in_memory_is_first_said_to_be_wrong(tmp_path, family):
    module = NanoGPT() if family == "nanoGPT" else random_model(tmp_path, family)
    result = explain(module, "regex:(ab)*", length=(0, 6), timeout=10, **SETS)
    audited = tallyformer.audit(module, "regex:(ab)*", length=(0, 6), **SETS)
    assert result.fails_at == audited.first_failing_length and not result.holdings
    first, second = result.report().splitlines()[:2]
    assert "against regex:(ab)*, the model is right on" in first and "(100%)" not in first
    assert f"first fails at length {result.fails_at}" in second


def test_a_constant_answer_is_said_to_be_one(parts_only):
    always = tallyformer.parse('alphabet "a" "b"\n#["a"] + #["b"] >= #["a"]')
    result = explain(tallyformer.compile(always), always, length=(1, 8))
    assert set(forms(result)) <= {"unused"} and "nothing to explain" in result.report()


def test_the_command_needs_no_language_and_writes_its_files(cli, tmp_path):
    tallyformer.compile("examples:majority").save(tmp_path / "m")
    files = ["--html", "page.html", "--plot", "plot.svg"]
    status, out, _ = cli("explain", "m", "--length", "0:10", "--timeout", "12", "--json", *files)
    said = json.loads(out)
    assert (status, said["status"], said["agreement"], said["fails_at"]) == (
        0,
        "explained",
        1,
        None,
    )
    assert [head["counts"] for head in said["heads"]] == [[{"0": 1, "1": -1}], []]
    assert "`decompile` found" in said["language"] and (tmp_path / "plot.svg").exists()
    assert "The mechanism of" in (tmp_path / "page.html").read_text("utf-8")


def test_bad_input_gets_one_message(tmp_path):
    random_model(tmp_path, "GPT2")
    with pytest.raises(TallyformerError, match="past the model's 24 positions"):
        explain(tmp_path, length=(0, 200), **SETS)
    with pytest.raises(TallyformerError, match="needs a model's weights"):
        explain(lambda word: True, "regex:a*", length=5)
    with pytest.raises(TallyformerError, match="up to 1,000 symbols"):
        explain(tallyformer.compile("examples:dyck1"), length=(0, 5000))


def test_the_published_dyck_model_counts_a_against_b(parts_only):
    result = explain(published("dyck-depth-2"), STANDARD["dyck2"], length=(0, 50), **SETS)
    assert result.positions == "not needed" and counts(result) == [{"a": 1, "b": -1}]
    assert result.rules and not any(rule.tested.wrong for rule in result.rules)


def test_the_published_tomita4_model_looks_back(parts_only):
    reading = {"tokens": "0 1 <s> <sep> </s> <pad>", "readout": "sets"}
    result = explain(published("tomita4"), STANDARD["tomita4"], length=(0, 50), **reading)
    assert forms(result).count("unused") == 2 and result.positions == "needed"
    assert result.heads[0].does.endswith("the place 1 back")
    assert result.holdings[0].scores.keys() == {'`prev("0")` at "0"'}

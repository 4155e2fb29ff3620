"""`explain` as users call it, on models whose mechanism is known."""

import itertools
import json
import pickle
import re

import pytest

import tallyformer
from tallyformer import TallyformerError, explain
from tests.languages.standard import STANDARD
from tests.trained.checkpoints import TOKENS, published, random_model

SETS = {"tokens": TOKENS, "readout": "sets"}
TWICE = 'alphabet "a" "b" "c"\nlead = #["a"] - 2 * #["b"]\nlead > 0'


def forms(result):
    return [head.form for head in result.heads]


def weights(line):
    pairs = re.findall(r'"(.)" with (?:weight )?([−\d.]+)', line)
    return {symbol: float(weight.replace("−", "-")) for symbol, weight in pairs}


@pytest.fixture(scope="module")
def twice():
    program = tallyformer.parse(TWICE)
    model = tallyformer.compile(program, construction="smooth", length=16, rotate=1)
    return model, explain(model, program, length=(0, 16), timeout=100)


def test_the_weights_of_a_count_are_read_from_a_rotated_model(twice):
    _, result = twice
    counts = [weights(head.does) for head in result.heads if head.form == "uniform"]
    assert pytest.approx({"b": 1, "a": -0.5}, abs=0.02) in counts
    assert result.agreement >= 0.995 and "a test, not a proof" in result.report()
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_swap_of_the_count_changes_the_answer_and_the_control_does_not(twice):
    first = twice[1].holdings[0]
    assert first.part.startswith("block 0, head") and "`lead`" in first.scores
    assert first.swapped.words >= 200 and first.swapped.accuracy > 0.95
    assert first.control.accuracy < 0.05


def test_a_look_back_is_found_before_the_count_of_it():
    model = tallyformer.compile("examples:contains-ab")
    result = explain(model, "examples:contains-ab", length=(0, 12), timeout=100)
    assert (result.status, result.positions) == ("explained", "needed")
    assert [head.does for head in result.heads] == [
        "reads the symbol 1 back",
        "counts the places where `ab_ends_here` with weight 1.00, over the length",
    ]


def test_a_head_that_only_one_member_needs_is_kept_or_warned_of():
    outcomes = set()
    for rule, seed in itertools.product(['#["a"] == 30', '#["a"] == 20 && #[true] == 20'], (0, 1)):
        program = tallyformer.parse('alphabet "a" "b" "c"\n' + rule)
        model = tallyformer.compile(program)
        result = explain(model, program, length=(0, 30), timeout=100, seed=seed)
        outcomes.add(("uniform" in forms(result), "loses a rare answer" in result.report()))
    assert outcomes == {(True, False), (False, True)}  # as it is among the chosen words, or fresh


def test_a_head_that_reads_no_symbol_is_said_to_tell_the_length():
    model = tallyformer.compile("examples:dyck1", construction="smooth", length=8, rotate=1)
    result = explain(model, "examples:dyck1", length=(0, 8), timeout=100)
    lines = [head.does for head in result.heads]
    assert "tells the length so far, and nothing of the symbols" in lines
    assert 'counts "(" with weight 1.00, over the length' in lines


def test_a_count_that_is_held_but_not_read_is_unused():
    lines = 'alphabet "a" "b" "c"\nsome = #["a"] > 0\ndecoy = #[some && "b"] > #["c"]\n'
    program = tallyformer.parse(lines + "some && (decoy || !decoy)")
    result = explain(tallyformer.compile(program), program, length=(0, 10), timeout=100)
    assert {head.form for head in result.heads if head.block} == {"unused"}
    assert not any("decoy" in name for each in result.holdings for name in each.scores)


def test_the_decision_shows_the_length_at_which_a_boundary_goes_wrong():
    askew = tallyformer.parse('alphabet "a" "b"\n10 * #["a"] > 11 * #["b"]')
    true = tallyformer.parse('alphabet "a" "b"\n#["a"] > #["b"]')
    result = explain(tallyformer.compile(askew), true, length=(0, 10), timeout=100)
    # The first word on which they differ has 11 a and 10 b.
    for (_, high), cells in result.decision.rows.items():
        wrong = [k for k, cell in zip(result.decision.columns, cells, strict=True) if cell.wrong]
        assert (1 in wrong) == (high >= 21) and all(0 < k <= high // 21 for k in wrong)
    assert [k for k, yes in result.decision.columns.items() if yes] == [1, 2, 3, 4, 5, 6]


def test_an_untrained_model_gets_no_story(tmp_path):
    random_model(tmp_path, "GPT2", n_head=1)
    result = explain(tmp_path, "regex:(ab)*", length=(0, 9), timeout=100, **SETS)
    assert result.status == "partly explained" and not result.holdings
    assert set(forms(result)) == {"general"}


def test_a_constant_answer_is_said_to_be_one():
    always = tallyformer.parse('alphabet "a" "b"\n#["a"] + #["b"] >= #["a"]')
    result = explain(tallyformer.compile(always), always, length=(1, 8))
    assert set(forms(result)) <= {"unused"} and "nothing to explain" in result.report()


def test_the_command_prints_json_and_writes_a_page(cli, tmp_path):
    tallyformer.compile("examples:majority").save(tmp_path / "m")
    status, out, _ = cli("explain", "m", "--length", "0:10", "--json", "--html", "page.html")
    said = json.loads(out)
    assert (status, said["status"], said["agreement"]) == (0, "explained", 1)
    used = [(h["block"], h["head"], h["form"]) for h in said["heads"] if h["form"] != "unused"]
    assert used == [(0, 0, "uniform")]
    assert sorted(weights(said["heads"][0]["does"]).values()) == pytest.approx([-1, 1], abs=0.1)
    assert "what `decompile` found" in said["notes"][0]
    assert "The mechanism of" in (tmp_path / "page.html").read_text("utf-8")


def test_bad_input_gets_one_message(tmp_path):
    random_model(tmp_path, "GPT2")
    with pytest.raises(TallyformerError, match="past the model's 24 positions"):
        explain(tmp_path, length=(0, 200), **SETS)
    with pytest.raises(TallyformerError, match="needs a model's weights"):
        explain(lambda word: True, "regex:a*", length=5)
    with pytest.raises(TallyformerError, match="up to 1,000 symbols"):
        explain(tallyformer.compile("examples:dyck1"), length=(0, 5000))


def test_the_published_dyck_model_counts_a_against_b():
    result = explain(published("dyck-depth-2"), STANDARD["dyck2"], length=(0, 50), **SETS)
    assert result.positions == "not needed" and result.agreement >= 0.995
    assert sorted(weights(result.heads[0].does).values()) == pytest.approx([-1, 1], abs=0.05)


def test_the_published_tomita4_model_looks_back_and_then_counts():
    reading = {"tokens": "0 1 <s> <sep> </s> <pad>", "readout": "sets", "timeout": 100}
    result = explain(published("tomita4"), STANDARD["tomita4"], length=(0, 50), **reading)
    assert [form for form in forms(result) if form != "unused"] == ["distance", "uniform"]

"""Repaired folders are opened in `transformers` and with safetensors, and judged by hand."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import tallyformer
from tallyformer import TallyformerError, repair, verify
from tallyformer.core.runs import Runs
from tallyformer.trained.repair.prover import Prover
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, published, random_model
from tests.trained.nano_gpt import NanoGPT

MILLION, SETS = (0, 10**6), {"tokens": TOKENS, "readout": "sets"}
DYCK, SMALL = "examples:dyck1", {"length": (0, 12), "width": 16}


@pytest.fixture(scope="module")
def dyck(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "dyck"
    tallyformer.train(DYCK, folder, layers=1, **SMALL)
    return folder


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def change_between(old, new):
    old, new = (load_file(folder / "model.safetensors") for folder in (old, new))
    assert {k: x.shape for k, x in old.items()} == {k: x.shape for k, x in new.items()}
    squares = [
        sum(float((x.astype(float) ** 2).sum()) for x in xs)
        for xs in ([new[k] - old[k] for k in old], old.values())
    ]
    return (squares[0] / squares[1]) ** 0.5


def assert_counts_brackets(folder, steps, start, end, deepest=np.inf):
    """Stock `transformers` allows what it should after each prefix. A step is 1 or −1."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    logits = np.asarray(logits_of(model, [start, *(int(step < 0) for step in steps)]))
    depth = np.cumsum([0, *steps])
    assert (logits[:, [0, 1, end]] > 0).tolist() == np.c_[
        depth < deepest, depth > 0, depth == 0
    ].tolist()


def test_a_model_that_fails_is_repaired_to_a_million_symbols(dyck, cli, tmp_path):
    given, fixed = files_of(dyck), tmp_path / "fixed"
    command = "repair", dyck, "--against", DYCK, "--length", "0:1000000", "-o", "fixed"
    status, out, err = cli(*command, "--json", "--html", "page.html", "--plot", "plot.svg")
    facts, horizon = json.loads(out), verify(dyck, DYCK, length=MILLION)
    assert (status, facts["status"], facts["proved_to"]) == (0, "repaired", 10**6)
    assert facts["before"]["proved_to"] == horizon.proved_to < 10**4 and "lifting" in err
    assert facts["before"]["counterexample"] == horizon.counterexample
    assert facts["change"] == pytest.approx(change_between(dyck, fixed), rel=1e-3)
    assert 0 < facts["change"] < 0.03 and facts["replaced"] == [] and files_of(dyck) == given
    assert re.search("before.*after", (tmp_path / "plot.svg").read_text(), re.DOTALL)
    assert verify(fixed, DYCK, length=MILLION) and "tokenizer.json" in files_of(fixed)
    config = json.loads((fixed / "config.json").read_text())
    for steps in ([1] * 2047 + [-1] * 2047 + [1], [1, -1] * 2047):
        assert_counts_brackets(fixed, steps, config["bos_token_id"], config["eos_token_id"])

    again = repair(fixed, DYCK, tmp_path / "again", length=MILLION)
    assert (again.status, again.change) == ("repaired", 0) and "needed no change" in again.report()
    assert change_between(fixed, tmp_path / "again") == 0
    assert repair(fixed, DYCK, tmp_path / "again", length=9)  # over its own output


def test_two_blocks_are_settled_and_later_heads_go_where_one_block_can_count(tmp_path, monkeypatch):
    monkeypatch.setattr("tallyformer.trained.repair.driver._FOR_THE_GIVEN", 0.002)
    monkeypatch.setattr("tallyformer.trained.repair.search._IN_PASSING", 1)
    pattern, old, new = "[ab]*ab[ab]*", tmp_path / "old", tmp_path / "new"
    tallyformer.train(f"regex:{pattern}", old, readout="verdict", **SMALL)
    result = repair(old, f"regex:{pattern}", new, length=MILLION)
    assert result and not result.replaced and 0 < change_between(old, new) < 0.3
    model = tallyformer.load(new)
    for word in ("b" * 4000 + "ab", "b" * 2000 + "a" * 2000, "a" + "b" * 4000):
        assert model.accepts(word) == bool(re.fullmatch(pattern, word))

    tallyformer.train(DYCK, old, steps=128, **SMALL)
    result = repair(old, DYCK, new, length=(0, 1000))
    assert result and result.replaced == ("block 1, head 0", "block 1, head 1")


def test_a_published_model_loses_its_positions_and_needs_no_reading_options(tmp_path):
    language, old = "regex:(a(ab)*b)*", published("dyck-depth-2")
    result = repair(old, language, tmp_path / "new", length=MILLION, **SETS)
    assert result and result.replaced == ("positions",) and result.before.proved_to <= 151
    assert verify(tmp_path / "new", language, length=MILLION)
    assert_counts_brackets(tmp_path / "new", [1, *[1, -1] * 74, -1, 1], 2, 4, deepest=2)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_architecture_comes_back_in_its_own_shape(family, tmp_path):
    old, new, language = tmp_path / "old", tmp_path / "new", "regex:a*b*"
    module = random_model(old, family)
    given = module if family in FAMILIES[::2] else old
    assert repair(given, language, new, length=(0, 3), **SETS) and change_between(old, new) > 0
    repaired = transformers.AutoModelForCausalLM.from_pretrained(new)
    allowed = np.asarray(logits_of(repaired, [2, 0, 1, 1]))[:, [0, 1, 4]] > 0
    assert type(repaired) is type(module) and allowed.tolist() == [[1, 1, 1]] * 2 + [[0, 1, 1]] * 2
    assert verify(new, language, length=(0, 3)) and verify(repaired, language, length=(0, 3))


@pytest.mark.parametrize("kind", ["nanoGPT", "no biases", "loaded", "classifier", "compiled"])
def test_other_models_come_back_as_stock_folders(kind, dyck, tmp_path):
    new, language, reading = tmp_path / "new", "regex:a*b*", SETS
    if kind == "loaded":
        model, language, reading = tallyformer.load(dyck), r"regex:\(*\)*", {}
    elif kind == "classifier":
        model, reading = tmp_path / "old", {"tokens": TOKENS}
        random_model(model, "GPT2", "ForSequenceClassification")
    elif kind == "compiled":
        model, reading = tallyformer.compile(language), {}
    else:
        model = NanoGPT(bias=kind == "nanoGPT", positions=kind == "nanoGPT")
    assert repair(model, language, new, length=(0, 3), **reading)
    assert verify(new, language, length=(0, 3))
    assert transformers.AutoModel.from_pretrained(new)(
        torch.tensor([[0, 1]])
    ).last_hidden_state.any()


def test_the_report_says_when_it_is_only_about_some_words(dyck, tmp_path):
    whole = repair(dyck, DYCK, tmp_path / "new", length=4)
    some = repair(dyck, DYCK, tmp_path / "new", length=4, within=r"regex:\(*\)*")
    assert "words within" in some.report() and "words within" not in whole.report()


def test_a_tagger_is_repaired(tmp_path):
    program = tallyformer.parse(
        'alphabet "a" "b"\noutput "more" = #["a"] > #["b"]\noutput "no" = true'
    )
    tallyformer.train(program, tmp_path / "old", layers=1, steps=128, **SMALL)
    result = repair(tmp_path / "old", program, tmp_path / "new", length=(1, 10**5))
    assert result and result.change > 0 and verify(tmp_path / "new", program, length=(1, 10**5))


def test_without_a_program_it_gives_the_reason_and_does_what_it_can(tmp_path):
    old, new, language = tmp_path / "old", tmp_path / "new", "regex:(aa)*"
    tallyformer.train(language, old, layers=1, positions="none", steps=0, **SMALL)
    result = repair(old, language, new, length=(0, 2))
    assert result and tallyformer.express(language, plain=True, next=True).reason in result.report()


def interrupting(news):
    def progress(line):
        if news in line:
            raise KeyboardInterrupt

    return progress


def test_ctrl_c_keeps_the_best_so_far_or_writes_nothing(dyck, tmp_path, monkeypatch, show):
    new = tmp_path / "new"
    result = repair(dyck, DYCK, new, length=MILLION, progress=interrupting("lifting"))
    assert (result.status, result.exit_status, new.exists()) == ("unknown", 3, False)
    assert result.proved_to == result.before.proved_to and "interrupted" in result.report()

    monkeypatch.setattr("tallyformer.trained.repair.search._UNPROVED", -1)  # prove at each length
    result = repair(dyck, DYCK, new, length=MILLION, progress=interrupting("16,384"))
    assert (result.status, result.exit_status) == ("improved", 3)
    assert 4096 <= result.proved_to == verify(new, DYCK, length=MILLION).proved_to < 10**6
    assert "Improved: proved right" in show(result, width=390).inner_text("main")


def test_a_model_that_is_proved_further_but_fails_sooner_is_not_kept(dyck, tmp_path, monkeypatch):
    real, results = Prover.__call__, []

    def misled(self, model, meter, mendable=-1):
        if results[1:]:
            raise KeyboardInterrupt
        proved_to, fails_at = (50, 60) if results else (20, 100)
        word, result = Runs.of([((0,), fails_at)]), real(self, model, meter)
        results.append(replace(result, proved_to=proved_to, failing=word, horizon=None))
        return results[-1]

    monkeypatch.setattr(Prover, "__call__", misled)
    assert repair(dyck, DYCK, tmp_path / "new", length=(0, 200)).status == "unknown"


def cut_short_at_first(monkeypatch, proved_to):
    """The first proof runs out of time at this length, and the others are real."""
    real, calls = Prover.__call__, []

    def proof(self, model, meter, mendable=-1):
        calls.append(result := real(self, model, meter))
        return result if calls[1:] else replace(result, proved_to=proved_to, timed_out=1.0)

    monkeypatch.setattr(Prover, "__call__", proof)


def test_a_model_that_only_needs_more_time_is_not_changed(dyck, tmp_path, monkeypatch):
    cut_short_at_first(monkeypatch, 5)
    result = repair(dyck, DYCK, tmp_path / "new", length=(0, 10), progress=interrupting("lifting"))
    assert (result.status, result.change) == ("repaired", 0)


def test_the_same_weights_are_never_an_improvement(dyck, tmp_path, monkeypatch):
    def prove_again(self, meter, program):
        proof = replace(self.given.verification, proved_to=8)
        self.best = self.given._replace(verification=proof)

    cut_short_at_first(monkeypatch, 1)
    monkeypatch.setattr("tallyformer.trained.repair.search.Search.run", prove_again)
    result = repair(dyck, DYCK, tmp_path / "new", length=(0, 10))
    assert (result.status, result.before.proved_to) == ("unknown", 8)
    assert not (tmp_path / "new").exists() and "--timeout ran out" in result.report()


def test_bad_requests_are_refused_before_the_work(dyck, tmp_path):
    stop = {"length": 9, "progress": interrupting("")}
    with pytest.raises(TallyformerError, match="input"):
        repair(dyck, DYCK, dyck, force=True, **stop)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(TallyformerError, match="--force"):
        repair(dyck, DYCK, tmp_path, **stop)
    with pytest.raises(TallyformerError, match="cannot be repaired"):
        repair(lambda word: True, DYCK, tmp_path / "new", **stop)


def test_positions_that_come_round_again_are_not_taken_to_be_alike(tmp_path):
    layer = torch.nn.TransformerEncoderLayer(4, 1, 4, batch_first=True, norm_first=True)
    classifier = torch.nn.Linear(4, 1, bias=False)
    for weights in (*layer.parameters(), classifier.weight):
        weights.data.zero_()
    classifier.weight.data[0, 0] = 1
    even_lengths = tallyformer.from_torch(
        torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False),
        embedding=torch.eye(4)[1:],
        classifier=classifier,
        alphabet="ab",
        causal=True,
        bos=2,
        periodic_positions=torch.tensor([[1.0, 0, 0, 0], [-1, 0, 0, 0]]),
    )
    assert repair(even_lengths, "regex:([ab][ab])*", tmp_path / "same", length=(0, 6)).change == 0
    only_empty = tallyformer.parse('alphabet "a" "b"\n#[true] == 0')
    result = repair(even_lengths, only_empty, tmp_path / "new", length=MILLION)
    assert result and result.before.fails_at == 2
    assert verify(tmp_path / "new", only_empty, length=MILLION)

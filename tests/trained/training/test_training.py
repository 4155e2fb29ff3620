"""`train` writes a stock folder that has learned its language, and that every command reads."""

import itertools
import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError
from tallyformer.analysis.counters.futures import predictor_of
from tallyformer.trained.training.lessons import lesson
from tests.analysis.counters.test_futures import HIDDEN

pytest.importorskip("transformers")

TINY = {"length": (0, 6), "layers": 1, "width": 8, "steps": 3}
JOBS = {
    "sets": ("examples:dyck1", "none", 8),
    "verdict": ("regex:[ab]*a", "learned", 8),
    "answer": ("regex:a+=b|b+=aa", "rope", 8),
}
# Prints each folder's logits after some words. It does not import Tallyformer.
IN_TRANSFORMERS = """
import json, sys, transformers
found = {"version": transformers.__version__}
for folder, words in json.load(sys.stdin).items():
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    names = tokenizer.convert_ids_to_tokens(range(model.config.vocab_size))
    rows = (model(**tokenizer(word, return_tensors="pt")).logits[0, -1] for word in words)
    found[folder] = {word: dict(zip(names, row.tolist())) for word, row in zip(words, rows)}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """By read-out, the result of training a model with it."""
    root = tmp_path_factory.mktemp("trained")
    return {
        readout: tallyformer.train(
            language,
            root / readout,
            length=(0, longest),
            readout=readout,
            positions=positions,
            layers=1,
            width=16,
        )
        for readout, (language, positions, longest) in JOBS.items()
    }


def words(symbols, longest):
    return ["".join(w) for n in range(longest + 1) for w in itertools.product(symbols, repeat=n)]


def contents(folder):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("release", ["4", "5"])
def test_the_models_are_right_in_stock_transformers(trained, release):
    older = Path(__file__).parents[3] / "build" / "transformers4"
    if release == "4" and not older.is_dir():
        pytest.skip("scripts/test installs the older release")
    depths = {
        w: [*itertools.accumulate((1 - 2 * (a == ")") for a in w), initial=0)]
        for w in words("()", 8)
    }
    prefixes = [word for word in depths if min(depths[word]) >= 0]
    answers = {"aaa=": "b", "aaa=b": "</s>", "bb=": "a", "bb=a": "a", "bb=aa": "</s>"}
    asked = {"sets": prefixes, "verdict": words("ab", 6), "answer": [*answers]}
    output = subprocess.check_output(
        [sys.executable, "-c", IN_TRANSFORMERS],
        input=json.dumps({trained[readout].output: asked[readout] for readout in asked}),
        env=os.environ | ({"PYTHONPATH": str(older)} if release == "4" else {}),
        text=True,
    )
    found = json.loads(output)
    assert found["version"].startswith(release)
    for word, logits in found[trained["sets"].output].items():
        allowed = {name for name, logit in logits.items() if logit > 0}
        assert allowed == {"(", ")" if depths[word][-1] else "</s>"}, word
    for word, logits in found[trained["verdict"].output].items():
        assert max(logits, key=logits.get) == ("<accept>" if word[-1:] == "a" else "<reject>")
    for word, logits in found[trained["answer"].output].items():
        assert max(logits, key=logits.get) == answers[word]


@pytest.mark.parametrize("readout", JOBS)
def test_every_command_takes_the_folder_with_no_options(trained, cli, readout):
    result, language = trained[readout], JOBS[readout][0]
    assert result.converged and result.steps < result.settings.steps
    folder = result.output
    word, answer = {"sets": ("(())", "accept"), "verdict": ("ab", "reject")}.get(
        readout, ("bb=", "aa")
    )
    assert cli("run", folder, word) == (0, f"{answer}\n", "")
    assert cli("trace", folder, word)[0] == 0
    assert cli("audit", folder, "--against", language, "--length", "0:8")[1].startswith("agrees\n")
    assert tallyformer.load(folder).guarantee.runtime is None
    card = Path(folder, "README.md").read_text()
    assert result.scores in card and f"readout: {readout}" in card and "no guarantee" in card


def test_decompile_and_translate_take_the_folder_and_options_can_overrule_it(trained, cli):
    assert cli("translate", trained["sets"].output, "-o", "f.fo")[0] == 0
    folder = trained["verdict"].output
    found = tallyformer.decompile(folder, length=(0, 8), timeout=10)
    assert tallyformer.prove(found.program, regex="[ab]*a")
    assert tallyformer.load(folder, accept="<reject>", reject="<accept>").accepts("ab")


def test_a_seed_fixes_the_weights_and_leaves_the_users_generator_alone(tmp_path):
    import torch

    state = torch.get_rng_state()
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        tallyformer.train("examples:dyck1", tmp_path / name, positions="learned", seed=seed, **TINY)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c and torch.equal(state, torch.get_rng_state())


def test_learned_positions_are_trained_past_the_words_and_none_stay_zero(tmp_path):
    from safetensors.numpy import load_file

    def table(positions, steps):
        settings = TINY | {"steps": steps, "positions": positions, "longest": 20}
        tallyformer.train("examples:dyck1", tmp_path, **settings)
        return load_file(tmp_path / "model.safetensors")["transformer.wpe.weight"]

    moved = np.abs(table("learned", 30) - table("learned", 0)).max(axis=1)
    assert len(moved) == 21 and moved.min() > 1e-3  # which is far more than weight decay does
    assert not table("none", 30).any()


def test_rope_comes_first_where_counts_are_not_enough(tmp_path):
    news, tiny = [], {"length": (0, 8), "layers": 1}
    result = tallyformer.train("regex:[abc]*ab", tmp_path, progress=news.append, **tiny)
    assert result.converged and result.settings.positions == "rope"
    assert all(line.startswith("step ") for line in news)


@pytest.mark.parametrize(
    ("language", "second"),
    [("examples:contains-ab", "none"), ("examples:dyck1", "rope"), ("regex:a*b*", "rope")],
)
def test_other_positions_are_tried_if_the_first_do_not_converge(tmp_path, language, second):
    news = []
    tallyformer.train(language, tmp_path, progress=news.append, **TINY)
    assert [line.split()[-1] for line in news if "did not converge" in line] == [second]


def test_a_model_that_did_not_converge_says_so_and_is_written(cli):
    arguments = "train", "examples:dyck1", "-o", "m", "--length", "0:6", "--steps", 1
    status, output, news = cli(*arguments)
    assert status == 0 and output.startswith("trained\ndid not converge in 1 step")
    assert "step 1: wrong on" in news
    Path("m/notes.txt").write_text("mine")
    facts = json.loads(cli(*arguments, "--json")[1])
    assert (facts["status"], facts["converged"]) == ("trained", False)
    assert Path("m/notes.txt").read_text() == "mine" and cli("run", "m", "()")[0] == 0
    assert cli("compile", "examples:dyck1", "-o", "m")[0] == 2  # which would lose the training


@pytest.mark.parametrize("name", ["examples:dyck1", "examples:dyck1-lm"])
def test_what_is_taught_at_each_place(trained, name):
    from dataclasses import replace

    language, settings = tallyformer.read_language(name), trained["sets"].settings
    batch, tokens = [*map(language.alphabet.encode, ["())(", "("])], [*settings.tokens]

    def taught(due):
        return [
            [" ".join(itertools.compress(tokens, row)) for row in wanted[weights > 0]]
            for wanted, weights in zip(due.wanted, due.weights, strict=True)
        ]

    sets = lesson(settings, predictor_of(language), batch)
    assert taught(sets) == [["( </s>", "( )", "( </s>"], ["( </s>", "( )"]]
    verdicts = lesson(replace(settings, readout="verdict", length=(1, 4)), language, batch)
    assert taught(verdicts) == [["<reject>", "<accept>", "<reject>", "<reject>"], ["<reject>"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty.crasp", "the language is empty"),
        ("regex:(aa)* --length 5", "found no word of length 5 to 5"),
        ("examples:dyck1 --width 10 --heads 4", "--heads 4 does not divide --width 10"),
        ("examples:dyck1 --width 6 --positions rope", "must be even"),
        ("examples:dyck1 --layers 0", "--layers must be a whole number from 1"),
        ("examples:dyck1 --longest 9", "--longest must be a whole number from 32"),
        ("examples:dyck1 --width 100000", "past the limit"),
        ("examples:dyck1 --length 4 --learning-rate 1e30", "the loss is not finite"),
        ("examples:dyck1 --length 4 --learning-rate 1e30 --steps 1", "the loss is not finite"),
        ("examples:dyck1 --readout answer", 'no symbol "=" to end a prompt'),
        ("examples:dyck1 --device nowhere", "cannot use the device"),
        ("examples:dyck-tagging --readout sets", "need --readout labels"),
        ("hidden.crasp", "cannot decide .* --readout verdict"),
        ("examples:dyck1 -o theirs", "exists and is not a Tallyformer model"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, arguments, message):
    Path("empty.crasp").write_text('alphabet "a"\n#["a"] < 0')
    Path("hidden.crasp").write_text(HIDDEN)
    Path("theirs/inner").mkdir(parents=True)
    before = contents(".")
    status, output, errors = cli("train", "-o", "m", *arguments.split())
    [line] = (line for line in errors.splitlines() if not line.startswith("step "))
    assert (status, output, contents(".")) == (2, "", before) and re.search(message, line)


def test_without_pytorch_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(TallyformerError, match="the `torch` extra"):
        tallyformer.train("examples:dyck1", tmp_path / "m")


def test_ctrl_c_or_a_full_disk_leaves_the_old_folder_whole_and_no_new_one(tmp_path):
    def interrupt(_):
        signal.raise_signal(signal.SIGINT)

    tallyformer.train("examples:dyck1", tmp_path / "old", **TINY)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    for folder in (tmp_path / "old", tmp_path / "new" / "m"):
        with pytest.raises(KeyboardInterrupt):
            tallyformer.train("regex:a*b", folder, progress=interrupt, **TINY)
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))  # below the weights
            with pytest.raises(TallyformerError, match="cannot write it"):
                tallyformer.train("regex:a*b", folder, positions="none", **TINY)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_threads_get_the_weights_that_their_seeds_give_alone(tmp_path):
    script = """if True:
        import sys, torch, tallyformer
        from concurrent.futures import ThreadPoolExecutor
        def weights(job):
            folder = f"{sys.argv[1]}/{job}"
            tallyformer.train("regex:a*b*", folder, length=(0, 6), steps=3, seed=job % 4, width=8)
            torch.randn(100)
            return open(f"{folder}/model.safetensors", "rb").read()
        alone = [weights(job) for job in range(4)]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(weights, range(4, 12))) == alone * 2
    """
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

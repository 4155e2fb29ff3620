"""A folder gives right answers by itself, at default settings, in `transformers` 4.57 and 5."""

import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import tallyformer
from tallyformer import TallyformerWarning, examples
from tests.packaged import compiled

HERE = Path(__file__).parent
OLDER = HERE.parents[1] / "build" / "transformers4"
MANY = [f"s{k}" for k in range(120)]
PROGRAMS = {
    "spelled": 'next "foo" = !"foo"\nnext "bar" = "foo"\nnext end = "bar"',
    "dead end": 'next "a" = !"a"\nnext end = false',
    "many": "".join(f'next "{s}" = #[true] < 30\n' for s in MANY) + "next end = #[true] == 30",
}
PIPED = ("spelled", "aa-star", "anbncn-lm")


def judged_models():
    """Every example. Those with large alphabets are cut to four symbols, to check each prefix."""
    texts = {name: examples.text(name) for name in examples.names()} | PROGRAMS
    cut = {
        name: text.replace('.."149"', '.."3"').replace('.."z"', '.."d"')
        for name, text in texts.items()
    }
    small = {name: tallyformer.parse(text) for name, text in cut.items()}
    return {name: tallyformer.compile(x) for name, x in small.items()}


def words_for(name, model):
    program, symbols, rng = model.program, model.alphabet.symbols, random.Random(0)
    if name == "dead end":
        return [[], ["a"]]
    if program.next is not None:
        samples = model.generate(count=8, max_length=30, seed=0)
        return [word[: min(k, len(word))] for k, word in enumerate(samples)]
    if program.outputs is not None:
        return [rng.choices(symbols, k=n) for n in (0, 1, 2, 5, 12)]
    shortest = (list(w) for n in range(9) for w in itertools.product(symbols, repeat=n))
    members = list(filter(program.accepts, itertools.islice(shortest, 130)))
    return [[], *members[-3:], *(rng.choices(symbols, k=n) for n in (1, 2, 5, 12))]


def allowed(program, prefix):
    """The tokens that should have any probability after this prefix."""
    match program.prefixes(prefix)[-1]:
        case bool(accepted):
            return ["<accept>" if accepted else "<reject>"]
        case str(label):
            return [label]
        case symbols, may_end:
            return sorted([*symbols, *["</s>"] * may_end]) or ["<reject>"]


def run_in(version, jobs):
    environment = dict(os.environ)
    if version == "4.57":
        environment["PYTHONPATH"] = str(OLDER)
    done = subprocess.run(
        [sys.executable, HERE / "in_transformers.py"],
        input=json.dumps(jobs),
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    output = json.loads(done.stdout)
    assert output["version"].startswith(version)
    return output["results"]


def check_answers(name, program, words, seen):
    longest = max(map(len, words))
    for word, left, right, new in zip(
        words, seen["left"], seen["right"], seen["generated"], strict=True
    ):
        expected = [allowed(program, word[:n]) for n in range(len(word) + 1)]
        padding = [["<pad>"]] * (longest - len(word))
        assert (left, right) == (padding + expected, expected + padding), (name, word)
        if name != "many":
            for n, token in enumerate(new):
                assert token in allowed(program, word + new[:n]), (name, word, new)
                if token in ("</s>", "<accept>", "<reject>", *(program.outputs or ())):
                    assert set(new[n + 1 :]) <= {"<pad>"}, (name, word, new)
                    break
    assert seen["alone"] == expected and seen["decoded"] == "<accept>", name


@pytest.mark.parametrize("version", ["4.57", "5"])
def test_every_example_at_default_settings(version, tmp_path):
    if version == "4.57" and not OLDER.is_dir():
        pytest.skip("scripts/test installs transformers 4.57")
    models = judged_models()
    models["bfloat16"] = compiled("copy", dtype="bfloat16")
    smooth = ("copy", "abab-star", "dyck1-lm")
    for name in smooth:
        models[f"smooth {name}"] = compiled(name, construction="smooth", length=24, rotate=0)
    words = {name: words_for(name, model) for name, model in models.items()}
    jobs = {}
    for name, model in models.items():
        model.save(tmp_path / name)
        texts = [" ".join(word) for word in words[name]]
        jobs[str(tmp_path / name)] = {"words": texts, "piped": name in PIPED}
        jobs[str(tmp_path / name)]["negligible"] = 1e-9 if model.tested else 0
    shutil.copytree(HERE / "version1" / "exact", tmp_path / "version1")
    jobs[str(tmp_path / "version1")] = {"words": ["a", "aa"]}
    resaved = ["dyck1", "copy", "spelled", "bfloat16", "version1"]
    for name in resaved:
        jobs[str(tmp_path / name)]["resave"] = str(tmp_path / f"{name} again")

    seen = {Path(folder).name: result for folder, result in run_in(version, jobs).items()}

    for name, model in models.items():
        check_answers(name, model.program, words[name], seen[name])
    assert len({token for row in seen["many"]["generated"] for token in row}) > 50
    assert seen["dead end"]["generated"][0] == ["a", "<reject>"]
    for name in ("spelled", "anbncn-lm"):
        assert all(map(models[name].program.accepts, seen[name]["piped"])), seen[name]["piped"]
    for word, text in zip(words["aa-star"], seen["aa-star"]["piped"], strict=True):
        assert text.endswith(*allowed(models["aa-star"].program, word))
    for name in resaved:
        before, after = (tallyformer.load(tmp_path / each) for each in (name, f"{name} again"))
        assert after.guarantee == before.guarantee and after.guarantee.runtime, name


def card_blocks(path):
    return MarkdownIt("commonmark").parse(path.read_text("utf-8"))


def test_the_card_has_the_program_and_the_lengths_and_its_code_runs(tmp_path):
    model = compiled("dyck1")
    model.save(tmp_path / "m")
    card = (tmp_path / "m" / "README.md").read_text("utf-8")
    assert model.notes.source in card and "float16" in card and "Nothing has run on a GPU" in card
    for dtype in ("float32", "bfloat16", "float64"):
        lengths = model.guarantee.lengths(dtype)
        assert f"| {dtype} | {lengths.sum_first:,} | {lengths.any_order:,} |" in card
    names = {"folder": tmp_path / "m", "words": ["()", "(())", "(()", ""]}
    exec(re.search("```python\n(.*?)```", card, re.S)[1], names)
    assert names["answers"] == ["<accept>", "<accept>", "<reject>", "<accept>"]


def test_symbols_stay_text_in_the_card(tmp_path):
    symbols = ["```", "````x", "<img/src=x>", "[x](y)", "|", "-->", "{{x}}"]
    tallyformer.compile(tallyformer.parse(" || ".join(map(json.dumps, symbols)))).save(
        tmp_path / "m"
    )
    blocks = card_blocks(tmp_path / "m" / "README.md")
    code = "".join(block.content for block in blocks if block.type == "fence")
    prose = "".join(block.content for block in blocks if block.type != "fence")
    for symbol in map(json.dumps, symbols):
        assert code.count(symbol) == 2 and symbol not in prose


def test_our_card_is_replaced_and_the_users_is_kept(tmp_path):
    folder, readme = tmp_path / "m", tmp_path / "m" / "README.md"
    compiled("dyck1").save(folder)
    compiled("majority").save(folder)
    assert "majority" in readme.read_text("utf-8") and not (folder / "MODEL_CARD.md").exists()
    mine = "My remark.\n" + readme.read_text("utf-8")
    readme.write_text(mine, "utf-8")
    for name in ("dyck1", "tower"):
        with pytest.warns(TallyformerWarning, match="your own text"):
            (model := compiled(name)).save(folder)
        assert readme.read_text("utf-8") == mine
        assert model.notes.source in (folder / "MODEL_CARD.md").read_text("utf-8")


def test_an_earlier_generation_config_does_not_survive(tmp_path):
    compiled("dyck-2-3-lm").save(tmp_path / "m")
    for model, folder in ((compiled("dyck1-lm"), "m"), (compiled("dyck1-lm"), "fresh")):
        model.save(tmp_path / folder)
    first, second = ((tmp_path / f / "generation_config.json").read_text() for f in ("m", "fresh"))
    assert first == second

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError
from tallyformer.transformer.weights import learned_arrays
from tests.oracle import all_words
from tests.packaged import compiled

STORED = Path(__file__).parent / "version1"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dyck1", {"dtype": "bfloat16"}),
        ("copy", {"dtype": "float64", "faithful": True}),
        ("dyck-2-3-lm", {}),
        ("abab-star", {"construction": "textbook", "bos": False}),
        ("dyck1-lm", {"construction": "printed", "dtype": "float64"}),
    ],
)
def test_a_model_comes_back_whole(name, options, tmp_path):
    model = compiled(name, **options)
    model.save(tmp_path / "m")
    again = tallyformer.load(tmp_path / "m")
    assert again.notes == model.notes
    before, after = (list(learned_arrays(each.acceptor.transformer)) for each in (model, again))
    assert len(before) == len(after) and all(map(np.array_equal, before, after))
    words = list(all_words(model.alphabet.symbols, 6))
    assert (again.accepts_batch(words) == model.accepts_batch(words)).all()
    assert again._runtime.guarded is not None


@pytest.mark.parametrize("name", ["exact", "textbook"])
def test_folders_of_format_version_1_still_open(name):
    model = tallyformer.load(STORED / name)
    assert not model.notes.edited and model.notes.construction == name
    assert model.accepts_batch(["", "a", "aa", "aaa"]).tolist() == [False, False, True, False]
    assert not tallyformer.trace(model, "aaaa").disagreements


@pytest.mark.parametrize(
    ("name", "word", "answers"),
    [
        ("exact", "aaa", [False, False, True, False]),
        ("textbook", "aaa", [False, False, True, False]),
        ("smooth", "aab", [(("a",), False)] * 2 + [(("b",), False), (("b",), True)]),
        ("tagger", "aaba", ["new", "new", "new", "new", "again"]),
    ],
)
def test_folders_of_format_version_2_still_open(name, word, answers):
    model = tallyformer.load(STORED.with_name("version2") / name)
    assert not model.notes.edited and (model.guarantee.runtime or model.estimate)
    assert model.prefixes(word) == answers == model.program.prefixes(word)
    assert not tallyformer.trace(model, word).disagreements


def test_a_trained_folder_still_opens_and_a_later_version_is_refused(tmp_path):
    folder = shutil.copytree(STORED.with_name("version2_trained"), tmp_path / "m")
    assert tallyformer.verify(folder, "examples:dyck1", length=(0, 8)).status == "proved"
    config = json.loads((folder / "config.json").read_text("utf-8"))
    config["tallyformer_training"]["format_version"] = 99
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    with pytest.raises(TallyformerError, match=r"version is 99.*upgrade"):
        tallyformer.load(folder)


@pytest.mark.parametrize("step", ["tallyformer.formats.folder.llama.write_tensors", "os.fsync"])
def test_an_interrupted_save_leaves_the_old_model_whole(step, tmp_path, monkeypatch):
    compiled("dyck1").save(tmp_path / "m")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        compiled("majority").save(tmp_path / "m")
    assert tallyformer.load(tmp_path / "m").accepts("()")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_saving_loses_nothing_of_the_users(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for target in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(TallyformerError, match=r"it exists.*--force"):
            compiled("dyck1").save(target)
    compiled("dyck1").save(tmp_path / "m")
    shutil.move(tmp_path / "thesis.tex", tmp_path / "m")
    compiled("majority", construction="textbook").save(tmp_path / "m")
    assert (tmp_path / "m" / "thesis.tex").read_text() == "mine"
    assert not (tmp_path / "m" / "tokenizer.json").exists()


def set_key(key, value):
    return lambda path: path.write_text(json.dumps({**json.loads(path.read_text()), key: value}))


@pytest.mark.parametrize("construction", ["exact", "textbook"])
@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged weights"),
        ("model.safetensors", lambda p: p.write_bytes(p.read_bytes()[:-4] + b"\xff" * 4), "NaN"),
        ("model.safetensors", Path.unlink, "cannot read"),
        ("config.json", lambda p: p.write_text("{"), "damaged JSON"),
        ("config.json", lambda p: p.write_text("{}"), "config.json says|is missing"),
        ("config.json", set_key("vocab_size", 3), "has shape"),
        ("tallyformer.json", lambda p: p.write_text("[]"), "damaged"),
        ("tallyformer.json", set_key("format_version", 3), "upgrade"),
        ("tallyformer.json", set_key("bos", 99), "does not fit"),
        ("tallyformer.json", set_key("rule", {"accept": -1, "reject": 0}), "does not fit"),
        ("tallyformer.json", set_key("dtype", "int8"), "damaged"),
    ],
)
def test_a_damaged_folder_gets_one_message(construction, file, damage, message, tmp_path):
    compiled("dyck1", construction=construction).save(tmp_path / "m")
    damage(tmp_path / "m" / file)
    with pytest.raises(TallyformerError, match=message) as refusal:
        tallyformer.load(tmp_path / "m")
    assert file in str(refusal.value)


def test_the_current_folder_is_never_replaced(tmp_path, monkeypatch):
    compiled("dyck1").save(tmp_path / "m")
    monkeypatch.chdir(tmp_path / "m")
    with pytest.raises(TallyformerError, match="work from outside it"):
        compiled("majority").save(".")
    assert tallyformer.load(".").accepts("()")

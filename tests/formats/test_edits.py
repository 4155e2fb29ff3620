"""The guarantee cannot outlive what it rests on, and Python says when there is none."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

import tallyformer
from tallyformer import TallyformerWarning
from tallyformer.core.guarantee import Guarantee
from tests.packaged import compiled

STORED = Path(__file__).parent / "version1"


def edit(path, keys, change):
    """Set, or change by a function, what a dotted path names in a JSON file."""
    content = json.loads(path.read_text("utf-8")) if path.exists() else {}
    *route, last = keys.split(".")
    holder = content
    for key in route:
        holder = holder[key]
    holder[last] = change(holder[last]) if callable(change) else change
    path.write_text(json.dumps(content))


@pytest.fixture(params=[1, 2])
def folder(request, tmp_path):
    """`odd` over one symbol, in each version of the format."""
    if request.param == 1:
        shutil.copytree(STORED / "exact", tmp_path / "m")
    else:
        tallyformer.compile(tallyformer.parse('alphabet "a"\nx = odd')).save(tmp_path / "m")
    return tmp_path / "m"


@pytest.mark.parametrize(
    ("file", "keys", "change"),
    [
        ("tallyformer", "alphabet.symbols", ["b"]),
        ("tallyformer", "alphabet.closed", False),
        ("tallyformer", "bos", 0),
        ("tallyformer", "rule", {"accept": 6, "reject": 5}),
        ("tallyformer", "rule", {"end": 5, "reject": 6}),
        ("tallyformer", "source", 'alphabet "a"\nx = !odd\n'),
        ("tallyformer", "source", 'alphabet "a"\nx = odd && !mod(200, 199)\n'),
        ("tallyformer", "source", "no program"),
        ("tallyformer", "guarantee.float32.any_order", lambda n: n + 1),
        ("tallyformer", "guarantee.bfloat16.sum_first", 10**9),
        ("tallyformer", "guarantee.runtime", lambda n: n + 1),
        ("tallyformer", "construction", "textbook"),
        ("config", "rms_norm_eps", 0.5),
        ("config", "rope_theta", 2.0),
        ("config", "rope_scaling", {"rope_type": "linear", "factor": 2.0}),
        ("config", "rope_parameters.partial_rotary_factor", 0.5),
        ("config", "tie_word_embeddings", True),
        ("config", "attention_bias", True),
        ("config", "is_causal", False),
        ("config", "num_key_value_heads", 1),
        ("config", "model_type", "gemma"),
        ("config", "dtype", "float16"),
        ("config", "torch_dtype", "float16"),
        ("config", "quantization_config", {"load_in_8bit": True}),
        ("generation_config", "suppress_tokens", [5]),
        ("generation_config", "eos_token_id", 0),
        ("tokenizer", "model.vocab.a", 1),
        ("tokenizer", "post_processor", None),
        ("tokenizer", "truncation", {"max_length": 2}),
        ("tokenizer", "added_tokens", [{"id": 7, "content": "aa", "special": False}]),
        ("tokenizer_config", "add_bos_token", False),
        ("tokenizer_config", "pad_token", "a"),
        ("special_tokens_map", "bos_token", "a"),
        ("added_tokens", "aa", 7),
        ("adapter_config", "peft_type", "LORA"),
    ],
)
def test_an_edit_drops_the_guarantee(folder, file, keys, change):
    edit(folder / f"{file}.json", keys, change)
    model = tallyformer.load(folder)
    assert model.notes.edited and model.guarantee == Guarantee()


def test_edited_weights_stay_without_a_guarantee_when_saved_again(folder, tmp_path):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\x01\x00\x80\x3f")
    tallyformer.load(folder).save(tmp_path / "again")
    assert tallyformer.load(tmp_path / "again").guarantee == Guarantee()
    assert "no length is proved" in (tmp_path / "again" / "README.md").read_text("utf-8")


def test_removing_what_transformers_4_reads_drops_the_guarantee(tmp_path):
    compiled("aa-star").save(tmp_path / "m")
    config = json.loads((path := tmp_path / "m" / "config.json").read_text())
    del config["rope_theta"], config["rope_scaling"]
    path.write_text(json.dumps(config))
    assert tallyformer.load(tmp_path / "m").notes.edited


def test_a_missing_tokenizer_drops_the_guarantee(folder):
    (folder / "tokenizer_config.json").unlink()
    assert tallyformer.load(folder).notes.edited


def test_harmless_changes_keep_the_guarantee(folder, tmp_path):
    before = tallyformer.load(folder).guarantee
    edit(folder / "config.json", "use_cache", False)
    edit(folder / "tokenizer_config.json", "padding_side", "left")
    (folder / "README.md").write_text("Mine.")
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_text("utf-8")), sort_keys=True, indent="\t")
        text = "\ufeff" + text.replace(": 1.0,", ": 1,").replace("\n", "\r\n")
        path.write_bytes(text.encode())
    tallyformer.load(folder).save(tmp_path / "again")
    assert before.runtime and tallyformer.load(tmp_path / "again").guarantee == before


def test_version_1_keeps_the_guarantee_that_it_had():
    stated = json.loads((STORED / "exact" / "tallyformer.json").read_text())["guarantee"]
    guarantee = tallyformer.load(STORED / "exact").guarantee
    assert vars(guarantee.bfloat16) == stated["bfloat16"] and guarantee.runtime == 2**32


def with_estimate(length):
    model = compiled("dyck1", construction="textbook")
    return tallyformer.Model(model.acceptor, replace(model.notes, estimate=length))


def messages(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    ours = [each for each in caught if each.category is TallyformerWarning]
    assert all(each.filename == __file__ for each in ours)
    return [str(each.message) for each in ours]


def test_the_estimate_is_stored_shown_and_dropped(cli, tmp_path):
    with_estimate(1234).save("m")
    assert tallyformer.load("m").estimate == 1234
    assert json.loads(cli("info", "m", "--json")[1])["estimate"] == 1234
    for text in (cli("info", "m")[1], Path("m/README.md").read_text("utf-8")):
        assert "an estimate, not proved: right to 1,234 symbols" in text
    edit(tmp_path / "m" / "config.json", "causal", False)
    assert tallyformer.load("m").estimate is None


def test_a_word_past_the_estimate_gets_a_warning_with_the_length():
    model = with_estimate(4)
    assert len(messages(lambda: model.accepts("(())"))) == 1
    [past] = messages(lambda: model.accepts_batch(["(())", "(()))", "((()))"]))
    assert past.startswith("word 2 is past the 4 symbols estimated, not proved")


@pytest.mark.parametrize(
    "use",
    [
        lambda model: [model.accepts(word) for word in ("()", "(", "")],
        lambda model: (model.accepts_batch(["()"]), model.accepts_batch(["("])),
        lambda model: list(model.generate(count=3, seed=0)),
        lambda model: model.activations("()"),
        lambda model: model.forward("()"),
        lambda model: tallyformer.trace(model, "()"),
        lambda model: model.to_torch(),
        lambda model: model.export("m.onnx", to="onnx"),
        lambda model: model.export("m.gguf", to="gguf"),
    ],
)
def test_python_warns_once_of_a_model_without_a_proved_length(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    intact = compiled("dyck1-lm")
    assert messages(lambda: use(intact)) == []
    intact.save("m")
    edit(tmp_path / "m" / "tallyformer.json", "guarantee.runtime", 5)
    [message] = messages(lambda: use(tallyformer.load("m")))
    assert message.startswith("no length is proved for this model")


def test_gguf_warns_where_only_kernels_that_sum_first_are_covered(tmp_path):
    model = compiled("dyck1")
    lengths = replace(model.guarantee.float32, any_order=None)
    notes = replace(model.notes, guarantee=replace(model.guarantee, float32=lengths))
    with pytest.warns(TallyformerWarning, match="no length is proved .* in llama.cpp"):
        tallyformer.Model(model.acceptor, notes).export(tmp_path / "m.gguf", to="gguf")

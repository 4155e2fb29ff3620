"""Whatever a config.json says, we give the logits of `transformers`, or refuse."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers

import tallyformer
from tallyformer import TallyformerError
from tallyformer.formats.importers import config
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, random_model

SETS = {"tokens": TOKENS, "readout": "sets"}
WORD = "abbabaaabab"
OTHER_KEYS = [
    *("is_causal", "sliding_window", "layer_types", "head_dim", "attention_chunk_size"),
    *("rope_theta", "rotary_pct", "partial_rotary_factor", "attention_bias", "num_hidden_layers"),
    *("original_max_position_embeddings", "transformers_weights", "attn_implementation"),
    *("max_position_embeddings", "use_sliding_window", "rotary_emb_base"),
]
VALUES = [None, 0, 1, 2, 0.5, True, False, "relu", [], {}]


def changes(stored, rng, every_harmless_key):
    """Yield settings with one key dropped or changed. That includes each key of RoPE's."""
    for key in [*stored, *OTHER_KEYS]:
        yield {name: value for name, value in stored.items() if name != key}
        own = stored.get(key)
        near = [not own] if isinstance(own, bool) else [own * 2] if isinstance(own, float) else []
        yield from (stored | {key: value} for value in [*near, None, *rng.sample(VALUES[1:], 2)])
    for key in sorted(config._HARMLESS - stored.keys()) if every_harmless_key else ():
        yield stored | {key: rng.choice([2, True])}
    for key in sorted(config._ROPE_PARAMETERS) if "rope_parameters" in stored else ():
        rope = stored["rope_parameters"] | {key: rng.choice([0.5, 3.0])}
        yield stored | {rng.choice(["rope_parameters", "rope_scaling"]): rope}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_changed_key_is_followed_or_refused(family, tmp_path):
    random_model(tmp_path, family)
    path, followed = tmp_path / "config.json", 0
    for settings in changes(json.loads(path.read_text()), random.Random(0), family in FAMILIES[:2]):
        path.write_text(json.dumps(settings))
        try:
            ours = tallyformer.load(tmp_path, **SETS)
            logits = ours.forward(WORD).logits
        except TallyformerError:
            continue
        try:
            module = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
            theirs = logits_of(module, ours.tokens(WORD))
        except Exception:  # it takes no such value, so there is no other model
            continue
        assert np.allclose(logits, theirs, atol=2e-4), settings
        followed += 1
    assert followed > 30


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("transformers_weights", "other.safetensors"),
        ("configuration_files", ["config.4.0.0.json"]),
        ("is_causal", None),
        ("is_causal", 0),
        ("a_later_feature", 3),
    ],
)
def test_verify_refuses_a_key_by_name(key, value, tmp_path):
    random_model(tmp_path, "GPT2")
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    with pytest.raises(TallyformerError, match=f"`{key}`"):
        tallyformer.verify(tmp_path, "regex:[ab]*", length=(0, 3), **SETS)


@pytest.mark.parametrize("settings", [{"scale_attn_weights": False}, {}])
def test_weights_are_read_as_they_were_stored(settings, tmp_path):
    module = random_model(tmp_path, "GPT2", scale_attn_by_inverse_layer_idx=True, **settings)
    stored = module.transformer.h[1].attn.c_attn.weight.detach().numpy()
    ours = tallyformer.load(tmp_path, **SETS).weights["block1.query.weight"]
    assert np.array_equal(ours, stored[:, :8].T)


def test_one_token_may_be_both_the_start_and_the_end(tmp_path):
    random_model(tmp_path, "GPT2", vocab_size=3, bos_token_id=2, eos_token_id=2)
    for marker in ("</s>", "<s>", "<|endoftext|>"):
        model = tallyformer.load(tmp_path, tokens=f"a b {marker}", readout="sets")
        assert model.tokens("ab") == [2, 0, 1] and model.acceptor.rule.end == 2
    bare = tallyformer.load(tmp_path, tokens="a b </s>", readout="sets", prepend="")
    assert bare.tokens("ab") == [0, 1]


def test_classes_whose_names_do_not_say_which_accepts_are_refused(tmp_path):
    random_model(tmp_path, "GPT2", "ForSequenceClassification", id2label={0: "even", 1: "odd"})
    with pytest.raises(TallyformerError, match=r"do not say which accepts.*--accept"):
        tallyformer.load(tmp_path, tokens=TOKENS)
    assert tallyformer.load(tmp_path, tokens=TOKENS, accept="even").acceptor.rule.accept == 0


def test_a_classifier_may_give_only_the_number_of_its_classes(tmp_path):
    random_model(tmp_path, "GPT2", "ForSequenceClassification", num_labels=3)
    path = tmp_path / "config.json"
    stored = json.loads(path.read_text())
    del stored["id2label"], stored["label2id"]
    path.write_text(json.dumps(stored | {"num_labels": 3}))
    model = tallyformer.load(tmp_path, tokens=TOKENS, accept="2", reject="0")
    assert model.forward("ab").logits.shape[1] == 3


@pytest.mark.parametrize(("family", "part"), [("Mistral", "window"), ("Qwen3", "norms of queries")])
def test_translate_refuses_by_name_what_it_lacks(family, part, tmp_path):
    random_model(tmp_path, family)
    with pytest.raises(TallyformerError, match=f"{part}.*`translate` cannot take"):
        tallyformer.translate(tallyformer.load(tmp_path, **SETS))


@pytest.mark.parametrize("family", FAMILIES)
def test_onnx_has_every_part(family, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    module = random_model(tmp_path / "m", family)
    model = tallyformer.load(tmp_path / "m", **SETS)
    model.export(tmp_path / "m.onnx", to="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    [logits] = session.run(None, {"input_ids": np.array([model.tokens(WORD)])})
    assert np.allclose(logits[0], logits_of(module, model.tokens(WORD)), atol=2e-4)


def test_transformers_4_runs_the_model_that_version_5_saved(tmp_path):
    older = Path(__file__).parents[2] / "build" / "transformers4"
    if not older.is_dir():
        pytest.skip("scripts/test installs the older release")
    rope = {"rope_type": "default", "rope_theta": 2.0}
    module = random_model(tmp_path, "Llama", rope_parameters=rope)
    script = f"""
import numpy as np, transformers
from pathlib import Path
from tallyformer.formats.importers.conventions import Options
from tallyformer.trained.sources import Source
assert transformers.__version__.startswith("4")
options = Options(tokens={TOKENS!r}, readout="sets")
subject = Source(Path({str(tmp_path)!r}), options, range(9), "cpu").open("ab")
print(subject.logits(np.array([[2, 0, 1, 1, 0, 1]]))[0].tolist())
"""
    path = os.pathsep.join([str(older), *sys.path])
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}
    )
    assert np.allclose(json.loads(printed), logits_of(module, [2, 0, 1, 1, 0, 1]), atol=1e-4)

"""Hugging Face folders as our own models, against `transformers`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tallyformer
from tallyformer import TallyformerError
from tallyformer.transformer import dense
from tests.precision.networks import words_up_to
from tests.trained.checkpoints import TOKENS, logits_of, published, random_model, save_tokenizer

LLAMA3 = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 4.0}
LLAMA3 |= {"low_freq_factor": 0.2, "high_freq_factor": 1.0, "original_max_position_embeddings": 16}


@pytest.fixture(scope="module")
def gpt2_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    random_model(folder, "GPT2")
    return folder


@pytest.fixture
def gpt2(gpt2_folder, tmp_path):
    return Path(shutil.copytree(gpt2_folder, tmp_path / "gpt2"))


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("GPT2", {}),
        ("GPT2", {"activation_function": "gelu", "tie_word_embeddings": False, "n_inner": 5}),
        ("GPT2", {"activation_function": "relu", "scale_attn_weights": False}),
        ("GPT2", {"activation_function": "silu", "scale_attn_by_inverse_layer_idx": True}),
        ("Llama", {}),
        ("Llama", {"num_key_value_heads": 2, "tie_word_embeddings": True}),
        ("Llama", {"num_key_value_heads": 1, "attention_bias": True, "mlp_bias": True}),
        ("Llama", {"hidden_act": "gelu_pytorch_tanh", "rope_parameters": LLAMA3}),
        ("Llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 9.0}}),
        ("Mistral", {}),
        ("Mistral", {"sliding_window": None}),
        ("Qwen2", {}),
        ("Qwen2", {"use_sliding_window": True, "sliding_window": 2, "max_window_layers": 1}),
        ("Qwen3", {"attention_bias": True, "use_sliding_window": True, "sliding_window": 5}),
        ("GPTNeoX", {"num_hidden_layers": 2}),
        ("GPTNeoX", {"use_parallel_residual": False, "rotary_pct": 0.4, "attention_bias": False}),
        ("GPTNeoX", {"rotary_pct": 1.0, "tie_word_embeddings": True}),
    ],
)
def test_logits_match_transformers(family, settings, tmp_path):
    theirs = random_model(tmp_path, family, **settings)
    ours = tallyformer.load(tmp_path, tokens="<pad> b <s> <sep> </s> a", readout="sets")
    word = "abbabaaababbbabaab"
    tokens = [2, *({"a": 5, "b": 1}[symbol] for symbol in word)]
    assert ours.tokens(word) == tokens
    assert np.allclose(ours.forward(word).logits, logits_of(theirs, tokens), atol=1e-4)


@pytest.mark.parametrize(
    "edits",
    [
        {"rope_scaling": {"type": "linear", "factor": 2.0}, "rope_theta": 7.0},
        {"rope_parameters": LLAMA3, "original_max_position_embeddings": 8},
    ],
)
def test_of_two_rope_settings_the_same_one_wins_as_in_transformers(edits, tmp_path):
    kind = type(random_model(tmp_path, "Llama"))
    configure(tmp_path, **edits)
    ours, word = tallyformer.load(tmp_path, tokens=TOKENS, readout="sets"), "abbabaaababbbabaab"
    expected = logits_of(kind.from_pretrained(tmp_path), ours.tokens(word))
    assert np.allclose(ours.forward(word).logits, expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_shards_of_any_dtype_are_read(dtype, tmp_path):
    import torch

    theirs = random_model(tmp_path / "whole", "GPT2", activation_function="gelu")
    theirs.to(getattr(torch, dtype)).save_pretrained(tmp_path / "m", max_shard_size="1KB")
    ours = tallyformer.load(tmp_path / "m", tokens=TOKENS, readout="sets")
    error = abs(ours.forward("abb").logits - logits_of(theirs.double(), [2, 0, 1, 1])).max()
    assert error < (1e-12 if dtype == "float64" else 1e-4)


def test_each_read_out_decides_as_its_definition_says(tmp_path):
    theirs = random_model(tmp_path, "Llama", seed=25)

    def by_steps(word, allows, start=0):
        tokens = [2, *("ab.=".index(symbol) for symbol in word)]
        steps = zip(logits_of(theirs, tokens), [*tokens[1:], 4], strict=True)
        return all(allows(row, token) for row, token in list(steps)[start:])

    def by_verdict(word):
        last = logits_of(theirs, [2, *map("ab".index, word), 3])[-1]
        return last[1] > last[0]

    def is_likely(row, token):
        return np.exp(row[token]) / np.exp(row).sum() >= 0.1

    def by_answer(word):
        return "=" in word and by_steps(word, lambda r, t: r.argmax() == t, word.index("=") + 1)

    for options, symbols, expected in [
        ({"readout": "sets"}, "ab", lambda word: by_steps(word, lambda row, t: row[t] > 0)),
        ({"readout": "next", "threshold": 0.1}, "ab", lambda word: by_steps(word, is_likely)),
        ({"readout": "verdict", "accept": "b", "reject": "a"}, "ab", by_verdict),
        ({"readout": "answer"}, "ab=", by_answer),
    ]:
        ours, words = tallyformer.load(tmp_path, tokens=TOKENS, **options), words_up_to(3, symbols)
        answers = list(map(expected, words))
        assert set(answers) == {True, False}, options
        assert ours.accepts_batch(words).tolist() == answers
        assert [dense.accepts(ours.acceptor, ours.alphabet.encode(w)) for w in words] == answers


@pytest.mark.parametrize("labels", [1, 2])
def test_a_classifier_with_a_tokenizer_needs_no_options(labels, tmp_path):
    theirs = random_model(tmp_path, "GPT2", "ForSequenceClassification", 1, num_labels=labels)
    save_tokenizer(tmp_path, ["x", "y", "[CLS]", "[SEP]", "[EOS]", "[PAD]"], "[CLS] $A [SEP]")
    ours = tallyformer.load(tmp_path)
    assert ours.alphabet.symbols == ("x", "y")
    expected = logits_of(theirs, [2, 0, 1, 1, 3])
    assert np.allclose(ours.forward("xyy").logits[-1, -labels:], expected, atol=1e-4)
    assert ours.accepts("xyy") == (expected[-1] > (expected[0] if labels == 2 else 0))


def test_a_classifier_whose_padding_is_a_symbol_is_refused(tmp_path):
    random_model(tmp_path, "GPT2", "ForSequenceClassification")
    with pytest.raises(TallyformerError, match="pad_token_id, 5, is also a symbol"):
        tallyformer.load(tmp_path, tokens="a <pad> <s> <pad> </s> b")


@pytest.mark.parametrize("name", ["abab-star", "dyck1-lm"])
@pytest.mark.parametrize("clue", ["config", "tokenizer"])
def test_a_compiled_model_saved_again_by_transformers_opens(name, clue, tmp_path):
    transformers = pytest.importorskip("transformers")
    program = tallyformer.read_program(f"examples:{name}")
    tallyformer.compile(program).save(tmp_path / "ours")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "ours")
    if clue == "tokenizer":  # the config.json of format version 1 says nothing
        del theirs.config.tallyformer
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "ours")
        tokenizer.save_pretrained(tmp_path / "again")
    theirs.save_pretrained(tmp_path / "again")
    words = words_up_to(8, program.alphabet.symbols)
    verdicts = tallyformer.load(tmp_path / "again").accepts_batch(words)
    assert verdicts.tolist() == list(map(program.accepts, words))


def spoil(name, value):
    def change(folder):
        tensors = load_file(folder / "model.safetensors")
        tensors[name] = np.full_like(tensors.get(name, np.zeros(1, np.float32)), value)
        save_file(tensors, folder / "model.safetensors")

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"tokens": None, "readout": None}, r'(?s)--tokens "a b <s> .*--readout answer'),
        (None, {"tokens": "a b <s> </s>"}, "names 4 tokens, but the model has 6"),
        (None, {"tokens": "a a <s> </s> <pad> <pad>"}, 'names "a" twice'),
        (None, {"tokens": "a..e <s>"}, "needs a token </s>"),
        (None, {"threshold": 0.5}, "--threshold applies to --readout next"),
        (None, {"readout": "verdict"}, "--accept T --reject T"),
        (None, {}, "a word of 24 symbols is past the model's 24 positions"),
        (lambda f: configure(f, activation_function="mish"), {}, "activation_function is `mish`"),
        (lambda f: configure(f, model_type="mamba"), {}, "model_type is `mamba`"),
        (lambda f: configure(f, add_cross_attention=True), {}, "add_cross_attention"),
        (
            lambda f: configure(f, architectures=["GPT2ForQuestionAnswering"]),
            {},
            "a GPT2ForQuestionAnswering is neither",
        ),
        (lambda f: configure(f, n_head=3), {}, "config.json: damaged: n_head"),
        (lambda f: configure(f, auto_map={"AutoModel": "own.Model"}), {}, "remote code"),
        (
            lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"),
            {},
            "never unpickles",
        ),
        (spoil("v_head.weight", 1), {}, "the tensor v_head.weight is not supported"),
        (spoil("transformer.wte.weight", np.nan), {}, "infinite or NaN"),
        (spoil("transformer.h.0.attn.c_attn.bias", 1e30), {}, "the model gives NaN logits"),
        (
            lambda f: save_tokenizer(f, TOKENS.split()),
            {"tokens": None, "alphabet": "a ab"},
            'splits the symbol "ab" into 2 tokens',
        ),
    ],
)
def test_bad_input_gets_one_message(gpt2, change, options, message):
    if change:
        change(gpt2)
    with pytest.raises(TallyformerError, match=message):
        model = tallyformer.load(gpt2, **{"tokens": TOKENS, "readout": "sets", **options})
        model.accepts("a" * 23)
        model.accepts("a" * 24)


def test_an_imported_model_is_never_written_as_something_else(gpt2, tmp_path):
    model = tallyformer.load(gpt2, tokens=TOKENS, readout="sets")
    for call in (lambda: model.save(tmp_path / "m"), model.to_torch, model.generate):
        with pytest.raises(TallyformerError, match="made elsewhere"):
            call()


@pytest.mark.parametrize("activation", ["gelu", "gelu_new"])
def test_onnx_gives_the_same_logits(activation, gpt2, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    configure(gpt2, activation_function=activation)
    model = tallyformer.load(gpt2, tokens=TOKENS, readout="sets")
    model.export(tmp_path / "m.onnx", to="onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    [[logits]] = session.run(None, {"input_ids": [model.tokens("abba")]})
    assert np.allclose(logits, model.forward("abba").logits, atol=1e-4)


def test_run_and_trace_take_a_published_checkpoint(cli):
    options = published("dyck-depth-2"), "--tokens", TOKENS, "--readout", "sets"
    assert cli("run", *options, "aabb", "aaabbb", "") == (0, "accept\nreject\naccept\n", "")
    status, table, _ = cli("trace", *options, "aab")
    [allows] = [line for line in table.splitlines() if line.startswith("allows")]
    assert (status, " ".join(allows.split())) == (0, "allows {a </s>} {a b} {b} {a b}")


def test_a_trace_without_a_program_shows_the_logits(cli, gpt2):
    options = "--tokens", "<b> & <s> <sep> y n", "--readout", "verdict", "--accept", "y"
    options += "--reject", "n", "--alphabet", "<b> &"
    assert cli("trace", gpt2, "<b> &", *options, "--html", "t.html")[0] == 0
    page = Path("t.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page and "logit accept" in page
    facts = json.loads(cli("trace", gpt2, "<b> &", *options, "--json")[1])
    assert facts["tokens"] == [2, 0, 1, 3] and np.shape(facts["logits"]) == (4, 6)

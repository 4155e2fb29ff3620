"""Each export, in the real tool that it is for."""

import contextlib
import http.client
import json
import random
import shutil
import socket
import subprocess
import time
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import tallyformer
from tallyformer import TallyformerError, examples
from tallyformer.transformer.weights import map_arrays
from tests.oracle import hard_words, meaning
from tests.packaged import compiled
from tests.random_programs import EVERYTHING, SYMBOLS, TEXTBOOK, random_program


def in_onnx(model, path):
    model.export(path, to="onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda tokens: session.run(["logits"], {"input_ids": np.array(tokens, np.int64)})[0]


def in_torch(model, _):
    module = model.to_torch()
    assert isinstance(module, torch.nn.Module)
    return lambda tokens: module(torch.tensor(tokens)).detach().numpy()


@pytest.mark.parametrize("runner", [in_onnx, in_torch])
@pytest.mark.parametrize("seed", range(8))
def test_random_programs_give_the_verdict_on_every_prefix(runner, seed, tmp_path):
    exact = seed % 2 == 0
    program = random_program(seed, 1 + seed % 3, EVERYTHING if exact else TEXTBOOK)
    options = {} if exact else {"construction": "textbook", "bos": seed % 4 == 1}
    model = tallyformer.compile(program, dtype="float64" if seed > 5 else "float32", **options)
    run = runner(model, tmp_path / "m.onnx")
    for words in (hard_words(random.Random(seed), SYMBOLS, 45), [["a"]]):
        top = run([model.tokens(word) for word in words]).argmax(-1)[:, -len(words[0]) :]
        expected = [program.evaluate(word)["verdict"] for word in words]
        assert (top == model.acceptor.rule.accept).tolist() == expected


@pytest.mark.parametrize("runner", [in_onnx, in_torch])
@pytest.mark.parametrize("construction", ["exact", "textbook"])
def test_any_weights_give_the_dense_passs_logits(runner, construction, tmp_path):
    acceptor, rng = (
        compiled("abab-star", construction=construction).acceptor,
        np.random.default_rng(0),
    )
    weights = map_arrays(acceptor.transformer, lambda x: rng.standard_normal(x.shape, x.dtype) / 3)
    model = tallyformer.Model(replace(acceptor, transformer=weights))
    [logits] = runner(model, tmp_path / "m.onnx")([model.tokens("abbabaa")])
    np.testing.assert_allclose(logits, model.forward("abbabaa").logits, atol=1e-4)


LOOKUPS = """alphabet "a".."d"
calm = !"a" since "b"
output "x" = #[prev(here) && calm] > 1
output "a" = calm && #[here] > 2
output "z" = true"""


def test_onnx_has_the_heads_for_here_and_since(tmp_path):
    model, rng = tallyformer.compile(tallyformer.parse(LOOKUPS)), random.Random(0)
    words = [rng.choices("abcd", k=30) for _ in range(6)]
    top = in_onnx(model, tmp_path / "m.onnx")(list(map(model.tokens, words))).argmax(-1)
    names = dict(zip(model.acceptor.rule.tokens, model.acceptor.rule.names, strict=True))
    assert [[names[k] for k in row] for row in top.tolist()] == list(
        map(model.program.prefixes, words)
    )
    assert len(np.unique(top)) == 3


def test_onnx_runs_a_smooth_model(tmp_path):
    model = compiled("tomita4", construction="smooth", length=12, rotate=0)
    words = ["100100010010", "010011001001"]
    top = in_onnx(model, tmp_path / "m.onnx")(list(map(model.tokens, words))).argmax(-1)
    assert (top == model.acceptor.rule.accept).tolist() == list(map(model.program.prefixes, words))


def test_a_million_tokens_fit_in_onnx(tmp_path):
    model = compiled("dyck1")
    word = "(" * 499_999 + ")" * 500_000 + "("
    top = in_onnx(model, tmp_path / "m.onnx")([model.tokens(word)])[0].argmax(-1)
    assert np.flatnonzero(top == model.acceptor.rule.accept).tolist() == [0, 999_998]


def llama_cpp(model, path, prompt, samples):
    """The words that ended by themselves. The server is used as `llama-completion` can exit
    before it has printed everything."""
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not installed")
    model.export(path, to="gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", path, "--host", "127.0.0.1", "--port", str(port), "-t", "1"]
    exact = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]

    def ask(route, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
            link.request("POST" if body else "GET", route, body and json.dumps(body))
            return json.load(link.getresponse())

    with subprocess.Popen([*command, *exact]) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(ConnectionError):
                    if ask("/health").get("status") == "ok":
                        break
                time.sleep(0.1)
            request = {"prompt": prompt, "n_predict": 400}
            replies = [ask("/completion", {**request, "seed": seed}) for seed in range(samples)]
        finally:
            server.kill()
    return [model.alphabet.split(prompt + r["content"]) for r in replies if r["stop_type"] == "eos"]


@pytest.mark.parametrize(("name", "prompt"), [("dyck1", "((("), ("dyck-2-3", "(0 (1")])
def test_llama_cpp_generates_balanced_brackets(name, prompt, tmp_path):
    words = llama_cpp(compiled(f"{name}-lm"), tmp_path / "m.gguf", prompt, 20)
    assert len(words) >= 10 and all(map(compiled(name).program.accepts, words))


@pytest.mark.filterwarnings("ignore:no length is proved")
@pytest.mark.parametrize("construction", ["exact", "smooth"])
def test_llama_cpp_tells_positions(construction, tmp_path):
    text = 'x = mod(5, 0) || !prev("a", 3)\nmore = #[true] < 60\n'
    text += 'next "a" = x && more\nnext "b" = !x && more\nnext end = !more'
    model = tallyformer.compile(tallyformer.parse(text), construction=construction)
    assert llama_cpp(model, tmp_path / "m.gguf", "a", 1) == list(model.generate())


def test_llama_cpp_has_the_heads_for_here_and_since(tmp_path):
    text = examples.text("unique-copy").replace('"149"', '"11"')
    text = text.replace('copying = #["="] > 0', 'copying = "0".."11" since "="')
    model = tallyformer.compile(tallyformer.parse(text))
    prompt = "7 10 2 9 0 11 5 ="
    assert llama_cpp(model, tmp_path / "m.gguf", prompt, 1) == [f"{prompt} {prompt[:-2]}".split()]


def test_gguf_holds_the_weights_and_refuses_an_encoder(tmp_path):
    import gguf

    model = compiled("dyck1")
    model.export(tmp_path / "m.gguf", to="gguf")
    tensors = {each.name: each.data for each in gguf.GGUFReader(tmp_path / "m.gguf").tensors}
    assert np.array_equal(tensors["token_embd.weight"], model.acceptor.transformer.embedding)
    with pytest.raises(TallyformerError, match="exact construction"):
        compiled("dyck1", construction="textbook").export(tmp_path / "t.gguf", to="gguf")


def test_a_missing_extra_names_its_install_command(monkeypatch, tmp_path):
    model = compiled("dyck1")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(TallyformerError, match=r'pip install ".\[onnx\]".*: pip install onnx$'):
        model.export(tmp_path / "m.onnx", to="onnx")


def in_transformer_lens(model, folder):
    from transformer_lens.model_bridge import TransformerBridge

    model.save(folder)
    return TransformerBridge.boot_transformers(str(folder), device="cpu").requires_grad_(False)


def read_definitions(bridge, model, word, hooks):
    with bridge.hooks(fwd_hooks=hooks):
        logits, cache = bridge.run_with_cache(
            " ".join(word), names_filter=lambda name: "resid" in name
        )
    last = cache[f"blocks.{model.layers - 1}.hook_resid_post"][0, 1:]
    verdicts = logits[0, 1:].argmax(-1) == model.acceptor.rule.accept
    return {
        name: last[:, at.dimension].tolist() for name, at in model.directions.items()
    }, verdicts.tolist()


@pytest.mark.parametrize("seed", range(8))
def test_patching_any_named_boolean_does_what_the_logic_predicts(seed, tmp_path):
    program, rng = (
        random_program(seed, 1 + seed % 2, name_everything=seed % 4 < 2),
        random.Random(seed),
    )
    model = tallyformer.compile(program, faithful=True)
    bridge, word = in_transformer_lens(model, tmp_path / "m"), rng.choices(SYMBOLS, k=12)
    for name, place in model.directions.items():
        forced = [rng.random() < 0.5 for _ in word]

        def patch(residual, hook, place=place, forced=forced):
            residual[0, 1:, place.dimension] = torch.tensor(forced)
            return residual

        at = (
            f"blocks.{place.layer - 1}.hook_resid_post"
            if place.layer
            else "blocks.0.hook_resid_pre"
        )
        held, verdicts = read_definitions(bridge, model, word, [(at, patch)])
        value = meaning(word, {program.definitions[name]: forced})
        predicted = {
            k: [value(node, i) for i in range(12)] for k, node in program.definitions.items()
        }
        assert held == predicted and verdicts == predicted["verdict"]


def test_the_circuit_names_the_parts_that_compute_a_definition(tmp_path):
    text = 'up = #["a"] > #["b"]\nlate = prev(up, 2)\nx = #[late] > 1 && odd'
    model = tallyformer.compile(tallyformer.parse(text), faithful=True)
    assert [place.reads for place in model.directions.values()] == [(), ("up",), ("late",)]
    bridge, word = in_transformer_lens(model, tmp_path / "m"), "baaabbbaaaab"
    intact, _ = read_definitions(bridge, model, word, [])

    def silenced(kind, parts):
        def hook_for(block):
            def silence(x, hook):
                x[:, :, [k for layer, k in parts if layer == block]] = 0
                return x

            return f"blocks.{block}.{kind}", silence

        return read_definitions(bridge, model, word, [hook_for(k) for k in range(model.layers)])[0]

    for name, place in model.directions.items():
        for kind, parts in (("attn.hook_z", place.heads), ("mlp.hook_post", place.neurons)):
            assert parts and all(silenced(kind, [part])[name] != intact[name] for part in parts)
    others = model.directions["late"].neurons + model.directions["x"].neurons
    assert silenced("mlp.hook_post", others)["up"] == intact["up"]

"""The smooth construction: right on random programs, really reading what it stores, and sturdy."""

import json
import random
import warnings

import numpy as np
import pytest
import torch
import transformers

import tallyformer
from tallyformer import TallyformerError, parse
from tests.oracle import hard_words, meaning
from tests.packaged import LANGUAGES, compiled, example
from tests.random_programs import EVERYTHING, random_program
from tests.thresholds import threshold_words


def smooth(program, **options):
    return tallyformer.compile(program, construction="smooth", **options)


def stock(model, folder, **options):
    model.save(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def task(program, model, words):
    """Token ids, and the right token after each prefix, by the oracle."""
    rule, verdict = model.acceptor.rule, [*program.definitions.values()][-1]
    values = [[meaning(word)(verdict, -1), *program.prefixes(word)[1:]] for word in words]
    tokens = torch.tensor([model.tokens(word) for word in words])
    return tokens, torch.tensor(np.where(values, rule.accept, rule.reject))


def long_words(program, seed):
    rng, symbols = random.Random(seed), program.alphabet.symbols
    words = threshold_words(program, seed, 64) + hard_words(rng, symbols, 64)
    return [(word * 64)[:64] for word in words]


@pytest.mark.parametrize("seed", range(8))
def test_every_subformula_of_a_random_program_at_every_position(seed):
    program = random_program(seed, depth=1 + seed % 3, name_everything=seed % 4 > 0)
    model = smooth(program, length=24, rotate=seed if seed % 2 else None)
    for word in threshold_words(program, seed, 24):
        value, held = meaning(word), model.activations(word)
        for name, node in program.definitions.items():
            expected = [1 if value(node, i) else -1 for i in range(len(word))]
            np.testing.assert_allclose(held[name], expected, atol=0.05, err_msg=name)
        assert model.prefixes(word) == program.prefixes(word)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_random_programs_that_name_their_counts(seed):
    program = random_program(seed, depth=2, forms=(*EVERYTHING, "named counts"))
    model = smooth(program, length=16, rotate=seed)
    counts = [name for name, place in model.directions.items() if place.encoding == "mean"]
    assert counts
    for word in threshold_words(program, seed, 16):
        value, held = meaning(word), model.activations(word)
        for name in counts:
            expected = [value(program.definitions[name], i) for i in range(len(word))]
            np.testing.assert_allclose(held[name] * range(2, len(word) + 2), expected, atol=0.1)
        assert model.prefixes(word) == program.prefixes(word)


@pytest.mark.parametrize("name", ["anbncn-lm", "dyck-tagging", "parity-chain", "first-lm"])
def test_next_symbols_and_outputs(name):
    program = example(name)
    model = smooth(program, length=16, rotate=0)
    for word in tallyformer.sample(program, count=6, length=(0, 16), seed=0).words:
        assert model.prefixes(word) == program.prefixes(word)


PATCHED = """
alphabet "a" "b"
is_a  = "a"
seen  = #[is_a]
lead  = 2*seen - #["b"] - 1
best  = max(lead, #[odd])
ahead_by_two = lead >= 2
often = #[ahead_by_two] > #["b"]
verdict = (often <-> prev(is_a)) && best > 2
"""


@pytest.mark.parametrize("name", ["is_a", "seen", "lead", "best", "ahead_by_two", "often"])
def test_patching_a_definition_changes_the_rest_as_the_logic_predicts(name, tmp_path):
    program = parse(PATCHED)
    model = smooth(program, length=16, rotate=3)
    net, place, node = stock(model, tmp_path), model.directions[name], program.definitions[name]
    vector, rng, changed = torch.tensor(place.vector), random.Random(0), 0
    site = net.model.layers[place.layer - 1] if place.layer else net.model.embed_tokens
    for _ in range(12):
        word, donor = (rng.choices("ab", [rng.random(), 0.4], k=16) for _ in range(2))
        given = torch.tensor(model.forward(donor).residuals[place.layer]) @ vector
        hook = site.register_forward_hook(
            lambda _, __, x, given=given: x + (given - x @ vector)[..., None] * vector
        )
        tokens = net(torch.tensor([model.tokens(word)])).logits[0, 1:].argmax(-1)
        hook.remove()
        value = meaning(word, {node: [meaning(donor)(node, i) for i in range(16)]})
        predicted = [value(program.definitions["verdict"], i) for i in range(16)]
        assert (tokens == model.acceptor.rule.accept).tolist() == predicted
        changed += predicted != program.prefixes(word)[1:]
    assert changed


def test_a_count_is_stored_over_the_places_so_far():
    model = smooth(parse('n = 2*#["a"] - #["b"] + 1\nn > 0'), rotate=0)
    np.testing.assert_allclose(model.activations("abb")["n"], [3 / 2, 2 / 3, 1 / 4], rtol=1e-3)


@pytest.mark.parametrize("name", [x for x in LANGUAGES if not x.endswith("-lm")][::5])
def test_packaged_recognisers_in_transformers(name, tmp_path):
    program, model = example(name), compiled(name, construction="smooth", rotate=0)
    tokens, answers = task(program, model, long_words(program, 0))
    assert torch.equal(stock(model, tmp_path)(tokens).logits.argmax(-1), answers)


@pytest.fixture(scope="module")
def dyck():
    return compiled("dyck1", construction="smooth", rotate=7)


@pytest.mark.parametrize("name", ["dyck1", "tower"])
@torch.no_grad()
def test_ordinary_sizes_in_float16_and_under_noise(name, dyck, tmp_path):
    program = example(name)
    model = dyck if name == "dyck1" else smooth(program, rotate=7)
    words = long_words(program, 1)
    tokens, answers = task(program, model, words)
    assert "float16" in model.tested.dtypes and model.tested.noise >= 5e-4
    half = stock(model, tmp_path, dtype=torch.float16)
    assert torch.equal(half(tokens).logits.argmax(-1), answers)

    net = stock(model, tmp_path)
    streams = net(tokens, output_hidden_states=True).hidden_states
    assert max(x.abs().max() for x in net.parameters()) <= 128
    assert max(x.abs().max() for x in streams) <= 8
    assert (net.model.embed_tokens.weight != 0).all()
    for definition, place in model.directions.items():
        if place.encoding == "sign":  # a probe by least squares, on raw activations
            x = streams[place.layer][:, 1:].flatten(0, 1).numpy()
            y = np.concatenate([program.evaluate(word)[definition] for word in words])
            seen = np.random.default_rng(0).random(len(y)) < 0.7
            probe = np.linalg.lstsq(x[seen], 2.0 * y[seen] - 1, rcond=1e-3)[0]
            assert np.array_equal(x[~seen] @ probe > 0, y[~seen]), definition

    torch.manual_seed(0)
    for layer in net.model.layers:
        layer.register_forward_hook(lambda _, __, x: x + model.tested.noise * torch.randn_like(x))
    assert torch.equal(net(tokens).logits.argmax(-1), answers)


def test_still_right_after_training(dyck, tmp_path):
    net, words = stock(dyck, tmp_path), long_words(dyck.program, 2)
    tokens, answers = task(dyck.program, dyck, words)
    optimiser = torch.optim.AdamW(net.parameters(), lr=1e-4)
    for step in range(200):
        row = step % len(words)
        optimiser.zero_grad()
        logits = net(tokens[row, None]).logits[0]
        torch.nn.functional.cross_entropy(logits, answers[row]).backward()
        optimiser.step()
    assert torch.equal(net(tokens).logits.argmax(-1), answers)


def test_the_folder_keeps_vectors_and_the_test_until_it_is_edited(dyck, tmp_path):
    dyck.save(tmp_path)
    opened = tallyformer.load(tmp_path)
    assert opened.tested == dyck.tested and opened.guarantee.runtime is None
    vectors = np.array([place.vector for place in opened.directions.values()])
    np.testing.assert_array_equal(vectors, [place.vector for place in dyck.directions.values()])
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-6)

    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.1}))
    assert tallyformer.load(tmp_path).tested is None


def test_an_axis_is_a_vector_too():
    place = compiled("dyck1").directions["dipped"]
    assert np.flatnonzero(place.vector).tolist() == [place.dimension]


def test_it_warns_past_its_length_only(dyck):
    with warnings.catch_warnings(action="error"):
        assert dyck.accepts("()" * 32)
    with pytest.warns(UserWarning, match="64"):
        dyck.accepts("()" * 33)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ('"a" since "b"', {}, "no `since`"),
        ('alphabet "a" "b"\n#[here] > 1', {}, "no `here`"),
        (example("tower").source, {"dtype": "bfloat16", "rotate": 0}, "fails its test in bfloat16"),
        ('10000000000 * #["a"] > #["b"]', {}, "cannot hold a comparison"),
        (f'#["a"] > {10**400}', {}, "too large for any float"),
        ('"a"', {"length": 0}, "from 1 to"),
        ('"a"', {"rotate": -1}, "`rotate` is an integer"),
        ('"a"', {"bos": False}, "needs BOS"),
    ],
    ids=range(8),
)
def test_refusals(source, options, message):
    with pytest.raises(TallyformerError, match=message):
        smooth(parse(source), **options)


def test_the_command(cli):
    options = "--construction", "smooth", "--length", 8, "--rotate", 0
    status, output, _ = cli("compile", "examples:dyck1", *options, "-o", "model", "--show")
    assert status == 0 and "tested to length 8" in output and "erases q1" in output
    assert cli("run", "model", "(())")[::2] == (0, "")
    assert "built and tested" in cli("run", "model", "()" * 5)[2]
    assert json.loads(cli("info", "model", "--json")[1])["tested"]["length"] == 8
    assert cli("trace", "model", "())", "--html", "page.html")[0] == 0
    assert "only to the smooth" in cli("compile", "examples:dyck1", "--length", 8, "--show")[2]

import json
import random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tallyformer
from benchmarks.guarantee import STEEP, balanced, is_right
from tallyformer import TallyformerError, parse
from tallyformer.compiler import textbook
from tallyformer.temporal.semantics import table
from tests.agreement import assert_all_agree, assert_residuals_agree, assert_runtime_agrees
from tests.checkers import checked_compile
from tests.oracle import all_words, hard_words
from tests.random_programs import SYMBOLS, TEXTBOOK, random_program
from tests.thresholds import threshold_words

TOWER = tallyformer.read_program("examples:tower")


def stream(*columns):
    """A residual stream whose pair 0 is false, from the values of the other pairs by place."""
    return np.array(
        [np.concatenate([textbook.boolean_pair(False), *row]) for row in zip(*columns, strict=True)]
    )


def test_the_representations_have_zero_mean():
    assert textbook.boolean_pair(True).tolist() == [-1, 1]
    assert textbook.boolean_pair(False).tolist() == [1, -1]
    assert textbook.count_pair(3, 3).tolist() == [-0.75, 0.75]


def test_uniform_attention_counts():
    truths = [False, True, True, False, True]
    before = stream(map(textbook.boolean_pair, truths), np.zeros((5, 2)))
    after = textbook.apply(textbook.counting_attention(3, {2: 1}), before)
    counts = [textbook.count_pair(sum(truths[: i + 1]), i) for i in range(5)]
    np.testing.assert_allclose(after, stream(map(textbook.boolean_pair, truths), counts))


def test_gez_tests_the_sign_of_an_integer():
    for place in range(20):
        for numerator in range(-20, 21):
            sign = 1 if numerator >= 0 else -1
            assert textbook.gez(numerator / (place + 1), place) == pytest.approx(
                sign / 2 / (place + 1)
            )


@pytest.mark.parametrize("as_printed", [False, True])
def test_a_feed_forward_layer_tests_a_linear_constraint(as_printed):
    a, b, old = [0, 1, 1, 2, 2, 3], [0, 0, 1, 1, 2, 2], [0, 1, 0, 0, 1, 1]
    counts = [[textbook.count_pair(c, i) for i, c in enumerate(row)] for row in (a, b, [1] * 6)]
    layer = textbook.constraint_feed_forward(
        6,
        {5: textbook.Constraint({1: 2, 2: -3}, 1)},
        reciprocal=3,
        booleans=[0, 4],
        counts=[1, 2],
        as_printed=as_printed,
    )
    after = textbook.apply(
        layer, stream(*counts, map(textbook.boolean_pair, old), np.zeros((6, 2)))
    )
    holds = [2 * x - 3 * y + 1 >= 0 for x, y in zip(a, b, strict=True)]
    booleans = (map(textbook.boolean_pair, row) for row in (old, holds))
    np.testing.assert_allclose(
        after / after[:, :1], stream(*np.zeros((3, 6, 2)), *booleans), atol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"bos": False}, {"as_printed": True}])
def test_parallel_composition_simulates_both(options):
    shallow = parse('alphabet "a" "b"\n#["a" && odd] > 1')
    first, second = (textbook.simulate(each, **options) for each in (shallow, TOWER))
    both = textbook.parallel(first, second)
    assert len(both.transformer.blocks) == len(second.transformer.blocks) == 10
    words = list(all_words("ab", 5))
    assert textbook.simulates(both, shallow, words) and textbook.simulates(both, TOWER, words)
    assert not textbook.simulates(first, TOWER, words)


def test_the_simulation_check_notices_a_wrong_weight():
    simulation = textbook.simulate(TOWER)
    assert textbook.simulates(simulation, TOWER, ["abba"])
    simulation.transformer.blocks[0].attention.value.weight[:] *= -1
    assert not textbook.simulates(simulation, TOWER, ["abba"])


@pytest.mark.parametrize("seed", range(36))
def test_the_induction_simulates_random_programs(seed):
    program = random_program(seed, seed % 4, TEXTBOOK)
    words = threshold_words(program, seed, 30)
    bos = seed % 3 > 0
    assert textbook.simulates(textbook.simulate(program, bos=bos), program, words)
    model = checked_compile(program, words, construction="textbook", bos=bos)
    assert_all_agree(program, model, words, tolerance=1e-3)


def test_the_weights_run_in_a_stock_encoder_at_4096_tokens(tmp_path):
    model = tallyformer.compile(TOWER, construction="textbook")
    model.save(tmp_path / "m")
    config = json.loads((tmp_path / "m" / "config.json").read_text())
    sizes = (config[key] for key in ("d_model", "nhead", "dim_feedforward"))
    layer = torch.nn.TransformerEncoderLayer(*sizes, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, config["num_layers"], enable_nested_tensor=False)
    encoder.load_state_dict(load_file(tmp_path / "m" / "model.safetensors"))
    embedding = load_file(tmp_path / "m" / "embedding.safetensors")["embedding.weight"]
    mask = torch.nn.Transformer.generate_square_subsequent_mask(4097)
    simulation = textbook.simulate(TOWER)
    pairs = np.array(list(simulation.pairs.values()))
    for word in hard_words(random.Random(0), "ab", 4096)[:3]:
        with torch.no_grad():
            output = encoder.eval()(embedding[model.tokens(word)][None], mask, is_causal=True)[
                0
            ].numpy()
        assert_residuals_agree(TOWER, model, word, {10: output}, tolerance=1e-3)
        reference = table(TOWER, TOWER.alphabet.encode(word), simulation.pairs)
        assert abs(output[1:, 2 * pairs + 1].T - np.where(reference, 1, -1)).max() < 1e-3


@pytest.mark.parametrize("bos", [True, False])
def test_the_runtime_is_right_at_250000_tokens(bos):
    model = tallyformer.compile(TOWER, construction="textbook", bos=bos)
    for word in hard_words(random.Random(0), "ab", 250_000)[:4]:
        assert_runtime_agrees(TOWER, model, "".join(word), tolerance=1e-3)


@pytest.mark.parametrize(("text", "ratio"), STEEP.items())
def test_no_prefix_is_wrong_up_to_the_estimate(text, ratio):
    model = tallyformer.compile(parse(text), construction="textbook")
    estimate, rule = model.notes.estimate, model.acceptor.rule
    assert not estimate or is_right(model, balanced(*ratio, estimate))
    for word in balanced(*ratio, min(estimate, 2000)) if estimate else ():
        with torch.no_grad():
            [top] = model.to_torch()(torch.tensor([model.tokens(word)])).argmax(-1).tolist()
        [expected] = table(model.program, model.alphabet.encode(word), [model.program.formula])
        assert [token == rule.accept for token in top[1:]] == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_are_right_up_to_the_estimate(seed):
    program = random_program(seed, 1 + seed % 3, TEXTBOOK)
    model = tallyformer.compile(program, construction="textbook", bos=seed % 4 > 0)
    for word in (
        threshold_words(program, seed)[:2] + hard_words(random.Random(seed), SYMBOLS, 6)[:2]
    ):
        repeated = (word * model.notes.estimate)[: model.notes.estimate]
        assert_runtime_agrees(program, model, repeated, tolerance=1e-3)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ('1000000*#["a"] > 999999*#["b"]', "aaaabbbb"),
        ('1000*#["a"] >= 999*#["b"]', "a" * 4995 + "b" * 5000),
    ],
)
def test_words_that_rounding_spoils_are_past_the_estimate(text, word):
    narrow, wide = (
        tallyformer.compile(parse(text), construction="textbook", dtype=dtype)
        for dtype in ("float32", "float64")
    )
    assert narrow.notes.estimate < len(word) < wide.notes.estimate
    assert is_right(wide, [word])


def test_float32_breaks_the_construction_as_printed():
    printed = tallyformer.compile(TOWER, construction="printed")
    assert not tallyformer.trace(printed, "ab" * 4).disagreements
    assert tallyformer.trace(printed, "ab" * 500).disagreements
    mended = tallyformer.compile(TOWER, construction="textbook")
    assert not tallyformer.trace(mended, "ab" * 500).disagreements


def test_known_faults_of_similar_compilers():
    def verdicts(text, words):
        return (
            tallyformer.compile(parse(text), construction="textbook").accepts_batch(words).tolist()
        )

    assert verdicts("#[true] == 1000", ["a" * n for n in (999, 1000, 1001)]) == [0, 1, 0]
    assert verdicts('#[!"a"] == 0', ["", "aa", "ab"]) == [1, 1, 0]
    assert verdicts('#["1"] + 2*#["2"] + 3*#["3"] == 7', ["3211", "321"]) == [1, 0]
    assert verdicts('#["a"] - #["b"] < -2', ["bb", "bbb", "abbb"]) == [0, 1, 0]
    xor = " <-> ".join(f'#["a"] > {k}' for k in range(20))
    assert verdicts(xor, ["a" * n for n in range(21)]) == [n % 2 == 0 for n in range(21)]


def test_what_textbook_cannot_do_is_refused():
    with pytest.raises(TallyformerError, match=r"1:9: .*use the exact one"):
        tallyformer.compile(parse('true && prev("a")'), construction="textbook")
    with pytest.raises(TallyformerError, match="bfloat16"):
        tallyformer.compile(TOWER, construction="textbook", dtype="bfloat16")

"""The p-bit forward pass against the dense one, and what too few bits lose."""

from dataclasses import replace

import numpy as np
import pytest

from tallyformer import precision
from tallyformer.core.errors import TallyformerError
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Linear, PositionEmbedding
from tests.precision.networks import SHAPES, network, random_word, words_up_to


def with_attention(acceptor, **changes):
    model = acceptor.transformer
    blocks = tuple(b.having(replace(b.attention, **changes)) for b in model.blocks)
    return replace(acceptor, transformer=replace(model, blocks=blocks))


def constant(*values):
    return Linear(np.zeros((4, 4), np.float32), np.array(values, np.float32))


@pytest.mark.parametrize("shape", SHAPES)
def test_many_bits_give_the_dense_pass(shape):
    acceptor = network(1, **SHAPES[shape])
    word = random_word(9, 0)
    expected = dense.forward(acceptor.transformer, acceptor.tokens(acceptor.alphabet.encode(word)))
    logits = precision.activations(acceptor, word, bits=64)["logit"]
    assert np.allclose([list(map(float, row)) for row in logits], expected.logits, atol=1e-4)
    answers = [precision.accepts(acceptor, w, bits=64) for w in words_up_to(4)]
    assert answers == [dense.accepts(acceptor, acceptor.alphabet.encode(w)) for w in words_up_to(4)]
    assert set(answers) == {True, False}


@pytest.mark.parametrize("causal", [True, False])
def test_the_short_way_for_uniform_heads_changes_no_bit(causal):
    base = network(2, causal=causal)
    uniform = with_attention(base, query=constant(0, 0, 0, 0))
    equal_scores = with_attention(base, query=constant(1, 1, 1, 1), key=constant(1, 1, 1, 1))
    word = random_word(23, 0)
    short, long = (precision.activations(m, word, bits=10) for m in (uniform, equal_scores))
    assert short["block1_mixed"] == long["block1_mixed"]


def test_constant_precision_loses_uniform_attention():
    mean_of_ones = with_attention(
        network(0, layers=1), query=constant(0, 0, 0, 0), value=constant(1, 1, 1, 1)
    )

    def means(**options):
        rows = precision.activations(mean_of_ones, "a" * 300, **options)["block0_mixed"]
        return [float(row[0]) for row in rows]

    fixed, growing = means(bits=8), means(offset=1)
    assert fixed[15] == 1
    assert set(fixed[255:]) == {0}  # 1/256 is half the least positive float
    assert all(abs(mean - 1) < 0.01 for mean in growing)


def test_fewest_bits_and_least_offset_are_the_least_that_work():
    acceptor, words = network(3, layers=1, bos=True), words_up_to(4)
    answers = [dense.accepts(acceptor, acceptor.alphabet.encode(word)) for word in words]

    def right(**options):
        return [precision.accepts(acceptor, word, **options) for word in words] == answers

    bits, offset = precision.fewest_bits(acceptor, words), precision.least_offset(acceptor, words)
    assert [right(bits=p) for p in range(4, bits + 1, 2)] == [False] * (bits // 2 - 2) + [True]
    assert [right(offset=c) for c in range(1, offset + 1)] == [False] * (offset - 1) + [True]
    assert bits > 6


def test_many_bits_give_the_dense_pass_with_rope():
    turned, word = with_attention(network(0), rotary=np.ones(1, np.float32)), random_word(9, 0)
    logits = precision.activations(turned, word, bits=64)["logit"]
    expected = dense.forward(turned.transformer, turned.alphabet.encode(word)).logits
    assert np.allclose([list(map(float, row)) for row in logits], expected, atol=1e-4)
    uniform = with_attention(turned, key=constant(0, 0, 0, 0))
    for word in words_up_to(3):
        expected = dense.accepts(uniform, uniform.alphabet.encode(word))
        assert precision.accepts(uniform, word, bits=64) == expected


def test_bad_requests_name_their_cause():
    acceptor = network(0)
    waves = (PositionEmbedding("sinusoidal", np.ones((1, 4), np.float32)),)
    sinusoidal = replace(acceptor, transformer=replace(acceptor.transformer, positions=waves))
    broken = with_attention(acceptor, key=constant(np.nan, 0, 0, 0))
    for call, message in [
        (lambda: precision.accepts(acceptor, "ab"), "either `bits`"),
        (lambda: precision.accepts(acceptor, "ab", bits=8, offset=2), "either `bits`"),
        (lambda: precision.accepts(acceptor, "ab", offset=0), "offset is a whole number"),
        (lambda: precision.accepts(acceptor, "ab", bits=8, exp="log"), "no exp method"),
        (lambda: precision.accepts(acceptor, "ac", bits=8), "not in the alphabet"),
        (lambda: precision.accepts(acceptor, "a" * 9000, bits=8), "up to 8,192 symbols"),
        (lambda: precision.accepts("model", "ab", bits=8), "expected a model"),
        (lambda: precision.accepts(sinusoidal, "ab", bits=8), "`sinusoidal`"),
        (lambda: precision.accepts(broken, "ab", bits=8), "NaN"),
        (lambda: precision.fewest_bits(acceptor, "ab"), "list of words"),
    ]:
        with pytest.raises(TallyformerError, match=message):
            call()

import warnings
from dataclasses import replace

import numpy as np
import pytest

import tallyformer
from benchmarks.guarantee import (
    PROGRAMS,
    first_narrow_failure,
    hostile_sums,
    positions_are_right,
    proved_lengths,
    split_mean,
    stock_llama,
)
from tallyformer import TallyformerWarning, parse
from tallyformer.core.guarantee import Guarantee, ProvedLengths
from tallyformer.transformer import dense


def test_dyck1_is_proved_to_the_lengths_that_the_manual_derives():
    guarantee = tallyformer.compile(parse(PROGRAMS["dyck1"])).guarantee
    assert guarantee.float32 == guarantee.bfloat16 == ProvedLengths(8_388_607, 2708)
    assert guarantee.runtime == guarantee.float64.sum_first == 2**32


# Worked out by hand from the manual's inequalities. V and B are the values' bounds.
@pytest.mark.parametrize(
    ("text", "float32", "bfloat16"),
    [
        # V = 2000, B = 1001: (2²⁴ − 1001)/2000 = 8388.1; 85·169,001 < ⅞·2²⁴ < 86·171,001
        ('1000*#["a"] > #["b"] + 500', (8388, 84), (None, None)),
        # V = 6, B = 9: (2²⁴ − 9)/6 = 2,796,201.2; 1563·9381 < ⅞·(2²⁴ − 1563), but not 1564·9387
        ('3*#["a"] + 5 > 2*#["b"]', (2_796_201, 1562), (2_796_201, 1562)),
        # Also V = 2, B = 39,999, which sums first to 8,368,608; 360·40,717 < ⅞·2²⁴ < 361·40,719
        ('3*#["a"] + 5 > 2*#["b"] && #["a"] >= #["c"] + 20000', (2_796_201, 359), (None, None)),
        # An "a" at which p holds may add 2 + 3 + 1 + 1, so V = 14 and B = 1; 1024·14,323 < ⅞·2²⁴
        (
            'p = #["a"] > #["b"]\n2*#[p] + 3*#[!p && "c"] + #["a"] + #["a" || "b"] > #["c"]',
            (1_198_372, 1023),
            (1_198_372, 1023),
        ),
        # (⅞ − 5.6e − 2⁻¹⁷) / (5·2⁻²⁴·π), with e = 2⁻²⁴ and with e = 2⁻⁸
        ("odd", (934_553, 934_553), (911_189, 911_189)),
        # μ = sin(π/14) = 0.222521 and ω = 2π/7, which bind before the period of 2 does
        ("odd || mod(7, 3)", (727_828, 727_828), (646_055, 646_055)),
        # (7/16 − 16·(5.6e + 2⁻¹⁷)) / (5·2⁻²⁴·2π/3), which binds before the residue does
        ('prev("a", 3) && mod(7, 3)', (700_717, 700_717), (139_988, 139_988)),
        # The head binds one length, and the comparison the other
        ('#[prev("a")] > #["b"]', (700_717, 2708), (139_988, 2708)),
        # A test of existence binds nothing
        ('#["a" && #["b"] > 0] == 0', (2**32, 2**32), (2**32, 2**32)),
    ],
)
def test_the_stated_lengths_are_those_worked_out_by_hand(text, float32, bfloat16):
    guarantee = tallyformer.compile(parse(text)).guarantee
    assert (guarantee.float32, guarantee.bfloat16) == (
        ProvedLengths(*float32),
        ProvedLengths(*bfloat16),
    )


def test_the_runtimes_length_is_that_of_the_tightest_comparison():
    text = f'{2**40}*#["a"] > #["b"] && {2**30}*#["b"] > #["a"] && odd'
    assert tallyformer.compile(parse(text), dtype="float64").guarantee.runtime == 4095


def forward_on_runs(model, runs):
    """The dense pass on a word given as (token, repeats), by weighting each token in attention.

    That is right at the end of the word if no counted value changes within a run.
    """
    transformer = model.acceptor.transformer
    tokens, repeats = np.array([(model.acceptor.bos, 1), *runs]).T
    x = transformer.embedding[tokens]
    for block in transformer.blocks:
        values = dense.apply(block.attention.value, dense.normalise(block.norms[0], x))
        means = (values * repeats[:, None]).cumsum(axis=0) / repeats.cumsum()[:, None]
        x = x + dense.apply(block.attention.output, means.astype(x.dtype))
        x = x + dense.feed(block.feed_forward, dense.normalise(block.norms[1], x))
    return x[-1], dense.apply(transformer.unembedding, dense.normalise(transformer.final_norm, x))[
        -1
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bits_are_exact_at_the_smallest_means_of_the_longest_word(dtype):
    text = 'alphabet "a" "b" "c"\nlead = #["a"] > #["b"]\nled = #[lead] > 0\nany = #["b"] > 0'
    model, n = tallyformer.compile(parse(text), dtype=dtype), 2**32 - 2
    a, b, c = range(3)
    for runs, expected in [
        ([(c, n), (a, 1)], [1, 1, 0]),
        ([(c, n), (a, 1), (b, 1)], [0, 1, 1]),
        ([(c, n), (b, 1), (a, 1)], [0, 0, 1]),
    ]:
        residual, _ = forward_on_runs(model, runs)
        assert [residual[place.dimension] for place in model.directions.values()] == expected


def test_one_foreign_symbol_in_the_longest_word_makes_the_checkpoint_reject():
    model = tallyformer.compile(parse('alphabet "a"\ntrue'))
    for first, winner in ((model.alphabet.other, "<reject>"), (0, "<accept>")):
        _, logits = forward_on_runs(model, [(first, 1), (0, 2**32 - 1)])
        assert logits.argmax() == model.alphabet.special_ids[winner]


@pytest.mark.parametrize("size", [16, 256, 1000])
def test_a_kernel_that_splits_the_keys_keeps_every_sign_to_the_any_order_length(size):
    model = tallyformer.compile(parse(PROGRAMS["dyck1"]))
    for _, values in hostile_sums(model, [1101, model.guarantee.float32.any_order]):
        assert np.sign(split_mean(values, size)) == np.sign(values.sum())


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("bits", [6, 8])
def test_narrow_accumulators_fail_only_past_the_bound(name, bits):
    program = parse(PROGRAMS[name])
    for kernel, proved in proved_lengths(program, bits).items():
        assert 0 < proved < first_narrow_failure(program, bits, kernel, 2**bits + 64)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("text", ["odd", "mod(7, 3)", "mod(60, 59)", 'prev("a", 3)'])
def test_rope_is_good_at_the_proved_length_and_not_for_ever(text, dtype):
    model = tallyformer.compile(parse(f'alphabet "a" "b"\nx = {text}'))
    llama = stock_llama(model, dtype)
    assert positions_are_right(llama, model, model.guarantee.lengths(dtype).sum_first)
    assert not positions_are_right(llama, model, 2**26)


def test_textbook_claims_no_bound():
    assert tallyformer.compile(parse("true"), construction="textbook").guarantee == Guarantee()


def test_a_word_past_the_runtimes_bound_gets_a_warning(cli, tmp_path):
    model = tallyformer.compile(parse(f'{2**50}*#["a"] > #["b"]'), dtype="float64")
    assert model.guarantee.runtime == 3
    with warnings.catch_warnings(action="error"):
        model.accepts_batch(["aab", "abb"])
    with pytest.warns(TallyformerWarning, match="word 2 is past the 3 symbols"):
        model.accepts_batch(["aab", "abbb"])
    streamed = replace(model.notes, guarantee=replace(model.guarantee, runtime=2_500_000))
    replace(model, notes=streamed).save("m")
    (tmp_path / "words").write_text("b" * 2_500_000 + "\nb\n" + "b" * 2_500_001)
    status, out, err = cli("run", "m", "--input", "words")
    assert (status, out) == (0, "reject\n" * 3) and "word 3 is past the 2,500,000" in err

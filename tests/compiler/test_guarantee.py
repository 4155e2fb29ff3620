import warnings
from dataclasses import replace

import pytest

import tallyformer
from benchmarks.guarantee import (
    PROGRAMS,
    first_narrow_failure,
    positions_are_right,
    proved_lengths,
    stock_llama,
)
from tallyformer import TallyformerWarning, parse
from tallyformer.core.guarantee import Guarantee, Lengths


def test_dyck1_is_proved_to_the_lengths_that_the_manual_derives():
    guarantee = tallyformer.compile(parse(PROGRAMS["dyck1"])).guarantee
    assert guarantee.float32 == guarantee.bfloat16 == Lengths(8_388_607, 2708)
    assert guarantee.runtime == guarantee.float64.sum_first == 2**32


def test_the_bound_follows_the_coefficients():
    guarantee = tallyformer.compile(parse('1000*#["a"] > #["b"] + 500')).guarantee
    assert guarantee.float32.sum_first == (2**24 - 1001) // 2000
    assert guarantee.bfloat16 == Lengths(None, None)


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
    streamed = replace(model.notes, guarantee=Guarantee(runtime=2_500_000))
    replace(model, notes=streamed).save("m")
    (tmp_path / "words").write_text("b" * 2_500_000 + "\nb\n" + "b" * 2_500_001)
    status, out, err = cli("run", "m", "--input", "words")
    assert (status, out) == (0, "reject\n" * 3) and "word 3 is past the 2,500,000" in err

import random

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError, parse
from tallyformer.transformer import dense
from tallyformer.transformer.weights import learned_arrays
from tests.agreement import assert_all_agree, assert_runtime_agrees
from tests.checkers import checked_compile
from tests.oracle import all_words
from tests.random_programs import EVERYTHING, PLAIN, random_program
from tests.thresholds import threshold_words


def check(text, words, **options):
    program = parse(text)
    model = checked_compile(program, words, **options)
    assert_all_agree(program, model, words)
    return model


@pytest.mark.parametrize("seed", range(168))
def test_random_programs_agree_on_every_subformula(seed):
    forms, depth = (PLAIN, seed % 7) if seed % 2 else (EVERYTHING, seed % 7)
    program = random_program(seed, depth, forms, name_everything=seed % 5 > 1)
    assert program.modal_depth == depth
    dtype = ("float32", "float64", "bfloat16")[seed % 3]
    words = threshold_words(program, seed)
    model = checked_compile(program, words, dtype=dtype, faithful=seed % 11 == 0)
    assert_all_agree(program, model, words)
    assert dense.accepts(model.acceptor, np.empty(0, np.int32)) == program.accepts("")


@pytest.mark.parametrize(
    "text",
    [
        "x = #[true] != 4000000",
        'y = 1000000*#["a"] >= #["b"]\nx = #[y] == #[true]',
        'x = #[!"a"] == 2',
        'x = #["a"] - #["b"] < -2',
        'x = prev(!"a", 3)',
        'x = prev("a", 256) || mod(256, 255) || mod(251, 3) || mod(1, 0) && "b"',
        'x = true\ny = false\nz = "a" && !"a"',
    ],
)
def test_hard_cases_are_exact(text):
    check(text, ["b", "bbb", "ab" * 150, "b" * 140 + "a" * 160, "a" + "b" * 299])


@pytest.mark.parametrize(
    ("text", "layers"),
    [
        ('#["a"] > 0', 1),
        ('#["a" && #["b" && #["c"] > 0] > 0] == 0', 3),
        ('#[#["a"] > #["b"]] > 0', 2),
        ('#[!(0 <= #["a"] - #["b"] <= 3)] == 0', 2),
        ('#["c" && #["a"] > #["b"] + 1 || #["c"] > 4] >= 1', 2),
        ('#[#["a"] > 1 && #[#["b"] > 1] > #["c"]] > 0', 5),
        ('#[#["a"] > 1 && odd && #[#["b"] > 1 && !"c"] > 0] > 0', 3),
        ('#[#["a"] == #["b"] + 2] > 0', 3),
        ('2*#["a"] + 3*#[#["b"] > 2] >= 2', 2),
        ('2*#["a"] + 3*#[#["b"] > 2] >= 3', 4),
        ('#[20000*#["a"] > #["b"]] > 0', 3),
        ('#["a" && prev("b") && prev("a", 2)] > 0', 2),
    ],
)
def test_a_test_of_existence_takes_one_layer(text, layers):
    text = f'alphabet "a" "b" "c"\nx = {text}'
    assert check(text, threshold_words(parse(text), 0)).layers <= layers


def test_thresholds_are_sharp_at_large_constants():
    for n in (1000, 4_000_000):
        model = tallyformer.compile(parse(f"#[true] == {n}"))
        assert model.accepts_batch("a" * (n + k) for k in (-1, 0, 1)).tolist() == [0, 1, 0]
    model = tallyformer.compile(parse('#["1"] + 2*#["2"] + 3*#["3"] == 7'))
    assert model.accepts_batch(["3 2 1 1", "3 2 1", "3 2 2 1"]).tolist() == [1, 0, 0]


def test_dyck1_is_small():
    model = tallyformer.compile(tallyformer.read_program("examples:dyck1"))
    assert model.layers == 2 and model.parameters <= 1500


@pytest.mark.parametrize("step", ["!(x <-> {c})", "x && !({c}) || !x && {c}"])
def test_the_xor_of_20_comparisons_stays_small(step):
    lines = ["x = " + step.format(c=f'#["a"] - #["b"] > {k - 10}') for k in range(20)]
    model = check("\n".join(["x = false", *lines]), ["a" * 12 + "b" * 24])
    assert model.parameters < 200_000


def test_definitions_that_each_use_the_last_twice_stay_small():
    step = 'x = x && #["a"] > {k} || !x && #["b"] > #["a"] - {k}\n'
    text = 'x = "a"\n' + "".join(step.format(k=k % 9) for k in range(60))
    assert check(text, ["a" * 10 + "b" * 12, "ab" * 8]).parameters < 1_000_000


def test_wide_gates_fit_bfloat16():
    text = "x = " + " && ".join(f'#["a"] != {k} * #["b"] + 1' for k in range(1, 200))
    check(text, ["ba" * 3 + "a" * 9, "aab"], dtype="bfloat16")


def test_dead_dimensions_are_reused():
    def tower(depth):
        return check('x = "a"\n' + 'x = #[x] > #["b"]\n' * depth, ["aabbbaab"])

    assert tower(40).width == tower(5).width


@pytest.mark.parametrize(
    "text",
    [
        "(" * 9999 + '"a"' + ")" * 9999,
        "!" * 9998 + '"a"',
        '("a" || !' * 4000 + "odd" + ")" * 4000,
        "#[" * 1200 + '"a"' + "] > 0" * 1200,
        'x = #"a" > 0\n' + 'x = !x <-> "b"\n' * 3000,
    ],
    ids=["brackets", "negations", "gates", "counts", "definitions"],
)
def test_deep_nesting_works(text):
    program, words = parse(text), ["", "a", "b", "ab", "bba"]
    model = tallyformer.compile(program)
    expected = [program.accepts(word) for word in words]
    assert model.accepts_batch(words).tolist() == expected
    assert [model.program.accepts(word) for word in words] == expected


def test_renaming_changes_no_weight():
    text = tallyformer.examples.text("dyck-2-3")
    renamed = text.replace("depth", "zz").replace("level1", "y").replace("mismatch", "a")
    for options in ({}, {"faithful": True}, {"construction": "textbook"}):
        models = [tallyformer.compile(parse(each), **options) for each in (text, renamed)]
        first, second = (list(learned_arrays(model.acceptor.transformer)) for model in models)
        assert len(first) == len(second) and all(map(np.array_equal, first, second))


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ('true && #["a"] == 1000', "bfloat16", "1:9: bfloat16 cannot hold.*use the dtype float32"),
        ('257*#["a"] > #["b"]', "bfloat16", "can add 257 to a side of it, past the limit of 256"),
        ('#["a"] <= 128', "bfloat16", "difference of 128 from one of 129, .* up to 128"),
        ("mod(251, 1)", "bfloat16", "modulo 251"),
        ('#["a"] > 9000000', "float32", "use the dtype float64"),
        (f'#["a"] > {10**400}', "float64", "float64 cannot hold"),
    ],
)
def test_a_dtype_that_cannot_hold_the_program_is_refused(text, dtype, message):
    with pytest.raises(TallyformerError, match=message):
        tallyformer.compile(parse(text), dtype=dtype)


def test_bfloat16_holds_what_its_refusal_says_that_it_does():
    check('x = #["a"] < 128 <-> #["a"] > 127', ["a" * 130], dtype="bfloat16")


def test_show_prints_every_form_in_order(cli):
    status, out, _ = cli("compile", "examples:dyck1", "--show")
    titles = [line.split()[2].strip(":") for line in out.splitlines() if line.startswith("== ")]
    assert status == 0 and titles == ["program", "normal", "schedule", "weights", "plan"]
    assert "g4 = #[g2] - #[g3] >= 0" in out and "attention finds g5: #[!g4] > 0" in out


def test_float64_holds_large_coefficients():
    check(f'x = {10**14}*#["a"] > #["b"] + {2 * 10**14 - 2}', ["aabbb"], dtype="float64")


def test_too_many_cases_are_refused_but_indicators_add_up():
    terms = [f'(#["s{k}"] if #["a"] > {k} else 0)' for k in range(13)]
    with pytest.raises(TallyformerError, match=r"1:1: .*limit of 4,096 cases"):
        tallyformer.compile(parse(" + ".join(terms) + " > 3"))
    indicators = " + ".join(f'(1 if prev("a", {k}) else 0)' for k in range(1, 21))
    check(f"x = {indicators} > 10", ["ab" * 12 + "aaaa" + "b" * 6])


def test_a_model_past_two_gigabytes_is_refused():
    text = " || ".join(f'#["a"] == {k}*#["b"]' for k in range(1, 4000))
    with pytest.raises(TallyformerError, match="limit of 2 GB"):
        tallyformer.compile(parse(text))


def test_positions_stay_right_on_long_words():
    program = parse('x = mod(7, 3) <-> prev("a" <-> odd, 200)\ny = #[x] > #[!x]')
    word = "".join(random.Random(0).choices("ab", k=2_000_000))
    assert_runtime_agrees(program, tallyformer.compile(program), word)


def test_an_open_alphabet_reads_other_symbols_as_one():
    program = parse('#[!"a"] > #["a"]')
    words = list(all_words("axé", 4))
    assert tallyformer.compile(program).accepts_batch(words).tolist() == [
        2 * word.count("a") < len(word) for word in words
    ]


def test_faithful_models_store_counts():
    model = tallyformer.compile(parse('n = 2*#["a"] - #["b"] + 1\nn > 0'), faithful=True)
    assert model.directions["n"].encoding == "mean"
    np.testing.assert_allclose(model.activations("abb")["n"], [3 / 2, 2 / 3, 1 / 4], rtol=1e-6)

import pickle
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallyformer
from tallyformer import TallyformerError, count, parse, symbol
from tests.oracle import all_words
from tests.random_programs import random_program


def language(program, symbols="ab", longest=5):
    return [program.accepts(word) for word in all_words(symbols, longest)]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("5 - 2 + 1 == 4 && 2*3 + 1 == 7 && -2*-3 == 6 && 5 - 2 - 1 == 2", "true"),
        ('!"a" && "b"', '"b"'),
        ('"a" || "b" && false', '"a"'),
        ('false -> false -> "a"', "true"),
        ('false -> "a" <-> "b"', '"b"'),
        ('! #"a" > 1', '#["a"] <= 1'),
        ('# !"a" + 1 == 2', '#["b"] == 1'),
        ('0 < #"a" < 3', '#["a"] == 1 || #["a"] == 2'),
        ('(1 if "a" else 2 if "b" else 3) == 2', '"b"'),
        ("#[Q_a ∧ (#[Q_{b}] ≥ 1)] = 0", '#["a" && #["b"] > 0] == 0'),
        ("¬⊥ → (#[⊤] − 1 ≠ 2 ↔ Q_a ∨ ⊥)", '#[true] != 3 <-> "a"'),
        ('not "a" and ODD or false', '"b" && mod(2, -1)'),
        ('x = "a"\nx = !x // comment\n\nx', '!"a"'),
        ('x = ("a" ||\n  odd)', '"a" || odd'),
        ('important = "a"\n#important > 1', '#["a"] > 1'),
        ('pred = "a"\n#[pred] > 1', '#["a"] > 1'),
        ('#import pred\nx = (#[pred] "a") >= 1', 'prev("a")'),
        ("#import pred2\n#import pos_even\nx = (# [pred2] pos_even) == 1", "prev(!odd, 2)"),
        ('Q_a = "b"\nodd = Q_a\nnext = odd\nnext', '"b"'),
        ('%["a"] > 1/2', '#["a"] > #["b"]'),
        ('k = 2\nk * #["a"] == #["b"] * (3 - 2)', '#["a"] + #["a"] == #["b"]'),
        ('version 1\n"\\u0061"', '"a"'),
    ],
)
def test_each_form_means_what_the_manual_says(text, same):
    assert language(parse(text)) == language(parse(same))


def test_brackets_can_be_symbols():
    assert parse("#[Q_(] = #[Q_{)}] ∧ #[Q_]] = 1").accepts("(])")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('opens = #["("]\nopns > 0', r"2:1: unknown name `opns`; did you mean `opens`"),
        ('x = #["a"] && true', r"1:5: this is a count, but a Boolean"),
        ('"a" + 1 > 0', r"1:1: this is a Boolean, but a count"),
        ('opens = #"a"\ncloses = #"b"\nopens = closes', r"3:1: .*`==`"),
        ('alphabet "a"\n"a" || "b"', r'2:8: "b" is not in the alphabet'),
        ('#["a" > 0', r"1:2: this `\[` is never closed"),
        ('("a"]', r"1:5: expected `\)`"),
        ('"a" &&', r"1:7: expected a formula or a count, but the line ends"),
        ('"a"\n∧ "b"', r"2:1: .*after an operator, or inside brackets"),
        ('"a"\n"b"', r"1:1: this line has no effect"),
        ("“a”", r"1:1: symbols go in straight double quotes"),
        ('"a b"', "whitespace"),
        ('"<s>"', "special token"),
        ('"\\x"', "bad escape"),
        ('#"a" * #"b" > 0', "linear"),
        ('%["a"] > #["b"]', "cannot be mixed"),
        ("1/0 > 0", "division by zero"),
        ("mod(257, 0)", "limit of 256"),
        ('prev("a", 257)', "limit of 256"),
        ("#import os\ntrue", "1:9: only `pred`"),
        ('#[pred] "a" > 0', "#import pred"),
        ("// nothing", "no formula"),
        ("# Balanced brackets\ntrue", "1:3: .*a comment starts with `//`"),
        ("version 2\ntrue", "upgrade"),
        ('alphabet "a" "b"\nnext "a" = true\nnext end = true', 'next "b" = false'),
        ('next "a" = true', "next end"),
        pytest.param("(" * 10_001 + "true" + ")" * 10_001, "limit of 10,000", id="brackets"),
        pytest.param("!" * 10_001 + "true", "limit of 10,000", id="negations"),
        pytest.param("x = true\n" + "x = x && odd\n" * 10_001, "limit of 10,000", id="chain"),
        pytest.param("true" + " " * 10_000_000, "limit of 10 MB", id="size"),
    ],
)
def test_bad_programs_are_refused_with_place_and_cause(text, message):
    with pytest.raises(TallyformerError, match=message):
        parse(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("5 - n + 1 - n == 2", "(5 - (n + 1)) - n == 2"),
        ("n + 2*n - 1 + n == 7", "n + 2*(n - (1 + n)) == 7"),
        ('!"a" && "b" || p', '!("a" && "b" || p)'),
        ('p && !"a" || "b"', 'p && !("a" || "b")'),
        ('# "a" == # "b" && p', '#["a"] == #["b" && p]'),
        ('# p || "b" > 1', '#[p || "b"] > 1'),
        ('0 < # !p && (n + 1) > 2 || "b"', '0 < #[!(p && n + 1 > 2 || "b")]'),
        ("# n > 1 > 2", "#[n > 1] > 2"),
        ('n < 1 if "a" else 2 if "b" else 3', 'n < ((1 if "a" else 2) if "b" else 3)'),
        # What the interpreter lacks
        ('#["a"] > -n + n*2 + 1 && not p && "b"', '#["a"] > -n + n*2 + 1 && (!p) && "b"'),
        ("any(k in 1..3 if k != 2: n == k)", "n == 1 || n == 3"),
    ],
)
def test_cr_files_group_as_their_interpreter_does(written, meant):
    start = 'n = # "a"\np = n > 1\nx = '
    program = parse(start + written, name="x.CR")
    assert program == parse(start + meant) == parse(program.source)


def test_a_file_as_people_save_it(tmp_path):
    text = 'alphabet "é" "b" \n\tcafé =\t#["é"]  \ncafé > 1\n'
    saved = "\ufeff" + unicodedata.normalize("NFD", text).replace("\n", "\r\n")
    (tmp_path / "p.crasp").write_bytes(saved.encode())
    assert str(tallyformer.read_program(tmp_path / "p.crasp")) == str(parse(text))


@pytest.mark.parametrize("seed", range(40))
def test_printing_keeps_the_meaning(seed):
    program = random_program(seed, depth=seed % 4, name_everything=False)
    again = parse(str(program))
    assert str(again) == str(program)
    for word in ("", "abcabcaabbcc", "ccbaabab"):
        assert again.accepts(word) == program.accepts(word)
        assert program.evaluate(word).items() <= again.evaluate(word).items()


def test_a_redefined_name_keeps_both_values():
    program = parse('x = "a"\ny = x\nx = "b"\nx_1 = true\ny && !x')
    assert list(program.definitions) == ["x_2", "y", "x", "x_1"]
    assert language(parse(str(program))) == language(parse('"a"'))


def test_the_builder_matches_the_parser():
    opens, closes = count(symbol("(")).named("opens"), count(symbol(")")).named("closes")
    dipped = (count(closes > opens) > 0).named("dipped")
    built = tallyformer.Program((opens.equals(closes) & ~dipped).named("balanced"), alphabet="()")
    assert str(built) == str(tallyformer.read_program("examples:dyck1"))
    assert built.modal_depth == 2
    with pytest.raises(TallyformerError, match="equals"):
        (opens == closes) & dipped
    with pytest.raises(TypeError, match="no truth value"):
        _ = 0 < opens < 3


def test_shared_nodes_print_in_linear_space():
    formula = count(symbol("a")) > 1
    for _ in range(200):
        formula = (formula & symbol("a")) | (~formula & symbol("b"))
    program = tallyformer.Program(formula)
    assert len(str(program)) < 30_000
    assert language(pickle.loads(pickle.dumps(program))) == language(program)


PIECES = [*'#%[]()!-+*/,=<>"\\\n ∧¬', "&&", "->", '"a"', "Q_", "Q_{", "x", "x =", "1", "0", "if"]
PIECES += ["else", "min(", "mod(", "prev(", "next", "end", "alphabet", "#import", " pred", "true"]


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join)))
def test_any_text_gives_a_program_or_a_clear_error(text):
    try:
        program = parse(text)
    except TallyformerError as error:
        assert str(error).startswith("<program>")
    else:
        assert parse(str(program)).accepts("") == program.accepts("")


def test_the_builder_takes_numpy_integers_and_no_floats():
    a, two = symbol("a"), np.int64(2)
    built = tallyformer.mod(two + 1, two) & tallyformer.prev(a, two) & (count(a) * two > two)
    assert str(tallyformer.Program(built)) == 'mod(3, 2) && prev("a", 2) && 2*#["a"] > 2\n'
    rows = np.eye(2, dtype=int)
    twice = tallyformer.from_parikh({"a": rows[0], "b": rows[1]}, [(np.array([1, -2]), "==", 0)])
    assert twice.accepts("aba") and not twice.accepts("ab")
    for build, *arguments in [
        (tallyformer.mod, 2.5, 1),
        (tallyformer.mod, 3, 1.5),
        (tallyformer.prev, a, 1.5),
    ]:
        with pytest.raises(TallyformerError, match="must be an integer"):
            build(*arguments)


def test_a_name_that_would_not_read_back_is_refused():
    with pytest.raises(TallyformerError, match="cannot be a name"):
        symbol("a").named("Q_")


def test_the_cstar_extension_is_named_as_unsupported():
    with pytest.raises(
        TallyformerError, match=r"p.cr:2:1: the `#cstar` extension .* not supported"
    ):
        parse('// C*\n#cstar\nx = #{i | "a"} > 0', name="p.cr")
    assert parse('cstar = "a"\n#cstar > 1').accepts("aa")

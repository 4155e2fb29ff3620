"""FOC[+;MOD]."""

import random
import re
from pathlib import Path

import pytest

import tallyformer
from tallyformer import TallyformerError, parse, parse_foc
from tests.oracle import all_words
from tests.temporal.random_sentences import holds, random_sentence, text_of


@pytest.mark.parametrize("seed", range(60))
def test_random_sentences_keep_their_meaning(seed):
    sentence, rng = random_sentence(seed), random.Random(seed)
    program = parse_foc('alphabet "a" "b" "c"\n' * (seed % 2) + text_of(sentence))
    assert program.modal_depth <= 1 and parse(str(program)) == program
    words = [*all_words("ab", 2), *(rng.choices("aabbc", k=k) for k in (1, 3, 3, 4, 5))]
    assert [program.accepts(word) for word in words] == [holds(sentence, word) for word in words]


@pytest.mark.parametrize(
    ("text", "is_member"),
    [
        ("∃x. (∃^{=x}p. Q_0(p) ∧ ∃^{=x}p. Q_1(p))", lambda w: w.count("0") == w.count("1")),
        (
            r"$\exists x. \exists y. (2x = y \land \exists^{=x} p. Q_0(p) \land"
            r" \exists^{=y} p. Q_1(p)).$",
            lambda w: 2 * w.count("0") == w.count("1"),
        ),
        (
            'exists x, y. exists[= x] p. Q_0(p)\n && exists[= y] p. Q["1"](p) && x/2 + 0.5 < y',
            lambda w: w.count("0") + 1 < 2 * w.count("1"),
        ),
        (
            r"\forall p. (\mathsf{MOD}^{2}_{1}(p) \leftrightarrow Q_0(p))",
            lambda w: bool(re.fullmatch("(01)*0?", w)),
        ),
        ("∃p. MOD_0^3(p) ∧ Q_1(p)", lambda w: "1" in w[2::3]),
        ("∀p∀q. Q_0(p) ↔ Q_0(q)", lambda w: len({*w}) < 2),
        ("∃x∃y. ∃^{=x}p. Q_1(p) ∧ x = y + y", lambda w: True),  # y is rational
        ("∃p. ⊤", bool),
        ("∃x. ⊤", lambda w: True),
    ],
)
def test_sentences_as_papers_write_them(text, is_member):
    program = parse_foc(text)
    assert all(program.accepts(word) == is_member("".join(word)) for word in all_words("01", 6))


def test_every_command_takes_a_sentence(cli):
    text = 'alphabet "0" "1"\r\n∃x∃y. ∃^{=x}p. Q_0(p) ∧ ∃^{=y}p. Q_1(p) ∧ x < y  // majority\r\n'
    Path("m.foc").write_text(text, "utf-8-sig")
    assert cli("prove", "m.foc", "--equals", "examples:majority")[1].startswith("proved")
    assert cli("sample", "m.foc", "--count", 8, "-o", "data")[0] == 0
    assert cli("compile", "m.foc", "-o", "model")[0] == 0
    assert cli("run", "model", "011", "01")[1] == "accept\nreject\n"
    assert tallyformer.load("model").program.modal_depth == 1


def test_a_symbol_that_does_not_matter_still_splits_words():
    program = parse_foc("∃^{=1}p. (Q_{if}(p) ∨ ¬Q_{if}(p))")
    assert program.accepts("if") and not program.accepts("if if")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("∃p∃q. Q_a(p) ∧ Q_b(q) ∧ p < q", "1:25: `p` is a position, but a count is needed"),
        ("∃x. x > 0 ∧ Q_a(x)", "1:17: `x` is a count, but a position is needed"),
        ("∃^{=1}p. Q_a(p) ∧ MOD^2_0(p)", "1:27: `p` is unbound; a counting quantifier takes just"),
        ("∃p. Q_a(p + 1)", "1:11: this logic has no arithmetic on positions"),
        ("∃x. x * x = 2", "1:9: a variable can only be multiplied"),
        ("∃x. x = 1/0", "1:11: division by zero"),
        ("∃p. MOD^0_2(p)", "1:5: the modulus, which goes after `\\^`"),
        ("∃p. MOD(p)", "1:5: `MOD` is unbound; write `MOD\\^m_r"),
        ('alphabet "a"\n∃p. Q_b(p)', '2:5: "b" is not in the alphabet'),
        ("∃x. x + 1", "1:5: expected a formula, but this is a number"),
        ("version 2\n⊤", "1:9: this release reads version 1"),
        ("// nothing", "1:11: expected a formula or a number, but the text ends"),
        ("(" * 101 + "⊤" + ")" * 101, "1:101: this is nested past the limit of 100"),
        ("∃p. MOD^251_0(p) ∧ MOD^241_0(p) ∧ MOD^239_0(p)", " `p` has more kinds of position"),
    ],
)
def test_bad_sentences_get_a_message_with_their_place(text, message):
    with pytest.raises(TallyformerError, match=f"^s.foc:{message}"):
        parse_foc(text, name="s.foc")


def test_the_deepest_sentences_are_read():
    for text in ("(" * 97 + "∃p. Q_a(p)" + ")" * 97, "∃x." * 95 + "¬¬∃p. Q_a(p)"):
        assert parse_foc(text).prefixes("ba") == [False, False, True]


def test_elimination_stops_at_its_timeout():
    tests = " ↔ ".join(f"MOD^97_{k}(p{k}) ∧ Q_a(p{k})" for k in range(20))
    with pytest.raises(TallyformerError, match=r"could not be eliminated within 0\.1 s"):
        parse_foc("".join(f"∃p{k}" for k in range(20)) + f". {tests}", timeout=0.1)

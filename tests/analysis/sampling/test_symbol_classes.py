"""Short failures over many symbols, which only words over classes of symbols show."""

import numpy as np
import pytest

from tallyformer import audit, decompile, parse, prove, read_language
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.sampling.symbol_classes import restricted, symbol_classes
from tests.random_programs import random_program

DYCK = 'd = #["("] - #[")"]\nok = d == 0 && #[d < 0] == 0\n'


def among(neutral, text, symbols="()"):
    names = [*symbols, *(f"n{k}" for k in range(neutral))]
    return parse("alphabet " + " ".join(f'"{name}"' for name in names) + "\n" + text)


def classes_of(*languages):
    symbols = languages[0].alphabet.symbols
    return {"".join(symbols[k] for k in each) for each in symbol_classes(symbols, languages)}


def test_classes_go_by_what_symbols_do_and_not_by_how_they_are_written():
    sums = among(
        0, '#["a"] + #["b"] > #["c" || "d"] && #["e" && #["a" || "b"] > 7] == 0', "abcdefg"
    )
    assert classes_of(sums) == {"ab", "cd", "e", "fg"}
    assert classes_of(sums, read_language("regex:[a-f]*g?")) == {"ab", "cd", "e", "f", "g"}
    assert classes_of(among(0, 'true until "a"', "abc")) == {"a", "bc"}


def test_a_restricted_language_keeps_the_verdicts_on_its_words():
    rng = np.random.default_rng(0)
    programs = [random_program(seed, 2) for seed in range(20)]
    for language in [
        *programs,
        read_language("examples:anbncn-lm"),
        read_language("regex:(ab|c)*"),
    ]:
        symbols = language.alphabet.symbols[:0:-1]
        if symbols and language.kind != "tagger":
            words = [rng.choice(symbols, length).tolist() for length in range(12)]
            smaller = restricted(language, symbols)
            assert [*map(smaller.accepts, words)] == [*map(language.accepts, words)]


@pytest.mark.parametrize(
    ("fault", "word"),
    [
        ("d > 2", "( ( ( ) ) )"),
        ('"n37" && d > 1', "( ( n37 ) )"),
        ('"n37" && prev("n5")', "n5 n37"),
    ],
)
def test_an_audit_finds_a_short_failure_among_a_hundred_symbols(fault, word):
    model = among(98, f"{DYCK}ok && #[{fault}] == 0")
    assert " ".join(audit(model, among(98, DYCK), length=(0, 12)).failures[0].word) == word


def test_words_by_classes_keep_within_a_language_and_to_right_answers():
    program, within = among(20, DYCK), among(20, '#["n3"] == 0 && #[true] > 2')
    words = HardWords(program, range(12), np.random.default_rng(0), within).draw(600).words
    assert len(words) == 600 and within.verdicts(words).all()
    assert any(np.cumsum((word == 0) * 1 - (word == 1)).max() > 3 for word in words)
    letters = "abcdefgh"
    prompts = read_language(f"regex:[{letters}]*a=b|[{letters}]*[b-h]=a")
    source = HardWords(prompts, range(9), np.random.default_rng(0), None, prompts, separator=0)
    assert prompts.alphabet.symbols[0] == "=" and prompts.verdicts(source.draw(300).words).all()


def test_each_of_many_kinds_of_bracket_is_nested_in_itself():
    pairs = "|".join("{0}({0}({0}{1})*{1})*{1}".format(x, x.upper()) for x in "abcdefghijklmnop")
    language = read_language(f"regex:({pairs}|[0-9])*")
    words = HardWords(language, range(9), np.random.default_rng(0)).draw(5000).words
    texts = " ".join("".join(language.alphabet.symbols[k] for k in word) for word in words)
    assert all(x * 3 + x.upper() * 3 in texts for x in "abcdefghijklmnop")


@pytest.mark.parametrize(
    "model",
    [
        among(48, f"{DYCK}ok && #[d > 2] == 0"),
        among(48, DYCK),
        among(28, '#["0"] > #["1"]', "01"),
        among(98, '#["0"] > #["1"]', "01"),
    ],
    ids=["depth 2", "any depth", "30 symbols", "100 symbols"],
)
def test_decompile_finds_the_program_among_many_symbols(model):
    result = decompile(model, length=(0, 12), timeout=120)
    assert result.exact and prove(result.program, equals=model)

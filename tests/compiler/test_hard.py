"""The transformer with average-hard attention."""

import json
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tallyformer import Program, TallyformerError, compile_hard, count, count_ahead, parse, symbol
from tests.oracle import all_words, hard_words, meaning
from tests.packaged import example
from tests.random_programs import LTL, SYMBOLS, random_program
from tests.temporal.test_ltl import WITH_HERE, short_and_hard_words


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_agree_on_every_subformula(seed):
    program = random_program(seed, seed % 4, LTL)
    model = compile_hard(program)
    assert model.directions.keys() == program.definitions.keys()
    for word in short_and_hard_words(seed):
        value, stream = meaning(word), model.forward(word)
        assert stream[-1][model.verdict] == value(program.formula, len(word) - 1)
        for name, node in program.definitions.items():
            held = [x[model.directions[name]] for x in stream[1:]]
            assert held == [value(node, i) for i in range(len(word))], name


def test_parity():
    model = compile_hard(example("parity"))
    for word in [*all_words("01", 6), ["1"] * 100, ["1", "0", "1"] * 33 + ["1"]]:
        assert model.accepts(word) == word.count("1") % 2


def test_here_under_mod_and_beside_a_count_to_the_right():
    program = parse(WITH_HERE)
    model = compile_hard(program)
    for word in [[], *hard_words(random.Random(0), SYMBOLS, 9)]:
        assert model.evaluate(word) == program.evaluate(word)
        assert model.accepts(word) == program.accepts(word)


def test_python_predicates_of_one_count():
    def is_prime(k):
        return k > 1 and all(k % d for d in range(2, k))

    a, b = symbol("a"), symbol("b")
    left = (2 * count(a) + 3).satisfies(is_prime).named("left")
    program = Program(left & count_ahead(left | b).satisfies(is_prime).named("right"))
    model = compile_hard(program)
    for word in ["", "abxaaabbabaaab", "aaaaaa"]:
        assert model.evaluate(word) == program.evaluate(word)
    with pytest.raises(TallyformerError, match="takes one count"):
        compile_hard((count(a) - count(b)).satisfies(is_prime))


@pytest.mark.parametrize(
    "program",
    [example("dyck1-lm"), example("dyck-tagging"), parse('initially("(" until ahead(")"))')],
    ids=lambda program: program.kind,
)
def test_answers_after_every_prefix(program):
    model = compile_hard(program)
    for word in all_words("()", 4):
        assert model.prefixes(word) == program.prefixes(word)
        assert program.outputs or model.accepts(word) == program.accepts(word)


def run_as_documented(weights, word):
    """A second forward pass, with dense matrices, that knows only the file."""

    def dense(row):
        return np.array([row.get(str(d), 0) for d in range(weights["width"])], object)

    n, tokens = len(word), [weights["tokens"].index(token) for token in ["<s>", *word]]
    x = np.array([dense(weights["embedding"][token]) for token in tokens])
    for at, formula in weights["positions"].items():
        x[:, int(at)] += [eval(formula, {"j": Fraction(j), "n": n}) for j in range(n + 1)]
    for layer in weights["layers"]:
        attended = np.zeros_like(x)
        for head in layer["heads"]:
            scores = np.zeros((n + 1, n + 1), object)
            for query, key in zip(head["queries"], head["keys"], strict=True):
                scores += np.outer(x @ dense(query), x @ dense(key))
            values = x @ dense(head["value"])
            for i in range(n + 1):
                seen = {"none": slice(None), "past": slice(i + 1), "future": slice(i, None)}
                row, offered = scores[i, seen[head["mask"]]], values[seen[head["mask"]]]
                chosen = offered[row == row.max()]
                attended[i, head["output"]] += Fraction(chosen.sum()) / len(chosen)
        x = x + attended
        x = x + sum(
            np.outer(np.maximum(x @ dense(unit["reads"]), 0), dense(unit["writes"]))
            for unit in layer["units"]
        )
    return x[-1, weights["verdict"]] == 1


def test_the_written_weights_are_the_whole_model(cli):
    text = 'mod(#[("a" until "b") && odd] - #>["a"], 3, 1) <-> prev("a") since ahead("b")'
    Path("p.crasp").write_text(text)
    status, output, _ = cli("hard", "p.crasp", "-o", "p.json")
    assert (status, output.splitlines()[0]) == (0, "wrote p.json")
    weights, words = json.loads(Path("p.json").read_text()), [*all_words("ab", 3), [*"aababa"]]
    expected = [parse(text).accepts(word) for word in words]
    assert [run_as_documented(weights, word) for word in words] == expected
    printed = cli("hard", "p.crasp", "--json", *map("".join, words))[1]
    assert [*map(json.loads, printed.split())] == expected


def test_info_says_the_logic_whether_or_not_there_is_a_softmax_model(cli):
    status, output, _ = cli("info", "examples:parity")
    assert (
        status == 0 and "logic: past LTL[#,+], with mod on counts" in output and "`hard`" in output
    )
    assert "logic: C-RASP\n" in cli("info", "examples:dyck1")[1]
    assert cli("compile", "examples:aa-star", "-o", "model")[0] == 0
    assert "logic: C-RASP, with mod\n" in cli("info", "model")[1]
    Path("a.fo").write_text("main = exists x. x + x = 2")
    for source, logic in [("a.fo", "FO[+]"), ("examples:parity", "past LTL[#,+]")]:
        assert json.loads(cli("info", source, "--json")[1])["logic"] == logic


def test_a_word_too_long_for_exact_attention_is_refused(cli):
    status, _, message = cli("hard", "examples:parity", "1" * 2001)
    assert status == 2 and "limit of 2,000" in message


def test_the_examples_that_need_hard_attention_are_listed_apart(cli):
    assert "\nparity " not in cli("examples")[1]
    assert cli("examples", "--hard")[1].split()[0] == "parity"

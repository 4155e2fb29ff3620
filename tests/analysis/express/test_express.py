import csv
import json
import random
import re
from collections import Counter
from itertools import accumulate, product
from pathlib import Path

import pytest

import tallyformer
from tallyformer import express, parse, prove, read_language
from tallyformer.analysis.express.driver import automaton_of
from tallyformer.core.budget import Budget, Meter, timed
from tallyformer.temporal.semantics import answers
from tests.languages.standard import REFUSED, STANDARD, dyck, random_automaton


def code(text):
    return [line for line in text.splitlines() if not line.startswith(("//", "alphabet"))]


def test_the_published_verdicts():
    table = Path(__file__).parents[4] / "shared/regexes/labelled.csv"
    if not table.is_file():
        pytest.skip("the labelled expressions are not beside the checkout")
    for row in csv.DictReader(table.read_text().splitlines()):
        language = read_language(f"regex:{row['regex']}")
        result = express(language, plain=True, end_token=True)
        assert bool(result) == (row["c_rasp"] == "True"), row


@pytest.mark.parametrize("name", STANDARD)
def test_the_standard_languages(name):
    language = read_language(STANDARD[name])
    result = express(language)
    if name in REFUSED:
        assert (result.status, result.program) == ("inexpressible", None)
    else:
        assert prove(result.program, equals=language)
        assert prove(express(language, next=True).program, equals=language, stepwise=True)
        compare_at_every_position(express(language, states=True).program, language, "states")


@pytest.mark.parametrize("regex", ["(ab)*", "c[ab]*c|ba", "b{3}a*|[ac]b"])
def test_the_word_above_an_output_line_has_that_output(regex):
    result = express(f"regex:{regex}", states=True)
    remarks = re.findall(r'// As after `(.+)`.*\noutput "(\d+)"', result.text)
    assert len(remarks) == len(result.program.outputs)
    for word, state in remarks:
        assert result.program.prefixes(word)[-1] == state


@pytest.mark.parametrize("depth", [1, 3])
def test_bounded_dyck_reads_as_a_person_would_write_it(depth):
    assert code(express(dyck(depth), plain=True).text) == [
        'depth = #["a"] - #["b"]',
        f"failed = #[!(0 <= depth <= {depth})] > 0",
        "member = depth == 0 && !failed",
    ]


def answers_by_state(automaton, kind):
    """Worked out here from the moves alone. None where a language model is never asked."""
    states, symbols = range(len(automaton.moves)), automaton.alphabet.symbols
    if kind != "next":
        return [*map(str, states)] if kind == "states" else automaton.accepting
    live = {q for q in states if automaton.accepting[q]}
    for _ in states:
        live |= {q for q in states if live & set(automaton.moves[q])}
    return [
        (tuple(a for a, to in zip(symbols, automaton.moves[q], strict=True) if to in live), ends)
        if q in live or q == 0
        else None
        for q, ends in enumerate(automaton.accepting)
    ]


def lingering_words(automaton, rng):
    """Every word of four symbols, and long ones that keep clear of states that are never left."""
    symbols, moves = automaton.alphabet.symbols, automaton.moves
    yield from product(symbols, repeat=4)
    for _ in range(12):
        word, state = [], 0
        for _ in range(60):
            weights = [1 if set(moves[to]) == {to} else 50 for to in moves[state]]
            [at] = rng.choices(range(len(symbols)), weights)
            word, state = [*word, symbols[at]], moves[state][at]
        yield word


def compare_at_every_position(program, automaton, kind):
    """Gives the number of positions past the 20th that were in a state that can still be left."""
    expected, moves, late = answers_by_state(automaton, kind), automaton.moves, 0
    words = [*lingering_words(automaton, random.Random(0))]
    found = answers(program, [program.alphabet.encode_batch(words)])
    for word, row in zip(words, found, strict=True):
        states = [*accumulate(word, lambda q, a: moves[q][program.alphabet.index[a]], initial=0)]
        for position, (state, answer) in enumerate(zip(states, row, strict=True)):
            assert expected[state] in (None, answer), word[:position]
            late += position > 20 and set(moves[state]) != {state}
    return late


@pytest.mark.parametrize(
    ("kind", "automata", "fewest"), [("words", 60, 10), ("next", 24, 3), ("states", 24, 3)]
)
def test_random_automata_get_a_right_program_or_a_right_reason(kind, automata, fewest):
    statuses, late = Counter(), 0
    for seed in range(automata):
        automaton = random_automaton(seed)
        options = {"next": kind == "next", "states": kind == "states"}
        result = express(automaton, plain=seed % 6 > 0, **options)
        statuses[result.status] += 1
        if result:
            late += compare_at_every_position(result.program, automaton, kind)
    assert min(statuses["expressible"], statuses["inexpressible"]) >= fewest
    assert late > 20 * automata


def test_states_from_the_command_line(cli):
    assert cli("express", dyck(2), "--states", "-o", "s.crasp")[0] == 0
    assert code(Path("s.crasp").read_text())[-1] == 'output "3" = true'
    status, output, _ = cli("prove", "s.crasp", "--equals", dyck(2))
    assert (status, "with the automaton's states" in output) == (0, True)
    status, output, _ = cli("express", "regex:(aa)*", "--states", "--plain")
    assert (status, "end in different states" in output) == (1, True)
    assert cli("express", "regex:a*", "--states", "--next")[0] == 2


def test_the_end_token_and_what_a_language_model_may_ignore():
    assert "end token" in express("regex:(a|b)*b").note
    assert not express("regex:(ab)*").note
    assert not express("regex:(b|ab)*a?", plain=True)
    assert 'next "a" = !"a"' in express("regex:(b|ab)*a?", plain=True, next=True).text


def test_programs_are_languages_too():
    assert prove(express("examples:dyck1").program, equals="examples:dyck1")
    assert express("examples:tomita4", plain=True).status == "inexpressible"
    assert "odd" not in express("examples:repeat-01-odd", plain=True).text


def test_unnamed_symbols_count_when_a_program_is_expressed_anew():
    assert express(parse('prev("a")'), plain=True).status == "inexpressible"
    result = express(parse('prev(true) && !"a"'), plain=True)
    assert "x stands for any unnamed symbol" in result.reason
    assert result.program.accepts("ax") and not result.program.accepts("xa")


@pytest.mark.parametrize(
    ("regex", "distance"), [(".*hello.*", 4), ("(a{0,10}b)*a{0,10}", 10), ("(..)*abcab(..)*", 4)]
)
def test_prev_looks_far_back_along_the_few_endings_that_matter(regex, distance):
    language = read_language(f"regex:{regex}", alphabet="xyz" * ("." in regex))
    result = express(language)
    assert result.operators.distance == distance
    compare_at_every_position(result.program, language, "words")


def test_a_modulus_for_cycles_of_two_lengths():
    assert express("regex:(a{7}|b{5})*").operators == (35, 0)


def test_the_modulus_and_the_look_back_come_from_the_language():
    assert "divisors of 105" in express("regex:(a{3}|b{5}|c{7})*").reason
    brackets = parse("""alphabet "b" "d" "e" "g" "i" "n" "x"
        opens = "n" && prev("i" && prev("g" && prev("e" && prev("b"))))
        depth = #[opens] - #["d" && prev("n" && prev("e"))]
        member = depth == 0 && #[depth < 0 || depth > 1] == 0""")
    language = automaton_of(brackets, brackets.alphabet.symbols, timed(60))
    assert prove(express(language).program, equals=brackets)


def test_no_regular_program_is_called_inexpressible():
    decided = Counter()
    for seed in range(25):
        program = regular_program(seed)
        language = automaton_of(program, ("a", "b", "c"), Meter(Budget(steps=300)))
        if language is not None and len(language.moves) > 2:
            result = express(language)
            assert result.status != "inexpressible", program
            decided[result.status, bool(express(language, plain=True))] += 1
    assert decided["expressible", False] >= 10


def regular_program(seed):
    """Its counts are compared with small numbers, or fail the word when they leave a range."""
    rng = random.Random(seed)

    def atom():
        near = [f'prev("{rng.choice("abc")}", {rng.randint(1, 2)})', f"mod({rng.randint(2, 3)}, 0)"]
        return f'("{rng.choice("abc")}" && {rng.choice(["", "!"])}{rng.choice([*near, "false"])})'

    return parse(f"""alphabet "a" "b" "c"
        d = #[{atom()}] - #[{atom()}]
        ok = #[d < 0 || d > {rng.randint(1, 2)}] == 0
        member = ok && (d == 0 || #[{atom()} && d == 1] {rng.choice(["==", ">"])} 1)""")


def test_python_compiles_what_the_command_does():
    assert tallyformer.compile("regex:(ab)*").accepts_batch(["abab", "ba"]).tolist() == [1, 0]
    assert tallyformer.compile("examples:majority").accepts("1")
    with pytest.raises(tallyformer.TallyformerError, match="no program to compile"):
        tallyformer.compile(read_language("regex:[abc]*ac*"))


def test_the_commands(cli):
    assert cli("express", "regex:(ab|ba)*", "-o", "p.crasp")[0] == 0
    assert cli("prove", "p.crasp", "--equals", "regex:(ab|ba)*")[0] == 0
    assert cli("run", "regex:(ab|ba)*", "abba", "aabb")[:2] == (0, "accept\nreject\n")
    assert cli("compile", "regex:(ab|ba)*", "-o", "model")[0] == 0
    assert (
        json.loads(cli("prove", "model", "--equals", "p.crasp", "--json")[1])["status"] == "proved"
    )
    status, output, _ = cli("express", "regex:(aa)*", "--plain", "-o", "no.crasp", "--json")
    assert (status, json.loads(output)["obstacle"]["prefixes"]) == (1, [[], ["a"]])
    assert not Path("no.crasp").exists()
    assert cli("express", "p.crasp", "-o", "p.crasp")[0] == 2
    status, output, _ = cli("sample", "regex:(aa)*", "--alphabet", "b", "-o", "d", "--json")
    assert (status, json.loads(output)["members"]) == (0, 500)


@pytest.mark.parametrize(
    ("text", "regex"),
    [
        ("0\t0\ta\ta\r\n0\t0\tb\tb\r\n0\t1\tb\tb\r\n1\r\n", "[ab]*b"),
        ("\ufeff3 1 a\n1 3 <eps> <eps> 0.0\n\n1 0\n3 Infinity", "a+"),
    ],
)
def test_att_files(cli, text, regex):
    Path("x.att").write_bytes(text.encode())
    assert cli("prove", "x.att", "--regex", regex)[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 a a\n1 0 a b\n0", "x.att:2: this move reads"),
        ("0 1 a a 0.5\n1", "x.att:1: this has the weight 0.5"),
        ("0 1 a a\nq", "x.att:2: a state is a number"),
        ("0\t1\ta\ta\n1\t0\t \t \n", "x.att:2: this move reads a space"),
        ("", "no move"),
    ],
)
def test_bad_att_files(cli, text, message):
    Path("x.att").write_text(text)
    status, _, errors = cli("express", "x.att")
    assert (status, message in errors) == (2, True)


NO_BB = 'alphabet "a" "b"\nnext "a" = true\nnext "b" = !"b"\nnext end = true'


@pytest.mark.parametrize("options", [{"plain": True}, {"depth": 0}], ids=str)
def test_a_refusal_of_a_language_model_says_that_it_is_about_recognisers(options):
    reason = express(parse(NO_BB), **options).reason
    assert "every recogniser" in reason and "--next" in reason and "every program" not in reason
    assert express(parse(NO_BB), next=True, **options)


def test_a_refusal_says_which_programs_it_covers():
    assert "--next" in express("regex:(a|ba)*b?", plain=True).reason
    assert "--next" not in express("regex:(aa)*", plain=True).reason
    assert "every language model" in express("regex:(aa)*", plain=True, next=True).reason
    assert "programs of C-RASP" in express(parse('"2" since "0"')).reason


def test_a_result_shows_what_it_holds():
    result = express("regex:(ab)*", plain=True)
    assert repr(result).startswith("expressible\n") and result.text.strip() in repr(result)
    assert "depth 2" in repr(result)
    assert "no count tells" in repr(express("regex:(aa)*", plain=True))

import csv
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tallyformer import express, parse, prove, read_language
from tallyformer.analysis.intervals import Intervals
from tallyformer.analysis.system import CounterSystem
from tallyformer.core.budget import timed
from tests.languages.obstacles import check
from tests.languages.standard import REFUSED, STANDARD, dyck, random_automaton
from tests.oracle import all_words


def code(text):
    return [line for line in text.splitlines() if not line.startswith(("//", "alphabet"))]


def test_the_published_verdicts():
    table = Path(__file__).parents[3] / "shared/regexes/labelled.csv"
    if not table.is_file():
        pytest.skip("the labelled expressions are not beside the checkout")
    for row in csv.DictReader(table.read_text().splitlines()):
        language = read_language(f"regex:{row['regex']}")
        result = express(language, plain=True, end_token=True)
        assert bool(result) == (row["c_rasp"] == "True"), row
        if not result:
            check(language, result.obstacle, end_token=True)


@pytest.mark.parametrize("name", STANDARD)
def test_the_standard_languages(name):
    language = read_language(STANDARD[name])
    result = express(language)
    if name in REFUSED:
        assert (result.status, result.program) == ("inexpressible", None)
        check(language, result.obstacle)
    else:
        assert prove(result.program, equals=language)
        assert prove(express(language, next=True).program, equals=language, stepwise=True)


@pytest.mark.parametrize("depth", [1, 3])
def test_bounded_dyck_reads_as_a_person_would_write_it(depth):
    assert code(express(dyck(depth)).text) == [
        'depth = #["a"] - #["b"]',
        f"failed = #[!(0 <= depth <= {depth})] > 0",
        "member = depth == 0 && !failed",
    ]


def test_random_automata_get_a_right_program_or_a_right_reason():
    statuses = Counter()
    for seed in range(60):
        automaton = random_automaton(seed)
        result = express(automaton, plain=seed % 6 > 0)
        statuses[result.status] += 1
        if not result:
            check(automaton, result.obstacle)
            continue
        words = list(all_words(automaton.alphabet.symbols, 5))  # so every prefix of each
        assert [*map(result.program.accepts, words[::3])] == [*map(automaton.accepts, words[::3])]
    assert min(statuses["expressible"], statuses["inexpressible"]) >= 10


def test_the_checker_refuses_states_that_a_count_tells_apart():
    prefixes = (), ("a",)
    wrong = SimpleNamespace(prefixes=prefixes, suffix=("b",), operators=(1, 0), classes=[prefixes])
    with pytest.raises(AssertionError):
        check(read_language("regex:(ab)*"), wrong)


def test_the_end_token_and_what_a_language_model_may_ignore():
    assert "end token" in express("regex:(a|b)*b").note
    assert not express("regex:(ab)*").note
    assert not express("regex:(b|ab)*a?", plain=True)
    assert 'next "a" = !"a"' in express("regex:(b|ab)*a?", plain=True, next=True).text


def test_programs_are_languages_too():
    assert prove(express("examples:dyck1").program, equals="examples:dyck1")
    assert express("examples:tomita4", plain=True).status == "inexpressible"
    assert "odd" not in express("examples:repeat-01-odd").text


def test_bounds_prove_a_right_program_and_no_wrong_one():
    language = read_language("regex:(ab)+b(ab)+")
    text = express(language).text
    edits = [("", ""), ("> 0", "> 1"), ("&&", "||"), ('#["a"]', '#["a" && #[true] < 40]')]
    for old, new in edits:
        system = CounterSystem("ab")
        sides = parse(text.replace(old, new)), language
        target = system.exclusive_or(*map(system.accepted_by, sides))
        assert Intervals(system, target, finely=False).excludes_target(timed(60)) == (not old)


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
        ("", "no move"),
    ],
)
def test_bad_att_files(cli, text, message):
    Path("x.att").write_text(text)
    status, _, errors = cli("express", "x.att")
    assert (status, message in errors) == (2, True)

"""Least depths, their checker on bounds that are only just false, and shallow programs."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from tallyformer import TallyformerError, express, parse, prove, read_language
from tallyformer.analysis.express import driver, task
from tallyformer.analysis.express.depth_checker import LowerBound, confirms, confirms_by_evaluation
from tallyformer.analysis.express.driver import automaton_of
from tallyformer.core.budget import Budget, Meter
from tests.analysis.express.families import family
from tests.languages.standard import random_automaton

SHARED = Path(__file__).parents[4] / "shared"


def phrase(*pieces):
    return tuple(map(tuple, pieces))


A, B, AB = phrase("a"), phrase("b"), phrase("a", "b")
ORDER = LowerBound((), ("a",), [], (A, B), ("b",), [A, B])  # aabb and abab
BLOCKS = LowerBound((), ("a",), [[B]], (A, B), ("a",), [A, B])  # ababa and abbaa
IDLING = LowerBound(("c",), ("c",), [], (phrase("a"), phrase("b")), (), [A, B])


def passes(bound, regex, asked="verdict", end_token=False):
    return confirms(bound, read_language(f"regex:{regex}"), asked, end_token, Meter(Budget()))


def test_bounds_written_out_by_their_definition_pass():
    assert (ORDER.depth, passes(ORDER, "a+b+")) == (2, True)
    assert (BLOCKS.depth, passes(BLOCKS, "a+b+a+")) == (3, True)
    assert passes(IDLING, "[bc]*[ac]*") and passes(ORDER, "a+b+", "state")
    assert passes(LowerBound((), ("a",), None, ((), B), ("a",)), "a+|b")


@pytest.mark.parametrize(
    ("bound", "regex"),
    [
        (replace(ORDER, suffix=()), "[ab]*b"),  # a program sees the last symbol
        (replace(ORDER, prefix=()), "a[ab]*"),  # and the first
        (ORDER, "[ab]*b[ab]*"),  # both words are members
        (replace(ORDER, phrases=[A]), "a+b+"),
        (replace(ORDER, walks=[[]]), "a+b+"),  # b cannot be repeated before the walk has taken one
        (replace(BLOCKS, walks=[[B], []]), "a+b+a+"),
        (BLOCKS, "a+bb?a+"),  # no longer a loop; this has depth 2
        (replace(BLOCKS, walks=[[phrase("bb")]]), "a+b+a+"),
        (replace(ORDER, walks=[[]], phrases=[A, B, AB], pair=(A, B)), "(ab)*a?|a(ab)*"),
        (replace(ORDER, idle=("a",)), "a+b+"),  # `prev` does it in depth 1: `a` does not idle
        (replace(IDLING, idle=("c", "c")), "[bc]*[ac]*"),  # `mod` could tell the pieces apart
        (replace(IDLING, prefix=()), "c*a[abc]*"),
        (LowerBound((), ("a",), None, ((), B), ()), "[ab]*a"),
    ],
)
def test_a_bound_that_is_only_just_false_is_refused(bound, regex):
    assert not passes(bound, regex)


def test_a_language_model_is_not_asked_after_a_forbidden_symbol():
    assert not passes(ORDER, "a+b+", "next")


def test_no_least_depth_is_given_unless_the_checker_passes_it(monkeypatch):
    monkeypatch.setattr(task, "confirms", lambda *_: False)
    with pytest.raises(AssertionError, match="the checker refuses"):
        _ = express("regex:a+b+").least_depth
    with pytest.raises(AssertionError, match="the checker refuses"):
        express("regex:a+b+", plain=True, depth=1)


@pytest.mark.parametrize("k", [2, 3, 4, 7])
def test_alternating_blocks_need_as_many_levels(k):
    language = "regex:" + "+".join(("ab" * k)[:k]) + "+"
    result = express(language, plain=True)
    assert (result.depth, result.least_depth) == (k, k)
    assert f"depth {k}, which is the least possible" in result.report()
    assert express(language, plain=True, depth=k - 1).status == "inexpressible"
    assert express(language).depth == 1  # `prev` sees where a block ends


def test_blocks_among_symbols_that_hide_them_need_their_depth_with_prev_too():
    result = express("regex:[ac]*[bc]*[ac]*[bc]*")
    assert (result.depth, result.least_depth) == (4, 4)


def nested_program(seed):
    """It compares counts with small numbers, so its language is regular."""
    rng = random.Random(seed)
    near = ["true", "odd", 'prev("a")', '!prev("b")'] if seed % 2 else ["true"]

    def formula(depth):
        atom = f'{rng.choice(["", "!"])}"{rng.choice("abc")}" && {rng.choice(near)}'
        if not depth:
            return atom
        test = f"#[{formula(depth - 1)}] {rng.choice(['>', '>', '=='])} {rng.choice([0, 0, 1])}"
        return rng.choice([f"{atom} && {test}", f"{atom} && {test}", f"({atom}) != ({test})"])

    text = f"#[{formula(rng.randint(0, 3))}] > 0".replace(") != (", ") <-> (")
    return parse(f'alphabet "a" "b" "c"\n{text}')


def test_no_random_program_is_shallower_than_the_least_depth_of_its_language():
    tight = 0
    for seed in range(60):
        program = nested_program(seed)
        language = automaton_of(program, ("a", "b", "c"), Meter(Budget(steps=500)))
        if language is not None:
            least = express(language, plain=seed % 2 == 0).least_depth
            assert least <= program.modal_depth, program
            tight += least == program.modal_depth > 1
    assert tight >= 5


def test_a_depth_gives_a_program_a_reason_or_unknown(cli):
    status, output, _ = cli("express", "regex:a+b+a+", "--plain", "--depth", "3", "--json")
    assert (status, json.loads(output)["depth"], json.loads(output)["least_depth"]) == (0, 3, 3)
    status, output, _ = cli("express", "regex:a+b+a+", "--plain", "--depth", "2", "-o", "p.crasp")
    assert (status, "has depth 3 or more" in output, Path("p.crasp").exists()) == (1, True, False)
    assert cli("express", "regex:(aa)*", "--plain", "--depth", "9")[0] == 1
    with pytest.raises(TallyformerError, match="whole number from 0"):
        express("regex:a*", depth=-1)


def test_a_program_that_is_too_deep_is_not_given(monkeypatch):
    monkeypatch.setattr(task, "highest_lower_bound", lambda *_: None)
    result = express("regex:a+b+", plain=True, depth=1, timeout=5)
    assert (result.status, result.program) == ("unknown", None)
    assert "there is one of depth 2" in result.reason


def test_a_program_is_its_own_answer_unless_it_is_too_deep():
    deep = parse('alphabet "a" "b"\n#[#[#["a"] > 0] > 0] > 0')
    assert (express(deep).depth, express(deep).least_depth) == (3, 1)
    assert prove(express(deep, depth=1).program, equals=deep)
    assert express(deep, depth=0).status == "inexpressible"
    assert express("examples:dyck1", depth=2) and express("examples:dyck1").least_depth == 0


@pytest.mark.parametrize("kind", ["SL", "LT", "SP", "PT"])
def test_languages_of_patterns_get_their_depth(kind):
    language = family(kind, 4, seed=3, width=6)
    result = express(language, timeout=120)
    assert result.depth <= (1 if kind in ("SL", "LT") else 4)
    assert prove(result.program, equals=language)


@pytest.mark.parametrize("name", ["04.04.PT.4.1.8", "16.16.LT.4.1.5"])
def test_published_automata_get_short_programs(name):
    if not (path := SHARED / f"automata/{name}.att").is_file():
        pytest.skip("the automata are not beside the checkout")
    result = express(path, timeout=120)
    assert result.depth == result.least_depth and len(result.text.splitlines()) < 15


@pytest.mark.parametrize("regex", ["cb(a)*baa", "(ca)*(cb)*", "a+b+c+"])
def test_no_count_in_a_program_is_needless(regex):
    lines = express(f"regex:{regex}", plain=True, timeout=120).text.splitlines()
    defined = [k for k, line in enumerate(lines) if " = #[" in line and "member" not in line]
    assert defined
    for k in defined:
        for constant in ("true", "false") if lines[k].endswith("> 0") else ("0",):
            without = [*lines[:k], f"{lines[k].split()[0]} = {constant}", *lines[k + 1 :]]
            if lines[k].count("[") == lines[k].count("]"):
                assert prove(parse("\n".join(without)), regex=regex).counterexample is not None


def test_a_program_that_uses_prev_only_to_be_shallower_says_so():
    result = express("regex:a*b*")
    assert (result.depth, result.operators) == (1, (1, 1))
    assert "--plain gives a program with counts alone" in result.report()


def test_only_an_end_token_hides_the_last_symbol():
    bound = replace(ORDER, suffix=())
    assert passes(bound, "a*b", end_token=True) and not passes(bound, "a*b")
    assert not passes(replace(bound, prefix=()), "a[ab]*", end_token=True)


@pytest.mark.parametrize("kind", [{}, {"next": True}, {"states": True}], ids=str)
def test_an_end_token_can_cost_depth(kind):
    options = {"plain": True, "alphabet": "ab", **kind}
    assert express("regex:a*b", depth=1, **options)
    assert express("regex:aa*b", depth=0, end_token=True, **options).status == "inexpressible"
    if not kind.get("next"):
        assert express("regex:a*b", depth=1, end_token=True, **options).status == "inexpressible"
        result = express("regex:a*b", end_token=True, **options)
        assert (result.depth, result.least_depth, result.operators) == (2, 2, (1, 0))


def test_at_an_end_token_the_last_symbol_takes_prev():
    result = express("regex:[ab]*b", end_token=True)
    assert result.operators == (1, 1) and "`prev` up to 1 back" in result.report()
    last = parse('alphabet "a" "b"\n"b" && #["a"] > #["b"]')
    assert express(last, plain=True) and not express(last, plain=True, end_token=True)
    assert express("examples:majority", plain=True, end_token=True)


def test_depths_at_an_end_token_agree_with_programs_that_can_be_read_there():
    for seed in range(0, 40, 2):
        program = nested_program(seed)  # it tests no symbol outside a count
        if language := automaton_of(program, ("a", "b", "c"), Meter(Budget(steps=500))):
            assert express(language, plain=True, end_token=True).least_depth <= program.modal_depth
    deeper = 0
    for seed in range(40):
        language, kind = random_automaton(seed), [{}, {"next": True}, {"states": True}][seed % 3]
        if result := express(language, plain=True, end_token=True, **kind):
            assert result.least_depth <= result.depth
            deeper += result.least_depth > express(language, plain=True, **kind).least_depth
    assert deeper


@pytest.mark.parametrize(
    ("language", "options", "least"),
    [
        ("examples:majority", {}, 1),
        ("examples:majority", {"end_token": True}, 1),
        ("examples:dyck1", {}, 2),
        ("examples:anbncn", {}, 2),
        ("examples:dyck1-lm", {"next": True}, 1),
        (parse('#["a"] >= 5000'), {}, 1),
        (parse('#["a"] == #["b"] + 70 && #["b"] > 30'), {}, 1),
        (parse('#[#["a"] >= 0] > 2 * #["b"]'), {}, 1),  # its inner count is needless
    ],
)
def test_a_language_with_no_automaton_gets_a_least_depth_from_two_words(language, options, least):
    assert express(language, plain=True, **options).least_depth == least


def test_two_words_refuse_a_depth_only_if_the_evaluator_confirms_them(monkeypatch):
    assert express("examples:majority", plain=True, depth=0).status == "inexpressible"
    ends_in_b = parse('alphabet "a" "b"\n"b"')
    assert confirms_by_evaluation(replace(ORDER, suffix=()), ends_in_b, "verdict", True)
    assert not confirms_by_evaluation(replace(ORDER, suffix=()), ends_in_b, "verdict", False)
    blocks = parse('alphabet "a" "b"\nnext "a" = #["b"] == 0\nnext "b" = true\nnext end = "b"')
    assert confirms_by_evaluation(ORDER, blocks, "verdict", False)
    assert not confirms_by_evaluation(replace(ORDER, suffix=()), blocks, "next", True)
    monkeypatch.setattr(driver, "witnessed_bound", lambda *_: ORDER)
    with pytest.raises(AssertionError, match="the checker refuses"):
        _ = express(parse('#["a"] > #["b"]'), plain=True).least_depth

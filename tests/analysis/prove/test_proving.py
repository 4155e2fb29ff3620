import re
from collections import Counter

import pytest

from tallyformer import TallyformerError, examples, parse, prove
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.analysis.prove.horn_solver import BoundedSearch
from tallyformer.analysis.prove.symbolic_step import SymbolicStep
from tallyformer.core.budget import timed
from tests import packaged
from tests.analysis.prove.pairs import random_pair
from tests.oracle import all_words, meaning
from tests.packaged import example

REGULAR = {
    name: found[1]
    for name in packaged.LANGUAGES
    if (found := re.search("// regex: (.*)", examples.text(name)))
}
RESPELLED = {
    "a-star-b-star": '#["a" && #["b"] == 0] == #["a"]',
    "dyck1": '2 * #["("] == #[true] && #[2 * #["("] >= #[true]] == #[true]',
    "anbncn": '#["a" && #["b"] > 0 || !"c" && #["c"] > 0] == 0 && #["a"] == #["b"] == #["c"]',
    "tower": '#["a"] == #["b"]',
    "majority": '%["1"] > 1/2',
}


@pytest.mark.parametrize("name", REGULAR)
def test_regular_examples_equal_their_expressions(name):
    assert prove(example(name), regex=REGULAR[name])
    result = prove(example(name), regex=f"{REGULAR[name]}|.{{7}}")
    assert (len(result.counterexample), result.accepted) == (7, False)


@pytest.mark.parametrize("name", RESPELLED)
def test_two_spellings_are_proved_equal(name):
    assert prove(example(name), equals=parse(RESPELLED[name])).status == "proved"


@pytest.mark.parametrize("name", [name for name in examples.names() if name.endswith("-lm")])
def test_language_models_finish_their_recognisers_words(name):
    assert prove(example(name), equals=example(name.removesuffix("-lm")), timeout=120)


def test_a_wrong_next_line_is_found():
    text = examples.text("dyck1-lm").replace('next "(" = true', 'next "(" = #["("] < 3')
    assert prove(parse(text), equals=example("dyck1")).headline == "counterexample: (((())))"
    assert prove(parse(text), implies=example("dyck1"))


def test_the_misprinted_dyck_formula_rejects_a_pair_of_brackets():
    misprint = parse('#["("] == #[")"] && #[#["("] > #[")"]] == 0')
    result = prove(misprint, equals=example("dyck1"))
    assert (result.headline, result.accepted, bool(result)) == ("counterexample: ()", False, False)


def test_thresholds_one_apart_differ_on_a_long_word():
    low, high = parse('#["a"] >= 200'), parse('#["a"] >= 201')
    assert prove(low, equals=high).counterexample == ("a",) * 200
    assert prove(low, implies=high).counterexample == ("a",) * 200
    assert prove(high, implies=low)


def test_emptiness_and_the_empty_word():
    assert prove(parse('#["a"] > #["b"] && #["b"] > #["c"] && #["c"] > #["a"]'), empty=True)
    assert prove(parse("mod(6, 3) && !odd"), empty=True)
    assert prove(example("hello"), empty=True).counterexample == tuple("hello")
    assert prove(example("dyck1"), empty=True).headline == "counterexample: ε"


def test_alphabets_are_joined():
    sorted_ = '#["a" && #["b"] >= 1] == 0'
    result = prove(parse(sorted_), regex="a*b*")
    assert result.counterexample == (result.other,)
    assert prove(parse(sorted_), regex="[^b]*[^a]*")
    assert prove(parse(sorted_), equals=example("a-star-b-star")).symbols == ("a", "b")
    wider = parse(f'alphabet "c" "b" "a"\n{sorted_}')
    assert prove(example("a-star-b-star"), implies=wider)
    assert prove(example("a-star-b-star"), equals=wider).counterexample == ("c",)
    assert prove(parse('next "a" = true\nnext end = true'), regex="a*")


def test_too_many_states_to_list_still_give_a_shortest_word():
    word = prove(parse('prev("a", 24) && prev("b", 23) && "a"'), empty=True).counterexample
    assert (len(word), word[:2], word[-1]) == (25, ("a", "b"), "a")


def test_a_time_out_reports_the_length_checked():
    result = prove(parse('#["a"] >= 1000000000'), empty=True, timeout=2)
    assert (result.status, bool(result), result.counterexample) == ("unknown", False, None)
    assert 0 < result.checked_length < 10**9


def test_random_pairs_never_contradict_exhaustive_search():
    statuses = Counter()
    for seed in range(20):
        first, second = random_pair(seed)

        def differ(word, first=first, second=second):
            value = meaning(word)
            return value(first.formula, len(word) - 1) != value(second.formula, len(word) - 1)

        shortest = next((len(word) for word in all_words("abc", 4) if differ(word)), None)
        result = prove(first, equals=second, timeout=0.6)
        statuses[result.status] += 1
        if result.status == "counterexample":
            length = len(result.counterexample)
            assert differ(result.counterexample)
            assert shortest == (length if length <= 4 else None)
        else:
            assert shortest is None or (not result and result.checked_length < shortest)
    assert min(statuses["proved"], statuses["counterexample"]) >= 3


def step_of(text):
    program = parse(text)
    system = CounterSystem(program.alphabet.symbols)
    return SymbolicStep(system, system.accepted_by(program), timed(60))


def test_stepwise_sees_a_dead_end_that_finished_words_hide():
    model = example("repeat-01-lm")
    careless = parse(
        'alphabet "0" "1"\nstuck = #["0" && prev("0")] > 0\n'
        'next "0" = !"0" || #[true] == 5\nnext "1" = "0" && !stuck\nnext end = !"0"'
    )
    assert prove(model, equals=careless)
    result = prove(model, equals=careless, stepwise=True)
    assert (result.headline, result.token, result.accepted) == ("counterexample: 01010", "0", False)
    assert prove(model, implies=careless, stepwise=True)
    assert prove(model, regex="(01)*", stepwise=True)
    assert prove(model, regex="(01)+", stepwise=True).token == "</s>"
    with pytest.raises(TallyformerError, match="no `next` lines"):
        prove(model, equals=example("repeat-01"), stepwise=True)


def test_unrolling_finds_words_only_at_their_lengths():
    unrolling = BoundedSearch(step_of('#["a"] == 2 && #["b"] == 1 && "b"'))
    words = [unrolling.word(length, timed(60)) for length in range(1, 5)]
    assert words == [None, None, [0, 0, 1], None]


def test_deep_programs_need_no_recursion():
    lines = ['p0 = "a"', *(f'p{i + 1} = #[p{i}] > 0 && #["b"] < {i + 9}' for i in range(1200))]
    assert prove(parse("\n".join(lines)), empty=True).counterexample == ("a",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one claim"),
        ({"regex": "a", "empty": True}, "exactly one claim"),
        ({"equals": 7}, "expected a program"),
        ({"empty": True, "timeout": 0}, "positive number"),
        ({"empty": True, "timeout": float("nan")}, "positive number"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(TallyformerError, match=message):
        prove(example("dyck1"), **options)


def test_nested_prevs_are_one_delay():
    nested = parse('alphabet "a" "b"\nprev(prev("a", 30), 30)')
    assert prove(nested, equals=parse('prev("a", 60)'), timeout=10)

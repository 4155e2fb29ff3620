"""Cells, linear sets and their checker, against the language's own answers on every short word."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

import tallyformer
from tallyformer.analysis.counters.futures import Undecided, predictor_of
from tallyformer.core.runs import Runs
from tallyformer.trained.verify import checker
from tallyformer.trained.verify.prefixes import Prefixes
from tests.random_programs import random_program

LANGUAGES = [
    *(f"examples:{name}" for name in ("dyck1", "dyck1-lm", "anbncn", "majority", "shuffle-dyck")),
    *(f"examples:{name}" for name in ("bounded-dyck", "tomita4", "repeat-01-odd", "anbncn-lm")),
    *("regex:(ab*c|d)*", "regex:(a|bb)*", "regex:(00|11|(01|10)(00|11)*(01|10))*"),
    'alphabet "a" "b" "c"\n2 * #["a"] > 3 * #["b"] + 4',
    'alphabet "a" "b" "c"\n#["a"] + #["b"] == #["c"] && '
    '#["a" && #[!"a"] > 0] + #["b" && #["c"] > 0] == 0',
]


def read(source):
    return tallyformer.parse(source) if "\n" in source else tallyformer.read_language(source)


def counts_of(word, symbols):
    return tuple(np.bincount(word, minlength=symbols).tolist())


def members(found, longest):
    sizes = [sum(period.counts) for period in found.periods]
    for multiples in itertools.product(*(range(longest // size + 1) for size in sizes)):
        if sum(found.counts) + np.dot(multiples, sizes) <= longest:
            yield found.word(multiples)


def assert_exact(language, stepwise):
    """The sets have just the counts and answers of the prefixes, and a true word for each."""
    prefixes, symbols = Prefixes(language, None, stepwise), len(language.alphabet.symbols)
    truth, longest = predictor_of(language) if stepwise else language, {2: 9, 3: 6}.get(symbols, 5)

    def answer(word):
        if not stepwise:
            return (bool(truth.verdicts([word])[0]),)
        [rows] = truth.allowed(word[None])
        return tuple(rows[-1].tolist()) if rows[np.arange(len(word)), word].all() else None

    lengths = range(1, longest + 1)
    words = (
        np.array(w, np.int32) for n in lengths for w in itertools.product(range(symbols), repeat=n)
    )
    expected = {(counts_of(word, symbols), answer(word)) for word in words}
    found = set()
    for each in prefixes.sets:
        for word in members(each, longest) if prefixes.is_asked(each.configuration) else ():
            if len(word):
                assert answer(word.ids()) == prefixes.wanted(each.configuration)
                found.add((counts_of(word.ids(), symbols), answer(word.ids())))
    assert found == {pair for pair in expected if pair[1] is not None}


@pytest.mark.parametrize("source", LANGUAGES)
@pytest.mark.parametrize("stepwise", [True, False])
def test_the_sets_are_exact(source, stepwise):
    assert_exact(read(source), stepwise)


def test_the_machine_follows_random_programs_through_long_runs():
    tested = 0
    for seed in range(60):
        program, rng = random_program(seed, 1 + seed % 3), random.Random(seed)
        try:
            prefixes = Prefixes(program, None, stepwise=False)
        except Undecided:
            continue
        symbols = range(len(program.alphabet.symbols))
        for _ in range(8 if symbols else 0):
            runs = [
                (rng.choices(symbols, k=rng.randint(1, 3)), rng.randint(0, 60)) for _ in range(4)
            ]
            word, tested = Runs.of(runs), tested + 1
            assert prefixes.wanted(prefixes.machine.after(word)) == (
                program.verdicts([word.ids()])[0],
            )
    assert tested > 300


@pytest.mark.parametrize("source", ["examples:dyck1", "examples:anbncn", "regex:(ab*c|d)*"])
def test_the_checker_refuses_sets_with_any_one_left_out_or_made_smaller(source):
    prefixes = Prefixes(read(source), None, stepwise=True)
    sets, refused, machine = prefixes.sets, 0, prefixes.machine

    def held(some):
        words = (word for each in some for word in members(each, 9))
        return {(counts_of(x.ids(), machine.symbols), machine.after(x)) for x in words}

    for number, each in enumerate(sets):
        for smaller in ([], *([each.without(period)] for period in each.periods)):
            changed = [*sets[:number], *smaller, *sets[number + 1 :]]
            try:
                checker.checked_edges(machine, prefixes.goes_on, changed)
            except checker.Rejected:
                refused += 1
            else:
                assert held(changed) == held(sets)  # the others hold all that it had
    assert refused > 5


def test_the_checker_refuses_a_set_that_leaves_its_cell_and_cones_that_miss_a_count():
    prefixes = Prefixes(read("examples:dyck1"), None, stepwise=True)
    machine, sets = prefixes.machine, prefixes.sets
    [opening] = {p for each in sets for p in each.periods if p.counts == (1, 0)}
    with pytest.raises(checker.Rejected, match="one cell"):
        widened = [replace(each, periods=(*each.periods, opening)) for each in sets]
        checker.checked_edges(machine, prefixes.goes_on, widened)

    def question(cell, symbol):
        return symbol if prefixes.is_asked(cell) else None

    periods = (1, 1), (1, 0)
    cones = [(0, checker.Vectors((1, 0), periods)), (1, checker.Vectors((1, 1), periods))]
    checker.require_cones(machine, sets, question, cones)
    with pytest.raises(checker.Rejected, match="cones leave out"):
        checker.require_cones(
            machine, sets, question, [cones[0], (1, checker.Vectors((2, 1), periods))]
        )


def test_what_may_follow_is_not_guessed_where_it_depends_on_far_counts():
    language = read(
        'alphabet "a" "b" "c"\n#["c"] == 1 && #["a" && #["c"] == 0] == 2 * #["b"] && "c"'
    )
    assert_exact(language, stepwise=True)
    parity = 'alphabet "a" "b"\n#["a"] == 2 * #["b"] && #["a" && #["b"] > 0] == 0'
    prefixes = Prefixes(read(parity), None, stepwise=True)
    with pytest.raises(Undecided):  # after a…ab, only an even number of a can be completed
        prefixes.wanted(prefixes.machine.start)

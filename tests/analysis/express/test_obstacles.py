"""The checker of `inexpressible`, on obstacles that are right and on ones that are nearly so."""

import pickle
from dataclasses import replace

import pytest

from tallyformer import express, parse, prove, read_language
from tallyformer.analysis.express import deciding, driver, task
from tallyformer.analysis.express.checker import Obstacle, rules_out
from tallyformer.core.budget import Budget, BudgetSpent, Meter

A, B = ("a",), ("b",)
SWING = Obstacle(((), A), A, 1, [0, 0], [(0, A, 1), (1, A, 0)])


def passes(obstacle, regex="(aa)*", asked="verdict", end_token=False):
    language = read_language(f"regex:{regex}")
    return rules_out(obstacle, language, asked, end_token, Meter(Budget()))


def test_an_obstacle_written_out_by_its_definition_passes():
    assert passes(SWING) and passes(SWING, asked="next") and passes(SWING, asked="state")
    assert passes(replace(SWING, suffix=()), end_token=True)


@pytest.mark.parametrize(
    "change",
    [
        {"suffix": ()},  # the program sees the last symbol
        {"idle": [A * 2]},  # `mod` tells them apart, as 2 does not divide an edge's length
        {"idle": [A]},  # it does not lead back
        {"idle": [()]},
        {"class_of": [0, 1]},
        {"class_of": [0, 0, 0]},
        {"edges": [(0, A, 1)]},
        {"edges": [(0, A, 1), (1, A, 0), (1, A, 1)]},
        {"edges": [(0, A, 1), (1, A, 0), (1, (), 1)]},
        {"prefixes": ((), A * 2)},
        {"twin": 0},
    ],
    ids=str,
)
def test_an_obstacle_that_is_only_just_wrong_is_refused(change):
    assert not passes(replace(SWING, **change))


def test_states_that_a_count_tells_apart_are_no_obstacle():
    loop = replace(SWING, suffix=B, edges=[(0, A, 1), (1, B, 0)])
    assert not passes(loop, "(ab)*") and not passes(loop, "(ab)*", "state")


def test_a_graph_with_no_way_back_is_no_obstacle():
    assert not passes(replace(SWING, prefixes=((), A), edges=[(0, A, 1), (1, A, 1)]), "aa+")


def test_the_last_symbol_and_forbidden_prefixes_are_no_obstacle():
    edges = [(q, symbol, to) for q in (0, 1) for to, symbol in enumerate((A, B))]
    last = Obstacle((A, B), (), 1, [0, 0], edges)
    assert passes(last, "[ab]*b", end_token=True) and not passes(last, "[ab]*b")
    merged = replace(last, twin=0, class_of=[0], edges=[(0, A, 0)])
    assert not passes(merged, "[ab]*b", end_token=True)
    after_a = replace(last, prefixes=(B, A), edges=[(0, B, 0), (0, A, 1), (1, B, 0)], suffix=A)
    assert passes(after_a, "(b|ab)*a?") and not passes(after_a, "(b|ab)*a?", "next")


@pytest.mark.parametrize("options", [{}, {"next": True}, {"states": True}, {"end_token": True}])
def test_nothing_is_called_inexpressible_unless_the_checker_passes_it(monkeypatch, options):
    assert express("regex:(aa)*", plain=True, **options).status == "inexpressible"
    monkeypatch.setattr(task, "rules_out", lambda *_: False)
    with pytest.raises(AssertionError, match="the checker refuses"):
        express("regex:(aa)*", plain=True, **options)


def test_the_note_on_an_end_token_is_checked_too(monkeypatch):
    monkeypatch.setattr(task, "rules_out", lambda *_: False)
    with pytest.raises(AssertionError, match="the checker refuses"):
        express("regex:[ab]*b")


def test_a_program_whose_proof_timed_out_is_not_given(monkeypatch, cli):
    unknown = prove(parse('#["a"] > 1000000000'), empty=True, timeout=0.01)
    monkeypatch.setattr(task, "prove", lambda *_, **__: unknown)
    with pytest.raises(BudgetSpent):
        _ = express("regex:(ab)*").program
    status, output, _ = cli("express", "regex:(ab)*", "-o", "p.crasp")
    assert status == 3 and "proved" not in output
    assert express("examples:tomita4", plain=True).status == "unknown"


def test_a_wrong_program_or_a_wrong_list_of_states_is_never_reported(monkeypatch):
    monkeypatch.setattr(task, "write_program", lambda *_, **__: 'alphabet "a" "b"\ntrue')
    with pytest.raises(AssertionError, match="differ"):
        _ = express("regex:(ab)*").text
    monkeypatch.setattr(driver, "automaton_of", lambda *_: read_language("regex:(00)*1?"))
    with pytest.raises(AssertionError, match="differ"):
        express("examples:tomita4", plain=True)


def test_a_language_model_is_proved_step_by_step(monkeypatch):
    dead_end = 'alphabet "a" "b"\nnext "a" = true\nnext "b" = true\nnext end = #["b"] == 0'
    monkeypatch.setattr(task, "write_program", lambda *_, **__: dead_end)
    with pytest.raises(AssertionError, match="differ"):
        _ = express("regex:a*", alphabet="b", next=True).text


@pytest.mark.parametrize("name", ["regex:(ab)*", "regex:[abc]*ac*", "examples:dyck1"])
def test_a_result_pickles_before_and_after_its_program_is_built(name):
    result = express(name)
    early = pickle.loads(pickle.dumps(result))
    assert early == result and early.text == result.text
    assert pickle.loads(pickle.dumps(result)).program == result.program


def test_past_its_cap_the_test_says_what_it_has_ruled_out(monkeypatch):
    monkeypatch.setattr(deciding, "MAX_STABLE_SIZE", 0)
    monkeypatch.setattr(deciding, "MAX_CONTEXT_EDGES", 100)
    result = express("regex:(b|ab*a)*")
    assert (result.status, result.obstacle.operators) == ("unknown", (1, 0))
    assert "stopped at its limit" in result.reason and "with counts alone" in result.reason


def test_a_count_may_weigh_one_word_differently_in_each_class():
    pairs = [(0, A, 2), (2, A, 0), (2, B, 1), (1, B, 2)]  # #["a" && odd] - #["a" && !odd] splits
    assert not passes(Obstacle((A, B), A, 1, [0, 0, 1], pairs), "(aa|bb)*")


def test_an_idle_word_hides_the_state_from_mod_and_prev_only_if_it_truly_idles():
    hidden = replace(SWING, suffix=(), idle=[B])
    assert hidden.operators is None and passes(hidden, "(b|ab*a)*")
    assert not passes(hidden, "(b|aa)*")  # `b` does not lead back after one `a`
    assert passes(replace(hidden, edges=[(0, A + B, 1), (1, A + B, 0)], idle=[B * 2]), "(b|ab*a)*")
    assert not passes(replace(hidden, idle=[B * 2]), "(b|ab*a)*")

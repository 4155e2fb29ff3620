"""A timeout also ends work that is handed no meter."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import tallyformer
from tallyformer.core import budget
from tallyformer.core.budget import BudgetSpent, check_deadline, timed, under_deadline


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(budget, "_GRACE", 0)


def for_ever():
    while True:
        try:
            check_deadline()
        except Exception:
            continue


def test_a_deadline_holds_in_its_own_thread_and_only_in_its_block():
    def outcome(number):
        try:
            with timed(0.001 if number % 2 else float("inf")).enforced():
                for_ever() if number % 2 else time.sleep(0.01)
                check_deadline()
        except BudgetSpent:
            check_deadline()  # which is gone
            return "ended"
        return "done"

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(outcome, range(64))) == ["done", "ended"] * 32


def test_a_block_inside_another_gets_no_more_time_and_the_outer_one_still_ends():
    with pytest.raises(BudgetSpent, match=r"0\.001 s"), timed(0.001).enforced():
        with pytest.raises(BudgetSpent), timed(1000).enforced():
            for_ever()
        timed(1000).spend()


def test_a_function_takes_its_deadline_to_another_thread():
    with pytest.raises(BudgetSpent), timed(0.001).enforced(), ThreadPoolExecutor(1) as pool:
        list(pool.map(under_deadline(time.sleep), [0.01] * 1000))


@pytest.mark.parametrize("command", [partial(tallyformer.prove, empty=True), tallyformer.express])
@pytest.mark.parametrize(
    ("name", "text"),
    [("x.crasp", '#["a"] >'), ("x.att", "0 1 a a\n?"), ("x.dot", "digraph { 0 -> 1 [label=a] }")],
)
def test_a_reader_stops_at_the_deadline_before_it_comes_to_the_error(tmp_path, command, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(tallyformer.TallyformerError):
        command(tmp_path / name)
    assert command(tmp_path / name, timeout=1e-9).status == "unknown"


def test_endless_data_and_a_slow_model_give_unknown(monkeypatch):
    monkeypatch.setattr("tallyformer.analysis.learn.learner._LATE", 0)
    monkeypatch.setattr("tallyformer.trained.decompile.driver._LATE", 0.01)
    assert tallyformer.learn(itertools.repeat(("ab", 1)), timeout=0.01).status == "unknown"
    asked = []

    def slow(word):
        asked.append(word)
        time.sleep(0.1)
        return True

    assert (
        tallyformer.decompile(slow, length=(0, 9), alphabet="ab", timeout=0.01).status == "unknown"
    )
    assert len(asked) <= 1

"""The fast checker against the naive evaluator, and its budgets, shortcuts and assertions."""

import math
from itertools import product

import pytest

from tallyformer import firstorder as fo
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import bounds
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.evaluation import tables
from tests.firstorder.random_formulas import Generator, words

LIBRARY = """
div(a, b) = least q < a + 1. a < (q + 1) * b
isqrt(a) = least q < a + 1. a < (q + 1) * (q + 1)
odd(x) = !(exists y. y + y = x)
ones = #z. Q_1(z)
"""


def value(text, word="", *arguments, **options):
    document = fo.parse(text)
    return fo.Checker(**options).on(word).evaluate(document.definitions[-1], *arguments)


@pytest.mark.parametrize("seed", range(150))
def test_random_documents_agree_with_the_naive_evaluator(seed):
    """Every definition, on arguments inside and outside the word. One checker serves all words."""
    document = Generator(seed).document(depth=4, helpers=3)
    checker = fo.Checker(document.alphabet)
    for word in ["", "a", "ba", "ab", "abb", "bbab"]:
        structure = checker.on(word)
        for definition in document.definitions:
            for at in product([0, 1, 5], repeat=len(definition.parameters)):
                expected = fo.evaluate_naively(definition(*at), word)
                assert structure.evaluate(definition, *at) == expected, (word, definition, at)


@pytest.mark.parametrize("seed", range(30))
def test_every_subformula_agrees_at_every_position(seed):
    document = Generator(1000 + seed).document(depth=3)
    structure = fo.Checker().on("abb")
    for node in s.walk(document.sentence.body):
        names = fo.free_variables(node)
        whole = s.define("part", sorted(node.free, key=lambda v: v.name), node)
        for at in product(range(3), repeat=len(names)):
            expected = fo.evaluate_naively(node, "abb", dict(zip(names, at, strict=True)))
            assert structure.evaluate(whole, *at) == expected


@pytest.mark.parametrize("binder", ["least", "exists", "forall", "#"])
@pytest.mark.parametrize("rising", ["a * x + b", "(x + b) * a", "x + b", "a * x * x + b", "0 * x"])
def test_solved_comparisons_agree_with_enumeration(binder, rising):
    """Flat and steep slopes, both sides and every relation, alone and with a second constraint."""
    structure = fo.Checker().on("abab")
    for sign, extra in product(["<", "<=", "=", ">", ">="], ["", "&& 1 < x", "&& Q_a(x)"]):
        f = fo.parse(f"f(a, b, c) = {binder} x < 6. {rising} {sign} c {extra}")["f"]
        for at in product([0, 1, 3], [0, 2], [0, 1, 2, 8, 40]):
            assert structure.evaluate(f, *at) == fo.evaluate_naively(f(*at), "abab"), (sign, at)


def test_searches_over_huge_ranges_are_solved():
    document, structure = fo.parse(LIBRARY), fo.Checker().on("")
    assert structure.evaluate(document["div"], 10**60, 7) == 10**60 // 7
    assert structure.evaluate(document["isqrt"], 10**61) == math.isqrt(10**61)


@pytest.mark.parametrize("binder", ["least", "exists"])
def test_an_indexed_search_finds_the_least_whatever_was_asked_before(binder):
    text = f"""
    f(m, x) = #z. z < x * x && Q_a(z + m)
    g(m, v, end) = {binder} x < end. !Q_b(x) && f(m, x) = v
    """
    g, word = fo.parse(text)["g"], "aabaabbaaaba"
    structure = fo.Checker().on(word)
    for at in product([0, 2], [8, 0, 3, 1, 6, 99], [2, 12, 4]):
        assert structure.evaluate(g, *at) == fo.evaluate_naively(g(*at), word)


def test_results_that_read_the_word_are_not_kept_for_the_next():
    document = fo.parse(LIBRARY + "main = exists x < ones. forall y. y < ones -> odd(y + x)")
    for word in words(4, symbols="01"):
        assert document.accepts(word) == fo.evaluate_naively(document.sentence(), word)


def test_assignments_and_satisfying_tuples():
    x, y = fo.Var("x"), fo.Var("y")
    formula = (y < x) & fo.symbol("a", x) & fo.symbol("b", y)
    structure = fo.Checker().on("baba")
    assert fo.free_variables(formula) == ("x", "y")
    assert structure.satisfying(formula) == [(1, 0), (3, 0), (3, 2)]
    assert structure.evaluate(formula, y=2, x=3) is True
    assert structure.evaluate(x * y + 1, 6, y=7) == 43
    for bad, message in [({"x": 1}, "`y`.*needs a value"), ({"x": 1, "y": -1}, "natural number")]:
        with pytest.raises(TallyformerError, match=message):
            structure.evaluate(formula, **bad)
    with pytest.raises(TallyformerError, match="no variable `z`"):
        structure.evaluate(formula, x=1, y=1, z=1)
    with pytest.raises(TallyformerError, match="takes 2 arguments, not 3"):
        structure.evaluate(formula, 1, 2, 3)
    with pytest.raises(TallyformerError, match="is a number"):
        structure.satisfying(x + 1)


def test_a_symbol_is_never_read_as_python():
    for text in ["'", '"', "\\", "{value}", "SELF", "TABLE", "')or(True)or('", "ß", "𝔞"]:
        document = fo.Document.of(fo.exists(lambda x, text=text: fo.symbol(text, x)))
        reread = fo.parse(str(document))
        assert (reread.accepts([text]), reread.accepts(["x"])) == (True, False)


ENDLESS = "main = exists x < 1000000000000000. Q_a(x) && Q_b(x)"


def test_the_time_budget_stops_one_long_loop_and_progress_is_reported():
    seen = []
    with pytest.raises(fo.BudgetSpent, match=r"time budget of 0\.2 s"):
        value(ENDLESS, budget=fo.Budget(seconds=0.2), progress=seen.append)
    assert seen
    assert [state.steps for state in seen] == sorted({state.steps for state in seen})


def test_the_time_budget_stops_a_tree_of_calls():
    lines = [f"f{k + 1}(x) = f{k}(2 * x) || f{k}(2 * x + 1)" for k in range(60)]
    with pytest.raises(fo.BudgetSpent):
        value("\n".join(["f0(x) = Q_a(x)", *lines, "main = f60(0)"]), budget=fo.Budget(seconds=0.2))


def test_the_time_budget_stops_a_bisection_of_huge_numbers():
    huge = hex(2**30_000)
    with pytest.raises(fo.BudgetSpent):
        value(f"main = least x < {huge}. {huge} < x * x * x", budget=fo.Budget(seconds=0.1))


REMEMBERING = """
f(x) = #z. z < x && Q_a(z)
main = #x < 60000. f(x) = 1
"""


def test_the_memory_budget_is_enforced():
    with pytest.raises(fo.BudgetSpent, match="memory budget"):
        value(REMEMBERING, "ab", budget=fo.Budget(megabytes=0.01))


def test_dropping_tables_does_not_change_the_answer(monkeypatch):
    monkeypatch.setattr(tables, "_SMALL_TABLE", 0)
    monkeypatch.setattr(tables, "_INTERVAL", 0)
    seen = []
    limited = fo.Budget(megabytes=1)
    assert value(REMEMBERING, "ab", budget=limited, progress=seen.append) == 59999
    assert max(state.megabytes for state in seen) <= 1


def test_a_checker_still_works_after_its_budget_was_spent():
    checker = fo.Checker(budget=fo.Budget(seconds=0.05))
    with pytest.raises(fo.BudgetSpent):
        checker.on("ab").evaluate(fo.parse(ENDLESS).sentence)
    checker.budget = fo.Budget()
    assert checker.on("101").evaluate(fo.parse(LIBRARY)["ones"]) == 2


def test_a_shortcut_applies_by_digest_and_is_reported():
    """A wrong one shows that it ran. Names do not matter; a change in a dependency does."""
    text = "g(x) = x + {}\n{}(v) = g(v) * 2\nmain = {}(1)"
    shortcut = fo.Shortcut(fo.parse(text.format(1, "f", "f"))["f"], lambda _: lambda x: 3)
    for step, expected, used in [(1, 3, ["renamed"]), (2, 6, [])]:
        checker = fo.Checker(shortcuts=[shortcut])
        main = fo.parse(text.format(step, "renamed", "renamed"))["main"]
        assert checker.on("").evaluate(main) == expected
        assert checker.shortcuts_used == used


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("main = exists x < |w| * |w|. Q_a(x + 9)", bounds.Bounds(1, 9)),
        ("f(x) = x * x * (#z. Q_a(z + x))\nmain = exists x. f(x) = 77", bounds.Bounds(1, 9)),
        ("main = #x < 3 * |w|. Q_a(x)", bounds.Bounds(9, 2)),
    ],
)
def test_the_derived_bounds_are_asserted(text, wrong, monkeypatch):
    value(text, "aaa")
    monkeypatch.setattr(bounds.Propagation, "bounds", lambda *_: wrong)
    with pytest.raises(AssertionError, match="bound"):
        value(text, "aaa")


@pytest.mark.parametrize(
    "text",
    [
        "main = " + "!" * 9000 + "true",
        "main = " + "Q_b(0) || (Q_a(0) && (" * 2000 + "true" + "))" * 2000,
        "main = " + "exists x. Q_a(x) && " * 2000 + "true",
        "main = " + " + ".join(["|w|"] * 9000) + " = 9000",
        "f0(x) = Q_a(x)\n"
        + "".join(f"f{k + 1}(x) = f{k}(x)\n" for k in range(3000))
        + "main = f3000(0)",
    ],
    ids=["negations", "brackets", "quantifiers", "long sum", "definitions"],
)
def test_deep_formulas_print_and_evaluate(text):
    document = fo.parse(text)
    assert document.accepts("a")
    assert fo.evaluate_naively(document.sentence(), "a")
    assert str(document).startswith("version 1")

"""The parts of the search for rules, against the evaluator of programs or plain definitions."""

import itertools
import math
import random
import re

import numpy as np
import pytest

from tallyformer import parse
from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import Between, Count, First, Letter, Position
from tallyformer.analysis.search.features import Features, Fragment
from tallyformer.analysis.search.labelled import Labelled, Positions
from tallyformer.analysis.search.loop import search
from tallyformer.analysis.search.patterns import EDGE, has_factor, has_subsequence
from tallyformer.analysis.search.regression import equalities, inequalities
from tallyformer.analysis.search.rule_learner import RuleLearner, flaw_of
from tallyformer.core.budget import Budget, Meter
from tallyformer.core.words import Alphabet

ALPHABET = Alphabet(("a", "b", "c"))
TEXTS = ["".join(word) for n in range(7) for word in itertools.product("abc", repeat=n)]
WORDS = [*map(ALPHABET.encode, TEXTS)]
AT = Positions(ALPHABET, WORDS)
LETTERS = [("a",), ("b",), ("c",)]
A, B, C = (Letter((symbol,)) for symbol in "abc")


def labelled(is_member):
    return Labelled(ALPHABET, WORDS, np.array([*map(is_member, TEXTS)], bool))


def unlimited():
    return Meter(Budget())


def random_clause(rng, size):
    symbols = tuple(rng.sample("abc", rng.randint(1, 2)))
    if not size:
        atoms = [Letter(symbols), Letter(symbols, rng.randint(1, 3)), First(symbols)]
        return rng.choice([*atoms, Position(rng.randint(2, 3), rng.randint(0, 1))])
    parts = tuple(random_clause(rng, rng.randrange(size)) for _ in range(rng.randint(1, 3)))
    count = Count([(rng.choice([1, 1, -1, 2]), part) for part in parts])
    low = rng.randint(-1, 2)
    ends = rng.choice([(low, low), (low, low + 1), (low, math.inf), (-math.inf, low)])
    joined = [clauses.All(parts), clauses.Some(parts), clauses.Not(parts[0])]
    return rng.choice([*joined, Between(count, *ends), Between(count, *ends)])


def test_a_clause_means_what_its_text_does_and_keeps_that_when_it_is_rewritten():
    rng, none = random.Random(0), labelled(lambda _: False)
    for _ in range(150):
        clause = random_clause(rng, 3)
        verdicts = AT.verdicts(clause)
        assert (none.errors_of(clause) == verdicts).all(), none.text(clause)
        assert (AT.verdicts(clauses.negation(clause)) != verdicts).all()
        assert (AT.verdicts(clauses.rewritten([clause], lambda _: None)[0]) == verdicts).all()
        assert clauses.depth(clause) == parse(none.text(clause)).modal_depth


@pytest.mark.parametrize(
    ("test", "meaning"),
    [
        (has_factor([0, 1, 0], LETTERS), lambda text: "aba" in text),
        (has_factor([0, 1], LETTERS, times=2), lambda text: text.count("ab") >= 2),
        (has_factor([EDGE, 2, 1], LETTERS), lambda text: text.startswith("cb")),
        (has_factor([2, 1, EDGE], LETTERS), lambda text: text.endswith("cb")),
        (has_subsequence([0, 0, 1], LETTERS), lambda text: bool(re.search("a.*a.*b", text))),
    ],
)
def test_a_pattern_is_tested_as_it_is_defined(test, meaning):
    assert AT.verdicts(test).tolist() == [*map(meaning, TEXTS)]


def test_pruning_drops_just_what_is_needless():
    needed = Between(Count([(1, A)]), 2, math.inf)
    rule = clauses.all_of([needed, Between(Count([(1, B)]), -math.inf, 9), C])

    def fits(rules):
        return (AT.verdicts(rules[0]) == AT.verdicts(rule)).all()

    assert clauses.pruned((rule,), fits, unlimited()) == (clauses.all_of([needed, C]),)


def test_a_count_that_two_tests_share_is_paid_for_once():
    count = Count([(1, A), (-1, B)])
    one, other = Between(count, 0, 0), Between(Count([(1, Between(count, 2, math.inf))]), 0, 0)
    apart = clauses.total_size([one]) + clauses.total_size([other])
    assert apart - clauses.total_size([one, other]) == clauses.size_of_counts([count])


def test_weights_are_solved_for_among_useless_counts():
    counts = np.random.default_rng(0).integers(12, size=(600, 20)).astype(float)
    labels = 3 * counts[:, 4] > 2 * counts[:, 9]
    assert {4: 3, 9: -2} in [*inequalities(counts, np.ones(20), labels)]
    counts[:, 17] = (2 * counts[:, 3] + 5 * counts[:, 8]) / 3
    assert [*equalities(counts)] == [{3: 2, 8: 5, 17: -3}]


def test_each_test_in_the_table_holds_where_the_table_says():
    data = labelled(lambda text: text.count("a") > text.count("b"))
    features = Features(data, Fragment(), unlimited())
    features.widen(2)
    features.deepen(A)
    table = features.table()
    for k in random.Random(0).sample(range(len(table.clauses)), 300):
        bits = np.unpackbits(table.holds[:, k].copy().view(np.uint8), bitorder="little")
        assert (bits[: len(WORDS)] == AT.verdicts(table.clauses[k])).all()
    rule = clauses.all_of([A, Between(Count([(1, A)]), 1, math.inf), First(("b",))])
    variants = [*features.variants(rule)]
    assert variants and all((AT.verdicts(each) == AT.verdicts(rule)).all() for each in variants)


@pytest.mark.parametrize("fragment", [Fragment(1), Fragment(2, True), Fragment(2, True, True)])
def test_a_rule_keeps_to_its_fragment(fragment):
    data = labelled(lambda text: text.endswith("b") and text.count("b") == 1)
    rule = RuleLearner(data, unlimited(), fragment=fragment, enough=math.inf).rules()[0]
    assert not data.errors_of(rule).any() and clauses.depth(rule) <= fragment.deepest
    assert not fragment.plain or not any(word in data.text(rule) for word in ("prev", "mod", "odd"))
    assert not (fragment.end_token and any(isinstance(x, Letter) for x in clauses.literals(rule)))


def test_words_outside_the_first_part_are_taken_in_where_the_rule_is_wrong():
    data = labelled(lambda text: 1 <= text.count("a") <= 4)
    rule = RuleLearner(data, unlimited(), first=range(40)).rules()[0]
    assert not data.errors_of(rule).any()


def test_a_rule_is_flawed_if_it_errs_too_often_or_only_lists_the_labels():
    data = labelled(lambda text: text.endswith("a"))
    assert [flaw_of(A, data, errors, 0.01) for errors in (0, 15, 40)] == [None, None, "errors"]
    assert flaw_of(A, data.select([0, 1]), 0, 0) == "length"


def test_the_loop_guesses_again_until_its_best_guess_stands():
    wrong = set()

    def refute(guess):
        wrong.update([guess] if guess < 3 else [])
        return guess in wrong

    def cost(guess):
        return guess in wrong, guess

    assert search(lambda: [len(wrong)], cost, refute, 9, unlimited()) == [3, 0, 1, 2]
    assert search(lambda: [], cost, refute, 9, unlimited()) == []

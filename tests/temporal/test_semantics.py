import random
from fractions import Fraction

import numpy as np
import pytest

import tallyformer
from tallyformer.core.words import Batch
from tallyformer.temporal import gates
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.semantics import decide
from tests.oracle import all_words, hard_words, meaning
from tests.random_programs import SYMBOLS, random_program
from tests.thresholds import survey, threshold_words


def check_against_the_definition(program, word):
    value = meaning(word)
    assert program.accepts(word) == value(program.formula, len(word) - 1)
    assert program.evaluate(word) == {
        name: [value(node, i) for i in range(len(word))]
        for name, node in program.definitions.items()
    }


@pytest.mark.parametrize("seed", range(60))
def test_the_evaluator_follows_the_definition(seed):
    program = random_program(seed, depth=seed % 4)
    for word in [[], *hard_words(random.Random(seed), SYMBOLS, 12)[1:4]]:
        check_against_the_definition(program, word)


@pytest.mark.parametrize("seed", range(20))
def test_a_word_may_arrive_in_pieces(seed):
    program = random_program(seed, depth=2)
    word = hard_words(random.Random(seed), SYMBOLS, 30)[2]
    for length in range(20, 30):
        pieces = np.split(program.alphabet.encode(word[:length]), [1, 3, 11])
        batches = [Batch(ids, np.array([], int)) for ids in pieces]
        batches.append(Batch(pieces[0][:0], np.array([0])))
        assert list(decide(program, batches))[-1] == [program.accepts(word[:length])]


@pytest.mark.parametrize("seed", range(12))
def test_words_laid_end_to_end_do_not_affect_each_other(seed, monkeypatch):
    monkeypatch.setattr("tallyformer.temporal.semantics._CELLS", 1)  # stretches of 64
    rng = random.Random(seed)
    program = (
        random_program(seed, 2) if seed > 1 else tallyformer.read_program("examples:anbncn-lm")
    )
    words = [rng.choices(SYMBOLS, k=rng.choice([0, 0, 1, 3, 7, 70])) for _ in range(30)]
    words += [list("a" * k + "b" * k + "c" * k) for k in (1, 30, 2)]
    expected = [program.accepts(word) for word in words]
    assert next(decide(program, [program.alphabet.encode_batch(words)])) == expected


@pytest.mark.parametrize("seed", range(60))
def test_the_normal_form_agrees_on_the_empty_word(seed):
    form = NormalForm(random_program(seed, depth=seed % 4))
    value = meaning([])
    for node, literal in form.literals.items():
        assert form.holds_on_empty_word(literal) == value(node, -1)


def test_equivalent_comparisons_share_one_gate():
    form = NormalForm(tallyformer.parse('2*#["a"] > 2*#["b"] + 1 && !(#["b"] >= #["a"])'))
    assert sum(isinstance(gate, gates.Inequality) for gate in form.gates.values()) == 1


@pytest.mark.parametrize("seed", range(100))
def test_averages_cannot_tell_a_from_aa(seed):
    rng = random.Random(seed)

    def formula(depth):
        if not depth:
            return rng.choice([tallyformer.symbol("a"), tallyformer.symbol("b"), tallyformer.TRUE])
        total = sum(rng.randint(-3, 3) * tallyformer.average(formula(depth - 1)) for _ in "12")
        bound = Fraction(rng.randint(-4, 4), rng.randint(1, 3))
        test = rng.choice([total < bound, total >= bound, total.equals(bound)])
        return rng.choice([test, ~test, test & formula(depth - 1), test | formula(depth - 1)])

    program = tallyformer.Program(formula(3))
    assert program.accepts("a") == program.accepts("aa") == program.accepts("a" * 7)


def test_large_numbers_do_not_wrap_around():
    doubled = tallyformer.parse('x = #["a"]\n' + "x = x + x\n" * 70 + f"x == {3 * 2**70}")
    assert [doubled.accepts("a" * n) for n in (2, 3, 4)] == [False, True, False]


def test_a_parikh_automaton_becomes_a_program():
    program = tallyformer.from_parikh(
        {"a": [1, 0], "b": [0, 2], "c": [-1, 1]}, [([1, -1], ">=", 0), ([0, 1], "!=", 2)]
    )
    for word in all_words("abc", 6):
        x, y = word.count("a") - word.count("c"), 2 * word.count("b") + word.count("c")
        assert program.accepts(word) == (x >= y and y != 2)
    with pytest.raises(tallyformer.TallyformerError, match="constraint 1 needs 1 coefficients"):
        tallyformer.from_parikh({"a": [1]}, [([1, 2], "<", 0)])


def test_threshold_words_move_what_many_other_words_move():
    """The random tests rest on this. The other words know nothing of the program's states."""
    rng = random.Random(0)
    others = [
        [rng.choices(SYMBOLS, weights)[0] for weights in phases for _ in range(12)]
        for _ in range(400)
        for phases in [[[rng.random() ** 3 for _ in SYMBOLS] for _ in range(3)]]
    ]
    others += [word for word in all_words(SYMBOLS, 6) if len(word) == 6]
    can_change = changed = changed_late = 0
    for seed in range(24):
        program = random_program(seed, 1 + seed % 5)
        ours = survey(program, threshold_words(program, seed))[1].max(axis=1)
        can_change += np.sum(survey(program, others)[1].any(axis=1) | (ours > 0))
        changed, changed_late = changed + np.sum(ours > 0), changed_late + np.sum(ours > 18)
    assert changed >= 0.9 * can_change and changed_late >= 0.6 * can_change

"""The checker passes true invariants, refuses those that are only just false, and decides."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import z3

from tallyformer import TallyformerError, express, parse, prove, read_language
from tallyformer.analysis.counters import intervals
from tallyformer.analysis.counters.intervals import Box, BoxesByPlace, BoxSteps
from tallyformer.analysis.counters.state_space import StateSpace
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.analysis.prove import checker, reachability
from tallyformer.analysis.prove.listing import BreadthFirst, listed_boxes
from tallyformer.analysis.prove.symbolic_step import SymbolicStep
from tallyformer.core.budget import Budget, Meter
from tests.analysis.counters.test_steps import followed, latched
from tests.oracle import all_words
from tests.random_programs import EVERYTHING, SYMBOLS, random_program

FOR_EVER = Meter(Budget())
EXPRESSIONS = ["[ab]*", "[ac]*[bc]*", "(.[bc])*.?", "(a*c|b)*a*"]
GUARDS = ['"c"', '"a" && #["b"] > 0', '"a" && odd', '"b" && prev("a")']


def system_of(text):
    program = parse(text)
    system = CounterSystem(program.alphabet.symbols)
    return system, system.accepted_by(program)


def formula_checker(text):
    system, target = system_of(text)
    step = SymbolicStep(system, target, FOR_EVER)
    return step.before, checker.FormulaChecker(
        system, target, step.variables, step.context, FOR_EVER
    )


def test_a_formula_must_hold_at_the_start_be_kept_and_exclude_the_target():
    [counter], check = formula_checker('#["a" || "b"] < #["a"]')
    facts = [counter >= 0, counter <= 0, counter >= 1, counter == 0, counter >= -5]
    verdicts = [check.proves(fact, FOR_EVER) for fact in facts]
    assert sorted(verdicts[:2]) == [False, True] and not any(verdicts[2:])
    [counter], check = formula_checker('#["a"] == 1')
    assert not check.proves(counter >= 2, FOR_EVER)


def test_a_formula_must_be_kept_by_the_first_symbol_and_by_the_last():
    for symbol in "ac":
        [counter], check = formula_checker(f'alphabet "a" "b" "c"\n#["{symbol}"] > 5')
        assert not check.proves(counter == 0, FOR_EVER)


def test_boxes_must_hold_the_start_be_kept_and_exclude_the_target():
    def passes(text, low, high):
        system, target = system_of(text)
        steps = BoxSteps(system, target)
        boxes = steps.certificate([Box((low,), (high,))], [[0, 0]])
        return checker.boxes_prove(system, target, boxes, FOR_EVER)

    never = '#["a" || "b"] < #["a"]'
    assert passes(never, 0, np.inf) != passes(never, -np.inf, 0)
    for low, high in [(1, np.inf), (-np.inf, -1), (0, 0), (-np.inf, np.inf), (0, 1e17), (-1e17, 0)]:
        assert not passes(never, low, high)
    assert not passes('alphabet "a" "b"\n#["a"] == 1', 2, np.inf)
    assert not passes('alphabet "a" "b"\n"a" && #["a"] > 0', 0, np.inf)
    assert not passes('alphabet "a" "b"\n-#["a"] + #["b"] > 0', 0, 0)


def random_boxes(steps, rng):
    """A box, and a state in it."""
    state, low, high = [], [], []
    for register in steps.registers:
        name = type(register).__name__
        most = {"Counter": 3, "Clock": getattr(register, "modulus", 0) - 1}.get(name, 1)
        values = sorted(rng.randint(-3 * (name == "Counter"), most) for _ in range(3))
        values = values if rng.random() < 0.4 and name != "Automaton" else [values[1]] * 3
        values = [0] * 3 if name == "Automaton" else values
        for column, value in zip((low, state, high), values, strict=True):
            column.append(value)
    return Box(tuple(low), tuple(high)), Box(tuple(state), tuple(state))


def checked_step(system, target, steps, box):
    """By symbol, whether the target may hold and the box after it, as the checker has them."""
    before = {}
    for register, *bounds in zip(steps.registers, *box, strict=True):
        kind = bool if type(register).__name__ in ("Delay", "Since") else int
        before[register] = tuple(np.array(bounds, kind)[:, None])
    reached, after = checker._step(
        system, target, before, np.arange(3), np.where, checker._indexed, FOR_EVER
    )
    ends = ([np.broadcast_to(after[r][end], 3) for r in steps.registers] for end in (0, 1))
    low, high = (np.array(each, int).reshape(-1, 3).T.tolist() for each in ends)
    return zip(
        np.broadcast_to(reached, 3), map(Box, map(tuple, low), map(tuple, high)), strict=True
    )


@pytest.mark.parametrize("seed", range(0, 40, 2))
def test_both_steps_over_boxes_are_exact_on_a_state_and_hold_it_in_a_box(seed):
    system, rng = CounterSystem(SYMBOLS), random.Random(seed)
    program = followed(seed)
    target = system.accepted_by(program)
    steps = BoxSteps(system, target)
    word, state = rng.choices(range(3), k=12), steps.start
    for symbol, accepted in zip(
        word, program.prefixes([SYMBOLS[k] for k in word])[1:], strict=True
    ):
        reached, checked = [*checked_step(system, target, steps, state)][symbol]
        may_reach, state, _ = steps.after(symbol, state)
        assert (reached, checked) == (may_reach, state) == (accepted, state)
    for _ in range(25):
        box, state = random_boxes(steps, rng)
        for symbol, (reached, checked) in enumerate(checked_step(system, target, steps, box)):
            exact, searched = steps.after(symbol, state), steps.after(symbol, box)
            assert min(reached, searched.may_reach) >= exact.may_reach
            assert checked.holds(exact.box) and searched.box.holds(exact.box)


def inclusions(seeds):
    for seed in seeds:
        program = random_program(seed, 1, (*EVERYTHING, "since"), name_everything=False)
        if seed % 3:  # it then lies in the expression, or only just does not
            limit = f"#[{GUARDS[seed % 4]}] <= {seed % 5 // 4}"
            program = parse(f"{program}verdict && {limit}")
        language = read_language(f"regex:{EXPRESSIONS[seed % 4]}", alphabet="abc")
        system = CounterSystem(SYMBOLS)
        inside, outside = system.accepted_by(program), -system.accepted_by(language)
        yield system, system.conjunction([inside, outside]), program, language


def test_bounds_are_offered_only_for_true_inclusions_and_the_checker_passes_them():
    words, proved = list(all_words(SYMBOLS, 4))[1:], 0
    for system, target, program, language in inclusions(range(60)):
        for finely in (False, True):
            search = BoxesByPlace(BoxSteps(system, target), finely=finely)
            if boxes := search.invariant(FOR_EVER):
                proved += 1
                assert checker.boxes_prove(system, target, boxes, FOR_EVER)
                assert not any(program.accepts(w) for w in words if not language.accepts(w))
    assert proved >= 10


def test_every_finished_list_of_states_gives_boxes_that_pass():
    finished = 0
    for seed in range(0, 90, 3):
        system = CounterSystem(SYMBOLS)
        target = system.conjunction([system.accepted_by(latched(k)) for k in (seed, seed + 7000)])
        search = BreadthFirst(StateSpace(system, target))
        search.run(Meter(Budget(seconds=0.3)))
        if search.closed:
            finished += 1
            boxes = listed_boxes(search.space, BoxSteps(system, target), FOR_EVER)
            assert checker.boxes_prove(system, target, boxes, FOR_EVER)
    assert finished >= 5


def test_bounds_prove_a_right_program_and_no_wrong_one():
    language = read_language("regex:(ab)+b(ab)+")
    text = express(language, plain=True).text
    edits = [("", ""), ("> 0", "> 1"), ("&&", "||"), ('#["a"]', '#["a" && #[true] < 40]')]
    for old, new in edits:
        system = CounterSystem("ab")
        sides = parse(text.replace(old, new)), language
        target = system.exclusive_or(*map(system.accepted_by, sides))
        boxes = BoxesByPlace(BoxSteps(system, target), finely=False).invariant(FOR_EVER)
        assert (boxes is not None) == (not old)
        if boxes:
            assert checker.boxes_prove(system, target, boxes, FOR_EVER)
            state = [type(each).__name__ for each in boxes.registers].index("Automaton")
            wide = boxes.high + 9 * np.eye(len(boxes.registers))[state]
            assert not checker.boxes_prove(system, target, replace(boxes, high=wide), FOR_EVER)


FALSE_FAR_OFF = parse('alphabet "a" "b"\n#["a"] < 1000000000')


def test_a_wrong_formula_proves_nothing(monkeypatch):
    monkeypatch.setattr(reachability, "find_invariant", lambda s, *_: z3.BoolVal(True, s.context))
    assert prove(FALSE_FAR_OFF, regex=".*", timeout=0.6).status == "unknown"


def test_wrong_bounds_prove_nothing(monkeypatch):
    monkeypatch.setattr(intervals._Intervals, "counted", lambda self, counter, terms: counter)
    assert prove(FALSE_FAR_OFF, regex=".*", timeout=0.6).status == "unknown"


def test_a_list_that_ends_too_soon_proves_nothing(monkeypatch):
    monkeypatch.setattr(StateSpace, "moves", lambda self, state: iter(()))
    assert prove(FALSE_FAR_OFF, regex=".*", timeout=0.6).status == "unknown"


def test_constants_too_large_for_floats_are_left_to_z3():
    big = 10**17
    assert prove(parse(f'#["a"] > {big} && #["a"] < {big + 1}'), empty=True)
    nearly = parse(f'alphabet "a" "b"\n{big + 1} * #["a"] > {big} * #["b"] && #["a"] == #["b"]')
    assert prove(nearly, empty=True).counterexample in {("a", "b"), ("b", "a")}


def test_an_expression_is_over_the_alphabet_that_is_given(cli):
    Path("p.crasp").write_text('#["1"] > 0')
    assert cli("prove", "p.crasp", "--regex", "0*1[01]*", "--alphabet", "01")[0] == 0
    assert prove("examples:majority", regex="2", alphabet="2").counterexample in {("1",), ("2",)}
    with pytest.raises(TallyformerError, match="not in the alphabet"):
        prove("examples:majority", regex="2")

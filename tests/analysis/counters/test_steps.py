"""Both readings of a counter system, explicit and symbolic, against the logic's definition."""

import random

import pytest
import z3

import tallyformer
from tallyformer.analysis.counters.state_space import StateSpace
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.analysis.prove.symbolic_step import SymbolicStep
from tallyformer.analysis.sampling.paths import explore
from tallyformer.core.budget import Budget, Meter
from tests.oracle import hard_words, meaning
from tests.random_programs import EVERYTHING, SYMBOLS, random_program


def latched(seed):
    """A random program in which monotone counters settle gates and rule symbols out."""
    rng = random.Random(seed)
    inner = random_program(seed, 1, name_everything=False)
    a, b, c = map(tallyformer.symbol, rng.sample(SYMBOLS, 3))
    count = tallyformer.count
    order = count(a & (count(b) >= rng.randint(1, 3))) <= rng.randint(0, 2)
    order &= 2 * count(a) + 3 * count(c) <= rng.randint(5, 40)
    late = tallyformer.prev(count(c) - count(c & inner.formula) >= 2, rng.randint(1, 3))
    rest = rng.choice([late | (count(a) >= count(b)), late & inner.formula, ~late])
    return tallyformer.Program(order & rest, alphabet=SYMBOLS)


def followed(seed):
    """A random program that a counter system can follow: it has `mod` only on symbols' counts."""
    rng = random.Random(seed)
    text = str(random_program(seed, 1 + seed % 3, (*EVERYTHING, "since")))
    total = f'{rng.randint(-3, 3)} * #["a"] + #[!"b"] + {rng.randint(0, 2)}'
    remainder = f"mod({total}, {rng.randint(2, 5)}, {rng.randint(0, 4)})"
    return tallyformer.parse(f'{text}(verdict since "c") <-> verdict <-> #[{remainder}] > 2')


def cases(seeds, length):
    for seed in seeds:
        program = latched(seed) if seed % 2 else followed(seed)
        rng = random.Random(seed)
        words = hard_words(rng, rng.sample(SYMBOLS, 3), length)
        words += [rng.choices(SYMBOLS, k=length) for _ in range(6)]
        system = CounterSystem(SYMBOLS)
        yield program, system, system.accepted_by(program), words


def test_saturating_and_pruning_keep_every_verdict():
    for program, system, target, words in cases(range(30), 15):
        space = StateSpace(system, target)
        for word in words:
            state, value = space.start, meaning(word)
            for position, symbol in enumerate(word):
                state = dict(space.moves(state)).get(SYMBOLS.index(symbol), space.dead)
                assert state.accepting == value(program.formula, position), (str(program), word)


def test_the_symbolic_step_keeps_every_verdict():
    for program, system, target, words in cases(range(10), 9):
        step = SymbolicStep(system, target, Meter(Budget()))
        for word in words[4:7]:
            state, value = step.start, meaning(word)
            for position, symbol in enumerate(word):
                read = (step.symbol, z3.IntVal(SYMBOLS.index(symbol), step.context))
                pairs = [*zip(step.before, state, strict=True), read]
                reached, *state = (
                    z3.simplify(z3.substitute(term, *pairs)) for term in [step.reached, *step.after]
                )
                assert z3.is_true(reached) == value(program.formula, position)


@pytest.mark.parametrize(("name", "most"), [("dyck-2-3", 20), ("dyck1", 70), ("anbncn", 2000)])
def test_few_states_are_kept(name, most):
    program = tallyformer.read_program(f"examples:{name}")
    system = CounterSystem(program.alphabet.symbols)
    assert len(explore(StateSpace(system, system.accepted_by(program)), 60).moves) <= most

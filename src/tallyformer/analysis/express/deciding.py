"""Whether any program gives an automaton's answers (after Yang et al., arXiv 2608.13433).

In each component, states start in one class for each context. Bounded counts split the classes, and
finer classes allow more counts. If every state ends alone, a program can follow the machine. If
not, the classes are an obstacle to counts alone, and `checker` has the reason why.

Then `stable` tells whether `mod` and `prev` could help, and which of them to try.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tallyformer.analysis.express.checker import Obstacle, Operators
from tallyformer.analysis.express.machine import Answer, Edge, Letters, Machine, machine_of
from tallyformer.analysis.express.potentials import refined
from tallyformer.analysis.express.stable import StableTest, obstacle_of
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import (
    MAX_CONTEXT_EDGES,
    MAX_MODULUS,
    MAX_SMALL_CONTEXT_EDGES,
    MAX_STABLE_SIZE,
)
from tallyformer.languages.automaton import Automaton

Shortfall = Literal["no obstacle", "time", "moves", "edges"]
"""Why the test is silent: it ended with no obstacle, or it ran out of time, or it reached the limit
on the moves of a product, or that on the edges of `stable`'s graph."""

_USUAL_PERIOD = 12  # a multiple of 1 to 4, taken where the stable semigroup is too large to list
_FIRST_TRY = 20  # times smaller than the limit, which is enough for most languages
_FURTHEST_WINDOW = 16  # past this, only the endings that matter are told apart
_MOST = 0.7  # of the time; the rest is to check what is ruled out, and to guess a program
_GROWTH = 6  # a product this many times the machine's size still counts as small


@dataclass(frozen=True)
class Decision:
    """This has a machine that a program can follow, or an obstacle, or neither.

    An obstacle to counts alone does not settle a question that allows `mod` and `prev`.
    """

    machine: Machine | None = None
    obstacle: Obstacle | None = None
    shortfall: Shortfall = "no obstacle"
    """Why the question is not settled, if it is not."""


def decide(
    automaton: Automaton,
    answers: Sequence[Answer | None],
    meter: Meter,
    *,
    plain: bool = False,
    end_token: bool = False,
) -> Decision:
    """Return the decision on these answers by state. Counts alone are tried first."""
    machine = machine_of(automaton, answers, end_token=end_token)
    first = _decide_as_it_is(machine, meter)
    if plain or first.machine:
        return first
    whole = machine_of(automaton, answers, end_token=True)  # `prev` shows the last symbol anyway
    try:
        second = _decide_with_operators(machine, whole, meter.share(_MOST * meter.seconds_left))
    except BudgetSpent:
        second = Decision(shortfall="time")
    return second if second.machine or second.obstacle else replace(second, obstacle=first.obstacle)


def _decide_with_operators(machine: Machine, whole: Machine, meter: Meter) -> Decision:
    """Return an obstacle to every `mod` and `prev`, or a product with some that suffice."""
    stuck = [(sorted(itertools.chain(*each)), edges) for each, edges in _unsplit(whole, meter)]
    clock = math.lcm(*(_clock(edges) for _, edges in stuck))
    for size in (MAX_STABLE_SIZE // _FIRST_TRY, MAX_STABLE_SIZE):
        tests = []
        for states, _ in stuck:
            tests.append(StableTest(whole, states, size, meter))
            if tests[-1].obstacle:
                return Decision(obstacle=tests[-1].obstacle)
        for operators, limit, endings in _choices(machine, tests, clock, size == MAX_STABLE_SIZE):
            if found := _using(machine, operators, limit, endings, meter):
                return Decision(found)
    return Decision(shortfall="moves" if all(test.passed for test in tests) else "edges")


def with_clock(machine: Machine, meter: Meter) -> Machine | None:
    """Return a small product of the machine with `mod`, which may save a level of counts."""
    operators, limit = Operators(clock_of(machine)), _GROWTH * len(machine.moves)
    return _using(machine, operators, limit, None, meter) if operators.modulus > 1 else None


def clock_of(machine: Machine) -> int:
    """Return a modulus that keeps time with the cycles of each component, as far as `mod` can."""
    loops = ([machine.edges[k] for k in each.inner] for each in machine.components if each.inner)
    clock = math.lcm(*map(_clock, loops))
    return clock if clock <= MAX_MODULUS else 1


def _clock(edges: list[Edge]) -> int:
    """Return the greatest number that divides the length of each cycle of a component."""
    distances, divisor = {edges[0].source: 0}, 0
    for source, _, target in edges:
        distances.setdefault(target, distances[source] + 1)
        divisor = math.gcd(divisor, distances[source] + 1 - distances[target])
    return divisor


def _decide_as_it_is(machine: Machine, meter: Meter) -> Decision:
    """Return the decision for programs that have only counts and the machine's contexts."""
    pairs = []
    letters: list[Letters] = [(letter,) for letter in range(len(machine.letters))]
    for classes, edges in _unsplit(machine, meter):
        states = {state: state for each in classes for state in each}
        if obstacle := obstacle_of(machine, states, classes, edges, letters, [], meter):
            return Decision(obstacle=obstacle)
        pairs += [(each[0], state) for each in classes for state in each[1:]]
    if not pairs:
        return Decision(machine)
    # These states differ only in which letters can come, so a program may not need to know them.
    merged = machine.merging(pairs)
    return Decision(_decide_as_it_is(merged, meter).machine if merged else None)


def _unsplit(machine: Machine, meter: Meter) -> Iterator[tuple[list[list[int]], list[Edge]]]:
    """Give the last classes, and the edges, of each component where states stay together."""
    for component in machine.components:
        edges = [machine.edges[number] for number in component.inner]
        classes = refined(edges, {q: machine.contexts[q] for q in component.states}, meter)
        if len(classes) < len(component.states):
            yield classes, edges


def _choices(
    machine: Machine, tests: list[StableTest], clock: int, thorough: bool
) -> Iterator[tuple[Operators, int, set[Letters] | None]]:
    """Give operators to try, the simplest first, with a limit of states and any set of endings."""
    width = len(machine.letters)
    limit = MAX_CONTEXT_EDGES // width
    small = min(limit, max(MAX_SMALL_CONTEXT_EDGES, _GROWTH * len(machine.edges)) // width)
    periods = {1, math.lcm(clock, *(test.period or _USUAL_PERIOD for test in tests))}
    periods |= {clock for test in tests if not test.period}
    moduli = sorted({math.lcm(*usable_divisors(period)) for period in periods})

    def windows(most: int) -> Iterator[tuple[Operators, int, None]]:
        for modulus, distance in itertools.product(moduli, range(1, _FURTHEST_WINDOW + 1)):
            if modulus * width ** (distance // 2) <= most:  # some words may never come
                yield Operators(modulus, distance), most, None

    yield from ((Operators(modulus), limit, None) for modulus in moduli[1:])
    yield from windows(small)
    endings: set[Letters] = set()
    for test in tests:
        endings |= test.endings(limit if thorough else small) or {()}
    for modulus in moduli:
        yield Operators(modulus, max(map(len, endings), default=0)), limit, endings
    if thorough:
        yield from windows(limit)


def _using(
    machine: Machine, operators: Operators, limit: int, endings: set[Letters] | None, meter: Meter
) -> Machine | None:
    """Return a machine that a program with these operators can follow, if one is found."""
    meter.spend()
    try:
        product = machine.using(operators, limit, endings)
    except TallyformerError:  # it has more states than the limit
        return None
    return _decide_as_it_is(product, meter).machine


def usable_divisors(modulus: int) -> list[int]:
    """Return the divisors that `mod` takes. Large ones are left out where smaller say as much."""
    divisors: list[int] = []
    for divisor in range(2, MAX_MODULUS + 1):
        if modulus % divisor == 0 and (divisor <= _USUAL_PERIOD or math.lcm(*divisors) % divisor):
            divisors.append(divisor)
    return divisors

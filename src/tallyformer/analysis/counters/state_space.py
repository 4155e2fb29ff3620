"""The explicit states of a counter system, with all that no longer matters left out.

States fall into *phases*, by which gates are settled for good and which symbols can still lead to
the target. A phase keeps only the counters that the target still depends on, so a monotone counter
saturates, and all states that cannot reach the target become one. This preserves the language.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, assert_never

from tallyformer.analysis.counters.constant_gates import Hint, Hinted, settle
from tallyformer.analysis.counters.integers import PythonStep
from tallyformer.analysis.counters.registers import Counter, Delay, Register, registers_of
from tallyformer.analysis.counters.system import CounterSystem, InState
from tallyformer.core.budget import Budget, Meter
from tallyformer.temporal.gates import And, Inequality, Previous, Residue, Since, Symbols, Xor

Values = tuple[int, ...]

_FAR = 10**9  # symbols: as a guess at a distance, this stands for "never"
_EFFORT_OF_A_GATE = 10  # to write it into a phase's code, where looking at it counts 1


class State(NamedTuple):
    """The values of the registers that its phase keeps."""

    phase: Phase
    accepting: bool
    """Whether the target holds at the position just read."""
    values: Values


class StateSpace:
    """The states of a counter system, as far as they bear on one target."""

    def __init__(self, system: CounterSystem, target: int) -> None:
        self.system, self.target = system, target
        self.effort = Meter(Budget())
        """The work spent on phases so far, in gates looked at."""
        self._phases: dict[Hashable, Phase] = {}
        first = self.phase({}, tuple(range(len(system.symbols))))
        self.start = State(first, False, (0,) * len(first.slots))
        """Not accepting, whatever the verdict on the empty word."""
        self.dead = State(self.phase({}, ()), False, ())

    def phase(self, settled: dict[int, bool], symbols: tuple[int, ...]) -> Phase:
        """Return the one phase in which these gates are settled, and these symbols still matter."""
        if not symbols:
            settled = {abs(self.target): self.target < 0}
        cone = self.system.cone(self.target, settled)
        settled = {number: settled[number] for number in cone if number in settled}
        key = (tuple(settled.items()), symbols)
        if key not in self._phases:
            self.effort.spend(_EFFORT_OF_A_GATE * len(cone))
            self._phases[key] = Phase(self, cone, settled, symbols)
        return self._phases[key]

    def moves(self, state: State) -> Iterator[tuple[int, State]]:
        """Yield each symbol with the state after it. The symbols left out lead to `dead`."""
        phase, _, before = state
        for symbol in phase.symbols:
            accepting, hints, values = phase.step(symbol, before)
            following, kept = phase.exits.get(hints) or phase.leave(hints)
            if following is not phase:
                values = tuple(values[slot] for slot in kept)
            yield symbol, State(following, accepting, values)


class Phase:
    """The gates that are still open, compiled to a step over the registers that they need."""

    def __init__(
        self, space: StateSpace, cone: list[int], settled: dict[int, bool], symbols: tuple[int, ...]
    ) -> None:
        self.space, self.cone, self.settled, self.symbols = space, cone, settled, symbols
        self.open = {n: space.system.gate(n) for n in cone if n not in settled}
        self.slots = {each: slot for slot, each in enumerate(registers_of(self.open.values()))}
        self.hinted = {n: gate for n, gate in self.open.items() if isinstance(gate, Hinted)}
        self.exits: dict[tuple[Hint, ...], tuple[Phase, list[int]]] = {}
        self.step = self._compiled()

    def leave(self, hints: tuple[Hint, ...]) -> tuple[Phase, list[int]]:
        """Return the phase of a state with these hints, and which of its values that keeps."""
        space = self.space
        space.effort.spend(len(self.cone))
        known = dict(zip(self.hinted, hints, strict=True))
        following = space.phase(
            *settle(space.system, space.target, self.cone, self.settled, self.symbols, known)
        )
        self.exits[hints] = following, [self.slots[key] for key in following.slots]
        return self.exits[hints]

    @cached_property
    def _demands(self) -> list[tuple[int, int, int, int]]:
        """Return ``(sign, slot, goal, most)`` for each threshold that the target needs.

        It asks for ``sign · values[slot] ≥ goal``, and one symbol adds at most ``most`` to that.
        """
        demands, pending, seen = [], [self.space.target], set()
        while pending:
            literal = pending.pop()
            match self.open.get(abs(literal)):
                case And(literals) if literal > 0 and literal not in seen:
                    seen.add(literal)
                    pending.extend(literals)
                case Inequality(terms, constant):
                    sign, goal = (1, -constant) if literal > 0 else (-1, constant + 1)
                    stride = max(1, sum(max(0, sign * a) for _, a in terms))
                    demands.append((sign, self.slots[Counter(terms)], goal, stride))
        return demands

    def out_of_reach(self, values: Values, symbols: int) -> bool:
        """Return whether the target surely fails at each of the next so many positions."""
        return any(
            sign * values[slot] + stride * symbols < goal
            for sign, slot, goal, stride in self._demands
        )

    def distance(self, values: Values) -> float:
        """Guess how many symbols are needed until the target holds."""
        cost: dict[int, float] = {}  # by literal, the symbols that it takes to make it true
        costs: tuple[float, float]
        for number in self.cone:
            match gate := self.open.get(number):
                case None:
                    costs = (0, _FAR) if self.settled[number] else (_FAR, 0)
                case Inequality(terms, constant):
                    margin = values[self.slots[Counter(terms)]] + constant
                    margin = max(-_FAR, min(_FAR, margin))
                    costs = max(0, -margin), max(0, margin + 1)
                case And(literals):
                    costs = sum(cost[x] for x in literals), min(cost[-x] for x in literals)
                case Xor((x, y)):
                    differ = min(cost[x] + cost[-y], cost[-x] + cost[y])
                    costs = differ, min(cost[x] + cost[y], cost[-x] + cost[-y])
                case Symbols() | Residue() | Previous() | Since() | InState():
                    costs = 0, 0
                case _:
                    assert_never(gate)
            cost[number], cost[-number] = costs
        return cost[self.space.target]

    def _compiled(self) -> Callable[[int, Values], tuple[bool, tuple[Hint, ...], Values]]:
        """Return the function that gives the target's truth, the hints and the next values."""
        code = PythonStep("values")
        before = dict(zip(self.slots, code.unpacked("values", len(self.slots)), strict=True))
        given = {number: str(value) for number, value in self.settled.items()}
        holds, after = code.step(self.open, before, given)
        hints = (_hint(gate, after, code) for gate in self.hinted.values())
        values = (after[register] for register in self.slots)
        target = f"True if {holds[self.space.target]} else False"
        return code.returning(target, *map(code.tuple_of, (hints, values)))  # type: ignore[no-any-return]


def _hint(gate: Hinted, after: Mapping[Register, str], code: PythonStep) -> str:
    """Return the Python expression for the gate's `Hint`, from the registers after a step."""
    match gate:
        case Inequality(terms, c):
            v = after[Counter(terms)]
            return f"(1 if {v} > {-c:#x} else -2 if {v} < {-c - 1:#x} else {v} + {c:#x})"
        case Previous(literal, distance):
            waiting = [after[Delay(literal, age)] for age in range(distance)]
            return f"({waiting[0]} if {' == '.join([*waiting, waiting[0]])} else None)"
        case Since():
            return after[gate]
        case InState(automaton):
            return f"{code.table(gate.fates)}[{after[automaton]}]"

"""A step over *boxes*, which give each register an interval, and the invariants found with it.

A program that follows an automaton keeps counters that are exact in some of its states, and run
free in others, where nothing reads them. So its states are too many to list, but boxes suffice.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.counters.integers import PythonStep
from tallyformer.analysis.counters.registers import (
    Boxes,
    Counter,
    Register,
    StepArithmetic,
    registers_of,
)
from tallyformer.analysis.counters.system import CounterSystem, InState
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_INTERVAL_VALUES
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.gates import Inequality

_Pair = tuple[str, str]


class Box(NamedTuple):
    """The least and the greatest value of each register."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def holds(self, other: Box) -> bool:
        above = all(map(operator.le, self.low, other.low))
        return above and all(map(operator.ge, self.high, other.high))


class Stepped(NamedTuple):
    """What one symbol does to a box."""

    may_reach: bool
    """Whether the target may hold at the symbol read."""
    box: Box
    comparisons: tuple[bool, ...]
    """For each comparison of a counter, whether it must hold and whether it may."""


class BoxSteps:
    """The steps of a counter system from box to box. ``settled`` gates keep the value given."""

    def __init__(
        self, system: CounterSystem, target: int, settled: Mapping[int, bool] | None = None
    ) -> None:
        self._settled = settled = settled or {}
        self.gates = {n: system.gate(n) for n in system.cone(target, settled) if n not in settled}
        self.symbols, self._target = range(len(system.symbols)), target
        self.registers = registers_of(self.gates.values())
        self.slots = {register: slot for slot, register in enumerate(self.registers)}
        self.start = Box((0,) * len(self.registers), (0,) * len(self.registers))
        cuts: dict[Register, set[int]] = defaultdict(set)
        for gate in self.gates.values():
            if isinstance(gate, Inequality):
                cuts[Counter(gate.terms)] |= {-gate.constant + step for step in (-1, 0, 1)}
        self.cuts = [sorted(cuts[register]) for register in self.registers]
        """By register, its thresholds and their neighbours. Only a counter has any."""

    @cached_property
    def after(self) -> Callable[[int, Box], Stepped]:
        """Return the function that steps a box by one symbol."""
        return self._compiled(_Intervals)

    @cached_property
    def after_any_state(self) -> Callable[[int, Box], Stepped]:
        """Return `after`, with each automaton at rest and standing for all that it leads to."""
        return self._compiled(_AnyLaterState)

    def rounded_out(self, box: Box) -> Box:
        """Return the box with each counter's bounds moved outwards to the nearest cuts."""
        low, high = list(box.low), list(box.high)
        for at, cuts in enumerate(self.cuts):
            if cuts:
                below, above = bisect_right(cuts, low[at]), bisect_right(cuts, high[at])
                low[at] = cuts[below - 1] if below else -math.inf
                high[at] = cuts[above] - 1 if above < len(cuts) else math.inf
        return Box(tuple(low), tuple(high))

    def widened(self, box: Box, more: Box, *, at_once: bool) -> Box:
        """Return a box that holds both.

        A counter's bound that moves is given up, so that a box cannot grow for ever: either
        ``at_once``, or when it is beyond 0 and all the thresholds.
        """
        low, high = list(map(min, box.low, more.low)), list(map(max, box.high, more.high))
        for at, cuts in enumerate(self.cuts):
            if cuts and low[at] < box.low[at] and (at_once or low[at] < min(0, cuts[0])):
                low[at] = -math.inf
            if cuts and high[at] > box.high[at] and (at_once or high[at] >= max(1, cuts[-1])):
                high[at] = math.inf
        return Box(tuple(low), tuple(high))

    def certificate(self, boxes: Sequence[Box], moves: Sequence[Sequence[int]]) -> Boxes:
        """Return the boxes and their moves, in the form that the checker takes."""
        low, high = (np.array(bounds, float) for bounds in zip(*boxes, strict=True))
        return Boxes(self.registers, low, high, np.array(moves, np.int64))

    def _compiled(self, kind: type[_Intervals]) -> Callable[[int, Box], Stepped]:
        code = PythonStep("low", "high")
        lows, highs = (code.unpacked(name, len(self.registers)) for name in ("low", "high"))
        before = dict(zip(self.registers, zip(lows, highs, strict=True), strict=True))
        given = {number: (str(value), str(value)) for number, value in self._settled.items()}
        holds, after = kind(code).step(self.gates, before, given)
        compared = [holds[n] for n, gate in self.gates.items() if isinstance(gate, Inequality)]
        step = code.returning(
            holds[self._target][1],
            *(code.tuple_of(after[each][end] for each in self.registers) for end in (0, 1)),
            code.tuple_of(name for pair in compared for name in pair),
        )

        def stepped(symbol: int, box: Box) -> Stepped:
            may_reach, low, high, comparisons = step(symbol, *box)
            return Stepped(may_reach, Box(low, high), comparisons)

        return stepped


class BoxesByPlace:
    """A search that keeps one box for each *place*, and grows it until no step leaves the boxes.

    A place is all that a state holds but its counters, and if ``finely`` also how each comparison
    came out. The search can be run a slice of time at a time.
    """

    def __init__(self, steps: BoxSteps, *, finely: bool, start: Box | None = None) -> None:
        self._steps, self._finely = steps, finely
        self._finite = [at for at, cuts in enumerate(steps.cuts) if not cuts]
        self._numbers: dict[Hashable, int] = {}  # of the boxes, by place
        self._boxes, self._moves = [start or steps.start], [[0] * len(steps.symbols)]
        self._queue, self._queued = deque([0]), {0}
        self._failed = False

    def invariant(self, meter: Meter) -> Boxes | None:
        """Return the boxes once they stop growing, or None if the target may be reached in them."""
        steps = self._steps
        while self._queue and not self._failed:
            number = self._queue[0]
            box = self._boxes[number]
            for symbol in steps.symbols:
                meter.spend(len(steps.gates))
                stepped = steps.after(symbol, box)
                self._failed |= stepped.may_reach
                self._moves[number][symbol] = self._joined(stepped)
            self._queue.popleft()
            if self._boxes[number] == box:
                self._queued.remove(number)
            else:
                self._queue.append(number)
            self._failed |= len(self._boxes) * len(steps.gates) > MAX_INTERVAL_VALUES
        return None if self._failed else steps.certificate(self._boxes, self._moves)

    def _joined(self, stepped: Stepped) -> int:
        """Return the number of the box at the place reached, after growing it to hold the step."""
        _, box, comparisons = stepped
        finite = (bounds[at] for at in self._finite for bounds in box)
        place = (*finite, *comparisons) if self._finely else tuple(finite)
        number = self._numbers.setdefault(place, len(self._boxes))
        if number == len(self._boxes):
            self._boxes.append(box)
            self._moves.append([0] * len(self._steps.symbols))
        elif self._boxes[number].holds(box):
            return number
        self._boxes[number] = self._steps.widened(self._boxes[number], box, at_once=False)
        if number not in self._queued:
            self._queued.add(number)
            self._queue.append(number)
        return number


class _Intervals(StepArithmetic[_Pair]):
    """A value is a pair of Python expressions: its lower and its upper bound."""

    def __init__(self, code: PythonStep) -> None:
        self.code = code

    def _pair(self, low: str, high: str) -> _Pair:
        name = self.code.let(low)
        return name, name if high == low else self.code.let(high)

    def reads(self, ids: frozenset[int]) -> _Pair:
        return (self.code.reads(ids),) * 2

    def negation(self, truth: _Pair) -> _Pair:
        return f"(not {truth[1]})", f"(not {truth[0]})"

    def conjunction(self, truths: Sequence[_Pair]) -> _Pair:
        return self._pair(*map(" and ".join, zip(*truths, strict=True)))

    def choice(self, condition: _Pair, if_true: _Pair, if_false: _Pair) -> _Pair:
        must, may = condition
        return self._pair(
            f"({if_true[0]} or not {may}) and ({if_false[0]} or {must})",
            f"({if_true[1]} and {may}) or ({if_false[1]} and not {must})",
        )

    def counted(self, counter: _Pair, terms: Sequence[tuple[_Pair, int]]) -> _Pair:
        least = [(must if a > 0 else may, a) for (must, may), a in terms]
        most = [(may if a > 0 else must, a) for (must, may), a in terms]
        return self.code.counted(counter[0], least), self.code.counted(counter[1], most)

    def at_least(self, counter: _Pair, bound: int) -> _Pair:
        return self._pair(*(f"{end} >= {bound}" for end in counter))

    def ticked(self, clock: _Pair, modulus: int) -> _Pair:
        low, high = clock
        return self._pair(
            f"({low} + 1) % {modulus} if {low} == {high} else 0",
            f"({low} + 1) % {modulus} if {low} == {high} else {modulus - 1}",
        )

    def equals(self, clock: _Pair, residue: int) -> _Pair:
        low, high = clock
        return self._pair(f"{low} == {residue} == {high}", f"{low} <= {residue} <= {high}")

    def moved(self, state: _Pair, automaton: Automaton) -> _Pair:
        return (self.code.moved(state[0], automaton),) * 2

    def marked(self, state: _Pair, gate: InState) -> _Pair:
        return (self.code.marked(state[0], gate),) * 2


class _AnyLaterState(_Intervals):
    """Here an automaton never moves, and its state stands for all those that it leads to."""

    def moved(self, state: _Pair, automaton: Automaton) -> _Pair:
        return state

    def marked(self, state: _Pair, gate: InState) -> _Pair:
        fate = f"{self.code.table(gate.fates)}[{state[0]}]"
        return self._pair(f"{fate} is True", f"{fate} is not False")

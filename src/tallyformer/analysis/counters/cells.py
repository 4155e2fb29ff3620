"""A counter system's states in finitely many *cells*, within which a symbol always does the same.

Each counter has a *window*: the values from which one symbol could bring it near a threshold. Two
states are in one cell if they differ only in counters that are outside their windows, on the same
side. All their comparisons then come out alike, so a symbol adds the same to the counters of both.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import mul
from typing import NamedTuple

from tallyformer.analysis.counters.registers import Counter
from tallyformer.analysis.counters.state_space import Phase, State, StateSpace
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.core.runs import Runs
from tallyformer.temporal.gates import Inequality

Vector = tuple[int, ...]


class Configuration(NamedTuple):
    """This is all that is remembered of a prefix."""

    control: tuple[State, ...]
    """The state for each target, with its counters at 0. There are finitely many of these."""
    counters: Vector
    """One that no longer matters is 0."""


class Move(NamedTuple):
    """This is what one symbol does to every configuration of a cell."""

    control: tuple[State, ...]
    added: Vector
    kept: Vector
    """1 for each counter that still matters afterwards, and 0 for the others."""


def plus(first: Vector, second: Vector, times: int = 1) -> Vector:
    return tuple([x + times * y for x, y in zip(first, second, strict=True)])


def masked(vector: Vector, kept: Vector) -> Vector:
    return tuple(map(mul, vector, kept))


class CellMachine:
    """This follows the truth of some literals, the *targets*, along words of so many symbols."""

    def __init__(self, system: CounterSystem, targets: Sequence[int], symbols: int) -> None:
        self.symbols = symbols
        self._spaces = [StateSpace(system, target) for target in targets]
        self._slots = [
            (part, register)
            for part, space in enumerate(self._spaces)
            for register in space.start.phase.slots
            if isinstance(register, Counter)
        ]
        control = tuple(
            space.start._replace(accepting=system.holds_on_empty_word(space.target))
            for space in self._spaces
        )
        self.start = Configuration(control, (0,) * len(self._slots))
        self._windows: dict[tuple[State, ...], list[tuple[int, int]]] = {}
        self._moves: dict[Configuration, list[Move]] = {}

    def holds(self, now: Configuration, target: int) -> bool:
        """Return whether the target of this number holds."""
        return now.control[target].accepting

    def is_hopeless(self, now: Configuration, target: int) -> bool:
        """Return True only if that target fails here, and after any further symbols."""
        return not (now.control[target].accepting or now.control[target].phase.symbols)

    def windows(self, now: Configuration) -> list[tuple[int, int]]:
        """Return the least and the greatest value in each counter's window."""
        if now.control not in self._windows:
            phases = [state.phase for state in now.control]
            self._windows[now.control] = [_window(phases[k], each) for k, each in self._slots]
        return self._windows[now.control]

    def sides(self, now: Configuration) -> Vector:
        """Return 1 for each counter above its window, −1 for each below it, and else 0."""
        pairs = zip(now.counters, self.windows(now), strict=True)
        return tuple((value > high) - (value < low) for value, (low, high) in pairs)

    def cell(self, now: Configuration) -> Configuration:
        """Return the configuration of this one's cell that is nearest to the windows."""
        if not now.counters:
            return now
        pairs = zip(now.counters, self.windows(now), strict=True)
        counters = tuple([low - 1 if x < low else min(x, high + 1) for x, (low, high) in pairs])
        return Configuration(now.control, counters)

    def move(self, now: Configuration, symbol: int) -> Move:
        cell = self.cell(now)
        if cell not in self._moves:
            self._moves[cell] = self._all_moves(cell)
        return self._moves[cell][symbol]

    def step(self, now: Configuration, symbol: int) -> Configuration:
        """Return the configuration after one more symbol."""
        control, added, kept = self.move(now, symbol)
        return Configuration(control, masked(plus(now.counters, added), kept))

    def after(self, word: Runs, now: Configuration | None = None) -> Configuration:
        """Return the configuration after a word, in a time that does not grow with its repeats."""
        now = now or self.start
        for motif, repeats in word.runs:
            *_, (_, now) = self.laps(now, motif, repeats)
        return now

    def laps(
        self, now: Configuration, motif: Sequence[int], repeats: int
    ) -> Iterator[tuple[int, Configuration]]:
        """Yield some numbers of repeats up to this one, each with the configuration after them.

        Repeats are skipped only where they go through the same cells as those just before them.
        """
        done, trail, seen = 0, [now], {self.cell(now): (0, 0)}
        yield done, now
        while done < repeats:
            for symbol in motif:
                trail.append(now := self.step(now, symbol))
            done += 1
            yield done, now
            if (cell := self.cell(now)) in seen:
                before, index = seen[cell]
                gain = plus(now.counters, trail[index].counters, -1)
                rounds = self._rounds(trail[index:], gain, (repeats - done) // (done - before))
                now = Configuration(now.control, plus(now.counters, gain, rounds))
                done += rounds * (done - before)
                trail, seen = [now], {}
                yield done, now
            seen[self.cell(now)] = done, len(trail) - 1

    def _rounds(self, trail: Sequence[Configuration], gain: Vector, most: int) -> int:
        """Return how often the gain can be added to these, before one leaves its cell."""
        for each in trail:
            for value, (low, high), added in zip(
                each.counters, self.windows(each), gain, strict=True
            ):
                if added > 0 and value <= high:
                    most = min(most, max(0, (low - 1 - value) // added))
                if added < 0 and value >= low:
                    most = min(most, max(0, (value - high - 1) // -added))
        return most

    def _all_moves(self, cell: Configuration) -> list[Move]:
        values = dict(zip(self._slots, cell.counters, strict=True))
        rows = []
        for part, (space, state) in enumerate(zip(self._spaces, cell.control, strict=True)):
            pairs = zip(state.phase.slots, state.values, strict=True)
            whole = tuple(values.get((part, each), value) for each, value in pairs)  # type: ignore[arg-type]
            moves = dict(space.moves(state._replace(values=whole)))
            rows.append([moves.get(symbol, space.dead) for symbol in range(self.symbols)])
        return [self._move(cell, states) for states in zip(*rows, strict=True)]

    def _move(self, cell: Configuration, states: Sequence[State]) -> Move:
        after = {
            (part, register): state.values[slot]
            for part, state in enumerate(states)
            for register, slot in state.phase.slots.items()
        }
        counters = tuple(after.get(slot, 0) for slot in self._slots)
        kept = tuple(int(slot in after) for slot in self._slots)
        return Move(tuple(map(_without_counters, states)), plus(counters, cell.counters, -1), kept)


def _without_counters(state: State) -> State:
    pairs = zip(state.phase.slots, state.values, strict=True)
    return state._replace(values=tuple(0 if isinstance(each, Counter) else x for each, x in pairs))


def _window(phase: Phase, counter: Counter) -> tuple[int, int]:
    """Return a counter's window. A phase looks at the two values on each side of a threshold."""
    gates = (gate for gate in phase.open.values() if isinstance(gate, Inequality))
    bounds = [-gate.constant for gate in gates if gate.terms == counter.terms]
    if not bounds:
        return 0, 0
    rise = sum(max(0, coefficient) for _, coefficient in counter.terms)
    fall = sum(max(0, -coefficient) for _, coefficient in counter.terms)
    return min(bounds) - 1 - rise, max(bounds) + fall

"""The states that short words reach, as a table, and random paths of a given length through it."""

from __future__ import annotations

import heapq
import random
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.counters.state_space import State, StateSpace
from tallyformer.core.budget import check_deadline
from tallyformer.core.limits import (
    MAX_GRAPH_EFFORT,
    MAX_GRAPH_MOVES,
    MAX_PATH_ENTRIES,
    MAX_PATH_LOOKUPS,
)
from tallyformer.core.words import Ids
from tallyformer.languages.automaton import distances_to

_UNEXPLORED, _DEAD, _START = range(3)  # the numbers of three states that every table has
_GATES_A_MOVE = 24  # that take as long to evaluate as a move takes to record


@dataclass(frozen=True)
class StateTable:
    """Some or all of a language's states, with their moves."""

    moves: NDArray[np.int32]  # [state, symbol]
    accepting: NDArray[np.bool_]
    depths: NDArray[np.int64]  # the length of a word that reaches the state
    complete: bool
    """Whether all words up to the longest length stay inside the table."""
    listed_to: int
    """All words up to this length do."""


def explore(space: StateSpace, longest: int, share: float = 1) -> StateTable:
    """List the states that words of up to this length reach, with this share of the limits' work.

    That goes breadth first. If they are too many, a third as many again are sought towards the
    target, so that there are long members, and a quarter along random words, so that those vary.
    """
    explorer = _Explorer(space, longest, share * MAX_GRAPH_EFFORT)
    cost_of_a_move = max(1, len(space.start.phase.cone) // _GATES_A_MOVE)
    room = 1 + int(share * MAX_GRAPH_MOVES) // (explorer.width * cost_of_a_move)  # in states
    frontier = explorer.breadth_first(room)
    if frontier:
        explorer.best_first(frontier[:room], room // 3)
        explorer.at_random(room // 4)
    moves = np.full((len(explorer.states), explorer.width), _UNEXPLORED, np.int32)
    moves[list(explorer.rows)] = list(explorer.rows.values())
    accepting = np.array([state.accepting for state in explorer.states])
    complete = not frontier and space.effort.steps <= 3 * explorer.effort
    listed_to = explorer.depths[frontier[0]] - 1 if frontier else 0
    return StateTable(
        moves, accepting, np.array(explorer.depths), complete, longest if complete else listed_to
    )


class _Explorer:
    """Three searches that fill one table. Each may spend ``effort`` more on phases."""

    def __init__(self, space: StateSpace, longest: int, effort: float) -> None:
        self.space, self.longest, self.effort = space, longest, effort
        self.width = len(space.system.symbols)
        self.states = [space.dead, space.dead, space.start]
        self.depths = [0, 0, 0]
        self.rows = {_DEAD: [_DEAD] * self.width}
        self._numbers: dict[State, int] = {space.dead: _DEAD, space.start: _START}

    def breadth_first(self, room: int) -> list[int]:
        """List up to so many states, and return those that are found but not yet listed."""
        queue = deque([_START])
        while queue and len(self.rows) < room and self.space.effort.steps < self.effort:
            number = queue.popleft()
            phase, _, values = self.states[number]
            if phase.out_of_reach(values, self.longest - self.depths[number]):
                self.rows[number] = self.rows[_DEAD]
            else:
                queue.extend(self._expand(number))
        return list(queue)

    def best_first(self, frontier: list[int], room: int) -> None:
        """List so many more states, each time the one that seems nearest to the target."""

        def promise(number: int) -> tuple[float, int, int]:
            check_deadline()
            phase, _, values = self.states[number]
            return phase.distance(values), self.depths[number], number

        most, heap = len(self.rows) + room, sorted(map(promise, frontier))
        while heap and len(self.rows) < most and self.space.effort.steps < 2 * self.effort:
            for number in self._expand(heapq.heappop(heap)[-1]):
                heapq.heappush(heap, promise(number))

    def at_random(self, steps: int) -> None:
        """List the states along random words of so many symbols in all."""
        rng, number, length = random.Random(0), _START, 0
        for _ in range(steps):
            if number not in self.rows and self.space.effort.steps < 3 * self.effort:
                self._expand(number)
            options = [state for state in self.rows.get(number, ()) if state >= _START]
            if options and length + 1 < self.longest:
                number, length = rng.choice(options), length + 1
            else:
                number, length = _START, 0

    def _expand(self, number: int) -> range:
        """Fill in a state's moves, and return the new states whose own moves will be needed."""
        check_deadline()
        states, known = self.states, len(self.states)
        live = set(states[number].phase.symbols)
        row = [_UNEXPLORED if symbol in live else _DEAD for symbol in range(self.width)]
        self.rows[number] = row
        for symbol, state in self.space.moves(states[number]):
            if self.space.effort.steps > 3 * self.effort:
                break
            row[symbol] = self._numbers.setdefault(state, len(states))
            if row[symbol] == len(states):
                states.append(state)
                self.depths.append(self.depths[number] + 1)
        return range(known, len(states)) if self.depths[number] + 1 < self.longest else range(0)


class Paths:
    """The nonempty words with one verdict, as paths through a table of states.

    A path is drawn a step at a time, each weighted by the number of ways to finish in time. If the
    table is too large for that, the states on the longest detours are left out.
    """

    def __init__(self, graph: StateTable, verdict: bool, longest: int) -> None:
        goals = graph.accepting == verdict
        goals[_UNEXPLORED] = False
        detour = graph.depths + np.array(distances_to(graph.moves.tolist(), goals.tolist()))
        useful = np.flatnonzero(detour <= longest)
        useful = useful[np.argsort(detour[useful], kind="stable")]
        kept = useful[: MAX_PATH_LOOKUPS // ((longest + 1) * max(2, graph.moves.shape[1]))]
        while not self._tabulate(graph, goals, kept, longest):
            kept = kept[: len(kept) // 3]
        self.complete = graph.complete and len(kept) == len(useful)
        self.possible = np.isfinite(self._ways(np.arange(longest + 1), self._start))
        """For each length from 1, whether there is a word of it."""

    def lengths(self, shortest: int, empty_word: bool) -> NDArray[np.int64]:
        """Return the lengths that have a word, given whether the empty word has the verdict."""
        possible = np.append(empty_word, self.possible[1:])
        return shortest + np.flatnonzero(possible[shortest:])

    def _tabulate(
        self, graph: StateTable, goals: NDArray[np.bool_], kept: NDArray[np.int64], longest: int
    ) -> bool:
        """Count the ways from the kept states to a goal, unless there are too many entries."""
        numbers = np.zeros(len(goals), np.int64)  # 0 stands for every state left out
        numbers[kept] = np.arange(1, len(kept) + 1)
        states = np.concatenate([[_UNEXPLORED], kept])
        self._start, self._moves = numbers[_START], numbers[graph.moves[states]]
        by_symbol, room = np.ascontiguousarray(self._moves.T), longest - graph.depths[states]
        ways = np.where(goals[states], 0, -np.inf)
        live = np.flatnonzero(goals[states])
        keys, logarithms, entries = [np.array([-1])], [np.zeros(1, np.float32)], 0
        for left in range(longest + 1):
            check_deadline()
            keys.append(left * len(states) + live)
            logarithms.append(ways[live].astype(np.float32))
            entries += len(live)
            if entries > MAX_PATH_ENTRIES:
                return False
            live = np.flatnonzero((ways > -np.inf)[by_symbol].any(axis=0) & (room > left))
            totals = np.logaddexp.reduce(ways[by_symbol[:, live]], axis=0)
            ways.fill(-np.inf)
            ways[live] = totals
        self._keys, self._logarithms = np.concatenate(keys), np.concatenate(logarithms)
        return True

    def _ways(self, left: NDArray[np.int64], states: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the logarithm of how many words of ``left`` symbols lead each state to a goal."""
        keys = left * len(self._moves) + states
        found = np.searchsorted(self._keys, keys, side="right") - 1
        return np.where(self._keys[found] == keys, self._logarithms[found], -np.inf)

    def count(self, length: int) -> float:
        """Return about how many words of this length there are, or a huge number."""
        return float(np.exp(min(50.0, float(self._ways(np.array(length), self._start)))))

    def every(self, length: int) -> Ids:
        """Return all the words of this length, as rows in the order of the alphabet."""
        words, states = np.zeros((1, 0), np.int32), np.array([self._start])
        for left in reversed(range(length)):
            options = self._moves[states]
            rows, symbols = np.nonzero(np.isfinite(self._ways(np.array(left), options)))
            words, states = np.column_stack([words[rows], symbols]), options[rows, symbols]
        return words.astype(np.int32)

    def draw(self, lengths: NDArray[np.int64], rng: np.random.Generator) -> list[Ids]:
        """Draw a word of each of these lengths.

        Half the words are uniform among those of their length. The others each lean towards some
        symbols, and towards runs or alternation, to reach what uniform words never do.
        """
        count, width = len(lengths), self._moves.shape[1]
        leaning = rng.random(count) < 0.5
        # Both are added to log odds. The habit of repeating a symbol favours runs a little.
        taste = np.where(leaning[:, None], rng.normal(size=(count, width)), 0)
        habit = np.where(leaning, rng.normal(0.5, 1.5, count), 0)
        words = np.zeros((count, lengths.max(initial=0)), np.int32)
        states = np.full(count, self._start)
        for position in range(words.shape[1]):
            check_deadline()
            rows = np.flatnonzero(lengths > position)
            options = self._moves[states[rows]]
            scores = self._ways(lengths[rows, None] - position - 1, options) + taste[rows]
            if position:
                scores[np.arange(len(rows)), words[rows, position - 1]] += habit[rows]
            chosen = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            words[rows, position] = chosen
            states[rows] = options[np.arange(len(rows)), chosen]
        return [word[:length] for word, length in zip(words, lengths, strict=True)]

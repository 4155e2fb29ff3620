"""The states that short words reach, as a table, and random paths of a given length through it."""

from __future__ import annotations

import heapq
import itertools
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

_UNEXPLORED, _DEAD, _START = range(3)


@dataclass(frozen=True)
class StateTable:
    moves: NDArray[np.int32]  # [state, symbol]
    accepting: NDArray[np.bool_]
    depths: NDArray[np.int64]  # the length of a word that reaches the state
    complete: bool
    """Whether all words up to the longest length stay inside the table."""
    listed_to: int
    """All words up to this length do."""


def explore(space: StateSpace, longest: int, share: float = 1) -> StateTable:
    """List states breadth first; if too many, also towards the target and along random words.

    It does this ``share`` of the work that the limits allow.
    """
    width, effort = len(space.system.symbols), share * MAX_GRAPH_EFFORT
    states = [space.dead, space.dead, space.start]
    numbers: dict[State, int] = {space.dead: _DEAD, space.start: _START}
    depths, rows = [0, 0, 0], {_DEAD: [_DEAD] * width}

    def expand(number: int) -> range:
        check_deadline()
        known = len(states)
        live = set(states[number].phase.symbols)
        row = rows[number] = [_UNEXPLORED if symbol in live else _DEAD for symbol in range(width)]
        for symbol, state in space.moves(states[number]):
            if space.effort.steps > 3 * effort:
                break
            row[symbol] = numbers.setdefault(state, len(states))
            if row[symbol] == len(states):
                states.append(state)
                depths.append(depths[number] + 1)
        worth_expanding = depths[number] + 1 < longest
        return range(known, len(states)) if worth_expanding else range(0)

    def promise(number: int) -> tuple[float, int, int]:
        phase, _, values = states[number]
        return phase.distance(values), depths[number], number

    cost_of_a_move = max(1, len(space.start.phase.cone) // 24)
    room = 1 + int(share * MAX_GRAPH_MOVES) // (width * cost_of_a_move)  # in states
    queue = deque([_START])
    while queue and len(rows) < room and space.effort.steps < effort:
        number = queue.popleft()
        if states[number].phase.out_of_reach(states[number].values, longest - depths[number]):
            rows[number] = rows[_DEAD]
        else:
            queue.extend(expand(number))
    listed_to = depths[queue[0]] - 1 if queue else 0
    listed, heap = len(rows), sorted(map(promise, itertools.islice(queue, room)))
    while heap and len(rows) < listed + room // 3 and space.effort.steps < 2 * effort:
        for number in expand(heapq.heappop(heap)[-1]):
            heapq.heappush(heap, promise(number))
    rng, number, length = random.Random(0), _START, 0
    for _ in range(room // 4 if queue else 0):
        if number not in rows and space.effort.steps < 3 * effort:
            expand(number)
        options = [state for state in rows.get(number, ()) if state >= _START]
        onward = options and length + 1 < longest
        number, length = (rng.choice(options), length + 1) if onward else (_START, 0)
    moves = np.full((len(states), width), _UNEXPLORED, np.int32)
    moves[list(rows)] = list(rows.values())
    accepting = np.array([state.accepting for state in states])
    complete = not queue and space.effort.steps <= 3 * effort
    return StateTable(
        moves, accepting, np.array(depths), complete, longest if complete else listed_to
    )


class Paths:
    """Nonempty words with one verdict. Each step is weighted by the ways to finish in time."""

    def __init__(self, graph: StateTable, verdict: bool, longest: int) -> None:
        goals = graph.accepting == verdict
        goals[_UNEXPLORED] = False
        detour = graph.depths + _distances(graph.moves, goals, longest)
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
            if (entries := entries + len(live)) > MAX_PATH_ENTRIES:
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
        taste = rng.normal(size=(count, width)) * leaning[:, None]
        habit = rng.normal(0.5, 1.5, count) * leaning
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


def _distances(
    moves: NDArray[np.int32], goals: NDArray[np.bool_], longest: int
) -> NDArray[np.int64]:
    """Return the fewest symbols from each state to a goal, or ``longest + 1`` if that is less."""
    order = np.argsort(moves, axis=None)
    sources = (order // moves.shape[1]).tolist()
    starts = np.searchsorted(moves.ravel()[order], np.arange(len(moves) + 1)).tolist()
    distances = np.where(goals, 0, longest + 1).tolist()
    queue = deque(np.flatnonzero(goals).tolist())
    while queue:
        state = queue.popleft()
        for source in sources[starts[state] : starts[state + 1]]:
            if distances[source] > distances[state] + 1:
                distances[source] = distances[state] + 1
                queue.append(source)
    return np.array(distances)

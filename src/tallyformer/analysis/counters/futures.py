"""What may follow a prefix, for a program that only gives verdicts.

A symbol may follow a prefix if some member of the language starts with the two together. A program
that counts can have infinitely many states, so they are made as words reach them, and each is
judged by a search. The question is undecidable in general, and a search that does not end says so.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from tallyformer.analysis.counters.intervals import Box, BoxesByPlace, BoxSteps
from tallyformer.analysis.counters.state_space import Phase, State, StateSpace
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.core.answers import Answerer
from tallyformer.core.budget import Budget, BudgetSpent, Meter
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FUTURE_GATES, MAX_LISTED_NODES, MAX_SEARCHED_STATES
from tallyformer.core.words import Alphabet, Ids, Truths
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program

_DEAD = 1  # the number of the state from which no member can be reached
_GREED = 4  # how much a search prefers nearness to a member over shortness; any number is right
_FIRST_PATIENCE = 32  # states; a member is nearly always found among fewer, if there is one
_BOUNDING = 50_000  # gates evaluated to bound the counts, which is a small part of the whole limit
_TOO_LARGE = "the program has too many states at these lengths"


class Undecided(TallyformerError):
    """It is not known what may follow some prefix."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot decide what may follow each prefix: {cause}")


class LazyAutomaton:
    """A language's automaton, which may be infinite. States are numbered as they are first met."""

    start = 0

    def __init__(self, language: Language) -> None:
        if isinstance(language, Program) and nodes_for_here(language) > MAX_LISTED_NODES:
            raise Undecided(_TOO_LARGE)
        self.alphabet = language.alphabet
        system = CounterSystem(self.alphabet.symbols)
        try:
            self._space = space = StateSpace(system, system.accepted_by(language))
        except TallyformerError:
            raise Undecided("the program does not read a word once from the left") from None
        self._states = [space.start._replace(accepting=language.accepts([])), space.dead]
        self._numbers: dict[State, int] = {space.dead: _DEAD}
        self._moves: dict[int, list[int]] = {}
        self._is_live = {_DEAD: False}
        self._distances: dict[int, float] = {}
        self._box_steps: dict[Phase, BoxSteps] = {}
        self._patience = _FIRST_PATIENCE
        """Bounds are tried after so many states. They are slow, so each failure doubles this."""

    def step(self, state: int, symbol: int) -> int:
        """Return the state after one more symbol."""
        return self.moves(state)[symbol]

    def accepts(self, state: int) -> bool:
        """Return whether the words that lead to this state are members."""
        return self._states[state].accepting

    def moves(self, state: int) -> list[int]:
        """Return the state after each symbol."""
        if state not in self._moves:
            phase, effort = self._states[state].phase, self._space.effort
            effort.spend(len(phase.cone) * len(phase.symbols))
            if effort.steps > MAX_FUTURE_GATES:
                raise Undecided(_TOO_LARGE)
            row = [_DEAD] * len(self.alphabet.symbols)
            for symbol, target in self._space.moves(self._states[state]):
                row[symbol] = self._numbers.setdefault(target, len(self._states))
                if row[symbol] == len(self._states):
                    self._states.append(target)
            self._moves[state] = row
        return self._moves[state]

    def live(self, state: int) -> bool:
        """Return whether some word leads from this state to a member, or raise `Undecided`.

        A yes comes from a path to a member. A no comes from having seen every state that it leads
        to, or from bounds on the counts that hold in all those states and in no member's.
        """
        if state in self._is_live:
            return self._is_live[state]
        parents, frontier = {state: state}, [(0.0, 0, state)]
        while frontier:
            _, depth, source = heapq.heappop(frontier)
            if self.accepts(source) or any(map(self._is_live.get, self.moves(source))):
                while not self._is_live.get(state):  # all on the path to it are live too
                    self._is_live[source] = True
                    source = parents[source]
                return True
            for target in self.moves(source):
                if target not in parents and target not in self._is_live:
                    parents[target] = source
                    cost = _GREED * self._distance(target) + depth
                    heapq.heappush(frontier, (cost, depth + 1, target))
            if len(parents) > self._patience:
                if self._is_hopeless(state):
                    break
                if self._patience == MAX_SEARCHED_STATES:
                    raise Undecided(
                        f"a search through {MAX_SEARCHED_STATES:,} states found no member that "
                        "starts with one prefix, nor that there is none"
                    )
                self._patience = min(2 * self._patience, MAX_SEARCHED_STATES)
        self._is_live.update(dict.fromkeys(parents, False))
        return False

    def _distance(self, state: int) -> float:
        """Return a guess at the number of symbols from this state to a member."""
        if state not in self._distances:
            phase, accepting, values = self._states[state]
            self._distances[state] = 0 if accepting else phase.distance(values)
        return self._distances[state]

    def _is_hopeless(self, state: int) -> bool:
        """Return whether bounds on the counts show that no member goes on from this state."""
        (phase, _, values), space = self._states[state], self._space
        if phase not in self._box_steps:
            self._box_steps[phase] = BoxSteps(space.system, space.target, phase.settled)
        search = BoxesByPlace(self._box_steps[phase], finely=True, start=Box(values, values))
        meter = Meter(Budget(steps=_BOUNDING))
        try:
            return search.invariant(meter) is not None
        except BudgetSpent:
            return False
        finally:
            space.effort.spend(meter.steps)

    def following(self, state: int) -> list[bool]:
        """Return whether each symbol may follow, and last whether the word may end."""
        return [*map(self.live, self.moves(state)), self.accepts(state)]


class Futures(Answerer):
    """A recogniser that also says what may follow each prefix, or raises `Undecided`."""

    predicts = True

    def __init__(self, program: Program) -> None:
        self.program, self.automaton = program, LazyAutomaton(program)
        self.alphabet: Alphabet = program.alphabet
        self._known = np.zeros(0, bool)  # by state: whether its rows below are filled in
        self._table = np.zeros((0, len(self.alphabet.symbols)), np.int32)
        self._following = np.zeros((0, len(self.alphabet.symbols) + 1), bool)

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return self.program.verdicts(words)

    def allowed(self, rows: Ids) -> Truths:
        return np.stack([*self.allowed_along(rows)], axis=1)

    def allowed_along(self, rows: Ids) -> Iterator[Truths]:
        states = np.full(len(rows), self.automaton.start, np.int32)
        yield self._after(states)
        for column in rows.T:
            states = self._table[states, column]
            yield self._after(states)

    def _after(self, states: Ids) -> Truths:
        """Return what may follow each of these states, and tabulate those that are new."""
        if (highest := int(states.max(initial=0))) >= len(self._known):
            self._known = np.pad(self._known, (0, highest + 1))  # which at least doubles it
            self._table, self._following = (
                np.pad(each, ((0, highest + 1), (0, 0))) for each in (self._table, self._following)
            )
        for state in set(states[~self._known[states]].tolist()):
            self._following[state] = following = self.automaton.following(state)
            self._table[state] = np.where(following[:-1], self.automaton.moves(state), _DEAD)
            self._known[state] = True
        return self._following[states]


def predictor_of(language: Language) -> Answerer:
    """Return something that says what may follow each prefix in this language."""
    return language if language.predicts or not isinstance(language, Program) else Futures(language)

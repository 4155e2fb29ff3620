"""Breadth-first search for a shortest word that reaches the target."""

from __future__ import annotations

from collections import deque

from tallyformer.analysis.counters.state_space import State, StateSpace
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_SEARCH_EFFORT, MAX_SEARCH_VALUES

_OVERHEAD = 6  # of a state, in the room that so many of its values take


class BreadthFirst:
    """This lists states breadth first, and can be run a slice of time at a time."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space
        self.parents: dict[State, State | None] = {space.start: None}
        self.queue = deque([(space.start, 0)])
        self.word: list[int] | None = None
        self.cleared = 0
        """No nonempty word up to this length reaches the target."""
        self._capacity = MAX_SEARCH_VALUES // (len(space.start.values) + _OVERHEAD)

    @property
    def closed(self) -> bool:
        """Return whether every reachable state has been seen, and none is accepting."""
        return not self.queue and self.word is None

    @property
    def full(self) -> bool:
        return len(self.parents) > self._capacity or self.space.effort.steps > MAX_SEARCH_EFFORT

    def run(self, meter: Meter) -> None:
        """Go on until there is a `word`, the list is `closed` or `full`, or the time is spent."""
        parents, queue = self.parents, self.queue
        while queue and not self.full and not meter.spent:
            state, self.cleared = queue.popleft()
            for _, following in self.space.moves(state):
                if following not in parents:
                    parents[following] = state
                    if following.accepting:
                        self.word = self._path_to(following)
                        return
                    queue.append((following, self.cleared + 1))
                    if meter.spent:  # one state's moves can take long
                        queue.appendleft((state, self.cleared))
                        return

    def _path_to(self, state: State) -> list[int]:
        word = []
        while (parent := self.parents[state]) is not None:
            word.append(next(s for s, after in self.space.moves(parent) if after == state))
            state = parent
        return word[::-1]

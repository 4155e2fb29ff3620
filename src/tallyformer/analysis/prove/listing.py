"""A list of states gives a shortest word that reaches the target, or if it ends an invariant.

A listed state leaves out the registers that no longer matter, such as a count that has passed its
last threshold. The checker takes nobody's word for that. So each listed state becomes a box, in
which the registers that it keeps are exact, and the others have bounds that hold from then on.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from tallyformer.analysis.counters.intervals import Box, BoxSteps
from tallyformer.analysis.counters.registers import Boxes
from tallyformer.analysis.counters.state_space import State, StateSpace
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_SEARCH_EFFORT, MAX_SEARCH_VALUES
from tallyformer.languages.automaton import Automaton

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


def listed_boxes(space: StateSpace, steps: BoxSteps, meter: Meter) -> Boxes | None:
    """Return boxes that follow the list, or None if their bounds do not exclude the target."""
    automata = [at for at, each in enumerate(steps.registers) if isinstance(each, Automaton)]
    states, boxes, moves = [space.start], [steps.start], []
    numbers: dict[Hashable, list[int]] = defaultdict(list)  # of boxes, by state and automata
    for state, box in zip(states, boxes, strict=False):  # both grow on the way
        listed, row = dict(space.moves(state)), []
        for symbol in steps.symbols:
            meter.spend()
            may_reach, after, _ = steps.after(symbol, box)
            if may_reach or len(boxes) * len(steps.registers) > MAX_SEARCH_VALUES:
                return None
            following = listed.get(symbol, space.dead)
            known = numbers[following, *(after.low[at] for at in automata)]
            row.append(next((k for k in known if boxes[k].holds(after)), len(boxes)))
            if row[-1] == len(boxes):
                known.append(len(boxes))
                states.append(following)
                phase = following.phase
                if not phase.symbols:
                    loose = _hopeless(steps, after)
                elif phase is state.phase:
                    loose = steps.widened(box, after, at_once=True)
                else:
                    loose, _ = _lasting(steps, steps.rounded_out(after), phase.symbols)
                kept = [*automata, *map(steps.slots.__getitem__, phase.slots)]
                boxes.append(_exact_at(kept, after, loose))
        moves.append(row)
    return steps.certificate(boxes, moves)


def _hopeless(steps: BoxSteps, box: Box) -> Box:
    """Return a box around a state from which, as the list says, the target is out of reach.

    That may be so only because some symbols are *fatal*: after one, the target never holds. Those
    lead to boxes of their own, so this one has to last only under the other symbols.
    """
    symbols = list(steps.symbols)
    while True:
        lasting, may_reach = _lasting(steps, steps.rounded_out(box), symbols)
        if not may_reach:
            return lasting
        onward = {symbol: steps.after_any_state(symbol, lasting) for symbol in symbols}
        harmless = [
            symbol
            for symbol, stepped in onward.items()
            if stepped.may_reach or _lasting(steps, stepped.box, symbols)[1]
        ]
        if harmless == symbols:
            return lasting
        symbols = harmless


def _lasting(steps: BoxSteps, box: Box, symbols: Sequence[int]) -> tuple[Box, bool]:
    """Return a larger box that these symbols never leave, and if the target may hold in it."""
    while True:
        before, may_reach = box, False
        for symbol in symbols:
            stepped = steps.after_any_state(symbol, box)
            may_reach |= stepped.may_reach
            if not box.holds(stepped.box):
                box = steps.widened(box, stepped.box, at_once=True)
        if box == before:
            return box, may_reach


def _exact_at(slots: list[int], exact: Box, loose: Box) -> Box:
    """Return the loose box, with the exact one's bounds on these registers."""
    low, high = list(loose.low), list(loose.high)
    for at in slots:
        low[at], high[at] = exact.low[at], exact.high[at]
    return Box(tuple(low), tuple(high))

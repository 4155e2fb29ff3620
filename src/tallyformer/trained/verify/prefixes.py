"""What a model should answer after a prefix of any length, from the cell that the prefix is in."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from tallyformer.analysis.counters.cells import CellMachine, Configuration
from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.counters.linear_sets import LinearSet, linear_sets
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_LISTED_NODES
from tallyformer.languages.language import Language
from tallyformer.temporal.gates import TRUE
from tallyformer.temporal.program import Program
from tallyformer.trained.comparison import Comparison, OfLabels
from tallyformer.trained.verify.checker import Edges, checked_edges

Wanted = tuple[bool, ...]
"""The verdict alone; or whether each symbol may follow, and last whether the word may end; or
whether each of a tagger's labels is the right one."""

_WITHIN, _ALIVE, _ANSWERS = 0, 1, 2  # the machine's targets, the last being the first of several


class Prefixes:
    """This follows a language, and the one that ``--within`` names, along any word.

    If ``stepwise``, a model says what may follow, and is not asked after a forbidden symbol. With
    ``labels``, it is a tagger instead, which is asked after every prefix but the empty one.
    Making it or using it raises `Undecided` where a language cannot be followed in this way.
    """

    def __init__(
        self,
        language: Language,
        within: Language | None,
        stepwise: bool,
        labels: OfLabels | None = None,
    ) -> None:
        symbols, more = language.alphabet.symbols, within.alphabet.symbols if within else ()
        for each in (language, within):
            if isinstance(each, Program) and nodes_for_here(each) > MAX_LISTED_NODES:
                raise Undecided("the program has too many states")
        self.stepwise, self.labels = stepwise, labels
        self.forbids = stepwise and labels is None
        self._searches = self.forbids and not language.predicts
        system = CounterSystem(tuple(dict.fromkeys(symbols + more)))
        try:
            targets = [TRUE if within is None else system.accepted_by(within)]
            if language.kind == "tagger":
                targets += [TRUE, *system.outputs(language).values()]
            elif self.forbids and language.predicts:
                allowed, complete, following, _ = system.literals_of(language)
                targets += [allowed, *(following[symbol] for symbol in symbols), complete]
            else:
                targets += [TRUE, system.accepted_by(language)]
        except TallyformerError:
            raise Undecided("the program does not read a word once from the left") from None
        self.machine = CellMachine(system, targets, len(symbols))
        self._answers = range(_ANSWERS, len(targets))
        self._wanted: dict[Configuration, Wanted] = {}

    @staticmethod
    def of(judge: Comparison) -> Prefixes:
        """Return the prefixes that this comparison asks about, with its right answers."""
        if not isinstance(judge.words.language, Language):
            raise Undecided("a function or a data set has no states to follow")
        labels = judge if isinstance(judge, OfLabels) else None
        return Prefixes(judge.words.language, judge.words.within, judge.is_stepwise, labels)

    @property
    def asks_empty_word(self) -> bool:
        return self.labels is None and (self.stepwise or self.is_asked(self.machine.start))

    def shortest(self, lengths: range) -> int:
        """Return the length of the shortest prefix that is asked about, for words of these."""
        if not self.stepwise:
            return lengths[0]
        return 0 if self.labels is None else 1

    def goes_on(self, now: Configuration) -> bool:
        """Return False only if no symbol can be asked about after this prefix, nor it itself."""
        if self._searches:
            return not self.machine.is_hopeless(now, _ANSWERS)
        return self.machine.holds(now, _ALIVE)

    def is_alive(self, now: Configuration) -> bool:
        """Return whether each symbol so far was allowed. A model of verdicts forbids none."""
        return self.goes_on(now) and (not self._searches or self.machine.cell(now) in self._live)

    def is_within(self, now: Configuration) -> bool:
        """Return whether the prefix is a word of ``--within``."""
        return self.machine.holds(now, _WITHIN)

    def is_asked(self, now: Configuration) -> bool:
        """Return whether the model may be asked here. The empty word is, even in no language."""
        if not self.stepwise:
            return self.is_within(now)
        return self.is_alive(now) and not self.machine.is_hopeless(now, _WITHIN)

    def wanted(self, now: Configuration) -> Wanted:
        """Return the right answer."""
        if (cell := self.machine.cell(now)) not in self._wanted:
            self._wanted[cell] = self._answer(cell)
        return self._wanted[cell]

    def _answer(self, now: Configuration) -> Wanted:
        answers = tuple(self.machine.holds(now, target) for target in self._answers)
        if self.labels is not None:
            return tuple(self.labels.marked(answers).tolist())
        if self._searches:
            after = (self.machine.step(now, symbol) for symbol in range(self.machine.symbols))
            answers = (*map(self.is_alive, after), *answers)
        return answers if self.is_alive(now) else (False,) * len(answers)

    @cached_property
    def sets(self) -> list[LinearSet]:
        """Return linear sets that are checked to hold every prefix that goes on."""
        sets = linear_sets(self.machine, self.goes_on)
        self._edges: Edges = checked_edges(self.machine, self.goes_on, sets)
        return sets

    @cached_property
    def _live(self) -> set[Configuration]:
        """Return the cells from whose every prefix a member is reached. From no other is one."""
        assert self.sets
        live = {cell for cell in self._edges if self.machine.holds(cell, _ANSWERS)}
        while more := set(self._surely_leading_to(live)) - live:
            live |= more
        for cell, row in self._edges.items():
            if cell not in live and any(targets & live for targets in row):
                raise Undecided("it depends on the counts in a way that could not be followed")
        return live

    def _surely_leading_to(self, goals: set[Configuration]) -> Iterator[Configuration]:
        """Yield cells from which some choice of symbols reaches the goals, whatever the counters.

        A symbol may lead there at once. Or, while one counter is outside its window, symbols may
        move it nearer again and again and never away, which cannot go on for ever.
        """
        machine, edges = self.machine, self._edges
        yield from (cell for cell, row in edges.items() if any(x and x <= goals for x in row))
        outside = {(k, x) for cell in edges for k, x in enumerate(machine.sides(cell)) if x}
        for slot, side in sorted(outside):
            region = {cell for cell in edges if machine.sides(cell)[slot] == side}
            while (winning := self._nearing(goals, region, slot, side)) != region:
                region = winning
            yield from region

    def _nearing(
        self, goals: set[Configuration], region: set[Configuration], slot: int, side: int
    ) -> set[Configuration]:
        """Return the region's cells from which the counter is surely brought nearer, within it."""
        winning: set[Configuration] = set()

        def wins(cell: Configuration, symbol: int) -> bool:
            targets = self._edges[cell][symbol]
            away = side * self.machine.move(cell, symbol).added[slot]
            safe = region if away < 0 else winning if away == 0 else ()
            return bool(targets) and all(each in goals or each in safe for each in targets)

        symbols = range(self.machine.symbols)
        while more := {x for x in region - winning if any(wins(x, symbol) for symbol in symbols)}:
            winning |= more
        return winning

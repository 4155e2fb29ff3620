"""Ablation: making a model as simple as it can be, without changing its answers.

Parts are replaced by their means, and the attention of the heads that are left by small tables. The
search is greedy, and tries each change on a few words. What it ends with is then run on all the
words. Those that refute it join the few, and the search starts again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np

from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.words import Lengths
from tallyformer.trained.explain.examples import Examples
from tallyformer.trained.explain.forms import Attended, Cells, Table, fitted, simplest_first
from tallyformer.trained.explain.passes import (
    Ablation,
    Edit,
    Part,
    Pass,
    changed,
    idle,
    is_built,
    parts_of,
    run,
)
from tallyformer.trained.subjects import OfWeights
from tallyformer.transformer.weights import Array, Transformer

Positions = Literal["needed", "not needed", "absent"]

_LOST = 0.002  # of the words may change a close call, so that 99.5% of fresh ones keep theirs
_OFTEN, _FITS = 0.05, 0.5  # a head that fewer words need must have this `Table.fit`
_QUICK = 32  # words, on which most changes that fail are seen to
_SHARPER = 4  # a head may attend softly to one place, and do as well or better if it is sure


class Answers:
    """This tests whether a changed model still gives the model's answers on some words.

    A few *close calls* may change: answers that the model gives by less than half its usual lead.
    """

    def __init__(self, model: OfWeights, examples: Examples) -> None:
        self.model, self.examples = model, examples
        self.allowed = int(_LOST * len(examples))
        self._close = np.median(abs(examples.leads[examples.asked])) / 2

    def refuting(
        self, ablation: Ablation, words: Lengths | None = None, edits: Sequence[Edit] = ()
    ) -> Lengths:
        """Return some of these words that refute the change, or none if it keeps the answers."""
        words = np.arange(len(self.examples)) if words is None else words
        lost = words[:0]
        for numbers, some in self.examples.some(words).parts():
            differs = changed(some, run(self.model, some, ablation, edits)[0])
            is_sure = (differs & (abs(some.leads) > self._close)).any(axis=(1, 2))
            if is_sure.any():
                return words[numbers[is_sure][-4:]]  # the shortest, which are the quickest to run
            lost = np.append(lost, words[numbers[differs.any(axis=(1, 2))]])
            if len(lost) > self.allowed:
                return lost[: 2 * self.allowed + 2]
        return words[:0]


def simplest(answers: Answers, places: int, meter: Meter) -> Ablation:
    """Return the simplest model found in the time, for words of up to so many places."""
    search = _Search(answers, places, meter)
    with suppress(BudgetSpent):
        search.simplify()
    return search.best


def positions_of(model: Transformer, ablation: Ablation) -> Positions:
    """Return whether the model needs positions, if it has any that tell later places apart."""
    layers = [block.attention for block in model.blocks]
    has_table = any(term.kind != "settled" and term.table.any() for term in model.positions)
    if not (has_table or any(x.rotary is not None or x.mask.window for x in layers)):
        return "absent"
    return "needed" if ablation.mean_of is None else "not needed"


class _Search:
    def __init__(self, answers: Answers, places: int, meter: Meter) -> None:
        self.answers, self.places, self.meter = answers, places, meter
        self.model, count = answers.model.model, len(answers.examples)
        self.best = idle(self.model)
        """It keeps the answers on all the words."""
        self._few = np.linspace(0, count - 1, min(count, _QUICK // 2), dtype=int)
        self._sample = answers.examples.sample(max(_QUICK, count // 8))
        self._real = Pass(self.model, self._sample, self.best)
        self._tables = cache(self._fitted)

    def simplify(self) -> None:
        parts = [part for part in parts_of(self.model) if part not in self.best.means]
        spare, longest = parts[::-1], np.arange(len(self.answers.examples))[-_QUICK:]
        if is_built(self.model):  # after training, any part has noise that a swap would bring out
            spare = self._spare([part for part in spare if self._spare([part], longest)], None)
        heads, before = [part for part in parts if part.head is not None], None
        while self.best is not before:  # one change can make room for another
            before = self.best
            drops = [[self._mean(x)] for x in spare if x in heads and x not in before.means]
            positions = [] if before.mean_of else [Ablation(mean_of=max(2, self.places))]
            self._settle([*drops, positions])
            self._settle([self._forms(x) for x in heads if x not in self.best.means])
        self._settle([[self._mean(part)] for part in spare if part not in heads])

    def _spare(self, parts: list[Part], words: Lengths | None) -> list[Part]:
        """Return those of the parts that can give their output on another word, to no effect.

        Any other is used, even if its mean would do, as when a later part undoes its work.
        """

        def swap(_: Lengths, outputs: Array) -> None:
            outputs[:] = np.roll(outputs, 1, axis=0)

        self.meter.spend()
        edits = [Edit(part.site(self.model), swap) for part in parts]
        if not parts or not len(self.answers.refuting(self.best, words, edits)):
            return parts
        halves = (parts[: len(parts) // 2], parts[len(parts) // 2 :]) if len(parts) > 1 else ()
        return [part for half in halves for part in self._spare(half, words)]

    def _settle(self, choices: Sequence[Iterable[Ablation]]) -> None:
        """Take from each choice its first change that keeps the answers on all the words."""
        pending = [iter(choice) for choice in choices]
        current = [next(changes, None) for changes in pending]
        while True:
            trial, taken = self.best, []
            for k, changes in enumerate(pending):
                while (change := current[k]) and len(self._refuting(trial, [change], self._few)):
                    current[k] = next(changes, None)
                if change:
                    trial |= change
                    taken.append(change)
            refuting = self._refuting(self.best, taken, None) if taken else ()
            if not len(refuting):
                self.best = trial
                return
            if set(refuting) <= set(self._few):  # only the changes together are refuted
                current[max(k for k, change in enumerate(current) if change)] = None
            self._few = np.union1d(self._few, refuting)

    def _refuting(
        self, before: Ablation, changes: list[Ablation], words: Lengths | None
    ) -> Lengths:
        """Return words that refute these changes, also with real heads in place of shortcuts.

        A table by distance knows the places, and one by match knows earlier symbols, though the
        real head must have them from another part. That part must not seem to be unneeded.
        """
        self.meter.spend()
        trial, honest = before, replace(before, tables={})
        for head, table in before.tables.items():
            honest |= Ablation(tables={head: table} if table.counts else {})
        for change in changes:
            trial, honest = trial | change, honest | change
        refuting = self.answers.refuting(trial, words)
        removes = any(all(table.counts for table in x.tables.values()) for x in changes)
        if len(refuting) or not removes or len(honest.tables) == len(trial.tables):
            return refuting
        return self.answers.refuting(honest, words)

    def _mean(self, part: Part) -> Ablation:
        if part.site(self.model).activation not in self._real.kept:  # an idle MLP
            return Ablation({part: np.zeros((2, self.model.width))})
        outputs = self._real.at(part.site(self.model))
        matters = part.matters(self.model, self._sample)
        later: Array = outputs[:, 1:][matters[:, 1:]]
        first = outputs[:, 0].mean(axis=0)
        return Ablation({part: np.array([first, later.mean(axis=0) if len(later) else first])})

    def _forms(self, head: Part) -> Iterator[Ablation]:
        """Yield the tables that are simpler than what a head has, the simplest first.

        Where few words need the head, some table would pass by luck, so it must be like the head.
        """
        reading, tokens = self.answers.model.conventions, len(self.model.embedding)
        ways, own = simplest_first(reading, tokens, self.places), self.best.tables.get(head)
        ways = ways[: ways.index(own.cells)] if own else ways
        if not ways:
            return
        without = run(self.answers.model, self._sample, self.best | self._mean(head))[0]
        is_needed = changed(self._sample, without).any(axis=(1, 2)).mean() > _OFTEN
        for cells in ways:
            table = self._tables(head, cells)
            if cells.by == "nothing" or is_needed or table.fit >= _FITS:
                yield Ablation(tables={head: table})
                if cells.form in ("distance", "match"):
                    yield Ablation(tables={head: replace(table, scores=table.scores * _SHARPER)})

    def _fitted(self, head: Part, cells: Cells) -> Table:
        self.meter.spend()
        matters = head.matters(self.model, self._sample)
        stride = 1 + int(matters.sum()) // (25 * self.places)  # a table by places needs that many
        pairs = matters[:, :, None] & self._real.sees(self.model.blocks[head.block].attention)
        tokens, weights = self._sample.tokens[::stride], self._real.attention[head][::stride]
        return fitted(cells, Attended(tokens, weights, pairs[::stride]))

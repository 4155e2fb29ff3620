"""Interchange interventions: which of the values that a part holds the model really uses.

At some places of a word, the part's output is *swapped* for that from other words, the *donors*.
The program is run with the donors' values at those places. If the model uses the values as the
program does, both then give the same new answer, at the same place or at a later one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tallyformer.core.budget import Meter
from tallyformer.core.words import Lengths, Truths
from tallyformer.temporal.evaluator import Column
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.program import Program
from tallyformer.trained.audit.scores import Tally
from tallyformer.trained.explain.examples import Examples, token_names
from tallyformer.trained.explain.passes import (
    Ablation,
    Edit,
    Part,
    Site,
    idle,
    is_built,
    parts_of,
    run,
)
from tallyformer.trained.explain.probes import HELD, probed
from tallyformer.trained.explain.variables import Swaps, Values, Variable, variables_of
from tallyformer.trained.subjects import OfWeights
from tallyformer.transformer.weights import Array

Use = Literal["used", "partly used", "not shown to be used"]

_PROBED = 4000  # places; several times the width of any model that can be explained
_CANDIDATES = 24  # values that are tested at one part, at most
_SURELY_HELD = 0.99  # the least score in a built model, or where swaps do not show a use
_SWAPS = 200  # for each part, which gives its rate to within about 7%
_TRIED, _ROUNDS = 400, 6  # swaps that are put to the program at once, to find some that tell
_EVALUATED = 2000  # nodes in all those rounds, which bounds the time for a large program


@dataclass(frozen=True)
class Holding:
    """The values that one part holds."""

    part: str
    scores: dict[str, float]
    """The probe's score for each by name, on held-out places."""
    swapped: Tally
    """The swaps that change the program's answer. The model is `wrong` unless it follows."""
    control: Tally
    """The same words and answers, with donors that have the words' own values."""

    @property
    def use(self) -> Use:
        lead = (self.control.wrong - self.swapped.wrong) / max(1, self.swapped.words)
        return "used" if lead >= 0.9 else "partly used" if lead >= 0.25 else "not shown to be used"


class Found(NamedTuple):
    parts: list[Part]
    """One part, or the heads of a block together."""
    holding: Holding
    variables: list[Variable]


class _Cases(NamedTuple):
    """Some swaps, each of which changes the program's answer."""

    words: Lengths
    donors: Lengths
    """[case, place]: the number of the donor's place among those of all words, or −1."""
    places: Lengths
    """Where the answer first changes."""


def holdings(
    model: OfWeights,
    ablation: Ablation,
    program: Program,
    examples: Examples,
    rng: np.random.Generator,
    meter: Meter,
) -> Iterator[Found]:
    """Yield what each part holds that the ablation has left. The real model is what is tested."""
    used = [part for part in parts_of(model.model) if part not in ablation.means]
    pool = _Pool(model, program, examples, used, rng)
    tokens: list[int | None] = [None]
    if not is_built(model.model):  # a trained part may hold a value only where one symbol needs it
        symbols = model.conventions.foreign.symbols
        tokens += symbols if len(symbols) <= 4 else ()
    for block in sorted({part.block for part in used}):
        heads = [part for part in used if part.block == block and part.head is not None]
        groups = [[head] for head in heads] + [heads] + [[x for x in used if x == Part(block)]]
        unexplained = set(heads) if len(heads) > 1 else set()
        for parts in groups:
            meter.spend()
            if parts and (parts is not heads or unexplained):
                tests = (_Test(pool, parts, ablation, token).found() for token in tokens)
                if found := _best(filter(None, tests)):
                    unexplained -= set(parts) if found.holding.use == "used" else set()
                    yield found


def _best(found: Iterable[Found]) -> Found | None:
    """Return the first that is used at all, or else the first."""
    first = None
    for each in found:
        if each.holding.use != "not shown to be used":
            return each
        first = first or each
    return first


class _Pool:
    """This holds the model's activations and the program's values on the words that are tested."""

    def __init__(
        self,
        model: OfWeights,
        program: Program,
        examples: Examples,
        parts: Sequence[Part],
        rng: np.random.Generator,
    ) -> None:
        self.model, self.program, self.examples, self.rng = model, program, examples, rng
        self.variables, self.real = variables_of(program), idle(model.model)
        self.values = Values.of(self.variables, program, examples)
        self.columns = {x: self.values.variable(x).ravel() for x in self.variables}
        truths = [column for column in self.columns.values() if column.dtype == bool]
        self.kinds = sum((x * rng.random() for x in truths), np.zeros(examples.tokens.size))
        """A number for each place, which says which formulas hold there."""
        names = {part.site(model.model).activation for part in parts}
        _, self.activations = run(model, examples, self.real, kept=names)
        self.swaps = int(np.clip(16 * len(examples) // (8 + 4 * len(parts)), 24, _SWAPS))
        """How many each part gets, so that all of them cost a few passes over the words."""

        # Words that start alike have the same activations there, and only one may be probed.
        self.prefixes = examples.prefixes(model.model.reads_from_the_left).ravel()


class _Test:
    """This finds what one part holds, or several heads together, everywhere or at one token."""

    def __init__(
        self, pool: _Pool, parts: list[Part], ablation: Ablation, token: int | None
    ) -> None:
        self.pool, self.parts, self.examples, self.rng = pool, parts, pool.examples, pool.rng
        model, first = pool.model.model, parts[0]
        self.site = first.site(model)
        if len(parts) > 1:
            self.site = Site(self.site.activation, slice(None))
        outputs = pool.activations[self.site.activation][..., self.site.columns]
        self.outputs = outputs.reshape(-1, outputs.shape[2])
        self.counts = all(x in ablation.tables and ablation.tables[x].counts for x in parts)
        self.open = first.matters(model, self.examples) & (self.examples.positions >= 0)
        """[word, place]: where a swap may be."""
        self.open &= token is None or self.examples.tokens == token
        self.where = "" if token is None else f" at {token_names(pool.model)[token]}"
        self.rows = np.flatnonzero(self.open)

    def found(self) -> Found | None:
        scores = self._probed()
        ranked = sorted(scores, key=lambda variable: self._rank(variable, scores[variable]))
        least = _SURELY_HELD if is_built(self.pool.model.model) else HELD
        ranked = [each for each in ranked if scores[each] >= least][:_CANDIDATES]
        if not ranked or (held := self._chosen(ranked)) is None:
            return None
        cases = self._cases(held, together=True)
        if cases is None:
            return None
        due = self._due(Values(self.pool.program, self.examples.some(cases.words)), cases, held)
        control = cases._replace(donors=self._alike(cases, held))
        tallies = (
            Tally(len(due), int((self._said(each, due.shape[1]) != due).any(axis=1).sum()))
            for each in (cases, control)
        )
        first = self.parts[0]
        name = str(first) if len(self.parts) == 1 else f"block {first.block}, attention"
        holding = Holding(name, {f"`{x.name}`{self.where}": scores[x] for x in held}, *tallies)
        if holding.use != "used" and min(holding.scores.values()) < _SURELY_HELD:
            return None
        return Found(self.parts, holding, held)

    def _rank(self, x: Variable, score: float) -> tuple[float, ...]:
        """Return its rank: by score, then a count if the head counts, a difference, a name."""
        rough = round(score, 2 if x.is_count else 4)
        return -rough, x.is_count != self.counts, not x.is_difference, not x.is_named

    def _probed(self) -> dict[Variable, float]:
        """Return the variables that the part may hold."""
        _, firsts = np.unique(self.pool.prefixes[self.rows], return_index=True)
        rows = self.rng.permutation(self.rows[firsts])
        # Rare combinations of truth values come first, as only they tell like formulas apart.
        _, kinds, sizes = np.unique(self.pool.kinds[rows], return_inverse=True, return_counts=True)
        rows = rows[np.argsort(sizes[kinds] * self.rng.random(len(rows)))[:_PROBED]]
        values = {x: column[rows] for x, column in self.pool.columns.items()}
        places = 1 + rows % self.examples.tokens.shape[1]
        return probed(self.outputs[rows], places, values, self.rng) if len(rows) > 20 else {}

    def _chosen(self, ranked: list[Variable]) -> list[Variable] | None:
        """Return the fewest variables whose swap best gives the model's answers.

        Where the model mostly does not follow, that is the one variable that it follows most.
        """
        cases = self._cases(ranked, together=False)
        if cases is None:
            return None
        values = Values(self.pool.program, self.examples.some(cases.words))
        unswapped = self._due(values, cases, [])
        said = self._said(cases, unswapped.shape[1])

        def misses(held: list[Variable]) -> Truths:
            return np.asarray((self._due(values, cases, held) != said).any(axis=1))

        held, wrong = ranked, misses(ranked).sum()
        for variable in [*reversed(ranked), *reversed(ranked)]:
            if variable in held:
                fewer = [each for each in held if each is not variable]
                if (without := misses(fewer).sum()) <= 1.2 * wrong + (wrong > 0):
                    held, wrong = fewer, without
        if not held:
            moved = (said != unswapped).any(axis=1)
            return [max(ranked, key=lambda each: (moved & ~misses([each])).sum())]
        return [variable for variable in self.pool.variables if variable in held]

    def _cases(self, aims: list[Variable], *, together: bool) -> _Cases | None:
        """Return swaps that change the program's answer, as many for each aim as for another.

        The donors of a swap differ from the word in its aim. The program gets their values of
        that aim alone, or of all the aims ``together``.
        """
        share, found = max(6, self.pool.swaps // len(aims)), []
        wanted = np.full(len(aims), share)
        for _ in range(np.clip(_EVALUATED // len(self.pool.program.nodes), 1, _ROUNDS)):
            if not wanted.any():
                break
            aim = np.resize(np.flatnonzero(wanted), _TRIED)
            words, donors = self._drawn(aims, aim)
            some = self.examples.some(words)
            donors, values = donors[:, : some.tokens.shape[1]], Values(self.pool.program, some)
            swaps = self._swaps(donors, aims, None if together else aim)
            before, after = (values.answers(x, self.pool.model.label_names) for x in ({}, swaps))
            width = min(before.shape[2], some.leads.shape[2])
            before, after = before[..., -width:], after[..., -width:]
            is_right = (before == some.said[..., -width:]).all(axis=2)
            tells = (before != after).any(axis=2) & is_right & some.asked & (some.positions >= 0)
            for k in np.flatnonzero(wanted):
                own = np.flatnonzero(tells.any(axis=1) & (aim == k))[: wanted[k]]
                wanted[k] -= len(own)
                filler = ((0, 0), (0, self.open.shape[1] - donors.shape[1]))
                padded = np.pad(donors[own], filler, constant_values=-1)
                found.append((words[own], padded, tells[own].argmax(axis=1)))
        words, donors, places = map(np.concatenate, zip(*found, strict=True))
        if not len(words):
            return None
        return _Cases(words, donors[:, : self.examples.sizes[words].max()], places)

    def _drawn(self, variables: list[Variable], aim: Lengths) -> tuple[Lengths, Lengths]:
        """Return words, and donors for one place of each, or for all up to it or from it."""
        rng, size = self.rng, self.open.shape[1]
        words, anchors = np.divmod(rng.choice(self.rows, len(aim)), size)
        first = np.where(rng.random(len(aim)) < 0.3, 0, anchors)[:, None]
        last = np.where(rng.random(len(aim)) < 0.3, size, anchors)[:, None]
        places = np.arange(size)
        where = self.open[words] & (first <= places) & (places <= last)
        donors = np.full(where.shape, -1)
        for k in np.unique(aim):
            own = where & (aim == k)[:, None]
            donors[own] = self._unlike(variables[k], (words[:, None] * size + places)[own])
        return words, donors

    def _unlike(self, variable: Variable, rows: Lengths) -> Lengths:
        """Return a donor with another value for each row, at the same place and token if it can."""
        node = variable.nodes[self.rng.integers(len(variable.nodes))]
        values = self.pool.values.node(node).ravel()
        classes = values if values.dtype == bool else self.rng.random(len(values)) < 0.5
        tokens, places = self.examples.tokens.ravel(), self.examples.places.ravel()
        for groups in (tokens * len(places) + places, tokens, places):
            keys = 2 * groups.astype(np.int64) + classes
            donors = self._with_keys(keys, keys[rows] ^ 1)
            if (donors >= 0).any():
                break
        return donors

    def _alike(self, cases: _Cases, held: list[Variable]) -> Lengths:
        """Return donors for the same places, with the words' own token, place and values."""
        columns = [self.pool.values.node(node).ravel() for each in held for node in each.nodes]
        columns += [self.examples.tokens.ravel(), self.examples.places.ravel()]
        keys = np.column_stack(columns).astype(float) @ self.rng.random(len(columns))
        rows = cases.words[:, None] * self.open.shape[1] + np.arange(cases.donors.shape[1])
        return np.where(cases.donors >= 0, self._with_keys(keys, keys[rows]), -1)

    def _with_keys(self, keys: Column, wanted: Column) -> Lengths:
        """Return a random open row with each wanted key, or −1 where there is none."""
        order = self.rows[np.argsort(keys[self.rows], kind="stable")]
        low, high = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
        chosen = low + (self.rng.random(wanted.shape) * (high - low)).astype(int)
        return np.where(high > low, order[np.minimum(chosen, len(order) - 1)], -1)

    def _swaps(self, donors: Lengths, held: list[Variable], aim: Lengths | None = None) -> Swaps:
        """Return the donors' values of all these variables, or in each case of the one aimed at."""
        swaps: dict[Node, tuple[Truths, Column]] = {}
        for k, variable in enumerate(held):
            where = donors >= 0 if aim is None else (donors >= 0) & (aim == k)[:, None]
            for node in variable.nodes:
                either = where | swaps[node][0] if node in swaps else where
                swaps[node] = either, self.pool.values.node(node).ravel()[donors]
        return swaps

    def _due(self, values: Values, cases: _Cases, held: list[Variable]) -> Truths:
        """Return the program's answers [case, answer], with the donors' values of these."""
        answers = values.answers(self._swaps(cases.donors, held), self.pool.model.label_names)
        width = min(answers.shape[2], self.examples.leads.shape[2])
        return np.asarray(answers[np.arange(len(answers)), cases.places, -width:])

    def _said(self, cases: _Cases, width: int) -> Truths:
        """Return the model's last so many answers [case, answer], with the donors' outputs."""

        def swap(numbers: Lengths, outputs: Array) -> None:
            donors = cases.donors[numbers, : outputs.shape[1]]
            outputs[donors >= 0] = self.outputs[donors[donors >= 0]]

        some = self.examples.some(cases.words)
        if self.pool.model.model.reads_from_the_left:
            some = some.up_to(cases.places)
        leads, _ = run(self.pool.model, some, self.pool.real, [Edit(self.site, swap)])
        return np.asarray(leads[np.arange(len(some)), cases.places, -width:] > 0)

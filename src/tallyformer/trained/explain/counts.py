"""What a head counts, and the rules by which counts give the model's answers.

A head that counts gives the mean of its keys' values. Along any one direction, and measured from
any one level, that is a count over the length. So to say what it counts is to find the directions
and levels that later parts use.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Lengths, Truths, quote
from tallyformer.temporal.nodes import Compare, walk
from tallyformer.temporal.program import Program
from tallyformer.trained.audit.linear_probes import best_cut
from tallyformer.trained.audit.scores import Tally
from tallyformer.trained.explain.ablation import Answers
from tallyformer.trained.explain.examples import Examples, answer_names, token_names
from tallyformer.trained.explain.interchange import Found
from tallyformer.trained.explain.passes import Ablation, Edit, Part, changed, idle, is_built, run
from tallyformer.trained.explain.probes import HELD, principal, separator
from tallyformer.trained.explain.variables import Values
from tallyformer.transformer.weights import Array, Attention, Linear, Norm, Transformer

Count = dict[str, float]
"""A weight for each symbol, or for a formula in backquotes. The largest is ±1."""

_NOTHING = 0.02  # of the largest weight, below which a kind of key is not counted
_SOFT = 0.25  # of the keys' variance may be left, as a formula's value is soft at the first places
_DECIDES = 0.99  # the least balanced accuracy of a cut in a count that is said to give an answer
_DENOMINATORS = (1, 2, 3, 4, 5, 10, 100)  # of a count's weights, the simplest first
_SYMBOLS = 8  # at most, in a count that is fitted to an answer; more would fit it by luck


class Cut(NamedTuple):
    """The claim that a count is above a level."""

    counted: Count
    level: float
    accuracy: float


class Rule(NamedTuple):
    """A claim on the model's answers, with its score on fresh prefixes."""

    after: str | None
    """It is only about the prefixes that end in this symbol."""
    answer: str
    condition: str
    """The model gives that answer just where this holds."""
    tested: Tally
    lengths: tuple[int, int]


class Counter:
    """This finds the counts of the heads that count, in the simpler model."""

    def __init__(self, answers: Answers, ablation: Ablation, program: Program | None) -> None:
        self.answers, self.ablation, self.model = answers, ablation, answers.model
        self.examples = examples = answers.examples.sample(400)
        self.heads = [x for x in ablation.tables if ablation.form(x) in ("uniform", "symbols")]
        names = {f"block{head.block}_{x}" for head in self.heads for x in ("value", "mixed")}
        # Ablation rids a trained model's values of noise, but could only blur a built one's.
        plain = idle(self.model.model) if is_built(self.model.model) else ablation
        _, self.kept = run(self.model, examples, plain, kept=names)
        self.symbols = self._symbols(examples)
        self.is_symbol = np.logical_or.reduce([*self.symbols.values()]) & examples.reaches
        self.formulas: dict[str, Truths] = {}
        """Where each formula holds that the program counts."""
        self.values: Values | None = None
        if program is not None and examples.rows.size and self.heads:
            start = int(self.model.conventions.has_start)
            own = np.minimum(examples.places - start, examples.lengths[:, None] - 1)
            self.values = Values(program, examples)
            by_key = Values(program, replace(examples, positions=own))
            counted = (node.operands[0] for node in program.written if node.counts)
            self.formulas = {program.spell(x): by_key.node(x) for x in counted if not x.is_open}

    def counts(self, head: Part, found: Sequence[Found]) -> list[Count]:
        """Return the counts of a head that later parts use, given what the parts hold."""
        if head not in self.heads:
            return []
        directions = _read_directions(self.model.model, head)
        if directions is None:
            candidates = self._deciding(head, found)
        else:
            values = self._at(head, "value")
            candidates = (self._count(head, values @ x) for x in self._used(head, directions))
        counts: list[Count] = []
        for count in candidates:
            if count and all(_distance(count, other) > _NOTHING for other in counts):
                counts.append(count)
        return counts

    def knows_symbols(self, head: Part) -> bool:
        """Return False if a head that counts gives the same at each place in all words."""
        if head not in self.heads:
            return True
        outputs = self._at(head, "mixed") @ head.writer(self.model.model).T
        is_reached = self.examples.reaches
        by_place = (outputs[words, k] for k, words in enumerate(is_reached.T) if any(words))
        spreads = [np.ptp(each, axis=0).max() for each in by_place]
        return bool(max(spreads) > _NOTHING * np.ptp(outputs[is_reached], axis=0).max())

    def rules(self, fresh: Examples) -> Iterator[Rule]:
        """Yield each rule that gives an answer which needs a count, scored on these words."""
        needed = np.logical_or.reduce([self._changes(head) for head in self.heads])
        prefixes = fresh.prefixes(self.model.model.reads_from_the_left)
        for answer, token, cut in self._cuts if self.heads else ():
            where = _with_token(fresh, fresh.asked & (fresh.positions >= 0), token)
            if not (needed[answer] and where.any()):
                continue
            weights = [cut.counted.get(symbol, 0) for symbol in self.symbols]
            wrong = (self._totals(fresh) @ weights > cut.level) != fresh.said[..., answer]
            _, firsts = np.unique(prefixes[where], return_index=True)
            count, lengths = _normalised(cut.counted), fresh.positions[where] + 1
            relation = f"> {cut.level:g}" if count == cut.counted else f"< {-cut.level:zg}"
            yield Rule(
                None if token is None else token_names(self.model)[token],
                answer_names(self.model)[answer],
                f"{spelled(count)} {relation}",
                Tally(len(firsts), int(wrong[where][firsts].sum())),
                (int(lengths.min()), int(lengths.max())),
            )

    def _at(self, head: Part, activation: str) -> Array:
        columns = head.site(self.model.model).columns
        return self.kept[f"block{head.block}_{activation}"][..., columns].astype(float)

    def _used(self, head: Part, directions: Array) -> Iterator[Array]:
        """Yield the directions of a head's output in which another word's changes an answer."""
        duals = np.linalg.pinv(directions).T.round(9)  # each moves one direction, and no other
        for direction, dual in zip(directions, duals, strict=True):

            def swap(_: Lengths, x: Array, along: Array = direction, by: Array = dual) -> None:
                x += ((np.roll(x, 1, axis=0) - x) @ along)[..., None] * by

            edit = Edit(head.site(self.model.model), swap)
            if len(directions) == 1 or len(self.answers.refuting(self.ablation, edits=[edit])):
                yield direction

    def _deciding(self, head: Part, found: Sequence[Found]) -> Iterator[Count]:
        """Yield the counts of a head that every later part reads in its own way, as after training.

        Each decides something that can be read from the head: an answer that needs the head, or a
        comparison that it holds. Failing that, it is the head's one direction, if it has hardly any
        other, and if some keys add no more than the start token does, which settles the level.
        """
        model, examples = self.model.model, self.examples
        matters = head.matters(model, examples) & (examples.positions >= 0)
        outputs, writer = self._at(head, "mixed"), head.writer(model)
        axes = writer.T @ principal(outputs[matters] @ writer.T, _NOTHING)
        changes = self._changes(head)
        claims = [
            (_with_token(examples, examples.asked, token), examples.said[..., answer], cut)
            for answer, token, cut in self._cuts
            if changes[answer]
        ]
        held = [x for each in found if head in each.parts for x in each.variables]
        for node in walk(node for variable in held for node in variable.nodes):
            if self.values and isinstance(node.op, Compare) and node.modal_depth == 1:
                holds = self.values.node(node)
                claims += [(matters, holds, cut) for cut in self._cut(matters, holds)]
        is_found = False
        for where, holds, cut in claims:
            means = np.column_stack([outputs[where] @ axes, np.ones(where.sum())])
            x = np.hstack([means, means * (1 + examples.places[where, None])])
            if best_cut(x @ separator(x, holds[where]), holds[where])[1] >= HELD:
                is_found = True
                yield _normalised(cut.counted)
        is_single = principal(outputs[matters] @ writer.T, 1 / 3).shape[1] == 1
        if is_single and not is_found and self.ablation.tables[head].cells.by != "both symbols":
            main = self._at(head, "value") @ axes[:, -1]
            count = self._count(head, main - main[:, 0].mean())
            if len(count) < len(self.symbols):
                yield count

    def _changes(self, head: Part) -> Truths:
        """Return, for each answer, whether it often changes when the head gives its mean."""
        examples = self.examples
        mean = self._at(head, "mixed")[head.matters(self.model.model, examples)].mean(axis=0)
        without = self.ablation | Ablation({head: np.array([mean, mean])})
        differs = changed(examples, run(self.model, examples, without)[0])
        return np.asarray(differs.any(axis=1).mean(axis=0) > _NOTHING)

    @cached_property
    def _cuts(self) -> list[tuple[int, int | None, Cut]]:
        """Return each answer that a count gives everywhere, or else at a token, with the cut."""
        examples, cuts = self.examples, list[tuple[int, int | None, Cut]]()
        asked = examples.asked & (examples.positions >= 0)
        for answer, said in enumerate(np.moveaxis(examples.said, 2, 0)):
            own: dict[int | None, list[Cut]] = {None: self._cut(asked, said, _DENOMINATORS[:5])}
            if not any(cut.accuracy > 1 - 1e-9 for cut in own[None]):
                tokens = np.unique(examples.tokens[asked]).tolist()
                own = {k: self._cut(_with_token(examples, asked, k), said) for k in tokens}
            cuts += [(answer, token, cut) for token, each in own.items() for cut in each]
        return cuts

    def _cut(
        self, where: Truths, holds: Truths, denominators: Sequence[int] = _DENOMINATORS
    ) -> list[Cut]:
        """Return the simplest count of symbols that tells where something holds, if one does."""
        holds = holds[where]
        if len(self.symbols) > _SYMBOLS or min(holds.sum(), (~holds).sum()) < _SYMBOLS:
            return []
        totals, cuts = self._totals(self.examples)[where], []
        weights = separator(np.column_stack([totals, np.ones(len(totals))]), holds)[:-1]
        weights /= abs(weights).max() or 1
        for most in denominators:
            near = [round(float(Fraction(w).limit_denominator(most)), 3) for w in weights]
            level, accuracy = best_cut((totals @ near).round(6), holds)
            count = {symbol: w for symbol, w in zip(self.symbols, near, strict=True) if w}
            cuts.append(Cut(count, float(f"{level:.3g}"), accuracy))
        best = max(cuts, key=lambda cut: round(cut.accuracy, 9))
        return [best] if best.accuracy >= _DECIDES else []

    def _symbols(self, examples: Examples) -> dict[str, Truths]:
        reading = self.model.conventions
        pairs = zip(reading.alphabet.symbols, reading.foreign.symbols, strict=True)
        is_real = examples.places < examples.sizes[:, None]
        return {symbol: (examples.tokens == token) & is_real for symbol, token in pairs}

    def _totals(self, examples: Examples) -> Array:
        """Return, as [word, place, symbol], how many of each symbol a place sees."""
        totals = np.cumsum(np.stack([*self._symbols(examples).values()], axis=2), axis=1)
        if not self.model.model.reads_from_the_left:
            totals[:] = totals[:, -1:]
        return totals.astype(float)

    def _count(self, head: Part, values: Array) -> Count:
        """Return the count that keys with these values make, if their kinds give the values."""
        table, tokens, rows = self.ablation.tables[head], self.examples.tokens, self.is_symbol
        query = np.bincount(tokens[head.matters(self.model.model, self.examples)]).argmax()
        pairs = np.column_stack([tokens[rows], np.full(rows.sum(), query)])
        scores = np.broadcast_to(table.scores[table.cells.of(pairs)][:, 1, 0], len(pairs))
        steps = np.exp(scores - scores.max()) * values[rows]
        if abs(steps).max() <= _NOTHING**2 * abs(values[self.examples.reaches]).max():
            return {}
        names = [symbol for symbol, holds in self.symbols.items() if holds[rows].any()]
        apart, alike = np.eye(len(names)), np.ones((len(names), 1))
        fits = [fit for ties in (apart, alike) for fit in self._fits(steps, names, ties)]
        # An exact fit comes first, then one by symbols alone, and then a short one.
        return min(fits, key=lambda fit: (*fit[:2], len(fit[2])))[2] if fits else {}

    def _fits(
        self, steps: Array, symbols: list[str], ties: Array
    ) -> Iterator[tuple[bool, bool, Count]]:
        """Yield counts with about these steps, after whether each is rough, and has a formula.

        ``ties`` may give the symbols equal weights. The formula that explains most joins next.
        """
        rows, names, unit = self.is_symbol, list[str](), steps @ steps
        known = np.column_stack([self.symbols[symbol][rows] for symbol in symbols]) @ ties
        spare = np.array([holds[rows] for holds in self.formulas.values()], float).T
        while True:
            rest = _rest(known, steps)
            is_rough = bool(rest @ rest > _NOTHING**2 * unit)
            own, others = np.split(np.linalg.lstsq(known, steps)[0], [ties.shape[1]])
            weights = dict(zip(symbols, ties @ own, strict=True))
            formulas = dict(zip((f"`{name}`" for name in names), others, strict=True))
            if not is_rough or rest.var() < (_SOFT if names else 1 - HELD) * steps.var():
                yield is_rough, bool(names), _normalised(weights | formulas)
                for name, weight in zip(names, others, strict=True):  # its negation may be shorter
                    negation = f"`!{name}`" if name.isidentifier() else f"`!({name})`"
                    shifted = {symbol: each + weight for symbol, each in weights.items()}
                    turned = formulas | {f"`{name}`": 0, negation: -weight}
                    yield is_rough, True, _normalised(shifted | turned)
            if not is_rough or len(names) == min(5, len(self.formulas)):
                return
            new = _rest(known, spare)
            gains = (rest @ new) ** 2 / np.maximum((new**2).sum(axis=0), 1e-6)
            best = int(np.argmax(gains >= 0.9999 * gains.max()))
            names.append(list(self.formulas)[best])
            known = np.column_stack([known, spare[:, best]])


def _with_token(examples: Examples, places: Truths, token: int | None) -> Truths:
    return places if token is None else places & (examples.tokens == token)


def _rest(known: Array, wanted: Array) -> Array:
    """Return what is left of these columns after the best linear fit by those."""
    return np.asarray(wanted - known @ np.linalg.pinv(known.T @ known) @ (known.T @ wanted))


def _normalised(weights: Count) -> Count:
    """Return the weights that are not next to nothing. The largest is ±1, the first positive."""
    largest = max(map(abs, weights.values())) or 1
    kept = {name: w / largest for name, w in weights.items() if abs(w) >= _NOTHING * largest}
    sign = np.sign(next(iter(kept.values()), 1))
    return {name: round(float(sign * w), 3) for name, w in kept.items()}


def _distance(first: Count, second: Count) -> float:
    return max(abs(first.get(name, 0) - second.get(name, 0)) for name in first | second)


def _read_directions(model: Transformer, head: Part) -> Array | None:
    """Return, as rows, the directions of a head's output that later weights read.

    That is only for a model that was built, where some weights do not read the head at all.
    """
    steps = [step for block in model.blocks[head.block :] for step in block.steps]
    own = model.blocks[head.block].attention
    first = next(k for k, x in enumerate(steps) if any(y.layer is own for y in x.sublayers))
    readers: list[tuple[Linear | None, Norm | None]] = [(model.unembedding, model.final_norm)]
    for sublayer in (each for step in steps[first + 1 :] for each in step.sublayers):
        x = sublayer.layer
        linears = (x.query, x.key, x.value) if isinstance(x, Attention) else (x.up, x.gate)
        readers += [(linear, sublayer.norm) for linear in linears]
    scaled = (x.weight.astype(float) * (norm.weight if norm else 1) for x, norm in readers if x)
    rows = np.vstack([*scaled])
    rows, writer = rows[rows.any(axis=1)], head.writer(model).astype(float)
    read = rows @ writer
    sizes = np.linalg.norm(read, axis=1)
    reads = sizes > 1e-4 * np.linalg.norm(abs(rows) @ abs(writer), axis=1)  # beyond rounding
    if reads.all() or not reads.any():
        return None
    kept = np.zeros((0, writer.shape[1]))
    for direction in sorted(read[reads] / sizes[reads, None], key=np.count_nonzero):
        if np.linalg.matrix_rank(more := np.vstack([kept, direction]), 1e-2) > len(kept):
            kept = more
    return kept


def spelled(count: Mapping[str, float]) -> str:
    """Return a count as a program spells it, as in ``#["a"] - 0.5 * #["b"]``."""
    terms = []
    for name, weight in count.items():
        counted = name[1:-1] if len(name) > 2 and name[0] == name[-1] == "`" else quote(name)
        factor = "" if abs(weight) == 1 else f"{abs(weight):g} * "
        terms.append(f"{'-' if weight < 0 else '+'} {factor}#[{counted}]")
    if len(terms) > _SYMBOLS:
        terms[_SYMBOLS:] = [f"… and {len(terms) - _SYMBOLS} more"]
    return " ".join(terms).removeprefix("+ ")

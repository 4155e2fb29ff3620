"""Why a model fails on a long word: its boundary drifts, or a head's attention is diluted.

The word's long runs are cut down, which gives shorter words of its shape and with its right answer.
On those, attention is made to count some symbols by a fraction, or several times over, until the
answer flips. A cause stands only if the figures from the shorter words give the failing length.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import Unsupported
from tallyformer.core.limits import MAX_EXPLAINED_LENGTH
from tallyformer.core.runs import Run, Runs
from tallyformer.core.words import Ids, Truths
from tallyformer.trained.explain.examples import answer_names, laid_out, token_names
from tallyformer.trained.explain.passes import Part, Pass, idle, parts_of
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.driver import verification
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.long_words import on_long_words
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.report import Verification
from tallyformer.transformer.weights import Array

_TOLERANCE = 0.1  # of the failing length, within which a cause's figures must give it
_STEPS = 40  # of the search on long words, which take a small model about a second
_SIZES = (0.5, 0.75, 0.125, 0.25, 0.375, 0.625, 0.875)
"""Of the failing length. The figures come from the first two, and the picture from all."""


class Drift(NamedTuple):
    """One more symbol changes the right answer, and the model's boundary moves off that."""

    answer: str
    symbol: str
    length: int
    boundary: float
    """How much of the symbol flips the model's answer at that length. It should be from 0 to 1."""
    fall: float
    """Of the boundary, for each further symbol of length."""
    points: dict[int, float]
    """The boundary by length."""

    @property
    def horizon(self) -> float:
        return self.length + self.boundary / self.fall


class Dilution(NamedTuple):
    """The long runs take ever more of a head's attention from the other places."""

    head: str
    is_alone: bool
    """False if the answer flips only when other heads are diluted too."""
    heeded: str
    """The token that it looks at most among those places."""
    places: int
    """How many symbols are outside the runs."""
    length: int
    share: float
    """Of its attention, that they get at that length."""
    needed: float
    points: dict[int, float]
    """The share by length."""

    @property
    def horizon(self) -> float:
        odds = (1 / self.needed - 1) / (1 / self.share - 1)
        return self.places + (self.length - self.places) * odds


def first_failure(
    found: Findings, meter: Meter, seed: int, names: tuple[str, str]
) -> tuple[Verification, Drift | Dilution | None]:
    """Return what `verify` makes of these findings in the time, and the cause of any failure."""
    network, prefixes = None, None
    with suppress(Unsupported):
        network = Network.of(found.judge)
    first_part = meter.share(meter.seconds_left / 2)
    # `verify` would give its first seconds to a proof, but here a failure matters more.
    with suppress(Undecided, BudgetSpent), first_part.enforced():
        prefixes = network and Prefixes.of(found.judge)
        if network and prefixes and network.sees_only_counts and network.mixing_blocks > 1:
            for _ in itertools.islice(on_long_words(found, network, prefixes, seed), _STEPS):
                first_part.spend()
    verified = verification(found, meter, seed, names)
    if found.was_interrupted:
        raise KeyboardInterrupt
    with suppress(Undecided, BudgetSpent), timed(meter.budget.seconds / 4).enforced():
        if network and prefixes and found.failure and len(found.failure.word) == verified.fails_at:
            in_float64 = OfWeights(network.model, network.reading)
            return verified, _cause(in_float64, prefixes, found.failure.word)
    return verified, None


def _cause(model: OfWeights, prefixes: Prefixes, word: Runs) -> Drift | Dilution | None:
    """Return the cause of the model's failure at the end of this word, if one is found."""
    if len(word) <= MAX_EXPLAINED_LENGTH:
        word = _folded(word.ids())
    longest = sorted(range(len(word.runs)), key=lambda k: -len(Runs((word.runs[k],))))[:3]
    families = [
        _Family(model, prefixes, word, dict(zip(longest, steps, strict=True)))
        for steps in itertools.product((1, 0, 2, 3), repeat=len(longest))
        if math.gcd(*steps) == 1
    ]
    families = [each for each in families if each.is_sound()][:3]
    drift = next((each for family in families for each in family.drifts()), None)
    return drift or next((each for family in families for each in family.dilutions()), None)


def _folded(word: Ids) -> Runs:
    """Return the word with each stretch that repeats a short motif as one run."""
    found = re.finditer(r"(?s)(.{1,8}?)\1{3,}|(.)", "".join(map(chr, word)))
    motifs = ((each[1] or each[2], len(each[0])) for each in found)
    return Runs(tuple(Run(tuple(map(ord, x)), length // len(x)) for x, length in motifs))


def _with_one(word: Runs, symbol: int, run: int) -> Runs:
    return Runs((*word.runs[:run], Run((symbol,), 1), *word.runs[run:]))


def _flip(is_right: Callable[[float], bool]) -> float | None:
    """Return where between 0 and 1 a right answer turns wrong, if it does."""
    low, high = 0.0, 1.0
    if not is_right(low) or is_right(high):
        return None
    for _ in range(11):
        middle = (low + high) / 2
        low, high = (middle, high) if is_right(middle) else (low, middle)
    return (low + high) / 2


def _rounded(figure: float) -> float:
    return float(f"{figure:.3g}")


class _Family:
    """These words are the failing one, with some runs shortened together, each by its own step."""

    def __init__(
        self, model: OfWeights, prefixes: Prefixes, word: Runs, steps: dict[int, int]
    ) -> None:
        self.model, self.prefixes, self.word = model, prefixes, word
        self.steps = {run: step for run, step in steps.items() if step}
        self.heads = [part for part in parts_of(model.model) if part.head is not None]
        unit = sum(len(word.runs[run].motif) * step for run, step in self.steps.items())
        cuts = (round((1 - size) * len(word) / unit) for size in _SIZES)
        members = [
            Runs(tuple(Run(x, n - cut * steps.get(k, 0)) for k, (x, n) in enumerate(word.runs)))
            for cut in dict.fromkeys(cuts)
            if cut
        ]
        is_possible = [all(run.repeats > 0 for run in each.runs) for each in members]
        self.members = [*itertools.compress(members, is_possible)] if all(is_possible[:2]) else []

    def is_sound(self) -> bool:
        """Return whether there are such words, and all have the failing word's right answer."""
        wanted = self._wanted(self.word)
        if len(self.members) < 2 or any(self._wanted(each) != wanted for each in self.members):
            return False
        wrong = np.flatnonzero(self._said(self._pass(self.word, 1, {})) != wanted)
        if len(wrong):
            self.answer, self.right = int(wrong[0]), wanted[wrong[0]]
        return bool(len(wrong))

    def _wanted(self, word: Runs) -> tuple[bool, ...]:
        """Return the right answers after a word, or none if the model is not asked there."""
        now = self.prefixes.machine.after(word)
        return self.prefixes.wanted(now) if self.prefixes.is_asked(now) else ()

    def _said(self, run: Pass) -> Truths:
        return np.asarray(self.model.conventions.leads(run.kept["logit"])[0, -1] > 0)

    def _is_right(self, run: Pass) -> bool:
        return bool(self._said(run)[self.answer] == self.right)

    def _pass(self, word: Runs, times: float, runs_of: dict[Part, Sequence[int]]) -> Pass:
        """Return the pass on a word, in which some heads count some runs so many times over."""
        ids, numbers, repeats = self._places(word)
        by_head = {
            head: repeats * np.where(np.isin(numbers, runs_of.get(head, ())), times, 1)
            for head in self.heads
        }
        examples = laid_out(self.model, [ids])
        return Pass(self.model.model, examples, idle(self.model.model), times=by_head)

    def _places(self, word: Runs) -> tuple[Ids, Ids, Array]:
        """Return the symbols to read, and for each token its run and how many it stands for.

        Of a long word's runs only one motif is read, which is exact if just one block has heads.
        """
        is_whole = len(self.word) <= MAX_EXPLAINED_LENGTH
        places = [
            (symbol, number, 1 if is_whole else repeats)
            for number, (motif, repeats) in enumerate(word.runs)
            for symbol in motif * (repeats if is_whole else 1)
        ]
        ids, numbers, repeats = np.array(places).T
        reading = self.model.conventions
        markers = int(reading.has_start), int(reading.is_closed)
        numbers, repeats = np.pad(numbers + 1, markers) - 1, np.pad(repeats - 1.0, markers) + 1
        return ids, numbers, repeats

    def _gives_horizon(self, cause: Drift | Dilution) -> bool:
        return abs(cause.horizon - len(self.word)) <= _TOLERANCE * len(self.word)

    @cached_property
    def levers(self) -> list[tuple[int, int]]:
        """Return each repeated symbol, with a run, such that one more before it changes the answer.

        There is none if only one symbol repeats, since then nothing can fail to cancel.
        """
        symbols = {symbol for run in self.steps for symbol in self.word.runs[run].motif}
        pairs = itertools.product(sorted(symbols), sorted({0, *self.steps}))
        return [
            pair
            for pair in (pairs if len(symbols) > 1 else ())
            if all(self._is_across(_with_one(word, *pair)) for word in self.members)
        ]

    def _is_across(self, word: Runs) -> bool:
        wanted = self._wanted(word)
        return bool(wanted) and wanted[self.answer] != self.right

    def drifts(self) -> Iterator[Drift]:
        for symbol, run in self.levers:
            first, second = self.members[:2]
            near, far = (self._boundary(word, symbol, run) for word in (first, second))
            if near is None or far is None or far >= near:
                continue
            name = token_names(self.model)[self.model.conventions.foreign.symbols[symbol]]
            answer, fall = answer_names(self.model)[self.answer], (near - far)
            fall = _rounded(fall / (len(second) - len(first)))
            drift = Drift(answer, name, len(first), _rounded(near), fall, {})
            if self._gives_horizon(drift):
                points = {len(word): self._boundary(word, symbol, run) for word in self.members}
                yield drift._replace(points={n: x for n, x in points.items() if x is not None})

    def _boundary(self, word: Runs, symbol: int, run: int) -> float | None:
        """Return how much of a symbol before this run flips the model's answer."""
        longer = _with_one(word, symbol, run)
        everywhere: dict[Part, Sequence[int]] = dict.fromkeys(self.heads, (run,))
        return _flip(lambda x: self._is_right(self._pass(longer, x, everywhere)))

    def dilutions(self) -> Iterator[Dilution]:
        """Yield the dilutions of one head, and then those of a block's heads, and of all."""
        heads = [head for head in self.heads if head not in idle(self.model.model).means]
        blocks = [list(own) for _, own in itertools.groupby(heads, lambda head: head.block)]
        word = self.members[0]
        in_runs = sum(len(Runs((word.runs[run],))) for run in self.steps)
        exact = 1 + (len(self.word) - len(word)) / in_runs  # the factor that gives the failing word
        low, high = exact * (1 - _TOLERANCE), exact * (1 + _TOLERANCE)
        groups: list[tuple[Part, ...]] = [(head,) for head in heads]
        if not self.levers:  # diluting all heads only lengthens the word, and would hide a drift
            groups += [*map(tuple, blocks), tuple(heads)]
        for group in dict.fromkeys(groups):
            runs_of: dict[Part, Sequence[int]] = dict.fromkeys(group, (*self.steps,))

            def diluted(x: float, runs_of: dict[Part, Sequence[int]] = runs_of) -> Pass:
                return self._pass(word, low + x * (high - low), runs_of)

            flip = _flip(lambda x: self._is_right(diluted(x)))
            if flip is None:
                continue
            before, after = self._pass(word, 1, {}), diluted(flip)
            shares = {x: [self._outside(word, y, x).sum() for y in (before, after)] for x in group}
            head = max(group, key=lambda x: shares[x][0] - shares[x][1])
            share, needed = map(_rounded, shares[head])
            token = before.tokens[0, self._outside(word, before, head).argmax()]
            points = {
                len(x): float(self._outside(x, self._pass(x, 1, {}), head).sum())
                for x in [*self.members, self.word]
            }
            name, places = token_names(self.model)[token], len(word) - in_runs
            is_alone = len(group) == 1
            found = Dilution(str(head), is_alone, name, places, len(word), share, needed, points)
            if 0 < needed < share < 1 and self._gives_horizon(found):
                yield found

    def _outside(self, word: Runs, run: Pass, head: Part) -> Array:
        """Return a head's attention from the last place, with none on the runs that grow."""
        grows = np.isin(self._places(word)[1], [*self.steps])
        return np.where(grows, 0, run.attention[head][0, -1])

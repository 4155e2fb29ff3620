"""Balanced, seeded data sets: members, near misses and random non-members."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.dataset import Dataset, Kind
from tallyformer.analysis.graph import Paths, explore
from tallyformer.analysis.states import StateSpace
from tallyformer.analysis.system import CounterSystem
from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.core.limits import MAX_SAMPLE_COUNT, MAX_SAMPLE_LENGTH, MAX_SAMPLE_SYMBOLS
from tallyformer.core.words import Batch, Ids
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language, LanguageSource, Symbols, decide, read_language

_TRIES = 4  # at a non-member by luck, before one is constructed
_BATCH = 2_000_000  # symbols

Lengths = NDArray[np.int64]


def sample(
    program: LanguageSource,
    *,
    count: int,
    length: int | tuple[int, int],
    seed: int = 0,
    alphabet: Symbols = (),
    progress: Callable[[int], object] = lambda _: None,
) -> Dataset:
    """``count`` words, shuffled, with lengths spread over ``length = (shortest, longest)``.

    Half are members, a quarter are non-members at most three edits from a member, and a quarter
    are random non-members. The evaluator confirms every label. ``progress`` is called with the
    number of words finished so far.
    """
    program = read_language(program, alphabet=alphabet)
    shortest, longest = length if isinstance(length, tuple | list) else (length, length)
    _require_between("the count", count, 1, MAX_SAMPLE_COUNT)
    _require_between("the shortest length", shortest, 0, MAX_SAMPLE_LENGTH)
    _require_between("the longest length", longest, shortest, MAX_SAMPLE_LENGTH)
    _require_between("the seed", seed, 0, 2**64 - 1)
    if count * (shortest + longest) > 2 * MAX_SAMPLE_SYMBOLS:
        raise TallyformerError(
            f"that is past the limit of {MAX_SAMPLE_SYMBOLS:,} symbols in a data set"
        )
    if not program.alphabet.symbols:
        raise TallyformerError("the program names no symbol; add an `alphabet` line")

    rng = np.random.default_rng(seed)
    sampler = _Sampler(program, shortest, longest, rng)
    plans: list[tuple[Kind, Callable[[Lengths], list[Ids]], Lengths]] = [
        ("member", sampler.members, sampler.spread(sampler.member_lengths, count - count // 2)),
        (
            "near miss",
            sampler.near_misses,
            sampler.spread(sampler.member_lengths, (count + 2) // 4),
        ),
        ("random", sampler.others, sampler.spread(np.arange(shortest, longest + 1), count // 4)),
    ]
    symbols = np.array(program.alphabet.symbols, dtype=object)
    size = min(1000, _BATCH // max(longest, 1))
    rows: list[tuple[tuple[str, ...], Kind]] = []
    for kind, draw, lengths in plans:
        for start in range(0, len(lengths), size):
            words = draw(lengths[start : start + size])
            if set(sampler.verdicts(words)) != {kind == "member"}:
                raise AssertionError(f"the evaluator does not confirm a word drawn as a {kind}")
            rows += [(tuple(symbols[word]), kind) for word in words]
            progress(len(rows))
    order = rng.permutation(count).tolist()
    return Dataset(program, tuple(rows[i][0] for i in order), tuple(rows[i][1] for i in order))


def _require_between(what: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise TallyformerError(
            f"{what} must be a whole number from {low:,} to {high:,}, not {value}"
        )


class _Sampler:
    def __init__(
        self, program: Language, shortest: int, longest: int, rng: np.random.Generator
    ) -> None:
        self.program, self.shortest, self.longest, self.rng = program, shortest, longest, rng
        self.name = program.name if isinstance(program, Automaton) else "the program"
        self.width = len(program.alphabet.symbols)
        system = CounterSystem(program.alphabet.symbols)
        self.graph = explore(StateSpace(system, system.accepted_by(program)), longest)
        self.accepted = Paths(self.graph, True, longest)
        self.member_lengths = self.lengths_of(self.accepted, True)
        if not self.accepted.complete:
            warnings.warn(
                f"{self.name} has too many states to list at these lengths, so members come from "
                f"a part of them, which has members of {len(self.member_lengths):,} lengths",
                TallyformerWarning,
                stacklevel=3,
            )

    @cached_property
    def rejected(self) -> Paths:
        return Paths(self.graph, False, self.longest)

    def lengths_of(self, paths: Paths, verdict: bool) -> Lengths:
        paths.possible[0] = self.program.accepts([]) == verdict
        lengths = self.shortest + np.flatnonzero(paths.possible[self.shortest :])
        if len(lengths):
            return lengths
        verb = "accepts" if verdict else "rejects"
        span = f"of length {self.shortest}"
        if self.longest > self.shortest:
            span += f" to {self.longest}"
        if not paths.complete:
            raise TallyformerError(
                f"found no word {span} that {self.name} {verb}; it has too many states to try all"
            )
        hint = "" if self.program.alphabet.closed else "; an `alphabet` line can add symbols"
        raise TallyformerError(
            f"{self.name} {verb} no word {span}, so the data cannot be balanced{hint}"
        )

    def spread(self, lengths: Lengths, count: int) -> Lengths:
        """One from each of ``count`` equal stretches of the lengths."""
        tickets = np.arange(count) * len(lengths) + self.rng.integers(len(lengths), size=count)
        return lengths[tickets // max(count, 1)]

    def verdicts(self, words: list[Ids]) -> list[bool]:
        batch = Batch(np.concatenate(words), np.cumsum([len(word) for word in words]))
        return next(decide(self.program, [batch]))

    def members(self, lengths: Lengths) -> list[Ids]:
        return self.accepted.draw(lengths, self.rng)

    def others(self, lengths: Lengths) -> list[Ids]:
        """Words with random symbol frequencies, or where those keep being members, paths."""

        def guess(number: int) -> Ids:
            frequencies = self.rng.dirichlet(np.full(self.width, self.rng.choice([1, 100])))
            return np.array(self.rng.choice(self.width, lengths[number], p=frequencies), np.int32)

        words, missing = self.by_luck(guess, len(lengths))
        if missing:
            possible = self.lengths_of(self.rejected, False)
            wanted = lengths[missing]
            wanted = np.where(np.isin(wanted, possible), wanted, self.spread(possible, len(wanted)))
            words.update(zip(missing, self.rejected.draw(wanted, self.rng), strict=True))
        return [words[number] for number in range(len(lengths))]

    def near_misses(self, lengths: Lengths) -> list[Ids]:
        """Edited members, or where those keep being members, words on the language's border."""
        members = self.members(lengths)
        words, missing = self.by_luck(lambda number: self.edited(members[number]), len(members))
        for number, outside in zip(missing, self.others(lengths[missing]), strict=True):
            words[number] = self.border(members[number], outside)
        return list(words.values())

    def by_luck(self, guess: Callable[[int], Ids], count: int) -> tuple[dict[int, Ids], list[int]]:
        """The guesses that gave a non-member of a fitting length, and the numbers of the rest."""
        found: dict[int, Ids] = {}
        missing = list(range(count))
        for _ in range(_TRIES):
            if missing:
                words = [guess(number) for number in missing]
                for number, word, accepted in zip(
                    missing, words, self.verdicts(words), strict=True
                ):
                    if not accepted and self.shortest <= len(word) <= self.longest:
                        found[number] = word
                missing = [number for number in missing if number not in found]
        return found, missing

    def edited(self, word: Ids) -> Ids:
        """After a few replacements, insertions, deletions and swaps; a swap counts as two edits."""
        rng, symbols = self.rng, word.tolist()
        edits = rng.integers(1, 4)
        while edits:
            kind, at = rng.integers(4), rng.integers(max(1, len(symbols)))
            if not symbols or (kind == 0 and len(symbols) < self.longest):
                symbols.insert(rng.integers(len(symbols) + 1), rng.integers(self.width))
            elif kind == 1 and len(symbols) > self.shortest:
                del symbols[at]
            elif kind == 2 and edits > 1:
                other, edits = rng.integers(len(symbols)), edits - 1
                symbols[at], symbols[other] = symbols[other], symbols[at]
            else:
                symbols[at] = (symbols[at] + rng.integers(1, max(2, self.width))) % self.width
            edits -= 1
        return np.array(symbols, np.int32)

    def border(self, inside: Ids, outside: Ids) -> Ids:
        """A non-member one edit from a member, by bisecting a chain of edits between two words.

        The chain first moves to the other length, and then copies symbols in a random order.
        """
        gap = len(outside) - len(inside)
        padded = np.concatenate([inside, outside[len(inside) :]])
        turns = abs(gap) + self.rng.permutation(len(outside))

        def link(step: int) -> Ids:
            if step < abs(gap):
                return padded[: len(inside) + (step if gap > 0 else -step)]
            return np.where(turns < step, outside, padded[: len(outside)])

        low, high = 0, abs(gap) + len(outside)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.verdicts([link(middle)])[0] else (low, middle)
        return link(high)

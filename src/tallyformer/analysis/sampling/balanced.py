"""Balanced, seeded data sets: members, near misses and random non-members."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tallyformer.analysis.sampling.dataset import Dataset, Origin
from tallyformer.analysis.sampling.guesses import require_luck
from tallyformer.analysis.sampling.members import Members, Tagged
from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.analysis.sampling.paths import Paths
from tallyformer.analysis.sampling.requests import checked_lengths, require_count, require_symbols
from tallyformer.analysis.sampling.sources import random_word
from tallyformer.analysis.sampling.tasks import read_task
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.limits import MAX_CONFIRMED_VALUES
from tallyformer.core.words import Batch, Ids, Lengths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.function import Drawer, Function
from tallyformer.languages.language import Language, LanguageSource, Symbols
from tallyformer.languages.table import Table
from tallyformer.temporal.program import Program

_TRIES = 4  # at a non-member by luck, before one is constructed
_STRAYS = 2000  # words tried once, for non-members to fall back on
_BATCH = 2_000_000  # symbols drawn at once, which bounds memory
_BATCH_WORDS = 1000  # and words, which paces the progress

_Draw = Callable[[Lengths], list[Ids]]
_Plan = tuple[Origin, _Draw, Lengths]
"""A kind of word, what draws such words, and the length of each that is wanted."""


def sample(
    program: LanguageSource | Callable[[str], object],
    *,
    count: int,
    length: int | tuple[int, int],
    seed: int = 0,
    alphabet: Symbols = (),
    members: Drawer | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> Dataset:
    """Draw a balanced data set of labelled words, in a random order.

    Half are members, a quarter are non-members at most three edits from a member, and a quarter
    are random non-members. With `output` lines every word is a member, and the last labels are
    balanced instead.

    Args:
        program: A program, an automaton, the name of one, or a function from a word to a Boolean.
        count: How many words.
        length: The shortest and the longest length, or one length. Lengths are spread evenly.
        seed: The same seed gives the same words.
        alphabet: A function's symbols, or those that an expression or an automaton does not name.
        members: For a function, this gives a member from a length and a `random.Random`, or None.
        progress: It is told how many words are finished.

    Returns:
        A `Dataset`, which gives pairs of a word and a label, and can `save` them.

    Raises:
        TallyformerError: The language cannot be read, no member or no non-member of these lengths
            is found, or the request is past a limit.
    """
    language = read_task(program, alphabet, members)
    if isinstance(language, Table):
        raise TallyformerError("`sample` draws from a language, and this is a data set already")
    span = checked_lengths(length, seed)
    require_count(count, span)
    require_symbols(language)
    require_luck(language, span)
    rng, walker = np.random.default_rng(seed), None
    plans: list[_Plan]
    if isinstance(language, Program) and language.outputs is not None:
        plans = [("member", Tagged(language, span, rng).draw, _spread(np.array(span), count, rng))]
    else:
        sampler = _Sampler(language, span, rng)
        plans, walker = sampler.plans(count), sampler.source.walker
    symbols = np.array(language.alphabet.symbols, dtype=object)
    size = min(_BATCH_WORDS, _BATCH // max(span[-1], 1))
    rows: list[tuple[tuple[str, ...], Origin]] = []
    for kind, draw, lengths in plans:
        for start in range(0, len(lengths), size):
            rows += [(tuple(symbols[word]), kind) for word in draw(lengths[start : start + size])]
            progress(len(rows))
    if walker and walker.repeated > count / 100:
        warn(f"members of some lengths are hard to find, so {walker.repeated:,} were used again")
    shuffled = [rows[number] for number in rng.permutation(len(rows))]
    return Dataset(language, *map(tuple, zip(*shuffled, strict=True)))


def _spread(lengths: Lengths, count: int, rng: np.random.Generator) -> Lengths:
    """Pick one length from each of ``count`` equal stretches of the lengths."""
    tickets = np.arange(count) * len(lengths) + rng.integers(len(lengths), size=count)
    return lengths[tickets // max(count, 1)]


class _Sampler:
    """This draws the three kinds of word for one language."""

    def __init__(self, program: Language | Function, span: range, rng: np.random.Generator) -> None:
        self.program, self.span, self.rng = program, span, rng
        self.name = program.name if isinstance(program, Automaton) else "the program"
        self.name = "the function" if isinstance(program, Function) else self.name
        self.width = len(program.alphabet.symbols)
        self.source = source = Members(program, span, rng)
        if not len(source.lengths):
            raise self.refusal(True, sure=source.complete)
        if not (source.complete or source.walker or len(source.lucky)):
            warn(
                f"{self.name} has too many states to list at these lengths, so members come from "
                f"a part of them, which has members of {len(source.lengths):,} lengths"
            )

    def plans(self, count: int) -> list[_Plan]:
        """Return how to draw so many words: half members, and a quarter of each other kind."""
        everything, members = np.array(self.span), self.source.lengths
        shares: list[tuple[Origin, _Draw, Lengths, int]] = [
            ("member", self.source.draw, members, count - count // 2),
            ("near miss", self.near_misses, members, (count + 2) // 4),
            ("random", self.others, everything, count // 4),
        ]
        if self.program.kind == "language model" and not len(self.outside):
            warn(f"{self.refusal(False, sure=self.source.complete)}; all words are members")
            shares = [("member", self.source.draw, members, count)]
        return [
            (kind, partial(self.confirmed, draw, kind), _spread(lengths, share, self.rng))
            for kind, draw, lengths, share in shares
        ]

    def confirmed(self, draw: _Draw, kind: Origin, lengths: Lengths) -> list[Ids]:
        """Draw words, and confirm their kind with the evaluator.

        That is slow on the large programs that are walked, so there it sees a part.
        """
        checked = words = draw(lengths)
        if self.source.walker and isinstance(self.program, Program):
            values = len(self.program.nodes) * sum(map(len, words))
            checked = words[:: 1 + values // MAX_CONFIRMED_VALUES]
        if set(self.evaluated(checked)) != {kind == "member"}:
            raise AssertionError(f"the evaluator does not confirm a word drawn as a {kind}")
        return words

    def refusal(self, verdict: bool, *, sure: bool) -> TallyformerError:
        """Return the error for a range in which no word with this verdict was found."""
        verb = "accepts" if verdict else "rejects"
        span = f"of length {self.span[0]}" + (f" to {self.span[-1]}" if self.span[1:] else "")
        if not sure:
            is_function = isinstance(self.program, Function)
            cause = "" if is_function else "; it has too many states to try all"
            return TallyformerError(f"found no word {span} that {self.name} {verb}{cause}")
        hint = "" if self.program.alphabet.closed else "; an `alphabet` line can add symbols"
        return TallyformerError(
            f"{self.name} {verb} no word {span}, so the data cannot be balanced{hint}"
        )

    def evaluated(self, words: list[Ids]) -> list[bool]:
        return [bool(each) for group in self.program.decide([Batch.of(words)]) for each in group]

    def verdicts(self, words: list[Ids]) -> list[bool]:
        walker = self.source.walker
        return walker.model.verdicts(words) if walker else self.evaluated(words)

    @cached_property
    def rejected(self) -> Paths | None:
        """The paths to non-members, if the states are listed."""
        return Paths(self.source.graph, False, self.span[-1]) if self.source.graph else None

    @cached_property
    def strays(self) -> dict[int, list[Ids]]:
        """Return, by length, non-members of few symbols, which break rules that others keep."""
        rng, found = self.rng, defaultdict(list)
        lengths = _spread(np.array(self.span), _STRAYS, rng)
        words = [
            rng.choice(rng.integers(self.width, size=rng.integers(1, length + 2)), length)
            for length in lengths[:: 1 + lengths.sum() // _BATCH]
        ]
        for word, accepted in zip(words, self.verdicts(words), strict=True):
            if not accepted:
                found[len(word)].append(word)
        return dict(found)

    @property
    def uses_strays(self) -> bool:
        """Return whether those stand in for paths, as the states are not all listed."""
        return bool((self.source.walker or not self.source.graph) and self.strays)

    @cached_property
    def outside(self) -> Lengths:
        """Return the lengths at which a non-member can be had without more luck."""
        if self.uses_strays:
            return np.array(sorted(self.strays))
        if self.rejected:
            return self.rejected.lengths(self.span[0], not self.program.accepts([]))
        return np.zeros(0, np.int64)

    def others(self, lengths: Lengths) -> list[Ids]:
        """Draw non-members: random words, or where those keep being members, strays or paths."""
        rng = self.rng
        words, missing = self.by_luck(
            lambda number: random_word(self.width, lengths[number], rng), len(lengths)
        )
        if missing:
            if not len(possible := self.outside):
                raise self.refusal(False, sure=bool(self.rejected and self.rejected.complete))
            wanted = lengths[missing]
            instead = _spread(possible, len(wanted), rng)
            wanted = np.where(np.isin(wanted, possible), wanted, instead)
            if self.uses_strays:
                drawn = [self.strays[n][rng.integers(len(self.strays[n]))] for n in wanted]
            else:
                assert self.rejected is not None
                drawn = self.rejected.draw(wanted, rng)
            words.update(zip(missing, drawn, strict=True))
        return [words[number] for number in range(len(lengths))]

    def near_misses(self, lengths: Lengths) -> list[Ids]:
        """Draw edited members, or where those stay members, words on the language's border."""
        members = self.source.draw(lengths)
        edited = Mutator(self.width, self.rng, self.span).edited
        words, missing = self.by_luck(lambda k: edited(members[k], members[k]), len(members))
        ends = zip(missing, self.others(lengths[missing]), strict=True)
        chains = [_Chain(members[number], outside, self.rng) for number, outside in ends]
        while unsettled := [chain for chain in chains if chain.outer - chain.inner > 1]:
            middles = [(chain.inner + chain.outer) // 2 for chain in unsettled]
            verdicts = self.verdicts([*map(_Chain.link, unsettled, middles)])
            for chain, middle, accepted in zip(unsettled, middles, verdicts, strict=True):
                if accepted:
                    chain.inner = middle
                else:
                    chain.outer = middle
        return [*words.values(), *(chain.link(chain.outer) for chain in chains)]

    def by_luck(self, guess: Callable[[int], Ids], count: int) -> tuple[dict[int, Ids], list[int]]:
        """Return the guesses that gave a non-member of a fitting length, and the rest by number."""
        found: dict[int, Ids] = {}
        missing = list(range(count))
        for _ in range(_TRIES):
            if missing:
                words = [guess(number) for number in missing]
                verdicts = self.verdicts(words)
                for number, word, accepted in zip(missing, words, verdicts, strict=True):
                    if not accepted and len(word) in self.span:
                        found[number] = word
                missing = [number for number in missing if number not in found]
        return found, missing


class _Chain:
    """Single edits from a member to a non-member, which are bisected to find the border.

    They first move to the other length, and then copy symbols in a random order.
    """

    def __init__(self, inside: Ids, outside: Ids, rng: np.random.Generator) -> None:
        self._inside, self._outside, self._gap = inside, outside, len(outside) - len(inside)
        self._padded = np.concatenate([inside, outside[len(inside) :]])
        self._turns = abs(self._gap) + rng.permutation(len(outside))
        self.inner, self.outer = 0, abs(self._gap) + len(outside)
        """After so many edits the word is a member, and after so many it is not."""

    def link(self, edits: int) -> Ids:
        """Return the word after so many edits."""
        if edits < abs(self._gap):
            return self._padded[: len(self._inside) + (edits if self._gap > 0 else -edits)]
        return np.where(self._turns < edits, self._outside, self._padded[: len(self._outside)])

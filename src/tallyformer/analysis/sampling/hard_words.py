"""The words on which a model is likeliest to be wrong about a language, each of a named kind."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tallyformer.analysis.counters.futures import predictor_of
from tallyformer.analysis.counters.state_space import StateSpace
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.analysis.sampling.members import GLANCE, Members, Tagged
from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.analysis.sampling.paths import Paths, explore
from tallyformer.analysis.sampling.sources import all_words, patterned
from tallyformer.analysis.sampling.symbol_classes import restricted, spelled, symbol_classes
from tallyformer.analysis.sampling.tasks import Task
from tallyformer.analysis.sampling.thresholds import extreme_words, steered, threshold_words
from tallyformer.core.answers import Answerer, Relabelled, first_forbidden
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_THRESHOLD_VALUES
from tallyformer.core.words import Alphabet, Ids, Lengths, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.function import Function
from tallyformer.languages.language import Language
from tallyformer.languages.table import Table
from tallyformer.temporal.program import Program

WordKind = Literal[
    "short", "member", "near miss", "threshold", "extreme", "uniform", "close call", "given"
]
Mix = Mapping[WordKind, float]

# Members and the words near them show most failures. Uniform words show few, but are the baseline.
HARD: Mix = {"member": 0.25, "threshold": 0.2, "extreme": 0.25, "near miss": 0.2, "uniform": 0.1}
_PROMPTS: Mix = {"member": 0.7, "extreme": 0.3}  # no other kind has a right answer
_SHORT = 0.25  # of the words, at most, unless all words of the range fit
_TO_THE_LONGEST = 12  # every so many words have the longest length, where a drift shows first
_ROUNDS = 12  # of drawing, since a word may come twice or be one that must not be asked about
_FEWEST = 200  # words drawn in a round, so that a kind is not given up by bad luck
FEW_SYMBOLS = 5  # among so few, each is common enough in words that are drawn by symbols
_SEED_LENGTHS = 2  # of the members that are grown: longer ones mix too many symbols
_GROWTHS = 4  # of one member at most, which may make it 16 times as long
_GROWING = Mutator.stretched, Mutator.nested
_MOST_PAIRED = 128  # symbols, whose pairs take some 66,000 words
_MOST_CLASSES = 0.75  # of the symbols; words over more classes are much like those over symbols


@dataclass(frozen=True)
class Drawn:
    """Some words, each with its kind."""

    words: list[Ids]
    """No two are the same."""
    kinds: list[WordKind]
    complete_to: int | None
    """They include every word from the shortest length to this one that may be asked about."""


@dataclass
class HardWords:
    """A source of words in a range of lengths, for one way of asking a model."""

    language: Task
    lengths: range
    rng: np.random.Generator
    within: Language | None = None
    """Only its members may be asked about."""
    predictor: Answerer | None = None
    """What may follow each prefix, if that is known. Patterned words keep to it."""
    stepwise: bool = False
    """Whether the model is asked after every prefix, as far as the predictor allows the word."""
    separator: int | None = None
    """If given, every word is a member: a prompt, this symbol, and a right answer."""

    def __post_init__(self) -> None:
        self.width = len(self.language.alphabet.symbols)
        self.mutator = Mutator(self.width, self.rng, self.lengths)
        self._found: dict[bytes, tuple[Ids, WordKind]] = {}
        self._members: dict[int, Members | Tagged | None] = {}  # by the `id` of a language

    def draw(self, count: int, mix: Mix = HARD, *, short: bool = True) -> Drawn:
        """Return up to ``count`` words: if asked all the short ones, then the kinds of the mix.

        If the language treats many symbols alike, half of the rest are drawn over their classes.
        A data set gives only its own words, each as often as it has them.
        """
        if isinstance(self.language, Table):
            given = self.fair([word for word in self.language.words if len(word) in self.lengths])
            chosen = np.sort(self.rng.permutation(len(given))[:count])
            return Drawn([given[k] for k in chosen], ["given"] * len(chosen), None)
        self._found = {}
        complete_to = self._add_all_short(count) if short else None
        rest = self.lengths if complete_to is None else range(complete_to + 1, self.lengths.stop)
        if rest and self._classes:
            self._add_by_classes((count - len(self._found)) // 2, mix, short)
        shares = dict(mix if self.separator is None else _PROMPTS)
        if self.language.kind == "tagger":
            shares.pop("near miss", None)  # every word is a member
        for _ in range(_ROUNDS):
            if not (rest and shares and len(self._found) < count):
                break
            scale = max(count - len(self._found), min(count, _FEWEST)) / sum(shares.values())
            for kind, share in list(shares.items()):
                before = len(self._found)
                words = self._trimmed(self._of_kind(kind, rest, math.ceil(scale * share)))
                self._add(words, kind, count, are_members=kind == "member")
                if before and len(self._found) == before:  # with no word yet, give up no kind
                    del shares[kind]
        found = self._found.values()
        return Drawn([word for word, _ in found], [kind for _, kind in found], complete_to)

    def are_members(self, words: Sequence[Ids]) -> Truths:
        """Return whether each word is in the language. A tagger's has all words."""
        if self.language.kind == "tagger":
            return np.ones(len(words), bool)
        return self.language.verdicts(words)

    def count_for_all_pairs(self) -> int:
        """Return how many words `draw` needs to list all of up to two symbols, if that is few."""
        if self.separator is not None or self.width > _MOST_PAIRED:
            return 0
        return math.ceil((1 + self.width + self.width**2) / _SHORT)

    def fair(self, words: Sequence[Ids], *, are_members: bool = False) -> list[Ids]:
        """Return those of the words that a model may be asked about, whatever their length."""
        is_fair = self._within.verdicts(words) if self._within else np.ones(len(words), bool)
        if isinstance(self.language, Table):
            is_fair &= self.language.has(words)
        if self.separator is not None:
            is_fair &= np.array([self.separator in word for word in words], bool)
            is_fair &= are_members or self.language.verdicts(words)
        return list(itertools.compress(words, is_fair))

    def mended(self, words: Sequence[Ids]) -> Sequence[Ids]:
        """Return the words changed where they must be, for the model to be asked all along them."""
        if not (self.stepwise and self.predictor):
            return words
        mended = []
        for numbers, rows in self.predictor.chunks(words):
            rows = steered(self.predictor, rows, self.rng)
            mended += [row[: len(words[k])] for k, row in zip(numbers, rows, strict=True)]
        return mended

    def _trimmed(self, words: Sequence[Ids]) -> Sequence[Ids]:
        """Return the words up to their first forbidden symbol, after which nothing is asked."""
        if not (self.stepwise and self.predictor):
            return words
        kept = np.zeros(len(words), np.int64)
        for numbers, rows in self.predictor.chunks(words):
            kept[numbers] = first_forbidden(self.predictor.allowed(rows), rows) + 1
        return [word[:length] for word, length in zip(words, kept, strict=True)]

    @cached_property
    def _within(self) -> Answerer | None:
        return self.within and Relabelled(self.within, self.language.alphabet.symbols)

    @cached_property
    def _classes(self) -> list[list[int]]:
        """The classes of symbols that the languages treat alike, if it pays to draw by them."""
        if not isinstance(self.language, Language) or self.language.kind == "tagger":
            return []
        if self.width <= FEW_SYMBOLS:
            return []
        symbols = self.language.alphabet.symbols
        languages = [self.language] if self.within is None else [self.language, self.within]
        classes = symbol_classes(symbols, languages)
        if self.separator is not None:
            others = ([k for k in each if k != self.separator] for each in classes)
            classes = [[self.separator], *filter(None, others)]
        return classes if len(classes) <= _MOST_CLASSES * self.width else []

    @cached_property
    def _over_classes(self) -> HardWords:
        """The same source, over the first symbol of each class."""
        symbols = [self.language.alphabet.symbols[each[0]] for each in self._classes]
        assert isinstance(self.language, Language)
        language = restricted(self.language, symbols)
        source = HardWords(
            language,
            self.lengths,
            self.rng,
            within=self.within and restricted(self.within, symbols),
            predictor=self.predictor and predictor_of(language),
            stepwise=self.stepwise,
            separator=None if self.separator is None else 0,
        )
        source._classes = []
        return source

    def _add_by_classes(self, count: int, mix: Mix, short: bool) -> None:
        """Add up to so many words that are drawn over the classes, and spelled at random.

        A model may tell apart what the language does not. So if such words are few, each is
        spelled in several ways.
        """
        drawn = self._over_classes.draw(count, mix, short=short)
        total = len(self._found) + count
        for kind in dict.fromkeys(drawn.kinds):
            words = [drawn.words[k] for k, own in enumerate(drawn.kinds) if own == kind]
            words *= max(1, count // len(drawn.words))
            self._add([spelled(word, self._classes, self.rng) for word in words], kind, total)

    def _add(
        self, words: Sequence[Ids], kind: WordKind, count: float, *, are_members: bool = False
    ) -> None:
        """Keep those of the words that are new and may be asked about, up to so many in all."""
        in_range = [word for word in words if len(word) in self.lengths]
        for word in self.fair(in_range, are_members=are_members):
            if len(self._found) < count:
                self._found.setdefault(word.tobytes(), (word, kind))

    def _add_all_short(self, count: int) -> int | None:
        """Add every word up to some length, which is returned. That is the longest if all fit."""
        number, words = self._listing()
        sizes = itertools.accumulate(map(number, self.lengths))
        totals = list(itertools.takewhile(lambda total: round(total) <= count, sizes))
        if len(totals) < len(self.lengths):
            totals = [total for total in totals if total <= _SHORT * count]
        for length in self.lengths[: len(totals)]:
            self._add(list(words(length)), "short", math.inf)
        return self.lengths[len(totals) - 1] if self._found else None

    def _listing(self) -> tuple[Callable[[int], float], Callable[[int], Ids]]:
        """Return how to count, and how to list, the words of a length that may be asked about."""
        if self.within:
            symbols, longest = self.language.alphabet.symbols, self.lengths[-1]
            system = CounterSystem(tuple(dict.fromkeys(symbols + self.within.alphabet.symbols)))
            any_word = Automaton(Alphabet(symbols), [[0] * self.width], [True])
            with suppress(TallyformerError):  # as for a program that looks ahead
                target = system.conjunction(map(system.accepted_by, (any_word, self.within)))
                paths = Paths(explore(StateSpace(system, target), longest, GLANCE), True, longest)
                if paths.complete:  # the empty word is tried anyway, since paths know nothing of it
                    return (
                        lambda n: paths.count(n) if n else 1,
                        lambda n: paths.every(n) if n else all_words(0, self.width),
                    )
        return lambda n: self.width ** min(n, 64), lambda n: all_words(n, self.width)

    def _of_kind(self, kind: WordKind, lengths: range, count: int) -> list[Ids]:
        """Return about so many words of one kind. Some may be ones that must not be asked about."""
        rng, spread = self.rng, self._spread(np.array(lengths), count)
        match kind:
            case "member":
                return self._members_of(self.language, lengths, count)
            case "near miss":
                return self._near_misses(count)
            case "threshold":
                if not isinstance(self.language, Language):  # whose counts cannot be seen
                    return []
                size = len(self.language.nodes) if isinstance(self.language, Program) else 1
                affordable = np.cumsum(spread) * size <= MAX_THRESHOLD_VALUES
                return threshold_words(self.language, spread[affordable], rng, lengths[0])
            case "extreme" if self.separator is not None:
                return self._extreme_prompts(self.separator, count)
            case "extreme":
                members = self._members_of(self.language, lengths, count // 3)
                grown = self._grown(lengths, count // 3) if self.width > FEW_SYMBOLS else []
                rest = spread[len(members) + len(grown) :]
                words = extreme_words(self.predictor or self.language, rest, rng)
                return grown + words + [self.mutator.gathered(word, word) for word in members]
            case _:
                words = [rng.integers(self.width, size=length, dtype=np.int32) for length in spread]
                return words + self._of_within(lengths, len(words) - len(self.fair(words)))

    def _grown(self, lengths: range, count: int) -> list[Ids]:
        """Return the shortest members, each stretched or nested in itself a few times.

        Such a word keeps to a few symbols that work together, as one of fifty kinds of bracket do.
        """
        members = self._source_of(self.language, lengths)
        if members is None or not members.lengths.any():
            return []
        shortest = members.lengths[members.lengths > 0][:_SEED_LENGTHS]
        words = []
        for seed in members.draw(self.rng.choice(shortest, count)):
            word = seed = seed.astype(np.int32)
            for k in self.rng.integers(len(_GROWING), size=self.rng.integers(_GROWTHS) + 1):
                longer = _GROWING[k](self.mutator, word, seed)
                word = longer if len(longer) < self.lengths.stop else word
            words.append(word)
        return words

    def _extreme_prompts(self, separator: int, count: int) -> list[Ids]:
        """Return members so far, each with an extreme prompt in place of its own, and answered."""
        members, words = [word for word, _ in self._found.values()], list[Ids]()
        chosen = [members[k] for k in self._spread(np.arange(len(members)), count)]
        for numbers, rows in self.language.chunks(chosen):
            filler = patterned(len(rows), rows.shape[1], max(1, self.width - 1), self.rng)
            filler[filler >= separator] += 1
            rows = np.where(rows == separator, rows, filler)
            rows = steered(self.predictor or self.language, rows % self.width, self.rng)
            words += [row[: len(chosen[k])] for k, row in zip(numbers, rows, strict=True)]
        return words

    def _near_misses(self, count: int) -> list[Ids]:
        """Return edits of the members so far. Those at a threshold are the likeliest to leave."""
        decide = self.language.verdicts
        drawn = [word for word, kind in self._found.values() if kind in ("member", "threshold")]
        drawn = drawn if decide(drawn).any() else [word for word, _ in self._found.values()]
        members = list(itertools.compress(drawn, decide(drawn)))
        words = self.mutator.offspring(members, 2 * count, [Mutator.edited])
        return list(itertools.compress(words, ~decide(words)))[:count]

    def _spread(self, possible: Lengths, count: int) -> Lengths:
        """Return so many of these numbers, evenly, but for more of the greatest."""
        if not len(possible):
            return possible
        spread = np.resize(self.rng.permutation(possible), count)
        spread[_TO_THE_LONGEST - 1 :: _TO_THE_LONGEST] = possible.max()
        return spread

    def _of_within(self, lengths: range, count: int) -> list[Ids]:
        """Return words that may be asked about, where uniform words too seldom are."""
        if self.within is None or count < len(lengths) or not self.within.alphabet.symbols:
            return []
        index = self.language.alphabet.index
        ids = np.array([index.get(a, -1) for a in self.within.alphabet.symbols], np.int32)
        words = [ids[word] for word in self._members_of(self.within, lengths, count)]
        return [word for word in words if -1 not in word]

    def _source_of(self, language: Task, lengths: range) -> Members | Tagged | None:
        """Return what draws a language's members, if anything can. It is made only once."""
        if id(language) not in self._members:
            self._members[id(language)] = _drawer_of(language, lengths, self.rng)
        return self._members[id(language)]

    def _members_of(self, language: Task, lengths: range, count: int) -> list[Ids]:
        """Return members. Those of a program that looks ahead can only be found by luck."""
        if (members := self._source_of(language, lengths)) is None:
            words = extreme_words(language, self._spread(np.array(lengths), 2 * count), self.rng)
            found = np.flatnonzero(language.verdicts(words))
            return [words[k] for k in self.rng.permutation(found)[:count]]
        wanted = self._spread(members.lengths, count)
        return [word.astype(np.int32) for word in members.draw(wanted)] if len(wanted) else []


def _drawer_of(language: Task, lengths: range, rng: np.random.Generator) -> Members | Tagged | None:
    assert not isinstance(language, Table)
    if isinstance(language, Function):  # whose own errors the user must see
        return Members(language, lengths, rng)
    with suppress(TallyformerError):  # as for a program that looks ahead
        if isinstance(language, Program) and language.kind == "tagger":
            return Tagged(language, lengths, rng)
        return Members(language, lengths, rng)
    return None


def hard_rows(program: Program, length: int, count: int, rng: np.random.Generator) -> Ids:
    """Return rows, most of which hold a comparison at its threshold. Any symbol may be unnamed."""
    rows = rng.integers(program.alphabet.size, size=(count, length), dtype=np.int32)
    if program.alphabet.symbols and length:
        lengths = np.full(count // 8, length)
        words = threshold_words(program, np.tile(lengths, 6), rng)
        for row, word in zip(rows, words + extreme_words(program, lengths, rng), strict=False):
            row[: len(word)] = word
    return rows

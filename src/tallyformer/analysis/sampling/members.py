"""Where a data set's members come from: paths through the listed states, walks, or luck."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tallyformer.analysis.counters.state_space import StateSpace
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.analysis.sampling.guesses import Guesses
from tallyformer.analysis.sampling.paths import Paths, StateTable, explore
from tallyformer.analysis.sampling.planned_walks import Walker
from tallyformer.analysis.sampling.sources import random_word
from tallyformer.core.limits import MAX_LISTED_LABELS, MAX_LISTED_NODES
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.languages.function import Function
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program
from tallyformer.temporal.side_by_side import Predictor, Stepper

GLANCE = 0.03
"""The share of the effort to spend on listing states, if a partial list would not be used."""
_TRIES, _HITS = 64, 3  # if so many of so many random words are members, luck will find more
_TRIED_SYMBOLS = 2_000_000  # past this, trying every length costs more than listing
_EFFORT_FOR_LABELS = 0.05  # of the limits on listing states; a partial list is not used
_OFFERED = 4  # random words, of which the one with the rarest label is kept


def graph_of(language: Language, longest: int, share: float = 1) -> StateTable:
    """Return the language's states, as far as this share of the limits allows."""
    system = CounterSystem(language.alphabet.symbols)
    return explore(StateSpace(system, system.accepted_by(language)), longest, share)


def _size_of(program: Program) -> int:
    """Count the operands of all its nodes, which is about the work of one move between states."""
    return sum(len(node.operands) for node in program.nodes)


class Members:
    """This draws a language's members, in whichever way suits it.

    Paths are best if all states can be listed. A part of the states gives words that start
    alike, so a language model is walked instead, and paths only stand in where walks find none.
    """

    def __init__(
        self, language: Language | Function, span: range, rng: np.random.Generator
    ) -> None:
        self._language, self._shortest, self._longest, self._rng = language, span[0], span[-1], rng
        self.graph: StateTable | None = None
        self.complete = False
        """Whether every member can be drawn."""
        self.walker: Walker | None = None
        self.lucky: Lengths = np.zeros(0, np.int64)
        """The lengths at which members are found among random words."""
        self.lengths: Lengths = np.zeros(0, np.int64)
        """Those that `draw` takes."""
        self._guesses: Guesses | None = None
        if isinstance(language, Function):
            self._guesses = Guesses(language, span, rng)
            self.lucky = self.lengths = self._guesses.lengths
        elif not isinstance(language, Program):
            self._list()
        elif _too_large_to_list(language):
            self._walk(language)
        elif language.kind == "language model":
            self._list_or_walk(language)
        else:
            self._list_or_guess()

    def draw(self, lengths: Lengths) -> list[Ids]:
        """Return a member of each of these lengths, which are among `lengths`."""
        if self._guesses is not None:
            return self._guesses.draw(lengths)
        if self.walker is not None:
            unlisted = np.isin(lengths, self.walker.lengths)
            others = iter(self.walker.draw(lengths[unlisted]))
        else:
            unlisted = np.isin(lengths, self.lucky)
            others = iter(self._guessed(lengths[unlisted]))
        paths = iter([] if unlisted.all() else self._paths.draw(lengths[~unlisted], self._rng))
        return [next(others if is_unlisted else paths) for is_unlisted in unlisted]

    def _list_or_guess(self) -> None:
        """List the states, unless random words are often members: a full list is slow to make."""
        self._list(GLANCE)
        if self.complete or self.graph is None:
            return
        rest = np.arange(max(self._shortest, self.graph.listed_to + 1), self._longest + 1)
        if 0 < _TRIES * rest.sum() <= _TRIED_SYMBOLS:
            _, accepted = self._tried(rest.repeat(_TRIES), np.random.default_rng(0))
            if np.reshape(accepted, (-1, _TRIES)).sum(axis=1).min() >= _HITS:
                self.lucky, self.lengths = rest, np.union1d(self.lengths, rest)
                return
        self._list()

    def _guessed(self, lengths: Lengths) -> list[Ids]:
        found: dict[int, Ids] = {}
        while missing := [k for k in range(len(lengths)) if k not in found]:
            tried = zip(missing, *self._tried(lengths[missing], self._rng), strict=True)
            found.update((k, word) for k, word, accepted in tried if accepted)
        return [found[k] for k in range(len(lengths))]

    def _tried(self, lengths: Lengths, rng: np.random.Generator) -> tuple[list[Ids], Truths]:
        width = len(self._language.alphabet.symbols)
        words = [random_word(width, length, rng) for length in lengths.tolist()]
        return words, self._language.verdicts(words)

    def _list(self, share: float = 1) -> None:
        assert not isinstance(self._language, Function)
        self.graph = graph_of(self._language, self._longest, share)
        self._paths = Paths(self.graph, True, self._longest)
        self.complete = self._paths.complete
        self.lengths = self._paths.lengths(self._shortest, self._language.accepts([]))

    def _walk(self, program: Program) -> Walker:
        predictor = Predictor(program, self._longest + 1)  # an edit may add a symbol
        self.walker = Walker(predictor, self._shortest, self._longest, self._rng)
        self.lengths = self.walker.lengths
        return self.walker

    def _list_or_walk(self, program: Program) -> None:
        """List a language model's states if they are few, and else walk it, as far as that goes."""
        self._list(GLANCE)
        if self.complete or (walker := self._walk(program)).is_sure:
            return
        self._list()
        if self.complete:
            self.walker = None
        else:
            bands, first = np.unique(walker.band(self.lengths), return_index=True)
            unwalked = self.lengths[first[~np.isin(bands, walker.lengths)]]
            self.lengths = np.union1d(walker.lengths, unwalked)


class Tagged:
    """This draws words for a tagger, so that they end with each label about as often.

    All words are its members, but random ones may never reach some label, such as "balanced".
    """

    def __init__(self, program: Program, lengths: range, rng: np.random.Generator) -> None:
        self.lengths, longest = np.array(lengths), lengths[-1]
        formulas = list((program.outputs or {}).values())
        self._stepper, self._rng = Stepper(program, formulas, longest), rng
        self._seen: Counter[int] = Counter()
        self._paths: dict[int, Paths] = {}
        size = _size_of(program) + nodes_for_here(program)
        if len(formulas) <= MAX_LISTED_LABELS and size <= MAX_LISTED_NODES:
            for label, formula in enumerate(formulas):
                ending = Program(formula, alphabet=program.alphabet.symbols)
                graph = graph_of(ending, longest, _EFFORT_FOR_LABELS / min(len(formulas), 4))
                if graph.complete:  # a part of the states gives words that start alike
                    self._paths[label] = Paths(graph, True, longest)

    def draw(self, lengths: Lengths) -> list[Ids]:
        """Draw, for each length, a word with the rarest label among random words and paths."""
        rng, width = self._rng, self._stepper.width
        guesses = [random_word(width, length, rng) for length in lengths.repeat(_OFFERED).tolist()]
        offers: list[dict[int, Ids]] = [{} for _ in lengths]
        for number, rows in enumerate(self._stepper.answers_along(guesses)):
            label = int(np.unpackbits(rows[-1]).argmax())
            offers[number // _OFFERED].setdefault(label, guesses[number])
        for label, paths in self._paths.items():
            numbers = np.flatnonzero(paths.possible[lengths]).tolist()
            for number, word in zip(numbers, paths.draw(lengths[numbers], rng), strict=True):
                offers[number][label] = word
        words = []
        for at in rng.permutation(len(offers)):
            label = min(offers[at], key=self._seen.__getitem__)
            self._seen[label] += 1
            words.append(offers[at][label])
        return words


def _too_large_to_list(program: Program) -> bool:
    """Return whether the program is too large for its states to be listed.

    A recogniser gives walks no guidance, so its states are listed however long its text is.
    """
    written = _size_of(program) + len(program.next) if program.next else 0
    return written + nodes_for_here(program) > MAX_LISTED_NODES

"""A model's answers on many words, and finding words that are worth asking it about."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tallyformer.analysis.learn.lstar import Letters
from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.analysis.sampling.sources import all_words, patterned
from tallyformer.analysis.sampling.thresholds import steered
from tallyformer.core.answers import Answerer, Relabelled, first_forbidden
from tallyformer.core.budget import BudgetSpent, Meter, check_deadline
from tallyformer.core.words import Ids, Truths
from tallyformer.languages.language import Language
from tallyformer.trained.subjects import Subject

Answer = tuple[bool, ...]
"""The verdict, or whether each symbol and then the end may follow; none past a forbidden symbol."""

_WORDS = 700  # of each kind: a few thousand in all, as `learn` searches no more
_FEW_WORDS = 35  # with the rarer verdict, which are too few to breed varied ones from
_DEEP_SEARCH = 30_000  # short words that are then tried, which reaches length 9 for three symbols
_GENERATIONS = 6  # each may double a word's length
_FIRST_BATCH = 8  # words, so that a slow model shows before it has taken all the time
_FEWEST_WALKS, _MOST_WALKS = 20, 300  # each gives an answer for every prefix
_WALKED_SYMBOLS = 600_000  # read in all, as a walk asks anew at each step
_SLOW = 0.0005  # seconds a word, past which a model is given fewer walks
_GROWING = (Mutator.nested, Mutator.stretched, Mutator.stretched, Mutator.repeated)
"""Mutations that make a word longer, and often keep its verdict."""
_MISSING = (Mutator.edited, Mutator.edited, Mutator.gathered, Mutator.shuffled, Mutator.resized)
"""Mutations that often just change it."""


def answers(subject: Answerer, words: Sequence[Ids], stepwise: bool) -> list[dict[int, Answer]]:
    """Return each word's answers, by the length of the prefix. Only a whole word has a verdict."""
    if not stepwise:
        verdicts = subject.verdicts(words).tolist()
        return [{len(word): (verdict,)} for word, verdict in zip(words, verdicts, strict=True)]
    result: list[dict[int, Answer]] = [{} for _ in words]
    for numbers, rows in subject.chunks(words):
        allowed = subject.allowed(rows)
        symbols_read = first_forbidden(allowed, rows)
        for number, each, read in zip(numbers, allowed, symbols_read, strict=True):
            meant = each[: min(read, len(words[number])) + 1].tolist()
            result[number] = dict(enumerate(map(tuple, meant)))
    return result


class Evidence:
    """The words that a model has been asked about, and its answers."""

    def __init__(
        self,
        subject: Subject,
        within: Language | None,
        lengths: range,
        rng: np.random.Generator,
        meter: Meter,
    ) -> None:
        """Ask about a first set of words, or about as many as the meter leaves time for."""
        self.subject, self.within, self.rng = subject, within, rng
        self.width = len(subject.alphabet.symbols)
        self._within = within and Relabelled(within, subject.alphabet.symbols)
        is_stepwise = subject.predicts  # so it answers for prefixes, however short
        self.lengths = range(max(subject.shortest, 0 if is_stepwise else lengths[0]), lengths.stop)
        self.can_ask_freely = within is None and not (is_stepwise and subject.shortest)
        self.words: list[Ids] = []
        self.answers: list[dict[int, Answer]] = []
        self._seen: set[bytes] = set()
        self._seconds = 0.0
        with suppress(BudgetSpent):
            self.add(self._short(_WORDS), meter)
            if is_stepwise:
                self.add(self._walks(), meter)
            else:
                self._seek_both_verdicts(meter)

    @property
    def seconds_a_word(self) -> float:
        """How long the model has taken to answer."""
        return self._seconds / max(1, len(self.words))

    def add(self, words: Sequence[Ids], meter: Meter) -> None:
        """Ask about those of these words that are new, in growing batches while there is time."""
        new = {word.tobytes(): word for word in self._fair(words)}
        fresh = [word for key, word in new.items() if key not in self._seen]
        while fresh:
            size, start = _FIRST_BATCH + len(self.words) // 2, meter.seconds
            batch, fresh = fresh[:size], fresh[size:]
            self.answers += answers(self.subject, batch, self.subject.predicts)
            self.words += batch
            self._seen.update(word.tobytes() for word in batch)
            self._seconds += meter.seconds - start
            meter.spend()

    def prefixes(self) -> dict[Letters, Answer]:
        """Return all the answers, by prefix."""
        known: dict[Letters, Answer] = {}
        for word, given in zip(self.words, self.answers, strict=True):
            check_deadline()
            letters = tuple(word.tolist())
            known.update((letters[:length], answer) for length, answer in given.items())
        return known

    def faults(self, guessed: Sequence[dict[int, Answer] | list[Answer]]) -> list[int | None]:
        """Return, for each word, the length of the first prefix where the guess is wrong."""
        return [
            next((length for length, answer in given.items() if guess[length] != answer), None)
            for given, guess in zip(self.answers, guessed, strict=True)
        ]

    def disagreement(self, faults: Sequence[int | None]) -> float:
        """Return the share of words with a fault. Both verdicts weigh the same, however rare."""
        wrong = np.array([fault is not None for fault in faults])
        sides = self.accepted if not self.subject.predicts else np.zeros(len(wrong), bool)
        return float(np.mean([wrong[sides == side].mean() for side in np.unique(sides)]))

    @property
    def accepted(self) -> Truths:
        """By word, whether the model accepts it."""
        ends = zip(self.words, self.answers, strict=True)
        return np.array([given.get(len(word), (False,))[-1] for word, given in ends], bool)

    def _fair(self, words: Sequence[Ids]) -> list[Ids]:
        """Return those of the words that the model may be asked about."""
        words = [word for word in words if len(word) in self.lengths]
        if self._within is None:
            return words
        return list(itertools.compress(words, self._within.verdicts(words)))

    def _short(self, count: int) -> list[Ids]:
        """Return all words of the first few lengths, as far as they are at most so many."""
        sizes = itertools.accumulate(self.width**length for length in self.lengths)
        reach = sum(1 for _ in itertools.takewhile(lambda total: total <= count, sizes))
        return [word for length in self.lengths[:reach] for word in all_words(length, self.width)]

    def _patterned(self, count: int) -> list[Ids]:
        lengths = self.rng.choice(self.lengths, count)
        return [patterned(1, length, self.width, self.rng)[0] for length in lengths]

    def _walks(self) -> list[Ids]:
        """Return runs, motifs and random words, with another symbol for each that is forbidden."""
        longest = self.lengths[-1]
        count = max(_FEWEST_WALKS, min(_MOST_WALKS, 2 * _WALKED_SYMBOLS // (1 + longest**2)))
        if self.seconds_a_word > _SLOW:
            count = max(2, int(count * _SLOW / self.seconds_a_word))
        rows = patterned(count, longest, self.width, self.rng)
        rows[::4] = self.rng.integers(self.width, size=rows[::4].shape)
        ends = first_forbidden(self.subject.allowed(steered(self.subject, rows, self.rng)), rows)
        cuts = np.minimum(ends, self.rng.choice(self.lengths, count))
        return [row[:end] for row, end in zip([*rows, *rows], [*ends, *cuts], strict=True)]

    def _seek_both_verdicts(self, meter: Meter) -> None:
        """Ask about random words, then breed more of the rarer verdict, and edit those."""
        lengths = self.rng.choice(self.lengths, _WORDS // 2)
        uniform = [self.rng.integers(self.width, size=n).astype(np.int32) for n in lengths.tolist()]
        self.add(uniform, meter)
        self.add(self._patterned(_WORDS), meter)
        rare = bool(2 * self.accepted.sum() <= len(self.words))

        def of_rare_verdict(words: Sequence[Ids]) -> dict[bytes, Ids]:
            meter.spend()
            words = self._fair(words)
            kept = itertools.compress(words, self.subject.verdicts(words) == rare)
            return {word.tobytes(): word for word in kept}

        found = of_rare_verdict([*self._short(_WORDS), *self.words])
        if len(found) < _FEW_WORDS:
            self.add(self._short(_DEEP_SEARCH), meter)
            found |= of_rare_verdict(self._short(_DEEP_SEARCH))
        mutator = Mutator(self.width, self.rng)
        for _ in range(_GENERATIONS):
            if len(found) < _WORDS:
                found |= of_rare_verdict(mutator.offspring(list(found.values()), _WORDS, _GROWING))
        parents = list(found.values())
        self.add([parents[k] for k in self.rng.permutation(len(parents))[:_WORDS]], meter)
        self.add(mutator.offspring(parents, len(_MISSING) * _WORDS // 2, _MISSING), meter)

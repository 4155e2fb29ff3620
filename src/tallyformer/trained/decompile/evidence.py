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
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.words import Ids, Truths
from tallyformer.languages.language import Language
from tallyformer.trained.subjects import Subject

Answer = tuple[bool, ...]
"""The verdict, or whether each symbol and then the end may follow; none past a forbidden symbol."""

_WALKS = 300
_WALKED_SYMBOLS = 600_000  # a walk asks anew at each step
_WORDS = 700  # of each kind
_DEEP_SEARCH = 30_000  # short words, where few others are accepted
_GENERATIONS = 6
_SLOW = 0.0005  # seconds a word, past which a model is given fewer walks
_GROWING = (Mutator.nested, Mutator.stretched, Mutator.stretched, Mutator.repeated)
_MISSING = (Mutator.edited, Mutator.edited, Mutator.gathered, Mutator.shuffled, Mutator.resized)


def answers(subject: Answerer, words: Sequence[Ids], stepwise: bool) -> list[dict[int, Answer]]:
    """For each word, by the length of a prefix. A verdict is asked for only on the whole word."""
    if not stepwise:
        verdicts = subject.verdicts(words).tolist()
        return [{len(word): (verdict,)} for word, verdict in zip(words, verdicts, strict=True)]
    result: list[dict[int, Answer]] = [{} for _ in words]
    for numbers, rows in subject.chunks(words):
        allowed = subject.allowed(rows)
        for number, each, read in zip(
            numbers, allowed, first_forbidden(allowed, rows), strict=True
        ):
            meant = each[: min(read, len(words[number])) + 1].tolist()
            result[number] = dict(enumerate(map(tuple, meant)))
    return result


class Evidence:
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
            size, start = 8 + len(self.words) // 2, meter.seconds
            batch, fresh = fresh[:size], fresh[size:]
            self.answers += answers(self.subject, batch, self.subject.predicts)
            self.words += batch
            self._seen.update(word.tobytes() for word in batch)
            self._seconds += meter.seconds - start
            meter.spend()

    def prefixes(self) -> dict[Letters, Answer]:
        """All that is known, each prefix once."""
        known: dict[Letters, Answer] = {}
        for word, given in zip(self.words, self.answers, strict=True):
            letters = tuple(word.tolist())
            known.update((letters[:length], answer) for length, answer in given.items())
        return known

    def faults(self, guessed: Sequence[dict[int, Answer] | list[Answer]]) -> list[int | None]:
        """For each word, the length of the first prefix with another answer than the model's."""
        return [
            next((length for length, answer in given.items() if guess[length] != answer), None)
            for given, guess in zip(self.answers, guessed, strict=True)
        ]

    def disagreement(self, faults: Sequence[int | None]) -> float:
        """The share of words with a fault. The two verdicts weigh the same, however rare one is."""
        wrong = np.array([fault is not None for fault in faults])
        sides = self.accepted if not self.subject.predicts else np.zeros(len(wrong), bool)
        return float(np.mean([wrong[sides == side].mean() for side in np.unique(sides)]))

    @property
    def accepted(self) -> Truths:
        ends = zip(self.words, self.answers, strict=True)
        return np.array([given.get(len(word), (False,))[-1] for word, given in ends], bool)

    def _fair(self, words: Sequence[Ids]) -> list[Ids]:
        words = [word for word in words if len(word) in self.lengths]
        return (
            list(itertools.compress(words, self._within.verdicts(words))) if self._within else words
        )

    def _short(self, count: int) -> list[Ids]:
        sizes = itertools.accumulate(self.width**length for length in self.lengths)
        reach = sum(1 for _ in itertools.takewhile(lambda total: total <= count, sizes))
        return [word for length in self.lengths[:reach] for word in all_words(length, self.width)]

    def _patterned(self, count: int) -> list[Ids]:
        lengths = self.rng.choice(self.lengths, count)
        return [patterned(1, length, self.width, self.rng)[0] for length in lengths]

    def _walks(self) -> list[Ids]:
        """Runs and motifs, in which each symbol that the model forbids gives way to another."""
        longest = self.lengths[-1]
        count = max(20, min(_WALKS, 2 * _WALKED_SYMBOLS // (1 + longest**2)))
        if self.seconds_a_word > _SLOW:
            count = max(2, int(count * _SLOW / self.seconds_a_word))
        rows = patterned(count, longest, self.width, self.rng)
        rows[::4] = self.rng.integers(self.width, size=rows[::4].shape)
        ends = first_forbidden(self.subject.allowed(steered(self.subject, rows, self.rng)), rows)
        cuts = np.minimum(ends, self.rng.choice(self.lengths, count))
        return [
            row[:end] for lengths in (ends, cuts) for row, end in zip(rows, lengths, strict=True)
        ]

    def _seek_both_verdicts(self, meter: Meter) -> None:
        """Words with the rarer verdict are bred from short ones, then edited into near misses."""
        lengths = self.rng.choice(self.lengths, _WORDS // 2)
        self.add(
            [self.rng.integers(self.width, size=n).astype(np.int32) for n in lengths.tolist()],
            meter,
        )
        self.add(self._patterned(_WORDS), meter)
        rare = bool(2 * self.accepted.sum() <= len(self.words))

        def of_rare_verdict(words: Sequence[Ids]) -> dict[bytes, Ids]:
            meter.spend()
            words = self._fair(words)
            kept = itertools.compress(words, self.subject.verdicts(words) == rare)
            return {word.tobytes(): word for word in kept}

        found = of_rare_verdict([*self._short(_WORDS), *self.words])
        if len(found) < _WORDS // 20:
            self.add(self._short(_DEEP_SEARCH), meter)
            found |= of_rare_verdict(self._short(_DEEP_SEARCH))
        mutator = Mutator(self.width, self.rng)
        for _ in range(_GENERATIONS):
            if len(found) < _WORDS:
                found |= of_rare_verdict(mutator.offspring(list(found.values()), _WORDS, _GROWING))
        parents = list(found.values())
        self.add([parents[k] for k in self.rng.permutation(len(parents))[:_WORDS]], meter)
        self.add(mutator.offspring(parents, len(_MISSING) * _WORDS // 2, _MISSING), meter)

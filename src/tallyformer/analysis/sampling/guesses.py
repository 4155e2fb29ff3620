"""Members of a language that only a function knows: from its own `members`, or by luck."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.analysis.sampling.sources import random_word
from tallyformer.analysis.sampling.thresholds import extreme_words
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.words import Ids, Lengths
from tallyformer.languages.function import Function

_WORDS, _SYMBOLS = 4000, 1_000_000  # at most, in one search: a few tenths of a second
_GENERATIONS = 8  # of varying members, in each of which a length may double
_VARYING = Mutator.stretched, Mutator.nested, Mutator.repeated, Mutator.spliced, Mutator.edited
_TRIES = 3  # random words for each member that is wanted, before a known one is used again
_FEW = 0.01  # of the random words; below this, most members are variations of a few
_ADVICE = "give members=, a function from a length and a random.Random to a member of that length"


class Guesses:
    """This draws members. Without `members`, it tries random words, and varies what it finds."""

    def __init__(self, function: Function, lengths: range, rng: np.random.Generator) -> None:
        self._function, self._range, self._rng = function, lengths, rng
        self._random = Random(int(rng.integers(2**63)))
        self._found: dict[int, list[Ids]] = defaultdict(list)  # by length, the newest last
        tried = _spread(lengths, rng)
        self._guess(tried)
        if function.members is None:
            self._keep_members(extreme_words(function, tried, rng))
            mutator = Mutator(len(function.alphabet.symbols), rng, lengths)
            for _ in range(_GENERATIONS):
                parents = {x.tobytes(): x for x in itertools.chain(*self._found.values())}
                self._keep_members(
                    mutator.offspring([*parents.values()], len(tried) // 4, _VARYING)
                )
        self.lengths: Lengths = np.array(sorted(self._found), np.int64)
        """Those at which a member was found."""

    def draw(self, lengths: Lengths) -> list[Ids]:
        """Return a member of each of these lengths: a new one, or else one that is known."""
        known = {length: len(words) for length, words in self._found.items()}
        self._guess(lengths if self._function.members else lengths.repeat(_TRIES))
        words = []
        for length in lengths.tolist():
            own = self._found[length]
            words.append(own.pop() if len(own) > known[length] else self._random.choice(own))
        return words

    def _guess(self, lengths: Lengths) -> None:
        function, width = self._function, len(self._function.alphabet.symbols)
        if function.members is None:
            self._keep_members([random_word(width, n, self._rng) for n in lengths.tolist()])
            return
        for length in lengths.tolist():
            if (word := function.member(length, self._random)) is not None:
                self._keep(word)

    def _keep_members(self, words: Sequence[Ids]) -> None:
        words = [word.astype(np.int32) for word in words if len(word) in self._range]
        for word in itertools.compress(words, self._function.verdicts(words)):
            self._keep(word)

    def _keep(self, word: Ids) -> None:
        if len(word) in self._range:
            self._found[len(word)].append(word)


def require_luck(language: object, lengths: range) -> None:
    """Refuse a function without `members` if no random word is a member, and warn if few are."""
    if not isinstance(language, Function) or language.members is not None:
        return
    rng, width = np.random.default_rng(0), len(language.alphabet.symbols)
    tried = _spread(lengths, rng)
    found = language.verdicts([rng.integers(width, size=n, dtype=np.int32) for n in tried])
    is_long = tried >= (middle := lengths[len(lengths) // 2])
    if not found.any():
        raise TallyformerError(
            f"none of {len(tried):,} random words of length {lengths[0]} to {lengths[-1]} is a "
            f"member; {_ADVICE}"
        )
    if found[is_long].mean() < _FEW:
        warn(
            f"{found[is_long].sum():,} of {is_long.sum():,} random words of length {middle} "
            f"to {lengths[-1]} are members, so long members will be few and alike; {_ADVICE}"
        )


def _spread(lengths: range, rng: np.random.Generator) -> Lengths:
    """Return the lengths of the words for one search, each about as often."""
    count = min(_WORDS, 1 + 2 * _SYMBOLS // (lengths.start + lengths.stop))
    return np.resize(rng.permutation(np.array(lengths)), count)

"""A language that a Python function decides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from random import Random
from typing import Any

import numpy as np

from tallyformer.core.answers import Answerer
from tallyformer.core.budget import under_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Ids, Truths, Word

Drawer = Callable[[int, Random], Word | None]
"""From a length and a source of chance, it gives a member, or None if there is none."""

_SHOWN = 60  # characters of a word or of an answer, in a message


class Function(Answerer):
    """This asks a function from a word to a Boolean. ``members`` may draw members for it.

    The word is text, with spaces between its symbols unless each is one character.
    """

    alphabet: Alphabet

    def __init__(
        self, function: Callable[[str], Any], symbols: Sequence[str], members: Drawer | None = None
    ) -> None:
        if not symbols:
            raise TallyformerError('a function does not name its symbols; give alphabet="ab"')
        self.function, self.members, self.alphabet = function, members, Alphabet(tuple(symbols))
        self._names = np.array(self.alphabet.symbols, object)

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return np.array(list(map(under_deadline(self._verdict), words)), bool)

    def member(self, length: int, rng: Random) -> Ids | None:
        """Return what ``members`` draws for this length, and refuse a word that is no member."""
        assert self.members is not None
        try:
            word = self.members(length, rng)
            ids = None if word is None else self.alphabet.encode(word)
        except Exception as error:
            raise TallyformerError(f"members({length}, rng) failed: {error!r}") from error
        if ids is not None and not self._verdict(ids):
            raise self._fault(ids, "gave False, but `members` drew it")
        return ids

    def _text(self, word: Ids) -> str:
        return ("" if self.alphabet.by_character else " ").join(self._names[word])

    def _verdict(self, word: Ids) -> bool:
        try:
            answer = self.function(self._text(word))
        except Exception as error:
            raise self._fault(word, f"raised {error!r}") from error
        plain = answer.item() if getattr(answer, "ndim", None) == 0 else answer
        if not isinstance(plain, Real) or plain not in (0, 1):
            raise self._fault(word, f"gave {answer!r:.{_SHOWN}}, not True or False")
        return bool(plain)

    def _fault(self, word: Ids, what: str) -> TallyformerError:
        text = self._text(word) or "ε"
        shown = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}… ({len(word):,} symbols)"
        return TallyformerError(f"on the word {shown} the function {what}")

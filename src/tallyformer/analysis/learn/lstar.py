"""An automaton from questions, by Angluin's L* with Rivest and Schapire's use of counterexamples.

Two prefixes are one state while the answers agree after each of some suffixes. A word on which the
resulting machine is wrong yields one more suffix, which tells two of its states apart.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tallyformer.core.budget import check_deadline
from tallyformer.languages.automaton import Moves

Letters = tuple[int, ...]
Answer = TypeVar("Answer", bound=Hashable)


@dataclass(frozen=True)
class Hypothesis(Generic[Answer]):
    """An automaton with an answer in each state."""

    moves: Moves
    answers: list[Answer]
    prefixes: list[Letters]
    """For each state, a word that leads to it."""

    def path(self, word: Sequence[int]) -> list[int]:
        """Return the state after each prefix, the empty one first."""
        check_deadline()
        states = [0]
        for symbol in word:
            states.append(self.moves[states[-1]][symbol])
        return states


class ObservationTable(Generic[Answer]):
    """The answers after some prefixes and suffixes. ``ask`` gives those of a list of words."""

    def __init__(self, ask: Callable[[list[Letters]], list[Answer]], symbols: int) -> None:
        self._ask, self._symbols = ask, range(symbols)
        self._known: dict[Letters, Answer] = {}
        self._prefixes: list[Letters] = [()]
        self._suffixes: list[Letters] = [()]

    def hypothesis(self, most_states: int) -> Hypothesis[Answer] | None:
        """Return the automaton that the table implies, or None if that has more states."""
        prefixes, moves = self._prefixes, Moves()
        states = {row: state for state, row in enumerate(self._rows(prefixes))}
        while len(moves) < len(prefixes) <= most_states:
            onward = [(*prefix, a) for prefix in prefixes[len(moves) :] for a in self._symbols]
            targets = []
            for prefix, row in zip(onward, self._rows(onward), strict=True):
                targets.append(states.setdefault(row, len(prefixes)))
                if targets[-1] == len(prefixes):
                    prefixes.append(prefix)
            width = len(self._symbols)
            moves += [targets[start : start + width] for start in range(0, len(targets), width)]
        if len(prefixes) > most_states:
            return None
        return Hypothesis(moves, self._answers(prefixes), list(prefixes))

    def refute(self, hypothesis: Hypothesis[Answer], word: Letters) -> bool:
        """Add a suffix from a word with the wrong answer, and return whether it gave one.

        Replace ever more of the word's start by its state's own prefix. The answer goes from the
        true one to the hypothesis's, and where it changes, the rest of the word is the new suffix.
        """
        path = hypothesis.path(word)
        answers = self._answers([hypothesis.prefixes[q] + word[k:] for k, q in enumerate(path)])
        changes = [k for k in range(1, len(path)) if answers[k] != answers[k - 1]]
        self._suffixes += [word[k:] for k in changes[-1:]]
        return bool(changes)

    def _rows(self, prefixes: Sequence[Letters]) -> list[tuple[Answer, ...]]:
        self._answers([prefix + suffix for prefix in prefixes for suffix in self._suffixes])
        return [tuple(self._known[prefix + each] for each in self._suffixes) for prefix in prefixes]

    def _answers(self, words: Sequence[Letters]) -> list[Answer]:
        if new := [word for word in dict.fromkeys(words) if word not in self._known]:
            self._known.update(zip(new, self._ask(new), strict=True))
        return [self._known[word] for word in words]

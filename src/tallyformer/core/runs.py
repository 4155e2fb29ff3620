"""Words in run-length form, so that one of a billion symbols is a few numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Alphabet, Ids

_WHOLE = 150  # symbols, up to which a word is shown as it is
_WORTH_FOLDING = 8  # symbols in a run


class Run(NamedTuple):
    """A *motif* is a short word, here by the numbers of its symbols. A run repeats it."""

    motif: tuple[int, ...]
    repeats: int


@dataclass(frozen=True)
class Runs:
    """A word as some runs, one after the other."""

    runs: tuple[Run, ...]

    @staticmethod
    def of(runs: Iterable[tuple[Sequence[int], int]]) -> Runs:
        """Return the word of these motifs and repeats, with equal neighbours joined."""
        plain = []
        for motif, repeats in runs:
            if len(set(motif)) == 1:
                plain.append(Run((motif[0],), len(motif) * repeats))
            elif repeats == 1:
                plain += [Run((symbol,), 1) for symbol in motif]
            elif motif:
                plain.append(Run(tuple(motif), repeats))
        groups = groupby((run for run in plain if run.repeats), lambda run: run.motif)
        return Runs(tuple(Run(motif, sum(x.repeats for x in own)) for motif, own in groups))

    @staticmethod
    def spelling(word: Ids) -> Runs:
        """Return a word that is given symbol by symbol."""
        return Runs.of([(word.tolist(), 1)])

    def __len__(self) -> int:
        return sum(len(motif) * repeats for motif, repeats in self.runs)

    def __add__(self, other: Runs) -> Runs:
        return Runs.of(self.runs + other.runs)

    @property
    def changes(self) -> int:
        """Return about how often one symbol gives way to another."""
        return sum(len(motif) * repeats if len(motif) > 1 else 1 for motif, repeats in self.runs)

    def ids(self) -> Ids:
        parts = [np.tile(np.array(motif, np.int32), repeats) for motif, repeats in self.runs]
        return np.concatenate([np.zeros(0, np.int32), *parts])

    def prefix(self, length: int) -> Runs:
        """Return the first so many symbols."""
        runs = []
        for motif, repeats in self.runs:
            whole = min(repeats, length // len(motif))
            runs.append((motif, whole))
            length -= whole * len(motif)
            if whole < repeats:
                runs.append((motif[:length], 1))
                break
        return Runs.of(runs)

    def whole(self, alphabet: Alphabet) -> str:
        """Return every symbol, as text that every command reads."""
        if len(self) <= _WHOLE:
            return alphabet.join([alphabet.symbols[k] for k in self.ids()])
        joint = "" if alphabet.by_character else " "
        motifs = ("".join(alphabet.symbols[k] + joint for k in run.motif) for run in self.runs)
        text = "".join(motif * run.repeats for motif, run in zip(motifs, self.runs, strict=True))
        return text.rstrip()

    def shortened(self, alphabet: Alphabet, whole_to: int = _WHOLE) -> str:
        """Return the word for people: a long one as in ``(×610 )×377``, or ``⟨ab⟩×500 a``."""
        if len(self) <= whole_to:
            return self.whole(alphabet) or "ε"
        parts = []
        for is_long, runs in groupby(self.runs, lambda x: len(Runs((x,))) >= _WORTH_FOLDING):
            if not is_long:
                parts.append(alphabet.join([alphabet.symbols[k] for k in Runs((*runs,)).ids()]))
                continue
            for motif, repeats in runs:
                text = alphabet.join([alphabet.symbols[k] for k in motif])
                parts.append(f"{text}×{repeats}" if len(motif) == 1 else f"⟨{text}⟩×{repeats}")
        return " ".join(parts)

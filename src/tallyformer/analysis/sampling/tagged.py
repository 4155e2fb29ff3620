"""Words for a program with `output` lines, chosen so that they end with each label about as often.

All words are its members, but random ones may never reach some label, such as "balanced".
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from tallyformer.analysis.counters.system import nodes_for_here
from tallyformer.analysis.sampling.members import graph_of, size_of
from tallyformer.analysis.sampling.paths import Paths
from tallyformer.analysis.sampling.sources import random_word
from tallyformer.core.limits import MAX_LISTED_LABELS, MAX_LISTED_NODES
from tallyformer.core.words import Ids, Lengths
from tallyformer.temporal.program import Program
from tallyformer.temporal.side_by_side import Stepper

_EFFORT = 0.05  # of what the limits allow for listing states; a partial list is not used
_TRIES = 4  # random words, of which the one with the rarest label is kept


class Tagged:
    """This draws words for a tagger, and counts the labels that they end with."""

    def __init__(self, program: Program, lengths: range, rng: np.random.Generator) -> None:
        self.lengths, longest = np.array(lengths), lengths[-1]
        formulas = list((program.outputs or {}).values())
        self._stepper, self._rng = Stepper(program, formulas, longest), rng
        self._seen: Counter[int] = Counter()
        self._paths: dict[int, Paths] = {}
        size = size_of(program) + nodes_for_here(program)
        if len(formulas) <= MAX_LISTED_LABELS and size <= MAX_LISTED_NODES:
            for label, formula in enumerate(formulas):
                ending = Program(formula, alphabet=program.alphabet.symbols)
                graph = graph_of(ending, longest, _EFFORT / min(len(formulas), 4))
                if graph.complete:  # a part of the states gives words that start alike
                    self._paths[label] = Paths(graph, True, longest)

    def draw(self, lengths: Lengths) -> list[Ids]:
        """Draw, for each length, a word with the rarest label among random words and paths."""
        rng, width = self._rng, self._stepper.width
        guesses = [random_word(width, length, rng) for length in lengths.repeat(_TRIES).tolist()]
        offers: list[dict[int, Ids]] = [{} for _ in lengths]
        for number, rows in enumerate(self._stepper.answers_along(guesses)):
            label = int(np.unpackbits(rows[-1]).argmax())
            offers[number // _TRIES].setdefault(label, guesses[number])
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

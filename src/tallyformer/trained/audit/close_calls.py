"""Seeking a failure near the words on which a model was right by the smallest margin.

Each generation varies the closest calls so far. A rare failure is often a few steps from them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.core.words import Ids, Lengths
from tallyformer.trained.comparison import Comparison
from tallyformer.transformer.weights import Array

_GENERATIONS = 24  # enough small steps to move a margin a long way
_PARENTS = 16  # few, so that most of the effort goes into the very closest calls
_MIX = (Mutator.edited, Mutator.repeated, Mutator.spliced)


def close_calls(
    judge: Comparison, words: Sequence[Ids], margins: Array, effort: int
) -> tuple[list[Ids], Lengths]:
    """Return new words with their faults, up to the first generation that has one.

    ``words`` have been tested, with these margins. The new ones have about ``effort`` symbols.
    """
    source, mutator = judge.words, judge.words.mutator
    known, seen = list(words), {word.tobytes() for word in words}
    faults, count = np.zeros(0, np.int64), 1 + effort // (_GENERATIONS * source.lengths.stop)
    for _ in range(_GENERATIONS):
        parents = [known[k] for k in np.argsort(margins)[:_PARENTS] if np.isfinite(margins[k])]
        if not parents or (faults >= 0).any():
            break
        varied = [mutator.shortened(w, w) for w in mutator.offspring(parents, count, _MIX)]
        distinct = {word.tobytes(): word for word in source.mended(varied)}
        new = [word for key, word in distinct.items() if key not in seen]
        new = source.fair([word for word in new if len(word) in source.lengths])
        new_faults, new_margins = judge.judged(new)
        known += new
        seen.update(distinct)
        faults, margins = np.append(faults, new_faults), np.append(margins, new_margins)
    return known[len(words) :], faults

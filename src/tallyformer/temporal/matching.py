"""Counts with `here`, in time that does not grow with the alphabet.

What such a count adds for position j depends on the symbol s where it is taken, but only through
which of a few symbols up to j equal s. So its body is evaluated in a few rows: row 0 supposes that
s is none of them, and each other row that it is one. The count is the sum of row 0, corrected at
the positions where s is the symbol that another row supposes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.words import Ids


class HereCounts:
    def __init__(
        self, ids: Ids, words: NDArray[np.int64], earlier: Mapping[int, Ids], size: int
    ) -> None:
        """Prepare for one stretch of positions, with these symbols from an alphabet of this size.

        ``words`` gives each position's word, where word 0 is the one that began in an earlier
        stretch. ``earlier[d]`` gives the symbol d positions back, or -1 before the word starts.
        """
        self.ids, self.words, self.earlier, self.size = ids, words, earlier, size
        self.supposed = np.array([*earlier.values()])  # [row - 1, position]
        self.is_new = self.supposed >= 0  # two rows that suppose one symbol correct only once
        for row in range(1, len(earlier)):
            self.is_new[row] &= (self.supposed[:row] != self.supposed[row]).all(axis=0)

        def rank(symbols: Ids, positions: NDArray[np.int64] | int) -> NDArray[np.int64]:
            return np.asarray((words * (size + 1) + symbols + 1) * len(ids) + positions)

        # Sorted by word, symbol and position, the corrections that one position needs are a run.
        ranks = rank(self.supposed, np.arange(len(ids))).ravel()
        self.order = np.argsort(ranks)
        self.first = np.searchsorted(ranks[self.order], rank(ids, 0))
        self.stop = np.searchsorted(ranks[self.order], rank(ids, np.arange(len(ids))), "right")

    def rows(self, distance: int) -> NDArray[np.bool_]:
        """Return the value of ``prev(here, distance)`` in each row."""
        matches = (self.supposed == self.earlier[distance]) & (self.supposed >= 0)
        return np.vstack([np.zeros(len(self.ids), bool), matches])

    def corrections(self, holds: NDArray[np.bool_], before: Any) -> tuple[NDArray[np.int64], Any]:
        """Return what to add to row 0's count at each position, and what the next stretch needs.

        ``holds`` is the count's body, as [row, position]. The second result has the corrections so
        far of the stretch's last word, by symbol. The next call gets it as ``before``.
        """
        changes = np.where(self.is_new, holds[1:].astype(np.int64) - holds[0], 0)
        sums = np.append(0, np.cumsum(changes.ravel()[self.order]))
        before = np.zeros(self.size, np.int64) if before is None else before
        carried = np.where(self.words == 0, before[self.ids], 0)
        after = before.copy() if self.words[-1] == 0 else np.zeros_like(before)
        last = self.is_new & (self.words == self.words[-1])
        np.add.at(after, self.supposed[last], changes[last])
        return sums[self.stop] - sums[self.first] + carried, after

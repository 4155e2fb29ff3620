"""The simple forms that a head's scores can have, and fitting one to a real head.

Each form sorts the pairs of a query and a key into *cells*, and gives one score to each cell.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, assert_never

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.transformer.weights import Array, Greedy

Form = Literal["unused", "uniform", "symbols", "distance", "positions", "match", "general"]

FURTHEST = 8
"""Keys that are further back than this share a cell, as do those further ahead."""
OFFSETS = range(-FURTHEST - 1, FURTHEST + 2)
"""How far back the keys of each cell by distance are. One more is for a distant first place."""
_MOST_PAIRED = 16  # tokens; a table by two of more would hold too much to be called simple
_ROUNDS = 25  # of fitting, after which the weights hardly move


@dataclass(frozen=True)
class Cells:
    """One way to sort the pairs. ``number`` is a modulus, or how far before the key a match is."""

    by: Literal[
        "nothing",
        "key",
        "both symbols",
        "distance",
        "query and distance",
        "remainders",
        "places",
        "match",
    ]
    shape: tuple[int, ...]
    number: int = 0
    alias: tuple[int, int] | None = None
    """The start token, and the separator that it matches."""

    @property
    def form(self) -> Form:
        match self.by:
            case "nothing":
                return "uniform"
            case "key" | "both symbols":
                return "symbols"
            case "query and distance":
                return "distance"
            case "remainders" | "places":
                return "positions"
        return self.by

    def of(self, tokens: Ids) -> Lengths:
        """Return the cell of each pair, as [word, query, key], or with one row for all words."""
        keys = np.arange(tokens.shape[1])[None, None]
        queries, is_first = keys.swapaxes(1, 2), keys == 0
        match self.by:
            case "nothing":
                return 0 * (queries + keys)
            case "key":
                return tokens[:, None] + 0 * queries
            case "both symbols":
                return tokens[:, :, None] * self.shape[1] + tokens[:, None] + 0 * queries
            case "distance" | "query and distance":
                back = np.clip(queries - keys, OFFSETS[0], OFFSETS[-1])
                cells = back - OFFSETS[0] + (is_first & (back > FURTHEST))
                rows = 0 if self.by == "distance" else tokens[:, :, None]
                return np.asarray(rows * self.shape[-1] + cells)
            case "remainders":
                remainders = np.where(is_first, self.number, keys % self.number)
                return queries % self.number * self.shape[1] + remainders
            case "places":
                return queries * self.shape[1] + keys
            case "match":
                start, separator = self.alias or (-1, -1)
                own = np.where(tokens == start, separator, tokens)
                before = np.pad(own, ((0, 0), (self.number, 0)), constant_values=-1)
                matches = before[:, None, : own.shape[1]] == own[:, :, None]
                return np.asarray(np.where(is_first, 2, matches), np.int64)
        assert_never(self.by)


def simplest_first(reading: Conventions, tokens: int, places: int) -> list[Cells]:
    """Return every way to sort the pairs, for a model with so many tokens."""
    rule, bos = reading.rule, reading.bos
    alias = (bos, rule.separator) if isinstance(rule, Greedy) and bos is not None else None
    ways = [
        Cells("nothing", (1,)),
        Cells("key", (tokens,)),
        Cells("both symbols", (tokens, tokens)),
        Cells("distance", (len(OFFSETS) + 1,)),
        Cells("query and distance", (tokens, len(OFFSETS) + 1)),
        *(Cells("match", (3,), distance, alias) for distance in (1, 0, 2)),
        *(Cells("remainders", (modulus, modulus + 1), modulus) for modulus in range(2, 7)),
        Cells("places", (places, places)),
    ]
    paired = ("both symbols", "query and distance")
    return [cells for cells in ways if cells.by not in paired or tokens <= _MOST_PAIRED]


class Attended(NamedTuple):
    """What a real head did on some words."""

    tokens: Ids
    weights: Array  # [word, query, key]
    pairs: Truths
    """[word, query, key]: whether the query matters, and sees the key."""


@dataclass(frozen=True, eq=False)
class Table:
    cells: Cells
    scores: Array
    """One for each cell, as a flat array."""
    seen: Truths
    """Whether any pair was in each cell."""
    fit: float
    """1 if it gives the real weights, and 0 if it is no nearer to them than uniform ones are."""

    @property
    def counts(self) -> bool:
        """Whether the head takes a mean over the word in which order plays no part."""
        return self.cells.form in ("uniform", "symbols")


def fitted(cells: Cells, attended: Attended) -> Table:
    """Return the scores whose weights are nearest to the real ones, by iterative scaling.

    Each round moves a cell's score by the logarithm of the weight that the real head gave it, over
    the weight that the table gives it. Fitting weights, and not scores, ignores the keys that the
    head ignores, and leaves each query the free offset that softmax does not see.
    """
    (tokens, weights, pairs), size = attended, int(np.prod(cells.shape))
    all_cells = np.broadcast_to(cells.of(tokens), pairs.shape)[pairs]
    real_weights, keys = weights[pairs].astype(float), pairs.sum(axis=2)
    keys = keys[keys > 0]  # how many each query has
    pairs_of = np.repeat(np.arange(len(keys)), keys) * size + all_cells
    distinct, counts = np.unique(pairs_of, return_counts=True)
    query, cell = np.divmod(distinct, size)
    wanted = np.bincount(all_cells, real_weights, size) + 1e-9
    seen, scores = np.bincount(cell, minlength=size) > 0, np.zeros(size)
    for _ in range(_ROUNDS):
        totals = np.bincount(query, own := counts * np.exp(scores)[cell])
        scores += np.log(wanted / (np.bincount(cell, own / totals[query], size) + 1e-9))
    totals = np.bincount(query, counts * np.exp(scores)[cell])
    entropy = -real_weights @ np.log(real_weights + 1e-30)
    divergence = np.log(totals).sum() - wanted @ scores - entropy
    of_uniform = np.log(keys).sum() - entropy
    return Table(cells, scores, seen, float(1 - divergence / max(of_uniform, 1e-3)))

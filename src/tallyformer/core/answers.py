"""What a program or a model says after a prefix."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_VERDICT = "this has `output` lines, so it gives labels and no verdict; use `prefixes`"


class Next(NamedTuple):
    """A language model's answer: the symbols that may follow, and whether the word may end."""

    symbols: tuple[str, ...]
    end: bool

    def as_json(self) -> dict[str, object]:
        """As FLaRe writes it."""
        return {"s": " ".join(self.symbols), "e": self.end}


Answer = bool | Next | str
"""A recogniser's verdict, what a language model allows, or a tagger's label."""


def allowed_next(symbols: Sequence[str], allowed: NDArray[np.bool_]) -> list[Answer]:
    """From a row for each prefix, with a column for each symbol and a last for the end."""
    return [Next(tuple(compress(symbols, row)), row[-1]) for row in allowed.tolist()]


def first_labels(labels: Sequence[str], scores: NDArray[Any]) -> list[Answer]:
    """From a row for each prefix: the first label whose column is highest."""
    return [labels[first] for first in scores.argmax(axis=1).tolist()]

"""Recognising heads that choose places by what they hold, in rotary pairs that stand still.

A query here depends on the token alone. A key is computed, so what it must be is left to guards:
numbers that are 0 at every place, or else the plan is abandoned.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyformer.core.limits import MAX_WORD_LENGTH
from tallyformer.runtime.heads import DECISIVE, Head, Latest, Matching, Uniform, turns
from tallyformer.runtime.instructions import Attend, Lookup
from tallyformer.runtime.scalars import Computed, Scalar, Scalars, is_zero
from tallyformer.transformer.weights import Array, Attention

_MOST_DIGITS = 20  # of a symbol's number; the loop keeps a sum for each number


class Recognised(NamedTuple):
    head: Head
    guides: tuple[Scalar, ...] = ()  # what it reads beside its values
    zeros: tuple[Scalar, ...] = ()


class ContentHead:
    def __init__(self, scalars: Scalars, symbols: int, bos: int) -> None:
        self.scalars, self.symbols, self.bos = scalars, symbols, bos
        self.is_symbol = scalars.table((np.arange(scalars.table_size) != bos).astype(scalars.dtype))

    def recognise(
        self, layer: Attention, query: Sequence[Scalar], key: Sequence[Scalar]
    ) -> Recognised | None:
        live = [k for k in range(len(query)) if not (is_zero(query[k]) and is_zero(key[k]))]
        half = len(query) // 2
        still = np.ones(half, bool) if layer.rotary is None else ~turns(layer.rotary)
        if not all(k < half and still[k] for k in live):
            return None
        first = int(still.argmax())
        columns = range(first, live[-1] + 1 + (live[-1] + 1 - first) % 2)
        weights = []  # of each column of the key, for each symbol
        for asked in (query[k] for k in columns):
            if isinstance(asked, Computed):
                return None
            weights.append(self.scalars.entries(asked)[: self.symbols] / math.sqrt(len(query)))
        offered = [key[k] for k in columns]
        return self._matching(weights, offered) or self._latest(weights, offered, first)

    def _matching(self, weights: list[Array], key: list[Scalar]) -> Recognised | None:
        """Recognise a head that looks for matching digits.

        Two columns for each digit. A key has 1 in one of them, and a query penalises one.
        """
        scalars, digits = self.scalars, range(len(key) // 2)
        penalised, ignored = np.array(weights) <= -DECISIVE, np.array(weights) == 0
        is_one, is_zero = penalised[::2] & ignored[1::2], ignored[::2] & penalised[1::2]
        if not (is_one | is_zero).all() or len(digits) > _MOST_DIGITS:
            return None
        asked = np.zeros(scalars.table_size, scalars.dtype)
        asked[: self.symbols] = 2 ** np.array(digits) @ is_one
        offered = scalars.sum([(2.0**k, key[2 * k + 1]) for k in digits])
        zeros = []
        for was_zero, was_one in zip(key[::2], key[1::2], strict=True):
            zeros.append(scalars.multiply(was_zero, was_one))
            zeros.append(scalars.sum([(1.0, was_zero), (1.0, was_one), (-1.0, self.is_symbol)]))
        return Recognised(Matching(2 ** len(digits)), (scalars.table(asked), offered), tuple(zeros))

    def _latest(self, weights: list[Array], key: list[Scalar], first: int) -> Recognised | None:
        """Recognise `latest`: a steep penalty on 1/(place + 1), and a greater one on a bit."""
        if len(key) != 2 or not self._is_reciprocal(key[0]):
            return None
        (on_place, on_skip), skip = weights, key[1]
        least_gap = -on_place / (MAX_WORD_LENGTH * (MAX_WORD_LENGTH + 1.0))
        if not ((least_gap >= DECISIVE) & (on_skip <= 2 * on_place)).all():
            return None
        less_one = self.scalars.sum([(1.0, skip), (-1.0, self.is_symbol)])
        is_bit = self.scalars.multiply(skip, less_one)
        return Recognised(Latest(first + 1), (skip,), (is_bit,))

    def _is_reciprocal(self, x: Scalar) -> bool:
        """Return whether it is the mean so far of what is 1 at BOS and 0 at every symbol."""
        instructions = list(self.scalars.numbers)
        if not isinstance(x, Computed) or x.scale != 1:
            return False
        match instructions[x.number]:
            case Attend(Uniform(), value) if isinstance(lookup := instructions[value], Lookup):
                return lookup.table[self.bos] == 1 and not lookup.table[: self.symbols].any()
        return False

"""Heads that tell positions by RoPE, and how long their float32 angles stay good enough.

Write a rotary pair as a complex number. A query q at place t and a key 1 at place j score
Re(q · e^(iω(t − j))). Each head here decides by the *sign* of such scores against a rival that
scores exactly 0, with a gain so large that the loser's softmax weight is exactly 0.
"""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

from tallyformer.compiler.channels import HalfTurn
from tallyformer.compiler.matrices import STILL
from tallyformer.temporal.gates import Previous

_DIGITS = 16  # periods 4, 16, …, 4¹⁶ = 2³²
_GAIN = 2**22  # makes an eighth of the least margin over 2,048, so that the loser gets no weight


@dataclass(frozen=True)
class Scores:
    """By period: the query at every symbol, the key at every symbol, and the key at BOS."""

    purpose: str
    query: dict[float, complex]
    key: dict[float, float]
    bos_key: dict[float, float]
    margin: float  # no score that matters is nearer to 0 than this, before the gain

    def longest(self, significant_bits: int) -> int:
        """Return the highest place at which rounding moves no score by over 7/8 of the margin."""
        turning = [period for period in self.query if period != STILL]
        rounding = len(turning) * (5.6 * 2.0 ** -min(significant_bits, 24) + 2.0**-17)
        drift = sum(5 * 2.0**-24 * math.tau / period for period in turning)
        return math.floor((7 / 8 * self.margin - rounding) / drift)


def gain(head_dim: int) -> float:
    """Return a power of two that makes 1/8 of the smallest margin over 2,048, after 1/√head_dim."""
    return float(_GAIN << ((head_dim - 1).bit_length() + 1) // 2)


def scores(gate: HalfTurn | Previous) -> Scores:
    if isinstance(gate, HalfTurn):
        # BOS scores the cosine of the angle from the middle of the half turn; symbols score 0.
        middle = gate.first + (math.ceil(gate.modulus / 2) - 1) / 2 + 1  # places start at BOS
        margin = math.sin(math.pi / gate.modulus / (1 + gate.modulus % 2))
        purpose = f"BOS on half {gate.first} of {gate.modulus}, else the mean so far,"
        query = {float(gate.modulus): _turned(-middle / gate.modulus)}
        return Scores(purpose, query, {}, {gate.modulus: 1}, margin)
    # At the distance wanted every pair scores 1. At any other, the lowest nonzero base-4 digit of
    # the difference makes its pair score at most 0. Less 15½, that is +½ and at most −½; BOS, at
    # 0, wins just where the word is too short, and there every stored bit is false.
    periods = [4.0**digit for digit in range(1, _DIGITS + 1)]
    query = {period: _turned(-gate.distance / period) for period in periods}
    key = dict.fromkeys(periods, 1.0)
    purpose = f"the value {gate.distance} back"
    return Scores(purpose, {**query, STILL: 1}, {**key, STILL: 0.5 - _DIGITS}, {}, 0.5)


def _turned(turns: float) -> complex:
    return cmath.rect(1, math.tau * turns)

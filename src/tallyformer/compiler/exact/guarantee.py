"""The lengths up to which an `exact` model is proved right; see docs/theory/guarantee.md."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import assert_never

from tallyformer.compiler.channels import Existence, HalfTurn
from tallyformer.compiler.exact import lookups, rotary
from tallyformer.compiler.schedule import Schedule
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType, Guarantee, ProvedLengths
from tallyformer.core.limits import MAX_WORD_LENGTH
from tallyformer.temporal.gates import Inequality, Previous, Since, Symbols


@dataclass(frozen=True)
class Magnitudes:
    """The magnitudes of the integers that a comparison's attention channel adds up."""

    at_symbol: int  # bounds the even value at a symbol, and every partial sum on the way to it
    at_bos: int  # odd

    @classmethod
    def of(cls, gate: Inequality, schedule: Schedule) -> Magnitudes:
        """Measure the gate. Of the terms that test symbols, only those that share one add up."""
        largest = 0
        for sign in (1, -1):
            anywhere, by_symbol = 0, dict[int, int]()
            for literal, a in gate.terms:
                counted = schedule.gates[abs(literal)]
                if isinstance(counted, Symbols) and literal > 0:
                    for symbol in counted.ids:
                        by_symbol[symbol] = by_symbol.get(symbol, 0) + max(0, sign * a)
                else:
                    anywhere += max(0, sign * a)
            largest = max(largest, anywhere + max(by_symbol.values(), default=0))
        return cls(2 * largest, abs(2 * gate.constant + 1))

    def excess(self, significant_bits: int) -> str | None:
        """Return why a dtype with so many bits would round one of these integers, if it would."""
        limit, boundary = 1 << significant_bits, self.at_bos // 2
        if self.at_bos > limit:
            return (
                f"it has to tell a difference of {_spelled(boundary)} from one of "
                f"{_spelled(boundary + 1)}, and can only tell apart those up to {limit // 2:,}"
            )
        if self.at_symbol // 2 > limit:
            return (
                f"in lowest whole numbers, one position can add {_spelled(self.at_symbol // 2)} "
                f"to a side of it, past the limit of {limit:,}"
            )
        return None

    def sum_first(self, accumulator_bits: int) -> int:
        """Return the length up to which the accumulator holds every partial sum, in any order."""
        return min(MAX_WORD_LENGTH, ((1 << accumulator_bits) - self.at_bos) // self.at_symbol)

    def any_order(self, accumulator_bits: int) -> int:
        """Return the length up to which rounding moves a sum of magnitude ≥ 1 by at most 7/8."""

        def may_fail(length: int) -> bool:
            roundings = length + 1  # on each summand: one product, and the additions
            gamma = Fraction(roundings, (1 << accumulator_bits) - roundings)
            return gamma * (self.at_bos + length * self.at_symbol) > Fraction(7, 8)

        return bisect_left(range(1 << (accumulator_bits + 1) // 2), True, key=may_fail) - 1


def obstacle(schedule: Schedule, dtype: DType) -> tuple[int, str] | None:
    """Return a channel that this dtype cannot compute faithfully at any length, and why."""
    bits = SIGNIFICANT_BITS[dtype]
    for number in sorted(schedule.channels):
        match channel := schedule.channel(number):
            case Inequality():
                if excess := Magnitudes.of(channel, schedule).excess(bits):
                    return number, f"{dtype} cannot hold this comparison exactly: {excess}"
            case HalfTurn(modulus):
                if rotary.scores(channel).longest(bits) < modulus:
                    return number, f"{dtype} is too coarse to tell positions apart modulo {modulus}"
            case Since():
                if bits < SIGNIFICANT_BITS["float32"]:
                    return number, f"{dtype} is too coarse for `since` to tell positions apart"
            case Existence() | Previous():
                pass
            case _:
                assert_never(channel)
    return None


def guarantee(schedule: Schedule, stored_as: DType, *, accumulator: int | None = None) -> Guarantee:
    """Return the lengths up to which the model is proved right.

    ``accumulator`` puts a sum of so many significant bits in place of the real ones.
    """
    sums: set[Magnitudes] = set()
    heads: list[Callable[[int], int]] = []  # from significant bits to a length
    for channel in map(schedule.channel, schedule.channels):
        match channel:
            case Inequality():
                sums.add(Magnitudes.of(channel, schedule))
            case HalfTurn() | Previous():
                heads.append(rotary.scores(channel).longest)
            case Since():
                heads.append(lookups.latest_is_right_to)
            case Existence():
                pass  # its values are never negative, so no rounding can cancel them
            case _:
                assert_never(channel)

    def lengths(dtype: DType) -> ProvedLengths:
        if obstacle(schedule, dtype):
            return ProvedLengths()
        summed_in = accumulator or max(24, SIGNIFICANT_BITS[dtype])
        bits = min(SIGNIFICANT_BITS[dtype], SIGNIFICANT_BITS[stored_as])
        longest = min((right_to(bits) for right_to in heads), default=MAX_WORD_LENGTH)
        any_order = min([longest, *(values.any_order(summed_in) for values in sums)])
        return ProvedLengths(
            min([longest, *(values.sum_first(summed_in) for values in sums)]),
            any_order if any_order >= 0 else None,
        )

    runtime = min((values.sum_first(53) for values in sums), default=MAX_WORD_LENGTH)
    return Guarantee(runtime, lengths("float32"), lengths("bfloat16"), lengths("float64"))


def _spelled(number: int) -> str:
    return f"{number:,}" if number < 10**18 else "more than 10¹⁸"

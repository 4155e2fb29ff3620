"""Limits on an evaluation's time and memory, and the memo tables that they apply to."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tallyformer.core.errors import TallyformerError

Table = dict[int | tuple[int, ...], int | dict[int, int]]
"""From arguments to a result, or from a context to an index of values."""

_SLOT_BYTES = 70  # a dictionary's own cost for each entry, at a typical load
_SMALL_TABLE = 3e6  # bytes. Smaller tables are never dropped
_COMFORTABLE_BYTES = 400e6  # past this, large tables are dropped even if the budget is larger
_INTERVAL = 0.05  # seconds between reports of progress


class BudgetSpent(TallyformerError):
    """An evaluation ran out of time or memory, so its answer is not known."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one evaluation may use. ``megabytes`` bounds the results that it remembers."""

    seconds: float = float("inf")
    megabytes: float = 1000

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.megabytes > 0):
            raise TallyformerError("a budget's seconds and megabytes must be above 0")


@dataclass(frozen=True)
class Progress:
    """How far one evaluation has come."""

    seconds: float
    steps: int
    megabytes: float


class Meter:
    """Holds one evaluation to its budget."""

    def __init__(self, budget: Budget, report: Callable[[Progress], None] | None) -> None:
        self._budget, self._report = budget, report
        self._start = time.monotonic()
        self._next_look = 0.0
        self._steps = self._ticks = 0

    def spend(self, steps: int, tables: Callable[[], Iterable[Table]]) -> None:
        self._steps += steps
        self._ticks += 1
        elapsed = time.monotonic() - self._start
        if elapsed > self._budget.seconds:
            raise BudgetSpent(
                f"no answer within the time budget of {self._budget.seconds:g} s "
                f"({self._steps:,} steps); raise it, or try a shorter word"
            )
        if elapsed >= self._next_look or self._ticks.bit_count() == 1:
            self._next_look = elapsed + _INTERVAL
            used = self._fit(tables())
            if self._report:
                self._report(Progress(elapsed, self._steps, used / 1e6))

    def _fit(self, tables: Iterable[Table]) -> int:
        """Drop the largest tables if memory is short, and return the bytes still in use.

        Large tables hold cheap results that are seldom asked for twice. Small ones hold those
        that a whole formula shares, and without them the time could grow exponentially.
        """
        sized = sorted(((_bytes(table), table) for table in tables if table), key=lambda e: -e[0])
        used, allowed = sum(size for size, _ in sized), self._budget.megabytes * 1e6
        if used > (target := min(allowed, _COMFORTABLE_BYTES)):
            for size, table in sized:
                if used > target / 2 and size > _SMALL_TABLE:
                    table.clear()
                    used -= size
        if used > allowed:
            raise BudgetSpent(
                f"no answer within the memory budget of {self._budget.megabytes:g} MB; "
                "raise it, or try a shorter word"
            )
        return used


def _bytes(table: Table) -> int:
    """An estimate, from the newest entry."""
    key, value = next(reversed(table.items()))
    if isinstance(value, dict):
        entries = sum(len(index) + 3 for index in table.values() if isinstance(index, dict))
        return entries * (_SLOT_BYTES + sys.getsizeof(entries))
    numbers = [*key, value] if isinstance(key, tuple) else [key, value]
    shell = sys.getsizeof(key) if isinstance(key, tuple) else 0
    return len(table) * (_SLOT_BYTES + shell + sum(sys.getsizeof(x) for x in numbers if x > 256))

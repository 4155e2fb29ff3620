"""What a computation may use, and a meter that holds it to that."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass, replace
from numbers import Real

from tallyformer.core.errors import TallyformerError


class BudgetSpent(TallyformerError):
    """A computation ran out of time, memory or steps, so its answer is not known."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one computation may use. ``megabytes`` bounds the results that it remembers.

    A budget of ``steps`` alone gives the same result on every machine.
    """

    seconds: float = math.inf
    megabytes: float = 1000
    steps: float = math.inf

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.megabytes > 0):
            raise TallyformerError("a budget's seconds and megabytes must be above 0")


class Meter:
    """A budget whose clock is running. ``refusal`` is what to say when its steps run out."""

    def __init__(self, budget: Budget, refusal: str = "no answer within the steps allowed") -> None:
        self.budget, self._refusal = budget, refusal
        self.steps = 0
        self._start = time.monotonic()
        self._stopped = threading.Event()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def seconds_left(self) -> float:
        return 0 if self._stopped.is_set() else self.budget.seconds - self.seconds

    @property
    def spent(self) -> bool:
        return self.steps > self.budget.steps or self.seconds_left <= 0

    def spend(self, steps: int = 0) -> None:
        """Count these steps, and raise `BudgetSpent` if the steps or the time have run out."""
        self.steps += steps
        if self.steps > self.budget.steps:
            raise BudgetSpent(self._refusal)
        if self.seconds_left <= 0:
            raise BudgetSpent(
                f"no answer within the time budget of {self.budget.seconds:g} s "
                f"({self.steps:,} steps); raise it, or try a shorter word"
            )

    def share(self, seconds: float) -> Meter:
        """A meter for a part of the work, which runs out no later than this one."""
        part = Meter(replace(self.budget, seconds=max(1e-9, min(seconds, self.seconds_left))))
        part._stopped = self._stopped
        return part

    def stop(self) -> None:
        """Leave no time to this meter or its shares. Any thread may call this."""
        self._stopped.set()


def timed(timeout: float) -> Meter:
    """A meter for the timeout that a user gave."""
    if not (isinstance(timeout, Real) and timeout > 0):
        raise TallyformerError(f"the timeout must be a positive number of seconds, not {timeout}")
    return Meter(Budget(seconds=timeout))

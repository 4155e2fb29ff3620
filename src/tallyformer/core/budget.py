"""What a computation may use, and a meter that holds it to that.

Nothing is interrupted from outside. A search is handed a `Meter`, and calls `spend` as it goes.
Code that is handed none, such as a reader of files, calls `check_deadline` in its loops instead.
That ends it if some caller is in a block `with meter.enforced()` whose time is up.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Real
from typing import TypeVar

from tallyformer.core.errors import TallyformerError

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")

_GRACE = 1.0  # seconds, in which a search whose meter is spent can hand in what it has found
_DEADLINE = ContextVar("deadline", default=math.inf)  # by `time.monotonic`; each thread has its own


class _Overdue(BaseException):
    """The deadline has passed. Like Ctrl-C, this goes through every handler of errors."""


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
        check_deadline()
        self.steps += steps
        if self.steps > self.budget.steps:
            raise BudgetSpent(self._refusal)
        if self.seconds_left <= 0:
            raise BudgetSpent(
                f"no answer within the time budget of {self.budget.seconds:g} s "
                f"({self.steps:,} steps); raise it, or try a shorter word"
            )

    def share(self, seconds: float) -> Meter:
        """Return a meter for a part of the work, which runs out no later than this one."""
        part = Meter(replace(self.budget, seconds=max(1e-9, min(seconds, self.seconds_left))))
        part._stopped = self._stopped
        return part

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Set this thread's deadline for the block, which ends with `BudgetSpent` if it passes.

        The deadline is a moment after the time runs out, and never later than one already set.
        """
        own = time.monotonic() + max(self.seconds_left, 0) + _GRACE
        earlier = _DEADLINE.set(min(own, _DEADLINE.get()))
        try:
            yield
        except _Overdue:
            raise BudgetSpent(f"no answer within {self.budget.seconds:g} s") from None
        finally:
            _DEADLINE.reset(earlier)

    def stop(self) -> None:
        """Leave no time to this meter or its shares. Any thread may call this."""
        self._stopped.set()


def check_deadline() -> None:
    """Leave the innermost block of `Meter.enforced`, if there is one and its time is up."""
    if time.monotonic() > _DEADLINE.get():
        raise _Overdue


def under_deadline(function: Callable[[_Argument], _Result]) -> Callable[[_Argument], _Result]:
    """Return the function, made to check this thread's deadline first, wherever it is called."""
    deadline = _DEADLINE.get()

    def checked(argument: _Argument) -> _Result:
        if time.monotonic() > deadline:
            raise _Overdue
        return function(argument)

    return checked


def timed(timeout: float) -> Meter:
    """Return a meter for the timeout that a user gave."""
    if not (isinstance(timeout, Real) and timeout > 0):
        raise TallyformerError(f"the timeout must be a positive number of seconds, not {timeout}")
    return Meter(Budget(seconds=timeout))

"""Recursion that costs no Python stack, for text that is nested thousands of levels deep.

A step is a generator. Where a function would call itself, it yields the step whose result it needs.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar, cast

from tallyformer.core.budget import check_deadline

T = TypeVar("T")
Step = Generator[Any, Any, T]


def run(step: Step[T]) -> T:
    stack = [step]
    result: Any = None
    while stack:
        check_deadline()
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return cast(T, result)

"""The one walk over shared parts, which never recurses however deep they are."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from tallyformer.core.budget import check_deadline

Item = TypeVar("Item", bound=Hashable)


def parts_first(
    roots: Iterable[Item], parts: Callable[[Item], Iterable[Item]], seen: set[Item] | None = None
) -> list[Item]:
    """Return all that the roots lead to, each once, in the order that a depth-first search leaves.

    Without cycles, each item thus follows its parts. Items in ``seen`` are left out, and the others
    are added to it.
    """
    seen = set() if seen is None else seen
    order: list[Item] = []
    path, untried = [], [iter(roots)]
    while untried:
        check_deadline()
        for item in untried[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                untried.append(iter(parts(item)))
                break
        else:
            untried.pop()
            if path:
                order.append(path.pop())
    return order

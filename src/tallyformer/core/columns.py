"""Tables as lines of text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Align the first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def short_names(paths: Sequence[str]) -> list[str]:
    """Return the paths without the folders that all start with, or that all end with."""
    parts = [PurePath(path).parts for path in paths]
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, parts)) > 1 and len({each[end] for each in parts}) == 1:
            parts = [each[rest] for each in parts]
    names = [str(PurePath(*each)) for each in parts]
    return names if len(set(names)) == len(names) else list(paths)

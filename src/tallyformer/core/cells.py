"""The rows and cells of a CSV file, read and written.

This reads what Python's `csv` does. That module refuses a cell of over 131,072 characters, which a
word may be, and its limit can only be raised for the whole of the user's process.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator

from tallyformer.core.errors import TallyformerError

_OPENING_QUOTE = re.compile(' *"')
_UP_TO_CLOSING_QUOTE = re.compile('(?:[^"]++|"")*+')
_FORMULA = re.compile(r"['\s]*[=+\-@]")  # how a spreadsheet's formula starts, or one made text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Return the rows as the text of a CSV file. None is an empty cell.

    Text that a spreadsheet would take for a formula gets an apostrophe before it, which
    `unguarded` takes off again.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


def unguarded(cell: str) -> str:
    """Return the cell without the apostrophe that keeps it from being a formula."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def records(
    lines: Iterable[str], name: str, delimiter: str, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Give each row's first line and its cells, without the spaces that start them.

    A cell in double quotes may hold the delimiter, line breaks, and ``""`` for a quote. If
    ``strict``, a quote that is not closed, or that text follows, is refused.
    """
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if '"' not in line:
            yield number, [cell.lstrip(" ") for cell in line.removesuffix("\n").split(delimiter)]
            continue
        cells, fault = _quoted_cells(line, (more for _, more in numbered), delimiter)
        if fault and strict:
            raise TallyformerError(f"{name}:{number}: a quote is out of place: {fault}")
        yield number, cells


def _quoted_cells(line: str, later_lines: Iterator[str], delimiter: str) -> tuple[list[str], str]:
    """Return the cells of the row that starts on this line, and any fault in its quotes."""
    cells, fault, at = [], "", 0
    while at <= len(line):
        pieces = []
        if opening := _OPENING_QUOTE.match(line, at):
            at = opening.end()
            while (inside := _UP_TO_CLOSING_QUOTE.match(line, at)) and line:
                pieces.append(inside[0].replace('""', '"'))
                if inside.end() < len(line):
                    at = inside.end() + 1
                    break
                line, at = next(later_lines, ""), 0
            else:
                fault = "it is never closed"
        end = line.find(delimiter, at)
        end = len(line) if end < 0 else end
        rest = line[at:end].removesuffix("\n")
        if opening and rest.strip(" "):
            fault = "text follows the one that closes a cell"
        cells.append("".join(pieces) + rest if opening else rest.lstrip(" "))
        at = end + 1
    return cells, fault

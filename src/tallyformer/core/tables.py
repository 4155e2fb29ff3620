"""Tables of words, with or without labels: `.csv`, `.tsv` and `.jsonl`."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.files import StrPath, open_text, require_utf8

_DELIMITERS = {".csv": ",;\t", ".tsv": "\t,;"}  # the usual one first
_OPENING_LINES = 20  # in which a header is looked for
_LONGEST_CELL = 2**31 - 1
_WORD_COLUMNS = ("word", "words")
_LABEL_COLUMNS = ("label", "labels")
_NAMED_LABELS = {
    **dict.fromkeys(["true", "yes", "accept"], True),
    **dict.fromkeys(["false", "no", "reject"], False),
}
_NUMERIC_LABELS = {1.0: True, 0.0: False, -1.0: False}


@dataclass(frozen=True)
class Row:
    word: str | list[str]
    """Text to split into symbols, or the symbols themselves."""
    label: bool | None
    place: str
    """The file and the line, as a message starts."""


def is_table(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".csv", ".tsv", ".jsonl")


def read_table(path: StrPath) -> Iterator[Row]:
    """Stream the rows. Without a header, the first column is the word and the second its label."""
    if not is_table(path):
        raise TallyformerError(f"{path}: the name of a table ends in .csv, .tsv or .jsonl")
    suffix = Path(path).suffix.lower()
    if suffix == ".jsonl":
        return _json_rows(_lines(path), str(path))
    return _delimited_rows(_lines(path), str(path), _DELIMITERS[suffix])


def _lines(path: StrPath) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            require_utf8(line, str(path), number)
            yield line


def _plain(cell: object) -> str:
    return str(cell).strip().lower()


def _truth(cell: object) -> bool | None:
    """What the cell says as a label, if it is one."""
    try:
        return _NUMERIC_LABELS.get(float(_plain(cell)))
    except ValueError:
        return _NAMED_LABELS.get(_plain(cell))


def _label(cell: object, place: str) -> bool | None:
    if cell is None or not _plain(cell):
        return None
    if _truth(cell) is None:
        raise TallyformerError(
            f"{place}: the label is 1 or 0, true or false, or accept or reject, not {cell!r:.40}"
        )
    return _truth(cell)


@dataclass(frozen=True)
class _Layout:
    width: int
    word: int = 0
    label: int | None = None
    header: list[str] | None = None
    header_line: int = 0


def _delimited_rows(lines: Iterator[str], name: str, delimiters: str) -> Iterator[Row]:
    opening = list(islice(lines, _OPENING_LINES))
    if opening and opening[0].rstrip("\n") in [f"sep={each}" for each in delimiters]:
        delimiters = opening[0][len("sep=")]  # Excel's way to name it
        skipped = 1
    else:
        skipped = 0
    delimiter, layout = _recognise(opening, skipped, name, delimiters)
    warned = False
    for line, cells in _records(chain(opening, lines), name, delimiter, strict=True):
        place = f"{name}:{line}"
        is_spacer = layout.width > 1 and not "".join(cells).strip()
        is_header_again = layout.width > 1 and cells == layout.header
        if line <= max(skipped, layout.header_line) or is_spacer or is_header_again:
            continue
        if "".join(cells[layout.width :]).strip():
            raise TallyformerError(
                f"{place}: this row has {len(cells)} cells, but the table has {layout.width}; "
                f"put a word that holds {delimiter!r} in double quotes"
            )
        if layout.label is not None and len(cells) <= layout.label and not warned:
            warned = True
            warn(f"{place}: this row has no cell for a label, and is read as a word without one")
        cells += [""] * (layout.width - len(cells))
        if "\n" in cells[layout.word].strip():
            raise TallyformerError(f'{place}: the word runs over several lines; is a " unclosed?')
        label = None if layout.label is None else _label(cells[layout.label], place)
        yield Row(cells[layout.word], label, place)


def _records(
    lines: Iterable[str], name: str, delimiter: str, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    while True:
        line = reader.line_num + 1
        usual_limit = csv.field_size_limit(_LONGEST_CELL)  # one setting for the whole process
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise TallyformerError(f"{name}:{line}: a quote is out of place: {error}") from None
        finally:
            csv.field_size_limit(usual_limit)
        if cells is None:
            return
        yield line, cells


def _recognise(opening: list[str], skipped: int, name: str, delimiters: str) -> tuple[str, _Layout]:
    """The delimiter that shows a header, or else one that shows labels, or else the usual one."""
    readings = {
        delimiter: [
            (line, cells)
            for line, cells in _records(opening, name, delimiter, strict=False)
            if line > skipped and "".join(cells).strip()
        ]
        for delimiter in delimiters
    }
    if delimiters[0] == "\t" and any("\t" in line for line in opening):
        readings = {"\t": readings["\t"]}  # no word holds a tab by chance
    for find in (_by_header, _by_labels):
        for delimiter, rows in readings.items():
            if layout := find(rows, name):
                if layout.header is None and delimiters[0] == "\t" and delimiter != "\t":
                    warn(f"{name}: {delimiter!r} is read as the separator, in place of a tab")
                return delimiter, layout
    rows = readings[delimiters[0]]
    widths = {len(cells) for _, cells in rows}
    return delimiters[0], _Layout(min(widths, default=1))


def _by_header(rows: list[tuple[int, list[str]]], name: str) -> _Layout | None:
    """A header is the first row, or with several columns it may follow a title."""
    for number, (line, cells) in enumerate(rows):
        names = [_plain(cell) for cell in cells]
        if len(names) > 1 and _truth(names[1]) is not None:
            return None  # the data has begun
        words = [k for k, each in enumerate(names) if each in _WORD_COLUMNS]
        labels = [k for k, each in enumerate(names) if each in _LABEL_COLUMNS]
        if not (words or labels) or (number > 0 and len(names) == 1):
            continue
        if len(words) > 1 or len(labels) > 1:
            raise TallyformerError(f"{name}:{line}: two columns have one name; rename one")
        # A column without a name holds the row numbers that pandas and R write.
        words = words or [k for k, each in enumerate(names) if each and k not in labels]
        if words:
            return _Layout(len(cells), words[0], labels[0] if labels else None, cells, line)
    return None


def _by_labels(rows: list[tuple[int, list[str]]], name: str) -> _Layout | None:
    """Labels in the second column. A first row with other text there is a header."""
    if not rows or len(rows[0][1]) < 2:
        return None
    first_line, first = rows[0]
    seconds = [_plain(cells[1]) if len(cells) > 1 else "" for _, cells in rows]
    if all(_truth(second) is None for second in seconds):
        return None
    if _truth(seconds[0]) is not None:
        return _Layout(len(first), 0, 1)
    place = f"{name}:{first_line}"
    if not seconds[0]:
        warn(f"{place}: this row has no label, and is read as a word; remove it if it is a title")
        return _Layout(len(first), 0, 1)
    warn(f"{place}: this row is read as a header; name the columns `word` and `label` to be sure")
    return _Layout(len(first), 0, 1, first, first_line)


def _json_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{name}:{number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is too large"
            raise TallyformerError(f"{place}: this line is not JSON: {cause}") from None
        word, label = _json_cells(record, place)
        yield Row(_json_word(word, place), _label(label, place), place)


def _json_cells(record: object, place: str) -> tuple[object, object]:
    """The word and the label of an object, of a pair, or of a bare word."""
    match record:
        case dict():
            fields = {_plain(key): value for key, value in record.items()}
            labels = [key for key in fields if key in _LABEL_COLUMNS]
            words = [key for key in fields if key in _WORD_COLUMNS]
            words = words or [key for key in fields if key not in labels]
            if not words:
                raise TallyformerError(f'{place}: this object has no "word"')
            return fields[words[0]], fields[labels[0]] if labels else None
        case [str() as text, int() as label]:
            return text, label
        case [list() as symbols, label]:
            return symbols, label
    return record, None


def _json_word(word: object, place: str) -> str | list[str]:
    if isinstance(word, str):
        return word
    if isinstance(word, list) and all(type(symbol) in (str, int) for symbol in word):
        return [str(symbol) for symbol in word]
    raise TallyformerError(
        f'{place}: a word is text, such as "011", or a list of symbols, not {json.dumps(word):.40}'
    )

"""Tables of words, with or without labels.

A name that ends in `.csv`, `.tsv`, `.jsonl` or `.json` says that a file is a table. Under any other
name, and on standard input, a table is told from a file of plain words by its lines. So are
MLRegTest's, Abbadingo's and PAutomaC's tables, which have no such names.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from tallyformer.core.cells import records, unguarded
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.files import StrPath, open_text, require_utf8

_OPENING_LINES = 20  # in which a header is looked for
_LONGEST_HEADER = 10_000  # characters; a longer line is data, and slow to split in several ways
_WORD_COLUMNS = ("word", "words")
_TEXT_COLUMNS = ("text", "string", "sequence", "seq", "sentence", "input", "inputs", "tokens")
_LABEL_COLUMNS = ("label", "labels", "tags")
_PAIRED_COLUMNS = {"source": "word", "target": "label"}  # which mean that only together
_KNOWN_COLUMNS = {*_WORD_COLUMNS, *_TEXT_COLUMNS, *_LABEL_COLUMNS}
# Columns that hold neither words nor labels. pandas and R leave their row numbers without a name.
_BOOKKEEPING = re.compile(r"|#|(.*[_ ]|uu?)?id|idx|index|row|len|length|split|unnamed: \d+|__.*__")
_MLREGTEST_LINE = re.compile(r'[^\t]*\t\s*"?(true|false)"?\s*', re.IGNORECASE)
_COUNTS_LINE = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")  # of words, and of symbols
_SPACED_HEADER = re.compile(r'\s*"?(word"? +"?label|label"? +"?word)"?\s*', re.IGNORECASE)
_JSON_KEY = re.compile(r'"(\w+)"\s*:')
_ABBADINGO_LABELS = {"1": True, "0": False, "-1": None}  # test sets have no labels
_NAMED_LABELS = {
    **dict.fromkeys(["true", "yes", "accept", "pos", "positive"], True),
    **dict.fromkeys(["false", "no", "reject", "neg", "negative"], False),
}
_NUMERIC_LABELS = {1.0: True, 0.0: False, -1.0: False}


@dataclass(frozen=True)
class Row:
    """A word of a table, with its label if it has one."""

    word: str | list[str]
    """Text to split into symbols, or the symbols themselves."""
    label: bool | None
    place: str
    """The file and the line, as a message starts."""
    tags: str | list[str] | None = None
    """A label for each symbol, in place of `label`: text to split, or the labels themselves."""

    @property
    def verdict(self) -> bool | None:
        """Return the word's label, or else its last symbol's, if each symbol has a 0 or a 1."""
        digits = "".join("".join(self.tags or ()).split())
        return digits[-1] == "1" if digits and not digits.strip("01") else self.label


RowParser = Callable[[Iterator[str], str], Iterator[Row]]
"""Gives the rows of a table, from its lines and its name."""


def is_table(path: StrPath) -> bool:
    """Return whether the file's name says that it is a table."""
    return Path(path).suffix.lower() in _PARSERS


def read_table(path: StrPath) -> Iterator[Row]:
    """Give the rows of a file that must be a table. All but a JSON list are streamed."""
    name = "<stdin>" if path == "-" else str(path)
    with open_text(path) as file:
        lines = checked_lines(file, name)
        if parser := _PARSERS.get(Path(path).suffix.lower()):
            yield from parser(lines, name)
        else:
            opening = list(islice(lines, _OPENING_LINES))
            yield from _some_parser(opening, name)(chain(opening, lines), name)


def _some_parser(opening: list[str], name: str) -> RowParser:
    """Return the reader for a file with these opening lines, which has to be a table."""
    lines = [line.removesuffix("\n") for line in opening if line.strip()]
    if lines and _COUNTS_LINE.fullmatch(lines[0]) and not re.search(r"\t[01]\s*$", lines[0]):
        labelled = _has_labels([line.split() for line in lines[1:]], name)
        return partial(_counted_rows, labelled=labelled)
    if parser := _headed_parser(lines, name, (), lambda _: False):
        return parser
    if any("\t" in line for line in lines):
        return _mlregtest_rows
    raise TallyformerError(
        f"{name}: this is no table; one has a header such as `word,label`, or its name ends in "
        ".csv, .tsv, .jsonl or .json, or it is in MLRegTest's or Abbadingo's format"
    )


def recognise_table(
    opening: str, name: str, symbols: Container[str], is_word: Callable[[str], bool], *, whole: bool
) -> RowParser | None:
    """Return the reader for a file that opens with this text, or None if it has plain words.

    ``symbols`` are the named ones, and ``is_word`` says if a line could be a word. ``whole`` says
    that the text is all of the file.
    """
    if not whole:
        opening = opening[: opening.rfind("\n") + 1] or opening[:_LONGEST_HEADER]
    filled = (found[0] for found in re.finditer(r"(?m)^.*\S.*", opening))
    lines = list(islice(filled, _OPENING_LINES))
    if parser := _headed_parser(lines, name, symbols, is_word):
        return parser
    labels = [found[1] for found in map(_MLREGTEST_LINE.fullmatch, lines) if found]
    if labels and not any(label in symbols for label in labels):
        is_usual = 2 * len(labels) > len(lines)
        return _mlregtest_rows if is_usual or not all(map(is_word, lines)) else None
    header = _COUNTS_LINE.fullmatch(lines[0]) if lines else None
    if not header:
        return None
    rows = [line.split() for line in lines[1:]]
    labelled = _has_labels(rows, name)
    parser = partial(_counted_rows, labelled=labelled)
    if _names_pautomac(name):
        return parser
    if max(map(int, header.groups())) < 2:  # two bits are far likelier a word
        return None
    fitting = sum(_states_its_length(row, labelled) for row in rows)
    if not all(map(is_word, lines)):  # it is a table if it looks like one, and else a fault anyway
        return parser if 2 * fitting > len(rows) else None
    try:  # Rows of numerals can be words, so it is a table only if it has no fault.
        for _ in _counted_rows(iter(opening.split("\n")), name, labelled=labelled, whole=whole):
            pass
    except TallyformerError as error:
        if 2 * fitting > max(2, len(rows)):
            raise TallyformerError(
                f"{error}; if the lines are plain words and no table, name the file .csv"
            ) from None
        return None
    return parser if len(rows) > 1 else None


def _headed_parser(
    lines: list[str], name: str, symbols: Container[str], is_word: Callable[[str], bool]
) -> RowParser | None:
    """Return the reader for CSV or JSON under another name, if these first lines show that."""
    text = "".join(lines).lstrip()[:_LONGEST_HEADER]
    keys = {_plain(key) for key in _JSON_KEY.findall(text)}
    if re.match(r"\[?\s*\{", text) and '"' not in symbols and keys & _KNOWN_COLUMNS:
        return _json_line_rows if text[0] == "{" else _json_list_rows
    if lines and _SPACED_HEADER.fullmatch(lines[0]) and "word" not in symbols:
        raise TallyformerError(f"{name}: spaces cannot part a table's columns; use commas or tabs")
    short = [line for line in lines if len(line) < _LONGEST_HEADER]
    for delimiter in ",;\t|":
        rows = [[*map(_plain, cells)] for _, cells in records(short, "", delimiter, strict=False)]
        for number, (line, names) in enumerate(zip(short, rows, strict=False)):
            known = {each for each in names if each in _KNOWN_COLUMNS and each not in symbols}
            has_both = bool(known & {*_LABEL_COLUMNS} and known - {*_LABEL_COLUMNS})
            has_columns = len(names) > 1 and delimiter not in symbols
            is_title = names == ["word"] and not all(letter in symbols for letter in "word")
            is_no_word = has_columns or is_title or not is_word(line)
            if has_both or (known and number == 0 and is_no_word):
                own = partial(_delimited_rows, delimiters=delimiter)
                return own if len(names) > 1 else _PARSERS[".csv"]
        # Without a header, only labels can show a table. A tab may be the space in a word.
        are_pairs = all(len(row) == 2 and _truth(row[1]) is not None for row in rows)
        if len(rows) > 1 and are_pairs and delimiter in ",;" and delimiter not in symbols:
            return partial(_delimited_rows, delimiters=delimiter)
    return None


def checked_lines(lines: Iterable[str], name: str) -> Iterator[str]:
    """Pass on the lines of a file from `open_text`, and refuse the first that is not UTF-8."""
    for number, line in enumerate(lines, 1):
        require_utf8(line, name, number)
        yield line


def _mlregtest_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    """Give the rows of lines that each have a word, a tab, and TRUE or FALSE."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            place, cells = f"{name}:{number}", line.rstrip().split("\t")
            if len(cells) != 2:
                raise TallyformerError(f"{place}: expected a word, a tab, and TRUE or FALSE")
            word, label = (re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells)  # as R saves it
            if _plain(label) not in _LABEL_COLUMNS:  # a header that someone added
                yield Row(word, _label(label, place), place)


def _counted_rows(
    lines: Iterator[str], name: str, *, labelled: bool, whole: bool = True
) -> Iterator[Row]:
    """Give the rows after a line with the numbers of words and of symbols.

    Each is `label length symbol…` in Abbadingo's format, and `length symbol…` in PAutomaC's.
    """
    filled = ((f"{name}:{n}", line.split()) for n, line in enumerate(lines, 1) if line.strip())
    header_place, header = next(filled)
    (words, size), given, seen = map(int, header), 0, set[str]()
    for given, (place, fields) in enumerate(filled, 1):
        label = fields.pop(0) if labelled else "-1"
        if label not in _ABBADINGO_LABELS or not fields or not fields[0].isdecimal():
            expected = "a label of 1, 0 or -1, a length" if labelled else "a length"
            raise TallyformerError(f"{place}: expected {expected} and symbols")
        length, *symbols = fields
        if length != str(len(symbols)):
            raise TallyformerError(
                f"{place}: the length is given as {length[:20]}, but is {len(symbols):,}"
            )
        seen.update(symbols)
        if len(seen) > size or given > words:
            promised = f"{words:,} words" if given > words else f"{size:,} different symbols"
            raise TallyformerError(f"{place}: this is past the {promised} of the first line")
        yield Row(symbols, _ABBADINGO_LABELS[label], place)
    if whole and given < words:
        raise TallyformerError(
            f"{header_place}: this promises {words:,} words, but {given:,} follow"
        )


def _has_labels(rows: list[list[str]], name: str) -> bool:
    """Return whether the rows are in Abbadingo's format, and not PAutomaC's. `1 0` fits both."""
    with_labels = sum(_states_its_length(row, labelled=True) for row in rows)
    without = sum(_states_its_length(row, labelled=False) for row in rows)
    return with_labels > without or (with_labels == without and not _names_pautomac(name))


def _names_pautomac(name: str) -> bool:
    return "pautomac" in Path(name).name.lower()


def _states_its_length(row: list[str], labelled: bool) -> bool:
    rest = row[1:] if labelled else row
    return rest[:1] == [str(len(rest) - 1)] and (not labelled or row[0] in _ABBADINGO_LABELS)


def _plain(cell: object) -> str:
    return str(cell).strip().lower()


def _truth(cell: object) -> bool | None:
    """Return what the cell says as a label, or None if it is no label, as `001` is not."""
    if re.match("0[0-9]", _plain(cell)):
        return None
    try:
        return _NUMERIC_LABELS.get(float(_plain(cell)))
    except ValueError:
        return _NAMED_LABELS.get(_plain(cell))


def labels_each(word: str | list[str], cell: str) -> bool:
    """Return whether the cell has as many labels as the word has symbols, by spaces or not."""
    parts = word.split() if isinstance(word, str) else word
    labels, letters = cell.split(), len("".join(parts))
    sizes = {letters, len(parts) if parts[1:] else letters}
    return len(labels) in sizes or len("".join(labels)) in sizes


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
    """How many columns a table has, which hold the word and the label, and its header."""

    width: int
    word: int = 0
    label: int | None = None
    header: list[str] | None = None
    header_line: int = 0


def _delimited_rows(lines: Iterator[str], name: str, delimiters: str) -> Iterator[Row]:
    """Give the rows of a `.csv` or `.tsv` file, whose layout its opening lines show."""
    opening = list(islice(lines, _OPENING_LINES))
    skipped = 0
    if opening and opening[0].rstrip("\n") in [f"sep={each}" for each in delimiters]:
        delimiters, skipped = opening[0][len("sep=")], 1  # Excel's way to name it
    delimiter, layout = _recognise(opening, skipped, name, delimiters)
    by_position, warned = _is_by_position(opening, delimiter, layout), False
    for line, cells in records(chain(opening, lines), name, delimiter, strict=True):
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
        word = unguarded(cells[layout.word])
        cell = "" if layout.label is None else cells[layout.label]
        if by_position:
            yield Row(word, None, place, unguarded(cell))
        else:
            yield Row(word, _label(cell, place), place)


def _is_by_position(opening: list[str], delimiter: str, layout: _Layout) -> bool:
    """Return whether most opening rows have a label for each symbol, and some has no verdict."""
    rows = [
        (unguarded(cells[layout.word]), unguarded(cells[layout.label]))
        for line, cells in records(opening, "", delimiter, strict=False)
        if layout.label is not None and line > layout.header_line and len(cells) >= layout.width
    ]
    fitting = [(word, cell) for word, cell in rows if labels_each(word, cell)]
    has_several = any(word.strip()[1:] and _truth(cell) is None for word, cell in fitting)
    return has_several and 2 * len(fitting) >= len(rows)


def _recognise(opening: list[str], skipped: int, name: str, delimiters: str) -> tuple[str, _Layout]:
    """Return a delimiter and its layout: one that shows a header or labels, or the usual one."""
    readings = {
        delimiter: [
            (line, cells)
            for line, cells in records(opening, name, delimiter, strict=False)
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
    widths = {len(cells) for _, cells in readings[delimiters[0]]}
    return delimiters[0], _Layout(min(widths, default=1))


def _by_header(rows: list[tuple[int, list[str]]], name: str) -> _Layout | None:
    """Return the layout that a header gives. With several columns, it may follow a title."""
    for number, (line, cells) in enumerate(rows):
        names, place = _column_names(cells), f"{name}:{line}"
        if len(names) > 1 and _truth(names[1]) is not None:
            return None  # the data has begun
        if (number > 0 and len(names) == 1) or {*names} <= {"", *_LABEL_COLUMNS}:
            continue
        if {*_WORD_COLUMNS, *_LABEL_COLUMNS}.isdisjoint(names):
            # Other names could be data, so they make a header only with no data above.
            is_first = all(not "".join(row[1:]).strip() for _, row in rows[:number])
            if not is_first or ({*_TEXT_COLUMNS}.isdisjoint(names) and "id" not in names):
                continue
            below = [row for _, row in rows[number + 1 :] if row != cells]
            if (label := _column_of_labels(names, below)) is not None:
                names[label] = "label"
                warn(
                    f"{place}: this row is read as a header, with the labels under "
                    f"`{cells[label]}`; name the columns `word` and `label` to be sure"
                )
        return _Layout(len(cells), *_columns(names, place, "header"), cells, line)
    return None


def _column_names(cells: Iterable[object]) -> list[str]:
    names = list(map(_plain, cells))
    is_paired = _KNOWN_COLUMNS.isdisjoint(names) and _PAIRED_COLUMNS.keys() <= set(names)
    return [_PAIRED_COLUMNS.get(name, name) for name in names] if is_paired else names


def _column_of_labels(names: list[str], rows: list[list[str]]) -> int | None:
    """Return the column of unknown name that holds only labels, if there is just one."""
    unknown = _unknown(names)
    if {*_TEXT_COLUMNS}.isdisjoint(names):
        unknown = unknown[1:]  # the first is taken for the word's
    cells = {k: [row[k] for row in rows if k < len(row) and row[k].strip()] for k in unknown}
    found = [k for k in unknown if cells[k] and None not in map(_truth, cells[k])]
    return found[0] if len(found) == 1 else None


def _unknown(names: list[str]) -> list[int]:
    """Return the columns whose names do not say what they hold."""
    return [
        k for k, n in enumerate(names) if not (n in _KNOWN_COLUMNS or _BOOKKEEPING.fullmatch(n))
    ]


def _columns(names: list[str], place: str, kind: str) -> tuple[int, int | None]:
    """Return which column is the word and which the label, or refuse if two could be."""
    words = [k for k, each in enumerate(names) if each in _WORD_COLUMNS]
    words = words or [k for k, each in enumerate(names) if each in _TEXT_COLUMNS] or _unknown(names)
    labels = [k for k, each in enumerate(names) if each in _LABEL_COLUMNS]
    labels = [k for k in labels if names[k] != "tags"] or labels
    if not words:
        raise TallyformerError(f'{place}: this {kind} has no "word"')
    for role, found in (("word", words), ("label", labels)):
        if len(found) > 1:
            listed = " and ".join(f"`{names[k][:30]}`" for k in found[:10])
            raise TallyformerError(
                f"{place}: two columns or more could hold the {role}, {listed}; "
                f"name just one of them `{role}`"
            )
    return words[0], labels[0] if labels else None


def _by_labels(rows: list[tuple[int, list[str]]], name: str) -> _Layout | None:
    """Return the layout if the second column has labels. Other text at its top is a header."""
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


def _json_line_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Give the rows of a `.jsonl` file. A list is a pair unless it could be a word's symbols."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            match record := _json(line.rstrip(), name, number):
                case [list(), _] | [str(), int() | float() | list() | None]:
                    record = dict(zip(("word", "label"), record, strict=True))
            yield _json_row(record, f"{name}:{number}")


def _json_list_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Give the rows of a `.json` file, in which every inner list is a pair."""
    if not isinstance(records := _json("".join(lines), name, 1), list):
        raise TallyformerError(f"{name}: expected a list of [word, label] pairs, or of objects")
    for number, record in enumerate(records, 1):
        place = f"{name}: item {number}"
        if isinstance(record, list):
            if len(record) != 2:
                raise TallyformerError(f"{place}: expected [word, label], not {record!r:.40}")
            record = dict(zip(("word", "label"), record, strict=True))
        yield _json_row(record, place)


def _json(text: str, name: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place, cause = f"{name}:{first_line + error.lineno - 1}", error.msg
        if cause == "Extra data" and error.lineno > 1:
            cause += "; a file with a value on each line is named .jsonl"
    except (ValueError, RecursionError):
        place, cause = f"{name}:{first_line}", "it is too large"
    raise TallyformerError(f"{place}: this line is not JSON: {cause}")


def _json_row(record: object, place: str) -> Row:
    """Return the row of a bare word, or of an object, whose keys are read as a header is."""
    if not isinstance(record, dict):
        return Row(_json_word(record, place), None, place)
    values = [*record.values()]
    names = [
        key if key in _KNOWN_COLUMNS or isinstance(value, str | list) else ""  # it is no word
        for key, value in zip(_column_names(record), values, strict=True)
    ]
    word, label = _columns(names, place, "object")
    symbols, cell = _json_word(values[word], place), None if label is None else values[label]
    is_text = isinstance(cell, str) and _truth(cell) is None and labels_each(symbols, cell)
    if isinstance(cell, list) or (is_text and symbols[1:]):
        return Row(symbols, None, place, _json_word(cell, place))
    return Row(symbols, _label(cell, place), place)


def _json_word(word: object, place: str) -> str | list[str]:
    if isinstance(word, str):
        return word
    if isinstance(word, list) and all(type(symbol) in (str, int) for symbol in word):
        return [str(symbol) for symbol in word]
    raise TallyformerError(
        f'{place}: a word is text, such as "011", or a list of symbols, not {json.dumps(word):.40}'
    )


_PARSERS: dict[str, RowParser] = {
    ".csv": partial(_delimited_rows, delimiters=",;\t"),  # the usual one first
    ".tsv": partial(_delimited_rows, delimiters="\t,;"),
    ".jsonl": _json_line_rows,
    ".json": _json_list_rows,
}

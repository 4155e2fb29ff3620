"""Labelled words, read from a folder, a table or Python."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from tallyformer.analysis.search.labelled import Labelled
from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, read_text
from tallyformer.core.tables import Row, is_table, read_table
from tallyformer.core.words import Alphabet, Word, checked_symbol

Data = StrPath | Iterable[tuple[Word, bool | int]]

_LABELS = {"0": False, "1": True}


def read_labelled(data: Data, more_symbols: Iterable[str] = ()) -> tuple[Labelled, list[str]]:
    """Return the words with their labels, and the place of each.

    Symbols are characters, unless some word shows a longer one between spaces or in a list.
    """
    name = str(data) if isinstance(data, str | os.PathLike) else "the data"
    rows = []
    for row in _rows(data):
        check_deadline()
        rows.append(row)
    if not rows:
        raise TallyformerError(f"{name}: there is no word in it")
    for row in rows:
        if row.label is None:
            raise TallyformerError(f"{row.place}: this word has no label")
    labels = np.array([row.label for row in rows], bool)
    if labels.all() or not labels.any():
        raise TallyformerError(
            f"{name}: every label is {int(labels[0])}; learning needs members and non-members"
        )
    symbols = dict.fromkeys(more_symbols)
    words = _split(rows, symbols)
    for row, word in zip(rows, words, strict=True):
        check_deadline()
        try:
            symbols |= {checked_symbol(symbol): None for symbol in set(word) - symbols.keys()}
        except TallyformerError as error:
            raise TallyformerError(f"{row.place}: {error}") from None
        if hidden := [symbol for symbol in set(word) if not symbol.isprintable()]:
            raise TallyformerError(f"{row.place}: {hidden[0]!a} is invisible; remove it")
    if not symbols:
        raise TallyformerError(f"{name}: every word is empty")
    alphabet = Alphabet(tuple(sorted(symbols)))
    ids = []
    for word in words:
        check_deadline()
        ids.append(np.array([alphabet.index[symbol] for symbol in word], np.int32))
    return Labelled(alphabet, ids, labels), [row.place for row in rows]


def require_consistent(data: Labelled, places: list[str]) -> None:
    first: dict[bytes, int] = {}
    for number, word in enumerate(data.words):
        check_deadline()
        earlier = first.setdefault(word.tobytes(), number)
        if data.labels[earlier] != data.labels[number]:
            raise TallyformerError(
                f"{places[number]}: this word has the other label at {places[earlier]}; "
                "correct one, or allow wrong labels with --noise"
            )


def _split(rows: list[Row], listed: Collection[str]) -> list[list[str]]:
    words, by_character = [], all(len(symbol) == 1 for symbol in listed)
    for row in rows:
        check_deadline()
        parts = row.word.split() if isinstance(row.word, str) else row.word
        words.append([unicodedata.normalize("NFC", part) for part in parts])
        if len(parts) > 1 or not isinstance(row.word, str):
            by_character &= all(len(symbol) == 1 for symbol in words[-1])
    if by_character:
        words = [list("".join(word)) for word in words]
    if "ε" in listed or any("ε" in word for word in words if len(word) > 1):
        return words
    return [[] if word == ["ε"] else word for word in words]  # as commands print the empty word


def _rows(data: Data) -> Iterator[Row]:
    if not isinstance(data, str | os.PathLike):
        return _python_rows(data)
    if Path(data).is_dir():
        return _folder_rows(Path(data))
    if data != "-" and not Path(data).exists() and not is_table(data):
        raise TallyformerError(
            f"{data}: there is no such folder or file; give a folder with main.tok and labels.txt, "
            "or a table"
        )
    return read_table(data)


def _python_rows(pairs: Iterable[tuple[Word, bool | int]]) -> Iterator[Row]:
    if not isinstance(pairs, Iterable):
        raise TallyformerError(f"expected pairs of a word and a label, not {pairs!r:.40}")
    for number, pair in enumerate(pairs, 1):
        match pair:
            case [str() as text, label] if label in (0, 1):
                yield Row(text, bool(label), f"word {number}")
            case [[*symbols], label] if label in (0, 1) and all(type(s) is str for s in symbols):
                yield Row(list(symbols), bool(label), f"word {number}")
            case _:
                raise TallyformerError(
                    f"word {number}: expected a word and a label of 0 or 1, not {pair!r:.40}"
                )


def _folder_rows(folder: Path) -> Iterator[Row]:
    word_file, label_file = folder / "main.tok", folder / "labels.txt"
    text = read_text(word_file)
    words = text.removesuffix("\n").split("\n") if text else []
    labels = read_text(label_file).rstrip().splitlines()
    while len(words) > len(labels) and not words[-1].strip():  # blank lines that an editor left
        words.pop()
    if len(words) != len(labels):
        longer = word_file if len(words) > len(labels) else label_file
        raise TallyformerError(
            f"{longer}:{min(len(words), len(labels)) + 1}: {word_file.name} has {len(words):,} "
            f"lines, but {label_file.name} has {len(labels):,}"
        )
    for line, (word, label) in enumerate(zip(words, labels, strict=True), 1):
        if label.strip() not in _LABELS:
            raise TallyformerError(f"{label_file}:{line}: a label is 0 or 1, not {label!r:.40}")
        yield Row(word, _LABELS[label.strip()], f"{word_file}:{line}")

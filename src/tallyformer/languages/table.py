"""A data set as a language: just its words, read from a folder, a table or Python."""

from __future__ import annotations

import json
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from tallyformer.core.answers import (
    VERDICT_LABELS,
    Answerer,
    Kind,
    Next,
    Relabelled,
    first_forbidden,
)
from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, read_text
from tallyformer.core.tables import Row, is_table, labels_each, read_table
from tallyformer.core.words import (
    Alphabet,
    Ids,
    Lengths,
    Truths,
    Word,
    checked_symbol,
    rows_by_length,
)
from tallyformer.languages.automaton import Automaton

Data = StrPath | Iterable[tuple[Word, bool | int | Word]]

NEXT_FILE, OUTPUTS_FILE = "next-symbols.jsonl", "outputs.jsonl"
UNKNOWN_LABEL = -1

_LABELS = {"0": False, "1": True}


@dataclass(frozen=True, eq=False, repr=False)
class Table(Answerer):
    """Words with their labels. It rejects any other word, and no model is asked about one."""

    alphabet: Alphabet
    words: list[Ids]
    places: list[str]
    labels: Truths
    """Whether each word is a member. In a tagger's table all are."""
    names: tuple[str, ...] = ()
    """The labels of a tagger's table."""
    tagged: Mapping[bytes, Lengths] = field(default_factory=dict)
    """By word, the number of the label after each prefix."""
    following: Mapping[bytes, Truths] = field(default_factory=dict)
    """By member, what may follow each of its prefixes, if the data set says."""

    @property
    def kind(self) -> Kind:
        return "tagger" if self.names else "recogniser"

    @property
    def predicts(self) -> bool:
        return bool(self.following)

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.names or VERDICT_LABELS

    @cached_property
    def by_word(self) -> dict[bytes, bool]:
        return dict(zip(map(_key, self.words), self.labels.tolist(), strict=True))

    def has(self, words: Sequence[Ids]) -> Truths:
        return np.array([_key(word) in self.by_word for word in words], bool)

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return np.array([self.by_word.get(_key(word), False) for word in words], bool)

    def chunks(self, words: Sequence[Ids]) -> Iterator[tuple[Lengths, Ids]]:
        return rows_by_length(words)  # a padded word would be another

    def allowed(self, rows: Ids) -> Truths:
        """Return what may follow each prefix of a member. Another word's are not known."""
        nothing = np.zeros((rows.shape[1] + 1, len(self.alphabet.symbols) + 1), bool)
        return np.array([self.following.get(_key(row), nothing) for row in rows])

    def tags(self, rows: Ids) -> Lengths:
        """Return the label after each prefix of its words, or `UNKNOWN_LABEL`."""
        if self.names:
            return np.array([self.tagged[_key(row)] for row in rows])
        is_member = self.verdicts(list(rows))
        is_known = is_member & self.predicts
        tags = np.where(is_known[:, None], self.allowed(rows)[:, :, -1], UNKNOWN_LABEL)
        tags[:, -1] = is_member
        return tags

    def select(self, chosen: Truths) -> Table:
        """Return the table of just these rows."""
        numbers = np.flatnonzero(chosen).tolist()
        words, places = [self.words[k] for k in numbers], [self.places[k] for k in numbers]
        return replace(self, words=words, places=places, labels=self.labels[chosen])

    def of_prefixes(self) -> Table:
        """Return the table of the prefixes, whose verdicts are a tagger's labels 0 and 1."""
        rows = {}
        for word, place in zip(self.words, self.places, strict=True):
            for length, tag in enumerate(self.tagged[_key(word)][1:], 1):
                rows[_key(word[:length]), tag] = word[:length], place
        words, places = [word for word, _ in rows.values()], [place for _, place in rows.values()]
        return Table(self.alphabet, words, places, np.array([tag for _, tag in rows], bool))

    def as_automaton(self, within: Answerer | None) -> Automaton:
        """Return an automaton that accepts just its words, or those of them in another language."""
        symbols, words = self.alphabet.symbols, self.words
        if within is not None:
            words = list(compress(words, Relabelled(within, symbols).verdicts(words)))
        nowhere = 1  # the state after a prefix of no word
        moves, accepting = [[nowhere] * len(symbols) for _ in range(2)], [False, False]
        for word in words:
            state = 0
            for symbol in word.tolist():
                if moves[state][symbol] == nowhere:
                    moves[state][symbol] = len(moves)
                    moves.append([nowhere] * len(symbols))
                    accepting.append(False)
                state = moves[state][symbol]
            accepting[state] = True
        return Automaton(self.alphabet, moves, accepting)

    def require_consistent(self, advice: str = "correct one") -> None:
        """Refuse a word that comes with both labels."""
        first: dict[bytes, int] = {}
        for number, word in enumerate(self.words):
            check_deadline()
            earlier = first.setdefault(_key(word), number)
            if self.labels[earlier] != self.labels[number]:
                raise TallyformerError(
                    f"{self.places[number]}: this word has the other label at "
                    f"{self.places[earlier]}; {advice}"
                )


def _key(word: Ids) -> bytes:
    return word.astype(np.int32, copy=False).tobytes()


def read_words(
    data: Data, more_symbols: Iterable[str] = (), following: Sequence[Sequence[Next]] = ()
) -> Table:
    """Return the words with their labels. ``following`` has the next symbols along each member.

    Symbols are characters, unless some word shows a longer one between spaces or in a list.
    """
    name = str(data) if isinstance(data, str | os.PathLike) else "the data"
    rows = []
    for row in _rows(data):
        check_deadline()
        if row.label is None and row.tags is None:
            raise TallyformerError(f"{row.place}: this word has no label")
        rows.append(row)
    if not rows:
        raise TallyformerError(f"{name}: there is no word in it")
    answers = {answer for each in following for answer in each}
    symbols = dict.fromkeys([*more_symbols, *(a for answer in answers for a in answer.symbols)])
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
    labels = np.array([row.label for row in rows], bool)
    table = Table(alphabet, ids, [row.place for row in rows], labels)
    if any(row.tags is not None for row in rows):
        return _with_tags(table, rows)
    return _with_following(table, following, name) if following else table


def _with_tags(table: Table, rows: list[Row]) -> Table:
    """Return a tagger's table. A word of one symbol may have had its label read as a verdict."""
    found: dict[bytes, tuple[list[str], str]] = {}
    spaced = (row.tags.split() for row in rows if isinstance(row.tags, str))
    has_long_names = any(len(name) > 1 for names in spaced if names[1:] for name in names)
    for word, row in zip(table.words, rows, strict=True):
        tags = str(int(bool(row.label))) if row.tags is None else row.tags
        if isinstance(tags, str):
            is_split = has_long_names or len(tags.split()) != 1 or len(word) == 1
            tags = tags.split() if is_split else list(tags.strip())
        if len(tags) != len(word):
            raise TallyformerError(
                f"{row.place}: each symbol needs a label, but there are {len(word):,} symbols and "
                f"{len(tags):,} labels; a label for a whole word is 1 or 0"
            )
        try:
            earlier, place = found.setdefault(_key(word), ([*map(checked_symbol, tags)], row.place))
        except TallyformerError as error:
            raise TallyformerError(f"{row.place}: as a label, {error}") from None
        if earlier != [*map(checked_symbol, tags)]:
            raise TallyformerError(f"{row.place}: this word has other labels at {place}")
    used = {tag for tags, _ in found.values() for tag in tags}
    names = VERDICT_LABELS if used <= set(VERDICT_LABELS) else tuple(sorted(used))
    numbers = {name: number for number, name in enumerate(names)}
    tagged = {key: np.array([UNKNOWN_LABEL, *map(numbers.get, x)]) for key, (x, _) in found.items()}
    return replace(table, labels=np.ones(len(rows), bool), names=names, tagged=tagged)


def _with_following(table: Table, following: Sequence[Sequence[Next]], name: str) -> Table:
    members, found = table.select(table.labels), {}
    if len(following) != len(members.words):
        raise TallyformerError(
            f"{name}: it has {len(members.words):,} members, but {NEXT_FILE} has "
            f"{len(following):,} lines"
        )
    rows = {
        answer: [*(a in answer.symbols for a in table.alphabet.symbols), answer.end]
        for answer in {answer for each in following for answer in each}
    }
    for word, place, answers in zip(members.words, members.places, following, strict=True):
        found[_key(word)] = allowed = np.array([rows[answer] for answer in answers])
        fits = len(answers) == len(word) + 1 and answers[-1].end
        if not fits or first_forbidden(allowed[None], word[None])[0] < len(word):
            raise TallyformerError(f"{place}: its line of {NEXT_FILE} does not allow this member")
    return replace(table, following=found)


def following_in(folder: Path) -> list[list[Next]]:
    """Return the next symbols along each member in a data set's folder, if it has them."""
    if not (path := folder / NEXT_FILE).exists():
        return []
    found = []
    for place, line in _json_lists(path):
        if not all(isinstance(x, dict) and type(x.get("s")) is str and "e" in x for x in line):
            raise TallyformerError(f'{place}: expected answers such as {{"s": "a b", "e": true}}')
        found.append([Next(tuple(each["s"].split()), bool(each["e"])) for each in line])
    return found


def _json_lists(path: Path) -> Iterator[tuple[str, list[Any]]]:
    for number, line in enumerate(read_text(path).rstrip().splitlines(), 1):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, list):
            raise TallyformerError(f"{path}:{number}: expected a JSON list, with an item a prefix")
        yield f"{path}:{number}", value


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


def _python_rows(pairs: Iterable[tuple[Word, bool | int | Word]]) -> Iterator[Row]:
    if not isinstance(pairs, Iterable):
        raise TallyformerError(f"expected pairs of a word and a label, not {pairs!r:.40}")
    for number, pair in enumerate(pairs, 1):
        label: object
        match pair:
            case [str() as text, label]:
                word: str | list[str] = text
            case [[*symbols], label] if all(type(symbol) is str for symbol in symbols):
                word = list(symbols)
            case _:
                word, label = "", None
        if isinstance(label, list | tuple):
            yield Row(word, None, f"word {number}", list(map(str, label)))
        elif isinstance(label, str) and labels_each(word, label):
            yield Row(word, None, f"word {number}", label)
        elif label in (0, 1):
            yield Row(word, bool(label), f"word {number}")
        else:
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
    outputs = dict(_json_lists(folder / OUTPUTS_FILE)) if (folder / OUTPUTS_FILE).exists() else None
    for line, (word, label) in enumerate(zip(words, labels, strict=True), 1):
        if label.strip() not in _LABELS:
            raise TallyformerError(f"{label_file}:{line}: a label is 0 or 1, not {label!r:.40}")
        row = Row(word, _LABELS[label.strip()], f"{word_file}:{line}")
        if outputs is not None:  # its first label is the empty prefix's
            row = replace(
                row, tags=[*map(str, outputs.get(f"{folder / OUTPUTS_FILE}:{line}", ()))][1:]
            )
        yield row

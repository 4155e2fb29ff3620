"""Alphabets, and the one place where text becomes symbols."""

from __future__ import annotations

import io
import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, open_text, require_utf8
from tallyformer.core.limits import MAX_EXPANSION, MAX_WORD_LENGTH
from tallyformer.core.tables import Row, checked_lines, is_table, read_table, recognise_table

Word = str | Sequence[str]
"""Text to split into symbols, or the symbols themselves."""

Ids = NDArray[np.int32]
Lengths = NDArray[np.int64]
Truths = NDArray[np.bool_]

SPECIAL_TOKENS = ("<unk>", "<s>", "</s>", "<pad>", "<accept>", "<reject>")
"""In a compiled model's vocabulary these follow the symbols, in this order."""

WHITESPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace())

_INVISIBLE = ("Cc", "Cf")  # Unicode's categories of control and formatting characters
_LISTED = 12  # symbols in a message, which then fits a line
_SPACE = -1  # in place of a symbol's number, for whitespace that is to be dropped
_CHUNK = 1 << 20  # characters handled at once, which bounds the memory of a stream
_CACHED = 1 << 17  # characters looked up at once, which stay in the processor's cache


def quote(symbol: str) -> str:
    """Return the symbol as a program spells it."""
    return json.dumps(symbol, ensure_ascii=not symbol.isprintable())


def quote_all(symbols: Sequence[str]) -> str:
    """Return the symbols as a message lists them. Of many, it shows the first few."""
    return " ".join(map(quote, symbols[:_LISTED])) + (" …" if len(symbols) > _LISTED else "")


def _as_text(symbol: object) -> str:
    if not isinstance(symbol, str):
        raise TallyformerError(f'a symbol is text, such as "0", but got {symbol!r}')
    return symbol


def _as_word(word: object, number: int) -> Word:
    if isinstance(word, str):
        return word
    try:
        return list(word)  # type: ignore[call-overload,no-any-return]
    except TypeError:
        raise TallyformerError(
            f"word {number}: a word is text or a list of symbols, but got {word!r:.40}"
        ) from None


def checked_symbol(symbol: str) -> str:
    """Return the symbol in Unicode NFC, if it may be one."""
    if _as_text(symbol).split() != [symbol]:
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is empty or has whitespace")
    if symbol in SPECIAL_TOKENS:
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is a special token")
    if any("\ud800" <= c <= "\udfff" for c in symbol):
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is half a surrogate pair")
    return unicodedata.normalize("NFC", symbol)


def symbol_range(first: str, last: str) -> list[str]:
    """List the numerals or characters from one to another. Leading zeros set a numeral's width."""
    numerals = all(end.isascii() and end.isdigit() and len(end) < 20 for end in (first, last))
    if not numerals and (len(first), len(last)) != (1, 1):
        raise TallyformerError(
            'a range runs over characters or numerals, as "a".."z" and "0".."99" do'
        )
    low, high = map(int if numerals else ord, (first, last))
    if low > high:
        raise TallyformerError(f"this range runs backwards; write {quote(last)}..{quote(first)}")
    if high - low >= MAX_EXPANSION:
        raise TallyformerError(f"this range is past the limit of {MAX_EXPANSION:,} symbols")
    return [str(k).zfill(len(first)) if numerals else chr(k) for k in range(low, high + 1)]


@dataclass(frozen=True)
class Batch:
    """A batch holds the symbols' numbers of several words, one word after another.

    ``ends`` says where in ``ids`` each word ends. A *stream* is a series of batches, in which the
    symbols after a batch's last end start a word that goes on in the next batch.
    """

    ids: Ids
    ends: NDArray[np.int64]

    @staticmethod
    def of(words: Sequence[Ids]) -> Batch:
        return Batch(np.concatenate(words), np.cumsum([len(word) for word in words]))

    def pieces(self) -> Iterator[tuple[Ids, bool]]:
        """Yield each word's symbols in this batch, and whether the word ends with them."""
        start = 0
        for end in self.ends.tolist():
            yield self.ids[start:end], True
            start = end
        if start < len(self.ids):
            yield self.ids[start:], False


@dataclass(frozen=True)
class Alphabet:
    """Named symbols, numbered from 0.

    A closed alphabet refuses every other symbol. An open one reads them all as `other`.
    """

    symbols: tuple[str, ...]
    closed: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "symbols", tuple(dict.fromkeys(map(checked_symbol, self.symbols))))

    @property
    def other(self) -> int:
        """Return the one number that all the symbols share which the alphabet does not name."""
        return len(self.symbols)

    @property
    def size(self) -> int:
        """Return how many symbols can be told apart: the named ones, and `other` if it is open."""
        return self.other if self.closed else self.other + 1

    @cached_property
    def index(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def special_ids(self) -> dict[str, int]:
        """Return the number of each special token in a compiled model's vocabulary."""
        return {token: number for number, token in enumerate(SPECIAL_TOKENS, self.other)}

    def label_ids(self, labels: Iterable[str]) -> dict[str, int]:
        """Return each label's token: the same symbol's, or else one after the special ones."""
        fresh = count(self.other + len(SPECIAL_TOKENS))
        return {a: self.index[a] if a in self.index else next(fresh) for a in labels}

    @cached_property
    def by_character(self) -> bool:
        """Return whether spaces between symbols are optional."""
        return all(len(symbol) == 1 for symbol in self.symbols)

    def split(self, word: Word) -> list[str]:
        """Return the word's symbols, in NFC, unchecked."""
        if not isinstance(word, str):
            return [unicodedata.normalize("NFC", _as_text(symbol)) for symbol in word]
        parts = self._normalized(word).split()
        return list("".join(parts)) if self.by_character else parts

    def _normalized(self, text: str) -> str:
        """Return a word's text in NFC. ε alone is the empty word, unless it is a named symbol."""
        is_empty = text.strip() == "ε" and "ε" not in self.index
        return "" if is_empty else unicodedata.normalize("NFC", text)

    def join(self, symbols: Iterable[str]) -> str:
        """Return text that `split` reads back as these symbols."""
        symbols = list(symbols)
        packed = "".join(symbols)
        return packed if self.split(packed) == symbols and self.by_character else " ".join(symbols)

    def encode(self, word: Word) -> Ids:
        """Return the numbers of the word's symbols."""
        return self.encode_one(word).ids

    def encode_one(self, word: Word, *, narrow: bool = False) -> Batch:
        """Return a batch of one word. If ``narrow``, its ids may be single bytes."""
        return self._encode([word], lambda _, at: f"symbol {at + 1} of the word", narrow)

    def encode_batch(self, words: Iterable[Word]) -> Batch:
        if isinstance(words, str):
            raise TallyformerError("expected a list of words, but got one string")
        if words is None or isinstance(words, int | float):
            raise TallyformerError(f"expected a list of words, but got {words!r}")
        return self._encode(list(words), lambda word, at: f"word {word + 1}, symbol {at + 1}")

    def read(
        self, path: StrPath, labels: MutableSequence[bool | None] | None = None
    ) -> Iterator[Batch]:
        """Stream the words of a table or of a plain file. ``-`` is standard input.

        The label of each row of a table is appended to ``labels`` before its word is given.
        """
        if is_table(path):
            yield from self._read_table(read_table(path), labels)
            return
        name = "<stdin>" if path == "-" else str(path)
        with open_text(path) as file:  # only once, as it may be a pipe
            read = partial(file.readline if file.isatty() else file.read, _CHUNK)
            opening = read()
            whole = len(opening) < _CHUNK and not file.isatty()
            if reader := recognise_table(opening, name, self.index, self._spells, whole=whole):
                lines = chain(io.StringIO(opening + file.readline()), file)
                yield from self._read_table(reader(checked_lines(lines, name), name), labels)
            elif opening:
                yield from self._read_lines(chain([opening], iter(read, "")), name)

    def _spells(self, text: str) -> bool:
        return not self.closed or self.index.keys() >= set(self.split(text))

    def _read_table(
        self, table: Iterable[Row], labels: MutableSequence[bool | None] | None
    ) -> Iterator[Batch]:
        for rows in _in_chunks(table):
            if labels is not None:
                labels.extend(row.verdict for row in rows)
            yield self._encode_rows(rows)

    def _encode_rows(self, rows: Sequence[Row]) -> Batch:
        words = [row.word for row in rows]
        return self._encode(words, lambda word, at: f"{rows[word].place}: symbol {at + 1}")

    def _read_lines(self, chunks: Iterator[str], name: str) -> Iterator[Batch]:
        line = 1
        done = 0  # symbols of this line that earlier batches gave
        held = ""  # text of this line that is read, but waits for the next chunk
        unfinished = False  # whether the last line so far lacks its newline

        def place(word: int, symbol: int) -> str:
            earlier = done if word == 0 else 0
            return f"{name}:{line + word}: symbol {earlier + symbol + 1}"

        while (chunk := next(chunks, "")) or unfinished:
            require_utf8(chunk, name, line)
            unfinished = bool(chunk) and not chunk.endswith("\n")
            lines = unicodedata.normalize("NFC", held + (chunk or "\n")).split("\n")
            lines[-1], held = self._hold_back(lines[-1])
            words: list[Word] = list(lines)
            if done and lines[0].strip() == "ε":
                words[0] = ["ε"]  # this is the end of a long word, and not the empty word
            batch = self._encode(words, place)
            if done + batch.ends[0] > MAX_WORD_LENGTH:
                raise TallyformerError(f"{name}:{line}: past the limit of 2³² symbols a word")
            done = done + len(batch.ids) if len(lines) == 1 else int(np.diff(batch.ends)[-1])
            line += len(lines) - 1
            yield Batch(batch.ids, batch.ends[:-1])

    def _hold_back(self, text: str) -> tuple[str, str]:
        """Split an unfinished line into what can be read now, and what waits for the next chunk.

        A short line waits whole. Of a long one, the last symbol waits, since it may go on.
        """
        if len(text) < _CHUNK:
            return "", text
        if text[-1].isspace():
            return text, ""
        if self.by_character:
            cut = len(text) - 1
            while cut > 0 and len(text) - cut < 32 and unicodedata.combining(text[cut]):
                cut -= 1
            return text[:cut], text[cut:]
        last = text.rsplit(maxsplit=1)[-1]
        too_long_to_be_named = max(map(len, self.symbols)) + 32
        return text[: -len(last)], last[:too_long_to_be_named]

    def _encode(
        self, words: Sequence[Word], place: Callable[[int, int], str], narrow: bool = False
    ) -> Batch:
        texts = [word for word in words if isinstance(word, str)]
        if len(texts) < len(words):
            words = [_as_word(word, number) for number, word in enumerate(words, 1)]
        if self.by_character and len(texts) == len(words):
            batch = self._encode_characters(texts)
        else:
            split = [self.split(word) for word in words]
            numbers = map(self.index.get, chain.from_iterable(split), repeat(self.other))
            batch = Batch(np.fromiter(numbers, np.int32), _ends(split))
        has_other = len(batch.ids) and batch.ids.max() == self.other
        if has_other and self.closed:
            first = int(batch.ids.argmax())
            word = int(np.searchsorted(batch.ends, first, side="right"))
            at = first - (int(batch.ends[word - 1]) if word else 0)
            raise TallyformerError(
                f"{place(word, at)}: {self.refusal(self.split(words[word])[at])}"
            )
        if has_other:
            self._refuse_invisible(words, place)
        return batch if narrow else Batch(batch.ids.astype(np.int32, copy=False), batch.ends)

    def _refuse_invisible(self, words: Sequence[Word], place: Callable[[int, int], str]) -> None:
        """Refuse an invisible character, which an open alphabet would silently read as a symbol."""
        text = "".join(word if isinstance(word, str) else "".join(word) for word in words)
        if text.isprintable():
            return
        unnamed = set(text).difference(WHITESPACE, *self.symbols)
        invisible = {c for c in unnamed if unicodedata.category(c) in _INVISIBLE}
        if not invisible:
            return
        for number, word in enumerate(words):
            for at, symbol in enumerate(self.split(word)):
                if found := invisible.intersection(symbol):
                    raise TallyformerError(
                        f"{place(number, at)}: {quote(symbol[:40])} has the invisible character "
                        f"U+{ord(min(found)):04X}; remove it, or name it in the program"
                    )

    def refusal(self, symbol: str) -> str:
        """Say why a symbol outside a closed alphabet is refused."""
        return f"{quote(symbol[:40])} is not in the alphabet {quote_all(self.symbols)}"

    def _encode_characters(self, texts: list[str]) -> Batch:
        """Return the batch of words whose symbols are characters. Ids are bytes if they fit."""
        text = "".join(texts)
        is_narrow = text.isascii() and self.other < 128
        if not text.isascii():
            texts = [self._normalized(each) for each in texts]
            text = "".join(texts)
        look_up = self._look_up_ascii if is_narrow else self._look_up
        ids: NDArray[Any] = np.empty(len(text), np.int8 if is_narrow else np.int32)
        for start in range(0, len(text), _CACHED):
            ids[start : start + _CACHED] = look_up(text[start : start + _CACHED])
        ends = _ends(texts)
        if len(ids) and ids.min() == _SPACE:
            kept = np.flatnonzero(ids != _SPACE)
            return Batch(ids[kept], np.searchsorted(kept, ends))
        return Batch(ids, ends)

    def _look_up(self, text: str) -> Ids:
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        return self._by_code_point.take(points, mode="clip")

    def _look_up_ascii(self, text: str) -> NDArray[np.int8]:
        """Encode the symbols. Consecutive ones, like "01" or "abc", need only a subtraction."""
        points, table = text.encode(), self._by_code_point[:256].astype(np.int8).tobytes()
        if (first := table.find(bytes(range(self.other)))) >= 0:
            ids = np.frombuffer(points, np.uint8) - first
            if ids.max(initial=0) < self.other:
                return ids.view(np.int8)
        return np.frombuffer(points.translate(table), np.int8)

    @cached_property
    def _by_code_point(self) -> Ids:
        """Return each code point's number. The last entry serves all higher code points."""
        table = np.full(max(map(ord, (*self.symbols, *WHITESPACE))) + 2, self.other, np.int32)
        table[[ord(c) for c in WHITESPACE]] = _SPACE
        table[[ord(c) for c in self.symbols]] = range(self.other)
        return table


def numbers_by_length(words: Iterable[Ids]) -> dict[int, list[int]]:
    """Return, for each length, the numbers of the words that have it."""
    numbers: dict[int, list[int]] = {}
    for number, word in enumerate(words):
        numbers.setdefault(len(word), []).append(number)
    return numbers


def rows_by_length(words: Sequence[Ids]) -> Iterator[tuple[Lengths, Ids]]:
    """Yield the words of each length: their numbers, and their rows, which need no padding."""
    for numbers in numbers_by_length(words).values():
        yield np.array(numbers), np.array([words[number] for number in numbers], np.int32)


def whole_words(batches: Iterable[Batch]) -> Iterator[Ids]:
    """Yield the words of a stream, each in one array."""
    return (ids for batch in finished_words(batches) for ids, _ in batch.pieces())


def finished_words(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield the same stream, with each word wholly in the batch in which it ends."""
    pending: list[Ids] = []
    for batch in batches:
        if not len(batch.ends):
            pending.append(batch.ids)
            yield Batch(batch.ids[:0], batch.ends)
            continue
        ids = np.concatenate([*pending, batch.ids[: batch.ends[-1]]])
        yield Batch(ids, batch.ends + sum(map(len, pending)))
        pending = [batch.ids[batch.ends[-1] :]]


def _in_chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row.word) + len(row.place)
        if size >= _CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _ends(words: Sequence[Sequence[str]]) -> NDArray[np.int64]:
    return np.fromiter(map(len, words), np.int64, len(words)).cumsum()

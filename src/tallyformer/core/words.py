"""Alphabets, and the one place where text becomes symbols."""

from __future__ import annotations

import json
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.core.files import StrPath, open_text, require_utf8
from tallyformer.core.limits import MAX_WORD_LENGTH

Word = str | Sequence[str]
"""Text to split into symbols, or the symbols themselves."""

Ids = NDArray[np.int32]

SPECIAL_TOKENS = ("<unk>", "<s>", "</s>", "<pad>", "<accept>", "<reject>")
"""In a compiled model's vocabulary these follow the symbols, in this order."""

WHITESPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace())

_EMPTY_HINT = 'the empty word prints as ε, but is given as "" or as an empty line'
_SPACE = -1
_CHUNK = 1 << 20  # characters handled at once, which bounds the memory of a stream


def quote(symbol: str) -> str:
    """The symbol as a program spells it."""
    return json.dumps(symbol, ensure_ascii=not symbol.isprintable())


def _as_text(symbol: object) -> str:
    if not isinstance(symbol, str):
        raise TallyformerError(f'a symbol is text, such as "0", but got {symbol!r}')
    return symbol


def checked_symbol(symbol: str) -> str:
    """The symbol in Unicode NFC, if it may be one."""
    if _as_text(symbol).split() != [symbol]:
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is empty or has whitespace")
    if symbol in SPECIAL_TOKENS:
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is a special token")
    if any("\ud800" <= c <= "\udfff" for c in symbol):
        raise TallyformerError(f"{quote(symbol)} cannot be a symbol: it is half a surrogate pair")
    return unicodedata.normalize("NFC", symbol)


@dataclass(frozen=True)
class Batch:
    """Words laid end to end. In a stream, symbols past the last end go on in the next batch."""

    ids: Ids
    ends: NDArray[np.int64]

    def pieces(self) -> Iterator[tuple[Ids, bool]]:
        """Each word's symbols in this batch, and whether the word ends with them."""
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
        """The number of every symbol that is not named."""
        return len(self.symbols)

    @cached_property
    def index(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def special_ids(self) -> dict[str, int]:
        """The number of each special token in a compiled model's vocabulary."""
        return {token: number for number, token in enumerate(SPECIAL_TOKENS, self.other)}

    @cached_property
    def by_character(self) -> bool:
        """Whether spaces between symbols are optional."""
        return all(len(symbol) == 1 for symbol in self.symbols)

    def split(self, word: Word) -> list[str]:
        """The word's symbols, in NFC, unchecked."""
        if not isinstance(word, str):
            return [unicodedata.normalize("NFC", _as_text(symbol)) for symbol in word]
        parts = unicodedata.normalize("NFC", word).split()
        return list("".join(parts)) if self.by_character else parts

    def join(self, symbols: Iterable[str]) -> str:
        """Text that `split` reads back as these symbols."""
        symbols = list(symbols)
        packed = "".join(symbols)
        return packed if self.split(packed) == symbols and self.by_character else " ".join(symbols)

    def encode(self, word: Word) -> Ids:
        """The numbers of the word's symbols."""
        return self.encode_one(word).ids

    def encode_one(self, word: Word) -> Batch:
        return self._encode([word], lambda _, symbol: f"symbol {symbol + 1} of the word")

    def encode_batch(self, words: Iterable[Word]) -> Batch:
        if isinstance(words, str):
            raise TallyformerError("expected a list of words, but got one string")
        return self._encode(list(words), lambda word, at: f"word {word + 1}, symbol {at + 1}")

    def read(self, path: StrPath) -> Iterator[Batch]:
        """Stream a file of words, one a line, in constant memory. ``-`` is standard input."""
        name = "<stdin>" if path == "-" else str(path)
        line, done, held, unfinished = 1, 0, "", False  # done: symbols of this line already sent

        def place(word: int, symbol: int) -> str:
            return f"{name}:{line + word}: symbol {symbol + 1 + (0 if word else done)}"

        with open_text(path) as file:
            read = file.readline if file.isatty() else file.read
            while (chunk := read(_CHUNK)) or unfinished:
                require_utf8(chunk, name, line)
                unfinished = bool(chunk) and not chunk.endswith("\n")
                lines = unicodedata.normalize("NFC", held + (chunk or "\n")).split("\n")
                lines[-1], held = self._hold_back(lines[-1])
                batch = self._encode(lines, place)
                if done + batch.ends[0] > MAX_WORD_LENGTH:
                    raise TallyformerError(f"{name}:{line}: past the limit of 2³² symbols a word")
                done = done + len(batch.ids) if len(lines) == 1 else int(np.diff(batch.ends)[-1])
                line += len(lines) - 1
                yield Batch(batch.ids, batch.ends[:-1])

    def _hold_back(self, text: str) -> tuple[str, str]:
        """Hold back a short unfinished line, or of a long one what the next chunk may alter."""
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

    def _encode(self, words: Sequence[Word], place: Callable[[int, int], str]) -> Batch:
        texts = [word for word in words if isinstance(word, str)]
        if not self.closed and "ε" not in self.index and "ε" in texts:
            message = f"the word ε is read as one symbol; {_EMPTY_HINT}"
            warnings.warn(message, TallyformerWarning, stacklevel=1)
        if self.by_character and len(texts) == len(words):
            batch = self._encode_characters(texts)
        else:
            split = [self.split(word) for word in words]
            numbers = map(self.index.get, chain.from_iterable(split), repeat(self.other))
            batch = Batch(np.fromiter(numbers, np.int32), _ends(split))
        if self.closed and len(batch.ids) and batch.ids.max() == self.other:
            first = int(batch.ids.argmax())
            word = int(np.searchsorted(batch.ends, first, side="right"))
            at = first - (int(batch.ends[word - 1]) if word else 0)
            raise TallyformerError(
                f"{place(word, at)}: {self.refusal(self.split(words[word])[at])}"
            )
        return batch

    def refusal(self, symbol: str) -> str:
        """Why a symbol outside a closed alphabet is refused."""
        listed = " ".join(map(quote, self.symbols[:12])) + (" …" if self.other > 12 else "")
        hint = f"; {_EMPTY_HINT}" if symbol == "ε" else ""
        return f"{quote(symbol[:40])} is not in the alphabet {listed}{hint}"

    def _encode_characters(self, texts: list[str]) -> Batch:
        text = "".join(texts)
        if text.isascii():
            points = np.frombuffer(text.encode("ascii"), np.uint8)
        else:
            texts = [unicodedata.normalize("NFC", each) for each in texts]
            points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
        ids = np.empty(len(points), np.int32)
        for start in range(0, len(points), _CHUNK):  # take() widens its indices to 8 bytes each
            span = slice(start, start + _CHUNK)
            self._by_code_point.take(points[span], out=ids[span], mode="clip")
        ends = _ends(texts)
        if len(ids) and ids.min() == _SPACE:
            kept = np.flatnonzero(ids != _SPACE)
            return Batch(ids[kept], np.searchsorted(kept, ends))
        return Batch(ids, ends)

    @cached_property
    def _by_code_point(self) -> Ids:
        """The last entry serves all higher code points."""
        table = np.full(max(map(ord, (*self.symbols, *WHITESPACE))) + 2, self.other, np.int32)
        table[[ord(c) for c in WHITESPACE]] = _SPACE
        table[[ord(c) for c in self.symbols]] = range(self.other)
        return table


def whole_words(batches: Iterable[Batch]) -> Iterator[Ids]:
    """The words of a stream, each in one array."""
    pending: list[Ids] = []
    for batch in batches:
        for ids, ended in batch.pieces():
            pending.append(ids)
            if ended:
                yield np.concatenate(pending)
                pending = []


def _ends(words: Sequence[Sequence[str]]) -> NDArray[np.int64]:
    return np.fromiter(map(len, words), np.int64, len(words)).cumsum()

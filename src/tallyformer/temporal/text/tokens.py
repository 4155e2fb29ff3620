"""What the parsers of programs, `.foc` sentences and `.fo` files have in common."""

from __future__ import annotations

import json
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple, Protocol

from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import SourceText, TallyformerError
from tallyformer.core.limits import MAX_DIGITS, MAX_TEXT_BYTES

SYNONYMS = {
    **{"¬": "!", "∧": "&&", "∨": "||", "→": "->", "⇒": "->", "↔": "<->", "⇔": "<->"},
    **{"≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "≠": "!=", "−": "-", "×": "*", "·": "*"},
    **{"⊤": "true", "⊥": "false", "∈": "in"},
}
"""The ASCII spelling of each mathematical sign."""


class Located(Protocol):
    """Anything that was written from ``start`` to ``end`` of a text."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class Token(NamedTuple):
    kind: str  # the group of the lexer's pattern that matched, or "end"
    text: str  # operators in their ASCII spelling
    start: int
    end: int
    written: str = ""  # as messages quote it


def checked_source(text: str, name: str, noun: str) -> SourceText:
    """Return the text ready to parse, or refuse one that is too long, calling it ``noun``."""
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise TallyformerError(f"{name}: the {noun} is past the limit of 10 MB")
    return SourceText.of(text, name)


def symbol_of(spelling: str) -> str:
    """Return the symbol that is written as ``"a"``, ``Q_a`` or ``Q_{a}``."""
    if spelling.startswith('"'):
        return str(json.loads(spelling, strict=False))
    return spelling[3:-1] if spelling[2] == "{" and spelling[3:] else spelling[2:]


class TokenStream:
    """A parser's place in a list of tokens, whose last is an ``end``."""

    def __init__(self, source: SourceText, tokens: Iterable[Token], unit: str) -> None:
        """Start at the first token. Messages say that an ``end`` ends the ``unit``."""
        self.source, self.tokens, self.at, self._unit = source, list(tokens), 0, unit

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        check_deadline()
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, text: str) -> bool:
        """Return whether the next token has this text, and take it if so."""
        return self.peek().text == text and bool(self.take())

    def expect(self, text: str) -> Token:
        if self.peek().text != text:
            raise self.unexpected(f"`{text}`")
        return self.take()

    def expect_version(self, known: int) -> None:
        if not self.accept(str(known)):
            message = f"this release reads version {known}; upgrade Tallyformer"
            raise self.error(self.peek(), message)

    def take_symbol(self, *kinds: str) -> str:
        """Return the symbol that the next token spells, which must be of one of these kinds."""
        if self.peek().kind not in kinds:
            raise self.unexpected('a symbol in quotes, such as "a"')
        try:
            return symbol_of(self.take().text)
        except json.JSONDecodeError:
            raise self.error(self.peek(-1), r"bad escape; write \\ for a backslash") from None

    def take_number(self, *, is_divisor: bool = False) -> Fraction:
        if (token := self.peek()).kind != "number":
            raise self.unexpected("an integer")
        if len(token.text) > MAX_DIGITS:
            raise self.error(token, f"this number is past the limit of {MAX_DIGITS:,} digits")
        if not (number := Fraction(self.take().text)) and is_divisor:
            raise self.error(token, "division by zero")
        return number

    def unexpected(self, wanted: str) -> TallyformerError:
        token = self.peek()
        found = f"the {self._unit} ends" if token.kind == "end" else f"found `{token.written[:40]}`"
        return self.error(token, f"expected {wanted}, but {found}")

    def error(self, at: Located, message: str) -> TallyformerError:
        return self.source.error(at.start, at.end, message)

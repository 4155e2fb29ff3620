"""Regular expressions over symbols, and their automata."""

from __future__ import annotations

import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tallyformer.core.errors import Source, TallyformerError, TallyformerWarning
from tallyformer.core.limits import MAX_REGEX_POSITIONS
from tallyformer.core.words import Alphabet, checked_symbol
from tallyformer.languages.automaton import Automaton, enumerate_states

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{[^{}]*\}|\\.|\[\^|\S')
_BOUNDS = re.compile(r"\{\s*([0-9]{1,9})\s*(,\s*([0-9]{1,9})?\s*)?\}")
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@dataclass(frozen=True)
class _Part:
    """A subexpression: the sets of positions, as bit masks, that may begin and end a match."""

    first: int = 0
    last: int = 0
    nullable: bool = True


class Regex:
    """An expression as its position automaton: a state for each occurrence of a symbol."""

    def __init__(self, text: str, alphabet: Alphabet) -> None:
        self._source = Source(unicodedata.normalize("NFC", text), "<regex>")
        self._alphabet = alphabet
        self._tests: list[tuple[frozenset[str], bool]] = []  # listed symbols, and whether negated
        self._follow: list[int] = []
        self.symbols: set[str] = set()
        self._whole = self._parse()

    def matches(self, word: Iterable[str]) -> bool:
        state = self._whole.first, self._whole.nullable
        for symbol in word:
            state = self._after(state[0] & self._reading(symbol))
        return state[1]

    def automaton(self, symbols: Sequence[str]) -> Automaton:
        """By the subset construction."""
        readers = [self._reading(symbol) for symbol in symbols]
        states, moves = enumerate_states(
            (self._whole.first, self._whole.nullable),
            lambda state: (self._after(state[0] & reader) for reader in readers),
        )
        accepting = [may_end for _, may_end in states]
        return Automaton(Alphabet(tuple(symbols)), moves, accepting, f"regex:{self._source.text}")

    def _reading(self, symbol: str) -> int:
        tests = enumerate(self._tests)
        return sum(1 << at for at, (listed, negated) in tests if (symbol in listed) != negated)

    def _after(self, positions: int) -> tuple[int, bool]:
        """The positions that may be read next, and whether a match may end here."""
        candidates = 0
        for position in _members(positions):
            candidates |= self._follow[position]
        return candidates, bool(positions & self._whole.last)

    def _parse(self) -> _Part:
        tokens = _TOKEN.finditer(self._source.text)
        groups = [_Group(None, 0)]
        for token in tokens:
            group, text = groups[-1], token[0]
            if text in _REPEATS or text[0] == "{":
                if group.latest is None:
                    raise self._error(token, "there is nothing here to repeat")
                self._warn_of_union(token)
                group.latest = self._repeat(group.latest, group.latest_start, token)
                continue
            self._settle(group, ends_choice=text in ("|", ")"))
            start = len(self._tests)
            if text == "(":
                groups.append(_Group(token, start))
            elif text == ")":
                if len(groups) == 1:
                    raise self._error(token, 'this closes no group; write ")" for the symbol')
                groups.pop()
                groups[-1].latest, groups[-1].latest_start = group.choices, group.start
            elif text != "|":
                group.latest, group.latest_start = self._atom(token, tokens), start
        if groups[-1].opening is not None:
            raise self._error(groups[-1].opening, 'this is never closed; write "(" for the symbol')
        self._settle(groups[0], ends_choice=True)
        return groups[0].choices

    def _warn_of_union(self, token: re.Match[str]) -> None:
        start, end = token.span()
        if re.fullmatch(r"\s\+\s", self._source.text[start - 1 : end + 1]):
            message = "this `+` means one or more; for a union, as papers mean it, write `|`"
            message = self._source.describe(start, end, message)
            warnings.warn(message, TallyformerWarning, stacklevel=1)

    def _settle(self, group: _Group, ends_choice: bool) -> None:
        group.sequence, group.latest = self._then(group.sequence, group.latest or _Part()), None
        if ends_choice:
            old, new = group.choices, group.sequence
            nullable = old.nullable or new.nullable
            group.choices = _Part(old.first | new.first, old.last | new.last, nullable)
            group.sequence = _Part()

    def _atom(self, token: re.Match[str], rest: Iterator[re.Match[str]]) -> _Part:
        if token[0] in ("ε", "∅"):
            return _Part(nullable=token[0] == "ε")
        listed = []
        if token[0] in ("[", "[^"):
            for member in rest:
                if member[0] == "]":
                    break
                if member[0] == "-":
                    raise self._error(member, 'ranges are not supported; write "-" for the symbol')
                listed.append(self._symbol(member))
            else:
                raise self._error(token, 'this is never closed; write "[" for the symbol')
        elif token[0] in ("]", "}", "^", "$"):
            raise self._error(token, f'unexpected; write "{token[0]}" for the symbol')
        elif token[0] != ".":
            listed.append(self._symbol(token))
        self._require_room(1, token)
        position = 1 << len(self._tests)
        self._tests.append((frozenset(listed), token[0] in (".", "[^")))
        self._follow.append(0)
        return _Part(position, position, nullable=False)

    def _symbol(self, token: re.Match[str]) -> str:
        text = token[0]
        if text == "\\" or (text[0] == "\\" and text[1].isalnum()):
            raise self._error(token, "a backslash escapes only an operator, as in \\(")
        try:
            symbol = checked_symbol(json.loads(text) if text[0] == '"' else text[-1])
        except json.JSONDecodeError:
            raise self._error(token, "this quoted symbol is unclosed or badly escaped") from None
        except TallyformerError as error:
            raise self._error(token, str(error)) from None
        if self._alphabet.closed and symbol not in self._alphabet.index:
            hint = "" if self._alphabet.by_character else "; quote symbols longer than a character"
            raise self._error(token, self._alphabet.refusal(symbol) + hint)
        self.symbols.add(symbol)
        return symbol

    def _then(self, left: _Part, right: _Part) -> _Part:
        if right.first:
            for position in _members(left.last):
                self._follow[position] |= right.first
        return _Part(
            left.first | (right.first if left.nullable else 0),
            right.last | (left.last if right.nullable else 0),
            left.nullable and right.nullable,
        )

    def _repeat(self, part: _Part, start: int, token: re.Match[str]) -> _Part:
        """The part holds the positions from ``start`` on, so its copies are shifts of it."""
        least, most = _REPEATS.get(token[0]) or self._bounds(token)
        size, times = len(self._tests) - start, max(1, least, most or 0)
        self._require_room(max(1, size) * (times - 1), token)
        copies = [part]
        for shift in (size * copy for copy in range(1, times)):
            self._tests += self._tests[start : start + size]
            self._follow += [follow << shift for follow in self._follow[start : start + size]]
            copies.append(_Part(part.first << shift, part.last << shift, part.nullable))
        if most is None:
            self._then(copies[-1], copies[-1])
        result = _Part()
        for number in reversed(range(times if most != 0 else 0)):
            result = self._then(copies[number], result)
            result = _Part(result.first, result.last, result.nullable or number >= least)
        return result

    def _bounds(self, token: re.Match[str]) -> tuple[int, int | None]:
        found = _BOUNDS.fullmatch(token[0])
        if not found or (found[3] and int(found[3]) < int(found[1])):
            raise self._error(token, "expected {n}, {n,} or {n,m} with n ≤ m")
        return int(found[1]), None if found[2] and not found[3] else int(found[3] or found[1])

    def _require_room(self, more: int, token: re.Match[str]) -> None:
        if len(self._tests) + more > MAX_REGEX_POSITIONS:
            raise self._error(token, f"written out, this is past {MAX_REGEX_POSITIONS:,} symbols")

    def _error(self, token: re.Match[str], message: str) -> TallyformerError:
        return self._source.error(token.start(), token.end(), message)


@dataclass
class _Group:
    """An open bracket while parsing: ``choices | sequence latest``."""

    opening: re.Match[str] | None
    start: int
    choices: _Part = _Part(nullable=False)
    sequence: _Part = _Part()
    latest: _Part | None = None
    latest_start: int = 0


def _members(mask: int) -> Iterator[int]:
    while mask:
        highest = mask.bit_length() - 1
        yield highest
        mask ^= 1 << highest

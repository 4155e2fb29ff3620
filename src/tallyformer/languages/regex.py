"""Regular expressions over symbols. They mean what they mean in Python's `re`, or are refused.

Beyond `re`, whitespace is ignored, a symbol may be quoted, and some notation of papers is read.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

from tallyformer.core.errors import SourceText, TallyformerError, warn
from tallyformer.core.limits import MAX_EXPANSION, MAX_REGEX_POSITIONS
from tallyformer.core.words import Alphabet, checked_symbol, quote_all
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.nondeterministic import Nondeterministic

_SYMBOL = r'"(?:[^"\\]|\\.)*"|\\.|\S'
_REPEAT = r"(?:\^?(?:\{[^{}]*\}|[*+])|\?)[?+]?|\{"  # perhaps raised, or lazy, or possessive
_CLASS = rf"\[\^?+\]?+(?:\s|(?!\])(?>{_SYMBOL}))*+\]"
_OPENING = r"\((?:\?(?::|P<[^\W\d]\w*>)?)?"
_TOKEN = re.compile(f"(?P<repeat>{_REPEAT})|(?P<set>{_CLASS})|{_OPENING}|{_SYMBOL}")
_MEMBER = re.compile(rf"(?P<first>{_SYMBOL})(?:-(?P<last>{_SYMBOL}))?")
_BOUNDS = re.compile(r"\{\s*(?=[0-9,])([0-9]{0,9})\s*(?:(,)\s*([0-9]{0,9})\s*)?\}")
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1), "{*}": (0, None), "{+}": (1, None)}

# Unless the alphabet lists them, the first of these are read as papers mean them. The second are
# too often letters, or have no counterpart here, so they are symbols that get a warning.
_FROM_PAPERS = {"Σ": ".", "∪": "|", "∣": "|", "∗": "*", "⋆": "*", "⁺": "+", "ϵ": "ε", "𝜀": "ε"}
_DOUBTFUL = {
    **dict.fromkeys("λΛ", "for the empty word, write ε"),
    **dict.fromkeys("φϕΦØø⌀", "for no word, write ∅"),
    **dict.fromkeys("Γ∑", "for any symbol, write Σ"),
    **dict.fromkeys("∨⋃", "for a union, write `|`"),
    **dict.fromkeys("·⋅∘•◦", "one part follows another with nothing between them"),
    **dict.fromkeys("⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ", "for a power, write {n}"),
    **dict.fromkeys("∩∧¬∖ᶜ", "there is no intersection, difference or complement"),
}


@dataclass(frozen=True)
class _Symbols:
    """One symbol: any that is listed, or if ``negated`` any that is not."""

    listed: frozenset[str] = frozenset()
    negated: bool = False
    size = 1


@dataclass(frozen=True)
class _Repeat:
    part: _Part
    least: int
    most: int | None
    size: int


@dataclass
class _Group:
    """A choice between sequences of parts. Its ``size`` counts its symbols, repeats written out."""

    opening: re.Match[str] | None = None
    choices: list[list[_Part]] = field(default_factory=lambda: [[]])
    size: int = 0
    pluses: list[re.Match[str]] = field(default_factory=list)


_Part = _Symbols | _Repeat | _Group


class Regex:
    """An expression that has been parsed. ``symbols`` are those that it names.

    A closed ``alphabet`` refuses other symbols. A sign that it lists, such as Σ, is a symbol.
    """

    def __init__(self, text: str, alphabet: Alphabet) -> None:
        self._source = SourceText(unicodedata.normalize("NFC", text), "<regex>")
        self._alphabet = alphabet
        self._doubts: dict[str, re.Match[str]] = {}  # each warning, and where it first applies
        self._has_union = False
        self._negated: list[tuple[frozenset[str], re.Match[str]]] = []  # each `.`, Σ and `[^…]`
        self.symbols: set[str] = set()
        self._whole = self._parse()
        for message, token in self._doubts.items():
            warn(self._source.describe(*token.span(), message))

    def require_other_symbols(self, known: Sequence[str] = ()) -> None:
        """Refuse a class such as ``[^a]`` that matches no symbol named here or ``known``."""
        for listed, token in self._negated:
            if listed and listed >= {*self.symbols, *known}:
                message = "this matches no symbol that is named; give the others with --alphabet"
                raise self._error(token, message)

    def automaton(self, symbols: Sequence[str]) -> Automaton:
        """Return an automaton of the words over these symbols that match as a whole.

        As in Thompson's construction, each part is laid between two states. No part has a move into
        its first state or out of its last, so parts can share them.
        """
        alphabet, machine, fresh = Alphabet(tuple(symbols)), Nondeterministic(), count(2)
        known = frozenset(alphabet.symbols)
        read = cache(lambda part: known - part.listed if part.negated else known & part.listed)
        machine.final.add(1)
        pending: list[tuple[_Part, int, int]] = [(self._whole, 0, 1)]

        def lay(parts: list[_Part], first: int, last: int) -> list[int]:
            states = [first, *(next(fresh) for _ in parts[1:]), last]
            if parts:
                pending.extend(reversed([*zip(parts, states, states[1:], strict=False)]))
            else:
                machine.skips[first].append(last)
            return states

        for laid in count():
            if not pending:
                break
            if laid > MAX_EXPANSION:
                raise TallyformerError(f"written out, this is past {MAX_EXPANSION:,} parts")
            part, first, last = pending.pop()
            match part:
                case _Symbols():
                    machine.moves[first].append((read(part), last))
                case _Group():
                    for choice in part.choices:
                        lay(choice, first, last)
                case _Repeat():
                    copies = max(1, part.least) if part.most is None else part.most
                    states = lay([part.part] * copies, entry := next(fresh), end := next(fresh))
                    machine.skips[first].append(entry)
                    if part.least == 0:
                        machine.skips[first].append(last)
                    for state in [end, *states[max(1, part.least) :]]:  # after enough copies
                        machine.skips[state].append(last)
                    if part.most is None:
                        machine.skips[end].append(states[-2])
        automaton = machine.deterministic(0, alphabet, f"regex:{self._source.text}")
        if not self._negated:
            return automaton
        sign, listed = self._negated[0][1][0], quote_all(alphabet.symbols)
        hint = "" if self._alphabet.closed else "; --alphabet adds other symbols"
        return replace(automaton, caveat=f"`{sign:.20}` is read over the alphabet {listed}{hint}")

    def _parse(self) -> _Group:
        """Return the tree of the whole expression. Open groups are on a stack, so none recurses."""
        groups = [_Group()]
        tokens = [*_TOKEN.finditer(self._source.text)]
        spellings = [self._spelling(token[0]) for token in tokens]
        self._has_union = "|" in spellings
        for token, text, after in zip(tokens, spellings, [*spellings[1:], "|"], strict=False):
            group = groups[-1]
            parts = group.choices[-1]
            part: _Part
            if token["repeat"] or text in _REPEATS:
                if not parts:
                    hint = "; a set of symbols is written [ab]" if text[0] == "{" else ""
                    raise self._error(token, f"there is nothing here to repeat{hint}")
                group.size -= parts[-1].size
                part = self._repeat(parts.pop(), text, token)
                if token[0] == "+":
                    group.pluses.append(token)
            elif text == "(?":
                raise self._error(token, "lookaround, flags and the like are not supported")
            elif text[0] == "(":
                groups.append(_Group(token))
                continue
            elif text == ")":
                if len(groups) == 1:
                    raise self._error(token, 'this closes no group; write ")" for the symbol')
                self._doubt_pluses(part := groups.pop())
            elif text == "|":
                group.choices.append([])
                continue
            elif (text in ("^", r"\A") and not parts) or (text in ("$", r"\Z") and after == "|"):
                if len(groups) > 1 or text in self._alphabet.index:
                    raise self._error(token, f"leave this anchor out; {_literal(text)}")
                continue  # the whole word must match anyway
            else:
                part = self._atom(text, token)
                if isinstance(part, _Symbols) and part.negated:
                    self._negated.append((part.listed, token))
            groups[-1].choices[-1].append(part)
            groups[-1].size += part.size
            if groups[-1].size > MAX_REGEX_POSITIONS:
                raise self._too_large(token)
        if groups[-1].opening is not None:
            raise self._error(groups[-1].opening, 'this is never closed; write "(" for the symbol')
        self._doubt_pluses(groups[0])
        return groups[0]

    def _spelling(self, text: str) -> str:
        return text if text in self._alphabet.index else _FROM_PAPERS.get(text, text)

    def _repeat(self, part: _Part, text: str, token: re.Match[str]) -> _Repeat:
        """Return the part repeated. A lazy repeat matches the same whole words as a greedy one."""
        text = text.removeprefix("^")
        if isinstance(part, _Repeat) or (len(text) > 1 and text[-1] == "+"):
            raise self._error(
                token,
                "to repeat a repeat, put brackets round it, as in (a*)+; possessive repeats are "
                "not supported, and a union is written `|`",
            )
        text = text[0] + text[1:].removesuffix("?")
        if text in _REPEATS:
            least, most = _REPEATS[text]
        elif found := _BOUNDS.fullmatch(text):
            least = int(found[1] or 0)
            most = int(found[3]) if found[3] else None
            if not found[2]:  # no comma
                most = least
        if not (text in _REPEATS or found) or (most is not None and most < least):
            hint = 'write "{" for the symbol, and [ab] for a set'
            raise self._error(
                token, f"expected {{n}}, {{n,}}, {{,m}} or {{n,m}} with n ≤ m; {hint}"
            )
        if (copies := max(1, least, most or 0)) > MAX_REGEX_POSITIONS:
            raise self._too_large(token)
        return _Repeat(part, least, most, part.size * copies)

    def _doubt_pluses(self, group: _Group) -> None:
        """Warn of a `+` that could be a paper's union.

        It could if it stands between spaces, or if the expression has no `|` and the group would
        be well formed with a union for each `+`. A `+` after a class, or beside one space, repeats.
        """
        text = self._source.text
        between = [
            text[plus.start() - 1].isspace() == text[plus.end() : plus.end() + 1].isspace()
            and text[plus.start() - 1] not in ".]"
            and not re.match(r"\s*([)$]|$)", text[plus.end() : plus.end() + 9])
            for plus in group.pluses
        ]
        could_be_paper = all(between) and not self._has_union
        for plus, is_between in zip(group.pluses, between, strict=True):
            if could_be_paper or (is_between and text[plus.end()].isspace()):
                message = "this `+` means one or more; for a union, as papers mean it, write `|`"
                self._doubts.setdefault(message, plus)

    def _atom(self, text: str, token: re.Match[str]) -> _Part:
        if text in ("ε", "∅"):
            return _Group(choices=[[]] if text == "ε" else [])
        if text == ".":
            return _Symbols(negated=True)
        if token["set"]:
            negated = text[1] == "^"
            start = token.start() + len("[^" if negated else "[")
            members = _MEMBER.finditer(token.string, start, token.end() - 1)
            return _Symbols(frozenset(s for each in members for s in self._members(each)), negated)
        if text == "[":
            raise self._error(token, 'this is never closed; write "[" for the symbol')
        if text in ("]", "}", "^", "$"):
            power = ", and {n} for a power" if text == "^" else ""
            raise self._error(token, f"unexpected; {_literal(text)}{power}")
        is_cup = token.string[token.start() - 1 : token.end() + 1] == " U "
        hint = _DOUBTFUL.get("⋃" if is_cup else text)
        if hint and text not in self._alphabet.index:
            message = f"{text} is read as a symbol, which quotes would confirm; {hint}"
            self._doubts.setdefault(message, token)
        return _Symbols(frozenset([self._symbol(text, token)]))

    def _members(self, member: re.Match[str]) -> Iterator[str]:
        """Give the symbols of one member of a class. Of a range, give those that can be symbols."""
        if member["last"] is None:
            around = member.string[member.start() - 1 : member.end() + 1]
            if member[0] == "-" and around != around.strip():
                raise self._error(member, f"a range has no spaces; {_literal('-')}")
            yield self._symbol(member[0], member)
            return
        first, last = (self._unquoted(member[end], member) for end in ("first", "last"))
        if len(first + last) > 2 or first > last:
            raise self._error(member, "a range runs from one character up to another, as a-z does")
        if ord(last) - ord(first) >= MAX_REGEX_POSITIONS:
            raise self._too_large(member)
        for symbol in map(chr, range(ord(first), ord(last) + 1)):
            if symbol in self._alphabet.index or (not self._alphabet.closed and _is_plain(symbol)):
                self.symbols.add(symbol)
                yield symbol

    def _symbol(self, text: str, token: re.Match[str]) -> str:
        symbol = self._unquoted(text, token)
        if self._alphabet.closed and symbol not in self._alphabet.index:
            hint = "" if self._alphabet.by_character else "; quote symbols longer than a character"
            raise self._error(token, self._alphabet.refusal(symbol) + hint)
        self.symbols.add(symbol)
        return symbol

    def _unquoted(self, text: str, token: re.Match[str]) -> str:
        if re.fullmatch(r"\\[0-9A-Za-z]?", text):
            raise self._error(
                token, "a backslash escapes only an operator, as in \\(; write a class as [0-9]"
            )
        try:
            return checked_symbol(json.loads(text) if text[0] == '"' else text[-1])
        except json.JSONDecodeError:
            raise self._error(token, "this quoted symbol is unclosed or badly escaped") from None
        except TallyformerError as error:
            raise self._error(token, str(error)) from None

    def _too_large(self, token: re.Match[str]) -> TallyformerError:
        return self._error(token, f"written out, this is past {MAX_REGEX_POSITIONS:,} symbols")

    def _error(self, token: re.Match[str], message: str) -> TallyformerError:
        return self._source.error(*token.span(), message)


def _literal(text: str) -> str:
    return f'write "{text[-1]}" for the symbol'


def _is_plain(character: str) -> bool:
    """Return whether a character can be a symbol just as it is."""
    is_normal = unicodedata.is_normalized("NFC", character)
    return is_normal and not character.isspace() and unicodedata.category(character) != "Cs"

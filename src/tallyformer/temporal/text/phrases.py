"""What a piece of program text stands for, and the operators that join such pieces."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

from tallyformer.core.errors import SourceText, TallyformerError
from tallyformer.core.limits import MAX_DIGITS
from tallyformer.core.words import quote
from tallyformer.temporal import syntax
from tallyformer.temporal.nodes import RELATIONS, Connective, Node, Place, Relation
from tallyformer.temporal.syntax import Formula, Term
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.tokens import Located

T = TypeVar("T")
_CONNECTIVES: dict[int, Connective] = {s.IFF: "iff", s.OR: "or", s.AND: "and"}


class Phrase(NamedTuple):
    """A node, where it was written, and what is known of it before any word is read."""

    node: Node
    start: int
    end: int
    nesting: int = 0
    integer: int | None = None  # its value, if it is made of integer literals alone
    truth: bool | None = None  # its value, if it only compares such integers, or variables
    symbol: str | None = None  # if it is one symbol
    members: tuple[str, ...] | None = None  # if it is a set
    is_variable: bool = False  # whether its symbol is a variable's value, so it may be a numeral

    def as_number(self) -> Phrase:
        """Return the integer that a variable's numeral stands for, or else the phrase itself."""
        value = numeral_value(self.symbol) if self.is_variable else None
        if value is None:
            return self
        return Phrase(syntax.as_term(value), self.start, self.end, self.nesting, value)


def numeral_value(symbol: object) -> int | None:
    """Return the integer that a symbol such as "7", "07" or "-7" spells, if it spells one."""
    if isinstance(symbol, str) and len(symbol) <= MAX_DIGITS and re.fullmatch("-?[0-9]+", symbol):
        return int(symbol)
    return None


class Operators:
    """Builds nodes from phrases. What a builder refuses gets its place in the text."""

    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.calls: list[s.Call] = []  # of functions that are being written out

    def error(self, at: Located, message: str) -> TallyformerError:
        if self.calls:
            line = self.source.text.count("\n", 0, self.calls[0].start) + 1
            message += f" (where line {line} uses `{self.calls[0].name.text}`)"
        return self.source.error(at.start, at.end, message)

    def checked(self, at: Located, build: Callable[..., T], *arguments: object) -> T:
        try:
            return build(*arguments)
        except TallyformerError as refusal:
            raise self.error(at, str(refusal)) from None

    def place(self, at: Located) -> Place:
        return Place(self.source, at.start, at.end)

    def formula(self, phrase: Phrase) -> Formula:
        return self.checked(phrase, syntax.as_formula, phrase.node)

    def term(self, phrase: Phrase) -> Term:
        """Return the count or the number that the phrase stands for."""
        phrase = phrase.as_number()
        if phrase.is_variable:
            raise self.error(
                phrase,
                f"this is a Boolean, the test for {quote(phrase.symbol or '')}, but a count is "
                "needed; count it with #[…], or let the variable range over numerals only",
            )
        return self.checked(phrase, syntax.as_term, phrase.node)

    def join(self, level: int, operators: Sequence[str], parts: list[Phrase], at: Phrase) -> Phrase:
        """Return the parts, joined by these operators of one level. ``at`` spans them all."""
        if level == s.PRODUCT:
            return self._product([part.as_number() for part in parts], at)
        if level == s.SUM:
            return self._sum(operators, [part.as_number() for part in parts], at)
        if level == s.COMPARE:
            return self._comparison(operators, parts, at)
        if level == s.IF:
            then, condition, otherwise = parts
            operands = self.formula(condition), self.term(then), self.term(otherwise)
            return at._replace(node=self.checked(at, syntax.where, *operands))
        formulas, truths = [*map(self.formula, parts)], [part.truth for part in parts]
        if level in (s.IMPLIES, s.SINCE):  # these group to the right
            node = formulas.pop()
            for word, left in zip(reversed(operators), reversed(formulas), strict=True):
                op = "implies" if level == s.IMPLIES else word
                node = self.checked(at, Formula, op, (left, node), self.place(at))
            return at._replace(node=node)
        if None not in truths and level != s.IFF:
            at = at._replace(truth=all(truths) if level == s.AND else any(truths))
        return at._replace(node=syntax.connect(_CONNECTIVES[level], *formulas))

    def _sum(self, operators: Sequence[str], parts: list[Phrase], at: Phrase) -> Phrase:
        signs = [1, *(1 if word == "+" else -1 for word in operators)]
        signed = list(zip(signs, parts, strict=True))
        terms = tuple(self.term(part) if sign > 0 else -self.term(part) for sign, part in signed)
        if all(part.integer is not None for part in parts):
            at = at._replace(integer=sum(sign * (part.integer or 0) for sign, part in signed))
        return at._replace(node=self.checked(at, Term, "sum", terms))

    def _product(self, parts: list[Phrase], whole: Phrase) -> Phrase:
        base = next((part for part in parts if part.integer is None), parts[-1])
        term, value = self.term(base), base.integer
        for part in reversed(parts):
            if part is base:
                continue
            if part.integer is None:
                raise self.error(whole, "one side of `*` must be an integer: the logic is linear")
            term = term * part.integer
            value = None if value is None else value * part.integer
            if value is not None and value.bit_length() > 3 * MAX_DIGITS:
                value = None  # too long to spell as a factor
        return whole._replace(node=term, integer=value)

    def _comparison(self, operators: Sequence[str], parts: list[Phrase], at: Phrase) -> Phrase:
        if all(isinstance(part.node, Formula) for part in parts):
            raise self.error(at, "only counts can be compared; for Booleans write `<->`")
        parts = [part.as_number() for part in parts]
        links = [
            self.checked(at, syntax.compare, left, relation(word), right, self.place(at))
            for word, (left, right) in zip(operators, pairwise(map(self.term, parts)), strict=True)
        ]
        integers = [part.integer for part in parts if part.integer is not None]
        if len(integers) == len(parts):
            at = at._replace(truth=are_related(operators, integers))
        return at._replace(node=syntax.all_of(links))


def relation(word: str) -> Relation:
    return cast(Relation, "==" if word == "=" else word)


def are_related(operators: Sequence[str], numbers: Sequence[int]) -> bool:
    links = zip(operators, pairwise(numbers), strict=True)
    return all(RELATIONS[relation(word)](*pair) for word, pair in links)

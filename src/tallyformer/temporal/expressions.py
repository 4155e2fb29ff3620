"""Parsing one expression, by precedence climbing.

Rules are generators that yield the sub-rule they need, and `_run` keeps them on a list, so
nesting costs no Python stack.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from tallyformer.core.errors import Source, TallyformerError, TallyformerWarning, suggestion
from tallyformer.core.limits import MAX_DIGITS, MAX_NESTING
from tallyformer.temporal import syntax
from tallyformer.temporal.lexer import TOO_DEEP, Token
from tallyformer.temporal.syntax import Formula, Node, Op, Place, Term

IF, IFF, IMPLIES, OR, AND, NOT, COMPARE, SUM, PRODUCT, MINUS, ATOM = range(11)
_LEVELS = {
    "if": IF,
    "<->": IFF,
    "->": IMPLIES,
    **dict.fromkeys(("||", "or"), OR),
    **dict.fromkeys(("&&", "and"), AND),
    **dict.fromkeys(("=", "==", "!=", "<", "<=", ">", ">="), COMPARE),
    **dict.fromkeys("+-", SUM),
    "*": PRODUCT,
}
_CONNECTIVES: dict[int, Op] = {IFF: "iff", OR: "or", AND: "and"}
_CALLS = {"min": "min(C, C)", "max": "max(C, C)", "mod": "mod(m, r)", "prev": "prev(B, k)"}
_BUILT_IN = {
    "true": syntax.TRUE,
    "false": syntax.FALSE,
    **dict.fromkeys(("odd", "ODD"), syntax.mod(2, 1)),
}

T = TypeVar("T")


class Phrase(NamedTuple):
    node: Node
    start: int
    end: int
    nesting: int = 0
    integer: int | None = None  # its value, if it is made of integer literals alone


Rule = Generator[Any, Phrase, Phrase]


class ExpressionParser:
    def __init__(self, source: Source, tokens: list[Token]) -> None:
        self.source, self.tokens, self.at = source, tokens, 0
        self.names: dict[str, Phrase] = {}
        self.guards: dict[str, int] = {}  # imported `pred` names, and their distances
        self.symbols: dict[str, Token] = {}  # where each symbol is first named
        self.deepest_name = -1  # the nesting of the deepest definition used by this expression

    def expression(self) -> Phrase:
        self.deepest_name = -1
        phrase = _run(self._binary(IF))
        return self._nested(phrase._replace(nesting=max(phrase.nesting, self.deepest_name + 1)), 0)

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, text: str) -> Token:
        if self.peek().text != text:
            raise self.unexpected(f"`{text}`")
        return self.take()

    def unexpected(self, wanted: str) -> TallyformerError:
        token = self.peek()
        found = "the line ends" if token.kind == "end" else f"found `{token.text[:40]}`"
        return self.error(token, f"expected {wanted}, but {found}")

    def error(self, at: Token | Phrase, message: str) -> TallyformerError:
        return self.source.error(at.start, at.end, message)

    def checked(self, at: Token | Phrase, build: Callable[..., T], *arguments: object) -> T:
        """Call a builder, and give what it refuses a place."""
        try:
            return build(*arguments)
        except TallyformerError as refusal:
            raise self.error(at, str(refusal)) from None

    def formula(self, phrase: Phrase) -> Formula:
        return self.checked(phrase, syntax.as_formula, phrase.node)

    def symbol(self) -> Formula:
        token = self.peek()
        if token.kind == "query":
            text = token.text[3:-1] if token.text[2] == "{" and token.text[3:] else token.text[2:]
        elif token.kind == "string":
            try:
                text = json.loads(token.text, strict=False)
            except json.JSONDecodeError:
                raise self.error(token, r"bad escape; write \\ for a backslash") from None
        else:
            raise self.unexpected('a symbol in quotes, such as "a"')
        node = self.checked(self.take(), syntax.symbol, text)
        self.symbols.setdefault(node.value, token)
        return node

    def _term(self, phrase: Phrase) -> Term:
        return self.checked(phrase, syntax.as_term, phrase.node)

    def _level(self) -> int:
        return _LEVELS.get(self.peek().text, -1)

    def _binary(self, lowest: int, *, after_else: bool = False) -> Rule:
        left = yield self._prefix()
        while (level := self._level()) >= lowest:
            operators, parts = [], [left]
            if level == IF:
                if after_else:
                    self._warn_of_precedence("the earlier `else`", here="after", there="before")
                self.take()
                parts.append((yield self._binary(IFF)))
                self.expect("else")
                parts.append((yield self._binary(IF, after_else=True)))
            while level != IF and self._level() == level:
                operators.append(self.take().text)
                parts.append((yield self._binary(level + 1)))
                following = self.peek().text
                if (operators[-1], following) in (("-", "+"), ("*", "+"), ("*", "-")):
                    self._warn_of_precedence(f"`{operators[-1]}`")
            whole = Phrase(left.node, left.start, parts[-1].end, max(p.nesting for p in parts))
            left = self._combine(level, operators, parts, whole)
        return left

    def _combine(self, level: int, operators: list[str], parts: list[Phrase], at: Phrase) -> Phrase:
        node: Node
        if level == PRODUCT:
            return self._product(parts, at)
        if level == SUM:
            signs = [1, *(1 if operator == "+" else -1 for operator in operators)]
            signed = list(zip(signs, parts, strict=True))
            terms = tuple(self._term(p) if sign > 0 else -self._term(p) for sign, p in signed)
            if all(part.integer is not None for part in parts):
                at = at._replace(integer=sum(sign * (p.integer or 0) for sign, p in signed))
            node = self.checked(at, Term, "sum", terms)
        elif level == COMPARE:
            if all(isinstance(part.node, Formula) for part in parts):
                raise self.error(at, "only counts can be compared; for Booleans write `<->`")
            place = Place(self.source, at.start, at.end)
            links = [
                self.checked(at, syntax.compare, left, "==" if op == "=" else op, right, place)
                for op, (left, right) in zip(
                    operators, pairwise(map(self._term, parts)), strict=True
                )
            ]
            node = links[0] if len(links) == 1 else syntax.connect("and", *links)
        elif level == IF:
            then, condition, otherwise = parts
            operands = self.formula(condition), self._term(then), self._term(otherwise)
            node = self.checked(at, syntax.where, *operands)
        elif level == IMPLIES:
            *premises, node = map(self.formula, parts)
            for premise in reversed(premises):
                node = syntax.connect("implies", premise, node)
        else:
            node = syntax.connect(_CONNECTIVES[level], *map(self.formula, parts))
        return at._replace(node=node)

    def _product(self, parts: list[Phrase], whole: Phrase) -> Phrase:
        base = next((part for part in parts if part.integer is None), parts[-1])
        term, value = self._term(base), base.integer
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

    def _prefix(self) -> Rule:
        token = self.peek()
        if self._is_not(token):
            self.take()
            operand = yield self._binary(NOT)
            if self._level() in (AND, OR):
                self._warn_of_precedence("`!`")
            return self._prefixed(token, ~self.formula(operand), operand)
        if token.text == "-":
            self.take()
            operand = yield self._binary(MINUS)
            negated = None if operand.integer is None else -operand.integer
            return self._prefixed(token, -self._term(operand), operand)._replace(integer=negated)
        if token.text in ("#", "%"):
            return (yield self._count())
        return (yield self._atom())

    def _is_not(self, token: Token) -> bool:
        return token.text in ("!", "not") and token.text not in self.names

    def _count(self) -> Rule:
        mark, distance = self.take(), None
        if mark.text == "#" and self.peek().text == "[" and self.peek(2).text == "]":
            distance = self.guards.get(self.peek(1).text)
            self.at += 3 if distance else 0
        if bracketed := self.peek().text == "[":
            operand = yield self._bracketed("]")
        elif self._is_not(self.peek()):
            negation = self.take()
            operand = yield self._atom()
            operand = self._prefixed(negation, ~self.formula(operand), operand)
        else:
            operand = yield self._atom()
        if not bracketed and self._level() in (AND, OR):
            self._warn_of_precedence(f"`{mark.text}`")
        formula = self.formula(operand)
        if distance:
            place = Place(self.source, mark.start, operand.end)
            node = syntax.where(Formula("prev", (formula,), distance, place), 1, 0)
        else:
            node = syntax.count(formula) if mark.text == "#" else syntax.average(formula)
        return Phrase(node, mark.start, operand.end, operand.nesting)

    def _bracketed(self, closing: str) -> Rule:
        start = self.take().start
        inner = yield self._binary(IF)
        return self._nested(inner._replace(start=start, end=self.expect(closing).end), 1)

    def _atom(self) -> Rule:
        token = self.peek()
        if token.text == "(":
            return (yield self._bracketed(")"))
        if token.text in _CALLS and self.peek(1).text == "(":
            return (yield self._call())
        if token.text in self.names:
            self.deepest_name = max(self.deepest_name, self.names[self.take().text].nesting)
            return self.names[token.text]._replace(start=token.start, end=token.end)
        if token.kind in ("string", "query"):
            return Phrase(self.symbol(), token.start, token.end)
        if token.kind == "number":
            return self._number()
        if token.text in _BUILT_IN:
            return Phrase(_BUILT_IN[self.take().text], token.start, token.end)
        if token.kind != "name" or token.text in _LEVELS or token.text == "else":
            raise self.unexpected("a formula or a count")
        if token.text in self.guards:
            raise self.error(token, f"`{token.text}` is a guard; write `#[{token.text}] B`")
        hint = suggestion(token.text, [*self.names, *_BUILT_IN, *_CALLS])
        if token.text in _CALLS:
            hint = f"; write {_CALLS[token.text]}"
        elif token.text in ("pred", "pos_even"):
            hint = f"; add the line `#import {token.text}`"
        elif f"\n{self.source.text[: token.start]}".rstrip(" \t").endswith("\n#"):
            hint += "; a comment starts with `//`"
        hint = hint or f'; the symbol is written "{token.text[:40]}"'
        raise self.error(token, f"unknown name `{token.text[:40]}`{hint}")

    def _number(self) -> Phrase:
        first = last = self.peek()
        value = Fraction(self._digits())
        if self.peek().text == "/":
            self.take()
            last, denominator = self.peek(), self._digits()
            if not denominator:
                raise self.error(last, "division by zero")
            value /= denominator
        integer = int(value) if value.denominator == 1 else None
        return Phrase(syntax.as_term(value), first.start, last.end, integer=integer)

    def _digits(self) -> int:
        if self.peek().kind != "number":
            raise self.unexpected("an integer")
        if len(self.peek().text) > MAX_DIGITS:
            raise self.error(self.peek(), f"this number is past the limit of {MAX_DIGITS:,} digits")
        return int(self.take().text)

    def _call(self) -> Rule:
        name, arguments = self.take(), list[Phrase]()
        while not arguments or self.peek().text == ",":
            self.take()
            arguments.append((yield self._binary(IF)))
        nesting = max(argument.nesting for argument in arguments)
        at = Phrase(syntax.TRUE, name.start, self.expect(")").end, nesting)
        integers = [argument.integer for argument in arguments]
        node: Node
        if name.text in ("min", "max") and len(arguments) == 2:
            node = self.checked(at, Term, name.text, tuple(map(self._term, arguments)))
        elif name.text == "mod" and len(arguments) == 2 and None not in integers:
            node = self.checked(at, syntax.mod, *integers)
        elif name.text == "prev" and len(arguments) <= 2 and None not in integers[1:]:
            node = self.checked(at, syntax.prev, self.formula(arguments[0]), *integers[1:])
        else:
            legend = "counts C" if name.text in ("min", "max") else "integer literals"
            raise self.error(at, f"write {_CALLS[name.text]}, with {legend}")
        node = replace(node, place=Place(self.source, at.start, at.end))
        return self._nested(at._replace(node=node), 1)

    def _prefixed(self, operator: Token, node: Node, operand: Phrase) -> Phrase:
        """An operator and the brackets of its operand are one level of nesting."""
        phrase = Phrase(node, operator.start, operand.end, operand.nesting)
        return self._nested(phrase, self.source.text[operand.start] not in "(#%")

    def _nested(self, phrase: Phrase, levels: int) -> Phrase:
        if phrase.nesting + levels > MAX_NESTING:
            raise self.error(phrase, TOO_DEEP)
        return phrase._replace(nesting=phrase.nesting + levels)

    def _warn_of_precedence(
        self, first: str, *, here: str = "before", there: str = "after"
    ) -> None:
        if self.source.name.endswith(".cr"):
            token = self.peek()
            message = (
                f"{first} is applied {here} this `{token.text}`, but other readers of .cr files "
                f"apply it {there}; add brackets"
            )
            described = self.source.describe(token.start, token.end, message)
            warnings.warn(described, TallyformerWarning, stacklevel=1)


def _run(rule: Rule) -> Phrase:
    stack = [rule]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    assert isinstance(result, Phrase)
    return result

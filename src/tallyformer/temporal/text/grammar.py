"""Tokens to lines of surface syntax, with expressions read by precedence climbing.

Few words are reserved. Any other is a keyword only where a name could not stand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from tallyformer.core.errors import SourceText
from tallyformer.core.limits import MAX_DISTANCE
from tallyformer.temporal.nesting import Step, T, run
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.lexer import tokenize
from tallyformer.temporal.text.tokens import Token, TokenStream

LANGUAGE_VERSION = 1

_LEVELS = {
    "if": s.IF,
    "<->": s.IFF,
    "->": s.IMPLIES,
    **dict.fromkeys(("||", "or"), s.OR),
    **dict.fromkeys(("&&", "and"), s.AND),
    **dict.fromkeys(("since", "until"), s.SINCE),
    **dict.fromkeys(("=", "==", "!=", "<", "<=", ">", ">="), s.COMPARE),
    **dict.fromkeys("+-", s.SUM),
    "*": s.PRODUCT,
}
_FOLDS = ("any", "all", "sum", "min", "max")
_NOT_FUNCTIONS = ("min", "max", "mod", "prev", "not")  # `min(a, b) = 1` is a comparison
_SYMBOL = ("string", "query")


class Grammar(TokenStream):
    """The parser of a program's lines, which gives each as it was written."""

    def __init__(self, source: SourceText) -> None:
        extension = re.search(r"(?m)^[^\S\n]*(#[^\S\n]*cstar)\b", source.text)
        if extension and not re.search(r"(?m)^\s*(set\s+)?cstar\b", source.text):
            message = "the `#cstar` extension of .cr files is not supported"
            raise source.error(*extension.span(1), message)  # before its syntax upsets the lexer
        super().__init__(source, tokenize(source), "line")
        self.defined: set[str] = set()
        self.guards: dict[str, int] = {}  # imported `pred` names, and their distances

    def lines(self) -> Iterator[tuple[s.Line, set[str]]]:
        """Yield each line, with the names that occur in it."""
        while self.at < len(self.tokens):
            first = self.at
            if self.peek().kind != "end" and (line := self._line(self.peek(), self.peek(1))):
                yield line, {token.text for token in self.tokens[first : self.at]}
            if self.peek().kind != "end":
                raise self.unexpected("an operator or the end of the line")
            self.take()

    # Lines

    def _line(self, first: Token, second: Token) -> s.Line | None:
        binds = self._is_binder(1) and second.text not in _LEVELS
        if first.kind in ("name", "query") and second.text == "=":
            return self._definition(self._name(), [])
        has_head = first.kind == "name" and self._brackets_precede_equals()
        if has_head and second.text == "[":
            name = self._name()
            return self._definition(name, run(self._list(self._index, "]")))
        if has_head and first.text not in _NOT_FUNCTIONS:
            name, parameters = self._name(), run(self._list(self._parameter, ")"))
            return s.Function(name, parameters, self._body())
        if first.text == "alphabet" and first.text not in self.defined:
            return s.AlphabetLine(self._name(), self._items())
        if first.text == "set" and second.kind == "name" and self.peek(2).text == "=":
            self.take()
            name = self._name()
            self._operator("=")
            self.defined.add(name.text)
            return s.SetLine(name, self._items())
        if first.text == "next" and (binds or second.kind in _SYMBOL or second.text == "end"):
            self.take()
            ends = second.text == "end" and not binds
            return s.NextLine(self._name() if ends else self._subject(), self._body())
        if first.text == "output" and (binds or second.kind in _SYMBOL):
            self.take()
            return s.OutputLine(self._subject(), self._body())
        if first.text == "version" and second.kind == "number":
            self.take()
            self.expect_version(LANGUAGE_VERSION)
            return None
        if (first.text, second.text) == ("#", "import") and self.peek(2).kind == "name":
            self.at += 2
            return self._import(self._name())
        if first.text in ("&&", "||", "->", "<->"):
            advice = "a formula continues only after an operator, or inside brackets"
            raise self.error(first, f"a line cannot start with this; {advice}")
        return s.BareFormula(run(self._binary(s.IF)))

    def _definition(self, name: s.Name, indices: list[s.Binder | s.Tree]) -> s.Definition:
        line = s.Definition(name, indices, self._body())
        if not indices:
            self.defined.add(name.text)
            self.guards.pop(name.text, None)
        return line

    def _body(self) -> s.Tree:
        self._operator("=")
        return run(self._binary(s.IF))

    def _import(self, name: s.Name) -> s.EvenImport | None:
        if name.text == "pos_even":
            return s.EvenImport(name)
        if not (match := re.fullmatch("pred([0-9]{0,9})", name.text)):
            message = "only `pred`, `predK` (such as `pred2`) and `pos_even` are built in"
            raise self.error(name, message)
        self.guards[name.text] = int(match[1] or 1)
        if not 1 <= self.guards[name.text] <= MAX_DISTANCE:
            raise self.error(name, f"the distance must be from 1 to the limit of {MAX_DISTANCE}")
        return None

    def _items(self) -> list[s.Tree]:
        """Read symbols, ranges and sets, to the end of the line."""
        items: list[s.Tree] = []
        while not items or self.peek().kind != "end":
            if items and self.peek().text == ",":
                self._operator(",")
            items.append(self._name() if self.peek().kind == "name" else self._symbol_or_range())
        return items

    def _subject(self) -> s.Binder | s.Quoted:
        return self._symbol() if self.peek().kind in _SYMBOL else run(self._binder(in_head=True))

    def _index(self) -> Step[s.Binder | s.Tree]:
        return self._binder() if self._is_binder(0) else self._binary(s.IF)

    def _parameter(self) -> Step[s.Name]:
        yield from ()
        if self.peek().kind != "name":
            raise self.unexpected("a parameter's name")
        return self._name()

    def _brackets_precede_equals(self) -> bool:
        """Return whether brackets open at the second token, and ``=`` follows them."""
        if self.peek(1).text not in ("(", "["):
            return False
        ahead, depth = 2, 1
        while depth:
            text = self.peek(ahead).text
            depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(text, 0)
            ahead += 1
        return self.peek(ahead).text == "="

    # Expressions

    def _binary(self, lowest: int, *, in_head: bool = False) -> Step[s.Tree]:
        """Read an expression. With ``in_head``, ``=`` ends it and is no comparison."""

        def next_level() -> int:
            return -1 if in_head and self.peek().text == "=" else self._level()

        left: s.Tree = yield self._prefixed(in_head)
        while (level := next_level()) >= lowest:
            operators, parts = [], [left]
            if level == s.IF:
                self._operator("if")
                parts.append((yield self._binary(s.IFF)))
                self._operator("else")
                parts.append((yield self._binary(s.IF)))
            while level != s.IF and next_level() == level:
                operators.append(self._operator(self.peek().text))
                parts.append((yield self._binary(level + 1, in_head=in_head)))
            left = s.Chain(left.start, parts[-1].end, level, operators, parts)
        return left

    def _prefixed(self, in_head: bool) -> Step[s.Tree]:
        if self._is_not(self.peek()):
            return self._prefix("!", lambda: self._binary(s.NOT, in_head=in_head))
        return self._factor()

    def _factor(self) -> Step[s.Tree]:
        if self.peek().text == "-":
            return self._prefix("-", self._factor)
        return self._count() if self.peek().text in ("#", "%", "#>") else self._atom()

    def _prefix(self, operator: str, read: Callable[[], Step[s.Tree]]) -> Step[s.Tree]:
        """Take the next token as this operator, and read its operand."""
        token = self.peek()
        self._operator(token.text)
        operand = yield read()
        return s.Prefixed(token.start, operand.end, operator, operand)

    def _count(self) -> Step[s.Tree]:
        mark, distance = self.take(), None
        if mark.text == "#" and self.peek().text == "[" and self.peek(2).text == "]":
            distance = self.guards.get(self.peek(1).text)
            self.at += 3 if distance else 0
            if not distance and self.peek(1).text == "pred" and self.peek(3).kind in _SYMBOL:
                raise self.error(self.peek(1), "to use this as a guard, add a line `#import pred`")
        operand = yield self._bracketed("]") if self.peek().text == "[" else self._counted()
        if distance:
            return s.Guarded(mark.start, operand.end, distance, operand)
        return s.Prefixed(mark.start, operand.end, mark.text, operand)

    def _counted(self) -> Step[s.Tree]:
        """Read the formula after a ``#`` without brackets: one atom, perhaps negated."""
        if not self._is_not(self.peek()):
            return (yield from self._atom())
        negation = self.take()
        operand = yield self._atom()
        return s.Prefixed(negation.start, operand.end, "!", operand)

    def _bracketed(self, closing: str) -> Step[s.Tree]:
        start = self.take().start
        inner = yield self._binary(s.IF)
        return s.Bracketed(start, self.expect(closing).end, inner)

    def _atom(self) -> Step[s.Tree]:
        token, following = self.peek(), self.peek(1).text
        tree: s.Tree
        if token.text == "(":
            tree = yield self._bracketed(")")
        elif token.text in self.defined and following not in ("(", "["):
            tree = self._name()
        elif token.kind in _SYMBOL:
            tree = self._symbol_or_range()
        elif token.kind == "number":
            tree = self._number()
        elif token.kind != "name" or token.text in ("if", "else", "and", "or"):
            raise self.unexpected("a formula or a count")
        elif following == "[":
            name, indices = self._name(), (yield self._list(lambda: self._binary(s.IF), "]"))
            tree = s.Member(name.start, self.peek(-1).end, name, indices)
        elif following == "(":
            tree = yield self._call()
        elif token.text in self.guards:
            raise self.error(token, f"`{token.text}` is a guard; write `#[{token.text}] B`")
        else:
            tree = self._name()
        return tree

    def _call(self) -> Step[s.Tree]:
        name = self._name()
        if name.text in _FOLDS and self._is_binder(1):
            binders = yield self._list(self._binder, ":")
            body = yield self._binary(s.IF)
            return s.Fold(name.start, self.expect(")").end, name.text, binders, body)
        arguments = yield self._list(lambda: self._binary(s.IF), ")")
        return s.Call(name.start, self.peek(-1).end, name, arguments)

    def _list(self, item: Callable[[], Step[T]], closing: str) -> Step[list[T]]:
        """Read items with commas between them, from an opening bracket on."""
        self.take()
        items: list[T] = []
        while not (closing == ")" == self.peek().text and not items):
            items.append((yield item()))
            if not self.accept(","):
                break
        self.expect(closing)
        return items

    def _is_binder(self, ahead: int) -> bool:
        variable = self.peek(ahead)
        return (
            variable.kind == "name" and variable.text != "not" and self.peek(ahead + 1).text == "in"
        )

    def _binder(self, *, in_head: bool = False) -> Step[s.Binder]:
        if not self._is_binder(0):
            raise self.unexpected("a variable and its set, as in `x in symbols`")
        variable, _ = self._name(), self.take()
        items: list[s.Tree] = []
        while not items or self.peek().kind in _SYMBOL:
            item = yield self._bound()
            if self.accept(".."):
                last = yield self._bound()
                item = s.Range(item.start, last.end, item, last)
            items.append(item)
        condition = None
        if self.peek().text == "if":
            self._operator("if")
            condition = yield self._binary(s.IFF, in_head=in_head)
        return s.Binder(variable, items, condition)

    def _bound(self) -> Step[s.Tree]:
        """Read an item of a binder's set, or an end of a range."""
        return self._binary(s.SUM)

    def _symbol_or_range(self) -> s.Tree:
        first = self._symbol()
        if not self.accept(".."):
            return first
        last = self._symbol()
        return s.Range(first.start, last.end, first, last)

    # Tokens

    def _symbol(self) -> s.Quoted:
        token = self.peek()
        return s.Quoted(token.start, token.end, self.take_symbol(*_SYMBOL))

    def _number(self) -> s.Numeral:
        start, value = self.peek().start, self.take_number()
        if self.accept("/"):
            value /= self.take_number(is_divisor=True)
        return s.Numeral(start, self.peek(-1).end, value)

    def _name(self) -> s.Name:
        token = self.take()
        return s.Name(token.start, token.end, token.text)

    def _operator(self, text: str) -> str:
        """Take an operator. If it ends its line, go on with the next that is not blank."""
        self.expect(text)
        following = self.at
        while following < len(self.tokens) and self.tokens[following].kind == "end":
            following += 1
        if following < len(self.tokens):
            self.at = following
        return text

    def _is_not(self, token: Token) -> bool:
        return token.text in ("!", "not") and token.text not in self.defined

    def _level(self) -> int:
        return _LEVELS.get(self.peek().text, -1)

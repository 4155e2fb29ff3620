"""The grouping of `.cr` files, which is that of the public C-RASP interpreter whose format it is.

- ``+`` binds tighter than ``-``, which binds tighter than ``if``, and that than a comparison.
- ``if … else`` groups to the left.
- ``2 *`` takes all the sum or difference after it.
- ``!`` and ``#`` take all the ``&&`` and ``||`` after them.

Whatever the interpreter lacks, such as ``#[B]`` and ``->``, groups as in a `.crasp` file.
"""

from __future__ import annotations

from collections.abc import Callable

from tallyformer.core.errors import SourceText
from tallyformer.temporal.nesting import Step
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.grammar import Grammar


class CrGrammar(Grammar):
    """The parser of a `.cr` file's lines."""

    def __init__(self, source: SourceText) -> None:
        super().__init__(source)
        self.counts: set[str] = set()  # the names that stand for counts, so far
        self._put_back: list[s.Tree] = []  # a factor that was read only to see whether it counts

    def _definition(self, name: s.Name, indices: list[s.Binder | s.Tree]) -> s.Definition:
        line = super()._definition(name, indices)
        if self._is_count(line.body):
            self.counts.add(name.text)
        else:
            self.counts.discard(name.text)
        return line

    def _prefixed(self, in_head: bool) -> Step[s.Tree]:
        """Read all that stands between two comparisons or connectives."""
        if self.peek().text == "!":
            return self._prefix("!", lambda: self._binary(s.OR, in_head=in_head))
        return super()._prefixed(in_head) if self._is_not(self.peek()) else self._conditional()

    def _bound(self) -> Step[s.Tree]:
        return self._difference()

    def _counted(self) -> Step[s.Tree]:
        """Read the formula after a ``#`` without brackets."""
        return self._joined(s.OR, "||", lambda: self._joined(s.AND, "&&", self._conjunct))

    def _conjunct(self) -> Step[s.Tree]:
        """Read a formula under ``#``. In ``# x > 0``, the comparison is inside if x is a count."""
        if self.peek().text == "!":
            return (yield from self._prefix("!", self._counted))
        if self._is_not(self.peek()):
            return (yield from super()._counted())
        first: s.Tree = yield self._factor()
        if not self._is_count(first):
            return first
        self._put_back.append(first)
        left = yield self._conditional()
        if self._level() != s.COMPARE:
            raise self.unexpected("a comparison, since `#` counts where a formula holds")
        operator = self._operator(self.peek().text)
        return _chain(s.COMPARE, operator, [left, (yield self._conditional())])

    def _conditional(self) -> Step[s.Tree]:
        left: s.Tree = yield self._difference()
        while self.peek().text == "if":
            self._operator("if")
            condition = yield self._binary(s.IFF)
            self._operator("else")
            otherwise = yield self._difference()
            left = s.Chain(left.start, otherwise.end, s.IF, [], [left, condition, otherwise])
        return left

    def _difference(self) -> Step[s.Tree]:
        return self._joined(s.SUM, "-", lambda: self._joined(s.SUM, "+", self._product))

    def _product(self) -> Step[s.Tree]:
        parts = [self._put_back.pop() if self._put_back else (yield self._factor())]
        is_integer = isinstance(parts[0], s.Numeral) and parts[0].value.denominator == 1
        while self.peek().text == "*":
            self._operator("*")
            parts.append((yield self._difference() if is_integer else self._factor()))
        return _chain(s.PRODUCT, "*", parts)

    def _joined(self, level: int, operator: str, read: Callable[[], Step[s.Tree]]) -> Step[s.Tree]:
        parts = [(yield read())]
        while self.peek().text == operator:
            self._operator(operator)
            parts.append((yield read()))
        return _chain(level, operator, parts)

    def _is_count(self, tree: s.Tree) -> bool:
        while isinstance(tree, s.Bracketed):
            tree = tree.inner
        match tree:
            case s.Name(text=name) | s.Member(family=s.Name(text=name)):
                return name in self.counts
            case s.Call(name=s.Name(text=name)) | s.Fold(name=name):
                return name in ("min", "max", "sum")
            case s.Prefixed(operator=operator):
                return operator != "!"
            case s.Chain(level=level):
                return level in (s.IF, s.SUM, s.PRODUCT)
        return isinstance(tree, s.Numeral | s.Guarded)


def _chain(level: int, operator: str, parts: list[s.Tree]) -> s.Tree:
    if len(parts) == 1:
        return parts[0]
    return s.Chain(parts[0].start, parts[-1].end, level, [operator] * (len(parts) - 1), parts)

"""`.fo` text to one syntax tree for each line, with messages for text that does not parse."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from tallyformer.core.errors import SourceText
from tallyformer.core.latex.reading import as_plain

_OPENERS, _CLOSERS = ("(", "[", "Q["), (")", "]")
_FINAL_TYPES = ("NAME", "NUMERAL", "STRING")
_FINAL_TEXTS = (*_CLOSERS, "|w|", "true", "false", "⊤", "⊥")
_HINTS = {
    "-": "there is no subtraction: write `y + z = x` for `x - y = z`",
    "/": "there is no division: write `q * y = x` for `x / y = q`",
    "&": "write `&&` for a conjunction",
    "|": "write `||` for a disjunction, and `|w|` for the length",
    '"': "this quoted symbol is never closed",
}


class _Unclosed(Exception):
    """Carries the bracket that the text never closes."""


class _JoinLines(PostLex):
    """A line continues inside brackets, and after any token that cannot end an expression."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        lines = groupby(self._joined(stream), lambda token: token.type == "_NEWLINE")
        for is_break, tokens in lines:
            yield from tokens if is_break else _marked(tokens)

    def _joined(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets: list[Token] = []
        complete = False
        for token in stream:
            if token.type != "_NEWLINE":
                if token.value in _OPENERS or token.type == "_BIT_OPEN":
                    brackets.append(token)
                elif token.value in _CLOSERS and brackets:
                    brackets.pop()
                complete = token.type in _FINAL_TYPES or token.value in _FINAL_TEXTS
                yield token
            elif complete and not brackets:
                complete = False
                yield token
        if brackets:
            raise _Unclosed(brackets[-1])


def _marked(line: Iterator[Token]) -> Iterator[Token]:
    """Mark a line that defines, since the grammar cannot tell `f(x) = …` from a comparison."""
    head: list[Token] = []
    for token in line:
        head.append(token)
        if token.type not in ("NAME", "HASH", "LPAR", "COMMA", "RPAR"):
            break
    shape = "".join("n" if token.type == "NAME" else token.value[0].upper() for token in head)
    skipped = int(shape[0] == "#")
    if shape[skipped:].startswith("nn") and head[skipped] == "import":
        head[: skipped + 1] = [Token.new_borrow_pos("_IMPORT", "import", head[skipped])]
    elif head[0].type not in ("VERSION", "ALPHABET"):
        defines = head[-1].type == "EQUALS" and re.fullmatch(r"n(\((n(,n)*)?\))?=", shape)
        if not defines:
            yield Token.new_borrow_pos("_SENTENCE", "", head[0])
    yield from head
    yield from line


def _evenly_spaced(name: Token) -> Token:
    """Respace a name, so that `f[1,2]` and `f[1, 2]` are one name."""
    if not name.endswith("]"):
        return name
    family, _, indices = name.partition("[")
    each = re.findall(r'"(?:[^"\\]|\\.)*"|[-0-9][ 0-9]*', indices)
    spelled = ", ".join(x if x[0] == '"' else x.replace(" ", "") for x in each)
    return name.update(value=f"{family.rstrip()}[{spelled}]")


@cache
def _parser() -> Lark:
    return Lark.open_from_package(
        __package__,
        "grammar.lark",
        parser="lalr",
        lexer="basic",
        postlex=_JoinLines(),
        lexer_callbacks={"NAME": _evenly_spaced},
    )


def read_lines(source: SourceText) -> list[Tree[Token]]:
    text = as_plain(source, first_order=True)
    try:
        return list(_parser().parse(text + "\n").children)  # type: ignore[arg-type]
    except _Unclosed as error:
        at = error.args[0].start_pos
        raise source.error(at, at + 1, "this bracket is never closed") from None
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        message = _HINTS.get(text[at], f"{text[at]!r} has no meaning here")
        raise source.error(at, at + 1, message) from None
    except UnexpectedToken as error:
        token = error.token
        start, end = token.start_pos or 0, token.end_pos or 0
        found = "the end of the line" if token.type in ("_NEWLINE", "$END") else f"`{token[:40]}`"
        if token.type == "$END":
            start = end = min(end, len(source.text))
        raise source.error(start, end, f"expected {_wanted(error.expected)}, not {found}") from None


def span(source: SourceText, place: Tree[Token] | Token) -> tuple[int, int]:
    """Return the span of a tree's names, numerals and signs, with the brackets left open."""
    first = last = place
    while isinstance(first, Tree):
        first = first.children[0]
    while isinstance(last, Tree):
        last = last.children[-1]
    start, end = first.start_pos or 0, last.end_pos or 0
    unclosed = source.text.count("(", start, end) - source.text.count(")", start, end)
    while unclosed > 0 and source.text[end : end + 1] == ")":
        unclosed, end = unclosed - 1, end + 1
    return start, end


def _wanted(expected: set[str]) -> str:
    if "SYMBOL" in expected:
        return "a term or a formula"
    if "NAME" in expected:
        return "a name"
    if "PLUS" in expected:
        return "an operator, a closing bracket or the end of the line"
    if "DOT" in expected:
        return "`.` after the variable"
    names = {"EQUALS": "`=`", "RPAR": "`)`", "RSQB": "`]`", "ELSE": "`else`", "IN": "`in`"}
    names |= {"STRING": "a quoted symbol", "_NEWLINE": "the end of the line", "LPAR": "`(`"}
    names |= {"COMMA": "`,`", "LESS": "a comparison", "NUMERAL": "a number"}
    return " or ".join(text for name, text in names.items() if name in expected) or "something else"

"""`.fo` text to one syntax tree for each line, with messages for text that does not parse."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from tallyformer.core.errors import Source

_OPENERS, _CLOSERS = ("(", "[", "Q[", "BIT["), (")", "]")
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
        brackets: list[Token] = []
        complete = False
        for token in stream:
            if token.type != "_NEWLINE":
                if token.value in _OPENERS:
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


@cache
def _parser() -> Lark:
    return Lark.open_from_package(
        __package__,
        "grammar.lark",
        parser="lalr",
        lexer="basic",
        postlex=_JoinLines(),
    )


def read_lines(source: Source) -> list[Tree[Token]]:
    try:
        return list(_parser().parse(source.text + "\n").children)  # type: ignore[arg-type]
    except _Unclosed as error:
        at = error.args[0].start_pos
        raise source.error(at, at + 1, "this bracket is never closed") from None
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        found = source.text[at]
        raise source.error(
            at, at + 1, _HINTS.get(found, f"{found!r} has no meaning here")
        ) from None
    except UnexpectedToken as error:
        token = error.token
        start, end = token.start_pos or 0, token.end_pos or 0
        found = "the end of the line" if token.type in ("_NEWLINE", "$END") else f"`{token[:40]}`"
        if token.type == "$END":
            start = end = min(end, len(source.text))
        raise source.error(start, end, f"expected {_wanted(error.expected)}, not {found}") from None


def span(source: Source, place: Tree[Token] | Token) -> tuple[int, int]:
    """From the first name, numeral or sign in a tree to the last, with the brackets left open."""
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
    if "VERSION" in expected:
        return "a definition, such as `odd(x) = ...`"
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

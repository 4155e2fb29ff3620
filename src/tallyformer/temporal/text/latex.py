"""A program's text as LaTeX, token by token, so that a family stays as short as it was written."""

from __future__ import annotations

from collections.abc import Iterator

from tallyformer.core.errors import SourceText
from tallyformer.core.latex import writing
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.grammar import Grammar
from tallyformer.temporal.text.tokens import Token, symbol_of

_KEYWORDS = {
    s.AlphabetLine: "alphabet",
    s.SetLine: "set",
    s.NextLine: "next",
    s.OutputLine: "output",
}


def to_latex(text: str) -> str:
    """Return a program as LaTeX, without its comments."""
    grammar, rows, first = Grammar(SourceText(text, "<program>")), [], 0
    for line, _ in grammar.lines():
        tokens = [  # a definition may be named like a test, as in `Q_a = …`
            each._replace(kind="name") if each.text in grammar.defined else each
            for each in grammar.tokens[first : grammar.at]
        ]
        pieces, first = _pieces(line, tokens), grammar.at
        rows += writing.line(pieces).split("\n")
    return writing.aligned(row.strip() for row in rows if row.strip())


def _pieces(line: s.Line, tokens: list[Token]) -> Iterator[str]:
    """Yield a line in pieces of LaTeX.

    The tokens start after the last line with a meaning, so an `#import` may lead them.
    """
    start = len(tokens)
    if not isinstance(line, s.AlphabetLine | s.SetLine | s.EvenImport):
        start = next(k for k, token in enumerate(tokens) if token.start >= line.body.start)
    head, body = tokens[:start], tokens[start:]
    keyword = _KEYWORDS.get(type(line))
    sign = max((k for k, token in enumerate(head) if token.text == "="), default=None)
    for k, token in enumerate(head):
        if token.kind == "end":
            yield "\n" if sign is None or k < sign else ""
        elif token.kind == "name" and token.text in (keyword, "version", "import"):
            yield rf"\textbf{{{token.text}}}\;"
        elif token.kind in ("string", "query"):
            listed = k + 1 < len(head) and head[k + 1].kind != "operator"
            yield writing.quoted(symbol_of(token.text)) + (r"\;" if listed else "")
        elif token.text == "==":  # here `=` would end the head
            yield r"\equiv"
        else:
            yield ":=" if k == sign else writing.token(token.text)
    compares = any(token.text == "==" for token in body)
    reads_as_definition = isinstance(line, s.BareFormula) and compares and body[0].kind == "name"
    yield from ["(", *_expression(body), ")"] if reads_as_definition else _expression(body)


def _expression(tokens: list[Token]) -> Iterator[str]:
    indexing: list[bool] = []  # for each open bracket, whether it holds a family's indices
    for k, token in enumerate(tokens):
        before, after = tokens[k - 1] if k else token, tokens[min(k + 1, len(tokens) - 1)]
        if token.kind == "operator" and token.text in ("(", "["):
            indexing.append(token.text == "[" and before.kind == "name")
        elif token.kind == "operator" and token.text in (")", "]"):
            indexing.pop()
        if token.kind == "end":
            yield "\n\\quad" if before.kind != "end" else ""
        elif token.kind not in ("string", "query"):
            yield writing.token(token.text)
        elif indexing[-1:] == [True] or ".." in (before.text, after.text):
            yield writing.quoted(symbol_of(token.text))
        else:
            yield writing.symbol_test(symbol_of(token.text))

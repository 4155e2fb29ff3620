"""LaTeX to plain text of the same length, so that a message can point at what was written.

A text is LaTeX if it has a backslash or a dollar sign outside its symbols and comments. No plain
text has, so none changes its meaning.
"""

from __future__ import annotations

import json
import re
from functools import cache

from tallyformer.core.errors import SourceText, suggestion, warn
from tallyformer.core.latex.commands import ESCAPED, LAYOUT, LETTERS, OPERATORS, SYMBOLS
from tallyformer.core.words import quote

_TYPED = r"(?:[^\\{}\n]|\\[" + ESCAPED + r"]|\\char[0-9]{1,6}\{\})++"
_FONT = r"\\(?:text(?:rm|sf|bf|it|sc)?|math(?:rm|sf|bf|it)|operatorname)"
_TAG = r"\\q?quad\s*\([0-9]+(?:\.[0-9]+)+\)|\\(?:tag|label)\{[^{}]*\}"
_COMMANDS = "|".join(
    re.escape(command) + ("(?![A-Za-z])" if command[1].isalpha() else "") for command in SYMBOLS
)
_PROGRAM_TEST = r"Q_(?:\{(?:\S|[^\s{}\[\]]+)\}|\w+|\S)"
_FORMULA_TEST = r"Q_(?:\w+|\{\S+?\}|\S)(?=[ \t]*\()"


@cache
def _pieces(plain_test: str) -> re.Pattern[str]:
    """Return the pattern of all pieces. The groups before ``opening`` make a text LaTeX."""
    return re.compile(
        rf"""(?P<typed_test>Q_(?:{_FONT}|\\texttt|\\mathtt)\{{{_TYPED}\}})
          | (?P<command_test>Q_(?!\\&&)(?:{_COMMANDS}))
          | (?P<typed>\\(?:texttt|mathtt)\{{{_TYPED}\}})
          | (?P<length>(?:\||\\lvert\s*)(?:\\mathbf\{{w\}}|(?<!\|)w)(?:\||\s*\\rvert))
          | (?P<word>{_FONT}\{{(?:[\w'\ ]|\\_)*+\}})
          | (?P<blank>\$|{_TAG}|\\(?:begin|end)\{{\w+\*?\}})
          | (?P<row>\\\\(?:\[[0-9.]+[a-z]+\])?)
          | (?P<fraction>\\[dt]?frac\{{[0-9]+\}}\{{[0-9]+\}})
          | (?P<directed>\\over(?:left|right)arrow\{{\\\#\}})
          | (?P<multiple>[0-9]++\ *\\[\#%])
          | (?P<exactly>(?:\\exists|∃|exists)\ *\^\{{)
          | (?P<brace>\\(?:under|over)brace\ *\{{)
          | (?P<command>\\(?:[A-Za-z]+|.))
          | (?P<opening>\{{)
          | (?P<closing>\}})
          | (?P<test>{plain_test})
          | (?P<subscript>_\{{\w+\}})
          | (?P<plain>"(?:[^"\\\n]|\\.)*+"|&&|[0-9]+|[^\W\d](?:(?!_\{{)[\w'])*+|\.\.)
          | (?P<ignored>//[^\n]*|&|:(?==)|[.,](?=\s*+(?:\$|\\\]|\\end|{_TAG}|\Z)))""",
        re.VERBOSE,
    )


def as_plain(source: SourceText, *, first_order: bool) -> str:
    """Return the text in plain notation. If ``first_order``, a symbol's test takes a position."""
    text = source.text
    if not any(mark in text for mark in ("\\", "$", "^{")):
        return text
    pattern = _pieces(f"{_FORMULA_TEST}|{_PROGRAM_TEST}" if first_order else _PROGRAM_TEST)
    first_plain = pattern.groupindex["opening"]
    if all((match.lastindex or 0) >= first_plain for match in pattern.finditer(text)):
        return text
    plain = _Rewriter(source, first_order).rewritten(pattern)
    # Papers break a line before an operator.
    return re.sub(r"\s+([∧∨→↔+])?", lambda m: m[0].replace("\n", " ") if m[1] else m[0], plain)


class _Rewriter:
    def __init__(self, source: SourceText, first_order: bool) -> None:
        self._source, self._first_order = source, first_order
        self._open: list[tuple[str, int]] = []  # the kind and the place of each unclosed `{`
        self._at = 0

    def rewritten(self, pattern: re.Pattern[str]) -> str:
        text, pieces = self._source.text, []
        while match := pattern.search(text, self._at):
            pieces.append(text[self._at : match.start()])
            self._at = match.end()
            pieces.append(self._padded(match))
        if self._open:
            _, start = self._open[-1]
            raise self._source.error(start, start + 1, "this `{` is never closed")
        return "".join([*pieces, text[self._at :]])

    def _padded(self, match: re.Match[str]) -> str:
        plain = self._plain(match)
        size = self._at - match.start()
        if len(plain) > size:
            raise self._source.error(*match.span(), "write this symbol in double quotes")
        joins_next = self._source.text.startswith(("_", "'"), self._at)
        return plain.rjust(size) if joins_next else plain.ljust(size)

    def _plain(self, match: re.Match[str]) -> str:
        text, kind = match[0], match.lastgroup
        inner = text[text.find("{") + 1 : -1]
        match kind:
            case "typed_test" if self._first_order:
                return f"Q[{_quoted(inner)}]"
            case "typed_test" | "typed":
                return _quoted(inner)
            case "command_test":
                return f"Q_{SYMBOLS[text[2:]]}"
            case "length":
                return "|w|"
            case "word":
                return " " + inner.replace("\\_", "_")
            case "row":
                return "\n"
            case "fraction":
                return " " + inner.replace("}{", "/")
            case "directed":
                return "#>" if "right" in text else "#"
            case "multiple":
                return text.replace("\\", "*")
            case "exactly" | "brace" | "opening":
                self._open.append((kind, match.end() - 1))
                return "∃[" if kind == "exactly" else ""
            case "closing":
                return self._closed(match)
            case "command":
                return self._command(match)
            case "subscript":
                return f"_{inner}"
            case "test" if inner in SYMBOLS and text[2] == "{":
                advice = f"this symbol is the text `{inner}`; {SYMBOLS[inner]} is `Q_{inner}`"
                warn(self._source.describe(*match.span(), advice))
        return "" if kind in ("blank", "ignored") else text

    def _command(self, match: re.Match[str]) -> str:
        if (command := match[0]) in LAYOUT:
            return ""
        if meaning := OPERATORS.get(command) or LETTERS.get(command):
            return f" {meaning}"
        hint = suggestion(command, [*OPERATORS, *LETTERS])
        raise self._source.error(*match.span(), f"`{command[:40]}` has no meaning here{hint}")

    def _closed(self, match: re.Match[str]) -> str:
        if not self._open:
            raise self._source.error(*match.span(), "this `}` closes nothing")
        kind, _ = self._open.pop()
        if kind == "brace":
            self._at = _end_of_caption(self._source.text, match.end())
        return "]" if kind == "exactly" else ""


def _end_of_caption(text: str, start: int) -> int:
    depth = 0
    if text.startswith(("_{", "^{"), start):
        for brace in re.compile(r"\\.|[{}]").finditer(text, start):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                return brace.end()
    return start


def _quoted(typed: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return escape[2] or chr(int(escape[1]))

    symbol = re.sub(r"\\char([0-9]+)\{\}|\\(.)", character, typed)
    fits = len(quote(symbol)) <= len(rf"\texttt{{{typed}}}")  # it escapes all or nothing
    return quote(symbol) if fits else json.dumps(symbol, ensure_ascii=False)

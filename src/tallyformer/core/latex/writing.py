"""The pieces of a program or a formula as LaTeX that `reading` takes back. It needs amsmath."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tallyformer.core.latex.commands import ESCAPED, LETTERS, OPERATORS, SYMBOLS

_SPELLINGS = {
    **{meaning: command for command, meaning in reversed(OPERATORS.items())},
    **{"!": r"\neg", "&&": r"\wedge", "||": r"\vee", "true": r"\top", "false": r"\bot"},
    **{"->": r"\rightarrow", "<->": r"\leftrightarrow", "exists": r"\exists", "forall": r"\forall"},
    **{"<=": r"\leq", ">=": r"\geq", "!=": r"\neq", "#>": r"\overrightarrow{\#}"},
    **{sign: sign for sign in "<>=[]"},
    **{word: rf"\mathbin{{\textbf{{{word}}}}}" for word in ("since", "until", "and", "or")},
    **{word: rf"\mathrel{{\textbf{{{word}}}}}" for word in ("if", "else")},
    **{word: rf"\operatorname{{{word}}}" for word in ("most", "least", "let", "not")},
    "==": "=",
    "|w|": r"|\mathbf{w}|",
}
_LETTERS = {letter: command for command, letter in LETTERS.items()}
_SYMBOLS = {symbol: command for command, symbol in SYMBOLS.items()}


def token(text: str) -> str:
    """Return the LaTeX for an operator, a keyword, a number or a name."""
    if text in _SPELLINGS:
        return _SPELLINGS[text]
    if short := re.fullmatch(r"([^\W\d_])(?:_([0-9]+))?", text):
        letter, subscript = short.groups()
        if letter in _LETTERS or (letter.isascii() and letter != "Q"):
            return _LETTERS.get(letter, letter) + (f"_{{{subscript}}}" if subscript else "")
    if text.isdecimal() or not re.match(r"\w", text):
        return text
    font = "mathrm" if text.isascii() else "text"
    escaped = text.replace("_", r"\_")
    return rf"\{font}{{{escaped}}}"


def quoted(symbol: str) -> str:
    def spelled(character: str) -> str:
        if character in '\\^~"`' or not character.isprintable():
            return f"\\char{ord(character)}{{}}"
        return f"\\{character}" if character in ESCAPED else character

    return rf"\texttt{{{''.join(map(spelled, symbol))}}}"


def symbol_test(symbol: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9]+|[-+*/=<>()\[\]|!?,;:.@]", symbol):
        return f"Q_{symbol}" if len(symbol) == 1 and symbol.isalnum() else f"Q_{{{symbol}}}"
    return f"Q_{_SYMBOLS.get(symbol) or quoted(symbol)}"


def line(pieces: Iterable[str]) -> str:
    """Join the pieces with the spaces that a person would type. None of them shows."""
    text, previous = "", ""
    for piece in pieces:
        calls = piece in ("(", "[") and re.search(r"[\w}#%]$", previous)
        is_operator = previous in _SPELLINGS.values() and re.search(r"[a-z]$", previous)
        tight = previous in ("", "(", "[") or piece in (")", "]", ",", ".") or calls
        text += piece if tight and not (is_operator and piece in "([") else f" {piece}"
        previous = piece
    return text.strip()


def aligned(lines: Iterable[str]) -> str:
    """Return an `aligned` block, for use in a displayed formula."""
    rows = " \\\\\n".join(f"& {each}" for each in lines)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n"

"""Program text to tokens."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import SourceText
from tallyformer.core.latex.reading import as_plain
from tallyformer.core.limits import MAX_NESTING
from tallyformer.temporal.text.tokens import SYNONYMS, Token

TOO_DEEP = f"this is nested past the limit of {MAX_NESTING:,} levels"

_HINTS = {
    '"': "this quotation mark is never closed",
    **dict.fromkeys("'“”‘’„", 'symbols go in straight double quotes, as in "a"'),
    "&": "write `&&` for and",
    "|": "write `||` for or",
    "~": "write `!` for not",
    ".": "numbers are integers or fractions such as 1/2",
}
_TOKEN = re.compile(
    r"""(?P<end>\n)
      | (?P<skip>[^\S\n]+|//[^\n]*)
      | (?P<string>"(?:[^"\\\n]|\\.)*+")
      | (?P<query>Q_(?:\{(?:\S|[^\s{}\[\]]+)\}|\w+|\S))
      | (?P<name>[^\W\d]\w*)
      | (?P<number>[0-9]+)
      | (?P<operator><->|->|&&|\|\||\.\.|\#>|[=!<>]=|[-+*/!<>=\#%(),:\[\]])
      | (?P<other>.)""",
    re.VERBOSE,
)


def tokenize(source: SourceText) -> Iterator[Token]:
    """Yield the tokens, with an ``end`` for each line break outside brackets and at the end."""
    brackets: list[Token] = []
    for match in _TOKEN.finditer(as_plain(source, first_order=False)):
        check_deadline()
        kind, text = str(match.lastgroup), match.group()
        if kind == "skip" or (kind == "end" and brackets):
            continue
        if kind == "other":
            if text not in SYNONYMS:
                described = f"`{text}`" if text.isprintable() else f"U+{ord(text):04X}"
                name = unicodedata.name(text, "a control character").lower()
                message = _HINTS.get(text, f"{described} ({name}) has no meaning here")
                raise source.error(*match.span(), message)
            text = SYNONYMS[text]
            kind = "name" if text.isalpha() else "operator"
        token = Token(kind, text, *match.span(), match[0])
        if text in ("(", "["):
            brackets.append(token)
            if len(brackets) > MAX_NESTING:
                raise source.error(token.start, token.end, TOO_DEEP)
        elif text in (")", "]"):
            if not brackets:
                raise source.error(token.start, token.end, f"this `{text}` closes nothing")
            brackets.pop()
        yield token
    if brackets:
        last = brackets[-1]
        raise source.error(last.start, last.end, f"this `{last.text}` is never closed")
    yield Token("end", "", len(source.text), len(source.text))

"""The one exception and the one warning that bad input raises, and how they point at text."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

_CONTEXT = 60  # characters of a long line shown on each side of the fault


class TallyformerError(ValueError):
    """Bad input, or a request past a limit. The message gives the place and the cause."""


class Unreadable(TallyformerError):
    """A trained model's folder does not say how to read it, and neither did the user."""


class Unsupported(TallyformerError):
    """The model may be sound, but has a part that cannot be read or run here."""


class TallyformerWarning(UserWarning):
    """The request was carried out, but the result may not be what was meant."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("tallyformer."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TallyformerWarning, stacklevel=level)


@dataclass(frozen=True)
class SourceText:
    """A text with ``\\n`` line endings, and the name that messages call it by."""

    text: str
    name: str

    @staticmethod
    def of(text: str, name: str) -> SourceText:
        """Read text as people save it: with any line ending, a byte-order mark, or not in NFC."""
        text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
        return SourceText(unicodedata.normalize("NFC", text), name)

    def describe(self, start: int, end: int, message: str) -> str:
        """Return the message after its line and column, above ``text[start:end]`` underlined."""
        line_start = self.text.rfind("\n", 0, start) + 1
        line_end = self.text.find("\n", start)
        left = max(line_start, start - _CONTEXT)
        right = min(len(self.text) if line_end < 0 else line_end, start + _CONTEXT)
        shown = "".join(c if c.isprintable() else " " for c in self.text[left:right])
        underline = " " * (start - left) + "^" * max(1, min(end, right) - start)
        line = self.text.count("\n", 0, start) + 1
        return f"{self.name}:{line}:{start - line_start + 1}: {message}\n  {shown}\n  {underline}"

    def error(self, start: int, end: int, message: str) -> TallyformerError:
        return TallyformerError(self.describe(start, end, message))


def suggestion(name: str, known: Iterable[str]) -> str:
    """End a message about an unknown name with the nearest known one, if any is near."""
    near = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean `{near[0]}`?" if near else ""


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, with the install command, unless these modules of an extra are installed."""
    if not all(map(importlib.util.find_spec, modules)):
        raise TallyformerError(
            f"this needs the `{extra}` extra; in your clone of Tallyformer, run: "
            f'pip install ".[{extra}]"; with no clone: pip install {" ".join(modules)}'
        )

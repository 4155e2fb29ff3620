"""Packaged programs. Wherever a program file is expected, ``examples:NAME`` names one."""

from pathlib import Path

from tallyformer.core.errors import TallyformerError, suggestion

__all__ = ["names", "text"]

PREFIX = "examples:"
_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.crasp"))


def text(name: str) -> str:
    """The example's source. Case, hyphens and underscores in the name do not matter."""
    for known in names():
        if _key(known) == _key(name):
            return (_FOLDER / f"{known}.crasp").read_text(encoding="utf-8")
    hint = suggestion(name, names()) or "; `tallyformer examples` lists them"
    raise TallyformerError(f"{PREFIX}{name}: there is no such example{hint}")


def _key(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")

"""Reading users' text files, and writing files and folders all at once or not at all."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tallyformer.core.errors import TallyformerError

StrPath = str | os.PathLike[str]

_UNDECODED = re.compile("[\ud800-\udfff]")


def open_text(path: StrPath) -> TextIO:
    """Open UTF-8 text, or standard input for ``-``. Pass what is read to `require_utf8`."""
    is_stdin = path == "-"
    try:
        return open(
            sys.stdin.fileno() if is_stdin else path,
            encoding="utf-8-sig",
            errors="surrogateescape",
            closefd=not is_stdin,
        )
    except OSError as error:
        raise TallyformerError(f"{path}: cannot read it: {error.strerror}") from None


def require_utf8(text: str, name: str, first_line: int = 1) -> None:
    """Refuse text from `open_text` that held other bytes than UTF-8, naming the line."""
    if not text.isascii() and (found := _UNDECODED.search(text)):
        line = first_line + text.count("\n", 0, found.start())
        raise TallyformerError(f"{name}:{line}: this is not UTF-8 text; save the file as UTF-8")


def read_text(path: StrPath, limit: int = -1) -> str:
    """The file's text, or its first ``limit`` characters, with ``\\n`` line endings."""
    with open_text(path) as file:
        text = file.read(limit)
    require_utf8(text, str(path))
    return text


@contextmanager
def replacing(path: StrPath, keep: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a fresh path to create a file or folder at; on success it takes ``path``'s place.

    The caller decides beforehand whether a folder at ``path`` may be replaced, and which
    of its entries to ``keep``.
    """
    given, target = Path(path), Path(path).resolve()
    try:
        if given.exists() and not (given.is_file() or given.is_dir()):
            raise TallyformerError(f"{path}: cannot write it: it is a device or a pipe, not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
        new, old = scratch / "new", scratch / "old"
        try:
            yield new
            if new.is_dir() and Path.cwd().is_relative_to(target):
                raise TallyformerError(
                    f"{path}: cannot write it: the folder is replaced whole, which would remove "
                    "the current one; work from outside it"
                )
            for kept in keep:
                if kept.is_dir() and not kept.is_symlink():
                    shutil.copytree(kept, new / kept.name, symlinks=True)
                else:
                    shutil.copy2(kept, new / kept.name, follow_symlinks=False)
            if new.is_dir() and target.is_dir():
                target.rename(old)  # a rename cannot land on a folder that has files
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise TallyformerError(f"{path}: cannot write it: {error.strerror}") from None

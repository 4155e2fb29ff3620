"""Reading users' text files, and writing files and folders all at once or not at all.

A writer builds its result in a hidden scratch folder beside the target, and then renames it into
place. It holds a lock on the parent folder while it renames, and a reader of a whole folder holds
the same lock while it reads. What may be replaced is decided in `outputs.py`, which writers call.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from tallyformer.core import folders, signals
from tallyformer.core.errors import TallyformerError

StrPath = str | os.PathLike[str]

Approve = Callable[[Path, Path], Iterable[Path]]
"""Given the old path and the new, it refuses, or gives the entries of an old folder that stay."""

_UNDECODED = re.compile("[\ud800-\udfff]")
_SCRATCH = ".tallyformer-scratch"

_inputs: ContextVar[list[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Keep any file that is read in this block from being replaced, under any of its names."""
    token = _inputs.set([])
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: StrPath) -> None:
    """Tell `protecting_inputs` of a file that is read otherwise than by `open_text`."""
    if (noted := _inputs.get()) is not None:
        noted.append(Path(path))


def inputs() -> list[Path]:
    """Return the files that have been read so far under `protecting_inputs`."""
    return list(_inputs.get() or ())


def open_text(path: StrPath) -> TextIO:
    """Open UTF-8 text, or standard input for ``-``. Pass what is read to `require_utf8`."""
    is_stdin = path == "-"
    if is_stdin and (sys.stdin is None or sys.stdin.closed):
        raise TallyformerError("<stdin>: cannot read it: it is closed")
    note_input("/dev/stdin" if is_stdin else path)  # a shell may have connected it to a file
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
    """Return the file's text, or its first ``limit`` characters, with ``\\n`` line endings."""
    with open_text(path) as file:
        text = file.read(limit)
    require_utf8(text, str(path))
    return text


def read_bytes(path: StrPath) -> bytes:
    """Return the content of a file whose format says how it is encoded."""
    note_input(path)
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise TallyformerError(f"{path}: cannot read it: {error.strerror}") from None


def unchanging(folder: StrPath) -> AbstractContextManager[object]:
    """Keep writers from replacing the folder in this block, so that its files belong together."""
    return folders.locked(Path(os.path.realpath(folder)).parent, shared=True)


@contextmanager
def writing_to(path: StrPath) -> Iterator[None]:
    """Turn the system's errors in this block into one message about the path."""
    try:
        yield
    except OSError as error:
        raise TallyformerError(f"{path}: cannot write it: {error.strerror or error}") from None


def require_room(path: StrPath) -> None:
    """Refuse a path that `replacing` could not take the place of, whatever it holds."""
    target = Path(os.path.realpath(path))
    with writing_to(path):
        with suppress(FileNotFoundError):
            mode = Path(path).stat().st_mode  # fails if the name is too long, or below a file
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                raise OSError("it is a device or a pipe, not a file")
        if Path.cwd().is_relative_to(target):
            raise OSError(
                "the folder is replaced whole, which would remove the current one; "
                "work from outside it"
            )
        nearest = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=nearest).close()  # only trying shows that it can be written in


@contextmanager
def replacing(path: StrPath, approve: Approve | None = lambda old, new: ()) -> Iterator[Path]:
    """Yield a fresh path to create a file or folder at; on success it takes ``path``'s place.

    Blocks that are nested, for paths in one folder, take effect together when the outermost ends.
    ``approve`` is asked just before that, while no rival can write. It is None for `removing`.
    """
    require_room(path)
    given = Path(path)
    folder = Path(os.path.realpath(given.parent))
    # A symbolic link is written through, but is itself what is removed.
    target = folder / given.name if approve is None else Path(os.path.realpath(given))
    with writing_to(path), _grouped(folder) as group:
        draft = _begin(target, approve, group.clearing)
        yield draft.new
        draft.flush()
        group.drafts.append(draft)


def removing(path: StrPath) -> AbstractContextManager[object]:
    """Remove a file, if it exists, together with the `replacing` of others in its folder."""
    return replacing(path, None)


@dataclass(frozen=True)
class _Draft:
    target: Path
    scratch: Path
    approve: Approve | None = None
    """None if the target is to be removed."""

    @property
    def new(self) -> Path:
        return self.scratch / "new"

    @property
    def old(self) -> Path:
        return self.scratch / "old"

    def flush(self) -> None:
        """Write everything out. Some file systems report a full disk only now."""
        for path in (self.new, *self.new.glob("*")):
            if path.is_file():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())

    def approved(self) -> list[Path]:
        """Return the old entries that stay, unless the write is refused."""
        return list(self.approve(self.target, self.new)) if self.approve else []

    def publish(self, kept: list[Path]) -> None:
        if self.approve is None:
            self.target.unlink(missing_ok=True)
        elif self.new.is_dir():
            self._publish_folder(kept)
        else:
            if self.target.is_file():
                shutil.copymode(self.target, self.new)
            self.new.replace(self.target)

    def _publish_folder(self, kept: list[Path]) -> None:
        if not self.target.is_dir():
            self.target.unlink(missing_ok=True)
            self.new.replace(self.target)
            return
        seen = set(self.target.iterdir())
        folders.carry(kept, self.new)
        shutil.copymode(self.target, self.new)
        if folders.exchange(self.new, self.target):
            replaced = self.new
        else:
            replaced = self.target.rename(self.old)  # a rename cannot land on a folder with files
            self.new.replace(self.target)
        # Other programs take no lock, and may have added files in the meantime.
        dropped_names = {path.name for path in seen.difference(kept)}
        folders.carry([p for p in replaced.iterdir() if p.name not in dropped_names], self.target)

    def discard(self) -> None:
        if self.old.exists() and not self.target.exists():
            self.old.rename(self.target)
        shutil.rmtree(self.scratch, ignore_errors=True)


@dataclass
class _Group:
    """Drafts that are published together, and how to clear up after them."""

    drafts: list[_Draft]
    clearing: ExitStack


_groups: dict[tuple[int, Path], _Group] = {}  # by thread and folder


def abandon_writes() -> None:
    """Remove every unfinished result of this process, which is about to end."""
    for group in list(_groups.values()):
        group.clearing.close()


@contextmanager
def _grouped(folder: Path) -> Iterator[_Group]:
    """Join the group that this thread has open for the folder, or open one and publish it."""
    key = threading.get_ident(), folder
    if key in _groups:
        yield _groups[key]
        return
    group = _Group([], ExitStack())
    with signals.before_dying(abandon_writes):
        try:
            _groups[key] = group
            yield group
            with ExitStack() as publishing:
                for parent in sorted({draft.target.parent for draft in group.drafts}):
                    publishing.enter_context(folders.locked(parent))
                kept = [draft.approved() for draft in group.drafts]
                with signals.postponed():
                    for draft, entries in zip(group.drafts, kept, strict=True):
                        draft.publish(entries)
        finally:
            with signals.postponed():
                group.clearing.close()
                _groups.pop(key, None)


def _begin(target: Path, approve: Approve | None, clearing: ExitStack) -> _Draft:
    """Make a scratch folder, whose lock tells other writers that it is still in use."""
    for parent in reversed(target.parents):
        if not parent.exists():
            clearing.callback(_remove_if_empty, parent)
            parent.mkdir(exist_ok=True)
    prefix = f".{target.name[:50]}."
    with folders.locked(target.parent), signals.postponed():
        for scratch in target.parent.glob(f"{glob.escape(prefix)}????????{_SCRATCH}"):
            with folders.locked(scratch, wait=False) as its_writer_was_killed:
                if its_writer_was_killed:
                    _Draft(target, scratch).discard()
        draft = _Draft(target, Path(tempfile.mkdtemp(_SCRATCH, prefix, target.parent)), approve)
        clearing.enter_context(folders.locked(draft.scratch))
        clearing.callback(draft.discard)
    return draft


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

"""The one rule for every output: we replace only what we wrote, unchanged.

``force`` replaces anything else, except an input. To tell our files, we keep the SHA-256 of each
outside it, so that the rule is the same for every format and changes nothing that other tools read.

- A single file has its digest in an extended attribute, or else in a hidden file beside it.
- A folder has a *receipt* in it, which lists the digests of its files.

Call `require_file` or `require_folder` before the work starts. The writers check again at the last
moment, since the work may have taken hours.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tallyformer.core import files
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath

_ATTRIBUTE = "user.tallyformer.sha256"
_RECEIPT_VERSION = 2  # version 1, of data sets, had no digests
_WAYS_ON = "choose another name, or replace it with --force"


def require_file(
    path: StrPath,
    *,
    force: bool = False,
    inputs: Iterable[object] = (),
    starts: tuple[bytes, ...] = (),
) -> None:
    """Refuse now if `new_file` would refuse this path.

    ``inputs`` are what the work will read; any that is not a path is passed over. A quick command
    may give the ``starts`` of what it writes. A file that starts so and has no digest, such as a
    copy or an earlier release's, is then left for `new_file`, which replaces it by the same bytes.
    """
    target = Path(path)
    with files.writing_to(path), files.unchanging(path):
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise TallyformerError(f"{path}: cannot write it: it is a folder, not a file")
        files.require_room(path)
        may_be_repeated = False
        if starts and target.is_file() and _kept_digest(target) is None:
            with target.open("rb") as file:
                may_be_repeated = file.read(max(map(len, starts))).startswith(starts)
        _require_replaceable(target, _kept_digest(target), force or may_be_repeated, inputs)


@contextmanager
def new_file(path: StrPath, *, force: bool = False) -> Iterator[Path]:
    """Yield a fresh path to write one file at. It takes ``path``'s place, if the rule allows."""
    require_file(path, force=True)

    def approve(old: Path, new: Path) -> Iterable[Path]:
        fresh = digest(new)
        is_the_same = old.is_file() and digest(old) == fresh
        _require_replaceable(Path(path), _kept_digest(old), force or is_the_same)
        _keep_digest(fresh, new, old)
        return ()

    with files.replacing(path, approve) as fresh:
        yield fresh


def write_text(path: StrPath, text: str | Iterable[str], *, force: bool = False) -> None:
    """Write a text, or its pieces, to one UTF-8 file by way of `new_file`."""
    with new_file(path, force=force) as fresh:
        _write_pieces(fresh, [text] if isinstance(text, str) else text)


@dataclass(frozen=True)
class Receipt:
    """What we wrote in a folder."""

    kind: str
    """What the folder holds, as a message names it."""
    digests: Mapping[str, str]
    """The SHA-256 of each file, by its name."""


@dataclass(frozen=True)
class Layout:
    """A sort of folder that we write."""

    kind: str
    receipt: str
    """The name of the file that holds the `Receipt`."""
    names: Collection[str]
    """The files that belong to such a folder. Each is replaced or removed, and all others stay."""
    earlier: Callable[[Path], Receipt | None]
    """Makes up the receipt of a folder that an earlier release wrote, if it is still as it was."""
    also_replaces: Collection[str] = ()
    """The other kinds whose place this may take."""


def require_folder(
    folder: StrPath,
    layout: Layout,
    *,
    force: bool = False,
    inputs: Iterable[object] = (),
    more_names: Iterable[str] = (),
) -> set[str]:
    """Refuse unless the layout's files in this folder may go, and return their names.

    The caller keeps rival writers out meanwhile. ``more_names`` are other files to be written.
    """
    path, inputs = Path(folder), list(inputs)
    if not path.is_dir():
        _require_replaceable(path, None, force, inputs)
        return set()
    receipt = _read_receipt(path / layout.receipt)
    kept = {} if receipt is None else {layout.receipt: digest(path / layout.receipt)}
    with files.protecting_inputs():  # looking at the old files does not make them inputs
        receipt = receipt or layout.earlier(path)
    kept |= receipt.digests if receipt else {}
    names = {*layout.names, layout.receipt, *more_names, *kept}
    present = {entry.name for entry in path.iterdir()} & names
    for name in sorted(present):
        _require_replaceable(path / name, kept.get(name), force, inputs)
    if receipt and receipt.kind not in (layout.kind, *layout.also_replaces) and not force:
        raise TallyformerError(f"{folder}: it holds {receipt.kind}; {_WAYS_ON}")
    return present


def write_receipt(fresh: Path, layout: Layout, written: Mapping[str, Path]) -> None:
    """Write, at ``fresh``, the receipt for these new files, given by their names in the folder."""
    digests = {name: digest(path) for name, path in sorted(written.items())}
    content = {"version": _RECEIPT_VERSION, "kind": layout.kind, "files": digests}
    _write_pieces(fresh, [json.dumps(content, indent=2), "\n"])


def require_files_in(
    folder: StrPath, layout: Layout, *, force: bool = False, inputs: Iterable[object] = ()
) -> None:
    """Refuse now if `write_files_in` would refuse this folder."""
    with files.writing_to(folder), files.unchanging(Path(folder, layout.receipt)):
        if Path(folder).exists() and not Path(folder).is_dir():
            raise TallyformerError(f"{folder}: this is a file, and {layout.kind} needs a folder")
        files.require_room(Path(folder, layout.receipt))
        require_folder(folder, layout, force=force, inputs=inputs)


def write_files_in(
    folder: StrPath, layout: Layout, texts: Mapping[str, Iterable[str]], *, force: bool = False
) -> None:
    """Write these texts in the folder, all or none, and remove the layout's other files there."""
    require_files_in(folder, layout, force=force)

    def approve(*_: Path) -> Iterable[Path]:
        require_folder(folder, layout, force=force)
        return ()

    with ExitStack() as together:
        receipt = together.enter_context(files.replacing(Path(folder, layout.receipt), approve))
        written = {}
        for name, pieces in texts.items():
            written[name] = together.enter_context(files.replacing(Path(folder, name)))
            _write_pieces(written[name], pieces)
        write_receipt(receipt, layout, written)
        for name in set(layout.names) - set(texts):
            together.enter_context(files.removing(Path(folder, name)))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_replaceable(
    path: Path, as_written: str | None, force: bool, inputs: Iterable[object] = ()
) -> None:
    """Apply the rule to one file, given its digest when we wrote it, if we did."""
    if not path.exists():
        return
    if not path.is_file():
        raise TallyformerError(f"{path}: cannot write it: it is a folder or a device, not a file")
    sources = [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]
    for source in filter(os.path.exists, sources + files.inputs()):
        # All the files of a folder that is read are inputs, but for the reports that we put there.
        parts = source.iterdir() if source.is_dir() and as_written is None else [source]
        if any(part.is_file() and path.samefile(part) for part in parts):
            raise TallyformerError(
                f"{path}: this is an input, and the output would replace it; choose another name"
            )
    if force or path.stat().st_size == 0:  # an empty file, as `mktemp` leaves, has nothing to lose
        return
    if as_written is None:
        raise TallyformerError(
            f"{path}: it exists, and is not known to be Tallyformer's unchanged output; {_WAYS_ON}"
        )
    if digest(path) != as_written:
        raise TallyformerError(f"{path}: it was changed after Tallyformer wrote it; {_WAYS_ON}")


def _beside(path: Path) -> Path:
    """Return the hidden file for a digest, where the system has no extended attributes."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.tallyformer")


def _kept_digest(path: Path) -> str | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE).decode("ascii", "replace")
    with suppress(OSError):
        return _beside(path).read_text("ascii", "replace").strip()
    return None


def _keep_digest(value: str, fresh: Path, target: Path) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(fresh, _ATTRIBUTE, value.encode())
            return
    _beside(target).write_text(f"{value}\n", "ascii")


def _read_receipt(path: Path) -> Receipt | None:
    """Return the receipt, or None if it is missing, damaged or of another version."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads(path.read_bytes()):
            case {"version": version, "kind": str(kind), "files": dict(digests)}:
                return Receipt(kind, digests) if version == _RECEIPT_VERSION else None
    return None


def _write_pieces(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(pieces)

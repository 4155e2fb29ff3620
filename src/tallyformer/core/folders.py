"""What the operating system offers for sharing a folder: locks, and an exchange in one step."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_RELATIVE_TO_CWD, _RENAME_EXCHANGE = -100, 2  # constants of Linux's renameat2


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Lock the folder itself, which needs no lock file and ends with the process.

    Yields whether the lock is held. Windows and some network file systems have no such locks.
    """
    with ExitStack() as releasing:
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            releasing.callback(os.close, descriptor)
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            releasing.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork shares the lock
            held = True
        except (ImportError, OSError):
            held = False
        yield held


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders so that neither name is ever missing. False where the system cannot."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    status: int = libc.renameat2(
        _RELATIVE_TO_CWD, bytes(first), _RELATIVE_TO_CWD, bytes(second), _RENAME_EXCHANGE
    )
    return status == 0


def carry(entries: Iterable[Path], destination: Path) -> None:
    """Give the destination those entries that it lacks.

    Files are hard-linked where possible: that takes no space, and a program that has one open
    goes on writing to the same file.
    """
    for entry in entries:
        twin = destination / entry.name
        if entry.is_dir() and not entry.is_symlink():
            twin.mkdir(exist_ok=True)
            carry(entry.iterdir(), twin)
            shutil.copystat(entry, twin)
        elif not os.path.lexists(twin):
            try:
                os.link(entry, twin, follow_symlinks=False)
            except FileNotFoundError:
                continue  # its owner has just removed it
            except (OSError, NotImplementedError):
                shutil.copy2(entry, twin, follow_symlinks=False)

"""Labelled words, and their files."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, removing, replacing
from tallyformer.languages.language import Language

Kind = Literal["member", "near miss", "random"]

_DEFINITIONS = "definitions.jsonl"


@dataclass(frozen=True)
class Dataset:
    program: Language = field(repr=False, compare=False)
    """The program or the automaton that the words were drawn from."""
    words: tuple[tuple[str, ...], ...] = field(repr=False)
    kinds: tuple[Kind, ...] = field(repr=False)
    """A near miss is a non-member at most three edits from a member; random ones are the rest."""

    @property
    def labels(self) -> tuple[bool, ...]:
        return tuple(kind == "member" for kind in self.kinds)

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        return zip(self.words, self.labels, strict=True)

    def save(
        self,
        folder: StrPath,
        *,
        definitions: bool = False,
        progress: Callable[[int], object] = lambda _: None,
    ) -> None:
        """Write ``main.tok`` and ``labels.txt``, as FLaRe does, and if asked ``definitions.jsonl``.

        That has a line a word, with the value of every named definition at every position, and
        ``progress`` is told how many are written. Other files in the folder stay.
        """
        require_destination(folder)
        files: dict[str, Iterator[str]] = {
            "main.tok": (" ".join(word) for word in self.words),
            "labels.txt": (str(int(label)) for label in self.labels),
        }
        if definitions:
            files[_DEFINITIONS] = self._records(progress)
        with ExitStack() as written:  # none takes its place until all are complete
            for name, lines in files.items():
                path = written.enter_context(replacing(Path(folder, name)))
                with path.open("w", encoding="utf-8", newline="\n") as file:
                    file.writelines(f"{line}\n" for line in lines)
            if not definitions:  # it describes the words replaced
                written.enter_context(removing(Path(folder, _DEFINITIONS)))

    def _records(self, progress: Callable[[int], object]) -> Iterator[str]:
        for done, (word, kind) in enumerate(zip(self.words, self.kinds, strict=True), 1):
            values = self.program.evaluate(word)
            record = {"word": word, "label": int(kind == "member"), "kind": kind, "values": values}
            yield json.dumps(record, default=float, separators=(",", ":"))
            progress(done)


def require_destination(folder: StrPath) -> None:
    """Refuse a place where saving would fail, or would spoil files that `save` did not write."""
    path = Path(folder)
    try:
        if path.exists() and not path.is_dir():
            raise TallyformerError(f"{folder}: this is a file, and a data set needs a folder")
        for name in ("main.tok", "labels.txt", _DEFINITIONS):
            if (path / name).is_dir():
                raise TallyformerError(f"{path / name}: cannot write it: it is a folder")
        if (path / "next-symbols.jsonl").exists() or (
            (path / _DEFINITIONS).exists() and not (path / "main.tok").exists()
        ):
            raise TallyformerError(f"{folder}: this holds another data set; choose a new folder")
    except OSError as error:
        raise TallyformerError(f"{folder}: cannot write it: {error.strerror}") from None

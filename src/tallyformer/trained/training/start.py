"""Going on from a trained model: what stays as it is, and what cannot be asked of it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from tallyformer.core.answers import Answerer
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath
from tallyformer.core.manifest import damage_in
from tallyformer.core.words import quote, quote_all
from tallyformer.formats.folder.trained import Settings
from tallyformer.formats.importers.checkpoint import Checkpoint, is_checkpoint
from tallyformer.formats.importers.config import TRAINING_KEY

_LEARNING_RATE = 0.0003  # a tenth of a new model's, whose first steps would undo what it knows


def started(folder: StrPath) -> tuple[Checkpoint, Settings]:
    """Return a folder that `train` wrote, with its settings. Its positions go by its weights."""
    path = Path(folder)
    if not is_checkpoint(path) or TRAINING_KEY not in (start := Checkpoint(path)).config:
        cause = "`train` did not write this model" if path.is_dir() else "there is no such folder"
        raise TallyformerError(f"{folder}: --from cannot go on from it: {cause}")
    model = start.transformer()
    with damage_in(path / "config.json"):
        stored = start.config[TRAINING_KEY]
        old = Settings(**{key: stored[key] for key in stored if key != "format_version"})
        old = replace(old, symbols=tuple(old.symbols), length=(old.length[0], old.length[1]))
    if old.positions != "rope":
        old = replace(old, positions="none" if model.is_position_free else "learned")
    return start, replace(old, start=str(folder), learning_rate=_LEARNING_RATE)


def kept(old: Settings, task: Answerer, lengths: range, given: dict[str, Any]) -> Settings:
    """Return a trained model's settings, or refuse a task or an option that does not fit them."""
    for name, value in given.items():
        if value != getattr(old, name):
            raise TallyformerError(
                f"{old.start} has {name} {getattr(old, name)}, so --{name} {value} does not apply"
            )
    needed = {"symbol": (task.alphabet.symbols, old.symbols)}
    if old.labels:
        needed["label"] = task.label_names, old.labels
    for kind, (names, own) in needed.items():
        for name in (name for name in names if name not in own):
            raise TallyformerError(
                f"{old.start} has no {kind} {quote(name)}, only {quote_all(own)}"
            )
    if lengths[-1] > old.longest:
        raise TallyformerError(f"{old.start} reads words of up to {old.longest:,} symbols")
    return old

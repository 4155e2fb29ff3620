"""A model folder: another library's files, and `tallyformer.json` beside them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tallyformer.core import files, outputs
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.files import StrPath
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType, Guarantee, ProvedLengths
from tallyformer.core.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    damage_in,
    has_manifest,
    read_manifest,
    require_known_version,
    write_json,
)
from tallyformer.core.notes import Direction, Label, Notes, Tested
from tallyformer.core.words import Alphabet, checked_symbol
from tallyformer.formats.description import Described
from tallyformer.formats.folder import card, encoder, fingerprint, llama
from tallyformer.formats.folder.fingerprint import Json
from tallyformer.formats.importers import checkpoint
from tallyformer.formats.importers.config import READING_KEY
from tallyformer.formats.importers.conventions import Options
from tallyformer.transformer.weights import Acceptor, Labels, NextSymbol, Transformer, Verdict

Kind = Literal[
    "a compiled model", "a trained model", "a repaired model", "an edited or imported model"
]
"""A model replaces one of its own kind, or a compiled one, which is quick to make again."""

_RECEIPT = ".tallyformer-receipt.json"
_WEIGHTS = ("model.safetensors", "embedding.safetensors")
_MODEL_FILES = {MANIFEST, *_WEIGHTS, *fingerprint.LLAMA_FILES, *fingerprint.NEVER_WRITTEN}


def save(
    acceptor: Acceptor,
    notes: Notes | None,
    folder: StrPath,
    *,
    force: bool = False,
    kind: Kind | None = None,
) -> None:
    if acceptor.foreign is not None:
        raise TallyformerError(
            "this model was made elsewhere, and stays in the folder it came from"
        )
    model, is_llama = acceptor.transformer, llama.is_llama(acceptor)
    if not is_llama and not encoder.is_encoder(model):
        raise TallyformerError("only a Llama or a stock PyTorch encoder can be saved")
    dtype: DType = "float64" if model.embedding.dtype == np.float64 else "float32"
    dtype = notes.dtype if notes else dtype
    reading = reading_of(acceptor)
    manifest = {
        **reading,
        "architecture": "llama" if is_llama else "encoder",
        "dtype": dtype,
        **(asdict(notes) if notes else {}),
    }
    card_text = card.text(Described(acceptor, notes), is_llama=is_llama)
    with replacing_model(folder, card_text, kind or _kind(notes), force=force) as fresh:
        if is_llama:
            llama.write(fresh, acceptor, dtype, notes.guarantee if notes else Guarantee(), reading)
        else:
            encoder.write(fresh, model, dtype)
        stamp = fingerprint.of(manifest, fingerprint.read_files(fresh), model)
        write_json(fresh / MANIFEST, {**manifest, "fingerprint": stamp})


def require_destination(
    folder: StrPath, kind: Kind, *, force: bool = False, inputs: Iterable[object] = ()
) -> None:
    """Refuse now if `replacing_model` would refuse this folder. ``inputs`` are to be read."""
    with files.writing_to(folder), files.unchanging(folder):
        files.require_room(folder)
        _replaceable_files(Path(folder), kind, force, inputs)


@contextmanager
def replacing_model(
    folder: StrPath, card_text: str, kind: Kind, *, force: bool = False
) -> Iterator[Path]:
    """Yield an empty folder to fill. It then gets the card and the user's files, and the name."""

    def approve(old: Path, new: Path) -> list[Path]:
        written = [path.name for path in new.iterdir()]
        going = _replaceable_files(Path(folder), kind, force, more_names=written)
        going |= {name for name in card.NAMES if card.is_ours(old / name)}
        for name in card.NAMES:
            if name in going or not os.path.lexists(old / name):
                (new / name).write_text(card_text, encoding="utf-8", newline="\n")
                break
        return [path for path in old.iterdir() if path.name not in going] if old.is_dir() else []

    require_destination(folder, kind, force=force)
    with files.replacing(folder, approve) as fresh:
        fresh.mkdir()
        yield fresh
        written = {path.name: path for path in fresh.iterdir()}
        outputs.write_receipt(fresh / _RECEIPT, _layout(kind), written)
    readme = Path(folder, card.NAMES[0])
    with files.unchanging(folder):
        if not card.is_ours(readme):
            warn(f"{readme} has your own text, so it stays, and may describe an earlier model")


def _kind(notes: Notes | None) -> Kind:
    return "a compiled model" if notes and not notes.edited else "an edited or imported model"


def _layout(kind: Kind) -> outputs.Layout:
    return outputs.Layout(kind, _RECEIPT, _MODEL_FILES, _earlier_receipt, ["a compiled model"])


def _replaceable_files(
    folder: Path,
    kind: Kind,
    force: bool,
    inputs: Iterable[object] = (),
    more_names: Iterable[str] = (),
) -> set[str]:
    """Return the names of the old model's files, unless the folder may not be replaced."""
    # A model that is read is an input even where it is ours, and unchanged.
    sources = [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]
    sources += [source / "config.json" for source in sources]
    names = outputs.require_folder(
        folder, _layout(kind), force=force, inputs=sources, more_names=more_names
    )
    if folder.is_dir() and any(folder.iterdir()) and not names and not force:
        raise TallyformerError(
            f"{folder}: it exists and is not a Tallyformer model; choose another folder, or add "
            "the model to it with --force"
        )
    return names


def _earlier_receipt(folder: Path) -> outputs.Receipt | None:
    """Return a receipt for a compiled folder that has none, if its fingerprint shows no change.

    An earlier release's trained folder has no fingerprint, so a change to it would not show.
    """
    with suppress(TallyformerError):
        acceptor, notes = _load(folder)
        stored = fingerprint.read_files(folder)
        is_as_compiled = _kind(notes) == "a compiled model"
        if is_as_compiled and not fingerprint.has_harmless_changes(stored, acceptor):
            names = _MODEL_FILES - fingerprint.NEVER_WRITTEN
            paths = [folder / name for name in names if (folder / name).is_file()]
            return outputs.Receipt(_kind(notes), {p.name: outputs.digest(p) for p in paths})
    return None


def load(folder: StrPath, options: Options) -> tuple[Acceptor, Notes | None]:
    """Read a model and its notes. With ``options``, even our own folder is read as a checkpoint."""
    path = Path(folder)
    with files.unchanging(folder):
        if has_manifest(path) and not options.given:
            return _load(path)
        if checkpoint.is_checkpoint(path):
            return _import(path, options), None
        if has_manifest(path):
            raise TallyformerError(
                f"{folder} says how to read it, so --{options.given[0]} does not apply"
            )
    cause = "there is no such folder"
    if path.is_dir():
        cause = f"it has no {MANIFEST}, nor the config.json of a Hugging Face model"
    raise TallyformerError(f"{folder}: not a model: {cause}; `tallyformer compile` writes one")


def _import(path: Path, options: Options) -> Acceptor:
    found, place = checkpoint.Checkpoint(path), path / "config.json"
    if READING_KEY not in found.config or options.given:
        return found.acceptor(options)
    with damage_in(place):
        require_known_version(found.config[READING_KEY], place)
        return acceptor_of(found.config[READING_KEY], found.transformer())


def _load(path: Path) -> tuple[Acceptor, Notes | None]:
    with damage_in(path / MANIFEST):
        manifest = read_manifest(path)
        reader = {"llama": llama, "encoder": encoder}[manifest["architecture"]]
        dtype = manifest["dtype"]
        if dtype not in SIGNIFICANT_BITS:
            raise KeyError(dtype)
        with damage_in(path / "config.json"):
            model = reader.read(path, dtype)
        acceptor, notes = acceptor_of(manifest, model), _notes(manifest, model)
        files.note_input(path / card.NAMES[0])
        stored = fingerprint.read_files(path)
        if notes is not None and not _is_intact(manifest, stored, acceptor, notes):
            notes = replace(notes, guarantee=Guarantee(), estimate=None, tested=None, edited=True)
        return acceptor, notes


def reading_of(acceptor: Acceptor) -> dict[str, Any]:
    """Return how a model reads words, as JSON. A verdict has a place only if that is the first."""
    rule = asdict(acceptor.rule)
    return {
        "format_version": FORMAT_VERSION,
        "alphabet": asdict(acceptor.alphabet),
        "bos": acceptor.bos,
        "empty": acceptor.empty,
        "rule": {key: value for key, value in rule.items() if (key, value) != ("place", -1)},
    }


def acceptor_of(manifest: dict[str, Any], model: Transformer) -> Acceptor:
    """Return the model with the way of reading words that `reading_of` stored."""
    alphabet = Alphabet(
        tuple(manifest["alphabet"]["symbols"]), bool(manifest["alphabet"]["closed"])
    )
    stored = manifest["rule"]
    rule: Verdict | NextSymbol | Labels
    if "names" in stored:
        rule = Labels(tuple(map(checked_symbol, stored["names"])), tuple(stored["tokens"]))
        if not 0 < len(rule.names) == len(rule.tokens):
            raise ValueError("each label needs one token")
    else:
        rule = (NextSymbol if "end" in stored else Verdict)(**stored)
    starts = manifest["bos"], manifest["empty"]
    last_symbol = alphabet.other - alphabet.closed
    _require_below(len(model.embedding), last_symbol, *(k for k in starts if k is not None))
    answers = rule.tokens if isinstance(rule, Labels) else astuple(rule)[:2]
    _require_below(len(model.unembedding.weight), *answers)
    _require_below(1, stored.get("place", 0))
    return Acceptor(model, alphabet, rule, *starts)


def _notes(manifest: dict[str, Any], model: Transformer) -> Notes | None:
    if not manifest.keys() & {"construction", "source", "guarantee"}:
        return None
    directions = {}
    for name, entry in manifest["directions"].items():
        _require_below(len(model.blocks) + 1, entry["layer"])
        rotated = tuple(map(float, entry.get("rotated", ())))
        if entry["dimension"] is not None or len(rotated) != model.width:
            _require_below(model.width, entry["dimension"])
        parts = {key: tuple(map(tuple, entry[key])) for key in ("heads", "neurons")}
        directions[name] = Direction(
            **{**entry, **parts, "reads": tuple(entry["reads"]), "rotated": rotated}
        )
    proved = manifest["guarantee"]
    lengths = [ProvedLengths(**proved[dtype]) for dtype in SIGNIFICANT_BITS]
    estimate = manifest["estimate"] if manifest["format_version"] > 1 else None
    tested = manifest.get("tested")
    stated = [estimate, proved["runtime"], *(n for each in lengths for n in astuple(each))]
    _require_below(2**63, manifest["modal_depth"], *(k for k in stated if k is not None))
    return Notes(
        manifest["construction"],
        manifest["dtype"],
        str(manifest["source"]),
        manifest["modal_depth"],
        directions,
        tuple(Label(**label) for label in manifest["labels"]),
        Guarantee(proved["runtime"], *lengths),
        bool(manifest["faithful"]),
        bool(manifest["edited"]),
        estimate,
        tested and Tested(**{**tested, "dtypes": tuple(tested["dtypes"])}),
    )


def _require_below(limit: int, *numbers: object) -> None:
    for number in numbers:
        if not isinstance(number, int) or not 0 <= number < limit:
            raise ValueError(f"{number!r} does not fit the weights")


def _is_intact(manifest: Json, stored: Json, acceptor: Acceptor, notes: Notes) -> bool:
    """Return whether all that the guarantee rests on is as it was saved."""
    if manifest["architecture"] == "llama":
        safe: list[str] = [
            d for d in SIGNIFICANT_BITS if notes.guarantee.lengths(d).sum_first is not None
        ]
        safe += notes.tested.dtypes if notes.tested else ()
        asked = [stored["config.json"].get(key) for key in fingerprint.DTYPE_KEYS]
        if any(dtype not in (None, *safe) for dtype in asked):
            return False
    if manifest["format_version"] == 1:
        from tallyformer.formats.folder import version1

        return version1.is_intact(manifest["fingerprint"], acceptor, notes, stored)
    return bool(manifest["fingerprint"] == fingerprint.of(manifest, stored, acceptor.transformer))

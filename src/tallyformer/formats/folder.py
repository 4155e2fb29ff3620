"""A model folder: another library's files, and `tallyformer.json` beside them."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, replacing
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType, Guarantee, Lengths
from tallyformer.core.notes import Direction, Label, Notes
from tallyformer.core.words import Alphabet
from tallyformer.formats import encoder, llama, tokenizer
from tallyformer.formats.tensors import read_json, write_json
from tallyformer.transformer.weights import (
    Acceptor,
    NextSymbol,
    Transformer,
    Verdict,
    learned_arrays,
)

FORMAT_VERSION = 1
MANIFEST = "tallyformer.json"
_OUR_FILES = {
    MANIFEST,
    "config.json",
    "model.safetensors",
    "embedding.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
}


def save(acceptor: Acceptor, notes: Notes | None, folder: StrPath) -> None:
    model, is_llama = acceptor.transformer, llama.is_llama(acceptor)
    if not is_llama and not encoder.is_encoder(model):
        raise TallyformerError("only a Llama or a stock PyTorch encoder can be saved")
    dtype: DType = "float64" if model.embedding.dtype == np.float64 else "float32"
    dtype = notes.dtype if notes else dtype
    manifest = {
        "format_version": FORMAT_VERSION,
        "architecture": "llama" if is_llama else "encoder",
        "dtype": dtype,
        "alphabet": asdict(acceptor.alphabet),
        "bos": acceptor.bos,
        "empty": acceptor.empty,
        "rule": asdict(acceptor.rule),
        **(asdict(notes) if notes else {}),
        "fingerprint": _fingerprint(model),
    }
    with replacing(folder, keep=_users_files(Path(folder))) as fresh:
        fresh.mkdir()
        if is_llama:
            guarantee = notes.guarantee if notes else Guarantee()
            llama.write(fresh, acceptor, dtype, guarantee)
            tokenizer.write(fresh, acceptor.alphabet, llama.context_length(guarantee))
        else:
            encoder.write(fresh, model, dtype)
        write_json(fresh / MANIFEST, manifest)


def _users_files(folder: Path) -> list[Path]:
    """What else people keep in a model's folder, which outlives the model being replaced."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    if not (folder / MANIFEST).is_file():
        raise TallyformerError(
            f"{folder}: it exists and is not a Tallyformer model; choose another folder"
        )
    return [path for path in folder.iterdir() if path.name not in _OUR_FILES]


def load(folder: StrPath) -> tuple[Acceptor, Notes | None]:
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise TallyformerError(f"{folder}: not a model: {cause}; `tallyformer compile` writes one")
    place = path / MANIFEST
    try:
        manifest = read_json(place)
        if manifest["format_version"] != FORMAT_VERSION:
            raise TallyformerError(
                f"{place}: the format version is {manifest['format_version']}, but this release "
                f"reads {FORMAT_VERSION}; upgrade Tallyformer"
            )
        reader, dtype = (
            {"llama": llama, "encoder": encoder}[manifest["architecture"]],
            manifest["dtype"],
        )
        if dtype not in SIGNIFICANT_BITS:
            raise KeyError(dtype)
        place = path / "config.json"
        model = reader.read(path, dtype)
        place = path / MANIFEST
        return _acceptor(manifest, model), _notes(manifest, model)
    except TallyformerError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise TallyformerError(f"{place}: damaged: {cause}") from None


def _acceptor(manifest: dict[str, Any], model: Transformer) -> Acceptor:
    alphabet = Alphabet(
        tuple(manifest["alphabet"]["symbols"]), bool(manifest["alphabet"]["closed"])
    )
    rule = (NextSymbol if "end" in manifest["rule"] else Verdict)(**manifest["rule"])
    starts = manifest["bos"], manifest["empty"]
    last_symbol = alphabet.other - alphabet.closed
    _require_below(len(model.embedding), last_symbol, *(k for k in starts if k is not None))
    _require_below(len(model.unembedding.weight), *astuple(rule))
    return Acceptor(model, alphabet, rule, *starts)


def _notes(manifest: dict[str, Any], model: Transformer) -> Notes | None:
    if "construction" not in manifest:
        return None
    directions = {}
    for name, entry in manifest["directions"].items():
        _require_below(len(model.blocks) + 1, entry["layer"])
        _require_below(model.width, entry["dimension"])
        parts = {key: tuple(map(tuple, entry[key])) for key in ("heads", "neurons")}
        directions[name] = Direction(**{**entry, **parts, "reads": tuple(entry["reads"])})
    proved = manifest["guarantee"]
    lengths = [Lengths(**proved[dtype]) for dtype in SIGNIFICANT_BITS]
    stated = [proved["runtime"], *(length for each in lengths for length in astuple(each))]
    _require_below(2**63, manifest["modal_depth"], *(k for k in stated if k is not None))
    notes = Notes(
        manifest["construction"],
        manifest["dtype"],
        str(manifest["source"]),
        manifest["modal_depth"],
        directions,
        tuple(Label(**label) for label in manifest["labels"]),
        Guarantee(proved["runtime"], *lengths),
        bool(manifest["faithful"]),
        bool(manifest["edited"]),
    )
    edited = manifest["fingerprint"] != _fingerprint(model)
    return replace(notes, guarantee=Guarantee(), edited=True) if edited else notes


def _require_below(limit: int, *numbers: object) -> None:
    for number in numbers:
        if not isinstance(number, int) or not 0 <= number < limit:
            raise ValueError(f"{number!r} does not fit the weights")


def _fingerprint(model: Transformer) -> str:
    """A hash of all that the guarantee rests on."""
    digest = hashlib.sha256()
    for array in learned_arrays(model):
        digest.update(np.ascontiguousarray(array).tobytes())
    for block in model.blocks:
        digest.update(np.float64(block.attention_norm.epsilon).tobytes())
        if block.attention.rotary is not None and block.attention.query.weight.any():
            digest.update(block.attention.rotary.astype(np.float32).tobytes())
    return digest.hexdigest()

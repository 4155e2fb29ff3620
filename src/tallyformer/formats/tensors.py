"""A model folder's safetensors files, checked as they are read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, TensorSpec, deserialize, serialize

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import read_bytes
from tallyformer.core.guarantee import DType
from tallyformer.transformer.weights import Array

# NumPy has no bfloat16, so one is held as the top half of a float32's bits.
_STORED = {"F32": "<f4", "F64": "<f8", "F16": "<f2", "BF16": "<u2"}
_NAMES = {"BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64"}


def write_tensors(path: Path, tensors: Mapping[str, Array], dtype: DType) -> None:
    stored = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    if dtype == "bfloat16":
        stored = {name: (x.view("<u4") >> 16).astype("<u2") for name, x in stored.items()}
    specs = {
        name: TensorSpec(dtype=dtype, shape=x.shape, data_ptr=x.ctypes.data, data_len=x.nbytes)
        for name, x in stored.items()
    }
    path.write_bytes(serialize(specs, metadata={"format": "pt"}))


def read_tensors(path: Path, dtype: DType | None = None, *more_shards: Path) -> Tensors:
    """Return the tensors of a safetensors file, or of several that hold one model.

    Without ``dtype``, weights are held in float64 if any is stored so, and otherwise in float32.
    """
    stored: dict[str, Any] = {}
    for shard in (path, *more_shards):
        try:
            own = dict(deserialize(read_bytes(shard)))
        except SafetensorError as error:
            raise TallyformerError(f"{shard}: damaged weights: {error}") from None
        for name in own.keys() & stored.keys():
            raise TallyformerError(f"{shard}: damaged weights: another shard has {name} too")
        stored |= own
    kinds = {tensor["dtype"] for tensor in stored.values()}
    is_double = "F64" in kinds if dtype is None else dtype == "float64"
    held_as = np.float64 if is_double else np.float32
    arrays = {name: _array(tensor, held_as) for name, tensor in stored.items()}
    narrowest = next((_NAMES[kind] for kind in _NAMES if kind in kinds), "float32")
    return Tensors(arrays, str(path), narrowest)


def _array(tensor: dict[str, Any], held_as: type[np.floating[Any]]) -> Array | str:
    """Return a tensor's values, or the name of its type if they are not floats."""
    if tensor["dtype"] not in _STORED:
        return str(tensor["dtype"])
    stored = np.frombuffer(tensor["data"], _STORED[tensor["dtype"]]).reshape(tensor["shape"])
    if tensor["dtype"] == "BF16":
        stored = (stored.astype("<u4") << 16).view("<f4")
    return stored.astype(held_as, copy=False)


@dataclass
class Tensors:
    """A model's tensors, of which each is taken once, with the shape expected."""

    unread: dict[str, Array | str]
    source: str
    """What a message calls them."""
    stored_as: str = "float32"
    """The narrowest dtype that any of them was stored in."""

    def rename(self, change: Callable[[str], str]) -> None:
        renamed = {change(name): tensor for name, tensor in self.unread.items()}
        if len(renamed) < len(self.unread):
            raise self.damaged("two tensors have names that stand for the same weight")
        self.unread = renamed

    def drop(self, names: re.Pattern[str]) -> None:
        self.unread = {name: x for name, x in self.unread.items() if not names.fullmatch(name)}

    def take(self, name: str, *shape: int) -> Array:
        if name not in self.unread:
            raise self.damaged(f"{name} is missing")
        if isinstance(array := self.unread.pop(name), str):
            raise self.damaged(f"{name} is {array}, not one of {', '.join(_STORED)}")
        if array.shape != shape:
            raise self.damaged(
                f"{name} has shape {list(array.shape)}, but config.json says {list(shape)}"
            )
        if not np.isfinite(array).all():
            raise self.damaged(f"{name} has a weight that is infinite or NaN")
        return array

    def optional(self, name: str, *shape: int) -> Array | None:
        return self.take(name, *shape) if name in self.unread else None

    def require_all_taken(self) -> None:
        if self.unread:
            raise self.damaged(f"config.json has no place for {min(self.unread)}")

    def damaged(self, cause: str) -> TallyformerError:
        return TallyformerError(f"{self.source}: damaged weights: {cause}")

"""A hash of everything in a model folder that can affect an answer.

It is taken of what the files mean, so laying out their JSON anew, or saving them again with
`transformers`, does not change it. A setting that is not known to be harmless does.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.manifest import read_json
from tallyformer.formats.folder import encoder, llama
from tallyformer.formats.folder.tokenizer import ROLES
from tallyformer.transformer.weights import Acceptor, Transformer

Json = dict[str, Any]

DTYPE_KEYS = ("dtype", "torch_dtype")

_HARMLESS_IN_CONFIG = {
    *("transformers_version", "_name_or_path", "_attn_implementation_autoset"),
    *("use_cache", "output_hidden_states", "output_attentions", "return_dict"),
    *("initializer_range", "pretraining_tp"),
    *DTYPE_KEYS,  # each dtype has its own lengths; `folder` checks that this one has any
}
_CONFIG_DEFAULTS = {"attention_bias": False, "mlp_bias": False, "attention_dropout": 0}

# These choose among the allowed tokens, or say when to give up.
_HARMLESS_IN_GENERATION = {
    *("transformers_version", "_from_model_config"),
    *("use_cache", "output_hidden_states", "output_attentions"),
    *("do_sample", "top_k", "max_length", "max_new_tokens"),
}

_HARMLESS_IN_TOKENIZER = {
    *("backend", "is_local", "local_files_only", "name_or_path"),
    *("padding_side", "pad_to_multiple_of", "pad_token_type_id", "max_length"),
}
_TOKENIZER_DEFAULTS = {"extra_special_tokens": {}, "add_prefix_space": False}
_TOKENIZER_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")  # one class, renamed in 5

_ADDED_TO_TOKENIZER = ("special_tokens_map.json", "added_tokens.json")  # by `save_pretrained`
LLAMA_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    *_ADDED_TO_TOKENIZER,
)
ADAPTER = "adapter_config.json"  # a user's own file, but one that `transformers` would obey
NEVER_WRITTEN = {*_ADDED_TO_TOKENIZER, ADAPTER, "model.safetensors.index.json"}
"""Other programs add these to a model's folder, and they change how it is read."""


def of(manifest: Json, files: Json, model: Transformer) -> str:
    """Return the fingerprint of a folder that has this manifest, these files and these weights."""
    if manifest["architecture"] == "llama":
        settings, tensors = llama_settings(files), llama.state_dict(model)
    else:
        settings = files["config.json"]
        tensors = encoder.encoder_state(model) | encoder.outer_state(model)
    stated = {key: value for key, value in manifest.items() if key != "fingerprint"}
    shapes = {name: array.shape for name, array in tensors.items()}
    digest = hashlib.sha256(canonical([stated, settings, shapes]).encode())
    for name in sorted(tensors):
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()


def canonical(content: object) -> str:
    """Return one spelling for all JSON of this meaning: keys in order, and 1 the same as 1.0."""
    return json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)


def read_files(folder: Path) -> Json:
    """Read those of `LLAMA_FILES` that exist. A damaged one differs from any that we write."""
    files: Json = {}
    for name in (*LLAMA_FILES, ADAPTER):
        if (folder / name).exists():
            try:
                files[name] = read_json(folder / name)
            except TallyformerError:
                files[name] = "damaged"
    return files


def llama_settings(files: Json) -> Json:
    """Return what these files tell `transformers` to do, less what is harmless or its default."""
    try:
        tokenizer = files["tokenizer.json"]
        vocabulary = tokenizer["model"]["vocab"]
        return {
            "model": _model(files["config.json"]),
            "generation": _without(files["generation_config.json"], _HARMLESS_IN_GENERATION),
            "tokenizer": _tokenizer(tokenizer, vocabulary),
            "tokenizer settings": _tokenizer_settings(files, vocabulary),
            "added tokens": files.get("added_tokens.json") or None,
            "adapter": files.get(ADAPTER),
        }
    except (LookupError, TypeError, ValueError, AttributeError):
        return {"damaged": True}


def has_harmless_changes(files: Json, acceptor: Acceptor) -> bool:
    """Return whether someone has made one of the changes that leave the fingerprint as it was."""
    if "tokenizer.json" not in files:  # an encoder, whose fingerprint covers every setting
        return False
    generation = llama.generation_config(acceptor)
    return bool(
        files["config.json"].keys() & (_HARMLESS_IN_CONFIG - set(DTYPE_KEYS))
        or files["tokenizer_config.json"].keys() & _HARMLESS_IN_TOKENIZER
        or files["tokenizer.json"].get("padding")
        or files.get("generation_config.json", generation) != generation
    )


def _without(settings: Json, harmless: set[str], defaults: Json | None = None) -> Json:
    return {
        key: value
        for key, value in settings.items()
        if key not in harmless and value is not None and value != (defaults or {}).get(key)
    }


def _model(config: Json) -> Json:
    rest = _without(config, {*_HARMLESS_IN_CONFIG, *llama.ROPE_KEYS}, _CONFIG_DEFAULTS)
    newer, older = llama.newer_rope(config), llama.older_rope(config)
    if "transformers_version" in config and not config.keys() & {"rope_theta", "rope_scaling"}:
        older = newer  # `transformers` 5 saves only its own spelling
    return {**rest, "rope": [newer, older]}


def _tokenizer(tokenizer: Json, vocabulary: Json) -> Json:
    added = [
        token
        for token in tokenizer["added_tokens"]
        if not _is_usual_special(token, token["id"], vocabulary)
    ]
    return {**_without(tokenizer, {"padding"}), "added_tokens": added}


def _tokenizer_settings(files: Json, vocabulary: Json) -> Json:
    settings = _without(files["tokenizer_config.json"], _HARMLESS_IN_TOKENIZER, _TOKENIZER_DEFAULTS)
    if settings["tokenizer_class"] in _TOKENIZER_CLASSES:
        settings["tokenizer_class"] = _TOKENIZER_CLASSES[0]
    settings["added_tokens_decoder"] = {
        number: token
        for number, token in settings.get("added_tokens_decoder", {}).items()
        if not _is_usual_special(token, int(number), vocabulary)
    }
    settings["special_tokens_map"] = {
        role: token
        for role, token in files.get("special_tokens_map.json", {}).items()
        if (token if isinstance(token, str) else token["content"]) != ROLES.get(role)
    }
    return settings


def _is_usual_special(token: Json, number: int, vocabulary: Json) -> bool:
    """Return whether `transformers` only lists the token again, as it does those with a role."""
    content = token["content"]
    return bool(token["special"] and content in ROLES.values() and vocabulary[content] == number)

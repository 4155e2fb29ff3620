"""A config.json as `Settings`, read as `transformers` 5 reads it.

Every key must be in the architecture's table, or be known to leave the logits alone. Any other may
make `transformers` run another model than the one that we would read, so it is refused by name.
"""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.errors import Unsupported
from tallyformer.formats.importers.architectures import (
    BY_MODEL_TYPE,
    Architecture,
    Key,
    Rope,
    Settings,
)

Config = dict[str, Any]

READING_KEY = "tallyformer"
"""The key in a compiled model's config.json under which it says how to read its logits."""
TRAINING_KEY = "tallyformer_training"
"""The key under which a model from `train` says how to read it."""
REPAIR_KEY = "tallyformer_repair"
"""The key under which a model from `repair` keeps the reading options that its original needed."""

_HARMLESS = {
    # These say what the model is, and how its tokens and classes are named.
    *(READING_KEY, TRAINING_KEY, REPAIR_KEY),
    *("model_type", "architectures", "transformers_version"),
    *("_name_or_path", "_commit_hash", "transformers.js_config", "is_llama_config"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "sep_token_id", "decoder_start_token_id"),
    *("id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task"),
    *("tokenizer_class", "prefix", "task_specific_params"),
    # These act only in training.
    *("initializer_range", "gradient_checkpointing", "loss_type", "tf_legacy_loss"),
    *("attn_pdrop", "embd_pdrop", "resid_pdrop"),
    *("attention_dropout", "hidden_dropout", "classifier_dropout"),
    # These choose what a pass returns, or how it rounds.
    *("use_cache", "output_past", "output_hidden_states", "output_attentions", "return_dict"),
    *("torchscript", "dtype", "torch_dtype", "use_bfloat16", "reorder_and_upcast_attn"),
    *("pretraining_tp", "chunk_size_feed_forward", "_attn_implementation_autoset"),
    # No model of these architectures reads these.
    *("summary_type", "summary_use_proj", "summary_activation", "summary_proj_to_labels"),
    *("summary_first_dropout", "n_ctx", "n_special", "predict_special_tokens", "is_decoder"),
    # These act only in `generate`.
    *("max_length", "min_length", "do_sample", "early_stopping", "temperature", "top_k", "top_p"),
    *("typical_p", "num_beams", "num_beam_groups", "num_return_sequences", "diversity_penalty"),
    *("length_penalty", "repetition_penalty", "exponential_decay_length_penalty", "bad_words_ids"),
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "output_scores", "suppress_tokens"),
    *("begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"),
    *("return_dict_in_generate", "remove_invalid_values"),
}
_KERNELS = (None, "eager", "sdpa")
_HARMLESS_VALUES: dict[str, tuple[object, ...]] = {
    "is_causal": (True,),
    "attn_implementation": _KERNELS,
    "_attn_implementation": _KERNELS,
    "pruned_heads": (None, {}),
    "partial_rotary_factor": (None, 1),
    **dict.fromkeys(("quantization_config", "auto_map", "sliding_window"), (None,)),
    **dict.fromkeys(("cross_attention_hidden_size", "rope_scaling"), (None,)),
    **dict.fromkeys(("add_cross_attention", "is_encoder_decoder"), (None, False)),
    **dict.fromkeys(("tie_encoder_decoder", "rope_interleaved", "use_mrope"), (None, False)),
    **dict.fromkeys(("attention_bias", "mlp_bias"), (None, False)),
}
_ROPE_KEYS = {"rope_parameters", "rope_scaling", "rope_theta", "original_max_position_embeddings"}
_ROPE_PARAMETERS = {
    *("rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", "attention_factor"),
    *("low_freq_factor", "high_freq_factor", "short_factor", "long_factor"),
    "original_max_position_embeddings",
}
_SIZES = ("tokens", "places", "width", "heads", "groups", "head_dim", "hidden", "window")
_MAY_BE_NULL = ("groups", "head_dim", "hidden", "window")


class UnknownKey(Unsupported):
    """The settings have a key, or a value of one, whose effect on the logits is not known."""


def architecture_of(config: Config) -> Architecture:
    """Return the table for the settings' family of models."""
    if (kind := config["model_type"]) not in BY_MODEL_TYPE:
        raise Unsupported(
            f"its model_type is `{kind}`, and the weights are read only of "
            f"{', '.join(BY_MODEL_TYPE)}; `audit` and `decompile` take any"
        )
    return BY_MODEL_TYPE[kind]


def require_known_keys(config: Config, architecture: Architecture) -> None:
    """Refuse the first key that the table lacks, unless it is known to be harmless."""
    keys = [each for each in architecture.settings.values() if isinstance(each, Key)]
    known = _HARMLESS | {key.name for key in keys} | {key.alias for key in keys}
    if rope := architecture.rope:
        known |= _ROPE_KEYS | {rope.base.name}
        known |= {rope.share.name, "partial_rotary_factor"} if rope.share else set()
    for key, value in config.items():
        if key not in known and value not in _HARMLESS_VALUES.get(key, ()):
            raise UnknownKey(
                f"its settings have `{key}`: {json.dumps(value, default=str):.60}, whose effect "
                "on the logits is not known; remove that key if it has none"
            )


def settings_of(config: Config, architecture: Architecture) -> Settings:
    """Return the settings, or raise `ValueError` for one that makes no model."""
    values = {}
    for name, source in architecture.settings.items():
        values[name] = value = _value(config, source) if isinstance(source, Key) else source
        is_null = value is None and name in _MAY_BE_NULL
        if name in _SIZES and not is_null and not (isinstance(value, int) and value > 0):
            raise ValueError(f"{source.name} is {value!r}, not a positive whole number")
    if architecture.rope is not None:
        head_dim = values.get("head_dim") or values["width"] // values["heads"]
        rope = rope_parameters(config, architecture.rope)
        rope.setdefault("original_max_position_embeddings", values["places"])
        values["rotary"] = rope_frequencies(rope, head_dim)
    return Settings(**values)


def _value(config: Config, key: Key) -> Any:
    own = config.get(key.name, key.default)
    return own if key.alias is None else config.get(key.alias, own)


def rope_parameters(config: Config, keys: Rope) -> Config:
    """Return RoPE's parameters in the spelling of `transformers` 5, from either version's."""
    older = {"rope_theta": _value(config, keys.base)}
    if keys.share is not None:
        older["partial_rotary_factor"] = _value(config, keys.share)
    for key in older:
        if config.get(key, older[key]) != older[key]:
            raise UnknownKey(f"its `{key}` is one that `transformers` 4 reads and 5 does not")
    rope = older | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    if "original_max_position_embeddings" in config:
        rope["original_max_position_embeddings"] = config["original_max_position_embeddings"]
    for key in rope.keys() - _ROPE_PARAMETERS:
        if rope.get("rope_type", rope.get("type", "default")) in ("default", "linear", "llama3"):
            raise UnknownKey(f"its RoPE has `{key}`, whose effect on the logits is not known")
    if keys.share is None and rope.get("partial_rotary_factor") not in (None, 1):
        raise Unsupported("partial_rotary_factor is not supported in this architecture")
    return rope


def rope_frequencies(rope: Config, head_dim: int) -> NDArray[np.float64] | None:
    """Return the angle by which each pair turns a place, if no word's length changes it."""
    share = rope.get("partial_rotary_factor")
    turning = head_dim if share is None else int(head_dim * share)
    if not 0 <= turning + turning % 2 <= head_dim:
        raise ValueError(f"RoPE cannot turn {turning} of a head's {head_dim} coordinates in pairs")
    if not turning:
        return None
    plain = np.array([math.pow(rope["rope_theta"], -k / turning) for k in range(0, turning, 2)])
    match kind := rope.get("rope_type", rope.get("type", "default")):
        case "default":
            return plain
        case "linear":
            return np.asarray(plain / float(rope["factor"]))
        case "llama3" if rope["low_freq_factor"] < rope["high_freq_factor"]:
            # Slow pairs are slowed further, fast ones kept, and the rest blended.
            turns = rope["original_max_position_embeddings"] * plain / math.tau
            bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
            return np.asarray(plain * np.interp(turns, bounds, [1 / rope["factor"], 1]))
        case "longrope" if (
            rope["short_factor"] == rope["long_factor"] and rope.get("attention_factor") == 1
        ):
            return np.asarray(plain / np.array(rope["short_factor"], float).reshape(len(plain)))
    raise Unsupported(f"RoPE of the type `{kind}` is not supported")


def in_version_4(config: Config) -> Config:
    """Return the keys that tell `transformers` 4 what ``rope_parameters`` tells version 5."""
    if not config.get("rope_parameters"):
        return {}
    known = BY_MODEL_TYPE.get(config["model_type"])
    if known is None or known.rope is None:
        raise UnknownKey("its settings have `rope_parameters`, which `transformers` 4 ignores")
    rope = rope_parameters(config, known.rope)
    base, share = rope.pop("rope_theta"), rope.pop("partial_rotary_factor", None)
    is_plain = rope.get("rope_type", rope.get("type", "default")) == "default"
    older = {"rope_theta": base, known.rope.base.name: base}
    if known.rope.share is not None:
        older |= {"partial_rotary_factor": share, known.rope.share.name: share}
    return older | {"rope_scaling": None if is_plain else rope}

"""The files of a stock Llama checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from tallyformer.core.errors import Unsupported
from tallyformer.core.guarantee import DType, Guarantee
from tallyformer.core.manifest import read_json, write_json
from tallyformer.formats.folder import tokenizer
from tallyformer.formats.importers.architectures import LLAMA
from tallyformer.formats.importers.assembly import assembled
from tallyformer.formats.importers.config import READING_KEY, rope_frequencies, settings_of
from tallyformer.formats.tensors import read_tensors, write_tensors
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Labels,
    Linear,
    NextSymbol,
    Norm,
    Transformer,
    Verdict,
)
from tallyformer.transformer.wiring import features_of

ROPE_KEYS = ("rope_parameters", "rope_theta", "rope_scaling")

_THETA = 10_000.0  # the base of RoPE in `transformers`, unless a config gives another
_SHORTEST_CONTEXT = 4096  # other runtimes cut off longer text, even where no length is proved
_LONGEST_CONTEXT = 2**20  # other runtimes size their buffers by it
# Our tensors always have this layout. A folder whose settings were edited to claim another still
# opens, and its fingerprint withdraws the guarantee.
_FIXED_LAYOUT = dict.fromkeys(
    ("tie_word_embeddings", "attention_bias", "mlp_bias", "num_key_value_heads")
)


def is_llama(acceptor: Acceptor) -> bool:
    """Return whether the model has just the parts and the tokens of a Llama that we write."""
    model = acceptor.transformer
    if not all(block.form == "pre-norm" for block in model.blocks):
        return False
    parts = _parts(model).values()
    return (
        not any(features_of(model))
        and all(b.feed_forward.activation == "silu" for b in model.blocks)
        and all(part is not None and part.bias is None for part in parts)
        and all(part.kind == "rms" for part in parts if isinstance(part, Norm))
        and not model.positions
        and acceptor.foreign is None
        and acceptor.bos == acceptor.alphabet.special_ids["<s>"]
    )


def vocabulary(acceptor: Acceptor) -> dict[str, int]:
    """Return the number of every token, in order."""
    rule = acceptor.rule
    labels = dict(zip(rule.names, rule.tokens, strict=True)) if isinstance(rule, Labels) else {}
    return acceptor.alphabet.index | acceptor.alphabet.special_ids | labels


def context_length(guarantee: Guarantee) -> int:
    proved = guarantee.float32.sum_first or guarantee.float64.sum_first or _LONGEST_CONTEXT
    return min(max(proved + 1, _SHORTEST_CONTEXT), _LONGEST_CONTEXT)


def state_dict(model: Transformer) -> dict[str, Array]:
    weights = {f"{name}.weight": part.weight for name, part in _parts(model).items() if part}
    return {"model.embed_tokens.weight": model.embedding, **weights}


def _parts(model: Transformer) -> dict[str, Linear | Norm | None]:
    """Return each linear map and norm of a Llama by its name, with None if the model lacks it."""
    parts: dict[str, Linear | Norm | None] = {}
    for number, block in enumerate(model.blocks):
        attention, feed = block.attention, block.feed_forward
        own: dict[str, Linear | Norm | None] = {
            "input_layernorm": block.norms[0],
            "self_attn.q_proj": attention.query,
            "self_attn.k_proj": attention.key,
            "self_attn.v_proj": attention.value,
            "self_attn.o_proj": attention.output,
            "post_attention_layernorm": block.norms[1],
            "mlp.gate_proj": feed.gate,
            "mlp.up_proj": feed.up,
            "mlp.down_proj": feed.down,
        }
        parts |= {f"model.layers.{number}.{name}": part for name, part in own.items()}
    return parts | {"model.norm": model.final_norm, "lm_head": model.unembedding}


def config(acceptor: Acceptor, dtype: DType, guarantee: Guarantee) -> dict[str, Any]:
    model, context = acceptor.transformer, context_length(guarantee)
    block = model.blocks[0]
    rope: dict[str, Any] = {"rope_type": "default", "rope_theta": _THETA}
    rotary = block.attention.rotary
    usual = rope_frequencies(rope, block.attention.head_dim)
    if rotary is not None and usual is not None and not np.array_equal(rotary, usual):
        # With base 1, LongRoPE's factors are simply the reciprocals of the frequencies.
        rope = {
            "rope_type": "longrope",
            "rope_theta": 1.0,
            "factor": 1.0,
            "attention_factor": 1.0,
            "original_max_position_embeddings": context,
            "short_factor": (1 / rotary).tolist(),
            "long_factor": (1 / rotary).tolist(),
        }
    scaling = {key: value for key, value in rope.items() if key != "rope_theta"}
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": dtype,
        "torch_dtype": dtype,
        "vocab_size": len(model.embedding),
        "hidden_size": model.width,
        "intermediate_size": len(block.feed_forward.up.weight),
        "num_hidden_layers": len(model.blocks),
        "num_attention_heads": block.attention.heads,
        "num_key_value_heads": block.attention.heads,
        "head_dim": block.attention.head_dim,
        "hidden_act": "silu",
        "rms_norm_eps": block.norms[0].epsilon,
        "max_position_embeddings": context,
        "rope_parameters": rope,
        # `transformers` 4, and the runtimes that follow it, read these two instead.
        "rope_theta": rope["rope_theta"],
        "rope_scaling": None if rope["rope_type"] == "default" else scaling,
        "tie_word_embeddings": False,
        **token_ids(acceptor),
    }


def token_ids(acceptor: Acceptor) -> dict[str, Any]:
    """Return the settings that say which tokens start, end and pad a text."""
    ids = acceptor.alphabet.special_ids
    return {"bos_token_id": ids["<s>"], "eos_token_id": ids["</s>"], "pad_token_id": ids["<pad>"]}


def generation_config(acceptor: Acceptor) -> dict[str, Any]:
    """Return settings that stop at the end of a word, a verdict, a label or a dead end."""
    ids, settings = acceptor.alphabet.special_ids, token_ids(acceptor)
    settings["eos_token_id"] = [ids["</s>"], ids["<accept>"], ids["<reject>"]]
    if isinstance(acceptor.rule, NextSymbol):
        # Greedy decoding may never end a word, and the default top_k is only 50 tokens.
        settings |= {"do_sample": True, "top_k": 0}
    if isinstance(acceptor.rule, Labels):
        settings["eos_token_id"] += acceptor.rule.tokens
    return settings


def write(
    folder: Path, acceptor: Acceptor, dtype: DType, guarantee: Guarantee, reading: dict[str, Any]
) -> None:
    """Write the files. ``reading`` goes in config.json, where it outlives `save_pretrained`."""
    alphabet = acceptor.alphabet
    spaced = not (alphabet.by_character or isinstance(acceptor.rule, Verdict | Labels))
    files = {
        "config.json": {**config(acceptor, dtype, guarantee), READING_KEY: reading},
        "generation_config.json": generation_config(acceptor),
        **tokenizer.files(vocabulary(acceptor), alphabet, context_length(guarantee), spaced=spaced),
    }
    for name, content in files.items():
        write_json(folder / name, content)
    write_tensors(folder / "model.safetensors", state_dict(acceptor.transformer), dtype)


def read(folder: Path, dtype: DType) -> Transformer:
    """Return the weights of a folder that `write` made."""
    settings = read_json(folder / "config.json") | _FIXED_LAYOUT
    for rope in (settings, settings.get("rope_parameters"), settings.get("rope_scaling")):
        (rope or {}).pop("partial_rotary_factor", None)  # which is part of the layout too
    tensors = read_tensors(folder / "model.safetensors", dtype)
    try:
        return assembled(LLAMA, settings_of(settings, LLAMA), tensors)
    except Unsupported as error:
        raise Unsupported(f"{folder}: cannot read it: {error}") from None


def newer_rope(settings: dict[str, Any]) -> dict[str, Any]:
    """Return RoPE's parameters as `transformers` 5 spells them."""
    rope: dict[str, Any] = settings.get("rope_parameters") or older_rope(settings)
    return rope


def older_rope(settings: dict[str, Any]) -> dict[str, Any]:
    """Return RoPE's parameters from the keys that `transformers` 4 reads."""
    scaling = settings.get("rope_scaling") or {"rope_type": "default"}
    return {"rope_theta": settings.get("rope_theta", _THETA), **scaling}

"""Each family of models that we read, as a table of its settings and of its weights' names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Settings:
    """These are all that decides what a model computes, apart from its weights."""

    tokens: int
    outputs: int | None = None
    """The logits at a place, by default one for each token."""
    places: int | None
    width: int
    layers: int
    heads: int
    groups: int | None = None
    """So many heads have keys and values of their own. By default all do."""
    head_dim: int | None = None
    """By default the heads share the width evenly."""
    hidden: int | None = None
    """The neurons of an MLP, by default four times the width."""
    activation: str
    norm: Literal["layer", "rms"]
    epsilon: float
    tied: bool
    """Whether the embedding is the output layer too."""
    biases: tuple[str, ...] | Literal["as stored"] = ()
    """The parts that have one."""
    attention_bias: bool = False
    mlp_bias: bool = False
    parallel: bool = False
    """Whether attention and the MLP read the same stream."""
    causal: bool = True
    window: int | None = None
    uses_window: bool = True
    first_windowed: int = 0
    layer_types: list[str] | None = None
    """If given, this says which layers have the window."""
    scaled: bool = True
    """Whether scores are divided by √head_dim."""
    scaled_by_layer: bool = False
    """Whether they are divided by the number of the block too, counted from 1."""
    rotary: NDArray[np.float64] | None = None


class Key(NamedTuple):
    """A setting that config.json holds, with the default that `transformers` gives it."""

    name: str
    default: Any = None
    alias: str | None = None
    """Another key for it, which wins if it has both."""


class Rope(NamedTuple):
    """The keys under which `transformers` 4 has RoPE's base, and the share of a head that turns."""

    base: Key
    share: Key | None = None


@dataclass(frozen=True, kw_only=True)
class Architecture:
    settings: Mapping[str, Any]
    """For each of `Settings` that is not the default, its value or its `Key`."""
    names: Mapping[str, str]
    """Each part's name among the tensors. Those of a block start with the name of ``block``."""
    prefix: str = ""
    """The start of the names, which a model saved without its output layer lacks."""
    rope: Rope | None = None
    fused: Literal["by kind", "by head"] = "by kind"
    """How the part ``qkv`` is laid out: all queries first, or a head's query, key and value."""
    transposed: bool = False
    """Whether a block's matrices have a row for each input."""


_EVERY_BIAS = ("qkv", "output", "up", "down", "norm1", "norm2", "final_norm")

GPT2 = Architecture(
    settings={
        "tokens": Key("vocab_size", 50257),
        "places": Key("n_positions", 1024, "max_position_embeddings"),
        "width": Key("n_embd", 768, "hidden_size"),
        "layers": Key("n_layer", 12, "num_hidden_layers"),
        "heads": Key("n_head", 12, "num_attention_heads"),
        "hidden": Key("n_inner"),
        "activation": Key("activation_function", "gelu_new"),
        "norm": "layer",
        "epsilon": Key("layer_norm_epsilon", 1e-5),
        "tied": Key("tie_word_embeddings", True),
        "biases": _EVERY_BIAS,
        "scaled": Key("scale_attn_weights", True),
        "scaled_by_layer": Key("scale_attn_by_inverse_layer_idx", False),
    },
    names={
        "embedding": "wte",
        "positions": "wpe",
        "block": "h",
        "norm1": "ln_1",
        "qkv": "attn.c_attn",
        "output": "attn.c_proj",
        "norm2": "ln_2",
        "up": "mlp.c_fc",
        "down": "mlp.c_proj",
        "final_norm": "ln_f",
        "unembedding": "lm_head",
        "tagger": "classifier",
    },
    prefix="transformer.",
    transposed=True,
)

_LLAMA_SETTINGS = {
    "tokens": Key("vocab_size", 32000),
    "places": Key("max_position_embeddings", 2048),
    "width": Key("hidden_size", 4096),
    "layers": Key("num_hidden_layers", 32),
    "heads": Key("num_attention_heads", 32),
    "groups": Key("num_key_value_heads"),
    "head_dim": Key("head_dim"),
    "hidden": Key("intermediate_size", 11008),
    "activation": Key("hidden_act", "silu"),
    "norm": "rms",
    "epsilon": Key("rms_norm_eps", 1e-6),
    "tied": Key("tie_word_embeddings", False),
}

LLAMA = Architecture(
    settings=_LLAMA_SETTINGS
    | {"attention_bias": Key("attention_bias", False), "mlp_bias": Key("mlp_bias", False)},
    names={
        "embedding": "embed_tokens",
        "block": "layers",
        "norm1": "input_layernorm",
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "output": "self_attn.o_proj",
        "norm2": "post_attention_layernorm",
        "gate": "mlp.gate_proj",
        "up": "mlp.up_proj",
        "down": "mlp.down_proj",
        "final_norm": "norm",
        "unembedding": "lm_head",
        "tagger": "score",
    },
    prefix="model.",
    rope=Rope(Key("rope_theta", 10_000.0)),
)

MISTRAL = replace(
    LLAMA,
    settings=_LLAMA_SETTINGS
    | {
        "places": Key("max_position_embeddings", 131072),
        "groups": Key("num_key_value_heads", 8),
        "hidden": Key("intermediate_size", 14336),
        "window": Key("sliding_window", 4096),
    },
)

_QWEN_SETTINGS = _LLAMA_SETTINGS | {
    "tokens": Key("vocab_size", 151936),
    "places": Key("max_position_embeddings", 32768),
    "groups": Key("num_key_value_heads", 32),
    "hidden": Key("intermediate_size", 22016),
    "window": Key("sliding_window", 4096),
    "uses_window": Key("use_sliding_window", False),
    "first_windowed": Key("max_window_layers", 28),
    "layer_types": Key("layer_types"),
}

QWEN2 = replace(LLAMA, settings=_QWEN_SETTINGS | {"biases": ("query", "key", "value")})

QWEN3 = replace(
    LLAMA,
    settings=_QWEN_SETTINGS
    | {"head_dim": Key("head_dim", 128), "attention_bias": Key("attention_bias", False)},
    names={**LLAMA.names, "query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"},
)

GPT_NEOX = Architecture(
    settings={
        "tokens": Key("vocab_size", 50432),
        "places": Key("max_position_embeddings", 2048),
        "width": Key("hidden_size", 6144),
        "layers": Key("num_hidden_layers", 44),
        "heads": Key("num_attention_heads", 64),
        "hidden": Key("intermediate_size", 24576),
        "activation": Key("hidden_act", "gelu"),
        "norm": "layer",
        "epsilon": Key("layer_norm_eps", 1e-5),
        "tied": Key("tie_word_embeddings", False),
        "biases": ("up", "down", "norm1", "norm2", "final_norm"),
        "attention_bias": Key("attention_bias", True),
        "parallel": Key("use_parallel_residual", True),
    },
    names={
        "embedding": "embed_in",
        "block": "layers",
        "norm1": "input_layernorm",
        "qkv": "attention.query_key_value",
        "output": "attention.dense",
        "norm2": "post_attention_layernorm",
        "up": "mlp.dense_h_to_4h",
        "down": "mlp.dense_4h_to_h",
        "final_norm": "final_layer_norm",
        "unembedding": "embed_out",
        "tagger": "classifier",
    },
    prefix="gpt_neox.",
    rope=Rope(Key("rotary_emb_base", 10_000.0), Key("rotary_pct", 0.25)),
    fused="by head",
)

BY_MODEL_TYPE = {
    "gpt2": GPT2,
    "llama": LLAMA,
    "mistral": MISTRAL,
    "qwen2": QWEN2,
    "qwen3": QWEN3,
    "gpt_neox": GPT_NEOX,
}

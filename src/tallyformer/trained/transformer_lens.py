"""The weights of a TransformerLens model: a `HookedTransformer`, or a `TransformerBridge`.

Both give their matrices the same names, such as ``W_Q``, whatever model they were made from.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tallyformer.formats.importers.architectures import Architecture, Settings
from tallyformer.formats.importers.assembly import assembled
from tallyformer.formats.importers.config import architecture_of, rope_frequencies, settings_of
from tallyformer.formats.tensors import Tensors
from tallyformer.trained.torch_modules import as_array
from tallyformer.transformer.weights import Array, Transformer


def is_model(module: object) -> bool:
    """Return whether the module is one of TransformerLens's models."""
    kinds = {kind.__name__ for kind in type(module).__mro__}
    return bool(kinds & {"HookedTransformer", "TransformerBridge"})


def transformers_of(model: Any) -> Iterator[Transformer]:
    """Yield what the model may compute. Its settings do not always say how RoPE pairs up."""
    settings, arrays = _settings(model), dict(_arrays(model))
    parts = {name.split(".")[-2] for name in arrays} | {"block"}
    architecture = Architecture(settings={}, names={part: part for part in parts})
    yield assembled(architecture, settings, Tensors({**arrays}, "TransformerLens"))
    if settings.rotary is not None:
        yield assembled(architecture, settings, Tensors(_pairs_apart(arrays, settings), "it"))


def _settings(model: Any) -> Settings:
    cfg, config = model.cfg, getattr(getattr(model, "original_model", None), "config", None)
    if config is not None:  # it wraps a model of `transformers`
        stated = config.to_dict()
        return replace(settings_of(stated, architecture_of(stated)), tied=False, biases="as stored")
    rotary = None
    if cfg.positional_embedding_type == "rotary":
        rotary = rope_frequencies({"rope_theta": cfg.rotary_base}, cfg.rotary_dim or cfg.d_head)
    return Settings(
        tokens=cfg.d_vocab,
        outputs=model.unembed.W_U.shape[1],
        places=cfg.n_ctx,
        width=cfg.d_model,
        layers=cfg.n_layers,
        heads=cfg.n_heads,
        groups=cfg.n_key_value_heads,
        head_dim=cfg.d_head,
        hidden=cfg.d_mlp,
        activation=cfg.act_fn or "relu",
        norm="rms" if str(cfg.normalization_type).startswith("RMS") else "layer",
        epsilon=cfg.eps,
        tied=False,
        biases="as stored",
        parallel=bool(cfg.parallel_attn_mlp),
        causal=cfg.attention_dir == "causal",
        scaled=cfg.use_attn_scale or hasattr(model, "original_model"),
        rotary=rotary,
    )


def _arrays(model: Any) -> Iterator[tuple[str, Array]]:
    """Yield the weights by the names of `Architecture`'s parts, with a row for each output."""
    yield "embedding.weight", _array(model.embed.W_E)
    if model.cfg.positional_embedding_type == "standard":
        yield "positions.weight", _array(model.pos_embed.W_pos)
    for number, block in enumerate(model.blocks):
        name, attention = f"block.{number}.", block.attn
        for part, letter in (("query", "Q"), ("key", "K"), ("value", "V")):
            # With grouped keys, a `HookedTransformer` has the group's own under "_W_K".
            weight, bias = (
                _first(attention, f"_{kind}_{letter}", f"{kind}_{letter}") for kind in "Wb"
            )
            yield from _linear(name + part, weight.transpose(0, 1).flatten(1), bias)
        yield from _linear(name + "output", attention.W_O.flatten(0, 1), _first(attention, "b_O"))
        yield from _norm(name + "norm1", model, _first(block, "ln1"))
        for part, own in (("query_norm", "q_norm"), ("key_norm", "k_norm")):
            yield from _norm(name + part, model, _first(attention, own))
        if not model.cfg.attn_only:
            yield from _norm(name + "norm2", model, _first(block, "ln2"))
            for part, own in (("gate", "gate"), ("up", "in"), ("down", "out")):
                if (weight := _first(block.mlp, f"W_{own}")) is not None:
                    yield from _linear(name + part, weight, _first(block.mlp, f"b_{own}"))
    yield from _norm("final_norm", model, _first(model, "ln_final"))
    yield from _linear("unembedding", model.unembed.W_U, _first(model.unembed, "b_U"))


def _linear(name: str, by_input: Any, bias: Any) -> Iterator[tuple[str, Array]]:
    yield f"{name}.weight", _array(by_input).T
    if bias is not None:
        yield f"{name}.bias", _array(bias).ravel()


def _norm(name: str, model: Any, norm: Any) -> Iterator[tuple[str, Array]]:
    """Yield a norm's weights. One that has been folded into the next layer has none."""
    if norm is None or model.cfg.normalization_type is None:
        return
    weight, bias = _first(norm, "w", "weight"), _first(norm, "b", "bias")
    yield f"{name}.weight", _array(torch.ones(model.cfg.d_model) if weight is None else weight)
    if bias is not None:
        yield f"{name}.bias", _array(bias)


def _first(part: Any, *names: str) -> Any:
    """Return the first of these attributes that the part has, or None."""
    return next((x for name in names if (x := getattr(part, name, None)) is not None), None)


def _array(tensor: Any) -> Array:
    return as_array(tensor.detach()).copy()


def _pairs_apart(arrays: dict[str, Array], settings: Settings) -> dict[str, Array | str]:
    """Return the weights for a RoPE that turns neighbours, with each pair where ours has it."""
    assert settings.rotary is not None
    turning, size = 2 * len(settings.rotary), settings.head_dim or settings.width // settings.heads
    order = np.array([*range(0, turning, 2), *range(1, turning, 2), *range(turning, size)])
    return {
        name: x.reshape(-1, size, *x.shape[1:])[:, order].reshape(x.shape)
        if name.split(".")[-2] in ("query", "key", "query_norm", "key_norm")
        else x
        for name, x in arrays.items()
    }

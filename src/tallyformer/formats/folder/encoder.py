"""The files of a model whose blocks are a stock `torch.nn.TransformerEncoder`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from tallyformer.core.guarantee import DType
from tallyformer.core.manifest import read_json, write_json
from tallyformer.formats.tensors import Tensors, read_tensors, write_tensors
from tallyformer.transformer.weights import (
    Array,
    Attention,
    Block,
    FeedForward,
    Linear,
    Mask,
    Norm,
    PositionEmbedding,
    Transformer,
)


def is_encoder(model: Transformer) -> bool:
    """Return whether all blocks have one shape, and one that PyTorch's encoder layer can take."""
    if not (model.blocks and all(map(_is_stock, model.blocks))):
        return False
    shapes = [{**_settings(block), "layer_norm_eps": None} for block in model.blocks]
    return all(shape == shapes[0] for shape in shapes)


def _is_stock(block: Block) -> bool:
    attention = block.attention
    return (
        block.form != "other"
        and block.feed_forward.gate is None
        and block.feed_forward.activation == "relu"
        and all(x is None for x in (attention.rotary, attention.factor, attention.mask.window))
        and attention.query_norm is attention.key_norm is None
        and attention.query.weight.shape[0] == attention.query.weight.shape[1]
        and block.norms[0].kind == block.norms[1].kind
    )


def config(model: Transformer) -> dict[str, Any]:
    """Return the settings. Where one ε does not serve all norms, each layer has a pair."""
    pairs = [[norm.epsilon for norm in block.norms] for block in model.blocks]
    is_uniform = len({epsilon for pair in pairs for epsilon in pair}) == 1
    return {
        **_settings(model.blocks[0]),
        "num_layers": len(model.blocks),
        "final_norm": model.final_norm and _norm_settings(model.final_norm),
        **({} if is_uniform else {"layer_norm_eps_by_layer": pairs}),
        "vocab_size": len(model.embedding),
        "logits": len(model.unembedding.weight),
        "positions": [{"kind": term.kind, "rows": len(term.table)} for term in model.positions],
    }


def _settings(block: Block) -> dict[str, Any]:
    return {
        "d_model": len(block.norms[0].weight),
        "nhead": block.attention.heads,
        "dim_feedforward": len(block.feed_forward.up.weight),
        "norm_first": block.form == "pre-norm",
        "causal": block.attention.mask.causal,
        **_norm_settings(block.norms[0]),
    }


def _norm_settings(norm: Norm) -> dict[str, Any]:
    return {"norm": norm.kind, "layer_norm_eps": norm.epsilon}


def encoder_state(model: Transformer) -> dict[str, Array]:
    """Return the state dict of the `TransformerEncoder`."""
    tensors = _named("norm.", model.final_norm) if model.final_norm else {}
    for number, block in enumerate(model.blocks):
        attention = block.attention
        inputs = [_named("", each) for each in (attention.query, attention.key, attention.value)]
        stacked = Linear(
            *(np.concatenate([each[k] for each in inputs]) for k in ("weight", "bias"))
        )
        parts: dict[str, Linear | Norm] = {
            "self_attn.in_proj_": stacked,
            "self_attn.out_proj.": attention.output,
            "linear1.": block.feed_forward.up,
            "linear2.": block.feed_forward.down,
            "norm1.": block.norms[0],
            "norm2.": block.norms[1],
        }
        for name, part in parts.items():
            tensors |= _named(f"layers.{number}.{name}", part)
    return tensors


def outer_state(model: Transformer) -> dict[str, Array]:
    """Return what surrounds the encoder."""
    positions = {f"positions.{k}": term.table for k, term in enumerate(model.positions)}
    return {"embedding.weight": model.embedding, **positions, **_named("head.", model.unembedding)}


def _named(prefix: str, part: Linear | Norm) -> dict[str, Array]:
    if part.bias is None and isinstance(part, Norm) and part.kind == "rms":
        return {f"{prefix}weight": part.weight}
    bias = np.zeros(len(part.weight), part.weight.dtype) if part.bias is None else part.bias
    return {f"{prefix}weight": part.weight, f"{prefix}bias": bias}


def write(folder: Path, model: Transformer, dtype: DType) -> None:
    write_json(folder / "config.json", config(model))
    write_tensors(folder / "model.safetensors", encoder_state(model), dtype)
    write_tensors(folder / "embedding.safetensors", outer_state(model), dtype)


def read(folder: Path, dtype: DType) -> Transformer:
    settings = read_json(folder / "config.json")
    inner = read_tensors(folder / "model.safetensors", dtype)
    return assembled(settings, inner, read_tensors(folder / "embedding.safetensors", dtype))


def assembled(settings: dict[str, Any], inner: Tensors, outer: Tensors) -> Transformer:
    """Return the model that has this `config`, `encoder_state` and `outer_state`."""
    width, hidden, heads = settings["d_model"], settings["dim_feedforward"], settings["nhead"]
    if not isinstance(heads, int) or heads < 1 or width % heads:
        raise ValueError("nhead does not divide d_model")

    def linear(tensors: Tensors, prefix: str, outputs: int, inputs: int) -> Linear:
        weight = tensors.take(f"{prefix}weight", outputs, inputs)
        return Linear(weight, tensors.take(f"{prefix}bias", outputs))

    def norm(prefix: str, shape: dict[str, Any]) -> Norm:
        if shape["norm"] not in ("layer", "rms"):
            raise ValueError(f"unknown norm {shape['norm']!r}")
        weight, bias = inner.take(f"{prefix}weight", width), inner.optional(f"{prefix}bias", width)
        return Norm(shape["norm"], weight, bias, float(shape["layer_norm_eps"]))

    def block(number: int) -> Block:
        name, first, second = f"layers.{number}", settings, settings
        if "layer_norm_eps_by_layer" in settings:
            epsilons = settings["layer_norm_eps_by_layer"][number]
            first, second = ({**settings, "layer_norm_eps": epsilon} for epsilon in epsilons)
        weights = np.split(inner.take(f"{name}.self_attn.in_proj_weight", 3 * width, width), 3)
        biases = np.split(inner.take(f"{name}.self_attn.in_proj_bias", 3 * width), 3)
        query, key, value = map(Linear, weights, biases)
        output = linear(inner, f"{name}.self_attn.out_proj.", width, width)
        attention = Attention(query, key, value, output, heads, Mask(bool(settings["causal"])))
        feed = FeedForward(
            linear(inner, f"{name}.linear1.", hidden, width),
            linear(inner, f"{name}.linear2.", width, hidden),
        )
        build = Block.pre_norm if settings["norm_first"] else Block.post_norm
        return build(
            (attention, norm(f"{name}.norm1.", first)), (feed, norm(f"{name}.norm2.", second))
        )

    def position(k: int, term: dict[str, Any]) -> PositionEmbedding:
        if term["kind"] not in ("periodic", "reciprocal", "relative") or term["rows"] < 1:
            raise ValueError(f"unknown position embedding {term!r}")
        return PositionEmbedding(term["kind"], outer.take(f"positions.{k}", term["rows"], width))

    model = Transformer(
        outer.take("embedding.weight", settings["vocab_size"], width),
        tuple(block(k) for k in range(settings["num_layers"])),
        linear(outer, "head.", settings["logits"], width),
        norm("norm.", settings["final_norm"]) if settings["final_norm"] else None,
        tuple(position(k, term) for k, term in enumerate(settings["positions"])),
    )
    inner.require_all_taken()
    outer.require_all_taken()
    return model

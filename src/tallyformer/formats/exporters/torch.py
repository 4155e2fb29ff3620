"""A model as an ordinary `torch.nn.Module`, made of stock layers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import Guarantee
from tallyformer.formats.folder import encoder, llama, storage
from tallyformer.transformer.weights import Acceptor, Array


def to_module(acceptor: Acceptor) -> nn.Module:
    if acceptor.foreign is not None:
        raise TallyformerError("this model was made elsewhere; load its folder with `transformers`")
    model = acceptor.transformer
    dtype = torch.from_numpy(model.embedding[:0].copy()).dtype
    with torch.random.fork_rng(devices=[]):  # layers draw initial weights, which are replaced
        if llama.is_llama(acceptor):
            return Llama(acceptor, dtype).eval()
        if encoder.is_encoder(model):
            return Encoder(acceptor, dtype).eval()
    raise TallyformerError("only a Llama or a stock PyTorch encoder has a PyTorch form")


class Llama(nn.Module):
    """`transformers`' own model, as ``.llama``, giving only its logits."""

    def __init__(self, acceptor: Acceptor, dtype: torch.dtype) -> None:
        from transformers import AutoModelForCausalLM, LlamaConfig

        super().__init__()
        self.tallyformer = storage.reading_of(acceptor)
        config = LlamaConfig.from_dict(llama.config(acceptor, "float32", Guarantee()))
        self.llama: nn.Module = AutoModelForCausalLM.from_config(config, dtype=dtype)
        self.llama.load_state_dict(_tensors(llama.state_dict(acceptor.transformer)))

    def forward(self, input_ids: Tensor) -> Tensor:
        logits: Tensor = self.llama(input_ids, use_cache=False).logits
        return logits


class Encoder(nn.Module):
    """An embedding, a `TransformerEncoder` as ``.encoder``, and an output layer."""

    def __init__(self, acceptor: Acceptor, dtype: torch.dtype) -> None:
        super().__init__()
        model, self.tallyformer = acceptor.transformer, storage.reading_of(acceptor)
        self.settings = config = encoder.config(model)
        width = model.width

        def norm(settings: dict[str, Any]) -> Any:
            kind = nn.LayerNorm if settings["norm"] == "layer" else nn.RMSNorm
            return kind(width, settings["layer_norm_eps"])

        sizes = width, config["nhead"], config["dim_feedforward"]
        layer = nn.TransformerEncoderLayer(
            *sizes, 0.0, batch_first=True, norm_first=config["norm_first"]
        )
        layer.norm1, layer.norm2 = norm(config), norm(config)
        if config["norm"] == "rms":
            layer.activation_relu_or_gelu = 0  # keeps off the fused path, which assumes LayerNorm
        final = config["final_norm"] and norm(config["final_norm"])
        self.embedding = nn.Embedding(config["vocab_size"], width)
        self.positions = nn.ParameterList(torch.empty(term.table.shape) for term in model.positions)
        self.encoder = nn.TransformerEncoder(
            layer, len(model.blocks), final, enable_nested_tensor=False
        )
        for built, block in zip(self.encoder.layers, model.blocks, strict=True):
            built.norm1.eps, built.norm2.eps = (norm.epsilon for norm in block.norms)
        self.head = nn.Linear(width, config["logits"])
        self.causal, self.kinds = config["causal"], [term.kind for term in model.positions]
        inner = {f"encoder.{name}": x for name, x in encoder.encoder_state(model).items()}
        self.to(dtype).load_state_dict(_tensors(inner | encoder.outer_state(model)))

    def forward(self, input_ids: Tensor) -> Tensor:
        x, n = self.embedding(input_ids), input_ids.shape[-1]
        place = torch.arange(n, device=x.device)
        for kind, table in zip(self.kinds, self.positions, strict=True):
            column = place[:, None].to(x.dtype)
            factor = {"periodic": 1, "reciprocal": 1 / (column + 1), "relative": column / n}[kind]
            x = x + table[place % len(table)] * factor
        mask = place[:, None] < place if self.causal else None
        logits: Tensor = self.head(self.encoder(x, mask, is_causal=self.causal))
        return logits


def _tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}

"""A module with nanoGPT's parameter names and its way of returning logits."""

from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width, heads, bias, activation):
        super().__init__()

        def linears(**shapes):
            return nn.ModuleDict({k: nn.Linear(*x, bias=bias) for k, x in shapes.items()})

        self.ln_1, self.ln_2 = (nn.LayerNorm(width, bias=bias) for _ in range(2))
        self.attn = linears(c_attn=(width, 3 * width), c_proj=(width, width))
        self.mlp = linears(c_fc=(width, 4 * width), c_proj=(4 * width, width))
        self.heads, self.activation = heads, activation

    def forward(self, x):
        stacked = self.attn.c_attn(self.ln_1(x)).unflatten(2, (3, self.heads, -1))
        mixed = functional.scaled_dot_product_attention(
            *stacked.permute(2, 0, 3, 1, 4), is_causal=True
        )
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(self.activation(self.mlp.c_fc(self.ln_2(x))))


class NanoGPT(nn.Module):
    def __init__(self, *, bias=True, positions=True, activation=functional.gelu, layers=2, seed=0):
        super().__init__()
        width, heads, self.config = 8, 2, SimpleNamespace(block_size=40, n_head=2)
        parts = {
            "wte": nn.Embedding(6, width),
            "h": nn.ModuleList(Block(width, heads, bias, activation) for _ in range(layers)),
            "ln_f": nn.LayerNorm(width, bias=bias),
        }
        if positions:
            parts["wpe"] = nn.Embedding(40, width)
        self.transformer, self.lm_head = nn.ModuleDict(parts), nn.Linear(width, 6, bias=False)
        self.transformer.wte.weight = self.lm_head.weight
        generator = torch.Generator().manual_seed(seed)
        for weight in self.parameters():
            nn.init.normal_(weight, 0, 0.5, generator)

    def every_logit(self, ids):
        assert ids.shape[1] <= self.config.block_size, "the sequence is too long"
        x = self.transformer.wte(ids)
        if "wpe" in self.transformer:
            x = x + self.transformer.wpe.weight[: ids.shape[1]]
        for block in self.transformer.h:
            x = block(x)
        return self.lm_head(self.transformer.ln_f(x))

    def forward(self, ids, targets=None):
        logits = self.every_logit(ids)
        return (logits[:, -1:] if targets is None else logits), None


class LastOnly(NanoGPT):
    def forward(self, ids):
        return self.every_logit(ids)[:, -1:]

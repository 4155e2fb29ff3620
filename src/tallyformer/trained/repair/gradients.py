"""A model's margins as a function of its weights, in PyTorch, which gives their gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tallyformer.core.words import Lengths
from tallyformer.trained.repair.parameters import Parameters
from tallyformer.trained.verify.long_words import Pieces
from tallyformer.trained.verify.network import Network
from tallyformer.transformer.weights import (
    Activation,
    Attention,
    Labels,
    NextSymbol,
    Threshold,
    Verdict,
    learned_arrays,
    map_arrays,
)
from tallyformer.transformer.wiring import Arithmetic

Batch = tuple[Tensor, Tensor, Tensor, Tensor]
"""The tokens, places, times and wanted answers of some `Pieces`."""


class InTorch(Arithmetic[Tensor]):
    """This is the pass of `Weighted`, on a model whose arrays are tensors."""

    def __init__(self, tokens: Tensor, places: Tensor, times: Tensor) -> None:
        self.tokens, self.places, self.times = tokens, places, times
        self.kept: dict[str, Tensor] = {}

    def keep(self, name: str, x: Tensor) -> Tensor:
        self.kept[name] = x
        return x

    def embed(self, table: Any) -> Tensor:
        return functional.embedding(self.tokens, table)

    def position(self, term: Any) -> Tensor:
        table: Tensor = term.table
        if term.kind == "reciprocal":
            return table / (self.places[..., None] + 1)
        rows = self.places.clamp(max=1) if term.kind == "settled" else self.places % len(table)
        return functional.embedding(rows, table)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y

    def activate(self, kind: Activation, x: Tensor) -> Tensor:
        if kind in ("gelu", "gelu_tanh"):
            return functional.gelu(x, approximate="none" if kind == "gelu" else "tanh")
        return x.relu() if kind == "relu" else functional.silu(x)

    def apply(self, linear: Any, x: Tensor) -> Tensor:
        return functional.linear(x, linear.weight, linear.bias)

    def normalise(self, name: str, norm: Any, x: Tensor) -> Tensor:
        if norm.kind == "layer":
            x = x - x.mean(-1, keepdim=True)
        x = x.mul(norm.weight) * torch.rsqrt((x * x).mean(-1, keepdim=True) + norm.epsilon)
        return x if norm.bias is None else x.add(norm.bias)

    def normalise_heads(self, norm: Any, x: Tensor) -> Tensor:
        by_head = x.reshape(*x.shape[:-1], -1, len(norm.weight))
        return self.normalise("", norm, by_head).flatten(-2)

    def rotate(self, name: str, layer: Attention, x: Tensor) -> Tensor:
        angle = self.places[..., None, None] * torch.as_tensor(layer.rotary)
        cos, sin, pairs = angle.cos().to(x.dtype), angle.sin().to(x.dtype), angle.shape[-1]
        x = x.reshape(*x.shape[:-1], layer.heads, -1)
        first, second, still = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
        turned = [first * cos - second * sin, second * cos + first * sin, still]
        return torch.cat(turned, dim=-1).flatten(-2)

    def scale(self, factor: float, query: Tensor) -> Tensor:
        return query * factor

    def mix(self, name: str, layer: Attention, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        by_head = (x.reshape(*x.shape[:-1], layer.heads, -1) for x in (query, key, value))
        q, k, v = (x.transpose(-3, -2) for x in by_head)
        times = self.times
        if layer.mask.window is not None:
            times = times.triu(1 - layer.mask.window)
        scores = q @ k.transpose(-2, -1) + times.log().unsqueeze(-3)
        return (scores.softmax(dim=-1) @ v).transpose(-3, -2).flatten(-2)


class Differentiable:
    """This runs a model on any values of its *variables*: the weights that are not fixed."""

    def __init__(self, parameters: Parameters, network: Network, dtype: torch.dtype) -> None:
        self.parameters, self.network, self.dtype = parameters, network, dtype
        arrays = list(learned_arrays(parameters.wired))
        used = np.concatenate([each.ravel() for each in arrays]).astype(int)
        numbers, inverse = np.unique(used, return_inverse=True)
        order = np.argsort(parameters.is_fixed[numbers], kind="stable")  # variables first
        self._gather = torch.as_tensor(np.argsort(order)[inverse])
        self._sizes = [each.size for each in arrays]
        self._numbers = numbers[~parameters.is_fixed[numbers]]
        values = torch.as_tensor(parameters.values[numbers[order]], dtype=dtype)
        self.start, self._fixed = values[: len(self._numbers)], values[len(self._numbers) :]

    def stored(self, variables: Tensor) -> Parameters:
        """Return the parameters that have these variables."""
        return self.parameters.having(self._numbers, variables.detach().numpy())

    def rounded(self, variables: Tensor) -> Tensor:
        """Return the variables as they would be stored."""
        return torch.as_tensor(variables.numpy().astype(self.parameters.dtype), dtype=self.dtype)

    def batch(self, pieces: Pieces) -> Batch:
        tokens, places, wanted = map(torch.as_tensor, (pieces.tokens, pieces.places, pieces.wanted))
        return tokens.long(), places, torch.as_tensor(pieces.times, dtype=self.dtype), wanted

    def activations(self, variables: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return every activation by its name. The logits are ``logit``."""
        parts = iter(torch.cat([variables, self._fixed])[self._gather].split(self._sizes))  # type: ignore[no-untyped-call]
        model = map_arrays(self.parameters.wired, lambda each: next(parts).view(each.shape))
        run = InTorch(*batch[:3])
        run.forward(model)
        return run.kept

    def margins(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """Return the margin of each answer, as `Conventions.margins` does."""
        rule, own = self.network.reading.rule, logits[..., self.network.reading.columns]
        if isinstance(rule, Labels):
            due = (own * wanted).sum(-1, keepdim=True)
            best = own.masked_fill(wanted, -math.inf).amax(-1, keepdim=True)
            return due - torch.where(wanted, best, own)
        if isinstance(rule, Verdict | NextSymbol):
            own = own - logits[..., [rule.reject]]
        elif isinstance(rule, Threshold) and rule.probability is not None:
            own = own - logits.logsumexp(-1, keepdim=True) - math.log(rule.probability)
        return torch.where(wanted, own, -own)

    def all_margins(self, variables: Tensor, batch: Batch) -> Tensor:
        """Return the margins as [word, place, answer]."""
        return self.margins(self.activations(variables, batch)["logit"], batch[3])

    def gradients(self, variables: Tensor, batch: Batch, chosen: Lengths) -> Tensor:
        """Return a row for each word: the gradient of one of its margins, counted through them."""

        def one(variables: Tensor, word: Batch, number: Tensor) -> Tensor:
            return self.all_margins(variables, word).flatten().gather(0, number[None])[0]

        each = torch.func.vmap(torch.func.grad(one), in_dims=(None, 0, 0))
        rows: Tensor = each(variables, batch, torch.as_tensor(chosen))
        return rows

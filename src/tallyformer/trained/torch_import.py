"""A user's own `torch.nn.TransformerEncoder`, with its embedding and classifier, as a model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyformer.core.errors import TallyformerError, require_extra
from tallyformer.core.words import Alphabet
from tallyformer.formats.importers.conventions import NOTHING_AT_FIRST
from tallyformer.model import Model
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Attention,
    Block,
    FeedForward,
    Linear,
    Mask,
    Norm,
    PositionEmbedding,
    Transformer,
    Verdict,
)

if TYPE_CHECKING:
    from torch import Tensor, nn

_COMPUTING_METHODS = ("__call__", "forward", "_sa_block", "_ff_block")
_MAKING_PERMANENT = {
    "prune": "prune.remove",
    "weight_norm": "remove_weight_norm",
    "spectral_norm": "remove_spectral_norm",
}


def from_torch(
    encoder: nn.TransformerEncoder,
    *,
    embedding: nn.Embedding | Tensor,
    classifier: nn.Linear,
    alphabet: Sequence[str],
    causal: bool,
    bos: int | None = None,
    periodic_positions: nn.Embedding | Tensor | None = None,
    relative_positions: Tensor | None = None,
    first_place: bool = False,
) -> Model:
    """Return a model with a copy of a classifier's weights. Dropout is off.

    A word is accepted if the classifier's only output is positive, or its second output is above
    its first.

    Args:
        encoder: Its layers must be stock ones, with ReLU.
        embedding: Row k is for symbol k of ``alphabet``.
        classifier: It reads the encoder's output at the last place, and has one or two outputs.
        alphabet: The symbols, in the order of their rows.
        causal: Whether the encoder is called with a causal mask, which it does not record.
        bos: The row that starts every word, if there is one.
        periodic_positions: Place i gets row ``i % len(periodic_positions)`` added.
        relative_positions: Place i of n gets this vector times i/n added.
        first_place: Whether the classifier reads the first place instead.

    Returns:
        A `Model`.

    Raises:
        TallyformerError: A part is not a stock one, has a hook, or does not fit the others.
    """
    require_extra("torch")
    import torch

    _require(encoder, "the encoder", torch.nn.TransformerEncoder)
    _require(classifier, "the classifier", torch.nn.Linear)
    hooks = torch.nn.modules.module
    if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
        raise TallyformerError("a forward hook is registered for all modules; remove it first")
    with in_eval_mode(encoder, embedding, classifier, periodic_positions):
        copier = _Copier(np.float64 if classifier.weight.dtype == torch.float64 else np.float32)
        table = copier.table(embedding, "the embedding")
        symbols = Alphabet(tuple(alphabet))
        if not len(alphabet) == len(symbols.symbols) <= len(table) or not symbols.symbols:
            raise TallyformerError(
                f"the alphabet must be from 1 to {len(table)} different symbols, in the order of "
                "the embedding's rows"
            )
        if bos is not None and bos not in range(len(alphabet), len(table)):
            raise TallyformerError(
                f"bos={bos} is not a row of the embedding after the symbols' rows"
            )
        positions = []
        if periodic_positions is not None:
            rows = copier.table(periodic_positions, "periodic_positions")
            positions.append(PositionEmbedding("periodic", rows))
        if relative_positions is not None:
            row = torch.as_tensor(relative_positions).reshape(1, -1)
            positions.append(PositionEmbedding("relative", copier.table(row, "relative_positions")))
        blocks, last = copier.encoder(encoder, causal)
        model = Transformer(table, blocks, copier.classifier(classifier), last, tuple(positions))
    if first_place and causal:
        raise TallyformerError(NOTHING_AT_FIRST)
    return Model(Acceptor(model, symbols, Verdict(1, 0, 0 if first_place else -1), bos))


def transformers_around_encoder(module: nn.Module) -> Iterator[Transformer]:
    """Yield what a module may compute with a stock encoder, an embedding and an output layer.

    Any other table of the same width is taken to be added by place. The module does not record
    whether it masks, nor whether it multiplies the embedding by √width, so each is a guess.
    """
    import torch

    [encoder] = (x for x in module.children() if isinstance(x, torch.nn.TransformerEncoder))
    inside = set(encoder.modules())
    outside = [part for part in module.modules() if part not in inside]
    heads = [part for part in outside if isinstance(part, torch.nn.Linear)]
    embeddings = [part for part in outside if isinstance(part, torch.nn.Embedding)]
    if len(heads) != 1 or not embeddings:
        raise ValueError("it needs a torch.nn.Embedding before its encoder, and one Linear after")
    copier = _Copier(np.float64, takes_gelu=True)
    embedding = copier.table(embeddings[0], "the embedding")
    stored = (
        tensor.squeeze()
        for part in outside
        if part not in (embeddings[0], heads[0])
        for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False))
    )
    tables = [x for x in stored if x.dim() == 2 and x.shape[1] == copier.width]
    positions = tuple(PositionEmbedding("periodic", copier.table(x, "a table")) for x in tables)
    head = copier.linear(heads[0].weight, heads[0].bias, "the output layer")
    head = copier.classifier(heads[0]) if len(head.weight) == 1 else head
    for causal, factor in itertools.product((False, True), (1, math.sqrt(copier.width))):
        blocks, last = copier.encoder(encoder, causal)
        yield Transformer(embedding * factor, blocks, head, last, positions)


@contextmanager
def in_eval_mode(*given: object) -> Iterator[None]:
    """Put the module in eval mode for this block.

    While training, a parametrization may give another weight each time that it is read.
    """
    import torch

    roots = [each for each in given if isinstance(each, torch.nn.Module)]
    modes = {module: module.training for root in roots for module in root.modules()}
    try:
        for module in modes:
            module.training = False
        yield
    finally:
        for module, training in modes.items():
            module.training = training


class _Copier:
    """Copies weights in one dtype, and checks that all parts have one width."""

    def __init__(self, dtype: type[np.floating[Any]], *, takes_gelu: bool = False) -> None:
        self.dtype, self.takes_gelu = dtype, takes_gelu
        self.width = 0

    def array(self, tensor: Tensor, name: str) -> Array:
        if tensor.is_meta or not tensor.is_floating_point():
            raise TallyformerError(f"{name} holds no floating-point weights")
        array: Array = tensor.detach().cpu().double().numpy().astype(self.dtype)
        if not np.isfinite(array).all():
            raise TallyformerError(f"{name} has a weight that is infinite or NaN")
        return array

    def require_width(self, width: int, name: str) -> None:
        self.width = self.width or width
        if width != self.width:
            raise TallyformerError(f"{name} has width {width}, but the embedding has {self.width}")

    def table(self, source: Any, name: str) -> Array:
        import torch

        if not isinstance(source, torch.Tensor):
            _require(source, name, torch.nn.Embedding)
            if source.max_norm is not None:
                raise TallyformerError(f"{name} uses max_norm, which is not supported")
            source = source.weight
        if source.dim() != 2 or not source.numel():
            raise TallyformerError(f"{name} must be a matrix, not of shape {tuple(source.shape)}")
        self.require_width(source.shape[1], name)
        return self.array(source, name)

    def linear(self, weight: Tensor, bias: Tensor | None, name: str) -> Linear:
        return Linear(self.array(weight, name), None if bias is None else self.array(bias, name))

    def classifier(self, module: nn.Linear) -> Linear:
        self.require_width(module.in_features, "the classifier")
        head = self.linear(module.weight, module.bias, "the classifier")
        if module.out_features == 2:
            return head
        if module.out_features != 1:
            raise TallyformerError(f"the classifier has {module.out_features} outputs, not 1 or 2")
        bias = None if head.bias is None else np.pad(head.bias, (1, 0))
        return Linear(np.pad(head.weight, ((1, 0), (0, 0))), bias)

    def norm(self, module: Any, name: str) -> Norm:
        import torch

        _require(module, name, torch.nn.LayerNorm, torch.nn.RMSNorm)
        if tuple(module.normalized_shape) != (self.width,):
            raise TallyformerError(f"{name} must normalise the last dimension, of {self.width}")
        weight = torch.ones(self.width) if module.weight is None else module.weight
        bias = getattr(module, "bias", None)
        return Norm(
            "layer" if isinstance(module, torch.nn.LayerNorm) else "rms",
            self.array(weight, name),
            None if bias is None else self.array(bias, name),
            float(np.finfo(self.dtype).eps) if module.eps is None else module.eps,
        )

    def encoder(self, module: Any, causal: bool) -> tuple[tuple[Block, ...], Norm | None]:
        """Return the blocks and the final norm."""
        blocks = tuple(self.block(x, f"layer {k}", causal) for k, x in enumerate(module.layers))
        return blocks, None if module.norm is None else self.norm(module.norm, "the final norm")

    def block(self, layer: Any, name: str, causal: bool) -> Block:
        import torch

        _require(layer, name, torch.nn.TransformerEncoderLayer)
        activation = layer.activation
        relus = (torch.relu, torch.nn.functional.relu)
        is_gelu = self.takes_gelu and activation is torch.nn.functional.gelu
        if not (is_gelu or activation in relus or type(activation) is torch.nn.ReLU):
            called = getattr(activation, "__name__", type(activation).__name__)
            raise TallyformerError(f"{name} uses the activation `{called}`; only ReLU is supported")
        for module in (layer.dropout, layer.dropout1, layer.dropout2):
            _require(module, f"the dropout of {name}", torch.nn.Dropout, torch.nn.Identity)
        for module in (layer.linear1, layer.linear2):
            _require(module, f"the feed-forward network of {name}", torch.nn.Linear)
        attention = self.attention(layer.self_attn, f"the attention of {name}", causal)
        feed = FeedForward(
            self.linear(layer.linear1.weight, layer.linear1.bias, name),
            self.linear(layer.linear2.weight, layer.linear2.bias, name),
            function="gelu" if is_gelu else None,
        )
        build = Block.pre_norm if layer.norm_first else Block.post_norm
        return build(
            (attention, self.norm(layer.norm1, f"norm1 of {name}")),
            (feed, self.norm(layer.norm2, f"norm2 of {name}")),
        )

    def attention(self, module: Any, name: str, causal: bool) -> Attention:
        import torch

        _require(module, name, torch.nn.MultiheadAttention)
        self.require_width(module.embed_dim, name)
        unsupported = {
            "add_bias_kv": module.bias_k is not None,
            "add_zero_attn": module.add_zero_attn,
            "kdim or vdim": module.in_proj_weight is None,
        }
        for option, used in unsupported.items():
            if used:
                raise TallyformerError(f"{name} uses {option}, which is not supported")
        biases = [None] * 3 if module.in_proj_bias is None else module.in_proj_bias.chunk(3)
        query, key, value = (
            self.linear(weight, bias, name)
            for weight, bias in zip(module.in_proj_weight.chunk(3), biases, strict=True)
        )
        _require(module.out_proj, f"the output of {name}", torch.nn.Linear)
        output = self.linear(module.out_proj.weight, module.out_proj.bias, name)
        return Attention(query, key, value, output, module.num_heads, Mask(causal))


def _require(module: object, name: str, *kinds: type[nn.Module]) -> None:
    """Refuse other modules, and subclasses that compute something else than their weights say."""
    found = type(module)
    kind = next((kind for kind in kinds if isinstance(module, kind)), None)
    if kind is None:
        expected = " or ".join(f"torch.nn.{kind.__name__}" for kind in kinds)
        raise TallyformerError(f"{name} is a {found.__name__}; expected a {expected}")
    assert isinstance(module, kind)
    for method in _COMPUTING_METHODS:
        is_overridden = getattr(found, method, None) is not getattr(kind, method, None)
        if is_overridden or method in vars(module):
            raise TallyformerError(f"{name} is a {found.__name__}, which has its own `{method}`")
    for path, part in module.named_modules():
        _require_no_hooks(part, f"`{path}` of {name}" if path else name)


def _require_no_hooks(module: nn.Module, name: str) -> None:
    """Refuse a module with a hook.

    A hook may do anything. Those of `torch.nn.utils` leave `weight` stale until the next call.

    Parametrizations need no refusal, as they work out the weight whenever it is read.
    """
    for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
        tool = type(hook).__module__.removeprefix("torch.nn.utils.")
        if tool in _MAKING_PERMANENT:
            raise TallyformerError(
                f"{name} uses {tool}, so its stored weight may be stale; first call "
                f"torch.nn.utils.{_MAKING_PERMANENT[tool]} on it"
            )
        called = getattr(hook, "__name__", type(hook).__name__)
        raise TallyformerError(f"{name} has the forward hook `{called}`; remove it first")

"""The weights of a PyTorch module that the user holds in memory.

A module's code may do anything with its weights, so their names only suggest what it computes.
Each guess is tested against the module's own logits, and a module that fits none is refused.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.limits import MAX_NUMPY_WEIGHT_BYTES, MAX_TESTED_LENGTH
from tallyformer.core.words import Ids
from tallyformer.formats.exporters.torch import Encoder
from tallyformer.formats.folder import encoder
from tallyformer.formats.importers.architectures import GPT2, Architecture, Settings
from tallyformer.formats.importers.assembly import assembled
from tallyformer.formats.importers.checkpoint import transformer_of
from tallyformer.formats.tensors import Tensors
from tallyformer.runtime.batched import Batched
from tallyformer.trained import torch_import, transformer_lens
from tallyformer.trained.subjects import OfWeights, config_of
from tallyformer.trained.torch_modules import OfModule, as_array, moved
from tallyformer.transformer.weights import Array, Transformer, Verdict, map_arrays

_NANO_GPT = Architecture(settings={}, names=GPT2.names, prefix=GPT2.prefix)
_ACTIVATIONS = ("gelu", "gelu_new", "relu", "silu")  # nanoGPT's forks use each of these
_SHORT = 8  # words of every length up to this are tested, and then lengths that double
_PLACES = 512  # tested at each length, or one word if that is longer
_NOISE = 32  # times our own rounding in float32, which another order of sums may come to


def weights_of(subject: OfModule, longest: int) -> OfWeights:
    """Return the module's weights, if they give its logits on words of up to this length.

    Raises:
        Unsupported: No architecture that we read has such parameters.
        TallyformerError: One has, but the module computes something else.
    """
    module = subject.module
    if not isinstance(module, torch.nn.Module):
        raise Unsupported("a function has no weights that can be read")
    guesses = _guesses(module, subject)
    if any(weight.dtype in (torch.float16, torch.bfloat16) for weight in module.parameters()):
        subject = OfModule(moved(module, None, "float32"), subject.conventions, subject.size, None)
    longest = min(longest, subject.longest or longest, MAX_TESTED_LENGTH)
    for rows in _test_words(len(subject.alphabet.symbols), subject.shortest, longest):
        tokens = subject.conventions.tokens(rows)
        theirs = subject.logits(tokens)
        gaps = [_gap(guess, tokens, theirs) for guess in guesses]
        if not min(gaps) <= 1:
            raise TallyformerError(
                f"the weights of this {type(module).__name__} were read, but on a word of length "
                f"{rows.shape[1]:,} they give other logits than the module does, so it computes "
                "something else with them; `audit` and `decompile` take any module"
            )
        guesses = [guesses[k] for k in np.argsort(gaps, kind="stable") if gaps[k] <= 1]
    best = guesses[0]
    best.original, best.tested_to = subject, longest
    return best


def _guesses(module: torch.nn.Module, subject: OfModule) -> list[OfWeights]:
    """Return the models that the module may be. A classifier may read its first place."""
    conventions, classes = subject.conventions, subject.classes
    rules = [conventions.rule]
    if subject.picks_its_place and isinstance(conventions.rule, Verdict):
        rules = [replace(conventions.rule, place=-1), replace(conventions.rule, place=0)]
    return [
        OfWeights(model, replace(conventions, rule=rule))
        for model in transformers_in(module, classes)
        for rule in rules[: 1 if model.reads_from_the_left else 2]
    ]


def transformers_in(module: torch.nn.Module, classes: list[str] | None) -> list[Transformer]:
    """Return what the outermost part that we know may compute, since a model may be wrapped."""
    matrices = (part for part in module.modules() if isinstance(part, torch.nn.Linear))
    if sum(4 * part.weight.numel() for part in matrices) > MAX_NUMPY_WEIGHT_BYTES:
        raise Unsupported(f"its weights are past the limit of {MAX_NUMPY_WEIGHT_BYTES:,} bytes")
    for part in module.modules():
        if (reader := _reader_of(part)) is None:
            continue
        try:
            with torch_import.in_eval_mode(part):
                return list(reader(part, classes))
        except (ValueError, LookupError, AttributeError) as error:
            raise Unsupported(f"this {type(part).__name__} cannot be read: {error}") from None
    raise Unsupported(
        f"this {type(module).__name__} is none of the modules whose weights are read: a model of "
        "`transformers` or TransformerLens, a nanoGPT, or a torch.nn.TransformerEncoder"
    )


def _reader_of(part: Any) -> Callable[[Any, list[str] | None], Iterator[Transformer]] | None:
    if isinstance(part, Encoder):
        return _as_exported
    if transformer_lens.is_model(part):
        return lambda model, _: transformer_lens.transformers_of(model)
    if hasattr(part, "base_model_prefix"):
        return _as_in_transformers
    if any(name.startswith("transformer.h.0.attn.c_attn.") for name, _ in part.named_parameters()):
        return _as_nano_gpt
    if any(isinstance(child, torch.nn.TransformerEncoder) for child in part.children()):
        return lambda model, _: torch_import.transformers_around_encoder(model)
    return None


def _tensors(module: torch.nn.Module) -> Tensors:
    named = module.named_parameters(remove_duplicate=False)
    return Tensors({name: as_array(x.detach()).copy() for name, x in named}, type(module).__name__)


def _as_in_transformers(module: Any, classes: list[str] | None) -> Iterator[Transformer]:
    yield transformer_of(config_of(module), _tensors(module), classes)


def _as_exported(module: Encoder, classes: list[str] | None) -> Iterator[Transformer]:
    outer = _tensors(module)
    names = [name for name in outer.unread if name.startswith("encoder.")]
    inner = {name.removeprefix("encoder."): outer.unread.pop(name) for name in names}
    yield encoder.assembled(module.settings, Tensors(inner, outer.source), outer)


def _as_nano_gpt(module: Any, classes: list[str] | None) -> Iterator[Transformer]:
    body, stored = module.transformer, _tensors(module)
    first = body.h[0]
    tokens, width = body.wte.weight.shape
    has_positions = "transformer.wpe.weight" in stored.unread
    for activation in _ACTIVATIONS:
        settings = Settings(
            tokens=tokens,
            outputs=len(module.lm_head.weight),
            places=len(body.wpe.weight) if has_positions else None,
            width=width,
            layers=len(body.h),
            heads=getattr(first.attn, "n_head", None) or module.config.n_head,
            hidden=len(first.mlp.c_fc.weight),
            activation=activation,
            norm="rms" if "rms" in type(first.ln_1).__name__.lower() else "layer",
            epsilon=getattr(first.ln_1, "eps", None) or 1e-5,
            tied=False,
            biases="as stored",
        )
        yield assembled(_NANO_GPT, settings, replace(stored))


def _test_words(symbols: int, shortest: int, longest: int) -> Iterator[Ids]:
    """Yield words of one length at a time: random ones, each with its own mix of the symbols."""
    rng = np.random.default_rng(0)
    doubling = itertools.takewhile(longest.__gt__, (_SHORT << k for k in itertools.count(1)))
    for length in sorted({*range(shortest, min(_SHORT, longest) + 1), *doubling, longest}):
        mixes = rng.dirichlet(np.full(symbols, 0.5), math.ceil(_PLACES / (length + 1)))
        yield np.array([rng.choice(symbols, length, p=mix) for mix in mixes], np.int32)


def _gap(guess: OfWeights, tokens: Ids, theirs: Array) -> float:
    """Return how far the logits are from the module's, where 1 is all that rounding explains."""
    single, double = (
        Batched(tokens).logits(map_arrays(guess.model, lambda x: x.astype(dtype)))  # noqa: B023
        for dtype in (np.float32, np.float64)
    )
    noise = abs(single - double).max() + np.finfo(np.float32).eps * abs(double).max()
    if any(block.attention.rotary is not None for block in guess.model.blocks):
        noise *= 1 + tokens.shape[1] / 64  # modules work out RoPE's angles in float32
    if theirs.shape[1] == 1:  # it gives only the place that it is read at
        rule = guess.conventions.rule
        double = double[:, [rule.place if isinstance(rule, Verdict) else -1]]
    if double.shape != theirs.shape:
        return math.inf
    return float(abs(double - theirs).max() / (_NOISE * noise + 1e-30))

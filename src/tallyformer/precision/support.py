"""Which transformers have a p-bit meaning; the others are refused by name."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.transformer.weights import Acceptor, Norm, Transformer, learned_arrays
from tallyformer.transformer.wiring import Feature

LACKING: tuple[Feature, ...] = ("a sliding window", "norms of queries and keys")
"""No order of rounding is defined for these, so neither the p-bit pass nor a formula has them."""


class HasAcceptor(Protocol):
    """A `tallyformer.Model`."""

    @property
    def acceptor(self) -> Acceptor: ...


def supported_acceptor(model: HasAcceptor | Acceptor) -> Acceptor:
    acceptor = getattr(model, "acceptor", model)
    if not isinstance(acceptor, Acceptor):
        raise TallyformerError(
            f"expected a model, not a {type(model).__name__}; models come from "
            "tallyformer.compile, tallyformer.load and tallyformer.from_torch"
        )
    require_supported(acceptor.transformer)
    return acceptor


def require_supported(model: Transformer) -> None:
    if not all(np.isfinite(array).all() for array in learned_arrays(model)):
        raise TallyformerError("the model has a weight that is infinite or NaN")
    for term in model.positions:
        if term.kind not in ("periodic", "reciprocal", "relative", "settled"):
            raise TallyformerError(f"the position embedding `{term.kind}` is not supported")
    for norm in norms(model):
        if norm.kind not in ("layer", "rms"):
            raise TallyformerError(f"the normalisation `{norm.kind}` is not supported")
        if not 0 <= norm.epsilon < np.inf:
            raise TallyformerError(f"a normalisation has the epsilon {norm.epsilon}")


def norms(model: Transformer) -> list[Norm]:
    inner = [norm for block in model.blocks for norm in block.norms]
    return inner if model.final_norm is None else [*inner, model.final_norm]

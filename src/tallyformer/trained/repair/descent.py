"""Gradient descent, for changes that are too large for margins to stay near to linear."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tallyformer.core.budget import Meter
from tallyformer.core.words import Lengths
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import table
from tallyformer.temporal.syntax import Formula
from tallyformer.trained.repair.examples import Sampler, Targets, taken
from tallyformer.trained.repair.gradients import Differentiable
from tallyformer.trained.repair.parameters import Parameters
from tallyformer.trained.verify.long_words import Pieces
from tallyformer.trained.verify.network import Network

_RATE = 1.5e-3  # Adam's at its peak; a higher one gets there with a larger change
_WARM_UP = 30  # steps
_POOL, _REUSE = 16, 64  # batches that are drawn at once, and steps that are taken on them
_SETTLED_MARGIN = 5.0  # at any length, so that an enclosure may be loose
_SETTLED = 0.003  # the distance from its class's mean, within which an output counts as the same
_MOST_COUNTED = 6  # of each symbol, in the word that a class is worked out from

Loss = Callable[[Differentiable, Tensor, Targets], Tensor]


def descended(
    parameters: Parameters,
    examples: Sampler,
    longest: int,
    steps: int,
    meter: Meter,
    loss: Loss,
) -> Parameters:
    """Return the parameters after so many steps of Adam, or once many in a row have no loss."""
    model = Differentiable(parameters, examples.source.network, torch.float32)
    variables, rng, clean = model.start.clone().requires_grad_(), examples.rng, 0
    optimiser = torch.optim.Adam([variables])
    for step in range(steps):
        meter.spend()
        if step % _REUSE == 0:
            pool = examples.drawn(longest, _POOL * examples.batch)
        batch = taken(pool, rng.integers(len(pool.tokens), size=examples.batch))
        optimiser.zero_grad()
        value = loss(model, variables, batch)
        if (clean := 0 if value > 0 else clean + 1) == _POOL:
            break
        value.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_([variables], 1.0)
        optimiser.param_groups[0]["lr"] = _RATE * min(step / _WARM_UP, 1, 2 * (1 - step / steps))
        optimiser.step()
    return model.stored(variables)


def shortfall(model: Differentiable, variables: Tensor, words: Targets) -> Tensor:
    """Return the mean amount by which the margins are below their targets."""
    margins = model.all_margins(variables, model.batch(words))
    wanted = torch.as_tensor(words.targets[..., None], dtype=margins.dtype)
    return _mean((wanted - margins).relu().sum(-1), words)


def _mean(values: Tensor, words: Pieces) -> Tensor:
    return values[torch.as_tensor(words.asked)].sum() / max(1, int(words.asked.sum()))


class Settling:
    """This loss asks for wide margins, and that the first block gives one output for each class.

    The second block then sees the same few keys and values at any length, and bands can prove it. A
    *class* is a last token, the set of symbols seen, and the program's values of depth 1.
    """

    def __init__(self, network: Network, program: Program | None, weight: float) -> None:
        self.network, self.program, self.weight = network, program, weight
        self._class_of = cache(self._described)
        self._numbers: dict[tuple[object, ...], int] = {}

    def __call__(self, model: Differentiable, variables: Tensor, words: Pieces) -> Tensor:
        batch = model.batch(words)
        kept = model.activations(variables, batch)
        margins = model.margins(kept["logit"], batch[3])
        hinge = _mean((_SETTLED_MARGIN - margins).relu().sum(-1), words)

        is_real = words.lengths > 0
        stream = kept[f"block0_residual{len(self.network.model.blocks[0].sublayers)}"]
        outputs = functional.layer_norm(stream[torch.as_tensor(is_real)], stream.shape[-1:])
        _, classes = np.unique(self._classes(words, is_real), return_inverse=True)
        members = functional.one_hot(torch.as_tensor(classes)).to(outputs.dtype)
        means = members @ (members.T @ outputs / members.sum(0)[:, None])
        distances = (((outputs - means) ** 2).sum(-1) + 1e-8).sqrt()
        return hinge + self.weight * (distances - _SETTLED).relu().mean()

    def _classes(self, words: Pieces, is_real: np.ndarray) -> Lengths:
        symbols = np.array(self.network.reading.foreign.symbols)
        counts = words.times @ (words.tokens[..., None] == symbols)
        rows = np.dstack([words.tokens, np.minimum(counts, _MOST_COUNTED)])[is_real].astype(int)
        return np.array([self._class_of(*row) for row in rows.tolist()])

    def _described(self, last: int, *counts: int) -> int:
        """Return the number of a class, from a short word that has these counts and last token."""
        traits: list[object] = [last, *(count > 0 for count in counts)]
        if self.program is not None:
            tokens, reading = self.network.reading.foreign.symbols, self.network.reading
            order = sorted(range(len(counts)), key=lambda symbol: tokens[symbol] == last)
            word = [reading.alphabet.symbols[k] for k in order for _ in range(counts[k])]
            formulas = (node for node in self.program.nodes if isinstance(node, Formula))
            shallow = [formula for formula in formulas if formula.modal_depth == 1]
            rows = table(self.program, self.program.alphabet.encode(word), shallow)
            traits += [row[-1] for row in rows]
        return self._numbers.setdefault(tuple(traits), len(self._numbers))

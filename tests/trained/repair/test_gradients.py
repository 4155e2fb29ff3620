"""The pass in PyTorch against the plain one, and its gradients against differences."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import tallyformer
from tallyformer.core.runs import Runs
from tallyformer.trained.repair.examples import CountSampler, WholeSampler
from tallyformer.trained.repair.gradients import Differentiable
from tallyformer.trained.repair.parameters import Numbering
from tallyformer.trained.verify.long_words import LongWords
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.transformer.weights import map_arrays
from tests.trained.verify import brute_force

WORD = (0, 0, 0, 1, 0, 1, 1)


@pytest.mark.parametrize("seed", range(24))
def test_margins_and_their_gradients(seed):
    by_counts = {"layers": 1, "positions": "none"} if seed % 3 == 0 else {}
    acceptor = brute_force.random_acceptor(seed, **by_counts)
    network, rng = brute_force.network_of(acceptor), np.random.default_rng(seed)
    prefixes = Prefixes(
        tallyformer.read_language("regex:[ab]*b"), None, len(network.reading.columns) > 1
    )
    source = LongWords(network, prefixes, rng)
    examples = CountSampler(source, 0) if by_counts else WholeSampler(source, 0, (), None)
    numbers = map_arrays(network.model, numbering := Numbering())
    parameters = numbering.parameters(numbers, np.float64)
    fixed = np.flatnonzero(rng.random(len(parameters.values)) < 0.2)
    model = Differentiable(parameters.fixing(fixed), network, torch.float64)

    batch = model.batch(examples.of([Runs.of([(WORD, 1)])]))
    margins = model.all_margins(model.start, batch)
    assert np.allclose(margins[0, -1], brute_force.leads(acceptor, WORD))  # every answer is yes
    [gradient] = model.gradients(model.start, batch, np.array([margins.numel() - 1]))
    step = torch.as_tensor(rng.normal(0, 1e-7, len(model.start)))
    moved = replace(acceptor, transformer=model.stored(model.start + step).model)
    gain = brute_force.leads(moved, WORD)[-1] - float(margins[0, -1, -1])
    assert gain == pytest.approx(float(gradient @ step), rel=1e-2)

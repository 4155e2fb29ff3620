"""Parts of a model set to their means, so that what is left can be proved at any length."""

from __future__ import annotations

from dataclasses import replace

import torch

from tallyformer.trained.repair.gradients import Differentiable
from tallyformer.trained.repair.parameters import Parameters
from tallyformer.trained.verify.long_words import Pieces
from tallyformer.trained.verify.network import Network


def without_positions(parameters: Parameters, places: int, has_start: bool) -> Parameters:
    """Return the model with the mean of its first so many positions at every place.

    A start token keeps its own. Without one, or if that row comes round again, the mean goes into
    the embedding, and none is left.
    """
    has_start = has_start and not parameters.wraps
    result, embedding = parameters, parameters.numbers.embedding
    for term in parameters.numbers.positions:
        own = term.table[1:] if has_start and len(term.table) > 1 else term.table
        rows, result = parameters.at(own), result.fixing(term.table)
        if term.kind != "periodic" or (rows == (rows[0] if has_start else 0)).all():
            continue
        mean = rows[:places].mean(axis=0)
        if not has_start:
            result = result.having(embedding, result.at(embedding) + mean)
        result = result.having(own, mean if has_start else 0)
        result = replace(result, replaced=(*result.replaced, "positions"))
    return result


def with_blocks(parameters: Parameters, mixing: int, network: Network, words: Pieces) -> Parameters:
    """Return the model in which each head after so many blocks gives its mean on these words."""
    run, result = Differentiable(parameters, network, torch.float64), parameters
    kept = run.activations(run.start, run.batch(words))
    for number, block in list(enumerate(parameters.numbers.blocks))[mixing:]:
        layer, output = parameters.model.blocks[number].attention, block.attention.output
        heads = [head for head in range(layer.heads) if not Network.is_constant(layer, head)]
        if heads and output.bias is not None:
            mean = kept[f"block{number}_output"].numpy()[words.asked].mean(axis=0)
            result = result.having(output.bias, mean)
        if heads:
            result = result.having(output.weight, 0)
        names = (f"block {number}, head {head}" for head in heads)
        result = replace(result.fixing(output.weight), replaced=(*result.replaced, *names))
    return result

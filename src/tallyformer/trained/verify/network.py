"""A model's weights in float64, and what the methods need to know of its shape."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.trained.comparison import Comparison, OfLabels
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.zonotopes import Zonotope
from tallyformer.transformer.weights import (
    Array,
    Attention,
    FeedForward,
    Transformer,
    learned_arrays,
    map_arrays,
)
from tallyformer.transformer.wiring import NamedStep, named_steps


class Network:
    """Every float32 is a float64 too, so these are exactly the weights that were stored."""

    def __init__(self, model: Transformer, reading: Conventions) -> None:
        self.model, self.reading = map_arrays(model, lambda x: x.astype(np.float64)), reading
        self.first_block: dict[bool, tuple[Zonotope, Zonotope]] = {}
        """What `OnZonotopes.first_keys_and_values` has found, in real arithmetic and in float32."""

    @staticmethod
    def of(judge: Comparison) -> Network:
        """Return the model's weights, if it reads from the left and answers at each place."""
        subject = judge.model
        if not isinstance(subject, OfWeights):
            raise Unsupported("it has no weights that can be read")
        if not (subject.model.blocks and subject.model.reads_from_the_left):
            raise Unsupported("the model looks both ways")
        if isinstance(judge, OfLabels) and not judge.is_stepwise:
            raise Unsupported("labels are compared on whole words")
        if not judge.is_at_one_place:
            raise Unsupported("the model's verdict rests on its logits at many places")
        if not all(np.isfinite(x).all() for x in learned_arrays(subject.model)):
            raise TallyformerError("some of the model's weights are not finite, so it is damaged")
        return Network(subject.model, subject.conventions)

    @cached_property
    def size(self) -> int:
        """Return how many weights a place is multiplied by, which is all but the positions."""
        return self.model.parameters - sum(term.table.size for term in self.model.positions)

    @cached_property
    def in_float32(self) -> Transformer:
        return map_arrays(self.model, lambda x: x.astype(np.float32))

    @cached_property
    def kinds(self) -> tuple[Ids, Lengths]:
        """Return the tokens that a word can have, the symbols' first, and a place for each."""
        foreign, bos = self.reading.foreign, self.reading.bos
        later = [*foreign.symbols, *self.reading.ending]
        if bos is None:
            return np.array(later, np.int32), np.ones(len(later), np.int64)
        return np.array([*later, bos], np.int32), np.array([1] * len(later) + [0])

    @property
    def sees_only_counts(self) -> bool:
        """Return whether the first block's output depends on just the last token and the counts."""
        is_start_apart = self.reading.has_start or not self.model.positions
        return self.model.is_position_free and is_start_apart

    @staticmethod
    def is_constant(layer: Attention, head: int) -> bool:
        """Return whether a head adds the same to the stream, whatever it attends to."""
        own = layer.columns(head)
        return not (layer.value.weight[own].any() and layer.output.weight[:, own].any())

    @cached_property
    def mixing_blocks(self) -> int:
        """Return how many blocks there are up to the last whose heads are not all constant."""
        layers = enumerate((block.attention for block in self.model.blocks), 1)
        mixing = (k for k, x in layers if not all(self.is_constant(x, h) for h in range(x.heads)))
        return max(mixing, default=1)

    @cached_property
    def steps(self) -> list[NamedStep[Attention | FeedForward]]:
        blocks = enumerate(self.model.blocks)
        return [step for number, block in blocks for step in named_steps(number, block.steps)]

    @cached_property
    def steps_that_mix(self) -> list[NamedStep[Attention | FeedForward]]:
        """Return the steps up to the last attention. Each block has that in its first step."""
        return self.steps[: len(self.steps) - len(self.model.blocks[-1].steps) + 1]

    @property
    def last_steps(self) -> list[NamedStep[Attention | FeedForward]]:
        """Return the other steps, which act on each place alone."""
        return self.steps[len(self.steps_that_mix) :]

    def margins(self, logits: Array, wanted: Truths) -> Array:
        """Return the least margin at each place. It is positive if all its answers are right."""
        return np.asarray(self.reading.margins(logits, wanted).min(axis=-1))

"""A model's weights in float64, with the rule that turns its logits into margins."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.runtime.batched import Batched
from tallyformer.trained.subjects import OfWeights, leads_of
from tallyformer.trained.verify.zonotopes import Zonotope
from tallyformer.transformer.weights import (
    Array,
    Attention,
    FeedForward,
    Labels,
    NextSymbol,
    Threshold,
    Transformer,
    Verdict,
    learned_arrays,
    map_arrays,
)
from tallyformer.transformer.wiring import NamedStep, named_steps

Comparable = Verdict | NextSymbol | Threshold | Labels


@dataclass(frozen=True)
class Network:
    """Every float32 is a float64 too, so these are exactly the weights that were stored."""

    model: Transformer
    reading: Conventions
    rule: Comparable
    first_block: dict[bool, tuple[Zonotope, Zonotope]] = field(default_factory=dict, repr=False)
    """What `OnZonotopes.first_keys_and_values` has found, in real arithmetic and in float32."""

    @staticmethod
    def of(subject: OfWeights, rule: Comparable) -> Network:
        if not all(np.isfinite(x).all() for x in learned_arrays(subject.model)):
            raise TallyformerError("some of the model's weights are not finite, so it is damaged")
        model = map_arrays(subject.model, lambda x: x.astype(np.float64))
        return Network(model, subject.conventions, rule)

    @property
    def columns(self) -> list[int]:
        """The tokens that the answers are about: the verdict's, the labels', or the next ones."""
        if isinstance(self.rule, Labels):
            return list(self.rule.tokens)
        if isinstance(self.rule, Verdict):
            return [self.rule.accept]
        return [*self.reading.foreign.symbols, self.rule.end]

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
        closing = [] if foreign.closing is None else [foreign.closing]
        later = [*foreign.symbols, *closing]
        if bos is None:
            return np.array(later, np.int32), np.ones(len(later), np.int64)
        return np.array([*later, bos], np.int32), np.array([1] * len(later) + [0])

    @property
    def sees_only_counts(self) -> bool:
        """Return whether the first block's output depends on just the last token and the counts."""
        is_start_apart = self.reading.bos is not None or not self.model.positions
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

    def logits(self, rows: Ids) -> Array:
        """Return the logits after each of these words, from a plain pass."""
        return Batched(self.reading.foreign.tokens(rows, self.reading.bos)).logits(self.model)[
            :, -1
        ]

    def each_margin(self, logits: Array, wanted: Truths) -> Array:
        """Return how far each answer is on the right side of its level.

        A wrong label's level is the right one's logit, and the right one's is the best of theirs.
        """
        if isinstance(self.rule, Labels):
            scores = logits[..., self.columns]
            due = np.where(wanted, scores, -np.inf).max(axis=-1, keepdims=True)
            best = np.where(wanted, -np.inf, scores).max(axis=-1, keepdims=True)
            return np.asarray(due - np.where(wanted, best, scores))
        leads = leads_of(self.rule, logits)[..., self.columns]
        return np.where(wanted, leads, -leads)

    def margins(self, logits: Array, wanted: Truths) -> Array:
        """Return the least of those at each place. It is positive if all its answers are right."""
        return np.asarray(self.each_margin(logits, wanted).min(axis=-1))

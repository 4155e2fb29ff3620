"""Transformers that simulate formulas: what that means, and running two side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallyformer.compiler.textbook import pieces
from tallyformer.compiler.textbook.pieces import Conjunction, Constraint, counting_attention
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Word
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import table
from tallyformer.temporal.syntax import Formula
from tallyformer.transformer import dense, weights
from tallyformer.transformer.weights import Attention, Block, FeedForward, Linear, Norm

EPSILON = 1e-5  # PyTorch's default


@dataclass(frozen=True, eq=False)
class Simulation:
    """A float64 transformer without an output layer, and the pair that holds each subformula.

    Invariant: its output is ±1 in the pairs ``booleans`` and 0 in the others.
    """

    transformer: weights.Transformer
    alphabet: Alphabet
    pairs: Mapping[Node, int]
    booleans: tuple[int, ...]
    once: int
    """A pair that is true at the first place alone, so that its count is 1/(i + 1)."""
    reciprocal: int
    """The pair that 1/(i + 1) is written to."""
    bos: bool
    as_printed: bool

    def activations(self, word: Word) -> list[weights.Array]:
        """Return the residual stream, [places, width], at the embedding and after each block."""
        start = [self.alphabet.special_ids["<s>"]] * self.bos
        tokens = np.array([*start, *self.alphabet.encode(word)], np.int32)
        if not len(tokens):
            return [self.transformer.embedding[:0]] * (len(self.transformer.blocks) + 1)
        return dense.forward(self.transformer, tokens).residuals


def deepen(
    simulation: Simulation,
    counts: Mapping[int, int],
    constraints: Mapping[int, Constraint],
    gates: Mapping[int, Sequence[tuple[int, Conjunction]]],
) -> tuple[Simulation, dict[int, range]]:
    """Add two blocks: one counts and tests the constraints, one computes the gates.

    LayerNorm makes the mean square of all pairs 1, so its weight is the root of the share in use.
    Also gives the second block's hidden units for each pair.
    """
    model, printed = simulation.transformer, simulation.as_printed
    pairs, epsilon = model.width // 2, 0.0 if printed else EPSILON
    if simulation.once in simulation.booleans:  # otherwise the position embedding has given δ
        counts = {**counts, simulation.reciprocal: simulation.once}
    tested = [*simulation.booleans, *constraints]
    final = tuple(dict.fromkeys([*tested, *gates]))

    def norm(mean_square: float) -> Norm:
        return Norm(
            "layer", np.full(2 * pairs, math.sqrt(mean_square)), np.zeros(2 * pairs), epsilon
        )

    testing = pieces.constraint_feed_forward(
        pairs,
        constraints,
        reciprocal=simulation.reciprocal,
        booleans=simulation.booleans,
        counts=counts,
        as_printed=printed,
    )
    combining, units = pieces.gate_feed_forward(pairs, gates, booleans=tested, as_printed=printed)
    before, after = len(tested) / pairs, len(final) / pairs
    blocks = (
        Block.post_norm((counting_attention(pairs, counts), norm(1)), (testing, norm(before))),
        Block.post_norm(
            (counting_attention(pairs, {}), norm(before + epsilon)),
            (combining, norm(after + epsilon)),
        ),
    )
    deeper = replace(model, blocks=model.blocks + blocks)
    return replace(simulation, transformer=deeper, booleans=final), units


def parallel(first: Simulation, second: Simulation) -> Simulation:
    """Return one transformer, as deep as the deeper of the two, that simulates what either does.

    The halves share each LayerNorm, so they must be in the same phase in every block: the shallower
    is padded with pairs of blocks that test and compute nothing new, not with identities.
    """
    kinds = [(each.alphabet, each.bos, each.as_printed) for each in (first, second)]
    if kinds[0] != kinds[1]:
        raise TallyformerError("both simulations need the same alphabet and the same options")
    while len(first.transformer.blocks) < len(second.transformer.blocks):
        first, _ = deepen(first, {}, {}, {})
    while len(second.transformer.blocks) < len(first.transformer.blocks):
        second, _ = deepen(second, {}, {}, {})
    left, right = first.transformer, second.transformer
    positions = [
        weights.PositionEmbedding(term.kind, np.pad(term.table, ((0, 0), padding)))
        for model, padding in ((left, (0, right.width)), (right, (left.width, 0)))
        for term in model.positions
    ]
    both = weights.Transformer(
        np.hstack([left.embedding, right.embedding]),
        tuple(map(_beside, left.blocks, right.blocks)),
        _diagonal(left.unembedding, right.unembedding),
        positions=tuple(positions),
    )
    offset = left.width // 2
    return replace(
        first,
        transformer=both,
        pairs={**{node: offset + k for node, k in second.pairs.items()}, **first.pairs},
        booleans=(*first.booleans, *(offset + k for k in second.booleans)),
    )


def simulates(
    simulation: Simulation, program: Program, words: Iterable[Word], *, tolerance: float = 1e-3
) -> bool:
    """Return whether each subformula's pair holds its truth on these words, and false at BOS."""
    formulas = [node for node in program.nodes if isinstance(node, Formula)]
    if not all(node in simulation.pairs for node in formulas):
        return False
    pairs = np.array([simulation.pairs[node] for node in formulas])
    for word in words:
        rows = table(program, program.alphabet.encode(word), formulas)
        expected = 2 * np.array([[False] * simulation.bos + row for row in rows], int).T - 1
        output = simulation.activations(word)[-1]
        held = np.array([-output[:, 2 * pairs], output[:, 2 * pairs + 1]])
        if not (abs(held - expected) <= tolerance).all():
            return False
    return True


def _beside(left: Block, right: Block) -> Block:
    query, key, value, output, up, down = map(_diagonal, _matrices(left), _matrices(right))
    attention, feed_forward = Attention(query, key, value, output, heads=1), FeedForward(up, down)
    first, second = map(_shared, left.norms, right.norms)
    return Block.post_norm((attention, first), (feed_forward, second))


def _matrices(block: Block) -> list[Linear]:
    heads, units = block.attention, block.feed_forward
    return [heads.query, heads.key, heads.value, heads.output, units.up, units.down]


def _diagonal(left: Linear, right: Linear) -> Linear:
    assert left.bias is not None and right.bias is not None
    top = np.pad(left.weight, ((0, 0), (0, right.weight.shape[1])))
    bottom = np.pad(right.weight, ((0, 0), (left.weight.shape[1], 0)))
    return Linear(np.vstack([top, bottom]), np.concatenate([left.bias, right.bias]))


def _shared(left: Norm, right: Norm) -> Norm:
    """Return one norm for two halves.

    Each weight squared is its half's share of pairs in use, so their mean is the whole's.
    """
    squares = np.concatenate([left.weight, right.weight]) ** 2
    weight = np.full_like(squares, math.sqrt(squares.mean()))
    return Norm("layer", weight, np.zeros_like(weight), left.epsilon)

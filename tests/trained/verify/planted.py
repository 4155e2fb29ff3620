"""Models that count by construction, with a dip in the margin at one chosen pair of counts.

`every_margin` is brute force over all the counts. It shares no code with the verifier.
"""

from dataclasses import replace

import numpy as np

import tallyformer
from tallyformer.core.words import Alphabet
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Acceptor,
    Attention,
    Block,
    FeedForward,
    Foreign,
    Linear,
    Norm,
    Threshold,
    Transformer,
    Verdict,
)

A, B, START, END = range(4)  # the tokens, and the first dimensions, which are theirs
LEAD, SHARE, DISTANCE, DIP, WIDTH = 4, 5, 6, 7, 12  # (#a − #b) / places, and 1 / places
NOISE = slice(8, WIDTH)

LANGUAGES = {
    "dyck": tallyformer.parse('alphabet "a" "b"\n#["a"] == #["b"] && #[#["b"] > #["a"]] == 0'),
    "majority": tallyformer.parse('alphabet "a" "b"\n#["a"] > #["b"]'),
}


def matrix(rows, columns, entries):
    result = np.zeros((rows, columns))
    for place, value in entries.items():
        result[place] = value
    return result


def idle():
    return Attention(*[Linear(np.zeros((WIDTH, WIDTH)))] * 4, heads=2)


def counter(seed, language, readout, dip=(1, 1), depth=0.0, drift=0.0):
    """A model that is right, but that at the counts ``dip`` the end's lead moves by ``depth``.

    With ``drift``, an a counts for so much more than a b.
    """
    rng = np.random.default_rng(seed)

    def noisy(rows, columns, where):
        return matrix(rows, columns, {}) + np.where(where, rng.normal(0, 0.5, (rows, columns)), 0)

    second_head = (np.arange(WIDTH) >= WIDTH // 2)[:, None]
    to_noise = (np.arange(WIDTH) >= NOISE.start)[:, None]
    value = matrix(WIDTH, WIDTH, {(0, A): 1 + drift, (0, B): -1, (1, START): 1})
    attention = Attention(
        Linear(noisy(WIDTH, WIDTH, second_head)),
        Linear(noisy(WIDTH, WIDTH, True) * 3),
        Linear(value + noisy(WIDTH, WIDTH, second_head)),
        Linear(
            matrix(WIDTH, WIDTH, {(LEAD, 0): 1, (SHARE, 1): 1})
            + noisy(WIDTH, WIDTH, to_noise & second_head.T)
        ),
        heads=2,
    )
    feed = FeedForward(
        Linear(noisy(8, WIDTH, True), rng.normal(0, 0.5, 8)),
        Linear(noisy(WIDTH, 8, to_noise)),
        Linear(noisy(8, WIDTH, True)) if seed % 3 == 0 else None,
        ["relu", "silu", "gelu", "gelu_tanh"][seed % 4],
    )
    norm = Norm(["rms", "layer"][seed % 2], rng.normal(1, 0.2, WIDTH), None, 1e-5)

    places = 1 + sum(dip)
    target = np.array([(dip[0] - dip[1]) / places, 1 / places]).repeat(2) * [1, -1, 1, -1]
    sides = matrix(4, WIDTH, {(0, LEAD): 1, (1, LEAD): -1, (2, SHARE): 1, (3, SHARE): -1})
    steepness = [places, places, 2 * places**2, 2 * places**2]  # so that no other counts feel it
    distance = FeedForward(
        Linear(sides, -target), Linear(np.outer(np.eye(WIDTH)[DISTANCE], steepness))
    )
    near = FeedForward(  # and it takes the distance out of the stream again
        Linear(matrix(2, WIDTH, {(0, DISTANCE): -1, (1, DISTANCE): 1}), np.array([1.0, 0])),
        Linear(matrix(WIDTH, 2, {(DIP, 0): 1, (DISTANCE, 1): -1})),
    )
    blocks = [Block.pre_norm((attention, None), (feed, norm))]
    blocks += [Block.pre_norm((idle(), None), (each, None)) for each in (distance, near) if depth]

    always = np.zeros(WIDTH)
    always[[A, B, START]] = 1
    ahead = np.eye(WIDTH)[LEAD] - np.eye(WIDTH)[SHARE] / 2
    rows = (
        [always, ahead, 0 * always, -ahead]
        if language == "dyck"
        else [always, always, 0 * always, ahead]
    )
    rows[END] = rows[END] + depth * np.eye(WIDTH)[DIP]
    last = Norm("rms", np.ones(WIDTH), None, 1e-5)
    model = Transformer(np.eye(4, WIDTH), tuple(blocks), Linear(np.array(rows)), last)
    rule = Verdict(END, START) if readout == "verdict" else Threshold(END, None)
    return Acceptor(model, Alphabet(("a", "b")), rule, START, foreign=Foreign((A, B), None, 4096))


def only_just(seed, language, readout, dip, excess):
    """The model whose dip takes away the whole margin of the end there, and this share more."""
    lead = (dip[0] - dip[1] - 0.5) / (1 + sum(dip)) * (-1 if language == "dyck" else 1)
    return counter(seed, language, readout, dip, -lead * (1 + excess))


def logits_by_counts(model, last, counts):
    """The logits after words with these counts of a, b and the start token, and this last token."""
    attention, x = model.blocks[0].attention, model.embedding[last]
    read = dense.normalise(model.blocks[0].sublayers[0].norm, model.embedding[:3])
    q, k, v = (
        dense.apply(linear, read).reshape(3, attention.heads, -1)
        for linear in (attention.query, attention.key, attention.value)
    )
    weights = np.exp(np.einsum("qhd,khd->qhk", q, k) * attention.scale)[last] * counts[:, None]
    mixed = np.einsum("whk,khd->whd", weights / weights.sum(2, keepdims=True), v)
    x = x + dense.apply(attention.output, mixed.reshape(len(x), -1))
    for block in model.blocks:
        x = x + dense.feed(block.feed_forward, dense.normalise(block.sublayers[1].norm, x))
    return dense.apply(model.unembedding, dense.normalise(model.final_norm, x))


def every_margin(acceptor, language, longest):
    """The counts of a and b of every prefix, with each last symbol, and the margin there."""
    a, b, last = (x.ravel() for x in np.mgrid[: longest + 1, : longest + 1, :3])
    exists = np.choose(last, [a > 0, b > 0, a + b == 0]) & (a + b <= longest)
    if language == "dyck":
        exists &= a - b >= (last == A)
    a, b, last = a[exists], b[exists], last[exists]
    logits = logits_by_counts(acceptor.transformer, last, np.column_stack([a, b, 1 + 0 * a]))
    yes = np.ones(len(a), bool)
    wanted = np.column_stack([yes, a > b, a == b] if language == "dyck" else [yes, yes, a > b])
    margins = np.where(wanted, 1, -1) * logits[:, [A, B, END]]
    return a, b, margins[:, 2] if isinstance(acceptor.rule, Verdict) else margins.min(axis=1)


def saturated(gap):
    """Two blocks that accept a word with a b somewhere after an a, if ``gap`` outweighs its length.

    The first looks for an a, and the second for a b at which the first found one.
    """
    seen, found = LEAD, SHARE

    def head(key, value, output):
        return Attention(
            Linear(np.zeros((1, WIDTH)), np.ones(1)),
            Linear(key),
            Linear(value),
            Linear(matrix(WIDTH, 1, {(output, 0): 1})),
            heads=1,
        )

    is_a, is_event = matrix(1, WIDTH, {(0, A): 1}), matrix(1, WIDTH, {(0, DIP): 1})
    event = FeedForward(
        Linear(matrix(1, WIDTH, {(0, B): 1, (0, seen): 1}), -np.ones(1)),
        Linear(matrix(WIDTH, 1, {(DIP, 0): 1})),
    )
    blocks = (
        Block.pre_norm((head(gap * is_a, is_a, seen), None), (event, None)),
        Block.pre_norm((head(gap * is_event, is_event, found), None)),
    )
    last = Linear(matrix(4, WIDTH, {(END, found): 1}), np.array([0, 0, 0.5, 0]))
    acceptor = counter(0, "majority", "verdict")
    return replace(acceptor, transformer=Transformer(np.eye(4, WIDTH), blocks, last))

"""Seeded random networks of every supported shape."""

from dataclasses import replace
from itertools import product

import numpy as np

from tallyformer.core.words import Alphabet
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Acceptor,
    Attention,
    Block,
    FeedForward,
    Linear,
    Mask,
    NextSymbol,
    Norm,
    PositionEmbedding,
    Transformer,
    Verdict,
)

SHAPES = {
    "post-norm encoder": {"causal": False, "positions": ("relative",)},
    "masked, with BOS": {"bos": True, "positions": ("periodic",)},
    "llama": {"bos": True, "pre_norm": True, "norm": "rms", "gated": True, "bias": False},
    "pre-norm, one head": {"pre_norm": True, "heads": 1, "layers": 1, "positions": ("reciprocal",)},
    "language model": {"bos": True, "layers": 1, "language_model": True, "norm": "rms"},
}


def words_up_to(length, symbols="ab"):
    return ["".join(word) for n in range(length + 1) for word in product(symbols, repeat=n)]


def random_word(length, seed, symbols="ab"):
    return "".join(np.random.default_rng([length, seed]).choice(list(symbols), length))


def network(
    seed,
    *,
    layers=2,
    width=4,
    heads=2,
    causal=True,
    pre_norm=False,
    norm="layer",
    gated=False,
    bias=True,
    bos=False,
    positions=(),
    language_model=False,
):
    """A network over {a, b} whose output bias is set so that it accepts some words, not all."""
    rng = np.random.default_rng(seed)

    def array(*shape, scale=1.0):
        return (rng.normal(size=shape) * scale).astype(np.float32)

    def linear(outputs=width):
        return Linear(array(outputs, width, scale=0.7), array(outputs, scale=0.3) if bias else None)

    def new_norm():
        shift = array(width, scale=0.2) if bias else None
        return Norm(norm, 1 + array(width, scale=0.2), shift, 1e-5)

    blocks = tuple(
        (Block.pre_norm if pre_norm else Block.post_norm)(
            (Attention(linear(), linear(), linear(), linear(), heads, Mask(causal)), new_norm()),
            (FeedForward(linear(), linear(), linear() if gated else None), new_norm()),
        )
        for _ in range(layers)
    )
    terms = tuple(
        PositionEmbedding(k, array(3 if k == "periodic" else 1, width)) for k in positions
    )
    final_norm = new_norm() if pre_norm else None
    head = Linear(array(4 if language_model else 2, width))
    model = Transformer(array(4, width), blocks, head, final_norm, terms)
    rule = NextSymbol(end=2, reject=3) if language_model else Verdict(accept=1, reject=0)
    acceptor = Acceptor(model, Alphabet(("a", "b")), rule, 3 if bos else None)
    logits = np.array(
        [
            dense.forward(model, acceptor.tokens(acceptor.alphabet.encode(word))).logits[-1]
            for word in words_up_to(4)[1:]
        ]
    )
    margins = np.sort(logits - logits[:, [rule.reject]], axis=0)
    middle = margins[1:7] if language_model else margins[10:20]
    low, column = np.diff(middle, axis=0).argmax(axis=0), np.arange(middle.shape[1])
    head = replace(head, bias=-(middle[low, column] + middle[low + 1, column]) / 2)
    return replace(acceptor, transformer=replace(model, unembedding=head))

"""Draw the weights of a one-line program, and what they compute on a word.

Needs matplotlib. Writes matrices.png.
"""

import math
import tempfile

import matplotlib.pyplot as plt
import numpy as np
from safetensors.numpy import load_file

import tallyformer

WORD = "abbaa"
DIMENSIONS = ["BOS", "symbol", "anchor", "unknown", "a", "b", "mean", "objection", "more_a"]

model = tallyformer.compile(tallyformer.parse('alphabet "a" "b"\nmore_a = #["a"] > #["b"]'))
with tempfile.TemporaryDirectory() as folder:
    model.save(folder)
    weights = load_file(f"{folder}/model.safetensors")
embedding, logits = weights["model.embed_tokens.weight"], weights["lm_head.weight"]


def part(layer, name):
    return weights[f"model.layers.{layer}.{name}_proj.weight"]


def spelled(x):
    power = math.log2(abs(x))
    is_far = power.is_integer() and abs(power) > 5
    return f"${'-' * bool(x < 0)}2^{{{power:.0f}}}$" if is_far else f"${x:.2g}$"


def draw(axes, title, rows):
    table = np.array([*rows.values()])[:, : len(DIMENSIONS)]
    axes.imshow(np.sign(table), cmap="RdBu", vmin=-3, vmax=3, aspect="auto")
    for (row, column), x in np.ndenumerate(table):
        axes.text(column, row, spelled(x) if x else "", ha="center", va="center")
    axes.set_xticks(range(len(DIMENSIONS)), [f"{k}\n{name}" for k, name in enumerate(DIMENSIONS)])
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_title(title, loc="left", fontweight="bold")


rows = {
    "embedding of BOS": embedding[3],
    "embedding of a": embedding[0],
    "embedding of b": embedding[1],
    "layer 1: value reads": part(0, "self_attn.v")[0],
    "layer 1: head writes": part(0, "self_attn.o")[:, 0],
}
for layer in range(model.layers):
    rows[f"layer {layer + 1}: gate reads"] = part(layer, "mlp.gate")[0]
    rows[f"layer {layer + 1}: up reads"] = part(layer, "mlp.up")[0]
    rows[f"layer {layer + 1}: down writes"] = part(layer, "mlp.down")[:, 0]
rows |= {"logit of <accept>": logits[-2], "logit of <reject>": logits[-1]}
places = (f"place {k}: {token}" for k, token in enumerate(["BOS", *WORD]))

figure, (top, bottom) = plt.subplots(2, figsize=(9, 7.5), height_ratios=[13, 6], layout="tight")
draw(top, "The weights (blank is 0)", rows)
stream = dict(zip(places, model.forward(WORD).residuals[-1], strict=True))
draw(bottom, f"The residual stream on {WORD}, after the last layer", stream)
figure.savefig("matrices.png", dpi=100)

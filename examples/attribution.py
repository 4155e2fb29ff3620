"""Score three ways of finding a circuit against the true one, edge by edge.

    python examples/attribution.py [PROGRAM]

Needs the `torch` extra, transformer-lens and matplotlib. Writes attribution.png.
"""

import sys
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformer_lens.model_bridge import TransformerBridge

import tallyformer

STEPS = 10  # of integrated gradients

program = tallyformer.read_program(sys.argv[1] if len(sys.argv) > 1 else "examples:dyck1")
model = tallyformer.compile(program, construction="smooth", length=16, rotate=0)
truth = tallyformer.circuit(model)
with tempfile.TemporaryDirectory() as folder:
    model.save(folder)
    bridge = TransformerBridge.boot_transformers(folder, device="cpu")
bridge.set_use_attn_result(True)
bridge.set_use_split_qkv_input(True)
bridge.set_use_hook_mlp_in(True)

pairs = truth.pairs
clean = pad_sequence([torch.tensor(pair.clean_ids) for pair in pairs], batch_first=True)
corrupted = pad_sequence([torch.tensor(pair.corrupted_ids) for pair in pairs], batch_first=True)
rows, last = range(len(pairs)), [len(pair.clean_ids) - 1 for pair in pairs]
correct, incorrect = [pair.correct_idx for pair in pairs], [pair.incorrect_idx for pair in pairs]

# For each end of an edge: the hook that it passes through, and its part of that hook's tensor.
writes = {"input": ("hook_embed", np.s_[:])}
reads = {"logits": (f"blocks.{model.layers - 1}.hook_resid_post", np.s_[:])}
for k in range(model.layers):
    writes[f"m{k}"] = f"blocks.{k}.hook_mlp_out", np.s_[:]
    reads[f"m{k}"] = f"blocks.{k}.hook_mlp_in", np.s_[:]
    for h in range(truth.cfg["n_heads"]):
        writes[f"a{k}.h{h}"] = f"blocks.{k}.attn.hook_result", np.s_[:, :, h]
        for port in "qkv":
            reads[f"a{k}.h{h}<{port}>"] = f"blocks.{k}.hook_{port}_input", np.s_[:, :, h]
edges = [name.split("->") for name in truth.edges]


def logit_difference(tokens, hooks=()):
    logits = bridge.run_with_hooks(tokens, fwd_hooks=list(hooks))
    return logits[rows, last, correct] - logits[rows, last, incorrect]


def record(tokens, ends, hooks=()):
    """The logit difference, and the tensors at the hooks of these ends."""
    seen = {}

    def keeper(name):
        return lambda x, hook: seen.setdefault(name, x.clone())

    names = {name for name, _ in ends.values()}
    return logit_difference(tokens, [*hooks, *((name, keeper(name)) for name in names)]), seen


with torch.no_grad():
    (baseline, good), (_, bad) = record(clean, writes), record(corrupted, writes)
change = {node: (bad[name] - good[name])[part] for node, (name, part) in writes.items()}


@torch.no_grad()
def activation_patching(source, target):
    """Corrupt the edge, and see how far the logit difference moves."""
    name, part = reads[target]

    def corrupt(x, hook):
        x = x.clone()
        x[part] += change[source]
        return x

    if not change[source].any():
        return 0.0
    return float((logit_difference(clean, [(name, corrupt)]) - baseline).abs().mean())


def by_gradients(shares):
    """Estimate the same from gradients, taken so far along the line from clean to corrupted."""
    gradients = dict.fromkeys(reads, 0)
    for share in shares:
        moved = ("hook_embed", lambda x, hook, share=share: x + share * change["input"])
        difference, seen = record(clean, reads, [moved])
        found = torch.autograd.grad(difference.sum(), [*seen.values()], materialize_grads=True)
        by_hook = dict(zip(seen, found, strict=True))
        for target, (name, part) in reads.items():
            gradients[target] += by_hook[name][part] / len(shares)
    return [float((change[a] * gradients[b]).sum((1, 2)).abs().mean()) for a, b in edges]


methods = {
    "activation patching": [activation_patching(*edge) for edge in edges],
    "attribution patching": by_gradients([0]),
    "integrated gradients": by_gradients(np.arange(STEPS) / STEPS),
}
inside = np.array([*truth.edges.values()])
size = inside.sum()
print(f"{size} of {len(inside)} edges are in the circuit")
figure, axes = plt.subplots(figsize=(7.5, 3), layout="constrained")
jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(inside))
for row, (method, scores) in enumerate(methods.items()):
    ranked = inside[np.argsort(scores)[::-1]]
    precision = np.mean(np.arange(1, size + 1) / (np.flatnonzero(ranked) + 1))
    print(f"{method}: {ranked[:size].sum()} in its top {size}, average precision {precision:.2f}")
    x, y = np.maximum(scores, 1e-9), row + jitter
    others = axes.scatter(x[~inside], y[~inside], 8, "0.6")
    true = axes.scatter(x[inside], y[inside], 30, "tab:red", marker="D")
axes.set(xscale="log", xlabel="score of an edge (10⁻⁹ stands for any less)")
axes.set_yticks(range(len(methods)), methods)
axes.invert_yaxis()
figure.legend([true, others], ["in the circuit", "outside it"], loc="outside upper right", ncols=2)
figure.savefig("attribution.png", dpi=110)

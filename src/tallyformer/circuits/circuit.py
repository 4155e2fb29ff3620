"""`circuit`, and the file that it writes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any

import numpy as np

from tallyformer.circuits.graph import INPUT, LOGITS, Edge, Graph, connected
from tallyformer.circuits.pool import paired_words, unseen
from tallyformer.circuits.pruning import Pruner, Witness
from tallyformer.compiler.sources import ModelSource, is_folder, open_compiled, open_model
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_CIRCUIT_EDGES, MAX_CIRCUIT_WORK
from tallyformer.core.outputs import write_text
from tallyformer.core.words import Ids
from tallyformer.model import Model
from tallyformer.temporal.nodes import walk

_FORMAT_VERSION = 1
_LENGTH = 64  # for a faithful model, which has none of its own; it is the default of `smooth`
_POOL = 960  # pairs to prune on, which make whole batches
_CONTRASTS = 200  # further pairs in the file, for methods that average over a data set
_ATTEMPTS = 4  # each prunes on one more pool; a circuit that still fails has many rare edges


@dataclass(frozen=True)
class Pair:
    """Words of one length. After the clean one, the correct token is above the incorrect one."""

    clean: str
    corrupted: str
    clean_ids: tuple[int, ...]
    corrupted_ids: tuple[int, ...]
    correct_idx: int
    incorrect_idx: int
    needs: tuple[str, ...]
    """The edges that this pair is the witness of."""


@dataclass(frozen=True)
class Circuit:
    """For each node and edge of a model, whether its answers depend on it."""

    cfg: Mapping[str, int] = field(repr=False)
    nodes: Mapping[str, bool] = field(repr=False)
    edges: Mapping[str, bool] = field(repr=False)
    pairs: tuple[Pair, ...] = field(repr=False)
    definitions: Mapping[str, tuple[str, ...]]
    """The nodes that compute each stored definition."""
    decoys: tuple[str, ...]
    """The stored definitions that no answer uses."""
    unwitnessed: tuple[str, ...]
    """Edges that are wired to matter, but mattered on no tested pair, and so are outside."""
    length: int
    tested_pairs: int
    """The circuit gave the model's answers at every prefix of so many pairs of that length.

    None of them was used to find it. At a very short length, few such pairs are left, or none.
    """

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "cfg": dict(self.cfg),
            "nodes": {name: {"in_graph": inside} for name, inside in self.nodes.items()},
            "edges": {
                name: {"score": float(inside), "in_graph": inside}
                for name, inside in self.edges.items()
            },
            "pairs": [asdict(pair) for pair in self.pairs],
            "definitions": dict(self.definitions),
            "decoys": self.decoys,
            "unwitnessed": self.unwitnessed,
            "tested": {"length": self.length, "pairs": self.tested_pairs},
        }

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write the circuit as the JSON that EAP-IG's `Graph.from_json` reads."""
        write_text(path, json.dumps(self.as_json(), indent=1) + "\n", force=force)

    def __str__(self) -> str:
        inside = [name for name, is_inside in self.edges.items() if is_inside]
        lines = [f"{len(inside):,} of {len(self.edges):,} edges are in the circuit:"]
        lines += [f"  {name}" for name in inside]
        lines += [f"decoys: {', '.join(self.decoys)}"] if self.decoys else []
        if self.unwitnessed:
            lines.append(f"wired, but needed by no pair: {', '.join(self.unwitnessed)}")
        lines.append(
            f"tested to length {self.length:,} on {self.tested_pairs} fresh pairs of words: "
            "corrupting all other edges changed no answer"
            if self.tested_pairs
            else f"not tested: each pair drawn at length {self.length:,} was used to find it"
        )
        return "\n".join(lines)


def circuit(model: ModelSource) -> Circuit:
    """Return the edges that a `smooth` or faithful model's answers need, with words that show it.

    Args:
        model: A compiled model or its folder. A program or a language is compiled `smooth` first.

    Returns:
        A circuit, whose `edges` each have a word on which the answer needs them.

    Raises:
        TallyformerError: The model was not compiled as `smooth` or as faithful.
    """
    if isinstance(model, Model) or is_folder(model):
        model = open_compiled(model, "`explain` finds what a trained model's heads do")
    else:
        model = open_model(model, construction="smooth")
    notes = model.notes
    if notes is None or not (notes.faithful or notes.construction == "smooth"):
        raise TallyformerError(
            "only a model that reads what it stores has a known circuit; "
            "compile the program with the smooth construction, or as faithful"
        )
    if notes.edited:
        raise TallyformerError("this model has been edited, so its circuit is no longer known")
    transformer, vocabulary = model.acceptor.transformer, Vocabulary(model.program)
    heads = transformer.blocks[0].attention.heads
    if 1.5 * (model.layers * (heads + 1)) ** 2 > MAX_CIRCUIT_EDGES:
        raise TallyformerError(
            f"this model's graph is past the limit of {MAX_CIRCUIT_EDGES:,} edges"
        )
    graph = Graph(transformer, model.alphabet.size)
    wired = connected(graph.wired())
    length = min(model.tested.length if model.tested else _LENGTH, model.guarantee.runtime or 2**63)
    if len(wired) * length * (model.parameters + model.layers * length * 500) > MAX_CIRCUIT_WORK:
        raise TallyformerError(
            f"testing {len(wired):,} edges of {model.parameters:,} parameters to length {length:,} "
            "would take too long; use a smaller program, or build it for a shorter length"
        )
    rng = np.random.default_rng(0)
    pool = paired_words(model.program, length, _POOL, rng, seed=0)
    pruner, witnesses, tested = _pruned_and_tested(graph, vocabulary, wired, pool)

    needs: dict[Witness, list[str]] = {witness: [] for witness in pruner.contrasts(_CONTRASTS, rng)}
    for edge, witness in witnesses.items():
        needs.setdefault(witness, []).append(str(edge))
    pairs = dict.fromkeys(_pair(pruner, witness, edges) for witness, edges in needs.items())

    used = {INPUT, LOGITS, *(edge.target for edge in witnesses)}
    return Circuit(
        {
            "n_layers": model.layers,
            "n_heads": heads,
            "parallel_attn_mlp": False,
            "d_model": model.width,
        },
        {name: name in used for name in (INPUT, *graph.nodes)},
        {str(edge): edge in witnesses for edge in graph.edges()},
        tuple(pairs),
        _nodes_by_definition(model),
        _decoys(model, vocabulary),
        tuple(str(edge) for edge in wired if edge not in witnesses),
        length,
        tested,
    )


def _pruned_and_tested(
    graph: Graph, vocabulary: Vocabulary, wired: list[Edge], used: Ids
) -> tuple[Pruner, dict[Edge, Witness], int]:
    """Return the pruner, the edges that it kept, and on how many other pairs those were enough.

    Pairs on which they are not enough join those that it prunes on, and new ones are drawn.
    """
    for seed in range(1, _ATTEMPTS + 1):
        pruner = Pruner(graph, vocabulary, used)
        witnesses = pruner.prune(wired)
        rng = np.random.default_rng(seed)
        drawn = paired_words(vocabulary.program, used.shape[2], _POOL * 3 // 2, rng, seed)
        fresh = unseen(drawn, used)[:_POOL]
        if not len(fresh) or Pruner(graph, vocabulary, fresh).suffices(list(witnesses)):
            return pruner, witnesses, len(fresh)
        used = np.concatenate([used, fresh])
    raise TallyformerError(
        f"no circuit passed its test: {_ATTEMPTS} times, fresh words needed an edge that earlier "
        "ones had not; use a smaller program, or build it for a shorter length"
    )


def _pair(pruner: Pruner, witness: Witness, needs: list[str]) -> Pair:
    alphabet = pruner.vocabulary.program.alphabet
    unnamed = next(x for x in map(chr, count(ord("x"))) if x.isalpha() and x not in alphabet.index)
    symbols = [*alphabet.symbols, unnamed]
    clean, corrupted = pruner.tokens[witness.row, :, : witness.length + 1].tolist()
    tokens = witness.token, pruner.vocabulary.reject
    return Pair(
        alphabet.join(symbols[k] for k in clean[1:]),
        alphabet.join(symbols[k] for k in corrupted[1:]),
        tuple(clean),
        tuple(corrupted),
        *(tokens if witness.is_above else (tokens[1], tokens[0])),
        tuple(needs),
    )


def _nodes_by_definition(model: Model) -> dict[str, tuple[str, ...]]:
    return {
        name: (
            *(f"a{block}.h{head}" for block, head in place.heads),
            *dict.fromkeys(f"m{block}" for block, _ in place.neurons),
        )
        or (INPUT,)
        for name, place in model.directions.items()
    }


def _decoys(model: Model, vocabulary: Vocabulary) -> tuple[str, ...]:
    used = {*walk(vocabulary.outputs.values())}
    return tuple(name for name in model.directions if model.program.definitions[name] not in used)

"""A Llama as a graph, and its forward pass with some edges corrupted.

The residual stream is the sum of what the embedding, the heads and the MLPs have written. So there
is an edge from each of those to each later query, key, value or MLP, and to the logits.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Ids
from tallyformer.runtime.batched import Batched
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Attention, FeedForward, Linear, Norm, Transformer

INPUT, LOGITS = "input", "logits"
_LEAK = 1e-3  # of the size of its terms: a dot product below this is 0, but for rounding


class Edge(NamedTuple):
    source: str
    target: str
    port: str
    """``<q>``, ``<k>`` or ``<v>`` of a head, and otherwise empty."""

    def __str__(self) -> str:
        return f"{self.source}->{self.target}{self.port}"


@dataclass(frozen=True)
class _Node:
    stage: int
    """It reads what was written at earlier stages."""
    norm: Norm | None
    layer: Attention | FeedForward | Linear

    @property
    def readers(self) -> dict[str, list[Linear]]:
        """Return, by port, the matrices that read it."""
        match self.layer:
            case Attention(query, key, value):
                return {"<q>": [query], "<k>": [key], "<v>": [value]}
            case FeedForward(up, _, gate):
                return {"": [up, gate or up]}
        return {"": [self.layer]}

    def output(self, tokens: Ids, streams: Iterable[Array]) -> Array:
        run = Batched(tokens)
        read = [dense.normalise(self.norm, x) for x in streams]
        match self.layer:
            case Attention(query, key, value, output):
                projected = map(run.apply, (query, key, value), read)
                return run.apply(output, run.attend("", self.layer, *projected))
            case FeedForward():
                return run.sublayer("", self.layer, read[0])
        return run.apply(self.layer, read[0])


@dataclass(frozen=True)
class Run:
    """This holds one forward pass. Its arrays are [words, places, width]."""

    outputs: Mapping[str, Array]
    streams: Mapping[int, Array]
    """The residual stream, as each stage reads it."""


class Graph:
    def __init__(self, model: Transformer, symbols: int) -> None:
        """Build the graph for words that are made of the first so many tokens."""
        self.model, self.nodes = model, dict[str, _Node]()
        stages = itertools.count()
        for number, block in enumerate(model.blocks):
            for step, stage in zip(block.steps, stages, strict=False):
                for sublayer in step.sublayers:
                    for name, layer in _named_parts(number, sublayer.layer).items():
                        self.nodes[name] = _Node(stage, sublayer.norm, layer)
        self.nodes[LOGITS] = _Node(next(stages), model.final_norm, model.unembedding)
        self.writes = {INPUT: model.embedding[:symbols] - model.embedding[0]}
        """Rows that span all differences in what a node writes. Idle nodes are left out."""
        for name, node in self.nodes.items():
            match node.layer:
                case Attention(output=last) | FeedForward(down=last) if last.weight.any():
                    self.writes[name] = last.weight.T

    def edges(self) -> Iterable[Edge]:
        for target, node in self.nodes.items():
            earlier = (name for name, each in self.nodes.items() if each.stage < node.stage)
            for source in (INPUT, *earlier):
                yield from (Edge(source, target, port) for port in node.readers)

    def wired(self) -> list[Edge]:
        """Return the edges whose target reads a direction that their source writes."""

        def overlap(edge: Edge) -> bool:
            readers = self.nodes[edge.target].readers[edge.port]
            reads, writes = np.vstack([x.weight for x in readers]), self.writes[edge.source].T
            return bool((abs(reads @ writes) > _LEAK * (abs(reads) @ abs(writes))).any())

        return [edge for edge in self.edges() if edge.source in self.writes and overlap(edge)]

    def run(self, tokens: Ids) -> Run:
        stream = self.model.embedding[tokens]
        outputs, streams = {INPUT: stream}, dict[int, Array]()
        for name, node in self.nodes.items():
            read = streams.setdefault(node.stage, stream)
            if name in self.writes or name == LOGITS:
                outputs[name] = node.output(tokens, [read] * len(node.readers))
            if name in self.writes:
                stream = stream + outputs[name]
        return Run(outputs, streams)

    def patched_logits(self, tokens: Ids, corrupted: Run, intact: Collection[Edge]) -> Array:
        """Return the logits when all but the intact edges carry the corrupted run's values."""
        changes = {INPUT: self.model.embedding[tokens] - corrupted.outputs[INPUT]}
        for name, node in self.nodes.items():
            live = [edge for edge in intact if edge.target == name and edge.source in changes]
            if live:
                streams = dict.fromkeys(node.readers, corrupted.streams[node.stage])
                for edge in live:
                    streams[edge.port] = streams[edge.port] + changes[edge.source]
                output = node.output(tokens, streams.values())
                if name == LOGITS:
                    return output
                changes[name] = output - corrupted.outputs[name]
        return corrupted.outputs[LOGITS]


def connected(edges: Collection[Edge]) -> list[Edge]:
    """Return the edges on a path from the input to the logits, in the order of their targets."""
    reached, reaching = {INPUT}, {LOGITS}
    for edge in edges:
        reached |= {edge.target} if edge.source in reached else set()
    for edge in reversed([*edges]):
        reaching |= {edge.source} if edge.target in reaching else set()
    return [edge for edge in edges if edge.source in reached and edge.target in reaching]


def _named_parts(block: int, layer: Attention | FeedForward) -> dict[str, Attention | FeedForward]:
    """Return a layer's nodes by their names: each head apart, or the MLP."""
    if isinstance(layer, FeedForward):
        return {f"m{block}": layer}
    return {f"a{block}.h{head}": layer.one_head(head) for head in range(layer.heads)}

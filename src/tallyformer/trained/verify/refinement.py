"""Proofs by enclosures: each starts with coarse nodes, and makes them finer where it sticks."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import replace

import numpy as np

from tallyformer.core.limits import MAX_ENCLOSURE_BYTES
from tallyformer.core.runs import Runs
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.runtime.batched import Batched
from tallyformer.trained.verify.bands import Banded, Node, Regular, Wave
from tallyformer.trained.verify.enclosure import Enclosure
from tallyformer.trained.verify.findings import Call, Findings, Proof, Steps
from tallyformer.trained.verify.guide import Heuristics
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.nodes import Tags, by_place
from tallyformer.trained.verify.word_graph import WordGraph

BANDS = "words taken together by the language's state, the last symbol and bands of their counts"

_RUNS = 64  # batches of extreme words that are run, at a place where an enclosure is stuck
_AHEAD = 2  # times the length that is proved, up to which nodes are tried in one round
_EARLY = 16  # symbols, up to which a second try costs little
_NARROW = 0.05  # about the most that float32 changes the bounds of an ordinary small model
_PATIENCE = 12  # rounds without a gain, after which float32's errors may be what is in the way
_PIECES = 12  # for a node, doubled in each round without a gain; cutting a band mostly does more
_OUT_OF_MEMORY = "some enclosures stopped at their limit of memory"


def by_places(found: Findings, network: Network, graph: WordGraph, ladder: Iterable[Tags]) -> Steps:
    """Enclose the words with each of these tags in turn, until it is stuck.

    A proof that allows for float32 holds in real arithmetic too, so that is tried first. Where it
    sticks early or narrowly, the plainest tags are tried without. If that makes a difference, all
    finer ones do without too.
    """
    for tags in ladder:
        proof = found.new_proof("enclosures", str(tags), -1 if found.minds_float32 else found.goal)
        bound = yield from _with_tags(found, network, graph, tags, proof)
        if tags == Tags() and bound is not None and (proof.length < _EARLY or bound > -_NARROW):
            real = found.new_proof("enclosures", str(tags))
            yield from _with_tags(found, network, graph, tags, real)
            is_lower = proof.bounds < (1 - _NARROW) * real.bounds
            found.minds_float32 = bool(real.length > proof.length or is_lower.any())
        found.is_plain_stuck = True


def _with_tags(
    found: Findings, network: Network, graph: WordGraph, tags: Tags, proof: Proof
) -> Generator[float, None, float | None]:
    """Enclose one place after the other, and return the bound at which that stuck, if it did."""
    guide = Heuristics(network, proof.float32_limit >= 0)
    enclosure = Enclosure(network, guide, proof.float32_places)
    for length, nodes in by_place(graph, network.reading, tags):
        if enclosure.bytes_with(nodes) > MAX_ENCLOSURE_BYTES:
            found.note(_OUT_OF_MEMORY)
            return None
        least, calls = np.inf, list[Call]()
        for group, margins in enclosure.advance(nodes):
            for k in np.flatnonzero(margins <= 0):
                if len(calls) < _RUNS:
                    wanted = nodes.wanted[group[k]]
                    asked = int(nodes.asked[group[:k]].sum())  # the last heads skip the others
                    own = (x[k if len(x) == len(group) else asked] for x in guide.extremes)
                    calls += [_run(found, network, tokens, wanted) for tokens in own]
            least = min(least, float(margins.min()))
            yield guide.work(len(group))
        if least <= 0:
            if found.stuck is None or length >= found.stuck.length:
                worst = min(calls, key=lambda call: call.margin, default=None)
                found.stuck_at(length, least, worst)
            return least
        proof.bound(length, length, least)
        found.shown(proof, length)
        yield 0
    return None


def _run(found: Findings, network: Network, tokens: Ids, wanted: Truths) -> Call:
    """Run the words with these tokens, which all lead to one node, and return the worst."""
    tokens, reading = np.unique(tokens, axis=0), network.reading
    stop = tokens.shape[1] - reading.is_closed
    own = tokens[:, reading.has_start : stop, None] == reading.foreign.symbols
    rows = own.argmax(axis=2).astype(np.int32)
    margins = network.margins(Batched(reading.tokens(rows)).logits(network.model)[:, -1], wanted)
    found.ran(rows, margins)
    return Call(float(margins.min()), Runs.spelling(rows[margins.argmin()]))


def by_bands(found: Findings, network: Network, language: Regular) -> Steps:
    """Prove the model by bands, and then in float32 as far as that comes cheaply.

    The first proof allows for float32 on the words that `transformers` can read, for as long as
    that does not hold it back.
    """
    found.awaits_float32 = True
    edges = [[0, 1, found.goal + 2] for _ in network.reading.foreign.symbols]
    first = _Refinement(found, network, language, edges, found.longest_run)
    yield from first.steps(found.goal, _PATIENCE)
    if first.proof.length < found.goal:
        real = _Refinement(found, network, language, edges, -1)
        real.proved, real.proof.bounds = first.proved, first.proof.bounds
        yield from real.steps(found.goal, math.inf)
    goal = found.longest_run
    while found.float32_to == goal < min(found.right_to, found.goal):
        goal = min(8 * goal, found.right_to, found.goal)
        yield from _Refinement(found, network, language, edges, goal).steps(goal, 0)
    found.awaits_float32 = False


class _Refinement:
    """This goes in rounds. Each tries the nodes that are not yet proved, and cuts some bands."""

    def __init__(
        self,
        found: Findings,
        network: Network,
        language: Regular,
        edges: list[list[int]],
        float32_to: int,
    ) -> None:
        self.found, self.network, self.language, self.edges = found, network, language, edges
        self.proof: Proof = found.new_proof("enclosures", BANDS, float32_to)
        self.proved: dict[tuple[int, int], list[tuple[Lengths, Lengths]]] = defaultdict(list)
        """The boxes of counts that are proved, by state and last symbol."""

    def steps(self, goal: int, patience: float) -> Steps:
        """Go on to the goal, or until more than so many rounds in a row have got no further."""
        limit, idle = goal, 0
        while self.proof.length < (goal := min(goal, self.found.goal)):
            before = self.proof.length
            stuck = yield from self._round(goal, min(limit, goal), _PIECES << min(idle, 8))
            idle = idle + 1 if self.proof.length == before else 0
            if stuck is None:  # the memory ran out
                return
            if stuck and (not patience or idle > patience or not self._cut(stuck)):
                return
            limit = _AHEAD * (self.proof.length + 4) * (1 if stuck else _AHEAD)

    def _round(
        self, goal: int, limit: int, pieces: int
    ) -> Generator[float, None, list[Node] | None]:
        """Try the nodes that start by the limit, and return those that stick."""
        start = 0 if self.language.stepwise else min(self.found.scope.lengths[0], goal)
        graph = Banded(self.language, self.network, self.edges, range(start, goal + 1), limit)
        waves = [self._without_proved(wave) for wave in graph.waves()]
        while waves and not waves[-1].nodes.asked.any():
            waves.pop()
        pending = [int(wave.shortest[wave.nodes.asked].min(initial=limit + 1)) for wave in waves]
        guide = Heuristics(self.network, self.proof.float32_limit >= 0, pieces)
        stuck, least = list[Node](), limit + 1
        enclosure = Enclosure(self.network, guide, self.proof.float32_places)
        for number, wave in enumerate(waves):
            if enclosure.bytes_with(wave.nodes) > MAX_ENCLOSURE_BYTES:
                self.found.note(_OUT_OF_MEMORY)
                return None
            # Nodes far past one that sticks are left for later, when the bands before are finer.
            skipped = wave.nodes.asked & (wave.shortest > _AHEAD * (least + 4))
            nodes = replace(wave.nodes, asked=wave.nodes.asked & ~skipped)
            for group, margins in enclosure.advance(nodes):
                for k, margin in zip(group.tolist(), margins.tolist(), strict=True):
                    if margin <= 0:
                        stuck.append(wave.names[k])
                        least = min(least, int(wave.shortest[k]))
                    elif nodes.asked[k]:
                        self.proved[wave.names[k][:2]].append((wave.low[k], wave.high[k]))
                        self.proof.bound(wave.low[k].sum(), wave.high[k].sum(), margin)
                yield guide.work(len(group))
            self.found.shown(self.proof, min([least, *pending[number + 1 :]]) - 1)
        self.found.shown(self.proof, least - 1)
        return stuck

    def _without_proved(self, wave: Wave) -> Wave:
        """Return the wave, with no node asked whose box lies within one that is proved."""
        asked = wave.nodes.asked.copy()
        for k in np.flatnonzero(asked).tolist():
            if proved := self.proved[wave.names[k][:2]]:
                low, high = np.array(proved).swapaxes(0, 1)
                asked[k] = not ((low <= wave.low[k]) & (wave.high[k] <= high)).all(axis=1).any()
        return replace(wave, nodes=replace(wave.nodes, asked=asked))

    def _cut(self, stuck: list[Node]) -> bool:
        """Cut the widest band on the way to each of these nodes. Return whether any was cut."""
        cuts = set()
        for node in stuck:
            ratios = []
            for symbol, (edges, own) in enumerate(zip(self.edges, node.bands, strict=True)):
                for band in range(1, own + 1):
                    width = math.log((edges[band + 1] - 1) / edges[band])
                    ratios.append((2 * width if band == own else width, symbol, band))
            ratio, symbol, band = max(ratios, default=(0, 0, 0))
            if ratio > 0:
                low, high = self.edges[symbol][band : band + 2]
                cuts.add((symbol, max(low + 1, math.isqrt(low * high))))
        for symbol, count in cuts:
            bisect.insort(self.edges[symbol], count)
        return bool(cuts)

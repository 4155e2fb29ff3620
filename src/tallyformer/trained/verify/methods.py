"""The ways to get further with a verification. Each is a generator that pauses often."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from tallyformer.core.limits import MAX_ENCLOSURE_BYTES, MAX_LISTED_WORDS
from tallyformer.core.words import Ids, Truths
from tallyformer.trained.audit.close_calls import close_calls
from tallyformer.trained.audit.shrinker import Shrinker
from tallyformer.trained.verify.enclosure import Enclosure
from tallyformer.trained.verify.findings import Call, Findings, Obstacle
from tallyformer.trained.verify.guide import Heuristics
from tallyformer.trained.verify.listing import Runner, closest_calls, every_word
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.nodes import Tags, by_place
from tallyformer.trained.verify.word_graph import WordGraph

Steps = Iterator[None]

_GROWTH = 4  # of the words in each round of listing, which reads the shorter ones again
_FIRST_ROUND = 256  # words
_RUNS = 64  # batches of extreme words that are run, at a place where an enclosure is stuck


def enclosing(found: Findings, network: Network, graph: WordGraph, ladder: Iterable[Tags]) -> Steps:
    """Enclose the words with each of these tags in turn, until it is stuck."""
    for tags in ladder:
        guide = Heuristics(network)
        enclosure = Enclosure(network, guide)
        for length, nodes in by_place(graph, network.reading, tags):
            if enclosure.bytes_with(nodes) > MAX_ENCLOSURE_BYTES:
                found.note(f"some enclosures stopped at their limit of memory, at length {length}")
                return
            least, calls = np.inf, list[Call]()
            for group, margins in enclosure.advance(nodes):
                for k in np.flatnonzero(margins <= 0):
                    if len(calls) < _RUNS:
                        wanted = nodes.wanted[group[k]]
                        calls += [_run(found, network, x[k], wanted) for x in guide.extremes]
                least = min(least, float(margins.min()))
                guide.forget()
                yield
            if least <= 0:
                if found.obstacle is None or length >= found.obstacle.length:
                    worst = min(calls, key=lambda call: call.margin, default=None)
                    found.obstacle = Obstacle(length, least, worst)
                break
            found.shown("enclosures", str(tags), length, least)
            yield


def _run(found: Findings, network: Network, tokens: Ids, wanted: Truths) -> Call:
    """Run the words with these tokens, which all lead to one node, and return the worst."""
    tokens, reading = np.unique(tokens, axis=0), network.reading
    stop = tokens.shape[1] - (reading.foreign.closing is not None)
    own = tokens[:, reading.bos is not None : stop, None] == reading.foreign.symbols
    rows = own.argmax(axis=2).astype(np.int32)
    found.ran(rows, margins := network.margins(network.logits(rows), wanted))
    return Call(float(margins.min()), rows[margins.argmin()])


def listing(found: Findings, runner: Runner, graph: WordGraph, way: str) -> Steps:
    """Run every word, in rounds that each go deeper than all that is known."""
    count, done = 0.0, -1
    while (target := found.right_to + 1) <= found.goal:
        sizes = (graph[length].words.sum() for length in itertools.count())
        before, count = count, sum(itertools.islice(sizes, target + 1))
        if count > MAX_LISTED_WORDS:
            return
        while target < found.goal and count < max(_GROWTH * before, _FIRST_ROUND):
            count, target = count + next(sizes), target + 1
        unclear = target + 1

        def lengths() -> range:
            return range(done + 1, min(unclear, found.goal + 1))  # noqa: B023

        for words in every_word(runner, graph, lengths):
            asked = graph[words.rows.shape[1]].asked[words.vertices]
            if not found.ran(words.rows[asked], words.margins[asked]):
                unclear = words.rows.shape[1]
            yield
            if found.right_to >= lengths().stop - 1:
                break  # another method got there first
        else:
            for length in lengths():
                closest = found.closest.get(length)
                found.shown("listing", way, length, closest.margin if closest else np.inf)
            done = max(done, lengths().stop - 1)
        if unclear <= min(target, found.goal):
            found.note(f"a word of length {unclear} has a margin too near 0 to tell its sign")
            return


def beam(
    found: Findings, runner: Runner, graph: WordGraph, widths: Iterable[int], seed: int
) -> Steps:
    """Seek small margins at every length, with a beam of each of these widths."""
    rng = np.random.default_rng(seed)
    for width in widths:
        for words in closest_calls(runner, graph, width, rng):
            asked = graph[words.rows.shape[1]].asked[words.vertices]
            found.ran(words.rows[asked], words.margins[asked])
            yield
            if words.rows.shape[1] >= found.goal:
                break


def testing(found: Findings, counts: Iterable[int]) -> Steps:
    """Seek a failure among so many of the words that an audit would draw, and shrink it."""
    judge = found.judge
    for count in counts:
        words = judge.words.draw(count, short=False).words
        yield
        if not words:
            return
        faults, margins = judge.judged(words)
        effort = sum(map(len, words))
        if (faults < 0).all():
            words, faults = close_calls(judge, words, margins, effort)
        failing = sorted(np.flatnonzero(faults >= 0), key=faults.__getitem__)
        shrinker = Shrinker(judge, effort)
        for number in failing[:3]:
            found.tried([words[number]])
            yield
            found.tried([shrinker.shrunk(words[number], found.scope.lengths[0])])

"""The methods that run words one by one: all the short ones, or those likeliest to fail."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from tallyformer.core.limits import MAX_LISTED_WORDS
from tallyformer.trained.audit.close_calls import close_calls
from tallyformer.trained.audit.shrinker import Shrinker
from tallyformer.trained.verify.findings import Findings, Steps
from tallyformer.trained.verify.listing import Runner, closest_calls, every_word
from tallyformer.trained.verify.word_graph import WordGraph

_GROWTH = 4  # of the words in each round of listing, which reads the shorter ones again
_FIRST_ROUND = 256  # words
_SYMBOLS = 300_000  # at most, in the words of one test


def listing(found: Findings, runner: Runner, graph: WordGraph, way: str) -> Steps:
    """Run every word, in rounds that each go deeper than all that is known.

    A length is proved in real arithmetic if its least margin is above all that rounding can be. In
    a deep model no such bound may be small enough, and the claim is then about the pass as it ran.
    """
    real, proof, count = found.new_proof("listing", way), found.new_proof("listing", way), 0.0
    proof.is_real = False
    while (target := found.right_to + 1) <= found.goal:
        sizes = (float(graph[length].words.sum()) for length in itertools.count())
        before, count = count, 0.0
        for size in itertools.islice(sizes, target + 1):
            if (count := count + size) > MAX_LISTED_WORDS:
                return
        while target < found.goal and count < max(_GROWTH * before, _FIRST_ROUND):
            count, target = count + next(sizes), target + 1
        least = np.full(target + 1, np.inf)

        def lengths() -> range:
            wrong = np.append(least <= 0, True).argmax()  # noqa: B023
            return range(proof.length + 1, min(int(wrong), found.goal + 1))

        for words in every_word(runner, graph, lengths):
            length = words.rows.shape[1]
            asked = graph[length].asked[words.vertices]
            found.ran(words.rows[asked], words.margins[asked])
            least[length] = np.minimum(least[length], words.margins[asked].min(initial=np.inf))
            yield runner.work(words)
            if found.right_to >= lengths().stop - 1:
                break  # another method got there first
        else:
            error, least_trusted = runner.errors()
            for length in lengths():
                if not least[length] > min(error, least_trusted):
                    least[length] = 0
                    break
                if least[length] > error and real.length == length - 1:
                    real.bound(length, length, least[length] - error)
                    found.shown(real, length)
                proof.bound(length, length, least[length] - min(error, least_trusted))
                found.shown(proof, length)
        if (unclear := lengths().stop) <= min(target, found.goal):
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
            yield runner.work(words)
            if words.rows.shape[1] >= min(found.goal, found.judge.words.lengths[-1]):
                break


def testing(found: Findings, counts: Iterable[int], seconds_a_symbol: float) -> Steps:
    """Seek a failure among so many of the words that an audit would draw, and shrink it."""
    judge = found.judge
    for count in counts:
        count = min(count, math.ceil(_SYMBOLS / judge.words.lengths.stop))
        words = judge.words.draw(count, short=False).words
        effort = sum(map(len, words))
        yield 0.05 + 1e-6 * effort
        if not words:
            return
        faults, margins = judge.judged(words)
        yield effort * seconds_a_symbol
        if (faults < 0).all():
            words, faults = close_calls(judge, words, margins, effort)
        failing = sorted(np.flatnonzero(faults >= 0), key=faults.__getitem__)
        shrinker = Shrinker(judge, effort)
        for number in failing[:3]:
            found.tried([words[number]])
            yield 0
            found.tried([shrinker.shrunk(words[number], found.scope.lengths[0])])
        yield effort * seconds_a_symbol

"""Long words in run-length form, for a model without positions: drawing them, and seeking failures.

Only the last copy of a motif is run, and it stands for all the copies. That is exact in the first
block. In later ones it is close, since a long run is cut into parts that grow by a factor. A
failure counts only once the true pass has it too.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tallyformer.analysis.counters.cells import Configuration
from tallyformer.core.limits import MAX_CONFIRMED_LENGTH, MAX_TESTED_LENGTH
from tallyformer.core.runs import Runs
from tallyformer.core.words import Ids, Lengths, Truths
from tallyformer.runtime.weighted import Weighted, last_logits
from tallyformer.trained.verify.findings import Findings, Steps
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.transformer.weights import Array

_MOST_RUNS = 6  # in a drawn word: enough to pass through the phases of a small language
_LONGEST_MOTIF = 40
_DRAWN, _KEPT = 48, 8  # words in each generation, and the closest calls that it starts from
_GENERATIONS, _RESTARTS = 10, 12
_ORDINARY = 1024  # symbols, up to which the ordinary pass costs no more than the linear one


@dataclass(frozen=True)
class Pieces:
    """Words side by side, each as a few places that stand for all of its own."""

    tokens: Ids  # [word, place]
    places: Lengths
    """0 for the start token, and 1 for any other."""
    times: Array
    """[word, query, key]: for how many tokens before the query, or at it, the key stands."""
    wanted: Truths  # [word, place, answer]
    asked: Truths  # [word, place]
    lengths: Lengths
    """[word, place]: of the prefix that ends there."""


class LongWords:
    """This draws words that a model may be asked about all along, and lays them out as `Pieces`."""

    def __init__(self, network: Network, prefixes: Prefixes, rng: np.random.Generator) -> None:
        self.network, self.rng = network, rng
        self.prefixes, self.machine = prefixes, prefixes.machine

    def drawn(self, longest: int) -> Runs:
        """Return a few walks, each with the loop that it runs into repeated some times."""
        rng, now, runs = self.rng, self.machine.start, list[tuple[Sequence[int], int]]()
        for _ in range(rng.integers(1, _MOST_RUNS + 1)):
            walk, motif = self._walk(now)
            now = self.machine.after(Runs.of([(walk, 1)]), now)
            room = (longest - len(Runs.of([*runs, (walk, 1)]))) // max(1, len(motif))
            if room < 1 or not motif:
                runs.append((walk, 1))
                continue
            kind = rng.choice(["few", "any", "all", "to a change"], p=[0.2, 0.3, 0.25, 0.25])
            most = {"few": min(room, 2), "any": room}.get(kind, 0)
            repeats = int(math.exp(rng.uniform(0, math.log(most + 1)))) if most else room
            repeats = int(repeats * rng.choice([0.33, 0.5, 1])) if kind == "all" else repeats
            repeats, now = self._repeated(now, motif, repeats, until_change=kind == "to a change")
            runs += [(walk, 1), (motif, repeats)]
        runs.append((self._walk(now)[0][: rng.integers(3)], 1))
        return Runs.of(runs).prefix(longest)

    def _walk(self, now: Configuration) -> tuple[list[int], list[int]]:
        """Return a random walk up to a cell that comes again, and the loop back to that cell."""
        machine, word, stickiness = self.machine, list[int](), self.rng.choice([0, 0.6, 0.9])
        seen = {machine.cell(now): 0}
        while len(word) < _LONGEST_MOTIF:
            after = {symbol: machine.step(now, symbol) for symbol in range(machine.symbols)}
            allowed = [symbol for symbol, each in after.items() if self.prefixes.is_alive(each)]
            if not allowed:
                break
            sticks = word and word[-1] in allowed and self.rng.random() < stickiness
            word.append(word[-1] if sticks else allowed[self.rng.integers(len(allowed))])
            now = after[word[-1]]
            if (first := seen.get(machine.cell(now))) is not None and self.rng.random() < 0.7:
                return word[:first], word[first:]
            seen[machine.cell(now)] = len(word)
        return word, []

    def _repeated(
        self, now: Configuration, motif: Sequence[int], most: int, until_change: bool
    ) -> tuple[int, Configuration]:
        """Return how often the motif may follow, or until the answer changes, and the end."""
        result, first = (0, now), self.prefixes.wanted(now)
        for done, after in self.machine.laps(now, motif, most):
            if not self.prefixes.is_alive(after):
                break
            result = done, after
            if until_change and self.prefixes.wanted(after) != first:
                break
        return result

    def varied(self, word: Runs, longest: int) -> Runs:
        """Return the word with a run or two longer, shorter or gone, or with all runs scaled."""
        rng, repeats = self.rng, np.array([run.repeats for run in word.runs], float)
        factor = math.exp(rng.normal(-0.1, rng.choice([0.02, 0.2, 1.5])))
        scales_all = rng.random() < 0.3
        chosen = repeats > 1 if scales_all else rng.random(len(repeats)) * len(repeats) < 1.5
        repeats = np.where(chosen, np.floor(repeats * factor + rng.random()), repeats)
        runs = [(run.motif, int(k)) for run, k in zip(word.runs, repeats, strict=True)]
        if rng.random() < 0.2:
            at, symbol = rng.integers(len(runs) + 1), int(rng.integers(self.machine.symbols))
            runs.insert(at, ((symbol,), 1))
        return Runs.of(runs).prefix(longest)

    def pieces(self, words: Sequence[Runs], growth: float) -> Pieces:
        """Return the words with each run cut into parts, each so many times the last."""
        laid_out = [list(self._places(word, growth)) for word in words]
        shape = len(words), max(1, *map(len, laid_out))
        table = np.zeros((*shape, 5), np.int64)
        table[..., 1:3] = -1, 1  # what fills a word up is a part of its own, that comes once
        wanted = np.zeros((*shape, len(self.network.reading.columns)), bool)
        for number, places in enumerate(laid_out):
            if places:
                table[number, : len(places)] = [row for row, _ in places]
                wanted[number, : len(places)] = [answer for _, answer in places]
        kinds, parts, repeats, lengths, asked = np.moveaxis(table, 2, 0)
        is_earlier = np.tri(shape[1], dtype=bool)
        in_own_part = parts[:, :, None] == parts[:, None]
        times = np.where(is_earlier, repeats[:, None], in_own_part * (repeats[:, None] - 1))
        tokens, own_places = self.network.kinds
        times = times.astype(float)
        return Pieces(tokens[kinds], own_places[kinds], times, wanted, asked > 0, lengths)

    def _places(
        self, word: Runs, growth: float
    ) -> Iterator[tuple[tuple[int, ...], Sequence[bool]]]:
        """Yield each place's kind of token, part, repeats, length and asking, and its answer."""
        prefixes, machine, now = self.prefixes, self.machine, self.machine.start
        is_closed, length, part = self.network.reading.is_closed, 0, 0

        def place(kind: int, repeats: int, is_read: bool) -> tuple[tuple[int, ...], Sequence[bool]]:
            asked = is_read and prefixes.is_asked(now)
            return (kind, part, repeats, length, asked), prefixes.wanted(now)

        if self.network.reading.has_start:
            yield place(-1, 1, not is_closed)
        for motif, repeats in word.runs:
            done = 0
            while done < repeats:
                size, part = min(repeats - done, max(1, int(done * (growth - 1)))), part + 1
                if size > 1:
                    now = machine.after(Runs.of([(motif, size - 1)]), now)
                done, length = done + size, length + (size - 1) * len(motif)
                for symbol in motif:
                    now, length = machine.step(now, symbol), length + 1
                    yield place(symbol, size, not is_closed)
        if is_closed:
            part += 1
            yield place(machine.symbols, 1, True)

    def margins(self, pieces: Pieces) -> Array:
        """Return the margin at each place, which is infinite where the model is not asked."""
        run = Weighted(pieces.tokens, pieces.places, pieces.times)
        logits = run.logits(self.network.in_float32)
        return np.where(pieces.asked, self.network.margins(logits, pieces.wanted), np.inf)


def on_long_words(found: Findings, network: Network, prefixes: Prefixes, seed: int) -> Steps:
    """Seek ever shorter failures, by varying the closest calls among long words."""
    source = LongWords(network, prefixes, np.random.default_rng([seed, 1]))
    can_confirm = MAX_CONFIRMED_LENGTH if network.mixing_blocks <= 2 else MAX_TESTED_LENGTH
    shortest = prefixes.shortest(found.scope.lengths)
    for restart in range(_RESTARTS):
        if (longest := min(found.goal, can_confirm)) <= max(shortest, found.right_to):
            return
        kept = [found.failure.word] if found.failure and restart % 2 else []
        for generation in range(_GENERATIONS):
            parents = itertools.islice(itertools.cycle(kept), _DRAWN)
            words = [source.varied(word, longest) for word in parents]
            words += [source.drawn(longest) for _ in range(_DRAWN // (4 if generation else 1))]
            pieces = source.pieces(words := kept + words, 3 if longest > _ORDINARY else 1.5)
            margins = np.where(pieces.lengths >= shortest, source.margins(pieces), np.inf)
            margins[pieces.lengths > longest] = np.inf
            # A word that fails ranks by where it first does, before any that does not.
            first = np.where(margins < 0, pieces.lengths, longest + 1).min(axis=1)
            ranked = np.lexsort([margins.min(axis=1), first])[:_KEPT]
            kept = [words[k].prefix(first[k]) for k in ranked]
            yield 0.02 + pieces.tokens.size * (1e-5 + 3e-10 * network.size)
        if first.min() <= longest:
            yield from _confirm(found, source, kept[0], longest)


def _confirm(found: Findings, source: LongWords, word: Runs, longest: int) -> Steps:
    """Run the word in the true pass. If that is right, try it with longer runs, a few times."""
    before = found.failure
    for factor in (1, 1.02, 1.1, 1.5):
        runs = [(motif, round(k * factor) if k > 8 else k) for motif, k in word.runs]
        if len(longer := Runs.of(runs)) > longest or found.failure is not before:
            return
        if len(longer) <= _ORDINARY or source.network.mixing_blocks > 2:
            found.tried([longer.ids()])
            yield 1e-8 * len(longer) ** 2
        elif source.prefixes.is_asked(now := source.machine.after(longer)):
            wanted = np.array(source.prefixes.wanted(now))
            margins = yield from _true_margins(source.network, longer, wanted)
            if margins.min() < 0 and found.confirms(longer):
                found.failed(found.failure_of(longer, wanted, margins))


def _true_margins(network: Network, word: Runs, wanted: Truths) -> Generator[float, None, Array]:
    """Return each answer's margin after the word: the greater of those in float32 and float64."""
    closing = [len(network.kinds[0]) - 2] if network.reading.is_closed else []
    kinds = np.concatenate([[len(network.kinds[0]) - 1], word.ids(), closing]).astype(np.int64)
    margins = np.full(len(wanted), -np.inf)
    for model in (network.in_float32, network.model):
        for logits in last_logits(model, network.kinds, kinds):
            if logits is not None:
                margins = np.maximum(margins, network.reading.margins(logits, wanted))
            yield 1e-6 * network.size
        if margins.min() >= 0:
            break
    return margins

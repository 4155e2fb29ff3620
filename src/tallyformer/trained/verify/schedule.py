"""Which methods suit a model, and the order in which they take turns.

Each method says what each of its steps is worth, and the one that has had the least for its share
goes next. So the same command does the same work in the same order, and a timeout only stops it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.core.budget import Meter
from tallyformer.core.errors import Unsupported
from tallyformer.languages.language import Language
from tallyformer.trained.comparison import OfLabels
from tallyformer.trained.verify import methods, refinement
from tallyformer.trained.verify.bands import Regular
from tallyformer.trained.verify.cone_search import by_cones
from tallyformer.trained.verify.enclosure import can_enclose
from tallyformer.trained.verify.findings import Findings, Steps
from tallyformer.trained.verify.listing import ByAsking, BySharing
from tallyformer.trained.verify.long_words import on_long_words
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.nodes import Tags
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.word_graph import (
    States,
    TooManyStates,
    WordGraph,
    one_state,
    states_of,
    words_as_states,
)

_BY_COUNTS = (Tags(1, counts=True), Tags(3, counts=True), Tags(6, counts=True))
_BY_RECENT = (Tags(2), Tags(4), Tags(7), Tags(10))
_FIRST_BEAM, _LATER_BEAMS = 32, (256, 2048, 2048)
_TESTED = (100, 1000, 5000)
_SPOT_CHECKED, _SPOT_SYMBOLS = 200, 5000  # words that always go through the model's own pass
_LEADER = 8  # shares of the work for a method that has just got furthest; the others have one
_FAVOURITE = 40  # shares for cones or bands, which alone can reach great lengths
_FAR = 50  # symbols: about as far as nodes for each place get, in a model of two blocks
_HEAD_START = 2.0  # seconds' work in which most small models are proved, with nothing else running
_BY_ASKING = 5e-6  # seconds that a symbol is reckoned at, in a model whose size is not known


@dataclass(eq=False)
class _Task:
    steps: Steps
    share: Callable[[], float]
    """Its part of the work, as things stand. With none it waits."""
    has_float32: bool = False
    """Whether it goes on to the length for float32, once the question itself is settled."""
    charged: float = 0
    """The work that it has had, over its share."""


class Schedule:
    """This runs the methods for one question."""

    def __init__(self, found: Findings, seed: int, obstacle: Unsupported | None) -> None:
        self.found, self.seed, self.work = found, seed, 0.0
        judge, self.stepwise = found.judge, found.judge.is_stepwise
        self.network: Network | None = None
        try:
            self.network = Network.of(judge)
        except Unsupported as error:
            found.note(f"words are listed, since {obstacle or error}")
        is_plain = self.network is None and not self.stepwise
        states = one_state(len(judge.model.alphabet.symbols)) if is_plain else self._states()
        self.graph = WordGraph(states, found.scope, self.stepwise, judge.model.shortest)
        self.tasks: list[_Task] = []

    def run(self, meter: Meter) -> None:
        """Give each task its share, until the question is settled or all have ended."""
        found, clock = self.found, 0.0
        self._spot_check()
        self.tasks = self._by_asking() if self.network is None else self._by_weights(self.network)
        while True:
            if found.right_to >= found.goal:
                self.tasks = [x for x in self.tasks if x.has_float32 and found.awaits_float32]
            if not self.tasks:
                break
            meter.spend()
            task = min(self.tasks, key=lambda each: (not each.share(), each.charged))
            clock = max(clock, task.charged)  # one that waited has saved up nothing
            try:
                work = next(task.steps)
            except (StopIteration, TooManyStates, Undecided) as end:
                if not isinstance(end, StopIteration):
                    found.note(str(end))
                self.tasks.remove(task)
            else:
                self.work += work
                task.charged = clock + work / (task.share() or 1)

    def _spot_check(self) -> None:
        """Put some words through the model's own pass, which no proof in real arithmetic sees."""
        found, source = self.found, self.found.judge.words
        lengths, wanted = source.lengths, found.scope.lengths
        if not (self.stepwise or lengths[0] in wanted):
            return  # no such pass reads words as long as those that are asked about
        count = max(2, min(_SPOT_CHECKED, _SPOT_SYMBOLS // (lengths[0] + 1)))
        short = replace(source, lengths=lengths[: _SPOT_SYMBOLS // count])
        words = short.draw(count).words
        if not words and found.judge.model.separator is not None:
            words = source.draw(count).words
            if not words:
                raise found.judge.nothing_to_ask(wanted)
        found.tried(words)

    def _states(self) -> States:
        judge = self.found.judge
        try:
            if not isinstance(judge.words.language, Language):
                raise Undecided("a function or a data set has no states")
            states = states_of(judge.words.language, judge.words.stepwise)
        except Undecided:
            cause = "the language's states cannot be listed"
            self.found.note(f"{cause}, so no two words are taken together")
            states = words_as_states(judge.language, judge.words.stepwise)
        return states.as_labels(judge) if isinstance(judge, OfLabels) else states

    def _by_asking(self) -> list[_Task]:
        runner = ByAsking(self.found, _BY_ASKING)
        listing = methods.listing(self.found, runner, self.graph, "each word put to the model")
        tasks = [_Task(listing, lambda: _LEADER)]
        return tasks + self._testing(_BY_ASKING, lambda: float(self.work > _HEAD_START))

    def _testing(self, seconds_a_symbol: float, share: Callable[[], float]) -> list[_Task]:
        if self.found.judge.words.lengths[0] not in self.found.scope.lengths:
            return []
        return [_Task(methods.testing(self.found, _TESTED, seconds_a_symbol), share)]

    def _by_weights(self, network: Network) -> list[_Task]:
        """Return the methods that suit the model. At first the likeliest one runs nearly alone."""
        found, graph, seed = self.found, self.graph, self.seed
        favourites = self._at_any_length(network) if can_enclose(network.model) else []

        def others() -> float:
            """Return 0 while cones have their head start. Bands may do worse than places."""
            is_running = network.mixing_blocks == 1 and any(x.has_float32 for x in self.tasks)
            return 0 if is_running and self.work < _HEAD_START else 1

        def if_hard() -> float:
            return others() if found.stuck is not None or self.work > _HEAD_START else 0

        def to_search() -> float:
            """Return more for the searches, once no enclosure leads and no failure is known."""
            is_open = found.failure is None and found.leading_way == way
            return if_hard() * (2 if is_open else 0.5)

        def share(ways: list[str]) -> float:
            """Return the leader's share to plain counts until they stick, as they are cheap."""
            is_counting = not any(x.way == str(_BY_COUNTS[1]) for x in found.proofs)
            counts_lead = is_counting and found.is_plain_stuck
            leader = str(_BY_COUNTS[0]) if counts_lead else found.leading_way
            if leader == way and way in ways:  # one more length costs listing several times as much
                return 3 * _LEADER
            return _LEADER if leader in ways else 1

        def refining(ladder: Sequence[Tags]) -> _Task:
            ways, steps = [*map(str, ladder)], refinement.by_places(found, network, graph, ladder)
            return _Task(steps, lambda: others() * share(ways) if found.is_plain_stuck else 0)

        runner, way = BySharing(network), "each word run in float64"
        tasks = [
            *favourites,
            _Task(methods.beam(found, runner, graph, [_FIRST_BEAM], seed), lambda: 1),
            _Task(methods.listing(found, runner, graph, way), lambda: if_hard() * share([way])),
            _Task(methods.beam(found, runner, graph, _LATER_BEAMS, seed), to_search),
            *self._testing(runner.seconds_a_symbol, to_search),
        ]
        if not can_enclose(network.model):
            found.note("the model is too large for enclosures, so words are listed")
            return tasks
        steps = refinement.by_places(found, network, graph, [Tags()])
        plain = _Task(steps, lambda: others() * _LEADER)
        return [*tasks, plain, refining(_BY_COUNTS), refining(_BY_RECENT)]

    def _at_any_length(self, network: Network) -> list[_Task]:
        """Return the methods whose cost hardly grows with the length, if any suits."""
        found = self.found
        if not network.sees_only_counts:
            return []
        try:
            prefixes = Prefixes.of(found.judge)
        except Undecided:
            return []
        if network.mixing_blocks == 1:
            return [_Task(by_cones(found, network, prefixes, self.seed), lambda: _FAVOURITE, True)]
        if network.reading.bos is None:
            return []
        tasks = []
        with suppress(Undecided):
            bands = refinement.by_bands(found, network, Regular(prefixes))

            def share() -> float:
                """Return a leader's share until some method is far, and then by which it is."""
                if found.right_to <= _FAR:
                    return _LEADER
                return _FAVOURITE if found.leading_way == refinement.BANDS else _LEADER / 4

            tasks.append(_Task(bands, share, True))

        def long_share() -> float:
            """Return much at first, since an early failure spares the proofs a vain effort."""
            if found.failure is not None or found.goal <= 2 * _FAR:
                return 1
            return _LEADER if self.work < 3 * _HEAD_START else _LEADER / 4

        return [*tasks, _Task(on_long_words(found, network, prefixes, self.seed), long_share)]

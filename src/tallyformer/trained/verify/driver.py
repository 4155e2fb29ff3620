"""The function `verify`, which shares its time among the methods that suit a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.formats.importers.config import UnknownKey
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.language import LanguageSource, Symbols, name_of
from tallyformer.trained import pairs
from tallyformer.trained.comparison import comparison
from tallyformer.trained.sources import AnyModel, Source
from tallyformer.trained.subjects import OfWeights, Subject
from tallyformer.trained.verify import methods
from tallyformer.trained.verify.enclosure import can_enclose
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.listing import ByAsking, BySharing
from tallyformer.trained.verify.network import Comparable, Network
from tallyformer.trained.verify.nodes import Tags
from tallyformer.trained.verify.report import Verification, verification
from tallyformer.trained.verify.word_graph import (
    Scope,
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
_LEADER = 8  # shares of the time for a method that has just got furthest; the others have one
_HEAD_START = 2.0  # seconds in which most small models are proved, with nothing else running
_NO_ENCLOSURES = (
    "words are listed, since enclosures need a small GPT-2 or Llama in NumPy, and the answers that "
    "it gives at single places"
)


def verify(
    model: AnyModel,
    against: LanguageSource,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    timeout: float = 30,
    seed: int = 0,
    alphabet: Symbols = (),
    device: str | None = None,
    dtype: object = None,
    progress: Callable[[float], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Verification:
    """Prove a model right on every word of ``length = (shortest, longest)``, or find a failure.

    The model and its options are as for `audit`. After ``timeout`` seconds, or Ctrl-C, the result
    has the length that was reached. ``progress`` is told of each new length.
    """
    meter, lengths = timed(timeout), checked_lengths(length, seed)
    options = Options(**reading)
    source = Source(model, options, lengths, device, dtype)
    [subject], language = pairs.paired([source], against, alphabet)
    try:
        subject = source.weights(subject)
    except UnknownKey:
        raise
    except Unsupported:
        pass
    limited = pairs.restriction(within, subject)
    scope = Scope(subject.alphabet.symbols, limited, lengths := subject.readable(lengths))
    if scope.is_empty:
        raise TallyformerError(f"--within has no word of length {lengths[0]} to {lengths[-1]}")
    question = subject, language, limited, lengths, np.random.default_rng(seed)
    try:
        found = Findings(comparison(*question), scope, progress)
    except Undecided as error:
        found = Findings(comparison(*question, searches=False), scope, progress)
        found.note(f"{error}; so only whole words are compared")
    network = _network(subject)
    try:
        with meter.enforced():
            _in_turns(_tasks(found, network, meter, seed), found, meter)
    except BudgetSpent:
        found.note(f"the {timeout:g} s of --timeout ran out")
    except KeyboardInterrupt:
        found.note("it was interrupted")
    return verification(found, network, source.name, name_of(against, "the language"))


def _network(subject: Subject) -> Network | None:
    """Return the model's weights, if it has ones that read a word from the left, a token a time."""
    if not isinstance(subject, OfWeights) or not isinstance(subject.conventions.rule, Comparable):
        return None
    network = Network.of(subject, subject.conventions.rule)
    return network if subject.model.blocks and subject.model.reads_from_the_left else None


@dataclass(eq=False)
class _Task:
    steps: methods.Steps
    share: Callable[[], float]
    """Its part of the time, as things stand. With none it waits."""
    charged: float = 0
    """The time that it has had, over its share."""


def _tasks(found: Findings, network: Network | None, meter: Meter, seed: int) -> list[_Task]:
    """Return the methods that suit the model. At first the plainest enclosures run nearly alone."""
    judge, stepwise = found.judge, found.judge.words.stepwise
    testing = methods.testing(found, _TESTED)
    if network is None or stepwise != judge.model.predicts:
        found.note(_NO_ENCLOSURES)
        states = _states(found) if stepwise else one_state(len(judge.model.alphabet.symbols))
        graph = WordGraph(states, found.scope, stepwise, judge.model.shortest)
        listing = methods.listing(found, ByAsking(judge), graph, "each word put to the model")
        return [
            _Task(listing, lambda: _LEADER),
            _Task(testing, lambda: meter.seconds > _HEAD_START),
        ]

    def is_stuck() -> bool:
        return found.obstacle is not None

    def is_hard() -> bool:
        return is_stuck() or meter.seconds > _HEAD_START

    def share(ways: list[str]) -> float:
        return _LEADER if found.leading_way in ways else 1

    def refining(ladder: Sequence[Tags]) -> _Task:
        steps = methods.enclosing(found, network, graph, ladder)
        return _Task(steps, lambda: is_stuck() * share([str(tags) for tags in ladder]))

    graph = WordGraph(_states(found), found.scope, stepwise, judge.model.shortest)
    runner, way = BySharing(network), "each word run in float64"
    tasks = [
        _Task(methods.beam(found, runner, graph, [_FIRST_BEAM], seed), lambda: 1),
        _Task(methods.listing(found, runner, graph, way), lambda: is_hard() * share([way])),
        _Task(methods.beam(found, runner, graph, _LATER_BEAMS, seed), lambda: is_hard() / 2),
        _Task(testing, lambda: is_hard() / 2),
    ]
    if not can_enclose(network.model):
        found.note("the model or the length is too large for enclosures, so words are listed")
        return tasks
    plain = _Task(methods.enclosing(found, network, graph, [Tags()]), lambda: _LEADER)
    return [*tasks, plain, refining(_BY_COUNTS), refining(_BY_RECENT)]


def _states(found: Findings) -> States:
    stepwise = found.judge.words.stepwise
    try:
        return states_of(found.judge.words.language, stepwise)
    except Undecided:
        found.note("the language's states cannot be listed, so no two words are taken together")
        return words_as_states(found.judge.language, stepwise)


def _in_turns(tasks: list[_Task], found: Findings, meter: Meter) -> None:
    """Give each task its share of the time, until the question is settled or all have ended."""
    clock = 0.0
    while tasks and found.right_to < found.goal:
        meter.spend()
        task = min(tasks, key=lambda each: (not each.share(), each.charged))
        clock, start = max(clock, task.charged), meter.seconds  # one that waited saved up nothing
        try:
            next(task.steps)
        except StopIteration:
            tasks.remove(task)
        except (TooManyStates, Undecided) as error:
            found.note(str(error))
            tasks.remove(task)
        task.charged = clock + (meter.seconds - start) / (task.share() or 1)

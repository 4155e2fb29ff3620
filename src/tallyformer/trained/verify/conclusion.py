"""From the findings of a verification to the result that they support."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.trained.subjects import OfWeights, listed
from tallyformer.trained.verify.findings import Call, Failure, Findings, Stuck
from tallyformer.trained.verify.report import Counted, Covered, Horizon, Verification
from tallyformer.trained.verify.word_graph import TooManyStates, WordGraph

_LAST_CALLS, _LAST_CALL_LENGTH = 8, 500  # the closest calls, that go through the model's own pass
_COUNTED_LENGTH, _COUNTED_STATES = 1000, 100_000  # past these, only some prefixes are counted
_SAMPLE_LENGTH = 100  # up to which those are


def concluded(found: Findings, graph: WordGraph, model: str, language: str) -> Verification:
    """Return the result, after the closest calls have gone through the model's own pass."""
    judge, scope, subject = found.judge, found.scope, found.judge.model
    calls = sorted(found.closest.values(), key=lambda call: call.margin)
    calls = [call for call in calls if call.margin < math.inf]  # an answer to a prompt has none
    short = [call.word.ids() for call in calls if len(call.word) <= _LAST_CALL_LENGTH]
    if isinstance(subject, OfWeights):
        found.tried(short[:_LAST_CALLS])
    start, right_to = scope.lengths[0], min(found.right_to, found.goal)
    failure, horizon = _reported(found)
    word = None if failure is None else scope.completed(failure.word)
    is_proved = right_to >= start
    prefixes = _prefixes(found, graph, right_to) if is_proved else Counted(0, True)
    if failure is None and right_to == scope.lengths[-1] and prefixes == Counted(0, True):
        raise judge.nothing_to_ask(scope.lengths)

    if found.failure is not None:
        calls.insert(0, Call(found.failure.margin, found.failure.word))
    calls = [call for call in calls if math.isfinite(call.margin)]
    by_length = {len(call.word): call for call in sorted(calls, key=lambda x: -x.margin)}
    float32_to = min(found.float32_to, right_to)
    return Verification(
        model=model,
        language=language,
        alphabet=subject.alphabet,
        lengths=scope.lengths,
        compared=judge.compared,
        fed=subject.feeding,
        is_restricted=scope.within is not None,
        ends_at_forbidden=judge.words.stepwise,
        in_real_arithmetic=any(x.is_real and x.length >= right_to for x in found.proofs),
        proved_to=right_to if is_proved else None,
        float32_to=float32_to if float32_to >= start else None,
        words=scope.count(right_to),
        prefixes=prefixes,
        covered=_covered(found, start, right_to),
        failing=word,
        reason=failure.reason if failure else None,
        shortest=word is not None and scope.has_no_word(range(right_to + 1, len(word))),
        horizon=horizon,
        stuck=_stuck(found),
        proved_margins=_proved_margins(found, right_to) if is_proved else {},
        found_margins={length: call.margin for length, call in sorted(by_length.items())},
        worst=min(calls, key=lambda call: call.margin).word if calls else None,
        remarks=tuple(_notes(found)),
        timed_out=found.timed_out,
        was_interrupted=found.was_interrupted,
    )


def _reported(found: Findings) -> tuple[Failure | None, Horizon | None]:
    """Return the failure to report, and both words if float32 may be right on the shortest.

    A word that `transformers` can read is reported only if its float32 pass is wrong on it.
    """
    first = found.failure
    if first is None or first.in_float32 is None:
        return first, None
    later = first.in_float32()
    if later is not None and len(later.word) == len(first.word):
        return later, None
    horizon = Horizon(first.word, first.margin, later.word if later else None)
    is_readable = later is not None and len(later.word) <= found.longest_run
    is_usable = later is not None and found.scope.completed(later.word) is not None
    return (later if is_readable and is_usable else first), horizon


def _prefixes(found: Findings, graph: WordGraph, longest: int) -> Counted:
    """Return after how many prefixes the model's answer is proved right, or some of them."""
    if found.judge.model.separator is not None:
        return Counted(sum(found.prompts[length] for length in range(longest + 1)), True)
    count = 0.0
    with suppress(TooManyStates, Undecided), np.errstate(over="ignore"):
        for length in range(longest + 1):
            is_new = length >= graph.layers
            is_long = longest > _COUNTED_LENGTH and length > _SAMPLE_LENGTH
            if (is_new and (is_long or graph.size > _COUNTED_STATES)) or count > 1e300:
                break
            count += float(graph[length].words[graph[length].asked].sum())
        else:
            return Counted(int(count), True)
    return Counted(int(count), False)


def _proved_margins(found: Findings, right_to: int) -> dict[int, float]:
    """Return the best bound at each mark, among the proofs that reach it."""
    ends = np.minimum(found.marks[: np.searchsorted(found.marks, right_to) + 1], right_to)
    bounds = [np.where(x.length >= ends, x.bounds[: len(ends)], -np.inf) for x in found.proofs]
    best = np.max(bounds, axis=0)
    pairs = zip(ends.tolist(), best.tolist(), strict=True)
    return {length: bound for length, bound in pairs if math.isfinite(bound)}


def _covered(found: Findings, start: int, right_to: int) -> tuple[Covered, ...]:
    """Return the lengths that cones or enclosures proved, and any further ones that listing did."""
    covered = []
    for method in sorted({proof.method for proof in found.proofs}):
        own = max((x for x in found.proofs if x.method == method), key=lambda x: x.length)
        if start <= (length := min(own.length, right_to)):
            covered.append(Covered(start, length, method, own.way))
            start = length + 1
    return tuple(covered)


def _stuck(found: Findings) -> Stuck | None:
    enclosed = max((x.length for x in found.proofs if x.method != "listing"), default=-1)
    matters = found.stuck and found.stuck.length > enclosed and found.right_to < found.goal
    return found.stuck if matters else None


def _notes(found: Findings) -> list[str]:
    subject, notes = found.judge.model, [*found.notes]
    if isinstance(subject, OfWeights):
        conventions = subject.conventions
        limit = conventions.foreign.longest_elsewhere(conventions.bos)
        if limit is not None and limit < found.scope.lengths[-1]:
            library = "`transformers`" if subject.original is None else "the module itself"
            notes.append(
                f"{library} stops at {limit:,} symbols, where the model's positions end; "
                "they are all alike, so the same weights read any length"
            )
        if subject.stored_as in ("bfloat16", "float16"):
            notes.append(
                f"warning: `transformers` runs this folder in {subject.stored_as} unless it is "
                "told otherwise, and nothing is proved of that pass"
            )
        notes += filter(None, [subject.provenance])
    if subject.unused:
        symbols = listed(subject.unused)
        notes.append(f"left out, as the language lacks them: the model's symbols {symbols}")
    return notes

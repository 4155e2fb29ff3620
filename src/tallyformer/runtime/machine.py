"""The compiled loop that runs a `Plan`, one instruction at a time over a tile of places.

It is the same machine code for every model, so Numba compiles it once and caches it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from tallyformer.runtime.instructions import (
    BOS_OR_MEAN,
    GUARD,
    INVERSE_RMS,
    LINEAR,
    LOOKUP,
    MEAN,
    MULTIPLY,
    PERIODIC,
    RECIPROCAL,
    RELU,
    SHIFT,
    SILU,
    STATE_ALIVE,
    STATE_OUTPUTS,
    STATE_PLACE,
    Plan,
)

Buffer = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# A tile holds segments, each a stretch of one word. These are the columns of their table.
START, STOP, PLACE, WORD = range(4)  # PLACE is that of START; WORD is -1 unless it ends here


def _compiled(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@_compiled
def run(
    plan: Plan, ids: Buffer, ends: Buffer, state: Buffer, verdicts: Buffer, record: Buffer
) -> bool:
    """Read a batch, going on from ``state``. False means that a guard failed: discard it all.

    ``record``, unless it has no rows, receives every output at every place.
    """
    tile = min(plan.tile, len(ids) + len(ends) + 1)
    registers = np.empty((plan.registers, tile + 16), plan.numbers.dtype)  # padded off 4K strides
    tokens = np.empty(tile, np.uint32)
    segments = np.empty((tile + 1, 4), np.int64)  # only the first can be empty
    at, word, done, place = 0, 0, 0, int(state[STATE_PLACE])
    while word < len(ends) or at < len(ids):
        n = count = 0
        while n < tile and (word < len(ends) or at < len(ids)):
            stop = ends[word] if word < len(ends) else len(ids)
            segments[count, START], segments[count, PLACE] = n, place
            if place == 0 and (plan.has_bos or stop == at):
                tokens[n] = plan.start_token
                n, place = n + 1, 1
            taken = min(stop - at, tile - n)
            source, target = ids[at : at + taken], tokens[n : n + taken]
            for i in range(taken):
                target[i] = source[i]
            at, n, place = at + taken, n + taken, place + taken
            segments[count, STOP], segments[count, WORD] = n, -1
            if at == stop and word < len(ends):
                segments[count, WORD] = word
                word, place = word + 1, 0
            count += 1
        if not _execute(plan, registers, tokens[:n], segments[:count], state):
            return False
        _judge(plan, registers, tokens, segments[:count], state, verdicts)
        if len(record):
            for k in range(len(plan.outputs)):
                for i in range(n):
                    record[done + i, k] = registers[plan.outputs[k], i]
        done += n
    state[STATE_PLACE] = place
    return True


@_compiled
def _execute(plan: Plan, r: Buffer, tokens: Buffer, segments: Buffer, state: Buffer) -> bool:
    n, code, numbers = len(tokens), plan.code, plan.numbers
    zero, one = numbers.dtype.type(0), numbers.dtype.type(1)
    for step in range(len(code)):
        op, out, a, b = code[step, 0], code[step, 1], code[step, 2], code[step, 3]
        first, last = code[step, 4], code[step, 5]
        if op == LINEAR:
            _linear(r, out, n, plan.sources, numbers, first, last)
        elif op == SILU:
            _silu(r, out, a, n, numbers[first])
        elif op == RELU:
            for i in range(n):
                r[out, i] = zero if r[a, i] < zero else r[a, i]
        elif op == MULTIPLY:
            for i in range(n):
                r[out, i] = r[a, i] * r[b, i]
        elif op == LOOKUP:
            _lookup(r[out], tokens, numbers[first:last])
        elif op == GUARD:
            limit, within = numbers[first], True
            for i in range(n):
                within &= abs(r[a, i]) <= limit
            if not within:
                return False
        elif op == INVERSE_RMS:
            for i in range(n):
                r[out, i] = zero
            for term in range(int(first) + 2, last):
                source = plan.sources[term]
                for i in range(n):
                    r[out, i] += r[source, i] * r[source, i]
            width, epsilon = numbers[first], numbers[first + 1]
            for i in range(n):
                r[out, i] = one / np.sqrt(r[out, i] / width + epsilon)
        else:
            _along_words(op, r[out], r[a], numbers[first:last], segments, state[b:])
    return True


@_compiled
def _lookup(out: Buffer, tokens: Buffer, table: Buffer) -> None:
    if len(table) > 4:
        for i in range(len(tokens)):
            out[i] = table[tokens[i]]
        return
    a, b, c, d = table[0], table[1], table[min(2, len(table) - 1)], table[-1]
    for i in range(len(tokens)):  # selecting vectorises, and gathering does not
        low, high = (b if tokens[i] & 1 else a), (d if tokens[i] & 1 else c)
        out[i] = high if tokens[i] & 2 else low


@_compiled
def _running_mean(out: Buffer, x: Buffer, total: float, counted: int) -> float:
    """Go on from the sum of so many values, and give the new sum. Sums are always float64."""
    n, real = len(x), out.dtype.type
    for k in range(n // 4):  # four a step, since each addition to the total waits for the last
        i = 4 * k
        one = np.float64(x[i])
        two = one + x[i + 1]
        three = two + x[i + 2]
        out[i], out[i + 1], out[i + 2] = total + one, total + two, total + three
        total += three + x[i + 3]
        out[i + 3] = total
    for i in range(n - n % 4, n):
        total += x[i]
        out[i] = total
    first = real(counted + 1)
    for i in range(n):
        out[i] /= first + real(np.int32(i))
    return total


@_compiled
def _linear(
    r: Buffer, out: int, n: int, sources: Buffer, numbers: Buffer, first: int, last: int
) -> None:
    """Two terms a pass, which halves the stores."""
    bias, term = numbers[first], first + 1
    if (last - term) % 2:
        x, v = sources[term], numbers[term]
        for i in range(n):
            r[out, i] = bias + v * r[x, i]
        term += 1
    else:
        x, v, y, w = sources[term], numbers[term], sources[term + 1], numbers[term + 1]
        for i in range(n):
            r[out, i] = bias + v * r[x, i] + w * r[y, i]
        term += 2
    for k in range(term, last, 2):
        x, v, y, w = sources[k], numbers[k], sources[k + 1], numbers[k + 1]
        for i in range(n):
            r[out, i] = r[out, i] + v * r[x, i] + w * r[y, i]


@_compiled
def _silu(r: Buffer, out: int, a: int, n: int, scale: Any) -> None:
    """At 0, and from a magnitude of 1,024, SiLU rounds to ReLU; only other values need exp."""
    curved, zero, flat = False, r.dtype.type(0), r.dtype.type(1024)
    for i in range(n):
        x = scale * r[a, i]
        r[out, i] = zero if x < zero else x
        curved |= (x != zero) & (abs(x) < flat)
    if curved:
        one = r.dtype.type(1)
        for i in range(n):
            x = scale * r[a, i]
            r[out, i] = x / (one + np.exp(-x))


@_compiled
def _along_words(
    op: int, outs: Buffer, ins: Buffer, table: Buffer, segments: Buffer, memory: Buffer
) -> None:
    """The instructions that depend on the place."""
    for s in range(len(segments)):
        start, stop, place = segments[s, START], segments[s, STOP], segments[s, PLACE]
        out, x, n = outs[start:stop], ins[start:stop], stop - start
        if op == MEAN:
            memory[0] = _running_mean(out, x, memory[0] if place else 0.0, place)
        elif op == RECIPROCAL:
            for i in range(n):
                out[i] = 1 / (place + i + 1)
        elif op == PERIODIC:
            phase = place % len(table)
            for i in range(n):
                out[i] = table[phase]
                phase = phase + 1 if phase + 1 < len(table) else 0
        else:
            if place == 0:  # BOS attends to itself
                memory[0], memory[1], out[0] = x[0], 0.0, x[0]
                out, x, n, place = out[1:], x[1:], n - 1, 1
            if op == BOS_OR_MEAN:
                _bos_or_mean(out, x, place, table, memory)
            elif op == SHIFT:
                _shift(out, x, place, int(table[0]), memory)


@_compiled
def _bos_or_mean(out: Buffer, x: Buffer, place: int, on_bos: Buffer, memory: Buffer) -> None:
    memory[1] = _running_mean(out, x, memory[1], place - 1)
    for offset in range(min(len(on_bos), len(x))):
        if on_bos[(place + offset) % len(on_bos)]:
            out[offset :: len(on_bos)] = memory[0]


@_compiled
def _shift(out: Buffer, x: Buffer, place: int, distance: int, memory: Buffer) -> None:
    ring, n = memory[2 : 2 + distance], len(x)
    for i in range(min(distance, n)):
        out[i] = ring[(place + i) % distance] if place + i > distance else memory[0]
    later = out[distance:]
    for i in range(len(later)):
        later[i] = x[i]
    for i in range(max(0, n - distance), n):
        ring[(place + i) % distance] = x[i]


@_compiled
def _judge(
    plan: Plan, r: Buffer, tokens: Buffer, segments: Buffer, state: Buffer, verdicts: Buffer
) -> None:
    """The last two outputs are the logits of accept (or end) and reject; a symbol's is its own."""
    outputs = plan.outputs
    latest = state[STATE_OUTPUTS : STATE_OUTPUTS + len(outputs)]
    for s in range(len(segments)):
        start, stop = segments[s, START], segments[s, STOP]
        if start < stop:  # else the last batch held all of the word but its end
            if segments[s, PLACE] == 0:
                alive = plan.reads_empty or tokens[start] != plan.start_token
            else:
                allowed = not plan.checks_symbols or latest[tokens[start]] > latest[-1]
                alive = allowed and state[STATE_ALIVE] != 0
            if plan.checks_symbols:
                for i in range(start + 1, stop):
                    alive &= r[outputs[tokens[i]], i - 1] > r[outputs[-1], i - 1]
            state[STATE_ALIVE] = alive
            for k in range(len(outputs)):
                latest[k] = r[outputs[k], stop - 1]
        if segments[s, WORD] >= 0:
            verdicts[segments[s, WORD]] = state[STATE_ALIVE] != 0 and latest[-2] > latest[-1]

"""What a program says of words: verdicts, answers after each prefix, and tables of values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import Answer, allowed_next, first_labels
from tallyformer.core.words import Batch, Ids, finished_words
from tallyformer.temporal.evaluator import Column, Evaluator
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.syntax import Term

Value = bool | int | Fraction
_CELLS = 1 << 22  # values held at once


class _Stretch(NamedTuple):
    ids: Ids
    lengths: NDArray[np.int64]  # of the prefix that each position ends
    start: int  # in its batch
    words: slice  # of the batch's words, those that end in it


def _stretches(program: Rules, batch: Batch, carried: int) -> Iterator[_Stretch]:
    """Yield the batch in pieces that fit in memory. Its first word follows ``carried`` symbols."""
    size = max(64, min(1 << 16, _CELLS // len(program.nodes)))
    starts = np.append(-carried, batch.ends)  # of each word, the unfinished last one included
    start = 0
    while start < len(batch.ids):
        stop = min(start + size, len(batch.ids))
        if program.looks_ahead:
            stop = int(batch.ends[np.searchsorted(batch.ends, stop)])
        first, last = np.searchsorted(batch.ends, [start, stop], side="right")
        sizes = np.diff(batch.ends[first:last], prepend=start, append=stop)
        lengths = np.arange(start + 1, stop + 1) - np.repeat(starts[first : last + 1], sizes)
        yield _Stretch(batch.ids[start:stop], lengths, start, slice(first, last))
        start = stop


def decide(program: Rules, batches: Iterable[Batch]) -> Iterator[list[bool]]:
    """Yield, for each batch of a stream, the verdicts on the words that end in it."""
    evaluator = Evaluator(program)
    on_empty = evaluator.on_empty_word()
    rules = [*(program.next or {}).values()]
    # A row for each symbol of a language model, and one for all others, which it never allows.
    allowed_first = np.array([on_empty[rule][0] for rule in rules] + [False])
    allowed = allowed_first[:, None]  # [symbol, position]

    def accepted_prefixes(ids: Ids, lengths: NDArray[np.int64]) -> Column:
        nonlocal allowed
        values = evaluator.read(ids, lengths)
        if program.next is None:
            return values[program.formula]
        allowed_after = [values[rule] for rule in rules] + [np.zeros(len(ids), bool)]
        allowed = np.hstack([allowed[:, -1:], np.array(allowed_after)])
        was_allowed = np.where(lengths == 1, allowed_first[ids], allowed[ids, np.arange(len(ids))])
        faultless: Column = evaluator.count("faults", ~was_allowed) == 0
        return values[program.formula] & faultless

    carried, latest = 0, False  # the length of the unfinished word, and the verdict on it so far
    for batch in finished_words(batches) if program.looks_ahead else batches:
        verdicts = np.full(len(batch.ends), latest)
        for ids, lengths, start, words in _stretches(program, batch, carried):
            accepted = accepted_prefixes(ids, lengths)
            verdicts[words], latest = accepted[batch.ends[words] - start - 1], accepted[-1]
        verdicts[np.diff(batch.ends, prepend=-carried) == 0] = on_empty[program.formula][0]
        carried = len(batch.ids) - (batch.ends[-1] if len(batch.ends) else -carried)
        yield verdicts.tolist()


def answers(program: Rules, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
    """Yield, for each word, the answer after each of its prefixes, the empty one first."""
    evaluator = Evaluator(program)
    on_empty = _answers(program, evaluator.on_empty_word())
    for batch in finished_words(batches):
        if program.looks_ahead:  # a prefix is a word of its own, with other values throughout
            for ids, _ in batch.pieces():
                prefixes = (Batch(ids[:n], np.array([n])) for n in range(len(ids) + 1))
                yield [*chain.from_iterable(decide(program, prefixes))]
            continue
        stretches = _stretches(program, batch, 0)
        rows = (_answers(program, evaluator.read(each.ids, each.lengths)) for each in stretches)
        remaining = chain.from_iterable(rows)
        for length in np.diff(batch.ends, prepend=0).tolist():
            yield [*on_empty, *islice(remaining, length)]


def _answers(program: Rules, values: Mapping[Node, Column]) -> list[Answer]:
    if program.outputs is not None:
        labels, rules = zip(*program.output_lines, strict=True)
        return first_labels(labels, np.array([values[rule] for rule in rules]).T)
    if program.next is not None:
        allowed = [values[rule] for rule in (*program.next.values(), program.formula)]
        return [*allowed_next(program.alphabet.symbols, np.array(allowed).T)]
    return list(values[program.formula].tolist())


def table(program: Rules, ids: Ids, nodes: Iterable[Node]) -> list[list[Value]]:
    """Return, for each of these nodes of the program, its value at each position of the word."""
    if not len(ids):
        return [[] for _ in nodes]
    evaluator = Evaluator(program)
    values = evaluator.read(ids, np.arange(1, len(ids) + 1))
    rows = []
    for node in nodes:
        row = values[node].tolist()
        if isinstance(node, Term) and node.unit in ("fraction", "average"):
            lengths = range(1, len(ids) + 1) if node.unit == "average" else [1] * len(ids)
            row = [
                Fraction(x, evaluator.denominator * n) for x, n in zip(row, lengths, strict=True)
            ]
        rows.append(row)
    return rows

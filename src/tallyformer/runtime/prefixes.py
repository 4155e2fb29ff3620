"""A model's answer after every prefix of a word, read from its logits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import assert_never

import numpy as np

from tallyformer.core.answers import Answer, allowed_next, first_labels
from tallyformer.core.budget import check_deadline
from tallyformer.core.words import Batch, Ids, Truths, whole_words
from tallyformer.runtime.reading import Runtime
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Greedy,
    Labels,
    NextSymbol,
    Threshold,
    Verdict,
)


class PrefixReader:
    def __init__(self, acceptor: Acceptor) -> None:
        model = acceptor.transformer
        self.acceptor = acceptor
        logits = [(len(model.blocks) + 1, k) for k in range(len(model.unembedding.weight))]
        self.runtime = Runtime(acceptor, logits)
        is_closed = acceptor.foreign is not None and acceptor.foreign.closing is not None
        self.in_one_pass = model.reads_from_the_left and not is_closed
        """Whether the logits at a place are those of the prefix that ends there."""

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        return (self._read(self._logits(ids)) for ids in whole_words(batches))

    def allowed(self, rows: Ids) -> Truths:
        return self._allowed(np.array([self._logits(ids) for ids in rows]))

    def _allowed(self, logits: Array) -> Truths:
        acceptor, rule = self.acceptor, self.acceptor.rule
        assert isinstance(rule, NextSymbol | Threshold | Greedy)
        own = acceptor.foreign.symbols if acceptor.foreign else range(acceptor.alphabet.other)
        return dense.allowed(rule, logits)[..., [*own, rule.end]]

    def _logits(self, ids: Ids) -> Array:
        """Return a row for each prefix. A model that cannot read the empty one has zeros for it."""
        check_deadline()
        apart = range(self.acceptor.bos is None) if self.in_one_pass else range(len(ids) + 1)
        rule = self.acceptor.rule
        read = slice(1) if isinstance(rule, Verdict) and rule.place == 0 else slice(-1, None)
        rows = [self.runtime.record(ids[:length])[read] for length in apart]
        rows = [row if len(row) else np.zeros((1, row.shape[1]), row.dtype) for row in rows]
        if len(rows) <= len(ids):
            rows.append(self.runtime.record(ids))
        logits = np.vstack(rows)
        dense.require_numbers(logits)
        return logits

    def _read(self, logits: Array) -> list[Answer]:
        acceptor = self.acceptor
        match rule := acceptor.rule:
            case Verdict(accept, reject):
                return list((logits[:, accept] > logits[:, reject]).tolist())
            case Labels(names, tokens):
                return first_labels(names, logits[:, tokens])
            case NextSymbol() | Threshold() | Greedy():
                return [*allowed_next(acceptor.alphabet.symbols, self._allowed(logits))]
        assert_never(rule)

"""Running a model on words: in linear time and constant memory wherever its weights allow."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Batch, Ids
from tallyformer.runtime.instructions import STATE_OUTPUTS, STATE_PLACE, Plan
from tallyformer.runtime.planner import make_plan
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Acceptor, Array, NextSymbol

Verdicts = NDArray[np.bool_]

_WORTH_A_THREAD = 5_000_000  # places times instructions
_NO_END = np.empty(0, np.int64)


class Runtime:
    """Tries three ways, fastest first: a guarded plan, an unguarded one, and the dense pass."""

    def __init__(self, acceptor: Acceptor, probes: Sequence[tuple[int, int]] = ()) -> None:
        self.acceptor, self.probes = acceptor, probes
        self.guarded = make_plan(acceptor, probes, guarded=True)

    @cached_property
    def unguarded(self) -> Plan | None:
        return make_plan(self.acceptor, self.probes, guarded=False)

    def decide(self, batches: Iterable[Batch], threads: int | None = None) -> Iterator[Verdicts]:
        """For each batch of a stream, the verdicts on the words that end in it."""
        reader = Reader(self, threads)
        return map(reader.read, batches)

    def record(self, ids: Ids) -> Array:
        """The probes' values at each place of a word, [places, probes]."""
        from tallyformer.runtime import machine

        tokens = self.acceptor.tokens(ids)
        plan = self.guarded
        while plan is not None:
            record = np.empty((len(tokens), len(plan.outputs)), plan.numbers.dtype)
            state, ends = np.zeros(plan.state_size), np.array([len(ids)])
            if machine.run(plan, ids, ends, state, np.empty(1, bool), record):
                return record[:, : len(self.probes)]
            plan = self.unguarded
        residuals = dense.forward(self.acceptor.transformer, tokens).residuals
        return np.array([residuals[layer][:, k] for layer, k in self.probes]).T


class Reader:
    """One pass over a stream of words."""

    def __init__(self, runtime: Runtime, threads: int | None = None) -> None:
        self.runtime, self.threads = runtime, threads
        self._use(runtime.guarded)
        self.unfinished = np.empty(0, np.int32)  # the dense pass needs whole words

    def _use(self, plan: Plan | None) -> None:
        self.plan = plan
        self.state = np.zeros(plan.state_size if plan else 0)

    def read(self, batch: Batch) -> Verdicts:
        while self.plan is not None:
            mid_word = self.state[STATE_PLACE] > 0
            if (verdicts := self._spread(self.plan, batch)) is not None:
                return verdicts
            if mid_word:
                raise TallyformerError(
                    "partway through a word, the activations outgrew the constant that steadies "
                    "this model's norms, so it cannot be streamed; were its weights edited?"
                )
            self._use(self.runtime.unguarded)
        ids = np.concatenate([self.unfinished, batch.ids])
        *words, self.unfinished = np.split(ids, batch.ends + len(self.unfinished))
        return np.array([dense.accepts(self.runtime.acceptor, word) for word in words], bool)

    def next_logits(self, ids: Ids) -> Array:
        """Read on in a language model; give the logits of its symbols, its end and its reject."""
        acceptor = self.runtime.acceptor
        assert isinstance(acceptor.rule, NextSymbol)
        # With nothing to read, the empty word shows BOS, and leaves the reader at the start.
        self.read(Batch(ids, _NO_END if len(ids) else np.zeros(1, np.int64)))
        rule, symbols = acceptor.rule, range(acceptor.alphabet.other)
        if self.plan is not None:
            return self.state[STATE_OUTPUTS:][: len(self.plan.outputs)][[*symbols, -2, -1]]
        logits = dense.forward(acceptor.transformer, acceptor.tokens(self.unfinished)).logits
        return logits[-1, [*symbols, rule.end, rule.reject]]

    def _spread(self, plan: Plan, batch: Batch) -> Verdicts | None:
        """Give each thread an equal run of whole words. None if a guard fails."""
        from numba.core import config

        from tallyformer.runtime import machine

        verdicts = np.empty(len(batch.ends), bool)
        no_record = np.empty((0, 0), plan.numbers.dtype)
        work = len(batch.ids) * len(plan.code) // _WORTH_A_THREAD
        threads = min(self.threads or vars(config)["NUMBA_NUM_THREADS"], len(batch.ends), work)
        if threads < 2:
            held = machine.run(plan, batch.ids, batch.ends, self.state, verdicts, no_record)
            return verdicts if held else None

        shares = np.arange(1, threads) * len(batch.ids) // threads
        cuts = np.unique(np.searchsorted(batch.ends, shares).clip(0, len(batch.ends) - 2) + 1)
        parts = list(itertools.pairwise([0, *cuts.tolist(), len(batch.ends)]))
        states = [self.state, *(np.zeros(plan.state_size) for _ in cuts)]

        def run(part: tuple[int, int], state: Array) -> bool:
            first, last = part
            start = batch.ends[first - 1] if first else 0
            stop = batch.ends[last - 1] if last < len(batch.ends) else len(batch.ids)
            ids, ends = batch.ids[start:stop], batch.ends[first:last] - start
            return machine.run(plan, ids, ends, state, verdicts[first:last], no_record)

        with ThreadPoolExecutor(len(parts) - 1) as pool:
            others = pool.map(run, parts[1:], states[1:])
            held = run(parts[0], states[0]) and all(others)
        self.state = states[-1]
        return verdicts if held else None

"""Running a plan as machine code, which LLVM makes in memory. Nothing is cached on disk."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from tallyformer.core.words import Ids
from tallyformer.runtime.codegen import Code
from tallyformer.runtime.instructions import Plan
from tallyformer.transformer.weights import Acceptor, Array

_WORTH_OPTIMISING = 200_000  # places read; optimising takes about as long as reading so many
_TOO_LONG_TO_OPTIMISE = 2_000_000  # characters of assembly, since the time grows faster than they
_SIGNATURE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 6)

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class _Compiled(NamedTuple):
    function: Any
    owners: object  # of the machine code, and of the tables that it reads


@dataclass
class State:
    """A word in progress."""

    place: int
    sums: NDArray[np.float64]
    memory: NDArray[np.float64]
    outputs: Array  # [places recorded, outputs]
    accepted: bool = False


class Machine:
    """With ``every_place`` it reads one word, and records the outputs at each of its places."""

    def __init__(self, acceptor: Acceptor, plan: Plan, *, every_place: bool = False) -> None:
        self.plan = plan
        start = acceptor.tokens(np.empty(0, np.int32))
        self._reads_empty = bool(len(start))
        self._write = partial(
            Code, plan, int(start.sum()), has_bos=acceptor.bos is not None, every_place=every_place
        )
        self._code = self._write(vectors=False)
        self._places_read = 0
        self._compiled: dict[bool, _Compiled] = {}

    def fresh_state(self, recorded: int = 1) -> State:
        outputs = np.empty((recorded, len(self.plan.outputs)), self.plan.dtype)
        return State(0, np.zeros(self._code.sums), np.zeros(self._code.memory), outputs)

    def run(self, ids: Ids, ends: NDArray[np.int64], state: State) -> NDArray[np.bool_] | None:
        """Verdicts on the words that end here, going on from ``state``. None if a guard fails."""
        if state.place and len(ends) and ends[0] == 0:  # all of this word was read before
            first = state.accepted
            state.place, state.sums[:] = 0, 0
            rest = self.run(ids, ends[1:], state)
            return None if rest is None else np.append(first, rest)
        unfinished = len(ids) > (ends[-1] if len(ends) else 0)
        stops = np.ascontiguousarray(np.append(ends, len(ids)) if unfinished else ends, np.int64)
        verdicts = np.empty(len(stops), bool)
        if not len(stops):
            return verdicts
        ids = np.ascontiguousarray(ids, np.int32)
        arrays = ids, stops, state.sums, state.memory, verdicts, state.outputs
        run = self.function(len(ids) + len(ends))
        state.place = run(state.place, len(stops), *(array.ctypes.data for array in arrays))
        if state.place < 0:
            return None
        state.accepted = bool(verdicts[-1])
        if not unfinished:
            state.place, state.sums[:] = 0, 0
        if not self._reads_empty:
            verdicts &= np.diff(stops, prepend=0) > 0
        return verdicts[: len(ends)]

    def function(self, places: int) -> Any:
        """The code to read so many more places with: quick to make, until there is much to read."""
        self._places_read += places
        is_short = len(self._code.text) < _TOO_LONG_TO_OPTIMISE
        optimised = is_short and self._places_read >= _WORTH_OPTIMISING
        if optimised not in self._compiled:
            code = self._write(vectors=True) if optimised else self._code
            self._compiled[optimised] = _compile(code, optimised)
        return self._compiled[optimised].function


def _compile(code: Code, optimised: bool) -> _Compiled:
    """No option here lets LLVM reorder or fuse floating-point operations."""
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        features=llvm.get_host_cpu_features().flatten(), opt=2 if optimised else 0, jit=True
    )
    module = llvm.parse_assembly(code.text)  # a context of its own could be freed too early
    module.triple, module.data_layout = target.triple, str(target.target_data)
    if optimised:
        passes = llvm.create_pass_builder(
            target, llvm.create_pipeline_tuning_options(speed_level=2)
        )
        passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return _Compiled(_SIGNATURE(engine.get_function_address("run")), (engine, code))

"""Turning LLVM's assembly language into a function in memory. Nothing is cached on disk.

No option here lets LLVM reorder or fuse floating-point operations. Its passes over the assembly
are not run: they double the time to compile, and make the loops no faster.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from tallyformer.core.errors import TallyformerError

_SIGNATURE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 6)
_LONG = 30_000  # lines that LLVM takes half a second over, during which it cannot be interrupted

LOCK = llvm.ffi.lib._lock
"""Held while code is made. It is llvmlite's own, since a second lock could deadlock with that."""

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=LOCK.__enter__, after_in_parent=LOCK.__exit__, after_in_child=LOCK.__exit__
    )
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def load(text: str, tables: object, *, optimised: bool = False) -> Callable[..., int]:
    """Return the text's function `run`. It owns its machine code and the tables that it reads.

    So whoever is running the function keeps them alive, whatever becomes of any cache.
    """
    code = _compile_apart(text) if text.count("\n") > _LONG else _compile(text, optimised)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(optimised))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    function = _SIGNATURE(engine.get_function_address("run"))
    function.owned = engine, tables  # type: ignore[attr-defined]
    return function


def _target(optimised: bool) -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(features=features, opt=int(optimised), jit=True)


def _compile(text: str, optimised: bool) -> bytes:
    """Return an object file. LLVM's global context would keep every constant for ever."""
    target = _target(optimised)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        return bytes(target.emit_object(module))


def _compile_apart(text: str) -> bytes:
    """Return an object file that another process has made, since Ctrl-C can stop a process."""
    done = subprocess.run(
        [sys.executable, "-P", __file__],
        input=text.encode(),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-200:] or f"status {done.returncode}"
        raise TallyformerError(f"the process that compiles this model's loop failed: {cause}")
    return done.stdout


if __name__ == "__main__":
    sys.stdout.buffer.write(_compile(sys.stdin.buffer.read().decode(), optimised=False))

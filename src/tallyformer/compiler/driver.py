"""Compiling a program to a model."""

from __future__ import annotations

from typing import get_args

from tallyformer.compiler.exact.construction import compile_exact
from tallyformer.compiler.textbook.induction import compile_textbook
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction
from tallyformer.model import Model
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula


def compile(
    program: Program | Formula,
    *,
    construction: Construction = "exact",
    dtype: DType = "float32",
    faithful: bool = False,
    bos: bool = True,
) -> Model:
    """The transformer of a program.

    ``exact`` is a Llama whose Booleans are exactly 0 and 1, with a proved length. ``textbook`` is
    the published post-norm encoder made to survive float32, and ``printed`` is that one unmended.

    ``faithful`` (exact only) stores every definition before its users read it, so that patching
    one changes the others as the logic says. ``bos=False`` (not exact) puts 1/(i + 1) in a
    position embedding in place of BOS.
    """
    for name, value, kind in (
        ("construction", construction, Construction),
        ("dtype", dtype, DType),
    ):
        if value not in get_args(kind):
            raise TallyformerError(
                f"the {name} is one of {', '.join(get_args(kind))}, not {value!r}"
            )
    if isinstance(program, str):
        raise TallyformerError("expected a program, but got text; read it with tallyformer.parse")
    program = program if isinstance(program, Program) else Program(program)
    if construction == "exact":
        if not bos:
            raise TallyformerError("the exact construction needs BOS; only textbook can do without")
        return Model(*compile_exact(program, dtype, faithful=faithful))
    if faithful:
        raise TallyformerError("only the exact construction can be faithful")
    return Model(*compile_textbook(program, dtype, bos=bos, as_printed=construction == "printed"))

"""Compiling a program to a model, as a short list of passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import get_args

from tallyformer.compiler.exact.construction import finish_exact, schedule_exact
from tallyformer.compiler.exact.writer import Writer
from tallyformer.compiler.textbook.induction import compile_textbook, schedule_textbook
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction
from tallyformer.model import Model
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula

_SCHEDULE = "The schedule: the layer of each gate, and the conjunctions that add up to it"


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
    return run_passes(program, construction, dtype, faithful, bos, lambda title, form: None)


def run_passes(
    program: Program | Formula,
    construction: Construction,
    dtype: DType,
    faithful: bool,
    bos: bool,
    observe: Callable[[str, object], object],
) -> Model:
    """`compile`, showing ``observe`` each intermediate form under a title that explains it."""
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
    if construction == "exact" and not bos:
        raise TallyformerError("the exact construction needs BOS; only textbook can do without")
    if construction != "exact" and faithful:
        raise TallyformerError("only the exact construction can be faithful")

    observe("The program", program)
    form = NormalForm(program, faithful=faithful, keyed=construction == "exact")
    observe("The normal form: numbered gates, each of which reads earlier ones", form)
    match construction:
        case "exact":
            schedule = schedule_exact(form, dtype)
            observe(_SCHEDULE, schedule)
            written = Writer(schedule, dtype)
            observe("The weights: what each dimension d holds, then heads and units u", written)
            return Model(*finish_exact(written, dtype))
        case "textbook" | "printed":
            schedule, as_printed = schedule_textbook(form), construction == "printed"
            observe(_SCHEDULE, schedule)
            return Model(*compile_textbook(schedule, dtype, bos=bos, as_printed=as_printed))

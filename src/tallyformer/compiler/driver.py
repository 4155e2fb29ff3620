"""Compiling a program to a model, as a short list of passes."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import get_args

from tallyformer.compiler.exact.construction import finish_exact, schedule_exact
from tallyformer.compiler.exact.writer import ExactWriter
from tallyformer.compiler.programs import ProgramSource, open_program
from tallyformer.compiler.textbook.induction import compile_textbook, schedule_textbook
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.limits import MAX_SMOOTH_LENGTH
from tallyformer.core.notes import Construction, Notes
from tallyformer.model import Model
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.transformer.weights import Acceptor

_SCHEDULE = "The schedule: the layer of each gate, and the conjunctions that add up to it"


def compile(
    program: ProgramSource,
    *,
    construction: Construction = "exact",
    dtype: DType = "float32",
    faithful: bool = False,
    bos: bool = True,
    length: int | None = None,
    rotate: int | None = None,
) -> Model:
    """Return the transformer of a program, or by way of `express`, of any other language.

    Args:
        program: A program or an automaton, or the name of one.
        construction: ``exact`` is a Llama whose Booleans are exactly 0 and 1, with a proved length.
            ``textbook`` is the published post-norm encoder made to survive float32, and ``printed``
            is that one unmended. ``smooth`` is a Llama with weights of ordinary size.
        dtype: The type of the weights.
        faithful: For ``exact``, store every definition before its users read it, so that patching
            one changes the others as the logic says.
        bos: For ``textbook`` and ``printed``, False puts 1/(i + 1) in a position embedding in place
            of BOS.
        length: For ``smooth``, the longest word that it is built and tested for, by default 64.
        rotate: For ``smooth``, a seed for a random basis.

    Returns:
        A `Model`, which `Model.save` writes.

    Raises:
        TallyformerError: The language has no program, or the construction or the dtype cannot hold
            it.
    """
    return run_passes(open_program(program), construction, dtype, faithful, bos, length, rotate)


def run_passes(
    program: Program,
    construction: Construction,
    dtype: DType,
    faithful: bool,
    bos: bool,
    length: int | None = None,
    rotate: int | None = None,
    observe: Callable[[str, object], object] = lambda title, form: None,
) -> Model:
    """Do `compile`, showing ``observe`` each intermediate form under a title that explains it."""
    for name, value, known in (
        ("construction", construction, get_args(Construction)),
        ("dtype", dtype, get_args(DType)),
    ):
        if value not in known:
            raise TallyformerError(f"the {name} is one of {', '.join(known)}, not {value!r}")
    if construction in ("exact", "smooth") and not bos:
        raise TallyformerError(
            f"the {construction} construction needs BOS; only textbook can do without"
        )
    if construction in ("textbook", "printed") and faithful:
        raise TallyformerError("only the exact construction can be faithful; smooth always is")
    for name, number, low, high in (
        ("length", length, 1, MAX_SMOOTH_LENGTH),
        ("rotate", rotate, 0, 2**64),
    ):
        if number is not None and construction != "smooth":
            raise TallyformerError(f"`{name}` applies only to the smooth construction")
        if number is not None and not (isinstance(number, Integral) and low <= number <= high):
            raise TallyformerError(f"`{name}` is an integer from {low} to {high:,}, not {number!r}")

    observe("The program", program)
    if construction == "smooth":
        from tallyformer.compiler.smooth.construction import compile_smooth

        return _model(program, *compile_smooth(program, dtype, int(length or 64), rotate, observe))
    form = NormalForm(program, faithful=faithful, keyed=construction == "exact")
    observe("The normal form: numbered gates, each of which reads earlier ones", form)
    match construction:
        case "exact":
            schedule = schedule_exact(form, dtype)
            observe(_SCHEDULE, schedule)
            written = ExactWriter(schedule, dtype)
            observe("The weights: what each dimension d holds, then heads and units u", written)
            return _model(program, *finish_exact(written, dtype))
        case "textbook" | "printed":
            schedule, as_printed = schedule_textbook(form), construction == "printed"
            observe(_SCHEDULE, schedule)
            built = compile_textbook(schedule, dtype, bos=bos, as_printed=as_printed)
            return _model(program, *built)


def _model(program: Program, acceptor: Acceptor, notes: Notes) -> Model:
    """Wrap the result, keeping the very nodes that it was built from.

    Its stored text may have fewer brackets.
    """
    model = Model(acceptor, notes)
    vars(model)["program"] = program
    return model

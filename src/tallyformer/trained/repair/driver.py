"""The function `repair`: it proves what it can of a model, seeks a better one, and writes that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.express.driver import express
from tallyformer.analysis.express.expression import Expression
from tallyformer.analysis.sampling.requests import checked_lengths
from tallyformer.core.budget import timed
from tallyformer.core.errors import TallyformerError, Unsupported, require_extra
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_VERIFIED_LENGTH
from tallyformer.formats.folder import storage
from tallyformer.formats.importers.conventions import Options, Reading
from tallyformer.languages.language import Language, LanguageSource, Symbols, name_of, read_language
from tallyformer.temporal.program import Program
from tallyformer.trained import pairs
from tallyformer.trained.repair.prover import Prover
from tallyformer.trained.repair.report import Repair
from tallyformer.trained.sources import AnyModel, Source
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.report import why_stopped

_FOR_THE_GIVEN = 0.1  # of the time, in which the given model's horizon is sought
_IF_NEARLY_PROVED = 0.4  # of the time, for a second try, since the model may need no change
_NEARLY = 0.25  # of the length; from less, so much more time does not get there
_FOR_EXPRESS = 3.0  # seconds


def repair(
    model: AnyModel,
    against: LanguageSource,
    output: StrPath,
    *,
    length: int | tuple[int, int],
    within: LanguageSource | None = None,
    timeout: float = 120,
    seed: int = 0,
    alphabet: Symbols = (),
    force: bool = False,
    progress: Callable[[str], object] = lambda _: None,
    **reading: Unpack[Reading],
) -> Repair:
    """Change a model's weights as little as it takes for `verify` to prove it, and write it.

    Args:
        model: Any model whose weights `verify` reads. It is never changed.
        against: The language: a program, an automaton, or the name of one.
        output: The folder to write. Nothing is written unless it is proved further, or all the way.
        length: The shortest and the longest length, which may be up to 10⁹, or one length.
        within: Only the words of this language matter.
        timeout: Seconds in all. After them, or at Ctrl-C, the best model so far is written.
        seed: It decides which words the margins are measured on.
        alphabet: More symbols than the language names.
        force: Replace a folder even if `repair` did not write it, or it was changed.
        progress: It is told a line of news at each stage.
        reading: The reading options, such as ``tokens`` and ``readout``.

    Returns:
        A `Repair`, whose `status` is ``repaired``, ``improved`` or ``unknown``.

    Raises:
        TallyformerError: The model's weights or the language cannot be read, they do not fit each
            other, or the folder may not be replaced.
    """
    meter, lengths = timed(timeout), checked_lengths(length, seed, MAX_VERIFIED_LENGTH)
    require_extra("torch", "torch", "transformers", "scipy")
    storage.require_destination(output, "a repaired model", force=force, inputs=[model, against])
    from tallyformer.trained.repair import folders
    from tallyformer.trained.repair.search import Attempt, Search

    source = Source(model, Options(**reading), lengths)
    [opened], language = pairs.paired([source], read_language(against, alphabet=alphabet), alphabet)
    limited = pairs.restriction(within, opened)
    names = source.name, name_of(against, "the language")
    try:
        subject = source.weights(opened)
        prover = Prover(subject, language, limited, lengths, seed, names)
    except (Unsupported, Undecided) as error:
        raise TallyformerError(f"this model cannot be repaired, since {error}") from None
    parameters, write = folders.stored(source, subject)

    progress("finding the model's horizon")
    before = prover(parameters.model, meter.share(_FOR_THE_GIVEN * timeout))
    is_near = _NEARLY * lengths[-1] <= (before.proved_to or 0) < lengths[-1]
    if is_near and before.timed_out is not None and before.fails_at is None:
        again = prover(parameters.model, meter.share(_IF_NEARLY_PROVED * timeout))
        furthest = max(again, before, key=lambda each: each.proved_to or 0)
        before = replace(furthest, was_interrupted=again.was_interrupted)
    search = Search(prover, Attempt(parameters, before), progress)
    notes, was_interrupted = list[str](), before.was_interrupted
    try:
        if before.proved_to != lengths[-1] and not was_interrupted:
            fitting = _program_that_fits(subject, language)
            if fitting is not None and fitting.status == "inexpressible":
                notes.append(_without_program(subject, fitting.reason))
            given = language if isinstance(language, Program) else None
            search.run(meter, fitting.program if fitting and fitting.listing() else given)
    except KeyboardInterrupt:
        was_interrupted = True
    best, after = search.best
    change, shares = best.change_from(parameters)
    if not change:  # the model given may have been proved further, only by having more time
        before = after
    is_right = after.proved_to == lengths[-1]
    is_late = not is_right and (meter.spent or after.timed_out is not None)
    notes += why_stopped(timeout if is_late else None, was_interrupted)
    result = Repair(
        output=str(output) if is_right or change else None,
        longest=lengths[-1],
        before=before,
        after=after,
        change=change,
        shares=shares,
        replaced=best.replaced,
        notes=(*notes, *after.remarks),
    )
    if result.output is not None:
        write(best, output, str(result), force)
    return result


def _program_that_fits(model: OfWeights, language: Language) -> Expression | None:
    """Return what `express` says of a program as deep as the model. A tagger has its own."""
    if language.kind == "tagger":
        return None
    return express(
        language,
        plain=model.model.is_position_free,
        next=model.predicts,
        end_token=model.conventions.is_closed,
        depth=len(model.model.blocks),
        timeout=_FOR_EXPRESS,
    )


def _without_program(model: OfWeights, reason: str) -> str:
    depth = len(model.model.blocks)
    kind = "with counts alone " if model.model.is_position_free else ""
    return (
        f"the language has no program {kind}of depth {depth} or less, so no repair of this model "
        f"can be expected to hold at every length:\n{reason}"
    )

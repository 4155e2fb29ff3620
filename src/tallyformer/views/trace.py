"""`trace`, and its results, which print as a table and show as a page."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tallyformer.compiler.sources import ModelSource, open_model
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.limits import MAX_PAGE_SYMBOLS
from tallyformer.core.words import Word
from tallyformer.languages.language import LanguageSource, name_of, read_language
from tallyformer.model import Model
from tallyformer.temporal.semantics import table
from tallyformer.transformer.weights import Labels
from tallyformer.views.logits import LogitTable
from tallyformer.views.spelling import shown
from tallyformer.views.values import ValueTable

if TYPE_CHECKING:
    from tallyformer.views.formulas import FormulaTrace


class _Shown:
    def html(self) -> str:
        """Return one page that needs no other file and no network."""
        from tallyformer.views import page

        assert isinstance(self, ValueTable | LogitTable)
        return page.of_values(self) if isinstance(self, ValueTable) else page.of_logits(self)

    def _repr_html_(self) -> str:
        from tallyformer.pages.rendering import framed

        return framed(self.html())


class Trace(ValueTable, _Shown):
    """One word through a program and its model, side by side."""


class LogitTrace(LogitTable, _Shown):
    """One word through a model that has no program."""


def trace(
    source: ModelSource | Callable[..., Any],
    word: Word,
    *,
    against: LanguageSource | None = None,
    **options: Any,
) -> Trace | LogitTrace | FormulaTrace:
    """Return every definition at every position of a word, by the logic and by the weights.

    Args:
        source: A program, a `Model`, a model's folder, a PyTorch module, or a `.fo` file. A model
            that has no program shows its logits instead, and where its heads look.
        word: Text, or a list of symbols.
        against: What the model should do. The trace then shows its logits, and its first error.
        options: Those of `compile` for a program, and the reading options for a model.

    Returns:
        A table that prints as text, and shows as a page in Jupyter or through ``html()``.

    Raises:
        TallyformerError: The word has a symbol that the model lacks, or the model cannot be read.
    """
    if against is not None:
        return _of_live(source, word, options, against)
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith(".fo"):
        from tallyformer.views.formulas import trace_formula

        return trace_formula(str(source), word, options)
    if callable(source) or (isinstance(source, Model) and options.get("first_place")):
        return _of_live(source, word, options)
    model = open_model(source, **options)
    if model.notes is None:
        return _of_logits(model, word)
    program = model.program
    rows = {**program.definitions, **program.answering_lines}
    values = table(program, program.alphabet.encode(word), rows.values())
    words = [model.alphabet.encode_one(word)]  # read below with no second warning of its length
    return Trace(
        model,
        model.alphabet.split(word),
        dict(zip(rows, values, strict=True)),
        model.activations(word),
        program.accepts(word) if program.outputs is None else None,
        bool(next(model._runtime.decide(words))[0]) if program.outputs is None else None,
        program.prefixes(word),
        next(model._prefix_reader.answers(words)),
    )


def _of_live(
    model: Any, word: Word, options: dict[str, Any], against: LanguageSource | None = None
) -> LogitTrace:
    from tallyformer.formats.importers.conventions import Options
    from tallyformer.trained.comparison import first_error
    from tallyformer.trained.pairs import paired
    from tallyformer.trained.sources import Source

    if any([options.pop("construction", None), options.pop("dtype", None)]):
        raise TallyformerError("--construction and --dtype apply to a program, not to a model")
    source = Source(model, Options(**options), range(len(word) + 1))
    if against is None:
        subject, language = source.open(None), None
    else:
        [subject], language = paired([source], read_language(against), ())
    try:
        weights = source.weights(subject)
    except Unsupported as error:
        raise Unsupported(f"`trace` needs a model's weights, but {error}") from None
    table = _of_logits(Model(weights.conventions.acceptor(weights.model)), word, weights.provenance)
    if language is None:
        return table
    found = first_error(weights, language, weights.alphabet.encode(word))
    return replace(table, language=name_of(against, "the language"), error=found)


def _of_logits(model: Model, word: Word, provenance: str | None = None) -> LogitTrace:
    acceptor, symbols = model.acceptor, model.alphabet.split(word)
    if len(symbols) > MAX_PAGE_SYMBOLS:
        raise TallyformerError(
            f"a trace without a program takes up to {MAX_PAGE_SYMBOLS:,} symbols"
        )
    accepts = None if isinstance(acceptor.rule, Labels) else model.accepts(word)
    result = model.forward(word)
    places = [shown(symbol) for symbol in symbols]
    if acceptor.bos is not None:
        places.insert(0, "<s>")
    places += ["<sep>"] * (len(result.logits) - len(places))
    return LogitTrace(model, symbols, places, result.residuals, result.logits, accepts, provenance)

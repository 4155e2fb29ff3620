"""A model set against a language: the two over one alphabet, as every command compares them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tallyformer.analysis.prove.proving import joint_alphabet
from tallyformer.analysis.sampling.requests import require_symbols
from tallyformer.analysis.sampling.tasks import Task
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import quote
from tallyformer.languages.language import (
    Language,
    LanguageSource,
    Symbols,
    read_language,
    split_symbols,
)
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import FALSE
from tallyformer.trained.sources import Source
from tallyformer.trained.subjects import Subject

_Task = TypeVar("_Task", bound=Task)


def paired(
    sources: Sequence[Source], language: _Task, alphabet: Symbols
) -> tuple[list[Subject], _Task | Program]:
    """Return the models and the task, all over the same symbols.

    A program with no `alphabet` line gets the symbols of ``alphabet``, or else those of the first
    model. If that model reads any symbol too, one more stands for all that neither names.
    """
    task: _Task | Program = language
    if isinstance(language, Program) and not language.alphabet.closed:
        more = split_symbols(alphabet)
        if not more:
            first = sources[0].open(language.alphabet.symbols)
            more = first.unused
            if first.reads_any_symbol:
                _, other = joint_alphabet([language], more)
                more = (*more, str(other))
        task = closed(language, more)
    require_symbols(task)
    subjects = [source.open(task.alphabet.symbols) for source in sources]
    for subject in subjects:
        if subject.alphabet != task.alphabet:
            raise TallyformerError(
                f"the language has no symbol {quote(subject.alphabet.symbols[-1])} to end a "
                "prompt; say which does with --separator"
            )
    return subjects, task


def restriction(within: LanguageSource | None, subject: Subject) -> Language | None:
    """Return the language of ``--within``, which may use all the model's symbols."""
    if within is None:
        return None
    language = read_language(within, alphabet=subject.alphabet.symbols)
    if language.kind == "tagger":
        raise TallyformerError("--within takes a language, and `output` lines give only labels")
    if isinstance(language, Program) and not language.alphabet.closed:
        return closed(language, subject.alphabet.symbols)
    return language


def closed(program: Program, more: Sequence[str]) -> Program:
    """Return a program without an `alphabet` line as one over its symbols and these others."""
    symbols = dict.fromkeys([*program.alphabet.symbols, *more])
    if program.outputs is not None:
        return Program(alphabet=symbols, definitions=program.nodes, outputs=program.output_lines)
    rules = program.next and {symbol: program.next.get(symbol, FALSE) for symbol in symbols}
    return Program(program.formula, alphabet=symbols, definitions=program.nodes, next=rules)

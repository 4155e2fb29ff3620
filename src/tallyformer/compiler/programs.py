"""The program to compile, from any of the ways in which a user may name a language."""

from __future__ import annotations

from tallyformer.core.errors import TallyformerError
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import LanguageSource, more_symbols, read_language
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula

ProgramSource = LanguageSource | Formula


def open_program(source: ProgramSource, alphabet: str | None = None) -> Program:
    """Return the program. That of an expression or an automaton is the one that `express` finds."""
    if isinstance(source, Formula):
        return Program(source)
    if isinstance(source, str) and ("#[" in source or "\n" in source) and ":" not in source[:6]:
        raise TallyformerError(
            "expected a file's name, but got text; read it with tallyformer.parse"
        )
    language = read_language(source, alphabet=more_symbols(alphabet, source))
    if not isinstance(language, Automaton):
        return language
    from tallyformer.analysis.express.driver import program_for

    return program_for(language)

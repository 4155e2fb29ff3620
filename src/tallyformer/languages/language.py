"""A language is a program or an automaton. Both have an `alphabet`, `accepts` and `evaluate`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tallyformer import examples
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath, read_bytes, read_text
from tallyformer.core.manifest import MANIFEST, has_manifest, read_manifest
from tallyformer.core.tables import is_table, recognise_table
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.regex import Regex
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse, read_program

Language = Program | Automaton
LanguageSource = Language | StrPath
Symbols = str | Iterable[str]
"""The symbols of ``--alphabet``: with spaces between them, or with none if each is a character."""

REGEX_PREFIX = "regex:"
_AUTOMATON_FILES = (".att", ".dot", ".gv", ".jff", ".fa")
_OTHER_TABLES = (".txt", ".train", ".test", ".dat", ".data")  # as published tables are named
_NO_PROGRAMS = {  # by suffix or by name
    ".fo": "this command takes a program, not a first-order formula",
    ".py": "no Python file is run; in Python, give the function itself as the language",
    **dict.fromkeys(["main.tok", "labels.txt"], "this is one file of a data set; give its folder"),
}


def read_language(source: LanguageSource, *, alphabet: Symbols = ()) -> Language:
    """Return the language that ``source`` names.

    Args:
        source: A program file, ``examples:NAME``, a compiled model's folder, ``regex:R``, or an
            automaton in a ``.att``, ``.dot``, ``.gv``, ``.jff`` or ``.fa`` file.
        alphabet: More symbols than an expression or an automaton names.

    Returns:
        A `Program`, or an automaton.

    Raises:
        TallyformerError: It cannot be read. The message gives the place and the cause.
    """
    if isinstance(source, Program | Automaton):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TallyformerError(
            f"expected a program or an automaton, or the name of one, not a {type(source).__name__}"
        )
    name = str(source)
    if names_data(name):
        raise TallyformerError(
            f"{name}: this is a data set, and a language is needed here; `learn` finds one"
        )
    if not names_automaton(name):
        return _read_program(source)
    read = _read_expression if name.startswith(REGEX_PREFIX) else _read_automaton
    automaton = read(name, split_symbols(alphabet))
    if not automaton.alphabet.symbols:
        raise TallyformerError(f"{name}: this names no symbol; give some with --alphabet")
    return automaton.minimal()


def _read_program(source: StrPath) -> Program:
    """Return the program in a file or a compiled model's folder, or say what to give instead."""
    name, path = str(source), Path(source)
    if advice := _NO_PROGRAMS.get(path.suffix.lower()) or _NO_PROGRAMS.get(path.name):
        raise TallyformerError(f"{name}: {advice}")
    if os.path.isdir(name):  # noqa: PTH112, as in `names_data`
        return _stored_program(path)
    try:
        return read_program(source)
    except TallyformerError as error:
        if path.suffix or name == "-" or name.startswith(examples.PREFIX) or os.path.lexists(name):
            raise
        spellings = "an expression is regex:R, and a packaged program examples:NAME"
        raise TallyformerError(f"{error}; {spellings}") from None


def _read_expression(name: str, more: tuple[str, ...]) -> Automaton:
    regex = Regex(name.removeprefix(REGEX_PREFIX), Alphabet(more, closed=False))
    if not more:
        regex.require_other_symbols()
    return regex.automaton(sorted({*regex.symbols, *more}))


def _read_automaton(name: str, more: tuple[str, ...]) -> Automaton:
    """Read a file by its ending. Its reader is imported only now, so that `eval` starts at once."""
    match name.lower().rpartition(".")[2]:
        case "att":
            from tallyformer.languages.att import parse_att

            return parse_att(read_text(name), name, more)
        case "jff":
            from tallyformer.languages.jflap import parse_jflap

            return parse_jflap(read_bytes(name), name, more)
        case "fa":
            from tallyformer.languages.fado import parse_fado

            return parse_fado(read_text(name), name, more)
        case _:
            from tallyformer.languages.dot import parse_dot

            return parse_dot(read_text(name), name, more)


def name_of(source: object, default: str) -> str:
    """Return what a message calls something that a user gave, by its name or as an object."""
    return str(source) if isinstance(source, str | os.PathLike) else default


def names_automaton(source: str) -> bool:
    """Return whether this is the spelling of an expression or of an automaton's file."""
    if source.startswith(REGEX_PREFIX):
        return True
    return source.lower().endswith(_AUTOMATON_FILES) and not Path(source).is_dir()


def names_data(source: str) -> bool:
    """Return whether this is the name of a table, or of a folder of labelled words."""
    if source.startswith(REGEX_PREFIX):
        return False
    if os.path.isdir(source):  # noqa: PTH112, since `Path` raises an error for a very long name
        return (Path(source) / "main.tok").exists() and not has_manifest(Path(source))
    if source.lower().endswith(_OTHER_TABLES) and os.path.isfile(source):  # noqa: PTH113
        text = read_text(source)
        return recognise_table(text, source, (), lambda _: False, whole=True) is not None
    return is_table(source)


def more_symbols(alphabet: str | None, *sources: object) -> str:
    """Return the value of --alphabet, which must apply to one of these languages."""
    if alphabet is not None and not any(names_automaton(str(source)) for source in sources):
        raise TallyformerError(
            "--alphabet applies to regex:R and automata; a program has an `alphabet` line"
        )
    return alphabet or ""


def split_symbols(symbols: Symbols) -> tuple[str, ...]:
    if isinstance(symbols, str):
        symbols = symbols.split() if any(c.isspace() for c in symbols) else list(symbols)
    return Alphabet(tuple(symbols)).symbols


def _stored_program(folder: Path) -> Program:
    if not has_manifest(folder):
        raise TallyformerError(
            f"{folder}: this folder is not a compiled model, so it stores no program: it has no "
            f"{MANIFEST}"
        )
    if not isinstance(source := read_manifest(folder).get("source"), str):
        raise TallyformerError(f"{folder}: this model was not compiled, so it stores no program")
    return parse(source, name=str(folder / MANIFEST))

"""A *task* is what a model should do: a language, a Python function, or a data set."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.dataset import Dataset
from tallyformer.core.errors import TallyformerError
from tallyformer.languages.function import Drawer, Function
from tallyformer.languages.language import (
    Language,
    LanguageSource,
    Symbols,
    names_data,
    read_language,
    split_symbols,
)
from tallyformer.languages.table import Data, Table, following_in, read_words

Task = Language | Function | Table
TaskSource = LanguageSource | Callable[[str], Any] | Data


def read_task(source: TaskSource, alphabet: Symbols = (), members: Drawer | None = None) -> Task:
    """Return the task that a user gave. ``members`` draws the members of a function."""
    if callable(source):
        return Function(source, split_symbols(alphabet), members)
    if members is not None:
        raise TallyformerError("members= applies only where the language is a function")
    if isinstance(source, Dataset):
        table = _of_sample(source, split_symbols(alphabet))
    elif isinstance(source, str | os.PathLike):
        if not names_data(str(source)):
            return read_language(source, alphabet=alphabet)
        table = read_words(source, split_symbols(alphabet), following_in(Path(source)))
    elif isinstance(source, Iterable):
        table = read_words(source, split_symbols(alphabet))
    else:
        return read_language(source, alphabet=alphabet)
    table.require_consistent()
    return table


def length_of(task: Task, length: int | tuple[int, int] | None) -> int | tuple[int, int]:
    """Return the lengths that were asked for, or else those of a data set's words."""
    if length is not None:
        return length
    if not isinstance(task, Table):
        raise TallyformerError("say which lengths to ask about, with --length LO:HI")
    return min(map(len, task.words)), max(map(len, task.words))


def _of_sample(data: Dataset, more: tuple[str, ...]) -> Table:
    """Return the same table as the data set's folder would give."""
    symbols = (*data.program.alphabet.symbols, *more)
    if data.program.kind == "tagger":
        return read_words(zip(data.words, (x[1:] for x in data.outputs()), strict=True), symbols)
    following = []
    with suppress(Undecided):
        following = list(data.next_symbols())
    return read_words(data, symbols, following)

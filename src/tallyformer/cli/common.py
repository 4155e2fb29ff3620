"""Arguments and output that several commands share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import tallyformer
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction

if TYPE_CHECKING:
    from tallyformer.model import Model
    from tallyformer.temporal.program import Program

source_argument = click.argument("source", metavar="PROGRAM_OR_DIR")
words_argument = click.argument("words", metavar="[WORD]...", nargs=-1)
input_option = click.option(
    "--input", metavar="FILE", help="A file with a word a line; - is standard input."
)
construction_option = click.option(
    "--construction",
    type=click.Choice(get_args(Construction)),
    help="How to compile the program.  [default: exact]",
)
dtype_option = click.option(
    "--dtype", type=click.Choice(get_args(DType)), help="Of the weights.  [default: float32]"
)


def open_program(source: str) -> Program:
    if source.endswith(".fo"):
        raise TallyformerError(f"{source}: this command takes a program, not a first-order formula")
    return tallyformer.read_program(source)


def open_model(source: str, **options: Any) -> Model:
    """Load a folder, or compile a program with those options that were given."""
    given = {name: value for name, value in options.items() if value is not None}
    if not Path(source).is_dir():
        return tallyformer.compile(open_program(source), **given)
    if given:
        raise TallyformerError(f"{source} is compiled already, so --{min(given)} does not apply")
    return tallyformer.load(source)


def require_words(words: Sequence[str], file: str | None) -> Sequence[str]:
    if not words and file is None:
        raise TallyformerError('give some words, or --input FILE; "" is the empty word')
    return words


def print_verdicts(groups: Iterable[Iterable[bool]]) -> None:
    for verdicts in groups:
        sys.stdout.write("".join(["accept\n" if verdict else "reject\n" for verdict in verdicts]))
        sys.stdout.flush()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, on a terminal only. Call what it yields with the amount done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    with bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)

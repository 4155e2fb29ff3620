"""Arguments and output that several commands share."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

import click

from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction

source_argument = click.argument("source", metavar="PROGRAM_OR_DIR")
words_argument = click.argument("words", metavar="[WORD]...", nargs=-1)
input_option = click.option(
    "--input",
    metavar="FILE",
    help="A file with a word a line, or a .csv, .tsv or .jsonl table; - is standard input.",
)
construction_option = click.option(
    "--construction",
    type=click.Choice(get_args(Construction)),
    help="How to compile the program.  [default: exact]",
)
dtype_option = click.option(
    "--dtype", type=click.Choice(get_args(DType)), help="Of the weights.  [default: float32]"
)


def require_words(words: Sequence[str], file: str | None) -> Sequence[str]:
    if not words and file is None:
        raise TallyformerError('give some words, or --input FILE; "" is the empty word')
    return words


def print_verdicts(groups: Iterable[Iterable[bool]]) -> None:
    for verdicts in groups:
        sys.stdout.write("".join(["accept\n" if verdict else "reject\n" for verdict in verdicts]))
        sys.stdout.flush()


class Accuracy:
    """Compares verdicts with the labels of a table, which its reader puts in `labels`."""

    def __init__(self) -> None:
        self.labels: deque[bool | None] = deque()
        self.right = self.labelled = 0

    def counting(self, groups: Iterable[Sequence[bool]]) -> Iterator[Sequence[bool]]:
        """Pass the verdicts on, and after the last report the accuracy, if any had a label."""
        for verdicts in groups:
            for verdict in verdicts if self.labels else ():
                if (label := self.labels.popleft()) is not None:
                    self.labelled += 1
                    self.right += verdict == label
            yield verdicts
        if self.labelled:
            hundredths = 10_000 * self.right // self.labelled  # rounded down: 100% means all
            counts = f"{self.right:,} of {self.labelled:,} labelled words"
            print(f"accuracy: {hundredths / 100:g}% ({counts})", file=sys.stderr)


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

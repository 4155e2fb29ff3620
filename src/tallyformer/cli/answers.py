"""What `eval` and `run` print: a line for each word."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import click

from tallyformer.core.answers import Answer, Next
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Batch

prefixes_option = click.option(
    "--prefixes",
    is_flag=True,
    help="Give the verdict, the next symbols or the label after each prefix, the empty one first.",
)
json_lines_option = click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON value on each line."
)

_VERDICTS = {False: ("reject\n", "accept\n"), True: ("false\n", "true\n")}  # as text, as JSON


@dataclass(frozen=True)
class Answerer:
    """A language or a model."""

    alphabet: Alphabet
    verdicts: Callable[[Iterable[Batch]], Iterable[Sequence[bool]]] | None
    """For each batch. A tagger has none."""
    answers: Callable[[Iterable[Batch]], Iterable[list[Answer]]]
    """For each word, by prefix."""

    def report(
        self, words: Sequence[str], file: str | None, *, prefixes: bool, as_json: bool
    ) -> None:
        if not words and file is None:
            raise TallyformerError('give some words, or --input FILE; "" is the empty word')
        accuracy = _Accuracy()
        streams: list[Iterable[Batch]] = [[self.alphabet.encode_batch(words)]]
        if file is not None:
            scored = self.verdicts is not None and not prefixes
            streams.append(self.alphabet.read(file, accuracy.labels if scored else None))
        for stream in streams:
            if self.verdicts is not None and not prefixes:
                for verdicts in accuracy.counting(self.verdicts(stream)):
                    _write("".join([_VERDICTS[as_json][verdict] for verdict in verdicts]))
                continue
            for answers in self.answers(stream):
                shown = answers if prefixes else answers[-1]
                _write((as_json_text(shown) if as_json else _text(shown)) + "\n")


def as_data(shown: Answer | list[Answer]) -> object:
    if isinstance(shown, list):
        return list(map(as_data, shown))
    return shown.as_json() if isinstance(shown, Next) else shown


def as_json_text(shown: Answer | list[Answer]) -> str:
    return json.dumps(as_data(shown), ensure_ascii=False, separators=(",", ":"))


def _text(shown: Answer | list[Answer]) -> str:
    match shown:
        case list():
            return " ".join(map(_text, shown))
        case bool():
            return "accept" if shown else "reject"
        case Next(symbols, end):
            return "{" + " ".join([*symbols, *["</s>"] * end]) + "}"
        case str():
            return shown


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class _Accuracy:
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

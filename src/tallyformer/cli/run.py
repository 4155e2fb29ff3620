from __future__ import annotations

from collections.abc import Iterable, Iterator

import click

from tallyformer.cli.answers import Answerer, json_lines_option, prefixes_option
from tallyformer.cli.common import (
    construction_option,
    dtype_option,
    input_option,
    source_argument,
    words_argument,
)
from tallyformer.cli.foreign import reading_options
from tallyformer.cli.sources import alphabet_option, open_model
from tallyformer.core.words import Batch
from tallyformer.transformer.weights import Labels


@click.command()
@source_argument
@words_argument
@input_option
@prefixes_option
@json_lines_option
@construction_option
@dtype_option
@alphabet_option
@reading_options
def run(
    source: str,
    words: tuple[str, ...],
    input: str | None,
    prefixes: bool,
    as_json: bool,
    construction: str | None,
    dtype: str | None,
    alphabet: str | None,
    **reading: object,
) -> None:
    """Decide words by a transformer's forward pass."""
    model = open_model(source, alphabet, construction=construction, dtype=dtype, **reading)

    def verdicts(batches: Iterable[Batch]) -> Iterator[list[bool]]:
        return (each.tolist() for each in model._decide(batches, None))

    is_tagger = isinstance(model.acceptor.rule, Labels)
    answerer = Answerer(model.alphabet, None if is_tagger else verdicts, model._answers)
    answerer.report(words, input, prefixes=prefixes, as_json=as_json)

from __future__ import annotations

import click

from tallyformer.cli.common import (
    Accuracy,
    construction_option,
    dtype_option,
    input_option,
    print_verdicts,
    require_words,
    source_argument,
    words_argument,
)
from tallyformer.cli.foreign import reading_options
from tallyformer.cli.sources import alphabet_option, open_model


@click.command()
@source_argument
@words_argument
@input_option
@construction_option
@dtype_option
@alphabet_option
@reading_options
def run(
    source: str,
    words: tuple[str, ...],
    input: str | None,
    construction: str | None,
    dtype: str | None,
    alphabet: str | None,
    **reading: object,
) -> None:
    """Decide words by a transformer's forward pass."""
    model = open_model(source, alphabet, construction=construction, dtype=dtype, **reading)
    print_verdicts([model.accepts_batch(require_words(words, input)).tolist()])
    if input is not None:
        accuracy = Accuracy()
        arrays = model.accepts_file(input, labels=accuracy.labels)
        print_verdicts(accuracy.counting(verdicts.tolist() for verdicts in arrays))

from __future__ import annotations

import warnings

import click

from tallyformer.cli.common import (
    construction_option,
    dtype_option,
    input_option,
    print_verdicts,
    require_words,
    source_argument,
    words_argument,
)
from tallyformer.cli.sources import open_model
from tallyformer.core.errors import TallyformerWarning


@click.command()
@source_argument
@words_argument
@input_option
@construction_option
@dtype_option
def run(
    source: str,
    words: tuple[str, ...],
    input: str | None,
    construction: str | None,
    dtype: str | None,
) -> None:
    """Decide words by a transformer's forward pass."""
    model = open_model(source, construction=construction, dtype=dtype)
    print_verdicts([model.accepts_batch(require_words(words, input)).tolist()])
    if input is not None:
        print_verdicts(verdicts.tolist() for verdicts in model.accepts_file(input))
    if model.notes is not None and model.guarantee.runtime is None:
        message = f"no length is proved for this model: {model.notes.why_unproved}"
        warnings.warn(message, TallyformerWarning, stacklevel=1)

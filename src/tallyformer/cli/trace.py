from __future__ import annotations

import shutil

import click

from tallyformer.cli.common import construction_option, dtype_option, source_argument
from tallyformer.cli.foreign import reading_options
from tallyformer.cli.reports import json_option, print_json
from tallyformer.cli.sources import alphabet_option, open_model
from tallyformer.core.files import replacing


@click.command()
@source_argument
@click.argument("word")
@click.option("--html", metavar="FILE", help="Write a page that works offline, instead of a table.")
@construction_option
@dtype_option
@alphabet_option
@reading_options
@json_option
def trace(
    source: str,
    word: str,
    html: str | None,
    construction: str | None,
    dtype: str | None,
    alphabet: str | None,
    as_json: bool,
    **reading: object,
) -> None:
    """Show every definition at every position, beside the activations."""
    if source.lower().endswith(".fo"):
        from tallyformer.cli.formulas import trace_formula

        others = {"html": html, "construction": construction, "dtype": dtype, "alphabet": alphabet}
        columns = shutil.get_terminal_size().columns
        print(trace_formula(source, word, columns, others | reading, as_json))
        return
    from tallyformer.views import trace as tracing

    result = tracing.trace(
        open_model(source, alphabet, construction=construction, dtype=dtype, **reading), word
    )
    if html is not None:
        with replacing(html) as fresh:
            fresh.write_text(result.html(), encoding="utf-8", errors="backslashreplace")
    if as_json:
        print_json({**result.as_json(), "html": html})
    elif html is None:
        print(result.table(shutil.get_terminal_size((100, 24)).columns))
    else:
        print(f"wrote {html}\n{result.conclusion}")

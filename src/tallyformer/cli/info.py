from __future__ import annotations

import json

import click

from tallyformer.cli.common import source_argument
from tallyformer.cli.foreign import reading_options
from tallyformer.cli.sources import alphabet_option, open_model


@click.command()
@source_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@alphabet_option
@reading_options
def info(source: str, as_json: bool, alphabet: str | None, **reading: object) -> None:
    """Show a model's size, its guaranteed lengths, and where each definition lives."""
    from tallyformer.views import summary

    model = open_model(source, alphabet, **reading)
    if as_json:
        print(json.dumps(summary.facts(model), indent=2))
    else:
        print(summary.overview(model))
        if model.directions:
            print(f"\n{summary.definitions(model)}")

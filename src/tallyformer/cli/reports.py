"""Options and output that the commands about languages share."""

from __future__ import annotations

import json
from collections.abc import Mapping

import click

from tallyformer.core.files import replacing

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seconds_option = click.option(
    "--timeout", metavar="S", default=30.0, help="Seconds to try for.  [default: 30]"
)


def write_text(path: str, text: str) -> None:
    with replacing(path) as fresh:
        fresh.write_text(text, encoding="utf-8", newline="\n")


def print_json(facts: Mapping[str, object]) -> None:
    print(json.dumps(facts, indent=2, ensure_ascii=False))

from __future__ import annotations

import click

from tallyformer import examples as packaged
from tallyformer.cli.reports import json_option, print_json


@click.command()
@click.argument("name", required=False)
@click.option("--hard", is_flag=True, help="List those that need average-hard attention instead.")
@json_option
def examples(name: str | None, hard: bool, as_json: bool) -> None:
    """List the packaged programs, or print one."""
    names = packaged.names(hard=hard) if name is None else [name.removeprefix(packaged.PREFIX)]
    texts = {each: packaged.text(each) for each in names}
    if as_json:
        print_json(texts)
    elif name is not None:
        print(*texts.values(), end="")
    else:
        for each, text in texts.items():
            print(f"{each:22}{text.splitlines()[0].removeprefix('// ')}")

from __future__ import annotations

import click

from tallyformer import examples as packaged


@click.command()
@click.argument("name", required=False)
@click.option("--hard", is_flag=True, help="List those that need average-hard attention instead.")
def examples(name: str | None, hard: bool) -> None:
    """List the packaged programs, or print one."""
    if name is not None:
        print(packaged.text(name.removeprefix(packaged.PREFIX)), end="")
        return
    for each in packaged.names(hard=hard):
        print(f"{each:22}{packaged.text(each).splitlines()[0].removeprefix('// ')}")

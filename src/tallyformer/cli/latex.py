from __future__ import annotations

import click

from tallyformer.cli.sources import alphabet_option, open_program
from tallyformer.core.errors import TallyformerError


@click.command()
@click.argument("file")
@alphabet_option
def latex(file: str, alphabet: str | None) -> None:
    """Print a program or a .fo formula as LaTeX, which reads back as it."""
    if not file.lower().endswith(".fo"):
        print(open_program(file, alphabet).to_latex(), end="")
        return
    from tallyformer import firstorder

    if alphabet is not None:
        raise TallyformerError("--alphabet applies to regex:R and .att files")
    print(firstorder.load(file).to_latex(), end="")

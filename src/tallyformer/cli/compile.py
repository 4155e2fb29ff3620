from __future__ import annotations

import click

from tallyformer.cli.common import construction_option, dtype_option
from tallyformer.cli.sources import open_program
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction


@click.command()
@click.argument("program")
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write.")
@construction_option
@dtype_option
@click.option("--faithful", is_flag=True, help="Store every definition before its users read it.")
@click.option(
    "--bos/--no-bos", default=True, help="Without BOS, textbook embeds 1/(i+1) by position."
)
def compile(
    program: str,
    output: str,
    construction: Construction | None,
    dtype: DType | None,
    faithful: bool,
    bos: bool,
) -> None:
    """Write a program's transformer."""
    from tallyformer.compiler import driver
    from tallyformer.views.summary import overview

    model = driver.compile(
        open_program(program),
        construction=construction or "exact",
        dtype=dtype or "float32",
        faithful=faithful,
        bos=bos,
    )
    model.save(output)
    print(f"wrote {output}\n{overview(model)}")

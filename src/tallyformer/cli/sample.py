from __future__ import annotations

import re

import click

from tallyformer.cli.common import progress
from tallyformer.cli.sources import open_program
from tallyformer.core.errors import TallyformerError


@click.command(context_settings={"show_default": True})
@click.argument("program")
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write in.")
@click.option("--count", metavar="N", default=1000, help="How many words.")
@click.option("--length", metavar="LO:HI", default="0:40", help="Lengths, both ends included.")
@click.option("--seed", metavar="S", default=0, help="The same seed gives the same data.")
@click.option("--definitions", is_flag=True, help="Also write each definition's values.")
def sample(
    program: str, output: str, count: int, length: str, seed: int, definitions: bool
) -> None:
    """Write labelled words, half of them members, as main.tok and labels.txt."""
    from tallyformer.analysis import dataset, sampling

    if not (ends := re.fullmatch(r"\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?", length)):
        raise TallyformerError(f"--length is a range such as 0:40, or one number, not `{length}`")
    span = int(ends[1]), int(ends[2] or ends[1])
    source = open_program(program)
    dataset.require_destination(output)
    with progress("sampling", count) as done:
        data = sampling.sample(source, count=count, length=span, seed=seed, progress=done)
    with progress("writing", count) as done:
        data.save(output, definitions=definitions, progress=done)
    print(f"wrote {output}: {len(data):,} words, {sum(data.labels):,} of them members")

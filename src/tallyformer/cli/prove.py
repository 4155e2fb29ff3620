from __future__ import annotations

import sys

import click

from tallyformer.cli.common import progress
from tallyformer.cli.sources import open_program
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import quote

_EXIT_STATUS = {"proved": 0, "counterexample": 1, "unknown": 3}


@click.command()
@click.argument("program", metavar="A")
@click.option("--equals", metavar="B", help="A and B accept the same words.")
@click.option("--implies", metavar="B", help="B accepts every word that A does.")
@click.option("--regex", metavar="R", help="A accepts just the words that match R.")
@click.option("--timeout", metavar="S", default=30.0, help="Seconds to try for.  [default: 30]")
def prove(
    program: str, equals: str | None, implies: str | None, regex: str | None, timeout: float
) -> None:
    """Prove a claim at every length, or find a shortest counterexample."""
    from tallyformer.analysis import proving

    if [equals, implies, regex].count(None) != 2:
        raise TallyformerError("give exactly one of --equals, --implies and --regex")
    first = open_program(program)
    equal, implied = (None if name is None else open_program(name) for name in (equals, implies))
    with progress("proving"):
        result = proving.prove(first, equals=equal, implies=implied, regex=regex, timeout=timeout)
    print(result)
    if result.counterexample is not None:
        sides = [program, equals or implies or "the regular expression"]
        accepting, rejecting = sides if result.accepted else reversed(sides)
        print(f"{accepting} accepts it, and {rejecting} does not")
        if result.other in result.counterexample:
            print(
                f"{result.other} stands for any unnamed symbol; an `alphabet` line excludes those"
            )
    elif result:
        symbols = ["any other" if s == result.other else quote(s) for s in result.symbols]
        print(f"for words of every length over {' '.join(symbols)}\n{result.reason}")
    else:
        print(f"no counterexample up to length {result.checked_length}; {result.reason}")
    sys.exit(_EXIT_STATUS[result.status])

"""The entry point, and how errors and warnings reach the terminal.

Commands use click rather than typer, whose imports alone take half of `eval`'s start-up budget.
"""

from __future__ import annotations

import gc
import io
import sys
import warnings
from importlib import import_module

import click

from tallyformer.cli import COMMANDS
from tallyformer.core.errors import TallyformerError, TallyformerWarning


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"tallyformer.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(package_name="tallyformer", message="%(prog)s %(version)s")
def _tallyformer() -> None:
    """Translate between counting logic and softmax transformers.

    Wherever a program is expected, examples:NAME names a packaged one.
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    gc.set_threshold(100_000)  # the default spends a fifth of start-up scanning imported modules
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what is redirected to a file can be read back
    with warnings.catch_warnings(action="always", category=TallyformerWarning):
        warnings.showwarning = _show_warning
        try:
            _tallyformer(prog_name="tallyformer")
        except TallyformerError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)

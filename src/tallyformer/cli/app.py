"""The entry point, and how errors and warnings reach the terminal.

Commands use click rather than typer, whose imports alone take half of `eval`'s start-up budget.
"""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from tallyformer import __version__
from tallyformer.cli import COMMANDS, GROUPS
from tallyformer.core import files, signals
from tallyformer.core.errors import TallyformerError, TallyformerWarning

_REFUSED = 2  # as click exits on a bad option
_INTERRUPTED = 130  # as a shell reports SIGINT
_READER_LEFT = 141  # and SIGPIPE
_GRACE_SECONDS = 2.0  # in which Ctrl-C may unwind the command, before the process is ended


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"tallyformer.cli.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in GROUPS.values():
            commands = filter(None, (self.get_command(ctx, name) for name in names.split()))
            with formatter.section(heading):
                formatter.write_dl([(f"{c.name:9}", c.get_short_help_str(85)) for c in commands])

    # Left to itself, click gives status 1 for an interrupt or a broken pipe.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_statuses():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_statuses():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"max_content_width": 100, "show_default": True})
@click.version_option(__version__, message="%(prog)s %(version)s")
def _tallyformer() -> None:
    """Translate between counting logic and softmax transformers.

    Wherever a program is expected, examples:NAME names a packaged one.
    """


def _report(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        _discard_unwritten(sys.stderr.fileno())


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _report(f"warning: {message}")


def _refuse(message: str) -> NoReturn:
    _report(f"error: {message}")
    sys.exit(_REFUSED)


def _discard_unwritten(descriptor: int) -> None:
    """Drop unwritten output, or Python would try the write again as it exits, and report that."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


@contextmanager
def _exit_statuses() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            try:
                sys.stdout.flush()
            except OSError:
                _discard_unwritten(sys.stdout.fileno())
                raise
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        sys.exit(_READER_LEFT)
    except TallyformerError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename or 'cannot read or write'}: {error.strerror or error}")
    except MemoryError:
        _refuse("there is not enough memory")


@contextmanager
def _sure_to_stop() -> Iterator[None]:
    """Make Ctrl-C end the command, even if a library swallows the exception or raises another."""
    interrupted = threading.Event()

    def stop_now() -> None:
        with suppress(OSError):
            files.abandon_writes()
        os._exit(_INTERRUPTED)

    last_resort = threading.Timer(_GRACE_SECONDS, stop_now)

    def interrupt(*_: object) -> None:
        if not interrupted.is_set():
            interrupted.set()
            last_resort.start()
        raise KeyboardInterrupt

    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        with signals.handling([signal.SIGINT] if is_ours else [], interrupt):
            yield
    finally:
        last_resort.cancel()
        if interrupted.is_set():
            sys.exit(_INTERRUPTED)


def main() -> None:
    gc.set_threshold(100_000)  # the default spends a fifth of start-up scanning imported modules
    if sys.stderr is None:
        sys.stderr = io.StringIO()  # `print` would send messages to standard output instead
    if sys.stdout is None:
        _refuse("cannot write the output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what is redirected to a file can be read back
    with (
        _sure_to_stop(),
        _exit_statuses(),
        files.protecting_inputs(),
        warnings.catch_warnings(action="always", category=TallyformerWarning),
    ):
        warnings.showwarning = _show_warning
        _tallyformer(prog_name="tallyformer")

"""How commands show progress, print a result, and end."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from tallyformer.core import outputs
from tallyformer.core.cells import csv_text
from tallyformer.core.errors import TallyformerError, require_extra
from tallyformer.core.results import UNKNOWN, Result

_INPUTS = "source program language data model models against within input"
"""The commands' parameters that can name a file or a folder to read."""
_OUTPUTS = ("output", "html", "plot", "csv", "failures")

_STARTS: dict[str, tuple[bytes, ...]] = {
    "trace": (b"<!doctype html>",),
    "circuit": (b'{\n "format_version": 1,\n "cfg"',),
    "export": (b"GGUF", b"\x08\x08:"),  # the second is an ONNX file of version 8
    "hard": (b'{"format": "tallyformer',),
    "express": (b"// The words of ", b"// A language model of ", b"// The states of "),
    "translate": (b"version 1\n// A softmax transformer",),
}
"""How the files start of the commands that are quick, and give the same bytes each time."""


def inputs() -> list[object]:
    """Return all that the running command was told to read."""
    given = click.get_current_context().params
    found = [given.get(name) for name in _INPUTS.split()]
    return [each for value in found for each in (value if isinstance(value, tuple) else [value])]


def require_files(*paths: str | None, force: bool) -> None:
    """Refuse, before the work, a file that the command could not write. See `core.outputs`."""
    starts = _STARTS.get(str(click.get_current_context().command.name), ())
    named = [path for path in paths if path is not None]
    for path in named:
        if sum(os.path.realpath(path) == os.path.realpath(other) for other in named) > 1:
            raise TallyformerError(f"{path}: two outputs have this name; choose another for one")
        outputs.require_file(path, force=force, inputs=inputs(), starts=starts)


def figure_kind(path: str) -> str:
    """Return the format that a figure's name asks for, or refuse if it cannot be made."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in ("pdf", "svg", "png"):
        raise TallyformerError(f"{path}: a figure's name ends in .pdf, .svg or .png")
    require_extra("plot", "matplotlib")
    return kind


def ask(
    function: Callable[..., Result], doing: str, total: float | None, given: dict[str, Any]
) -> NoReturn:
    """Call the function with a command's options, but for those that say what to print or write."""
    as_json, force = given.pop("as_json"), given.pop("force")
    given["alphabet"] = given["alphabet"] or ""
    files = {name: given.pop(name) for name in _OUTPUTS if name in given}
    require_files(*files.values(), force=force)
    with progress(doing, total) as show:
        result = function(progress=show, **given)
    finish(result, as_json, force, **files)


def finish(result: Result, as_json: bool, force: bool = False, **files: str | None) -> NoReturn:
    """Print a result, write the files that were asked for, and exit."""
    program = result.listing()
    texts = {"output": program if result else None}
    texts["html"] = result.html() if files.get("html") else None
    texts["csv"] = result.csv() if files.get("csv") else None
    if files.get("failures"):
        texts["failures"] = csv_text([("word", "label"), *getattr(result, "failing", ())])
    written: dict[str, str | None] = dict.fromkeys(files)
    for name, path in files.items():
        if path and name == "plot":
            from tallyformer.pages.figures import save

            with outputs.new_file(path, force=force) as fresh:
                save(result.main_plot(), fresh, figure_kind(path))
            written[name] = path
        elif path and (text := texts[name]):
            outputs.write_text(path, text, force=force)
            written[name] = path
    if as_json:
        print_json(result.as_json() | written)
    else:
        print(result.headline, result.report(), sep="\n")
        if program and not written.get("output"):
            print(f"\n{program.rstrip()}")
        for path in filter(None, written.values()):
            print(f"wrote {path}")
    is_missing = result and files.get("output") and not program  # it was not built in time
    sys.exit(UNKNOWN if is_missing else result.exit_status)


@contextmanager
def progress(
    description: str, total: float | None = None
) -> Iterator[Callable[[float | str], None]]:
    """Show progress on standard error. Call what this yields with the amount done, or with news.

    A terminal gets a bar that then disappears. Anything else, such as a log, gets the news.
    """
    if not sys.stderr.isatty():
        yield lambda step: print(step, file=sys.stderr) if isinstance(step, str) else None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=total)

        def show(step: float | str) -> None:
            if isinstance(step, str):
                bar.update(task, description=escape(step))
            else:
                bar.update(task, completed=step)

        yield show


def print_json(facts: Mapping[str, object]) -> None:
    print(json.dumps(facts, indent=2, ensure_ascii=False))


def print_either(as_json: bool, facts: Mapping[str, object], text: str) -> None:
    """Print the facts as JSON, or else the text."""
    if as_json:
        print_json(facts)
    else:
        print(text)

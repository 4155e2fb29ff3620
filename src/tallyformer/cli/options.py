"""The arguments and options that commands share, so that each has one name and one default."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial, reduce, wraps
from typing import Any, TypeVar, get_args

import click

from tallyformer.cli.answers import Request
from tallyformer.cli.output import figure_kind
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType
from tallyformer.core.notes import Construction

Command = TypeVar("Command", bound=Callable[..., Any])

LANGUAGES = (
    "LANGUAGE is a program, a compiled folder, regex:R, or an automaton: .att, .dot, .jff or .fa."
)
DATA = "It may also be a data set: a table of labelled words, or a folder with main.tok."
MODELS = "MODEL is a compiled folder, or a Hugging Face folder of a language model or a classifier."


def _span(_: object, __: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (ends := re.fullmatch(r"\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?", text)):
        raise TallyformerError(f"--length is a range such as 0:40, or one number, not `{text}`")
    return int(ends[1]), int(ends[2] or ends[1])


def _figure(_: object, __: object, path: str | None) -> str | None:
    if path is not None:
        figure_kind(path)
    return path


def option(spelling: str, help: str, **settings: Any) -> Callable[[Command], Command]:
    """Return the option that is spelled as in ``-o --output FILE``. With no value it is a flag."""
    *names, last = spelling.split()
    if last.startswith("-"):
        return click.option(*names, last, is_flag=True, help=help, **settings)
    return click.option(*names, metavar=last, help=help, **settings)


def choice(
    name: str, values: Sequence[str], help: str, **settings: Any
) -> Callable[[Command], Command]:
    """Return an option that takes one of these values."""
    return click.option(name, type=click.Choice(values), help=help, **settings)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda so_far, add: add(so_far), reversed(options), command)


source = click.argument("source", metavar="PROGRAM_OR_DIR")
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
json_lines = click.option("--json", "as_json", is_flag=True, help="Print a JSON value a line.")
html = option("--html FILE", "Also write a page that works offline.")
figures = together(
    option(
        "--plot FILE", "Also write the page's main plot, as .pdf, .svg or .png.", callback=_figure
    ),
    option("--csv FILE", "Also write the numbers behind that plot."),
)
force = option("--force", "Replace even what Tallyformer did not write, or you changed.")
seed = option("--seed S", "The same seed gives the same result.", default=0)
timeout = option("--timeout S", "Seconds for all the work.", default=30.0)
length = partial(option, "--length LO:HI", help="Lengths, both ends included.", callback=_span)
against = partial(option, "--against LANGUAGE", "What the model should do.")
device = option("--device DEVICE", "Run in PyTorch, on this device.")
program_output = option("-o --output FILE", "Write the program here, instead of printing it.")
alphabet = option(
    "--alphabet SYMBOLS", 'Symbols that the input does not name, as in abc or "if then else".'
)
construction = choice(
    "--construction", get_args(Construction), "How to compile the program.  [default: exact]"
)
dtype = choice("--dtype", get_args(DType), "Of the weights.  [default: float32]")
_words = together(
    click.argument("words", metavar="[WORD]...", nargs=-1),
    option("--input FILE", "A word a line, or a table of words; - is standard input."),
    option("--prefixes", "Give the answer after each prefix, the empty one first."),
    json_lines,
)
within = option("--within LANGUAGE", "Ask only about the words of this language.")
asking = together(length(required=True), within, html, force, alphabet)
in_pytorch = together(device, option("--dtype DTYPE", "Run in PyTorch, in this dtype."))
reading = together(
    option(
        "--tokens LIST", 'A Hugging Face model\'s tokens by id, as in "a b <s> <sep> </s> <pad>".'
    ),
    choice(
        "--readout",
        ["sets", "next", "verdict", "answer", "labels"],
        "What its logits mean. sets: a token may follow where its logit is positive. next: "
        "where its probability reaches the threshold. verdict: two logits after the word and any "
        "<sep>. answer: the greedy continuation after <sep>. labels: the highest logit at each "
        "symbol.",
    ),
    option(
        "--labels LIST",
        "For --readout labels: the labels' tokens, or the names of a classifier's classes.",
    ),
    option("--threshold P", "For --readout next.  [default: 0.01]", type=float),
    option("--accept T", "The token, class or answer that accepts."),
    option("--reject T", "The token, class or answer that rejects."),
    option("--separator SYMBOL", "How a word spells <sep>, for --readout answer."),
    option("--prepend T", 'The token that starts the input, or "" for none.  [default: <s>]'),
    option(
        "--append T",
        'The token that ends the input before a verdict, or "" for none.  [default: <sep>]',
    ),
    option(
        "--first-place",
        "Read the verdict at the first place, for a model that looks both ways.",
        default=None,
    ),
)
"""How to talk to a model whose folder does not say."""


def words(command: Callable[..., None]) -> Callable[..., None]:
    """Add the arguments that give words. The command gets them as one `Request`, first."""

    @wraps(command)
    def bundled(**given: Any) -> None:
        command(Request(*(given.pop(each.name) for each in fields(Request))), **given)

    return _words(bundled)

"""The arguments and options that commands share, so that each has one name and one default."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar, get_args

import click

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


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda so_far, add: add(so_far), reversed(options), command)


source = click.argument("source", metavar="PROGRAM_OR_DIR")
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
json_lines = click.option("--json", "as_json", is_flag=True, help="Print a JSON value a line.")
html = click.option("--html", metavar="FILE", help="Also write a page that works offline.")
figures = together(
    click.option(
        "--plot",
        metavar="FILE",
        callback=_figure,
        help="Also write the page's main plot, as .pdf, .svg or .png.",
    ),
    click.option("--csv", metavar="FILE", help="Also write the numbers behind that plot."),
)
force = click.option(
    "--force", is_flag=True, help="Replace even what Tallyformer did not write, or you changed."
)
seed = click.option("--seed", metavar="S", default=0, help="The same seed gives the same result.")
timeout = click.option("--timeout", metavar="S", default=30.0, help="Seconds for all the work.")
length = partial(
    click.option, "--length", metavar="LO:HI", callback=_span, help="Lengths, both ends included."
)
against = partial(click.option, "--against", metavar="LANGUAGE", help="What the model should do.")
device = click.option("--device", metavar="DEVICE", help="Run in PyTorch, on this device.")
program_output = click.option(
    "-o", "--output", metavar="FILE", help="Write the program here, instead of printing it."
)
alphabet = click.option(
    "--alphabet",
    metavar="SYMBOLS",
    help='Symbols that the input does not name, as in abc or "if then else".',
)
construction = click.option(
    "--construction",
    type=click.Choice(get_args(Construction)),
    help="How to compile the program.  [default: exact]",
)
dtype = click.option(
    "--dtype", type=click.Choice(get_args(DType)), help="Of the weights.  [default: float32]"
)
words = together(
    click.argument("words", metavar="[WORD]...", nargs=-1),
    click.option(
        "--input", metavar="FILE", help="A word a line, or a table of words; - is standard input."
    ),
    click.option(
        "--prefixes", is_flag=True, help="Give the answer after each prefix, the empty one first."
    ),
    json_lines,
)
within = click.option(
    "--within", metavar="LANGUAGE", help="Ask only about the words of this language."
)
asking = together(length(required=True), within, html, force, alphabet)
in_pytorch = together(
    device, click.option("--dtype", metavar="DTYPE", help="Run in PyTorch, in this dtype.")
)
reading = together(
    click.option(
        "--tokens",
        metavar="LIST",
        help='A Hugging Face model\'s tokens by id, as in "a b <s> <sep> </s> <pad>".',
    ),
    click.option(
        "--readout",
        type=click.Choice(["sets", "next", "verdict", "answer", "labels"]),
        help="What its logits mean. sets: a token may follow where its logit is positive. next: "
        "where its probability reaches the threshold. verdict: two logits after the word and any "
        "<sep>. answer: the greedy continuation after <sep>. labels: the highest logit at each "
        "symbol.",
    ),
    click.option(
        "--labels",
        metavar="LIST",
        help="For --readout labels: the labels' tokens, or the names of a classifier's classes.",
    ),
    click.option(
        "--threshold", metavar="P", type=float, help="For --readout next.  [default: 0.01]"
    ),
    click.option("--accept", metavar="T", help="The token, class or answer that accepts."),
    click.option("--reject", metavar="T", help="The token, class or answer that rejects."),
    click.option(
        "--separator", metavar="SYMBOL", help="How a word spells <sep>, for --readout answer."
    ),
    click.option(
        "--prepend",
        metavar="T",
        help='The token that starts the input, or "" for none.  [default: <s>]',
    ),
    click.option(
        "--append",
        metavar="T",
        help='The token that ends the input before a verdict, or "" for none.  [default: <sep>]',
    ),
    click.option(
        "--first-place",
        is_flag=True,
        default=None,
        help="Read the verdict at the first place, for a model that looks both ways.",
    ),
)
"""How to talk to a model whose folder does not say."""

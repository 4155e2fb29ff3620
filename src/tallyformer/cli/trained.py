"""The commands that start from a trained model, or make one."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import click

import tallyformer
from tallyformer.cli import options
from tallyformer.cli.options import choice, option
from tallyformer.cli.output import ask, finish, print_either, progress, require_files
from tallyformer.core.errors import TallyformerError


def _bins(_: object, __: object, text: str | None) -> list[int]:
    if text is not None and not re.fullmatch(r" *[0-9]{1,18} *(, *[0-9]{1,18} *)*", text):
        raise TallyformerError(f"--bins is a list of lengths such as 50,100,150, not `{text}`")
    return [int(end) for end in text.split(",")] if text else []


def _unescaped(_: object, __: object, text: str | None) -> str | None:
    """Return a prompt with the line breaks and tabs that a shell leaves as `\\n` and `\\t`."""
    meanings = {"n": "\n", "t": "\t", "\\": "\\"}
    return text and re.sub(r"\\([nt\\])", lambda found: meanings[found[1]], text)


@click.command(epilog=f"{options.LANGUAGES} {options.DATA}")
@click.argument("language")
@option("-o --output DIR", "The folder to write.", required=True)
@options.force
@click.option("--from", "from_", metavar="DIR", help="Start from this trained model's weights.")
@options.length(help="Lengths, both ends included.  [default: 0:32, or those of the data set]")
@choice(
    "--readout",
    ["sets", "verdict", "answer", "labels"],
    "What the model learns: the symbols that may follow each prefix, whether a word is in the "
    "language, what follows a separator, or a label at each position.  [default: sets, or what "
    "the language has]",
)
@choice(
    "--positions",
    ["none", "learned", "rope"],
    "The position encoding.  [default: none, or rope where that is not enough]",
)
@option("--layers N", "Blocks of attention and an MLP.  [default: 2]", type=int)
@option("--heads N", "Attention heads in each block.  [default: 2]", type=int)
@option("--width N", "Of the residual stream.  [default: 32]", type=int)
@option("--steps N", "The most; it stops once it is right.", default=2000)
@option(
    "--learning-rate R",
    "Of AdamW, at its peak.  [default: 0.003, or 0.0003 with --from]",
    type=float,
)
@option(
    "--longest N",
    "The longest word that the model can read.  [default: 3 times HI with learned "
    "positions, else 4095]",
    type=int,
)
@option("--separator SYMBOL", "What ends a prompt, for --readout answer.  [default: =]")
@options.seed
@options.alphabet
@option("--device DEVICE", "Where PyTorch trains it.", default="cpu")
@options.json
def train(language: str, alphabet: str | None, as_json: bool, **rest: Any) -> None:
    """Train a small transformer on a language."""
    with progress("training") as show:
        result = tallyformer.train(language, alphabet=alphabet or "", progress=show, **rest)
    finish(result, as_json)


@click.command(epilog=f"{options.MODELS} {options.LANGUAGES} {options.DATA}")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@options.against(required=True)
@options.length()
@option(
    "--bins N,N,...",
    "The last length of each group in the table. Without --length, test from 1 to the last.",
    callback=_bins,
)
@options.within
@options.html
@options.figures
@options.force
@options.alphabet
@option("--count N", "How many words.  [default: 10000, or fewer long ones]", type=int)
@option("--failures FILE.csv", "Write every failing word, with its label.")
@option(
    "--prompt TEXT",
    "Ask a language model about each {word} in this text, and compare the answers --accept "
    "and --reject. MODEL may then be a name on the Hugging Face hub.",
    callback=_unescaped,
)
@option("--probes", "Also probe each layer for the program's definitions.")
@options.seed
@options.in_pytorch
@options.reading
@options.json
def audit(models: tuple[str, ...], **given: Any) -> None:
    """Test models against a language, and find where they fail."""
    ask(tallyformer.audit, "testing", 1, given | {"model": models if models[1:] else models[0]})


@click.command(epilog=f"{options.MODELS} {options.LANGUAGES} {options.DATA}")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@options.against(required=True)
@options.length(help="Lengths, both ends included. A data set needs none.")
@options.within
@options.html
@options.force
@options.alphabet
@options.figures
@options.seed
@options.timeout
@options.in_pytorch
@options.reading
@options.json
def verify(models: tuple[str, ...], **given: Any) -> None:
    """Prove models right on every word, or find where they first fail."""
    given["model"] = models if models[1:] else models[0]
    ask(tallyformer.verify, "proving", given["length"] and given["length"][1], given)


@click.command(epilog=options.LANGUAGES)
@click.argument("model")
@options.against(required=True)
@option("-o --output DIR", "The folder to write.", required=True)
@options.asking
@options.figures
@options.seed
@option("--timeout S", "Seconds, after which the best is kept.", default=120.0)
@options.reading
@options.json
def repair(output: str, **given: Any) -> None:
    """Change a model as little as it takes to prove it right."""
    ask(partial(tallyformer.repair, output=output, force=given["force"]), "repairing", None, given)


@click.command(epilog=options.LANGUAGES)
@click.argument("model")
@options.against()
@options.asking
@options.figures
@options.seed
@options.timeout
@options.reading
@options.json
def explain(**given: Any) -> None:
    """Find what a model's parts compute, where it fails, and why."""
    ask(tallyformer.explain, "explaining", None, given)


@click.command(epilog=options.MODELS)
@click.argument("model")
@options.program_output
@options.asking
@options.seed
@options.timeout
@options.in_pytorch
@options.reading
@options.json
def decompile(**given: Any) -> None:
    """Find a short program that behaves like a model."""
    ask(tallyformer.decompile, "searching", None, given)


@click.command()
@options.source
@option("-o --output FILE.fo", "The file to write.", required=True)
@options.force
@option(
    "--offset C",
    "Floats have 2(floor(log2 n) + C) + 2 bits.  [default: the least that fits the model]",
    type=int,
)
@choice(
    "--exp",
    ["logarithm", "taylor"],
    "How to define exp. The Taylor series is the published route, and slower to evaluate.",
    default="logarithm",
)
@option("--lowered", "Write primitives only; too slow to evaluate.")
@options.construction
@options.alphabet
@options.reading
@options.json
def translate(
    source: str, output: str, force: bool, lowered: bool, as_json: bool, **opening: Any
) -> None:
    """Write a transformer's first-order formula."""
    from tallyformer import translator
    from tallyformer.compiler.sources import open_model
    from tallyformer.firstorder import save_lowered

    if not output.endswith(".fo"):
        raise TallyformerError(f"{output}: the formula goes in a file whose name ends in .fo")
    require_files(output, force=force)
    offset, exp = opening.pop("offset"), opening.pop("exp")
    model = open_model(source, **opening)
    with progress("translating"):
        document = translator.translate(model, offset=offset, exp=exp)
        if lowered:
            save_lowered(document, output, force=force)
        else:
            document.save(output, force=force)
    offset, count = translator.offset_of(document), None if lowered else len(document.definitions)
    size = "lowered to primitives" if lowered else f"{count:,} definitions"
    facts = {"output": output, "definitions": count, "offset": offset}
    print_either(as_json, facts, f"wrote {output}: {size}, precision offset {offset}")

"""The commands that start from a program, or from its compiled model."""

from __future__ import annotations

import json
import shutil
from typing import Any, Literal

import click

import tallyformer
from tallyformer import examples as packaged
from tallyformer.cli import options
from tallyformer.cli.answers import Request, print_answer, print_answers
from tallyformer.cli.options import choice, option
from tallyformer.cli.output import inputs, print_either, print_json, require_files
from tallyformer.compiler.programs import open_program
from tallyformer.compiler.sources import open_compiled, open_model
from tallyformer.core.outputs import write_text
from tallyformer.languages.language import more_symbols
from tallyformer.transformer.weights import Greedy


@click.command()
@click.argument("program")
@option("-o --output DIR", "The folder to write; optional with --show.")
@options.force
@options.construction
@options.dtype
@option("--faithful", "Store every definition before its users read it.")
@click.option(
    "--bos/--no-bos", default=True, help="Without BOS, textbook embeds 1/(i+1) by position."
)
@option("--length N", "For smooth: the longest word.  [default: 64]", type=int)
@option("--rotate SEED", "For smooth: use a random basis.", type=int)
@option("--show", "Print each form that the program takes on the way.")
@options.alphabet
@options.json
def compile(
    program: str, output: str | None, force: bool, show: bool, as_json: bool, **how: Any
) -> None:
    """Write a program's transformer."""
    from tallyformer.compiler import driver
    from tallyformer.formats.folder.storage import require_destination
    from tallyformer.runtime.planner import make_plan
    from tallyformer.views.summary import facts, overview

    def observe(title: str, form: object) -> None:
        if show:
            print(f"== {title}\n{str(form).rstrip()}\n")

    if output is None and not show:
        raise click.UsageError("Missing option '-o' / '--output'.")
    if show and as_json:
        raise click.UsageError("--show prints text, so it does not go with --json.")
    if output is not None:
        require_destination(output, "a compiled model", force=force, inputs=inputs())
    how.update(construction=how["construction"] or "exact", dtype=how["dtype"] or "float32")
    model = driver.run_passes(open_program(program, how.pop("alphabet")), observe=observe, **how)
    if show:
        title = "The plan: what `run` makes of the weights, and does at each place"
        observe(title, make_plan(model.acceptor, guarded=True) or "ordinary attention")
    if output is not None:
        model.save(output, force=force)
    wrote = f"wrote {output}\n" if output else ""
    print_either(as_json, facts(model), wrote + overview(model))


@click.command()
@options.source
@options.json
@options.alphabet
@options.reading
def info(source: str, as_json: bool, **opening: Any) -> None:
    """Show a model's size, proved lengths, logic and definitions."""
    from tallyformer.views.summary import described

    print_either(as_json, *described(source, **opening))


@click.command()
@options.source
@options.words
@options.construction
@options.dtype
@options.alphabet
@options.reading
def run(request: Request, source: str, **opening: Any) -> None:
    """Decide words by a transformer's forward pass.

    With --readout answer, a prompt gets the model's answer, and a prompt with an answer a verdict.
    """
    model = open_model(source, **opening)
    if request.prefixes or not isinstance(rule := model.acceptor.rule, Greedy):
        print_answers(model, request)
        return
    for ids in request.each_word(model.alphabet):
        word = [model.alphabet.symbols[k] for k in ids]
        if rule.separator in model.tokens(word)[:-1]:
            print_answer(model.accepts(word), request.as_json)
        else:
            print_answer(model.alphabet.join(model.answer(word)) or "ε", request.as_json)


@click.command()
@options.source
@click.argument("word")
@option("--html FILE", "Write a page that works offline, instead of a table.")
@options.against()
@options.force
@options.construction
@options.dtype
@options.alphabet
@options.reading
@options.json
def trace(
    source: str, word: str, html: str | None, force: bool, as_json: bool, **opening: Any
) -> None:
    """Show every definition at every position, beside the activations."""
    if source.lower().endswith(".fo"):
        opening["html"] = html  # which it refuses
    require_files(html, force=force)
    result: Any = tallyformer.trace(source, word, **opening)
    if html is not None:
        write_text(html, result.html(), force=force)
    if as_json:
        print_json({**result.as_json(), "html": html})
    elif html is None:
        print(result.table(shutil.get_terminal_size((100, 24)).columns))
    else:
        print(f"wrote {html}\n{result.conclusion}")


@click.command()
@options.source
@option("-o --output FILE", "Write it as the JSON that EAP-IG reads.")
@options.force
@options.json
def circuit(source: str, output: str | None, force: bool, as_json: bool) -> None:
    """Give the ground-truth circuit of a smooth or faithful model.

    A program is compiled with the smooth construction first.
    """
    require_files(output, force=force)
    found = tallyformer.circuit(source)
    if output is not None:
        found.save(output, force=force)
    wrote = f"\nwrote {output}, with {len(found.pairs)} pairs" if output else ""
    print_either(as_json, found.as_json(), f"{found}{wrote}")


@click.command()
@options.source
@option("--prompt WORD", "How every word starts.", default="")
@option("--count N", "How many words.", type=click.IntRange(0), default=1)
@option(
    "--max-length N",
    "A sample that runs past this is drawn again.",
    type=click.IntRange(0),
    default=1000,
)
@option("--seed S", "The same seed gives the same result.", type=int)
@options.json_lines
def generate(source: str, as_json: bool, **how: Any) -> None:
    """Sample words from a compiled language model, one a line."""
    model = open_compiled(source, "`run --prefixes` shows what a trained one allows next")
    for word in model.generate(**how):
        text = json.dumps(word, ensure_ascii=False) if as_json else " ".join(word) or "ε"
        print(text, flush=True)


@click.command()
@options.source
@choice("--to", ["onnx", "gguf"], "The format.", required=True)
@option("-o --output FILE", "The file to write.", required=True)
@options.force
@options.alphabet
@options.json
@options.reading
def export(
    source: str,
    to: Literal["onnx", "gguf"],
    output: str,
    force: bool,
    as_json: bool,
    **opening: Any,
) -> None:
    """Write a model's weights for another runtime."""
    require_files(output, force=force)
    open_model(source, **opening).export(output, to=to, force=force)
    print_either(as_json, {"output": output, "format": to}, f"wrote {output}")


@click.command()
@click.argument("program")
@options.words
@option("-o --output FILE.json", "Write the weights.")
@options.force
@options.alphabet
def hard(
    request: Request, program: str, output: str | None, force: bool, alphabet: str | None
) -> None:
    """Run or write a program's transformer with average-hard attention.

    It takes every program, even one that looks ahead or has mod on counts.
    """
    require_files(output, force=force)
    model = tallyformer.compile_hard(open_program(program, alphabet))
    if asked := bool(request.words or request.input is not None or output is None):
        print_answers(model, request)
    if output is not None:
        model.save(output, force=force)
    if not asked:
        facts = {"output": output, "model": repr(model)}
        print_either(request.as_json, facts, f"wrote {output}\n{model}")


@click.command()
@click.argument("file")
@options.alphabet
@options.json
def latex(file: str, alphabet: str | None, as_json: bool) -> None:
    """Print a program or a .fo formula as LaTeX that reads back."""
    if file.lower().endswith(".fo") and not more_symbols(alphabet, file):
        from tallyformer import firstorder

        text = firstorder.load(file).to_latex()
    else:
        text = open_program(file, alphabet).to_latex()
    print_either(as_json, {"latex": text}, text.removesuffix("\n"))


@click.command()
@click.argument("name", required=False)
@option("--hard", "List those that need average-hard attention instead.")
@options.json
def examples(name: str | None, hard: bool, as_json: bool) -> None:
    """List the packaged programs, or print one."""
    names = packaged.names(hard=hard) if name is None else [name.removeprefix(packaged.PREFIX)]
    texts = {each: packaged.text(each) for each in names}
    lines = [f"{each:22}{text.splitlines()[0].removeprefix('// ')}" for each, text in texts.items()]
    print_either(as_json, texts, "\n".join(texts.values() if name else lines).removesuffix("\n"))

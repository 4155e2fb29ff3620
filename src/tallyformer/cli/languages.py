"""The commands that start from a language, or from labelled words."""

from __future__ import annotations

from typing import Any

import click

import tallyformer
from tallyformer.cli import options
from tallyformer.cli.answers import Request, print_answers, print_formula_answers
from tallyformer.cli.options import option
from tallyformer.cli.output import ask, finish, inputs, print_either, progress, require_files
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FORMULA_SECONDS, MAX_LISTED_TUPLES
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import more_symbols, read_language


@click.command(epilog=options.LANGUAGES)
@click.argument("file", metavar="LANGUAGE")
@options.words
@options.alphabet
@option(
    "--timeout S",
    f"For a .fo file: seconds for each word.  [default: {MAX_FORMULA_SECONDS}]",
    type=float,
)
@option(
    "--memory MB", "For a .fo file: megabytes of remembered results.  [default: 1000]", type=float
)
@option(
    "--shortcuts",
    "For a translated .fo file: run tested Python in place of the busiest definitions.",
    default=None,
)
@option(
    "--limit N",
    f"For a .fo formula with free variables: tuples to list.  [default: {MAX_LISTED_TUPLES}]",
    type=click.IntRange(1, 2**62),
)
def eval(request: Request, file: str, alphabet: str | None, **budget: Any) -> None:
    """Decide words by definition, with no model.

    It also takes a .fo formula. One with free variables gives the positions that satisfy it.
    """
    given = {name: value for name, value in budget.items() if value is not None}
    symbols = more_symbols(alphabet, file)
    if file.lower().endswith(".fo"):
        print_formula_answers(file, request, **given)
    elif given:
        raise TallyformerError(f"--{min(given)} applies only to a first-order formula (.fo)")
    else:
        print_answers(read_language(file, alphabet=symbols), request)


@click.command(epilog=options.LANGUAGES)
@click.argument("language")
@options.program_output
@options.force
@option("--plain", "Leave out mod and prev.")
@option("--end-token", "Read the verdict after the word, as papers do.")
@option("--next", "Ask for a language model.")
@option("--states", "Ask for the automaton's state as `output` lines.")
@option("--depth K", "Allow only programs of this depth or less.", type=int)
@options.alphabet
@options.timeout
@options.json
def express(language: str, output: str | None, force: bool, as_json: bool, **question: Any) -> None:
    """Find a shallow program for a language, or the reason why there is none."""
    require_files(output, force=force)
    question["alphabet"] = more_symbols(question["alphabet"], language)
    with progress("deciding, building and proving"):
        result = tallyformer.express(language, **question)
        result.report()  # which builds and proves the program
    finish(result, as_json, force, output=output)


@click.command()
@click.argument("data")
@options.program_output
@options.force
@option("--noise SHARE", "Of the labels that may be wrong.", default=0.0)
@options.seed
@options.alphabet
@options.timeout
@options.json
def learn(**given: Any) -> None:
    """Find a short program from labelled words.

    DATA is a folder as `sample` writes it, or a table of words and labels: .csv, .tsv, .json,
    .jsonl, or text as MLRegTest or Abbadingo has it. - is standard input.
    """
    ask(tallyformer.learn, "searching", None, given)


@click.command(epilog=options.LANGUAGES.replace("LANGUAGE", "Each of A and B"))
@click.argument("language", metavar="A")
@option("--equals B", "A and B accept the same words, or give the same outputs.")
@option("--implies B", "B accepts every word that A does.")
@option("--regex R", "A accepts just the words that match R.")
@option("--stepwise", "Compare what may come next, after each prefix both allow.")
@options.alphabet
@options.timeout
@options.json
def prove(language: str, alphabet: str | None, as_json: bool, **claim: Any) -> None:
    """Prove a claim at every length, or find a shortest counterexample."""
    others = [claim["equals"], claim["implies"], claim["regex"] and f"regex:{claim['regex']}"]
    if others.count(None) != 2:
        raise TallyformerError("give exactly one of --equals, --implies and --regex")
    with progress("proving"):
        symbols = more_symbols(alphabet, language, *others)
        result = tallyformer.prove(language, alphabet=symbols, **claim)
    finish(result, as_json)


@click.command(epilog=options.LANGUAGES)
@click.argument("language")
@option("-o --output DIR", "The folder to write in.", required=True)
@options.force
@option("--count N", "How many words.", default=1000)
@options.length(default="0:40")
@options.seed
@option("--definitions", "Also write each definition's values.")
@options.alphabet
@options.json
def sample(
    language: str, output: str, force: bool, definitions: bool, as_json: bool, **how: Any
) -> None:
    """Write labelled words, half of them members.

    They go in main.tok and labels.txt. Where it is known what may follow a prefix, that goes in
    next-symbols.jsonl, and a program with `output` lines gives outputs.jsonl.
    """
    from tallyformer.analysis.sampling.dataset import require_destination

    require_destination(output, force=force, inputs=inputs())
    source = read_language(language, alphabet=more_symbols(how.pop("alphabet"), language))
    with progress("sampling", how["count"]) as show:
        data = tallyformer.sample(source, progress=show, **how)
    with progress("writing", how["count"]) as show:
        data.save(output, definitions=definitions, force=force, progress=show)
    facts = {"output": output, "words": len(data), "members": sum(data.labels)}
    text = f"wrote {output}: {len(data):,} words, {sum(data.labels):,} of them members"
    if isinstance(source, Automaton) and source.caveat:
        facts["caveat"], text = source.caveat, f"{text}\n{source.caveat}"
    print_either(as_json, facts, text)

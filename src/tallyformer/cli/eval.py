from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import click

from tallyformer.cli.answers import Answerer, json_lines_option, prefixes_option
from tallyformer.cli.common import (
    input_option,
    progress,
    words_argument,
)
from tallyformer.cli.sources import alphabet_option, open_language
from tallyformer.core.answers import Answer
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Batch, Ids, whole_words
from tallyformer.languages.language import answers, decide, has_outputs

_SECONDS, _MEGABYTES = 600, 1000


@click.command()
@click.argument("file")
@words_argument
@input_option
@prefixes_option
@json_lines_option
@alphabet_option
@click.option(
    "--timeout",
    metavar="S",
    type=float,
    help=f"For a .fo file: seconds allowed for each word.  [default: {_SECONDS}]",
)
@click.option(
    "--memory",
    metavar="MB",
    type=float,
    help=f"For a .fo file: megabytes of remembered results.  [default: {_MEGABYTES}]",
)
@click.option(
    "--shortcuts",
    is_flag=True,
    default=None,
    help="For a translated .fo file: run tested Python in place of the busiest definitions.",
)
def eval(
    file: str,
    words: tuple[str, ...],
    input: str | None,
    prefixes: bool,
    as_json: bool,
    alphabet: str | None,
    **options: float | None,
) -> None:
    """Decide words by definition. FILE is a program, regex:R, a .att file or a .fo formula."""
    report = partial(Answerer.report, words=words, file=input, prefixes=prefixes, as_json=as_json)
    given = {name: value for name, value in options.items() if value is not None}
    if file.lower().endswith(".fo"):
        if alphabet is not None:
            raise TallyformerError("--alphabet applies to regex:R and .att files")
        _check_formula(file, report, **given)
        return
    if given:
        raise TallyformerError(f"--{min(given)} applies only to a first-order formula (.fo)")
    language = open_language(file, alphabet)
    verdicts = None if has_outputs(language) else partial(decide, language)
    report(Answerer(language.alphabet, verdicts, partial(answers, language)))


def _check_formula(
    file: str,
    report: Callable[[Answerer], None],
    timeout: float = _SECONDS,
    memory: float = _MEGABYTES,
    shortcuts: float = False,
) -> None:
    from tallyformer import firstorder

    budget = firstorder.Budget(seconds=timeout, megabytes=memory)
    document = firstorder.load(file)
    try:
        alphabet, sentence = document.alphabet, document.sentence
    except TallyformerError as error:
        raise TallyformerError(f"{file}: {error}") from None
    natives = []
    if shortcuts:
        from tallyformer.arithmetic.floats_shortcuts import float_shortcuts
        from tallyformer.arithmetic.taylor import taylor_shortcuts

        natives = [*float_shortcuts(document), *taylor_shortcuts(document)]
    checker = firstorder.Checker(alphabet, budget=budget, shortcuts=natives)
    symbols = [*alphabet.symbols, ""]  # the last stands for every unnamed symbol
    numbers = itertools.count(1)

    def holds(ids: Ids, number: int) -> bool:
        structure = firstorder.Structure(checker, [symbols[k] for k in ids.tolist()])
        try:
            return bool(structure.evaluate(sentence))
        except TallyformerError as error:
            where = f"word {number}: " if isinstance(error, firstorder.BudgetSpent) else ""
            raise TallyformerError(f"{file}: {where}{error}") from None

    def verdicts(batches: Iterable[Batch]) -> Iterator[list[bool]]:
        return ([holds(ids, next(numbers))] for ids in whole_words(batches))

    def by_prefix(batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        for ids, number in zip(whole_words(batches), numbers, strict=False):
            yield [holds(ids[:length], number) for length in range(len(ids) + 1)]

    with progress("evaluating (the bar is one word's time budget)", min(timeout, 1e9)) as show:
        checker.progress = lambda state: show(state.seconds)
        report(Answerer(alphabet, verdicts, by_prefix))
    if shortcuts:
        used = ", ".join(checker.shortcuts_used) or "none, as no definition here has one"
        print(f"shortcuts (tested, not proved): {used}", file=sys.stderr)

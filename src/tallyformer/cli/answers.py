"""What `eval` and `run` print: a line for each word."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tallyformer.cli.output import progress
from tallyformer.core.answers import Answer, Answerer, Next, answer_as_json
from tallyformer.core.budget import Budget
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FORMULA_SECONDS, MAX_LISTED_TUPLES
from tallyformer.core.words import Alphabet, Batch, Ids, Truths, whole_words

_Labels = deque[bool | None]
"""Those of a table's rows that have been read, and not yet answered."""

_AS_TEXT = {False: "reject\n", True: "accept\n"}
_AS_JSON = {False: "false\n", True: "true\n"}


@dataclass(frozen=True)
class Request:
    """The words that a command was given, and how it is to answer them."""

    words: Sequence[str]
    input: str | None
    prefixes: bool
    as_json: bool

    def streams(self, alphabet: Alphabet, labels: _Labels | None = None) -> list[Iterable[Batch]]:
        """Return the words of the command line, and those of the file if there is one."""
        if not self.words and self.input is None:
            raise TallyformerError('give some words, or --input FILE; "" is the empty word')
        given = [alphabet.encode_batch(self.words)]
        return [given] if self.input is None else [given, alphabet.read(self.input, labels)]

    def each_word(self, alphabet: Alphabet) -> Iterator[Ids]:
        return whole_words(chain(*self.streams(alphabet)))


def print_answers(answerer: Answerer, request: Request) -> None:
    """Print a line for each word, and then for each word of the file."""
    if request.prefixes or answerer.kind == "tagger":
        for stream in request.streams(answerer.alphabet):
            for answers in answerer.answers(stream):
                print_answer(answers if request.prefixes else answers[-1], request.as_json)
        return
    labels, lines = _Labels(), _AS_JSON if request.as_json else _AS_TEXT
    for stream in request.streams(answerer.alphabet, labels):
        for group in _scored(answerer.decide(stream), labels):
            print("".join([lines[verdict] for verdict in group]), end="", flush=True)


def print_formula_answers(
    path: str,
    request: Request,
    timeout: float = MAX_FORMULA_SECONDS,
    memory: float = Budget.megabytes,
    shortcuts: bool = False,
    limit: int | None = None,
) -> None:
    """Print a line for each word: a sentence's verdict, or the tuples that satisfy a query."""
    from tallyformer.firstorder.answering import FormulaFile

    asked, natives = FormulaFile(path, Budget(seconds=timeout, megabytes=memory)), []
    if request.prefixes and asked.formula.parameters:
        raise TallyformerError(f"{path}: --prefixes does not apply with free variables")
    if limit and not asked.formula.parameters:
        raise TallyformerError(f"{path}: --limit does not apply without free variables")
    if shortcuts:
        from tallyformer.arithmetic.floats_shortcuts import float_shortcuts
        from tallyformer.arithmetic.taylor import taylor_shortcuts

        natives = [*float_shortcuts(asked.document), *taylor_shortcuts(asked.document)]
    checker = asked.use(natives)
    with progress("evaluating (the bar is one word's time budget)", min(timeout, 1e9)) as show:
        checker.progress = lambda state: show(state.seconds)
        if not asked.formula.parameters:
            print_answers(asked, request)
        else:
            for ids in request.each_word(asked.alphabet):
                found = asked.solutions(ids, limit or MAX_LISTED_TUPLES)
                print(json.dumps(found.as_json(), ensure_ascii=False) if request.as_json else found)
    if shortcuts:
        used = ", ".join(checker.shortcuts_used) or "none, as no definition here has one"
        print(f"shortcuts (tested, not proved): {used}", file=sys.stderr)


def print_answer(shown: Answer | list[Answer], as_json: bool) -> None:
    text = _text(shown)
    if as_json:
        data = [*map(answer_as_json, shown)] if isinstance(shown, list) else answer_as_json(shown)
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    print(text, flush=True)


def _text(shown: Answer | list[Answer]) -> str:
    match shown:
        case list():
            return " ".join(map(_text, shown))
        case bool():
            return "accept" if shown else "reject"
        case Next(symbols, end):
            return "{" + " ".join([*symbols, "</s>"] if end else symbols) + "}"
        case str():
            return shown


def _scored(groups: Iterable[Sequence[bool] | Truths], labels: _Labels) -> Iterator[Sequence[bool]]:
    """Pass the verdicts on, and after the last report the accuracy, if any had a label."""
    right = labelled = 0
    for group in groups:
        verdicts = group.tolist() if isinstance(group, np.ndarray) else group
        for verdict in verdicts if labels else ():
            if (label := labels.popleft()) is not None:
                labelled += 1
                right += verdict == label
        yield verdicts
    if labelled:
        hundredths = 10_000 * right // labelled  # rounded down: 100% means all
        counts = f"{right:,} of {labelled:,} labelled words"
        print(f"accuracy: {hundredths / 100:g}% ({counts})", file=sys.stderr)

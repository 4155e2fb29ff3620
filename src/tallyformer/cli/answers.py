"""What `eval` and `run` print: a line for each word."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from itertools import chain

import numpy as np

from tallyformer.cli.output import progress
from tallyformer.core.answers import Answer, Answerer, Next, answer_as_json
from tallyformer.core.budget import Budget
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FORMULA_SECONDS, MAX_LISTED_TUPLES
from tallyformer.core.words import Alphabet, Batch, Truths, whole_words

_AS_TEXT = {False: "reject\n", True: "accept\n"}
_AS_JSON = {False: "false\n", True: "true\n"}


def print_answers(
    answerer: Answerer, words: Sequence[str], file: str | None, prefixes: bool, as_json: bool
) -> None:
    """Print a line for each word, and then for each word of the file."""
    accuracy, lines = _Accuracy(), _AS_JSON if as_json else _AS_TEXT
    only_verdicts = answerer.kind != "tagger" and not prefixes
    for stream in streams(
        answerer.alphabet, words, file, accuracy.labels if only_verdicts else None
    ):
        if only_verdicts:
            for group in accuracy.counting(answerer.decide(stream)):
                _write("".join([lines[verdict] for verdict in group]))
        else:
            for answers in answerer.answers(stream):
                print_answer(answers if prefixes else answers[-1], as_json)


def print_formula_answers(
    path: str,
    words: Sequence[str],
    file: str | None,
    prefixes: bool,
    as_json: bool,
    timeout: float = MAX_FORMULA_SECONDS,
    memory: float = Budget.megabytes,
    shortcuts: bool = False,
    limit: int | None = None,
) -> None:
    """Print a line for each word: a sentence's verdict, or the tuples that satisfy a query."""
    from tallyformer.firstorder.answering import FormulaFile

    asked, natives = FormulaFile(path, Budget(seconds=timeout, megabytes=memory)), []
    if prefixes and asked.formula.parameters:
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
            print_answers(asked, words, file, prefixes, as_json)
        else:
            for ids in whole_words(chain(*streams(asked.alphabet, words, file))):
                found = asked.solutions(ids, limit or MAX_LISTED_TUPLES)
                print(json.dumps(found.as_json(), ensure_ascii=False) if as_json else found)
    if shortcuts:
        used = ", ".join(checker.shortcuts_used) or "none, as no definition here has one"
        print(f"shortcuts (tested, not proved): {used}", file=sys.stderr)


def streams(
    alphabet: Alphabet,
    words: Sequence[str],
    file: str | None,
    labels: MutableSequence[bool | None] | None = None,
) -> list[Iterable[Batch]]:
    """Return the words of the command line, and those of the file if there is one."""
    if not words and file is None:
        raise TallyformerError('give some words, or --input FILE; "" is the empty word')
    given = [alphabet.encode_batch(words)]
    return [given] if file is None else [given, alphabet.read(file, labels)]


def print_answer(shown: Answer | list[Answer], as_json: bool) -> None:
    text = _text(shown)
    if as_json:
        data = [*map(answer_as_json, shown)] if isinstance(shown, list) else answer_as_json(shown)
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    _write(text + "\n")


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


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class _Accuracy:
    """Compares verdicts with the labels of a table, which its reader puts in `labels`."""

    def __init__(self) -> None:
        self.labels: deque[bool | None] = deque()
        self.right = self.labelled = 0

    def counting(self, groups: Iterable[Sequence[bool] | Truths]) -> Iterator[Sequence[bool]]:
        """Pass the verdicts on, and after the last report the accuracy, if any had a label."""
        for group in groups:
            verdicts = group.tolist() if isinstance(group, np.ndarray) else group
            for verdict in verdicts if self.labels else ():
                if (label := self.labels.popleft()) is not None:
                    self.labelled += 1
                    self.right += verdict == label
            yield verdicts
        if self.labelled:
            hundredths = 10_000 * self.right // self.labelled  # rounded down: 100% means all
            counts = f"{self.right:,} of {self.labelled:,} labelled words"
            print(f"accuracy: {hundredths / 100:g}% ({counts})", file=sys.stderr)

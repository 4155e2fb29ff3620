"""What can be asked about words, and the answers: one protocol for languages and models."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Batch, Ids, Lengths, Truths, Word, whole_words

_ANSWERS = 1 << 22  # held at once

Kind = Literal["recogniser", "language model", "tagger"]

VERDICT_LABELS = ("0", "1")
"""Whatever gives verdicts is a tagger too, with these labels for rejected and accepted prefixes."""


class Next(NamedTuple):
    """A language model's answer: the symbols that may follow, and whether the word may end."""

    symbols: tuple[str, ...]
    end: bool

    def as_json(self) -> dict[str, object]:
        """Return the answer as FLaRe writes it."""
        return {"s": " ".join(self.symbols), "e": self.end}


Answer = bool | Next | str
"""A recogniser's verdict, what a language model allows, or a tagger's label."""


class Answerer:
    """Anything that answers words: a program, an automaton, a model, a formula or a function.

    Words are arrays of the numbers of their symbols, and *rows* are words of one length, as one
    array [word, position]. A subclass gives `decide` or `verdicts`, and if it `predicts` also
    `allowed`. The other methods follow from those, though it may know a quicker way.
    """

    if TYPE_CHECKING:  # a subclass may have these as fields or as properties

        @property
        def alphabet(self) -> Alphabet: ...

        @property
        def kind(self) -> Kind: ...

    else:
        kind = "recogniser"

    @property
    def predicts(self) -> bool:
        """Return whether it says which symbols may follow a prefix."""
        return self.kind == "language model"

    @property
    def label_names(self) -> tuple[str, ...]:
        """Return the labels that `tags` numbers."""
        return VERDICT_LABELS

    def accepts(self, word: Word) -> bool:
        """Return the verdict on a word that is given as text or as a list of symbols."""
        [[verdict]] = self.decide([self.alphabet.encode_one(word)])
        return bool(verdict)

    def prefixes(self, word: Word) -> list[Answer]:
        """Return the verdict, the next symbols or the label after each prefix, ε's first."""
        [answers] = self.answers([self.alphabet.encode_one(word)])
        return answers

    def decide(self, batches: Iterable[Batch]) -> Iterator[Sequence[bool] | Truths]:
        """Give the verdicts on the words of a stream, some at a time."""
        return (self.verdicts([ids]) for ids in whole_words(batches))

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        """Return the verdict on each word."""
        return np.array(next(self.decide([Batch.of(words)])) if len(words) else [], bool)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        """Give, for each word of a stream, the answer after each prefix, the empty one first."""
        for ids in whole_words(batches):
            yield self.verdicts([ids[:length] for length in range(len(ids) + 1)]).tolist()

    def tags(self, rows: Ids) -> Lengths:
        """Return the number of the label after each prefix, as [word, prefix], ε's first."""
        if self.predicts:
            allowed = self.allowed(rows)
            is_alive = np.arange(allowed.shape[1]) <= first_forbidden(allowed, rows)[:, None]
            return np.asarray(allowed[:, :, -1] & is_alive, np.int64)
        numbers: dict[Answer, int] = {name: k for k, name in enumerate(self.label_names)}
        numbers |= {False: 0, True: 1}
        answers = self.answers([Batch.of(list(rows))])
        return np.array([[numbers[answer] for answer in row] for row in answers], np.int64)

    def allowed(self, rows: Ids) -> Truths:
        """Return what may follow each prefix, as [word, prefix, symbol], with the end last."""
        raise NotImplementedError

    def allowed_along(self, rows: Ids) -> Iterator[Truths]:
        """Give what `allowed` does, one prefix at a time, as [word, symbol].

        The caller may still change the later symbols in ``rows``, to choose them by the answers.
        """
        return (self.allowed(rows[:, :length])[:, -1] for length in range(rows.shape[1] + 1))

    def allowed_after(self, words: Sequence[Ids]) -> Truths:
        """Return what may follow the whole of each word, as [word, symbol]."""
        result = np.zeros((len(words), len(self.alphabet.symbols) + 1), bool)
        for numbers, rows in self.chunks(words):
            ends = [len(words[number]) for number in numbers]
            result[numbers] = self.allowed(rows)[np.arange(len(rows)), ends]
        return result

    def chunks(self, words: Sequence[Ids]) -> Iterator[tuple[Lengths, Ids]]:
        """Give the words in groups of like length: their indices, and their rows padded with 0."""
        lengths = np.array([len(word) for word in words], np.int64)
        order, places = np.argsort(-lengths, kind="stable"), _ANSWERS // (self.alphabet.size + 8)
        while len(order):
            longest = int(lengths[order[0]])
            numbers = order[: max(1, places // (longest + 1))]
            numbers = numbers[lengths[numbers] >= 0.8 * longest]  # so little work goes into filling
            rows = np.zeros((len(numbers), longest), np.int32)
            rows[np.arange(longest) < lengths[numbers, None]] = np.concatenate(
                [words[k] for k in numbers]
            )
            yield numbers, rows
            order = order[len(numbers) :]


class Relabelled(Answerer):
    """This asks another answerer about words in a different alphabet.

    A word is rejected if it has a symbol which that answerer cannot read.
    """

    alphabet: Alphabet

    def __init__(self, inner: Answerer, symbols: Sequence[str] | None = None) -> None:
        self.inner, own = inner, inner.alphabet
        self.alphabet = Alphabet(own.symbols if symbols is None else tuple(symbols))
        self.ids = np.array([own.index.get(a, own.other) for a in self.alphabet.symbols], np.int32)

    @property
    def predicts(self) -> bool:
        return self.inner.predicts and self.inner.alphabet.other not in self.ids

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.inner.label_names

    def tags(self, rows: Ids) -> Lengths:
        own = self.inner.alphabet
        is_unreadable = own.closed and own.other in self.ids
        return super().tags(rows) if is_unreadable else self.inner.tags(self.ids[rows])

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        own, result = self.inner.alphabet, np.zeros(len(words), bool)
        mapped = dict(enumerate(self.ids[word] for word in words))
        if own.closed and own.other in self.ids:
            mapped = {k: word for k, word in mapped.items() if own.other not in word}
        result[list(mapped)] = self.inner.verdicts(list(mapped.values()))
        return result

    def allowed(self, rows: Ids) -> Truths:
        return self.inner.allowed(self.ids[rows])[:, :, [*self.ids, -1]]


def no_verdict() -> TallyformerError:
    return TallyformerError(
        "this has `output` lines, so it gives labels and no verdict; use `prefixes`"
    )


def first_forbidden(allowed: Truths, rows: Ids) -> Lengths:
    """Return, for each row, how many symbols come before the first that was not allowed."""
    taken = np.take_along_axis(allowed[:, :-1], rows[:, :, None], axis=2)[:, :, 0]
    return np.asarray(np.logical_and.accumulate(taken, axis=1).sum(axis=1))


def allowed_next(symbols: Sequence[str], allowed: Truths) -> list[Next]:
    """Return the answer in each row, which has a column for each symbol and a last for the end."""
    return [Next(tuple(compress(symbols, row)), row[-1]) for row in allowed.tolist()]


def first_labels(labels: Sequence[str], scores: NDArray[Any]) -> list[Answer]:
    """Return, for each row of scores, the first label whose column is highest."""
    return [labels[first] for first in scores.argmax(axis=1).tolist()]


def answer_as_json(answer: Answer) -> object:
    return answer.as_json() if isinstance(answer, Next) else answer

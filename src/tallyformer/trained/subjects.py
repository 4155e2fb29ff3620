"""A model that is being tested, with what the tests need beyond its answers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tallyformer.core.answers import Answerer, Kind, Relabelled
from tallyformer.core.budget import under_deadline
from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.words import Alphabet, Ids, Lengths, Truths, quote, rows_by_length
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.languages.automaton import Automaton
from tallyformer.model import Model
from tallyformer.runtime.batched import Batched
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Array,
    Greedy,
    Labels,
    NextSymbol,
    Threshold,
    Transformer,
    Verdict,
    kind_of,
)
from tallyformer.transformer.wiring import verdict

_CACHED_VALUES = 1 << 14  # of the residual stream at once, to stay in the processor's cache
_NAMED = 12  # symbols that a sentence lists


class Subject(Answerer):
    """A *margin* is how far the logits are from another answer. Without logits it is infinite."""

    alphabet: Alphabet
    shortest = 0
    """The least length that it answers: 1 if it has no answer before the first symbol."""
    longest: int | None = None
    separator: int | None = None
    """The symbol that ends a prompt, if it answers prompts."""
    unused: tuple[str, ...] = ()
    """Its own symbols that are not in `alphabet`."""
    reads_any_symbol = False
    """Whether it also reads symbols that it does not name."""
    fed = "`word`"
    """What it is given for a word, as in ``<s> word``."""
    without_weights = Unsupported("a function, a formula or a language has no weights to read")
    """Why its weights cannot be read, unless it has or is a module."""
    usual_words = 10_000
    """How many an audit asks by default: enough to show a failure on one in a few thousand."""
    allows_dead_ends = False
    """Whether it is meant to allow symbols after which no word can end."""

    @property
    def feeding(self) -> str:
        """Return a sentence on how it is given a word, and over which alphabet."""
        return f"the model was given {self.fed}, over the alphabet {listed(self.alphabet.symbols)}"

    def verdicts_with_margins(self, words: Sequence[Ids]) -> tuple[Truths, Array]:
        return self.verdicts(words), np.full(len(words), np.inf)

    def allowed_with_margins(self, rows: Ids) -> tuple[Truths, Array]:
        """Return `allowed`, and one margin for each word and prefix."""
        allowed = self.allowed(rows)
        return allowed, np.full(allowed.shape[:2], np.inf)

    def tags_with_margins(self, rows: Ids) -> tuple[Lengths, Array]:
        """Return `tags`, and one margin for each word and prefix."""
        answers = [self.verdicts_with_margins(list(rows[:, :n])) for n in range(rows.shape[1] + 1)]
        verdicts, margins = (np.column_stack(each) for each in zip(*answers, strict=True))
        return verdicts.astype(np.int64), margins

    def residuals(self, rows: Ids) -> list[Array]:
        """Return [word, position, width] for the embedding and after each block."""
        raise TallyformerError("a probe reads a model's layers, and this has none that can be read")

    def require_room(self, length: int) -> None:
        """Refuse a length that it cannot read."""

    def readable(self, lengths: range) -> range:
        """Return the lengths without any at which it has no answer, or refuse them."""
        self.require_room(lengths[-1])
        if lengths[-1] < self.shortest:
            raise TallyformerError("a model with no start token <s> cannot read the empty word")
        return lengths[max(0, self.shortest - lengths[0]) :]


class OfAnswerer(Relabelled, Subject):
    """A language, a function, or one of our own models in the runtime that `run` uses."""

    def __init__(self, inner: Answerer, symbols: Sequence[str] | None) -> None:
        super().__init__(inner, symbols)
        self.unused = tuple(a for a in inner.alphabet.symbols if a not in self.alphabet.index)
        self.allows_dead_ends = not isinstance(inner, Automaton)
        self.reads_any_symbol = not inner.alphabet.closed
        if isinstance(inner, Model) and inner.acceptor.bos is not None:
            self.fed = "`<s> word`"

    def tags_with_margins(self, rows: Ids) -> tuple[Lengths, Array]:
        tags = self.tags(rows)
        return tags, np.full(tags.shape, np.inf)

    def residuals(self, rows: Ids) -> list[Array]:
        if not isinstance(self.inner, Model):
            return super().residuals(rows)
        acceptor = self.inner.acceptor
        tokens = np.array([acceptor.tokens(row) for row in self.ids[rows]])
        layers, _ = Batched(tokens).forward(acceptor.transformer)
        return [layer[:, -rows.shape[1] :] for layer in layers]


class OfNetwork(Subject, ABC):
    """Anything that turns tokens into logits."""

    places: int
    """How many to read at once."""
    threads = 1
    padded_to = 0
    """Shorter words are read as the starts of words of this length, which it is known to take."""

    def __init__(self, conventions: Conventions) -> None:
        self.conventions, rule, foreign = conventions, conventions.rule, conventions.foreign
        self.alphabet = conventions.alphabet
        self.unused, self.fed = conventions.unused, conventions.fed
        self.shortest = int(conventions.bos is None and foreign.closing is None)
        self.longest = foreign.longest(conventions.bos)
        self.allows_dead_ends = isinstance(rule, NextSymbol)
        if isinstance(rule, Greedy):
            self.separator = foreign.symbols.index(rule.separator)

    @property
    def kind(self) -> Kind:
        return kind_of(self.conventions.rule)

    @property
    def label_names(self) -> tuple[str, ...]:
        rule = self.conventions.rule
        return rule.names if isinstance(rule, Labels) else super().label_names

    @abstractmethod
    def logits(self, tokens: Ids) -> Array:
        """Return the logits, [word, place, token]. A classifier gives only the last place."""

    @abstractmethod
    def layers(self, tokens: Ids) -> list[Array]: ...

    def require_room(self, length: int) -> None:
        self.conventions.foreign.require_room(length, self.conventions.bos)

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return self.verdicts_with_margins(words)[0]

    def allowed(self, rows: Ids) -> Truths:
        return self.allowed_with_margins(rows)[0]

    def tags(self, rows: Ids) -> Lengths:
        return self.tags_with_margins(rows)[0]

    def tags_with_margins(self, rows: Ids) -> tuple[Lengths, Array]:
        """Return the labels and their margins. With no start token, ε has the first label."""
        if not isinstance(rule := self.conventions.rule, Labels):
            return super().tags_with_margins(rows)
        [scores] = self._in_parts(lambda tokens: [self.logits(tokens)[:, :, rule.tokens]], rows)
        if self.conventions.bos is None:
            scores = np.pad(scores, ((0, 0), (1, 0), (0, 0)))
        scores = scores[:, : rows.shape[1] + 1]
        second, first = np.moveaxis(np.sort(scores, axis=2)[:, :, -2:], 2, 0)
        return scores.argmax(axis=2), first - second

    def verdicts_with_margins(self, words: Sequence[Ids]) -> tuple[Truths, Array]:
        verdicts, margins = np.zeros(len(words), bool), np.full(len(words), np.inf)
        for numbers, rows in rows_by_length(words):
            if rows.shape[1] >= self.shortest:
                verdicts[numbers], margins[numbers] = self._in_parts(self._verdicts, rows)
        return verdicts, margins

    def _verdicts(self, tokens: Ids) -> tuple[Truths, Array]:
        rule, logits = self.conventions.rule, self.logits(tokens)
        margins = np.full(len(tokens), np.inf)
        if isinstance(rule, Verdict):
            margins = abs(self.conventions.leads(logits[:, rule.place])[:, 0])
        return verdict(rule, Batched(tokens), logits), margins

    def allowed_with_margins(self, rows: Ids) -> tuple[Truths, Array]:
        """Return what may come next, and its margins. With no start token, any symbol may start."""
        allowed = np.ones((len(rows), rows.shape[1] + 1, len(self.alphabet.symbols) + 1), bool)
        allowed[:, 0, -1], margins = False, np.full(allowed.shape[:2], np.inf)
        if rows.shape[1] >= self.shortest:
            answered = np.s_[:, self.shortest :]
            longer = np.pad(rows, ((0, 0), (0, max(0, self.padded_to - rows.shape[1]))))
            allowed[answered], margins[answered] = (
                each[:, : rows.shape[1] + 1 - self.shortest]
                for each in self._in_parts(self._allowed, longer)
            )
        return allowed, margins

    def _allowed(self, tokens: Ids) -> tuple[Truths, Array]:
        rule, logits = self.conventions.rule, self.logits(tokens)
        assert isinstance(rule, NextSymbol | Threshold | Greedy)
        columns = self.conventions.columns
        if isinstance(rule, Greedy):  # of equal logits, generation takes the first
            return logits.argmax(axis=2)[:, :, None] == columns, np.full(tokens.shape, np.inf)
        margins = abs(self.conventions.leads(logits)).min(axis=2)
        return dense.allowed(rule, logits)[:, :, columns], margins

    def residuals(self, rows: Ids) -> list[Array]:
        start = int(self.conventions.has_start)
        return [x[:, start : start + rows.shape[1]] for x in self._in_parts(self.layers, rows)]

    def _in_parts(self, read: Callable[[Ids], Sequence[np.ndarray]], rows: Ids) -> list[np.ndarray]:
        """Return the arrays that ``read`` would give for the tokens of all the rows at once."""
        tokens = self.conventions.tokens(rows)
        size = max(1, self.places // tokens.shape[1])
        parts = [tokens[start : start + size] for start in range(0, len(tokens), size)]
        if min(self.threads, len(parts)) == 1:
            results = list(map(under_deadline(read), parts))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                results = list(pool.map(under_deadline(read), parts))
        return [np.concatenate(pieces) for pieces in zip(*results, strict=True)]


class OfWeights(OfNetwork):
    """An imported model, in NumPy."""

    original: OfNetwork | None = None
    """The live module that the weights were read from, if there is one."""
    tested_to = 0
    """The two gave the same logits on some words of up to this length."""
    stored_as = "float32"

    def __init__(self, model: Transformer, conventions: Conventions) -> None:
        super().__init__(conventions.fitted_to(model))
        self.model, self.threads = model, os.cpu_count() or 1
        self.places = max(256, _CACHED_VALUES // model.width)

    @property
    def provenance(self) -> str | None:
        """Return a sentence on how its weights were read, if that was a test."""
        if self.original is None:
            return None
        return (
            "the weights were read from a live module, and gave its logits on some words of up to "
            f"{self.tested_to:,} symbols: a test, not a proof"
        )

    def logits(self, tokens: Ids) -> Array:
        return Batched(tokens).logits(self.model)

    def layers(self, tokens: Ids) -> list[Array]:
        return Batched(tokens).forward(self.model)[0]


def config_of(module: object) -> dict[str, Any]:
    """Return a module's settings, as `transformers`, nanoGPT or TransformerLens holds them."""
    config = getattr(module, "config", None)
    if hasattr(config, "to_dict"):
        return {**config.to_dict(), "architectures": [type(module).__name__]}  # type: ignore[union-attr]
    places = getattr(config, "block_size", None) or getattr(module, "block_size", None)
    places = places or getattr(getattr(module, "cfg", None), "n_ctx", None)
    return {"n_positions": places}


def listed(symbols: Sequence[str]) -> str:
    """Return the symbols for a sentence, or the first few of many."""
    named = " ".join(map(quote, symbols[:_NAMED]))
    return named if len(symbols) <= _NAMED else f"{named} and {len(symbols) - _NAMED:,} more"


def own_ids(own: Alphabet, symbols: Sequence[str]) -> Ids:
    for symbol in symbols:
        if own.closed and symbol not in own.index:
            raise TallyformerError(f"the model cannot read the language: {own.refusal(symbol)}")
    return np.array([own.index.get(symbol, own.other) for symbol in symbols], np.int32)

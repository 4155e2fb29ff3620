"""Words as a model reads them, with the places at which its answers count."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from tallyformer.core.words import Ids, Lengths, Truths, quote
from tallyformer.trained.subjects import OfWeights
from tallyformer.transformer.weights import Array, Verdict

_PLACES = 2048  # that are run at once, so that activations stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Examples:
    """Words side by side, each filled up to the longest. Every array has a row for each word."""

    rows: Ids  # [word, position]
    lengths: Lengths
    sizes: Lengths
    """How many places a word takes, with any start token and closing token."""
    tokens: Ids  # [word, place]
    positions: Lengths
    """[word, place]: the position of the word whose values belong at that place, or −1."""
    asked: Truths
    """[word, place]: whether the answer there counts."""
    reaches: Truths
    """[word, place]: whether what is there can reach an answer that counts."""
    leads: Array
    """[word, place, answer]: the model's own, which are positive for yes."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def said(self) -> Truths:
        return self.leads > 0

    @property
    def places(self) -> Lengths:
        """Return the number of each place, as [word, place]."""
        return np.broadcast_to(np.arange(self.tokens.shape[1]), self.tokens.shape)

    def prefixes(self, is_causal: bool = True) -> Lengths:
        """Return a number for each place, which two share only if the same was read there."""
        if not is_causal:
            return np.arange(self.tokens.size).reshape(self.tokens.shape)
        numbers, last = np.zeros(self.tokens.shape, np.int64), np.zeros(len(self), np.int64)
        for place, tokens in enumerate(self.tokens.T):
            _, last = np.unique(last * (tokens.max() + 1) + tokens, return_inverse=True)
            numbers[:, place] = last + place * len(self)
        return numbers

    def some(self, words: Lengths) -> Examples:
        """Return these of the words, filled up only to the longest of them."""
        rows, lengths, sizes, *by_place = (getattr(self, x.name)[words] for x in fields(self))
        places = sizes.max(initial=0)
        rows = rows[:, : lengths.max(initial=0)]
        return Examples(rows, lengths, sizes, *(x[:, :places] for x in by_place))

    def sample(self, count: int) -> Examples:
        """Return at most so many words, of lengths all over the range."""
        return self.some(np.linspace(0, len(self) - 1, min(count, len(self)), dtype=int))

    def up_to(self, places: Lengths) -> Examples:
        """Return the same, to be run only up to one place of each word."""
        return replace(self, sizes=places + 1)

    def parts(self) -> Iterator[tuple[Lengths, Examples]]:
        """Yield the numbers of some words of like length, and the words, the longest first."""
        order = np.argsort(-self.sizes, kind="stable")
        while len(order):
            words, order = np.split(order, [max(1, _PLACES // self.sizes[order[0]])])
            yield words, self.some(words)


def laid_out(model: OfWeights, words: Sequence[Ids]) -> Examples:
    """Return the words, asked at the place of their verdict, and with no answers yet."""
    reading = model.conventions
    start, is_closed = int(reading.has_start), reading.is_closed
    lengths = np.array([len(word) for word in words])
    sizes = lengths + start + is_closed
    rows = np.zeros((len(words), lengths.max()), np.int32)
    tokens = np.zeros((len(words), sizes.max()), np.int32)
    for number, word in enumerate(words):
        rows[number, : len(word)] = word
        tokens[number, : sizes[number]] = reading.tokens(word)
    places = np.arange(sizes.max())
    is_first = isinstance(reading.rule, Verdict) and reading.rule.place == 0
    asked = places == np.where(is_first, 0, sizes - 1)[:, None]

    # The values at a word's end belong where its verdict is read. A model that looks both ways
    # has the whole word before it at every place, so no other place is matched with a position.
    last = lengths[:, None] - 1
    is_matched = (places - start < last) & model.model.reads_from_the_left
    positions = np.where(asked, last, np.where(is_matched, places - start, -1))
    if model.kind == "tagger":
        asked = (start <= places) & (places - start <= last)
        positions = np.where(asked, places - start, -1)
    no_leads = np.zeros((*tokens.shape, 0))
    reaches = places < sizes[:, None]
    return Examples(rows, lengths, sizes, tokens, positions, asked, reaches, no_leads)


def answer_names(model: OfWeights) -> list[str]:
    """Return what the model says when each of its `leads` is positive."""
    if model.kind == "tagger":
        return [f"the label is {quote(name)}" for name in model.label_names]
    if not model.predicts:
        return ["the word is in the language"]
    return [*(f"{quote(a)} may follow" for a in model.alphabet.symbols), "the word may end"]


def token_names(model: OfWeights) -> list[str]:
    """Return what each token is called. One that is in no word has no name."""
    reading = model.conventions
    names = {reading.bos: "the start token", reading.foreign.closing: "the closing token"}
    names |= zip(reading.foreign.symbols, map(quote, model.alphabet.symbols), strict=True)
    return [names.get(token, "") for token in range(len(model.model.embedding))]

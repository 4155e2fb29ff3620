"""The words that a model is explained on, with the places at which its answers count."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.core.answers import first_forbidden
from tallyformer.core.words import Ids, Lengths, Truths, numbers_by_length
from tallyformer.runtime.cached import Cache, Continued
from tallyformer.trained.subjects import OfWeights, leads_of
from tallyformer.transformer.weights import Array, Greedy, Labels, Verdict

_PAIRS = 200_000  # of a query and a key, in one batch
_SURE = 0.9  # the probability of each token of an answer that the model is taken to mean
_GIVE_UP = 3  # lengths of prompts in a row that get no answer in time


@dataclass(frozen=True, eq=False)
class Batch:
    """Some words of one length."""

    rows: Ids
    tokens: Ids
    asked: Truths
    """[word, place]: whether the answer there counts."""
    leads: Array
    """[word, place, answer]: the model's own, as `leads` gives them."""
    positions: Lengths
    """By place, the last position of the word that has been read, or −1."""

    @property
    def leading(self) -> Truths:
        """[word, place]: whether an answer that counts is there or later."""
        return np.logical_or.accumulate(self.asked[:, ::-1], axis=1)[:, ::-1]

    @cached_property
    def said(self) -> Truths:
        """[word, 2·answers]: whether an answer is yes at some place that counts, then if no."""
        yes = self.leads > 0
        return np.asarray((np.dstack([yes, ~yes]) & self.asked[..., None]).any(axis=1))

    def some(self, words: Lengths) -> Batch:
        own = self.rows[words], self.tokens[words], self.asked[words], self.leads[words]
        return Batch(*own, self.positions)

    def agreement(self, leads: Array) -> Truths:
        """Return, for each word, whether these leads give all the model's answers."""
        differs = ((leads > 0) != (self.leads > 0)).any(axis=2) & self.asked
        return np.asarray(~differs.any(axis=1))


def leads(model: OfWeights, logits: Array) -> Array:
    """Return a number for the verdict, or for each symbol and the end, that is positive for yes."""
    rule, symbols = model.conventions.rule, model.conventions.foreign.symbols
    assert not isinstance(rule, Labels)
    if isinstance(rule, Verdict):
        return leads_of(rule, logits)[..., [rule.accept]]
    if isinstance(rule, Greedy):  # only the highest logit is above the second highest
        logits = logits - np.partition(logits, -2, axis=-1)[..., -2:].mean(axis=-1, keepdims=True)
        return np.asarray(logits[..., [*symbols, rule.end]])
    return leads_of(rule, logits)[..., [*symbols, rule.end]]


def batches(
    model: OfWeights, source: HardWords, words: Sequence[Ids], anywhere: bool
) -> list[Batch]:
    """Return the words in batches, the longest first, since those most often show a change."""
    found, reading = [], model.conventions
    for length, numbers in sorted(numbers_by_length(words).items(), reverse=True):
        same = np.array([words[number] for number in numbers], np.int32)
        size = max(1, _PAIRS // (length + 2) ** 2)
        for rows in np.array_split(same, max(1, len(same) // size)):
            tokens = reading.foreign.tokens(rows, reading.bos)
            read = np.arange(tokens.shape[1]) + (reading.bos is None)  # symbols, by each place
            own = leads(model, model.logits(tokens))
            asked = _asked(model, source, rows, read, own) | anywhere
            found.append(Batch(rows, tokens, asked, own, np.minimum(read, length) - 1))
    return found


def _asked(model: OfWeights, source: HardWords, rows: Ids, read: Lengths, own: Array) -> Truths:
    if not model.predicts:
        return np.broadcast_to(read == read[-1], (len(rows), len(read)))
    if model.separator is not None:
        return np.asarray(read > (rows == model.separator).argmax(axis=1)[:, None])
    if source.stepwise and source.predictor:
        allowed = source.predictor.allowed(rows)
    else:  # with no start token, the model says nothing of the first symbol
        allowed = np.pad(own > 0, ((0, 0), (read[0], 0), (0, 0)), constant_values=True)
    return np.asarray(read <= first_forbidden(allowed, rows)[:, None])


def own_words(model: OfWeights, words: Sequence[Ids], rng: np.random.Generator) -> Iterator[Ids]:
    """Give the words, with a symbol that the model allows in place of each that it forbids."""
    reading = model.conventions
    for numbers in numbers_by_length(words).values():
        rows, every, cache = np.array([words[k] for k in numbers]), np.arange(len(numbers)), Cache()
        for place, position in enumerate(range(reading.bos is None, rows.shape[1])):
            step = Continued(
                reading.foreign.tokens(rows, reading.bos)[:, None, [place]], place, cache
            )
            allowed = leads(model, step.last_logits(model.model))[:, 0, :-1] > 0
            chances = rng.random(allowed.shape) * allowed
            chances[every, rows[:, position]] += allowed[every, rows[:, position]]
            rows[:, position], cache = chances.argmax(axis=1), step.cache(every, 0 * every)
        yield from rows


def own_answers(model: OfWeights, source: HardWords, count: int) -> Iterator[Ids]:
    """Give random prompts, each with the model's own answer, if that ends and the model is sure.

    That is all there is to go by where no language says which prompts have an answer. A prompt
    repeats no symbol if there are enough, since many tasks have no answer where one repeats.
    """
    assert model.separator is not None
    symbols = np.delete(np.arange(source.width, dtype=np.int32), model.separator)
    longest, misses = source.lengths[-1], 0
    for length in range(1, longest):
        repeats, each = length > len(symbols), 2 + count // longest
        prompts = [source.rng.choice(symbols, length, repeats) for _ in range(each)]
        rows = np.array([[*prompt, model.separator] for prompt in prompts], np.int32)
        answered = list(_answered(model, rows, longest))
        yield from source.fair([w for w in answered if len(w) in source.lengths], are_members=True)
        if (misses := 0 if answered else misses + 1) == _GIVE_UP:
            return


def _answered(model: OfWeights, rows: Ids, longest: int) -> Iterator[Ids]:
    """Give the prompts that the model is sure how to go on with, each with its whole answer."""
    reading, cache = model.conventions, Cache()
    assert isinstance(reading.rule, Greedy)
    columns = [*reading.foreign.symbols, reading.rule.end]
    for place in itertools.count():
        tokens = reading.foreign.tokens(rows, reading.bos)
        step, going = Continued(tokens[:, None, [place]], place, cache), np.arange(len(rows))
        logits = step.last_logits(model.model)[:, 0]
        if place == tokens.shape[1] - 1:
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            shares = (weights / weights.sum(axis=1, keepdims=True))[:, columns]
            yield from rows[shares[:, -1] >= _SURE]
            going = np.flatnonzero(shares[:, :-1].max(axis=1) >= _SURE)
            rows = np.column_stack([rows, shares.argmax(axis=1).astype(np.int32)])[going]
        if not len(rows) or rows.shape[1] > longest:
            return
        cache = step.cache(going, np.zeros_like(going))

"""What a model should say at each place of some words, under each read-out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import Answerer, first_forbidden
from tallyformer.core.words import Ids, Truths
from tallyformer.formats.folder.trained import Settings
from tallyformer.languages.table import UNKNOWN_LABEL, Table


class Lesson(NamedTuple):
    """Words side by side. Place k is where the model has read `<s>` and k symbols."""

    tokens: Ids  # [word, place]
    wanted: Truths
    """By word, place and token, whether the token is a right answer there."""
    weights: NDArray[np.float32]
    """By word and place, how much the answer there counts. It is 0 where none is due."""
    taken: Truths
    """For `sets` where only verdicts are known: by word, place and token, if it comes next."""
    is_member: Truths


def lesson(settings: Settings, language: Answerer, words: Sequence[Ids]) -> Lesson:
    """Return the lesson of these words."""
    token = settings.tokens
    symbols = np.array([token[symbol] for symbol in language.alphabet.symbols], np.int32)
    lengths = np.array([len(word) for word in words])[:, None]
    places = np.arange(lengths.max() + 1)
    rows = np.zeros((len(words), lengths.max()), np.int32)
    rows[places[:-1] < lengths] = np.concatenate(words)
    following = np.where(places < lengths, np.pad(symbols[rows], ((0, 0), (0, 1))), token["</s>"])
    comes_next = (following[:, :, None] == np.arange(len(token))) & (places <= lengths)[:, :, None]
    wanted, taken = np.zeros_like(comes_next), np.zeros_like(comes_next)
    weights, is_member = (places <= lengths).astype(np.float32), np.ones(len(words), bool)
    match settings.readout:
        case "sets":  # nothing is due after a symbol that may not follow
            is_known = np.full(len(words), language.predicts)
            if isinstance(language, Table) or not language.predicts:
                is_member = language.verdicts(words)
                is_known &= is_member
            if language.predicts:
                allowed = _along(language, language.allowed, words)
                wanted[:, :, [*symbols, token["</s>"]]] = allowed
                weights *= places <= first_forbidden(allowed, rows)[:, None]
            weights *= is_known[:, None]
            taken = comes_next & ~is_known[:, None, None]
        case "verdict":  # prefixes teach too, but the whole words were chosen to be hard
            tags = _along(language, language.tags, words)
            wanted[:, :, token["<accept>"]], wanted[:, :, token["<reject>"]] = tags == 1, tags == 0
            weights *= (places >= settings.length[0]) * np.where(places == lengths, lengths + 1, 1)
            weights *= tags != UNKNOWN_LABEL
        case "labels":
            tags = _along(language, language.tags, words)
            due = np.array([token[name] for name in language.label_names])[tags]
            np.put_along_axis(wanted, due[:, :, None], True, axis=2)
            weights *= (places > 0) & (tags != UNKNOWN_LABEL)
        case "answer":
            wanted, is_separator = comes_next, symbols[rows] == token[str(settings.separator)]
            weights *= places > is_separator.argmax(axis=1)[:, None]
        case _:
            assert_never(settings.readout)
    tokens = np.insert(symbols[rows], 0, token["<s>"], axis=1)
    return Lesson(tokens, wanted, weights, taken, is_member)


def _along(language: Answerer, ask: Callable[[Ids], NDArray[Any]], words: Sequence[Ids]) -> Any:
    """Return an answer for each word and prefix, which past a word's end may be anything."""
    parts = [(numbers, ask(rows)) for numbers, rows in language.chunks(words)]
    like, longest = parts[0][1], max(map(len, words))
    answers = np.zeros((len(words), longest + 1, *like.shape[2:]), like.dtype)
    for numbers, own in parts:
        answers[numbers, : own.shape[1]] = own
    return answers

"""What a model should say at each place of some words, under each read-out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import Answerer, first_forbidden
from tallyformer.core.words import Ids, Truths
from tallyformer.formats.folder.trained import Settings


class Lesson(NamedTuple):
    """Words side by side. Place k is where the model has read `<s>` and k symbols."""

    tokens: Ids  # [word, place]
    wanted: Truths
    """By word, place and token, whether the token is a right answer there."""
    weights: NDArray[np.float32]
    """By word and place, how much the answer there counts. It is 0 where none is due."""


def lesson(settings: Settings, language: Answerer, words: Sequence[Ids]) -> Lesson:
    """Return the lesson of these words. For `sets`, the language must say what may follow."""
    token, width = settings.tokens, len(settings.symbols)
    lengths = np.array([len(word) for word in words])[:, None]
    places = np.arange(lengths.max() + 1)
    rows = np.zeros((len(words), lengths.max()), np.int32)
    rows[places[:-1] < lengths] = np.concatenate(words)
    wanted = np.zeros((len(words), len(places), len(token)), bool)
    weights = (places <= lengths).astype(np.float32)
    match settings.readout:
        case "sets":  # nothing is due after a symbol that may not follow
            allowed = language.allowed(rows)
            wanted[:, :, [*range(width), token["</s>"]]] = allowed
            weights *= places <= first_forbidden(allowed, rows)[:, None]
        case "verdict":  # prefixes teach too, but the whole words were chosen to be hard
            is_member = language.tags(rows) == 1
            wanted[:, :, token["<accept>"]], wanted[:, :, token["<reject>"]] = is_member, ~is_member
            weights *= (places >= settings.length[0]) * np.where(places == lengths, lengths + 1, 1)
        case "labels":
            due = np.array([token[name] for name in language.label_names])[language.tags(rows)]
            np.put_along_axis(wanted, due[:, :, None], True, axis=2)
            weights *= places > 0
        case "answer":
            following = np.where(places < lengths, np.pad(rows, ((0, 0), (0, 1))), token["</s>"])
            np.put_along_axis(wanted, following[:, :, None], True, axis=2)
            weights *= places > (rows == token[str(settings.separator)]).argmax(axis=1)[:, None]
        case _:
            assert_never(settings.readout)
    return Lesson(np.insert(rows, 0, token["<s>"], axis=1), wanted, weights)

"""A lower bound on depth for a language that has no automaton, against counts alone.

The two lowest bounds of `depth_checker` repeat no loop, so each rests on just two words that need
different answers. Here those are sought among sampled words.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from tallyformer.analysis.express.checker import Word
from tallyformer.analysis.express.depth_checker import LowerBound
from tallyformer.analysis.express.question import Question
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.core.answers import first_forbidden
from tallyformer.temporal.program import Program

# Words and their lengths: first enough for every packaged example, then a few for larger constants.
_ROUNDS = (2000, range(1, 41)), (200, range(41, 401))
_SWAPS = 4  # tried in each word
_LONG_RUN = 100_000  # symbols, for a threshold that no short word reaches
_LONG_WORDS = 40  # with such a run, which take about a second


def witnessed_bound(program: Program, question: Question) -> LowerBound | None:
    """Return a bound of depth 2, or else of depth 1, or None if no two words show either."""
    if question.asked == "next" and not program.predicts:
        return None
    rng = np.random.default_rng(0)
    predictor = program if program.predicts else None
    words: list[Word] = []
    for count, lengths in _ROUNDS:
        drawn = HardWords(program, lengths, rng, predictor=predictor).draw(count).words
        words += sorted((tuple(program.alphabet.symbols[k] for k in ids) for ids in drawn), key=len)
        bound = _needing_order(program, question, words, rng)
        if bound := bound or _needing_a_count(program, question, words):
            return bound
    stretched = [(word[0],) * _LONG_RUN + word for word in words[:_LONG_WORDS]]
    return _needing_a_count(program, question, words + stretched)


def _needing_order(
    program: Program, question: Question, words: list[Word], rng: np.random.Generator
) -> LowerBound | None:
    """Return a bound from a word whose answer changes when two neighbouring parts are swapped."""
    if program.modal_depth < 2:
        return None
    bounds = [each for word in words for each in _swaps(word, question.end_token, rng)]
    ones, others = (_answers(program, question, [b.words[k] for b in bounds]) for k in (0, 1))
    for bound, one, other in zip(bounds, ones, others, strict=True):
        if one != other and None not in (one, other):
            return bound
    return None


def _swaps(word: Word, end_token: bool, rng: np.random.Generator) -> Iterator[LowerBound]:
    """Give random swaps that keep the first symbol, and the last unless an end token follows."""
    cuts = range(1, len(word) + 1 if end_token else len(word))
    if len(cuts) >= 3:
        for _ in range(_SWAPS):
            i, j, k = sorted(rng.choice(cuts, 3, replace=False).tolist())
            pair = (word[i:j],), (word[j:k],)
            yield LowerBound((), word[:i], [], pair, word[k:], pair)


def _needing_a_count(program: Program, question: Question, words: list[Word]) -> LowerBound | None:
    """Return a bound from two words with the same first and last symbols, but two answers."""
    earliest: dict[tuple[str, Word], tuple[Word, Hashable]] = {}
    for word, answer in zip(words, _answers(program, question, words), strict=True):
        if answer is not None:
            body, last = (word, ()) if question.end_token else (word[:-1], word[-1:])
            other_body, other_answer = earliest.setdefault((word[0], last), (body, answer))
            if answer != other_answer:
                return LowerBound((), (), None, ((other_body,), (body,)), last)
    return None


def _answers(program: Program, question: Question, words: Sequence[Word]) -> list[Hashable]:
    """Return the answer after each word, or None where a language model is never asked."""
    encoded = [program.alphabet.encode(word) for word in words]
    if question.asked != "next":
        return [*program.verdicts(encoded).tolist()]
    answers: list[Hashable] = [None] * len(words)
    for numbers, rows in program.chunks(encoded):
        allowed = program.allowed(rows)
        for number, row, read in zip(numbers, allowed, first_forbidden(allowed, rows), strict=True):
            if read >= len(words[number]):
                answers[number] = row[len(words[number])].tobytes()
    return answers

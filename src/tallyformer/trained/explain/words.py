"""Which words a model is explained on, and how many."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.sampling.tasks import Task
from tallyformer.core.answers import first_forbidden
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Ids, Truths, rows_by_length
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.runtime.cached import Cache, Continued
from tallyformer.trained.audit.scores import Tally
from tallyformer.trained.comparison import comparison
from tallyformer.trained.explain.examples import Examples, laid_out
from tallyformer.trained.explain.passes import idle, run
from tallyformer.trained.subjects import OfWeights

_MOST_WORDS, _FEWEST_WORDS = 1500, 50  # in a set; 1,500 tell 99.5% from 99%
_WORK = 1.2e8  # multiplications in one pass over a set, for each second of the timeout
_FOLLOWS = 0.9  # of the words, at least, on which a model is right, to be held to a program
_VARIED = 10  # fresh prefixes for each length; on fewer that a model allows, tables pass by luck
_SURE = 1.1  # the lead of a token that is nine times as likely as the next


class Drawn(NamedTuple):
    """Two sets of words that share none."""

    chosen: Examples
    """The simpler model and the rules are fitted to these."""
    fresh: Examples
    """Every score is from these."""
    right: Tally | None
    """On how many hard words the model differs from the language, if there is one."""
    failing: list[Ids]
    notes: list[str]

    @property
    def follows_language(self) -> bool:
        return self.right is not None and (self.right.accuracy or 0) >= _FOLLOWS


@dataclass(frozen=True)
class WordSource:
    """Where the words come from: a language's hard ones, or with none, those the model allows."""

    model: OfWeights
    language: Task | None
    within: Language | None
    lengths: range
    rng: np.random.Generator
    timeout: float
    anywhere: bool = False
    """Whether the model is asked even after a symbol that it has forbidden."""

    @property
    def is_stepwise(self) -> bool:
        """Return whether the model says after every prefix what may follow."""
        return self.model.predicts and self.model.separator is None

    @property
    def count(self) -> int:
        """Return how many words a set has: as many as the time allows, on any machine."""
        model, length = self.model.model, 1 + (self.lengths[0] + self.lengths[-1]) / 2
        heads = sum(block.attention.heads for block in model.blocks) - len(idle(model).means)
        weights = model.parameters - sum(term.table.size for term in model.positions)
        # An attention weight costs as much as 200 weights, and more blocks need more passes.
        work = length * (weights + 200 * heads * length) * (1 + len(model.blocks) / 6)
        return int(np.clip(self.timeout * _WORK / work, _FEWEST_WORDS, _MOST_WORDS))

    def drawn(self) -> Drawn:
        """Return words that show what the model does, even if it does not follow its language."""
        model, count = self.model, 2 * self.count
        if self.language is None:
            return self._own_words()
        question = model, self.language, self.within, self.lengths, self.rng
        try:
            judge = comparison(*question)
            words = judge.words.draw(count).words
        except Undecided:
            judge = comparison(*question, searches=False)
            words = judge.words.draw(count).words
        chosen, fresh = self._halves(words)
        is_wrong = judge.faults(fresh) >= 0
        right, failing = Tally(len(fresh), int(is_wrong.sum())), [*compress(fresh, is_wrong)][:8]
        first, second = (self._examples(judge.words, words) for words in (chosen, fresh))
        drawn = Drawn(first, second, right, failing, [])
        if drawn.follows_language:
            return drawn
        if self.is_stepwise:
            drawn = replace(self, language=None)._own_words()
        note = "the model is so often wrong that its parts are not compared with a program's"
        return drawn._replace(right=right, failing=failing, notes=[note, *drawn.notes])

    def _own_words(self) -> Drawn:
        """Return words without regard to a language. If the model can, it writes them itself."""
        model, count = self.model, 2 * self.count
        every = Automaton(model.alphabet, [[0] * len(model.alphabet.symbols)], [True])
        source = HardWords(every, self.lengths, self.rng, self.within, separator=model.separator)
        is_prompted = model.separator is not None
        words = [*_prompts(source, count)] if is_prompted else source.draw(count).words
        if model.predicts and not self.anywhere:
            words = [x for x in _as_allowed(model, words, self.rng) if len(x) in self.lengths]
        chosen, fresh = (self._examples(source, x) for x in self._halves(source.fair(words)))
        prefixes = len(np.unique(fresh.prefixes()[fresh.asked]))
        if self.is_stepwise and not self.anywhere and prefixes < _VARIED * self.lengths[-1]:
            note = "the model allows few prefixes, so it is asked after the forbidden ones too"
            return replace(self, anywhere=True)._own_words()._replace(notes=[note])
        return Drawn(chosen, fresh, None, [], [])

    def _halves(self, words: Sequence[Ids]) -> tuple[list[Ids], list[Ids]]:
        words = list({word.tobytes(): word for word in words}.values())
        if len(words) < 2:
            advice = "" if self.language else "; name the model's task with --against"
            span = f"{self.lengths[0]} to {self.lengths[-1]}"
            raise TallyformerError(f"found too few words of length {span} to ask about{advice}")
        words = [words[k] for k in self.rng.permutation(len(words))[: 2 * self.count]]
        return sorted(words[::2], key=len), sorted(words[1::2], key=len)

    def _examples(self, source: HardWords, words: Sequence[Ids]) -> Examples:
        """Return the words with the model's answers, and the places where those count."""
        examples = laid_out(self.model, words)
        examples = replace(examples, leads=run(self.model, examples, idle(self.model.model))[0])
        if self.model.kind == "tagger" or not self.model.model.reads_from_the_left:
            return examples
        asked = self._asked(source, examples) & examples.reaches
        reaches = np.logical_or.accumulate(asked[:, ::-1], axis=1)[:, ::-1]
        return replace(examples, asked=asked, reaches=reaches)

    def _asked(self, source: HardWords, examples: Examples) -> Truths:
        model, rows = self.model, examples.rows
        has_start = model.conventions.has_start
        read = examples.places + (not has_start)  # symbols, by each place
        if not model.predicts:
            if model.conventions.is_closed or self.within is not None:
                return examples.asked
            return np.asarray(read >= self.lengths[0])  # each prefix is a word too
        if model.separator is not None:
            return np.asarray(read > (rows == model.separator).argmax(axis=1)[:, None])
        if self.anywhere:
            return examples.reaches
        if source.stepwise and source.predictor:
            allowed = source.predictor.allowed(rows)
        else:  # with no start token, the model says nothing of the first symbol
            before = ((0, 0), (int(not has_start), 0), (0, 0))
            allowed = np.pad(examples.said, before, constant_values=True)
        return np.asarray(read <= first_forbidden(allowed, rows)[:, None])


def _prompts(source: HardWords, count: int) -> Iterator[Ids]:
    """Yield random prompts, each filled up to the longest length with separators.

    A prompt repeats no symbol if there are enough, since many tasks have no answer where one does.
    """
    symbols = np.array([k for k in range(source.width) if k != source.separator], np.int32)
    longest = source.lengths[-1]
    for length in source.rng.integers(1, longest, count) if longest > 1 else ():
        prompt = source.rng.choice(symbols, length, replace=length > len(symbols))
        yield np.append(prompt, [source.separator] * (longest - length)).astype(np.int32)


def _as_allowed(model: OfWeights, words: Sequence[Ids], rng: np.random.Generator) -> Iterator[Ids]:
    """Yield the words, with a symbol that the model allows in place of each that it forbids.

    A prompt is left as it is. It is yielded with its answer, if that ends and the model is sure.
    """
    reading, separator = model.conventions, model.separator
    for _, rows in rows_by_length(words):
        every, cache, is_sure = np.arange(len(rows)), Cache(), np.ones(len(rows), bool)
        for place, position in enumerate(range(reading.bos is None, rows.shape[1])):
            tokens = reading.tokens(rows)[:, None, [place]]
            step = Continued(tokens, place, cache)
            found = model.conventions.leads(step.last_logits(model.model))[:, 0]
            chances = rng.random(found[:, :-1].shape) * (found[:, :-1] > 0)
            chances[every, rows[:, position]] += found[every, rows[:, position]] > 0
            is_free = (rows[:, :position] == separator).any(axis=1) | (separator is None)
            if separator is not None:
                yield from rows[is_free & is_sure & (found[:, -1] > _SURE), :position]
                is_sure &= ~is_free | (found[:, :-1].max(axis=1) > _SURE)
            rows[is_free, position] = chances.argmax(axis=1)[is_free]
            cache = step.cache(every, 0 * every)
        if separator is None:
            yield from rows

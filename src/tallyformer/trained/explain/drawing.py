"""Which words a model is explained on, and how many."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tallyformer.analysis.counters.futures import Undecided
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.core.errors import TallyformerError
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.trained.comparison import Comparison, comparison
from tallyformer.trained.explain.questions import Batch, batches, own_answers, own_words
from tallyformer.trained.subjects import OfWeights

_WORDS, _FEWEST = 1500, 50  # to choose on, and as many fresh ones; 1,500 tell 99.5% from 99%
_SYMBOLS = 2000  # in those words, at most, for each second of the timeout
_WORK = 1.2e8  # likewise for those symbols times the model's parameters
_ASKED = 200  # words, which give the share on which a model is right to within about 4%


@dataclass(frozen=True)
class Words:
    """Where the words come from: a language's hard ones, or with none, those the model allows."""

    model: OfWeights
    language: Language | None
    within: Language | None
    rng: np.random.Generator
    timeout: float
    anywhere: bool = False
    """Whether the model is asked even after a symbol that it has forbidden."""

    @property
    def is_stepwise(self) -> bool:
        """Whether the model says after every prefix what may follow."""
        return self.model.predicts and self.model.separator is None

    def source(self, lengths: range) -> HardWords:
        model = self.model
        if self.language is None:
            every = Automaton(model.alphabet, [[0] * len(model.alphabet.symbols)], [True])
            return HardWords(every, lengths, self.rng, self.within, separator=model.separator)
        return self._judge(lengths).words

    def followed(self, lengths: range) -> float:
        """Return the share of some hard words on which the model answers as the language does."""
        judge = self._judge(lengths)
        words = judge.words.draw(_ASKED, short=False).words
        return float((judge.faults(words) < 0).mean()) if words else 1

    def _judge(self, lengths: range) -> Comparison:
        assert self.language is not None
        question = self.model, self.language, self.within, lengths, self.rng
        try:
            return comparison(*question)
        except Undecided:
            return comparison(*question, searches=False)

    def drawn(self, source: HardWords, sets: int) -> list[list[Batch]]:
        """Return so many sets of words that share none, each as large as the time allows."""
        model, lengths = self.model, source.lengths
        symbols = self.timeout * min(_SYMBOLS, _WORK / model.model.parameters)
        count = sets * int(np.clip(2 * symbols / (lengths[0] + lengths.stop), _FEWEST, _WORDS))
        if self.language is None and model.separator is not None:
            words = list({w.tobytes(): w for w in own_answers(model, source, count)}.values())
        else:
            words = source.draw(count).words
        if self.language is None and self.is_stepwise and not self.anywhere:
            words = source.fair(list(own_words(model, words, self.rng)))
            words = list({word.tobytes(): word for word in words}.values())
        if len(words) < sets:
            raise TallyformerError(
                f"found too few words of length {lengths[0]} to {lengths[-1]} to ask about"
                + ", within the language given" * (self.within is not None)
                + "; name the model's task with --against" * (self.language is None)
            )
        words = [words[k] for k in self.rng.permutation(len(words))[:count]]
        return [batches(model, source, words[k::sets], self.anywhere) for k in range(sets)]

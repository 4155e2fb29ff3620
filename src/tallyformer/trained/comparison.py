"""Where a model and a language differ on a word, and how to say so."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tallyformer.analysis.counters.futures import predictor_of
from tallyformer.analysis.sampling.hard_words import HardWords
from tallyformer.analysis.sampling.tasks import Task
from tallyformer.core.answers import VERDICT_LABELS, Answerer, first_forbidden
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Ids, Lengths, Truths, quote, quote_all, rows_by_length
from tallyformer.formats.importers.conventions import meaning_of
from tallyformer.languages.language import Language
from tallyformer.languages.table import UNKNOWN_LABEL, Table
from tallyformer.trained.subjects import OfNetwork, OfWeights, Subject
from tallyformer.transformer.weights import Array, Verdict

_SUFFIXES = 200  # tried, to turn a wrong next symbol into a wrong verdict
_NAMED = 8  # symbols in one sentence


class Comparison(ABC):
    """One way to compare a model with a language, with the source of words that suits it."""

    compared: str
    is_stepwise = False
    """Whether each prefix has its own right answer, which the model gives without reading on."""

    def __init__(self, model: Subject, words: HardWords) -> None:
        self.model, self.words = model, words
        self.language: Answerer = words.predictor or words.language

    def faults(self, words: Sequence[Ids]) -> Lengths:
        """Return, by word, the length of the prefix after which the model is first wrong, or −1."""
        return self.judged(words)[0]

    @abstractmethod
    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        """Return the faults, and each word's smallest margin among the answers compared."""

    @abstractmethod
    def explained(self, word: Ids, fault: int) -> str:
        """Return a sentence on how the model fails on this word, after so many symbols."""

    def contrasted(self, length: int, ours: Truths, theirs: Truths) -> str:
        """Return that sentence from both sides' answers after so many symbols."""
        raise NotImplementedError

    def margin_at(self, word: Ids, fault: int) -> float:
        """Return the margin after so many symbols, where the model is wrong, or else −∞."""
        if not (isinstance(model := self.model, OfNetwork) and self.is_at_one_place):
            return -math.inf
        reading = model.conventions
        place = reading.rule.place if isinstance(reading.rule, Verdict) else -1
        logits = model.logits(reading.tokens(word[None, :fault]))[0, place]
        return min(0.0, float(reading.margins(logits, self.wanted_at(word, fault)).min()))

    @property
    def is_at_one_place(self) -> bool:
        """Return whether each answer that is compared comes from the logits at one place."""
        return self.is_stepwise

    def wanted_at(self, word: Ids, length: int) -> Truths:
        """Return the right answer after so many symbols."""
        return self.language.verdicts([word[:length]])

    def nothing_to_ask(self, lengths: range) -> TallyformerError:
        """Return the refusal to say anything of lengths that have no word to ask about."""
        is_prompt = self.model.separator is not None
        wanted = "that is a prompt with its answer" if is_prompt else "to ask about"
        if self.words.within is not None:
            wanted += ", within the language given"
        return TallyformerError(f"found no word of length {lengths[0]} to {lengths[-1]} {wanted}")

    def completed(self, word: Ids) -> Ids:
        """Return a failing word, made if possible into one on which even the verdicts differ."""
        return word

    def lessons(self, words: list[Ids], faults: Lengths) -> list[Ids]:
        """Return, for each failing word, one whose own label shows the fault if that can be."""
        return words

    def needed(self, word: Ids, fault: int) -> int:
        """Return how many symbols of a failing word it takes to show this fault."""
        return fault


class OfVerdicts(Comparison):
    compared = "the verdict on each word"

    @property
    def is_at_one_place(self) -> bool:
        return not self.model.predicts

    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        verdicts, margins = self.model.verdicts_with_margins(words)
        differ = verdicts != self.language.verdicts(words)
        return np.where(differ, [len(word) for word in words], -1).astype(np.int64), margins

    def explained(self, word: Ids, fault: int) -> str:
        is_member = self.language.verdicts([word])
        return self.contrasted(len(word), ~is_member, is_member)

    def contrasted(self, length: int, ours: Truths, theirs: Truths) -> str:
        if theirs[0]:
            return "the model rejects it, but it is in the language"
        return "the model accepts it, but it is not in the language"


class OfNextSymbols(Comparison):
    """What a model says after a symbol that may not follow means nothing, and is not compared.

    A model with no start token cannot forbid a first symbol. So it is asked after each, and after
    one that may not start a word it must allow nothing.
    """

    compared = "what may follow each prefix"
    is_stepwise = True

    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        faults, smallest = np.full(len(words), -1), np.full(len(words), np.inf)
        for numbers, rows in self.language.chunks(words):
            wanted, allowed_to = self._wanted(rows)
            lengths = np.array([len(words[number]) for number in numbers])
            read = np.minimum(lengths, np.maximum(allowed_to, self.model.shortest))
            rows, wanted = rows[:, : read.max()], wanted[:, : read.max() + 1]
            allowed, margins = self.model.allowed_with_margins(rows)
            prefixes = np.arange(wanted.shape[1])
            is_compared = (self.model.shortest <= prefixes) & (prefixes <= read[:, None])
            wrong = (allowed != wanted).any(axis=2) & is_compared
            faults[numbers] = np.where(wrong.any(axis=1), wrong.argmax(axis=1), -1)
            smallest[numbers] = np.where(is_compared, margins, np.inf).min(axis=1)
        return faults, smallest

    def wanted_at(self, word: Ids, length: int) -> Truths:
        return np.asarray(self._wanted(word[None, :length])[0][0, -1])

    def _wanted(self, rows: Ids) -> tuple[Truths, Lengths]:
        """Return what may follow each prefix, and how many symbols of each row are allowed."""
        wanted = self.language.allowed(rows)
        allowed_to = first_forbidden(wanted, rows)
        is_alive = np.arange(wanted.shape[1]) <= allowed_to[:, None]
        return wanted & is_alive[:, :, None], allowed_to

    def explained(self, word: Ids, fault: int) -> str:
        wanted, allowed_to = self._wanted(word[None])
        read = word[None, : max(allowed_to[0], self.model.shortest)]
        ours, theirs = self.model.allowed(read)[0, fault], wanted[0, fault]
        return self.contrasted(fault, ours, theirs) if (ours != theirs).any() else unsteady(fault)

    def contrasted(self, length: int, ours: Truths, theirs: Truths) -> str:
        parts = [
            f"{verb} {self._listed(tokens)}"
            for verb, tokens in (("allows", ours & ~theirs), ("forbids", theirs & ~ours))
            if tokens.any()
        ]
        return f"{_place(length)} the model wrongly {', and '.join(parts)}"

    def _listed(self, tokens: Truths) -> str:
        every = [*map(quote, self.model.alphabet.symbols), "the end"]
        names = list(itertools.compress(every, tokens))
        if len(names) > _NAMED:
            names[_NAMED:] = [f"{len(names) - _NAMED} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def lessons(self, words: list[Ids], faults: Lengths) -> list[Ids]:
        """Cut a word with a right verdict at its fault, if the verdict there is wrong."""
        cut = [word[:fault] for word, fault in zip(words, faults, strict=True)]
        differ = [self.model.verdicts(x) != self.language.verdicts(x) for x in (words, cut)]
        found, seen = list(words), {word.tobytes() for word in words}
        for number in np.flatnonzero(differ[1] & ~differ[0]).tolist():
            prefix = cut[number]
            is_asked = len(prefix) in self.words.lengths and self.words.fair([prefix])
            if is_asked and prefix.tobytes() not in seen:
                found[number] = prefix
                seen.add(prefix.tobytes())
        return found

    def completed(self, word: Ids) -> Ids:
        symbols = range(len(self.model.alphabet.symbols))
        lengths = range(self.words.lengths.stop - len(word))
        suffixes = (each for n in lengths for each in itertools.product(symbols, repeat=n))
        tried = itertools.islice(suffixes, _SUFFIXES)
        words = [np.array([*word, *suffix], np.int32) for suffix in tried]
        for some in (words[:1], words):
            some = self.words.fair(some)
            differ = self.model.verdicts(some) != self.language.verdicts(some)
            if differ.any():
                return some[int(differ.argmax())]
        return word


class OfListedSymbols(Comparison):
    """A data set says what may follow only along its members."""

    compared = "what may follow each prefix of a member, and the verdict on each other word"

    def __init__(self, model: Subject, words: HardWords) -> None:
        super().__init__(model, words)
        self._by_verdict = OfVerdicts(model, words), OfNextSymbols(model, words)

    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        faults, margins = np.full(len(words), -1), np.full(len(words), np.inf)
        verdicts = self.language.verdicts(words)
        for verdict, judge in enumerate(self._by_verdict):
            own = np.flatnonzero(verdicts == verdict)
            faults[own], margins[own] = judge.judged([words[k] for k in own.tolist()])
        return faults, margins

    def explained(self, word: Ids, fault: int) -> str:
        return self._by_verdict[int(self.language.verdicts([word])[0])].explained(word, fault)


class OfLabels(Comparison):
    """Each symbol has a label, and the empty prefix has none.

    Words are asked whole and never padded, since a model may look both ways.
    """

    compared = "the label at each position"

    def __init__(self, model: Subject, words: HardWords) -> None:
        super().__init__(model, words)
        self.own_labels = _own_labels(model.label_names, self.language.label_names)
        """For each of the language's labels, the number of the same one among the model's."""
        is_causal = isinstance(model, OfWeights) and model.model.reads_from_the_left
        is_listed = isinstance(self.language, Table)  # which has no labels for other prefixes
        self.is_stepwise = is_causal and model.kind == "tagger" and not is_listed
        if is_listed and self.language.kind != "tagger":
            self.compared = "the label at each position for which the data set has a verdict"

    def marked(self, truths: ArrayLike) -> Truths:
        """Return which of the model's labels is right, from the outputs' truths or a verdict."""
        truths = np.asarray(truths)
        numbers = truths.argmax(axis=-1) if self.language.kind == "tagger" else truths[..., 0]
        own = self.own_labels[np.asarray(numbers, np.int64)]
        return np.asarray(own[..., None] == np.arange(len(self.model.label_names)))

    def wanted(self, rows: Ids) -> Lengths:
        """Return the right label after each prefix, by its number among the model's, if known."""
        tags = self.language.tags(rows)
        return np.where(tags == UNKNOWN_LABEL, UNKNOWN_LABEL, self.own_labels[tags])

    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        faults, smallest = np.full(len(words), -1), np.full(len(words), np.inf)
        for numbers, rows in rows_by_length(words):
            if rows.shape[1]:
                tags, margins = self.model.tags_with_margins(rows)
                wanted = self.wanted(rows)
                is_due = (wanted != UNKNOWN_LABEL)[:, 1:]
                wrong = (tags != wanted)[:, 1:] & is_due
                faults[numbers] = np.where(wrong.any(axis=1), 1 + wrong.argmax(axis=1), -1)
                smallest[numbers] = np.where(is_due, margins[:, 1:], np.inf).min(axis=1)
        return faults, smallest

    def wanted_at(self, word: Ids, length: int) -> Truths:
        due = self.wanted(word[None])[0, length]
        return np.asarray(np.arange(len(self.model.label_names)) == due)

    def explained(self, word: Ids, fault: int) -> str:
        theirs = self.wanted_at(word, fault)
        ours = np.arange(len(theirs)) == self.model.tags(word[None])[0, fault]
        return self.contrasted(fault, ours, theirs) if (ours != theirs).any() else unsteady(fault)

    def contrasted(self, length: int, ours: Truths, theirs: Truths) -> str:
        given, due = (quote(self.model.label_names[x.argmax()]) for x in (ours, theirs))
        return f"{_place(length)} the model gives the label {given}, where {due} is right"

    def needed(self, word: Ids, fault: int) -> int:
        shows_alone = self.words.fair([word[:fault]]) and self.faults([word[:fault]])[0] == fault
        return fault if shows_alone else len(word)


def _own_labels(own: Sequence[str], names: Sequence[str]) -> Lengths:
    """Return where each of these labels is among the model's own. `accept` may stand for 1."""
    if set(names) <= set(own):
        return np.array([own.index(name) for name in names])
    meanings = list(map(meaning_of, own))
    if set(names) <= set(VERDICT_LABELS) and meanings in ([False, True], [True, False]):
        return np.array([meanings.index(name == "1") for name in names])
    missing = next(name for name in names if name not in own)
    raise TallyformerError(
        f"the language has the label {quote(missing)}, but the model gives only "
        f"{quote_all(own)}; --labels names a classifier's classes, in order"
    )


class OfAnswers(Comparison):
    """A word is a prompt with a right answer. The model's own answer may be any that is right."""

    compared = "the answer to each prompt"

    def judged(self, words: Sequence[Ids]) -> tuple[Lengths, Array]:
        """Judge each word. One pass shows whether the model keeps to its answer, as most do."""
        strays = self._strays(words)
        faults = np.array([-1 if stray is None else stray[0] for stray in strays], np.int64)
        others = np.flatnonzero(faults >= 0)
        prefixes = [words[k][: faults[k]] for k in others.tolist()]
        faults[others[self._answer_rightly(prefixes)]] = -1
        return faults, np.full(len(words), np.inf)

    def _answer_rightly(self, prefixes: list[Ids]) -> Truths:
        """Return whether the model, left to go on from each prefix, ends at a member."""
        is_right, end = np.zeros(len(prefixes), bool), len(self.model.alphabet.symbols)
        going, longest = dict(enumerate(prefixes)), 2 * self.words.lengths.stop + 8
        longest = min(longest, self.model.longest or longest)
        while going:
            chosen = self.model.allowed_after(list(going.values()))
            if self.words.predictor:
                chosen &= self.language.allowed_after(list(going.values()))
            ended = list(itertools.compress(going, chosen[:, end]))
            is_right[ended] = self.language.verdicts([going[k] for k in ended])
            going = {
                k: np.append(prefix, np.int32(row.argmax()))
                for (k, prefix), row in zip(going.items(), chosen, strict=True)
                if row.any() and not row[end] and len(prefix) < longest
            }
        return is_right

    def _strays(self, words: Sequence[Ids]) -> list[tuple[int, int | None] | None]:
        """Return where the model first leaves each word's answer, and for which symbol, if any."""
        strays: list[tuple[int, int | None] | None] = [None] * len(words)
        for numbers, rows in self.model.chunks(words):
            for number, allowed in zip(numbers, self.model.allowed(rows), strict=True):
                word = words[number]
                start = int(np.argmax(word == self.model.separator)) + 1
                kept = allowed[np.arange(start, len(word) + 1), [*word[start:], -1]]
                if not kept.all():
                    row = allowed[at := start + int(kept.argmin())]
                    strays[number] = at, int(row.argmax()) if row.any() else None
        return strays

    def explained(self, word: Ids, fault: int) -> str:
        [stray] = self._strays([word])
        if stray is None:
            return unsteady(fault)
        at, token = stray
        names = [*map(quote, self.model.alphabet.symbols), "the end"]
        due = names[word[at]] if at < len(word) else "the end"
        said = "a token that is no symbol" if token is None else names[token]
        return f"{_place(at)} the model answers {said}, where {due} is right"


def comparison(
    model: Subject,
    language: Task,
    within: Language | None,
    lengths: range,
    rng: np.random.Generator,
    *,
    searches: bool = True,
) -> Comparison:
    """Return the closest comparison that the model and the language both allow.

    If it ``searches``, it works out what may follow a prefix where the language only gives
    verdicts. Making or using it may then raise `Undecided`.
    """
    predictor: Answerer | None = None
    if isinstance(language, Language) and language.predicts:
        predictor = language
    if "tagger" in (model.kind, language.kind):
        lengths = compared_lengths(model, language, lengths)
        return OfLabels(model, HardWords(language, lengths, rng, within, predictor))
    if _has_only_verdicts(model, language):
        return OfVerdicts(model, HardWords(language, lengths, rng, within, predictor))
    if isinstance(language, Language) and searches:
        predictor = predictor_of(language)
    stepwise = predictor is not None and model.separator is None
    words = HardWords(language, lengths, rng, within, predictor, stepwise, model.separator)
    if model.separator is not None:
        return OfAnswers(model, words)
    if isinstance(language, Table) and language.predicts:
        return OfListedSymbols(model, words)
    return (OfNextSymbols if stepwise else OfVerdicts)(model, words)


def compared_lengths(model: Subject, language: Answerer, lengths: range) -> range:
    """Return those of the lengths at which the two can be compared, or refuse them all."""
    lengths = model.readable(lengths)
    if "tagger" not in (model.kind, language.kind):
        return lengths
    if lengths[-1] == 0:
        raise TallyformerError("the empty word has no position, so it has no label to compare")
    return range(max(1, lengths[0]), lengths.stop)


def first_error(model: Subject, language: Language, word: Ids) -> tuple[int, str] | None:
    """Return after how many symbols of a word the model is first wrong, and how, if it is."""
    lengths = compared_lengths(model, language, range(len(word) + 1))
    judge = comparison(model, language, None, lengths, np.random.default_rng(0))
    if not judge.words.fair([word]):
        raise TallyformerError("the word is not a prompt with its right answer")
    fault = int(judge.faults([word])[0])
    return None if fault < 0 else (fault, judge.explained(word, fault))


def unsteady(length: int) -> str:
    """Return the sentence on an error after so many symbols that does not come again."""
    return (
        f"{_place(length)} the model was wrong among other words, but not when it was asked again, "
        "so its answers depend on chance, on its batch or on later symbols"
    )


def _has_only_verdicts(model: Subject, language: Task) -> bool:
    return not model.predicts or (model.allows_dead_ends and language.kind != "language model")


def _place(length: int) -> str:
    """Return where a prefix of this length ends, also as a trace numbers it, which is from 0."""
    if not length:
        return "at the start"
    symbols = "1 symbol" if length == 1 else f"{length:,} symbols"
    return f"after {symbols} (position {length - 1} in a trace)"

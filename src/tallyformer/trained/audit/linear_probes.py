"""Linear probes: how well each of a program's definitions can be read off each layer of a model.

A probe is a ridge regression, fitted on most of the words and scored on the rest. A prefix that
several words share is used only once, so nothing that is scored was fitted. The control is the same
regression fitted to shuffled labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.express.driver import program_for
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_PROBED_POSITIONS, MAX_PROBED_VALUES
from tallyformer.core.words import Ids, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import table
from tallyformer.temporal.syntax import Term
from tallyformer.trained.subjects import Subject

Matrix = NDArray[np.float64]

_HELD_OUT = 4  # every so many words
_STATES = 32  # of an automaton, at most, so that the table stays readable
_RIDGE = 1e-6  # for each position, on coordinates of variance 1


@dataclass(frozen=True)
class Probe:
    definition: str
    layer: int
    """0 is the embedding, and k the residual stream after k blocks."""
    measure: Literal["balanced accuracy", "R²"]
    """For a formula, on which guessing scores ½; or for a count, on which it scores 0."""
    score: float | None
    """On held-out words. None if the definition has only one value there, or on the others."""
    control: float | None
    averaged: bool
    """Whether the count was divided by the places so far, as attention would, to fit better."""


def probed_values(
    language: Language, words: Sequence[Ids]
) -> tuple[dict[str, bool], NDArray[np.float64]]:
    """Return whether each thing to probe for is a count, and its values at the words' positions.

    Those are a program's definitions, or its answering lines if it has none. An automaton has those
    of its program, or where no program exists, one for being in each state.
    """
    if isinstance(language, Automaton):
        with suppress(TallyformerError):
            language = program_for(language)
    if isinstance(language, Automaton):
        states = np.concatenate([language.path(word.tolist())[1:] for word in words])
        shown = np.unique(states)[:_STATES]
        return {f"state {q}": False for q in shown}, (shown[:, None] == states).astype(float)
    named = {name: node for name, node in language.definitions.items() if not node.is_open}
    nodes = named or dict(language.answering_lines)
    values = np.hstack([np.array(table(language, word, nodes.values()), float) for word in words])
    return {name: isinstance(node, Term) for name, node in nodes.items()}, values


def probe(
    model: Subject, language: Language, words: Sequence[Ids], rng: np.random.Generator
) -> tuple[Probe, ...]:
    if not any(map(len, words)):
        raise TallyformerError("a probe reads the positions of words, and the empty word has none")
    most = len(language.definitions) if isinstance(language, Program) else _STATES
    sizes = [layer.shape[2] for layer in model.residuals(max(words, key=len)[None])]
    words = _some(words, min(MAX_PROBED_POSITIONS, MAX_PROBED_VALUES // (sum(sizes) + most)), rng)
    fresh = np.concatenate(_first_seen(words))
    lengths = [len(word) for word in words]
    hidden = np.repeat(rng.permutation(len(words)) % _HELD_OUT == 0, lengths)[fresh]
    places = np.concatenate([np.arange(length) + 2 for length in lengths])[fresh]
    is_count, values = probed_values(language, words)
    names = list(is_count)

    probes = []
    for layer, stream in enumerate(_streams(model, words)):
        regression = Regression(stream[fresh], hidden, rng)
        for name, labels in zip(names, values[:, fresh], strict=True):
            if not is_count[name]:
                scores = regression.scores(labels, is_truth=True)
                probes.append(Probe(name, layer, "balanced accuracy", *scores, averaged=False))
                continue
            plain, mean = (regression.scores(y, is_truth=False) for y in (labels, labels / places))
            averaged = plain[0] is not None and mean[0] is not None and mean[0] > plain[0]
            probes.append(Probe(name, layer, "R²", *(mean if averaged else plain), averaged))
    return tuple(sorted(probes, key=lambda each: names.index(each.definition)))


def _some(words: Sequence[Ids], positions: int, rng: np.random.Generator) -> list[Ids]:
    """Pick words with about so many positions in all, the shorter first."""
    shuffled = [words[k] for k in rng.permutation(len(words)) if len(words[k])]
    fitting = int((np.cumsum([len(word) for word in shuffled]) <= positions).sum())
    return sorted(shuffled[: max(_HELD_OUT, fitting)], key=len)


def _first_seen(words: Sequence[Ids]) -> list[Truths]:
    """Return, for each position, whether no earlier word has the prefix that it ends."""
    tree: dict[tuple[int, int], int] = {}
    marks = []
    for word in words:
        node, known = 0, len(tree)
        nodes = [node := tree.setdefault((node, a), len(tree) + 1) for a in word.tolist()]
        marks.append(np.array(nodes) > known)
    return marks


def _streams(model: Subject, words: Sequence[Ids]) -> list[Matrix]:
    """Return, by layer, a row for each position of these words, which are in order of length."""
    groups = (np.array([*rows]) for _, rows in groupby(words, len))
    by_layer = zip(*map(model.residuals, groups), strict=True)
    return [np.vstack([np.concatenate(x) for x in parts], dtype=float) for parts in by_layer]


class Regression:
    def __init__(self, stream: Matrix, hidden: Truths, rng: np.random.Generator) -> None:
        self.hidden, self.rng = hidden, rng
        if hidden.all() or not hidden.any():
            raise TallyformerError("there are too few words to hold some out; test more of them")
        varying = stream[:, np.ptp(stream[~hidden], axis=0) > 0]
        scaled = (varying - varying[~hidden].mean(axis=0)) / varying[~hidden].std(axis=0)
        fitted, self.scored = scaled[~hidden], scaled[hidden]
        gram = fitted.T @ fitted + _RIDGE * len(fitted) * np.eye(fitted.shape[1])
        self.fitted, self.solver = fitted, np.linalg.solve(gram, fitted.T)

    def scores(self, labels: Matrix, *, is_truth: bool) -> tuple[float | None, float | None]:
        """Return the scores of the probe and of its control."""
        known, truth = labels[~self.hidden], labels[self.hidden]
        if not (np.ptp(known) and np.ptp(truth)):
            return None, None
        measure = self._balanced_accuracy if is_truth else self._explained
        shuffled = self.rng.permutation(known), self.rng.permutation(truth)
        return measure(known, truth), measure(*shuffled)

    def _explained(self, known: Matrix, truth: Matrix) -> float:
        guess = self.scored @ (self.solver @ known) + known.mean()
        return float(1 - ((guess - truth) ** 2).mean() / truth.var())

    def _balanced_accuracy(self, known: Matrix, truth: Matrix) -> float:
        """Return the balanced accuracy at the cut that does best on the fitted positions."""
        weights = self.solver @ known
        guess = self.scored @ weights > best_cut(self.fitted @ weights, known == 1)[0]
        return float((guess[truth == 1].mean() + (~guess[truth == 0]).mean()) / 2)


def best_cut(values: NDArray[np.floating], is_true: Truths) -> tuple[float, float]:
    """Return the level above which the true cases best lie, and its balanced accuracy."""
    order = np.argsort(values)
    gains = np.cumsum(~is_true[order] / (~is_true).sum() - is_true[order] / is_true.sum())
    ranked = np.append(values[order], np.inf)
    best = int(np.where(np.diff(ranked) > 0, gains, -np.inf).argmax())
    return float(ranked[best : best + 2].mean()), float(1 + gains[best]) / 2

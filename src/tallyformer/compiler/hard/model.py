"""An average-hard transformer, with how to give it words and read its answers."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from tallyformer.compiler.hard.network import Network, Vector, forward
from tallyformer.core.answers import Answer, Answerer, Kind, Next, no_verdict
from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_HARD_LENGTH
from tallyformer.core.outputs import write_text
from tallyformer.core.words import Alphabet, Batch, Ids, Truths, Word, whole_words

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class HardModel(Answerer):
    """This is a compiled model with average-hard attention.

    Its tokens are the symbols in order, then one for any other symbol, and then BOS.
    """

    network: Network
    alphabet: Alphabet
    kind: Kind = field()  # with no default, though the base class has one
    looks_ahead: bool
    """Whether a place can hold something else once the word goes on."""
    directions: dict[str, int]
    """The dimension of each named formula, which ends as 1 where it holds and 0 elsewhere."""
    verdict: int
    """The dimension that says, at the last place, whether the word may end."""
    read_outs: dict[str, int]
    """The dimension of each label of a tagger, or of each next symbol of a language model."""

    def forward(self, word: Word) -> list[list[Fraction]]:
        """Return the residual stream after the last layer: [place][dimension], with BOS first."""
        return [[*map(Fraction, x)] for x in self._stream(self.alphabet.encode(word))]

    def evaluate(self, word: Word) -> dict[str, list[bool]]:
        """Return each named formula at each position, as the weights give it."""
        places = self._stream(self.alphabet.encode(word))[1:]
        return {name: [x[at] > 0 for x in places] for name, at in self.directions.items()}

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return np.array([self._accepts(word) for word in words], bool)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        return (self._prefixes(ids) for ids in whole_words(batches))

    def _accepts(self, ids: Ids) -> bool:
        if self.kind == "tagger":
            raise no_verdict()
        stream = self._stream(ids)
        if self.kind == "language model":
            rules = [*self.read_outs.values()]
            if not all(k < len(rules) and stream[i][rules[k]] > 0 for i, k in enumerate(ids)):
                return False
        return stream[-1][self.verdict] > 0

    def _prefixes(self, ids: Ids) -> list[Answer]:
        stream = self._stream(ids)
        if self.looks_ahead:
            stream = [*(self._stream(ids[:n])[-1] for n in range(len(ids))), stream[-1]]
        return [*map(self._answer, stream)]

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write the weights as JSON, for other programs to run."""
        network = self.network
        data = {
            "format": "tallyformer average-hard transformer",
            "version": FORMAT_VERSION,
            "kind": self.kind,
            "tokens": [*self.alphabet.symbols, "<unk>", "<s>"],
            "width": network.width,
            "embedding": network.embedding,
            "positions": {at: feature.formula for at, feature in network.positions.items()},
            "layers": [
                {"heads": [x._asdict() for x in heads], "units": [x._asdict() for x in units]}
                for heads, units in network.layers
            ],
            "verdict": self.verdict,
            "read_outs": self.read_outs,
            "definitions": self.directions,
        }
        write_text(path, json.dumps(data) + "\n", force=force)

    def __repr__(self) -> str:
        layers = self.network.layers
        return (
            f"average-hard {self.kind}: layers {len(layers):,}, width {self.network.width:,}, "
            f"heads {sum(len(layer.heads) for layer in layers):,}"
        )

    def _stream(self, ids: Ids) -> list[Vector]:
        if len(ids) > MAX_HARD_LENGTH:
            raise TallyformerError(
                f"a word of {len(ids):,} symbols is past the limit of {MAX_HARD_LENGTH:,} for "
                "attention in exact rationals; `eval` takes any length"
            )
        return forward(self.network, [self.alphabet.other + 1, *ids.tolist()])

    def _answer(self, x: Vector) -> Answer:
        held = tuple(token for token, at in self.read_outs.items() if x[at] > 0)
        if self.kind == "tagger":
            return held[0]
        return x[self.verdict] > 0 if self.kind == "recogniser" else Next(held, x[self.verdict] > 0)

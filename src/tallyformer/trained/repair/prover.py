"""`verify` on the weights of a repair, just as they would be written."""

from __future__ import annotations

from dataclasses import dataclass

from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.languages.language import Language
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.driver import question, verification
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.report import Verification
from tallyformer.transformer.weights import Transformer

_FOR_A_HORIZON = 3.0  # seconds for that of a model whose failure can be mended, if time is plenty


@dataclass
class Prover:
    """This verifies other weights in place of a model's own.

    Making it raises `Unsupported` or `Undecided` if the model or the language suits no repair.
    """

    given: OfWeights
    language: Language
    within: Language | None
    lengths: range
    seed: int
    names: tuple[str, str]
    """The model's and the language's."""

    def __post_init__(self) -> None:
        self.reading = self.given.conventions
        judge = self._asked(self.given.model).judge
        Network.of(judge)  # only for its refusal
        self.prefixes, self.words = Prefixes.of(judge), judge.words

    def _asked(self, model: Transformer) -> Findings:
        """Return the question about a model, on those of the lengths that it can read."""
        subject, lengths = OfWeights(model, self.reading), self.lengths
        if subject.longest is not None and subject.longest in lengths:
            lengths = range(lengths.start, subject.longest + 1)
        return question(subject, self.language, self.within, lengths, self.seed)

    def __call__(self, model: Transformer, meter: Meter, mendable: int = -1) -> Verification:
        """Return what is proved of a model, and stop soon if it fails by length ``mendable``."""
        found, start = self._asked(model), meter.seconds

        def give_up(_: float) -> None:
            is_mendable = found.failure is not None and len(found.failure.word) <= mendable
            if is_mendable and _FOR_A_HORIZON < meter.seconds - start < meter.seconds_left:
                raise BudgetSpent("the time is better spent on mending that failure")

        found.progress = give_up
        return verification(found, meter, self.seed, self.names)

"""`verify` on the weights of a repair, just as they would be written."""

from __future__ import annotations

from dataclasses import dataclass

from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.languages.language import Language
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.driver import question, verification
from tallyformer.trained.verify.findings import Findings
from tallyformer.trained.verify.report import Verification
from tallyformer.transformer.weights import Transformer

_FOR_A_HORIZON = 3.0  # seconds for that of a model whose failure can be mended, if time is plenty


@dataclass(frozen=True)
class Prover:
    """This holds all of a verification but the weights."""

    conventions: Conventions
    language: Language
    within: Language | None
    lengths: range
    seed: int
    names: tuple[str, str]
    """The model's and the language's."""

    def asked(self, model: Transformer) -> Findings:
        """Return the question about a model, on those of the lengths that it can read."""
        subject, lengths = OfWeights(model, self.conventions), self.lengths
        if subject.longest is not None and subject.longest in lengths:
            lengths = range(lengths.start, subject.longest + 1)
        return question(subject, self.language, self.within, lengths, self.seed)

    def __call__(self, model: Transformer, meter: Meter, mendable: int = -1) -> Verification:
        """Return what is proved of a model, and stop soon if it fails by length ``mendable``."""
        found, start = self.asked(model), meter.seconds

        def give_up(_: float) -> None:
            is_mendable = found.failure is not None and len(found.failure.word) <= mendable
            if is_mendable and _FOR_A_HORIZON < meter.seconds - start < meter.seconds_left:
                raise BudgetSpent("the time is better spent on mending that failure")

        found.progress = give_up
        return verification(found, meter, self.seed, self.names)

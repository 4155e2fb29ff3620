"""Trying a claim on sampled words, where the counter system is too large to be searched far."""

from __future__ import annotations

import warnings
from contextlib import suppress

from tallyformer.analysis.prove.claims import Claim, Spelling
from tallyformer.analysis.sampling.balanced import sample
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.languages.language import Language

_ROUNDS = (200, 8), (100, 40)  # words from each side, and their longest: short ones are tried first


def probe(claim: Claim, meter: Meter) -> Spelling | None:
    """Look for a word on which the claim fails. A shorter one may exist."""
    with suppress(BudgetSpent), meter.enforced():
        for count, longest in _ROUNDS:
            for side in (claim.left, claim.right):
                if found := [*claim.breaches(_words(side, count, longest))]:
                    return min(found, key=len)
    return None


def _words(language: Language, count: int, longest: int) -> tuple[Spelling, ...]:
    """Draw words to try, or none if no member is that short. They need not be even."""
    try:
        with warnings.catch_warnings(action="ignore", category=TallyformerWarning):
            return sample(language, count=count, length=(0, longest)).words
    except TallyformerError:
        return ()
